//! What a group of troubled nodes has in common, and the others lack.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::model::Node;

/// How many nodes have each label and each version.
pub struct Census<'a> {
    nodes: usize,
    counts: HashMap<(&'a str, &'a str), usize>,
}

const VERSIONS: [&str; 4] = ["kubelet", "kernel", "OS image", "container runtime"];

impl<'a> Census<'a> {
    pub fn of(nodes: impl IntoIterator<Item = &'a Node>) -> Self {
        let mut census = Self { nodes: 0, counts: HashMap::default() };
        for node in nodes {
            census.nodes += 1;
            let it = &node.software;
            let versions = [&it.kubelet_version, &it.kernel_version, &it.os_image, &it.container_runtime_version];
            let versions = VERSIONS.into_iter().zip(versions).filter(|(_, version)| !version.is_empty());
            for (key, value) in node.labels.iter().map(|(key, value)| (key.as_str(), value)).chain(versions) {
                *census.counts.entry((key, value.as_str())).or_default() += 1;
            }
        }
        census
    }

    /// "image=v2 on 3 of 3 held, 0 of 18 others": up to three traits, the most telling first. A trait tells when
    /// four in five of the group have it, and at most one in five of the others.
    pub fn set_apart_from(&self, others: &Census, group: &str) -> Vec<String> {
        if self.nodes < 2 || others.nodes == 0 {
            return vec![];
        }
        let counted = self.counts.iter().map(|(it, &ours)| (*it, ours, others.counts.get(it).copied().unwrap_or(0)));
        let mut telling: Vec<_> =
            counted.filter(|&(_, ours, theirs)| ours * 5 >= self.nodes * 4 && theirs * 5 <= others.nodes).collect();
        telling.sort_by_key(|&((key, value), ours, theirs)| {
            (Reverse(ours * others.nodes - theirs * self.nodes), !VERSIONS.contains(&key), key.len(), key, value)
        });
        let describe = |((key, value), ours, theirs)| {
            let joint = if VERSIONS.contains(&key) { " " } else { "=" };
            format!("{key}{joint}{value} on {ours} of {} {group}, {theirs} of {} others", self.nodes, others.nodes)
        };
        telling.into_iter().take(3).map(describe).collect()
    }
}
