//! The watches and the read-only guard, on the demo's API and a paused clock.

use std::time::Duration;

use http::Method;
use nodegate::{
    cluster::{Access, ApiError, Call, Store},
    controller::Options,
    model::{Cause, Kind},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    support::{NODES, RULES, Running, eventually, unelected},
    tap::{Fate, Seen},
    world::World,
};

#[tokio::test(start_paused = true)]
async fn after_a_410_what_was_deleted_meanwhile_is_gone() {
    let (w, server) = World::in_memory();
    for node in ["deleted", "cured"] {
        w.add_node(node, "False").await;
    }
    w.add_rule("cni").await;
    w.add_rule("dropped").await;
    let controller = w.start();
    w.await_gates("cured", "cni,dropped").await;
    w.settle().await;

    w.tap.on(|seen| seen.watch, Fate::Stall);
    let watches = w.tap.seen(|seen| seen.watch).len();
    w.tap.await_count("both watches to start again", watches + 2, |seen| seen.watch).await;
    w.api.delete(&w.node_path("deleted")).await;
    w.report("cured", "True").await;
    w.patch_rule("dropped", json!({"metadata": {"finalizers": null}})).await;
    w.remove_rule("dropped").await;
    server.forget_history();
    w.tap.clear();

    w.await_status("cni", "the one node left", |status| w.names(&status["appliedNodes"]) == "cured").await;
    assert!(!w.gates("cured").await.contains("cni"));
    assert!(!controller.store.snapshot().rules.contains_key(&*w.name("dropped")));
    assert_eq!(w.tap.seen(|seen| seen.lists(NODES)).len(), 2);
}

/// No connection breaks here, so only the versions tell.
#[tokio::test(start_paused = true)]
async fn a_watch_from_a_version_that_the_server_has_not_reached_is_given_up() {
    let (w, server) = World::in_memory();
    w.add_rule("cni").await;
    w.add_node("a", "False").await;
    let backup = server.back_up();
    let _controller = w.start();
    for status in ["False", "True"].repeat(50) {
        w.report("a", status).await;
    }
    w.settle().await;
    server.roll_back(&backup);
    w.await_gates("a", "cni").await;
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_ends_resumes_where_it_was() {
    let (w, _) = World::in_memory();
    w.add_rule("cni").await;
    w.add_node("a", "True").await;
    let controller = w.start();
    for status in ["False", "True", "False"] {
        sleep(Duration::from_secs(25)).await;
        w.report("a", status).await;
    }
    sleep(Duration::from_secs(60)).await;
    let node = controller.store.snapshot().nodes[&*w.name("a")].clone();
    assert_eq!(node.condition("Agent").unwrap().flips.len(), 3, "no event was lost or came twice");
    assert_eq!(w.tap.seen(|seen| seen.lists(NODES)).len(), 1);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_written_while_the_rules_cannot_be_watched() {
    let (w, _) = World::in_memory();
    w.add_rule("cni").await;
    w.add_node("a", "True").await;
    let controller = w.start();
    w.settle().await;
    w.tap.on(|seen| seen.path == RULES, Fate::Stall);
    let watches = w.tap.seen(|seen| seen.path == RULES).len();
    let silent_since = w.tap.await_count("the next watch", watches + 1, |seen| seen.path == RULES).await[watches].at;
    let cause = || async { controller.store.snapshot().feed(Kind::Rules).cause() };
    assert_eq!(eventually("an outage", cause).await, Cause::Unreachable);
    assert!(Instant::now() - silent_since < Duration::from_secs(30));

    w.patch_rule("cni", json!({"spec": {"dryRun": true}})).await;
    w.report("a", "False").await;
    sleep(Duration::from_secs(5)).await;
    w.tap.clear();
    w.await_status("cni", "a dry run", |status| status["dryRunResults"]["taintsToAdd"] == 1).await;
    assert!(w.tap.seen(Seen::writes_node).is_empty());
}

#[tokio::test(start_paused = true)]
async fn read_only_lets_no_write_reach_the_server() {
    let (w, _) = World::in_memory();
    w.add_rule("cni").await;
    w.add_node("a", "False").await;
    let (api, node) = (w.controller_api(Access::ReadOnly), w.node_path("a"));
    let writes = [
        Call::create(NODES, &json!({})),
        Call::replace(&node, &json!({})),
        Call::merge_patch(&node, &json!({})),
        Call::merge_patch(&node, &json!({})).dry_run(),
        Call::delete(&node, &json!({})),
        Call::with_body(Method::PUT, "/apis/authorization.k8s.io/v1/x", "application/json", &json!({})),
    ];
    for call in writes {
        assert_eq!(api.send(call.clone()).await.err(), Some(ApiError::ReadOnly), "{call:?}");
        assert_eq!(api.open(call).await.err(), Some(ApiError::ReadOnly));
    }
    assert_eq!(api.client().await.err(), Some(ApiError::ReadOnly));

    let kinds = [Kind::Nodes, Kind::Rules];
    let controllers =
        [unelected(), Options::default()].map(|o| Running::start(api.clone(), Store::default(), &kinds, o));
    sleep(Duration::from_secs(30)).await;
    for controller in controllers {
        assert_eq!(controller.store.snapshot().nodes.len(), 1, "it can still read");
        controller.stop().await;
    }
    assert!(w.tap.seen(Seen::is_write).is_empty());
    let review = Call::create("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", &json!({"spec": {}}));
    assert!(api.send(review).await.is_ok());
}
