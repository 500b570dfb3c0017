//! Nodes that are held and failing, and stuck once that has lasted.

use std::{cell::LazyCell, collections::BTreeMap};

use foldhash::HashSet;
use serde::Serialize;

use super::{RuleScope, names};
use crate::{
    analysis::{
        About, ConditionState, Correlation, Facts, Finding, FindingKind, ReporterState, ReporterStatus, Unmet,
        conditions::{PATIENCE, is_new, unmet},
        correlation::TraitCounts,
    },
    gate::{checks, evaluate, held_since},
    model::{Node, Severity, Status},
};

/// A finding names the reporters' pods on this many of its nodes.
const MOST_REPORTERS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Held {
    pub unmet: Vec<Unmet>,
    /// `Ready` is Unknown.
    pub kubelet_silent: bool,
    pub in_common: Vec<Correlation>,
    /// The first few unmet conditions, on the first of the nodes.
    pub examples: Vec<Example>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Example {
    pub condition: ConditionState,
    pub reporter: ReporterStatus,
}

/// Held nodes, by the conditions that hold them. Those that a known error explains are left to it.
pub(super) fn check(&RuleScope { cluster, rule, selected, known, now }: &RuleScope) -> Vec<Finding> {
    let explains = |finding: &&Finding| {
        matches!(finding.kind(), FindingKind::Deadlock | FindingKind::UnreportedCondition)
            && finding.severity == Severity::Error
            && finding.since.is_some()
            && finding.rule.as_ref() == Some(&rule.name)
    };
    let explained: HashSet<_> = known.iter().filter(explains).flat_map(|finding| &finding.nodes).collect();
    let (held, released): (Vec<&Node>, Vec<&Node>) = selected.iter().partition(|node| rule.holds(node));
    let mut groups = BTreeMap::<_, Vec<&Node>>::new();
    for node in held {
        let failing = evaluate(rule, node, now).is_some_and(|verdict| !verdict.met);
        let stuck = held_since(rule, node, now).is_some_and(|since| now - since.at >= PATIENCE);
        if failing && (stuck || !is_new(node, now)) && !explained.contains(&node.name) {
            let kubelet_silent = node.condition("Ready").is_some_and(|ready| ready.status == Status::Unknown);
            groups.entry((unmet(rule, node, now), stuck, kubelet_silent)).or_default().push(node);
        }
    }
    let others = LazyCell::new(|| TraitCounts::of(&released));
    let mut found = Vec::new();
    for (&(ref unmet, stuck, kubelet_silent), nodes) in &groups {
        let examples = checks(rule, nodes[0], now).filter(|check| !check.met).take(3).map(|check| Example {
            condition: ConditionState::of(&check, nodes[0]),
            reporter: ReporterStatus::of(cluster, rule, check.need, nodes[0]),
        });
        let in_common = TraitCounts::of(nodes).set_apart_from(&others);
        let held = Held { unmet: unmet.clone(), kubelet_silent, in_common, examples: examples.collect() };
        let (severity, facts) =
            if stuck { (Severity::Error, Facts::Stuck(held)) } else { (Severity::Warning, Facts::Failing(held)) };
        let reporters = nodes.iter().take(MOST_REPORTERS).filter_map(|node| {
            let unmet = checks(rule, node, now).find(|check| !check.met)?;
            match ReporterStatus::of(cluster, rule, unmet.need, node).state {
                ReporterState::HasPod { pod, .. } => Some(pod),
                _ => None,
            }
        });
        let beside_stuck = !stuck && groups.contains_key(&(unmet.clone(), true, kubelet_silent));
        found.push(Finding {
            rule: Some(rule.name.clone()),
            nodes: names(nodes),
            pods: reporters.collect(),
            about: About::Conditions { unmet: unmet.clone(), kubelet_silent, beside_stuck },
            since: nodes.iter().filter_map(|node| held_since(rule, node, now)).min(),
            ..Finding::new(severity, facts)
        });
    }
    found
}
