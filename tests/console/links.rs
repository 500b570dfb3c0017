//! From a count to its list and from a row to its object, and the table of nodes as people shape it.

use nodegate::model::Pod;
use serde_json::{Value, json};

use crate::{
    driver::{Driver, cluster_of},
    support::{merged, node, pod, rule},
};

/// A dry run that would evict `web-1` from `n0`.
fn evicting() -> Driver {
    let nodes = [node("n0", &[], &[("Agent", "False")]), node("n1", &[], &[("Agent", "True")])];
    let spec = json!({"dryRun": true, "taint": {"effect": "NoExecute"}});
    let gate = merged(rule("gate", &[("Agent", "True")], &[]), json!({"spec": spec}));
    let mut driver = Driver::new(cluster_of(&nodes, &[gate]), 100, 30);
    driver.put::<Pod>(pod("web-1", "n0", "web"));
    driver
}

/// Moves the cursor down to the row with this text.
fn go_to<'a>(driver: &'a mut Driver, text: &str) -> &'a mut Driver {
    for _ in 0..30 {
        if driver.screen().lines().any(|line| line.contains('▸') && line.contains(text)) {
            return driver;
        }
        driver.keys("<down>");
    }
    panic!("the cursor never reached {text:?}:\n{}", driver.screen());
}

#[test]
fn a_row_of_the_blast_radius_opens_and_escape_comes_back() {
    let mut driver = evicting();
    go_to(driver.keys("3b"), "default/web").keys("<enter>").shows("web-1").lacks("Blast radius");
    driver.keys("<esc>").shows("Blast radius");
}

#[test]
fn a_dialog_can_be_left_for_one_of_its_rows_without_confirming_it() {
    let mut driver = evicting();
    go_to(driver.keys("3E"), "default/web").keys("<enter>").shows("web-1").lacks("Enforce gate");
    assert!(driver.keys("<esc>").shows("Enforce gate in prod-eu?").effects.is_empty());
}

#[test]
fn losing_marked_nodes_is_only_a_question() {
    let mut driver = evicting();
    assert!(driver.keys("2/n0<enter><space>w").shows("default/web").effects.is_empty());
}

fn eks_nodes() -> Vec<Value> {
    let name = |host| format!("ip-10-42-{host}.eu-central-1.compute.internal");
    vec![node(&name("117-203"), &[("team", "ads")], &[]), node(&name("117-204"), &[("team", "search")], &[])]
}

#[test]
fn long_host_names_keep_the_part_that_differs_and_any_label_can_be_a_column() {
    let mut driver = Driver::new(cluster_of(&eks_nodes(), &[]), 80, 24);
    driver.keys("2p").shows("ip-10-42-117-203").shows("ip-10-42-117-204").lacks("TEAM");
    driver.keys("+team<enter>").shows("TEAM").shows("search");
}

#[test]
fn the_palette_knows_what_k9s_users_type() {
    let mut driver = evicting();
    driver.keys("2O:log<enter>").shows("l container");
    driver.keys("2:events<enter>").shows("Events");
}
