//! Where a new node's first minutes go.

use std::collections::BTreeMap;

use chrono::TimeDelta;

use crate::model::{Str, Time};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
pub enum Stage {
    Ready,
    /// This gate let go.
    #[strum(to_string = "{0}")]
    Gate(Str),
    #[strum(to_string = "first pod")]
    FirstPod,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Startup {
    pub node: Str,
    pub pool: Option<Str>,
    pub registered: Time,
    /// Each counts from `registered`. The earliest first.
    pub stages: Vec<(Stage, TimeDelta)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PoolStartup {
    pub pool: Option<Str>,
    pub nodes: usize,
    /// Each with its median and its 95th percentile, among the nodes that were seen to reach it. The earliest first.
    pub stages: Vec<(Stage, [TimeDelta; 2])>,
}

pub fn by_pool(startups: &[Startup]) -> Vec<PoolStartup> {
    let mut pools = BTreeMap::<_, (usize, BTreeMap<&Stage, Vec<TimeDelta>>)>::new();
    for startup in startups {
        let (nodes, stages) = pools.entry(&startup.pool).or_default();
        *nodes += 1;
        for (stage, took) in &startup.stages {
            stages.entry(stage).or_default().push(*took);
        }
    }
    let pools = pools.into_iter().map(|(pool, (nodes, stages))| {
        let stages = stages.into_iter().map(|(stage, mut times)| {
            times.sort_unstable();
            (stage.clone(), [50, 95].map(|percent| times[(times.len() * percent).div_ceil(100) - 1]))
        });
        let mut stages: Vec<_> = stages.collect();
        stages.sort_by_key(|(_, [median, _])| *median);
        PoolStartup { pool: pool.clone(), nodes, stages }
    });
    pools.collect()
}
