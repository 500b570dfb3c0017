//! Rules that are not enforced. Some controllers hold no Lease that can be seen, so its absence alone proves nothing.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;
use foldhash::HashMap;
use serde::Serialize;

use super::taints::{OrphanReason, orphan_reason};
use crate::{
    analysis::{Facts, Finding, conditions::PATIENCE},
    gate::{Plan, evaluate, plan_fleet, steady_since},
    model::{CONTESTED, Cluster, GUEST_PREFIX, Kind, Lease, Node, Rule, Severity, Str, Time, after},
};

/// How long a controller that holds the Lease may take over a change, with a whole fleet to write to.
const BUSY: TimeDelta = TimeDelta::seconds(60);
/// How long to wait for a controller of which there is no sign.
const UNSEEN: TimeDelta = TimeDelta::seconds(5);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NotEnforced {
    pub rules: BTreeSet<Str>,
    pub lease: LeaseState,
    /// The nodes whose taints are overdue.
    pub to_hold: Vec<Str>,
    pub to_release: Vec<Str>,
    pub controller_namespace: Option<Str>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "state", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum LeaseState {
    Held { holder: String, namespace: Str },
    GivenUp { namespace: Str },
    Lapsed { holder: String, renewed: Option<Time> },
    Absent,
    Unread,
}

/// Taints that should have changed and have not: the server refuses the write, another writer undoes it, or nobody tries.
pub(super) fn check(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let rules: Vec<_> = cluster.rules.values().cloned().collect();
    let mut plans = plan_fleet(cluster, &rules, now);
    let mut found = Vec::new();
    for rule in rules.iter().filter(|rule| !rule.record.failed.is_empty()) {
        let failures: HashMap<_, _> = rule.record.failed.iter().map(|failure| (&failure.node_name, failure)).collect();
        let is_listed = |(node, plan): &mut (Arc<Node>, Plan)| {
            failures.contains_key(&node.name) && plan.rules().any(|other| other.name == rule.name)
        };
        let (contested, refused): (Vec<_>, Vec<_>) = plans
            .extract_if(.., is_listed)
            .map(|(node, _)| node.name.clone())
            .partition(|name| failures[name].reason.as_deref() == Some(CONTESTED));
        let finding =
            |facts, nodes| Finding { rule: Some(rule.name.clone()), nodes, ..Finding::new(Severity::Error, facts) };
        if let Some(node) = refused.first().cloned() {
            found.push(finding(Facts::WriteFailed { cause: failures[&node].cause().into(), node }, refused));
        }
        if let Some(node) = contested.first().cloned() {
            found.push(finding(Facts::ContestedTaint { cause: failures[&node].cause().into(), node }, contested));
        }
    }
    found.extend(not_enforced(cluster, &rules, plans, now));
    found
}

/// Where a controller runs or last ran in the cluster, as its Lease tells.
pub fn controller_namespace(cluster: &Cluster) -> Option<Str> {
    let in_cluster =
        cluster.leases.values().find(|lease| !lease.holder.is_empty() && !lease.holder.starts_with(GUEST_PREFIX));
    in_cluster.map(|lease| lease.namespace.clone())
}

fn not_enforced(cluster: &Cluster, rules: &[Arc<Rule>], plans: Vec<(Arc<Node>, Plan)>, now: Time) -> Option<Finding> {
    let saved = cluster.is_from_files();
    // Files are not all saved at the same moment.
    let leader = cluster.live_lease(if saved { after(now, -PATIENCE) } else { now });
    let is_overdue = |rule: &Rule, node: &Node| {
        // A controller that passes over the node is not late.
        if leader.is_some()
            && matches!(orphan_reason(cluster, node, &rule.spec.taint), Some(OrphanReason::BootstrapDone { .. }))
        {
            return false;
        }
        let seen = rule.seen_changed.max(node.seen.changed);
        let claimed = evaluate(rule, node, now).and_then(|verdict| {
            let wait = if verdict.met { rule.brakes.release_after } else { rule.brakes.hold_after };
            Some(after(steady_since(rule, node, verdict.met, now)?, wait.unwrap_or_default()))
        });
        // A controller counts waits and silences from what it saw, and it may have started a moment ago.
        let waits = [rule.brakes.hold_after, rule.brakes.release_after, rule.brakes.stale_after];
        let longest_wait = waits.into_iter().flatten().fold(TimeDelta::zero(), |sum, wait| sum + wait);
        let still_watching = |lease: &Lease| lease.acquired.is_some_and(|at| now < after(at, longest_wait));
        match leader {
            Some(lease) if !longest_wait.is_zero() && still_watching(lease) => false,
            Some(_) => seen.max(claimed).max(rule.created).is_none_or(|cause| now - cause >= BUSY),
            None if saved || !rule.has_finalizer() => seen.is_none_or(|cause| now - cause >= UNSEEN),
            None => seen.max(claimed).is_none_or(|cause| now - cause >= UNSEEN),
        }
    };
    let (mut idle, mut to_hold, mut to_release) = (BTreeSet::new(), vec![], vec![]);
    for (node, Plan { hold, release, .. }) in plans {
        for (rules, nodes) in [(hold, &mut to_hold), (release, &mut to_release)] {
            let overdue: Vec<_> = rules.into_iter().filter(|rule| is_overdue(rule, &node)).collect();
            nodes.extend(overdue.first().map(|_| node.name.clone()));
            idle.extend(overdue.into_iter().map(|rule| rule.name.clone()));
        }
    }
    let leases_read = if saved { !cluster.leases.is_empty() } else { cluster.feed(Kind::Leases).is_live() };
    if leader.is_none() && leases_read {
        let settled = |rule: &Rule| rule.seen_changed.is_none_or(|changed| now - changed >= UNSEEN);
        let untouched = |rule: &Rule| !rule.has_finalizer() && rule.record.observed_generation.is_none();
        let abandoned = rules.iter().filter(|rule| !rule.spec.dry_run && settled(rule));
        let abandoned = abandoned.filter(|rule| !cluster.leases.is_empty() || untouched(rule));
        idle.extend(abandoned.map(|rule| rule.name.clone()));
    }
    let first = idle.first()?;
    let rule = (idle.len() == 1).then(|| first.clone());
    let lease = match (leader, cluster.leases.values().next()) {
        (Some(lease), _) => LeaseState::Held { holder: lease.holder_name().into(), namespace: lease.namespace.clone() },
        (None, Some(lease)) if lease.holder.is_empty() => LeaseState::GivenUp { namespace: lease.namespace.clone() },
        (None, Some(lease)) => LeaseState::Lapsed { holder: lease.holder_name().into(), renewed: lease.renewed },
        (None, None) if leases_read => LeaseState::Absent,
        (None, None) => LeaseState::Unread,
    };
    let nodes: BTreeSet<_> = to_hold.iter().chain(&to_release).cloned().collect();
    let severity = if nodes.is_empty() { Severity::Warning } else { Severity::Error };
    let controller_namespace = controller_namespace(cluster);
    let facts = Facts::NotEnforced(NotEnforced { rules: idle, lease, to_hold, to_release, controller_namespace });
    Some(Finding { rule, nodes: nodes.into_iter().collect(), ..Finding::new(severity, facts) })
}
