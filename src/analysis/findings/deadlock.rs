//! A reporter that cannot run on the nodes that it must clear.

use std::collections::BTreeMap;

use super::{
    locks::{Bar, Gate, Grip, Lock, locks},
    names,
};
use crate::{
    analysis::{Finding, conditions::joining, kubectl, reporters::Reporters},
    gate::held_since,
    model::{Cluster, Effect, Node, Remark, Rule, Severity, Time, Tone, count, some_of},
};

/// The nodes on which one reporter of one rule is locked out in the worst way seen.
struct Case<'a> {
    lock: Lock<'a>,
    nodes: Vec<&'a Node>,
    /// From all nodes, so that one fix mends them all.
    bars: Vec<Bar<'a>>,
}

/// Deadlocks among the enforcing rules or, given a `newcomer`, those that it would suffer or cause.
pub fn deadlocks(cluster: &Cluster, newcomer: Option<&Rule>, now: Time) -> Vec<Finding> {
    let is_newcomer = |rule: &Rule| newcomer.is_some_and(|newcomer| newcomer.name == rule.name);
    let enforcing = cluster.rules.values().map(AsRef::as_ref).filter(|rule| rule.is_enforcing() && !is_newcomer(rule));
    let rules: Vec<_> = enforcing.chain(newcomer).collect();
    let gates = rules.iter().map(|rule| {
        let reporters: Vec<_> = rule.spec.conditions.iter().map(|need| Reporters::of(cluster, rule, need)).collect();
        let mut shapes = reporters.iter().flat_map(Reporters::all).map(|reporter| &reporter.set.shape);
        let exposed = shapes.any(|shape| rules.iter().any(|rule| shape.is_barred_by(&rule.spec.taint)));
        Gate { rule, reporters, exposed }
    });
    let gates: Vec<_> = gates.collect();
    if gates.iter().flat_map(|gate| &gate.reporters).all(|reporters| reporters.all().is_empty()) {
        return vec![];
    }
    let concerns = |lock: &Lock| {
        newcomer.is_none() || is_newcomer(lock.rule) || lock.bars.iter().any(|(_, rule)| rule.is_some_and(is_newcomer))
    };
    let (mut cases, is_joining) = (BTreeMap::new(), joining(cluster, now));
    for node in cluster.nodes.values().filter(|node| newcomer.is_none_or(|rule| rule.selects(node))) {
        for lock in locks(cluster, &gates, node, now).into_iter().filter(concerns) {
            if lock.bars.is_empty() && is_joining(node) {
                continue;
            }
            let key = (&lock.rule.name, &lock.reporter.set.key, lock.bars.is_empty());
            let Some(case) = cases.get_mut(&key) else {
                cases.insert(key, Case { bars: lock.bars.clone(), lock, nodes: vec![node] });
                continue;
            };
            case.add(lock, node);
        }
    }
    cases.into_values().map(|case| case.finding(now)).collect()
}

impl<'a> Case<'a> {
    /// A taint whose key differs on every node must not make this grow with the fleet.
    const MOST_BARS: usize = 16;

    fn add(&mut self, lock: Lock<'a>, node: &'a Node) {
        for bar in &lock.bars {
            if self.bars.len() < Self::MOST_BARS && !self.bars.iter().any(|(taint, _)| taint.same_as(bar.0)) {
                self.bars.push(*bar);
            }
        }
        if lock.grip < self.lock.grip {
            (self.lock, self.nodes) = (lock, vec![node]);
        } else if lock.grip == self.lock.grip {
            self.nodes.push(node);
        }
    }

    fn finding(&self, now: Time) -> Finding {
        let Lock { rule, need, reporter, bars, grip, .. } = &self.lock;
        let evicts = bars.iter().any(|(taint, _)| taint.effect == Effect::NoExecute);
        let certain = *grip == Grip::Shut || evicts && *grip != Grip::Waiting;
        let set = reporter.set;
        let taints = || self.bars.iter().map(|(taint, _)| *taint);
        let mut details = vec![
            Remark::plain("condition", format!("{} must be {}", need.kind, need.required_status)),
            Remark::plain("reporter", reporter.introduction()),
        ];
        let fix = if bars.is_empty() {
            kubectl::kubectl(["-n", &set.key.namespace, "edit", "daemonset", &set.key.name])
        } else {
            details.push(Remark::plain("taint", some_of(taints(), 4)));
            kubectl::tolerate(set, taints())
        };
        details.push(Remark::new("effect", self.effect(evicts), if certain { Tone::Bad } else { Tone::Warning }));
        let held = self.nodes.iter().filter(|_| *grip != Grip::Latent);
        Finding {
            rule: Some(rule.name.clone()),
            nodes: names(&self.nodes),
            since: held.filter_map(|node| held_since(rule, node, now)).min(),
            fix: Some(fix),
            details,
            ..Finding::new("deadlock", if certain { Severity::Error } else { Severity::Warning }, self.message(evicts))
        }
    }

    fn message(&self, evicts: bool) -> String {
        let Lock { rule, reporter, bars, circular, .. } = &self.lock;
        let suffers = if evicts { "is evicted by" } else { "does not tolerate" };
        let owners = || bars.iter().filter_map(|(_, owner)| *owner);
        match (owners().next(), bars.first()) {
            _ if owners().any(|owner| owner.name == rule.name) => {
                format!("{reporter} {suffers} the taint that it is meant to clear")
            }
            (Some(other), _) if *circular => {
                format!("{reporter} {suffers} the taint of rule {}, which in turn waits for {}", other.name, rule.name)
            }
            (Some(other), _) => format!("{reporter} {suffers} the taint of rule {}", other.name),
            (None, Some((taint, _))) => format!("{reporter} {suffers} {taint}, on nodes that it is meant to clear"),
            (None, None) => format!("the nodeSelector or affinity of {reporter} leaves out nodes that it must clear"),
        }
    }

    fn effect(&self, evicts: bool) -> String {
        let (set, nodes) = (self.lock.reporter.set, count(self.nodes.len(), "node"));
        let looks = format!("kubectl shows it {}/{} ready, as it leaves such nodes out", set.ready, set.desired);
        match (self.lock.grip, evicts) {
            (Grip::Waiting, _) => format!("it cannot start on {nodes} until the other rule lets go"),
            (Grip::Shut, true) => format!("the taint removes its pod from {nodes}, and none comes back; {looks}"),
            (Grip::Shut, false) => format!("its pod is never created on {nodes}; {looks}"),
            (_, true) => "the first failure on a node evicts it, and nothing is left to report the recovery".into(),
            (Grip::Irreplaceable, false) => {
                format!("its pod still runs on {nodes} with the taint, but is never replaced once it goes")
            }
            (Grip::Latent, false) => {
                "a node that joins with the taint, or loses the pod while held, is never released".into()
            }
        }
    }
}
