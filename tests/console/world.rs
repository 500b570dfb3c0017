//! A small real cluster for the binary to look at.

use serde_json::{Value, json};

use crate::support::{ControlPlane, Json, Pty, RULES, eventually, merged, node, rule, rule_crd};

pub const GATE: &str = "readiness.k8s.io/gate";
pub const ESCAPE: &str = "\x1b";
pub const SAVE: &str = "\x13";

/// Four nodes, of which `n0` fails the rule `gate`.
pub async fn plane_with_gate(patch: Value) -> (ControlPlane, Json) {
    let plane = ControlPlane::start().await;
    let api = plane.json();
    plane.install_crd(rule_crd()).await;
    for i in 0..4 {
        api.add_node(&node(&format!("n{i}"), &[("pool", "a")], &[("Agent", if i == 0 { "False" } else { "True" })]))
            .await;
    }
    api.create(RULES, &merged(rule("gate", &[("Agent", "True")], &[("pool", "a")]), patch)).await;
    (plane, api)
}

pub fn dry_run() -> Value {
    json!({"spec": {"dryRun": true}})
}

pub async fn await_held(api: &Json, name: &str, held: bool) {
    eventually(&format!("{name} held: {held}"), || async {
        api.readiness_taints(name).await.contains(&GATE.into()) == held
    })
    .await;
}

/// Who holds the Lease, if anybody.
pub async fn holder(api: &Json) -> Option<String> {
    let leases = api
        .list("/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3Dba65f13e.readiness.node.x-k8s.io")
        .await;
    leases
        .iter()
        .filter_map(|lease| lease["spec"]["holderIdentity"].as_str())
        .find(|name| !name.is_empty())
        .map(String::from)
}

/// Presses keys that open a dialog, waits for its preview to show `text`, and confirms it.
pub async fn confirm(console: &Pty, keys: &str, text: &str) {
    console.keys(keys);
    console.await_screen(text, |screen| screen.contains(text) && screen.contains("y confirm")).await;
    console.keys("y");
    await_gone(console, "y confirm").await;
}

pub async fn await_gone(console: &Pty, text: &str) {
    console.await_screen(&format!("no {text}"), |screen| !screen.contains(text)).await;
}

/// Waits until one line of the screen has each of these words. A write is reported before the watch has shown it, so
/// a key that depends on the write must wait for its row.
pub async fn await_row(console: &Pty, words: &[&str]) {
    let is_the_row = |line: &str| words.iter().all(|word| line.split_whitespace().any(|shown| shown == *word));
    console.await_screen(&format!("a row with {words:?}"), |screen| screen.lines().any(is_the_row)).await;
}

/// Waits until the header shows this console enforcing, and a node held.
pub async fn await_enforcing(console: &Pty) {
    await_row(console, &["enforcer:", "this", "console", "1", "held"]).await;
}

/// Opens a picker, and takes a choice that may have to come from the disk first.
pub async fn pick(console: &Pty, key: &str, choice: &str) {
    console.keys(key);
    console.await_screen(choice, |screen| screen.contains(choice) && screen.contains("enter choose")).await;
    console.keys(&format!("{choice}\r"));
}
