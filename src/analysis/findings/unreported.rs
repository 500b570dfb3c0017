//! A condition that no selected node reports.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::{
    RuleScope, names,
    spelling::{Similarity, similarity},
};
use crate::{
    analysis::{
        About, Facts, Finding, FindingKind, ReporterStatus,
        conditions::{is_new, joining},
        reporters::Reporters,
    },
    gate::{evaluate, held_since},
    model::{Cluster, Node, RequiredCondition, Rule, Severity, Status, Str},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unreported {
    pub condition: RequiredCondition,
    /// How many nodes cannot pass for want of it.
    pub failing: usize,
    pub misspelling: Option<Misspelling>,
    pub reporter: ReporterStatus,
}

/// A condition that nodes do report, and that the rule may have meant.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Misspelling {
    /// Asks of the reported condition what the rule asks of its own.
    pub meant: RequiredCondition,
    /// As `XNotReady` is to `XReady`.
    pub opposite: bool,
    /// How many nodes report it.
    pub nodes: usize,
}

pub fn misspelling(cluster: &Cluster, rule: &Rule, need: &RequiredCondition, nodes: &[&Node]) -> Option<Misspelling> {
    if Reporters::of(cluster, rule, need).confirm_the_name() {
        return None;
    }
    let mut reported = BTreeMap::<&Str, usize>::new();
    for condition in nodes.iter().flat_map(|node| &node.conditions) {
        *reported.entry(&condition.kind).or_default() += 1;
    }
    reported.retain(|name, _| rule.spec.conditions.iter().all(|claimed| claimed.kind != **name));
    let near =
        reported.into_iter().filter_map(|(name, nodes)| Some((similarity(&need.kind, name)?, Reverse(nodes), name)));
    let (similarity, Reverse(nodes), name) = near.min()?;
    let opposite = similarity == Similarity::Opposite;
    let translate = |status: &Status| match status {
        Status::True if opposite => Status::False,
        Status::False if opposite => Status::True,
        _ => status.clone(),
    };
    let meant = RequiredCondition {
        kind: name.clone(),
        required_status: translate(&need.required_status),
        default_status: need.default_status.as_ref().map(translate),
    };
    Some(Misspelling { meant, opposite, nodes })
}

pub(super) fn check(&RuleScope { cluster, rule, selected, known, now }: &RuleScope) -> Vec<Finding> {
    let Some(first) = selected.first() else { return vec![] };
    let locked = known.iter().filter(|finding| {
        finding.kind() == FindingKind::Deadlock
            && finding.severity == Severity::Error
            && finding.rule.as_ref() == Some(&rule.name)
    });
    let all_locked = locked.map(|finding| finding.nodes.len()).sum::<usize>() >= selected.len();
    let is_joining = joining(cluster, now);
    let all_joining = selected.iter().all(|node| rule.holds(node) && is_joining(node));
    let is_absent = |need: &&RequiredCondition| selected.iter().all(|node| node.condition(&need.kind).is_none());
    let mut found = Vec::new();
    for need in rule.spec.conditions.iter().filter(is_absent) {
        let reporters = Reporters::of(cluster, rule, need);
        let misspelling = misspelling(cluster, rule, need, selected);
        let starting = reporters.confirm_the_name() && selected.iter().all(|node| is_new(node, now));
        if misspelling.is_none() && (all_joining || !reporters.all().is_empty() && (all_locked || starting)) {
            continue;
        }
        let verdicts = selected.iter().filter_map(|node| evaluate(rule, node, now));
        let failing = if need.met_by(None) {
            0
        } else {
            verdicts.filter(|verdict| !verdict.met && !verdict.bootstrapped).count()
        };
        let (severity, since) = match (failing, &misspelling) {
            (1.., _) => (Severity::Error, selected.iter().filter_map(|node| held_since(rule, node, now)).min()),
            (0, Some(_)) => (Severity::Warning, None),
            // A condition that appears only in times of trouble looks like this.
            (0, None) => (Severity::Info, None),
        };
        let reporter = ReporterStatus::of(cluster, rule, need, first);
        let facts = Facts::UnreportedCondition(Unreported { condition: need.clone(), failing, misspelling, reporter });
        let about = About::Name(need.kind.clone());
        found.push(Finding { nodes: names(selected), since, about, ..Finding::new(severity, facts) });
    }
    found
}
