//! One look at the cluster, and the writes that follow from it.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use futures::{StreamExt, stream};
use http::Method;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    cluster::{Api, Call, Store, paths},
    demo::{api::collection_of, mark::Marking},
    model::{Cluster, Key, Pod, Str},
};

const WRITES_IN_FLIGHT: usize = 16;
/// The longest wait for the watch to show our own writes. A pod that was deleted at once never shows.
const ECHO: Duration = Duration::from_secs(3);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// When each wait ends, by its node and what it is for.
pub type Waits = HashMap<(Str, Str), Instant>;

pub struct Turn {
    /// With the pods that this turn has placed.
    pub cluster: Cluster,
    pub marking: Marking,
    /// Each with the pod that it places, if any.
    writes: Vec<(Call, Option<Placed>)>,
    earlier_waits: Waits,
    waits: Waits,
    revisit: HashSet<Str>,
}

struct Placed {
    key: Key,
    bound: bool,
}

impl Turn {
    pub fn new(cluster: Cluster, marking: Marking, earlier_waits: Waits) -> Self {
        Self { cluster, marking, writes: vec![], earlier_waits, waits: Waits::default(), revisit: HashSet::default() }
    }

    /// Whether this has been asked in every turn for as long as `span` was when it was first asked.
    pub fn has_waited(&mut self, node: &Str, what: &str, span: Duration) -> bool {
        let (key, now) = ((node.clone(), Str::unique(what)), Instant::now());
        let end = self.earlier_waits.get(&key).copied().or_else(|| now.checked_add(span));
        self.waits.extend(end.map(|end| (key, end)));
        self.revisit(node);
        end.is_some_and(|end| end <= now)
    }

    /// Has the next turn look at the node again, which also repeats a write that failed.
    pub fn revisit(&mut self, node: &Str) {
        self.revisit.insert(node.clone());
    }

    pub fn write(&mut self, call: Call) {
        self.writes.push((call, None));
    }

    pub fn create(&mut self, mut manifest: Value, manager: &str) {
        self.marking.mark(&mut manifest);
        self.write(Call::create(collection_of(&manifest), &manifest).query("fieldManager", manager));
    }

    /// Sets some of a node's conditions, or some fields of them.
    pub fn report(&mut self, node: &str, manager: &str, conditions: Vec<Value>) {
        let (path, patch) = (paths::node(node) + "/status", json!({"status": {"conditions": conditions}}));
        let call = Call::with_body(Method::PATCH, path, "application/strategic-merge-patch+json", &patch);
        self.write(call.query("fieldManager", manager).metadata_only());
    }

    pub fn set_status(&mut self, path: &str, status: &Value) {
        self.write(Call::merge_patch(format!("{path}/status"), &json!({"status": status})));
    }

    pub fn delete_pod(&mut self, pod: &Pod, grace_seconds: u32) {
        let path = paths::pod(&pod.key.namespace, &pod.key.name);
        self.write(Call::delete(path, &json!({"gracePeriodSeconds": grace_seconds})));
    }

    /// Creates a pod on the node that `choose` picks for it, or else Pending.
    pub fn create_pod(&mut self, mut manifest: Value, choose: impl FnOnce(&Cluster, &Pod) -> Option<Str>) {
        self.marking.mark(&mut manifest);
        let Ok(mut pod) = serde_json::from_value::<Pod>(manifest.clone()) else { return };
        pod.node = choose(&self.cluster, &pod);
        if let Some(node) = &pod.node {
            manifest["spec"]["nodeName"] = node.as_str().into();
        }
        self.place(Call::create(collection_of(&manifest), &manifest), pod);
    }

    pub fn bind(&mut self, pod: &Pod, node: Str) {
        let binding = json!({
            "apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod.key.name}, "target": {"name": node},
        });
        let call = Call::create(paths::pod(&pod.key.namespace, &pod.key.name) + "/binding", &binding);
        self.place(call, Pod { node: Some(node), ..pod.clone() });
    }

    fn place(&mut self, call: Call, pod: Pod) {
        self.writes.push((call, Some(Placed { key: pod.key.clone(), bound: pod.node.is_some() })));
        self.cluster.pods.insert(pod);
    }

    /// Sends the writes. Returns the waits under way, and the nodes that the next turn must look at.
    pub async fn finish(self, api: &Api, store: &Store) -> (Waits, HashSet<Str>) {
        let sends = self.writes.into_iter().map(|(call, placed)| async { api.send(call).await.map(|_| placed) });
        let mut answers = stream::iter(sends.collect::<Vec<_>>()).buffered(WRITES_IN_FLIGHT);
        let (mut unseen, mut failed) = (Vec::new(), false);
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(placed) => unseen.extend(placed),
                // Somebody else got there first.
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => {
                    tracing::debug!("the demo's fleet cannot write: {error}");
                    failed = true;
                }
            }
        }
        // A turn that did not see the pods of the last one would make them again.
        let echo = store.until(|cluster| {
            let shows =
                |placed: &Placed| cluster.pods.get(&placed.key).is_some_and(|pod| pod.node.is_some() || !placed.bound);
            while unseen.pop_if(|placed| shows(placed)).is_some() {}
            unseen.is_empty()
        });
        _ = tokio::time::timeout(ECHO, echo).await;
        if failed {
            tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
        }
        (self.waits, self.revisit)
    }
}
