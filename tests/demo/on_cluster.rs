//! `nodegate demo --cluster`, on real control planes.

use std::process::Stdio;

use nodegate::{
    cluster::{self, Access, Api},
    demo::DEMO_LABEL,
    model::Cluster,
};
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio::process::{Child, Command};

use crate::{
    life::{check_daemons, held_by},
    support::{self, CRDS, ControlPlane, Json, NODES, Options, PODS, Pty, RULES},
};

const NAMESPACES: &str = "/api/v1/namespaces";

fn demo(plane: &ControlPlane, arguments: &[&str]) -> Command {
    let mut command = support::command(plane.folder());
    command.args(["demo", "--cluster"]).args(arguments).env("KUBECONFIG", plane.kubeconfig()).stdin(Stdio::null());
    command
}

async fn refusal(plane: &ControlPlane, arguments: &[&str]) -> String {
    let run = support::finish(&mut demo(plane, arguments)).await;
    assert_eq!(run.code, 2, "{run:?}");
    run.err
}

async fn clean(plane: &ControlPlane) -> String {
    let run = support::finish(&mut demo(plane, &["--clean"])).await;
    assert_eq!(run.code, 0, "{run:?}");
    run.out
}

fn play(plane: &ControlPlane) -> Child {
    demo(plane, &["--nodes", "20", "--pods-per-node", "4"]).stderr(Stdio::piped()).spawn().unwrap()
}

async fn stop(playing: Child) -> String {
    support::signal(&playing, Signal::TERM);
    let output = playing.wait_with_output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Waits until a node that joined after the opening scene has been released, and workloads are at their size.
async fn settled(plane: &ControlPlane) -> Cluster {
    let (api, store) = (Api::from_client(plane.client(), Access::ReadOnly), cluster::Store::default());
    let _watches = cluster::Watches::start(&api, &store, crate::life::KINDS);
    let mut complaint = None;
    let wait = store.until(|cluster| {
        complaint = check_settled(cluster).err();
        complaint.is_none()
    });
    let cluster = tokio::time::timeout(support::PATIENCE, wait).await;
    cluster.unwrap_or_else(|_| panic!("the fleet never settled: {complaint:?}"))
}

fn check_settled(cluster: &Cluster) -> Result<(), String> {
    let mut newcomers =
        cluster.nodes.values().filter(|node| node.name.starts_with("batch") && *node.name > *"batch-03");
    if !newcomers.any(|node| node.taints.is_empty() && !node.annotations.is_empty()) {
        return Err("no new node is released".into());
    }
    let live = |namespace, prefix| cluster.pods.named(namespace, prefix).filter(|pod| pod.is_live()).count();
    match [
        live("shop", "checkout-"),
        live("data", "postgres-"),
        live("ml", "trainer-"),
        cluster.pods.unscheduled().len(),
    ] {
        [3, 3, 3, 2] => check_daemons(cluster),
        counts => Err(format!("checkout, postgres, trainer and Pending pods: {counts:?}")),
    }
}

/// The paths of the objects of every kind that the demo makes, those with its label and the others.
async fn inventory(api: &Json) -> (Vec<String>, Vec<String>) {
    let core = ["nodes", "namespaces", "pods", "serviceaccounts"].map(|plural| format!("/api/v1/{plural}"));
    let apps = ["daemonsets", "replicasets", "statefulsets"].map(|plural| format!("/apis/apps/v1/{plural}"));
    let rest = ["/apis/policy/v1/poddisruptionbudgets", CRDS, RULES].map(String::from);
    let (mut labelled, mut others) = (Vec::new(), Vec::new());
    for collection in core.into_iter().chain(apps).chain(rest) {
        let list = api.try_get(&collection).await.unwrap_or_default();
        for metadata in list["items"].as_array().into_iter().flatten().map(|object| &object["metadata"]) {
            let side = if metadata["labels"][DEMO_LABEL].is_null() { &mut others } else { &mut labelled };
            side.push(format!("{collection} {} {}", metadata["namespace"], metadata["name"]));
        }
    }
    (labelled, others)
}

#[tokio::test]
async fn on_a_bare_server_it_is_guarded_plays_and_leaves_no_trace() {
    let plane = ControlPlane::start().await;
    let api = plane.json();
    let real_node = api.add_node(&support::node("real", &[("kubernetes.io/os", "linux"), ("pool", "gpu")], &[])).await;
    api.create(&support::pods_in("kube-system"), &in_namespace(support::pod("dns", "real", "dns"), "kube-system"))
        .await;
    let before = inventory(&api).await;

    api.create(PODS, &support::pod("web-1", "", "web")).await;
    assert!(
        refusal(&plane, &[]).await.contains("test: this cluster has real workloads, such as pods/web-1 in default")
    );
    api.delete(&format!("{PODS}/web-1")).await;
    assert!(refusal(&plane, &["--readonly"]).await.contains("read-only"));
    assert!(refusal(&plane, &["--nodes", "1001"]).await.contains("at most 1000 nodes"));
    assert_eq!(clean(&plane).await, "nothing of the demo is there\n");
    assert_eq!(inventory(&api).await, before);

    let playing = play(&plane);
    let cluster = settled(&plane).await;
    assert_eq!(held_by(&cluster, "gpu-driver"), ["gpu-02", "gpu-03"]);
    let fips_writer = |node: &str| {
        let mut writers = cluster.nodes[node].writers.iter();
        writers.find(|writer| writer.labels.iter().any(|key| key.ends_with("/fips"))).unwrap().manager.to_string()
    };
    assert_eq!([fips_writer("edge-01"), fips_writer("edge-03")], ["kubectl-label", "kubelet"]);
    assert!(stop(playing).await.contains("`nodegate demo --cluster --clean` removes it"));
    assert_eq!(inventory(&api).await.1, before.1, "all that it made is labelled");
    assert_eq!(api.node("real").await, real_node);

    let removed = clean(&plane).await;
    assert!(["6 rules", "6 namespaces", "1 CRD"].iter().all(|what| removed.contains(what)), "{removed}");
    assert_eq!(inventory(&api).await, before);

    api.create(NAMESPACES, &json!({"metadata": {"name": "shop"}})).await;
    assert!(refusal(&plane, &[]).await.contains("needs the namespace shop"));
}

#[tokio::test]
async fn beside_real_controllers_it_settles_and_spares_what_a_user_added() {
    let plane = ControlPlane::with(Options { scheduler: true, controllers: true, ..Options::default() }).await;
    let api = plane.json();
    let playing = play(&plane);
    let first = settled(&plane).await;
    let gpu_tenants = first.pods.on_node("gpu-01").iter().filter(|pod| !pod.workload().is_daemon_set());
    assert_eq!(gpu_tenants.count(), 1, "the real scheduler has taken no place of the story's");
    stop(playing).await;

    // A second demo replaces the first. In a terminal it opens the console, which enforces.
    let arguments = ["demo", "--cluster", "--nodes", "20", "--pods-per-node", "4"];
    let mut console = Pty::with(&arguments).kubeconfig(plane.kubeconfig()).size(140, 40).spawn();
    let shows_the_story = |screen: &str| ["demo on test", "this console", "gpu-reporter"].map(|it| screen.contains(it));
    console.await_screen("the story, enforced here", |screen| shows_the_story(screen) == [true; 3]).await;
    assert_ne!(api.rule("cni").await["metadata"]["uid"], *first.rules["cni"].uid);
    console.keys("q");
    assert!(console.wait_exit().await.success());
    assert!(console.screen().contains("the fleet is still there"), "{}", console.screen());

    api.create(RULES, &support::rule("mine", &[("Mine", "True")], &[("pool", "db")])).await;
    assert!(refusal(&plane, &[]).await.contains("own rules, such as nodereadinessrules/mine"));
    let notes = "/api/v1/namespaces/shop/configmaps";
    api.create(notes, &json!({"metadata": {"name": "notes"}})).await;
    let removed = clean(&plane).await;
    assert!(removed.contains("kept the namespace shop for what else is in it: configmaps/notes\n"), "{removed}");
    assert!(removed.contains("kept the CRD for other rules: mine\n"), "{removed}");
    assert_eq!(inventory(&api).await.0.len(), 3, "the CRD, the namespace and its ServiceAccount");

    api.delete(&format!("{notes}/notes")).await;
    api.delete(&format!("{RULES}/mine")).await;
    assert_eq!(clean(&plane).await, "deleted 1 namespace\ndeleted 1 CRD\n");
    assert!(inventory(&api).await.0.is_empty() && api.list(NODES).await.is_empty());
}

fn in_namespace(object: Value, namespace: &str) -> Value {
    support::merged(object, json!({"metadata": {"namespace": namespace}}))
}
