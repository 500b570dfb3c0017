//! What it takes to confirm a write.

use nodegate::{
    console::{Effect, Proposal},
    model::{Cause, Kind, Node, Outage, Rule, Touched},
};
use serde_json::{Value, json};

use crate::{
    driver::{Driver, cluster_of, now},
    support::{merged, node, rule},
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
    driver.keys("3E").shows("Enforce gate?");
    driver
}

fn enforced(driver: &mut Driver) -> bool {
    matches!(driver.effects[..], [Effect::Perform(Proposal::Enforce(_), _)])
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
