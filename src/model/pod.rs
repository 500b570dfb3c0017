//! A Pod, without what nodegate never reads.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    ContainerTrouble, Labels, Node, PodTrouble, Pool, Shape, Stamp, Str, Time, Workload, null_as_default,
    pod_spec::PodSpec, pod_status::PodStatus,
};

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

/// The metadata of an object that is in no namespace.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Named {
    #[serde(default)]
    pub name: Str,
}

impl Named {
    pub fn key(&self) -> Key {
        Key::global(&self.name)
    }
}

pub(super) fn default_namespace() -> Str {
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
    /// These differ between replicas, and so are no part of `shape`.
    pub claims: Box<[PodClaim]>,
    pub trouble: Option<Box<PodTrouble>>,
    pub phase: Phase,
    pub ready: bool,
    /// When `ready` last changed.
    pub ready_changed: Option<Time>,
    pub removal_guard: Option<RemovalGuard>,
    pub terminating: bool,
    /// It stands for a static pod, which goes on running when this object is deleted.
    pub mirror: bool,
}

/// The name of a claim in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PodClaim {
    Volume(Str),
    /// A replacement gets a new one.
    EphemeralVolume(Str),
    SharedDevices(Str),
    /// Made from a template for this pod. `None` until that is done.
    OwnDevices(Option<Str>),
}

impl PodClaim {
    pub fn volume(&self) -> Option<&Str> {
        match self {
            Self::Volume(name) | Self::EphemeralVolume(name) => Some(name),
            Self::SharedDevices(_) | Self::OwnDevices(_) => None,
        }
    }
}

/// An annotation that keeps an autoscaler from removing the pod's node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::IntoStaticStr, strum::Display)]
#[serde(into = "&str")]
pub enum RemovalGuard {
    #[strum(to_string = "karpenter.sh/do-not-disrupt")]
    DoNotDisrupt,
    #[strum(to_string = "cluster-autoscaler.kubernetes.io/safe-to-evict")]
    NotSafeToEvict,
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

    pub fn container_trouble(&self) -> Option<&ContainerTrouble> {
        self.trouble.as_ref()?.container.as_ref()
    }

    /// Why a container is not running, such as `CrashLoopBackOff`.
    pub fn waiting(&self) -> Option<&Str> {
        self.container_trouble()?.waiting.as_ref()
    }

    pub fn scheduler_message(&self) -> Option<&Str> {
        self.trouble.as_ref()?.scheduler_message.as_ref()
    }

    pub fn nominated_node(&self) -> Option<&Str> {
        self.trouble.as_ref()?.nominated_node.as_ref()
    }

    pub fn is_of_daemon_set(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.is_daemon_set())
    }

    /// It needs an open node, as no agent and no static pod does.
    pub fn is_ordinary(&self) -> bool {
        !self.mirror && !self.is_of_daemon_set()
    }

    /// The key of an object in its namespace.
    pub fn beside(&self, name: &Str) -> Key {
        Key { namespace: self.key.namespace.clone(), name: name.clone() }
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
    #[serde(deserialize_with = "telling_annotations")]
    annotations: Labels,
    finalizers: Option<Vec<Str>>,
    owner_references: Option<Vec<OwnerReference>>,
}

pub(super) const MIRROR: &str = "kubernetes.io/config.mirror";

fn telling_annotations<'de, D: Deserializer<'de>>(from: D) -> Result<Labels, D::Error> {
    Labels::deserialize_where(from, |key| {
        [MIRROR, RemovalGuard::DoNotDisrupt.into(), RemovalGuard::NotSafeToEvict.into()].contains(&key)
    })
}

fn removal_guard(annotations: &Labels) -> Option<RemovalGuard> {
    let value = |guard: RemovalGuard| annotations.get(guard.into());
    if value(RemovalGuard::DoNotDisrupt).is_some_and(|value| value != "false") {
        Some(RemovalGuard::DoNotDisrupt)
    } else {
        value(RemovalGuard::NotSafeToEvict)
            .is_some_and(|value| value == "false")
            .then_some(RemovalGuard::NotSafeToEvict)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnerReference {
    kind: Str,
    name: Str,
    controller: Option<bool>,
}

impl From<Wire> for Pod {
    fn from(Wire { metadata, mut spec, status }: Wire) -> Self {
        let namespace = metadata.namespace.unwrap_or_else(default_namespace);
        let node = spec.node_name.take().filter(|name| !name.is_empty());
        spec.take_in_resizes(&status);
        let claims = spec.claims(&metadata.name, &status);
        let mut shape = spec.into_shape(&metadata.labels);
        let pinned_to = match shape.required.as_deref() {
            Some([term]) => term.only_node().cloned(),
            _ => None,
        };
        shape.required.take_if(|_| pinned_to.is_some());
        let owner = metadata.owner_references.into_iter().flatten().find(|owner| owner.controller == Some(true));
        let owner = owner.map(|owner| Workload::owning(&namespace, owner.kind, owner.name, &metadata.labels));
        let phase = status.phase.unwrap_or_default();
        let (ready, ready_changed) = status.readiness();
        let terminating = metadata.deletion_timestamp != Stamp::Absent;
        let trouble = PodTrouble {
            evicted_by_taint: status.is_evicted_by_taint(),
            container: if phase == Phase::Succeeded { None } else { status.container_trouble() },
            scheduler_message: if node.is_none() { status.scheduler_message() } else { None },
            nominated_node: if node.is_none() { status.nominated_node_name } else { None },
            deleted: metadata.deletion_timestamp.time(),
            finalizers: if terminating { metadata.finalizers.unwrap_or_default() } else { vec![] },
        };
        Self {
            key: Key { namespace, name: Str::unique(&metadata.name) },
            node,
            pinned_to,
            created: metadata.creation_timestamp.time(),
            labels: LABELS.share(metadata.labels),
            shape: SHAPES.share(shape),
            mirror: metadata.annotations.contains(MIRROR) || owner.as_ref().is_some_and(|owner| owner.kind == "Node"),
            owner: owner.map(|owner| WORKLOADS.share(owner)),
            claims,
            trouble: (trouble != PodTrouble::default()).then(|| Box::new(trouble)),
            phase,
            ready,
            ready_changed,
            removal_guard: removal_guard(&metadata.annotations),
            terminating,
        }
    }
}
