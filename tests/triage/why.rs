use nodegate::{
    model::{Feed, Key, Kind},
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
    assert_eq!(why.cause, "of its 4 nodes, 2 are held by gpu, 1 is short of cpu and 1 is cordoned");
    let labels: Vec<_> = why.remarks.iter().map(|remark| &*remark.label).filter(|label| !label.is_empty()).collect();
    assert_eq!(labels, ["pod", "cause", "needs", "eligible", "taint", "rule", "condition", "reporter"]);
    assert_has(&text(&why.remarks), "deploy/web has 1 of 2 Pending");
    assert_has(&why.fix.unwrap(), "patch daemonset gpu-reporter");
}

#[test]
fn says_what_the_cause_is_when_it_is_not_readiness() {
    for (spec, cause) in [
        (json!({"nodeSelector": {"pool": "tpu"}}), "no node matches its nodeSelector pool=tpu"),
        (asking("17"), "4 are short of cpu and 1 is cordoned"),
        (json!({}), "it fits 1 node, and has not been placed"),
        (json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}), "data does not exist"),
        (json!({"schedulerName": "volcano"}), "another scheduler"),
        (json!({"schedulingGates": [{"name": "g"}], "nodeSelector": {"pool": "gpu"}}), "scheduling gate"),
    ] {
        let why = why(&gpu_pool(), spec);
        assert!(!why.by_readiness, "{cause}");
        assert_has(&why.cause, cause);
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
    assert_has(&pending[0].cause, "held by gpu");
}

/// The pod's volume is in the zone of `b`, which is held.
fn zonal_volume() -> (Vec<Value>, Value) {
    let cni = rule("cni", "CNIReady");
    let term = json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["east"]}]});
    let bound = json!({"pv.kubernetes.io/bind-completed": "yes"});
    let objects = vec![
        node("a", &[(ZONE, "west")], &[("CNIReady", "True")]),
        held(node("b", &[(ZONE, "east")], &[("CNIReady", "False")]), &[&cni]),
        cni,
        json!({
            "kind": "PersistentVolume", "metadata": {"name": "disk"},
            "spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}},
        }),
        json!({
            "kind": "PersistentVolumeClaim", "metadata": {"name": "data", "namespace": "default", "annotations": bound},
            "spec": {"volumeName": "disk"}, "status": {"phase": "Bound"},
        }),
    ];
    (objects, json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}))
}

#[test]
fn a_volume_ties_a_pod_to_a_held_zone() {
    let (objects, spec) = zonal_volume();
    let why = why(&objects, spec);
    assert!(why.by_readiness && why.fits.is_empty());
    assert_has(&why.cause, "its volume is in east");
    assert_has(&why.cause, "held by cni");
}

#[test]
fn with_volumes_unread_only_the_pods_that_use_them_are_unknown() {
    let (objects, spec) = zonal_volume();
    let pods = vec![pod("tied", "", "db", spec), pod("free", "", "web", json!({}))];
    let mut cluster = cluster(&[&objects[..3], &pods].concat());
    for kind in [Kind::Volumes, Kind::VolumeClaims] {
        *cluster.feed_mut(kind) = Feed::default();
    }
    let [tied, free] =
        ["tied", "free"].map(|name| why_pod(&cluster, cluster.pods.get(&Key::new("default", name)).unwrap(), now()));
    assert!(tied.in_doubt && tied.fits.is_empty());
    assert_has(&text(&tied.remarks), "CNIReady is False");
    assert!(!free.in_doubt && free.fits == ["a"]);
}

#[test]
fn says_so_when_the_scheduler_refused_a_pod_that_seems_to_fit() {
    let refusal =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "a plugin said no"});
    let refused = merged(pod("p", "", "web", json!({})), json!({"status": {"conditions": [refusal]}}));
    let cluster = cluster(&[node("a", &[], &[]), refused]);
    let said = text(&why_pod(&cluster, cluster.pods.get(&Key::new("default", "p")).unwrap(), now()).remarks);
    assert_has(&said, "a plugin said no");
    assert_has(&said, "refused");
}
