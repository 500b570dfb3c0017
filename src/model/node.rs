//! A Node, without what nodegate never reads.

use std::sync::Arc;

use chrono::TimeDelta;
use serde::{Deserialize, Deserializer};

use super::{Labels, Pool, READINESS_PREFIX, Resources, Status, Str, Taint, Time, Writer, after, null_as_default};

static ALLOCATABLES: Pool<Resources> = Pool::new();
static SOFTWARE: Pool<Software> = Pool::new();

/// How many changes of one condition are remembered.
pub const FLIPS_KEPT: usize = 8;

/// The node annotation that says which rule put each taint there: `KEY:EFFECT=RULE_UID`, comma-separated.
pub const HELD_BY: &str = "nodegate/held-by";

/// Labels that name a node's pool, most specific first.
pub const POOL_LABELS: [&str; 10] = [
    "pool",
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "node-pool",
    "node.kubernetes.io/instance-type",
];
const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    pub name: Str,
    pub uid: Str,
    /// The resourceVersion.
    pub version: Str,
    pub created: Option<Time>,
    pub labels: Labels,
    /// Only those under `readiness.k8s.io/`, [`HELD_BY`], and Talos's lists of the keys that it owns.
    pub annotations: Labels,
    /// Empty when managedFields was left out or cleared.
    pub writers: Box<[Writer]>,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    pub conditions: Box<[Condition]>,
    pub allocatable: Arc<Resources>,
    pub software: Arc<Software>,
    pub seen: Seen,
}

/// What watching a node has shown, by our own clock. All `None` for a node from a file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seen {
    pub first: Option<Time>,
    /// When it joined, or a label or the status of a condition changed.
    pub changed: Option<Time>,
    /// When a condition last disappeared.
    pub condition_dropped: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Condition {
    #[serde(rename = "type", default)]
    pub kind: Str,
    #[serde(default = "blank_status")]
    pub status: Status,
    #[serde(default, deserialize_with = "null_as_default")]
    pub reason: Str,
    #[serde(default, deserialize_with = "null_as_default")]
    pub message: Str,
    #[serde(rename = "lastHeartbeatTime")]
    pub heartbeat: Option<Time>,
    #[serde(rename = "lastTransitionTime")]
    pub transition: Option<Time>,
    /// The latest changes of status that we saw, oldest first.
    #[serde(skip)]
    pub flips: Vec<Flip>,
    /// When we last saw a heartbeat end a silence that some rule's `nodegate/stale-after` calls too long.
    #[serde(skip)]
    pub revived: Option<Time>,
}

fn blank_status() -> Status {
    Status::Other(Str::default())
}

#[derive(Clone, Debug, PartialEq)]
pub struct Flip {
    pub at: Time,
    /// `None`: the condition was absent.
    pub from: Option<Status>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Software {
    pub kubelet_version: Str,
    pub kernel_version: Str,
    pub os_image: Str,
    pub container_runtime_version: Str,
}

impl Node {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == *kind)
    }

    /// The node's own taint with this key and effect.
    pub fn taint(&self, like: &Taint) -> Option<&Taint> {
        self.taints.iter().find(|taint| taint.same_as(like))
    }

    /// The kubelet's own `Ready`.
    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == Status::True)
    }

    pub fn pool(&self) -> Option<&Str> {
        POOL_LABELS.iter().find_map(|key| self.labels.get(key))
    }

    pub fn zone(&self) -> Option<&Str> {
        ZONE_LABELS.iter().find_map(|key| self.labels.get(key))
    }

    /// When a condition took its present status, or went absent. What we saw beats what the node claims, and
    /// a claim from the future counts as the moment that we first read it.
    pub fn condition_since(&self, condition: Option<&Condition>) -> Option<Time> {
        let seen = condition.map_or(self.seen.condition_dropped, |c| c.flips.last().map(|flip| flip.at));
        let claimed = condition.and_then(|c| c.transition).or(self.created);
        seen.or_else(|| claimed.into_iter().chain(self.seen.first).min())
    }

    /// Takes over what watching has shown of the same node, and adds what changed.
    pub(super) fn follow(&mut self, old: &Node, now: Time, stale_after: impl Fn(&str) -> Option<TimeDelta>) {
        self.seen = old.seen;
        let mut changed = self.labels != old.labels;
        for condition in &mut self.conditions {
            let before = old.condition(&condition.kind);
            condition.flips = before.map(|before| before.flips.clone()).unwrap_or_default();
            let last_beat =
                before.and_then(|before| before.heartbeat).filter(|beat| condition.heartbeat != Some(*beat));
            let went_stale = last_beat.and_then(|beat| Some(after(beat, stale_after(&condition.kind)?)));
            condition.revived =
                went_stale.filter(|at| *at <= now).map(|_| now).or(before.and_then(|before| before.revived));
            let from = before.map(|before| &before.status);
            if from != Some(&condition.status) {
                if condition.flips.len() == FLIPS_KEPT {
                    condition.flips.remove(0);
                }
                condition.flips.reserve_exact(1);
                condition.flips.push(Flip { at: now, from: from.cloned() });
                changed = true;
            }
        }
        if old.conditions.iter().any(|before| self.condition(&before.kind).is_none()) {
            self.seen.condition_dropped = Some(now);
            changed = true;
        }
        if changed {
            self.seen.changed = Some(now);
        }
    }
}

#[derive(Deserialize)]
struct Wire {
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
    creation_timestamp: Option<Time>,
    labels: Labels,
    #[serde(deserialize_with = "readiness_annotations")]
    annotations: Labels,
    managed_fields: Option<Box<[Writer]>>,
}

fn readiness_annotations<'de, D: Deserializer<'de>>(from: D) -> Result<Labels, D::Error> {
    Labels::deserialize_where(from, |key| {
        key.starts_with(READINESS_PREFIX) || key == HELD_BY || key.starts_with("talos.dev/owned-")
    })
}

#[derive(Default, Deserialize)]
struct Spec {
    taints: Option<Vec<Taint>>,
    unschedulable: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeStatus {
    conditions: Option<Box<[Condition]>>,
    allocatable: Option<Resources>,
    node_info: Option<Software>,
}

impl From<Wire> for Node {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let mut taints = spec.taints.unwrap_or_default();
        taints.shrink_to_fit();
        Self {
            name: metadata.name,
            uid: Str::unique(&metadata.uid),
            version: Str::unique(&metadata.resource_version),
            created: metadata.creation_timestamp,
            labels: metadata.labels,
            annotations: metadata.annotations,
            writers: metadata.managed_fields.unwrap_or_default(),
            taints,
            cordoned: spec.unschedulable.unwrap_or_default(),
            conditions: status.conditions.unwrap_or_default(),
            allocatable: ALLOCATABLES.share(status.allocatable.unwrap_or_default()),
            software: SOFTWARE.share(status.node_info.unwrap_or_default()),
            seen: Seen::default(),
        }
    }
}
