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

use crate::model::{Cluster, Coverage, KubeEvent, Node, Regarding, Subject, Time};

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
    let coverage = timeline.coverage();
    let mut chronicler = Chronicler::new(coverage.start(), None);
    for entry in timeline.iter() {
        chronicler.take(entry, cluster);
    }
    Some(chronicler.finish(cluster, coverage, now))
}

/// `None` unless the node joined in the time that is known. With no timeline, its own Events and times serve.
pub fn startup_of(cluster: &Cluster, node: &Node, now: Time) -> Option<Startup> {
    let mut alone = cluster.clone();
    alone.nodes = imbl::OrdMap::unit(node.name.clone(), node.clone().into());
    let (mut chronicler, subject) = (Chronicler::new(None, None), Subject::Node(node.name.clone()));
    match &cluster.timeline {
        Some(timeline) => {
            timeline.iter().filter(|entry| entry.subject == subject).for_each(|entry| chronicler.take(entry, &alone))
        }
        None => {
            let events = cluster.events.of(&Regarding::node(&node.name)).and_then(|events| events.as_deref().ok());
            let events: &[KubeEvent] = events.unwrap_or_default();
            recall(&alone, Ok(events), now).entries.iter().for_each(|entry| chronicler.take(entry, &alone));
        }
    }
    let startups = chronicler.finish(&alone, Coverage::default(), now).startups;
    startups.into_iter().rfind(|startup| startup.node == node.name).filter(|startup| !startup.stages.is_empty())
}
