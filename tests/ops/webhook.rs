//! The webhooks as `install --print` configures them, called by a real API server.

use std::{fs, path::Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use nodegate::{
    cluster::{Call, Store, Watches, paths::leases},
    model::{FINALIZER, HELD_BY, Kind, LEASE_NAME, Rule},
    ops::replace,
};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::{
    harness::{ANY_PORT, Daemon, api_for, lease, printed, trusting, write_certificate},
    support::{
        ControlPlane, Json, NODES, Options, PATIENCE, PODS, RULES, client_for, eventually, merged, node, pod, rule,
        taint, taint_keys,
    },
};

const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/nodegate";
const GATE: &str = "readiness.k8s.io/gate";

/// Applies the printed manifests, with a URL on loopback in the Service's place. The controller there stands by until
/// the Lease is deleted, so no taint before that is the work of its loop.
async fn deploy(plane: &ControlPlane, certificates: &Path) -> Daemon {
    let api = plane.json();
    let (hooks, others): (Vec<_>, Vec<_>) = (printed(&["--webhook", "--join-webhook"]).await.into_iter())
        .partition(|manifest| manifest.kind().ends_with("WebhookConfiguration"));
    for manifest in &others {
        for (name, content) in manifest.0["data"].as_object().into_iter().flatten() {
            fs::write(certificates.join(name), BASE64_STANDARD.decode(content.as_str().unwrap()).unwrap()).unwrap();
        }
        api.create(&manifest.collection(), &manifest.0).await;
    }
    api.create(&leases("nrr-system"), &lease("another_1")).await;
    let controller = Daemon::start(&plane.service_account_kubeconfig("nrr-system", "nodegate").await, |command| {
        command.args(["controller", "--leader-election-namespace=nrr-system", "--enable-webhook"]);
        command.args(["--health-probe-bind-address", ANY_PORT, "--webhook-bind-address", ANY_PORT]);
        command.arg("--webhook-cert-dir").arg(certificates)
    });
    controller.await_ready().await;
    let address = controller.address("webhooks").await;
    // What the API server would check of each Service's certificate.
    for hook in hooks.iter().flat_map(|manifest| manifest.0["webhooks"].as_array().unwrap()) {
        let config = &hook["clientConfig"];
        let [name, namespace] = ["name", "namespace"].map(|field| config["service"][field].as_str().unwrap());
        assert!(api.exists(&format!("/api/v1/namespaces/{namespace}/services/{name}")).await);
        let client = trusting(&BASE64_STANDARD.decode(config["caBundle"].as_str().unwrap()).unwrap());
        let stream = TcpStream::connect(&address).await.unwrap();
        client.connect(format!("{name}.{namespace}.svc").try_into().unwrap(), stream).await.unwrap();
    }
    let authority = BASE64_STANDARD.encode(write_certificate(certificates, "127.0.0.1"));
    for mut manifest in hooks {
        for hook in manifest.0["webhooks"].as_array_mut().unwrap() {
            let url = format!("https://{address}{}", hook["clientConfig"]["service"]["path"].as_str().unwrap());
            hook["clientConfig"] = json!({"url": url, "caBundle": authority});
            // A loaded machine must not turn a slow answer into none.
            hook["timeoutSeconds"] = 30.into();
        }
        api.create(&format!("{}?fieldValidation=Strict", manifest.collection()), &manifest.0).await;
    }
    await_refusals(&api).await;
    controller
}

async fn refusal(api: &Json, rule: &Value) -> String {
    let answer = api.try_create(&format!("{RULES}?dryRun=All"), rule).await;
    answer.err().map(|refusal| refusal.body["message"].to_string()).unwrap_or_default()
}

async fn await_refusals(api: &Json) {
    let everywhere = rule("everywhere", &[("A", "True")], &[]);
    eventually("the webhook to refuse", || async { refusal(api, &everywhere).await.contains("spec.nodeSelector") })
        .await;
}

/// A rule with the taint [`GATE`].
fn gate(name: &str, pool: &str, patch: Value) -> Value {
    let plain = rule(name, &[("Gate", "True")], &[("pool", pool)]);
    merged(merged(plain, json!({"spec": {"taint": {"key": GATE}}})), patch)
}

#[tokio::test]
async fn a_real_server_asks_them_and_does_without_them() {
    let plane = ControlPlane::with(Options { scheduler: true, ..Options::default() }).await;
    let (api, certificates) = (plane.json(), plane.folder());
    let mut controller = deploy(&plane, certificates).await;
    // The replica stands by, so the finalizer is given here. A rule without one taints no joining node.
    api.create(RULES, &gate("unguarded", "gpu", json!({"spec": {"taint": {"key": "readiness.k8s.io/early"}}}))).await;
    api.create(RULES, &gate("gate", "gpu", json!({"metadata": {"finalizers": [FINALIZER]}}))).await;
    rules_are_checked(&plane).await;
    no_pod_lands_on_a_joining_node(&plane).await;
    api.delete(&format!("{RULES}/unguarded")).await;
    a_replacement_passes(&plane).await;

    let rotated = write_certificate(certificates, "127.0.0.1");
    let mut configuration = api.get(VALIDATING).await;
    for hook in configuration["webhooks"].as_array_mut().unwrap() {
        hook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(&rotated).into();
    }
    api.replace(VALIDATING, &configuration).await;
    eventually("a handshake", || async {
        refusal(&api, &gate("any", "any", json!({}))).await;
        controller.log().matches("loaded a new certificate").count() == 2
    })
    .await;
    await_refusals(&api).await;

    // With no controller, no rule comes in unchecked, but a node joins, and then the race is lost.
    assert!(controller.terminate().await.success());
    assert!(refusal(&api, &gate("late", "late", json!({}))).await.contains("failed calling webhook"));
    assert!(taint_keys(&api.add_node(&node("late", &[("pool", "gpu")], &[])).await).is_empty());
    eventually("the pod to land", || async { placed(&api, "waiting").await == "late" }).await;
    api.merge_patch(&format!("{RULES}/gate"), &json!({"spec": {"dryRun": true}})).await;
}

async fn rules_are_checked(plane: &ControlPlane) {
    let api = plane.json();
    let bootstrap = |mut spec: Value| {
        spec["enforcementMode"] = "bootstrap-only".into();
        gate("new", "cpu", json!({"spec": spec}))
    };
    let defaulted = json!([{"type": "A", "requiredStatus": "True", "defaultStatus": "True"}]);
    let malformed = json!({"spec": {"nodeSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}});
    for (rule, cause) in [
        (gate("new", "gpu", json!({})), "the rule gate has the same taint"),
        (gate("new", "cpu", malformed), "spec.nodeSelector"),
        (bootstrap(json!({"conditionPolicy": "anyOf"})), "anyOf"),
        (bootstrap(json!({"conditions": defaulted})), "defaultStatus"),
    ] {
        let message = refusal(&api, &rule).await;
        assert!(message.contains("denied the request") && message.contains(cause), "{cause}: {message}");
    }
    assert_eq!(refusal(&api, &gate("new", "cpu", json!({}))).await, "");

    api.create(RULES, &gate("twin", "gpu", json!({"spec": {"dryRun": true}}))).await;
    let twin = format!("{RULES}/twin");
    assert_eq!(api.try_merge_patch(&twin, &json!({"spec": {"dryRun": false}})).await.unwrap_err().code, 403);
    api.merge_patch(&twin, &json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    api.delete(&twin).await;
    api.merge_patch(&twin, &json!({"metadata": {"finalizers": null}})).await;

    let evicting = gate("evicting", "gpu", json!({"spec": {"taint": {"effect": "NoExecute"}}}));
    let reply = api_for(&plane.kubeconfig()).await.send(Call::create(RULES, &evicting).dry_run()).await.unwrap();
    assert!(reply.warnings.iter().any(|warning| warning.contains("NoExecute")), "{:?}", reply.warnings);
}

async fn placed(api: &Json, pod: &str) -> Value {
    api.get(&format!("{PODS}/{pod}")).await["spec"]["nodeName"].take()
}

async fn no_pod_lands_on_a_joining_node(plane: &ControlPlane) {
    let api = plane.json();
    let tried = async |node: Value| api.create(&format!("{NODES}?dryRun=All"), &node).await;
    let is_gated = |node: &Value| taint_keys(node).iter().any(|key| key == GATE);
    eventually("the rule to be seen", || async { is_gated(&tried(node("a", &[("pool", "gpu")], &[])).await) }).await;
    assert!(!is_gated(&tried(node("a", &[("pool", "cpu")], &[])).await), "it is not selected");
    assert!(!is_gated(&tried(node("a", &[("pool", "gpu")], &[("Gate", "True")])).await), "it is ready");

    let await_unschedulable = async |name: &str| {
        api.create(PODS, &pod(name, "", "web")).await;
        let path = format!("{PODS}/{name}");
        eventually(name, || async { api.get(&path).await["status"]["conditions"][0]["reason"] == "Unschedulable" })
            .await;
    };
    await_unschedulable("waiting").await;
    let kubelet = Json::new(client_for(plane.identity("system:node:new", &["system:nodes"])).await);
    let own = taint("example.com/own", "PreferNoSchedule");
    let registration = merged(node("new", &[("pool", "gpu")], &[]), json!({"spec": {"taints": [own]}}));
    let mut joined = kubelet.create(NODES, &registration).await;
    assert_eq!(taint_keys(&joined), ["example.com/own", "node.kubernetes.io/not-ready", GATE]);
    assert!(joined["metadata"]["annotations"][HELD_BY].as_str().unwrap().starts_with(GATE));
    // What the node lifecycle controller does once the kubelet is ready.
    joined["spec"]["taints"].as_array_mut().unwrap().retain(|taint| taint["key"] != "node.kubernetes.io/not-ready");
    api.replace(&format!("{NODES}/new"), &joined).await;

    // A pod that tolerates the gate shows that the scheduler has the node, and that nothing else stands in the way.
    let tolerant = json!({"spec": {"tolerations": [{"key": GATE, "operator": "Exists"}]}});
    api.create(PODS, &merged(pod("tolerant", "", "agent"), tolerant)).await;
    eventually("the tolerant pod to land", || async { placed(&api, "tolerant").await == "new" }).await;
    await_unschedulable("later").await;
    assert_eq!(placed(&api, "waiting").await, Value::Null);
}

async fn a_replacement_passes(plane: &ControlPlane) {
    let (api, console, store) = (plane.json(), api_for(&plane.kubeconfig()).await, Store::default());
    api.merge_patch(&format!("{}/{LEASE_NAME}", leases("nrr-system")), &json!({"spec": {"holderIdentity": ""}})).await;
    eventually("the rule to be enforced", || async { api.rule("gate").await["status"].is_object() }).await;
    let kinds = [Kind::Nodes, Kind::Rules, Kind::Leases];
    let _watches = Watches::start(&console, &store, &kinds);
    let cluster = store.until(|cluster| cluster.is_live(&kinds)).await;
    let conditions = json!([{"type": "Stricter", "requiredStatus": "True"}]);
    let new: Rule = serde_json::from_value(gate("gate", "gpu", json!({"spec": {"conditions": conditions}}))).unwrap();
    let replacing = replace::start(&console, &store, &cluster.rules["gate"], &new, false);
    tokio::time::timeout(PATIENCE, replacing).await.expect("it ends").unwrap();
    assert_eq!(api.rule("gate").await["spec"]["conditions"], conditions);
    assert_eq!((api.list(RULES).await.len(), api.readiness_taints("new").await), (1, vec![GATE.into()]));
}
