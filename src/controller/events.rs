//! Kubernetes Events, held back until the taints are done.

use std::{collections::VecDeque, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Operation, pacing::Schedule};
use crate::{
    cluster::{Api, ApiError, Call},
    model::{CONTESTED, Node, RULE_API_VERSION, RULE_KIND, Reading, Rule, Str, Time, clip, micro_stamp},
};

/// Events about cluster-scoped objects live in the default namespace.
const EVENTS: &str = "/apis/events.k8s.io/v1/namespaces/default/events";
/// Past this many waiting Events, the oldest ordinary ones are dropped.
const BACKLOG: usize = 20_000;
const IN_FLIGHT: usize = 4;

#[derive(Clone)]
pub struct Event {
    about_rule: bool,
    name: Str,
    uid: Str,
    warning: bool,
    reason: &'static str,
    action: &'static str,
    /// Shared: a storm repeats the same few notes.
    note: Str,
    at: Time,
}

impl Event {
    fn on_node(node: &Node, reason: &'static str, action: &'static str, note: String, at: Time) -> Self {
        let (name, uid) = (node.name.clone(), node.uid.clone());
        Self { about_rule: false, name, uid, warning: false, reason, action, note: note.into(), at }
    }

    pub fn taint_changed(rule: &Rule, node: &Node, operation: Operation, unmet: Option<Reading>, at: Time) -> Self {
        let (reason, verb) = match operation {
            Operation::Add => ("TaintAdded", "added"),
            Operation::Remove => ("TaintRemoved", "removed"),
        };
        // Recovery overwrites the condition, and this is then all that says why.
        let because = unmet.map(|reading| format!(", as {reading}")).unwrap_or_default();
        let note = format!("Rule {} {verb} the taint {}{because}", rule.name, rule.spec.taint);
        Self::on_node(node, reason, action(operation), note, at)
    }

    pub fn adopted(rule: &Rule, node: &Node, at: Time) -> Self {
        Self::on_node(
            node,
            "TaintAdopted",
            "AdoptTaint",
            format!("Rule {} now manages the taint {}", rule.name, rule.spec.taint),
            at,
        )
    }

    pub fn write_failed(
        rule: &Rule,
        node: &Node,
        operation: Operation,
        reason: &'static str,
        cause: &str,
        at: Time,
    ) -> Self {
        let note = format!("Rule {} cannot write the node and keeps trying: {cause}", rule.name);
        Self { warning: true, ..Self::on_node(node, reason, action(operation), note, at) }
    }

    pub fn contested(rule: &Rule, node: &Node, operation: Operation, cause: &str, at: Time) -> Self {
        let note = format!("Rule {} writes this node less and less often, because {cause}", rule.name);
        Self { warning: true, ..Self::on_node(node, CONTESTED, action(operation), note, at) }
    }

    pub fn rule_warning(rule: &Rule, reason: &'static str, note: &str, at: Time) -> Self {
        let (name, uid) = (rule.name.clone(), rule.uid.clone());
        Self { about_rule: true, name, uid, warning: true, reason, action: "Enforce", note: note.into(), at }
    }

    fn body(&self) -> Value {
        let (api_version, kind) = if self.about_rule { (RULE_API_VERSION, RULE_KIND) } else { ("v1", "Node") };
        let name = format!("{}.{:016x}", clip(&self.name, 230).trim_end_matches(['.', '-']), fastrand::u64(..));
        json!({
            "apiVersion": "events.k8s.io/v1", "kind": "Event",
            "metadata": {"name": name, "namespace": "default"},
            "regarding": {"apiVersion": api_version, "kind": kind, "name": self.name, "uid": self.uid},
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason, "action": self.action, "note": clip(&self.note, 1024),
            "eventTime": micro_stamp(self.at),
            "reportingController": "node-readiness-controller", "reportingInstance": "nodegate",
        })
    }
}

fn action(operation: Operation) -> &'static str {
    match operation {
        Operation::Add => "AddTaint",
        Operation::Remove => "RemoveTaint",
    }
}

/// Warnings go first.
pub struct EventWriter {
    api: Api,
    /// Each with the time that it began to wait.
    warnings: VecDeque<(Instant, Event)>,
    others: VecDeque<(Instant, Event)>,
    writes: FuturesUnordered<BoxFuture<'static, (Event, Result<(), ApiError>)>>,
    not_before: Instant,
}

impl EventWriter {
    pub fn new(api: Api) -> Self {
        let writes = FuturesUnordered::new();
        Self { api, warnings: VecDeque::new(), others: VecDeque::new(), writes, not_before: Instant::now() }
    }

    pub fn push(&mut self, event: Event) {
        if self.warnings.len() + self.others.len() >= BACKLOG && self.others.pop_front().is_none() {
            self.warnings.pop_front();
        }
        if event.warning { &mut self.warnings } else { &mut self.others }.push_back((Instant::now(), event));
    }

    pub fn extend(&mut self, events: impl IntoIterator<Item = Event>) {
        for event in events {
            self.push(event);
        }
    }

    /// Starts the writes that are due: several in a lull, and one at a time when the oldest has waited too long.
    pub fn advance(&mut self, schedule: &mut Schedule) {
        let Some(oldest) = self.oldest() else { return };
        if !schedule.is_due(self.not_before) {
            return;
        }
        let is_overdue = schedule.is_due(oldest + schedule.longest);
        let width = if schedule.is_due(schedule.lull_at) { IN_FLIGHT } else { usize::from(is_overdue) };
        while self.writes.len() < width {
            let Some((_, event)) = self.warnings.pop_front().or_else(|| self.others.pop_front()) else { break };
            let api = self.api.clone();
            let write = async move {
                let outcome = api.send(Call::create(EVENTS, &event.body()).metadata_only()).await;
                (event, outcome.map(drop))
            };
            self.writes.push(write.boxed());
        }
    }

    /// Waits for a write to end. Safe to cancel.
    pub async fn finish_one(&mut self) {
        let Some((event, outcome)) = self.writes.next().await else { return std::future::pending().await };
        let Err(error) = outcome else { return };
        tracing::warn!("cannot record an Event: {error}");
        self.not_before = Instant::now() + error.retry_after().unwrap_or(Duration::from_secs(1));
        if error.code().is_none_or(|code| code == 429 || code >= 500) {
            self.push(event);
        }
    }

    pub fn abandon(&mut self) {
        self.writes.clear();
    }

    /// Nothing is waiting or under way.
    pub fn is_done(&self) -> bool {
        self.writes.is_empty() && self.oldest().is_none()
    }

    fn oldest(&self) -> Option<Instant> {
        self.warnings.front().into_iter().chain(self.others.front()).map(|(since, _)| *since).min()
    }
}
