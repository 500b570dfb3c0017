//! The checks for what needs a person's attention: worst first, one finding for each cause.

pub mod autoscaler;
pub mod awaited;
pub mod daemon_sets;
pub mod deadlock;
pub mod empty_selector;
pub mod enforcement;
pub mod gates;
pub mod health;
pub mod held;
pub mod leaving;
mod locks;
pub mod node_claims;
pub mod not_starting;
mod past;
pub mod rules;
pub mod signal;
pub mod spelling;
pub mod taints;
mod unreadable;
pub mod unreported;
pub mod waiting;

use std::cmp::Reverse;

pub(super) use deadlock::deadlocks;

use super::{About, Finding, FindingKind, as_enforced, trust};
use crate::model::{Cluster, Kind, Node, Rule, Severity, Str, Time};

/// What holds of a rule whether or not it is enforced yet. Their findings are given the rule's name.
const RULE_CHECKS: &[fn(&RuleScope) -> Vec<Finding>] =
    &[rules::defects, empty_selector::check, rules::tripped_brake, unreported::check, signal::stale, signal::flapping];

const CLUSTER_CHECKS: &[fn(&Cluster, Time) -> Vec<Finding>] = &[
    unreadable::check,
    enforcement::check,
    taints::orphans,
    gates::check,
    health::check,
    leaving::check,
    node_claims::check,
    daemon_sets::failing,
    daemon_sets::kept_off,
    past::recovered,
    past::damage,
    |cluster, _| taints::shared(cluster, None),
    |cluster, _| autoscaler::check(cluster, cluster.rules.values().map(AsRef::as_ref)),
];

/// What a check of one rule is given.
#[derive(Clone, Copy)]
struct RuleScope<'a> {
    cluster: &'a Cluster,
    rule: &'a Rule,
    selected: &'a [&'a Node],
    /// What was found before, so that a cause is not reported again as its symptom.
    known: &'a [Finding],
    now: Time,
}

/// Everything that keeps pods off the cluster's nodes, and that is wrong with its rules.
pub fn findings(cluster: &Cluster, now: Time) -> Vec<Finding> {
    if !cluster.feed(Kind::Nodes).listed {
        return vec![];
    }
    let mut found = deadlocks(cluster, None, now);
    for rule in cluster.rules.values().filter(|rule| !rule.deleting) {
        let selected: Vec<_> = cluster.selected_by(rule).collect();
        let scope = RuleScope { cluster, rule, selected: &selected, known: &[], now };
        if rule.spec.dry_run {
            found.extend(check_as_newcomer(scope).into_iter().map(|finding| of_dry_run(finding, rule)));
        } else {
            found.extend(check_rule(&RuleScope { known: &found, ..scope }));
            found.extend(held::check(&RuleScope { known: &found, ..scope }));
        }
    }
    found.extend(CLUSTER_CHECKS.iter().flat_map(|check| check(cluster, now)));
    found.extend(not_starting::check(cluster, &found, now));
    waiting::attribute(cluster, &mut found, now);
    worst_first(found)
}

/// [`findings`], with what the nodes' own records show to be wrong with protected labels.
pub fn all_findings(cluster: &Cluster, trusted_prefixes: &[String], now: Time) -> Vec<Finding> {
    let mut found = findings(cluster, now);
    let of_labels = trust::findings(cluster, trusted_prefixes, now);
    found.extend(of_labels.into_iter().filter(|finding| finding.severity > Severity::Info));
    worst_first(found)
}

/// What would be wrong with `rule` if it were enforced, in place of any rule of the same name.
pub fn rule_findings(cluster: &Cluster, rule: &Rule, now: Time) -> Vec<Finding> {
    let rule = &as_enforced(cluster, rule);
    let selected: Vec<_> = cluster.selected_by(rule).collect();
    let mut found = check_as_newcomer(RuleScope { cluster, rule, selected: &selected, known: &[], now });
    found.extend(taints::shared(cluster, Some(rule)));
    found.extend(autoscaler::check(cluster, [rule]));
    worst_first(found)
}

/// Among equals, one that keeps pods waiting comes first, a cause before its symptoms, and then the one with more nodes.
pub fn worst_first(mut findings: Vec<Finding>) -> Vec<Finding> {
    const CAUSES: [FindingKind; 8] = [
        FindingKind::Deadlock,
        FindingKind::Unreadable,
        FindingKind::WriteFailed,
        FindingKind::ContestedTaint,
        FindingKind::NotEnforced,
        FindingKind::BrokenRule,
        FindingKind::UnreportedCondition,
        FindingKind::StartupTaint,
    ];
    findings.sort_by_key(|finding| {
        let rank = CAUSES.iter().position(|kind| *kind == finding.kind()).unwrap_or(CAUSES.len());
        let waiting: usize = finding.waiting.iter().map(|waiting| waiting.pods.len()).sum();
        (Reverse(finding.severity), waiting == 0 || finding.nodes.is_empty(), rank, Reverse(finding.nodes.len()))
    });
    findings
}

fn check_rule(scope: &RuleScope) -> Vec<Finding> {
    let found = RULE_CHECKS.iter().flat_map(|check| check(scope));
    found.map(|finding| Finding { rule: Some(scope.rule.name.clone()), ..finding }).collect()
}

/// Checks a rule that is not enforced yet, with the deadlocks that it would suffer or cause.
fn check_as_newcomer(scope: RuleScope) -> Vec<Finding> {
    let mut found = deadlocks(scope.cluster, Some(scope.rule), scope.now);
    found.extend(check_rule(&RuleScope { known: &found, ..scope }));
    found
}

/// A dry run harms nothing yet, and a deadlock that it would bring on another rule is not one that that rule has.
fn of_dry_run(mut finding: Finding, rule: &Rule) -> Finding {
    finding.severity = finding.severity.min(Severity::Warning);
    if let About::Reporter { dry_run, .. } = &mut finding.about
        && finding.rule.as_ref() != Some(&rule.name)
    {
        *dry_run = Some(rule.name.clone());
    }
    finding
}

fn names(nodes: &[&Node]) -> Vec<Str> {
    nodes.iter().map(|node| node.name.clone()).collect()
}
