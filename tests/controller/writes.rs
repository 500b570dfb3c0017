//! How nodes are written: once, within bounds, and through failures.

use std::time::Duration;

use nodegate::controller::Options;
use serde_json::json;

use crate::{
    support::{NODES, RULES, unelected},
    tap::{Fate, Seen},
    world::{AGENT, World, gate, tainted},
};

pub async fn all_rules_go_in_one_write(w: World) {
    w.add_rule("cni").await;
    w.add_rule("csi").await;
    w.add_rule_with("boot", json!({"spec": {"enforcementMode": "bootstrap-only"}})).await;
    let _controller = w.start();
    for rule in ["boot", "cni", "csi"] {
        w.await_status(rule, "any", |status| !status.is_null()).await;
    }
    w.add_node("a", "False").await;
    w.await_gates("a", "boot,cni,csi").await;
    let taints = w.node("a").await["spec"]["taints"].take();
    let timed = taints.as_array().unwrap().iter().filter(|t| t["value"] == "pending" && t["timeAdded"].is_string());
    assert_eq!(timed.count(), 3, "{taints}");
    w.report("a", "True").await;
    w.await_gates("a", "").await;
    w.settle().await;
    assert_eq!(w.writes_to("a").len(), 2);
}

pub async fn nothing_is_written_twice_while_the_watch_lags(w: World) {
    w.add_node("a", "False").await;
    let controller = w.start();
    w.settle().await;
    w.tap.hold_node_watch();
    w.add_rule("cni").await;
    w.await_gates("a", "cni").await;
    // Each new rule has every node looked at again.
    w.add_rule("csi").await;
    w.await_status("csi", "any", |status| !status.is_null()).await;
    let seen = controller.store.snapshot().nodes[&*w.name("a")].clone();
    assert!(!seen.taints.iter().any(|taint| taint.is_readiness()), "the watch is behind");
    assert_eq!(w.writes_to("a").len(), 1);

    // The controller cannot see its own taint yet, and must not let the rule go without it.
    w.api.delete(&w.rule_path("cni")).await;
    w.add_rule_with("later", json!({"spec": {"dryRun": true}})).await;
    w.await_status("later", "any", |status| !status.is_null()).await;
    assert!(w.api.exists(&w.rule_path("cni")).await);
    w.tap.clear();
    w.await_gates("a", "csi").await;
    assert_eq!(w.writes_to("a").len(), 2);
}

pub async fn a_failing_write_is_reported_retried_and_cleared(w: World) {
    let broken = w.node_path("broken");
    w.tap.on(move |seen| seen.path == broken, Fate::Refuse(500));
    w.add_node("broken", "False").await;
    w.add_node("fine", "False").await;
    w.add_rule("cni").await;
    let _controller = w.start();
    let status = w.await_status("cni", "a failure", |status| w.names(&status["failedNodes"]) == "broken").await;
    let failure = &status["failedNodes"][0];
    assert_eq!((&failure["reason"], &failure["message"]), (&json!("AddTaintError"), &json!("the test says no")));
    assert_eq!(w.names(&status["appliedNodes"]), "fine");
    assert_eq!(w.await_event("broken", "AddTaintError").await["type"], "Warning");

    let tries = w.tap.await_count("more tries", 6, |seen| seen.path == w.node_path("broken")).await;
    assert!(tries[5].at - tries[4].at > Duration::from_secs(1), "the pauses grow");
    w.tap.clear();
    w.await_gates("broken", "cni").await;
    let status = w.await_status("cni", "no failure", |status| status["failedNodes"].is_null()).await;
    assert_eq!(w.names(&status["appliedNodes"]), "broken,fine");
    assert_eq!(w.events("broken", "AddTaintError").await.len(), 1);
}

/// Whether a write would put on the taint of the rule `banned`.
pub fn bans(seen: &Seen) -> bool {
    seen.writes_node() && seen.body["spec"].to_string().contains("banned")
}

pub async fn a_refused_taint_blocks_no_other(w: World) {
    w.tap.on(bans, Fate::Refuse(422));
    w.add_rule("banned").await;
    w.add_rule("cni").await;
    w.add_node("a", "False").await;
    let _controller = w.start();
    w.await_gates("a", "cni").await;
    w.await_status("banned", "a failure", |status| w.names(&status["failedNodes"]) == "a").await;
    assert!(w.api.get(&w.rule_path("cni")).await["status"]["failedNodes"].is_null());
    w.tap.clear();
    w.await_gates("a", "banned,cni").await;
}

pub async fn a_rule_that_cannot_work_spoils_no_other(w: World) {
    let nonsense = json!({"matchExpressions": [{"key": "zone", "operator": "Near"}]});
    w.add_rule_with("value", json!({"spec": {"taint": {"value": "not ready!"}}})).await;
    w.add_rule_with("selector", json!({"spec": {"nodeSelector": nonsense}})).await;
    w.add_rule("cni").await;
    w.add_node("a", "False").await;
    let _controller = w.start();
    w.await_gates("a", "cni").await;
    w.add_node("b", "False").await;
    for (rule, cause) in [("value", "not ready!"), ("selector", "Near")] {
        let status = w.await_status(rule, "failures", |status| w.names(&status["failedNodes"]) == "a,b").await;
        assert!(status["failedNodes"][0]["message"].as_str().unwrap().contains(cause), "{status}");
        assert!(status["appliedNodes"].is_null(), "{status}");
        assert_eq!(w.await_event(rule, "InvalidRule").await["type"], "Warning");
        w.remove_rule(rule).await;
    }
    assert_eq!(w.writes_to("a").len(), 1);
}

pub async fn writes_in_flight_are_bounded(w: World) {
    let nodes = ["a", "b", "c", "d", "e"];
    for node in nodes {
        w.add_node(node, "False").await;
    }
    w.add_rule("cni").await;
    w.tap.on(Seen::writes_node, Fate::Stall);
    let _controller = w.start_with(Options { writes_in_flight: 2, ..unelected() });
    w.await_status("cni", "any", |status| !status.is_null()).await;
    assert_eq!(w.tap.seen(Seen::writes_node).len(), 2);
    w.tap.clear();
    for node in nodes {
        w.await_gates(node, "cni").await;
    }
}

pub async fn retry_after_is_obeyed(w: World) {
    w.add_node("a", "False").await;
    w.add_node("b", "False").await;
    w.add_rule("cni").await;
    type Picks = fn(&Seen) -> bool;
    let kinds: [(&str, Picks); 5] = [
        ("lists", |seen| seen.lists(NODES)),
        ("finalizer", Seen::writes_finalizer),
        ("nodes", Seen::writes_node),
        ("status", Seen::writes_status),
        ("events", Seen::writes_event),
    ];
    let first_only = std::sync::Arc::new(parking_lot::Mutex::new([true; 5]));
    for (index, (_, picks)) in kinds.into_iter().enumerate() {
        let first_only = first_only.clone();
        w.tap.on(move |seen| picks(seen) && std::mem::take(&mut first_only.lock()[index]), Fate::Throttle(2));
    }
    let _controller = w.start_with(Options { writes_in_flight: 1, ..unelected() });
    for node in ["a", "b"] {
        w.await_gates(node, "cni").await;
        w.await_event(node, "TaintAdded").await;
    }
    for (what, picks) in kinds {
        let tries = w.tap.await_count(what, 2, picks).await;
        // Events go several at a time, so the second may have left before the first was refused.
        let again =
            tries.iter().skip(1).find(|seen| what != "events" || seen.body["regarding"] == tries[0].body["regarding"]);
        assert!(again.unwrap().at - tries[0].at >= Duration::from_secs(2), "{what}");
    }
}

pub async fn nothing_is_written_before_both_lists(w: World) {
    // With the rules alone it could drop a finalizer too soon; with the nodes alone, misjudge a shared taint.
    w.add_node_with("a", &[(AGENT, "True")], tainted([gate("cni")])).await;
    w.add_rule("cni").await;
    for unlisted in [NODES, RULES] {
        let w = w.with_own_tap();
        w.tap.on(move |seen| seen.lists(unlisted), Fate::Refuse(503));
        let _controllers = [w.start(), w.start_with(Options::default())];
        w.tap.await_count("retries of the list", 8, |seen| seen.lists(unlisted)).await;
        assert!(w.tap.seen(Seen::is_write).is_empty());
    }
    let _controller = w.start();
    w.await_gates("a", "").await;
}
