//! The facts of each label that is trusted or depended on.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{
    dependants::{Dependants, Usage},
    origin::{Field, Mark, Origin, marks},
};
use crate::model::{Cluster, Node, Severity, Str, is_protected_label};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LabelFacts {
    pub key: Str,
    /// A bootstrap annotation is listed only while it is flagged.
    pub field: Field,
    /// NodeRestriction, when it is on, keeps a node from setting or dropping it.
    pub protected: bool,
    /// Protected, or under one of the user's prefixes, or a bootstrap annotation.
    pub trusted: bool,
    pub severity: Option<Severity>,
    /// How many nodes carry it.
    pub nodes: usize,
    /// The nodes on which it deserves more than info.
    pub flagged: Vec<Str>,
    /// How many nodes carry each value.
    pub values: BTreeMap<Str, usize>,
    pub set_by: Vec<SetBy>,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SetBy {
    #[serde(flatten)]
    pub origin: Origin,
    pub nodes: usize,
    #[serde(skip)]
    pub first_node: Str,
}

impl SetBy {
    /// One for each origin, worst first.
    pub(super) fn of(marks: &[Mark]) -> Vec<Self> {
        let mut by_origin = BTreeMap::<_, BTreeSet<&Str>>::new();
        for mark in marks {
            by_origin.entry(&mark.origin).or_default().insert(mark.node);
        }
        let all = by_origin.into_iter().rev().filter_map(|(origin, nodes)| {
            Some(Self { origin: origin.clone(), nodes: nodes.len(), first_node: Str::clone(nodes.first()?) })
        });
        all.collect()
    }
}

/// Every trusted label, and every label that a workload or a rule depends on, worst first.
pub fn labels(cluster: &Cluster, trusted_prefixes: &[String]) -> Vec<LabelFacts> {
    corrected_labels(cluster, trusted_prefixes, |_, _| {})
}

/// `correct` may replace what managedFields says with better evidence.
pub(super) fn corrected_labels(
    cluster: &Cluster,
    trusted_prefixes: &[String],
    correct: impl Fn(&Node, &mut Mark),
) -> Vec<LabelFacts> {
    let dependants = Dependants::of(cluster);
    let used: HashSet<_> = dependants.labels().collect();
    let wanted = |field: Field, key: &Str| {
        field.is_trusted(key, trusted_prefixes) || field == Field::Label && used.contains(key)
    };
    let mut by_key: HashMap<_, Vec<Mark>> = used.iter().map(|key| ((Field::Label, *key), vec![])).collect();
    for node in cluster.nodes.values() {
        for mut mark in marks(node, wanted) {
            correct(node, &mut mark);
            by_key.entry((mark.field, mark.key)).or_default().push(mark);
        }
    }
    by_key.retain(|(field, _), marks| *field == Field::Label || marks.iter().any(|m| m.origin.source.is_flagged()));
    let mut labels = Vec::new();
    for ((field, key), marks) in by_key {
        let trusted = field.is_trusted(key, trusted_prefixes);
        let judged = if trusted { &marks[..] } else { &[] };
        let flagged = judged.iter().filter(|mark| mark.origin.source.is_flagged());
        let flagged: Vec<_> = flagged.map(|mark| mark.node.clone()).collect();
        let mut values = BTreeMap::new();
        for mark in &marks {
            *values.entry(mark.value.clone()).or_default() += 1;
        }
        labels.push(LabelFacts {
            key: key.clone(),
            field,
            protected: field == Field::Label && is_protected_label(key),
            trusted,
            severity: judged.iter().filter_map(|mark| mark.origin.source.severity()).max(),
            nodes: marks.len(),
            usage: dependants.usage(cluster, field, key, &flagged),
            flagged,
            values,
            set_by: SetBy::of(&marks),
        });
    }
    labels.sort_by_cached_key(|label| (Reverse((label.severity, label.trusted)), label.key.clone(), label.field));
    labels
}
