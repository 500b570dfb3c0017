//! What a rule's status says, and when it is written.

use nodegate::{
    cluster::{Access, Store},
    model::{Change, Kind, MARK_PREFIX, Node, STATUS_LIST_LIMIT},
};
use serde_json::{Value, json};

use crate::{
    support::{Running, merged, unelected},
    tap::{Fate, Seen},
    world::{AGENT, World, elsewhere, gate, tainted},
};

pub fn held(status: &Value) -> usize {
    status["nodeEvaluations"].as_array().into_iter().flatten().filter(|node| node["taintStatus"] == "Present").count()
}

pub async fn status_lists_the_selected_nodes_of_the_moment(w: World) {
    let _controller = w.start();
    w.add_node("a", "True").await;
    w.add_node_with("b", &[], json!({})).await;
    w.add_node("c", "Maybe").await;
    w.add_node_with("outside", &[], elsewhere()).await;
    w.add_rule("cni").await;
    let status = w.await_status("cni", "two held", |status| held(status) == 2).await;
    assert_eq!((w.names(&status["appliedNodes"]), &status["observedGeneration"]), ("a,b,c".into(), &json!(1)));
    for (at, current, taint) in [(0, "True", "Absent"), (1, "Unknown", "Present"), (2, "Unknown", "Present")] {
        let node = &status["nodeEvaluations"][at];
        let results = json!([{"type": AGENT, "currentStatus": current, "requiredStatus": "True"}]);
        assert_eq!((&node["conditionResults"], &node["taintStatus"]), (&results, &json!(taint)));
    }

    let await_listed = async |nodes: &str| {
        let lists = |status: &Value| ["appliedNodes", "nodeEvaluations"].map(|list| w.names(&status[list]));
        w.await_status("cni", nodes, |status| lists(status) == [nodes; 2]).await;
    };
    w.add_node("d", "True").await;
    await_listed("a,b,c,d").await;
    w.api.delete(&w.node_path("b")).await;
    await_listed("a,c,d").await;
    w.patch_node("a", elsewhere()).await;
    await_listed("c,d").await;
}

pub async fn a_stuck_status_write_delays_no_taint(w: World) {
    w.tap.on(|seen| seen.writes_status() || seen.writes_event(), Fate::Stall);
    let _controller = w.start();
    w.add_rule("cni").await;
    w.tap.await_count("a status write", 1, Seen::writes_status).await;
    for node in ["a", "b", "c"] {
        w.add_node(node, "False").await;
        w.await_gates(node, "cni").await;
    }
    assert_eq!(w.tap.seen(Seen::writes_status).len(), 1);
    w.tap.clear();
    w.await_status("cni", "all three", |status| held(status) == 3).await;
}

pub async fn steady_churn_starves_neither_status_nor_events(w: World) {
    // While one write hangs, there is never a lull.
    let stuck = w.node_path("stuck");
    w.tap.on(move |seen| seen.path == stuck, Fate::Stall);
    w.add_node("stuck", "False").await;
    w.add_node("other", "False").await;
    w.add_rule("cni").await;
    let _controller = w.start();
    w.await_status("cni", "the other node", |status| held(status) == 1).await;
    w.await_event("other", "TaintAdded").await;
    assert_eq!(w.writes_to("stuck").len(), 1, "the first write has not even timed out");
}

pub async fn an_unchanged_status_is_not_written_again(w: World) {
    w.add_node("a", "False").await;
    w.add_rule("cni").await;
    let controller = w.start();
    w.await_status("cni", "a held node", |status| held(status) == 1).await;
    drop(controller);

    let w = w.with_own_tap();
    let _controller = w.start();
    w.report("a", "False").await;
    w.settle().await;
    assert!(w.tap.seen(|seen| seen.path.starts_with(&w.rule_path("cni"))).is_empty());
}

/// The nodes exist only in the controller's store: none needs a write, and it is the status that must fit.
#[tokio::test]
async fn a_huge_status_fits_and_keeps_held_nodes() {
    let w = World::on(crate::shared_server().await);
    const FLEET: usize = STATUS_LIST_LIMIT + 100;
    let mark = format!("{MARK_PREFIX}{}", w.add_rule("big").await["metadata"]["uid"].as_str().unwrap());
    let node = |number: usize| {
        let name = format!("ip-10-0-{number:05}.eu-central-1.compute.internal");
        let is_held = number >= FLEET - 50;
        let node = w.node_object(&name, &[(AGENT, if is_held { "False" } else { "True" })]);
        let held = merged(tainted([gate("big")]), json!({"metadata": {"labels": {&mark: "big.NoSchedule"}}}));
        serde_json::from_value::<Node>(if is_held { merged(node, held) } else { node }).unwrap()
    };
    let store = Store::default();
    store.apply(Change::Listed((0..FLEET).map(node).collect()));
    let _controller = Running::start(w.controller_api(Access::ReadWrite), store, &[Kind::Rules], unelected());
    let status = w.await_status("big", "any", |status| !status.is_null()).await;
    assert_eq!(w.tap.seen(Seen::writes_status).len(), 1, "it fits at the first try");
    assert_eq!((held(&status), status["appliedNodes"].as_array().unwrap().len()), (50, STATUS_LIST_LIMIT));
    assert!(status["nodeEvaluations"].as_array().unwrap().len() > 1000);
    let stored = w.api.get(&w.rule_path("big")).await;
    assert!(stored["metadata"]["managedFields"].is_array(), "the server drops them from an object that is too large");
}
