//! How a DaemonSet's pod is doing on one node, or why it has none there.

use std::{cell::OnceCell, collections::BTreeSet};

use foldhash::HashMap;
use serde::Serialize;

use crate::model::{
    AgentRole, Cluster, ContainerTrouble, DaemonSet, Key, Node, Pod, PodQuery, Str, Taint, TaintClass, Time, Toleration,
};

/// Words that so many names have that sharing one means nothing.
const COMMON_WORDS: [&str; 30] = [
    "agent",
    "autoscaler",
    "cluster",
    "com",
    "condition",
    "corp",
    "csi",
    "daemon",
    "daemonset",
    "dev",
    "example",
    "health",
    "healthy",
    "ignore",
    "initializing",
    "k8s",
    "kube",
    "kubernetes",
    "net",
    "node",
    "not",
    "notready",
    "org",
    "readiness",
    "ready",
    "reporter",
    "startup",
    "taint",
    "uninitialized",
    "unready",
];

/// Ordered from worst to best.
#[derive(Clone, Debug, PartialEq, Serialize, strum::EnumDiscriminants)]
#[serde(tag = "state", rename_all = "kebab-case", rename_all_fields = "camelCase")]
#[strum_discriminants(name(AgentStateKind), derive(Hash, PartialOrd, Ord))]
pub enum AgentState {
    Failing {
        pod: Key,
        container: ContainerTrouble,
    },
    KeptOff(KeptOff),
    /// Its nodeSelector or its node affinity leaves the node out.
    NotSelected {
        daemon_set: Key,
        constraints: [Option<String>; 2],
    },
    Unscheduled {
        pod: Key,
    },
    NoPod {
        daemon_set: Key,
    },
    /// `waiting` is set while a container is being created.
    Starting {
        pod: Key,
        waiting: Option<Str>,
        host_network: bool,
    },
    PodsUnread {
        daemon_set: Key,
    },
    Ready {
        pod: Key,
        since: Option<Time>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeptOff {
    pub daemon_set: Key,
    /// Those that it does not tolerate.
    pub taints: Vec<Taint>,
    /// A toleration of its own with the key of one of them, and another value or effect.
    pub near_miss: Option<Toleration>,
    pub has_tolerations: bool,
    /// The narrowest tolerations that would let it on.
    #[serde(skip)]
    pub lacks: Vec<Toleration>,
}

impl KeptOff {
    /// `None` if it tolerates them all.
    pub fn of<'a>(cluster: &Cluster, set: &DaemonSet, taints: impl IntoIterator<Item = &'a Taint>) -> Option<Self> {
        let barring = taints.into_iter().filter(|taint| set.shape.is_barred_by(taint));
        let taints: Vec<_> = barring.map(|taint| Taint { time_added: None, ..taint.clone() }).collect();
        let is_own = |taint: &&Taint| !taint.key.starts_with("node.kubernetes.io/");
        let is_near = |toleration: &&Toleration| taints.iter().filter(is_own).any(|taint| taint.key == toleration.key);
        let near_miss = set.shape.tolerations.iter().find(is_near).cloned();
        let toleration = |taint: &Taint| {
            let any_value = Toleration::exists(&taint.key, &taint.effect);
            match cluster.class_of(taint) {
                // One key can set nodes aside for many purposes.
                TaintClass::Standing if !taint.value.is_empty() && near_miss.is_none() => {
                    Toleration { operator: "Equal".into(), value: taint.value.clone(), ..any_value }
                }
                TaintClass::Standing => any_value,
                _ => Toleration { effect: Str::default(), ..any_value },
            }
        };
        (!taints.is_empty()).then(|| Self {
            daemon_set: set.key.clone(),
            lacks: taints.iter().map(toleration).collect(),
            taints: taints.clone(),
            near_miss: near_miss.clone(),
            has_tolerations: set.has_tolerations,
        })
    }
}

impl AgentState {
    pub fn of_pod(pod: &Pod) -> Self {
        let key = pod.key.clone();
        match pod.container_trouble() {
            _ if pod.node.is_none() => Self::Unscheduled { pod: key },
            _ if pod.ready => Self::Ready { pod: key, since: pod.ready_changed.or(pod.created) },
            Some(container) if container.is_failing() => Self::Failing { pod: key, container: container.clone() },
            _ => Self::Starting { pod: key, waiting: pod.waiting().cloned(), host_network: pod.shape.host_network },
        }
    }

    pub fn kind(&self) -> AgentStateKind {
        self.into()
    }

    pub fn pod(&self) -> Option<&Key> {
        match self {
            Self::Failing { pod, .. }
            | Self::Unscheduled { pod }
            | Self::Starting { pod, .. }
            | Self::Ready { pod, .. } => Some(pod),
            Self::KeptOff(_) | Self::NotSelected { .. } | Self::NoPod { .. } | Self::PodsUnread { .. } => None,
        }
    }
}

/// Finds DaemonSets' pods, with those that have yet to be scheduled.
pub struct Agents<'a> {
    cluster: &'a Cluster,
    /// By the node that they are meant for.
    unscheduled: OnceCell<HashMap<&'a Str, Vec<&'a Pod>>>,
}

impl<'a> Agents<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, unscheduled: OnceCell::new() }
    }

    pub fn with_role(&self, role: AgentRole) -> impl Iterator<Item = &'a DaemonSet> {
        let cluster = self.cluster;
        cluster.tables.daemon_sets.values().map(AsRef::as_ref).filter(move |set| cluster.role_of(set) == Some(role))
    }

    /// The live pods on the node or meant for it.
    pub fn pods_for(&self, node: &Node) -> impl Iterator<Item = &'a Pod> {
        let unscheduled = self.unscheduled.get_or_init(|| {
            let mut by_node = HashMap::<_, Vec<_>>::default();
            for pod in self.cluster.pods.unscheduled() {
                if let Some(node) = &pod.pinned_to {
                    by_node.entry(node).or_default().push(&**pod);
                }
            }
            by_node
        });
        let running = self.cluster.pods.on_node(&node.name).iter().map(AsRef::as_ref).filter(|pod| pod.is_live());
        running.chain(unscheduled.get(&node.name).into_iter().flatten().copied())
    }

    pub fn state(&self, set: &DaemonSet, node: &Node) -> AgentState {
        // While it is being rolled out there may be two.
        let pod = self.pods_for(node).filter(|pod| set.owns(pod)).max_by_key(|pod| (pod.ready, pod.node.is_some()));
        let daemon_set = set.key.clone();
        let are_read = self.cluster.knows_pods_on(&node.name, &set.key.namespace)
            && (self.cluster.knows_pods(&PodQuery::Unscheduled) || self.cluster.knows_pods_in(&set.key.namespace));
        match (pod, KeptOff::of(self.cluster, set, &node.taints)) {
            (Some(pod), _) if pod.node.is_some() => AgentState::of_pod(pod),
            _ if !set.shape.admits(node) => {
                AgentState::NotSelected { daemon_set, constraints: set.shape.constraints() }
            }
            // It may have been there before the taint.
            (None, _) if !are_read => AgentState::PodsUnread { daemon_set },
            (_, Some(kept_off)) => AgentState::KeptOff(kept_off),
            (Some(pod), None) => AgentState::of_pod(pod),
            (None, None) => AgentState::NoPod { daemon_set },
        }
    }

    /// The worst off of those that are meant for the node or, if none is, the first.
    pub fn worst_of(&self, sets: &[&DaemonSet], node: &Node) -> Option<AgentState> {
        let meant = sets.iter().filter(|set| set.shape.admits(node)).map(|set| self.state(set, node));
        meant.min_by_key(AgentState::kind).or_else(|| Some(self.state(sets.first()?, node)))
    }
}

/// The telling words of a name such as `example.com/GPUDriverReady` or `nvidia-device-plugin`, in lower case.
pub fn telling_words(name: &str) -> BTreeSet<String> {
    let letters: Vec<_> = name.chars().collect();
    let mut spaced = String::new();
    for (i, &letter) in letters.iter().enumerate() {
        let follows_lower = i > 0 && letters[i - 1].is_lowercase();
        if letter.is_uppercase() && (follows_lower || letters.get(i + 1).is_some_and(|next| next.is_lowercase())) {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split(' ').filter(|word| word.len() >= 3 && !COMMON_WORDS.contains(word)).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn splits_names_into_words() {
        for (name, words) in [
            ("nvidia.com/GPUReady", "gpu nvidia"),
            ("startup.corp.example/falco-not-ready", "falco"),
            ("example.com/CalicoNetworkReady", "calico network"),
            ("node-agent", ""),
        ] {
            assert_eq!(Vec::from_iter(super::telling_words(name)).join(" "), words);
        }
    }
}
