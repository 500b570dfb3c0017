//! A reporter that cannot run on the nodes that it must clear.

use std::collections::BTreeMap;

use serde::Serialize;

pub use super::locks::DeadlockState;
use super::{
    awaited,
    locks::{BlockingTaint, Lock, RuleReporters, locks},
    names,
};
use crate::{
    analysis::{
        About, Facts, Finding, Remedy, ReporterSummary, agents::KeptOff, conditions::joining, reporters::Reporters,
    },
    gate::held_since,
    model::{Cluster, Effect, Node, RequiredCondition, Rule, Severity, Str, Taint, Time},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Deadlock {
    pub condition: RequiredCondition,
    pub reporter: ReporterSummary,
    pub state: DeadlockState,
    pub locked_out_by: LockedOutBy,
    /// What the reporter must tolerate, to run on all of the nodes.
    pub taints: Vec<Taint>,
    pub evicts: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "cause", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum LockedOutBy {
    /// The taint that the reporter is meant to clear.
    OwnRule,
    /// `circular` if that rule in turn waits for this one.
    OtherRule { rule: Str, circular: bool },
    /// A taint that is no rule's.
    Taint { taint: Taint },
    /// Its own nodeSelector or affinity.
    Selector,
}

/// The nodes on which one reporter of one rule is locked out in the worst way seen.
struct Case<'a> {
    lock: Lock<'a>,
    nodes: Vec<&'a Node>,
    /// From all nodes, so that one fix covers them all.
    blocking: Vec<BlockingTaint<'a>>,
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
        RuleReporters { rule, reporters, exposed }
    });
    let gates: Vec<_> = gates.collect();
    let asked = rules.iter().filter(|rule| newcomer.is_none() || is_newcomer(rule));
    let of_awaited = asked.flat_map(|rule| awaited::check(cluster, rule, now));
    if gates.iter().flat_map(|gate| &gate.reporters).all(|reporters| reporters.all().is_empty()) {
        return of_awaited.collect();
    }
    let concerns = |lock: &Lock| {
        newcomer.is_none()
            || is_newcomer(lock.rule)
            || lock.blocking.iter().any(|(_, rule)| rule.is_some_and(is_newcomer))
    };
    let (mut cases, is_joining) = (BTreeMap::new(), joining(cluster, now));
    for node in cluster.nodes.values().filter(|node| newcomer.is_none_or(|rule| rule.selects(node))) {
        for lock in locks(cluster, &gates, node, now).into_iter().filter(concerns) {
            if lock.blocking.is_empty() && is_joining(node) {
                continue;
            }
            let key = (&lock.rule.name, &lock.reporter.set.key, lock.blocking.is_empty());
            let Some(case) = cases.get_mut(&key) else {
                cases.insert(key, Case { blocking: lock.blocking.clone(), lock, nodes: vec![node] });
                continue;
            };
            case.add(lock, node);
        }
    }
    cases.into_values().map(|case| case.finding(cluster, now)).chain(of_awaited).collect()
}

impl<'a> Case<'a> {
    /// A taint whose key differs on every node must not make this grow with the fleet.
    const MOST_TAINTS: usize = 16;

    fn add(&mut self, lock: Lock<'a>, node: &'a Node) {
        for blocker in &lock.blocking {
            if self.blocking.len() < Self::MOST_TAINTS
                && !self.blocking.iter().any(|(taint, _)| taint.same_as(blocker.0))
            {
                self.blocking.push(*blocker);
            }
        }
        if lock.state < self.lock.state {
            (self.lock, self.nodes) = (lock, vec![node]);
        } else if lock.state == self.lock.state {
            self.nodes.push(node);
        }
    }

    fn finding(&self, cluster: &Cluster, now: Time) -> Finding {
        let &Lock { rule, need, reporter, ref blocking, state, circular } = &self.lock;
        let evicts = blocking.iter().any(|(taint, _)| taint.effect == Effect::NoExecute);
        let owners = || blocking.iter().filter_map(|(_, owner)| *owner);
        let locked_out_by = match (owners().next(), blocking.first()) {
            _ if owners().any(|owner| owner.name == rule.name) => LockedOutBy::OwnRule,
            (Some(other), _) => LockedOutBy::OtherRule { rule: other.name.clone(), circular },
            (None, Some(&(taint, _))) => LockedOutBy::Taint { taint: taint.clone() },
            (None, None) => LockedOutBy::Selector,
        };
        let taints = self.blocking.iter().map(|&(taint, _)| taint.clone()).collect();
        let facts =
            Deadlock { condition: need.clone(), reporter: reporter.summary(), state, locked_out_by, taints, evicts };
        let severity = if facts.is_certain() { Severity::Error } else { Severity::Warning };
        let held = if state == DeadlockState::Latent { &[][..] } else { &self.nodes };
        Finding {
            rule: Some(rule.name.clone()),
            nodes: names(&self.nodes),
            about: About::Reporter {
                daemon_set: reporter.set.key.clone(),
                by_selector: blocking.is_empty(),
                dry_run: None,
            },
            remedy: KeptOff::of(cluster, reporter.set, &facts.taints).map(|kept_off| Remedy::tolerate(&kept_off, [])),
            since: held.iter().filter_map(|node| held_since(rule, node, now)).min(),
            ..Finding::new(severity, Facts::Deadlock(facts))
        }
    }
}

impl Deadlock {
    /// Nodes are caught already, or will be at their first failure.
    pub fn is_certain(&self) -> bool {
        self.state == DeadlockState::Deadlocked || self.evicts && self.state != DeadlockState::Waiting
    }
}
