//! Pods that have a node, and whose containers the kubelet has yet to create.

use chrono::TimeDelta;
use serde::Serialize;

use crate::{
    analysis::{Facts, Finding},
    model::{Cluster, ContainerTrouble, Key, NodeState, Pod, Severity, Since, Str, Time},
};

/// Enough to pull a large image.
const CREATING: TimeDelta = TimeDelta::minutes(10);

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NotStarting {
    /// The one that has waited longest.
    pub pod: Key,
    pub waiting: Str,
}

/// On a closed node, or one whose agents have a finding, that finding speaks for the pods.
pub(super) fn check(cluster: &Cluster, known: &[Finding], now: Time) -> Option<Finding> {
    let is_explained = |node: &Str| {
        let of_agents = known.iter().filter(|one| matches!(one.facts, Facts::FailingAgent(_) | Facts::KeptOff(_)));
        of_agents.into_iter().any(|finding| finding.nodes.binary_search(node).is_ok())
    };
    let is_stuck = |pod: &&Pod| {
        let is_creating = |own: &ContainerTrouble| own.waiting.as_deref() == Some("ContainerCreating");
        let node = pod.node.as_ref().and_then(|name| cluster.nodes.get(name));
        pod.container_trouble().is_some_and(is_creating)
            && waiting_since(pod).is_some_and(|since| now - since >= CREATING)
            && node.is_some_and(|node| cluster.state_of(node) == NodeState::Open && !is_explained(&node.name))
    };
    let mut pods: Vec<_> = cluster.pods.starting().map(AsRef::as_ref).filter(is_stuck).collect();
    pods.sort_by_key(|pod| waiting_since(pod));
    let first = pods.first()?;
    let facts = NotStarting { pod: first.key.clone(), waiting: first.waiting()?.clone() };
    let mut nodes: Vec<_> = pods.iter().filter_map(|pod| pod.node.clone()).collect();
    nodes.sort();
    nodes.dedup();
    Some(Finding {
        nodes,
        pods: pods.iter().map(|pod| pod.key.clone()).collect(),
        since: waiting_since(first).map(|at| Since { at, estimate: false }),
        ..Finding::new(Severity::Warning, Facts::NotStarting(facts))
    })
}

/// The kubelet first calls a pod not Ready when it gets it, which may be long after it was made.
pub(super) fn waiting_since(pod: &Pod) -> Option<Time> {
    pod.ready_changed.or(pod.created)
}
