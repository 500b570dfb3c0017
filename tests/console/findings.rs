//! A finding's page follows its problem.

use chrono::TimeDelta;
use nodegate::{
    console::Message,
    model::{Node, stamp},
};
use serde_json::{Value, json};

use crate::{
    driver::{Driver, cluster_of, now},
    support::{merged, node, rule},
};

fn gate() -> Value {
    merged(rule("gate", &[("Agent", "True")], &[]), json!({"metadata": {"finalizers": [nodegate::model::FINALIZER]}}))
}

fn held(name: &str, minutes: i64) -> Value {
    let added = stamp(now() - TimeDelta::minutes(minutes));
    let taint = merged(gate()["spec"]["taint"].clone(), json!({"timeAdded": added}));
    let created = stamp(now() - TimeDelta::days(1));
    let patch = json!({"metadata": {"creationTimestamp": created}, "spec": {"taints": [taint]}});
    merged(node(name, &[], &[("Agent", "False")]), patch)
}

#[test]
fn a_failing_finding_that_turns_stuck_is_not_resolved() {
    let mut driver = Driver::new(cluster_of(&[held("n0", 5)], &[gate()]), 120, 40);
    driver.shows("failing").keys("g<enter>").shows("warning");
    driver.send(Message::Clock(now() + TimeDelta::minutes(6))).lacks("Resolved").shows("error").shows("Agent is False");
    driver.put::<Node>(node("n0", &[], &[("Agent", "True")])).shows("Resolved");
}

#[test]
fn failing_nodes_that_join_stuck_ones_are_not_resolved() {
    let mut driver = Driver::new(cluster_of(&[held("n0", 60), held("n1", 5)], &[gate()]), 120, 40);
    driver.shows("stuck").shows("failing").keys("gj<enter>").shows("warning").lacks("n0");
    driver.send(Message::Clock(now() + TimeDelta::minutes(6))).lacks("Resolved").shows("n0, n1");
}
