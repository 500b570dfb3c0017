//! The installed pods: whether a real server admits them, and where the real scheduler puts them.

use serde_json::{Value, json};

use crate::{
    harness::run,
    support::{ControlPlane, Json, NODES, Options, PODS, eventually, merged, node, pod, pods_in, taint},
};

const INSTALL: [&str; 2] = ["install", "--image=example:1"];

fn pods_of(component: &str) -> String {
    format!("{}?labelSelector=app.kubernetes.io/component%3D{component}", pods_in("nrr-system"))
}

/// The nodes of a Deployment's pods, once each has one or has been found to fit none, which shows as `-`.
async fn placed(api: &Json, component: &str, replicas: usize) -> Vec<String> {
    let place = |pod: &Value| match pod["spec"]["nodeName"].as_str() {
        Some(node) => Some(node.to_owned()),
        None => (pod["status"]["conditions"][0]["reason"] == "Unschedulable").then(|| "-".to_owned()),
    };
    eventually(&format!("the {component} pods to be scheduled"), || async {
        let pods = api.list(&pods_of(component)).await;
        let live = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        live.map(place).collect::<Option<Vec<_>>>().filter(|nodes| nodes.len() == replicas)
    })
    .await
}

/// No kubelet would confirm a graceful deletion.
async fn restart(api: &Json, component: &str) {
    api.delete(&format!("{}&gracePeriodSeconds=0", pods_of(component))).await;
}

async fn set_taints(api: &Json, node: &str, taints: &[Value]) {
    api.merge_patch(&format!("{NODES}/{node}"), &json!({"spec": {"taints": taints}})).await;
}

#[tokio::test]
async fn they_keep_off_broken_nodes_and_one_runs_when_every_node_is_held() {
    let plane = ControlPlane::with(Options { scheduler: true, controllers: true, ..Options::default() }).await;
    let api = plane.json();
    let broken = [
        ("node.kubernetes.io/not-ready", "NoSchedule"),
        ("node.kubernetes.io/unreachable", "NoSchedule"),
        ("node.kubernetes.io/network-unavailable", "NoSchedule"),
        ("node.kubernetes.io/disk-pressure", "NoSchedule"),
        ("node.cilium.io/agent-not-ready", "NoExecute"),
        ("node.cloudprovider.kubernetes.io/uninitialized", "NoSchedule"),
        ("karpenter.sh/unregistered", "NoExecute"),
        ("readiness.k8s.io/cni", "NoSchedule"),
    ];
    for (number, (key, effect)) in broken.into_iter().enumerate() {
        let spec = json!({"spec": {"taints": [taint(key, effect)]}});
        api.add_node(&merged(node(&format!("broken-{number}"), &[], &[]), spec)).await;
    }
    api.add_node(&merged(node("cordoned", &[], &[]), json!({"spec": {"unschedulable": true}}))).await;
    // The good nodes are nearly full and softly tainted, so that every other score favours the broken ones.
    let good = ["good-1", "good-2"];
    for name in good {
        let soft = json!({"spec": {"taints": [taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")]}});
        api.add_node(&merged(node(name, &[], &[]), soft)).await;
        let mut busy = pod(name, name, "busy");
        busy["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": "15", "memory": "60Gi"});
        api.create(PODS, &busy).await;
    }

    run(&plane.kubeconfig(), &INSTALL, "").await.said("nodegate-fallback created");
    let mut nodes = placed(&api, "controller", 2).await;
    nodes.sort();
    assert_eq!(nodes, good);
    for _ in 0..3 {
        let nodes = placed(&api, "fallback", 1).await;
        assert!(good.contains(&&*nodes[0]), "{nodes:?}");
        restart(&api, "fallback").await;
    }

    // Its node dies. With no kubelet to confirm their deletion, the pods there linger.
    let dead = placed(&api, "fallback", 1).await.remove(0);
    set_taints(&api, &dead, &[taint("node.kubernetes.io/unreachable", "NoSchedule")]).await;
    api.delete(&format!("{}?fieldSelector=spec.nodeName%3D{dead}", pods_in("nrr-system"))).await;
    let moved = placed(&api, "fallback", 1).await.remove(0);
    assert!(moved != dead && good.contains(&&*moved), "from {dead} to {moved}");

    let dns = json!({
        "metadata": {"namespace": "kube-system", "labels": {"k8s-app": "kube-dns"}},
        "spec": {"tolerations": [{"operator": "Exists"}]},
    });
    api.create(&pods_in("kube-system"), &merged(pod("dns", "good-2", "dns"), dns)).await;
    for name in good {
        let held = ["NoSchedule", "NoExecute"].map(|effect| taint("readiness.k8s.io/never-seen-before", effect));
        set_taints(&api, name, &held).await;
    }
    // The scheduler may not have seen the taints yet.
    eventually("the controller pods to fit nowhere", || async {
        restart(&api, "controller").await;
        placed(&api, "controller", 2).await == ["-", "-"]
    })
    .await;
    // A copy that the scheduler still sees would weaken the pull of the DNS pod, so all go before the next one comes.
    let fallback = "/apis/apps/v1/namespaces/nrr-system/deployments/nodegate-fallback";
    api.merge_patch(fallback, &json!({"spec": {"replicas": 0}})).await;
    eventually("the fallback to be gone", || async {
        restart(&api, "fallback").await;
        let sets = api.list("/apis/apps/v1/namespaces/nrr-system/replicasets").await;
        let is_fallback = |set: &&Value| set["metadata"]["labels"]["app.kubernetes.io/component"] == "fallback";
        let is_scaled_down = |set: &Value| {
            set["spec"]["replicas"] == 0 && set["status"]["observedGeneration"] == set["metadata"]["generation"]
        };
        sets.iter().filter(is_fallback).all(is_scaled_down) && api.list(&pods_of("fallback")).await.is_empty()
    })
    .await;
    api.merge_patch(fallback, &json!({"spec": {"replicas": 1}})).await;
    assert_eq!(placed(&api, "fallback", 1).await, ["good-2"]);
}

#[tokio::test]
async fn install_brings_the_quota_that_critical_pods_need_and_fails_if_pods_are_refused() {
    let options = Options { controllers: true, critical_pods_need_quota: true, ..Options::default() };
    let plane = ControlPlane::with(options).await;
    let (api, admin) = (plane.json(), plane.kubeconfig());
    let critical = merged(pod("critical", "", "a"), json!({"spec": {"priorityClassName": "system-cluster-critical"}}));
    let refusal = api.try_create(PODS, &critical).await.unwrap_err();
    assert!(refusal.body.to_string().contains("insufficient quota to match these scopes"), "{refusal:?}");

    // Room for one pod, so that no check of a single pod would do.
    api.create("/api/v1/namespaces", &json!({"metadata": {"name": "nrr-system"}})).await;
    let quotas = "/api/v1/namespaces/nrr-system/resourcequotas";
    api.create(quotas, &json!({"metadata": {"name": "tight"}, "spec": {"hard": {"pods": "1"}}})).await;
    let tight = format!("{quotas}/tight");
    eventually("the quota to count", || async { api.get(&tight).await["status"]["used"].is_object() }).await;
    run(&admin, &INSTALL, "").await.failed("exceeded quota: tight");

    api.delete(&tight).await;
    run(&admin, &INSTALL, "").await.said("ResourceQuota nrr-system/nodegate-critical-pods unchanged");
    assert_eq!(api.list(&pods_in("nrr-system")).await.len(), 3);

    // No pod becomes ready here, so an upgrade gets as far as one more pod of each Deployment.
    run(&admin, &["install", "--image=example:2"], "").await.said("nodegate-fallback updated");
    assert_eq!(api.list(&pods_in("nrr-system")).await.len(), 5);
}
