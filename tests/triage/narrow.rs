//! Commands that read only part of a real cluster: because it is large, or because the user may not read more.

use futures::{StreamExt, stream};
use nodegate::{
    analysis,
    cluster::{Access, Api, Reader, Store},
    model::{Cluster, Kind},
};
use serde_json::{Value, json};

use crate::{
    fixtures::*,
    support::{self, ControlPlane, Json, PODS, RBAC, eventually, merged, pods_in, taint},
};

/// More than a reader takes whole.
const NODES: usize = 210;

fn reader(plane: &ControlPlane) -> Reader {
    Reader { api: Some(Api::from_client(plane.client(), Access::ReadOnly)), store: Store::default() }
}

fn found(cluster: &Cluster) -> Vec<String> {
    let findings = worded(analysis::findings(cluster, chrono::Utc::now()));
    findings.into_iter().map(|finding| finding.message).collect()
}

async fn add_pod(api: &Json, pod: Value) {
    let name = api.create(PODS, &pod).await["metadata"]["name"].take();
    api.merge_patch(&format!("{PODS}/{}/status", name.as_str().unwrap()), &json!({"status": pod["status"]})).await;
}

#[tokio::test]
async fn a_large_cluster_is_read_whole_only_when_something_is_wrong() {
    let plane = ControlPlane::start().await;
    let api = &plane.json();
    let add = async |i| _ = api.add_node(&support::node(&format!("n{i}"), &[], &[])).await;
    stream::iter(0..NODES).for_each_concurrent(8, add).await;
    for (name, node) in [("web-0", "n0"), ("web-1", "n1")] {
        add_pod(api, merged(support::pod(name, node, "web"), json!({"status": {"phase": "Running"}}))).await;
    }

    let healthy = reader(&plane).for_findings(&[]).await;
    assert_eq!((healthy.nodes.len(), healthy.pods.iter().count(), found(&healthy)), (NODES, 0, vec![]));
    let alone = reader(&plane).for_node(&"n0".into(), &[]).await;
    assert_eq!((alone.nodes.len(), alone.pods.iter().count()), (1, 1));

    let gate = taint("node.cilium.io/agent-not-ready", "NoSchedule");
    api.merge_patch(&format!("{}/n1", support::NODES), &support::tainted([gate])).await;
    let image = json!({"containers": [{"name": "c", "image": "example.com/cilium"}]});
    api.create("/apis/apps/v1/namespaces/default/daemonsets", &agent_set("cilium", image)).await;
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "cilium", "uid": "1", "controller": true});
    let agent = merged(support::pod("cilium-1", "n1", "cilium"), json!({"metadata": {"ownerReferences": [owner]}}));
    add_pod(api, waiting_in(agent, "CrashLoopBackOff")).await;

    let whole = found(&reader(&plane).everything().await);
    assert_has(&whole[0], "cilium-1 is in CrashLoopBackOff");
    assert_eq!(found(&reader(&plane).for_findings(&[]).await), whole);
    let held = reader(&plane).for_node(&"n1".into(), &[]).await;
    assert_eq!((found(&held), held.feed(Kind::Pods).listed), (whole, false));

    // No label picks out this remover.
    let gate = taint("node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule");
    api.merge_patch(&format!("{}/n1", support::NODES), &support::tainted([gate])).await;
    let remover = support::pod("ccm-1", "n0", "aws-cloud-controller-manager");
    add_pod(api, merged(waiting_in(remover, "CrashLoopBackOff"), json!({"status": {"phase": "Running"}}))).await;
    for cluster in [reader(&plane).for_findings(&[]).await, reader(&plane).for_node(&"n1".into(), &[]).await] {
        assert_has(&found(&cluster)[0], "ccm-1 is in CrashLoopBackOff");
    }
}

#[tokio::test]
async fn without_cluster_wide_rights_the_contexts_namespace_is_read_and_nothing_is_claimed_of_the_rest() {
    let plane = ControlPlane::start().await;
    let api = plane.json();
    api.add_node(&support::node("n", &[], &[])).await;
    api.create("/api/v1/namespaces", &json!({"metadata": {"name": "shop"}})).await;
    let viewing = |resource| json!({"apiGroups": [""], "resources": [resource], "verbs": ["get", "list"]});
    api.grant("nodes", &[viewing("nodes")], support::user("dev")).await;
    api.create(&format!("{RBAC}/clusterroles"), &json!({"metadata": {"name": "pods"}, "rules": [viewing("pods")]}))
        .await;
    for namespace in ["default", "shop"] {
        let pod = merged(support::pod("web-1", "", "web"), json!({"metadata": {"namespace": namespace}}));
        api.create(&pods_in(namespace), &pod).await;
        let role = json!({"kind": "ClusterRole", "name": "pods"});
        let binding = json!({"metadata": {"name": "dev"}, "roleRef": role, "subjects": [support::user("dev")]});
        api.create(&format!("{RBAC}/namespaces/{namespace}/rolebindings"), &binding).await;
    }
    let kubeconfig = plane.identity("dev", &[]);
    let dev = Json::new(support::client_for(&kubeconfig).await);
    eventually("the roles to take effect", || async { dev.try_get(&pods_in("shop")).await.is_ok() }).await;

    for (line, pod) in [("why deploy/web", "default/web-1"), ("why pod/web -n shop", "shop/web-1")] {
        let words = line.split(' ').chain(["-o", "json", "--kubeconfig", kubeconfig.to_str().unwrap()]);
        let why = run(plane.folder(), words).await.json();
        assert_eq!((&why["pod"], &why["fits"]), (&json!(pod), &json!([])), "{why}");
        assert_has(&why["notModelled"].to_string(), "pods");
    }
}
