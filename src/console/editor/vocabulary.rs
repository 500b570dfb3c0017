//! The words that a cluster uses, for completion.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::model::{Cluster, Str};

/// Words with how many nodes have each, the commonest first.
pub(super) type WordCounts = Vec<(Str, usize)>;

#[derive(Clone, Debug, Default)]
pub struct Vocabulary {
    pub(super) nodes: usize,
    /// Types and their statuses. One that only a DaemonSet mentions is on no node.
    pub(super) conditions: Pairs,
    pub(super) labels: Pairs,
    /// The keys of readiness taints, and their effects.
    pub(super) taints: Pairs,
    /// As `namespace/name`.
    pub(super) daemon_sets: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Pairs {
    pub keys: WordCounts,
    values: HashMap<Str, WordCounts>,
}

impl Vocabulary {
    pub fn of(cluster: &Cluster) -> Self {
        let nodes = || cluster.nodes.values();
        let statuses = nodes().flat_map(|node| &node.conditions).map(|seen| (&seen.kind, seen.status.as_str()));
        let taints = nodes().flat_map(|node| &node.taints).filter(|taint| taint.is_readiness());
        let mut conditions = Pairs::count(statuses);
        for kind in cluster.tables.daemon_sets.values().flat_map(|set| &set.reports) {
            if !conditions.values.contains_key(kind) {
                conditions.values.insert(kind.clone(), vec![]);
                conditions.keys.push((kind.clone(), 0));
            }
        }
        Self {
            nodes: cluster.nodes.len(),
            conditions,
            labels: Pairs::count(nodes().flat_map(|node| node.labels.iter()).map(|(key, value)| (key, &**value))),
            taints: Pairs::count(taints.map(|taint| (&taint.key, taint.effect.as_str()))),
            daemon_sets: cluster.tables.daemon_sets.keys().map(ToString::to_string).collect(),
        }
    }
}

impl Pairs {
    fn count<'a>(pairs: impl Iterator<Item = (&'a Str, &'a str)>) -> Self {
        let mut counts = HashMap::<&Str, HashMap<&str, usize>>::default();
        for (key, value) in pairs {
            *counts.entry(key).or_default().entry(value).or_default() += 1;
        }
        let keys = commonest_first(counts.iter().map(|(key, values)| (key.as_str(), values.values().sum())));
        Self { keys, values: counts.into_iter().map(|(key, values)| (key.clone(), commonest_first(values))).collect() }
    }

    pub fn values(&self, key: &str) -> &[(Str, usize)] {
        self.values.get(key).map_or(&[], Vec::as_slice)
    }
}

fn commonest_first<'a>(counts: impl IntoIterator<Item = (&'a str, usize)>) -> WordCounts {
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_unstable_by_key(|(word, count)| (Reverse(*count), *word));
    counts.into_iter().map(|(word, count)| (word.into(), count)).collect()
}
