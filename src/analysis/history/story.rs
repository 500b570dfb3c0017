//! What the chronicler remembers of one node.

use chrono::TimeDelta;

use super::{FirstCause, Hold, Incident, Stage};
use crate::model::{Cluster, Key, Mode, Node, Reading, Str, Taint, Time};

/// Sources round to the second, and watches run apart.
pub const SLACK: TimeDelta = TimeDelta::seconds(3);
/// A taint that a new node is meant to start with is on by then.
const REGISTERING: TimeDelta = TimeDelta::minutes(2);

/// What is remembered of a node while it is in the cluster.
#[derive(Default)]
pub struct Story {
    /// Only if that was in the time that is covered.
    pub joined: Option<Time>,
    pub open: Vec<Case>,
    /// When each gate last let go, and the place of that hold in `cases`.
    pub lifted: Vec<(Str, Time, Option<usize>)>,
    /// The latest thing that went wrong on it.
    pub trouble: Option<FirstCause>,
    /// A condition of its has changed from one status to another, so it is past its start.
    pub has_flipped: bool,
    pub was_ready: bool,
    pub was_late: bool,
    pub stages: Vec<(Stage, Time)>,
}

/// A hold, with all that came of it.
pub struct Case {
    pub hold: Hold,
    pub taint: Taint,
    pub name: Str,
    /// The node had yet to be open.
    pub is_at_start: bool,
    pub is_estimate: bool,
    pub cause: Option<FirstCause>,
    pub written_by: Vec<Str>,
    pub evictions: Vec<Eviction>,
    pub delayed: Vec<Key>,
}

pub struct Eviction {
    pub at: Time,
    pub pod: Key,
    pub budgets: Box<[Key]>,
}

impl Story {
    pub fn reach(&mut self, stage: Stage, at: Time) {
        if self.joined.is_some() && self.stages.iter().all(|(reached, _)| *reached != stage) {
            self.stages.push((stage, at));
        }
    }

    /// Whether a hold that starts at this time is one that the node started with.
    pub fn is_at_start(&self, on: On, taint: &Taint, at: Time, cause: Option<&FirstCause>) -> bool {
        let Some(joined) = self.joined.or(on.node.and_then(Node::joined)) else { return false };
        let is_readiness = taint.key == Incident::NOT_READY;
        let has_passed = self.lifted.iter().any(|(key, ..)| *key == taint.key)
            || is_readiness && (self.was_ready || self.stages.iter().any(|(stage, _)| *stage == Stage::Ready));
        let is_unreported = matches!(cause, Some(FirstCause::Condition { reading: Reading { status: None, .. }, .. }));
        let mut rules = on.cluster.rules.values().filter(|rule| rule.spec.taint.same_as(taint));
        // A continuous rule holds a new node at once, and so one that it holds later had passed.
        let is_prompt =
            taint.is_readiness() && !is_unreported && rules.all(|rule| rule.spec.enforcement_mode == Mode::Continuous);
        !(has_passed || is_prompt && self.has_flipped) && at - joined <= if is_prompt { SLACK } else { REGISTERING }
    }
}

/// The node that an entry is about.
#[derive(Clone, Copy)]
pub struct On<'a> {
    pub name: &'a Str,
    /// `None` if it is not in the cluster.
    pub node: Option<&'a Node>,
    pub cluster: &'a Cluster,
}

impl On<'_> {
    pub fn cause(self, reading: &Reading, at: Time) -> FirstCause {
        FirstCause::Condition { node: self.name.clone(), at, reading: reading.clone() }
    }

    pub fn gate_name(self, taint: &Taint) -> Str {
        let rule = self.cluster.rules.values().find(|rule| rule.spec.taint.same_as(taint));
        match (self.node, rule) {
            _ if taint.key == Incident::NOT_READY => "not-ready".into(),
            (Some(node), _) => self.cluster.gate_name(node, taint),
            (None, Some(rule)) => rule.name.clone(),
            (None, None) => {
                self.cluster.known_taint(taint).and_then(|known| known.owner.clone()).unwrap_or(taint.key.clone())
            }
        }
    }

    pub fn is_behind(self, taint: &Taint) -> bool {
        let is_readiness = taint.key == Incident::NOT_READY;
        self.node.is_some_and(|node| {
            if is_readiness { !node.is_ready() } else { node.taints.iter().any(|own| own.key == taint.key) }
        })
    }

    /// The gate's own agent, if it is failing on the node now.
    pub fn failing_agent(self, taint: &Taint, since: Time) -> Option<FirstCause> {
        let agents = &self.cluster.known_taint(taint)?.agent;
        self.cluster.pods.on_node(self.name).iter().find_map(|pod| {
            let container = pod.container_trouble().filter(|container| container.is_failing())?.clone();
            let at = pod.ready_changed.unwrap_or(since);
            let cause = FirstCause::Agent { node: self.name.clone(), at, pod: pod.key.clone(), container };
            agents.include(&pod.workload().key, &pod.labels).then_some(cause)
        })
    }
}
