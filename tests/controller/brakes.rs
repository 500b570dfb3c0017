//! The annotations that limit a rule.

use std::time::Duration;

use chrono::TimeDelta;
use nodegate::model::{EXEMPT, HOLD_AFTER, MAX_HELD, RELEASE_AFTER, STALE_AFTER, stamp};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    support::eventually,
    world::{AGENT, World, annotated, gate, tainted},
};

pub async fn max_held_spares_nodes_until_there_is_room(w: World) {
    let nodes = ["a", "b", "c", "d", "e"];
    for node in nodes {
        w.add_node(node, "False").await;
    }
    w.add_rule_with("cni", annotated(MAX_HELD, "40%")).await;
    let _controller = w.start();
    assert_eq!(w.await_event("cni", "MaxHeldReached").await["type"], "Warning");
    w.settle().await;
    let first = w.held_among(&nodes).await;
    assert_eq!(first.len(), 2);

    w.report(first[0], "True").await;
    w.await_gates(first[0], "").await;
    eventually("a spared node to take its place", || async { w.held_among(&nodes).await.len() == 2 }).await;
    w.settle().await;
    assert_eq!(w.held_among(&nodes).await.len(), 2);
    assert_eq!(w.events("cni", "MaxHeldReached").await.len(), 1);

    w.patch_rule("cni", annotated(MAX_HELD, Value::Null)).await;
    eventually("the other sick nodes to be held", || async { w.held_among(&nodes).await.len() == 4 }).await;
}

pub async fn max_held_lifts_nothing(w: World) {
    for node in ["a", "b", "c"] {
        w.add_node_with(node, &[(AGENT, "False")], tainted([gate("cni")])).await;
    }
    w.add_node("d", "False").await;
    w.add_rule_with("cni", annotated(MAX_HELD, "1")).await;
    let _controller = w.start();
    w.report("a", "True").await;
    w.await_gates("a", "").await;
    w.settle().await;
    assert_eq!(w.held_among(&["a", "b", "c", "d"]).await, ["b", "c"]);
}

pub async fn hold_after_waits_except_for_a_joiner(w: World) {
    w.add_rule_with("slow", annotated(HOLD_AFTER, "1h")).await;
    w.add_rule_with("soon", annotated(HOLD_AFTER, "2s")).await;
    w.add_node("old", "True").await;
    let _controller = w.start();
    w.add_node("joiner", "False").await;
    w.await_gates("joiner", "slow,soon").await;

    let failed = Instant::now();
    w.report("old", "False").await;
    w.await_gates("old", "soon").await;
    assert!(failed.elapsed() >= Duration::from_secs(2));
}

pub async fn release_after_waits(w: World) {
    w.add_rule_with("slow", annotated(RELEASE_AFTER, "1h")).await;
    w.add_rule_with("soon", annotated(RELEASE_AFTER, "2s")).await;
    w.add_node("a", "False").await;
    let _controller = w.start();
    w.await_gates("a", "slow,soon").await;
    let recovered = Instant::now();
    w.report("a", "True").await;
    w.await_gates("a", "slow").await;
    assert!(recovered.elapsed() >= Duration::from_secs(2));
    w.remove_rule("slow").await;
    assert_eq!(w.gates("a").await, "");
}

pub async fn stale_after_holds_a_silent_node(w: World) {
    w.add_rule_with("cni", annotated(STALE_AFTER, "3s")).await;
    let last_beat = Instant::now();
    w.add_node("a", "True").await;
    let _controller = w.start();
    w.await_gates("a", "cni").await;
    assert!(last_beat.elapsed() >= Duration::from_secs(3));
    let reads_unknown =
        |status: &Value| status["nodeEvaluations"][0]["conditionResults"][0]["currentStatus"] == "Unknown";
    w.await_status("cni", "an Unknown condition", reads_unknown).await;
    w.report("a", "True").await;
    w.await_event("a", "TaintRemoved").await;
}

pub async fn exempt_releases_until_its_time(w: World) {
    let until = |span| annotated(EXEMPT, format!("{}={}", w.name("a"), stamp(w.clock.now() + span)));
    w.add_rule_with("cni", annotated(RELEASE_AFTER, "1h")).await;
    w.add_node("a", "False").await;
    w.add_node_with("b", &[], annotated(EXEMPT, format!("{}=2999-01-01T00:00:00Z", w.name("b")))).await;
    let _controller = w.start();
    w.await_gates("a", "cni").await;
    w.await_gates("b", "cni").await;
    w.patch_rule("cni", until(TimeDelta::hours(1))).await;
    w.await_gates("a", "").await;
    w.patch_rule("cni", until(TimeDelta::seconds(2))).await;
    w.await_gates("a", "cni").await;
    assert_eq!(w.writes_to("b").len(), 1, "a node cannot exempt itself");
}

pub async fn a_malformed_brake_stops_new_taints(w: World) {
    w.add_rule_with("cni", annotated(HOLD_AFTER, "soon")).await;
    w.add_node("sick", "False").await;
    w.add_node_with("held", &[(AGENT, "False")], tainted([gate("cni")])).await;
    w.add_node_with("cured", &[(AGENT, "True")], tainted([gate("cni")])).await;
    let _controller = w.start();
    let warning = w.await_event("cni", "MalformedBrake").await;
    assert!(warning["type"] == "Warning" && warning["note"].as_str().unwrap().contains(HOLD_AFTER), "{warning}");
    w.settle().await;
    assert_eq!(w.held_among(&["sick", "held", "cured"]).await, ["held"]);
    w.patch_rule("cni", annotated(HOLD_AFTER, "1s")).await;
    w.await_gates("sick", "cni").await;
}
