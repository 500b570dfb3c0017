//! Who may enforce. These run on the demo's API and a paused clock, since they are about long waits.

use std::time::Duration;

use chrono::{SecondsFormat, TimeDelta};
use nodegate::{
    controller::{Election, Options, Role},
    model::LEASE_NAME,
};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    support::{NODES, Running, eventually},
    tap::{Fate, Seen},
    world::World,
};

fn leases(namespace: &str) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")
}

pub fn lease_path(namespace: &str) -> String {
    format!("{}/{LEASE_NAME}", leases(namespace))
}

/// Takes or renews the Lease as another program would, by a clock that is `behind`.
async fn hold_as(w: &World, holder: &str, namespace: &str, behind: TimeDelta) {
    let renewed = (w.clock.now() - behind).to_rfc3339_opts(SecondsFormat::Micros, true);
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
    let lease = json!({"metadata": {"name": LEASE_NAME}, "spec": spec});
    if w.api.try_create(&leases(namespace), &lease).await.is_err() {
        w.api.merge_patch(&lease_path(namespace), &lease).await;
    }
}

async fn holder(w: &World) -> Value {
    w.api.get(&lease_path("kube-system")).await["spec"]["holderIdentity"].take()
}

async fn world_with_a_sick_node() -> World {
    let (w, _) = World::in_memory();
    w.add_rule("cni").await;
    w.add_node("a", "False").await;
    w
}

async fn await_leading(controller: &Running) {
    controller.await_role("the Lease", |role| *role == Role::Leading).await;
}

async fn await_standing_by(controller: &Running) {
    controller.await_role("standing by", |role| matches!(role, Role::StandingBy(_))).await;
}

fn guest() -> Options {
    Options { election: Election::Guest, ..Options::default() }
}

/// Also runs on a real server, which settles the race for the Lease.
pub async fn one_of_two_replicas_writes_and_a_stop_hands_over(w: World) {
    w.add_rule("cni").await;
    w.add_node("a", "False").await;
    let mut replicas = [w.with_own_tap(), w.with_own_tap()].map(|w| (w.start_with(Options::default()), w));
    w.await_gates("a", "cni").await;
    replicas.sort_by_key(|(controller, _)| controller.role() != Role::Leading);
    let [(leader, _), (standby, standby_world)] = replicas;
    await_standing_by(&standby).await;
    w.await_event("a", "TaintAdded").await;
    assert!(standby_world.tap.seen(|seen| seen.is_write() && !seen.writes_lease()).is_empty());

    leader.stop().await;
    let stopped = Instant::now();
    await_leading(&standby).await;
    assert!(stopped.elapsed() < Duration::from_secs(10), "the Lease was given up, not left to run out");
    w.report("a", "True").await;
    w.await_gates("a", "").await;
    assert_eq!(w.api.get(&lease_path("kube-system")).await["spec"]["leaseTransitions"], 1);
    standby.stop().await;
    assert_eq!(holder(&w).await, "");
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_renew_stops_before_another_starts() {
    for fate in [Fate::Refuse(500), Fate::Throttle(60), Fate::Stall] {
        let w = world_with_a_sick_node().await;
        let leader = w.start_with(Options::default());
        w.await_gates("a", "cni").await;
        let standby = w.with_own_tap().start_with(Options::default());
        await_standing_by(&standby).await;

        let renewed = w.tap.seen(Seen::writes_lease).pop().unwrap().at;
        w.tap.on(Seen::writes_lease, fate);
        // The leader has something to write all along.
        for status in ["True", "False"].into_iter().cycle() {
            if standby.role() == Role::Leading {
                break;
            }
            w.report("a", status).await;
            sleep(Duration::from_millis(100)).await;
            assert!(renewed.elapsed() < Duration::from_secs(20), "the standby never took over");
        }
        assert!(renewed.elapsed() >= Duration::from_secs(15), "the standby did not wait out the Lease");
        assert_ne!(leader.role(), Role::Leading);
        let last_write = w.tap.seen(|seen| seen.is_write() && !seen.writes_lease()).pop().unwrap().at - renewed;
        assert!((Duration::from_secs(9)..=Duration::from_secs(10)).contains(&last_write), "{last_write:?}");

        // It is not out for good.
        w.tap.clear();
        standby.stop().await;
        await_leading(&leader).await;
        w.add_node("b", "False").await;
        w.await_gates("b", "cni").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_whose_lease_is_taken_steps_down_at_its_next_renewal() {
    let w = world_with_a_sick_node().await;
    let leader = w.start_with(Options::default());
    await_leading(&leader).await;
    hold_as(&w, "usurper_1", "kube-system", TimeDelta::zero()).await;
    sleep(Duration::from_millis(2100)).await;
    assert_eq!(leader.role(), Role::StandingBy("usurper".into()));
    leader.stop().await;
    assert_eq!(holder(&w).await, "usurper_1");
}

#[tokio::test(start_paused = true)]
async fn a_holder_with_a_slow_clock_keeps_its_whole_lease() {
    let w = world_with_a_sick_node().await;
    let mut standby = None;
    for _ in 0..10 {
        hold_as(&w, "upstream_1", "kube-system", TimeDelta::hours(1)).await;
        standby.get_or_insert_with(|| w.start_with(Options::default()));
        sleep(Duration::from_secs(2)).await;
    }
    sleep(Duration::from_secs(12)).await;
    assert!(w.tap.seen(Seen::is_write).is_empty());
    w.await_gates("a", "cni").await;
}

#[tokio::test(start_paused = true)]
async fn a_lease_is_taken_where_it_is_once_we_have_seen_it_run_out() {
    let w = world_with_a_sick_node().await;
    hold_as(&w, "upstream_1", "default", TimeDelta::hours(1)).await;
    let (started, _controller) = (Instant::now(), w.start_with(guest()));
    w.await_gates("a", "cni").await;
    assert!((15..18).contains(&started.elapsed().as_secs()), "its holder's clock may merely be slow");
    assert!(!w.api.exists(&lease_path("kube-system")).await);
}

fn lease_in(namespace: &str) -> Options {
    Options { election: Election::Lease { namespace: Some(namespace.into()) }, ..Options::default() }
}

#[tokio::test(start_paused = true)]
async fn a_holder_with_a_slow_clock_in_another_namespace_is_alive() {
    let w = world_with_a_sick_node().await;
    let mut standby = None;
    for _ in 0..20 {
        hold_as(&w, "upstream_1", "kube-public", TimeDelta::seconds(20)).await;
        standby.get_or_insert_with(|| w.start_with(lease_in("default")));
        sleep(Duration::from_secs(2)).await;
    }
    assert!(w.tap.seen(Seen::is_write).is_empty());
}

#[tokio::test(start_paused = true)]
async fn of_two_that_start_at_once_in_different_namespaces_one_leads() {
    let w = world_with_a_sick_node().await;
    // Both have looked for a rival, and found none, before either takes its Lease.
    w.tap.on(Seen::writes_lease, Fate::Stall);
    let replicas = ["default", "kube-public"].map(|namespace| w.start_with(lease_in(namespace)));
    w.tap.await_count("both claims", 2, Seen::writes_lease).await;
    w.tap.clear();
    w.await_gates("a", "cni").await;
    for _ in 0..100 {
        assert_eq!(replicas.iter().filter(|replica| replica.role() == Role::Leading).count(), 1);
        sleep(Duration::from_millis(300)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_makes_way_for_one_that_cannot_see_it() {
    let w = world_with_a_sick_node().await;
    let leader = w.start_with(lease_in("default"));
    await_leading(&leader).await;
    hold_as(&w, "upstream_1", "kube-public", TimeDelta::zero()).await;
    sleep(Duration::from_millis(2100)).await;
    assert_eq!(leader.role(), Role::StandingBy("upstream".into()));
}

#[tokio::test(start_paused = true)]
async fn a_stray_lease_that_claims_a_day_stops_nothing_for_long() {
    for namespace in ["kube-public", "default"] {
        let w = world_with_a_sick_node().await;
        hold_as(&w, "stray_1", namespace, TimeDelta::zero()).await;
        w.api.merge_patch(&lease_path(namespace), &json!({"spec": {"leaseDurationSeconds": 86_400}})).await;
        let controller = w.start_with(lease_in("default"));
        await_standing_by(&controller).await;
        if namespace == "default" {
            w.api.delete(&lease_path(namespace)).await;
        }
        w.await_gates("a", "cni").await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_may_not_watch_nodes_hands_over() {
    let w = world_with_a_sick_node().await;
    let leader = w.start_with(Options::default());
    w.await_gates("a", "cni").await;
    let standby = w.with_own_tap().start_with(Options::default());
    w.tap.on(|seen| seen.watch && seen.path == NODES, Fate::Refuse(403));
    await_leading(&standby).await;
    assert!(matches!(leader.role(), Role::Blocked(cause) if cause.contains("may not watch nodes")));
    w.report("a", "True").await;
    w.await_gates("a", "").await;
}

#[tokio::test(start_paused = true)]
async fn a_console_stands_by_while_a_lease_is_live_in_any_namespace() {
    let w = world_with_a_sick_node().await;
    hold_as(&w, "upstream_1", "kube-public", TimeDelta::zero()).await;
    let console = w.start_with(guest());
    for _ in 0..15 {
        sleep(Duration::from_secs(2)).await;
        hold_as(&w, "upstream_1", "kube-public", TimeDelta::zero()).await;
    }
    assert_eq!(console.role(), Role::StandingBy("upstream".into()));
    assert!(w.tap.seen(Seen::is_write).is_empty());
    hold_as(&w, "", "kube-public", TimeDelta::zero()).await;
    w.await_gates("a", "cni").await;
}

#[tokio::test(start_paused = true)]
async fn a_console_gives_way_to_a_controller_that_starts_in_another_namespace() {
    let w = world_with_a_sick_node().await;
    let console = w.start_with(guest());
    w.await_gates("a", "cni").await;
    let headless = w.with_own_tap().start_with(lease_in("default"));
    await_leading(&headless).await;
    await_standing_by(&console).await;
    eventually("the console to give up its Lease", || async { holder(&w).await == "" }).await;
    w.report("a", "True").await;
    w.await_gates("a", "").await;
    assert_eq!(w.writes_to("a").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn without_rights_to_the_lease_it_says_so_and_writes_nothing() {
    let w = world_with_a_sick_node().await;
    w.tap.on(|seen| seen.path.contains("/leases"), Fate::Refuse(403));
    let controller = w.start_with(Options::default());
    sleep(Duration::from_secs(30)).await;
    assert_eq!(controller.role(), Role::Blocked("the test says no".into()));
    assert!(w.tap.seen(Seen::is_write).is_empty());
}
