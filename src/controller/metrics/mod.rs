//! The controller's metrics. Those that start with `node_readiness_` have upstream's names, labels and buckets.

mod fleet;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use parking_lot::Mutex;

use super::{Observer, Operation};
use crate::{
    cluster::Store,
    gate::checks,
    model::{Cluster, Kind, LEASE_NAME, Node, Rule, Str, Time},
    serve::{
        Histogram,
        MetricType::{self, Counter, Gauge},
        MetricsPage,
    },
};

const EVALUATION: &[f64] = &[0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];
const LATENCY: &[f64] = &[0.01, 0.05, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const BOOTSTRAP: &[f64] = &[1.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1200.0];

pub struct Metrics {
    store: Store,
    node_states: bool,
    leading: AtomicBool,
    /// By the rule's name.
    by_rule: Mutex<BTreeMap<Str, RuleCounters>>,
}

/// What has been counted for one rule.
struct RuleCounters {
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

impl RuleCounters {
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

/// Leaves exactly one entry for each of the cluster's rules.
fn align(by_rule: &mut BTreeMap<Str, RuleCounters>, cluster: &Cluster) {
    by_rule.retain(|name, counters| cluster.rules.get(name).is_some_and(|rule| rule.uid == counters.uid));
    for rule in cluster.rules.values() {
        by_rule.entry(rule.name.clone()).or_insert_with(|| RuleCounters::new(rule));
    }
}

impl Metrics {
    /// `node_states` adds `nodes_by_state`.
    pub fn new(store: Store, node_states: bool) -> Self {
        Self { store, node_states, leading: AtomicBool::new(false), by_rule: Mutex::default() }
    }

    fn count(&self, rule: &Rule, change: impl FnOnce(&mut RuleCounters)) {
        let mut by_rule = self.by_rule.lock();
        if by_rule.get(&rule.name).is_none_or(|counters| counters.uid != rule.uid) {
            align(&mut by_rule, &self.store.snapshot());
        }
        if let Some(counters) = by_rule.get_mut(&rule.name).filter(|counters| counters.uid == rule.uid) {
            change(counters);
        }
    }

    pub fn page(&self, now: Time) -> MetricsPage {
        let (cluster, leading) = (self.store.snapshot(), self.leading.load(Relaxed));
        let mut page = MetricsPage::default();
        page.build_info("node_readiness_build_info");
        page.family("leader_election_master_status", Gauge, "1 while this replica enforces the rules.")
            .sample(&[("name", LEASE_NAME)], u8::from(leading));
        page.family("nodegate_watch_up", Gauge, "1 while the watch is live.");
        let kinds = [Kind::Nodes, Kind::Rules];
        for kind in kinds {
            page.sample(&[("resource", kind.resource())], u8::from(cluster.feed(kind).is_live()));
        }
        if kinds.iter().any(|&kind| !cluster.feed(kind).listed) {
            return page;
        }
        fleet::write_rules(&mut page, &cluster);
        let holds = fleet::count_holds(&cluster, now);
        fleet::write_holds(&mut page, &holds, now);
        let mut by_rule = self.by_rule.lock();
        align(&mut by_rule, &cluster);
        let rules: Vec<_> = cluster.rules.values().map(|rule| &**rule).zip(by_rule.values()).collect();
        write_counters(&mut page, &rules);
        write_histograms(&mut page, &rules);
        // Upstream's standbys report none of these either, so a sum over replicas stays right.
        if leading {
            write_leaders_gauges(&mut page, &rules);
            if self.node_states {
                fleet::write_states(&mut page, &holds);
            }
        }
        page
    }
}

fn write_counters(page: &mut MetricsPage, rules: &[(&Rule, &RuleCounters)]) {
    page.family("node_readiness_taint_operations_total", Counter, "Taints that were added or removed.");
    for (rule, counters) in rules {
        page.sample(&[("rule", &rule.name), ("operation", "add")], counters.added.done);
        page.sample(&[("rule", &rule.name), ("operation", "remove")], counters.removed.done);
    }
    page.family("node_readiness_failures_total", Counter, "Failures to enforce the rule.");
    for (rule, counters) in rules {
        page.sample(&[("rule", &rule.name), ("reason", "EvaluationError")], counters.defects);
        page.sample(&[("rule", &rule.name), ("reason", "AddTaintError")], counters.added.failed);
        page.sample(&[("rule", &rule.name), ("reason", "RemoveTaintError")], counters.removed.failed);
    }
    page.family("node_readiness_condition_failures_total", Counter, "Evaluations with the condition unmet.");
    for (rule, counters) in rules {
        for (need, count) in rule.spec.conditions.iter().zip(&counters.unmet) {
            page.sample(&[("rule", &rule.name), ("condition", &need.kind)], count);
        }
    }
    page.family("node_readiness_bootstrap_completed_total", Counter, "Nodes that finished their bootstrap.");
    for (rule, counters) in rules {
        page.sample(&[("rule", &rule.name)], counters.bootstraps);
    }
}

fn write_histograms(page: &mut MetricsPage, rules: &[(&Rule, &RuleCounters)]) {
    page.family("node_readiness_evaluation_duration_seconds", MetricType::Histogram, "Judging a node, with the write.");
    for (rule, counters) in rules {
        page.histogram(&[("rule", &rule.name)], &counters.evaluation);
    }
    page.family("node_readiness_enforcement_latency_seconds", MetricType::Histogram, "From condition to taint change.");
    for (rule, counters) in rules {
        page.histogram(&[("rule", &rule.name), ("operation", "add")], &counters.added.latency);
        page.histogram(&[("rule", &rule.name), ("operation", "remove")], &counters.removed.latency);
    }
    page.family(
        "node_readiness_reconciliation_latency_seconds",
        MetricType::Histogram,
        "Enforcement latency's older name.",
    );
    for (rule, counters) in rules {
        page.histogram(&[("rule", &rule.name), ("operation", "add_taint")], &counters.added.latency);
        page.histogram(&[("rule", &rule.name), ("operation", "remove_taint")], &counters.removed.latency);
    }
    page.family(
        "node_readiness_bootstrap_duration_seconds",
        MetricType::Histogram,
        "From a node's creation to passing.",
    );
    for (rule, counters) in rules {
        page.histogram(&[("rule", &rule.name)], &counters.bootstrap);
    }
}

fn write_leaders_gauges(page: &mut MetricsPage, rules: &[(&Rule, &RuleCounters)]) {
    page.family("node_readiness_rules_total", Gauge, "Rules, with dry runs.").sample(&[], rules.len());
    page.family("node_readiness_rule_last_reconciliation_timestamp_seconds", Gauge, "When it was last handled.");
    for (rule, counters) in rules {
        let written = rule.record.written.as_ref().map(|(_, at)| *at);
        if let Some(at) = counters.evaluated.max(written) {
            page.sample(&[("rule", &rule.name)], at.timestamp());
        }
    }
    page.family("nodegate_spared_nodes", Gauge, "Failing nodes that nodegate/max-held keeps from being held.");
    for (rule, counters) in rules {
        page.sample(&[("rule", &rule.name)], counters.spared);
    }
}

/// The latest `lastTransitionTime` among the rule's conditions.
fn latest_transition(rule: &Rule, node: &Node) -> Option<Time> {
    rule.spec.conditions.iter().filter_map(|need| node.condition(&need.kind)?.transition).max()
}

impl Observer for Metrics {
    fn evaluated(&self, rule: &Rule, node: &Node, took: Duration) {
        let now = self.store.now();
        self.count(rule, |counters| {
            counters.evaluated = Some(now);
            counters.evaluation.observe(took.as_secs_f64());
            for (unmet, check) in counters.unmet.iter_mut().zip(checks(rule, node, now)) {
                *unmet += u64::from(!check.met);
            }
        });
    }

    fn taint_changed(&self, rule: &Rule, node: &Node, operation: Operation) {
        self.count(rule, |counters| {
            let changes = counters.changes(operation);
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
        self.count(rule, |counters| {
            counters.bootstraps += 1;
            if let Some(seconds) = took.filter(|seconds| *seconds > 0.0) {
                counters.bootstrap.observe(seconds);
            }
        });
    }

    fn failed(&self, rule: &Rule, operation: Option<Operation>) {
        self.count(rule, |counters| match operation {
            Some(operation) => counters.changes(operation).failed += 1,
            None => counters.defects += 1,
        });
    }

    fn spared(&self, rule: &Rule, nodes: usize) {
        self.count(rule, |counters| counters.spared = nodes);
    }

    fn leading(&self, leading: bool) {
        self.leading.store(leading, Relaxed);
    }
}
