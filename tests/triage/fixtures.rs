//! Objects with a past, and clusters made of them.

use std::{ffi::OsStr, path::Path};

use chrono::TimeDelta;
use nodegate::{
    analysis::{self, Finding},
    model::{self, Cluster, Kind, Lists, Time, stamp},
    report::{FindingReport, Remark, describe_all},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::{self, Finished, merged};

pub fn now() -> Time {
    "2025-06-01T12:00:00Z".parse().unwrap()
}

pub fn ago(minutes: i64) -> String {
    stamp(now() - TimeDelta::minutes(minutes))
}

pub fn parse<T: DeserializeOwned>(object: &Value) -> T {
    serde_json::from_value(object.clone()).unwrap()
}

/// A day old. Its conditions changed two hours ago, and beat just now.
pub fn node(name: &str, labels: &[(&str, &str)], conditions: &[(&str, &str)]) -> Value {
    let mut node = support::node(name, labels, conditions);
    node["metadata"]["creationTimestamp"] = ago(24 * 60).into();
    for condition in node["status"]["conditions"].as_array_mut().unwrap() {
        condition["lastTransitionTime"] = ago(120).into();
        condition["lastHeartbeatTime"] = ago(0).into();
    }
    node
}

pub fn with_cpu(node: Value, cpu: &str) -> Value {
    merged(node, json!({"status": {"allocatable": {"cpu": cpu}}}))
}

/// With the taints of these rules.
pub fn held(node: Value, rules: &[&Value]) -> Value {
    tainted(node, rules.iter().map(|rule| rule["spec"]["taint"].clone()).collect())
}

pub fn tainted(node: Value, taints: Value) -> Value {
    merged(node, json!({"spec": {"taints": taints}}))
}

/// For every node, needing one condition to be True.
pub fn rule(name: &str, condition: &str) -> Value {
    support::rule(name, &[(condition, "True")], &[])
}

pub fn no_execute(rule: Value) -> Value {
    with_spec(rule, json!({"taint": {"effect": "NoExecute"}}))
}

pub fn dry_run(rule: Value) -> Value {
    with_spec(rule, json!({"dryRun": true}))
}

pub fn with_spec(object: Value, spec: Value) -> Value {
    merged(object, json!({"spec": spec}))
}

pub fn annotated(object: Value, key: &str, value: &str) -> Value {
    merged(object, json!({"metadata": {"annotations": {key: value}}}))
}

/// Running if it has a node.
pub fn pod(name: &str, node: &str, app: &str, spec: Value) -> Value {
    let phase = if node.is_empty() { "Pending" } else { "Running" };
    let patch = json!({"metadata": {"creationTimestamp": ago(30)}, "spec": spec, "status": {"phase": phase}});
    merged(support::pod(name, node, app), patch)
}

pub fn bare(pod: Value) -> Value {
    merged(pod, json!({"metadata": {"ownerReferences": null}}))
}

pub fn asking(cpu: &str) -> Value {
    json!({"containers": [{"name": "c", "image": "example.com/c", "resources": {"requests": {"cpu": cpu}}}]})
}

/// `relation` is `podAffinity` or `podAntiAffinity`.
pub fn relating(relation: &str, app: &str, topology: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": topology});
    json!({"affinity": {relation: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// A DaemonSet that tolerates everything, with these fields in its pod's spec.
pub fn agent_set(name: &str, spec: Value) -> Value {
    let spec = merged(json!({"containers": [{"name": "c"}], "tolerations": [{"operator": "Exists"}]}), spec);
    merged(reporter(name, "", &[]), json!({"spec": {"template": {"spec": spec}}}))
}

/// The pod of an [`agent_set`], which became Ready so many minutes ago.
pub fn ready_agent(set: &str, node: &str, minutes: i64) -> Value {
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": ago(minutes)});
    let patch = json!({"spec": {"tolerations": [{"operator": "Exists"}]}, "status": {"conditions": [ready]}});
    merged(daemon_pod(set, node), patch)
}

pub fn waiting_in(pod: Value, reason: &str) -> Value {
    let mut container = json!({"name": "c", "state": {"waiting": {"reason": reason}}});
    if reason == "CrashLoopBackOff" {
        let last = json!({"terminated": {"exitCode": 1, "reason": "Error", "message": "no route to the store"}});
        container = merged(container, json!({"restartCount": 7, "lastState": last}));
    }
    let not_ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": ago(20)});
    merged(pod, json!({"status": {"conditions": [not_ready], "containerStatuses": [container]}}))
}

pub fn joined(node: Value, minutes: i64) -> Value {
    merged(node, json!({"metadata": {"creationTimestamp": ago(minutes)}}))
}

/// A node that joined half an hour ago, with NoSchedule taints of these keys.
pub fn behind(name: &str, keys: &[&str]) -> Value {
    let taints = keys.iter().map(|key| json!({"key": key, "effect": "NoSchedule"}));
    joined(tainted(node(name, &[], &[]), taints.collect()), 30)
}

/// A DaemonSet that reports `condition` and tolerates the taints of the rules named.
pub fn reporter(name: &str, condition: &str, tolerates: &[&str]) -> Value {
    let tolerations =
        tolerates.iter().map(|rule| json!({"key": format!("readiness.k8s.io/{rule}"), "operator": "Exists"}));
    let container =
        json!({"name": "c", "image": "example.com/c", "env": [{"name": "CONDITION_TYPE", "value": condition}]});
    json!({
        "apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [container], "tolerations": tolerations.collect::<Value>()},
            },
        },
    })
}

pub fn daemon_pod(set: &str, node: &str) -> Value {
    let owner = json!({"kind": "DaemonSet", "name": set, "controller": true});
    merged(pod(&format!("{set}-{node}"), node, set, json!({})), json!({"metadata": {"ownerReferences": [owner]}}))
}

pub fn budget(app: &str, spec: Value) -> Value {
    json!({
        "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app, "namespace": "default"},
        "spec": merged(json!({"selector": {"matchLabels": {"app": app}}}), spec),
    })
}

pub fn lease(renewed_minutes_ago: i64) -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": model::LEASE_NAME, "namespace": "nrr-system"},
        "spec": {"holderIdentity": "enforcer_1", "renewTime": ago(renewed_minutes_ago)},
    })
}

/// With every kind listed, and a controller that holds the Lease. A null stands for no object.
pub fn cluster(objects: &[Value]) -> Cluster {
    let (mut cluster, mut lists) = (Cluster::default(), Lists::default());
    for object in objects.iter().filter(|object| !object.is_null() && object["kind"] != "Lease").chain([&lease(0)]) {
        let kind = Kind::ALL.iter().find(|kind| object["kind"] == kind.api_resource().kind).unwrap();
        lists.decode(*kind, object).unwrap();
    }
    Kind::ALL.iter().for_each(|kind| lists.load(*kind, &mut cluster));
    cluster
}

/// Each as "severity kind rule node,node".
pub fn brief(findings: &[FindingReport]) -> Vec<String> {
    let line = |it: &FindingReport| {
        let nodes: Vec<_> = it.nodes.iter().map(|name| name.as_str()).collect();
        format!("{} {} {} {}", it.severity, it.kind(), it.rule.as_deref().unwrap_or("-"), nodes.join(","))
            .trim_end()
            .to_owned()
    };
    findings.iter().map(line).collect()
}

pub fn findings(objects: &[Value]) -> Vec<FindingReport> {
    worded(analysis::findings(&cluster(objects), now()))
}

pub fn worded(findings: Vec<Finding>) -> Vec<FindingReport> {
    describe_all(findings, now())
}

pub fn text(remarks: &[Remark]) -> String {
    remarks.iter().map(|remark| format!("{}: {}\n", remark.label, remark.text)).collect()
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}

/// Runs the program in `folder`, with the file `stdin` there as its input if there is one.
pub async fn run(folder: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Finished {
    let input = std::fs::File::open(folder.join("stdin")).map_or(std::process::Stdio::null(), Into::into);
    support::finish(support::command(folder).current_dir(folder).args(arguments).stdin(input)).await
}
