//! Conditions over time.

use std::cell::LazyCell;

use chrono::TimeDelta;
use serde::Serialize;

use crate::{
    gate::{Check, checks},
    model::{Cluster, Condition, Node, RequiredCondition, Rule, Since, Str, Time, clip},
};

/// How long a node may take to start up, or a failure to pass, before it counts as stuck.
pub const PATIENCE: TimeDelta = TimeDelta::minutes(10);
/// A condition flaps when it changes this often within [`PATIENCE`].
const FLAPS: usize = 4;

pub fn is_new(node: &Node, now: Time) -> bool {
    node.created.is_some_and(|created| now - created < PATIENCE)
}

/// Tells the nodes that are new to a cluster that has older ones, and so may still be getting their labels and
/// reporters. Where all are new, as in a cluster made for a trial, waiting would hide every mistake.
pub fn joining(cluster: &Cluster, now: Time) -> impl Fn(&Node) -> bool {
    let settled = LazyCell::new(move || cluster.nodes.values().any(|node| !is_new(node, now)));
    move |node| is_new(node, now) && *settled
}

/// How often we saw it change lately, if that is often enough to be flapping.
pub fn flaps(condition: &Condition, now: Time) -> Option<usize> {
    let recent = condition.flips.iter().filter(|flip| flip.from.is_some() && now - flip.at < PATIENCE).count();
    (recent >= FLAPS).then_some(recent)
}

/// Since when it has read as it does. That is an estimate where neither we nor the reporter recorded the change.
pub fn reading_since(check: &Check, node: &Node) -> Option<Since> {
    let recorded = check.condition.map_or(node.seen.condition_dropped.is_some(), |condition| {
        condition.transition.is_some() || !condition.flips.is_empty()
    });
    check.since(node).map(|at| Since { at, estimate: !recorded })
}

/// An unmet condition. Nodes that have the same list of these fail in the same way.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Unmet {
    pub condition: Str,
    /// Its status, `absent` or `stale`.
    pub reading: String,
}

pub fn unmet(rule: &Rule, node: &Node, now: Time) -> Vec<Unmet> {
    let unmet = checks(rule, node, now).filter(|check| !check.met);
    unmet.map(|check| Unmet { condition: check.need.kind.clone(), reading: check.reading().into() }).collect()
}

/// How one of a rule's conditions stands on one node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ConditionState {
    #[serde(flatten)]
    pub need: RequiredCondition,
    /// Its status, `absent` or `stale`.
    pub reading: String,
    pub absent: bool,
    pub met: bool,
    pub since: Option<Since>,
    pub reason: String,
    pub message: String,
}

impl ConditionState {
    pub fn of(check: &Check, node: &Node) -> Self {
        Self {
            need: check.need.clone(),
            reading: check.reading().into(),
            absent: check.condition.is_none(),
            met: check.met,
            since: reading_since(check, node),
            reason: check.condition.map_or("", |condition| clip(&condition.reason, 300)).into(),
            message: check.condition.map_or("", |condition| clip(&condition.message, 300)).into(),
        }
    }
}
