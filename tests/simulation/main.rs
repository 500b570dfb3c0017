//! Two real controllers against the demo's API, on simulated time, with every fault drawn from one seed.
//!
//! `NODEGATE_SEEDS=0..100000 cargo test --profile simulation --test simulation -- --nocapture` plays more seeds, and
//! `NODEGATE_SEEDS=17` plays one and prints its history.

#![allow(clippy::unwrap_used, clippy::panic)]

mod fleet;
mod network;
mod oracle;
mod replica;
mod rules;
mod story;
mod world;

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use world::{Outcome, Tracing};

const SEEDS: Range<u64> = 0..300;

fn play(seed: u64, tracing: Tracing) -> Outcome {
    // The controller's backoffs and the server's uids draw on the thread's generator.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(story::play(seed, tracing))
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("NODEGATE_SEEDS") else { return SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("NODEGATE_SEEDS is like 17 or 0..1000");
    text.split_once("..").map_or_else(|| number(&text)..number(&text) + 1, |(first, end)| number(first)..number(end))
}

#[test]
fn no_seed_breaks_a_promise() {
    let seeds = seeds();
    let (next, holds, releases) = (AtomicU64::new(seeds.start), AtomicU64::new(0), AtomicU64::new(0));
    let failures = parking_lot::Mutex::new(Vec::new());
    let worker = || {
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|seed| *seed < seeds.end) {
            let outcome = play(seed, Tracing::Off);
            holds.fetch_add(outcome.holds, Relaxed);
            releases.fetch_add(outcome.releases, Relaxed);
            if let Some(violation) = outcome.violation {
                println!("seed {seed}: {violation}");
                failures.lock().push((seed, violation));
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            threads.spawn(worker);
        }
    });
    let (failures, played) = (failures.into_inner(), seeds.end - seeds.start);
    let first = failures.iter().min();
    if let Some(seed) = first.map(|(seed, _)| *seed).or((played == 1).then_some(seeds.start)) {
        println!("The history of seed {seed}:\n{}", play(seed, Tracing::On).history.join("\n"));
    }
    let (holds, releases) = (holds.into_inner(), releases.into_inner());
    println!("{played} seeds, {} failing; {holds} holds and {releases} releases checked", failures.len());
    assert_eq!(first, None, "NODEGATE_SEEDS=SEED plays it again");
    assert!(played < 100 || holds > played && releases > played, "the stories have become too tame");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..10 {
        let history = play(seed, Tracing::On).history;
        let again = std::thread::spawn(move || play(seed, Tracing::On).history).join().unwrap();
        assert!(history.len() > 20, "seed {seed} has next to no history");
        assert_eq!(history, again, "seed {seed}");
    }
}
