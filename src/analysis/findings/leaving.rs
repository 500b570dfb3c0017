//! A node that has been on its way out for too long, and what holds it up.

use std::collections::BTreeMap;

use chrono::{DateTime, TimeDelta};
use serde::Serialize;

use super::names;
use crate::{
    analysis::{
        About, Facts, Finding,
        agents::{AgentState, Agents},
    },
    model::{Cluster, Key, Node, Pod, RemovalGuard, Severity, Since, Str, Taint, Time},
};

/// For a node that is being deleted and has no taint that says by whom.
const DELETING: TimeDelta = TimeDelta::minutes(15);
/// Past its grace period, a pod should be gone in this time.
const STOPPING: TimeDelta = TimeDelta::minutes(2);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Leaving {
    /// `None` for a node that is simply being deleted.
    pub taint: Option<Taint>,
    pub owner: Option<Str>,
    pub holdups: Vec<Holdup>,
    /// The pods that a drain would still have to move. `None` if pods were not read.
    pub pods_left: Option<usize>,
    /// The DaemonSets that have no pod on the first of the nodes, and cannot get one while it has the taint.
    pub kept_off: Vec<Key>,
    pub advice: Option<String>,
    /// It is Ready, and still marked as a machine that has shut down.
    pub is_back: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Holdup {
    pub node: Str,
    pub pod: Key,
    #[serde(flatten)]
    pub by: HeldUpBy,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "by", rename_all = "kebab-case")]
pub enum HeldUpBy {
    Annotation {
        annotation: RemovalGuard,
    },
    /// It allows no disruption.
    Budget {
        budget: Key,
    },
    Terminating {
        finalizers: Vec<Str>,
    },
}

pub(super) fn check(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, (Vec<&Node>, Vec<Holdup>, Vec<Since>)>::new();
    for node in cluster.nodes.values() {
        let taint = cluster.leaving_taint(node);
        if taint.is_none() && node.deleted.is_none() {
            continue;
        }
        let since = leaving_since(cluster, node, taint);
        let patience = taint.map_or(DELETING, |taint| cluster.knowledge.patience(&taint.key));
        let holdups: Vec<_> = drained(cluster, node).filter_map(|pod| holdup(cluster, node, pod, taint, now)).collect();
        let is_guarded = holdups.iter().any(|holdup| matches!(holdup.by, HeldUpBy::Annotation { .. }));
        // No amount of waiting gets past an annotation.
        if !is_guarded && !is_back(node, taint) && since.is_some_and(|since| now - since.at < patience) {
            continue;
        }
        let group = groups.entry(taint.map(|taint| &taint.key)).or_default();
        group.0.push(node);
        group.1.extend(holdups);
        group.2.extend(since);
    }
    let agents = Agents::new(cluster);
    let findings = groups.into_iter().map(|(key, (nodes, holdups, since))| {
        let (node, taint) = (nodes[0], cluster.leaving_taint(nodes[0]));
        let kept_off = cluster.tables.daemon_sets.values().filter(|set| match agents.state(set, node) {
            AgentState::KeptOff(kept_off) => kept_off.taints.iter().all(|own| Some(&own.key) == key),
            _ => false,
        });
        let are_read = nodes.iter().all(|node| cluster.knows_pods_on(&node.name, &Str::default()));
        let pods = holdups.iter().map(|holdup| holdup.pod.clone()).collect();
        let is_back = nodes.iter().all(|node| is_back(node, taint));
        // With no time and nothing in the way, it may have begun a moment ago.
        let severity =
            if since.is_empty() && holdups.is_empty() && !is_back { Severity::Info } else { Severity::Warning };
        let facts = Leaving {
            is_back,
            taint: taint.cloned(),
            owner: taint.and_then(|taint| cluster.owner_of(node, taint)),
            pods_left: are_read.then(|| nodes.iter().map(|node| drained(cluster, node).count()).sum()),
            kept_off: kept_off.map(|set| set.key.clone()).collect(),
            advice: taint.and_then(|taint| cluster.known_taint(taint)?.advice.clone()),
            holdups,
        };
        let about = key.map_or(About::Whole, |key| About::Name(key.clone()));
        Finding {
            nodes: names(&nodes),
            pods,
            about,
            since: since.into_iter().min(),
            ..Finding::new(severity, Facts::Leaving(facts))
        }
    });
    findings.collect()
}

fn is_back(node: &Node, taint: Option<&Taint>) -> bool {
    node.is_ready() && taint.is_some_and(|taint| taint.key == "node.kubernetes.io/out-of-service")
}

/// The node's age says nothing here. Failing a record, the last write to its taints is the latest that it can have begun.
pub fn leaving_since(cluster: &Cluster, node: &Node, taint: Option<&Taint>) -> Option<Since> {
    let in_value = taint.filter(|taint| taint.key.ends_with("ClusterAutoscaler"));
    let in_value = in_value.and_then(|taint| DateTime::from_timestamp(taint.value.parse().ok()?, 0));
    let claims = cluster.node_claims.values().filter(|claim| claim.node.as_ref() == Some(&node.name));
    let of_claim = claims.filter_map(|claim| claim.deleted).min();
    let recorded =
        [taint.and_then(|taint| taint.time_added), in_value, node.deleted, of_claim].into_iter().flatten().min();
    let recorded = recorded.map(|at| Since { at: node.by_our_clock(at), estimate: false });
    recorded.or(node.taints_written().map(|at| Since { at, estimate: true }))
}

/// The pods that must go before the node can.
fn drained<'a>(cluster: &'a Cluster, node: &Node) -> impl Iterator<Item = &'a Pod> {
    let pods = cluster.pods.on_node(&node.name).iter().map(AsRef::as_ref);
    pods.filter(|pod| !pod.is_finished() && !pod.mirror && (!pod.is_of_daemon_set() || pod.removal_guard.is_some()))
}

fn holdup(cluster: &Cluster, node: &Node, pod: &Pod, taint: Option<&Taint>, now: Time) -> Option<Holdup> {
    let owner = taint.and_then(|taint| cluster.owner_of(node, taint));
    let is_heeded = |guard: &RemovalGuard| match guard {
        RemovalGuard::DoNotDisrupt => owner.as_deref().is_none_or(|owner| owner == "karpenter"),
        RemovalGuard::NotSafeToEvict => owner.as_deref() == Some("cluster-autoscaler"),
    };
    let by = if let Some(trouble) = pod.trouble.as_ref().filter(|trouble| trouble.deleted.is_some()) {
        let is_late = trouble.deleted.is_some_and(|at| now - at >= STOPPING);
        is_late.then(|| HeldUpBy::Terminating { finalizers: trouble.finalizers.clone() })?
    } else if let Some(annotation) = pod.removal_guard.filter(is_heeded) {
        HeldUpBy::Annotation { annotation }
    } else {
        let budgets = cluster.tables.budgets.range(pod.beside(&Str::default())..).map(|(_, budget)| budget);
        let budget = budgets.take_while(|budget| budget.key.namespace == pod.key.namespace).find(|budget| {
            budget.status.disruptions_allowed == Some(0)
                && budget.spec.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
        });
        HeldUpBy::Budget { budget: budget?.key.clone() }
    };
    Some(Holdup { node: node.name.clone(), pod: pod.key.clone(), by })
}
