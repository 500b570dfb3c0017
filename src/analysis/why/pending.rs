//! The pods that wait for a node, by workload.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;

use super::{Fit, PendingCause};
use crate::{
    analysis::placement::{Fleet, Slot},
    model::{Cluster, Pod, Str, Time, Workload},
};

#[derive(Clone, Debug)]
pub struct PendingWorkload<'a> {
    pub workload: Workload,
    /// Those that wait for a node. The first is the one that `cause` is about.
    pub pods: Vec<Arc<Pod>>,
    /// All of its live pods.
    pub total: usize,
    /// When the oldest of `pods` was created.
    pub since: Option<Time>,
    pub cause: PendingCause<'a>,
    /// The keys of the taints that keep it waiting. Empty unless readiness is the cause.
    pub readiness_keys: BTreeSet<&'a Str>,
}

/// Those that readiness keeps waiting come first, and then those that have waited longest.
pub fn pending_workloads(cluster: &Cluster, now: Time) -> Vec<PendingWorkload<'_>> {
    if cluster.pods.unscheduled().len() == 0 {
        return vec![];
    }
    let mut waiting = BTreeMap::<Workload, Vec<&Arc<Pod>>>::new();
    for pod in cluster.pods.unscheduled() {
        waiting.entry(pod.workload()).or_default().push(pod);
    }
    let mut fleet = Fleet::new(&cluster.pods, Slot::all(cluster), cluster.pods.unscheduled().map(Arc::as_ref));
    let mut verdicts = HashMap::default();
    let mut workloads = Vec::new();
    for (workload, pods) in waiting {
        // The first pod speaks for the workload, unless readiness keeps another waiting.
        let mut first = 0;
        for (i, pod) in pods.iter().enumerate() {
            let (_, keys) = verdicts.entry(fleet.class(pod)).or_insert_with(|| judge(&mut fleet, pod));
            if !keys.is_empty() {
                first = i;
                break;
            }
        }
        let (cause, readiness_keys) = verdicts[&fleet.class(pods[first])].clone();
        let mut pods: Vec<_> = pods.into_iter().cloned().collect();
        pods[..=first].rotate_right(1);
        let total = cluster.pods.replicas(&pods[0]);
        let since = pods.iter().filter_map(|pod| pod.created).min().map(|created| created.min(now));
        workloads.push(PendingWorkload { workload, pods, total, since, cause, readiness_keys });
    }
    workloads.sort_by_key(|pending| (pending.readiness_keys.is_empty(), pending.since.unwrap_or(now)));
    workloads
}

fn judge<'a>(fleet: &mut Fleet<'a>, pod: &'a Pod) -> (PendingCause<'a>, BTreeSet<&'a Str>) {
    let fit = Fit::among(fleet, pod);
    (fit.cause(), if fit.is_by_readiness() { fit.readiness_keys(pod) } else { BTreeSet::new() })
}
