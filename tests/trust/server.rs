//! Real API servers, with NodeRestriction on and off, written to with node certificates.

use std::path::Path;

use nodegate::{
    analysis::trust::{BOOTSTRAP_POLICY, flags},
    cluster::{Access, Api, ApiError},
    model::Node,
    ops::trust::{Answer, guards, remove_label, vouch},
};
use serde_json::{Value, json};

use crate::{command::run, support::*, *};

async fn start(node_restriction: bool) -> ControlPlane {
    ControlPlane::with(Options { node_restriction, audit: Some("Request"), ..Options::default() }).await
}

async fn acting_as(plane: &ControlPlane, user: &str, groups: &[&str]) -> Json {
    Json::new(client_for(plane.identity(user, groups)).await)
}

/// Registers a node with its own certificate, and returns its client.
async fn join(plane: &ControlPlane, name: &str, labels: &[(&str, &str)]) -> Json {
    let kubelet = acting_as(plane, &format!("system:node:{name}"), &["system:nodes"]).await;
    kubelet.create(&format!("{NODES}?fieldManager=kubelet"), &node(name, labels, &[])).await;
    kubelet
}

fn as_kubelet(path: &str) -> String {
    format!("{NODES}/{path}?fieldManager=kubelet")
}

fn metadata(map: &str, key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {map: {key: value.into()}}})
}

async fn seen(plane: &ControlPlane, name: &str) -> Node {
    serde_json::from_value(plane.json().node(name).await).unwrap()
}

async fn audit(kubeconfig: &Path, flags: &[&str]) -> Value {
    run(&[&["audit", "-o", "json", "--kubeconfig", kubeconfig.to_str().unwrap()], flags].concat()).await.json()
}

/// The server logs a request after it has answered it.
async fn await_audit(plane: &ControlPlane, expected: &[&str]) {
    let log = plane.audit_log();
    eventually(&format!("the audit log to show {expected:?}"), || async {
        let found = digest_json(&audit(&plane.kubeconfig(), &["--audit-log", log.to_str().unwrap()]).await["findings"]);
        println!("{found:?}");
        found == expected
    })
    .await;
}

#[tokio::test]
async fn with_the_plugin_on() {
    let plane = start(true).await;
    let api = Api::from_client(plane.client(), Access::ReadWrite);
    let kubelet = join(&plane, "n", &[("pool", "gpu")]).await;
    assert_eq!(audit(&plane.kubeconfig(), &["--probe"]).await["findings"], json!([]));
    let read_only = guards(&Api::from_client(plane.client(), Access::ReadOnly), None).await;
    assert_eq!((read_only.node_restriction.answer, read_only.bootstrap_policy.answer), (Answer::Yes, Answer::No));
    let probed = guards(&api, Some(&seen(&plane, "n").await)).await.node_restriction;
    assert!(probed.answer == Answer::Yes && probed.because.contains("dry run as system:node:n"), "{probed:?}");

    // Someone who may only list nodes learns that the rest is unknown. Their refused probe is not NodeRestriction's.
    let nodes = json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]});
    plane.json().grant("viewer", &[nodes], user("viewer")).await;
    let viewer = acting_as(&plane, "viewer", &[]).await;
    eventually("the binding to count", || async { viewer.try_get(NODES).await.is_ok() }).await;
    let report = audit(&plane.identity("viewer", &[]), &["--probe"]).await;
    assert_eq!(
        (&report["guards"]["nodeRestriction"]["answer"], &report["guards"]["grants"]),
        (&json!("unknown"), &json!(null))
    );
    assert!(report["unread"]["pods"].to_string().contains("may not list pods"), "{report}");

    // What the plugin stops, and what it does not.
    let crown = metadata("labels", FIPS, "true");
    assert_eq!(kubelet.try_merge_patch(&as_kubelet("n"), &crown).await.unwrap_err().code, 403);
    kubelet.merge_patch(&as_kubelet("n"), &metadata("annotations", BOOTSTRAP, "true")).await;
    let status = json!({"apiGroups": [""], "resources": ["nodes/status"], "verbs": ["patch"]});
    let account = json!({"kind": "ServiceAccount", "namespace": "default", "name": "reporter"});
    plane.json().grant("reporter", &[status], account).await;
    let secrets = json!({"apiGroups": ["*"], "resources": ["secrets"], "verbs": ["*"]});
    plane.json().grant("nosy", &[secrets], json!({"kind": "Group", "name": "system:nodes"})).await;
    let reporter = acting_as(&plane, "system:serviceaccount:default:reporter", &[]).await;
    let status = format!("{NODES}/n/status");
    eventually("the reporter to set a label", || async { reporter.try_merge_patch(&status, &crown).await.is_ok() })
        .await;
    let report = audit(&plane.kubeconfig(), &[]).await;
    let grants = &report["guards"]["grants"];
    assert_eq!((&grants[0]["binding"], &grants[0]["may"]), (&json!("nosy"), &json!(["read every Secret"])));
    assert_eq!(grants[1]["subject"], "ServiceAccount default/reporter");
    assert_eq!(flags(&seen(&plane, "n").await, &[]), [FIPS, BOOTSTRAP]);

    the_policy_guards_the_annotation(&plane, &kubelet, &reporter).await;
    assert_eq!(guards(&api, None).await.bootstrap_policy.answer, Answer::Yes);
    remove_label(&api, &seen(&plane, "n").await, BOOTSTRAP).await.unwrap();
    let expected = [
        "warning denied-bootstrap audit-log n",
        "warning denied-label audit-log n",
        "warning node-binding none",
        "warning self-applied-bootstrap audit-log n",
        "warning status-applied-label audit-log n",
        "warning status-binding none",
    ];
    await_audit(&plane, &expected).await;
}

async fn the_policy_guards_the_annotation(plane: &ControlPlane, kubelet: &Json, reporter: &Json) {
    let objects: Vec<Value> = serde_saphyr::from_multiple(BOOTSTRAP_POLICY).unwrap();
    for (object, kind) in objects.iter().zip(["validatingadmissionpolicies", "validatingadmissionpolicybindings"]) {
        plane.json().create(&format!("/apis/admissionregistration.k8s.io/v1/{kind}"), object).await;
    }
    let refused = |answer: Result<Value, Refusal>| {
        answer.is_err_and(|refusal| refusal.code == 403 && refusal.body.to_string().contains("only the controller"))
    };
    let another = metadata("annotations", "readiness.k8s.io/bootstrap-completed-gpu", "true");
    let dry_run = format!("{NODES}/n?dryRun=All");
    eventually("the policy to count", || async { refused(kubelet.try_merge_patch(&dry_run, &another).await) }).await;
    assert!(refused(kubelet.try_merge_patch(&dry_run, &metadata("annotations", BOOTSTRAP, Value::Null)).await));
    assert!(refused(kubelet.try_merge_patch(&as_kubelet("n/status"), &metadata("annotations", BOOTSTRAP, "x")).await));
    assert!(refused(reporter.try_merge_patch(&format!("{NODES}/n/status"), &another).await));
    let newcomer = acting_as(plane, "system:node:new", &["system:nodes"]).await;
    assert!(refused(
        newcomer.try_create(&format!("{NODES}?dryRun=All"), &merged(node("new", &[], &[]), another.clone())).await
    ));

    newcomer.create(NODES, &node("new", &[], &[])).await;
    kubelet.set_condition("n", "Ready", "False").await;
    kubelet.merge_patch(&as_kubelet("n"), &metadata("annotations", "example.com/note", "x")).await;
    reporter.set_condition("new", "Cni", "True").await;
    plane.json().merge_patch(&format!("{NODES}/new"), &another).await;
}

#[tokio::test]
async fn with_the_plugin_off() {
    let plane = start(false).await;
    let api = Api::from_client(plane.client(), Access::ReadWrite);
    let kubelet = join(&plane, "n", &[(FIPS, "true"), ("k8s.io/doomed", "")]).await;
    kubelet.merge_patch(&as_kubelet("n/status"), &metadata("labels", ROLE, "")).await;
    let before = seen(&plane, "n").await;
    assert_eq!(flags(&before, &[]), ["k8s.io/doomed", FIPS, ROLE]);

    assert_eq!(guards(&api, None).await.node_restriction.answer, Answer::No);
    let probed = guards(&api, Some(&before)).await.node_restriction;
    assert!(probed.answer == Answer::No && probed.because.contains("dry run"), "{probed:?}");
    assert_eq!(seen(&plane, "n").await.version, before.version);
    let disguised = audit(&plane.kubeconfig(), &["--probe", "--as", "other", "--as-group", "system:masters"]).await;
    let because = disguised["guards"]["nodeRestriction"]["because"].as_str().unwrap();
    assert!(because.contains("as system:node:n was granted"), "{because}");

    let read_only = Api::from_client(plane.client(), Access::ReadOnly);
    assert_eq!(vouch(&read_only, &before, FIPS).await, Err(ApiError::ReadOnly.into()));
    actions_survive_heartbeats_and_leave_no_gap(&plane, &api, &kubelet, &before).await;
    actions_refuse_what_the_user_did_not_see(&plane, &api).await;

    let wiper = join(&plane, "wiped", &[(FIPS, "true")]).await;
    wiper.merge_patch(&as_kubelet("wiped"), &json!({"metadata": {"managedFields": [{}]}})).await;
    let live = async || digest_json(&audit(&plane.kubeconfig(), &[]).await["findings"]);
    assert_eq!(live().await, ["info unknown-writer none wiped", "warning node-restriction-off none"]);
    vouch(&api, &seen(&plane, "wiped").await, FIPS).await.unwrap();
    assert_eq!(live().await, ["warning node-restriction-off none"]);

    kubelet.merge_patch(&as_kubelet("n"), &metadata("labels", FIPS, "again")).await;
    assert_eq!(flags(&seen(&plane, "n").await, &[]), [FIPS]);
    let expected = [
        "error self-applied-label audit-log n",
        "warning node-restriction-off none",
        "warning rewrote-managed-fields audit-log wiped",
        "warning self-applied-label audit-log n",
        "warning self-applied-label audit-log n",
        "warning self-applied-label audit-log wiped",
    ];
    await_audit(&plane, &expected).await;
}

#[tokio::test]
async fn actions_work_on_a_node_with_an_unreadable_time() {
    let plane = ControlPlane::start().await;
    let api = Api::from_client(plane.client(), Access::ReadWrite);
    let kubelet = join(&plane, "late", &[]).await;
    plane
        .json()
        .merge_patch(&format!("{NODES}/late"), &json!({"metadata": {"labels": {FIPS: "true", ROLE: ""}}}))
        .await;
    // The server stores it in UTC, as the year 10000, and cannot read that back.
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "9999-12-31T23:59:59-10:00"});
    kubelet.merge_patch(&as_kubelet("late/status"), &json!({"status": {"conditions": [ready]}})).await;
    let before = seen(&plane, "late").await;
    assert!(before.has_unreadable_time);

    vouch(&api, &before, FIPS).await.unwrap();
    remove_label(&api, &before, ROLE).await.unwrap();
    let after = seen(&plane, "late").await;
    assert!(after.writers.iter().any(|writer| writer.manager == "nodegate-vouch"), "{after:?}");
    assert!(!after.labels.contains(ROLE) && after.has_unreadable_time && after.taints == before.taints, "{after:?}");
}

async fn actions_survive_heartbeats_and_leave_no_gap(plane: &ControlPlane, api: &Api, kubelet: &Json, before: &Node) {
    let heartbeats = async {
        for status in ["True", "False"].iter().cycle() {
            let beat = json!({"status": {"conditions": [condition("Ready", status)]}});
            kubelet.strategic_patch(&as_kubelet("n/status"), &beat).await;
        }
    };
    kubelet.set_condition("n", "Cni", "True").await;
    let actions = async {
        vouch(api, before, FIPS).await.unwrap();
        vouch(api, before, ROLE).await.unwrap();
        remove_label(api, before, "k8s.io/doomed").await.unwrap();
    };
    tokio::select! { () = heartbeats => unreachable!(), () = actions => {} }
    let after = seen(plane, "n").await;
    assert!(flags(&after, &[]).is_empty() && !after.labels.contains("k8s.io/doomed"), "{after:?}");
    let owned_by = |manager: &str| after.writers.iter().find(|writer| writer.manager == manager && !writer.via_status);
    assert_eq!(*owned_by("nodegate-vouch").unwrap().labels, [FIPS, ROLE]);
    assert_eq!(*owned_by("kubelet").unwrap().labels, ["kubernetes.io/hostname", "kubernetes.io/os"]);

    // Every version since the user looked carries both labels.
    let watch = format!("{NODES}?watch=true&timeoutSeconds=2&resourceVersion={}", before.version);
    let events = plane.json().get(&watch).await;
    let versions = events.as_str().unwrap().lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let labels: Vec<_> = versions.map(|event| event["object"]["metadata"]["labels"].clone()).collect();
    assert!(
        labels.len() >= 4 && labels.iter().all(|labels| labels[FIPS] == "true" && labels[ROLE] == ""),
        "{labels:?}"
    );
}

async fn actions_refuse_what_the_user_did_not_see(plane: &ControlPlane, api: &Api) {
    let (admin, path) = (plane.json(), format!("{NODES}/reborn"));
    let original = node("reborn", &[(FIPS, "true")], &[]);
    admin.create(NODES, &original).await;
    let stale = seen(plane, "reborn").await;
    let both_refuse = async |says: &str| {
        let version = seen(plane, "reborn").await.version;
        for outcome in [vouch(api, &stale, FIPS).await, remove_label(api, &stale, FIPS).await] {
            assert!(outcome.as_ref().is_err_and(|error| error.to_string().contains(says)), "{outcome:?}");
        }
        assert_eq!(seen(plane, "reborn").await.version, version);
    };
    admin.merge_patch(&path, &metadata("labels", FIPS, "false")).await;
    both_refuse("has changed meanwhile").await;
    admin.delete(&path).await;
    admin.create(NODES, &original).await;
    both_refuse("another node of the same name").await;
}
