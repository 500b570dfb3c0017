//! `nodegate uninstall`, with and without a controller at work.

use nodegate::model::{CRD_NAME, FINALIZER, HELD_BY};
use serde_json::{Value, json};

use crate::{
    harness::{Daemon, printed, run},
    support::{CRDS, ControlPlane, RULES, eventually, merged, node, rule, taint, taint_keys},
};

fn tainted(name: &str, keys: &[&str]) -> Value {
    let taints: Vec<_> = keys.iter().map(|key| taint(key, "NoSchedule")).collect();
    merged(node(name, &[("pool", name)], &[]), json!({"spec": {"taints": taints}}))
}

fn with_finalizers(name: &str, finalizers: &[&str]) -> Value {
    merged(rule(name, &[("A", "True")], &[("pool", "a")]), json!({"metadata": {"finalizers": finalizers}}))
}

#[tokio::test]
async fn it_asks_and_then_cleans_up_for_a_controller_that_is_gone() {
    let plane = ControlPlane::start().await;
    let (api, admin) = (plane.json(), plane.kubeconfig());
    run(&admin, &["uninstall"], "").await.said("nothing to remove");
    run(&admin, &["install", "--crd-only"], "").await.said("created");
    api.create(RULES, &with_finalizers("cni", &[FINALIZER])).await;
    api.create(RULES, &with_finalizers("bare", &[])).await;
    api.create(RULES, &with_finalizers("guarded", &["example.com/backup", FINALIZER])).await;
    api.create(RULES, &with_finalizers("stuck", &[FINALIZER])).await;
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
    api.create(RULES, &rule("cni", &[("A", "True")], &[])).await;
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
