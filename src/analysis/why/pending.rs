//! The pods that wait for a node, by workload.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;

use super::{Fit, PendingCause, Reason};
use crate::{
    analysis::placement::{Fleet, Placing, Slots},
    model::{Cluster, Pod, Str, Time, Workload},
};

/// Pods of one workload that fit the same nodes.
#[derive(Clone, Debug)]
pub struct PendingPods {
    pub pods: Vec<Arc<Pod>>,
    pub cause: Arc<PendingCause>,
    /// The nodes that they wait to see released or ready, in order. Empty unless readiness is the cause.
    pub awaited: Arc<[Str]>,
}

#[derive(Clone, Debug)]
pub struct PendingWorkload {
    pub workload: Workload,
    /// Never empty. Those that readiness keeps waiting come first.
    pub groups: Vec<PendingPods>,
    /// All of its live pods.
    pub total: usize,
}

impl PendingPods {
    /// When the oldest was created.
    pub fn since(&self, now: Time) -> Option<Time> {
        self.pods.iter().filter_map(|pod| pod.created).min().map(|created| created.min(now))
    }
}

impl PendingWorkload {
    pub fn since(&self, now: Time) -> Option<Time> {
        self.groups.iter().filter_map(|group| group.since(now)).min()
    }

    pub fn is_by_readiness(&self) -> bool {
        self.groups[0].cause.is_by_readiness()
    }
}

/// Those that readiness keeps waiting come first, and then those that have waited longest.
pub fn pending_workloads(cluster: &Cluster, now: Time) -> Vec<PendingWorkload> {
    let incoming: Vec<_> = cluster.pods.unscheduled().map(Arc::as_ref).collect();
    if incoming.is_empty() {
        return vec![];
    }
    let mut waiting = BTreeMap::<Workload, Vec<&Arc<Pod>>>::new();
    for pod in cluster.pods.unscheduled() {
        waiting.entry(pod.workload()).or_default().push(pod);
    }
    let mut fleet = Fleet::new(cluster, Slots::of(cluster), Placing::ThePod, &incoming);
    let mut verdicts = HashMap::default();
    let mut workloads = Vec::new();
    for (workload, pods) in waiting {
        let total = cluster.pods.replicas(pods[0]);
        let (mut groups, mut group_of) = (Vec::<PendingPods>::new(), HashMap::default());
        for pod in pods {
            let needs = fleet.needs(pod);
            let verdict = verdicts.entry(needs.class()).or_insert_with(|| judge(Fit::among(&fleet, &needs), pod));
            let at = *group_of.entry(Arc::as_ptr(&verdict.cause)).or_insert_with(|| {
                groups.push(verdict.clone());
                groups.len() - 1
            });
            groups[at].pods.push(pod.clone());
        }
        groups.sort_by_key(|group| !group.cause.is_by_readiness());
        workloads.push(PendingWorkload { workload, groups, total });
    }
    workloads.sort_by_cached_key(|pending| (!pending.is_by_readiness(), pending.since(now).unwrap_or(now)));
    workloads
}

fn judge(fit: Fit, pod: &Pod) -> PendingPods {
    // Where we cannot tell whether it fits elsewhere, the scheduler has.
    let awaits = fit.cause.is_by_readiness() || fit.cause.is_in_doubt() && pod.scheduler_message().is_some();
    let awaited = if awaits { fit.nodes(Reason::is_readiness) } else { vec![] };
    PendingPods {
        pods: vec![],
        awaited: awaited.iter().map(|node| node.name.clone()).collect(),
        cause: fit.cause.into(),
    }
}
