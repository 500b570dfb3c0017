//! Nodes that are not ready, and conditions that report a fault.

use std::{cell::LazyCell, collections::BTreeMap, sync::Arc};

use chrono::TimeDelta;
use serde::Serialize;

use super::names;
use crate::{
    analysis::{
        About, Correlation, Facts, Finding,
        agents::{AgentState, Agents},
        correlation::TraitCounts,
    },
    model::{AgentRole, Cluster, Condition, Kind, Node, Rule, Severity, Since, Status, Str, Taint, Time, clip},
};

/// How long a new node may take to become Ready, or one that is leaving to go once it is not.
const SETTLING: TimeDelta = TimeDelta::minutes(5);
/// How long Kubernetes may take to lift a taint once its condition is good.
const MIRRORING: TimeDelta = TimeDelta::minutes(2);

/// One condition, on the first of the nodes.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Unhealthy {
    pub node: Str,
    pub condition: Str,
    /// `None` is absent.
    pub status: Option<Status>,
    pub reason: Str,
    pub message: String,
    pub stage: Stage,
    /// Kubernetes' taint for it, if the node has that.
    pub taint: Option<Taint>,
    /// For a fault of the network: how its agent is doing. `None` for other faults, or if that is not known.
    pub network: Option<Network>,
    pub is_every_node: bool,
    pub in_common: Vec<Correlation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    Faulty,
    /// The condition is good again, and its taint is still on.
    TaintLags,
    /// The node is new, and this is how new nodes start.
    Joining,
    Leaving,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Network {
    Agent(AgentState),
    /// No DaemonSet is one that we know as a network plugin.
    NoAgent,
}

struct Reading<'a> {
    node: &'a Node,
    kind: Str,
    condition: Option<&'a Condition>,
    since: Option<Time>,
}

pub(super) fn check(cluster: &Cluster, now: Time) -> Vec<Finding> {
    let some_node_is_ready = cluster.nodes.values().any(|node| node.is_ready());
    let mut is_fault = foldhash::HashMap::default();
    let mut groups = BTreeMap::<_, Vec<Reading>>::new();
    for node in cluster.nodes.values() {
        let faults = node.conditions.iter().filter(|condition| {
            let key = (&condition.kind, &condition.status);
            *is_fault.entry(key).or_insert_with(|| cluster.knowledge.is_fault(key.0, key.1))
                && !is_left_to_a_rule(cluster, node, condition)
        });
        let mut kinds: Vec<_> = faults.map(|condition| (condition.kind.clone(), true)).collect();
        kinds.extend((!node.is_ready()).then(|| ("Ready".into(), true)));
        for kind in node.taints.iter().filter_map(|taint| cluster.known_taint(taint)?.condition.as_ref()) {
            if kinds.iter().all(|(known, _)| known != kind) {
                kinds.push((kind.clone(), false));
            }
        }
        for (kind, is_bad) in kinds {
            let condition = node.condition(&kind);
            let since = node.condition_since(condition);
            let is_recent = |at: Option<Time>, span| at.is_some_and(|at| now - at < span);
            let starts_so = kind == "NetworkUnavailable"
                || kind == "Ready" && condition.is_none_or(|own| own.status == Status::False);
            let stage = match is_bad {
                false if is_recent(since, MIRRORING) || !node.is_ready() => continue,
                false => Stage::TaintLags,
                true if !is_recent(since, SETTLING) => Stage::Faulty,
                true if starts_so && some_node_is_ready && is_recent(node.joined(), SETTLING) => Stage::Joining,
                true if node.deleted.is_some() || cluster.leaving_taint(node).is_some() => Stage::Leaving,
                true => Stage::Faulty,
            };
            let key = (kind.clone(), stage, condition.map(|own| (&own.status, &own.reason, gist(&own.message))));
            groups.entry(key).or_default().push(Reading { node, kind, condition, since });
        }
    }
    let all: Vec<_> = cluster.nodes.values().map(AsRef::as_ref).collect();
    let (everyone, agents) = (LazyCell::new(|| TraitCounts::of(&all)), Agents::new(cluster));
    let findings = groups.into_iter().map(|((kind, stage, said), readings)| {
        let nodes: Vec<_> = readings.iter().map(|reading| reading.node).collect();
        let own = TraitCounts::of(&nodes);
        let in_common = if nodes.len() > 1 { own.set_apart_within(&everyone) } else { vec![] };
        let facts = Unhealthy {
            is_every_node: nodes.len() == cluster.nodes.len(),
            in_common,
            ..readings[0].facts(cluster, &agents, stage)
        };
        let severity = match stage {
            Stage::Joining | Stage::Leaving => Severity::Info,
            _ if kind == "Ready" || facts.taint.is_some() => Severity::Error,
            _ => Severity::Warning,
        };
        let about = format!(
            "{kind} {stage} {}",
            said.map(|(status, reason, gist)| format!("{status} {reason} {gist}")).unwrap_or_default()
        );
        let agent = if let Some(Network::Agent(agent)) = &facts.network { agent.pod().cloned() } else { None };
        Finding {
            nodes: names(&nodes),
            pods: agent.into_iter().collect(),
            since: readings.iter().filter_map(|reading| reading.since).min().map(|at| Since { at, estimate: false }),
            about: About::Name(about.into()),
            ..Finding::new(
                severity,
                if kind == "Ready" { Facts::NotReady(facts.into()) } else { Facts::BadCondition(facts.into()) },
            )
        }
    });
    findings.collect()
}

/// An enforcing rule that reads the condition has findings of its own.
fn is_left_to_a_rule(cluster: &Cluster, node: &Node, condition: &Condition) -> bool {
    let reads_it = |rule: &&Arc<Rule>| rule.spec.conditions.iter().any(|need| need.kind == condition.kind);
    cluster.rules.values().filter(reads_it).any(|rule| rule.is_enforcing() && rule.holds(node))
}

/// Messages that differ only in their numbers, or in their ends, are about the same thing.
fn gist(message: &str) -> String {
    message.chars().filter(|letter| letter.is_alphabetic()).take(40).collect()
}

impl Reading<'_> {
    fn facts(&self, cluster: &Cluster, agents: &Agents, stage: Stage) -> Unhealthy {
        let Self { node, kind, condition, .. } = self;
        let message = condition.map_or("", |own| clip(&own.message, 600));
        let follows_it =
            |taint: &&Taint| cluster.known_taint(taint).is_some_and(|known| known.condition.as_ref() == Some(kind));
        let lower = message.to_lowercase();
        let is_about_network =
            *kind == "NetworkUnavailable" || *kind == "Ready" && (lower.contains("cni") || lower.contains("network"));
        let network = if is_about_network && stage != Stage::TaintLags {
            let sets: Vec<_> = agents.with_role(AgentRole::Network).collect();
            let state = agents.worst_of(&sets, node).map(Network::Agent);
            state.or(cluster.feed(Kind::DaemonSets).listed.then_some(Network::NoAgent))
        } else {
            None
        };
        Unhealthy {
            node: node.name.clone(),
            condition: kind.clone(),
            status: condition.map(|own| own.status.clone()),
            reason: condition.map(|own| own.reason.clone()).unwrap_or_default(),
            message: message.into(),
            stage,
            taint: node.taints.iter().find(follows_it).cloned(),
            network,
            is_every_node: false,
            in_common: vec![],
        }
    }
}
