//! A preview equals enforcement: seeded fleets and rules, a change simulated, carried out, and compared.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use chrono::TimeDelta;
use fastrand::Rng;
use nodegate::{
    analysis::simulate,
    cluster::Access,
    model::{Cluster, MAX_HELD, Rule, Str},
    ops::{Outcome, Write},
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    support::{merged, taint},
    world::World,
};

const NODES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const RULES: [&str; 3] = ["p", "q", "r"];

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

/// Which of its failing nodes a rule with a limit holds is chance, so such a rule shares its taint with no other.
fn random_rule(rng: &mut Rng, name: &str) -> Value {
    let is_limited = rng.u8(..4) == 0;
    let key = if is_limited { format!("limited-{name}-{}", rng.u32(..)) } else { pick(rng, &["x", "y"]).into() };
    json!({
        "metadata": {"annotations": {MAX_HELD: is_limited.then_some("2")}},
        "spec": {
            "conditions": [{"type": pick(rng, &["A", "B"]), "requiredStatus": "True"}],
            "enforcementMode": pick(rng, &["continuous", "continuous", "bootstrap-only"]),
            "taint": taint(&format!("readiness.k8s.io/{key}"), pick(rng, &["NoSchedule", "NoSchedule", "NoExecute"])),
            "nodeSelector": {"matchLabels": {"zone": rng.bool().then_some("east")}},
        },
    })
}

/// One write, or the enforcing of every dry run at once.
fn random_writes(rng: &mut Rng, cluster: &Cluster) -> Vec<Write> {
    let Some(rule) = rng.choice(cluster.rules.values().collect::<Vec<_>>()).cloned() else { return vec![] };
    let node = rng.choice(cluster.nodes.values().collect::<Vec<_>>()).unwrap().clone();
    let write = match rng.u8(..12) {
        0..3 => return cluster.rules.values().filter(|rule| rule.spec.dry_run).cloned().map(Write::Enforce).collect(),
        3 => Write::Delete(rule),
        4 if !rule.spec.dry_run => Write::DryRun { rule, lift: rng.bool() },
        4..8 => {
            let mut manifest = merged(rule.manifest(), random_rule(rng, &rule.name));
            manifest["spec"]["dryRun"] = rule.spec.dry_run.into();
            // A replacement stops, rather than let a failing node go, if the new rule's limit spares one.
            manifest["metadata"]["annotations"] =
                merged(manifest["metadata"]["annotations"].take(), json!({MAX_HELD: null}));
            let new: Arc<Rule> = serde_json::from_value(manifest).unwrap();
            if rule.needs_replacement_by(&new) {
                Write::Replace { old: rule, new, regate: false }
            } else {
                Write::Amend { old: rule, new }
            }
        }
        8 | 9 => Write::Exempt(vec![(rule, vec![node.name.clone()])], TimeDelta::hours(1)),
        10 => {
            let exempting =
                cluster.rules.values().map(|rule| (rule.clone(), rule.brakes.exempt.keys().cloned().collect()));
            Write::Exempt(exempting.collect(), TimeDelta::zero())
        }
        _ if node.labels.contains("zone") => Write::RemoveLabel(vec![node], "zone".into()),
        _ => return vec![],
    };
    vec![write]
}

/// Each readiness taint on each node.
fn holds(cluster: &Cluster) -> BTreeSet<(String, Str)> {
    let taints = cluster.nodes.values().flat_map(|node| node.taints.iter().map(move |taint| (taint, node)));
    let gates = taints.filter(|(taint, _)| taint.is_readiness());
    gates.map(|(taint, node)| (format!("{}:{}", taint.key, taint.effect), node.name.clone())).collect()
}

/// For a rule with a limit, only how many nodes it holds.
fn without_chance(holds: BTreeSet<(String, Str)>) -> Vec<String> {
    let hold =
        |(taint, node): (String, Str)| if taint.contains("limited") { taint } else { format!("{taint} on {node}") };
    holds.into_iter().map(hold).collect()
}

#[tokio::test(start_paused = true)]
async fn what_is_simulated_is_what_the_controller_then_does() {
    let mut changes = 0;
    for seed in 0..60 {
        let (mut rng, (w, _)) = (Rng::with_seed(seed), World::in_memory());
        for node in NODES {
            let conditions = ["A", "B"].map(|kind| (kind, pick(&mut rng, &["True", "False"])));
            let zone = json!({"metadata": {"labels": {"zone": pick(&mut rng, &["east", "west"])}}});
            w.add_node_with(node, &conditions, zone).await;
        }
        for rule in RULES {
            w.add_rule_with(rule, merged(random_rule(&mut rng, rule), json!({"spec": {"dryRun": rng.bool()}}))).await;
        }
        let (controller, api) = (w.start(), w.controller_api(Access::ReadWrite));
        for step in 0..8 {
            let (node, kind) = (w.name(pick(&mut rng, &NODES)), pick(&mut rng, &["A", "B"]));
            w.api.set_condition(&node, kind, pick(&mut rng, &["True", "False"])).await;
            sleep(Duration::from_secs(3)).await;
            let (before, now) = (controller.store.snapshot(), w.clock.now());
            let writes = random_writes(&mut rng, &before);
            let edits: Vec<_> = writes.iter().flat_map(|write| write.edits(now)).collect();
            let impact = simulate(&before, &edits, now);

            for write in &writes {
                let preview = write.preview(&controller.store.snapshot(), w.clock.now());
                if let Outcome::Failed(cause) = write.clone().perform(preview, &api, &controller.store).await {
                    panic!("seed {seed}, step {step}: {}: {cause}", write.title());
                }
                sleep(Duration::from_secs(3)).await;
            }
            let (had, has) = (holds(&before), holds(&controller.store.snapshot()));
            let mut expected = had.clone();
            for (node, taints) in &impact.taints {
                expected.retain(|(_, name)| name != node);
                let gates = taints.iter().filter(|taint| taint.is_readiness());
                expected.extend(gates.map(|taint| (format!("{}:{}", taint.key, taint.effect), node.clone())));
            }
            changes += had.symmetric_difference(&has).count();
            let titles: Vec<_> = writes.iter().map(Write::title).collect();
            assert_eq!(
                without_chance(has),
                without_chance(expected),
                "seed {seed}, step {step}: {titles:?} from {had:?}"
            );
        }
    }
    assert!(changes > 300, "only {changes} taints changed");
}
