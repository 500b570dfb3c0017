//! What it takes to confirm a write.

use chrono::TimeDelta;
use nodegate::{
    console::{Effect, Message},
    model::{Cause, Kind, Node, Outage, Pod, Rule, Touched},
    ops::Write,
};
use serde_json::{Value, json};

use crate::{
    driver::{Driver, cluster_of, now},
    support::{merged, node, pod, rule, taint},
};

fn agent(name: usize, status: &str) -> Value {
    node(&format!("n{name}"), &[], &[("Agent", status)])
}

fn dry_run() -> Value {
    merged(rule("gate", &[("Agent", "True")], &[]), json!({"spec": {"dryRun": true}}))
}

/// The dialog that enforces a dry run on six nodes, of which some fail it.
fn enforcing(failing: usize) -> Driver {
    let nodes: Vec<_> = (0..6).map(|i| agent(i, if i < failing { "False" } else { "True" })).collect();
    let mut driver = Driver::new(cluster_of(&nodes, &[dry_run()]), 120, 40);
    driver.keys("3E").shows("Enforce gate in prod-eu?");
    driver
}

fn enforced(driver: &mut Driver) -> bool {
    matches!(driver.effects[..], [Effect::Perform(Write::Enforce(_), _)])
}

#[test]
fn only_the_confirming_key_confirms() {
    assert!(enforced(enforcing(1).shows("n0").keys("y")));
    for keys in ["<enter>", "<esc>y", "n", "E", "<space>"] {
        assert!(!enforced(enforcing(1).keys(keys)), "{keys}");
    }
}

#[test]
fn holding_most_nodes_takes_the_rules_name() {
    assert!(enforced(enforcing(4).shows("Type gate to confirm").keys("gate<enter>")));
    for keys in ["y", "y<enter>", "gat<enter>", "<enter>"] {
        assert!(!enforced(enforcing(4).keys(keys)), "{keys}");
    }
}

#[test]
fn a_radius_that_grows_is_asked_about_again_and_one_that_shrinks_is_not() {
    let mut driver = enforcing(1);
    assert!(!enforced(driver.put::<Node>(agent(1, "False")).shows("has grown").keys("y")));
    assert!(enforced(driver.shows("confirm again").keys("y")));
    assert!(enforced(enforcing(2).put::<Node>(agent(1, "True")).keys("y")));
}

#[test]
fn nothing_is_written_over_somebody_elses_change_or_from_stale_state() {
    let braked = merged(dry_run(), json!({"metadata": {"annotations": {"nodegate/max-held": "1"}}}));
    assert!(!enforced(enforcing(1).put::<Rule>(braked).shows("somebody else changed rule gate").keys("y")));

    let mut driver = enforcing(1);
    driver.cluster.feed_mut(Kind::Nodes).outage =
        Some(Outage { cause: Cause::Unreachable, message: "no answer".into(), since: now() });
    assert!(!enforced(driver.show(Touched::everything()).shows("not current: no answer").keys("y")));
}

fn evicting() -> Value {
    merged(rule("gate", &[("Agent", "True")], &[]), json!({"spec": {"taint": {"effect": "NoExecute"}}}))
}

fn fleet(rule: Value) -> Driver {
    let nodes: Vec<_> = (0..6).map(|i| agent(i, if i == 0 { "False" } else { "True" })).collect();
    Driver::new(cluster_of(&nodes, &[rule]), 120, 40)
}

#[test]
fn hosting_that_evicts_takes_the_rules_name_too() {
    let mut driver = fleet(evicting());
    driver.put::<Pod>(pod("web-1", "n0", "web")).keys("H").shows("gate: it evicts 1 pod").keys("y<enter>");
    assert!(driver.effects.is_empty());
    assert!(matches!(driver.keys("<backspace>gate<enter>").effects[..], [Effect::Host]));
}

#[test]
fn pods_that_are_no_longer_watched_count_as_unread() {
    let mut driver = fleet(merged(evicting(), json!({"spec": {"dryRun": true}})));
    driver.keys("3E").lacks("Type gate").keys("<esc>");
    let outage = Outage { cause: Cause::Forbidden, message: "you may not watch pods".into(), since: now() };
    driver.cluster.feed_mut(Kind::Pods).outage = Some(outage);
    driver.show(Touched::everything()).keys("E").shows("pods could not be read").shows("Type gate");
}

#[test]
fn a_dialog_that_opens_by_itself_ignores_a_key_meant_for_something_else() {
    let mut driver = fleet(dry_run());
    assert!(driver.send(Message::UnseenController).shows("Enforce the rules from").keys("y").effects.is_empty());
    assert!(matches!(driver.send(Message::Clock(now() + TimeDelta::seconds(1))).keys("y").effects[..], [Effect::Host]));
    fleet(dry_run())
        .keys("2C")
        .send(Message::UnseenController)
        .shows("Cordon n0 in prod-eu?")
        .lacks("Enforce the rules from");
}

#[test]
fn dropping_the_list_of_earlier_bootstraps_shows_the_nodes_that_are_gated_again() {
    let metadata = json!({"uid": "new", "annotations": {"nodegate/bootstrap-from": "old"}});
    let gate = merged(rule("gate", &[("Agent", "True")], &[]), json!({"spec": {"enforcementMode": "bootstrap-only"}}));
    let done = json!({"metadata": {"annotations": {"readiness.k8s.io/bootstrap-completed-old": "true"}}});
    let cluster =
        cluster_of(&[merged(agent(0, "False"), done)], &[merged(gate.clone(), json!({"metadata": metadata}))]);
    let open = |text: String| {
        let mut driver = Driver::new(cluster.clone(), 120, 40);
        driver.send(Message::Opened("gate.yaml".into(), text)).keys("<ctrl-a>");
        driver
    };
    open(gate.to_string()).shows("Change gate in prod-eu?").shows("it holds 1 of 1");

    let respelt = cluster.rules["gate"].manifest().to_string().replace("pending", "waiting");
    open(respelt).shows("Replace gate in prod-eu?").lacks("it holds 1 of 1").keys("<tab>").shows("it holds 1 of 1");
}

#[test]
fn a_finding_stays_itself_and_its_key_removes_only_its_taint() {
    let tainted = |name: usize, keys: &[&str]| {
        let taints: Vec<_> = keys.iter().map(|key| taint(&format!("readiness.k8s.io/{key}"), "NoSchedule")).collect();
        merged(agent(name, "True"), json!({"spec": {"taints": taints}}))
    };
    // The second taint was left by a rule that went back to being a dry run.
    let mut driver =
        Driver::new(cluster_of(&[tainted(0, &["a", "gate"]), tainted(1, &["gate"])], &[dry_run()]), 140, 40);
    driver.keys("g").put::<Node>(tainted(2, &["a"])).put::<Node>(tainted(3, &["a"])).keys("Ty");
    let [Effect::Perform(Write::RemoveTaints(nodes), _)] = &driver.effects[..] else { panic!("{}", driver.screen()) };
    let removed =
        nodes.iter().flat_map(|(node, taints)| taints.iter().map(|taint| format!("{} {}", node.name, taint.key)));
    assert_eq!(removed.collect::<Vec<_>>(), ["n0 readiness.k8s.io/gate", "n1 readiness.k8s.io/gate"]);
}

#[test]
fn text_that_has_no_draft_is_not_dropped_at_the_first_escape() {
    let mut driver = fleet(dry_run());
    driver.keys("3e#").send(Message::DraftNotKept("the disk is full".into()));
    driver.keys("<esc>").shows("no draft of this text").shows("#apiVersion").keys("<esc>").lacks("apiVersion");
}
