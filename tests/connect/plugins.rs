//! Credential plugins: how often they run, and what is shown when they fail.

use std::{future::ready, path::Path, time::Duration};

use chrono::{TimeDelta, Utc};
use futures::future::join_all;
use nodegate::cluster::{Api, Call};
use rustix::process::{Pid, Signal, test_kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    support::{Finished, NODES, Proxy, Pty, command, eventually, finish, merged},
    world::*,
};

const VERSION: &str = "client.authentication.k8s.io/v1";
/// Nothing can listen on port 0.
const NO_SERVER: &str = "https://127.0.0.1:0";

/// A shell script that notes each run.
struct Plugin(TempDir);

impl Plugin {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn answering(status: Value) -> Self {
        let plugin = Self::new();
        plugin.answer(status);
        plugin
    }

    fn answer(&self, status: Value) {
        self.write("answer", &json!({"apiVersion": VERSION, "kind": "ExecCredential", "status": status}).to_string());
    }

    fn user(&self) -> Value {
        self.user_running("cat answer")
    }

    fn user_running(&self, script: &str) -> Value {
        let script = format!("cd \"$FOLDER\"; echo $$ >> runs; {script}");
        let env = json!([{"name": "FOLDER", "value": self.0.path()}]);
        json!({"exec": {"apiVersion": VERSION, "command": "sh", "args": ["-c", script], "env": env}})
    }

    /// A kubeconfig for when the plugin is not to succeed.
    fn kubeconfig(&self, user: &Value) -> std::path::PathBuf {
        self.write("config", &kubeconfig(&json!({"server": NO_SERVER}), user).to_string());
        self.0.path().join("config")
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap_or_default()
    }

    fn runs(&self) -> usize {
        self.read("runs").lines().count()
    }

    async fn await_start(&self) -> Pid {
        eventually("the plugin to start", || ready(self.read("runs").trim().parse().ok().and_then(Pid::from_raw))).await
    }
}

/// The status of each of several requests that are made at once.
async fn burst(api: &Api) -> Vec<u16> {
    let answers = join_all((0..8).map(|_| list_nodes(api))).await;
    answers.into_iter().map(|answer| answer.map_or_else(|error| error.code().unwrap(), |_| 200)).collect()
}

async fn status(kubeconfig: &Path) -> Finished {
    finish(command(kubeconfig.parent().unwrap()).arg("status").env("KUBECONFIG", kubeconfig)).await
}

#[tokio::test]
async fn a_command_runs_the_plugin_once() {
    let world = World::start().await;
    let (token, pair) = (world.token("me").await, world.plane.authority().client("me", &["system:masters"]));
    let in_seconds = |seconds| Utc::now() + TimeDelta::seconds(seconds);
    for status in [
        json!({"token": token}),
        json!({"token": token, "expirationTimestamp": in_seconds(55)}),
        json!({"token": token, "expirationTimestamp": in_seconds(-3600)}),
        json!({"clientCertificateData": pair.certificate, "clientKeyData": pair.key}),
    ] {
        let plugin = Plugin::answering(status.clone());
        assert_connected(&world.status(world.kubeconfig(json!({}), &plugin.user()), &[]).await);
        assert_eq!(plugin.runs(), 1, "{status}");
    }

    let unneeded = Plugin::new();
    let user = merged(unneeded.user(), world.admin.clone());
    assert_connected(&world.status(world.kubeconfig(json!({}), &user), &[]).await);
    assert_eq!(unneeded.runs(), 0);
}

#[tokio::test]
async fn neither_a_caller_that_gives_up_nor_a_lost_connection_runs_it_again() {
    let world = World::start().await;
    let (plugin, link) =
        (Plugin::answering(json!({"token": world.token("me").await})), Proxy::start(&world.plane).await);
    let through: Value = serde_json::from_slice(&std::fs::read(link.kubeconfig()).unwrap()).unwrap();
    let user = plugin.user_running("until [ -e go ] || [ ! -e runs ]; do sleep 0.05; done; cat answer");
    let api = api_for(&world.kubeconfig(through["clusters"][0]["cluster"].clone(), &user)).await;
    tokio::select! {
        answer = list_nodes(&api) => panic!("the plugin has not answered yet: {answer:?}"),
        _ = plugin.await_start() => plugin.write("go", ""),
    }
    assert_eq!(burst(&api).await, [200; 8]);

    link.go_silent();
    let error = api.send(Call::get(NODES).deadline(Duration::from_millis(1))).await.unwrap_err();
    assert!(error.to_string().contains("no answer"), "{error}");
    link.cut();
    link.resume();
    eventually("a new connection", || async { list_nodes(&api).await.is_ok() }).await;
    assert_eq!(plugin.runs(), 1);
}

#[tokio::test]
async fn it_runs_again_on_expiry() {
    let world = World::start().await;
    let token = world.token("me").await;
    // It expires two seconds after the plugin has run, however late that is.
    let plugin = Plugin::new();
    let user = plugin.user_running("until [ -e go ] || [ ! -e runs ]; do sleep 0.05; done; cat answer");
    let api = api_for(&world.kubeconfig(json!({}), &user)).await;
    let (first, expiry) = tokio::join!(list_nodes(&api), async {
        plugin.await_start().await;
        let expiry = Utc::now() + TimeDelta::seconds(2);
        plugin.answer(json!({"token": token, "expirationTimestamp": expiry}));
        plugin.write("go", "");
        expiry
    });
    first.unwrap();
    plugin.answer(json!({"token": token}));
    eventually("a second run", || async { burst(&api).await == [200; 8] && plugin.runs() > 1 }).await;
    assert!(Utc::now() >= expiry);
    assert_eq!(plugin.runs(), 2);
}

#[tokio::test]
async fn it_runs_again_once_after_a_401() {
    let world = World::start().await;
    let token = world.token("me").await;
    for (second_token, code) in [(token.as_str(), 200), ("revoked too", 401)] {
        let plugin = Plugin::answering(json!({"token": "revoked"}));
        let api = api_for(&world.kubeconfig(json!({}), &plugin.user())).await;
        assert_eq!(list_nodes(&api).await.unwrap_err().code(), Some(401));
        plugin.answer(json!({"token": second_token}));
        for _ in 0..2 {
            assert_eq!((burst(&api).await, plugin.runs()), (vec![code; 8], 2));
        }
    }
}

#[tokio::test]
async fn a_failure_is_shown_and_standard_output_never_is() {
    for (script, cause) in [
        ("echo secret; echo expired >&2; exit 3", "sh failed (exit status: 3): expired"),
        (r#"echo '{"status": {"token": "secret"'"#, "not an ExecCredential"),
        (r#"echo '{"status": {"token": "secret", "expirationTimestamp": "secret"}}'"#, "not an ExecCredential"),
        (r#"echo '{"status": {"clientKeyData": "secret"}}'"#, "neither a token nor a certificate"),
        (r#"printf %s '{"status": {"token": "secret\nsecret"}}'"#, "has a line break"),
        ("exec yes secret", "sh failed"),
    ] {
        let plugin = Plugin::new();
        let user = merged(plugin.user_running(script), json!({"exec": {"interactiveMode": "Never"}}));
        let status = status(&plugin.kubeconfig(&user)).await;
        status.failed(cause);
        assert!(!status.err.contains("secret") && status.out.is_empty() && plugin.runs() == 1, "{status:?}");
    }
    let (plugin, absent) =
        (Plugin::new(), json!({"exec": {"command": "no-such-plugin", "installHint": "Get it\nhere."}}));
    status(&plugin.kubeconfig(&absent))
        .await
        .failed("no-such-plugin: No such file or directory (os error 2); Get it here.");
}

#[tokio::test]
async fn it_is_told_of_the_cluster_and_whether_it_may_prompt() {
    let plugin = Plugin::new();
    let user = plugin.user_running("printf %s \"$KUBERNETES_EXEC_INFO\" > info; exit 1");
    let config = plugin.kubeconfig(&merged(user, json!({"exec": {"provideClusterInfo": true}})));
    list_nodes(&api_for(&config).await).await.unwrap_err();
    let spec = json!({"interactive": false, "cluster": {"server": NO_SERVER}});
    let told: Value = serde_json::from_str(&plugin.read("info")).unwrap();
    assert_eq!(told, json!({"apiVersion": VERSION, "kind": "ExecCredential", "spec": spec}));
}

#[tokio::test]
async fn a_hung_plugin_is_killed_after_30_seconds() {
    let plugin = Plugin::new();
    let api = api_for(&plugin.kubeconfig(&plugin.user_running("exec sleep 120"))).await;
    let started = tokio::time::Instant::now();
    let (answers, pid) = tokio::join!(join_all((0..3).map(|_| list_nodes(&api))), async {
        let pid = plugin.await_start().await;
        tokio::time::pause();
        pid
    });
    assert!(started.elapsed() >= Duration::from_secs(30));
    tokio::time::resume();
    for answer in answers {
        assert_eq!(answer.unwrap_err().to_string(), "cannot log in: the credential plugin gave no answer in 30 s");
    }
    eventually("the plugin to end", || ready(test_kill_process(pid).is_err())).await;
    assert_eq!(plugin.runs(), 1);
}

#[tokio::test]
async fn a_hung_plugin_stops_neither_keys_nor_signals() {
    let plugin = Plugin::new();
    let user = plugin.user_running("while [ -e runs ]; do sleep 0.05; done");
    let mut console = Pty::with(&[]).kubeconfig(plugin.kubeconfig(&user)).spawn();
    plugin.await_start().await;
    console.await_text("q quit").await;
    console.keys(":theme\r");
    console.await_text("mono").await;
    console.signal(Signal::TERM);
    assert!(console.wait_exit().await.success());
}
