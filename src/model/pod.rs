//! A Pod, without what nodegate never reads.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Labels, Node, Pool, Shape, Stamp, Str, Time, Workload, null_as_default, shape::PodSpec};

static SHAPES: Pool<Shape> = Pool::new();
static LABELS: Pool<Labels> = Pool::new();
static WORKLOADS: Pool<Workload> = Pool::new();

/// The namespace and name of an object. It is shown and serialized as `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Key {
    #[serde(default = "default_namespace")]
    pub namespace: Str,
    #[serde(default)]
    pub name: Str,
}

fn default_namespace() -> Str {
    "default".into()
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: Str::unique(name) }
    }

    /// Of a node or a rule, which is in no namespace.
    pub fn global(name: &Str) -> Self {
        Self { namespace: Str::default(), name: name.clone() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Pod {
    pub key: Key,
    /// `None` until it is scheduled.
    pub node: Option<Str>,
    /// The one node that its required affinity names, as in every DaemonSet pod. That term is kept out of `shape`,
    /// so that such pods share one.
    pub pinned_to: Option<Str>,
    pub created: Option<Time>,
    pub labels: Arc<Labels>,
    pub shape: Arc<Shape>,
    /// Its controller. `None` for a bare pod, which another kind of owner does not recreate either.
    pub owner: Option<Arc<Workload>>,
    /// Why a container is not running, such as `CrashLoopBackOff`.
    pub waiting: Option<Str>,
    pub phase: Phase,
    pub ready: bool,
    pub terminating: bool,
    /// It stands for a static pod, which goes on running when this object is deleted.
    pub mirror: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

impl Pod {
    pub fn is_finished(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Neither finished nor on its way out.
    pub fn is_live(&self) -> bool {
        !self.is_finished() && !self.terminating
    }

    /// Whether its nodeSelector and required node affinity allow this node.
    pub fn admits(&self, node: &Node) -> bool {
        self.pinned_to.as_ref().is_none_or(|name| *name == node.name) && self.shape.admits(node)
    }

    /// Its owner, or else the pod itself. It is shown as `deploy/web` or `pod/debug`.
    pub fn workload(&self) -> Workload {
        self.owner.as_deref().cloned().unwrap_or_else(|| Workload { key: self.key.clone(), kind: "Pod".into() })
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    #[serde(default, deserialize_with = "null_as_default")]
    spec: PodSpec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    namespace: Option<Str>,
    creation_timestamp: Stamp,
    deletion_timestamp: Stamp,
    labels: Labels,
    #[serde(deserialize_with = "mirror_annotation")]
    annotations: Labels,
    owner_references: Option<Vec<OwnerReference>>,
}

fn mirror_annotation<'de, D: Deserializer<'de>>(from: D) -> Result<Labels, D::Error> {
    Labels::deserialize_where(from, |key| key == "kubernetes.io/config.mirror")
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnerReference {
    kind: Str,
    name: Str,
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodStatus {
    phase: Option<Phase>,
    conditions: Option<Vec<PodCondition>>,
    container_statuses: Option<Vec<ContainerStatus>>,
    init_container_statuses: Option<Vec<ContainerStatus>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodCondition {
    #[serde(rename = "type")]
    kind: Str,
    status: Str,
}

#[derive(Deserialize)]
struct ContainerStatus {
    state: Option<ContainerState>,
}

#[derive(Deserialize)]
struct ContainerState {
    waiting: Option<Waiting>,
}

#[derive(Deserialize)]
struct Waiting {
    reason: Option<Str>,
}

impl From<Wire> for Pod {
    fn from(Wire { metadata, mut spec, status }: Wire) -> Self {
        let namespace = metadata.namespace.unwrap_or_else(default_namespace);
        let node = spec.node_name.take().filter(|name| !name.is_empty());
        let mut shape = spec.into_shape();
        let pinned_to = match shape.required.as_deref() {
            Some([term]) => term.only_node().cloned(),
            _ => None,
        };
        shape.required.take_if(|_| pinned_to.is_some());
        let owner = metadata.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
        let owner = owner.map(|owner| Workload::owning(&namespace, owner.kind, owner.name, &metadata.labels));
        let phase = status.phase.unwrap_or_default();
        let ready = status.conditions.iter().flatten().find(|condition| condition.kind == "Ready");
        let mut containers = status.init_container_statuses.into_iter().chain(status.container_statuses).flatten();
        Self {
            key: Key { namespace, name: Str::unique(&metadata.name) },
            node,
            pinned_to,
            created: metadata.creation_timestamp.time(),
            labels: LABELS.share(metadata.labels),
            shape: SHAPES.share(shape),
            mirror: !metadata.annotations.is_empty() || owner.as_ref().is_some_and(|owner| owner.kind == "Node"),
            owner: owner.map(|owner| WORKLOADS.share(owner)),
            waiting: containers.find_map(|container| container.state?.waiting?.reason),
            phase,
            ready: ready.map_or(phase == Phase::Running, |ready| ready.status == "True"),
            terminating: metadata.deletion_timestamp != Stamp::Absent,
        }
    }
}
