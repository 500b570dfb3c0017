//! Objects that a real API server stores and that do not fit our types.

use serde_json::{Value, json};

use crate::{
    support::{self, ControlPlane, Finished, RULES, finish},
    world::{AGENT, World, gate},
};

/// The server stores it in UTC, and so serves it as the year 10000.
const TOO_LATE: &str = "9999-12-31T23:59:59-10:00";

async fn run(plane: &ControlPlane, arguments: &[&str]) -> Finished {
    finish(support::command(plane.folder()).args(arguments).env("KUBECONFIG", plane.kubeconfig())).await
}

/// Stands for a CRD that is newer than we are: it admits any spec.
async fn plane_with_a_newer_crd() -> ControlPlane {
    let mut crd = json!(nodegate::model::crd());
    crd["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "nodegate"});
    crd["spec"]["versions"][0]["selectableFields"] = json!([]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let plane = ControlPlane::start().await;
    plane.install_crd(crd).await;
    plane
}

fn messages<'a>(status: &'a Value, kind: &str) -> Vec<&'a str> {
    let findings = status["findings"].as_array().unwrap().iter().filter(|finding| finding["kind"] == kind);
    findings.map(|finding| finding["message"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn a_time_that_cannot_be_read_is_absent() {
    let plane = crate::control_plane().await;
    let w = World::on(plane.client());
    w.add_rule("cni").await;
    let entry = json!({
        "nodeName": "gone", "conditionResults": [], "taintStatus": "Absent", "lastEvaluationTime": "2026-01-01T10:00:00,5Z",
    });
    w.api
        .merge_patch(&format!("{}/status", w.rule_path("cni")), &json!({"status": {"nodeEvaluations": [entry]}}))
        .await;
    let beat = |status: &str, at: &str| json!({"status": {"conditions": [{"type": AGENT, "status": status, "lastHeartbeatTime": at}]}});
    w.add_node_with("listed", &[], beat("False", TOO_LATE)).await;
    assert_eq!(run(&plane, &["status", "-o", "json"]).await.json()["nodes"][0]["name"], w.name("listed"));

    // The server itself cannot read such a node back, and refuses an ordinary patch to it.
    let _controller = w.start();
    w.await_gates("listed", "cni").await;
    w.add_node_with("watched", &[], beat("False", "0000-01-01T00:00:00+10:00")).await;
    w.await_gates("watched", "cni").await;
    w.api.merge_patch(&format!("{}/status", w.node_path("listed")), &beat("True", TOO_LATE)).await;
    w.await_gates("listed", "").await;
    let stored = w.node("listed").await;
    assert_eq!(stored["status"]["conditions"][0]["lastHeartbeatTime"], "10000-01-01T09:59:59Z");
    assert_eq!(stored["status"]["allocatable"]["cpu"], "16", "the status is as it was");
    w.remove_rule("cni").await;
    assert_eq!(w.gates("watched").await, "");
}

#[tokio::test]
async fn a_rule_that_cannot_be_read_spoils_only_itself() {
    let plane = plane_with_a_newer_crd().await;
    let w = World::on(plane.client());
    w.add_node("a", "False").await;
    w.add_rule_with("mode", json!({"spec": {"enforcementMode": "audit"}})).await;
    w.add_rule_with("paused", json!({"spec": {"suspend": true}})).await;
    w.add_rule_with("listed", json!({"spec": {"taint": null}})).await;
    w.add_rule("cni").await;
    let controller = w.start();
    w.await_gates("a", "cni").await;
    assert!(w.await_event("paused", "InvalidRule").await["note"].as_str().unwrap().contains("spec.suspend"));
    w.add_rule_with("watched", json!({"spec": {"conditions": "all"}})).await;
    w.add_rule("csi").await;
    w.await_gates("a", "cni,csi").await;

    let status = run(&plane, &["status", "-o", "json"]).await.json();
    let (unreadable, broken) = (messages(&status, "unreadable"), messages(&status, "broken-rule"));
    assert_eq!(
        unreadable[0],
        format!("the rule {} cannot be read, so it is not enforced: missing field `taint`", w.name("listed"))
    );
    assert!(unreadable[1].contains(&w.name("watched")), "{unreadable:?}");
    assert!(broken[0].contains(r#"enforcementMode "audit""#) && broken[1].contains("spec.suspend"), "{broken:?}");

    w.patch_rule("watched", json!({"spec": {"conditions": [{"type": AGENT, "requiredStatus": "True"}]}})).await;
    w.await_gates("a", "cni,csi,watched").await;
    assert_eq!(controller.store.snapshot().feed(nodegate::model::Kind::Rules).unreadable.len(), 1);

    // It may still want the taint that it holds the node with, whatever a rule that shares the taint says.
    let met = json!([{"type": AGENT, "requiredStatus": "False"}]);
    w.add_rule_with("sharer", json!({"spec": {"conditions": met, "taint": gate("watched")}})).await;
    w.patch_rule("watched", json!({"spec": {"conditions": null}})).await;
    w.settle().await;
    assert_eq!(w.gates("a").await, "cni,csi,watched");
    w.patch_rule("watched", json!({"spec": {"conditions": met}})).await;
    w.await_gates("a", "cni,csi").await;
    controller.stop().await;

    // A rule that the console or kubectl made is ours to delete.
    for rule in w.api.list(RULES).await {
        let path = format!("{RULES}/{}", rule["metadata"]["name"].as_str().unwrap());
        w.api.merge_patch(&path, &json!({"metadata": {"managedFields": [{}]}})).await;
    }
    run(&plane, &["uninstall", "--yes"]).await.said(&format!("nodereadinessrules/{}  missing field", w.name("listed")));
    assert_eq!((w.gates("a").await, w.api.list(RULES).await.len()), ("".into(), 1));
}
