//! The pods that wait for a node, by workload.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;

use super::tally::{Reason, Tally};
use crate::{
    analysis::placement::{Fleet, Slot},
    model::{Cluster, Pod, Time, Unmodelled, Workload, some_of},
};

#[derive(Clone, Debug)]
pub struct PendingWorkload {
    pub workload: Workload,
    /// Those that wait for a node. The first is the one that `cause` is about.
    pub pods: Vec<Arc<Pod>>,
    /// All of its live pods.
    pub total: usize,
    /// When the oldest of `pods` was created.
    pub since: Option<Time>,
    pub by_readiness: bool,
    pub cause: String,
}

/// Those that readiness keeps waiting come first, and then those that have waited longest.
pub fn pending_workloads(cluster: &Cluster, now: Time) -> Vec<PendingWorkload> {
    if cluster.pods.unscheduled().len() == 0 {
        return vec![];
    }
    let mut waiting = BTreeMap::<Workload, Vec<&Arc<Pod>>>::new();
    cluster.pods.unscheduled().for_each(|pod| waiting.entry(pod.workload()).or_default().push(pod));
    let mut fleet = Fleet::new(&cluster.pods, Slot::all(cluster), cluster.pods.unscheduled().map(Arc::as_ref));
    let mut verdicts = HashMap::default();
    let workloads = waiting.iter().map(|(workload, pods)| {
        let mut told = None;
        for (i, pod) in pods.iter().enumerate() {
            let verdict: &(bool, String) = verdicts.entry(fleet.class(pod)).or_insert_with(|| judge(&mut fleet, pod));
            if i == 0 || verdict.0 {
                told = Some((i, verdict.clone()));
            }
            if verdict.0 {
                break;
            }
        }
        let (first, (by_readiness, cause)) = told.unwrap_or_default();
        let mut pods: Vec<_> = pods.iter().copied().cloned().collect();
        pods[..=first].rotate_right(1);
        PendingWorkload {
            workload: workload.clone(),
            total: cluster.pods.replicas(&pods[0]),
            since: pods.iter().filter_map(|pod| pod.created).min().map(|created| created.min(now)),
            pods,
            by_readiness,
            cause,
        }
    });
    let mut workloads: Vec<_> = workloads.collect();
    workloads.sort_by_key(|pending| (Reverse(pending.by_readiness), pending.since.unwrap_or(now)));
    workloads
}

fn judge<'a>(fleet: &mut Fleet<'a>, pod: &'a Pod) -> (bool, String) {
    let (tally, doubts) = (Tally::of(pod, &fleet.judge(pod)), fleet.doubts(pod));
    let mut cause = tally.line(pod, &doubts);
    let by_readiness = tally.is_by_readiness() && !doubts.contains(&Unmodelled::Gates);
    if by_readiness {
        let mut keys = BTreeSet::new();
        for taint in tally.nodes(Reason::Held).iter().flat_map(|node| &node.taints) {
            keys.extend(pod.shape.is_barred_by(taint).then_some(&taint.key));
        }
        cause += &format!("; held by {}", some_of(keys, 2));
    }
    (by_readiness, cause)
}
