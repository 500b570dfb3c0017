//! Conditions over time, and in words.

use std::cell::LazyCell;

use chrono::TimeDelta;

use crate::{
    gate::Check,
    model::{Cluster, Condition, Node, Since, Time, clip},
};

/// How long a node may take to start up, or a failure to mend, before it counts as stuck.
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

/// "X is False for 5m, needs True (Reason: message)".
pub fn describe(check: &Check, node: &Node, now: Time) -> String {
    let mut text = format!("{} is {}", check.need.kind, check.reading());
    if let Some(since) = reading_since(check, node) {
        text += &format!(" for {}", since.age(now));
    }
    if let (None, Some(default)) = (check.condition, &check.need.default_status) {
        text += &format!(", which counts as {default}");
    }
    if !check.met {
        text += &format!(", needs {}", check.need.required_status);
        let said = check.condition.iter().flat_map(|condition| [&condition.reason, &condition.message]);
        let said: Vec<_> = said.filter(|words| !words.is_empty()).map(|words| clip(words, 300)).collect();
        if !said.is_empty() {
            text += &format!(" ({})", said.join(": "));
        }
    }
    text
}
