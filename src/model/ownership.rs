//! `managedFields`, reduced to who wrote which labels and readiness annotations, and the taints.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de::IgnoredAny};

use super::{MARK_PREFIX, Pool, READINESS_PREFIX, Stamp, Str, null_as_default};

static KEY_LISTS: Pool<[Str]> = Pool::new();

/// One `managedFields` entry. The writer picks the manager's name, so this is a hint and not proof.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Entry")]
pub struct Writer {
    pub manager: Str,
    /// Written through the `status` subresource.
    pub via_status: bool,
    /// The manager's latest write to any field of this entry.
    pub time: Stamp,
    /// The list of taints has one owner: whoever changed it last.
    pub wrote_taints: bool,
    pub labels: Arc<[Str]>,
    /// Only those under `readiness.k8s.io/`.
    pub annotations: Arc<[Str]>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    manager: Str,
    subresource: Option<Str>,
    time: Stamp,
    #[serde(rename = "fieldsV1", deserialize_with = "null_as_default")]
    fields: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:metadata")]
    metadata: MetadataFields,
    #[serde(rename = "f:spec")]
    spec: SpecFields,
}

#[derive(Default, Deserialize)]
struct SpecFields {
    #[serde(rename = "f:taints")]
    taints: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct MetadataFields {
    #[serde(rename = "f:labels")]
    labels: BTreeMap<Str, IgnoredAny>,
    #[serde(rename = "f:annotations")]
    annotations: BTreeMap<Str, IgnoredAny>,
}

impl From<Entry> for Writer {
    fn from(entry: Entry) -> Self {
        let keys = |fields: &BTreeMap<Str, IgnoredAny>, prefix: &str| {
            let keys = fields.keys().filter_map(|field| field.strip_prefix("f:"));
            let keys = keys.filter(|key| key.starts_with(prefix) && !key.starts_with(MARK_PREFIX));
            KEY_LISTS.share(keys.map(Str::from).collect::<Vec<_>>())
        };
        Self {
            manager: entry.manager,
            via_status: entry.subresource.is_some_and(|name| name == "status"),
            time: entry.time,
            wrote_taints: entry.fields.spec.taints.is_some(),
            labels: keys(&entry.fields.metadata.labels, ""),
            annotations: keys(&entry.fields.metadata.annotations, READINESS_PREFIX),
        }
    }
}
