use nodegate::{
    model::Key,
    report::{WhyPod, pending_reports, why_node, why_pod},
};
use serde_json::{Value, json};

use crate::{fixtures::*, support::merged};

fn why(objects: &[Value], spec: Value) -> WhyPod {
    let cluster = cluster(&[objects, &[pod("p", "", "web", spec)]].concat());
    why_pod(&cluster, cluster.pods.get(&Key::new("default", "p")).unwrap(), now())
}

/// Of four GPU nodes: one full, two held, one held and cordoned. The reporter is locked out.
pub fn gpu_pool() -> Vec<Value> {
    let gpu = crate::support::rule("gpu", &[("GPUReady", "True")], &[("pool", "gpu")]);
    let shut = |name| held(node(name, &[("pool", "gpu")], &[]), &[&gpu]);
    vec![
        node("cpu-1", &[("pool", "general")], &[]),
        node("gpu-1", &[("pool", "gpu")], &[("GPUReady", "True")]),
        shut("gpu-2"),
        shut("gpu-3"),
        with_spec(shut("gpu-4"), json!({"unschedulable": true})),
        pod("web-1", "gpu-1", "web", asking("16")),
        reporter("gpu-reporter", "GPUReady", &[]),
        gpu,
    ]
}

fn zones() -> Vec<Value> {
    [("a1", "a"), ("a2", "a"), ("b1", "b")].map(|(name, zone)| node(name, &[(ZONE, zone)], &[])).into()
}

#[test]
fn walks_from_the_pod_to_the_reporter() {
    let why = why(&gpu_pool(), json!({"nodeSelector": {"pool": "gpu"}}));
    assert!(why.by_readiness && why.fits.is_empty());
    assert_eq!(why.blocked_only_by_readiness, ["gpu-2", "gpu-3"]);
    assert_eq!(why.cause, "of its 4 nodes, 2 are held, 1 is short of cpu, 1 is cordoned");
    let labels: Vec<_> = why.remarks.iter().map(|remark| &*remark.label).filter(|label| !label.is_empty()).collect();
    assert_eq!(labels, ["pod", "cause", "eligible", "taint", "rule", "condition", "reporter"]);
    assert_has(&text(&why.remarks), "deploy/web has 1 of 2 Pending");
    assert_has(&why.fix.unwrap(), "patch daemonset gpu-reporter");
}

#[test]
fn says_what_the_cause_is_when_it_is_not_readiness() {
    for (spec, cause) in [
        (json!({"nodeSelector": {"pool": "tpu"}}), "no node matches its nodeSelector pool=tpu"),
        (asking("17"), "of its 5 nodes, 4 are short of cpu, 1 is cordoned"),
        (json!({}), "it fits 1 node; the scheduler has yet to place it"),
        (json!({"volumes": [{"persistentVolumeClaim": {}}]}), "not modelled: persistent volumes"),
        (json!({"schedulingGates": [{"name": "g"}], "nodeSelector": {"pool": "gpu"}}), "scheduling gates"),
    ] {
        let why = why(&gpu_pool(), spec);
        assert!(!why.by_readiness, "{cause}");
        assert_has(&why.cause, cause);
        let verdict = if cause.contains("volumes") { "may be readiness" } else { "readiness is not the cause" };
        assert_has(&text(&why.remarks), verdict);
    }
}

#[test]
fn ranks_by_preferred_affinity() {
    let wish = |weight, key, value| json!({"weight": weight, "preference": {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}});
    let wishes = [wish(50, ZONE, "b"), wish(30, ZONE, "a"), wish(30, HOST, "a2")];
    let spec = json!({"affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": wishes}}});
    assert_eq!(why(&zones(), spec).fits, ["a2", "b1", "a1"]);
}

#[test]
fn required_pod_affinity_and_anti_affinity() {
    let db = || pod("db", "a1", "db", json!({}));
    let abroad = merged(db(), json!({"metadata": {"namespace": "other"}}));
    let finished = merged(db(), json!({"status": {"phase": "Succeeded"}}));
    for (neighbour, spec, fits) in [
        (db(), relating("podAffinity", "db", ZONE), "a1 a2"),
        (db(), relating("podAffinity", "db", HOST), "a1"),
        (db(), relating("podAffinity", "db", "rack"), ""),
        (db(), relating("podAffinity", "cache", ZONE), ""),
        (db(), relating("podAffinity", "web", ZONE), "a1 a2 b1"),
        (db(), relating("podAntiAffinity", "db", ZONE), "b1"),
        (db(), relating("podAntiAffinity", "db", "rack"), "a1 a2 b1"),
        (abroad, relating("podAntiAffinity", "db", ZONE), "a1 a2 b1"),
        (finished, relating("podAntiAffinity", "db", ZONE), "a1 a2 b1"),
        (with_spec(db(), relating("podAntiAffinity", "web", HOST)), json!({}), "a2 b1"),
    ] {
        let why = why(&[zones(), vec![neighbour]].concat(), spec.clone());
        assert_eq!(why.fits.join(" "), fits, "{spec}");
    }
}

#[test]
fn a_node_gets_each_rules_verdict_with_its_reporter() {
    let crashing = json!({"status": {"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}});
    let cni = rule("cni", "CNIReady");
    let cluster = cluster(&[
        held(node("a", &[], &[("CNIReady", "False"), ("DiskReady", "True")]), &[&cni]),
        cni,
        rule("base", "DiskReady"),
        dry_run(rule("typo", "DiskRedy")),
        reporter("calico", "CNIReady", &["cni"]),
        merged(daemon_pod("calico", "a"), crashing),
    ]);
    let why = why_node(&cluster, &cluster.nodes["a"], now());
    assert_eq!(why.held_by, ["cni"]);
    assert_eq!(why.fix.as_deref(), Some("kubectl -n default logs calico-a --all-containers"));
    insta::assert_snapshot!(text(&why.remarks));
}

#[test]
fn pending_pods_are_listed_by_workload_with_readiness_first() {
    let on_gpus = json!({"nodeSelector": {"pool": "gpu"}});
    let waiting = [
        bare(pod("big", "", "big", asking("64"))),
        pod("web-2", "", "web", asking("64")),
        pod("web-3", "", "web", on_gpus),
    ];
    let pending = pending_reports(&cluster(&[gpu_pool(), waiting.into()].concat()), now());
    let rows: Vec<_> =
        pending.iter().map(|it| (it.workload.to_string(), it.pods.len(), it.total, it.by_readiness)).collect();
    assert_eq!(rows, [("deploy/web".into(), 2, 3, true), ("pod/big".into(), 1, 1, false)]);
    assert_eq!(pending[0].pods[0].key.name, "web-3");
    assert_has(&pending[0].cause, "readiness.k8s.io/gpu");
}

#[test]
fn with_a_volume_and_a_held_node_the_cause_is_unknown() {
    let cni = rule("cni", "CNIReady");
    let objects =
        [node("a", &[], &[("CNIReady", "True")]), held(node("b", &[], &[("CNIReady", "False")]), &[&cni]), cni];
    let tied = why(&objects, json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}));
    assert!(tied.in_doubt && !why(&objects, json!({})).in_doubt);
    assert_has(&text(&tied.remarks), "CNIReady is False");
}
