//! What a preview says of Jobs and budgets, against what their controllers then do.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{
    scene::container,
    support::{self, ControlPlane, Json, NODES, Options, PODS, eventually, merged, node, tainted},
};

const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

/// The test plays the scheduler and the kubelets. The rule holds `bad`.
struct World {
    plane: ControlPlane,
    api: Json,
    rule: Value,
}

impl World {
    async fn start() -> Self {
        let plane = ControlPlane::with(Options { controllers: true, ..Options::default() }).await;
        let api = plane.json();
        api.add_node(&node("bad", &[], &[("Agent", "False")])).await;
        api.add_node(&node("good", &[], &[("Agent", "True")])).await;
        let rule = support::rule("agent", &[("Agent", "True")], &[]);
        Self { plane, api, rule: merged(rule, json!({"spec": {"taint": {"effect": "NoExecute"}}})) }
    }

    async fn pods_of(&self, app: &str) -> Vec<Value> {
        self.api.list(&format!("{PODS}?labelSelector=app%3D{app}")).await
    }

    /// Waits for as many new pods as there are nodes here, and starts one on each.
    async fn start_pods(&self, app: &str, nodes: &[&str], ready: &str) {
        let waiting = eventually("the pods to be made", || async {
            let pods = self.pods_of(app).await.into_iter().filter(|pod| pod["spec"]["nodeName"].is_null());
            Some(Vec::from_iter(pods)).filter(|pods| pods.len() == nodes.len())
        });
        for (pod, node) in waiting.await.iter().zip(nodes) {
            let name = pod["metadata"]["name"].as_str().unwrap();
            let binding = json!({"metadata": {"name": name}, "target": {"name": node}});
            self.api.create(&format!("{PODS}/{name}/binding"), &binding).await;
            self.report(pod, "Running", ready).await;
        }
    }

    async fn report(&self, pod: &Value, phase: &str, ready: &str) {
        let status = json!({"status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}});
        let name = pod["metadata"]["name"].as_str().unwrap();
        self.api.strategic_patch(&format!("{PODS}/{name}/status"), &status).await;
    }

    async fn preview(&self) -> Value {
        let (folder, kubeconfig) = (self.plane.folder(), self.plane.kubeconfig());
        std::fs::write(folder.join("rule.json"), self.rule.to_string()).unwrap();
        let mut command = support::command(folder);
        command.current_dir(folder).args(["preview", "-f", "rule.json", "-o", "json"]).env("KUBECONFIG", kubeconfig);
        support::finish(&mut command).await.json()["total"].take()
    }

    /// Taints the node, and stops each pod that is then evicted.
    async fn evict(&self) {
        self.api.merge_patch(&format!("{NODES}/bad"), &tainted([self.rule["spec"]["taint"].clone()])).await;
        let evicted = eventually("the evictions", || async {
            let pods = self.api.list(&format!("{PODS}?fieldSelector=spec.nodeName%3Dbad")).await;
            pods.iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_string()).then_some(pods)
        });
        for pod in evicted.await {
            self.report(&pod, "Failed", "False").await;
        }
    }
}

fn template(app: &str) -> Value {
    json!({"metadata": {"labels": {"app": app}}, "spec": container(json!({}))})
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_jobs_that_fail_are_those_previewed() {
    let world = &World::start().await;
    let on_disruption =
        |action| json!({"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    let jobs = [
        ("no-retry", json!({"backoffLimit": 0}), ["bad", "good", "good"]),
        ("one-retry", json!({"backoffLimit": 1}), ["bad", "good", "good"]),
        ("one-retry-two-lost", json!({"backoffLimit": 1}), ["bad", "bad", "good"]),
        ("ignores", json!({"backoffLimit": 0, "podFailurePolicy": on_disruption("Ignore")}), ["bad", "bad", "good"]),
        ("gives-up", json!({"podFailurePolicy": on_disruption("FailJob")}), ["bad", "good", "good"]),
    ];
    for (name, patch, nodes) in &jobs {
        let template = merged(template(name), json!({"spec": {"restartPolicy": "Never"}}));
        let spec = merged(json!({"parallelism": 3, "completions": 3, "template": template}), patch.clone());
        world.api.create(JOBS, &json!({"metadata": {"name": name}, "spec": spec})).await;
        world.start_pods(name, nodes, "True").await;
    }
    let preview = world.preview().await;
    let previewed: BTreeSet<_> = (preview["failedJobs"].as_array().unwrap().iter())
        .map(|failed| (failed["job"].as_str().unwrap().to_owned(), failed["alsoStopped"].as_array().unwrap().len()))
        .collect();

    world.evict().await;
    let mut failed = BTreeSet::new();
    for (name, _, nodes) in &jobs {
        let survivors = nodes.iter().filter(|node| **node == "good").count();
        let has_failed = eventually("the Job to stop its pods or to make another", || async {
            let pods = world.pods_of(name).await;
            let live: Vec<_> = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect();
            (live.is_empty() || live.len() > survivors).then_some(live.is_empty())
        });
        failed.extend(has_failed.await.then(|| (format!("default/{name}"), survivors)));
    }
    assert_eq!(previewed, failed);
    assert_eq!(failed.len(), 3);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_budget_counts_replicas_and_not_the_surge_of_a_rollout() {
    let world = &World::start().await;
    let apps = [("one-lost", ["bad", "good", "good"]), ("two-lost", ["bad", "bad", "good"])];
    let status = async |app: &str| world.api.get(&format!("{BUDGETS}/{app}")).await["status"].take();
    for (app, nodes) in apps {
        let (metadata, selector) = (json!({"name": app}), json!({"matchLabels": {"app": app}}));
        let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
        let spec = json!({"replicas": 3, "selector": selector, "strategy": strategy, "template": template(app)});
        world.api.create(DEPLOYMENTS, &json!({"metadata": metadata, "spec": spec})).await;
        world.start_pods(app, &nodes, "True").await;
        let restart = json!({"spec": {"template": {"metadata": {"annotations": {"restarted": "yes"}}}}});
        world.api.merge_patch(&format!("{DEPLOYMENTS}/{app}"), &restart).await;
        world.start_pods(app, &["good"], "False").await;
        let budget = json!({"metadata": metadata, "spec": {"selector": selector, "maxUnavailable": 1}});
        world.api.create(BUDGETS, &budget).await;
        eventually("the budget to be counted", || async { status(app).await["currentHealthy"] == 3 }).await;
    }
    let previewed = world.preview().await["breachedBudgets"].take();

    world.evict().await;
    let mut breached = Vec::new();
    for (app, nodes) in apps {
        let left = nodes.iter().filter(|node| **node == "good").count();
        let after = eventually("the budget to see the evictions", || async {
            Some(status(app).await).filter(|status| status["currentHealthy"] == left)
        });
        let needs = after.await["desiredHealthy"].as_u64().unwrap();
        breached.extend((needs > left as u64).then(|| format!("default/{app}")));
    }
    assert_eq!((&previewed, breached.len()), (&json!(breached), 1));
}
