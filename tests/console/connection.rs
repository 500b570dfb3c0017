//! When the cluster cannot be had, or only part of it.

use serde_json::{Value, json};

use crate::{
    support::{ControlPlane, Proxy, Pty, node},
    world::confirm,
};

#[tokio::test]
async fn a_start_that_cannot_work_says_what_to_do() {
    let config = json!({"contexts": [{"name": "dev", "context": {"cluster": "c"}}]}).to_string();
    for (args, files, expected) in [
        (&[][..], &[][..], "no kubeconfig found"),
        (&["--context", "prod"], &[(".kube/config", config.as_str())], "no context \"prod\"; it has: dev"),
        (&["--theme", "mono", "demo"], &[], "after `demo`"),
        (&["demo", "--theme", "neon"], &[], "there is no theme \"neon\""),
        (
            &["demo"],
            &[(".config/nodegate/keymaps/default.toml", "[browse]\nyaml = 'z'\nedit = 'z'")],
            "default.toml:3: \"z\" is bound",
        ),
    ] {
        let mut console = files.iter().fold(Pty::with(args), |console, (path, text)| console.file(path, text)).spawn();
        assert_eq!(console.wait_exit().await.exit_code(), 2);
        assert!(console.screen().contains(expected) && !console.screen().contains("panicked"), "{}", console.screen());
    }
}

#[tokio::test]
async fn it_says_what_is_missing_and_recovers_by_itself() {
    let plane = ControlPlane::start().await;
    let (api, proxy) = (plane.json(), Proxy::start(&plane).await);
    api.add_node(&node("first", &[], &[])).await;

    let stranger = Pty::with(&[]).kubeconfig(plane.identity("stranger", &[])).spawn();
    stranger.await_text("you may not list nodes").await;

    proxy.cut();
    let console = Pty::with(&[]).kubeconfig(proxy.kubeconfig()).spawn();
    console.await_text("check the network and the context").await;
    proxy.resume();
    console.await_text("● live").await;
    console.await_text("no NodeReadinessRule CRD").await;
    confirm(&console, "I", "Install the CRD in test?").await;
    console.await_text("There are no rules yet").await;

    console.keys("2");
    proxy.cut();
    console.await_text("The nodes shown are").await;
    console.keys("C");
    assert!(console.await_text("It cannot be done: the nodes on screen are not current").await.contains("first"));
    console.keys("n");
    api.add_node(&node("second", &[], &[])).await;
    proxy.resume();
    console
        .await_screen("the node that joined meanwhile", |screen| screen.contains("second") && screen.contains("● live"))
        .await;

    // A plugin that complains until it may talk to a person, who then types the word that lets it go on.
    let mut config: Value = serde_saphyr::from_str(&std::fs::read_to_string(plane.kubeconfig()).unwrap()).unwrap();
    api.create("/api/v1/namespaces/default/serviceaccounts", &json!({"metadata": {"name": "me"}})).await;
    let binding = json!({
        "metadata": {"name": "me"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin", "apiGroup": "rbac.authorization.k8s.io"},
        "subjects": [{"kind": "ServiceAccount", "name": "me", "namespace": "default"}],
    });
    api.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).await;
    let token = &api.create("/api/v1/namespaces/default/serviceaccounts/me/token", &json!({"spec": {}})).await["status"]
        ["token"];
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    let script = format!(
        "if [ ! -e done ]; then [ -t 0 ] || {{ printf 'session \\033[2J over' >&2; exit 1; }}; echo 'Password?' >&2; read word; touch done; fi; echo '{credential}'"
    );
    let plugin = json!({"apiVersion": credential["apiVersion"], "command": "sh", "args": ["-c", script], "interactiveMode": "IfAvailable"});
    config["users"][0]["user"] = json!({"exec": plugin});
    let console = Pty::with(&["--view", "nodes"]).file(".kube/config", &config.to_string()).spawn();
    assert!(console.await_text("(press L)").await.contains("nodegate"));
    console.keys("L");
    console.await_text("Password?").await;
    console.keys("open sesame\r");
    console.await_text("second").await;
}
