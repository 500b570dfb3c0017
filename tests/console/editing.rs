//! From a template to a rule in a real cluster, and no text lost on the way.

use rustix::process::Signal;
use serde_json::json;

use crate::{
    support::{Pty, RULES, eventually},
    world::{GATE, SAVE, await_enforcing, confirm, pick, plane_with_gate},
};

const APPLY: &str = "\x01";
const EXTERNAL_EDITOR: &str = "\x05";

#[tokio::test]
async fn creating_and_replacing_a_rule() {
    let (plane, api) = plane_with_gate(json!({})).await;
    let console = Pty::with(&["--controller", "--view", "rules"]).kubeconfig(plane.kubeconfig());
    let console = console.env("EDITOR", "sed -i -e s/Agent/Other/ -e s/gate-copy/second/").spawn();
    console.await_text("3/4 released").await;
    await_enforcing(&console).await;

    console.keys("ncopy of\r");
    console.await_text("Blast radius of gate-copy").await;
    console.keys(EXTERNAL_EDITOR);
    console.await_text("Blast radius of second").await;
    confirm(&console, APPLY, "Create second as a dry run in test?").await;
    console.await_text("Rule second: dry run").await;
    assert_eq!(api.rule("second").await["spec"]["dryRun"], true);

    for name in ["n1", "n2", "n3"] {
        api.set_condition(name, "Other", "True").await;
    }
    console.await_text("would change nothing").await;
    let old = api.rule("gate").await["metadata"]["uid"].clone();
    console.keys("ge");
    console.await_text("Blast radius of gate").await;
    console.keys(EXTERNAL_EDITOR);
    console.await_text("type: Other").await;
    confirm(&console, APPLY, "Replace gate in test?").await;
    eventually("the replacement", || async {
        assert_eq!(api.readiness_taints("n0").await, [GATE]);
        let rules = api.list(RULES).await;
        rules.len() == 2 && rules[0]["metadata"]["name"] == "gate" && rules[0]["metadata"]["uid"] != old
    })
    .await;
    assert_eq!(api.rule("gate").await["spec"]["conditions"][0]["type"], "Other");
}

#[tokio::test]
async fn a_draft_outlives_a_crash_and_saving_overwrites_nothing_unasked() {
    let state = tempfile::tempdir().unwrap();
    let start = || {
        Pty::with(&["demo", "--nodes", "20"]).env("XDG_STATE_HOME", state.path()).file("mine.yaml", "precious").spawn()
    };
    let mut console = start();
    console.await_text("Needs you").await;
    console.keys("n\r");
    console.await_text("Blast radius of").await;
    console.keys("# a thought worth keeping\r");
    let drafts = state.path().join("nodegate/drafts");
    let is_kept = || async {
        let mut search = tokio::process::Command::new("grep");
        search.args(["-rqs", "--exclude=.*", "worth keeping$"]).arg(&drafts).status().await.unwrap().success()
    };
    eventually("the draft", is_kept).await;
    console.signal(Signal::KILL);
    console.wait_exit().await;

    let console = start();
    console.await_text("Needs you").await;
    pick(&console, "n", "draft:").await;
    console.await_text("# a thought worth keeping").await;
    console.keys(&format!("{SAVE}\x15mine.yaml\r"));
    console.await_text("That file exists").await;
    let saved = || std::fs::read_to_string(console.home().join("mine.yaml")).unwrap();
    assert_eq!(saved(), "precious");
    console.keys("\r");
    console.await_text("saved mine.yaml").await;
    assert!(saved().contains("# a thought worth keeping\n"));
    eventually("the draft to go", || async { !is_kept().await }).await;
}
