//! What one rule does: modes, policies, dry runs and the finalizer.

use nodegate::model::{BOOTSTRAP_PREFIX, FINALIZER};
use serde_json::{Value, json};

use crate::{
    support::{eventually, merged},
    tap::{Fate, Seen},
    world::{AGENT, World, elsewhere, gate, tainted},
};

fn dry_run(on: bool) -> Value {
    json!({"spec": {"dryRun": on}})
}

pub async fn a_continuous_rule_follows_its_condition(w: World) {
    let _controller = w.start();
    let sick = w.add_node("sick", "False").await;
    w.add_node("well", "True").await;
    // A taint is matched by key and effect, whatever its value.
    w.add_node_with("early", &[], tainted([merged(gate("cni"), json!({"value": "other"}))])).await;
    w.add_node_with("outside", &[], elsewhere()).await;
    w.add_rule("cni").await;
    w.await_gates("sick", "cni").await;

    let added = w.await_event("sick", "TaintAdded").await;
    assert_eq!((&added["type"], &added["action"]), (&json!("Normal"), &json!("AddTaint")));
    assert_eq!((&added["regarding"]["kind"], &added["regarding"]["uid"]), (&json!("Node"), &sick["metadata"]["uid"]));
    assert_eq!(w.await_event("early", "TaintAdopted").await["action"], "AdoptTaint");
    for untouched in ["well", "outside"] {
        assert!(w.writes_to(untouched).is_empty(), "{untouched}");
    }
    assert_eq!(w.taint_writes_to("early"), 0);

    for node in ["sick", "early"] {
        w.report(node, "True").await;
        w.await_gates(node, "").await;
        assert_eq!(w.await_event(node, "TaintRemoved").await["action"], "RemoveTaint");
    }
    for part in ["annotations", "labels"] {
        assert_eq!(w.node("sick").await["metadata"][part], sick["metadata"][part]);
    }
    w.report("sick", "Unknown").await;
    w.await_gates("sick", "cni").await;
    assert!(w.events("sick", "TaintAdopted").await.is_empty());
}

pub async fn policies_and_defaults_decide_what_is_met(w: World) {
    let needs = json!([{"type": "A", "requiredStatus": "True"}, {"type": "B", "requiredStatus": "False"}]);
    w.add_rule_with("all", json!({"spec": {"conditions": needs}})).await;
    let any = w.add_rule_with("any", json!({"spec": {"conditions": needs, "conditionPolicy": "anyOf"}})).await;
    let lenient = json!([{"type": "B", "requiredStatus": "False", "defaultStatus": "False"}]);
    w.add_rule_with("lenient", json!({"spec": {"conditions": lenient}})).await;
    // The CRD of upstream's v0.5.0 prunes the policy, which leaves allOf.
    let one_of_two = |gates: &str| {
        if any["spec"]["conditionPolicy"].is_null() { gates.replace("all", "all,any") } else { gates.into() }
    };
    let _controller = w.start();
    for (node, conditions, gates) in [
        ("both", &[("A", "True"), ("B", "False")][..], String::new()),
        ("first", &[("A", "True"), ("B", "True")], one_of_two("all,lenient")),
        ("second", &[("B", "False")], one_of_two("all")),
        ("unknown", &[("B", "Unknown")], "all,any,lenient".into()),
        ("silent", &[], "all,any".into()),
    ] {
        w.add_node_with(node, conditions, json!({})).await;
        w.await_gates(node, &gates).await;
    }
    w.settle().await;
    assert_eq!((w.gates("both").await, w.gates("silent").await), ("".into(), "all,any".into()));
}

pub async fn a_bootstrap_rule_lets_go_for_good(w: World) {
    let rule = w.add_rule_with("boot", json!({"spec": {"enforcementMode": "bootstrap-only"}})).await;
    let key = format!("{BOOTSTRAP_PREFIX}{}", rule["metadata"]["uid"].as_str().unwrap());
    let older = json!({"metadata": {"annotations": {format!("{BOOTSTRAP_PREFIX}{}", w.name("boot")): "true"}}});
    w.add_node_with("veteran", &[(AGENT, "False")], older).await;
    w.add_node("ready", "True").await;
    w.add_node("new", "False").await;
    let _controller = w.start();
    w.await_gates("new", "boot").await;
    w.report("new", "True").await;
    w.await_gates("new", "").await;
    let done = json!({"rule-name": w.name("boot")}).to_string();
    assert_eq!(w.node("new").await["metadata"]["annotations"][&key], done, "it goes in the write that lifts the taint");

    w.report("new", "False").await;
    w.settle().await;
    assert_eq!(w.node("ready").await["metadata"]["annotations"][&key], done);
    assert_eq!((w.gates("new").await, w.gates("veteran").await), ("".into(), "".into()));

    // A provider puts the taint back. It stays while the condition fails, and no longer.
    w.patch_node("new", tainted([gate("boot")])).await;
    w.settle().await;
    assert_eq!(w.gates("new").await, "boot");
    w.report("new", "True").await;
    w.await_gates("new", "").await;
    w.patch_node("new", tainted([gate("boot")])).await;
    w.await_gates("new", "").await;
}

pub async fn a_dry_run_reports_and_writes_no_node(w: World) {
    let _controller = w.start();
    w.add_node("sick", "False").await;
    w.add_node_with("silent", &[], json!({})).await;
    w.add_node_with("cured", &[(AGENT, "True")], tainted([gate("csi")])).await;
    w.add_node_with("outside", &[], elsewhere()).await;
    w.add_rule_with("csi", dry_run(true)).await;
    let await_results = async |expected: [u64; 4]| {
        let counts = |status: &Value| {
            ["affectedNodes", "taintsToAdd", "taintsToRemove", "riskyOperations"]
                .map(|field| status["dryRunResults"][field].as_u64())
        };
        w.await_status("csi", &format!("{expected:?}"), |status| counts(status) == expected.map(Some)).await
    };
    let status = await_results([3, 2, 1, 1]).await;
    assert!(status["dryRunResults"]["summary"].as_str().unwrap().contains("hold 2"));
    w.report("silent", "True").await;
    await_results([3, 1, 1, 0]).await;
    w.add_node("joiner", "False").await;
    await_results([4, 2, 1, 0]).await;
    w.api.delete(&w.node_path("sick")).await;
    await_results([3, 1, 1, 0]).await;

    w.remove_rule("csi").await;
    assert!(w.tap.seen(Seen::writes_node).is_empty());
    assert_eq!(w.gates("cured").await, "csi");
}

pub async fn turning_a_dry_run_on_leaves_taints_until_deletion(w: World) {
    let controller = w.start();
    w.add_node("a", "False").await;
    w.add_rule_with("csi", dry_run(true)).await;
    w.await_status("csi", "results", |status| status["dryRunResults"]["taintsToAdd"] == 1).await;
    w.patch_rule("csi", dry_run(false)).await;
    w.await_gates("a", "csi").await;
    let status = w.await_status("csi", "the second generation", |status| status["observedGeneration"] == 2).await;
    assert!(status["dryRunResults"].is_null(), "{status}");

    w.patch_rule("csi", dry_run(true)).await;
    w.await_status("csi", "the third generation", |status| status["observedGeneration"] == 3).await;
    w.report("a", "True").await;
    w.await_status("csi", "a release to come", |status| status["dryRunResults"]["taintsToRemove"] == 1).await;
    assert_eq!(w.gates("a").await, "csi");

    controller.stop().await;
    let _controller = w.start();
    w.remove_rule("csi").await;
    assert_eq!(w.gates("a").await, "");
}

pub async fn the_finalizer_stays_until_the_taints_are_gone(w: World) {
    let _controller = w.start();
    w.add_rule_with("cni", json!({"metadata": {"finalizers": ["example.com/other"]}})).await;
    for node in ["easy", "stubborn"] {
        w.add_node(node, "False").await;
        w.await_gates(node, "cni").await;
    }
    let stubborn = w.node_path("stubborn");
    w.tap.on(move |seen| seen.path == stubborn, Fate::Refuse(500));
    w.api.delete(&w.rule_path("cni")).await;
    w.await_gates("easy", "").await;
    let status = w.await_status("cni", "a failure", |status| w.names(&status["failedNodes"]) == "stubborn").await;
    assert_eq!(status["failedNodes"][0]["reason"], "RemoveTaintError");
    let finalizers = async || w.api.get(&w.rule_path("cni")).await["metadata"]["finalizers"].take();
    assert_eq!(finalizers().await, json!(["example.com/other", FINALIZER]));

    w.tap.clear();
    eventually("the finalizer to go", || async { finalizers().await == json!(["example.com/other"]) }).await;
    assert_eq!(w.gates("stubborn").await, "");
}

pub async fn no_taint_goes_on_before_the_finalizer(w: World) {
    let cni = w.rule_path("cni");
    w.tap.on(move |seen| seen.path == cni, Fate::Refuse(403));
    w.add_node("a", "False").await;
    w.add_rule("cni").await;
    w.add_rule("csi").await;
    let _controller = w.start();
    assert_eq!(w.await_event("cni", "RuleWriteError").await["type"], "Warning");
    w.await_gates("a", "csi").await;
    w.tap.clear();
    w.await_gates("a", "cni,csi").await;
}
