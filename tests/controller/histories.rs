//! Seeded random histories: whatever happened, the controller converges on what the rules ask, and stays put.
//!
//! The real loop runs on the demo's API and a paused clock, through crashes, refusals and lagging watches. What the
//! rules ask is worked out here from the JSON, without the pure core. `NODEGATE_TEST_SEEDS=40..1000` plays others.

use std::{collections::BTreeSet, time::Duration};

use chrono::Utc;
use fastrand::Rng;
use nodegate::{
    cluster::{self, Access},
    demo::MemoryApi,
    gate::plan_fleet,
    model::{BOOTSTRAP_PREFIX, Kind, MAX_HELD},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    support::{NODES, RULES, Running, taint, taint_keys},
    tap::{Fate, Seen},
    world::{World, gate, tainted},
};

const STEPS: usize = 60;
const NODE_NAMES: [&str; 4] = ["a", "b", "c", "d"];
const RULE_NAMES: [&str; 3] = ["p", "q", "r"];
const GATES: [&str; 2] = ["x", "y"];
const CONDITIONS: [&str; 2] = ["A", "B"];
const THEIRS: &str = "example.com/theirs";

fn pick(rng: &mut Rng, words: &[&'static str]) -> &'static str {
    words[rng.usize(..words.len())]
}

fn random_rule(rng: &mut Rng) -> Value {
    let needs = CONDITIONS[..rng.usize(1..=2)].iter().map(|kind| json!({"type": kind, "requiredStatus": "True"}));
    json!({
        "metadata": {"annotations": {MAX_HELD: (rng.u8(..4) == 0).then_some("2")}},
        "spec": {
            "conditions": Vec::from_iter(needs),
            "conditionPolicy": pick(rng, &["allOf", "anyOf"]),
            "enforcementMode": pick(rng, &["continuous", "continuous", "bootstrap-only"]),
            "taint": gate(pick(rng, &GATES)),
            "nodeSelector": {"matchLabels": {"zone": rng.bool().then_some("east")}},
            "dryRun": rng.u8(..4) == 0,
        },
    })
}

/// Plays a history. Returns the nodes that carry the other writer's taint at its end, and the controller.
async fn play(w: &World, server: &MemoryApi, rng: &mut Rng) -> (BTreeSet<String>, Running) {
    let mut controller = Some(w.start());
    let mut theirs = BTreeSet::new();
    for _ in 0..STEPS {
        let (node, rule) = (pick(rng, &NODE_NAMES), pick(rng, &RULE_NAMES));
        let zone = json!({"metadata": {"labels": {"zone": pick(rng, &["east", "west"])}}});
        match rng.u8(..20) {
            0..10 if !w.api.exists(&w.node_path(node)).await => {
                w.add_node_with(node, &[], zone).await;
            }
            0..5 => _ = w.api.set_condition(&w.name(node), pick(rng, &CONDITIONS), pick(rng, &["True", "False"])).await,
            5..7 => w.patch_node(node, zone).await,
            7..9 => {
                let stored = w.node(node).await;
                let mut taints = stored["spec"]["taints"].as_array().cloned().unwrap_or_default();
                taints.retain(|taint| taint["key"] != THEIRS);
                let add = !theirs.contains(&w.name(node));
                taints.extend(add.then(|| taint(THEIRS, "NoSchedule")));
                let mut patch = tainted(taints);
                patch["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
                if w.api.try_merge_patch(&w.node_path(node), &patch).await.is_ok() {
                    _ = if add { theirs.insert(w.name(node)) } else { theirs.remove(&w.name(node)) };
                }
            }
            9 => {
                w.api.delete(&w.node_path(node)).await;
                theirs.remove(&w.name(node));
            }
            10..14 if !w.api.exists(&w.rule_path(rule)).await => _ = w.add_rule_with(rule, random_rule(rng)).await,
            10..12 => _ = w.api.try_merge_patch(&w.rule_path(rule), &json!({"spec": {"dryRun": rng.bool()}})).await,
            12..14 => _ = w.api.try_delete(&w.rule_path(rule)).await,
            14 => controller = controller.is_none().then(|| w.start()),
            15 => w.tap.hold_node_watch(),
            16 => w.tap.on(if rng.bool() { Seen::writes_node } else { Seen::writes_status }, Fate::Refuse(409)),
            17 => server.forget_history(),
            _ => w.tap.clear(),
        }
        if rng.bool() {
            sleep(Duration::from_millis(rng.u64(..400))).await;
        }
    }
    w.tap.clear();
    (theirs, controller.unwrap_or_else(|| w.start()))
}

fn selects(rule: &Value, node: &Value) -> bool {
    let zone = &rule["spec"]["nodeSelector"]["matchLabels"]["zone"];
    zone.is_null() || *zone == node["metadata"]["labels"]["zone"]
}

fn is_met(rule: &Value, node: &Value) -> bool {
    let reported = node["status"]["conditions"].as_array().unwrap();
    let is_true = |need: &Value| reported.iter().any(|have| have["type"] == need["type"] && have["status"] == "True");
    let mut needs = rule["spec"]["conditions"].as_array().unwrap().iter();
    if rule["spec"]["conditionPolicy"] == "anyOf" { needs.any(is_true) } else { needs.all(is_true) }
}

fn is_bootstrapped(rule: &Value, node: &Value) -> bool {
    let key = format!("{BOOTSTRAP_PREFIX}{}", rule["metadata"]["uid"].as_str().unwrap());
    !node["metadata"]["annotations"][key].is_null()
}

fn carries(node: &Value, key: &Value) -> bool {
    taint_keys(node).iter().any(|own| key == own)
}

/// Returns how many holds it found to be right.
fn check(rules: &[Value], nodes: &[Value]) -> usize {
    let mut holds = 0;
    for (node, key) in nodes.iter().flat_map(|node| GATES.map(|name| (node, gate(name)["key"].take()))) {
        let sharing = || rules.iter().filter(|rule| rule["spec"]["taint"]["key"] == key);
        let judging = || sharing().filter(|rule| rule["spec"]["dryRun"] != true && selects(rule, node));
        let wanting = || judging().filter(|rule| !is_met(rule, node) && !is_bootstrapped(rule, node));
        let is_full = |rule: &Value| {
            let held = nodes.iter().filter(|node| selects(rule, node) && carries(node, &key)).count();
            !rule["metadata"]["annotations"][MAX_HELD].is_null() && held >= 2
        };
        if wanting().any(|rule| !is_full(rule)) {
            assert!(carries(node, &key), "{key} is missing from {node}");
            holds += 1;
        } else if wanting().next().is_none() && judging().any(|rule| is_met(rule, node)) {
            assert!(!carries(node, &key), "{key} is still on {node}");
        }
        for rule in judging().filter(|rule| rule["spec"]["enforcementMode"] == "bootstrap-only") {
            assert!(!is_met(rule, node) || is_bootstrapped(rule, node), "{node} has not finished {rule}");
        }
    }
    for rule in rules.iter().filter(|rule| rule["spec"]["dryRun"] != true) {
        assert!(rule["metadata"]["deletionTimestamp"].is_null(), "{rule} was never let go");
        let selected = nodes.iter().filter(|node| selects(rule, node));
        let expected = selected.map(|node| (&node["metadata"]["name"], carries(node, &rule["spec"]["taint"]["key"])));
        let listed = rule["status"]["nodeEvaluations"].as_array().into_iter().flatten();
        assert!(listed.map(|entry| (&entry["nodeName"], entry["taintStatus"] == "Present")).eq(expected), "{rule}");
    }
    holds
}

#[tokio::test(start_paused = true)]
async fn random_histories_converge_and_stay_put() {
    let mut holds = 0;
    let seeds = std::env::var("NODEGATE_TEST_SEEDS").unwrap_or("0..40".into());
    let (first, end) = seeds.split_once("..").expect("a range such as 40..1000");
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        println!("seed {seed}");
        let (w, server) = World::in_memory();
        let (theirs, controller) = play(&w, &server, &mut Rng::with_seed(seed)).await;
        sleep(Duration::from_secs(60)).await;
        let (rules, nodes) = (w.api.list(RULES).await, w.api.list(NODES).await);
        holds += check(&rules, &nodes);
        let carrying = nodes.iter().filter(|node| carries(node, &THEIRS.into()));
        assert!(carrying.map(|node| node["metadata"]["name"].as_str().unwrap()).eq(&theirs), "another writer's taints");

        // Neither a fresh plan nor a fresh controller finds anything to do.
        let cluster = cluster::snapshot(&w.controller_api(Access::ReadOnly), &[Kind::Nodes, Kind::Rules]).await;
        let plans = plan_fleet(&cluster, &Vec::from_iter(cluster.rules.values().cloned()), Utc::now());
        assert!(plans.iter().all(|(_, plan)| plan.is_empty()), "{plans:?}");
        controller.stop().await;
        let w = w.with_own_tap();
        let _controller = w.start();
        sleep(Duration::from_secs(30)).await;
        assert_eq!((w.api.list(RULES).await, w.api.list(NODES).await), (rules.clone(), nodes));

        // Every taint came from some rule, so none outlives them.
        for rule in rules {
            w.remove_rule(&w.names(&json!([rule["metadata"]["name"]]))).await;
        }
        for node in w.api.list(NODES).await {
            assert!(GATES.iter().all(|name| !carries(&node, &gate(name)["key"])), "an orphan on {node}");
        }
    }
    assert!(holds > 0, "no history ended with a held node");
}
