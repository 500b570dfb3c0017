//! Predictions against what a real scheduler, eviction controller and DaemonSet controller then do.

use std::collections::{BTreeMap, BTreeSet};

use nodegate::{
    cluster::{Access, Api, Store},
    model::{Kind, crd},
};
use serde_json::{Value, json};

use crate::{
    fixtures::*,
    support::{self, ControlPlane, Json, Options, PODS, RULES, Running, eventually, merged, unelected},
};

const APPS: &str = "/apis/apps/v1/namespaces/default";

/// A server for one test, since the scheduler and the reports see every node and pod.
async fn enforced_cluster() -> (ControlPlane, Running) {
    let plane = ControlPlane::with(Options { scheduler: true, controllers: true, ..Options::default() }).await;
    plane.install_crd(crd()).await;
    let api = Api::from_client(plane.client(), Access::ReadWrite);
    (plane, Running::start(api, Store::default(), &[Kind::Nodes, Kind::Rules], unelected()))
}

async fn report(plane: &ControlPlane, line: &str) -> Value {
    let kubeconfig = plane.kubeconfig();
    run(plane.folder(), line.split(' ').chain(["-o", "json", "--kubeconfig", kubeconfig.to_str().unwrap()]))
        .await
        .json()
}

fn name(pod: &Value) -> String {
    format!("default/{}", pod["metadata"]["name"].as_str().unwrap())
}

fn is_bound(pod: &Value) -> bool {
    pod["spec"]["nodeName"].is_string()
}

fn is_unschedulable(pod: &Value) -> bool {
    !is_bound(pod) && pod["status"]["conditions"][0]["reason"] == "Unschedulable"
}

/// With no kubelet, a deleted pod stays for ever as Terminating.
async fn live_pods(api: &Json) -> Vec<Value> {
    api.list(PODS).await.into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect()
}

async fn deploy(api: &Json, app: &str, replicas: usize, spec: Value) {
    let labels = json!({"app": app});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    api.create(&format!("{APPS}/deployments"), &json!({"metadata": {"name": app}, "spec": spec})).await;
}

async fn all_bound(api: &Json, pods: usize) {
    eventually("the pods to be bound", || async { live_pods(api).await.into_iter().filter(is_bound).count() == pods })
        .await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn evicted_and_stranded_pods_are_those_previewed() {
    let (plane, _controller) = &enforced_cluster().await;
    let api = &plane.json();
    // The failing nodes come first and alone, so that it is known which pods are on them.
    for name in ["bad-1", "bad-2"] {
        api.add_node(&support::node(name, &[("pool", "web"), ("disk", "ssd")], &[("AgentReady", "False")])).await;
    }
    let small = |spec| merged(asking("10m"), spec);
    let tolerating = |seconds: Value| {
        small(
            json!({"tolerations": [{"key": "readiness.k8s.io/agent", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]}),
        )
    };
    deploy(api, "heavy", 4, asking("1500m")).await;
    deploy(api, "apart", 2, small(relating("podAntiAffinity", "apart", "pool"))).await;
    deploy(api, "picky", 1, small(json!({"nodeSelector": {"disk": "ssd"}}))).await;
    deploy(api, "easy", 2, small(json!({}))).await;
    deploy(api, "tolerant", 1, tolerating(Value::Null)).await;
    api.create(PODS, &bare(merged(support::pod("patient", "bad-1", "patient"), json!({"spec": tolerating(2.into())}))))
        .await;
    // The second of `apart` has to wait for a node of another pool.
    all_bound(api, 10).await;
    api.add_node(&with_cpu(support::node("good", &[("pool", "spare")], &[("AgentReady", "True")]), "3500m")).await;
    all_bound(api, 11).await;
    api.create("/apis/policy/v1/namespaces/default/poddisruptionbudgets", &budget("easy", json!({"minAvailable": 1})))
        .await;
    api.create(RULES, &dry_run(no_execute(support::rule("agent", &[("AgentReady", "True")], &[])))).await;

    let before = live_pods(api).await;
    let preview = report(plane, "preview agent").await["rules"][0].take();
    assert_eq!(preview["toAdd"], json!(["bad-1", "bad-2"]));
    assert_eq!(preview["breachedBudgets"], json!(["default/easy"]));
    let evictions = preview["evicted"].as_array().unwrap();
    let delayed: Vec<_> =
        evictions.iter().filter(|it| it["afterSeconds"] != 0).map(|it| (&it["pod"], &it["afterSeconds"])).collect();
    assert_eq!(delayed, [(&json!("default/patient"), &json!(2))]);
    let predicted_evicted: BTreeSet<String> = evictions.iter().map(|it| parse(&it["pod"])).collect();
    // A replacement has a new name, so stranded pods are compared by workload.
    let by_app = |pods: Vec<&Value>| {
        let mut counts = BTreeMap::<String, usize>::new();
        pods.into_iter().for_each(|pod| *counts.entry(parse(&pod["metadata"]["labels"]["app"])).or_default() += 1);
        counts
    };
    let stranded: Vec<String> = parse(&preview["stranded"]);
    let predicted_stranded = by_app(before.iter().filter(|pod| stranded.contains(&name(pod))).collect());
    assert_eq!(json!(predicted_stranded), json!({"apart": 1, "heavy": 2, "picky": 1}));

    api.merge_patch(&format!("{RULES}/agent"), &json!({"spec": {"dryRun": false}})).await;
    let after = eventually("the evictions to end and the scheduler to have its say", || async {
        let pods = live_pods(api).await;
        let on_a_held_node =
            |pod: &&Value| pod["spec"]["nodeName"].as_str().is_some_and(|node| node.starts_with("bad"));
        let settled = pods.iter().all(|pod| is_bound(pod) || is_unschedulable(pod));
        (settled && pods.len() == 10 && pods.iter().filter(on_a_held_node).count() == 1).then_some(pods)
    });
    let after = after.await;
    let evicted: BTreeSet<_> =
        before.iter().map(name).filter(|old| after.iter().all(|pod| name(pod) != *old)).collect();
    assert_eq!(evicted, predicted_evicted);
    assert_eq!(by_app(after.iter().filter(|pod| is_unschedulable(pod)).collect()), predicted_stranded);

    let picky = after.iter().find(|pod| pod["metadata"]["labels"]["app"] == "picky").unwrap();
    let why = report(plane, &format!("why pod/{}", name(picky))).await;
    assert_eq!((&why["fits"], &why["blockedOnlyByReadiness"]), (&json!([]), &json!(["bad-1", "bad-2"])));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn the_fix_for_a_deadlock_lets_the_reporter_in() {
    let (plane, _controller) = &enforced_cluster().await;
    let api = &plane.json();
    let gate = support::rule("gpu", &[("GPUReady", "True")], &[("pool", "gpu")]);
    api.add_node(&held(support::node("gpu-1", &[("pool", "gpu")], &[("AgentReady", "True")]), &[&gate])).await;
    api.create(RULES, &gate).await;
    // The patch differs with whether there are tolerations already.
    for (set, tolerates) in [("plain", &[][..]), ("tolerating", &["other"])] {
        let path = format!("{APPS}/daemonsets/{set}");
        api.create(&format!("{APPS}/daemonsets"), &reporter(set, "GPUReady", tolerates)).await;
        let status = report(plane, "status").await;
        let deadlock = status["findings"].as_array().unwrap().iter().find(|it| it["kind"] == "deadlock").unwrap();
        assert_eq!((&deadlock["severity"], &deadlock["nodes"]), (&json!("error"), &json!(["gpu-1"])));
        let words = shlex::split(deadlock["fix"].as_str().unwrap()).unwrap();
        assert_eq!(words[..3], ["kubectl", "--kubeconfig", plane.kubeconfig().to_str().unwrap()]);
        assert_eq!(words[3..11], ["-n", "default", "patch", "daemonset", set, "--type", "json", "-p"]);
        api.try_json_patch(&path, &serde_json::from_str(&words[11]).unwrap()).await.unwrap();
        eventually("the reporter to reach the held node", || async {
            live_pods(api)
                .await
                .iter()
                .any(|pod| pod["spec"]["nodeName"] == "gpu-1" && pod["metadata"]["labels"]["app"] == set)
        })
        .await;
        assert!(
            report(plane, "status").await["findings"].as_array().unwrap().iter().all(|it| it["kind"] != "deadlock")
        );
        api.delete(&path).await;
    }
}

#[tokio::test]
async fn a_user_who_may_not_list_pods_is_told_so() {
    let plane = ControlPlane::start().await;
    plane.install_crd(crd()).await;
    plane.json().add_node(&support::node("good", &[], &[("AgentReady", "True")])).await;
    plane.json().create(RULES, &no_execute(support::rule("agent", &[("AgentReady", "True")], &[]))).await;
    let rights = json!({"apiGroups": ["*"], "resources": ["nodes", "nodereadinessrules"], "verbs": ["list"]});
    plane.json().grant("few", &[rights], support::user("guest")).await;
    let kubeconfig = plane.identity("guest", &[]);
    let guest = Json::new(support::client_for(&kubeconfig).await);
    eventually("the role to take effect", || async { guest.try_get(RULES).await.is_ok() }).await;
    let arguments = ["preview", "agent", "--all-fail", "-o", "json", "--kubeconfig", kubeconfig.to_str().unwrap()];
    let preview = run(plane.folder(), arguments).await.json();
    assert_eq!(preview["rules"][0]["evicted"], Value::Null);
    assert_has(preview["unread"]["pods"].as_str().unwrap(), "you may not list pods");
}
