//! What needs a person's attention: worst first, one finding for each cause.

mod deadlock;
mod enforcement;
mod locks;
mod nodes;
mod rules;
mod spelling;
mod taints;
mod unreadable;
mod unreported;

use std::cmp::Reverse;

pub(super) use deadlock::deadlocks;
pub(super) use enforcement::enforcer_fix;
pub(super) use taints::startup_taint_owner;
pub use taints::{knows_the_rules, orphan_reason};
pub(super) use unreported::misspelling;

use super::{Finding, as_enforced, trust};
use crate::model::{Cluster, Kind, Node, Remark, Rule, Severity, Str, Time, Tone};

/// Everything that is wrong with the cluster's rules and the nodes that they gate.
pub fn findings(cluster: &Cluster, now: Time) -> Vec<Finding> {
    if !cluster.feed(Kind::Nodes).listed {
        return vec![];
    }
    let mut found = deadlocks(cluster, None, now);
    for rule in cluster.rules.values().filter(|rule| !rule.deleting) {
        let selected: Vec<_> = cluster.selected_by(rule).collect();
        if rule.spec.dry_run {
            let mut own = deadlocks(cluster, Some(rule), now);
            own.extend(flaws(cluster, rule, &selected, &own, now));
            // A dry run harms nothing yet.
            found.extend(own.into_iter().map(|it| Finding { severity: it.severity.min(Severity::Warning), ..it }));
        } else {
            found.extend(flaws(cluster, rule, &selected, &found, now));
            found.extend(nodes::held(cluster, rule, &selected, &found, now));
        }
    }
    found.extend(unreadable::unreadable(cluster));
    found.extend(enforcement::undone(cluster, now));
    found.extend(taints::orphans(cluster, now));
    found.extend(taints::lingering(cluster, now));
    found.extend(taints::shared(cluster, None));
    found.extend(taints::autoscalers(cluster, cluster.rules.values().map(AsRef::as_ref)));
    worst_first(found)
}

/// [`findings`], with what the nodes' own records show to be wrong with protected labels.
pub fn all_findings(cluster: &Cluster, trusted_prefixes: &[String], now: Time) -> Vec<Finding> {
    let mut found = findings(cluster, now);
    found.extend(trust::findings(cluster, trusted_prefixes, now).into_iter().filter(|it| it.severity > Severity::Info));
    worst_first(found)
}

/// What would be wrong with `rule` if it were enforced, in place of any rule of the same name.
pub fn rule_findings(cluster: &Cluster, rule: &Rule, now: Time) -> Vec<Finding> {
    let rule = &as_enforced(cluster, rule);
    let mut found = deadlocks(cluster, Some(rule), now);
    found.extend(flaws(cluster, rule, &Vec::from_iter(cluster.selected_by(rule)), &found, now));
    found.extend(taints::shared(cluster, Some(rule)));
    found.extend(taints::autoscalers(cluster, [rule]));
    worst_first(found)
}

/// What could not be checked, because a kind of object was not read.
pub fn blind_spots(cluster: &Cluster) -> Vec<Remark> {
    let losses = [
        (Kind::Rules, "which rule holds a node"),
        (Kind::DaemonSets, "reporters and deadlocks"),
        (Kind::Pods, "Pending pods, evictions and the autoscaler"),
        (Kind::Budgets, "breached budgets"),
        (Kind::Leases, "who enforces the rules"),
    ];
    let unread = losses.into_iter().filter(|(kind, _)| !cluster.feed(*kind).listed).filter_map(|(kind, loss)| {
        let outage = cluster.feed(kind).outage.as_ref()?;
        Some(Remark::new("unknown", format!("{loss}: {}", outage.message), Tone::Quiet))
    });
    unread.collect()
}

/// Among equals, a cause comes before its symptoms, and then the one with more nodes.
pub fn worst_first(mut findings: Vec<Finding>) -> Vec<Finding> {
    const CAUSES: [&str; 7] = [
        "deadlock",
        "unreadable",
        "write-failed",
        "contested-taint",
        "not-enforced",
        "broken-rule",
        "unreported-condition",
    ];
    findings.sort_by_key(|finding| {
        let rank = CAUSES.iter().position(|kind| *kind == finding.kind).unwrap_or(CAUSES.len());
        (Reverse(finding.severity), rank, Reverse(finding.nodes.len()))
    });
    findings
}

/// What holds of a rule whether or not it is enforced yet.
fn flaws(cluster: &Cluster, rule: &Rule, selected: &[&Node], deadlocks: &[Finding], now: Time) -> Vec<Finding> {
    let mut found = rules::defects(cluster, rule);
    found.extend(rules::empty_selector(cluster, rule, selected));
    found.extend(rules::tripped_brake(cluster, rule, now));
    found.extend(unreported::unreported(cluster, rule, selected, deadlocks, now));
    found.extend(nodes::stale(cluster, rule, selected, now));
    found.extend(nodes::flapping(cluster, rule, selected, now));
    found.into_iter().map(|finding| Finding { rule: Some(rule.name.clone()), ..finding }).collect()
}

fn names(nodes: &[&Node]) -> Vec<Str> {
    nodes.iter().map(|node| node.name.clone()).collect()
}
