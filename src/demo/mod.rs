//! A cluster to try nodegate on: an API server in memory, and a fleet that lives on it or on a real one.

mod api;
mod mark;
mod on_cluster;
mod past;
mod seed;
mod sim;

use std::ops::RangeInclusive;

pub use api::{Backup, MemoryApi};
use chrono::Utc;
use color_eyre::eyre::{Result, ensure};
pub use mark::DEMO_LABEL;
pub use on_cluster::{clean, play};
pub use past::past;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::{mark::Marking, seed::Story};
use crate::{
    cluster::{Access, Api},
    model::Time,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fleet {
    pub nodes: usize,
    pub seed: u64,
    /// On average, and never fewer than the three or so that the story needs. By default a larger fleet has fewer.
    pub pods_per_node: Option<usize>,
}

impl Default for Fleet {
    fn default() -> Self {
        Self { nodes: 60, seed: 1, pods_per_node: None }
    }
}

impl Fleet {
    /// Fewer nodes could not play all the parts.
    pub const NODES: RangeInclusive<usize> = 20..=100_000;
    /// More would not fit on the nodes that take ordinary pods.
    pub const MOST_PODS_PER_NODE: usize = 60;
    const MOST_PODS: usize = 1_000_000;

    fn pods(&self) -> usize {
        let usual = match self.nodes {
            ..=1000 => 10,
            1001..=10_000 => 6,
            _ => 4,
        };
        self.nodes * self.pods_per_node.unwrap_or(usual)
    }

    fn check(&self) -> Result<()> {
        let (least, most) = Self::NODES.into_inner();
        ensure!(Self::NODES.contains(&self.nodes), "the demo takes {least} to {most} nodes, not {}", self.nodes);
        let most = Self::MOST_PODS_PER_NODE.min(Self::MOST_PODS / self.nodes);
        ensure!(
            self.pods_per_node.is_none_or(|pods| pods <= most),
            "a demo of {} nodes takes at most {most} pods a node",
            self.nodes
        );
        Ok(())
    }
}

/// A cluster in memory whose fleet lives until `stop`. The caller runs the controller. It returns at once, and the
/// client's requests wait until the fleet is there.
pub fn start(fleet: Fleet, stop: CancellationToken) -> Result<kube::Client> {
    fleet.check()?;
    let (memory, populated) = (MemoryApi::new(), CancellationToken::new());
    let client = {
        let populated = populated.clone();
        memory.delayed_client(move |_| populated.clone().cancelled_owned())
    };
    tokio::spawn(async move {
        if let Ok(story) = populate(memory.clone(), fleet, Utc::now()).await {
            populated.cancel();
            sim::run(Api::from_client(memory.client(), Access::ReadWrite), story, Marking::None, stop).await;
        }
    });
    Ok(client)
}

/// The opening scene as of `now`, with nothing moving. The same fleet and time give the same bytes.
pub async fn still(fleet: Fleet, now: Time) -> Result<MemoryApi> {
    fleet.check()?;
    let memory = MemoryApi::new();
    populate(memory.clone(), fleet, now).await?;
    Ok(memory)
}

fn populate(memory: MemoryApi, fleet: Fleet, now: Time) -> JoinHandle<Story> {
    tokio::task::spawn_blocking(move || {
        let mut story = Story::new(fleet, now);
        for act in seed::ACTS {
            let mut uids = Vec::new();
            story.manifests(act, |manifest| {
                let uid = memory.restore(manifest);
                uids.extend(act.is_referred_to().then_some(uid));
            });
            story.created(act, uids);
        }
        story
    })
}
