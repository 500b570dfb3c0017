//! Other tools' startup taints: what counts as one, the cause behind it, and the fix.

use nodegate::{analysis, config::Config, model::NodeState};
use serde_json::{Value, json};

use crate::{fixtures::*, support::merged};

const CILIUM: &str = "node.cilium.io/agent-not-ready";
const EBS: &str = "ebs.csi.aws.com/agent-not-ready";
const ISTIO: &str = "cni.istio.io/not-ready";

fn set(name: &str) -> Value {
    agent_set(name, json!({}))
}

fn crashing(set: &str, node: &str) -> Value {
    waiting_in(ready_agent(set, node, 0), "CrashLoopBackOff")
}

/// The Ready pod of a Deployment, or a Pending one if it has no node.
fn remover(name: &str, node: &str) -> Value {
    let ready = json!({"type": "Ready", "status": if node.is_empty() { "False" } else { "True" }});
    merged(pod(&format!("{name}-1"), node, name, json!({})), json!({"status": {"conditions": [ready]}}))
}

fn csi_node(name: &str, drivers: Value) -> Value {
    json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": drivers}})
}

#[test]
fn each_cause_has_its_words_and_its_fix() {
    let operator = || remover("cilium-operator", "open");
    let intolerant = agent_set("cilium", json!({"tolerations": []}));
    let choosy = agent_set("cilium", json!({"nodeSelector": {"cni": "cilium"}}));
    let ebs = || vec![set("ebs-csi-node"), ready_agent("ebs-csi-node", "n", 25)];
    let cases = [
        (CILIUM, vec![set("cilium"), crashing("cilium", "n"), operator()], "no route to the store", "-c c --previous"),
        (CILIUM, vec![intolerant, operator()], "does not tolerate", "patch daemonset cilium"),
        (CILIUM, vec![choosy, operator()], "nodeSelector cni=cilium", "edit daemonset cilium"),
        (
            CILIUM,
            vec![set("cilium"), ready_agent("cilium", "n", 25)],
            "no pod of cilium-operator",
            "grep cilium-operator",
        ),
        (CILIUM, vec![], "nothing will lift the taint", "taint nodes n node.cilium.io/agent-not-ready-"),
        (CILIUM, vec![operator()], "no DaemonSet or pod of cilium is there", "grep cilium"),
        (EBS, ebs(), "restart it", "delete pod ebs-csi-node-n"),
        (EBS, [ebs(), vec![csi_node("n", json!([]))]].concat(), "has not registered", "logs ebs-csi-node-n"),
        (EBS, [ebs(), vec![pod("web", "n", "web", json!({}))]].concat(), "was put back", "taint nodes n"),
        (
            ISTIO,
            vec![set("istio-cni-node"), ready_agent("istio-cni-node", "n", 25), remover("istiod", "open")],
            "off by default",
            "logs istiod-1",
        ),
    ];
    for (key, objects, words, fix) in cases {
        let found = findings(&[objects, vec![behind("n", &[key]), node("open", &[], &[])]].concat());
        assert_eq!(brief(&found), ["error startup-taint - n"], "{words}");
        assert_has(&found[0].message, words);
        assert_has(found[0].fix.as_ref().unwrap(), fix);
    }
}

#[test]
fn a_remover_that_its_own_taint_keeps_pending() {
    let found = findings(&[
        behind("n", &[CILIUM]),
        set("cilium"),
        ready_agent("cilium", "n", 25),
        remover("cilium-operator", ""),
    ]);
    assert_eq!(brief(&found), ["error startup-taint - n"]);
    assert_has(&found[0].message, "cilium-operator-1 is Pending");
    assert_has(&text(&found[0].details), "held by cilium");
}

#[test]
fn the_cause_comes_first_with_its_symptoms_and_who_waits() {
    let mut objects = vec![set("cilium"), set("ebs-csi-node"), pod("web-1", "", "web", json!({}))];
    for name in ["a", "b"] {
        let storage = waiting_in(ready_agent("ebs-csi-node", name, 0), "ContainerCreating");
        objects.extend([behind(name, &[EBS, CILIUM]), crashing("cilium", name), storage]);
    }
    let found = findings(&objects);
    assert_eq!(brief(&found), ["error startup-taint - a,b"]);
    assert_has(&found[0].message, "held by cilium");
    assert_has(&text(&found[0].details), "ebs-csi on 2 nodes");
    assert_eq!(json!(found[0])["waiting"], json!(["default/web-1"]));
}

#[test]
fn gates_whose_agents_wait_for_each_other_are_not_both_symptoms() {
    let only = |key: &str| json!({"tolerations": [{"key": key, "operator": "Exists"}]});
    let objects =
        [behind("n", &[CILIUM, EBS]), agent_set("cilium", only(CILIUM)), agent_set("ebs-csi-node", only(EBS))];
    let found = findings(&objects);
    assert_eq!(brief(&found), ["error startup-taint - n"]);
    assert_has(found[0].fix.as_ref().unwrap(), "patch daemonset");
}

#[test]
fn a_node_that_is_starting_is_held_and_raises_no_alarm() {
    let starting = waiting_in(ready_agent("cilium", "n", 0), "PodInitializing");
    let objects = |minutes| {
        let starting = merged(starting.clone(), json!({"metadata": {"creationTimestamp": ago(minutes)}}));
        [joined(behind("n", &[CILIUM]), minutes), node("open", &[], &[]), set("cilium"), starting]
    };
    let cluster = cluster(&objects(1));
    assert_eq!(cluster.state_of(&cluster.nodes["n"]), NodeState::Held);
    assert_eq!(findings(&objects(1)), []);
    assert_eq!(brief(&findings(&objects(6))), ["error startup-taint - n"]);
}

#[test]
fn what_looks_like_a_gate_is_one_and_a_standing_taint_is_not() {
    let claim = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodeClaim", "metadata": {"name": "c"},
        "spec": {"startupTaints": [{"key": "example.com/warming", "effect": "NoSchedule"}]}, "status": {"nodeName": "n"},
    });
    for (key, is_gate) in [
        ("example.com/not-ready", true),
        ("example.com/agent-not-ready", true),
        ("startup-taint.cluster-autoscaler.kubernetes.io/cache", true),
        ("example.com/warming", true),
        ("karpenter.sh/unregistered", true),
        ("node.cloudprovider.kubernetes.io/uninitialized", true),
        ("nvidia.com/gpu", false),
        ("dedicated", false),
        ("tenant.example.com/startups", false),
        ("node-role.kubernetes.io/control-plane", false),
    ] {
        let objects = [behind("n", &[key]), claim.clone()];
        let cluster = cluster(&objects);
        assert_eq!(cluster.state_of(&cluster.nodes["n"]) == NodeState::Held, is_gate, "{key}");
        assert_eq!(findings(&objects).len(), usize::from(is_gate), "{key}");
    }
}

#[test]
fn no_write_is_offered_on_a_guess_or_on_weak_evidence() {
    const SCANNER: &str = "example.com/scanner-not-ready";
    const GARDENER: &str = "node.gardener.cloud/critical-components-not-ready";
    let web = || pod("web", "n", "web", json!({}));
    let intolerant = |name| agent_set(name, json!({"tolerations": []}));
    let not_ready = merged(behind("n", &[CILIUM]), json!({"status": {"conditions": []}}));
    let critical = json!({"metadata": {"labels": {"node.gardener.cloud/critical-component": "true"}}});
    let driver = json!([{"name": "ebs.csi.aws.com"}]);
    let cilium = || vec![behind("n", &[CILIUM]), set("cilium"), ready_agent("cilium", "n", 25)];
    for (case, objects) in [
        (
            "a guessed agent is Ready",
            vec![behind("n", &[SCANNER]), set("scanner"), ready_agent("scanner", "n", 25), web()],
        ),
        ("a guessed agent is kept off", vec![behind("n", &[SCANNER]), intolerant("scanner")]),
        ("the node is new", vec![joined(behind("n", &[CILIUM]), 1)]),
        ("the node has no network", vec![not_ready]),
        ("the driver runs elsewhere", vec![behind("n", &[EBS]), csi_node("other", driver)]),
        (
            "the agent has another name",
            vec![behind("n", &[EBS]), set("prod-ebs-driver"), crashing("prod-ebs-driver", "n")],
        ),
        ("a pod named its node itself", [cilium(), vec![remover("cilium-operator", "x"), bare(web())]].concat()),
        ("it waits for more", vec![behind("n", &[GARDENER]), merged(ready_agent("proxy", "n", 25), critical), web()]),
    ] {
        let found = analysis::findings(&cluster(&objects), now());
        assert!(found.iter().any(|finding| finding.kind().name() == "startup-taint"), "{case}");
        assert!(found.iter().all(|finding| finding.remedy.is_none()), "{case}: {found:?}");
    }
}

#[test]
fn saved_files_may_hold_only_some_namespaces() {
    let mut cluster = cluster(&[behind("n", &[CILIUM])]);
    cluster.saved_at = Some(now());
    let found = worded(analysis::findings(&cluster, now()));
    assert_has(&found[0].message, "unless the cluster has one");
    assert!(found[0].remedy.is_none() && found[0].fix.as_ref().unwrap().starts_with("# only if"));
}

#[test]
fn a_toleration_opens_no_more_than_it_must() {
    let taints =
        json!([{"key": CILIUM, "effect": "NoExecute"}, {"key": "dedicated", "value": "pci", "effect": "NoSchedule"}]);
    let cilium = || agent_set("cilium", json!({"tolerations": []}));
    let found = findings(&[tainted(node("n", &[], &[]), taints), cilium()]);
    let wanted = json!([
        {"key": CILIUM, "operator": "Exists"},
        {"key": "dedicated", "operator": "Equal", "value": "pci", "effect": "NoSchedule"},
    ]);
    assert_eq!(json!(found[0].remedy)["tolerations"], wanted);
    let leaving = findings(&[behind("n", &[CILIUM, "karpenter.sh/disrupted"]), cilium()]);
    assert_eq!(brief(&leaving), ["info leaving - n"]);
}

#[test]
fn two_gates_of_one_owner_are_told_apart() {
    let [kiam, logs] = ["kiam", "logs"].map(|name| format!("nidhogg.uswitch.com/default.{name}"));
    let waiting = agent_set("logs", json!({"tolerations": [{"key": logs, "operator": "Exists"}]}));
    let found = findings(&[behind("n", &[&kiam, &logs]), set("kiam"), crashing("kiam", "n"), waiting]);
    assert_eq!(brief(&found), ["error startup-taint - n"]);
    assert_has(&found[0].message, "held by nidhogg/kiam");
}

#[test]
fn the_config_adds_a_gate_and_says_how_long_is_too_long() {
    let objects =
        [behind("n", &["acme.io/hold"]), set("warden"), waiting_in(ready_agent("warden", "n", 0), "PodInitializing")];
    let with = |config: &str| {
        let mut cluster = cluster(&objects);
        cluster.knowledge = toml::from_str::<Config>(config).unwrap().knowledge();
        worded(analysis::findings(&cluster, now()))
    };
    let entry = "[[taints]]\nkey = 'acme.io/*'\nowner = 'acme'\nagent = ['warden']\n";
    assert_eq!(with(""), []);
    assert_eq!(with(entry)[0].message, "held by acme: warden-n is in PodInitializing");
    assert_eq!(with(&format!("{entry}patience = '1h'")), []);
}
