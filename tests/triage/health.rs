//! What else keeps pods off: unhealthy nodes, leaving nodes, NodeClaims, missing DaemonSets, and plain lack of room.

use serde_json::{Value, json};

use crate::{fixtures::*, support::merged};

fn fine() -> Value {
    node("fine", &[], &[])
}

/// Its only condition but for a good Ready, and when that changed.
fn reporting(kind: &str, status: &str, message: &str, minutes: i64) -> Value {
    let mut node = node("n", &[], &[(kind, status)]);
    let condition = node["status"]["conditions"].as_array_mut().unwrap().last_mut().unwrap();
    (condition["message"], condition["lastTransitionTime"]) = (message.into(), ago(minutes).into());
    node
}

fn with_taint(node: Value, key: &str, minutes: i64) -> Value {
    tainted(node, json!([{"key": key, "effect": "NoSchedule", "timeAdded": ago(minutes)}]))
}

#[test]
fn conditions_that_report_a_fault() {
    let pressed = |status| reporting("DiskPressure", status, "the disk is full", 10);
    let cases = [
        (reporting("Ready", "False", "PLEG is not healthy", 1), "error not-ready - n", "PLEG is not healthy"),
        (reporting("Ready", "Unknown", "", 1), "error not-ready - n", "the kubelet has stopped reporting"),
        (joined(reporting("Ready", "False", "no cni", 1), 1), "info not-ready - n", "still starting"),
        (joined(reporting("Ready", "False", "no cni", 9), 9), "error not-ready - n", "is a CNI installed?"),
        (with_taint(pressed("True"), "node.kubernetes.io/disk-pressure", 10), "error bad-condition - n", "is full"),
        (with_taint(pressed("False"), "node.kubernetes.io/disk-pressure", 20), "error bad-condition - n", "still on"),
        (reporting("KernelDeadlock", "True", "task hung", 10), "warning bad-condition - n", "no taint or rule"),
        (reporting("StorageReady", "False", "io delays", 10), "warning bad-condition - n", "io delays"),
    ];
    for (node, kind, words) in cases {
        let found = findings(&[node, fine()]);
        assert_eq!(brief(&found), [kind], "{words}");
        assert_has(&(found[0].message.clone() + &text(&found[0].details)), words);
    }
    for (kind, status) in [("KernelDeadlock", "False"), ("StorageReady", "True"), ("EtcdIsVoter", "False")] {
        assert_eq!(findings(&[reporting(kind, status, "", 10), fine()]), [], "{kind}");
    }
}

#[test]
fn a_node_that_does_not_leave_names_the_pod_that_holds_it_up() {
    let leaving = |minutes| with_taint(node("n", &[], &[]), "karpenter.sh/disrupted", minutes);
    let web = || pod("web-1", "n", "web", json!({}));
    let strict = merged(budget("web", json!({"minAvailable": 1})), json!({"status": {"disruptionsAllowed": 0}}));
    let deleted = json!({"metadata": {"deletionTimestamp": ago(10), "finalizers": ["example.com/backup"]}});
    for (objects, words) in [
        (vec![annotated(web(), "karpenter.sh/do-not-disrupt", "true")], "web-1 holds it up with karpenter.sh/do-not"),
        (vec![web(), strict], "its budget web allows no disruption"),
        (vec![merged(web(), deleted)], "the finalizer example.com/backup"),
        (vec![daemon_pod("logs", "n")], "no pod is left"),
    ] {
        let found = findings(&[objects, vec![leaving(40)]].concat());
        assert_eq!(brief(&found), ["warning leaving - n"], "{words}");
        assert_has(&found[0].message, words);
    }
    assert_eq!(findings(&[leaving(2), web()]), [], "a drain takes a while");
}

#[test]
fn a_node_claim_that_never_became_a_node() {
    let claim = |minutes, kind: &str, status: &str, reason: &str| {
        json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim",
            "metadata": {"name": "c", "creationTimestamp": ago(minutes), "labels": {"karpenter.sh/nodepool": "gpu"}},
            "status": {"conditions": [{"type": kind, "status": status, "reason": reason}]},
        })
    };
    let found = findings(&[fine(), claim(1, "Launched", "Unknown", "InsufficientCapacityError")]);
    assert_eq!(brief(&found), ["error node-claim -"]);
    assert_has(&found[0].message, "of the pool gpu has not become a node: Launched is Unknown (InsufficientCapacity");
    assert_eq!(findings(&[fine(), claim(1, "Registered", "Unknown", "NodeNotFound")]), []);
    assert_eq!(brief(&findings(&[fine(), claim(9, "Registered", "Unknown", "NodeNotFound")])), ["error node-claim -"]);
}

#[test]
fn a_daemon_set_is_kept_off_only_where_something_shows_that_it_is_needed() {
    let gpu_node = behind("n", &["nvidia.com/gpu"]);
    let intolerant = |name| agent_set(name, json!({"tolerations": []}));
    let found = findings(&[gpu_node.clone(), fine(), intolerant("nvidia-device-plugin")]);
    assert_eq!(brief(&found), ["warning kept-off - n"]);
    assert_has(found[0].fix.as_ref().unwrap(), "patch daemonset nvidia-device-plugin");

    let offering = merged(gpu_node.clone(), json!({"status": {"allocatable": {"nvidia.com/gpu": "4"}}}));
    assert_eq!(findings(&[offering, fine(), intolerant("nvidia-device-plugin")]), []);
    assert_eq!(findings(&[gpu_node, fine(), intolerant("log-shipper")]), []);
}

#[test]
fn an_agent_that_fails_on_an_open_node() {
    let failing = |set| [fine(), agent_set(set, json!({})), waiting_in(daemon_pod(set, "fine"), "CrashLoopBackOff")];
    assert_eq!(brief(&findings(&failing("calico-node"))), ["warning failing-agent - fine"]);
    assert_eq!(findings(&failing("log-shipper")), [], "no pod depends on it");
}

#[test]
fn a_pod_that_has_waited_for_minutes_is_never_passed_over() {
    let waiting = |minutes| joined(pod("big-1", "", "big", asking("64")), minutes);
    let found = findings(&[fine(), waiting(5)]);
    assert_eq!(brief(&found), ["warning pending -"]);
    assert_has(&found[0].message, "deploy/big in default is Pending: its only node is short of cpu");
    assert_eq!(findings(&[fine(), waiting(0)]), []);
}

#[test]
fn pods_that_cannot_start_on_an_open_node_are_put_down_to_its_agent_or_else_reported() {
    let creating = waiting_in(
        merged(pod("web-1", "fine", "web", json!({})), json!({"status": {"phase": "Pending"}})),
        "ContainerCreating",
    );
    assert_eq!(brief(&findings(&[fine(), creating.clone()])), ["warning not-starting - fine"]);
    let unready =
        json!({"status": {"conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": ago(55)}]}});
    let agent = merged(daemon_pod("calico-node", "fine"), unready);
    let found = findings(&[fine(), creating, agent_set("calico-node", json!({})), agent]);
    assert_eq!(brief(&found), ["warning failing-agent - fine"]);
}

#[test]
fn a_leaving_taint_with_no_time_is_not_passed_over() {
    let leaving = || behind("n", &["karpenter.sh/disrupted"]);
    assert_eq!(brief(&findings(&[leaving()])), ["info leaving - n"]);
    let claim = json!({"kind": "NodeClaim", "metadata": {"name": "c", "deletionTimestamp": ago(300)}, "status": {"nodeName": "n"}});
    assert_eq!(brief(&findings(&[leaving(), claim])), ["warning leaving - n"]);
    assert_has(&findings(&[behind("n", &["node.kubernetes.io/out-of-service"])])[0].message, "it is Ready again");
}
