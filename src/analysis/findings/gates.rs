//! Other tools' startup taints that are stuck: one finding for each cause, with its symptoms under it.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use serde::Serialize;

use super::names;
use crate::{
    analysis::{
        About, Correlation, Facts, Finding, Remedy,
        agents::{AgentState, KeptOff},
        correlation::TraitCounts,
        gates::{Diagnoser, Diagnosis, GateCause, GateCauseKind, Remover},
        why::{PendingCause, fit},
    },
    model::{Cluster, DaemonSet, Node, Severity, Str, Time},
};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StuckGate {
    /// The tool, if it is known.
    pub owner: Option<Str>,
    /// On the first of the nodes.
    #[serde(flatten)]
    pub example: Diagnosis,
    /// Why the agent's or the remover's pod has no node.
    pub pending: Option<Box<PendingCause>>,
    /// The gates that only wait for this one, on how many of the nodes.
    pub symptoms: Vec<(Str, usize)>,
    /// Other DaemonSets that the taint keeps off the first of the nodes.
    pub also_kept_off: Vec<Str>,
    pub in_common: Vec<Correlation>,
}

#[derive(Default)]
struct Case<'a> {
    nodes: Vec<&'a Node>,
    diagnoses: Vec<Diagnosis>,
    symptoms: BTreeMap<Str, usize>,
}

pub(super) fn check(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let diagnoser = Diagnoser::new(cluster, now);
    let mut cases = BTreeMap::<_, Case>::new();
    // Nothing is gained by opening a node that is on its way out.
    for node in cluster.nodes.values().filter(|node| cluster.leaving_taint(node).is_none()) {
        let all = diagnoser.diagnose(node);
        // The node's own finding, or its cause's, speaks for a symptom. A rule's does not name other gates.
        let is_symptom = |one: &Diagnosis| match &one.cause {
            GateCause::WaitsFor { gate } => all.iter().any(|other| other.gate == *gate),
            cause => *cause == GateCause::NodeNotReady,
        };
        for one in all.iter().filter(|one| one.is_stuck && !is_symptom(one)) {
            let kind = (GateCauseKind::from(&one.cause), one.agent.as_ref().map(AgentState::kind));
            let case = cases.entry((one.taint.key.clone(), kind)).or_default();
            if case.nodes.last().is_some_and(|last| last.name == node.name) {
                continue;
            }
            case.nodes.push(node);
            case.diagnoses.push(one.clone());
            for other in
                all.iter().filter(|other| matches!(&other.cause, GateCause::WaitsFor { gate } if *gate == one.gate))
            {
                *case.symptoms.entry(other.gate.clone()).or_default() += 1;
            }
        }
    }
    let mut cases: Vec<_> = cases.into_iter().collect();
    cases.sort_by_key(|((key, _), case)| (key.clone(), Reverse(case.nodes.len())));
    let mut found: Vec<Finding> = Vec::new();
    for ((key, (cause, agent)), case) in cases {
        let taint = case.diagnoses[0].taint.key_and_effect();
        // A gate's largest case keeps one identity, however its cause changes.
        let is_largest = found.last().and_then(|last| last.about.taint()).is_none_or(|last| last.key != key);
        let about = if is_largest { About::Taint(taint) } else { About::Gate(taint, cause, agent) };
        found.push(case.finding(cluster, &diagnoser).about(about));
    }
    found
}

impl Case<'_> {
    fn finding(self, cluster: &Cluster, diagnoser: &Diagnoser) -> Finding {
        let Self { nodes, diagnoses, symptoms } = self;
        let (node, example) = (nodes[0], diagnoses[0].clone());
        let remover = example.remover.as_ref().filter(|remover| remover.is_down()).and_then(Remover::pod);
        let agents = diagnoses.iter().filter_map(|one| one.agent.as_ref()?.pod());
        let pods: Vec<_> = remover.into_iter().chain(agents).cloned().collect();
        let unscheduled = pods.iter().take(2).filter_map(|key| cluster.pods.get(key)).find(|pod| pod.node.is_none());
        let is_kept_off = |set: &&Arc<DaemonSet>| match diagnoser.agents.state(set, node) {
            state if Some(&state) == example.agent.as_ref() => false,
            AgentState::KeptOff(KeptOff { taints, .. }) => taints.iter().all(|taint| cluster.is_gate(taint)),
            _ => false,
        };
        let is_vague = matches!(example.cause, GateCause::AgentMissing { .. }) && !example.is_overdue
            || example.cause == GateCause::Unread
            || example.agent_is_guess && example.cause == GateCause::NotLifted;
        let facts = StuckGate {
            owner: cluster.owner_of(node, &example.taint),
            pending: unscheduled.map(|pod| Box::new(fit(cluster, pod).cause)),
            symptoms: symptoms.into_iter().collect(),
            also_kept_off: cluster
                .tables
                .daemon_sets
                .values()
                .filter(is_kept_off)
                .map(|set| set.key.name.clone())
                .collect(),
            in_common: TraitCounts::of(&nodes).set_apart_from(&TraitCounts::of(&diagnoser.released(&example, &nodes))),
            example,
        };
        Finding {
            nodes: names(&nodes),
            since: diagnoses.iter().filter_map(|one| one.since).min(),
            remedy: remedy(&diagnoses),
            pods,
            ..Finding::new(
                if is_vague { Severity::Warning } else { Severity::Error },
                Facts::StartupTaint(Box::new(facts)),
            )
        }
    }
}

/// The one write that mends nodes which are stuck in the same way, if there is one.
pub fn remedy(diagnoses: &[Diagnosis]) -> Option<Remedy> {
    let first = diagnoses.first().filter(|first| !first.agent_is_guess)?;
    let agents = || diagnoses.iter().filter_map(|one| one.agent.as_ref());
    match (&first.cause, &first.agent) {
        (GateCause::GaveUp, _) => {
            Some(Remedy::Restart { pods: agents().filter_map(AgentState::pod).cloned().collect() })
        }
        (GateCause::Uninstalled { by_saved_files: false, .. } | GateCause::PutBack { .. }, _) => {
            let nodes = diagnoses.iter().map(|one| one.node.clone()).collect();
            Some(Remedy::Lift { key: first.taint.key.clone(), nodes })
        }
        (GateCause::AgentNotReady, Some(AgentState::KeptOff(example))) => {
            let others =
                agents().filter_map(|agent| if let AgentState::KeptOff(own) = agent { Some(own) } else { None });
            Some(Remedy::tolerate(example, others))
        }
        _ => None,
    }
}
