//! An incident: holds of one gate that came together, and what they cost.

use std::ops::Range;

use chrono::TimeDelta;
use serde::Serialize;

use crate::{
    analysis::Correlation,
    model::{ContainerTrouble, Effect, Key, Reading, Str, Taint, Time},
};

/// Holds with no more than this between them are one incident.
const QUIET: TimeDelta = TimeDelta::minutes(2);
/// A hold that has long been on does not draw in every later one.
const SPREADING: TimeDelta = TimeDelta::minutes(10);

/// One node, behind one gate.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Hold {
    pub node: Str,
    pub start: Time,
    /// `None` while it lasts.
    pub end: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Incident {
    /// The taint's key. Nodes that are not ready count as behind `node.kubernetes.io/not-ready`.
    pub gate: Str,
    /// The rule or the tool.
    pub name: Str,
    pub effect: Effect,
    pub start: Time,
    /// `None` while it lasts.
    pub end: Option<Time>,
    /// Some hold began or ended unseen.
    pub is_estimate: bool,
    /// Sorted.
    pub nodes: Vec<Str>,
    pub peak_held: usize,
    /// In the order of their start.
    pub holds: Vec<Hold>,
    pub in_common: Vec<Correlation>,
    pub first_cause: Option<FirstCause>,
    /// Who added or lifted the taint, by an audit log.
    pub written_by: Vec<Str>,
    pub evicted: Vec<Key>,
    /// When the first and the last of them went.
    #[serde(skip)]
    pub evictions: Option<(Time, Time)>,
    /// They waited for a node, and got one of these once it was released.
    pub delayed: Vec<Key>,
    /// `None` where pods were evicted and nothing was watching the budgets.
    pub breached_budgets: Option<Vec<Key>>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum FirstCause {
    Condition {
        node: Str,
        at: Time,
        #[serde(flatten)]
        reading: Reading,
    },
    Agent {
        node: Str,
        at: Time,
        pod: Key,
        container: ContainerTrouble,
    },
}

impl FirstCause {
    pub fn at(&self) -> Time {
        let (Self::Condition { at, .. } | Self::Agent { at, .. }) = self;
        *at
    }
}

impl Incident {
    pub const NOT_READY: &str = "node.kubernetes.io/not-ready";

    pub fn is_of_readiness(&self) -> bool {
        self.gate == Self::NOT_READY
    }

    /// Whether there was a time in it when no node was held.
    pub fn has_pauses(&self) -> bool {
        let mut reached = Some(self.start);
        self.holds.iter().any(|hold| {
            let is_after_a_pause = reached.is_some_and(|reached| reached < hold.start);
            reached = reached.zip(hold.end).map(|(reached, end)| reached.max(end));
            is_after_a_pause
        })
    }

    /// When its last node was held or its last pod evicted, and before its end.
    pub fn worst_moment(&self) -> Time {
        let first_release = self.holds.iter().filter_map(|hold| hold.end).min();
        let times = self.holds.iter().map(|hold| hold.start).chain(self.evictions.map(|(_, last)| last));
        times.filter(|at| first_release.is_none_or(|end| *at < end)).max().unwrap_or(self.start)
    }

    pub(super) fn not_ready_taint() -> Taint {
        Taint { key: Self::NOT_READY.into(), value: Str::default(), effect: Effect::NoExecute, time_added: None }
    }
}

/// Cuts holds, which are in the order of their start, into runs that came together.
pub(super) fn spells<'a>(holds: impl IntoIterator<Item = &'a Hold>) -> Vec<Range<usize>> {
    let mut spells: Vec<Range<usize>> = Vec::new();
    let (mut last_start, mut last_end) = (Time::MIN_UTC, Some(Time::MIN_UTC));
    for (index, hold) in holds.into_iter().enumerate() {
        let belongs = match last_end {
            Some(end) if end <= hold.start => hold.start - end <= QUIET,
            _ => hold.start - last_start <= SPREADING,
        };
        match spells.last_mut().filter(|_| belongs) {
            Some(spell) => {
                spell.end = index + 1;
                last_end = last_end.zip(hold.end).map(|(known, own)| known.max(own));
            }
            None => {
                spells.push(index..index + 1);
                last_end = hold.end;
            }
        }
        last_start = hold.start;
    }
    spells
}

/// `None` if one of them lasts.
pub(super) fn last_end(holds: &[Hold]) -> Option<Time> {
    holds.iter().map(|hold| hold.end).collect::<Option<Vec<_>>>()?.into_iter().max()
}

/// The most that were on at once.
pub(super) fn peak(holds: &[Hold]) -> usize {
    let edges = holds.iter().flat_map(|hold| {
        [Some((hold.start, 1)), hold.end.map(|end| (end.max(hold.start + TimeDelta::nanoseconds(1)), -1))]
    });
    let mut edges: Vec<(Time, isize)> = edges.flatten().collect();
    edges.sort_unstable();
    let held = edges.iter().scan(0, |held, (_, step)| {
        *held += step;
        Some(*held)
    });
    held.max().unwrap_or(0).unsigned_abs()
}
