//! A DaemonSet that nodes need and lack: its pod fails there, or a standing taint keeps it off.

use std::{collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;
use foldhash::HashSet;
use serde::Serialize;

use super::{names, not_starting::waiting_since};
use crate::{
    analysis::{
        About, Facts, Finding, Remedy,
        agents::{AgentState, Agents, KeptOff},
    },
    model::{
        AgentRole, Cluster, ContainerTrouble, DaemonSet, Key, Node, NodeState, Pod, Severity, Since, Str, Taint,
        TaintClass, Time,
    },
};

/// An agent may be this long in becoming Ready: a GPU driver is compiled on the node.
const READYING: TimeDelta = TimeDelta::minutes(15);
/// A pod that is still being created after this long shows that something is missing.
const CREATING: TimeDelta = TimeDelta::minutes(2);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FailingAgent {
    pub daemon_set: Key,
    pub role: AgentRole,
    /// The first of its pods that fail.
    pub agent: AgentState,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LockedOut {
    #[serde(flatten)]
    pub kept_off: KeptOff,
    pub role: Option<AgentRole>,
    pub sign: SignOfNeed,
    /// Those that select nodes by a label that it would set, with that label.
    pub dependants: Vec<(Key, Str)>,
}

/// Keeping a DaemonSet off some nodes is what a taint is for. These show that it was not meant.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "by", rename_all = "kebab-case")]
pub enum SignOfNeed {
    /// The taint is named for a device, and the node offers none.
    NoDevice { resource: Str },
    /// It cannot start on the node.
    StuckPod { pod: Key },
    /// Its toleration for the key matches no node's taint.
    NearMiss,
    /// It selects certain nodes, and is kept off every one.
    Selects,
}

/// On a held node, the gate's finding speaks for its agents.
pub(super) fn failing(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let mut found = Vec::new();
    for set in cluster.tables.daemon_sets.values() {
        let Some(role) = cluster.role_of(set) else { continue };
        let pods = cluster
            .pods
            .named(&set.key.namespace, &set.key.name)
            .filter(|pod| !pod.ready && pod.is_live() && set.owns(pod));
        let failing = pods.filter_map(|pod| {
            let is_failing = |own: &ContainerTrouble| own.is_failing() && (own.restarts >= 3 || !own.crashes());
            let is_overdue = waiting_since(pod).is_some_and(|since| now - since >= READYING);
            let node = cluster.nodes.get(pod.node.as_ref()?)?;
            let is_in_use = matches!(cluster.state_of(node), NodeState::Open | NodeState::Cordoned);
            (is_in_use && (is_overdue || pod.container_trouble().is_some_and(is_failing))).then_some((pod, node))
        });
        let failing: Vec<_> = failing.collect();
        let Some(&(pod, _)) = failing.first() else { continue };
        let facts = FailingAgent { daemon_set: set.key.clone(), role, agent: AgentState::of_pod(pod) };
        let mut nodes: Vec<_> = failing.iter().map(|(.., node)| node.name.clone()).collect();
        nodes.sort();
        found.push(Finding {
            nodes,
            pods: failing.iter().map(|(pod, ..)| pod.key.clone()).collect(),
            since: failing
                .iter()
                .filter_map(|(pod, ..)| pod.ready_changed)
                .min()
                .map(|at| Since { at, estimate: false }),
            about: About::Name(set.key.to_string().into()),
            ..Finding::new(Severity::Warning, Facts::FailingAgent(facts))
        });
    }
    found
}

pub(super) fn kept_off(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let is_standing = |taint: &&Taint| taint.keeps_pods_off() && cluster.class_of(taint) == TaintClass::Standing;
    let tainted = cluster.nodes.values().map(|node| (&**node, Vec::from_iter(node.taints.iter().filter(is_standing))));
    let tainted: Vec<_> = tainted.filter(|(_, taints)| !taints.is_empty()).collect();
    let in_use: HashSet<&Taint> = tainted.iter().flat_map(|(_, taints)| taints).copied().collect();
    let agents = Agents::new(cluster);
    let mut found = Vec::new();
    for set in cluster.tables.daemon_sets.values() {
        let barred = tainted.iter().filter(|(node, taints)| {
            taints.iter().any(|taint| set.shape.is_barred_by(taint)) && set.shape.admits(node)
        });
        let barred: Vec<_> =
            barred.filter(|(node, _)| !agents.pods_for(node).any(|pod| set.owns(pod) && pod.node.is_some())).collect();
        if barred.is_empty() {
            continue;
        }
        let role = cluster.role_of(set);
        let is_shut_out = selects_certain_nodes(set)
            && cluster.nodes.values().filter(|node| set.shape.admits(node)).count() == barred.len();
        let mut cases = BTreeMap::<&Str, (LockedOut, Vec<&Node>, Vec<KeptOff>)>::new();
        for (node, taints) in barred {
            let Some(kept_off) = KeptOff::of(cluster, set, taints.iter().copied()) else { continue };
            let misses = kept_off.near_miss.as_ref().is_some_and(|toleration| {
                kept_off.taints.len() == 1 && in_use.iter().all(|taint| toleration.tolerates(taint) == Some(false))
            });
            let sign = role.and_then(|role| need_on(cluster, node, role, &kept_off, now));
            let Some(sign) =
                sign.or(misses.then_some(SignOfNeed::NearMiss)).or(is_shut_out.then_some(SignOfNeed::Selects))
            else {
                continue;
            };
            let Some(first) = taints.iter().find(|taint| set.shape.is_barred_by(taint)) else { continue };
            let own = kept_off.clone();
            let case = cases.entry(&first.key).or_insert_with(|| {
                let dependants = if role == Some(AgentRole::Discovery) { dependants(&agents, node) } else { vec![] };
                (LockedOut { kept_off, role, sign, dependants }, vec![], vec![])
            });
            case.1.push(node);
            case.2.push(own);
        }
        found.extend(cases.into_iter().map(|(key, (facts, nodes, each))| Finding {
            nodes: names(&nodes),
            // The taint may be there to keep off just this.
            remedy: (facts.sign != SignOfNeed::Selects).then(|| Remedy::tolerate(&facts.kept_off, &each)),
            about: About::Name(format!("{} {key}", set.key).into()),
            ..Finding::new(Severity::Warning, Facts::KeptOff(Box::new(facts)))
        }));
    }
    found
}

/// By more than the operating system and the architecture.
fn selects_certain_nodes(set: &DaemonSet) -> bool {
    let is_telling = |key: &Str| !key.ends_with("kubernetes.io/os") && !key.ends_with("kubernetes.io/arch");
    let wanted = set.shape.required.iter().flatten().flat_map(|term| &term.match_expressions);
    let mut wanted = wanted.filter(|one| matches!(one.operator.as_str(), "In" | "Exists")).map(|one| &one.key);
    set.shape.node_selector.keys().any(is_telling) || wanted.any(is_telling)
}

fn need_on(cluster: &Cluster, node: &Node, role: AgentRole, kept_off: &KeptOff, now: Time) -> Option<SignOfNeed> {
    if matches!(role, AgentRole::Devices | AgentRole::Discovery) {
        let resource = kept_off.taints.iter().map(|taint| &taint.key).find(|key| is_device(key))?;
        let domain = resource.split('/').next().unwrap_or_default();
        let offers_some = node.allocatable.iter().any(|(name, amount)| name.starts_with(domain) && amount.0 > 0);
        let is_a_plugin = |pod: &Arc<Pod>| {
            let owner = pod.owner.as_ref().filter(|owner| owner.is_daemon_set());
            owner.is_some_and(|owner| cluster.knowledge.role(&owner.key, &pod.labels) == Some(AgentRole::Devices))
        };
        let has_another = cluster.pods.on_node(&node.name).iter().any(is_a_plugin);
        return (!offers_some && !has_another).then(|| SignOfNeed::NoDevice { resource: resource.clone() });
    }
    let stuck = cluster.pods.on_node(&node.name).iter().find(|pod| {
        let needs_it = if role == AgentRole::Storage { !pod.claims.is_empty() } else { !pod.shape.host_network };
        let has_waited = waiting_since(pod).is_none_or(|since| now - since >= CREATING);
        needs_it
            && has_waited
            && pod.is_live()
            && pod.container_trouble().is_some_and(ContainerTrouble::is_being_created)
    });
    stuck.map(|pod| SignOfNeed::StuckPod { pod: pod.key.clone() })
}

fn is_device(key: &str) -> bool {
    ["/gpu", "/tpu", "/neuron"].iter().any(|ending| key.ends_with(ending))
}

fn dependants(agents: &Agents, node: &Node) -> Vec<(Key, Str)> {
    let is_discovered = |key: &&Str| {
        !node.labels.contains(key) && (key.starts_with("feature.node.kubernetes.io/") || key.starts_with("nvidia.com/"))
    };
    let dependants = agents.with_role(AgentRole::Devices).filter(|set| !set.shape.admits(node)).filter_map(|set| {
        let in_affinity =
            set.shape.required.iter().flatten().flat_map(|term| &term.match_expressions).map(|one| &one.key);
        Some((set.key.clone(), set.shape.node_selector.keys().chain(in_affinity).find(is_discovered)?.clone()))
    });
    dependants.collect()
}
