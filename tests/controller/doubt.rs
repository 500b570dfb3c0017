//! Writes of unknown outcome, and a new leader's view of the nodes.

use std::time::Duration;

use nodegate::{
    controller::{Options, Role},
    model::MAX_HELD,
};
use tokio::time::{Instant, sleep};

use crate::{
    support::{NODES, eventually},
    tap::{Fate, Seen},
    world::{World, annotated},
};

const FLEET: [&str; 5] = ["a", "b", "c", "d", "e"];

async fn add_sick_fleet(w: &World) {
    for node in FLEET {
        w.add_node(node, "False").await;
    }
}

fn nodes_written(w: &World) -> usize {
    FLEET.iter().filter(|node| !w.writes_to(node).is_empty()).count()
}

/// Deletes the rule, and returns once the controller has heard of that.
async fn begin_deletion(w: &World, rule: &str) {
    let generation = w.api.delete(&w.rule_path(rule)).await["metadata"]["generation"].take();
    w.await_status(rule, "word of the deletion", |status| status["observedGeneration"] == generation).await;
}

pub async fn a_write_whose_answer_was_lost_counts_as_made(w: World) {
    add_sick_fleet(&w).await;
    let _controller = w.start();
    w.settle().await;
    w.tap.hold_node_watch();
    w.tap.on(Seen::writes_node, Fate::LoseAnswer);
    w.add_rule_with("cni", annotated(MAX_HELD, "2")).await;
    w.tap.await_count("several more tries", 8, Seen::writes_node).await;
    assert_eq!(w.held_among(&FLEET).await.len(), 2);

    begin_deletion(&w, "cni").await;
    w.tap.clear();
    w.await_gone("cni").await;
    assert_eq!(w.held_among(&FLEET).await, [""; 0]);
}

pub async fn a_request_that_was_cut_may_still_land(w: World) {
    add_sick_fleet(&w).await;
    w.tap.on(Seen::writes_node, Fate::LandLate);
    w.add_rule_with("cni", annotated(MAX_HELD, "2")).await;
    let _controller = w.start();
    w.tap.await_count("several more tries", 8, Seen::writes_node).await;
    assert_eq!(nodes_written(&w), 2);

    begin_deletion(&w, "cni").await;
    w.tap.clear();
    w.tap.land_late().await;
    w.await_gone("cni").await;
    assert_eq!(w.held_among(&FLEET).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_never_lands_delays_a_deletion_only_for_its_lifetime() {
    let (w, _) = World::in_memory();
    add_sick_fleet(&w).await;
    w.tap.on(Seen::writes_node, Fate::LandLate);
    w.add_rule("cni").await;
    let _controller = w.start();
    w.tap.await_count("the writes", FLEET.len(), Seen::writes_node).await;
    w.remove_rule("cni").await;
    let last_write = w.tap.seen(Seen::writes_node).pop().unwrap().at;
    assert!((20..23).contains(&last_write.elapsed().as_secs()), "{:?}", last_write.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_does_not_trust_its_lagging_watch() {
    let (w, _) = World::in_memory();
    add_sick_fleet(&w).await;
    let leader = w.start_with(Options::default());
    leader.await_role("the Lease", |role| *role == Role::Leading).await;
    let lagging = w.with_own_tap();
    let standby = lagging.start_with(Options::default());
    standby.await_role("standing by", |role| matches!(role, Role::StandingBy(_))).await;
    lagging.tap.hold_node_watch();
    w.tap.on(Seen::writes_status, Fate::Refuse(500));
    w.add_rule("cni").await;
    eventually("all to be held", || async { w.held_among(&FLEET).await == FLEET }).await;

    leader.stop().await;
    w.api.delete(&w.rule_path("cni")).await;
    sleep(Duration::from_secs(6)).await;
    assert_eq!(lagging.tap.seen(|seen| seen.lists(NODES)).len(), 2);
    lagging.tap.clear();
    w.await_gone("cni").await;
    assert_eq!(w.held_among(&FLEET).await, [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_leader_with_a_write_in_doubt_leaves_its_lease_to_run_out() {
    let (w, _) = World::in_memory();
    add_sick_fleet(&w).await;
    w.tap.on(Seen::writes_node, Fate::LandLate);
    w.add_rule_with("cni", annotated(MAX_HELD, "2")).await;
    let leader = w.start_with(Options::default());
    w.tap.await_count("two writes", 2, Seen::writes_node).await;
    let next = w.with_own_tap();
    let standby = next.start_with(Options::default());
    leader.stop().await;
    let stopped = Instant::now();

    standby.await_role("the Lease", |role| *role == Role::Leading).await;
    assert!(stopped.elapsed() > Duration::from_secs(12));
    sleep(Duration::from_secs(2)).await;
    w.tap.land_late().await;
    sleep(Duration::from_secs(30)).await;
    assert_eq!(w.held_among(&FLEET).await.len(), 2);
    assert_eq!(nodes_written(&next), 0);
}
