//! The answers that a real scheduler and eviction controller gave, in cases/.

use nodegate::{
    analysis::{Scenario, blast_radius},
    model::Key,
    report::why_pod,
};
use serde_json::{Value, json};

use crate::{fixtures::*, support::merged};

fn cases(yaml: &str) -> Vec<Value> {
    let cases: Vec<Value> = serde_saphyr::from_str(yaml).unwrap();
    assert!(cases.len() > 10);
    cases
}

fn fits(objects: &[Value]) -> bool {
    let cluster = cluster(objects);
    !why_pod(&cluster, cluster.pods.get(&Key::new("default", "p")).unwrap(), now()).fits.is_empty()
}

#[test]
fn placement() {
    for case in cases(include_str!("cases/placement.yaml")) {
        let given = &case["node"];
        let spec = json!({"taints": given["taints"], "unschedulable": given["unschedulable"]});
        let node = merged(node("n1", &[], &[]), json!({"metadata": {"labels": given["labels"]}, "spec": spec}));
        assert_eq!(fits(&[node, pod("p", "", "app", case["pod"].clone())]), case["schedulable"], "{}", case["name"]);
    }
}

#[test]
fn resources() {
    for case in cases(include_str!("cases/resource.yaml")) {
        let node = merged(node("n1", &[], &[]), json!({"status": {"allocatable": case["allocatable"]}}));
        let neighbour = case.get("neighbour").map(|given| {
            let state = match given["state"].as_str().unwrap() {
                "Terminating" => json!({"metadata": {"deletionTimestamp": ago(0)}}),
                phase => json!({"status": {"phase": phase}}),
            };
            merged(pod("neighbour", "n1", "other", asking(given["cpu"].as_str().unwrap())), state)
        });
        let objects = [node, pod("p", "", "app", case["pod"].clone()), neighbour.into()];
        assert_eq!(fits(&objects), case["schedulable"], "{}", case["name"]);
    }
}

#[test]
fn eviction() {
    for case in cases(include_str!("cases/eviction.yaml")) {
        let given = &case["pod"];
        let owners = given["ownerKind"].as_str().map(|kind| [json!({"kind": kind, "name": "owner"})]);
        let pod = merged(
            pod("p", "n1", "app", json!({"tolerations": given["tolerations"]})),
            json!({"metadata": {"ownerReferences": owners}, "status": {"phase": given["phase"]}}),
        );
        let node =
            with_spec(node("n1", &[], &[]), json!({"taints": case["otherTaints"], "unschedulable": case["cordoned"]}));
        let mut rule = rule("agent", "AgentReady");
        rule["spec"]["taint"] = case["taint"].clone();
        let radius = blast_radius(&cluster(&[node, pod]), &parse(&rule), Scenario::Now, now());
        let outcome = match radius.pods.unwrap().evicted.first().map(|eviction| eviction.after_seconds) {
            None => "stays".to_owned(),
            Some(0) => "evicted".to_owned(),
            Some(seconds) => format!("evicted after {seconds} s"),
        };
        assert_eq!(outcome, case["outcome"], "{}", case["name"]);
    }
}
