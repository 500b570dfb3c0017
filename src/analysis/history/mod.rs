//! What happened: entries from any source, grouped into incidents, and a rule tried on them.

mod audit;
mod backtest;
mod chronicler;
mod grouping;
mod incident;
mod recalled;
mod startup;
mod story;

pub use audit::AuditedNodes;
pub use backtest::{Backtest, Backtester, Gentler, Spell};
pub use chronicler::Chronicler;
pub use incident::{FirstCause, Hold, Incident};
pub use recalled::{POD_REASONS, recall};
pub use startup::{PoolStartup, Stage, Startup, by_pool};

use crate::model::{Cluster, Coverage, Entry, Node, Regarding, Subject, Time};

#[derive(Clone, Debug, Default)]
pub struct History {
    pub coverage: Coverage,
    /// Oldest first.
    pub incidents: Vec<Incident>,
    /// How many nodes joined, and were not held for too long.
    pub routine_joins: usize,
    /// Of the latest nodes to join.
    pub startups: Vec<Startup>,
}

/// By the cluster's timeline. `None` if it keeps none.
pub fn history(cluster: &Cluster, now: Time) -> Option<History> {
    let timeline = cluster.timeline.as_ref()?;
    Some(history_of(timeline.iter().map(AsRef::as_ref), timeline.coverage(), None, cluster, now))
}

/// `entries` are oldest first, and `cluster` is as of `now`. What had ended before `since` is left out.
pub fn history_of<'a>(
    entries: impl IntoIterator<Item = &'a Entry>,
    coverage: Coverage,
    since: Option<Time>,
    cluster: &Cluster,
    now: Time,
) -> History {
    let mut chronicler = Chronicler::new(coverage.start(), since);
    for entry in entries {
        chronicler.take(entry, cluster);
    }
    chronicler.finish(cluster, coverage, now)
}

/// `None` unless the node joined in the time that is known. With no timeline, its own Events and times serve.
pub fn startup_of(cluster: &Cluster, node: &Node, now: Time) -> Option<Startup> {
    let mut alone = cluster.clone();
    alone.nodes = imbl::OrdMap::unit(node.name.clone(), node.clone().into());
    let History { startups, .. } = match &cluster.timeline {
        Some(timeline) => {
            let subject = Subject::Node(node.name.clone());
            let own = timeline.iter().map(AsRef::as_ref).filter(|entry: &&Entry| entry.subject == subject);
            history_of(own, Coverage::default(), None, &alone, now)
        }
        None => {
            let events = cluster.events.of(&Regarding::node(&node.name)).and_then(|events| events.as_deref().ok());
            let past = recall(&alone, Ok(events.unwrap_or_default()), now);
            history_of(&past.entries, Coverage::default(), None, &alone, now)
        }
    };
    startups.into_iter().rfind(|startup| startup.node == node.name).filter(|startup| !startup.stages.is_empty())
}
