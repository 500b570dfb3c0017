//! Node writes: starting them within bounds, and what follows success or failure.

use std::{sync::Arc, time::Duration};

use chrono::{TimeDelta, Utc};
use tokio::time::Instant;

use super::{Operation, enforcer::Enforcer, events::Event, queue::Lane};
use crate::{
    cluster::{ApiError, Call, backoff, paths},
    gate::{self, Plan},
    model::{Node, Rule, Str, Subject, Time, What, clip, latency},
};

/// This many failures in a row put a node in `failedNodes`.
const FAILURES_REPORTED: u32 = 3;
/// Conflicts are the normal price of sharing a node, and count as failures only past this many in a row.
const CONFLICTS_FORGIVEN: u32 = 8;
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);
/// How long the watch may take to show a write before the node is planned again regardless.
const ECHO_WAIT: TimeDelta = TimeDelta::seconds(30);

/// A node that we are writing, or have failed to write.
#[derive(Default)]
pub struct Attempts {
    phase: Phase,
    failures: u32,
    conflicts: u32,
    /// The server refused the content of the last write, which may be down to one rule.
    refused: bool,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    InFlight,
    /// The server has something newer than this version. Wait for the watch to bring it, but not for ever.
    Superseded(Str, Time),
    BackingOff(Time),
}

impl Attempts {
    /// Whether `node` is known to be out of date.
    pub fn is_blind(&mut self, node: Option<&Node>, now: Time) -> bool {
        match &self.phase {
            Phase::InFlight => return true,
            Phase::Superseded(version, until) if node.is_some_and(|node| node.version == *version) && now < *until => {
                return true;
            }
            Phase::Superseded(..) => self.phase = Phase::Idle,
            Phase::Idle | Phase::BackingOff(_) => {}
        }
        false
    }

    pub fn alarm(&self) -> Option<Time> {
        match self.phase {
            Phase::Superseded(_, at) | Phase::BackingOff(at) => Some(at),
            Phase::Idle | Phase::InFlight => None,
        }
    }
}

pub struct Written {
    node: Arc<Node>,
    plan: Plan,
    took: Duration,
    outcome: Result<(), ApiError>,
}

impl Enforcer {
    pub(super) fn start_writes(&mut self, now: Time) {
        while self.writes.len() < self.options.writes_in_flight.max(1) && self.next_write <= Instant::now() {
            let Some(name) = self.queue.pop() else { break };
            let Some(node) = self.cluster.nodes.get(&name).cloned() else { continue };
            let waiting = |a: &Attempts| matches!(a.phase, Phase::InFlight) || a.alarm().is_some_and(|at| now < at);
            if self.attempts.get(&name).is_some_and(waiting) {
                continue;
            }
            // Planned afresh: the node, the rules and the room under a limit may all have changed in the queue.
            let mut plan = self.books.plan(&node, now);
            self.books.note_plan(&node, &plan);
            if plan.is_empty() {
                continue;
            }
            let attempts = self.attempts.entry(name).or_default();
            attempts.phase = Phase::InFlight;
            if attempts.refused {
                // One taint at a time, in turn, so that a policy against one of them does not block the others.
                let rules: Vec<_> = plan.rules().cloned().collect();
                plan = plan.narrowed_to(&rules[(attempts.failures as usize - 1) % rules.len()].spec.taint);
            }
            self.start_write(node, plan, now);
        }
    }

    fn start_write(&mut self, node: Arc<Node>, plan: Plan, now: Time) {
        for rule in &plan.hold {
            if let Some(book) = self.books.of(rule) {
                book.reserve(&node);
            }
        }
        if let Some(rate) = self.options.writes_per_second.filter(|rate| *rate > 0.0) {
            self.next_write = Instant::now() + Duration::from_secs_f64((1.0 / rate).min(60.0));
        }
        self.store.record(Subject::Node(node.name.clone()), || What::Decision(decision(&plan, &node, now)));
        let call = Call::merge_patch(paths::node(&node.name), &plan.patch(&node, now)).metadata_only();
        let api = self.api.clone();
        self.writes.spawn(async move {
            let started = Instant::now();
            let outcome = api.send(call).await.and_then(|reply| reply.version()).and_then(|version| {
                if version == *node.version {
                    let message =
                        "the server accepted the write and changed nothing; an admission webhook may be undoing it";
                    return Err(ApiError::Refused { code: 422, message: message.into(), retry_after: None });
                }
                Ok(())
            });
            Written { node, plan, took: started.elapsed(), outcome }
        });
    }

    pub(super) fn finish_write(&mut self, Written { node, plan, took, outcome }: Written) {
        let now = Utc::now();
        let attempts = self.attempts.entry(node.name.clone()).or_default();
        match outcome {
            Ok(()) => {
                *attempts =
                    Attempts { phase: Phase::Superseded(node.version.clone(), now + ECHO_WAIT), ..Attempts::default() };
                self.succeeded(&node, &plan, took, now);
            }
            Err(error) if error.is_not_found() || error.is_conflict() && attempts.conflicts < CONFLICTS_FORGIVEN => {
                attempts.conflicts += 1;
                attempts.phase = Phase::Superseded(node.version.clone(), now + TimeDelta::seconds(1));
            }
            Err(error) => {
                attempts.failures += 1;
                attempts.refused = matches!(error.code(), Some(400 | 403 | 422));
                let asked = error.retry_after().or((error.code() == Some(429)).then_some(Duration::from_secs(1)));
                attempts.phase = Phase::BackingOff(now + backoff(attempts.failures, LONGEST_BACKOFF));
                let lasting = attempts.failures >= FAILURES_REPORTED;
                if let Some(pause) = asked {
                    self.next_write = self.next_write.max(Instant::now() + pause);
                }
                self.failed(&node, &plan, &error, lasting, now);
            }
        }
        self.review(&node.name, Lane::Change, now);
    }

    fn succeeded(&mut self, node: &Node, plan: &Plan, took: Duration, now: Time) {
        let observer = &self.options.observer;
        for (rules, operation) in [(&plan.hold, Operation::Add), (&plan.release, Operation::Remove)] {
            for rule in rules {
                observer.taint_changed(rule, node, operation);
                observer.evaluated(rule, node, took);
                self.paperwork.events.push(Event::taint_changed(rule, node, operation, now));
                tracing::info!(node = %node.name, rule = %rule.name, ?operation, "taint changed");
            }
        }
        plan.complete.iter().for_each(|rule| observer.bootstrap_completed(rule, node));
        let took = TimeDelta::from_std(took).unwrap_or_default();
        self.store.record(Subject::Node(node.name.clone()), || What::Write(format!("accepted in {}", latency(took))));
    }

    fn failed(&mut self, node: &Node, plan: &Plan, error: &ApiError, lasting: bool, now: Time) {
        tracing::warn!(node = %node.name, "cannot write the node: {error}");
        self.store
            .record(Subject::Node(node.name.clone()), || What::Failure(format!("write failed, will retry: {error}")));
        let message = Str::from(clip(&error.to_string(), 512));
        let completes_only = plan.complete.iter().filter(|rule| !plan.release.contains(rule));
        let removals = plan.release.iter().chain(completes_only).map(|rule| (rule, Operation::Remove));
        for (rule, operation) in plan.hold.iter().map(|rule| (rule, Operation::Add)).chain(removals) {
            self.options.observer.failed(rule, Some(operation));
            let Some(book) = self.books.of(rule).filter(|_| lasting) else { continue };
            let reason = if operation == Operation::Add { "AddTaintError" } else { "RemoveTaintError" };
            book.changed = true;
            if book.failed.insert(node.name.clone(), (reason.into(), message.clone())).is_none() {
                self.paperwork.events.push(Event::write_failed(rule, node, operation, reason, &message, now));
            }
        }
    }
}

fn decision(plan: &Plan, node: &Node, now: Time) -> String {
    let why_released = |rule: &Rule| match gate::evaluate(rule, node, now) {
        _ if rule.deleting => "the rule is being deleted",
        None => "the node left its selector",
        Some(verdict) if verdict.met => "its conditions are met",
        Some(_) => "the node is exempt",
    };
    let holds =
        plan.hold.iter().map(|rule| format!("hold for {}: {}", rule.name, gate::unmet_conditions(rule, node, now)));
    let releases = plan.release.iter().map(|rule| format!("release from {}: {}", rule.name, why_released(rule)));
    let completions = plan.complete.iter().map(|rule| format!("bootstrap of {} is done", rule.name));
    holds.chain(releases).chain(completions).collect::<Vec<_>>().join("; ")
}
