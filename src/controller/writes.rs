//! Node writes: choosing them, starting them within bounds, and what follows success or failure.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::Instant;

use super::{
    Operation,
    attempts::{WriteFailure, may_have_landed},
    contests::{Contest, main_actions},
    enforcer::Enforcer,
    events::Event,
    queue::Lane,
    reservations::WRITE_TIMEOUT,
};
use crate::{
    cluster::{ApiError, Call, paths, span},
    gate::{self, Action, Basis, Plan},
    model::{CONTESTED, Node, Rule, Str, Subject, Time, What, clip, latency},
};

pub struct Written {
    node: Arc<Node>,
    plan: Plan,
    took: Duration,
    outcome: Result<(), ApiError>,
}

impl Enforcer {
    /// What to write to the node now, if anything. It also sets the node's alarm for what has to wait.
    pub(super) fn next_write_to(&mut self, node: &Node, now: Time) -> Option<Plan> {
        let instant = Instant::now();
        let mut plan = self.rules.plan(node, &self.cluster, now);
        let marks_pause = self.attempts.get(&node.name).and_then(|attempts| attempts.marks_refused_until(instant));
        if marks_pause.is_some() {
            plan.adopt.clear();
            plan.disown.clear();
        }
        self.rules.note_plan(node, &plan);
        let mut retry = earliest(marks_pause, self.hold_back_contested(node, &mut plan, now));
        let mut write = None;
        if plan.actions().next().is_none() {
            if marks_pause.is_none() {
                self.attempts.remove(&node.name);
            }
        } else {
            let chosen = match (self.rules.awaits_finalizer_until(&plan, instant), self.attempts.get(&node.name)) {
                (Some(until), _) => Err(until),
                (None, Some(attempts)) => attempts.choose(plan, instant),
                (None, None) => Ok(plan),
            };
            match chosen {
                Ok(plan) => write = Some(plan),
                Err(until) => retry = earliest(retry, Some(until)),
            }
        }
        self.retries.set(&node.name, retry);
        write
    }

    /// Takes out of `plan` what another writer keeps undoing, until it is time for the next try. Returns that time.
    fn hold_back_contested(&mut self, node: &Node, plan: &mut Plan, now: Time) -> Option<Instant> {
        let instant = Instant::now();
        let contested: Vec<_> = main_actions(plan)
            .filter_map(|(action, rule)| Some((action, rule.clone(), self.contests.of(node, action, rule, instant)?)))
            .collect();
        let mut next_try = None;
        for (action, rule, contest) in contested {
            self.report_contest(node, action, &rule, &contest, now);
            if instant < contest.next_try {
                plan.retain(|taint| !taint.same_as(&rule.spec.taint));
                next_try = earliest(next_try, Some(contest.next_try));
            }
        }
        next_try
    }

    fn report_contest(&mut self, node: &Node, action: Action, rule: &Rule, contest: &Contest, now: Time) {
        let Some(state) = self.rules.of(rule) else { return };
        // The taint is the other writer's by now.
        if rule.deleting {
            state.write_off(&node.name);
        }
        let (operation, undoing) = match action {
            Action::Hold => (Operation::Add, "removing"),
            Action::Release => (Operation::Remove, "putting back"),
            Action::Complete | Action::Adopt | Action::Disown => return,
        };
        // Whoever removes a node's last taint leaves no trace in managedFields.
        let writer = node.taints_writer().map_or("another writer", |name| clip(name, 128));
        let message = Str::from(format!("{writer} keeps {undoing} the taint {}", rule.spec.taint));
        let is_known = state.failed.insert(node.name.clone(), (CONTESTED.into(), message.clone())).is_some();
        state.changed |= !is_known;
        if contest.is_new() && !is_known {
            tracing::warn!(node = %node.name, rule = %rule.name, "{message}");
            self.store.record(Subject::Node(node.name.clone()), || What::Failure(message.to_string()));
            self.options.observer.failed(rule, Some(operation));
            self.events.push(Event::contested(rule, node, operation, &message, now));
        }
    }

    pub(super) fn start_writes(&mut self, now: Time) {
        let instant = Instant::now();
        while self.writes.len() < self.options.writes_in_flight.max(1) && self.next_write <= instant {
            let Some(name) = self.queue.pop() else { break };
            let Some(node) = self.cluster.nodes.get(&name).cloned() else { continue };
            if self.attempts.get(&name).is_some_and(|attempts| attempts.awaits_watch(&node, instant)) {
                continue;
            }
            // Planned afresh: the node, the rules and the room under a limit may all have changed in the queue.
            if let Some(plan) = self.next_write_to(&node, now) {
                self.start_write(node, plan, now);
            }
        }
    }

    fn start_write(&mut self, node: Arc<Node>, plan: Plan, now: Time) {
        self.attempts.entry(node.name.clone()).or_default().begin();
        for rule in &plan.hold {
            if let Some(state) = self.rules.of(rule) {
                state.reserve(&node);
            }
        }
        if let Some(rate) = self.options.writes_per_second.filter(|rate| *rate > 0.0) {
            self.next_write = Instant::now() + Duration::from_secs_f64((1.0 / rate).min(60.0));
        }
        if !plan.is_empty() {
            self.store.record(Subject::Node(node.name.clone()), || What::Decision(decision(&plan, &node, now)));
        }
        let call = Call::merge_patch(paths::node(&node.name), &plan.patch(&node, now))
            .query("timeout", &format!("{}s", WRITE_TIMEOUT.as_secs()))
            .deadline(WRITE_TIMEOUT)
            .metadata_only();
        let api = self.api.clone();
        let write = async move {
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
        };
        self.writes.push(write.boxed());
    }

    /// `snapshot_time` is the time of the cluster that we last took.
    pub(super) fn finish_write(&mut self, Written { node, plan, took, outcome }: Written, snapshot_time: Time) {
        for rule in &plan.hold {
            let Some(state) = self.rules.of(rule) else { continue };
            match &outcome {
                Err(error) if may_have_landed(error) => {}
                Err(error) if !error.is_conflict() && !error.is_not_found() => state.reservations.refused(&node.name),
                _ => state.reservations.superseded(&node.name),
            }
        }
        let attempts = self.attempts.entry(node.name.clone()).or_default();
        match outcome {
            Ok(()) => {
                attempts.succeeded(&node, &plan, Instant::now());
                self.succeeded(&node, &plan, took);
            }
            Err(error) => {
                let failure = attempts.failed(&node, &plan, &error, Instant::now());
                if let Some(pause) =
                    error.retry_after().or((error.code() == Some(429)).then_some(Duration::from_secs(1)))
                {
                    self.next_write = self.next_write.max(Instant::now() + pause);
                }
                if failure != WriteFailure::Overtaken {
                    self.failed(&node, &plan, &error, failure);
                }
            }
        }
        self.review(&node.name, Lane::Change, snapshot_time);
    }

    fn succeeded(&mut self, node: &Node, plan: &Plan, took: Duration) {
        let (observer, now, instant) = (&self.options.observer, self.store.now(), Instant::now());
        for (action, rule) in plan.actions() {
            let operation = match action {
                Action::Hold => Operation::Add,
                Action::Release => Operation::Remove,
                Action::Complete => {
                    observer.bootstrap_completed(rule, node);
                    continue;
                }
                Action::Adopt | Action::Disown => continue,
            };
            observer.taint_changed(rule, node, operation);
            observer.evaluated(rule, node, took);
            let unmet = if operation == Operation::Add { rule.first_unmet(node) } else { None };
            let (condition, reason, detail) = unmet
                .as_ref()
                .map_or((None, None, None), |it| (Some(&*it.condition), Some(&*it.reason), Some(&*it.message)));
            tracing::info!(node = %node.name, rule = %rule.name, ?operation, condition, reason, detail, "taint changed");
            // One Event has said that this goes on and on.
            if self.contests.of(node, action, rule, instant).is_none() {
                self.events.push(Event::taint_changed(rule, node, operation, unmet, now));
            }
        }
        self.contests.record(node, plan, instant);
        if !plan.is_empty() {
            let accepted = || What::Write(format!("accepted in {}", latency(span(took))));
            self.store.record(Subject::Node(node.name.clone()), accepted);
        }
    }

    fn failed(&mut self, node: &Node, plan: &Plan, error: &ApiError, failure: WriteFailure) {
        tracing::warn!(node = %node.name, "cannot write the node: {error}");
        self.store
            .record(Subject::Node(node.name.clone()), || What::Failure(format!("write failed, will retry: {error}")));
        let message = Str::from(clip(&error.to_string(), 512));
        for (action, rule) in main_actions(plan) {
            let (operation, reason) = match action {
                Action::Hold => (Operation::Add, "AddTaintError"),
                Action::Release | Action::Complete => (Operation::Remove, "RemoveTaintError"),
                Action::Adopt | Action::Disown => continue,
            };
            self.options.observer.failed(rule, Some(operation));
            if let (Some(state), WriteFailure::Lasting) = (self.rules.of(rule), failure) {
                state.changed = true;
                if state.failed.insert(node.name.clone(), (reason.into(), message.clone())).is_none() {
                    self.events.push(Event::write_failed(rule, node, operation, reason, &message, self.store.now()));
                }
            }
        }
    }
}

fn earliest(a: Option<Instant>, b: Option<Instant>) -> Option<Instant> {
    a.into_iter().chain(b).min()
}

fn decision(plan: &Plan, node: &Node, now: Time) -> String {
    let why_released = |rule: &Rule| match gate::evaluate_by(Basis::Observation, rule, node, now) {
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
