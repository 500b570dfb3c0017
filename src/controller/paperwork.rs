//! Everything but taints: finalizers at once, status and Events when the taints are done.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use foldhash::HashMap;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::Instant};

use super::{
    Observer,
    attempts::{FAILURES_REPORTED, LONGEST_BACKOFF},
    books::{Book, Books},
    events::{Backlog, EVENTS, Event},
    status,
};
use crate::{
    cluster::{Api, ApiError, Call, Store, backoff, paths},
    model::*,
};

const EVENTS_IN_FLIGHT: usize = 4;

pub struct Paperwork {
    api: Api,
    store: Store,
    observer: Arc<dyn Observer>,
    pub events: Backlog,
    /// By rule uid.
    files: HashMap<Str, File>,
    rule_writes: JoinSet<Filed>,
    event_writes: JoinSet<(Event, Result<(), ApiError>)>,
    events_resume: Instant,
    last_busy: Instant,
}

/// The state of our writes to one rule.
struct File {
    writing: Option<Errand>,
    /// The version that our last write replaced. The next one waits for the watch to bring a newer one.
    replaced: Option<Str>,
    retry_at: Instant,
    failures: u32,
    /// Since when the status may have been out of date.
    outdated: Option<Instant>,
    status_not_before: Instant,
    /// The stored status knows all that we knew at this time.
    recorded: Option<Instant>,
    deleting_since: Option<Instant>,
    size_budget: usize,
    /// Warnings already given, so that each is given once.
    warned: Vec<(&'static str, String)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Errand {
    Finalizer,
    Status,
}

struct Filed {
    rule: Arc<Rule>,
    started: Instant,
    /// Whether the rule has a new version.
    outcome: Result<bool, ApiError>,
}

/// What the enforcer is doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Writing nodes.
    Busy,
    Idle,
    /// About to stop, so nothing should wait.
    Leaving,
}

/// How long paperwork waits. A status costs the server time in proportion to the fleet, so bigger fleets wait longer.
#[derive(Clone, Copy, Default)]
struct Patience {
    /// For a lull in node writes.
    lull: Duration,
    /// At most, under steady churn.
    longest: Duration,
}

impl Patience {
    fn for_fleet(nodes: usize) -> Self {
        let nodes = nodes as u64;
        Self {
            lull: Duration::from_millis((100 + nodes / 2).min(2000)),
            longest: Duration::from_millis((2000 + 8 * nodes).min(30_000)),
        }
    }
}

impl Paperwork {
    pub fn new(api: Api, store: Store, observer: Arc<dyn Observer>) -> Self {
        Self {
            api,
            store,
            observer,
            events: Backlog::default(),
            files: HashMap::default(),
            rule_writes: JoinSet::new(),
            event_writes: JoinSet::new(),
            events_resume: Instant::now(),
            last_busy: Instant::now(),
        }
    }

    pub fn abandon(&mut self) {
        (self.rule_writes, self.event_writes) = (JoinSet::new(), JoinSet::new());
        self.files.values_mut().for_each(|file| (file.writing, file.replaced) = (None, None));
    }

    /// Starts what is due, and returns when to call again, at the latest `wake`.
    pub fn advance(&mut self, books: &mut Books, cluster: &Cluster, pace: Pace, mut wake: Instant) -> Instant {
        let now = Instant::now();
        if pace == Pace::Busy {
            self.last_busy = now;
        }
        let patience =
            if pace == Pace::Leaving { Patience::default() } else { Patience::for_fleet(cluster.nodes.len()) };
        let lull_at = self.last_busy + patience.lull;
        let mut due = |at: Instant| {
            wake = if at > now { wake.min(at) } else { wake };
            at <= now
        };

        self.files.retain(|uid, _| books.iter().any(|book| book.rule.uid == *uid));
        for book in books.iter_mut() {
            let file = self.files.entry(book.rule.uid.clone()).or_insert_with(|| File::new(now));
            if std::mem::take(&mut book.changed) {
                file.outdated.get_or_insert(now);
            }
            if book.rule.deleting {
                file.deleting_since.get_or_insert(now);
            }
        }
        let mut statuses = Vec::new();
        for book in books.iter() {
            let Some(file) = self.files.get(&book.rule.uid) else { continue };
            let ready = file.is_free(&book.rule) && due(file.retry_at);
            let status_at = file.outdated.map(|since| lull_at.max(since + patience.lull).min(since + patience.longest));
            let status_at = status_at.map(|at| if pace == Pace::Leaving { at } else { at.max(file.status_not_before) });
            self.warn(book);
            match finalizers(book).filter(|_| !self.awaits_heir(&book.rule, books)) {
                Some(finalizers) if ready => self.write_finalizers(&book.rule, finalizers),
                _ if ready && status_at.is_some_and(&mut due) => statuses.push((status_at, book.rule.clone())),
                _ => {}
            }
        }
        statuses.sort_by_key(|(at, _)| *at);
        for (_, rule) in statuses {
            // One at a time: each is the most costly request that we make.
            let occupied = self.files.values().any(|file| file.writing == Some(Errand::Status));
            if let Some(book) = books.of(&rule).filter(|_| !occupied) {
                self.write_status(book, cluster);
            }
        }

        if let Some(oldest) = self.events.oldest().filter(|_| due(self.events_resume)) {
            let waited = (Utc::now() - oldest).to_std().unwrap_or_default();
            let overdue = due(now + patience.longest.saturating_sub(waited));
            let width = if due(lull_at) { EVENTS_IN_FLIGHT } else { usize::from(overdue) };
            self.write_events(width);
        }
        wake
    }

    /// Nothing is waiting or under way.
    pub fn is_done(&self) -> bool {
        self.rule_writes.is_empty()
            && self.event_writes.is_empty()
            && self.events.oldest().is_none()
            && self.files.values().all(|file| file.outdated.is_none())
    }

    /// Waits for a write to end. Safe to cancel.
    pub async fn finish_one(&mut self) {
        tokio::select! {
            Some(Ok(filed)) = self.rule_writes.join_next() => self.finish_rule_write(filed),
            Some(Ok((event, outcome))) = self.event_writes.join_next() => self.finish_event(event, outcome),
            else => std::future::pending().await,
        }
    }

    /// A rule that goes leaves a shared taint to the other rule, whose status is then all that remembers it.
    fn awaits_heir(&self, rule: &Rule, books: &Books) -> bool {
        let Some(since) = self.files.get(&rule.uid).and_then(|file| file.deleting_since) else { return false };
        let is_heir = |other: &&Book| other.rule.is_enforcing() && other.rule.spec.taint.same_as(&rule.spec.taint);
        let mut files = books.iter().filter(is_heir).filter_map(|heir| self.files.get(&heir.rule.uid));
        files.any(|file| file.recorded < Some(since) && file.failures < FAILURES_REPORTED)
    }

    fn warn(&mut self, book: &Book) {
        let rule = &book.rule;
        let Some(file) = self.files.get_mut(&rule.uid) else { return };
        let defect = rule.defect.iter().map(|defect| ("InvalidRule", defect.to_string()));
        let brakes = rule.brakes.malformed.iter().map(|(key, cause)| {
            ("MalformedBrake", format!("{key}: {cause}; the rule adds no taint until this is mended"))
        });
        let spared = if rule.has_finalizer() { book.spared.len() } else { 0 };
        self.observer.spared(rule, spared);
        let tripped = rule.brakes.max_held.filter(|_| spared > 0).map(|limit| {
            ("MaxHeldReached", format!("{MAX_HELD} of {limit} is reached, so further failing nodes are not tainted"))
        });
        let warnings: Vec<_> = defect.chain(brakes).chain(tripped).collect();
        for (reason, note) in warnings.iter().filter(|warning| !file.warned.contains(warning)) {
            tracing::warn!(rule = %rule.name, "{note}");
            self.store.record(Subject::Rule(rule.name.clone()), || What::Failure(note.clone()));
            self.events.push(Event::rule_warning(rule, reason, note, Utc::now()));
            if *reason != "MaxHeldReached" {
                self.observer.failed(rule, None);
            }
        }
        file.warned = warnings;
    }

    fn write_finalizers(&mut self, rule: &Arc<Rule>, finalizers: Vec<Str>) {
        let patch = json!({"metadata": {"resourceVersion": rule.version, "finalizers": finalizers}});
        self.write_rule(rule, Errand::Finalizer, Call::merge_patch(paths::rule(&rule.name), &patch));
    }

    fn write_status(&mut self, book: &Book, cluster: &Cluster) {
        #[derive(Serialize)]
        struct Update {
            #[serde(flatten)]
            head: Value,
            status: RuleStatus,
        }
        let rule = &book.rule;
        let Some(file) = self.files.get_mut(&rule.uid) else { return };
        file.outdated = None;
        let status = status::build(book, cluster, file.size_budget, Utc::now());
        if status.digest() == rule.record.digest {
            file.recorded = Some(Instant::now());
            return;
        }
        // The status subresource ignores the rest of the object, and a PUT costs the server less than a patch.
        let metadata = json!({"name": rule.name, "uid": rule.uid, "resourceVersion": rule.version});
        let head = json!({"apiVersion": RULE_API_VERSION, "kind": RULE_KIND, "metadata": metadata, "spec": rule.spec});
        let call = Call::replace(paths::rule(&rule.name) + "/status", &Update { head, status });
        self.write_rule(rule, Errand::Status, call.deadline(Duration::from_secs(60)));
    }

    fn write_rule(&mut self, rule: &Arc<Rule>, errand: Errand, call: Call) {
        let Some(file) = self.files.get_mut(&rule.uid) else { return };
        file.writing = Some(errand);
        let (api, rule) = (self.api.clone(), rule.clone());
        self.rule_writes.spawn(async move {
            let started = Instant::now();
            let version = api.send(call.metadata_only()).await.and_then(|reply| reply.version());
            Filed { started, outcome: version.map(|version| version != *rule.version), rule }
        });
    }

    fn finish_rule_write(&mut self, Filed { rule, started, outcome }: Filed) {
        let Some(file) = self.files.get_mut(&rule.uid) else { return };
        let (errand, now) = (file.writing.take(), Instant::now());
        if errand == Some(Errand::Status) {
            // Leaves the server free for most of the time, however big the status is.
            file.status_not_before = now + ((now - started) * 4).min(Duration::from_secs(30));
            match outcome {
                Ok(_) => file.recorded = Some(started),
                Err(_) => _ = file.outdated.get_or_insert(now),
            }
        }
        match outcome {
            Ok(changed) => {
                file.failures = 0;
                file.replaced = changed.then(|| rule.version.clone());
                file.retry_at = if changed { now } else { now + Duration::from_secs(1) };
            }
            Err(error) => {
                let overtaken = error.is_conflict() || error.is_not_found();
                file.failures += u32::from(!overtaken);
                file.retry_at =
                    now + backoff(file.failures.max(1), LONGEST_BACKOFF).max(error.retry_after().unwrap_or_default());
                if error.code() == Some(413) || error.to_string().contains("too large") {
                    file.size_budget /= 2;
                }
                if !overtaken {
                    let what = if errand == Some(Errand::Status) { "status" } else { "finalizer" };
                    let text = format!("cannot write the rule's {what}, will retry: {error}");
                    tracing::warn!(rule = %rule.name, "{text}");
                    if file.failures == FAILURES_REPORTED {
                        self.events.push(Event::rule_warning(&rule, "RuleWriteError", &text, Utc::now()));
                    }
                    self.store.record(Subject::Rule(rule.name.clone()), || What::Failure(text));
                }
            }
        }
    }

    fn write_events(&mut self, width: usize) {
        while self.event_writes.len() < width {
            let Some(event) = self.events.pop() else { break };
            let api = self.api.clone();
            self.event_writes.spawn(async move {
                let outcome = api.send(Call::create(EVENTS, &event.body()).metadata_only()).await;
                (event, outcome.map(drop))
            });
        }
    }

    fn finish_event(&mut self, event: Event, outcome: Result<(), ApiError>) {
        let Err(error) = outcome else { return };
        tracing::warn!("cannot record an Event: {error}");
        self.events_resume = Instant::now() + error.retry_after().unwrap_or(Duration::from_secs(1));
        if error.code().is_none_or(|code| code == 429 || code >= 500) {
            self.events.push(event);
        }
    }
}

impl File {
    fn new(now: Instant) -> Self {
        Self {
            writing: None,
            replaced: None,
            retry_at: now,
            failures: 0,
            outdated: None,
            status_not_before: now,
            recorded: None,
            deleting_since: None,
            size_budget: status::SIZE_BUDGET,
            warned: vec![],
        }
    }

    fn is_free(&self, rule: &Rule) -> bool {
        self.writing.is_none() && self.replaced.as_ref() != Some(&rule.version)
    }
}

/// The rule's finalizers as they should be, if that is not how they are.
fn finalizers(book: &Book) -> Option<Vec<Str>> {
    let rule = &book.rule;
    let others = rule.finalizers.iter().filter(|name| **name != FINALIZER).cloned();
    match (rule.deleting, rule.has_finalizer()) {
        (false, false) => Some(others.chain([FINALIZER.into()]).collect()),
        (true, true) if book.is_clear() => Some(others.collect()),
        _ => None,
    }
}
