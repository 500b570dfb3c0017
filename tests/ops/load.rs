//! The controller's servers under callers that are silent, slow, large or unknown.

use std::fs;

use futures::future::join_all;
use nodegate::ops::install::{JOIN_PATH, VALIDATE_PATH};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::{
    harness::{ANY_PORT, Daemon, get, trusting, write_certificate},
    support::{ControlPlane, PATIENCE, RULES, eventually, merged, node, rule, rule_crd, user},
};

/// How far the controller's peak memory may rise, in a pod of 128 MiB.
const MOST_GROWTH_MIB: f64 = 64.0;

/// A controller with all its servers on, and the rule `gate` for the pool `gpu`.
struct Served {
    controller: Daemon,
    tls: TlsConnector,
    probes: String,
    metrics: String,
    webhooks: String,
    peak_at_start: Option<f64>,
    plane: ControlPlane,
}

impl Served {
    async fn start() -> Self {
        // These tests hold more connections than the usual soft limit on open files allows.
        let files = getrlimit(Resource::Nofile);
        setrlimit(Resource::Nofile, Rlimit { current: files.current.map(|soft| soft.max(4096)), ..files }).unwrap();
        let plane = ControlPlane::start().await;
        plane.install_crd(rule_crd()).await;
        plane.json().create(RULES, &rule("gate", &[("Gate", "True")], &[("pool", "gpu")])).await;
        let certificate = write_certificate(plane.folder(), "127.0.0.1");
        let controller = Daemon::start(&plane.kubeconfig(), |command| {
            command.args(["controller", "--leader-election-namespace=default", "--enable-webhook", "--metrics-secure"]);
            command.args(["--health-probe-bind-address", ANY_PORT, "--metrics-bind-address", ANY_PORT]);
            command.args(["--webhook-bind-address", ANY_PORT]);
            command.arg("--webhook-cert-dir").arg(plane.folder()).arg("--metrics-cert-dir").arg(plane.folder())
        });
        controller.await_ready().await;
        let served = Self {
            tls: trusting(certificate.as_bytes()),
            probes: controller.address("probes").await,
            metrics: controller.address("metrics").await,
            webhooks: controller.address("webhooks").await,
            peak_at_start: peak_mib(&controller),
            controller,
            plane,
        };
        eventually("the rule's finalizer", || async {
            served.plane.json().rule("gate").await["metadata"]["finalizers"].is_array()
        })
        .await;
        eventually("a joining node to be held", || served.holds(node("new", &[("pool", "gpu")], &[]))).await;
        served
    }

    /// On a busy machine the watch of rules may lapse for a moment, and a node then joins as it is.
    async fn await_small_patch(&self, node: &str) {
        eventually("the node to be held", || async {
            let answer = self.review(JOIN_PATH, &format!(r#""object":{node}"#)).await;
            assert_eq!(answer["allowed"], true);
            answer["patch"].as_str().inspect(|patch| assert!(patch.len() < 1000)).is_some()
        })
        .await;
    }

    async fn connect(&self, address: &str) -> std::io::Result<TlsStream<TcpStream>> {
        self.tls.connect("127.0.0.1".try_into().unwrap(), TcpStream::connect(address).await?).await
    }

    /// The status and the body.
    async fn exchange(&self, address: &str, request: &str) -> (u16, String) {
        let answering = async {
            let mut stream = self.connect(address).await.unwrap();
            stream.write_all(request.as_bytes()).await.unwrap();
            stream.flush().await.unwrap();
            let mut answer = String::new();
            stream.read_to_string(&mut answer).await.unwrap();
            answer
        };
        let answer = timeout(PATIENCE, answering).await.expect("an answer");
        let (head, body) = answer.split_once("\r\n\r\n").expect("an HTTP answer");
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
    }

    async fn scrape(&self, token: &str) -> u16 {
        self.exchange(&self.metrics, &format!("GET /metrics HTTP/1.0\r\nAuthorization: Bearer {token}\r\n\r\n")).await.0
    }

    /// `fields` are the request's, as JSON without the braces.
    async fn review(&self, path: &str, fields: &str) -> Value {
        let body = format!(r#"{{"request":{{"uid":"1",{fields}}}}}"#);
        let (status, answer) = self.exchange(&self.webhooks, &(upload_head(path, body.len()) + &body)).await;
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str::<Value>(&answer).unwrap()["response"].take()
    }

    async fn holds(&self, node: Value) -> bool {
        self.review(JOIN_PATH, &format!(r#""object":{node}"#)).await["patch"].is_string()
    }

    async fn assert_it_answers(&self) {
        assert_eq!(timeout(PATIENCE, get(&self.probes, "/healthz")).await.expect("an answer").0, 200);
        assert_eq!(self.scrape("unknown").await, 401);
        assert!(self.holds(node("new", &[("pool", "gpu")], &[])).await);
        let other = rule("other", &[("A", "True")], &[("pool", "cpu")]);
        assert_eq!(self.review(VALIDATE_PATH, &format!(r#""object":{other}"#)).await["allowed"], true);
    }

    fn assert_it_stayed_small(&self, after: &str) {
        if let (Some(start), Some(peak)) = (self.peak_at_start, peak_mib(&self.controller)) {
            println!("{after}: the peak went from {start:.0} to {peak:.0} MiB");
            assert!(peak - start < MOST_GROWTH_MIB, "{after}: the peak went from {start} to {peak} MiB");
        }
    }
}

/// Only Linux tells.
fn peak_mib(controller: &Daemon) -> Option<f64> {
    if !cfg!(target_os = "linux") {
        return None;
    }
    let status = fs::read_to_string(format!("/proc/{}/status", controller.pid())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    Some(line.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1024.0)
}

fn upload_head(path: &str, length: usize) -> String {
    format!("POST {path} HTTP/1.0\r\nContent-Length: {length}\r\n\r\n")
}

/// JSON for `count` entries or items, in which `#` is the number of each.
fn many(count: usize, pattern: &str) -> String {
    (0..count).map(|number| pattern.replace('#', &number.to_string())).collect::<Vec<_>>().join(",")
}

/// The object as text, with `json` in the place of the string `"@"`.
fn with(object: &Value, patch: Value, json: &str) -> String {
    merged(object.clone(), patch).to_string().replace(r#""@""#, json)
}

#[tokio::test]
async fn silent_connections_and_unfinished_uploads_make_way() {
    let served = Served::start().await;
    for address in [&served.probes, &served.metrics, &served.webhooks] {
        let mut silent = Vec::new();
        for _ in 0..600 {
            silent.push(timeout(PATIENCE, TcpStream::connect(address)).await.expect("room").unwrap());
        }
        served.assert_it_answers().await;
        assert!(matches!(timeout(PATIENCE, silent[0].read(&mut [0])).await, Ok(Ok(0) | Err(_))), "it was closed");
    }
    served.assert_it_stayed_small("silent connections");

    // A TLS handshake message of 65,000 bytes, of which only three records ever come.
    let mut record = [&[22, 3, 1, 0x40, 0][..], &[0; 0x4000]].concat();
    record[5..9].copy_from_slice(&[1, 0, 0xfd, 0xe8]);
    for address in [&served.metrics, &served.webhooks] {
        let mut unfinished = Vec::new();
        for _ in 0..600 {
            let mut stream = TcpStream::connect(address).await.unwrap();
            _ = stream.write_all(&record.repeat(3)).await;
            unfinished.push(stream);
        }
        served.assert_it_answers().await;
    }
    served.assert_it_stayed_small("unfinished handshakes");

    for (uploads, length) in [(20, 7 << 20), (200, 600 << 10)] {
        let unfinished = upload_head(JOIN_PATH, length + 1) + &" ".repeat(length);
        // The server hangs up on most of them.
        let _streams = join_all((0..uploads).map(|_| async {
            let mut stream = served.connect(&served.webhooks).await?;
            stream.write_all(unfinished.as_bytes()).await.map(|()| stream)
        }))
        .await;
        served.assert_it_answers().await;
    }
    served.assert_it_stayed_small("unfinished uploads");
}

#[tokio::test]
async fn a_huge_node_is_held_in_little_memory() {
    let served = Served::start().await;
    let plain = node("huge", &[("pool", "gpu")], &[]);
    let labels = format!(r#"{{{},"pool":"gpu"}}"#, many(250_000, r##""#":"""##));
    let taints = many(100_000, r##"{"key":"#","effect":"NoSchedule"}"##);
    for (patch, json) in [
        (json!({"metadata": {"labels": "@"}}), labels),
        (json!({"spec": {"taints": ["@"]}}), taints),
        (json!({"status": {"conditions": ["@"]}}), many(200_000, r#"{"type":"Gate"}"#)),
        (json!({"status": {"images": ["@"]}}), many(1_400_000, "0")),
    ] {
        served.await_small_patch(&with(&plain, patch, &json)).await;
    }
    // An error that quoted this would be six times as long.
    let unreadable = with(&plain, json!({"spec": {"taints": "@"}}), &format!(r#""{}""#, "\x7f".repeat(7 << 20)));
    assert_eq!(served.review(JOIN_PATH, &format!(r#""object":{unreadable}"#)).await["allowed"], true);
    // Nothing of a review may outlast it.
    for number in 0..100 {
        let status = format!(r#""{number}{}""#, "x".repeat(1 << 20));
        let node = with(&plain, json!({"status": {"conditions": [{"type": "Gate", "status": "@"}]}}), &status);
        served.await_small_patch(&node).await;
    }
    served.assert_it_stayed_small("huge nodes");
}

#[tokio::test]
async fn a_huge_rule_is_judged_in_little_memory() {
    let served = Served::start().await;
    let plain =
        merged(rule("huge", &[("A", "True")], &[]), json!({"spec": {"taint": {"key": "readiness.k8s.io/gate"}}}));
    let hosts =
        json!({"spec": {"nodeSelector": {"matchExpressions": [{"key": "host", "operator": "In", "values": ["@"]}]}}});
    let expressions = json!({"spec": {"nodeSelector": {"matchExpressions": ["@"]}}});
    let conflict = "the rule gate has the same taint";
    for (patch, json, cause) in [
        (hosts.clone(), many(50_000, r#""node-#""#), conflict),
        (json!({"metadata": {"labels": "@"}}), format!("{{{}}}", many(250_000, r##""#":"""##)), conflict),
        (json!({"status": {"appliedNodes": ["@"]}}), many(400_000, r##""#""##), conflict),
        (
            json!({"metadata": {"annotations": {"nodegate/exempt": "@"}}}),
            format!(r#""{}""#, many(130_000, "a")),
            conflict,
        ),
        (hosts.clone(), format!(r#""{}""#, "\x7f".repeat(7 << 20)), "not a valid label value"),
        (expressions.clone(), many(1000, r#"{"key":"","operator":""}"#), "more problems"),
        (hosts.clone(), many(400_000, r##""#""##), "more than 50000 values"),
        (expressions, many(100_000, r#"{"key":"","operator":""}"#), "more than 1000 matchExpressions"),
        (json!({"spec": {"conditions": ["@"]}}), many(900_000, "{}"), "more than 32 conditions"),
    ] {
        let answer = served.review(VALIDATE_PATH, &format!(r#""object":{}"#, with(&plain, patch, &json))).await;
        let message = answer["status"]["message"].as_str().unwrap_or_default();
        assert!(message.contains(cause) && answer.to_string().len() < 50_000, "{cause}: {answer}");
    }
    let stored = with(&plain, hosts, &many(60_000, r##""#""##));
    let update = served.review(VALIDATE_PATH, &format!(r#""object":{stored},"oldObject":{stored}"#)).await;
    assert_eq!(update["allowed"], true, "a stored rule stays writable");
    // Nothing of a review may outlast it.
    for number in 0..300 {
        let reporter = format!(r#""{number}{}""#, "x".repeat(250 << 10));
        let rule = with(&plain, json!({"metadata": {"annotations": {"nodegate/reporter": "@"}}}), &reporter);
        served.review(VALIDATE_PATH, &format!(r#""object":{rule},"oldObject":{rule}"#)).await;
    }
    served.assert_it_stayed_small("huge rules");
}

#[tokio::test]
async fn unknown_tokens_queue_and_a_known_scraper_does_not() {
    let served = Served::start().await;
    let api = served.plane.json();
    let accounts = "/api/v1/namespaces/default/serviceaccounts";
    api.create(accounts, &json!({"metadata": {"name": "prometheus"}})).await;
    let issued = api.create(&format!("{accounts}/prometheus/token"), &json!({"spec": {}})).await;
    let token = issued["status"]["token"].as_str().unwrap();
    let reader = json!({"nonResourceURLs": ["/metrics"], "verbs": ["get"]});
    api.grant("scrape", &[reader], user("system:serviceaccount:default:prometheus")).await;
    eventually("the scraper to pass", || async { served.scrape(token).await == 200 }).await;

    let reviews = async || {
        let page = api.get("/metrics").await;
        let counted = |line: &&str| line.starts_with("apiserver_request_total{") && line.contains("tokenreviews");
        let lines = page.as_str().unwrap().lines().filter(counted);
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u128>().unwrap()).sum::<u128>()
    };
    let (started, before) = (std::time::Instant::now(), reviews().await);
    let mut strangers = Vec::new();
    for number in 0..300 {
        let mut stream = served.connect(&served.metrics).await.unwrap();
        let request = format!("GET /metrics HTTP/1.1\r\nAuthorization: Bearer {number}\r\n\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        strangers.push(stream);
    }
    assert_eq!(served.scrape(token).await, 200);
    // A slow machine only raises what is allowed.
    let reviewed = reviews().await - before;
    assert!(reviewed <= 3 + started.elapsed().as_millis() / 50, "{reviewed} reviews in {:?}", started.elapsed());

    drop(strangers);
    api.delete("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/scrape").await;
    eventually("the scraper to be refused", || async { served.scrape(token).await == 403 }).await;
}
