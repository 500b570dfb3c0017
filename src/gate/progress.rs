//! Rules against the whole fleet: how far each has come, and what a controller would do next.

use std::sync::Arc;

use foldhash::HashMap;

use super::{Ledger, Plan, plan};
use crate::model::{Cluster, Node, Rule, Str, Time};

/// A [`Ledger`] drawn from a snapshot, for everything that is not the running controller.
pub struct SnapshotLedger {
    /// For rules with `nodegate/max-held`: how many more nodes they may hold.
    room: HashMap<Str, usize>,
}

impl SnapshotLedger {
    /// `stays_held` says whether a node that a rule holds goes on taking room under its limit.
    fn counting<'a>(
        cluster: &Cluster,
        rules: impl IntoIterator<Item = &'a Arc<Rule>>,
        stays_held: impl Fn(&Rule, &Node) -> bool,
    ) -> Self {
        let room = rules.into_iter().filter(|rule| rule.is_enforcing()).filter_map(|rule| {
            let limit = rule.brakes.max_held?.of(cluster.selected_by(rule).count());
            let held = cluster.nodes.values().filter(|node| rule.holds(node) && stays_held(rule, node)).count();
            Some((rule.name.clone(), limit.saturating_sub(held)))
        });
        Self { room: room.collect() }
    }

    pub fn new<'a>(cluster: &Cluster, rules: impl IntoIterator<Item = &'a Arc<Rule>>) -> Self {
        Self::counting(cluster, rules, |_, _| true)
    }

    fn charge(&mut self, plan: &Plan) {
        for rule in &plan.hold {
            if let Some(room) = self.room.get_mut(&rule.name) {
                *room = room.saturating_sub(1);
            }
        }
    }
}

impl Ledger for SnapshotLedger {
    fn remembers(&self, rule: &Rule, node: &Node) -> bool {
        rule.recorded_as_held(node)
    }

    fn has_room(&self, rule: &Rule, _: &Node) -> bool {
        self.room.get(&rule.name).is_none_or(|room| *room > 0)
    }
}

pub fn selected_and_held(cluster: &Cluster, rule: &Rule) -> (usize, usize) {
    cluster.selected_by(rule).fold((0, 0), |(selected, held), node| {
        (selected + 1, held + usize::from(node.taint(&rule.spec.taint).is_some()))
    })
}

/// Where a controller that runs `rules` would take the fleet: the nodes that it would write to or spare, by name.
pub fn plan_fleet(cluster: &Cluster, rules: &[Arc<Rule>], now: Time) -> Vec<(Arc<Node>, Plan)> {
    // Releases make room under a limit, and the controller gives that room to the nodes that it had spared.
    let before_releases = SnapshotLedger::new(cluster, rules);
    let mut ledger = SnapshotLedger::counting(cluster, rules, |rule, node| {
        !plan(node, rules, &before_releases, now).release.iter().any(|other| other.spec.taint.same_as(&rule.spec.taint))
    });
    let mut plans = Vec::new();
    for node in cluster.nodes.values() {
        let plan = plan(node, rules, &ledger, now);
        ledger.charge(&plan);
        if !plan.is_empty() || !plan.spared.is_empty() {
            plans.push((node.clone(), plan));
        }
    }
    plans
}

/// What enforcing one rule would change, by node name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub to_add: Vec<Str>,
    pub to_remove: Vec<Str>,
    /// Unmet, but beyond `nodegate/max-held`.
    pub spared: Vec<Str>,
}

/// What `rule` would do if it were enforced now, in place of any rule of the same name and beside the cluster's
/// other rules. For a rule that is being deleted, what it has yet to release.
pub fn outcome(cluster: &Cluster, rule: &Rule, now: Time) -> Outcome {
    let sharing =
        cluster.rules.values().filter(|other| other.name != rule.name && other.spec.taint.same_as(&rule.spec.taint));
    let own = Arc::new(if rule.deleting { rule.clone() } else { rule.enforced() });
    let rules: Vec<_> = sharing.cloned().chain([own.clone()]).collect();
    let mut outcome = Outcome::default();
    for (node, plan) in plan_fleet(cluster, &rules, now) {
        let lists = [
            (&plan.hold, &mut outcome.to_add),
            (&plan.release, &mut outcome.to_remove),
            (&plan.spared, &mut outcome.spared),
        ];
        for (rules, names) in lists {
            if rules.iter().any(|rule| Arc::ptr_eq(rule, &own)) {
                names.push(node.name.clone());
            }
        }
    }
    outcome
}
