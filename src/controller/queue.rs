//! Which nodes to write next, and which to look at again later.

use std::collections::{BTreeSet, VecDeque};

use foldhash::HashMap;

use crate::model::Str;

/// A node's own change goes before the backlog of a rule that touches the whole fleet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Change,
    Sweep,
}

/// Each node at most once.
#[derive(Default)]
pub struct Queue {
    lanes: [VecDeque<Str>; 2],
    waiting: HashMap<Str, Lane>,
    turn: u8,
}

impl Queue {
    pub fn push(&mut self, name: &Str, lane: Lane) {
        let queued = self.waiting.get(name).copied();
        if queued.is_none() || (queued, lane) == (Some(Lane::Sweep), Lane::Change) {
            self.waiting.insert(name.clone(), lane);
            self.lanes[lane as usize].push_back(name.clone());
        }
    }

    pub fn pop(&mut self) -> Option<Str> {
        // Every fourth turn is the sweep's, so that steady churn cannot starve it.
        self.turn = (self.turn + 1) % 4;
        let order = if self.turn == 0 { [Lane::Sweep, Lane::Change] } else { [Lane::Change, Lane::Sweep] };
        for lane in order {
            while let Some(name) = self.lanes[lane as usize].pop_front() {
                if self.waiting.get(&name) == Some(&lane) {
                    self.waiting.remove(&name);
                    return Some(name);
                }
            }
        }
        None
    }

    pub fn is_sweeping(&self) -> bool {
        !self.lanes[Lane::Sweep as usize].is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }
}

/// At most one alarm a node.
pub struct Alarms<T> {
    by_time: BTreeSet<(T, Str)>,
    by_name: HashMap<Str, T>,
}

impl<T: Copy + Ord> Alarms<T> {
    pub fn new() -> Self {
        Self { by_time: BTreeSet::new(), by_name: HashMap::default() }
    }

    pub fn set(&mut self, name: &Str, at: Option<T>) {
        if let Some(old) = self.by_name.remove(name) {
            self.by_time.remove(&(old, name.clone()));
        }
        if let Some(at) = at {
            self.by_name.insert(name.clone(), at);
            self.by_time.insert((at, name.clone()));
        }
    }

    pub fn next(&self) -> Option<T> {
        self.by_time.first().map(|(at, _)| *at)
    }

    pub fn pop_due(&mut self, now: T) -> Option<Str> {
        let name = self.by_time.first().filter(|(at, _)| *at <= now)?.1.clone();
        self.set(&name, None);
        Some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_overtakes_a_sweep_and_nothing_comes_twice() {
        let mut queue = Queue::default();
        for name in ["a", "b", "c"] {
            queue.push(&name.into(), Lane::Sweep);
        }
        queue.push(&"c".into(), Lane::Change);
        queue.push(&"a".into(), Lane::Sweep);
        assert_eq!(std::iter::from_fn(|| queue.pop()).collect::<Vec<_>>(), ["c", "a", "b"]);
        assert!(queue.is_empty());
    }
}
