//! The writes that keys make, on a real API server.

use serde_json::json;

use crate::{
    support::{Json, NODES, Pty, RULES, client_for, eventually, merged, node, taint, taint_keys},
    world::{await_enforcing, await_gone, await_held, await_row, confirm, dry_run, plane_with_gate},
};

#[tokio::test]
async fn exempting_lifting_and_deleting() {
    let (plane, api) = plane_with_gate(json!({})).await;
    let console = Pty::with(&["--controller", "--view", "nodes"]).kubeconfig(plane.kubeconfig()).spawn();
    console.await_text("✕ held").await;

    confirm(&console, "gx\x1530m\r", "Exempt for 30m in test?").await;
    await_held(&api, "n0", false).await;
    console.await_text("(gate: exempt").await;
    await_gone(&console, "1 held").await;
    confirm(&console, "x\x150s\r", "End the exemption in test?").await;
    await_held(&api, "n0", true).await;
    assert!(api.rule("gate").await["metadata"]["annotations"]["nodegate/exempt"].is_null());

    await_enforcing(&console).await;
    console.keys("3E");
    console.await_text("its taints stay").await;
    confirm(&console, "\t", "[x] lift its taints too").await;
    console.await_text("gate is a dry run; released n0").await;
    await_held(&api, "n0", false).await;

    console.await_text("would hold 1").await;
    await_gone(&console, "1 held").await;
    confirm(&console, "E", "Enforce gate in test?").await;
    console.await_text("converged").await;
    await_enforcing(&console).await;
    confirm(&console, "D", "1 node: n0").await;
    await_held(&api, "n0", false).await;
    eventually("the rule to go", || async { !api.exists(&format!("{RULES}/gate")).await }).await;
}

#[tokio::test]
async fn cordoning_untainting_and_vouching() {
    let (plane, api) = plane_with_gate(dry_run()).await;
    let taints = [taint("readiness.k8s.io/old", "NoSchedule"), taint("example.com/other", "NoSchedule")];
    api.add_node(&merged(node("orphan", &[], &[]), json!({"spec": {"taints": taints}}))).await;
    let kubelet = Json::new(client_for(plane.kubeconfig()).await);
    let [fips, pci] = ["fips", "pci"].map(|name| format!("node-restriction.kubernetes.io/{name}"));
    kubelet
        .merge_patch(
            &format!("{NODES}/n3?fieldManager=kubelet"),
            &json!({"metadata": {"labels": {&fips: "true", &pci: "true"}}}),
        )
        .await;
    let console = Pty::with(&["--view", "nodes"]).kubeconfig(plane.kubeconfig()).spawn();
    console.await_text("◆ orphan taint").await;

    confirm(&console, "/orphan\rT", "readiness.k8s.io/old=pending:NoSchedule").await;
    console.await_text("removed orphan taints from orphan").await;
    assert_eq!(taint_keys(&api.node("orphan").await), ["example.com/other"]);

    confirm(&console, "/\x15pool=a\r\x01C", "Cordon 4 nodes in test?").await;
    console.await_text("cordoned n0, n1, n2 and 1 more").await;
    assert_eq!(api.node("n2").await["spec"]["unschedulable"], true);
    assert!(api.node("orphan").await["spec"]["unschedulable"].is_null());
    for name in ["n0", "n1", "n2", "n3"] {
        await_row(&console, &[name, "○", "cordoned"]).await;
    }
    console.await_text("C uncordon").await;
    confirm(&console, "/\x15n2\rC", "Uncordon n2 in test?").await;
    eventually("n2 to be uncordoned", || async { api.node("n2").await["spec"]["unschedulable"].is_null() }).await;

    console.keys("y");
    console.await_text("resourceVersion").await;
    confirm(&console, "2/\x15n3\rVfips\r", "Vouch for a label on n3 in test?").await;
    console.await_text("vouched for").await;
    console.keys("5");
    let has_only_pci_flagged = |screen: &str| {
        let is_flagged = |label: &str| screen.lines().any(|line| line.contains(label) && line.contains("⚑ n3"));
        screen.contains(&fips) && !is_flagged(&fips) && is_flagged(&pci)
    };
    console.await_screen("one flagged label", has_only_pci_flagged).await;
    confirm(&console, "gX", &pci).await;
    console.await_text("removed node-restriction").await;
    let labels = &api.node("n3").await["metadata"]["labels"];
    assert_eq!((&labels[&fips], &labels[&pci]), (&json!("true"), &json!(null)));

    console.keys("i");
    console.await_text("What stops a node from labelling itself").await;
    confirm(&console, "P", "Nothing is stored").await;
    console.await_text("dry run").await;
}
