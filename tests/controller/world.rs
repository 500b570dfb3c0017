//! One scenario's share of a server. Its names are short here, and carry a prefix there.

use std::sync::atomic::{AtomicUsize, Ordering};

use chrono::{TimeDelta, Utc};
use nodegate::{
    cluster::{Access, Api, Clock, Store},
    controller::Options,
    demo::MemoryApi,
    model::{Cluster, Kind, stamp},
};
use serde_json::{Value, json};

pub use crate::support::{gate, tainted};
use crate::{
    support::{self, Json, NODES, RULES, Running, eventually, merged, unelected},
    tap::{SCOPE, Seen, Tap},
};

/// The condition that rules need unless a scenario says otherwise.
pub const AGENT: &str = "Agent";

fn next_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Clone)]
pub struct World {
    pub api: Json,
    /// Sees the controller's requests, not the scenario's.
    pub tap: Tap,
    /// The controllers' clock.
    pub clock: Clock,
    server: kube::Client,
    scope: String,
}

/// A patch that sets an annotation.
pub fn annotated(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

/// A patch that puts a node in another pool than the one that rules select.
pub fn elsewhere() -> Value {
    json!({"metadata": {"labels": {"pool": "other"}}})
}

impl World {
    pub fn on(server: kube::Client) -> Self {
        let (clock, scope) = (Clock::default(), format!("s{}", next_number()));
        Self { api: Json::new(server.clone()), tap: Tap::default(), clock, server, scope }
    }

    /// On a demo API of its own, with clocks that follow tokio's, so that a test may pause it.
    pub fn in_memory() -> (Self, MemoryApi) {
        let clock = Clock::starting_at(Utc::now());
        let server = MemoryApi::with_clock(clock.clone());
        (Self { clock, ..Self::on(server.client()) }, server)
    }

    /// The same nodes and rules, for a controller whose clock is wrong.
    pub fn with_clock_ahead(&self, ahead: TimeDelta) -> Self {
        let clock = self.clock.clone();
        Self { clock: Clock::new(move || clock.now() + ahead), ..self.clone() }
    }

    /// The same nodes and rules, for a second controller.
    pub fn with_own_tap(&self) -> Self {
        Self { tap: Tap::default(), ..self.clone() }
    }

    pub fn controller_api(&self, access: Access) -> Api {
        Api::from_client(self.tap.client(self.server.clone(), &self.scope), access)
    }

    pub fn start(&self) -> Running {
        self.start_with(unelected())
    }

    pub fn start_with(&self, options: Options) -> Running {
        let store = Store::with_clock(Cluster::default(), self.clock.clone());
        Running::start(self.controller_api(Access::ReadWrite), store, &[Kind::Nodes, Kind::Rules], options)
    }

    pub fn name(&self, short: &str) -> String {
        format!("{}-{short}", self.scope)
    }

    pub fn node_path(&self, node: &str) -> String {
        format!("{NODES}/{}", self.name(node))
    }

    pub fn rule_path(&self, rule: &str) -> String {
        format!("{RULES}/{}", self.name(rule))
    }

    pub fn node_object(&self, name: &str, conditions: &[(&str, &str)]) -> Value {
        support::node(&self.name(name), &[(SCOPE, &self.scope), ("pool", &self.scope)], conditions)
    }

    /// A selected node whose [`AGENT`] condition has this status.
    pub async fn add_node(&self, name: &str, status: &str) -> Value {
        self.add_node_with(name, &[(AGENT, status)], json!({})).await
    }

    pub async fn add_node_with(&self, name: &str, conditions: &[(&str, &str)], patch: Value) -> Value {
        self.api.create(NODES, &merged(self.node_object(name, conditions), patch)).await
    }

    /// A continuous rule that needs [`AGENT`] to be True, and has the taint [`gate`].
    pub async fn add_rule(&self, name: &str) -> Value {
        self.add_rule_with(name, json!({})).await
    }

    pub async fn add_rule_with(&self, name: &str, patch: Value) -> Value {
        let own = json!({"metadata": {"name": self.name(name), "labels": {SCOPE: self.scope}}});
        let rule = merged(support::rule(name, &[(AGENT, "True")], &[("pool", &self.scope)]), own);
        self.api.create(RULES, &merged(rule, patch)).await
    }

    pub async fn report(&self, node: &str, status: &str) {
        let now = stamp(self.clock.now());
        let condition = json!({"type": AGENT, "status": status, "lastHeartbeatTime": now, "lastTransitionTime": now});
        let path = format!("{}/status?fieldManager=reporter", self.node_path(node));
        self.api.strategic_patch(&path, &json!({"status": {"conditions": [condition]}})).await;
    }

    pub async fn patch_node(&self, node: &str, patch: Value) {
        self.api.merge_patch(&self.node_path(node), &patch).await;
    }

    pub async fn patch_rule(&self, rule: &str, patch: Value) {
        self.api.merge_patch(&self.rule_path(rule), &patch).await;
    }

    /// Deletes a rule and waits until it is gone.
    pub async fn remove_rule(&self, rule: &str) {
        self.api.delete(&self.rule_path(rule)).await;
        self.await_gone(rule).await;
    }

    pub async fn await_gone(&self, rule: &str) {
        let path = self.rule_path(rule);
        eventually(&format!("{path} to go"), || async { !self.api.exists(&path).await }).await;
    }

    pub async fn node(&self, node: &str) -> Value {
        self.api.get(&self.node_path(node)).await
    }

    /// The short names of the node's readiness taints, sorted and joined by commas.
    pub async fn gates(&self, node: &str) -> String {
        self.api.readiness_taints(&self.name(node)).await.join(",").replace("readiness.k8s.io/", "")
    }

    pub async fn await_gates(&self, node: &str, gates: &str) {
        let what = format!("{} to be held by [{gates}]", self.name(node));
        eventually(&what, || async { self.gates(node).await == gates }).await;
    }

    /// The first status of the rule that `check` accepts.
    pub async fn await_status(&self, rule: &str, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        let path = self.rule_path(rule);
        let status = || async { Some(self.api.get(&path).await["status"].take()).filter(&check) };
        eventually(&format!("the status of {path}: {what}"), status).await
    }

    /// The short names in a list of a status, joined by commas.
    pub fn names(&self, list: &Value) -> String {
        let entries = list.as_array().into_iter().flatten();
        let names: Vec<_> = entries.map(|entry| entry.as_str().or(entry["nodeName"].as_str()).unwrap()).collect();
        names.join(",").replace(&self.name(""), "")
    }

    /// The Events about a node or a rule that have this reason.
    pub async fn events(&self, about: &str, reason: &str) -> Vec<Value> {
        let path = "/apis/events.k8s.io/v1/namespaces/default/events";
        self.api.list(&format!("{path}?fieldSelector=regarding.name%3D{},reason%3D{reason}", self.name(about))).await
    }

    pub async fn await_event(&self, about: &str, reason: &str) -> Value {
        let what = format!("the Event {reason} about {}", self.name(about));
        eventually(&what, || async { self.events(about, reason).await.pop() }).await
    }

    /// Every attempt of the controller to write this node.
    pub fn writes_to(&self, node: &str) -> Vec<Seen> {
        self.tap.seen(|seen| seen.is_write() && seen.path == self.node_path(node))
    }

    /// Those of [`writes_to`](Self::writes_to) that change taints.
    pub fn taint_writes_to(&self, node: &str) -> usize {
        self.writes_to(node).into_iter().filter(Seen::writes_taints).count()
    }

    /// The short names, among these, of the nodes that carry a readiness taint.
    pub async fn held_among(&self, nodes: &[&'static str]) -> Vec<&'static str> {
        let mut held = vec![];
        for node in nodes {
            if !self.gates(node).await.is_empty() {
                held.push(*node);
            }
        }
        held
    }

    /// Returns once the controller has seen all that happened so far and has acted on it, so that a scenario can
    /// tell what it did not do. The proof is the status of a dry run, which waits for node writes to end.
    pub async fn settle(&self) {
        let name = format!("probe-{}", next_number());
        self.add_node_with(&name, &[], json!({"metadata": {"labels": {"pool": name}}})).await;
        let spec = json!({"dryRun": true, "nodeSelector": {"matchLabels": {"pool": name}}});
        self.add_rule_with(&name, json!({"spec": spec})).await;
        self.await_status(&name, "its one node", |status| status["dryRunResults"]["affectedNodes"] == 1).await;
    }
}
