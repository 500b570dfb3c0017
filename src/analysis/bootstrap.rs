//! How long nodes take from joining to passing their bootstrap-only rules.

use std::{cmp::Reverse, collections::BTreeMap};

use chrono::TimeDelta;

use crate::{
    gate::{evaluate, steady_since},
    model::{Cluster, Mode, Node, Rule, Str, Time},
};

/// Only this many of the newest nodes count: on old ones the conditions have since changed for other reasons.
const NEWEST: usize = 50;

/// Medians, estimated from when the conditions last changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BootstrapTime {
    pub nodes: usize,
    pub typical: TimeDelta,
    pub slowest_gate: (Str, TimeDelta),
}

/// `None` if no node has passed all of its bootstrap-only rules.
pub fn bootstrap_time(cluster: &Cluster, now: Time) -> Option<BootstrapTime> {
    let gates = cluster.rules.values().filter(|r| r.is_enforcing() && r.spec.enforcement_mode == Mode::BootstrapOnly);
    let gates: Vec<&Rule> = gates.map(AsRef::as_ref).collect();
    let mut nodes: Vec<_> = cluster.nodes.values().filter(|node| gates.iter().any(|rule| rule.selects(node))).collect();
    nodes.sort_by_key(|node| Reverse(node.created));

    let mut totals = Vec::new();
    let mut by_gate: BTreeMap<&Str, Vec<TimeDelta>> = BTreeMap::new();
    for times in nodes.into_iter().filter_map(|node| gate_times(&gates, node, now)).take(NEWEST) {
        totals.extend(times.iter().map(|(_, took)| *took).max());
        for (gate, took) in times {
            by_gate.entry(gate).or_default().push(took);
        }
    }
    let medians = by_gate.into_iter().filter_map(|(gate, times)| Some((gate.clone(), median(times)?)));
    let slowest_gate = medians.max_by_key(|(_, took)| *took)?;
    Some(BootstrapTime { nodes: totals.len(), typical: median(totals)?, slowest_gate })
}

/// `None` unless the node passes every gate that selects it.
fn gate_times<'a>(gates: &[&'a Rule], node: &Node, now: Time) -> Option<Vec<(&'a Str, TimeDelta)>> {
    let verdicts = gates.iter().filter_map(|rule| Some((*rule, evaluate(rule, node, now)?)));
    let times = verdicts.map(|(rule, verdict)| {
        if verdict.met { Some((&rule.name, steady_since(rule, node, true, now)? - node.created?)) } else { None }
    });
    times.collect()
}

fn median(mut times: Vec<TimeDelta>) -> Option<TimeDelta> {
    times.sort_unstable();
    times.get(times.len() / 2).copied()
}
