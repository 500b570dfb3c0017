//! The reporter's memory while it idles, on Linux: `cargo bench --bench reporter -- [CHECKS]`.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::process::Stdio;

use http::StatusCode;
use nodegate::serve::{SMALL_BUDGET, serve, text};
use support::{ControlPlane, command, node};
use tokio::{net::TcpListener, sync::watch};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let checks: u64 = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(500);
    let plane = ControlPlane::start().await;
    plane.json().add_node(&node("a", &[], &[])).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("--check-endpoint=http://{}/", listener.local_addr().unwrap());
    let (counter, mut answered) = watch::channel(0);
    tokio::spawn(serve(listener, None, SMALL_BUDGET, move |_| {
        counter.send_modify(|count| *count += 1);
        std::future::ready(text(StatusCode::OK, "ok"))
    }));

    let mut reporter = command(plane.folder());
    reporter.args(["reporter", "--node-name=a", "--condition-type=C", "--check-interval=20ms", &endpoint]);
    reporter.arg("--metrics-bind-address=127.0.0.1:0").env("KUBECONFIG", plane.kubeconfig());
    let mut reporter = reporter.stderr(Stdio::null()).spawn().unwrap();
    let pid = reporter.id().unwrap();
    println!("{:>8} {:>12} {:>12} {:>12}", "checks", "resident", "private", "peak");
    for stage in [1, checks / 2, checks] {
        tokio::select! {
            _ = answered.wait_for(|count| *count > stage) => {}
            ended = reporter.wait() => panic!("the reporter ended: {ended:?}"),
        }
        let field = |name| support::memory(pid, name);
        println!("{stage:>8} {:>12} {:>12} {:>12}", field("VmRSS"), field("RssAnon"), field("VmHWM"));
    }
}
