//! Taints that no rule will lift, or that two rules claim.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::names;
use crate::{
    analysis::{
        About, Facts, Finding,
        conditions::{PATIENCE, joining},
    },
    gate::put_there,
    model::{Cause, Cluster, Effect, Kind, Node, Rule, Severity, Since, Str, Taint, Time},
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(tag = "cause", rename_all = "kebab-case")]
pub enum OrphanReason {
    NoRule,
    OtherEffect { rule: Str, effect: Effect },
    DryRun { rule: Str },
    NotSelected { rule: Str, selector: String },
    RulesUnread,
}

/// The start of a key, and who lifts it.
const STARTUP_TAINTS: [(&str, &str); 7] = [
    ("node.cilium.io/agent-not-ready", "Cilium"),
    ("ebs.csi.aws.com/agent-not-ready", "the EBS CSI driver"),
    ("efs.csi.aws.com/agent-not-ready", "the EFS CSI driver"),
    ("karpenter.sh/unregistered", "Karpenter"),
    ("node.cloudprovider.kubernetes.io/uninitialized", "the cloud controller manager"),
    ("startup-taint.cluster-autoscaler.kubernetes.io/", "an agent on the node"),
    ("ignore-taint.cluster-autoscaler.kubernetes.io/", "an agent on the node"),
];

pub fn startup_taint_owner(taint: &Taint) -> Option<&'static str> {
    STARTUP_TAINTS.iter().find(|(key, _)| taint.key.starts_with(key)).map(|(_, owner)| *owner)
}

/// Why no rule will lift this readiness taint, if none will.
pub fn orphan_reason(cluster: &Cluster, node: &Node, taint: &Taint) -> Option<OrphanReason> {
    let owners = || cluster.rules.values().filter(|rule| rule.spec.taint.same_as(taint));
    let manages = |rule: &Rule| {
        (!rule.spec.dry_run || rule.deleting)
            && (rule.selects(node) || rule.recorded_as_held(node) || put_there(rule, node))
    };
    if !taint.is_readiness() || owners().any(|rule| manages(rule)) {
        return None;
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
    feed.listed && feed.unreadable.is_empty() || feed.cause() == Some(Cause::Absent) && cluster.saved_at.is_none()
}

fn tainted_since(node: &Node, taint: &Taint) -> Option<Since> {
    let known = taint.time_added.map(|at| Since { at, estimate: false });
    known.or(node.created.map(|at| Since { at, estimate: true }))
}

fn key_and_effect(taint: &Taint) -> Taint {
    Taint { value: Str::default(), time_added: None, ..taint.clone() }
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
        let since = nodes.iter().filter_map(|node| tainted_since(node, node.taint(taint)?)).min();
        Finding { nodes: names(&nodes), since, ..finding(taint, reason) }
    });
    findings.collect()
}

pub(super) fn orphans(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let rules_read = knows_the_rules(cluster);
    if !rules_read && cluster.saved_at.is_none() {
        return vec![];
    }
    let finding = |taint: &Taint, reason: OrphanReason| {
        let about = About::Orphan(key_and_effect(taint), reason.clone());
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

pub(super) fn lingering(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let is_late =
        |node: &Node, taint: &Taint| tainted_since(node, taint).is_some_and(|since| now - since.at >= PATIENCE);
    let finding = |taint: &Taint, owner| {
        let facts = Facts::StartupTaint { taint: taint.clone(), owner };
        Finding::new(Severity::Warning, facts).about(About::Taint(key_and_effect(taint)))
    };
    by_taint(cluster, |node, taint| if is_late(node, taint) { startup_taint_owner(taint) } else { None }, finding)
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
            let taint = key_and_effect(&rules[0].spec.taint);
            let about = About::Name(taint.to_string().into());
            let facts = Facts::SharedTaint { taint, rules: sharers.into_iter().cloned().collect() };
            let rule = newcomer.map(|rule| rule.name.clone());
            found.push(Finding { rule, nodes, about, ..Finding::new(Severity::Warning, facts) });
        }
    }
    found
}
