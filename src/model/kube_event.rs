//! Kubernetes Events. They are never watched: those of an object are fetched when somebody looks at it.

use std::sync::Arc;

use imbl::OrdMap;
use k8s_openapi::api::core;
use serde::Deserialize;

use super::{
    ApiResource, Change, Cluster, Key, Object, Role, Stamp, Stored, Str, Time, Touched, clip, null_as_default,
};

/// Of a live cluster, the Events of this many objects are kept.
const MOST_OBJECTS: usize = 64;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct KubeEvent {
    pub key: Key,
    pub regarding: Regarding,
    pub is_warning: bool,
    pub reason: Str,
    pub message: Str,
    /// The component that reported it.
    pub source: Str,
    pub count: u32,
    pub first: Option<Time>,
    pub last: Option<Time>,
}

/// The object that an Event is about. With no name, it stands for all objects of the kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Regarding {
    pub kind: Str,
    pub key: Key,
}

impl Regarding {
    pub fn node(name: &Str) -> Self {
        Self { kind: "Node".into(), key: Key::global(name) }
    }

    pub fn every_node() -> Self {
        Self::node(&Str::default())
    }

    pub fn pod(key: &Key) -> Self {
        Self { kind: "Pod".into(), key: key.clone() }
    }
}

/// Oldest first, or why they could not be read.
pub type FetchedEvents = Result<Arc<[KubeEvent]>, String>;

#[derive(Clone, Debug, Default)]
pub struct KubeEvents(OrdMap<Regarding, FetchedEvents>);

impl KubeEvents {
    /// `None` until they are fetched, and where saved files hold none of it.
    pub fn of(&self, regarding: &Regarding) -> Option<&FetchedEvents> {
        self.0.get(regarding)
    }

    /// Every one that was read, once.
    pub fn all(&self) -> impl Iterator<Item = &KubeEvent> {
        let of_one = self.0.iter().filter(|(regarding, _)| !regarding.key.name.is_empty());
        of_one.flat_map(|(_, events)| events.iter()).flat_map(|events| events.iter())
    }

    pub(super) fn objects(&self) -> usize {
        self.0.len()
    }

    pub(super) fn put(&mut self, regarding: Regarding, events: Result<Vec<KubeEvent>, String>) {
        if self.0.len() >= MOST_OBJECTS && !self.0.contains_key(&regarding) {
            self.0.clear();
        }
        self.0.insert(regarding, events.map(oldest_first));
    }
}

fn oldest_first(mut events: Vec<KubeEvent>) -> Arc<[KubeEvent]> {
    events.sort_by_key(|event| event.last);
    events.into()
}

impl Object for KubeEvent {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<core::v1::Event>();
    const FORMER_GROUPS: &[&str] = &["events.k8s.io"];
    const ROLE: Role = Role::OnRequest;

    fn key(&self) -> Key {
        self.key.clone()
    }
}

impl Stored for KubeEvent {
    fn apply(change: Change<Self>, cluster: &mut Cluster, _: Option<Time>, _: &mut Touched) {
        let Change::Listed(mut events) = change else { return };
        events.sort_by(|a, b| a.regarding.cmp(&b.regarding));
        let of_nodes = events.iter().filter(|event| event.regarding.kind == "Node").cloned().collect();
        let by_object = events.chunk_by(|a, b| a.regarding == b.regarding);
        let all =
            by_object.map(|own| (own[0].regarding.clone(), own.to_vec())).chain([(Regarding::every_node(), of_nodes)]);
        cluster.events = KubeEvents(all.map(|(regarding, own)| (regarding, Ok(oldest_first(own)))).collect());
    }
}

/// The fields of the core group, and their names in `events.k8s.io`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire {
    metadata: Metadata,
    #[serde(default, alias = "regarding", deserialize_with = "null_as_default")]
    involved_object: Reference,
    #[serde(rename = "type")]
    kind: Option<Str>,
    reason: Option<Str>,
    #[serde(alias = "note")]
    message: Option<String>,
    #[serde(alias = "deprecatedSource")]
    source: Option<Source>,
    #[serde(alias = "reportingController")]
    reporting_component: Option<Str>,
    #[serde(alias = "deprecatedCount")]
    count: Option<u32>,
    #[serde(default, alias = "deprecatedFirstTimestamp")]
    first_timestamp: Stamp,
    #[serde(default, alias = "deprecatedLastTimestamp")]
    last_timestamp: Stamp,
    #[serde(default)]
    event_time: Stamp,
    series: Option<Series>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: Str,
    creation_timestamp: Stamp,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: Str,
    namespace: Str,
    name: Str,
}

#[derive(Deserialize)]
struct Source {
    component: Option<Str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    count: u32,
    last_observed_time: Stamp,
}

impl From<Wire> for KubeEvent {
    fn from(wire: Wire) -> Self {
        let Reference { kind, namespace, name } = wire.involved_object;
        // Some writers give a node the Event's own namespace.
        let key = if kind == "Node" { Key::global(&name) } else { Key { namespace, name } };
        let first = wire.event_time.time().or(wire.first_timestamp.time()).or(wire.metadata.creation_timestamp.time());
        let repeated = wire.series.as_ref().and_then(|series| series.last_observed_time.time());
        let mut sources = wire.reporting_component.into_iter().chain(wire.source.and_then(|source| source.component));
        Self {
            key: Key::new(&wire.metadata.namespace, &wire.metadata.name),
            regarding: Regarding { kind, key },
            is_warning: wire.kind.as_deref() == Some("Warning"),
            reason: wire.reason.unwrap_or_default(),
            message: clip(wire.message.as_deref().unwrap_or_default().trim(), 1024).into(),
            source: sources.find(|source| !source.is_empty()).unwrap_or_default(),
            count: wire.series.map(|series| series.count).or(wire.count).unwrap_or(1),
            first,
            last: repeated.or(wire.last_timestamp.time()).or(first),
        }
    }
}
