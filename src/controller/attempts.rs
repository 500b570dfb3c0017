//! Where our writes to one node stand: under way, awaited in the watch, or failing.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    cluster::{ApiError, backoff},
    gate::{Action, Extras, Plan},
    model::{Node, Str, Taint},
};

/// This many failures in a row are reported in a status or an Event.
pub const FAILURES_REPORTED: u32 = 3;
pub const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// Conflicts are the normal price of sharing a node, and count as failures only past this many in a row.
const CONFLICTS_FORGIVEN: u32 = 8;
/// How long the watch may take to show our write before the node is planned again regardless.
const ECHO_WAIT: Duration = Duration::from_secs(30);
/// The same for a change that we only suspect: another's write, or our own whose answer was lost.
const DOUBT_WAIT: Duration = Duration::from_secs(1);
/// How long a node whose marks the server refuses goes without a write for their sake alone.
const MARKS_PAUSE: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Attempts {
    phase: Phase,
    failures: u32,
    conflicts: u32,
    retry_at: Option<Instant>,
    /// The writes whose content the server refused.
    refused: Vec<Content>,
    marks_refused_until: Option<Instant>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    InFlight,
    /// The server has something newer than this version. Wait for the watch to bring it, but not for ever.
    Superseded(Str, Instant),
}

/// What a write does, by rule uid.
#[derive(PartialEq)]
struct Content(Vec<(Action, Str)>, Extras);

/// What a write that did not succeed amounts to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WriteFailure {
    /// Somebody else changed or deleted the node first.
    Overtaken,
    Passing,
    Lasting,
}

impl Attempts {
    /// Whether `node` is known to be out of date.
    pub fn awaits_watch(&self, node: &Node, now: Instant) -> bool {
        match &self.phase {
            Phase::Idle => false,
            Phase::InFlight => true,
            Phase::Superseded(version, until) => node.version == *version && now < *until,
        }
    }

    /// When to stop waiting for the watch.
    pub fn awaits_watch_until(&self) -> Option<Instant> {
        match self.phase {
            Phase::Superseded(_, until) => Some(until),
            Phase::Idle | Phase::InFlight => None,
        }
    }

    pub fn marks_refused_until(&self, now: Instant) -> Option<Instant> {
        self.marks_refused_until.filter(|until| now < *until)
    }

    /// The part of `plan` to send now, or else when to ask again.
    pub fn choose(&self, plan: Plan, now: Instant) -> Result<Plan, Instant> {
        let pause = self.retry_at.filter(|at| now < *at);
        if self.refused.is_empty() {
            return pause.map_or(Ok(plan), Err);
        }
        let mut options = options(&plan);
        match (options.iter().position(|option| !self.refused.contains(&Content::of(option))), pause) {
            (Some(untried), _) => Ok(options.swap_remove(untried)),
            (None, Some(until)) => Err(until),
            (None, None) => Ok(options.swap_remove(self.failures as usize % options.len())),
        }
    }

    pub fn begin(&mut self) {
        self.phase = Phase::InFlight;
    }

    pub fn succeeded(&mut self, node: &Node, plan: &Plan, now: Instant) {
        let content = Content::of(plan);
        // A success with one taint says nothing of what was refused with another.
        self.refused.retain(|refused| !refused.0.iter().any(|action| content.0.contains(action)));
        if self.refused.is_empty() {
            self.failures = 0;
            self.retry_at = None;
        }
        self.conflicts = 0;
        self.phase = Phase::Superseded(node.version.clone(), now + ECHO_WAIT);
    }

    pub fn failed(&mut self, node: &Node, plan: &Plan, error: &ApiError, now: Instant) -> WriteFailure {
        if error.is_not_found() || error.is_conflict() && self.conflicts < CONFLICTS_FORGIVEN {
            self.conflicts = self.conflicts.saturating_add(1);
            self.phase = Phase::Superseded(node.version.clone(), now + DOUBT_WAIT);
            return WriteFailure::Overtaken;
        }
        let content_refused = matches!(error.code(), Some(400 | 403 | 413 | 422));
        if content_refused && plan.is_empty() {
            self.phase = Phase::Idle;
            self.marks_refused_until = Some(now + MARKS_PAUSE);
            return WriteFailure::Passing;
        }
        self.failures = self.failures.saturating_add(1);
        let retry_at = now + backoff(self.failures, LONGEST_BACKOFF);
        self.retry_at = Some(retry_at);
        self.phase = if may_have_landed(error) {
            Phase::Superseded(node.version.clone(), retry_at.min(now + DOUBT_WAIT))
        } else {
            Phase::Idle
        };
        let content = Content::of(plan);
        let is_news = content_refused && !self.refused.contains(&content);
        if is_news {
            self.refused.push(content);
        } else if !content_refused {
            self.refused.clear();
        }
        // While there are other ways to try, it is not known which rule is at fault.
        if self.failures < FAILURES_REPORTED || is_news { WriteFailure::Passing } else { WriteFailure::Lasting }
    }
}

/// With no answer, or a 5xx, the server may have stored the write or may yet do so.
pub fn may_have_landed(error: &ApiError) -> bool {
    match error {
        ApiError::ReadOnly | ApiError::Login(_) => false,
        ApiError::Refused { code, .. } => *code >= 500 || *code == 408,
        _ => true,
    }
}

impl Content {
    fn of(plan: &Plan) -> Self {
        Self(plan.actions().map(|(action, rule)| (action, rule.uid.clone())).collect(), plan.extras)
    }
}

/// Ways to send `plan` or a part of it, best first: whole, a taint at a time, and without marks and notes. So a policy
/// against one taint, or against our label, blocks nothing else.
fn options(plan: &Plan) -> Vec<Plan> {
    let mut options = vec![plan.clone()];
    for extras in [Extras::MarksAndNote, Extras::None] {
        for taint in taints(plan) {
            let mut part = Plan { extras, ..plan.clone() };
            part.retain(|other| other.same_as(taint));
            if !options.contains(&part) {
                options.push(part);
            }
        }
    }
    options
}

/// The distinct taints of the rules that the write is for.
fn taints(plan: &Plan) -> Vec<&Taint> {
    let mut taints: Vec<&Taint> = Vec::new();
    for rule in plan.rules() {
        if !taints.iter().any(|taint| taint.same_as(&rule.spec.taint)) {
            taints.push(&rule.spec.taint);
        }
    }
    taints
}
