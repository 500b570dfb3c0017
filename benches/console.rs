//! Times every view and command on the demo: `cargo bench --bench console -- [NODES]...`.
//!
//! The console runs in a pseudo-terminal of 200 by 50 on the living demo, hosting the controller, and each time runs
//! from the key to the text on screen. The commands read the opening scene from a saved file.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../tests/support/mod.rs"]
mod support;

use std::{
    path::Path,
    time::{Duration, Instant},
};

use indexmap::IndexMap;
use nodegate::{
    cluster::{Access, Api, Call, paths},
    demo::{self, Fleet},
    model::Kind,
};
use support::{Pty, command, memory};

/// What is timed, its keys, and the text that ends it.
const STEPS: [(&str, &str, &str); 13] = [
    ("Nodes", "2", "HELD BY"),
    ("a node's detail", "G\r", "software"),
    ("sort", "2s", "NAME↑"),
    ("filter", "/zone-that-is-not\r", "Nothing matches"),
    ("Rules, with a dry run's radius", "3G", "Rule security-agent"),
    ("blast radius", "b", "Blast radius of"),
    ("blast radius, if all fail", "b", "if every selected node fails"),
    ("enforce dialog", "E", "to confirm"),
    ("Pods, with why", "\x034", "Why: pod"),
    ("Labels", "5", "SET BY"),
    ("Timeline", "6", "TIME (UTC)"),
    ("editor, with preview", "3Ge", "Blast radius of"),
    ("a keystroke in the editor", "#", "#apiVersion"),
];

type Figures = IndexMap<String, Vec<String>>;

#[tokio::main]
async fn main() {
    let sizes: Vec<usize> = std::env::args().skip(1).filter_map(|word| word.parse().ok()).collect();
    let sizes = if sizes.is_empty() { vec![50, 5000, 50_000] } else { sizes };
    let mut figures = Figures::from_iter([("nodes".into(), sizes.iter().map(usize::to_string).collect())]);
    for nodes in sizes {
        time_console(nodes, &mut figures);
        time_commands(nodes, &mut figures).await;
    }
    for (name, row) in figures {
        println!("{name:32}{}", row.iter().map(|figure| format!("{figure:>12}")).collect::<String>());
    }
}

fn note(figures: &mut Figures, name: &str, since: Instant) {
    figures.entry(name.into()).or_default().push(format!("{:.0} ms", since.elapsed().as_secs_f64() * 1000.0));
}

fn time_console(nodes: usize, figures: &mut Figures) {
    let started = Instant::now();
    let console = Pty::with(&["demo", "--nodes", &nodes.to_string()]).size(200, 50).spawn();
    let wait_for = |text: &str| {
        while !console.screen().contains(text) {
            assert!(started.elapsed() < Duration::from_secs(300), "never shown: {text}\n{}", console.screen());
            std::thread::sleep(Duration::from_millis(1));
        }
    };
    for (name, text) in
        [("first frame", "Overview"), ("fleet map", "Fleet by"), ("findings, with pods", "ds/gpu-reporter")]
    {
        wait_for(text);
        note(figures, name, started);
    }
    wait_for("pods waiting");
    for (name, keys, text) in STEPS {
        // As a person would, and so that one step's work is not charged to the next.
        std::thread::sleep(Duration::from_millis(500));
        let pressed = Instant::now();
        console.keys(keys);
        wait_for(text);
        note(figures, name, pressed);
    }
    figures.entry("peak memory, with the demo's API".into()).or_default().push(memory(console.pid(), "VmHWM"));
}

async fn time_commands(nodes: usize, figures: &mut Figures) {
    let folder = tempfile::tempdir().unwrap();
    let memory = demo::still(Fleet { nodes, ..Fleet::default() }, chrono::Utc::now()).await.unwrap();
    let api = Api::from_client(memory.client(), Access::ReadOnly);
    let mut bytes = 0;
    for kind in [Kind::Nodes, Kind::Rules, Kind::Leases, Kind::Pods, Kind::DaemonSets, Kind::Budgets] {
        let list = api.send(Call::get(paths::collection(kind, None))).await.unwrap().body;
        bytes += list.len();
        std::fs::write(folder.path().join(format!("{}.json", kind.resource())), list).unwrap();
    }
    figures.entry("saved files".into()).or_default().push(format!("{:.1} MB", bytes as f64 / 1e6));

    let status: serde_json::Value =
        serde_json::from_slice(&run(folder.path(), &["status", "-o", "json"]).await).unwrap();
    let pod = format!("pod/{}", status["pending"][0]["pods"][0].as_str().unwrap());
    let node = format!("node/{}", status["nodes"][0]["name"].as_str().unwrap());
    let commands: [(_, &[&str]); 5] = [
        ("status", &["status"]),
        ("why node", &["why", &node]),
        ("why pod", &["why", &pod]),
        ("preview", &["preview", "security-agent"]),
        ("audit", &["audit"]),
    ];
    for (name, args) in commands {
        let started = Instant::now();
        run(folder.path(), args).await;
        note(figures, &format!("nodegate {name}"), started);
    }
}

async fn run(folder: &Path, args: &[&str]) -> Vec<u8> {
    let output = command(folder).args(args).args(["--fail-on", "never", "--from"]).arg(folder).output().await.unwrap();
    assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}
