//! What waits for what. A paused clock makes these exact, however loaded the machine is.

use std::time::Duration;

use nodegate::controller::Options;
use tokio::time::{Instant, sleep};

use crate::{
    status::held,
    support::unelected,
    tap::{Fate, Seen},
    world::World,
    writes::bans,
};

async fn world(rules: &[&str], sick_nodes: usize) -> World {
    let (w, _) = World::in_memory();
    for rule in rules {
        w.add_rule(rule).await;
    }
    for number in 0..sick_nodes {
        w.add_node(&format!("n{number:02}"), "False").await;
    }
    w
}

#[tokio::test(start_paused = true)]
async fn a_write_waits_a_moment_for_a_new_rules_finalizer() {
    let w = world(&["quick", "slow"], 1).await;
    let slow = w.rule_path("slow");
    w.tap.on(move |seen| seen.path == slow, Fate::Stall);
    let _controller = w.start();
    sleep(Duration::from_secs(1)).await;
    w.tap.clear();
    w.await_gates("n00", "quick,slow").await;
    assert_eq!(w.writes_to("n00").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_release_does_not_wait_out_another_rules_backoff() {
    let w = world(&["banned", "cni"], 1).await;
    w.tap.on(bans, Fate::Refuse(422));
    let _controller = w.start();
    let refused = w.tap.await_count("a long backoff", 9, bans).await[8].at;
    w.remove_rule("cni").await;
    assert_eq!(w.gates("n00").await, "");
    assert!(refused.elapsed() < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn taints_go_first_and_one_status_follows() {
    let w = world(&["cni"], 20).await;
    let _controller = w.start_with(Options { writes_per_second: Some(50.0), ..unelected() });
    sleep(Duration::from_secs(5)).await;
    let (taints, statuses) = (w.tap.seen(Seen::writes_node), w.tap.seen(Seen::writes_status));
    assert_eq!((taints.len(), statuses.len(), held(&statuses[0].body["status"])), (20, 1, 20));
    assert!(taints[19].at - taints[0].at >= Duration::from_millis(19 * 20), "the limit on the rate holds");
    let events = w.tap.seen(Seen::writes_event);
    assert_eq!(events.len(), 20);
    assert!(events[0].at > taints[19].at);
}

#[tokio::test(start_paused = true)]
async fn a_nodes_own_change_overtakes_a_backlog() {
    let w = world(&["cni"], 30).await;
    let _controller = w.start_with(Options { writes_per_second: Some(1.0), ..unelected() });
    w.await_gates("n00", "cni").await;
    let cured = Instant::now();
    w.report("n00", "True").await;
    w.await_gates("n00", "").await;
    assert!(cured.elapsed() < Duration::from_secs(3));
}

#[tokio::test(start_paused = true)]
async fn a_stop_writes_the_status_and_events_that_were_waiting() {
    let w = world(&["cni"], 1).await;
    let controller = w.start();
    w.await_gates("n00", "cni").await;
    assert!(w.tap.seen(Seen::writes_status).is_empty());
    controller.stop().await;
    assert_eq!(held(&w.api.get(&w.rule_path("cni")).await["status"]), 1);
    assert_eq!(w.events("n00", "TaintAdded").await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stop_does_not_wait_long_for_a_server_that_hangs() {
    let w = world(&["cni"], 1).await;
    w.tap.on(Seen::writes_node, Fate::Stall);
    let controller = w.start();
    let started = w.tap.await_count("a write", 1, Seen::writes_node).await[0].at;
    controller.stop().await;
    assert!(started.elapsed() < Duration::from_secs(2));
}
