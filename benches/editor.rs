//! How long a keystroke takes to show, how long its preview takes, and how long `nodegate lint` takes on one file.
//!
//! `cargo bench --bench editor -- [NODES] [PODS_PER_NODE] [ROUNDS]`.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::{
    hint::black_box,
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use chrono::Utc;
use crossterm::event::KeyCode;
use nodegate::{
    analysis::{Scenario, blast_radius, rule_findings},
    cluster::{self, Access, Api},
    console::editor::{Editor, Origin, Palette, TEMPLATES, Vocabulary},
    demo::{self, Fleet},
    lint::read_rules,
    model::Kind,
};
use ratatui::{Terminal, backend::TestBackend};

/// It selects every node, and `Ready` stands for a condition that nearly all of them meet.
const RULE: &str = r#"apiVersion: readiness.node.x-k8s.io/v1alpha1
kind: NodeReadinessRule
metadata:
  name: bench
spec:
  conditions:
    - type: Ready
      requiredStatus: "True"
  taint:
    key: readiness.k8s.io/bench
    effect: NoSchedule
  enforcementMode: continuous
  nodeSelector:
    matchLabels:
      kubernetes.io/os: linux
"#;

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let started = Instant::now();
    black_box(work());
    started.elapsed()
}

fn row(what: &str, times: impl Iterator<Item = Duration>) {
    let mut times: Vec<_> = times.map(|time| time.as_secs_f64() * 1000.0).collect();
    times.sort_by(f64::total_cmp);
    let [median, high, most] = [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
    println!("{what:<46}{:>6}{median:>11.2}{high:>9.2}{most:>9.2}", times.len());
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut numbers = std::env::args().skip(1).filter(|word| word != "--bench").map(|word| word.parse::<usize>());
    let mut next =
        |default| numbers.next().map_or(default, |n| n.expect("arguments: [NODES] [PODS_PER_NODE] [ROUNDS]"));
    let (nodes, pods_per_node, rounds) = (next(5000), next(30), next(20).max(1));

    let now = Utc::now();
    let fleet = Fleet { nodes, pods_per_node: Some(pods_per_node), ..Fleet::default() };
    let api = Api::from_client(demo::still(fleet, now).await.unwrap().client(), Access::ReadOnly);
    let cluster = cluster::snapshot(&api, &Kind::watched()).await;
    assert!(cluster.is_live(&[Kind::Nodes, Kind::Rules, Kind::Pods]), "the whole fleet was read");
    println!("{} nodes, {} pods", cluster.nodes.len(), cluster.pods.len());
    println!("{:<46}{:>6}{:>11}{:>9}{:>9}", "", "runs", "median ms", "p99 ms", "max ms");

    row("gather the words for completion", (0..rounds).map(|_| timed(|| Vocabulary::of(&cluster))));
    let vocabulary = Vocabulary::of(&cluster);
    let mut terminal = Terminal::new(TestBackend::new(100, 50)).unwrap();
    // A host name is the word with the most completions: one for each node.
    let line = format!("      kubernetes.io/hostname: {}", cluster.nodes.keys().next().unwrap());
    let mut keystrokes = || {
        let mut times = Vec::new();
        for _ in 0..rounds {
            let mut editor = Editor::new(String::new(), Origin::New);
            editor.paste(RULE);
            times.extend(line.chars().map(|c| {
                timed(|| {
                    editor.key(KeyCode::Char(c).into(), &vocabulary);
                    terminal.draw(|frame| editor.draw(frame, frame.area(), &Palette::default())).map(drop)
                })
            }));
            assert!(editor.rule().is_some_and(|rule| rule.spec.node_selector.match_labels.len() == 2));
        }
        times.into_iter()
    };
    row("keystroke: edit, lint, complete and draw", keystrokes());

    let typo = RULE.replace("type: Ready", "type: Redy");
    let previews = [
        ("preview: nearly every node passes", RULE.to_owned()),
        ("preview: a typo holds every node", typo.clone()),
        ("preview: a typo evicts every pod", typo.replace("NoSchedule", "NoExecute")),
    ]
    .map(|(what, text)| (what, read_rules(&text).rules.remove(0)));
    let preview =
        |rule| (blast_radius(&cluster, rule, Scenario::Now, now).remarks(), rule_findings(&cluster, rule, now));
    for (what, rule) in &previews {
        row(what, (0..rounds).map(|_| timed(|| preview(rule))));
    }
    let typing = AtomicBool::new(true);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while typing.load(Relaxed) {
                black_box(preview(&previews[2].1));
            }
        });
        row("keystroke, with previews on another thread", keystrokes());
        typing.store(false, Relaxed);
    });

    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, TEMPLATES[3].1).unwrap();
    let mut lint = Command::new(env!("CARGO_BIN_EXE_nodegate"));
    lint.arg("lint").arg(file.path()).stdout(Stdio::null());
    row(
        "nodegate lint FILE, from start to exit",
        (0..rounds).map(|_| timed(|| assert!(lint.status().unwrap().success()))),
    );
}
