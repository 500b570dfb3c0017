//! Gauges that are read off the cluster when someone asks, and so can never drift from it.

use std::collections::BTreeMap;

use crate::{
    gate::{checks, held_since},
    model::{Cluster, Defect, Mode, Rule, Time},
    serve::{MetricType::Gauge, MetricsPage},
};

/// One enforcing rule against the nodes that it selects.
pub struct Holds<'a> {
    rule: &'a Rule,
    held: usize,
    released: usize,
    /// For each of the rule's conditions, the held nodes that do not meet it.
    blocked: Vec<usize>,
    first_held: Option<Time>,
}

pub fn count_holds(cluster: &Cluster, now: Time) -> Vec<Holds<'_>> {
    let enforcing = cluster.rules.values().filter(|rule| rule.is_enforcing());
    let counted = enforcing.map(|rule| {
        let blocked = vec![0; rule.spec.conditions.len()];
        let mut holds = Holds { rule, held: 0, released: 0, blocked, first_held: None };
        for node in cluster.selected_by(rule) {
            if node.taint(&rule.spec.taint).is_none() {
                holds.released += 1;
                continue;
            }
            holds.held += 1;
            let since = held_since(rule, node, now).map(|since| since.at);
            holds.first_held = holds.first_held.into_iter().chain(since).min();
            for (blocked, check) in holds.blocked.iter_mut().zip(checks(rule, node, now)) {
                *blocked += usize::from(!check.met);
            }
        }
        holds
    });
    counted.collect()
}

/// Dry runs count here.
pub fn write_rules(page: &mut MetricsPage, cluster: &Cluster) {
    let mut kinds = BTreeMap::<_, usize>::new();
    for rule in cluster.rules.values().filter(|rule| !rule.deleting) {
        *kinds.entry((rule.spec.enforcement_mode.to_string(), rule.spec.dry_run.to_string())).or_default() += 1;
    }
    page.family("node_readiness_rules", Gauge, "Rules that are not being deleted.");
    for ((mode, dry_run), rules) in kinds {
        page.sample(&[("enforcement_mode", &mode), ("dry_run", &dry_run)], rules);
    }
    page.family("node_readiness_rule_matched_nodes", Gauge, "Nodes that the rule selects.");
    for rule in cluster.rules.values().filter(|rule| !matches!(rule.defect, Some(Defect::Selector(_)))) {
        page.sample(&[("rule", &rule.name)], cluster.selected_by(rule).count());
    }
}

pub fn write_holds(page: &mut MetricsPage, rules: &[Holds], now: Time) {
    page.family("node_readiness_rule_nodes", Gauge, "Selected nodes, by whether they carry the taint.");
    for Holds { rule, held, released, .. } in rules {
        page.sample(&[("rule", &rule.name), ("state", "held")], held);
        page.sample(&[("rule", &rule.name), ("state", "released")], released);
    }
    page.family("node_readiness_blocked_nodes", Gauge, "Held nodes that do not meet the condition.");
    for Holds { rule, blocked, .. } in rules {
        for (need, nodes) in rule.spec.conditions.iter().zip(blocked) {
            page.sample(&[("rule", &rule.name), ("condition", &need.kind)], nodes);
        }
    }
    page.family("nodegate_longest_hold_seconds", Gauge, "How long the rule's longest-held node has been held.");
    for Holds { rule, first_held, .. } in rules {
        page.sample(&[("rule", &rule.name)], first_held.map_or(0, |since| (now - since).num_seconds().max(0)));
    }
}

pub fn write_states(page: &mut MetricsPage, rules: &[Holds]) {
    page.family("node_readiness_nodes_by_state", Gauge, "Selected nodes, by state.");
    for &Holds { rule, held, released, .. } in rules {
        let bootstrapping = if rule.spec.enforcement_mode == Mode::BootstrapOnly { held } else { 0 };
        for (state, nodes) in
            [("ready", released), ("not_ready", held - bootstrapping), ("bootstrapping", bootstrapping)]
        {
            page.sample(&[("rule", &rule.name), ("state", state)], nodes);
        }
    }
}
