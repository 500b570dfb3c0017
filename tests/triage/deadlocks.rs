use nodegate::analysis::rule_findings;
use serde_json::{Value, json};

use crate::{fixtures::*, support::merged};

fn gpu() -> Value {
    rule("gpu", "GPUReady")
}

fn passing() -> Value {
    node("ok", &[], &[("GPUReady", "True"), ("CNIReady", "True")])
}

fn in_template(set: Value, spec: Value) -> Value {
    with_spec(set, json!({"template": {"spec": spec}}))
}

#[test]
fn a_reporter_that_is_never_created_is_one_finding_and_not_also_its_symptoms() {
    let found = findings(&[gpu(), reporter("r", "GPUReady", &[]), held(node("a", &[], &[]), &[&gpu()])]);
    assert_eq!(brief(&found), ["error deadlock gpu a"]);
    assert_eq!(found[0].message, "ds/r does not tolerate the taint that it is meant to clear");
    assert_has(&text(&found[0].details), "found by CONDITION_TYPE");
    assert_has(&text(&found[0].details), "never created");
    assert_has(found[0].fix.as_ref().unwrap(), "readiness.k8s.io/gpu");
}

#[test]
fn a_reporter_that_runs_but_would_never_be_replaced() {
    let failing = held(node("a", &[], &[("GPUReady", "False")]), &[&gpu()]);
    let found = findings(&[gpu(), reporter("r", "GPUReady", &[]), failing, daemon_pod("r", "a"), passing()]);
    assert_eq!(brief(&found), ["error stuck gpu a", "warning deadlock gpu a"]);
    assert_has(&text(&found[1].details), "never replaced");

    let found = findings(&[gpu(), reporter("r", "GPUReady", &[]), passing(), daemon_pod("r", "ok")]);
    assert_eq!(brief(&found), ["warning deadlock gpu ok"]);
}

#[test]
fn a_reporter_that_its_own_taint_evicts() {
    let objects = [reporter("r", "GPUReady", &[]), node("a", &[], &[("GPUReady", "False")]), daemon_pod("r", "a")];
    let found = worded(rule_findings(&cluster(&objects), &parse(&dry_run(no_execute(gpu()))), now()));
    assert_eq!(brief(&found), ["error deadlock gpu a"]);
    assert_has(&found[0].message, "is evicted by the taint");

    let as_dry_run = findings(&[&objects[..], &[dry_run(no_execute(gpu()))]].concat());
    assert_eq!(brief(&as_dry_run), ["warning deadlock gpu a"]);
}

#[test]
fn tolerations_are_read_as_kubernetes_reads_them() {
    for (toleration, deadlocks) in [
        (json!({"operator": "Exists"}), false),
        (json!({"key": "readiness.k8s.io/gpu", "value": "pending"}), false),
        (json!({"key": "readiness.k8s.io/gpu", "effect": "NoSchedule"}), true),
        (json!({"operator": "Exists", "effect": "NoExecute"}), true),
    ] {
        let set = in_template(reporter("r", "GPUReady", &[]), json!({"tolerations": [toleration]}));
        assert_eq!(!findings(&[gpu(), set, passing()]).is_empty(), deadlocks, "{toleration}");
    }
}

#[test]
fn two_rules_that_lock_out_each_others_reporters() {
    let cni = rule("cni", "CNIReady");
    let sets = [reporter("g", "GPUReady", &["gpu"]), reporter("c", "CNIReady", &["cni"])];
    let shut = held(node("a", &[], &[]), &[&gpu(), &cni]);
    let found = findings(&[&sets[..], &[gpu(), cni.clone(), shut, passing()]].concat());
    assert_eq!(brief(&found), ["error deadlock cni a", "error deadlock gpu a"]);
    assert_eq!(found[0].message, "ds/c does not tolerate the taint of rule gpu, which in turn waits for cni");

    // A draft shows the cycle that it would close, before any node is in it.
    let draft = worded(rule_findings(&cluster(&[&sets[..], &[cni, passing()]].concat()), &parse(&gpu()), now()));
    assert_eq!(brief(&draft), ["warning deadlock cni ok", "warning deadlock gpu ok"]);
}

#[test]
fn waiting_for_another_rule_is_in_order_on_a_new_node_only() {
    let cni = rule("cni", "CNIReady");
    let rest = [
        gpu(),
        cni.clone(),
        reporter("g", "GPUReady", &["gpu"]),
        reporter("c", "CNIReady", &["cni", "gpu"]),
        passing(),
    ];
    let old = held(node("a", &[], &[]), &[&gpu(), &cni]);
    let new = merged(old.clone(), json!({"metadata": {"creationTimestamp": ago(1)}}));
    assert_eq!(findings(&[&rest[..], &[new]].concat()), []);
    assert!(brief(&findings(&[&rest[..], &[old]].concat())).contains(&"warning deadlock gpu a".into()));
}

#[test]
fn the_annotation_names_a_reporter_that_has_no_condition_type() {
    let (set, shut) = (reporter("npd", "Unrelated", &[]), held(node("a", &[], &[]), &[&gpu()]));
    for name in ["npd", "default/npd", "ds/npd", "default/ds/npd"] {
        let found = findings(&[annotated(gpu(), "nodegate/reporter", name), set.clone(), shut.clone()]);
        assert_eq!(brief(&found), ["error deadlock gpu a"], "{name}");
        assert_has(&text(&found[0].details), "found by the nodegate/reporter annotation");
    }
    let found = findings(&[annotated(gpu(), "nodegate/reporter", "other/npd"), set, passing()]);
    assert_eq!(brief(&found), ["warning missing-reporter gpu"]);
}

#[test]
fn a_reporter_kept_out_by_its_selector_or_by_a_taint_that_is_no_rules() {
    let set = reporter("r", "GPUReady", &["gpu"]);
    let elsewhere = in_template(set.clone(), json!({"nodeSelector": {"pool": "other"}}));
    let found = findings(&[gpu(), elsewhere, held(node("a", &[], &[]), &[&gpu()])]);
    assert_eq!(brief(&found), ["error deadlock gpu a"]);
    assert_has(&found[0].message, "nodeSelector");

    let taints = json!([gpu()["spec"]["taint"], {"key": "dedicated", "effect": "NoSchedule"}]);
    let found = findings(&[gpu(), set, tainted(node("a", &[], &[]), taints)]);
    assert_eq!(brief(&found), ["error deadlock gpu a"]);
    assert_has(found[0].fix.as_ref().unwrap(), "dedicated");
}

#[test]
fn one_way_out_is_enough() {
    let locked = reporter("locked", "GPUReady", &[]);
    assert_eq!(findings(&[gpu(), locked.clone(), reporter("free", "GPUReady", &["gpu"]), passing()]), []);

    let both = crate::support::rule("gpu", &[("GPUReady", "True"), ("CNIReady", "True")], &[]);
    let any_of = with_spec(both.clone(), json!({"conditionPolicy": "anyOf"}));
    assert_eq!(findings(&[any_of, locked.clone(), passing()]), []);
    assert_eq!(brief(&findings(&[both, locked, passing()])), ["warning deadlock gpu ok"]);
}
