//! Where our writes to one node stand: under way, awaited in the watch, or failing.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    cluster::{ApiError, backoff},
    gate::Plan,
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

#[derive(Default)]
pub struct Attempts {
    phase: Phase,
    failures: u32,
    conflicts: u32,
    retry_at: Option<Instant>,
    /// Once the server has refused a write's content, taints go one at a time, so that a policy against one of
    /// them does not block the others. These were refused on their own.
    refused: Option<Vec<Taint>>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    InFlight,
    /// The server has something newer than this version. Wait for the watch to bring it, but not for ever.
    Superseded(Str, Instant),
}

/// What a write that did not succeed amounts to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Setback {
    /// Somebody else changed or deleted the node first.
    Overtaken,
    Failure,
    LastingFailure,
}

impl Attempts {
    /// Whether `node` is known to be out of date.
    pub fn is_blind(&self, node: Option<&Node>, now: Instant) -> bool {
        match &self.phase {
            Phase::Idle => false,
            Phase::InFlight => true,
            Phase::Superseded(version, until) => node.is_some_and(|node| node.version == *version) && now < *until,
        }
    }

    /// When to stop waiting for the watch.
    pub fn blind_until(&self) -> Option<Instant> {
        match self.phase {
            Phase::Superseded(_, until) => Some(until),
            Phase::Idle | Phase::InFlight => None,
        }
    }

    /// Until when no part of `plan` may be tried.
    pub fn backs_off_until(&self, plan: &Plan, now: Instant) -> Option<Instant> {
        self.retry_at.filter(|at| now < *at && self.untried(plan).is_none())
    }

    /// Marks a write as under way, and returns the part of `plan` to send.
    pub fn begin(&mut self, plan: Plan) -> Plan {
        self.phase = Phase::InFlight;
        let in_turn = || taints(&plan).cycle().nth(self.failures as usize % taints(&plan).count().max(1));
        match self.refused.as_ref().and_then(|_| self.untried(&plan).or_else(in_turn)).cloned() {
            Some(taint) => plan.narrowed_to(&taint),
            None => plan,
        }
    }

    pub fn succeeded(&mut self, node: &Node, plan: &Plan, now: Instant) {
        let others_still_fail = self.untried(plan).is_some() && self.refused.iter().flatten().next().is_some();
        if !others_still_fail {
            *self = Self::default();
        }
        self.conflicts = 0;
        self.phase = Phase::Superseded(node.version.clone(), now + ECHO_WAIT);
    }

    pub fn failed(&mut self, node: &Node, plan: &Plan, error: &ApiError, now: Instant) -> Setback {
        if error.is_not_found() || error.is_conflict() && self.conflicts < CONFLICTS_FORGIVEN {
            self.conflicts = self.conflicts.saturating_add(1);
            self.phase = Phase::Superseded(node.version.clone(), now + DOUBT_WAIT);
            return Setback::Overtaken;
        }
        self.failures += 1;
        let retry_at = now + backoff(self.failures, LONGEST_BACKOFF);
        self.retry_at = Some(retry_at);
        self.phase = match error.code() {
            None | Some(500..) => Phase::Superseded(node.version.clone(), retry_at.min(now + DOUBT_WAIT)),
            Some(_) => Phase::Idle,
        };
        if matches!(error.code(), Some(400 | 403 | 422)) {
            let alone = taints(plan).next().filter(|first| taints(plan).all(|taint| taint.same_as(first)));
            let refused = self.refused.get_or_insert_default();
            refused.extend(alone.filter(|taint| !refused.iter().any(|known| known.same_as(taint))).cloned());
        } else {
            self.refused = None;
        }
        if self.failures < FAILURES_REPORTED { Setback::Failure } else { Setback::LastingFailure }
    }

    /// After a refusal, a taint of `plan` that has not been refused on its own.
    fn untried<'a>(&self, plan: &'a Plan) -> Option<&'a Taint> {
        let refused = self.refused.as_ref()?;
        taints(plan).find(|taint| !refused.iter().any(|known| known.same_as(taint)))
    }
}

fn taints(plan: &Plan) -> impl Iterator<Item = &Taint> + Clone {
    plan.rules().map(|rule| &rule.spec.taint)
}
