//! `nodegate uninstall`, with and without a controller at work.

use nodegate::model::{CRD_NAME, FINALIZER, HELD_BY, MARK_PREFIX};
use serde_json::{Value, json};

use crate::{
    harness::{Daemon, printed, run},
    support::{CRDS, ControlPlane, NODES, Options, RULES, eventually, merged, node, rule, taint, taint_keys},
};

/// Where to create a rule as a person would.
fn by_hand() -> String {
    format!("{RULES}?fieldManager=kubectl-create")
}

fn tainted(name: &str, keys: &[&str]) -> Value {
    let taints: Vec<_> = keys.iter().map(|key| taint(key, "NoSchedule")).collect();
    merged(node(name, &[("pool", name)], &[]), json!({"spec": {"taints": taints}}))
}

fn with_finalizers(name: &str, finalizers: &[&str]) -> Value {
    merged(rule(name, &[("A", "True")], &[("pool", "a")]), json!({"metadata": {"finalizers": finalizers}}))
}

#[tokio::test]
async fn it_asks_and_then_cleans_up_for_a_controller_that_is_gone() {
    let plane = ControlPlane::with(Options { controllers: true, ..Options::default() }).await;
    let (api, admin) = (plane.json(), plane.kubeconfig());
    run(&admin, &["uninstall"], "").await.said("nothing to remove");
    run(&admin, &["install", "--crd-only"], "").await.said("created");
    api.create(&by_hand(), &with_finalizers("cni", &[FINALIZER])).await;
    api.create(&by_hand(), &with_finalizers("bare", &[])).await;
    api.create(&by_hand(), &with_finalizers("guarded", &["example.com/backup", FINALIZER])).await;
    api.create(&by_hand(), &with_finalizers("stuck", &[FINALIZER])).await;
    api.delete(&format!("{RULES}/stuck")).await;
    api.add_node(&tainted("a", &["readiness.k8s.io/cni", "example.com/own", "readiness.k8s.io/stuck"])).await;
    api.add_node(&tainted("unselected", &["readiness.k8s.io/bare", "readiness.k8s.io/orphan"])).await;

    let install = ["install", "--image=example:1", "--webhook", "--join-webhook"];
    run(&admin, &install, "").await.said("Deployment nrr-system/nodegate created");
    run(&admin, &["uninstall", "--keep-rules"], "y\r\n").await.said("deleted Deployment nrr-system/nodegate");
    run(&admin, &install, "").await.said("Deployment nrr-system/nodegate created");
    let preview = run(&admin, &["uninstall", "--dry-run"], "yes\n").await;
    for shown in ["releases 1 node: a", "releases 1 node: unselected", "readiness.k8s.io/orphan:NoSchedule"] {
        preview.said(shown);
    }
    run(&admin, &["uninstall"], "").await.failed("nothing was changed");
    run(&admin, &["uninstall"], "no\n").await.failed("nothing was changed");
    run(&admin, &["uninstall", "--yes", "--readonly"], "").await.failed("read-only");
    assert_eq!((api.list(RULES).await.len(), api.readiness_taints("a").await.len()), (4, 2));

    run(&admin, &["uninstall"], "yes\n").await.failed("guarded waits for the finalizer example.com/backup");
    assert_eq!(taint_keys(&api.node("a").await), ["example.com/own"]);
    assert_eq!(taint_keys(&api.node("unselected").await), ["readiness.k8s.io/orphan"]);
    assert!(api.get(&format!("{CRDS}/{CRD_NAME}")).await["metadata"]["deletionTimestamp"].is_null());

    api.merge_patch(&format!("{RULES}/guarded"), &json!({"metadata": {"finalizers": null}})).await;
    run(&admin, &["uninstall", "--yes"], "").await.said("deleted CustomResourceDefinition");
    for manifest in printed(&["--webhook", "--join-webhook"]).await {
        let stays = manifest.kind() == "Namespace";
        eventually(&manifest.to_string(), || async { api.exists(&manifest.path()).await == stays }).await;
    }
}

#[tokio::test]
async fn a_controller_that_runs_on_puts_no_taint_back() {
    let plane = ControlPlane::start().await;
    let (api, admin) = (plane.json(), plane.kubeconfig());
    run(&admin, &["install", "--crd-only"], "").await.said("created");
    let names: Vec<_> = (0..20).map(|n| format!("n{n}")).collect();
    for name in &names {
        api.add_node(&node(name, &[], &[])).await;
    }
    api.create(&by_hand(), &rule("cni", &[("A", "True")], &[])).await;
    let mut controller = Daemon::start(&admin, |command| command.args(["controller", "--health-probe-bind-address=0"]));
    for name in &names {
        eventually("a hold", || async { !api.readiness_taints(name).await.is_empty() }).await;
    }
    run(&admin, &["uninstall", "--yes"], "").await.said("releases 20 nodes");
    eventually("the CRD to go", || async { !api.exists(&format!("{CRDS}/{CRD_NAME}")).await }).await;
    assert!(controller.terminate().await.success());
    for name in &names {
        assert_eq!(api.readiness_taints(name).await, [""; 0]);
        assert_eq!(api.node(name).await["metadata"]["annotations"][HELD_BY], Value::Null);
    }
}

#[tokio::test]
async fn rules_that_others_manage_stay_with_their_taints_and_the_crd() {
    let plane = ControlPlane::start().await;
    let (api, admin) = (plane.json(), plane.kubeconfig());
    run(&admin, &["install", "--crd-only"], "").await.said("created");
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Driver", "name": "gpu", "uid": "1"});
    let managed = [
        ("addon", json!({"labels": {"addonmanager.kubernetes.io/mode": "Reconcile"}}), "the add-on manager"),
        ("argo", json!({"annotations": {"argocd.argoproj.io/tracking-id": "app"}}), "Argo CD"),
        ("doks", json!({"labels": {"doks.digitalocean.com/managed": "true"}}), "DigitalOcean"),
        ("helm", json!({"labels": {"app.kubernetes.io/managed-by": "Helm"}}), "Helm"),
        ("owned", json!({"ownerReferences": [owner]}), "Driver gpu"),
    ];
    for (name, metadata, _) in &managed {
        api.create(&by_hand(), &merged(with_finalizers(name, &[FINALIZER]), json!({"metadata": metadata}))).await;
    }
    api.create(&format!("{RULES}?fieldManager=provider"), &with_finalizers("unmarked", &[])).await;
    let kustomized = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "kustomize"}}});
    api.create(&by_hand(), &merged(with_finalizers("own", &[]), kustomized)).await;
    // As upstream's controller would, which does not make the rule its own.
    api.merge_patch(&format!("{RULES}/own?fieldManager=manager"), &json!({"metadata": {"finalizers": [FINALIZER]}}))
        .await;
    let sharing = json!({"spec": {"taint": {"key": "readiness.k8s.io/helm"}}});
    api.create(&by_hand(), &merged(rule("sharing", &[("A", "True")], &[("kubernetes.io/os", "linux")]), sharing)).await;
    api.add_node(&tainted("a", &["readiness.k8s.io/helm", "readiness.k8s.io/own", "readiness.k8s.io/unmarked"])).await;
    api.add_node(&tainted("b", &["readiness.k8s.io/helm"])).await;

    let preview = run(&admin, &["uninstall", "--dry-run"], "").await;
    for manager in managed.iter().map(|(.., manager)| *manager).chain(["provider"]) {
        preview.said(&format!("{manager} manages it"));
    }
    preview.said("the rules need it");
    run(&admin, &["uninstall", "--yes"], "").await.said("deleted rule own");
    let left = api.list(RULES).await;
    assert!(left.iter().all(|rule| rule["metadata"]["deletionTimestamp"].is_null()));
    let names: Vec<_> = left.iter().map(|rule| rule["metadata"]["name"].as_str().unwrap()).collect();
    assert_eq!(names, ["addon", "argo", "doks", "helm", "owned", "unmarked"]);
    assert_eq!(api.readiness_taints("a").await, ["readiness.k8s.io/helm", "readiness.k8s.io/unmarked"]);
    assert_eq!(api.readiness_taints("b").await, [""; 0], "only the deleted rule selected it");
    assert!(api.get(&format!("{CRDS}/{CRD_NAME}")).await["metadata"]["deletionTimestamp"].is_null());

    api.delete(&format!("{RULES}/helm")).await;
    run(&admin, &["uninstall", "--yes"], "").await.said("deleted rule helm");
    assert_eq!(api.readiness_taints("a").await, ["readiness.k8s.io/unmarked"]);
}

#[tokio::test]
async fn a_dry_run_gives_back_only_the_taints_that_it_put_there() {
    const KEY: &str = "readiness.k8s.io/trial";
    let plane = ControlPlane::start().await;
    let (api, admin) = (plane.json(), plane.kubeconfig());
    run(&admin, &["install", "--crd-only"], "").await.said("created");
    for name in ["foreign", "marked", "recorded"] {
        api.add_node(&tainted(name, &[KEY])).await;
    }
    let trial = merged(rule("trial", &[("A", "True")], &[]), json!({"spec": {"dryRun": true}}));
    let uid = api.create(&by_hand(), &trial).await["metadata"]["uid"].take();
    let (uid, at) = (uid.as_str().unwrap(), "2026-01-01T00:00:00Z");
    let added = json!({"key": KEY, "effect": "NoSchedule", "timeAdded": at});
    let noted =
        json!({"metadata": {"annotations": {HELD_BY: format!("{KEY}:NoSchedule={uid}")}}, "spec": {"taints": [added]}});
    api.merge_patch(&format!("{NODES}/foreign"), &noted).await;
    let marked = merged(noted, json!({"metadata": {"labels": {format!("{MARK_PREFIX}{uid}"): "trial.NoSchedule"}}}));
    api.merge_patch(&format!("{NODES}/marked"), &marked).await;
    let held =
        json!({"nodeName": "recorded", "conditionResults": [], "taintStatus": "Present", "lastEvaluationTime": at});
    api.merge_patch(&format!("{RULES}/trial/status"), &json!({"status": {"nodeEvaluations": [held]}})).await;

    let done = run(&admin, &["uninstall", "--yes"], "").await;
    done.said("releases 2 nodes: marked, recorded");
    done.said("on 1 node: foreign");
    for (name, taints) in [("foreign", 1), ("marked", 0), ("recorded", 0)] {
        assert_eq!(api.readiness_taints(name).await.len(), taints, "{name}");
        assert!(!api.node(name).await["metadata"]["labels"].to_string().contains(MARK_PREFIX), "{name}");
    }
}
