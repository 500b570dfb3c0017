//! Machines whose clocks disagree.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use chrono::TimeDelta;
use nodegate::{
    cluster::Clock,
    model::{EXEMPT, STALE_AFTER, stamp},
};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    tap::{Fate, Seen},
    world::{AGENT, World, annotated},
};

const MINUTE: Duration = Duration::from_secs(60);

/// A heartbeat from a node whose clock is this many minutes ahead.
async fn beat(w: &World, node: &str, ahead: i64) {
    let at = stamp(w.clock.now() + TimeDelta::minutes(ahead));
    let conditions = json!([{"type": AGENT, "status": "True", "lastHeartbeatTime": at}]);
    w.api.merge_patch(&format!("{}/status", w.node_path(node)), &json!({"status": {"conditions": conditions}})).await;
}

/// One node, which has long been in the cluster, under a rule with `stale-after: 5m`.
async fn world() -> World {
    let (w, _) = World::in_memory();
    w.add_rule_with("cni", annotated(STALE_AFTER, "5m")).await;
    w.add_node("a", "True").await;
    sleep(10 * MINUTE).await;
    w
}

#[tokio::test(start_paused = true)]
async fn a_reporter_is_alive_for_as_long_as_it_beats() {
    for (controller_ahead, node_ahead) in [(6, 0), (-6, 0), (0, 60), (0, -60)] {
        let w = world().await;
        beat(&w, "a", node_ahead).await;
        let _controller = w.with_clock_ahead(TimeDelta::minutes(controller_ahead)).start();
        for _ in 0..3 {
            sleep(4 * MINUTE).await;
            beat(&w, "a", node_ahead).await;
        }
        sleep(5 * MINUTE - Duration::from_secs(1)).await;
        assert!(w.tap.seen(Seen::writes_node).is_empty(), "{controller_ahead} {node_ahead}");
        sleep(Duration::from_secs(2)).await;
        assert_eq!(w.gates("a").await, "cni", "{controller_ahead} {node_ahead}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_restart_does_not_release_a_node_whose_reporter_is_dead() {
    let w = world().await;
    beat(&w, "a", 60).await;
    let controller = w.start();
    sleep(6 * MINUTE).await;
    drop(controller);
    let _controller = w.start();
    sleep(MINUTE).await;
    assert_eq!((w.gates("a").await, w.writes_to("a").len()), ("cni".into(), 1));
    beat(&w, "a", 60).await;
    w.await_gates("a", "").await;
}

#[tokio::test(start_paused = true)]
async fn silence_does_not_count_while_the_server_is_away() {
    let w = world().await;
    let _controller = w.start();
    sleep(MINUTE).await;
    beat(&w, "a", 0).await;
    w.tap.on(|_| true, Fate::Refuse(503));
    sleep(7 * MINUTE).await;
    w.tap.clear();
    sleep(4 * MINUTE).await;
    assert!(w.tap.seen(Seen::writes_node).is_empty());
    sleep(2 * MINUTE).await;
    assert_eq!(w.gates("a").await, "cni");
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_set_forward_holds_no_node() {
    let w = world().await;
    let (true_clock, ahead) = (w.clock.clone(), Arc::new(AtomicI64::new(0)));
    let (mut wrong, minutes) = (w.clone(), ahead.clone());
    wrong.clock = Clock::new(move || true_clock.now() + TimeDelta::minutes(minutes.load(Relaxed)));
    let _controller = wrong.start();
    sleep(MINUTE).await;
    beat(&w, "a", 0).await;
    sleep(MINUTE).await;
    ahead.store(6, Relaxed);
    sleep(3 * MINUTE).await;
    assert!(w.tap.seen(Seen::writes_node).is_empty());
    sleep(3 * MINUTE).await;
    assert_eq!(w.gates("a").await, "cni", "silence still counts");
}

#[tokio::test(start_paused = true)]
async fn an_exemption_ends_by_the_api_servers_clock() {
    for ahead in [6, -6] {
        let (w, _) = World::in_memory();
        let until = stamp(w.clock.now() + TimeDelta::minutes(5));
        w.add_rule_with("cni", annotated(EXEMPT, format!("{}={until}", w.name("a")))).await;
        w.add_node("a", "False").await;
        let _controller = w.with_clock_ahead(TimeDelta::minutes(ahead)).start();
        sleep(5 * MINUTE - Duration::from_secs(2)).await;
        assert_eq!(w.gates("a").await, "", "{ahead}");
        sleep(Duration::from_secs(5)).await;
        assert_eq!(w.gates("a").await, "cni", "{ahead}");
    }
}
