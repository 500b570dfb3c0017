//! `nodegate install`: what it prints, what it applies, and what it leaves alone.

use nodegate::{
    cluster::{
        paths::{self, leases},
        snapshot,
    },
    model::{CRD_NAME, Kind, LEASE_NAME},
    ops::install::{Applied, Manifest, install_crd},
};
use serde_json::{Value, json};

use crate::{
    controller::enforces_a_rule,
    harness::{ANY_PORT, Daemon, api_for, lease, printed, run, run_offline},
    support::{CRDS, ControlPlane, Json, NODES, Options, client_for, eventually, user},
};

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/nrr-system/deployments/nodegate";
const JOIN_HOOK: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/nodegate";
const SECRET: &str = "/api/v1/namespaces/nrr-system/secrets/nodegate-webhook";

fn container(manifests: &[Manifest]) -> &Value {
    let deployment = manifests.iter().find(|manifest| manifest.kind() == "Deployment").unwrap();
    &deployment.0["spec"]["template"]["spec"]["containers"][0]
}

#[tokio::test]
async fn no_image_is_pulled_unless_the_user_named_it() {
    let plain = printed(&[]).await;
    assert_eq!(plain[0], Manifest::crd());
    let local = container(&plain);
    assert_eq!(
        (&local["image"], &local["imagePullPolicy"]),
        (&json!(concat!("nodegate:", env!("CARGO_PKG_VERSION"))), &json!("Never"))
    );
    let named = printed(&["--image=registry.example.com/nodegate:1", "--namespace=123"]).await;
    assert_eq!(container(&named)["imagePullPolicy"], "IfNotPresent");
    assert_eq!(container(&printed(&["--image=localhost:5000/nodegate"]).await)["imagePullPolicy"], "Always");
    assert_eq!(named[1].0["metadata"]["name"], "123", "text stays text");
    assert_eq!(printed(&["--crd-only"]).await, [Manifest::crd()]);
    for (args, cause) in [
        (&["install"][..], "--image"),
        (&["install", "--print", "--namespace=a.b"], "lower-case letters"),
        (&["install", "--print", "--image=a b"], "write it like"),
        (&["install", "--print", "--image=nodegate:"], "write it like"),
        (&["install", "--crd-only", "--webhook"], "cannot be used with"),
    ] {
        run_offline(args).await.failed(cause);
    }
}

#[tokio::test]
async fn the_printed_roles_are_enough_and_no_more() {
    let plane = ControlPlane::start().await;
    let api = plane.json();
    let manifests = printed(&[]).await;
    for manifest in &manifests {
        api.create(&format!("{}?fieldValidation=Strict", manifest.collection()), &manifest.0).await;
    }
    let account = plane.service_account_kubeconfig("nrr-system", "nodegate").await;
    let arguments = container(&manifests)["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let controller = Daemon::start(&account, |command| {
        // In a pod the namespace comes with the token.
        command.args(arguments).arg("--leader-election-namespace=nrr-system");
        command.args(["--health-probe-bind-address", ANY_PORT, "--metrics-bind-address", ANY_PORT])
    });
    enforces_a_rule(&api, &controller).await;
    let own = Json::new(client_for(&account).await);
    let others_lease = format!("{}/other", leases("nrr-system"));
    for path in ["/api/v1/pods", SECRET, &others_lease] {
        assert_eq!(own.try_get(path).await.unwrap_err().code, 403, "{path}");
    }
    api.create(&leases("kube-system"), &lease("")).await;
    let rivals = paths::collection(Kind::Leases, None);
    assert_eq!(own.list(&rivals).await.len(), 2);
    own.get(&format!("{rivals}&watch=true&timeoutSeconds=1")).await;
    assert_eq!(own.try_get("/apis/coordination.k8s.io/v1/leases").await.unwrap_err().code, 403);
    api.delete(&format!("{}/{LEASE_NAME}", leases("kube-system"))).await;
    assert_eq!(own.try_delete(&format!("{NODES}/a")).await.unwrap_err().code, 403);

    api.create("/api/v1/namespaces/default/serviceaccounts", &json!({"metadata": {"name": "prometheus"}})).await;
    let scraper = controller.secure_metrics(&plane.service_account_kubeconfig("default", "prometheus").await).await;
    assert_eq!(scraper.try_get("/metrics").await.unwrap_err().code, 403);
    let tokenless = controller.secure_metrics(&plane.identity("nobody", &[])).await;
    assert_eq!(tokenless.try_get("/metrics").await.unwrap_err().code, 401);
    api.bind("prometheus", "nodegate-metrics-reader", user("system:serviceaccount:default:prometheus")).await;
    let page = eventually("metrics", || async { scraper.try_get("/metrics").await.ok() }).await;
    assert!(page.as_str().unwrap().contains(&format!("leader_election_master_status{{name=\"{LEASE_NAME}\"}} 1")));

    api.bind("on-call", "nodegate-viewer", user("on-call")).await;
    let identity = plane.identity("on-call", &[]);
    let (viewer, kinds) = (api_for(&identity).await, Kind::watched());
    let cluster = eventually("the viewer to see every kind", || async {
        Some(snapshot(&viewer, &kinds).await)
            .filter(|cluster| kinds.iter().all(|&kind| !cluster.feed(kind).is_withheld()))
    });
    assert_eq!(cluster.await.leases.len(), 1);
    let write = Json::new(client_for(&identity).await).try_merge_patch(&format!("{NODES}/a"), &json!({})).await;
    assert_eq!(write.unwrap_err().code, 403);

    // All of it was applied by a tool that is neither nodegate nor kubectl.
    run(&plane.kubeconfig(), &["install", "--image=other:2"], "").await.failed("test manages ClusterRole");
    let ours = api_for(&plane.kubeconfig()).await;
    assert_eq!(install_crd(&ours).await.unwrap(), Applied::LeftAlone("test".into()));
}

#[tokio::test]
async fn the_recorder_runs_on_its_own_account_and_goes_when_it_is_left_out() {
    const RECORDER: &str = "/apis/apps/v1/namespaces/nrr-system/deployments/nodegate-recorder";
    let plane = ControlPlane::with(Options { controllers: true, ..Options::default() }).await;
    let (api, admin) = (plane.json(), plane.kubeconfig());
    run(&admin, &["install", "--image=example:1", "--recorder"], "").await.said("nodegate-recorder created");
    api.add_node(&crate::support::node("a", &[], &[])).await;

    let (account, folder) =
        (plane.service_account_kubeconfig("nrr-system", "nodegate-recorder").await, plane.folder().join("rec"));
    let deployment = [Manifest(api.get(RECORDER).await)];
    let arguments = container(&deployment)["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let arguments = arguments.map(|word| word.replace("/data/recording", folder.to_str().unwrap()));
    let recorder = Daemon::start(&account, |command| command.args(arguments));
    recorder.logged("recording").await;
    run_offline(&["status", "--from", folder.to_str().unwrap()]).await.said("1 node");
    assert!(!recorder.log().contains("not recording"), "{}", recorder.log());
    let write = Json::new(client_for(&account).await).try_merge_patch(&format!("{NODES}/a"), &json!({})).await;
    assert_eq!(write.unwrap_err().code, 403);

    run(&admin, &["install", "--image=example:1"], "").await.said("Deployment nrr-system/nodegate-recorder removed");
}

#[tokio::test]
async fn installing_again_upgrades_and_keeps_out_of_the_way_of_others() {
    let plane = ControlPlane::with(Options { controllers: true, ..Options::default() }).await;
    let (api, admin) = (plane.json(), plane.kubeconfig());
    let install = async |flags: &[&str]| run(&admin, &[&["install", "--image=example:1"], flags].concat(), "").await;
    let crd = format!("{CRDS}/{CRD_NAME}");

    install(&["--readonly"]).await.failed("read-only");
    api.create(&leases("kube-system"), &lease("control-plane-1_a1")).await;
    install(&[]).await.failed("pass --namespace kube-system");
    assert!(!api.exists(&crd).await);
    let console = json!({"spec": {"holderIdentity": "nodegate-console-laptop_a1"}});
    api.merge_patch(&format!("{}/{LEASE_NAME}", leases("kube-system")), &console).await;

    for manifest in printed(&[]).await {
        api.create(&format!("{}?fieldManager=kubectl-create", manifest.collection()), &manifest.0).await;
    }
    install(&["--webhook", "--join-webhook"]).await.said("Deployment nrr-system/nodegate updated");
    let upgraded = [Manifest(api.get(DEPLOYMENT).await)];
    assert_eq!(upgraded[0].0["spec"]["replicas"], 2);
    assert_eq!(container(&upgraded)["imagePullPolicy"], "IfNotPresent");
    let certificate = api.get(SECRET).await["data"]["tls.crt"].clone();
    let again = install(&["--webhook", "--join-webhook"]).await;
    again.said("Secret nrr-system/nodegate-webhook unchanged");
    assert!(!again.out.contains(" updated") && !again.out.contains(" created"), "{}", again.out);
    assert_eq!(api.get(JOIN_HOOK).await["webhooks"][0]["clientConfig"]["caBundle"], certificate);
    install(&["--namespace=elsewhere"]).await.failed("nodegate is installed in nrr-system");

    let issued = json!({"metadata": {"labels": null}, "data": {"ca.crt": "YXV0aG9yaXR5"}});
    api.merge_patch(SECRET, &issued).await;
    install(&["--join-webhook"]).await.said("Secret nrr-system/nodegate-webhook left alone");
    assert_eq!(api.get(JOIN_HOOK).await["webhooks"][0]["clientConfig"]["caBundle"], "YXV0aG9yaXR5");

    let outdated = json!({"spec": {"names": {"shortNames": ["old"]}}});
    api.merge_patch(&crd, &outdated).await;
    let plain = install(&[]).await;
    plain.said(&format!("{CRD_NAME} updated"));
    assert!(!api.exists(JOIN_HOOK).await && api.exists(SECRET).await, "{}", plain.out);
    assert!(!api.get(DEPLOYMENT).await["spec"].to_string().contains("webhook"));

    api.merge_patch(&crd, &json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}}})).await;
    api.merge_patch(&crd, &outdated).await;
    run(&admin, &["install", "--crd-only"], "").await.said("left alone: Helm manages it");
    run(&admin, &["uninstall", "--yes"], "").await.said("Helm manages it");
    assert_eq!(api.get(&crd).await["spec"]["names"]["shortNames"], json!(["old"]));
    assert!(!api.exists(DEPLOYMENT).await);
}
