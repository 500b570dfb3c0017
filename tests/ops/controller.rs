//! `nodegate controller` as a process: probes, metrics, logs and stopping.

use nodegate::cluster::install::{Applied, install_crd};

use crate::{
    harness::{ANY_PORT, Daemon, api_for, get},
    support::{ControlPlane, RULES, eventually, node, rule},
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
