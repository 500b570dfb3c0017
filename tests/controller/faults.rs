//! Faults that take a real process, a real network or a real server.
//!
//! Each has a server of its own, since the binary sees every node and rule.

use std::{
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use futures::future::join_all;
use nodegate::{
    cluster::{Access, Api, Prompts, Store, Target, Watches},
    model::{Cause, Kind, MARK_PREFIX},
};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::process::Child;

use crate::{
    lease::lease_path,
    support::{self, ControlPlane, Json, NODES, Proxy, eventually, signal, taint_keys},
    world::{World, elsewhere},
};

/// `nodegate controller`, which is killed when dropped.
fn spawn(plane: &ControlPlane, kubeconfig: &Path, flags: &[&str]) -> Child {
    let mut command = support::command(plane.folder());
    command.args(["controller", "--health-probe-bind-address=0"]).args(flags).env("KUBECONFIG", kubeconfig);
    command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("start the controller")
}

#[tokio::test]
async fn a_restore_of_etcd_is_noticed() {
    let plane = crate::control_plane().await;
    let w = World::on(plane.client());
    w.add_rule("cni").await;
    w.add_node("a", "False").await;
    plane.back_up_etcd().await;
    let _controller = spawn(&plane, &plane.kubeconfig(), &[]);
    for status in ["False", "True"].repeat(150) {
        w.report("a", status).await;
    }
    w.remove_rule("cni").await;
    let version =
        async || w.api.get(NODES).await["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap();
    let before = version().await;
    plane.restore_etcd().await;
    assert!(version().await + 200 < before);
    w.await_gates("a", "cni").await;
    w.report("a", "True").await;
    w.await_gates("a", "").await;
}

#[tokio::test]
async fn a_node_cannot_write_a_mark() {
    let plane = ControlPlane::start().await;
    plane.json().add_node(&support::node("n", &[], &[])).await;
    let kubelet = Json::new(support::client_for(plane.identity("system:node:n", &["system:nodes"])).await);
    let labelled = |key: &str| json!({"metadata": {"labels": {key: "cni.NoSchedule"}}});
    for path in [format!("{NODES}/n"), format!("{NODES}/n/status")] {
        kubelet.merge_patch(&path, &labelled("example.com/own")).await;
        let refusal = kubelet.try_merge_patch(&path, &labelled(&format!("{MARK_PREFIX}uid"))).await.unwrap_err();
        assert_eq!(refusal.code, 403, "{path}");
    }
}

#[tokio::test]
async fn kill_9_in_mid_storm() {
    let plane = &crate::control_plane().await;
    let w = World::on(plane.client());
    let names: Vec<_> = (0..60).map(|number| format!("n{number:02}")).collect();
    join_all(names.iter().map(|name| w.add_node(name, "False"))).await;
    let held = async || {
        let is_held = |node: &&Value| taint_keys(node).iter().any(|key| key == "readiness.k8s.io/storm");
        let nodes = w.api.list(NODES).await;
        let held = nodes.iter().filter(is_held).map(|node| node["metadata"]["name"].clone());
        w.names(&held.collect()).split_terminator(',').map(String::from).collect::<Vec<_>>()
    };
    w.add_rule("storm").await;
    // The limit on the rate makes the storm last.
    let mut first = spawn(plane, &plane.kubeconfig(), &["--leader-elect=false", "--kube-api-qps=5"]);
    eventually("the storm to start", || async { held().await.len() >= 3 }).await;
    first.kill().await.unwrap();
    let held_at_death = held().await;
    assert!(held_at_death.len() < names.len(), "the storm was over before the kill");

    let (leaver, cured, untouched) = (&held_at_death[0], &held_at_death[1], &held_at_death[2]);
    w.patch_node(leaver, elsewhere()).await;
    w.report(cured, "True").await;
    let before = w.node(untouched).await;
    let _second = spawn(plane, &plane.kubeconfig(), &["--leader-elect=false"]);
    let expected: Vec<_> = names.iter().filter(|name| ![leaver, cured].contains(name)).cloned().collect();
    eventually("every sick node, and no other, to be held", || async { held().await == expected }).await;
    assert_eq!(w.node(untouched).await, before);
    w.remove_rule("storm").await;
    assert!(held().await.is_empty());
}

/// A stopped process stands for a sleeping laptop. The other clock of a real sleep has a unit test in the Lease.
#[tokio::test]
async fn a_leader_that_wakes_finds_another_and_writes_nothing() {
    let plane = &crate::control_plane().await;
    let w = World::on(plane.client());
    let lease = async || w.api.get(&lease_path("kube-system")).await["spec"].take();
    w.add_rule("nap").await;
    w.add_node("sick", "False").await;
    w.add_node("well", "True").await;
    let sleeper = spawn(plane, &plane.kubeconfig(), &[]);
    w.await_gates("sick", "nap").await;
    let first_holder = lease().await["holderIdentity"].take();
    let mut standby = spawn(plane, &plane.kubeconfig(), &[]);
    signal(&sleeper, Signal::STOP);

    // On waking it first hears of a node that its stale rule would taint.
    w.report("well", "False").await;
    w.patch_rule("nap", json!({"spec": {"dryRun": true}})).await;
    w.await_status("nap", "the standby's work", |status| status["dryRunResults"]["taintsToAdd"] == 1).await;
    let taken = lease().await;
    assert_ne!(taken["holderIdentity"], first_holder);
    signal(&sleeper, Signal::CONT);
    let mut renewals = vec![];
    while renewals.len() < 3 {
        let renewed = || async { Some(lease().await).filter(|lease| renewals.last() != Some(lease)) };
        let lease = eventually("a renewal", renewed).await;
        assert_eq!(lease["holderIdentity"], taken["holderIdentity"]);
        renewals.push(lease);
    }
    assert_eq!(w.gates("well").await, "");

    signal(&standby, Signal::TERM);
    assert!(standby.wait().await.unwrap().success());
    w.remove_rule("nap").await;
    assert_eq!((w.gates("sick").await, &lease().await["holderIdentity"]), ("".into(), &first_holder));
}

#[tokio::test]
async fn a_silent_connection_is_noticed_and_replaced() {
    let plane = &crate::control_plane().await;
    let w = World::on(plane.client());
    let proxy = Proxy::start(plane).await;
    let mut config =
        Target { kubeconfig: Some(proxy.kubeconfig()), ..Target::default() }.locate().await.unwrap().config;
    config.proxy_url = None;
    let store = Store::default();
    let _watches = Watches::start(&Api::new(config, Access::ReadOnly, Prompts::Never), &store, &[Kind::Nodes]);
    let await_node = async |name: &str| {
        let shown = || {
            let cluster = store.snapshot();
            std::future::ready(cluster.feed(Kind::Nodes).is_live() && cluster.nodes.contains_key(&*w.name(name)))
        };
        eventually(&format!("the node {name} in a live feed"), shown).await;
    };
    w.add_node_with("before", &[], elsewhere()).await;
    await_node("before").await;

    proxy.go_silent();
    let silent_since = Instant::now();
    w.add_node_with("during", &[], elsewhere()).await;
    let cause = eventually("an outage", || async { store.snapshot().feed(Kind::Nodes).cause() }).await;
    assert_eq!(cause, Cause::Unreachable);
    assert!(silent_since.elapsed() < Duration::from_secs(30));
    proxy.resume();
    await_node("during").await;
}

/// A restart empties the server's history, so the watches come back to a 410.
#[tokio::test]
async fn a_restart_of_the_server_loses_nothing() {
    let plane = &crate::control_plane().await;
    let w = World::on(plane.client());
    let proxy = Proxy::start(plane).await;
    w.add_rule("cni").await;
    w.add_node("deleted", "False").await;
    w.add_node("cured", "False").await;
    let mut controller = spawn(plane, &proxy.kubeconfig(), &["--leader-elect=false"]);
    w.await_status("cni", "both nodes", |status| w.names(&status["appliedNodes"]) == "cured,deleted").await;
    w.await_gates("cured", "cni").await;

    proxy.cut();
    w.api.delete(&w.node_path("deleted")).await;
    w.report("cured", "True").await;
    w.add_node("joined", "False").await;
    plane.restart_api().await;
    proxy.resume();
    w.await_gates("cured", "").await;
    w.await_gates("joined", "cni").await;
    w.await_status("cni", "the nodes of now", |status| w.names(&status["appliedNodes"]) == "cured,joined").await;
    assert!(controller.try_wait().unwrap().is_none());
}
