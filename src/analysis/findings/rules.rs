//! Rules that cannot work as written, and brakes that have tripped.

use std::{cmp::Reverse, collections::BTreeMap};

use super::spelling::{Kinship, kinship};
use crate::{
    analysis::{
        Finding,
        kubectl::kubectl,
        reporters::{is_named, named_reporters},
    },
    gate::{outcome, selected_and_held},
    lint,
    model::{
        Cluster, Defect, Kind, MAX_HELD, Node, REPORTER, Remark, Requirement, Rule, Severity, Str, Time, count, some_of,
    },
};

pub fn defects(cluster: &Cluster, rule: &Rule) -> Vec<Finding> {
    let edit = || Some(kubectl(["edit", "nodereadinessrule", &rule.name]));
    let mut found = Vec::new();
    if let Some(defect) = &rule.defect {
        let note = match defect {
            Defect::Unknown(_) => "the cluster's CRD is newer: upgrade nodegate, or write the rule without it",
            Defect::Selector(_) | Defect::TaintValue(_) => "the spec is immutable: replace the rule",
        };
        found.push(Finding {
            details: vec![Remark::plain("note", note)],
            fix: Some(kubectl(["get", "nodereadinessrule", &rule.name, "-o", "yaml"])),
            ..Finding::new("broken-rule", Severity::Error, defect.to_string())
        });
    }
    for (annotation, cause) in &rule.brakes.malformed {
        let message = format!("{annotation} is malformed, so the rule adds no taint: {cause}");
        found.push(Finding { fix: edit(), ..Finding::new("malformed-brake", Severity::Error, message) });
    }
    for (annotation, mend) in lint::unknown_annotations(rule) {
        let message = format!("the annotation {annotation} has no effect: {mend}");
        found.push(Finding { fix: edit(), ..Finding::new("unknown-annotation", Severity::Warning, message) });
    }
    let exists = |entry: &str| cluster.daemon_sets.values().any(|set| is_named(set, entry));
    for entry in named_reporters(rule).filter(|entry| cluster.feed(Kind::DaemonSets).listed && !exists(entry)) {
        let message = format!("{REPORTER} names {entry}, and there is no such DaemonSet");
        found.push(Finding { fix: edit(), ..Finding::new("missing-reporter", Severity::Warning, message) });
    }
    found
}

pub fn empty_selector(cluster: &Cluster, rule: &Rule, selected: &[&Node]) -> Option<Finding> {
    if !selected.is_empty() || cluster.nodes.is_empty() || rule.defect.is_some() {
        return None;
    }
    let selector = &rule.spec.node_selector;
    let labels = selector.match_labels.iter().map(|(key, value)| Requirement {
        key: key.clone(),
        operator: "In".into(),
        values: vec![value.clone()],
    });
    let parts = labels.chain(selector.match_expressions.iter().cloned());
    let keys: Vec<_> = selector.keys().map(Str::as_str).collect();
    Some(Finding {
        details: parts.map(|part| Remark::plain("selector", explain_part(cluster, &part))).collect(),
        fix: Some(kubectl(["get", "nodes", "-L", &keys.join(",")])),
        ..Finding::new("empty-selector", Severity::Warning, format!("the selector {selector} matches no node"))
    })
}

/// How many nodes one part of a selector matches alone and, if none, what they have instead.
fn explain_part(cluster: &Cluster, part: &Requirement) -> String {
    let nodes = || cluster.nodes.values();
    let matched = nodes().filter(|node| part.admits(node.labels.get(&part.key)) == Some(true)).count();
    if matched > 0 {
        return format!("{part} alone matches {}", count(matched, "node"));
    }
    let values = commonest(nodes().filter_map(|node| node.labels.get(&part.key)));
    if !values.is_empty() {
        return format!("{part} matches none; its values are {}", some_of(values, 5));
    }
    let keys = commonest(nodes().flat_map(|node| node.labels.keys()));
    match keys.into_iter().find(|key| matches!(kinship(&part.key, key), Some(Kinship::Slip(_)))) {
        Some(near) => format!("no node has the label {}; some have {near}", part.key),
        None => format!("no node has the label {}", part.key),
    }
}

fn commonest<'a>(words: impl Iterator<Item = &'a Str>) -> Vec<&'a Str> {
    let mut counts = BTreeMap::<&Str, usize>::new();
    words.for_each(|word| *counts.entry(word).or_default() += 1);
    let mut words: Vec<_> = counts.keys().copied().collect();
    words.sort_by_cached_key(|word| Reverse(counts[word]));
    words
}

pub fn tripped_brake(cluster: &Cluster, rule: &Rule, now: Time) -> Option<Finding> {
    let limit = rule.brakes.max_held?;
    let outcome = outcome(cluster, rule, now);
    if outcome.spared.is_empty() {
        return None;
    }
    let (selected, held) = selected_and_held(cluster, rule);
    let message = format!("{MAX_HELD} is {limit}, which leaves {} open", count(outcome.spared.len(), "failing node"));
    let allowed = format!("it allows {} of {selected} selected, and {held} are held", limit.of(selected));
    let enough = (held + outcome.to_add.len() + outcome.spared.len()).saturating_sub(outcome.to_remove.len());
    let raise = kubectl(["annotate", "--overwrite", "nodereadinessrule", &rule.name, &format!("{MAX_HELD}={enough}")]);
    Some(Finding {
        nodes: outcome.spared,
        details: vec![Remark::plain("brake", allowed)],
        fix: Some(format!("# only if the failures are real, and not the reporter's:\n{raise}")),
        ..Finding::new("brake-tripped", Severity::Warning, message)
    })
}
