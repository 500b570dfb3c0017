//! How long the demo takes to start, and whether memory stays flat while it lives under the controller.
//!
//! `cargo bench --bench demo -- [NODES] [MINUTES]`. The minutes pass on a clock that skips the waiting.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../tests/support/usage.rs"]
mod usage;

use std::time::{Duration, Instant};

use nodegate::{
    cluster::{Access, Api, Store, Watches},
    controller::{self, Election},
    demo::{self, Fleet},
    model::{Cluster, Kind, Timeline},
};
use tokio_util::sync::CancellationToken;

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() {
    let mut numbers = std::env::args().skip(1).filter(|word| word != "--bench").map(|word| word.parse::<u32>());
    let mut next = |default| numbers.next().map_or(default, |number| number.expect("arguments: [NODES] [MINUTES]"));
    let (nodes, minutes) = (next(5000), next(30));

    println!("{:<14}{:>8}{:>9}{:>14}{:>13}", "", "nodes", "pods", "real seconds", "resident");
    let (mut lap, stop) = (Instant::now(), CancellationToken::new());
    let mut row = |step: &str, cluster: &Cluster| {
        let (nodes, pods, seconds) = (cluster.nodes.len(), cluster.pods.len(), lap.elapsed().as_secs_f64());
        println!("{step:<14}{nodes:>8}{pods:>9}{seconds:>14.2}{:>13}", usage::memory(std::process::id(), "VmRSS"));
        lap = Instant::now();
    };
    let client = demo::start(Fleet { nodes: nodes as usize, ..Fleet::default() }, stop.clone()).unwrap();
    let mut cluster = Cluster::default();

    // What a hosting console runs, without the screen.
    cluster.timeline = Some(Timeline::default());
    let (api, store) = (Api::from_client(client, Access::ReadWrite), Store::new(cluster));
    let _watches = Watches::start(&api, &store, &Kind::watched());
    let options = controller::Options { election: Election::Off, ..Default::default() };
    tokio::spawn(controller::run(api, store.clone(), options, stop));
    row("nodes listed", &store.until(|cluster| cluster.feed(Kind::Nodes).listed).await);
    row("pods listed", &store.until(|cluster| cluster.feed(Kind::Pods).listed).await);
    let step = minutes.div_ceil(10).max(1);
    for minute in (step..=minutes).step_by(step as usize) {
        tokio::time::sleep(Duration::from_mins(step.into())).await;
        row(&format!("minute {minute}"), &store.snapshot());
    }
}
