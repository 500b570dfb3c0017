//! The forms in which a stored object can be asked for.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{
    request::set,
    resource::{EVENTS_API_VERSION, Resource},
    store::{decode, encode},
};

/// An Event's fields in the core group, and their names in `events.k8s.io`.
const EVENT_FIELDS: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("count", "deprecatedCount"),
    ("source", "deprecatedSource"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum View {
    Stored,
    Metadata,
    /// An Event as `events.k8s.io` serves it.
    NewEvent,
}

impl View {
    /// The `apiVersion` and `kind` of a resource's objects in this view.
    pub fn type_of(self, resource: &Resource) -> (&'static str, &'static str) {
        match self {
            Self::Stored => (resource.api_version, resource.kind),
            Self::Metadata => ("meta.k8s.io/v1", "PartialObjectMetadata"),
            Self::NewEvent => (EVENTS_API_VERSION, resource.kind),
        }
    }

    pub fn show(self, object: Bytes) -> Bytes {
        #[derive(Deserialize)]
        struct Head<'a> {
            #[serde(borrow)]
            metadata: &'a RawValue,
        }
        match self {
            Self::Stored => object,
            Self::Metadata => {
                let metadata = serde_json::from_slice::<Head>(&object).map_or("{}", |head| head.metadata.get());
                format!(r#"{{"kind":"PartialObjectMetadata","apiVersion":"meta.k8s.io/v1","metadata":{metadata}}}"#)
                    .into()
            }
            Self::NewEvent => {
                let mut event = decode(&object);
                rename(&mut event, EVENT_FIELDS.into_iter());
                set(&mut event, "apiVersion", EVENTS_API_VERSION.into());
                encode(&event)
            }
        }
    }
}

/// Gives an Event of either group the field names under which it is stored.
pub fn to_core_event(event: &mut Value) {
    rename(event, EVENT_FIELDS.into_iter().map(|(core, new)| (new, core)));
}

fn rename(object: &mut Value, names: impl Iterator<Item = (&'static str, &'static str)>) {
    for (from, to) in names {
        if let Some(value) = object.get_mut(from).map(Value::take) {
            set(object, from, Value::Null);
            set(object, to, value);
        }
    }
}
