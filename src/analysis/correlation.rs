//! What a group of troubled nodes has in common, and the others lack.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use crate::model::{Node, Software, Str};

/// A label or a version that most nodes of a group have, and few others.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Correlation {
    /// A label's key, or the software that `value` is a version of.
    pub key: Str,
    pub value: Str,
    pub is_version: bool,
    pub in_group: usize,
    pub group: usize,
    pub in_others: usize,
    pub others: usize,
}

/// How many nodes have each label and each version.
pub struct TraitCounts<'a> {
    nodes: usize,
    counts: HashMap<(&'a str, &'a str), usize>,
}

const VERSIONS: [&str; 4] = ["kubelet", "kernel", "OS image", "container runtime"];

impl<'a> TraitCounts<'a> {
    pub fn of(nodes: &[&'a Node]) -> Self {
        let mut counts = HashMap::default();
        for node in nodes {
            let Software { kubelet_version, kernel_version, os_image, container_runtime_version } = &*node.software;
            let versions = [kubelet_version, kernel_version, os_image, container_runtime_version];
            let versions = VERSIONS.into_iter().zip(versions).filter(|(_, version)| !version.is_empty());
            for (key, value) in node.labels.iter().map(|(key, value)| (key.as_str(), value)).chain(versions) {
                *counts.entry((key, value.as_str())).or_default() += 1;
            }
        }
        Self { nodes: nodes.len(), counts }
    }

    /// Up to three traits, the most telling first. A trait tells when four in five of the group have it, and at most
    /// one in five of the others.
    pub fn set_apart_from(&self, others: &Self) -> Vec<Correlation> {
        self.set_apart_from_rest(others, &Self::of(&[]))
    }

    /// The same, where `all` counts the group too.
    pub fn set_apart_within(&self, all: &Self) -> Vec<Correlation> {
        self.set_apart_from_rest(all, self)
    }

    /// The same, where the others are `all` but for `own`.
    pub fn set_apart_from_rest(&self, all: &Self, own: &Self) -> Vec<Correlation> {
        let others = all.nodes - own.nodes;
        if self.nodes < 2 || others == 0 {
            return vec![];
        }
        let mut telling = Vec::new();
        for (&(key, value), &in_group) in &self.counts {
            let [in_all, in_own] = [all, own].map(|counted| counted.counts.get(&(key, value)).copied().unwrap_or(0));
            let in_others = in_all - in_own;
            if in_group * 5 >= self.nodes * 4 && in_others * 5 <= others {
                let (group, is_version) = (self.nodes, VERSIONS.contains(&key));
                let (key, value) = (key.into(), value.into());
                telling.push(Correlation { key, value, is_version, in_group, group, in_others, others });
            }
        }
        telling.sort_by_cached_key(|one| {
            let gap = one.in_group * one.others - one.in_others * one.group;
            (Reverse(gap), !one.is_version, one.key.len(), one.key.clone(), one.value.clone())
        });
        telling.truncate(3);
        telling
    }
}
