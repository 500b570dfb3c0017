//! Node writes: starting them within bounds, and what follows success or failure.

use std::{sync::Arc, time::Duration};

use chrono::{TimeDelta, Utc};
use tokio::time::Instant;

use super::{Operation, attempts::Setback, enforcer::Enforcer, events::Event, queue::Lane};
use crate::{
    cluster::{ApiError, Call, paths},
    gate::{self, Plan},
    model::{Node, Rule, Str, Subject, Time, What, clip, latency},
};

pub struct Written {
    node: Arc<Node>,
    plan: Plan,
    took: Duration,
    outcome: Result<(), ApiError>,
}

impl Enforcer {
    pub(super) fn start_writes(&mut self, now: Time) {
        let instant = Instant::now();
        while self.writes.len() < self.options.writes_in_flight.max(1) && self.next_write <= instant {
            let Some(name) = self.queue.pop() else { break };
            let Some(node) = self.cluster.nodes.get(&name).cloned() else { continue };
            if self.attempts.get(&name).is_some_and(|attempts| attempts.is_blind(Some(&node), instant)) {
                continue;
            }
            // Planned afresh: the node, the rules and the room under a limit may all have changed in the queue.
            let plan = self.books.plan(&node, now);
            self.books.note_plan(&node, &plan);
            if plan.is_empty() {
                continue;
            }
            let retry = self.attempts.get(&name).and_then(|attempts| attempts.backs_off_until(&plan, instant));
            match retry.or_else(|| self.books.awaits_finalizer_until(&plan, instant)) {
                Some(at) => self.retries.set(&name, Some(at)),
                None => {
                    let plan = self.attempts.entry(name).or_default().begin(plan);
                    self.start_write(node, plan, now);
                }
            }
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
                attempts.succeeded(&node, &plan, Instant::now());
                self.succeeded(&node, &plan, took, now);
            }
            Err(error) => {
                let setback = attempts.failed(&node, &plan, &error, Instant::now());
                if let Some(pause) =
                    error.retry_after().or((error.code() == Some(429)).then_some(Duration::from_secs(1)))
                {
                    self.next_write = self.next_write.max(Instant::now() + pause);
                }
                if setback != Setback::Overtaken {
                    self.failed(&node, &plan, &error, setback == Setback::LastingFailure, now);
                }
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
        let completes_only =
            plan.complete.iter().filter(|rule| !plan.release.iter().any(|other| other.name == rule.name));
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
