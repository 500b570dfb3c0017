//! Incidents that have just ended, and a moment of a recording that cannot be wholly believed.

use chrono::TimeDelta;

use crate::{
    analysis::{About, Facts, Finding, history::history},
    model::{Cluster, Severity, Since, Time},
};

const RECENT: TimeDelta = TimeDelta::hours(1);
/// The Timeline has the others.
const MOST_SHOWN: usize = 3;

/// For each gate, the latest that evicted pods or else simply the latest.
pub(super) fn recovered(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let mut incidents = history(cluster, now).unwrap_or_default().incidents;
    incidents.retain(|incident| incident.end.is_some_and(|end| now - end <= RECENT));
    incidents.sort_by_key(|incident| std::cmp::Reverse((!incident.evicted.is_empty(), incident.end)));
    let mut gates = foldhash::HashSet::default();
    incidents.retain(|incident| gates.insert(incident.gate.clone()));
    let findings = incidents.into_iter().take(MOST_SHOWN).map(|incident| Finding {
        nodes: incident.nodes.clone(),
        since: incident.end.map(|at| Since { at, estimate: incident.is_estimate }),
        about: About::Name(incident.gate.clone()),
        ..Finding::new(Severity::Info, Facts::Recovered(incident.into()))
    });
    findings.collect()
}

pub(super) fn damage(cluster: &Cluster, _: Time) -> Vec<Finding> {
    let damaged = cluster.replay.and_then(|replay| replay.damaged);
    damaged.map(|at| Finding::new(Severity::Warning, Facts::DamagedRecording { at })).into_iter().collect()
}
