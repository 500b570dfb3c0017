//! Logs and Events, through a real API server. The logs come from a stand-in kubelet on loopback.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http_body_util::StreamBody;
use hyper::{Request, Response, body::Frame, body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::json;
use tokio::{net::TcpListener, sync::broadcast};

use crate::{
    support::{ControlPlane, PODS, Pty, eventually, merged, node, pod},
    world::{ESCAPE, await_gone},
};

/// Each log starts with a line that says what was asked for. One that is followed goes on with what is sent here.
async fn start_kubelet(plane: &ControlPlane) -> (u16, broadcast::Sender<&'static str>) {
    let credential = plane.authority().server();
    let chain = vec![CertificateDer::from_pem_slice(credential.certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(credential.key.as_bytes()).unwrap();
    let builder = ServerConfig::builder_with_provider(nodegate::serve::crypto());
    let config = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .unwrap();
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, lines) = (listener.local_addr().unwrap().port(), broadcast::Sender::<&str>::new(8));
    let sender = lines.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (Ok(stream), sender) = (tls.accept(stream).await, sender.clone()) else { continue };
            let service = service_fn(move |request: Request<Incoming>| {
                let query = request.uri().query().unwrap_or_default();
                let run = if query.contains("previous=true") { "previous" } else { "current" };
                let first = format!("{run} run of {}\n", request.uri().path().rsplit('/').next().unwrap());
                let more = stream::unfold(query.contains("follow=true").then(|| sender.subscribe()), async |lines| {
                    let mut lines = lines?;
                    Some((lines.recv().await.ok()?.to_owned(), Some(lines)))
                });
                let frames = stream::iter([first]).chain(more).map(|text| Frame::data(Bytes::from(text)));
                async { Ok::<_, Infallible>(Response::new(StreamBody::new(frames.map(Ok::<_, Infallible>)))) }
            });
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    (port, lines)
}

#[tokio::test]
async fn a_crashing_pod_opens_on_its_previous_run_and_a_running_container_is_followed() {
    let plane = ControlPlane::start().await;
    let (api, (port, lines)) = (plane.json(), start_kubelet(&plane).await);
    let address = json!({"type": "ExternalDNS", "address": "127.0.0.1"});
    let status = json!({"addresses": [address], "daemonEndpoints": {"kubeletEndpoint": {"Port": port}}});
    api.add_node(&merged(node("n", &[], &[]), json!({"status": status}))).await;
    let containers = ["proxy", "agent"].map(|name| json!({"name": name, "image": "example.com/any"}));
    api.create(PODS, &merged(pod("web-1", "n", "web"), json!({"spec": {"containers": containers}}))).await;
    let crashing = json!({
        "name": "agent", "restartCount": 4,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": {"exitCode": 1}},
    });
    let status = json!({"phase": "Running", "containerStatuses": [{"name": "proxy", "ready": true}, crashing]});
    api.merge_patch(&format!("{PODS}/web-1/status"), &json!({"status": status})).await;

    let console = Pty::with(&["--view", "nodes"]).kubeconfig(plane.kubeconfig()).spawn();
    console.await_text("● open").await;
    console.keys("O");
    console.await_text("CrashLoopBackOff").await;
    console.keys("l");
    console.await_text("previous run of agent").await;
    console.keys("lproxy\r");
    console.await_text("current run of proxy").await;
    lines.send("a needle\x1b[2J\x1b]52;c;eA==\x07 here\nhay\n").unwrap();
    console.await_text("hay").await;
    assert!(console.screen().contains("current run of proxy"), "the log cleared the screen");
    assert!(!console.raw_output().windows(4).any(|bytes| bytes == b"\x1b]52"), "the log wrote to the clipboard");

    console.keys("/needle\r");
    await_gone(&console, "hay").await;
    console.await_text("a needle").await;
    console.keys("2");
    // The stand-in learns that nobody listens only when it writes.
    eventually("the log to be let go", || async { lines.send("more\n").is_err() }).await;
}

#[tokio::test]
async fn the_events_of_what_is_on_screen_are_fetched() {
    let plane = ControlPlane::start().await;
    let api = plane.json();
    api.add_node(&node("n", &[], &[])).await;
    api.create(PODS, &merged(pod("web-1", "", "web"), json!({"spec": {"nodeSelector": {"pool": "gpu"}}}))).await;
    let pod = json!({"kind": "Pod", "namespace": "default", "name": "web-1"});
    for (name, object, reason, source) in [
        ("a", json!({"kind": "Node", "name": "n"}), "ImageGCFailed", "kubelet"),
        ("b", pod, "NotTriggerScaleUp", "cluster-autoscaler"),
    ] {
        let event = json!({
            "metadata": {"name": name}, "involvedObject": object, "type": "Warning", "reason": reason,
            "message": format!("word from {source}"), "source": {"component": source},
            "lastTimestamp": nodegate::model::stamp(chrono::Utc::now()),
        });
        api.create("/api/v1/namespaces/default/events", &event).await;
    }
    let console = Pty::with(&["--view", "nodes"]).kubeconfig(plane.kubeconfig()).spawn();
    console.await_text("● open").await;
    console.keys("d");
    console.await_text("word from kubelet").await;
    console.keys(ESCAPE);
    await_gone(&console, "Events of").await;
    console.keys("4");
    console.await_text("word from cluster-autoscaler").await;
}
