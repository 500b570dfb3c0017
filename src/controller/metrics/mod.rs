//! The controller's metrics. Those that start with `node_readiness_` have upstream's names, labels and buckets.

mod fleet;
mod page;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

pub use page::{Histogram, Page, Type};
use parking_lot::Mutex;

use super::{Observer, Operation};
use crate::{
    cluster::Store,
    gate::checks,
    model::{Cluster, Kind, LEASE_NAME, Node, Rule, Str, Time},
};

const EVALUATION: &[f64] = &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
const LATENCY: &[f64] = &[0.01, 0.05, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const BOOTSTRAP: &[f64] = &[1.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0];

pub struct Metrics {
    store: Store,
    node_states: bool,
    leading: AtomicBool,
    /// By the rule's name.
    tallies: Mutex<BTreeMap<Str, Tally>>,
}

/// What has been counted for one rule.
struct Tally {
    uid: Str,
    added: Changes,
    removed: Changes,
    defects: u64,
    /// In the order of the rule's conditions, which cannot change.
    unmet: Vec<u64>,
    bootstraps: u64,
    spared: usize,
    evaluated: Option<Time>,
    evaluation: Histogram,
    bootstrap: Histogram,
}

/// Taint changes in one direction.
#[derive(Clone)]
struct Changes {
    done: u64,
    failed: u64,
    latency: Histogram,
}

impl Tally {
    fn new(rule: &Rule) -> Self {
        let none = Changes { done: 0, failed: 0, latency: Histogram::new(LATENCY) };
        Self {
            uid: rule.uid.clone(),
            added: none.clone(),
            removed: none,
            defects: 0,
            unmet: vec![0; rule.spec.conditions.len()],
            bootstraps: 0,
            spared: 0,
            evaluated: None,
            evaluation: Histogram::new(EVALUATION),
            bootstrap: Histogram::new(BOOTSTRAP),
        }
    }

    fn changes(&mut self, operation: Operation) -> &mut Changes {
        match operation {
            Operation::Add => &mut self.added,
            Operation::Remove => &mut self.removed,
        }
    }
}

/// Leaves exactly one tally for each of the cluster's rules.
fn align(tallies: &mut BTreeMap<Str, Tally>, cluster: &Cluster) {
    tallies.retain(|name, tally| cluster.rules.get(name).is_some_and(|rule| rule.uid == tally.uid));
    for rule in cluster.rules.values() {
        tallies.entry(rule.name.clone()).or_insert_with(|| Tally::new(rule));
    }
}

impl Metrics {
    /// `node_states` adds `nodes_by_state`.
    pub fn new(store: Store, node_states: bool) -> Self {
        Self { store, node_states, leading: AtomicBool::new(false), tallies: Mutex::default() }
    }

    fn count(&self, rule: &Rule, change: impl FnOnce(&mut Tally)) {
        let mut tallies = self.tallies.lock();
        if tallies.get(&rule.name).is_none_or(|tally| tally.uid != rule.uid) {
            align(&mut tallies, &self.store.snapshot());
        }
        if let Some(tally) = tallies.get_mut(&rule.name).filter(|tally| tally.uid == rule.uid) {
            change(tally);
        }
    }

    pub fn page(&self, now: Time) -> Page {
        let (cluster, leading) = (self.store.snapshot(), self.leading.load(Relaxed));
        let mut page = Page::default();
        page.build_info("node_readiness_build_info");
        page.family("leader_election_master_status", Type::Gauge, "1 while this replica enforces the rules.")
            .sample(&[("name", LEASE_NAME)], u8::from(leading));
        page.family("nodegate_watch_up", Type::Gauge, "1 while the watch is live.");
        let kinds = [Kind::Nodes, Kind::Rules];
        for kind in kinds {
            page.sample(&[("resource", kind.resource())], u8::from(cluster.feed(kind).is_live()));
        }
        if kinds.iter().any(|&kind| !cluster.feed(kind).listed) {
            return page;
        }
        fleet::write_rules(&mut page, &cluster);
        let census = fleet::take_census(&cluster, now);
        fleet::write_holds(&mut page, &census, now);
        let mut tallies = self.tallies.lock();
        align(&mut tallies, &cluster);
        let rules: Vec<_> = cluster.rules.values().map(|rule| &**rule).zip(tallies.values()).collect();
        write_counters(&mut page, &rules);
        write_histograms(&mut page, &rules);
        // Upstream's standbys report none of these either, so a sum over replicas stays right.
        if leading {
            write_leaders_gauges(&mut page, &rules);
            if self.node_states {
                fleet::write_states(&mut page, &census);
            }
        }
        page
    }
}

fn write_counters(page: &mut Page, rules: &[(&Rule, &Tally)]) {
    page.family("node_readiness_taint_operations_total", Type::Counter, "Taints that were added or removed.");
    for (rule, tally) in rules {
        page.sample(&[("rule", &rule.name), ("operation", "add")], tally.added.done);
        page.sample(&[("rule", &rule.name), ("operation", "remove")], tally.removed.done);
    }
    page.family("node_readiness_failures_total", Type::Counter, "Failures to enforce the rule.");
    for (rule, tally) in rules {
        page.sample(&[("rule", &rule.name), ("reason", "EvaluationError")], tally.defects);
        page.sample(&[("rule", &rule.name), ("reason", "AddTaintError")], tally.added.failed);
        page.sample(&[("rule", &rule.name), ("reason", "RemoveTaintError")], tally.removed.failed);
    }
    page.family("node_readiness_condition_failures_total", Type::Counter, "Evaluations with the condition unmet.");
    for (rule, tally) in rules {
        for (need, count) in rule.spec.conditions.iter().zip(&tally.unmet) {
            page.sample(&[("rule", &rule.name), ("condition", &need.kind)], count);
        }
    }
    page.family("node_readiness_bootstrap_completed_total", Type::Counter, "Nodes that finished their bootstrap.");
    for (rule, tally) in rules {
        page.sample(&[("rule", &rule.name)], tally.bootstraps);
    }
}

fn write_histograms(page: &mut Page, rules: &[(&Rule, &Tally)]) {
    page.family("node_readiness_evaluation_duration_seconds", Type::Histogram, "Judging a node, with the write.");
    for (rule, tally) in rules {
        page.histogram(&[("rule", &rule.name)], &tally.evaluation);
    }
    page.family("node_readiness_enforcement_latency_seconds", Type::Histogram, "From condition to taint change.");
    for (rule, tally) in rules {
        page.histogram(&[("rule", &rule.name), ("operation", "add")], &tally.added.latency);
        page.histogram(&[("rule", &rule.name), ("operation", "remove")], &tally.removed.latency);
    }
    page.family("node_readiness_reconciliation_latency_seconds", Type::Histogram, "Enforcement latency's older name.");
    for (rule, tally) in rules {
        page.histogram(&[("rule", &rule.name), ("operation", "add_taint")], &tally.added.latency);
        page.histogram(&[("rule", &rule.name), ("operation", "remove_taint")], &tally.removed.latency);
    }
    page.family("node_readiness_bootstrap_duration_seconds", Type::Histogram, "From a node's creation to passing.");
    for (rule, tally) in rules {
        page.histogram(&[("rule", &rule.name)], &tally.bootstrap);
    }
}

fn write_leaders_gauges(page: &mut Page, rules: &[(&Rule, &Tally)]) {
    page.family("node_readiness_rules_total", Type::Gauge, "Rules, with dry runs.").sample(&[], rules.len());
    page.family("node_readiness_rule_last_reconciliation_timestamp_seconds", Type::Gauge, "When it was last handled.");
    for (rule, tally) in rules {
        let written = rule.record.written.as_ref().map(|(_, at)| *at);
        if let Some(at) = tally.evaluated.max(written) {
            page.sample(&[("rule", &rule.name)], at.timestamp());
        }
    }
    page.family("nodegate_spared_nodes", Type::Gauge, "Failing nodes that nodegate/max-held keeps from being held.");
    for (rule, tally) in rules {
        page.sample(&[("rule", &rule.name)], tally.spared);
    }
}

/// The latest `lastTransitionTime` among the rule's conditions.
fn latest_transition(rule: &Rule, node: &Node) -> Option<Time> {
    rule.spec.conditions.iter().filter_map(|need| node.condition(&need.kind)?.transition).max()
}

impl Observer for Metrics {
    fn evaluated(&self, rule: &Rule, node: &Node, took: Duration) {
        let now = self.store.now();
        self.count(rule, |tally| {
            tally.evaluated = Some(now);
            tally.evaluation.observe(took.as_secs_f64());
            for (unmet, check) in tally.unmet.iter_mut().zip(checks(rule, node, now)) {
                *unmet += u64::from(!check.met);
            }
        });
    }

    fn taint_changed(&self, rule: &Rule, node: &Node, operation: Operation) {
        self.count(rule, |tally| {
            let changes = tally.changes(operation);
            changes.done += 1;
            if let Some(at) = latest_transition(rule, node) {
                // The node's clock may be ahead of ours.
                changes.latency.observe((self.store.now() - node.by_our_clock(at)).as_seconds_f64().max(0.0));
            }
        });
    }

    fn bootstrap_completed(&self, rule: &Rule, node: &Node) {
        // A node that is older than the rule was not waiting for it.
        let joined = node.created.filter(|joined| Some(*joined) >= rule.created);
        let took = joined.zip(latest_transition(rule, node)).map(|(from, to)| (to - from).as_seconds_f64());
        self.count(rule, |tally| {
            tally.bootstraps += 1;
            if let Some(seconds) = took.filter(|seconds| *seconds > 0.0) {
                tally.bootstrap.observe(seconds);
            }
        });
    }

    fn failed(&self, rule: &Rule, operation: Option<Operation>) {
        self.count(rule, |tally| match operation {
            Some(operation) => tally.changes(operation).failed += 1,
            None => tally.defects += 1,
        });
    }

    fn spared(&self, rule: &Rule, nodes: usize) {
        self.count(rule, |tally| tally.spared = nodes);
    }

    fn leading(&self, leading: bool) {
        self.leading.store(leading, Relaxed);
    }
}
