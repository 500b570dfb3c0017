//! What owns pods, DaemonSets, and PodDisruptionBudgets.

use std::fmt;

use serde::{Deserialize, Deserializer, de};

use super::{Effect, Key, Labels, Pod, Selector, Shape, Str, Toleration, null_as_default, pod_spec::PodSpec};

/// What owns a pod, as far as the pod itself shows. It is shown without its namespace, as `deploy/web`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
pub struct Workload {
    pub key: Key,
    pub kind: Str,
}

impl Workload {
    /// A Deployment names each ReplicaSet after itself and the hash that the pods carry.
    pub(super) fn owning(namespace: &Str, kind: Str, name: Str, labels: &Labels) -> Self {
        let hash = if kind == "ReplicaSet" { labels.get("pod-template-hash") } else { None };
        let deployment = hash.and_then(|hash| name.strip_suffix(hash.as_str())?.strip_suffix('-'));
        let (kind, name) = deployment.map_or((kind, name.clone()), |name| ("Deployment".into(), name.into()));
        Self { key: Key { namespace: namespace.clone(), name }, kind }
    }

    /// Whether its controller is one that we know to make a new pod, on any node, for each that goes.
    pub fn replaces_pods(&self) -> bool {
        matches!(&*self.kind, "Deployment" | "ReplicaSet" | "StatefulSet" | "ReplicationController" | "Job")
    }

    pub fn is_daemon_set(&self) -> bool {
        self.kind == "DaemonSet"
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let kind = match self.kind.as_str() {
            "Deployment" => "deploy",
            "ReplicaSet" => "rs",
            "StatefulSet" => "sts",
            "DaemonSet" => "ds",
            "ReplicationController" => "rc",
            other => &other.to_lowercase(),
        };
        write!(f, "{kind}/{}", self.key.name)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "DaemonSetWire")]
pub struct DaemonSet {
    pub key: Key,
    /// Of its pods.
    pub labels: Labels,
    /// Of the pods that it makes, and so with the tolerations that the DaemonSet controller adds.
    pub shape: Shape,
    /// Whether the template has tolerations of its own.
    pub has_tolerations: bool,
    /// The conditions that its containers name in `CONDITION_TYPE` or `--condition-type`.
    pub reports: Vec<Str>,
    /// Nodes that it wants a pod on. Those whose taints it does not tolerate are left out.
    pub desired: u32,
    pub ready: u32,
}

impl DaemonSet {
    pub fn owns(&self, pod: &Pod) -> bool {
        pod.owner.as_ref().is_some_and(|owner| owner.key == self.key && owner.is_daemon_set())
    }
}

#[derive(Deserialize)]
struct DaemonSetWire {
    metadata: Key,
    #[serde(default, deserialize_with = "null_as_default")]
    spec: DaemonSetSpec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: DaemonSetStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DaemonSetSpec {
    template: Template,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Template {
    #[serde(deserialize_with = "null_as_default")]
    metadata: TemplateMetadata,
    spec: PodSpec<Vec<Variable>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateMetadata {
    labels: Labels,
}

#[derive(Deserialize)]
struct Variable {
    name: Option<String>,
    value: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DaemonSetStatus {
    desired_number_scheduled: u32,
    number_ready: u32,
}

/// Those that the DaemonSet controller gives every pod.
pub(super) fn added_tolerations(host_network: bool) -> impl Iterator<Item = Toleration> {
    let added = [
        (Effect::NoExecute, &["not-ready", "unreachable"][..]),
        (Effect::NoSchedule, &["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"]),
        (Effect::NoSchedule, if host_network { &["network-unavailable"] } else { &[] }),
    ];
    added.into_iter().flat_map(|(effect, names)| {
        names.iter().map(move |name| Toleration::exists(&format!("node.kubernetes.io/{name}"), &effect))
    })
}

impl From<DaemonSetWire> for DaemonSet {
    fn from(DaemonSetWire { metadata, spec, status }: DaemonSetWire) -> Self {
        let Template { metadata: TemplateMetadata { labels }, spec } = spec.template;
        let mut reports = Vec::new();
        for container in spec.all_containers() {
            let named = container.env.iter().flatten().filter(|v| v.name.as_deref() == Some("CONDITION_TYPE"));
            reports.extend(named.filter_map(|variable| variable.value.as_deref()).map(Str::from));
            let mut words = container.command_line().flat_map(|word| word.splitn(2, '='));
            reports.extend(words.find(|word| *word == "--condition-type").and_then(|_| words.next()).map(Str::from));
        }
        let mut shape = spec.into_shape(&labels);
        let has_tolerations = !shape.tolerations.is_empty();
        shape.tolerations.extend(added_tolerations(shape.host_network));
        let DaemonSetStatus { desired_number_scheduled: desired, number_ready: ready } = status;
        Self { key: metadata, labels, shape, has_tolerations, reports, desired, ready }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Budget {
    #[serde(rename = "metadata")]
    pub key: Key,
    #[serde(default, deserialize_with = "null_as_default")]
    pub spec: BudgetSpec,
    #[serde(default, deserialize_with = "null_as_default")]
    pub status: BudgetStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BudgetSpec {
    /// `None` covers no pod, and an empty one every pod of the namespace.
    pub selector: Option<Selector>,
    pub min_available: Option<Share>,
    pub max_unavailable: Option<Share>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BudgetStatus {
    /// From the scale of the pods' owners. Zero until the disruption controller has looked.
    pub expected_pods: u32,
    pub disruptions_allowed: Option<u32>,
    pub current_healthy: u32,
    pub desired_healthy: u32,
}

impl BudgetStatus {
    pub fn is_breached(&self) -> bool {
        self.current_healthy < self.desired_healthy
    }
}

/// A number of pods, or a percentage of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    Pods(u32),
    Percent(u32),
}

impl Share {
    /// A percentage rounds up, as in Kubernetes.
    fn of(self, pods: usize) -> usize {
        match self {
            Self::Pods(count) => count as usize,
            Self::Percent(percent) => pods.saturating_mul(percent as usize).div_ceil(100),
        }
    }
}

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let share = match serde_json::Value::deserialize(from)? {
            serde_json::Value::String(text) => text.strip_suffix('%').and_then(|n| n.parse().ok()).map(Self::Percent),
            number => number.as_u64().and_then(|n| n.try_into().ok()).map(Self::Pods),
        };
        share.ok_or_else(|| de::Error::custom("expected a number of pods or a percentage such as 25%"))
    }
}

impl Budget {
    /// How many pods must stay healthy, when `matched` live pods fall under it.
    pub fn needs(&self, matched: usize) -> usize {
        // During a rollout there are more pods than their owners' scale, which is what Kubernetes goes by.
        let expected = if self.status.expected_pods == 0 { matched } else { self.status.expected_pods as usize };
        match (self.spec.max_unavailable, self.spec.min_available) {
            (Some(most), _) => expected.saturating_sub(most.of(expected)),
            (_, Some(least)) => least.of(expected),
            _ => 0,
        }
    }
}
