//! `nodegate reporter`, between a small HTTP server and a real API server.

use std::{path::Path, sync::Arc};

use http::{StatusCode, header};
use nodegate::serve::{Request, SMALL_BUDGET, Tls, serve, text};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

use crate::{
    harness::{ANY_PORT, Daemon, get, run_offline, write_certificate},
    support::{ControlPlane, Json, Options, eventually, node, user},
};

/// Answers /ready with a status of the test's choosing, to a caller who knows the password, and echoes that.
struct Component {
    port: u16,
    status: Arc<Mutex<StatusCode>>,
    server: JoinHandle<()>,
}

impl Component {
    async fn start(tls: Option<Tls>) -> Self {
        let listener = TcpListener::bind(ANY_PORT).await.unwrap();
        let (port, status) = (listener.local_addr().unwrap().port(), Arc::new(Mutex::new(StatusCode::OK)));
        let chosen = status.clone();
        let server = tokio::spawn(serve(listener, tls, SMALL_BUDGET, move |request: Request| {
            let logged_in =
                request.headers().get(header::AUTHORIZATION).is_some_and(|is| is == "Basic bWU6aHVudGVyMg==");
            let mut response = match request.uri().path() {
                "/ready" if logged_in => text(*chosen.lock(), format!("no\nhunter2 \x1b[2J{}", "é".repeat(100_000))),
                "/ready" => text(StatusCode::UNAUTHORIZED, ""),
                _ => text(StatusCode::FOUND, ""),
            };
            let next = if request.uri().path() == "/loop" { "/loop" } else { "/ready" };
            response.headers_mut().insert(header::LOCATION, next.parse().unwrap());
            std::future::ready(response)
        }));
        Self { port, status, server }
    }

    fn url(&self, scheme: &str, path: &str) -> String {
        format!("{scheme}://me:hunter2@127.0.0.1:{}{path}?token=hunter3", self.port)
    }
}

fn reporter(kubeconfig: &Path, condition: &str, url: &str, more: &[(&str, &str)]) -> Daemon {
    Daemon::start(kubeconfig, |command| {
        command.arg0("/reporter").args(["-v=4", "-logtostderr", "--skip_headers=true", "-stderrthreshold", "INFO"]);
        command.envs([("NODE_NAME", "a"), ("CONDITION_TYPE", condition), ("CHECK_ENDPOINT", url)]);
        command.envs([("CHECK_INTERVAL", "100ms"), ("METRICS_BIND_ADDRESS", ANY_PORT)]).envs(more.iter().copied())
    })
}

async fn condition_where(api: &Json, kind: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    eventually(kind, || async {
        let node = api.node("a").await;
        node["status"]["conditions"].as_array()?.iter().find(|found| found["type"] == kind && wanted(found)).cloned()
    })
    .await
}

async fn condition(api: &Json, kind: &str, reason: &str) -> Value {
    condition_where(api, kind, |found| found["reason"] == reason).await
}

#[tokio::test]
async fn it_reports_against_a_real_server() {
    let plane = ControlPlane::with(Options { audit: Some("Metadata"), ..Options::default() }).await;
    plane.json().add_node(&node("a", &[], &[("Other", "True")])).await;
    follows_the_endpoint_and_keeps_its_secrets(&plane).await;
    beats_as_its_node_with_get_and_update_alone(&plane).await;
    verifies_certificates_and_ends_redirects(&plane).await;
}

async fn follows_the_endpoint_and_keeps_its_secrets(plane: &ControlPlane) {
    let (api, component) = (plane.json(), Component::start(None).await);
    let before = api.node("a").await["status"].take();
    let mut daemon =
        reporter(&plane.kubeconfig(), "C", &component.url("http", "/moved"), &[("HEARTBEAT_PERIOD", "soon")]);
    assert_eq!(condition(&api, "C", "EndpointOK").await["status"], "True");
    daemon.logged("not a duration such as 30s; using 5m").await;
    daemon.logged("the condition is up to date").await;
    daemon.await_metric(r#"node_readiness_reporter_condition_writes_total{result="success"} 1"#).await;
    assert_eq!(get(&daemon.address("metrics").await, "/healthz").await.0, 200);

    *component.status.lock() = StatusCode::SERVICE_UNAVAILABLE;
    let failing = condition(&api, "C", "EndpointNotReady").await;
    let message = failing["message"].as_str().unwrap();
    assert!(message.len() <= 512 && message.contains(r"/moved answered 503: no *** \u{1b}[2Jé"), "{message}");
    component.server.abort();
    let silent = condition(&api, "C", "EndpointConnectionError").await;
    assert_eq!((&silent["status"], &silent["lastTransitionTime"]), (&json!("False"), &failing["lastTransitionTime"]));

    assert!(daemon.terminate().await.success());
    assert!(!format!("{failing}{silent}{}", daemon.log()).contains("hunter"));
    let mut after = api.node("a").await["status"].take();
    after["conditions"].as_array_mut().unwrap().retain(|found| found["type"] != "C");
    assert_eq!(after, before);
}

/// Constrained impersonation needs Kubernetes 1.36. The classic kind takes the same header.
async fn beats_as_its_node_with_get_and_update_alone(plane: &ControlPlane) {
    let (api, component) = (plane.json(), Component::start(None).await);
    let may = |resource, verb| json!({"apiGroups": [""], "resources": [resource], "verbs": [verb]});
    api.grant("impersonator", &[may("users", "impersonate")], user("reporter")).await;
    api.grant("own-status", &[may("nodes", "get"), may("nodes/status", "update")], user("system:node:a")).await;
    let taken = format!("127.0.0.1:{}", component.port);
    let settings = [("IMPERSONATE_NODE", "true"), ("HEARTBEAT_PERIOD", "1.5s"), ("METRICS_BIND_ADDRESS", &taken)];
    let daemon = reporter(&plane.identity("reporter", &[]), "Beat", &component.url("http", "/ready"), &settings);
    daemon.logged("cannot serve metrics").await;
    let first = condition(&api, "Beat", "EndpointOK").await;
    let next = condition_where(&api, "Beat", |found| found["lastHeartbeatTime"] != first["lastHeartbeatTime"]).await;
    assert_eq!(next["lastTransitionTime"], first["lastTransitionTime"]);
    let log = std::fs::read_to_string(plane.audit_log()).unwrap();
    let write: Value =
        serde_json::from_str(log.lines().find(|line| line.contains("impersonatedUser")).unwrap()).unwrap();
    assert_eq!(write["impersonatedUser"], json!({"username": "system:node:a", "groups": ["system:authenticated"]}));
}

async fn verifies_certificates_and_ends_redirects(plane: &ControlPlane) {
    let (api, admin) = (plane.json(), plane.kubeconfig());
    let [own, other] = ["own", "other"].map(|name| plane.folder().join(name));
    for folder in [&own, &other] {
        write_certificate(folder, "127.0.0.1");
    }
    let component = Component::start(Some(Tls::from_folder(&own).unwrap())).await;
    for (kind, trusted, path, reason, said) in [
        ("Trusted", &own, "/ready", "EndpointOK", "is ready"),
        ("Untrusted", &other, "/ready", "EndpointConnectionError", "certificate"),
        ("Looping", &own, "/loop", "EndpointConnectionError", "redirects more than 10 times"),
    ] {
        let roots = trusted.join("tls.crt");
        let _daemon =
            reporter(&admin, kind, &component.url("https", path), &[("SSL_CERT_FILE", roots.to_str().unwrap())]);
        let found = condition(&api, kind, reason).await;
        assert!(found["message"].as_str().unwrap().contains(said), "{found}");
    }
}

#[tokio::test]
async fn a_bad_setting_is_named_and_a_password_is_not() {
    let named = ["reporter", "--node-name=a", "--condition-type=C"];
    run_offline(&named[..1]).await.failed("set NODE_NAME");
    run_offline(&["reporter", "--node-name=$(NODE)"]).await.failed("no node can be called");
    run_offline(&named[..2]).await.failed("set CONDITION_TYPE");
    run_offline(&named).await.failed("set CHECK_ENDPOINT");
    let refused = run_offline(&[&named[..], &["--check-endpoint=http://me:hunter2/x@127.0.0.1"]].concat()).await;
    refused.failed("CHECK_ENDPOINT is ambiguous");
    assert!(!refused.err.contains("hunter2"));
}
