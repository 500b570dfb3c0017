//! A finding's fix, applied with a key on a real API server, by those who may and those who may not.

use serde_json::{Value, json};

use crate::{
    support::{
        ControlPlane, Json, PODS, Pty, client_for, eventually, merged, node, pod, taint, taint_keys, tainted, user,
    },
    world::confirm,
};

const CILIUM: &str = "node.cilium.io/agent-not-ready";
const SETS: &str = "/apis/apps/v1/namespaces/default/daemonsets";

async fn held_by(key: &str) -> (ControlPlane, Json) {
    let plane = ControlPlane::start().await;
    let api = plane.json();
    api.add_node(&merged(node("n", &[], &[]), tainted([taint(key, "NoSchedule"), taint("mine", "PreferNoSchedule")])))
        .await;
    (plane, api)
}

fn daemon_set(name: &str, tolerations: Value) -> Value {
    let spec = json!({"containers": [{"name": "c", "image": "example.com/c"}], "tolerations": tolerations});
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": spec});
    json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": {"app": name}}, "template": template}})
}

#[tokio::test]
async fn a_leftover_taint_is_lifted_but_only_with_the_right_to() {
    let (plane, api) = held_by(CILIUM).await;
    let viewing = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]});
    api.grant("viewing", &[viewing], user("guest")).await;
    let kubeconfig = plane.identity("guest", &[]);
    let as_guest = Json::new(client_for(&kubeconfig).await);
    eventually("the role to take effect", || async { as_guest.try_get(PODS).await.is_ok() }).await;
    let impatient = || Pty::with(&[]).file(".config/nodegate/config.toml", "patience = '0s'");
    let guest = impatient().kubeconfig(kubeconfig).spawn();
    guest
        .await_screen("no fix on offer", |screen| screen.contains("nothing will lift") && !screen.contains("F "))
        .await;
    guest.keys("F");
    guest.await_text("may not patch nodes").await;

    let console = impatient().kubeconfig(plane.kubeconfig()).spawn();
    console.await_text("nothing will lift").await;
    confirm(&console, "F", "Lift a leftover taint from 1 node in test?").await;
    console.await_text("ago, cilium held 1 node").await;
    assert_eq!(taint_keys(&api.node("n").await), ["mine"]);
}

#[tokio::test]
async fn a_toleration_is_added_beside_those_that_are_there() {
    let (plane, api) = held_by(CILIUM).await;
    let had = json!({"key": "other", "operator": "Exists"});
    api.create(SETS, &daemon_set("cilium", json!([had]))).await;
    let console = Pty::with(&[]).kubeconfig(plane.kubeconfig()).spawn();
    console.await_text("does not tolerate").await;
    console.keys("F");
    console.await_text("1 node: n").await;
    console.keys("cilium\r");
    console.await_text("ds/cilium tolerates").await;
    let tolerations = &api.get(&format!("{SETS}/cilium")).await["spec"]["template"]["spec"]["tolerations"];
    assert_eq!(tolerations, &json!([had, {"key": CILIUM, "operator": "Exists"}]));
}

#[tokio::test]
async fn an_agent_that_gave_up_is_restarted() {
    let (plane, api) = held_by("ebs.csi.aws.com/agent-not-ready").await;
    let (name, everything) = ("ebs-csi-node", json!([{"operator": "Exists"}]));
    let uid = api.create(SETS, &daemon_set(name, everything.clone())).await["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": name, "uid": uid, "controller": true});
    let patch = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"tolerations": everything}});
    api.create(PODS, &merged(pod("ebs-csi-node-1", "n", name), patch)).await;
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": "2025-01-01T00:00:00Z"});
    let path = format!("{PODS}/ebs-csi-node-1");
    api.merge_patch(&format!("{path}/status"), &json!({"status": {"phase": "Running", "conditions": [ready]}})).await;

    let console = Pty::with(&[]).kubeconfig(plane.kubeconfig()).spawn();
    console.await_text("restart it").await;
    confirm(&console, "F", "Restart ebs-csi-node-1 in test?").await;
    console.await_text("restarted ebs-csi-node-1").await;
    assert!(api.get(&path).await["metadata"]["deletionTimestamp"].is_string());
}
