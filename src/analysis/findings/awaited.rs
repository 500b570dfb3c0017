//! A rule whose taint keeps out the very agent that its condition is about, whoever reports that condition.

use super::{
    deadlock::{Deadlock, DeadlockState, LockedOutBy},
    names,
};
use crate::{
    analysis::{
        About, Facts, Finding, FoundBy, Remedy,
        agents::{Agents, KeptOff, telling_words},
        reporters::{Reporter, Reporters},
    },
    gate::{checks, held_since},
    model::{AgentRole, Cluster, DaemonSet, Effect, Kind, Node, Policy, RequiredCondition, Rule, Severity, Time},
};

/// The DaemonSets that belong on a node which the rule selects, and that its taint would keep off that node if it
/// were new.
pub fn kept_off_by<'a>(cluster: &'a Cluster, rule: &Rule, selected: &[&Node]) -> Vec<&'a DaemonSet> {
    let sets =
        cluster.tables.daemon_sets.values().map(AsRef::as_ref).filter(|set| set.shape.is_barred_by(&rule.spec.taint));
    sets.filter(|set| selected.iter().any(|node| belongs_on(cluster, set, node))).collect()
}

/// Gates and Kubernetes' own taints come and go.
fn belongs_on(cluster: &Cluster, set: &DaemonSet, node: &Node) -> bool {
    let is_passing = |taint| cluster.is_gate(taint) || cluster.is_health_taint(taint);
    set.shape.admits(node) && node.taints.iter().all(|taint| !set.shape.is_barred_by(taint) || is_passing(taint))
}

pub(super) fn check(cluster: &Cluster, rule: &Rule, now: Time) -> Vec<Finding> {
    let has_another_way = rule.spec.condition_policy == Some(Policy::AnyOf) && rule.spec.conditions.len() > 1;
    if has_another_way || !cluster.tables.daemon_sets.values().any(|set| set.shape.is_barred_by(&rule.spec.taint)) {
        return vec![];
    }
    let selected: Vec<_> = cluster.selected_by(rule).collect();
    let agents = Agents::new(cluster);
    let findings = kept_off_by(cluster, rule, &selected).into_iter().filter_map(|set| {
        let reports =
            |need| Reporters::of(cluster, rule, need).all().iter().any(|reporter| reporter.set.key == set.key);
        if rule.spec.conditions.iter().any(reports) {
            return None;
        }
        // A condition that passes while it is absent waits for nothing.
        let need = rule.spec.conditions.iter().find(|need| !need.met_by(None) && is_about(cluster, need, set))?;
        let nodes: Vec<_> = selected.iter().copied().filter(|node| belongs_on(cluster, set, node)).collect();
        let is_caught = |node: &&Node| {
            rule.holds(node)
                && checks(rule, node, now).any(|check| check.need == need && !check.met)
                && (cluster.knows_pods_on(&node.name, &set.key.namespace) || !cluster.feed(Kind::Pods).is_withheld())
                && !agents.pods_for(node).any(|pod| set.owns(pod) && pod.node.is_some())
        };
        let caught: Vec<_> = nodes.iter().copied().filter(is_caught).collect();
        let kept_off = KeptOff::of(cluster, set, [&rule.spec.taint])?;
        let facts = Deadlock {
            condition: need.clone(),
            reporter: Reporter { set, found_by: FoundBy::Name }.summary(),
            state: if caught.is_empty() { DeadlockState::Latent } else { DeadlockState::Deadlocked },
            locked_out_by: LockedOutBy::OwnRule,
            taints: kept_off.taints.clone(),
            evicts: rule.spec.taint.effect == Effect::NoExecute,
        };
        Some(Finding {
            rule: Some(rule.name.clone()),
            nodes: names(if caught.is_empty() { &nodes } else { &caught }),
            about: About::Reporter { daemon_set: set.key.clone(), by_selector: false, dry_run: None },
            since: caught.iter().filter_map(|node| held_since(rule, node, now)).min(),
            remedy: Some(Remedy::tolerate(&kept_off, [])),
            ..Finding::new(if facts.is_certain() { Severity::Error } else { Severity::Warning }, Facts::Deadlock(facts))
        })
    });
    findings.collect()
}

/// Nothing in the API says so. The condition must name the DaemonSet, or else what only it provides.
fn is_about(cluster: &Cluster, need: &RequiredCondition, set: &DaemonSet) -> bool {
    let (said, own) = (telling_words(&need.kind), telling_words(&set.key.name));
    let mentions = |words: &[&str]| words.iter().any(|word| need.kind.to_lowercase().contains(word));
    let is_the_only = |role| Agents::new(cluster).with_role(role).count() == 1;
    match cluster.role_of(set) {
        Some(AgentRole::Devices | AgentRole::Discovery) => {
            mentions(&["gpu", "nvidia", "device", "accelerat", "neuron"])
        }
        Some(_) if !said.is_disjoint(&own) => true,
        Some(role @ AgentRole::Network) => mentions(&["cni", "network"]) && is_the_only(role),
        Some(role @ AgentRole::Storage) => mentions(&["csi", "storage"]) && is_the_only(role),
        None => !own.is_empty() && own.is_subset(&said),
    }
}
