//! Notices another writer that keeps undoing our changes to a node, and answers it ever more slowly.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use tokio::time::Instant;

use crate::{
    gate::{Action, Plan},
    model::{Node, Rule, Str},
};

/// A person may undo a change once or twice, so this many of the same write go out at once.
const FREE_WRITES: u8 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A change that has lasted this long was not undone.
const FORGET_AFTER: Duration = Duration::from_secs(600);

/// By node uid.
#[derive(Default)]
pub struct Contests(HashMap<Str, Vec<LastWrite>>);

/// What we last did on a node for one rule. The same action is needed again only if somebody else undid it.
struct LastWrite {
    rule_uid: Str,
    action: Action,
    /// A deletion starts the count again, so that it gets its own tries.
    deleting: bool,
    in_a_row: u8,
    at: Instant,
}

/// A change of ours that keeps being undone.
pub struct Contest {
    pub writes: u8,
    pub next_try: Instant,
}

impl Contests {
    /// The server accepted `plan`.
    pub fn record(&mut self, node: &Node, plan: &Plan, now: Instant) {
        let writes = self.0.entry(node.uid.clone()).or_default();
        for (action, rule) in main_actions(plan) {
            let before =
                writes.iter().find(|last| last.is_repeated_by(action, rule, now)).map_or(0, |last| last.in_a_row);
            // Tidying a mark after the other writer does not end the contest over the taint.
            writes.retain(|last| last.rule_uid != rule.uid || is_about_marks(action) && !is_about_marks(last.action));
            writes.reserve_exact(1);
            let (rule_uid, deleting) = (rule.uid.clone(), rule.deleting);
            writes.push(LastWrite { rule_uid, action, deleting, in_a_row: before.saturating_add(1), at: now });
        }
    }

    /// `Some` if this action has been undone too often.
    pub fn of(&self, node: &Node, action: Action, rule: &Rule, now: Instant) -> Option<Contest> {
        let last = self.0.get(&node.uid)?.iter().find(|last| last.is_repeated_by(action, rule, now))?;
        let excess = last.in_a_row.checked_sub(FREE_WRITES)?;
        let pause = Duration::from_secs(1 << excess.min(16)).min(LONGEST_PAUSE);
        Some(Contest { writes: last.in_a_row, next_try: last.at + pause })
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, writes| writes.iter().any(|last| now < last.at + FORGET_AFTER));
    }
}

impl Contest {
    /// It has only now been noticed.
    pub fn is_new(&self) -> bool {
        self.writes == FREE_WRITES
    }
}

impl LastWrite {
    fn is_repeated_by(&self, action: Action, rule: &Rule, now: Instant) -> bool {
        self.rule_uid == rule.uid
            && self.action == action
            && self.deleting == rule.deleting
            && now < self.at + FORGET_AFTER
    }
}

fn is_about_marks(action: Action) -> bool {
    matches!(action, Action::Adopt | Action::Disown)
}

/// One action a rule: finishing a bootstrap is a part of the release that it comes with.
pub fn main_actions(plan: &Plan) -> impl Iterator<Item = (Action, &Arc<Rule>)> {
    let releases = |rule: &Rule| plan.release.iter().any(|other| other.uid == rule.uid);
    plan.actions().filter(move |(action, rule)| *action != Action::Complete || !releases(rule))
}
