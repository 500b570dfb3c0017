//! Each of other tools' gates over the whole fleet, as a rule has its progress.

use std::{cmp::Reverse, collections::BTreeMap};

use foldhash::HashSet;
use serde::Serialize;

use super::{Diagnoser, Diagnosis};
use crate::{
    analysis::{Correlation, correlation::TraitCounts},
    model::{Cluster, Node, Since, Str, Time},
};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GateProgress {
    pub name: Str,
    pub key: Str,
    pub held: Vec<Str>,
    /// The others are simply starting.
    pub stuck: usize,
    /// The nodes that it holds or may once have held: those that its agent is meant for, or else those of the same pools.
    pub nodes: usize,
    /// Of the node that has been held longest.
    pub since: Option<Since>,
    pub in_common: Vec<Correlation>,
    /// Of a node that is stuck, if any is.
    pub example: Diagnosis,
}

/// The gates that hold a node now, stuck ones first, and causes before their symptoms.
pub fn gate_progress(cluster: &Cluster, now: Time) -> Vec<GateProgress> {
    let diagnoser = Diagnoser::new(cluster, now);
    let mut by_key = BTreeMap::<Str, (Vec<&Node>, Vec<Diagnosis>)>::new();
    for node in cluster.nodes.values() {
        for diagnosis in diagnoser.diagnose(node) {
            let (nodes, all) = by_key.entry(diagnosis.taint.key.clone()).or_default();
            // A node can have one key with two effects.
            if nodes.last().is_none_or(|last| last.name != node.name) {
                nodes.push(node);
                all.push(diagnosis);
            }
        }
    }
    let progress = by_key.into_iter().filter_map(|(key, (held, all))| {
        let example = all.iter().min_by_key(|one| (!one.is_stuck, one.is_symptom(), one.since))?.clone();
        let released = diagnoser.released(&example, &held);
        Some(GateProgress {
            name: example.gate.clone(),
            key,
            held: held.iter().map(|node| node.name.clone()).collect(),
            stuck: all.iter().filter(|one| one.is_stuck).count(),
            nodes: held.len() + released.len(),
            since: all.iter().filter_map(|one| one.since).min(),
            in_common: TraitCounts::of(&held).set_apart_from(&TraitCounts::of(&released)),
            example,
        })
    });
    let mut progress: Vec<_> = progress.collect();
    progress.sort_by_key(|gate| (gate.stuck == 0, gate.example.is_symptom(), Reverse(gate.held.len())));
    progress
}

impl<'a> Diagnoser<'a> {
    /// The nodes like the `held` ones that do not have the gate's taint.
    pub fn released(&self, gate: &Diagnosis, held: &[&Node]) -> Vec<&'a Node> {
        let agents = &self.profile(&gate.taint).agents;
        let pools: HashSet<_> = held.iter().map(|node| node.pool()).collect();
        let is_alike = |node: &Node| match &agents[..] {
            [] => pools.contains(&node.pool()),
            sets => sets.iter().any(|set| set.shape.admits(node)),
        };
        let nodes = self.cluster.nodes.values().map(AsRef::as_ref);
        nodes.filter(|node| node.taints.iter().all(|taint| taint.key != gate.taint.key) && is_alike(node)).collect()
    }
}
