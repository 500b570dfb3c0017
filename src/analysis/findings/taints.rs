//! Taints that no rule will lift, or that two rules claim.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::names;
use crate::{
    analysis::{About, Facts, Finding, conditions::joining},
    gate::put_there,
    model::{Cause, Cluster, Effect, Kind, Mode, Node, Rule, Severity, Since, Str, Taint, Time},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(tag = "cause", rename_all = "kebab-case")]
pub enum OrphanReason {
    NoRule,
    OtherEffect {
        rule: Str,
        effect: Effect,
    },
    DryRun {
        rule: Str,
    },
    NotSelected {
        rule: Str,
        selector: String,
    },
    /// The node has finished the rule's bootstrap, and the controller, being upstream's, never looks at it again.
    BootstrapDone {
        rule: Str,
        controller: String,
    },
    RulesUnread,
}

/// Why no rule will lift this readiness taint, if none will.
pub fn orphan_reason(cluster: &Cluster, node: &Node, taint: &Taint) -> Option<OrphanReason> {
    let owners = || cluster.rules.values().filter(|rule| rule.spec.taint.same_as(taint));
    let manages = |rule: &Rule| {
        (!rule.spec.dry_run || rule.deleting)
            && (rule.selects(node) || rule.recorded_as_held(node) || put_there(rule, node))
    };
    if !taint.is_readiness() {
        return None;
    }
    if let Some(rule) = owners().find(|rule| manages(rule)) {
        let lease =
            cluster.leases.values().filter(|lease| !lease.holder.is_empty()).max_by_key(|lease| lease.renewed)?;
        let is_done = |rule: &Rule| {
            rule.spec.enforcement_mode == Mode::BootstrapOnly
                && !rule.deleting
                && rule.bootstrap_keys.iter().any(|key| node.annotations.contains(key))
        };
        let is_skipped = !lease.held_by_nodegate() && owners().filter(|rule| manages(rule)).all(|rule| is_done(rule));
        let controller = lease.holder_name().into();
        return is_skipped.then(|| OrphanReason::BootstrapDone { rule: rule.name.clone(), controller });
    }
    let same_key = || cluster.rules.values().find(|rule| rule.spec.taint.key == taint.key);
    Some(if let Some(rule) = owners().find(|rule| rule.selects(node)) {
        OrphanReason::DryRun { rule: rule.name.clone() }
    } else if let Some(rule) = owners().next() {
        OrphanReason::NotSelected { rule: rule.name.clone(), selector: rule.spec.node_selector.to_string() }
    } else if let Some(rule) = same_key() {
        OrphanReason::OtherEffect { rule: rule.name.clone(), effect: rule.spec.taint.effect.clone() }
    } else if knows_the_rules(cluster) {
        OrphanReason::NoRule
    } else {
        OrphanReason::RulesUnread
    })
}

/// A cluster without the CRD has no rules, while files without rules may only lack them.
pub fn knows_the_rules(cluster: &Cluster) -> bool {
    let feed = cluster.feed(Kind::Rules);
    feed.listed && feed.unreadable.is_empty() || feed.cause() == Some(Cause::Absent) && !cluster.is_from_files()
}

/// A rule's taint is no older than the rule.
fn tainted_since(cluster: &Cluster, node: &Node, taint: &Taint) -> Option<Since> {
    let known = taint.time_added.map(|at| Since { at, estimate: false });
    let rule = cluster.rules.values().filter(|rule| rule.spec.taint.same_as(taint) && rule.selects(node));
    known.or(node.created.max(rule.filter_map(|rule| rule.created).min()).map(|at| Since { at, estimate: true }))
}

/// A finding for each taint and reason, on the nodes for which `reason` gives one.
fn by_taint<R: Ord>(
    cluster: &Cluster,
    reason: impl Fn(&Node, &Taint) -> Option<R>,
    finding: impl Fn(&Taint, R) -> Finding,
) -> Vec<Finding> {
    let mut groups = BTreeMap::<_, (&Taint, Vec<&Node>)>::new();
    for node in cluster.nodes.values() {
        for taint in &node.taints {
            if let Some(reason) = reason(node, taint) {
                groups.entry((&taint.key, &taint.effect, reason)).or_insert((taint, vec![])).1.push(node);
            }
        }
    }
    let findings = groups.into_iter().map(|((.., reason), (taint, nodes))| {
        let since = nodes.iter().filter_map(|node| tainted_since(cluster, node, node.taint(taint)?)).min();
        Finding { nodes: names(&nodes), since, ..finding(taint, reason) }
    });
    findings.collect()
}

pub(super) fn orphans(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let rules_read = knows_the_rules(cluster);
    if !rules_read && !cluster.is_from_files() {
        return vec![];
    }
    let finding = |taint: &Taint, reason: OrphanReason| {
        let about = About::Orphan(taint.key_and_effect(), reason.clone());
        let severity = if rules_read { Severity::Warning } else { Severity::Info };
        Finding::new(severity, Facts::OrphanTaint { taint: taint.clone(), reason, rules_read }).about(about)
    };
    let is_joining = joining(cluster, now);
    let awaits_label = |node: &Node, taint: &Taint| {
        is_joining(node) && cluster.rules.values().any(|rule| rule.is_enforcing() && rule.spec.taint.same_as(taint))
    };
    let reason = |node: &Node, taint: &Taint| {
        let reason = orphan_reason(cluster, node, taint)?;
        if awaits_label(node, taint) { None } else { Some(reason) }
    };
    by_taint(cluster, reason, finding)
}

/// Rules with one taint that select the same nodes: among the cluster's, or those that `newcomer` would join.
pub(super) fn shared(cluster: &Cluster, newcomer: Option<&Rule>) -> Vec<Finding> {
    let stays = |rule: &&Rule| !rule.deleting && newcomer.is_none_or(|newcomer| newcomer.name != rule.name);
    let mut by_taint = BTreeMap::<_, Vec<&Rule>>::new();
    for rule in newcomer.into_iter().chain(cluster.rules.values().map(AsRef::as_ref).filter(stays)) {
        by_taint.entry((&rule.spec.taint.key, &rule.spec.taint.effect)).or_default().push(rule);
    }
    let mut found = Vec::new();
    for rules in by_taint.into_values().filter(|rules| rules.len() > 1) {
        let (mut sharers, mut nodes) = (BTreeSet::new(), vec![]);
        for node in cluster.nodes.values() {
            let selecting: Vec<_> = rules.iter().filter(|rule| rule.selects(node)).map(|rule| &rule.name).collect();
            if selecting.len() > 1 && newcomer.is_none_or(|rule| selecting.contains(&&rule.name)) {
                sharers.extend(selecting);
                nodes.push(node.name.clone());
            }
        }
        if !nodes.is_empty() {
            let taint = rules[0].spec.taint.key_and_effect();
            let about = About::Name(taint.to_string().into());
            let facts = Facts::SharedTaint { taint, rules: sharers.into_iter().cloned().collect() };
            let rule = newcomer.map(|rule| rule.name.clone());
            found.push(Finding { rule, nodes, about, ..Finding::new(Severity::Warning, facts) });
        }
    }
    found
}
