//! The controller inside the console, on a real API server.

use rustix::process::Signal;
use serde_json::json;

use crate::{
    support::{Pty, RULES, command, eventually, signal},
    world::{await_enforcing, await_held, confirm, dry_run, holder, pick, plane_with_gate},
};

#[tokio::test]
async fn enforcing_a_dry_run_taints_the_node_until_its_condition_is_met() {
    let (plane, api) = plane_with_gate(dry_run()).await;
    let mut console = Pty::with(&["--controller", "--view", "rules"]).kubeconfig(plane.kubeconfig()).spawn();
    console.await_text("enforcer: this console").await;
    console.await_text("would hold 1").await;
    assert!(api.readiness_taints("n0").await.is_empty());

    confirm(&console, "E", "Enforce gate in test?").await;
    await_held(&api, "n0", true).await;
    console.await_text("the fleet has converged: it holds 1 node").await;
    api.set_condition("n0", "Agent", "True").await;
    await_held(&api, "n0", false).await;
    console.keys("6");
    console.await_text("lifted, confirmed").await;

    // Ctrl-L redraws the whole screen, which soon fills the frozen terminal's buffer.
    console.freeze();
    for round in 0..20 {
        console.keys("\x0c");
        api.set_condition("n1", "Agent", if round % 2 == 0 { "False" } else { "True" }).await;
        await_held(&api, "n1", round % 2 == 0).await;
    }
    console.thaw();

    assert!(holder(&api).await.is_some());
    console.keys("q");
    console.await_text("This console is their enforcer").await;
    console.keys("y");
    assert!(console.wait_exit().await.success());
    assert_eq!(holder(&api).await, None);
}

#[tokio::test]
async fn it_watches_until_asked_and_hosts_only_where_nobody_else_does() {
    let (plane, api) = plane_with_gate(dry_run()).await;
    let mut console = Pty::with(&["--view", "rules"]).kubeconfig(plane.kubeconfig()).spawn();
    console.await_text("enforcer: nobody").await;
    console.await_text("would hold 1").await;
    let untouched = api.rule("gate").await;
    assert!(
        untouched["status"].is_null() && untouched["metadata"]["finalizers"].is_null() && holder(&api).await.is_none()
    );

    console.keys("E");
    console.await_text("nobody is enforcing, so").await;
    console.keys("y");
    confirm(&console, "", "Enforce the rules from this console in test?").await;
    await_held(&api, "n0", true).await;
    await_enforcing(&console).await;
    confirm(&console, "H", "Stop enforcing in test?").await;
    console.await_text("enforcer: nobody").await;

    let mut headless = command(console.home());
    headless.args(["controller", "--health-probe-bind-address=0", "--kubeconfig"]).arg(plane.kubeconfig());
    let mut headless = headless.stderr(std::process::Stdio::null()).spawn().unwrap();
    console.await_text("enforcer: nodegate-").await;
    confirm(&console, "H", "stands by until it lets go").await;
    console.await_text("This console stands by while").await;
    signal(&headless, Signal::TERM);
    headless.wait().await.unwrap();
    console.await_text("enforcer: this console").await;

    // A signal gives the Lease up even though the terminal takes no output.
    console.freeze();
    console.keys(&"\x0c".repeat(50));
    console.signal(Signal::TERM);
    eventually("the Lease to be given up", || async { holder(&api).await.is_none() }).await;
    console.wait_exit().await;
}

#[tokio::test]
async fn it_asks_before_hosting_beside_an_unseen_controller_and_stops_before_switching_context() {
    let (plane, api) = plane_with_gate(json!({})).await;
    let status = json!({"status": {"observedGeneration": 1}});
    api.merge_patch(&format!("{RULES}/gate/status?fieldManager=manager"), &status).await;
    let mut config: serde_json::Value =
        serde_saphyr::from_str(&std::fs::read_to_string(plane.kubeconfig()).unwrap()).unwrap();
    let other = json!({"name": "prod-2", "context": config["contexts"][0]["context"]});
    config["contexts"].as_array_mut().unwrap().push(other);
    let console = Pty::with(&["--controller"]).file(".kube/config", &config.to_string());
    let console = console.file(".config/nodegate/config.toml", "readonly-contexts = ['prod-*']").spawn();

    console.await_text("manager wrote a rule's status").await;
    assert_eq!(holder(&api).await, None);
    confirm(&console, "", "holds no Lease").await;
    await_held(&api, "n0", true).await;

    await_enforcing(&console).await;
    pick(&console, "K", "prod-2").await;
    confirm(&console, "", "Switch to prod-2?").await;
    console
        .await_screen("the other context", |screen| screen.contains("prod-2  read-only") && screen.contains("4 nodes"))
        .await;
    assert_eq!(holder(&api).await, None);
    console.keys("H");
    console.await_text("nodegate is read-only here").await;
}
