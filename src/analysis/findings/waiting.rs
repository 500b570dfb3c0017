//! Who waits because of each finding, and the pods that have waited for minutes with no finding to blame.

use std::{collections::BTreeSet, sync::Arc};

use chrono::TimeDelta;
use foldhash::HashMap;
use serde::Serialize;

use crate::{
    analysis::{
        About, Facts, Finding, Waiting,
        placement::Blocker,
        why::{PendingCause, PendingPods, Reason, pending_workloads},
    },
    model::{AgentRole, Cluster, Key, Pod, Severity, Since, Str, Taint, Time, Workload},
};

const NOTABLE: TimeDelta = TimeDelta::minutes(2);
/// New nodes take about this long to come and to start.
const SCALING_UP: TimeDelta = TimeDelta::minutes(5);
/// Further workloads share one finding.
const MOST_FINDINGS: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
    pub workload: Workload,
    /// The first of its pods that wait.
    pub pod: Key,
    pub cause: Arc<PendingCause>,
    pub scheduler_message: Option<Str>,
    /// How many more workloads the finding stands for.
    pub other_workloads: usize,
}

/// Fills in `waiting`, and adds the findings of kind `pending`.
pub(super) fn attribute(cluster: &Cluster, found: &mut Vec<Finding>, now: Time) {
    let workloads = pending_workloads(cluster, now);
    if workloads.is_empty() {
        return;
    }
    let mut on_node = HashMap::<Str, Vec<usize>>::default();
    for (index, finding) in found.iter().enumerate().filter(|(_, finding)| closes_its_nodes(finding)) {
        for node in &finding.nodes {
            on_node.entry(node.clone()).or_default().push(index);
        }
    }
    let (mut causes_of, mut unexplained) = (HashMap::default(), Vec::new());
    for pending in &workloads {
        let mut left: Vec<&PendingPods> = Vec::new();
        for group in &pending.groups {
            let causes = causes_of.entry(Arc::as_ptr(&group.cause)).or_insert_with(|| {
                let on_awaited = group.awaited.iter().filter_map(|node| on_node.get(node)).flatten().copied();
                let of_devices = (0..found.len()).filter(|index| costs_devices(cluster, &found[*index], group));
                let mut causes: BTreeSet<_> = on_awaited.collect();
                causes.retain(|index| {
                    found[*index].about.taint().is_none_or(|taint| bars(cluster, &found[*index], taint, &group.pods[0]))
                });
                causes.extend(of_devices);
                causes
            });
            for &index in causes.iter() {
                add(&mut found[index].waiting, &pending.workload, group);
            }
            let is_explained = causes.iter().any(|index| found[*index].severity > Severity::Info);
            if !is_explained && group.since(now).is_some_and(|since| now - since >= NOTABLE) {
                left.push(group);
            }
        }
        unexplained.extend(pending_finding(cluster, &pending.workload, &left, now));
    }
    unexplained.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    let others = unexplained.split_off(unexplained.len().min(MOST_FINDINGS));
    if let Some(Finding { facts: Facts::Pending(facts), waiting, .. }) = unexplained.last_mut() {
        facts.other_workloads = others.len();
        waiting.extend(others.into_iter().flat_map(|other| other.waiting));
    }
    found.extend(unexplained);
}

fn closes_its_nodes(finding: &Finding) -> bool {
    match &finding.facts {
        Facts::StartupTaint(_) | Facts::NotReady(_) | Facts::Stuck(_) | Facts::Failing(_) => true,
        Facts::OrphanTaint { .. }
        | Facts::NotEnforced(_)
        | Facts::WriteFailed { .. }
        | Facts::ContestedTaint { .. } => true,
        Facts::BadCondition(unhealthy) => unhealthy.taint.is_some(),
        Facts::Deadlock(_) | Facts::UnreportedCondition(_) => finding.since.is_some(),
        _ => false,
    }
}

/// A toleration may be for one value, which the identity of a finding leaves out.
fn bars(cluster: &Cluster, finding: &Finding, taint: &Taint, pod: &Pod) -> bool {
    let own = finding.nodes.first().and_then(|name| cluster.nodes.get(name)?.taint(taint));
    let has_symptoms = matches!(&finding.facts, Facts::StartupTaint(gate) if !gate.symptoms.is_empty());
    has_symptoms || pod.shape.is_barred_by(own.unwrap_or(taint))
}

/// Whether the pods wait for a device that the finding's nodes would offer.
fn costs_devices(cluster: &Cluster, finding: &Finding, group: &PendingPods) -> bool {
    let role = match &finding.facts {
        Facts::FailingAgent(agent) => Some(agent.role),
        Facts::KeptOff(locked_out) => locked_out.role,
        _ => None,
    };
    let pod = &group.pods[0];
    let is_for_a_device =
        |(reason, _): &(Reason, usize)| matches!(reason, Reason::Short { resource } if resource.contains('/'));
    matches!(role, Some(AgentRole::Devices | AgentRole::Discovery))
        && group.cause.fitting() == 0
        && group.cause.reasons.iter().any(is_for_a_device)
        && (finding.nodes.iter().filter_map(|name| cluster.nodes.get(name)))
            .any(|node| pod.admits(node) && !node.taints.iter().any(|taint| pod.shape.is_barred_by(taint)))
}

fn add(waiting: &mut Vec<Waiting>, workload: &Workload, group: &PendingPods) {
    let pods = group.pods.iter().map(|pod| pod.key.clone());
    match waiting.last_mut().filter(|last| last.workload == *workload) {
        Some(last) => last.pods.extend(pods),
        None => waiting.push(Waiting { workload: workload.clone(), pods: pods.collect() }),
    }
}

fn pending_finding(cluster: &Cluster, workload: &Workload, groups: &[&PendingPods], now: Time) -> Option<Finding> {
    let first = groups.first()?;
    let (pod, since) = (&first.pods[0], groups.iter().filter_map(|group| group.since(now)).min()?);
    let is_queued = matches!(first.cause.blocker, Some(Blocker::SchedulingGates { .. }));
    let awaits_new_nodes = first.cause.is_by_readiness() && now - since < SCALING_UP;
    let facts = Pending {
        workload: workload.clone(),
        pod: pod.key.clone(),
        cause: first.cause.clone(),
        scheduler_message: pod.scheduler_message().cloned(),
        other_workloads: 0,
    };
    let severity = if is_queued || awaits_new_nodes { Severity::Info } else { Severity::Warning };
    let mut finding = Finding::new(severity, Facts::Pending(facts)).about(About::Workload(workload.clone()));
    // A network's operator that runs nowhere is the cause of whatever else is wrong with the nodes.
    let mut networks = cluster.knowledge.taints().filter(|known| known.network);
    if severity == Severity::Warning
        && cluster.pods.replicas(pod) == groups.iter().map(|group| group.pods.len()).sum::<usize>()
        && networks.any(|known| known.remover.include(&workload.key, &pod.labels))
    {
        finding.severity = Severity::Error;
        finding.nodes.extend(first.cause.smallest_change.iter().map(|change| change.node.clone()));
    }
    finding.since = Some(Since { at: since, estimate: false });
    for group in groups {
        add(&mut finding.waiting, workload, group);
    }
    Some(finding)
}
