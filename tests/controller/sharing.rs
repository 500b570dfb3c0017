//! Whose taint it is: selectors that nodes leave, rules that share a taint, and other writers.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use chrono::Utc;
use futures::FutureExt;
use nodegate::model::{ANNOTATION_BYTES, HELD_BY, MARK_PREFIX, stamp};
use serde_json::{Value, json};

use crate::{
    support::{eventually, merged, taint},
    tap::{Fate, Seen},
    world::{AGENT, World, annotated, elsewhere, gate, tainted},
};

pub async fn a_node_that_leaves_the_selector_is_released(w: World) {
    let _controller = w.start();
    w.add_rule("gpu").await;
    w.add_node_with("unlabelled", &[(AGENT, "True")], merged(elsewhere(), tainted([gate("gpu")]))).await;
    w.add_node("leaver", "False").await;
    w.await_gates("leaver", "gpu").await;
    w.patch_node("leaver", elsewhere()).await;
    w.await_gates("leaver", "").await;

    // Once released, it is a stranger like any other.
    w.settle().await;
    w.patch_node("leaver", tainted([gate("gpu")])).await;
    w.settle().await;
    w.remove_rule("gpu").await;
    assert_eq!((w.gates("leaver").await, w.gates("unlabelled").await), ("gpu".into(), "gpu".into()));
}

/// As after upstream's controller, which marks nothing.
pub async fn the_status_remembers_while_no_controller_runs(w: World) {
    w.tap.on(|seen| seen.writes_node() && !seen.writes_taints(), Fate::Refuse(403));
    let controller = w.start();
    w.add_node_with("adopted", &[], tainted([gate("gpu")])).await;
    w.add_rule("gpu").await;
    w.await_status("gpu", "a held node", |status| status["nodeEvaluations"][0]["taintStatus"] == "Present").await;
    drop(controller);
    w.patch_node("adopted", elsewhere()).await;
    let _controller = w.start();
    w.await_gates("adopted", "").await;
}

pub async fn a_crash_before_the_status_strands_no_node(w: World) {
    w.tap.on(Seen::writes_status, Fate::Refuse(500));
    let controller = w.start();
    let rule = w.add_rule("gpu").await;
    for node in ["leaver", "stayer"] {
        w.add_node(node, "False").await;
        w.await_gates(node, "gpu").await;
    }
    drop(controller);
    w.patch_node("leaver", elsewhere()).await;
    // A node can copy the note, and an administrator's taint may well have a time.
    let copied = json!({"metadata": {"annotations": w.node("leaver").await["metadata"]["annotations"]}});
    assert!(copied.to_string().contains(rule["metadata"]["uid"].as_str().unwrap()));
    let timed = merged(gate("gpu"), json!({"timeAdded": stamp(Utc::now())}));
    w.add_node_with("copycat", &[], merged(merged(elsewhere(), copied), tainted([timed]))).await;

    let w = w.with_own_tap();
    let _controller = w.start();
    w.await_gates("leaver", "").await;
    w.await_event("leaver", "TaintRemoved").await;
    assert_eq!(w.gates("copycat").await, "gpu");
    assert!(w.events("stayer", "TaintAdopted").await.is_empty());
}

pub async fn rules_that_share_a_taint_never_flap(w: World) {
    let second = json!({"spec": {"taint": gate("first"), "conditions": [{"type": "B", "requiredStatus": "True"}]}});
    w.add_rule("first").await;
    w.add_rule_with("second", second).await;
    w.add_node_with("split", &[(AGENT, "True"), ("B", "False")], json!({})).await;
    w.add_node_with("neither", &[], json!({})).await;
    let _controller = w.start();
    for node in ["split", "neither"] {
        w.await_gates(node, "first").await;
    }
    // The rule that wants it changes, and the taint stays.
    w.report("split", "False").await;
    w.api.set_condition(&w.name("split"), "B", "True").await;
    w.settle().await;
    assert_eq!((w.taint_writes_to("split"), w.taint_writes_to("neither")), (1, 1));

    w.remove_rule("first").await;
    assert_eq!((w.gates("split").await, w.gates("neither").await), ("".into(), "first".into()));
    w.remove_rule("second").await;
    assert_eq!(w.gates("neither").await, "");
}

pub async fn a_rule_goes_only_once_its_heir_has_marked_their_taint(w: World) {
    let _controller = w.start();
    w.add_rule("old").await;
    w.add_node("a", "False").await;
    w.await_gates("a", "old").await;
    // Without its finalizer the heir could vanish at any moment, and leave the taint to nobody.
    let heir = w.rule_path("heir");
    w.tap.on(move |seen| seen.path == heir, Fate::Refuse(409));
    let heir = w.add_rule_with("heir", json!({"spec": {"taint": gate("old")}})).await;
    w.api.delete(&w.rule_path("old")).await;
    w.settle().await;
    assert!(w.api.exists(&w.rule_path("old")).await);
    w.tap.clear();
    w.await_gone("old").await;
    assert_eq!(marks(&w.node("a").await), [heir["metadata"]["uid"].as_str().unwrap()]);
    assert_eq!(w.taint_writes_to("a"), 1);
}

/// The uids of the rules that have marked the node.
fn marks(node: &Value) -> Vec<&str> {
    node["metadata"]["labels"].as_object().unwrap().keys().filter_map(|key| key.strip_prefix(MARK_PREFIX)).collect()
}

pub async fn an_adopted_taint_outlasts_a_crash_before_the_status(w: World) {
    w.tap.on(Seen::writes_status, Fate::Refuse(500));
    w.add_node_with("adopted", &[], tainted([gate("gpu")])).await;
    w.add_rule("gpu").await;
    let controller = w.start();
    eventually("the mark", || async { marks(&w.node("adopted").await).len() == 1 }).await;
    drop(controller);
    w.patch_node("adopted", elsewhere()).await;
    let _controller = w.start();
    w.await_gates("adopted", "").await;
    assert_eq!(marks(&w.node("adopted").await), [""; 0]);
}

pub async fn a_node_that_fills_its_annotations_is_held_and_released(w: World) {
    w.add_rule_with("boot", json!({"spec": {"enforcementMode": "bootstrap-only"}})).await;
    w.add_node_with("full", &[(AGENT, "False")], annotated("x", "x".repeat(ANNOTATION_BYTES - 1))).await;
    let _controller = w.start();
    w.await_gates("full", "boot").await;
    w.report("full", "True").await;
    w.await_gates("full", "").await;
    w.settle().await;
    assert_eq!(w.taint_writes_to("full"), w.writes_to("full").len(), "nothing is tried that cannot fit");
}

pub async fn a_server_that_refuses_marks_still_gets_taints(w: World) {
    let is_marking = |seen: &Seen| seen.writes_node() && !seen.body["metadata"]["labels"].is_null();
    w.tap.on(is_marking, Fate::Refuse(403));
    w.add_rule("cni").await;
    w.add_node("a", "False").await;
    let _controller = w.start();
    w.await_gates("a", "cni").await;
    let status =
        w.await_status("cni", "a held node", |status| status["nodeEvaluations"][0]["taintStatus"] == "Present").await;
    assert!(status["failedNodes"].is_null(), "{status}");
    w.settle().await;
    assert_eq!(w.tap.seen(is_marking).len(), 2, "once with the taint, and once alone");
    w.patch_node("a", elsewhere()).await;
    w.await_gates("a", "").await;
}

/// As when the join webhook of a replica had not yet heard of the deletion.
pub async fn a_taint_that_arrives_after_its_rule_has_gone_is_lifted(w: World) {
    let _controller = w.start();
    let rule = w.add_rule("cni").await;
    w.await_status("cni", "any", |status| !status.is_null()).await;
    w.remove_rule("cni").await;
    let note =
        annotated(HELD_BY, format!("readiness.k8s.io/cni:NoSchedule={}", rule["metadata"]["uid"].as_str().unwrap()));
    w.add_node_with("stranger", &[], tainted([gate("cni")])).await;
    w.add_node_with("late", &[], merged(note, tainted([gate("cni")]))).await;
    w.await_gates("late", "").await;
    assert_eq!(w.gates("stranger").await, "cni");
}

pub async fn other_writers_taints_survive_conflicts(w: World) {
    const CONFLICTS: usize = 10;
    let theirs = |turn: usize| {
        merged(taint(&format!("example.com/turn-{turn}"), "NoExecute"), json!({"timeAdded": "2020-01-02T03:04:05Z"}))
    };
    w.add_node("busy", "False").await;
    w.add_rule("cni").await;
    // Just before each of our writes, another writer swaps its taint for the next one.
    let (turns, other) = (Arc::new(AtomicUsize::new(0)), w.clone());
    let interfere = move || {
        let (turn, other) = (turns.fetch_add(1, Ordering::Relaxed) + 1, other.clone());
        async move {
            if turn <= CONFLICTS {
                other.patch_node("busy", tainted([theirs(turn)])).await;
            }
        }
        .boxed()
    };
    w.tap.on(Seen::writes_node, Fate::After(Arc::new(interfere)));
    let _controller = w.start();
    w.await_gates("busy", "cni").await;
    assert_eq!(w.writes_to("busy").len(), CONFLICTS + 1);
    let taints = w.node("busy").await["spec"]["taints"].take();
    assert_eq!((&taints[0], taints.as_array().unwrap().len()), (&theirs(CONFLICTS), 2));

    w.report("busy", "True").await;
    w.await_gates("busy", "").await;
    assert_eq!(w.node("busy").await["spec"]["taints"], json!([theirs(CONFLICTS)]));
}
