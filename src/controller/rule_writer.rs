//! Writes to rules: finalizers at once, and statuses when the taints are done.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Observer,
    attempts::{FAILURES_REPORTED, LONGEST_BACKOFF},
    events::Event,
    pacing::Schedule,
    rule_state::{RuleState, RuleStates},
    status,
};
use crate::{
    cluster::{Api, ApiError, Call, Store, backoff, paths},
    model::{Cluster, FINALIZER, MAX_HELD, RULE_API_VERSION, RULE_KIND, Rule, RuleStatus, Str, Subject, Time, What},
};

pub struct RuleWriter {
    api: Api,
    store: Store,
    observer: Arc<dyn Observer>,
    /// By rule uid.
    progress: HashMap<Str, Progress>,
    writes: FuturesUnordered<BoxFuture<'static, Written>>,
}

/// Where our writes to one rule stand.
struct Progress {
    writing: Option<Part>,
    /// The version that our last write replaced. The next one waits for the watch to bring a newer one.
    replaced: Option<Str>,
    /// The latest version whose status we wrote or checked. Any other may hold a status that landed late.
    checked: Str,
    retry_at: Instant,
    failures: u32,
    /// Since when the status may have been out of date.
    outdated: Option<Instant>,
    status_not_before: Instant,
    size_budget: usize,
    /// Warnings already given, so that each is given once.
    warned: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Part {
    Finalizer,
    Status,
}

struct Written {
    rule: Arc<Rule>,
    part: Part,
    started: Instant,
    /// The rule's version afterwards.
    outcome: Result<String, ApiError>,
}

impl RuleWriter {
    pub fn new(api: Api, store: Store, observer: Arc<dyn Observer>) -> Self {
        Self { api, store, observer, progress: HashMap::default(), writes: FuturesUnordered::new() }
    }

    pub fn abandon(&mut self) {
        self.writes.clear();
        for progress in self.progress.values_mut() {
            progress.writing = None;
            progress.replaced = None;
        }
    }

    /// Starts the writes that are due, and returns new warnings about the rules.
    pub fn advance(
        &mut self,
        rules: &mut RuleStates,
        cluster: &Cluster,
        schedule: &mut Schedule,
        now: Time,
    ) -> Vec<Event> {
        self.progress.retain(|uid, _| rules.iter().any(|state| state.rule.uid == *uid));
        let (mut statuses, mut warnings) = (Vec::new(), Vec::new());
        for state in rules.iter_mut() {
            let rule = state.rule.clone();
            let progress = self.progress.entry(rule.uid.clone()).or_insert_with(|| Progress::new(schedule.now));
            let is_free = progress.writing.is_none() && progress.replaced.as_ref() != Some(&rule.version);
            if std::mem::take(&mut state.changed) || is_free && progress.checked != rule.version {
                progress.outdated.get_or_insert(schedule.now);
            }
            if is_free && schedule.is_due(progress.retry_at) {
                if let Some(finalizers) = finalizers(state) {
                    let patch = json!({"metadata": {"resourceVersion": rule.version, "finalizers": finalizers}});
                    self.write(&rule, Part::Finalizer, Call::merge_patch(paths::rule(&rule.name), &patch));
                } else if let Some(at) = progress.status_due(schedule).filter(|at| schedule.is_due(*at)) {
                    statuses.push((at, rule));
                }
            }
            warnings.extend(self.new_warnings(state, now));
        }
        statuses.sort_by_key(|(at, _)| *at);
        for (_, rule) in statuses {
            // One at a time: each is the most costly request that we make.
            if self.progress.values().any(|progress| progress.writing == Some(Part::Status)) {
                break;
            }
            if let Some(state) = rules.of(&rule) {
                self.write_status(state, cluster, now);
            }
        }
        warnings
    }

    /// Nothing is waiting or under way.
    pub fn is_done(&self) -> bool {
        self.writes.is_empty() && self.progress.values().all(|progress| progress.outdated.is_none())
    }

    /// Waits for a write to end, and returns the warning that it calls for. Safe to cancel.
    pub async fn finish_one(&mut self) -> Option<Event> {
        match self.writes.next().await {
            Some(written) => self.finish(written),
            None => std::future::pending().await,
        }
    }

    fn new_warnings(&mut self, state: &RuleState, now: Time) -> Vec<Event> {
        let rule = &state.rule;
        let Some(progress) = self.progress.get_mut(&rule.uid) else { return vec![] };
        let mut warnings: Vec<_> = rule.defect.iter().map(|defect| ("InvalidRule", defect.to_string())).collect();
        for brake in &rule.brakes.malformed {
            warnings.push(("MalformedBrake", format!("{brake}; the rule adds no taint until this is mended")));
        }
        let spared = state.spared_by_limit();
        self.observer.spared(rule, spared);
        if let (Some(limit), 1..) = (rule.brakes.max_held, spared) {
            let note = format!("{MAX_HELD} of {limit} is reached, so further failing nodes are not tainted");
            warnings.push(("MaxHeldReached", note));
        }
        let mut events = Vec::new();
        for (reason, note) in warnings.iter().filter(|warning| !progress.warned.contains(warning)) {
            tracing::warn!(rule = %rule.name, "{note}");
            self.store.record(Subject::Rule(rule.name.clone()), || What::Failure(note.clone()));
            events.push(Event::rule_warning(rule, reason, note, now));
            if *reason != "MaxHeldReached" {
                self.observer.failed(rule, None);
            }
        }
        progress.warned = warnings;
        events
    }

    fn write_status(&mut self, state: &RuleState, cluster: &Cluster, now: Time) {
        #[derive(Serialize)]
        struct Update {
            #[serde(flatten)]
            head: Value,
            status: RuleStatus,
        }
        let rule = &state.rule;
        let Some(progress) = self.progress.get_mut(&rule.uid) else { return };
        progress.outdated = None;
        progress.checked = rule.version.clone();
        let status = status::build(state, cluster, progress.size_budget, now);
        if status.digest() == rule.record.digest {
            return;
        }
        // The status subresource ignores the rest of the object, and a PUT costs the server less than a patch.
        let metadata = json!({"name": rule.name, "uid": rule.uid, "resourceVersion": rule.version});
        let head = json!({"apiVersion": RULE_API_VERSION, "kind": RULE_KIND, "metadata": metadata, "spec": rule.spec});
        let call = Call::replace(paths::rule(&rule.name) + "/status", &Update { head, status });
        self.write(rule, Part::Status, call.deadline(Duration::from_secs(60)));
    }

    fn write(&mut self, rule: &Arc<Rule>, part: Part, call: Call) {
        let Some(progress) = self.progress.get_mut(&rule.uid) else { return };
        progress.writing = Some(part);
        let (api, rule) = (self.api.clone(), rule.clone());
        let write = async move {
            let started = Instant::now();
            let outcome = api.send(call.metadata_only()).await.and_then(|reply| reply.version());
            Written { rule, part, started, outcome }
        };
        self.writes.push(write.boxed());
    }

    fn finish(&mut self, Written { rule, part, started, outcome }: Written) -> Option<Event> {
        let (progress, now) = (self.progress.get_mut(&rule.uid)?, Instant::now());
        progress.writing = None;
        if part == Part::Status {
            // Leaves the server free for most of the time, however big the status is.
            progress.status_not_before = now + ((now - started) * 4).min(Duration::from_secs(30));
            match &outcome {
                Ok(version) => progress.checked = Str::unique(version),
                Err(_) => _ = progress.outdated.get_or_insert(now),
            }
        }
        let error = match outcome {
            Ok(version) => {
                let changed = version != *rule.version;
                progress.failures = 0;
                progress.replaced = changed.then(|| rule.version.clone());
                progress.retry_at = if changed { now } else { now + Duration::from_secs(1) };
                return None;
            }
            Err(error) => error,
        };
        let overtaken = error.is_conflict() || error.is_not_found();
        progress.failures += u32::from(!overtaken);
        let pause = backoff(progress.failures.max(1), LONGEST_BACKOFF);
        progress.retry_at = now + pause.max(error.retry_after().unwrap_or_default());
        if overtaken {
            return None;
        }
        if error.code() == Some(413) || error.to_string().contains("too large") {
            progress.size_budget /= 2;
        }
        let text = format!("cannot write the rule's {part}, will retry: {error}");
        tracing::warn!(rule = %rule.name, "{text}");
        self.store.record(Subject::Rule(rule.name.clone()), || What::Failure(text.clone()));
        (progress.failures == FAILURES_REPORTED)
            .then(|| Event::rule_warning(&rule, "RuleWriteError", &text, self.store.now()))
    }
}

impl Progress {
    fn new(now: Instant) -> Self {
        Self {
            writing: None,
            replaced: None,
            checked: Str::default(),
            retry_at: now,
            failures: 0,
            outdated: None,
            status_not_before: now,
            size_budget: status::SIZE_BUDGET,
            warned: vec![],
        }
    }

    /// `None` while the status is up to date.
    fn status_due(&self, schedule: &Schedule) -> Option<Instant> {
        let since = self.outdated?;
        let at = schedule.lull_at.max(since + schedule.lull).min(since + schedule.longest);
        Some(if schedule.is_leaving { at } else { at.max(self.status_not_before) })
    }
}

/// The rule's finalizers as they should be, if that is not how they are.
fn finalizers(state: &RuleState) -> Option<Vec<Str>> {
    let rule = &state.rule;
    let others = rule.finalizers.iter().filter(|name| **name != FINALIZER).cloned();
    match (rule.deleting, rule.has_finalizer()) {
        (false, false) => Some(others.chain([FINALIZER.into()]).collect()),
        (true, true) if state.is_clear() => Some(others.collect()),
        _ => None,
    }
}
