//! Small, valid objects to start from. Vary them with [`merged`] or by assigning to a field.

use chrono::{SecondsFormat, Utc};
use serde_json::{Map, Value, json};

/// A Ready node with 16 CPUs, these labels, and these `(type, status)` conditions.
pub fn node(name: &str, labels: &[(&str, &str)], conditions: &[(&str, &str)]) -> Value {
    let labels = map(&[&[("kubernetes.io/hostname", name), ("kubernetes.io/os", "linux")], labels].concat());
    let ready = conditions.iter().all(|(kind, _)| *kind != "Ready").then_some(&("Ready", "True"));
    let conditions: Vec<_> =
        ready.into_iter().chain(conditions).map(|(kind, status)| condition(kind, status)).collect();
    let resources = json!({"cpu": "16", "memory": "64Gi", "pods": "110"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {},
        "status": {
            "capacity": resources, "allocatable": resources, "conditions": conditions,
            "nodeInfo": {"kubeletVersion": "v1.34.3"},
        },
    })
}

/// An enforcing, continuous rule with the taint `readiness.k8s.io/NAME=pending:NoSchedule`.
///
/// `conditions` are `(type, requiredStatus)`; `selector` is its `matchLabels`.
pub fn rule(name: &str, conditions: &[(&str, &str)], selector: &[(&str, &str)]) -> Value {
    let conditions: Vec<_> =
        conditions.iter().map(|(kind, status)| json!({"type": kind, "requiredStatus": status})).collect();
    json!({
        "apiVersion": "readiness.node.x-k8s.io/v1alpha1", "kind": "NodeReadinessRule",
        "metadata": {"name": name},
        "spec": {
            "conditions": conditions,
            "taint": taint(&format!("readiness.k8s.io/{name}"), "NoSchedule"),
            "enforcementMode": "continuous",
            "nodeSelector": {"matchLabels": map(selector)},
        },
    })
}

/// The CRD of rules: nodegate's own, or the YAML file that `NODEGATE_TEST_CRD` names.
pub fn rule_crd() -> Value {
    let Some(path) = std::env::var_os("NODEGATE_TEST_CRD") else { return json!(nodegate::model::crd()) };
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_saphyr::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A pod of the Deployment `app` in `default`, asking for a quarter of a CPU. An empty `node` leaves it unscheduled.
pub fn pod(name: &str, node: &str, app: &str) -> Value {
    let hash = "5d9c7b6f84";
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {
            "name": name, "namespace": "default",
            "labels": {"app": app, "pod-template-hash": hash},
            "ownerReferences": [{
                "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{app}-{hash}"),
                "uid": format!("uid-of-{app}"), "controller": true,
            }],
        },
        "spec": {
            "nodeName": node,
            "containers": [{
                "name": app, "image": format!("registry.example.com/{app}:v1"),
                "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}},
            }],
        },
    })
}

/// A subject of a role binding.
pub fn user(name: &str) -> Value {
    json!({"kind": "User", "name": name})
}

/// A taint with the value `pending`.
pub fn taint(key: &str, effect: &str) -> Value {
    json!({"key": key, "value": "pending", "effect": effect})
}

/// A node condition that changed just now.
pub fn condition(kind: &str, status: &str) -> Value {
    let now = Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true);
    json!({
        "type": kind, "status": status, "reason": "Probe", "message": format!("the probe says {status}"),
        "lastHeartbeatTime": now, "lastTransitionTime": now,
    })
}

/// The object after a JSON merge patch: `merged(rule(..), json!({"spec": {"dryRun": true}}))`.
pub fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// The sorted keys of all of a node's taints.
pub fn taint_keys(node: &Value) -> Vec<String> {
    let taints = node["spec"]["taints"].as_array().into_iter().flatten();
    let mut keys: Vec<_> = taints.map(|taint| taint["key"].as_str().expect("a key").to_owned()).collect();
    keys.sort();
    keys
}

fn map(pairs: &[(&str, &str)]) -> Map<String, Value> {
    pairs.iter().map(|&(key, value)| (key.to_owned(), value.into())).collect()
}

/// The taint of the rule with this short name.
pub fn gate(rule: &str) -> Value {
    taint(&format!("readiness.k8s.io/{rule}"), "NoSchedule")
}

/// A patch that gives a node these taints.
pub fn tainted(taints: impl IntoIterator<Item = Value>) -> Value {
    json!({"spec": {"taints": Vec::from_iter(taints)}})
}
