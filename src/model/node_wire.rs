//! A Node as the API sends it.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

use super::{
    ANNOTATION_BYTES, Condition, Effect, HELD_BY, Labels, MARK_PREFIX, Node, Pool, READINESS_PREFIX, Resources, Seen,
    Software, Stamp, Status, Str, Taint, Writer, null_as_default,
};

static ALLOCATABLES: Pool<Resources> = Pool::new();
static SOFTWARE: Pool<Software> = Pool::new();

#[derive(Deserialize)]
pub struct Wire {
    metadata: Metadata,
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Str,
    uid: String,
    resource_version: String,
    creation_timestamp: Stamp,
    deletion_timestamp: Stamp,
    labels: Labels,
    annotations: Option<Annotations>,
    managed_fields: Option<Box<[Writer]>>,
}

#[derive(Default, Deserialize)]
struct Spec {
    taints: Option<Vec<WireTaint>>,
    unschedulable: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireTaint {
    key: Str,
    value: Option<Str>,
    effect: Effect,
    #[serde(default)]
    time_added: Stamp,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeStatus {
    conditions: Option<Vec<WireCondition>>,
    allocatable: Option<Resources>,
    node_info: Option<Software>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCondition {
    #[serde(rename = "type")]
    kind: Str,
    status: Option<Status>,
    reason: Option<Str>,
    message: Option<Str>,
    last_heartbeat_time: Stamp,
    last_transition_time: Stamp,
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let taints = spec.taints.unwrap_or_default();
        let conditions = status.conditions.unwrap_or_default();
        let writers = metadata.managed_fields.unwrap_or_default();
        let has_unreadable_time = (conditions.iter().flat_map(|it| [it.last_heartbeat_time, it.last_transition_time]))
            .chain(taints.iter().map(|taint| taint.time_added))
            .chain(writers.iter().map(|writer| writer.time))
            .any(|stamp| stamp == Stamp::Unreadable);
        let annotations = metadata.annotations.unwrap_or_default();
        let (labels, marks) = split_off_marks(metadata.labels);
        Self {
            name: metadata.name,
            uid: Str::unique(&metadata.uid),
            version: Str::unique(&metadata.resource_version),
            created: metadata.creation_timestamp.time(),
            deleted: metadata.deletion_timestamp.time(),
            labels,
            marks,
            annotations: annotations.kept,
            annotation_room: ANNOTATION_BYTES.saturating_sub(annotations.bytes),
            has_unreadable_time,
            writers,
            // Collecting from a reference allocates the exact size.
            taints: taints.iter().map(Taint::from).collect(),
            cordoned: spec.unschedulable.unwrap_or_default(),
            conditions: conditions.iter().map(Condition::from).collect(),
            allocatable: ALLOCATABLES.share(status.allocatable.unwrap_or_default()),
            software: SOFTWARE.share(status.node_info.unwrap_or_default()),
            seen: Seen::default(),
        }
    }
}

fn split_off_marks(labels: Labels) -> (Labels, Labels) {
    if !labels.keys().any(|key| key.starts_with(MARK_PREFIX)) {
        return (labels, Labels::default());
    }
    let others = labels.iter().filter(|(key, _)| !key.starts_with(MARK_PREFIX));
    let marks = labels.iter().filter_map(|(key, value)| Some((key.strip_prefix(MARK_PREFIX)?, value.clone())));
    (others.map(|(key, value)| (key.clone(), value.clone())).collect(), marks.collect())
}

impl From<&WireTaint> for Taint {
    fn from(taint: &WireTaint) -> Self {
        Self {
            key: taint.key.clone(),
            value: taint.value.clone().unwrap_or_default(),
            effect: taint.effect.clone(),
            time_added: taint.time_added.time(),
        }
    }
}

impl From<&WireCondition> for Condition {
    fn from(condition: &WireCondition) -> Self {
        Self {
            kind: condition.kind.clone(),
            status: condition.status.clone().unwrap_or_else(|| Status::Other(Str::default())),
            reason: condition.reason.clone().unwrap_or_default(),
            message: condition.message.clone().unwrap_or_default(),
            heartbeat: condition.last_heartbeat_time.time(),
            transition: condition.last_transition_time.time(),
            heard: None,
            flips: Vec::new(),
            revived: None,
        }
    }
}

/// The annotations that nodegate reads, and the size of all.
#[derive(Default)]
struct Annotations {
    kept: Labels,
    bytes: usize,
}

impl<'de> Deserialize<'de> for Annotations {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Entries;
        impl<'de> de::Visitor<'de> for Entries {
            type Value = Annotations;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map of strings")
            }
            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Annotations, A::Error> {
                let (mut kept, mut bytes) = (Vec::new(), 0);
                while let Some((key, value)) = map.next_entry::<String, Option<String>>()? {
                    let value = value.unwrap_or_default();
                    bytes += key.len() + value.len();
                    if key.starts_with(READINESS_PREFIX) || key == HELD_BY || key.starts_with("talos.dev/owned-") {
                        kept.push((key, value));
                    }
                }
                Ok(Annotations { kept: kept.into_iter().collect(), bytes })
            }
        }
        from.deserialize_map(Entries)
    }
}
