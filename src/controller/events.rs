//! Kubernetes Events, held back until the taints are done.

use std::collections::VecDeque;

use serde_json::{Value, json};

use super::Operation;
use crate::model::{Node, RULE_API_VERSION, RULE_KIND, Rule, Str, Time, clip, micro_stamp};

/// Events about cluster-scoped objects live in the default namespace.
pub const EVENTS: &str = "/apis/events.k8s.io/v1/namespaces/default/events";
/// Past this many waiting Events, the oldest ordinary ones are dropped.
const BACKLOG: usize = 20_000;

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
    pub at: Time,
}

impl Event {
    fn on_node(node: &Node, reason: &'static str, action: &'static str, note: String, at: Time) -> Self {
        let (name, uid) = (node.name.clone(), node.uid.clone());
        Self { about_rule: false, name, uid, warning: false, reason, action, note: note.into(), at }
    }

    pub fn taint_changed(rule: &Rule, node: &Node, operation: Operation, at: Time) -> Self {
        let (reason, verb) =
            if operation == Operation::Add { ("TaintAdded", "added") } else { ("TaintRemoved", "removed") };
        Self::on_node(
            node,
            reason,
            action(operation),
            format!("Rule {} {verb} the taint {}", rule.name, rule.spec.taint),
            at,
        )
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

    pub fn rule_warning(rule: &Rule, reason: &'static str, note: &str, at: Time) -> Self {
        let (name, uid) = (rule.name.clone(), rule.uid.clone());
        Self { about_rule: true, name, uid, warning: true, reason, action: "Enforce", note: note.into(), at }
    }

    pub fn body(&self) -> Value {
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
#[derive(Default)]
pub struct Backlog {
    warnings: VecDeque<Event>,
    others: VecDeque<Event>,
}

impl Backlog {
    pub fn push(&mut self, event: Event) {
        if self.warnings.len() + self.others.len() >= BACKLOG && self.others.pop_front().is_none() {
            self.warnings.pop_front();
        }
        if event.warning { &mut self.warnings } else { &mut self.others }.push_back(event);
    }

    pub fn pop(&mut self) -> Option<Event> {
        self.warnings.pop_front().or_else(|| self.others.pop_front())
    }

    pub fn oldest(&self) -> Option<Time> {
        self.warnings.front().into_iter().chain(self.others.front()).map(|event| event.at).min()
    }
}
