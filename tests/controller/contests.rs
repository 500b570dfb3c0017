//! Another writer that keeps undoing what the controller does.

use std::time::Duration;

use nodegate::{
    analysis,
    cluster::{self, Access},
    model::{CONTESTED, Kind, MAX_HELD},
};
use serde_json::json;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    support::{eventually, taint},
    tap::Seen,
    world::{World, annotated, gate, tainted},
};

/// A tool that keeps the rule's taint on the node, or off it.
fn insist(w: &World, node: &'static str, held: bool) -> AbortOnDropHandle<()> {
    let w = w.clone();
    let taints = tainted([taint("example.com/own", "NoSchedule")].into_iter().chain(held.then(|| gate("cni"))));
    AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            if w.gates(node).await.is_empty() == held {
                w.api.merge_patch(&format!("{}?fieldManager=pool-operator", w.node_path(node)), &taints).await;
            }
            sleep(Duration::from_millis(20)).await;
        }
    }))
}

pub async fn a_writer_that_undoes_our_changes_is_named(w: World) {
    w.add_node("well", "True").await;
    w.add_node("sick", "False").await;
    w.add_rule("cni").await;
    let _tools = [insist(&w, "well", true), insist(&w, "sick", false)];
    let _controller = w.start();
    for (node, undoing) in [("well", "putting back"), ("sick", "removing")] {
        let note = w.await_event(node, CONTESTED).await["note"].take();
        assert!(note.as_str().unwrap().contains(&format!("pool-operator keeps {undoing} the taint")), "{note}");
    }
    let finding = eventually("the finding", || async {
        let api = w.with_own_tap().controller_api(Access::ReadOnly);
        let cluster = cluster::snapshot(&api, &[Kind::Nodes, Kind::Rules]).await;
        analysis::findings(&cluster, w.clock.now())
            .into_iter()
            .find(|it| it.kind() == analysis::FindingKind::ContestedTaint && it.nodes.len() == 2)
    });
    assert!(nodegate::report::describe(finding.await, w.clock.now()).message.contains("pool-operator"));
    w.remove_rule("cni").await;
}

#[tokio::test(start_paused = true)]
async fn it_is_answered_less_and_less_often_and_delays_nothing_else() {
    let (w, _) = World::in_memory();
    w.add_node("a", "True").await;
    w.add_rule("cni").await;
    let tool = insist(&w, "a", true);
    let _controller = w.start();
    sleep(Duration::from_secs(16)).await;
    assert_eq!((w.writes_to("a").len(), w.tap.seen(Seen::writes_event).len()), (7, 4));

    let needs = json!([{"type": "Other", "requiredStatus": "True"}]);
    w.add_rule_with("csi", json!({"spec": {"conditions": needs}})).await;
    sleep(Duration::from_secs(1)).await;
    assert_eq!(w.gates("a").await, "cni,csi");
    drop(tool);
    w.await_gates("a", "csi").await;
    w.await_status("cni", "no failure", |status| status["failedNodes"].is_null()).await;
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_moves_the_taint_from_node_to_node_does_not_restart_the_count() {
    let (w, _) = World::in_memory();
    let nodes = ["a", "b", "c"];
    for node in nodes {
        w.add_node(node, "False").await;
    }
    w.add_rule_with("cni", annotated(MAX_HELD, "1")).await;
    let _tools = nodes.map(|node| insist(&w, node, false));
    let _controller = w.start();
    sleep(Duration::from_secs(14)).await;
    assert_eq!(nodes.map(|node| w.taint_writes_to(node)), [6, 6, 6]);
}
