//! What a startup taint waits for in this cluster, and what lifts it.

use std::{cell::OnceCell, cmp::Reverse, sync::Arc};

use serde::Serialize;

use crate::{
    analysis::agents::{AgentState, telling_words},
    model::{Cluster, DaemonSet, Key, Kind, KnownTaint, Pod, Str, Taint, Workloads},
};

pub struct Profile<'a> {
    cluster: &'a Cluster,
    pub known: Option<&'a KnownTaint>,
    /// The DaemonSets whose pods it waits for.
    pub agents: Vec<&'a DaemonSet>,
    /// What they should be called, if it is known to wait for some.
    pub agent_name: Option<Str>,
    /// Nothing says that it waits for them, but their names or their tolerations suggest it.
    pub is_guess: bool,
    remover: OnceCell<Option<Remover>>,
}

/// How the controller that lifts the taint is doing.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Remover {
    /// Its best pod.
    Found(AgentState),
    Missing {
        name: Str,
    },
}

impl Remover {
    pub fn is_down(&self) -> bool {
        matches!(self, Self::Found(AgentState::Failing { .. } | AgentState::Unscheduled { .. }))
    }

    pub fn pod(&self) -> Option<&Key> {
        if let Self::Found(state) = self { state.pod() } else { None }
    }
}

/// A pod with no controller, or a static pod, goes by its own name.
pub fn includes(workloads: &Workloads, pod: &Pod) -> bool {
    let owner = pod.owner.as_deref().filter(|owner| owner.kind != "Node");
    workloads.include(owner.map_or(&pod.key, |owner| &owner.key), &pod.labels)
}

impl<'a> Profile<'a> {
    pub fn of(cluster: &'a Cluster, taint: &Taint) -> Self {
        let all: Vec<_> = cluster.tables.daemon_sets.values().map(Arc::as_ref).collect();
        let sets = || all.iter().copied();
        let named_by = |known: &KnownTaint| sets().filter(|set| known.agent.include(&set.key, &set.labels)).collect();
        let known = cluster.known_taint(taint);
        let mut profile =
            Self { cluster, known, agents: vec![], agent_name: None, is_guess: false, remover: OnceCell::new() };
        let in_key = taint.key.rsplit_once('/').and_then(|(_, name)| name.split_once('.'));
        match (known, in_key) {
            (Some(known), Some((namespace, name))) if known.agent_in_key => {
                profile.agents = sets().filter(|set| set.key == Key::new(namespace, name)).collect();
                profile.agent_name = Some(name.into());
            }
            (Some(known), _) if !known.agent.is_empty() => {
                profile.agents = named_by(known);
                profile.agent_name = known.agent.name().map(Str::from);
                if profile.agents.is_empty() {
                    // A Helm release can give it another name.
                    let words = telling_words(known.owner.as_deref().unwrap_or_default());
                    let is_alike =
                        |set: &&DaemonSet| !words.is_empty() && words.is_subset(&telling_words(&set.key.name));
                    profile.agents = sets().filter(is_alike).collect();
                    profile.is_guess = !profile.agents.is_empty();
                }
            }
            // Its owner lifts it whatever runs on the node.
            (Some(known), _) if known.owner.is_some() => {}
            _ => {
                profile.is_guess = true;
                // Cilium, for one, is often given a key under the autoscaler's prefix.
                let is_namesake = |other: &&KnownTaint| {
                    !other.agent.is_empty()
                        && other.owner.as_ref().is_some_and(|owner| taint.key.contains(owner.as_str()))
                };
                match cluster.knowledge.taints().find(is_namesake) {
                    Some(namesake) => (profile.known, profile.agents) = (Some(namesake), named_by(namesake)),
                    None => profile.agents = guess_agent(sets(), taint).into_iter().collect(),
                }
            }
        }
        profile
    }

    /// `None` if it has none, or if its pod may be among those that were not read.
    pub fn remover(&self) -> Option<&Remover> {
        let found = self.remover.get_or_init(|| {
            let wanted = &self.known.filter(|known| !known.remover.is_empty())?.remover;
            let mut pods = Vec::new();
            let all: Vec<_> = self.cluster.pods.iter().collect();
            // Replicas lie side by side, and one test does for them all.
            let are_alike = |a: &&Arc<Pod>, b: &&Arc<Pod>| {
                a.owner.is_some() && a.owner == b.owner && !a.mirror && Arc::ptr_eq(&a.labels, &b.labels)
            };
            for replicas in all.chunk_by(are_alike).filter(|replicas| includes(wanted, replicas[0])) {
                pods.extend(replicas.iter().filter(|pod| pod.is_live()).map(|pod| AgentState::of_pod(pod)));
            }
            let are_all_read = self.cluster.feed(Kind::Pods).listed;
            match pods.into_iter().max_by_key(AgentState::kind) {
                Some(best) => Some(Remover::Found(best)),
                None if are_all_read => Some(Remover::Missing { name: wanted.name()?.into() }),
                None => None,
            }
        });
        found.as_ref()
    }
}

/// The DaemonSet whose name shares most with the key or, failing that, the only one that names it in a toleration.
fn guess_agent<'a>(sets: impl Iterator<Item = &'a DaemonSet> + Clone, taint: &Taint) -> Option<&'a DaemonSet> {
    let (domain, name) = taint.key.rsplit_once('/').unwrap_or(("", &taint.key));
    let by_name = |part: &str| {
        let wanted = telling_words(part);
        let shared = |set: &DaemonSet| {
            let own = telling_words(&set.key.name);
            wanted
                .iter()
                .filter(|word| own.iter().any(|own| own == *word || word.len() > 4 && own.starts_with(*word)))
                .count()
        };
        let scored = sets.clone().map(|set| (shared(set), set)).filter(|(shared, _)| *shared > 0);
        scored.min_by_key(|(shared, set)| (Reverse(*shared), set.key.name.len())).map(|(_, set)| set)
    };
    let mut tolerating = sets.clone().filter(|set| set.shape.tolerations.iter().any(|own| own.key == taint.key));
    let only_one = if let (Some(only), None) = (tolerating.next(), tolerating.next()) { Some(only) } else { None };
    by_name(name).or(only_one).or_else(|| by_name(domain))
}
