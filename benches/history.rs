//! Times opening, rewinding and back-testing a generated recording.
//!
//! `cargo bench --bench history -- [HOURS] [NODES] [PODS] [FOLDER]`. With FOLDER, the recording is kept there.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../tests/history/churn.rs"]
mod churn;
#[path = "../tests/support/objects.rs"]
#[allow(dead_code)]
mod support;
#[path = "../tests/support/usage.rs"]
mod usage;

use std::{hint::black_box, path::PathBuf, time::Instant};

use chrono::TimeDelta;
use nodegate::{
    model::Knowledge,
    recording::{Folder, Limits, Player, Recorder, Recording},
};
use serde_json::json;

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let size = |at: usize, default| arguments.get(at).map_or(default, |text| text.parse().expect("a number"));
    let (hours, nodes, pods) = (size(0, 168) as i64, size(1, 1000), size(2, 10_000));
    let temporary = tempfile::tempdir().unwrap();
    let folder = arguments.get(3).map_or(temporary.path().into(), PathBuf::from);
    if !Recording::is_at(&folder) {
        let mut recorder = Recorder::new(Folder::open(&folder, "bench", Limits::default()).unwrap(), "bench");
        let mut churn = churn::Churn::new(nodes, pods, 1);
        (0..hours).for_each(|hour| churn.hour(hour, |cluster, at| recorder.observe(cluster, at).unwrap()));
        recorder.close().unwrap();
    }
    let bytes: u64 = std::fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    println!("{hours} hours, {nodes} nodes, {pods} pods: {:.1} MB\n", bytes as f64 / 1e6);

    let (knowledge, mut dice) = (Knowledge::default(), fastrand::Rng::with_seed(1));
    let open = || Recording::open(&folder).unwrap();
    let mut any_moment = || churn::start() + TimeDelta::seconds(dice.i64(0..hours * 3600));
    time("open at any moment", 21, || {
        drop(black_box(Player::new(open(), knowledge.clone()).at(any_moment()).unwrap()))
    });
    let (mut player, mut now) =
        (Player::new(open(), knowledge.clone()), churn::start() + TimeDelta::minutes(hours * 30 + 30));
    player.at(now).unwrap();
    time("step back", 501, || {
        now = player.previous_change(now).unwrap().unwrap();
        black_box(player.at(now).unwrap());
    });
    time("step forward", 501, || {
        now = player.next_change(now).unwrap().unwrap();
        black_box(player.at(now).unwrap());
    });
    drop(player);
    let (recording, end) = (open(), open().span().1);
    time("history", 3, || drop(black_box(recording.history(&knowledge, None, end).unwrap())));
    for (name, effect, annotations) in [
        ("back-test, NoSchedule", "NoSchedule", json!({})),
        ("back-test, NoExecute", "NoExecute", json!({})),
        ("back-test, with stale-after", "NoExecute", json!({"nodegate/stale-after": "15m"})),
    ] {
        let rule = churn::agent_rule(effect, annotations);
        time(name, 3, || drop(black_box(recording.backtest(&rule, &knowledge, end).unwrap())));
    }
    println!("peak memory {}", usage::memory(std::process::id(), "VmHWM"));
}

fn time(name: &str, runs: usize, mut job: impl FnMut()) {
    let run = |_| {
        let started = Instant::now();
        job();
        started.elapsed().as_secs_f64() * 1000.0
    };
    let mut times: Vec<_> = (0..runs).map(run).collect();
    times.sort_by(f64::total_cmp);
    let at = |percent: usize| times[(runs - 1) * percent / 100];
    println!("{name:30} median {:8.1} ms   p95 {:8.1} ms   worst {:8.1} ms", at(50), at(95), at(100));
}
