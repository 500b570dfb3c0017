//! What keeps a pod Pending, in a line.

use std::sync::Arc;

use crate::{
    analysis::why::{PendingCause, PendingWorkload, Reason, pending_workloads},
    model::{Cluster, Pod, Time, Workload, count, some_of},
};

/// A [`PendingWorkload`] with its cause in words.
#[derive(Clone, Debug)]
pub struct PendingReport {
    pub workload: Workload,
    pub pods: Vec<Arc<Pod>>,
    pub total: usize,
    pub since: Option<Time>,
    pub by_readiness: bool,
    pub cause: String,
}

pub fn pending_reports(cluster: &Cluster, now: Time) -> Vec<PendingReport> {
    let report = |PendingWorkload { workload, pods, total, since, cause, readiness_keys }| {
        let mut cause = cause_line(&pods[0], &cause);
        let by_readiness = !readiness_keys.is_empty();
        if by_readiness {
            cause += &format!("; held by {}", some_of(readiness_keys, 2));
        }
        PendingReport { workload, pods, total, since, by_readiness, cause }
    };
    pending_workloads(cluster, now).into_iter().map(report).collect()
}

/// "of its 6 nodes, 4 are held and 2 lack cpu".
pub(super) fn cause_line(pod: &Pod, cause: &PendingCause) -> String {
    match cause {
        PendingCause::SchedulingGates => "it has scheduling gates, so the scheduler has not looked at it".into(),
        PendingCause::NoEligibleNode => {
            format!("no node matches {}", constraints(pod).unwrap_or("it: there are none".into()))
        }
        PendingCause::Fits { nodes, unmodelled } if unmodelled.is_empty() => {
            format!("it fits {}; the scheduler has yet to place it", count(*nodes, "node"))
        }
        PendingCause::Fits { nodes, unmodelled } => {
            format!(
                "it fits {}; the cause may be what is not modelled: {}",
                count(*nodes, "node"),
                some_of(unmodelled, 9)
            )
        }
        PendingCause::RuledOut(groups) => {
            let eligible = count(groups.iter().map(|(_, nodes)| nodes).sum(), "node");
            format!("of its {eligible}, {}", some_of(groups.iter().map(|&(reason, nodes)| phrase(reason, nodes)), 4))
        }
    }
}

pub(super) fn phrase(reason: Reason, nodes: usize) -> String {
    let (is, s) = if nodes == 1 { ("is", "s") } else { ("are", "") };
    match reason {
        Reason::Fits => format!("{nodes} fit{s}"),
        Reason::Held => format!("{nodes} {is} held"),
        Reason::Cordoned => format!("{nodes} {is} cordoned"),
        Reason::Tainted(taint) => format!("{nodes} {is} tainted {}:{}", taint.key, taint.effect),
        Reason::Short(resource) if *resource == "pods" => format!("{nodes} {is} at the limit of pods"),
        Reason::Short(resource) => format!("{nodes} {is} short of {resource}"),
        Reason::PodAffinity => format!("{nodes} fail{s} its pod affinity"),
        Reason::PodAntiAffinity => format!("{nodes} {is} ruled out by pod anti-affinity"),
    }
}

/// Its nodeSelector and required node affinity in words, if it has any.
pub(super) fn constraints(pod: &Pod) -> Option<String> {
    let shape = &pod.shape;
    let labels: Vec<_> = shape.node_selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let selector = labels.first().map(|_| format!("its nodeSelector {}", labels.join(",")));
    let affinity = shape.required.as_ref().map(|terms| {
        let terms: Vec<_> = terms.iter().map(ToString::to_string).collect();
        format!("its node affinity {}", if terms.is_empty() { "with no terms".into() } else { terms.join(" or ") })
    });
    let pin = pod.pinned_to.as_ref().map(|name| format!("the name {name}"));
    let parts: Vec<_> = [selector, affinity, pin].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(" and "))
}
