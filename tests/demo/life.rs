//! The living fleet in memory, under the real controller, on a clock that skips the waiting.

use std::time::Duration;

use nodegate::{
    cluster::{Access, Api, Store},
    demo::{self, Fleet},
    model::{Cluster, Key, Kind, Node, NodeState},
};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    scene::{INTENDED, findings},
    support::{Json, NODES, RULES, Running, unelected},
};

/// Those that the demo has objects of.
pub const KINDS: &[Kind] = &[Kind::Nodes, Kind::Rules, Kind::Leases, Kind::Pods, Kind::DaemonSets, Kind::Budgets];

struct Demo {
    api: Json,
    store: Store,
    _running: (Running, DropGuard),
}

impl Demo {
    async fn start(nodes: usize) -> Self {
        let stop = CancellationToken::new();
        let client = demo::start(Fleet { nodes, ..Fleet::default() }, stop.clone()).unwrap();
        let (api, store) = (Api::from_client(client.clone(), Access::ReadWrite), Store::default());
        let controller = Running::start(api, store.clone(), KINDS, unelected());
        store.until(|cluster| cluster.is_live(KINDS)).await;
        Self { api: Json::new(client), store, _running: (controller, stop.drop_guard()) }
    }

    async fn within(&self, seconds: u64, what: &str, holds: impl FnMut(&Cluster) -> bool) -> Cluster {
        let wait = tokio::time::timeout(Duration::from_secs(seconds), self.store.until(holds));
        wait.await.unwrap_or_else(|_| panic!("not within {seconds} s: {what}"))
    }
}

pub fn held_by(cluster: &Cluster, rule: &str) -> Vec<String> {
    let held = cluster.nodes.values().filter(|node| cluster.rules.get(rule).is_some_and(|rule| rule.holds(node)));
    held.map(|node| node.name.to_string()).collect()
}

/// Each DaemonSet has one pod on each node that it wants, and its status says so.
pub fn check_daemons(cluster: &Cluster) -> Result<(), String> {
    for set in cluster.tables.daemon_sets.values() {
        let wants = |node: &Node| set.shape.admits(node) && !node.taints.iter().any(|t| set.shape.is_barred_by(t));
        let desired = cluster.nodes.values().filter(|node| wants(node)).count();
        let pods: Vec<_> = cluster.pods.iter().filter(|pod| set.owns(pod)).collect();
        let counted = (desired, desired, pods.iter().filter(|pod| pod.ready).count());
        let claimed = (pods.len(), set.desired as usize, set.ready as usize);
        if counted != claimed {
            return Err(format!("{}: {counted:?} is not {claimed:?}", set.key));
        }
    }
    Ok(())
}

fn ready(cluster: &Cluster, namespace: &str, prefix: &str) -> usize {
    cluster.pods.named(namespace, prefix).filter(|pod| pod.is_live() && pod.ready).count()
}

#[tokio::test(start_paused = true)]
async fn something_happens_every_few_seconds_and_the_size_stays_level() {
    let demo = Demo::start(20).await;
    let opening = demo.store.snapshot();
    let taints = |cluster: &Cluster| -> Vec<_> {
        cluster.nodes.values().map(|node| (node.name.clone(), node.taints.len())).collect()
    };
    let (mut last, end) = (opening.clone(), Instant::now() + Duration::from_secs(240));
    while Instant::now() < end {
        sleep(Duration::from_secs(3)).await;
        let now = demo.store.snapshot();
        assert_ne!(taints(&now), taints(&last), "nothing happened, {:?} before the end", end - Instant::now());
        assert!(now.nodes.len().abs_diff(20) <= 1, "{} nodes", now.nodes.len());
        assert!(now.pods.len().abs_diff(opening.pods.len()) <= 20, "{} pods", now.pods.len());
        for finding in findings(&now, chrono::Utc::now()) {
            assert!(INTENDED.contains(&(finding.kind().name(), finding.rule.as_deref())), "{finding:?}");
        }
        last = now;
    }
    for rule in ["gpu-driver", "image-cache"] {
        let stuck = held_by(&opening, rule).into_iter().filter(|name| !name.starts_with("batch")).collect::<Vec<_>>();
        assert!(!stuck.is_empty() && stuck.iter().all(|name| held_by(&last, rule).contains(name)), "{rule}");
    }
    assert!(last.pods.unscheduled().all(|pod| pod.key.name.starts_with("trainer-")));
    demo.within(20, "DaemonSets in place", |cluster| check_daemons(cluster).is_ok()).await;
}

#[tokio::test(start_paused = true)]
async fn a_node_joins_tainted_passes_its_gates_and_gets_pods() {
    let demo = Demo::start(60).await;
    let opening = demo.store.snapshot();
    let newcomer = |cluster: &Cluster| cluster.nodes.keys().find(|name| !opening.nodes.contains_key(*name)).cloned();
    let joined = demo.within(3, "a join", |cluster| newcomer(cluster).is_some()).await;
    let name = newcomer(&joined).unwrap();
    assert_eq!(joined.nodes[&name].taints.iter().filter(|taint| taint.is_readiness()).count(), 3);

    let only_slowest =
        |cluster: &Cluster| matches!(&cluster.nodes[&name].taints[..], [t] if t.key.ends_with("image-cache"));
    demo.within(8, "the quick gates to pass", only_slowest).await;
    let released = demo.within(12, "its release", |cluster| cluster.nodes[&name].taints.is_empty()).await;
    assert_eq!(released.nodes[&name].annotations.iter().len(), 2);
    let has_tenant =
        |cluster: &Cluster| cluster.pods.on_node(&name).iter().any(|p| p.ready && !p.workload().is_daemon_set());
    demo.within(20, "an ordinary pod on it", has_tenant).await;
}

#[tokio::test(start_paused = true)]
async fn the_network_agent_recovers_and_crashes_again() {
    let demo = Demo::start(20).await;
    let state = |cluster: &Cluster| {
        let is_new = |name: &String| cluster.nodes[name.as_str()].labels.get("image").is_some_and(|v| v == "v42");
        let crashing =
            cluster.pods.iter().filter(|pod| pod.waiting().is_some_and(|reason| reason == "CrashLoopBackOff"));
        (held_by(cluster, "cni").into_iter().filter(is_new).count(), crashing.count())
    };
    assert_eq!(state(&demo.store.snapshot()), (2, 2));
    demo.within(60, "recovery", |cluster| state(cluster) == (0, 0)).await;
    demo.within(120, "the next crash", |cluster| state(cluster) == (2, 2)).await;
}

#[tokio::test(start_paused = true)]
async fn enforcing_the_dry_run_evicts_pods_and_they_are_replaced() {
    let demo = Demo::start(60).await;
    let opening = demo.store.snapshot();
    let worker = opening.pods.named("platform", "queue-worker-").find(|pod| {
        let node = &opening.nodes[pod.node.as_ref().unwrap()];
        node.software.kernel_version.starts_with("5.")
    });
    let worker = &worker.unwrap().key;
    demo.api.merge_patch(&format!("{RULES}/security-agent"), &json!({"spec": {"dryRun": false}})).await;

    demo.within(2, "checkout below its budget", |cluster| ready(cluster, "shop", "checkout-") < 2).await;
    let settled = demo.within(10, "replacements", |cluster| {
        let stranded = cluster.pods.unscheduled().any(|pod| pod.key.name.starts_with("postgres-"));
        stranded
            && ready(cluster, "shop", "checkout-") == 3
            && cluster.pods.get(&Key::new("data", "migrate-orders")).is_none()
    });
    assert!(settled.await.pods.get(worker).unwrap().is_live(), "it tolerates the taint for 20 s");
    sleep(Duration::from_secs(1)).await;
    let budget = demo.api.get("/apis/policy/v1/namespaces/data/poddisruptionbudgets/postgres").await;
    assert_eq!((&budget["status"]["currentHealthy"], &budget["status"]["disruptionsAllowed"]), (&json!(2), &json!(0)));

    demo.within(25, "the late eviction", |cluster| cluster.pods.get(worker).is_none()).await;
    let mended =
        demo.within(40, "the database back on its node", |cluster| ready(cluster, "data", "postgres-") == 3).await;
    assert!(mended.pods.get(&Key::new("data", "migrate-orders")).is_none(), "nothing replaces a bare pod");
}

#[tokio::test(start_paused = true)]
async fn a_toleration_ends_the_deadlock_but_a_cordon_is_respected() {
    let demo = Demo::start(20).await;
    let held = held_by(&demo.store.snapshot(), "gpu-driver");
    assert_eq!((held.len(), demo.store.snapshot().pods.unscheduled().len()), (2, 2));
    demo.api.merge_patch(&format!("{NODES}/{}", held[0]), &json!({"spec": {"unschedulable": true}})).await;
    let fix = json!({"spec": {"template": {"spec": {"tolerations": [{"operator": "Exists"}]}}}});
    demo.api.merge_patch("/apis/apps/v1/namespaces/ml/daemonsets/gpu-reporter", &fix).await;

    demo.within(15, "the release", |cluster| held_by(cluster, "gpu-driver").is_empty()).await;
    sleep(Duration::from_secs(3)).await;
    assert_eq!(ready(&demo.store.snapshot(), "ml", "trainer-"), 2);
    demo.api.merge_patch(&format!("{NODES}/{}", held[0]), &json!({"spec": {"unschedulable": null}})).await;
    demo.within(3, "the last trainer", |cluster| ready(cluster, "ml", "trainer-") == 3).await;
}

#[tokio::test(start_paused = true)]
async fn nodes_do_not_join_with_the_taint_of_a_deleted_rule() {
    let demo = Demo::start(20).await;
    demo.api.delete(&format!("{RULES}/image-cache")).await;
    sleep(Duration::from_secs(12)).await;
    let cluster = demo.store.snapshot();
    assert!(!cluster.nodes.values().flat_map(|node| &node.taints).any(|taint| taint.key.ends_with("image-cache")));
}

#[tokio::test(start_paused = true)]
async fn restarting_the_storage_driver_releases_its_node_and_the_hung_node_stays_so() {
    let demo = Demo::start(20).await;
    let stuck = findings(&demo.store.snapshot(), chrono::Utc::now())
        .into_iter()
        .find(|it| it.kind().name() == "startup-taint")
        .unwrap();
    demo.api.delete(&format!("/api/v1/namespaces/data/pods/{}", stuck.pods[0].name)).await;
    demo.within(10, "the release", |cluster| cluster.state_of(&cluster.nodes[&stuck.nodes[0]]) == NodeState::Open)
        .await;
    sleep(Duration::from_secs(45)).await;
    assert_eq!(demo.store.snapshot().nodes.values().filter(|node| !node.is_ready()).count(), 1);
}
