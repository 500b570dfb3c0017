//! The part of a pod's spec that decides where it can run. Replicas share one copy.

use super::{HostPort, Labels, Node, NodeTerm, PodTerm, Preference, Quantity, Spread, Str, Taint, Toleration};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Shape {
    pub node_selector: Labels,
    /// Required node affinity: any one term must match. `None` asks nothing.
    pub required: Option<Vec<NodeTerm>>,
    pub preferred: Vec<Preference>,
    pub tolerations: Vec<Toleration>,
    /// Only the required terms, here and in the next.
    pub pod_affinity: Vec<PodTerm>,
    pub pod_anti_affinity: Vec<PodTerm>,
    pub spreads: Vec<Spread>,
    pub host_ports: Vec<HostPort>,
    pub scheduling_gates: Vec<Str>,
    pub host_network: bool,
    /// What the scheduler sets aside, by resource name, with one of `pods`. No amount is zero.
    pub requests: Vec<(Str, Quantity)>,
    pub priority: i32,
    /// It may take the place of pods of lower priority.
    pub preempts: bool,
    /// It has an emptyDir volume.
    pub local_data: bool,
    pub unmodelled: Vec<Unmodelled>,
    /// Its flags about taints, if this is the Cluster Autoscaler.
    pub autoscaler_flags: Option<Vec<Str>>,
}

/// Something that decides what becomes of a pod, and that nodegate cannot judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Unmodelled {
    /// They, their claims or their classes were not read.
    #[strum(to_string = "persistent volumes")]
    Volumes,
    #[strum(to_string = "cloud disks in the pod's spec")]
    InlineDisks,
    #[strum(to_string = "resource claims")]
    Claims,
    #[strum(to_string = "another scheduler")]
    Scheduler,
    #[strum(to_string = "namespace labels")]
    NamespaceLabels,
    #[strum(to_string = "an unknown toleration operator")]
    Operator,
    #[strum(to_string = "preemption")]
    Preemption,
    #[strum(to_string = "pods that were not read")]
    OtherPods,
    #[strum(to_string = "what its owner does")]
    Owner,
    #[strum(to_string = "how its Job counts the failure")]
    Job,
}

impl Shape {
    /// Whether the nodeSelector and the required node affinity allow this node.
    pub fn admits(&self, node: &Node) -> bool {
        self.node_selector.iter().all(|(key, value)| node.labels.get(key) == Some(value))
            && self.required.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches(node)))
    }

    /// Its nodeSelector and required node affinity as kubectl would spell them, if it has any.
    pub fn constraints(&self) -> [Option<String>; 2] {
        let labels: Vec<_> = self.node_selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let terms = self.required.as_ref().map(|terms| Vec::from_iter(terms.iter().map(ToString::to_string)));
        [(!labels.is_empty()).then(|| labels.join(",")), terms.map(|terms| terms.join(" or "))]
    }

    /// The sum of the weights of the preferred node affinities that this node meets.
    pub fn score(&self, node: &Node) -> i64 {
        self.preferred.iter().filter(|wish| wish.term.matches(node)).map(|wish| i64::from(wish.weight)).sum()
    }

    /// `None` when the answer rests on an operator that we do not know.
    pub fn tolerates(&self, taint: &Taint) -> Option<bool> {
        let answers = self.tolerations.iter().map(|toleration| toleration.tolerates(taint));
        if answers.clone().any(|answer| answer == Some(true)) {
            Some(true)
        } else {
            answers.min().unwrap_or(Some(false))
        }
    }

    /// Whether the taint surely keeps a new pod off a node.
    pub fn is_barred_by(&self, taint: &Taint) -> bool {
        taint.keeps_pods_off() && self.tolerates(taint) == Some(false)
    }
}
