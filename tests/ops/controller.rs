//! `nodegate controller` as a process: probes, metrics, logs and stopping.

use nodegate::ops::install::{Applied, install_crd};
use serde_json::json;

use crate::{
    harness::{ANY_PORT, Daemon, api_for, get, run, run_offline, write_certificate},
    support::{self, ControlPlane, Json, RBAC, RULES, eventually, node, rule},
};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases/ba65f13e.readiness.node.x-k8s.io";

#[tokio::test]
async fn it_waits_for_the_crd_enforces_reports_and_hands_over() {
    let plane = ControlPlane::start().await;
    let api = plane.json();
    let mut controller = Daemon::start(&plane.kubeconfig(), |command| {
        command.args(["controller", "--leader-election-namespace=default"]);
        command.args(["--health-probe-bind-address", ANY_PORT, "--metrics-bind-address", ANY_PORT])
    });
    let probes = controller.address("probes").await;
    eventually("/readyz to miss the CRD", || async { get(&probes, "/readyz").await.1.contains("--crd-only") }).await;
    assert_eq!((get(&probes, "/readyz").await.0, get(&probes, "/healthz").await.0), (503, 200));

    let ours = api_for(&plane.kubeconfig()).await;
    assert_eq!(install_crd(&ours).await.unwrap(), Applied::Created);
    api.create(RULES, &rule("cni", &[("CniReady", "True")], &[])).await;
    assert_eq!(install_crd(&ours).await.unwrap(), Applied::Unchanged);
    controller.await_ready().await;
    api.add_node(&node("a", &[], &[("CniReady", "False")])).await;
    controller.await_metric(r#"node_readiness_rule_nodes{rule="cni",state="held"} 1"#).await;
    api.set_condition("a", "CniReady", "True").await;
    controller.await_metric(r#"node_readiness_taint_operations_total{rule="cni",operation="remove"} 1"#).await;
    assert!(api.readiness_taints("a").await.is_empty());

    assert_ne!(api.get(LEASE).await["spec"]["holderIdentity"].as_str().unwrap(), "");
    assert!(controller.terminate().await.success());
    assert_eq!(api.get(LEASE).await["spec"]["holderIdentity"].as_str().unwrap_or_default(), "");
    controller.logged("stopped").await;
}

/// Takes a rule through its life, which uses every right that the controller needs.
pub async fn enforces_a_rule(api: &Json, controller: &Daemon) {
    controller.await_ready().await;
    api.add_node(&node("a", &[], &[("CniReady", "False")])).await;
    api.create(RULES, &rule("cni", &[("CniReady", "True")], &[])).await;
    eventually("the status", || async {
        api.rule("cni").await["status"]["nodeEvaluations"][0]["taintStatus"] == "Present"
    })
    .await;
    eventually("the Event", || async {
        api.list("/apis/events.k8s.io/v1/events").await.iter().any(|event| event["reason"] == "TaintAdded")
    })
    .await;
    api.delete(&format!("{RULES}/cni")).await;
    eventually("the rule to go", || async { api.list(RULES).await.is_empty() }).await;
    assert!(api.readiness_taints("a").await.is_empty());
}

/// What upstream's chart at e5ff8d1 passes by default and with every value set, and what its static pod passes.
const CHART: &str = "--leader-elect --health-probe-bind-address=:8081 --enable-webhook=false --metrics-bind-address=0";
const FULL_CHART: &str = "--leader-elect --leader-election-namespace=default --health-probe-bind-address=:8081 \
    --enable-webhook=true --metrics-bind-address=:8443 --metrics-secure \
    --metrics-cert-dir=/tmp/k8s-metrics-server/metrics-certs --kube-api-qps=50 --kube-api-burst=100 \
    --node-concurrent-reconciles=4 --rule-concurrent-reconciles=2 --enable-node-state-metrics --pprof-bind-address=:6060";
const STATIC_POD: &str = "--kubeconfig=/etc/kubernetes/nrc/admin.conf --leader-elect=true \
    --leader-election-namespace=kube-system --metrics-bind-address=:8082 --health-probe-bind-address=:8081 \
    --zap-log-level=info";

/// Upstream's role, with its rights to leases confined to `default`.
async fn grant_upstreams_role(api: &Json, user: &str) {
    let may = |groups: &[&str], resource: &str, verbs: &str| json!({"apiGroups": groups, "resources": [resource], "verbs": verbs.split(' ').collect::<Vec<_>>()});
    let readiness = &["readiness.node.x-k8s.io"];
    let rules = [
        may(&["", "events.k8s.io"], "events", "create patch"),
        may(&[""], "nodes", "get list patch update watch"),
        may(&[""], "nodes/status", "get"),
        may(readiness, "nodereadinessrules", "get list patch update watch"),
        may(readiness, "nodereadinessrules/finalizers", "update"),
        may(readiness, "nodereadinessrules/status", "get patch update"),
    ];
    let metadata = json!({"name": "upstream"});
    api.grant("upstream", &rules, support::user(user)).await;
    let rules = [may(&["coordination.k8s.io"], "leases", "get list watch create update patch delete")];
    api.create(&format!("{RBAC}/namespaces/default/roles"), &json!({"metadata": metadata, "rules": rules})).await;
    let (role, subjects) = (json!({"kind": "Role", "name": "upstream"}), json!([{"kind": "User", "name": user}]));
    let binding = json!({"metadata": metadata, "roleRef": role, "subjects": subjects});
    api.create(&format!("{RBAC}/namespaces/default/rolebindings"), &binding).await;
}

#[tokio::test]
async fn it_runs_as_upstreams_manager_with_its_arguments_and_its_role() {
    let plane = ControlPlane::start().await;
    let (api, admin, folder) = (plane.json(), plane.kubeconfig(), plane.folder().to_str().unwrap());
    plane.install_crd(nodegate::model::crd()).await;
    grant_upstreams_role(&api, "manager").await;
    write_certificate(plane.folder(), "127.0.0.1");
    // Only the places change: ports to free ones on loopback, and paths to the test's folder.
    let manager = |arguments: &str| {
        let arguments = arguments.replace("/etc/kubernetes/nrc/admin.conf", admin.to_str().unwrap());
        let arguments = arguments.replace("/tmp/k8s-metrics-server/metrics-certs", folder);
        let local = |word: &str| word.split_once("=:").map_or(word.into(), |(flag, _)| format!("{flag}={ANY_PORT}"));
        Daemon::start(&plane.identity("manager", &[]), |command| {
            command.arg0("/manager").args(arguments.split_whitespace().map(local));
            command.args(["--webhook-bind-address", ANY_PORT, "--webhook-cert-dir", folder])
        })
    };

    // The standard manifests of v0.7.0 add this flag.
    let mut leader = manager(&format!("{FULL_CHART} --enable-node-readiness-evaluation=true"));
    leader.logged("does not keep NodeReadinessEvaluations").await;
    enforces_a_rule(&api, &leader).await;
    for flag in ["--kube-api-burst", "--rule-concurrent-reconciles", "--pprof-bind-address"] {
        assert_eq!(leader.logged(flag).await["message"], "this flag has no effect in nodegate");
    }
    assert!(!leader.log().contains("self-signed"));
    // In a pod the namespace comes with the token.
    let mut standby = manager(&format!("{CHART} -leader-election-namespace default"));
    standby.logged("standing by").await;
    standby.await_ready().await;
    assert!(leader.terminate().await.success());
    standby.logged("enforcing the rules").await;
    assert!(standby.terminate().await.success());

    let mut unelected = manager(CHART.trim_start_matches("--leader-elect "));
    unelected.logged("enforcing the rules").await;
    assert_eq!(api.get(LEASE).await["spec"]["holderIdentity"].as_str().unwrap_or_default(), "");
    assert!(unelected.terminate().await.success());

    let static_pod = manager(STATIC_POD);
    static_pod.await_metric("node_readiness_rules_total 0").await;
    assert!(api.exists(&LEASE.replace("default", "kube-system")).await);

    let taken = format!("--health-probe-bind-address={}", static_pod.address("probes").await);
    run(&admin, &["controller", &taken], "").await.failed("cannot serve probes on port");
    let no_certificate = format!("--webhook-cert-dir={folder}/none");
    let arguments = ["controller", "--health-probe-bind-address=0", "--enable-webhook", &no_certificate];
    run(&admin, &arguments, "").await.failed("none: tls.crt");
    run(&admin, &["controller", "--health-probe-bind-address=0", "--readonly"], "").await.failed("read-only");
}

#[tokio::test]
async fn a_bad_flag_is_named() {
    for flag in ["--metrics-bind-address=8080", "--leader-elect=maybe", "--kube-api-qps=NaN", "--zap-log-level=loud"] {
        run_offline(&["controller", flag]).await.failed(flag.split('=').next().unwrap());
    }
}
