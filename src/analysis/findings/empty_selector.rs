//! A selector that matches no node, and which part of it is at fault.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::Serialize;

use super::{
    RuleScope,
    spelling::{Similarity, similarity},
};
use crate::{
    analysis::{Facts, Finding},
    model::{Cluster, Requirement, Selector, Severity, Str},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct EmptySelector {
    pub selector: Selector,
    pub parts: Vec<SelectorPart>,
}

/// How many nodes one requirement matches alone and, if none, what they have instead.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "result", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum SelectorPart {
    Matches {
        requirement: Requirement,
        nodes: usize,
    },
    /// The commonest come first.
    OtherValues {
        requirement: Requirement,
        values: Vec<Str>,
    },
    NoSuchLabel {
        key: Str,
        similar: Option<Str>,
    },
}

pub(super) fn check(&RuleScope { cluster, rule, selected, .. }: &RuleScope) -> Vec<Finding> {
    if !selected.is_empty() || cluster.nodes.is_empty() || rule.defect.is_some() {
        return vec![];
    }
    let selector = rule.spec.node_selector.clone();
    let labels = selector.match_labels.iter().map(|(key, value)| Requirement {
        key: key.clone(),
        operator: "In".into(),
        values: vec![value.clone()],
    });
    let parts = labels.chain(selector.match_expressions.clone()).map(|part| match_alone(cluster, part)).collect();
    vec![Finding::new(Severity::Warning, Facts::EmptySelector(EmptySelector { selector, parts }))]
}

fn match_alone(cluster: &Cluster, requirement: Requirement) -> SelectorPart {
    let key = requirement.key.clone();
    let labels = || cluster.nodes.values().map(|node| &node.labels);
    let nodes = labels().filter(|labels| requirement.admits(labels.get(&key)) == Some(true)).count();
    if nodes > 0 {
        return SelectorPart::Matches { requirement, nodes };
    }
    let values = commonest(labels().filter_map(|labels| labels.get(&key)));
    if !values.is_empty() {
        return SelectorPart::OtherValues { requirement, values };
    }
    let keys = commonest(labels().flat_map(|labels| labels.keys()));
    let similar = keys.into_iter().find(|other| matches!(similarity(&key, other), Some(Similarity::Typo(_))));
    SelectorPart::NoSuchLabel { key, similar }
}

fn commonest<'a>(words: impl Iterator<Item = &'a Str>) -> Vec<Str> {
    let mut counts = BTreeMap::<&Str, usize>::new();
    for word in words {
        *counts.entry(word).or_default() += 1;
    }
    let mut words: Vec<Str> = counts.keys().copied().cloned().collect();
    words.sort_by_cached_key(|word| Reverse(counts[word]));
    words
}
