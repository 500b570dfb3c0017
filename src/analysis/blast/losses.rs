//! What evictions break beyond the pods themselves: Jobs, budgets, whole workloads, and the agents that pods need.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{Eviction, Replacement, pods::Cohort};
use crate::{
    analysis::placement::SelectorIndex,
    model::{AgentRole, Cluster, Key, OnEviction, Pod, Unmodelled, Workload, clip},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Breach {
    pub budget: Key,
    /// The healthy pods that it asks for, and that would be left.
    pub needs: usize,
    pub left: usize,
    /// Those under it that lose a pod.
    pub workloads: Vec<Workload>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedJob {
    pub job: Workload,
    pub cause: OnEviction,
    /// Its pods that are not evicted, and that its controller then deletes.
    pub also_stopped: Vec<Key>,
}

/// A network or storage agent that goes from nodes where pods need it, if only to shut down.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EvictedAgent {
    pub daemon_set: Key,
    pub role: AgentRole,
    pub nodes: usize,
    pub users: usize,
}

/// What becomes of the pods of each Job that loses some, where that is not simply a replacement.
pub(super) fn judge_jobs(cluster: &Cluster, cohorts: &[Cohort]) -> (HashMap<Key, Replacement>, Vec<FailedJob>) {
    let mut evicted = BTreeMap::<&Workload, u32>::new();
    for cohort in cohorts.iter().filter(|cohort| cohort.evicted > 0) {
        if let Some(job) = cohort.pod.owner.as_deref().filter(|owner| owner.kind == "Job") {
            *evicted.entry(job).or_default() += cohort.evicted as u32;
        }
    }
    let (mut outcomes, mut failed) = (HashMap::default(), Vec::new());
    for (job, evicted) in evicted {
        let cause = cluster.tables.jobs.get(&job.key).map_or(OnEviction::Unknown, |job| job.on_eviction);
        match cause {
            OnEviction::Replace => {}
            OnEviction::Count { failed, backoff_limit } if failed.saturating_add(evicted) <= backoff_limit => {}
            OnEviction::Unknown => _ = outcomes.insert(job.key.clone(), Replacement::Unknown(Unmodelled::Job)),
            OnEviction::Count { .. } | OnEviction::FailJob | OnEviction::FailIndex => {
                outcomes.insert(job.key.clone(), Replacement::JobFails);
                failed.push(FailedJob { job: job.clone(), cause, also_stopped: vec![] });
            }
        }
    }
    (outcomes, failed)
}

/// A Job that fails takes its other pods with it.
pub(super) fn stop_other_pods(cluster: &Cluster, jobs: &mut [FailedJob], evicted: &[Eviction]) {
    let gone = evicted.iter().filter(|eviction| eviction.replacement == Replacement::JobFails);
    let gone: HashSet<_> = gone.map(|eviction| &eviction.pod.key).collect();
    for FailedJob { job, also_stopped, .. } in jobs.iter_mut().filter(|job| job.cause != OnEviction::FailIndex) {
        // A pod's name starts with its Job's, cut to leave room for a suffix.
        let prefix = clip(&job.key.name, 40);
        let own = cluster.pods.named(&job.key.namespace, prefix).filter(|pod| pod.owner.as_deref() == Some(job));
        *also_stopped =
            own.filter(|pod| pod.is_live() && !gone.contains(&pod.key)).map(|pod| pod.key.clone()).collect();
    }
}

/// How many Ready pods each workload that loses some has now, and which of them are left with none.
pub(super) fn ready_and_emptied(cohorts: &[Cohort], failed: &[FailedJob]) -> (HashMap<Workload, usize>, Vec<Workload>) {
    #[derive(Default)]
    struct Pods {
        ready: usize,
        evicted: usize,
        evicted_ready: usize,
        scheduled: usize,
    }
    let mut by_owner = HashMap::<&Workload, Pods>::default();
    for cohort in cohorts {
        if let Some(owner) = &cohort.pod.owner {
            let pods = by_owner.entry(owner).or_default();
            pods.ready += cohort.ready;
            pods.evicted += cohort.evicted;
            pods.evicted_ready += cohort.evicted_ready;
            pods.scheduled += cohort.scheduled;
        }
    }
    by_owner.retain(|_, pods| pods.evicted > 0);
    let is_emptied = |pods: &Pods| pods.evicted == pods.scheduled || pods.ready > 0 && pods.evicted_ready == pods.ready;
    let emptied = by_owner.iter().filter(|(_, pods)| is_emptied(pods)).map(|(workload, _)| *workload);
    let stopped = failed.iter().filter(|failed| failed.cause != OnEviction::FailIndex).map(|failed| &failed.job);
    let mut emptied: Vec<_> = emptied.chain(stopped).cloned().collect();
    emptied.sort();
    emptied.dedup();
    (by_owner.into_iter().map(|(workload, pods)| (workload.clone(), pods.ready)).collect(), emptied)
}

/// A NoExecute taint does not ask budgets, so they are breached rather than obeyed.
pub(super) fn breaches(cluster: &Cluster, cohorts: &[Cohort]) -> Vec<Breach> {
    #[derive(Clone, Default)]
    struct Covered {
        pods: usize,
        ready_left: usize,
        losing: Vec<Workload>,
    }
    let budgets = cluster.tables.budgets.values().filter_map(|budget| Some((budget, budget.spec.selector.as_ref()?)));
    let budgets: Vec<_> = budgets.collect();
    if budgets.is_empty() {
        return vec![];
    }
    let mut index = SelectorIndex::default();
    for (id, (budget, selector)) in budgets.iter().enumerate() {
        index.insert(Some(&budget.key.namespace), selector, id);
    }
    let mut covered = vec![Covered::default(); budgets.len()];
    for cohort in cohorts {
        let Pod { key, labels, .. } = cohort.pod;
        for id in index.candidates(&key.namespace, labels).filter(|id| budgets[*id].1.matches(labels)) {
            covered[id].pods += cohort.pods;
            covered[id].ready_left += cohort.ready - cohort.evicted_ready;
            covered[id].losing.extend((cohort.evicted > 0).then(|| cohort.pod.workload()));
        }
    }
    let breaches =
        budgets.iter().zip(covered).filter_map(|((budget, _), Covered { pods, ready_left: left, mut losing })| {
            let needs = budget.needs(pods);
            losing.sort();
            losing.dedup();
            (!losing.is_empty() && left < needs).then(|| Breach {
                budget: budget.key.clone(),
                needs,
                left,
                workloads: losing,
            })
        });
    breaches.collect()
}

/// `evicted` is by node.
pub(super) fn evicted_agents<'a>(cluster: &Cluster, evicted: impl Iterator<Item = &'a Eviction>) -> Vec<EvictedAgent> {
    let (mut agents, mut roles) = (BTreeMap::<&Key, EvictedAgent>::new(), HashMap::default());
    for Eviction { pod, .. } in evicted.filter(|eviction| eviction.replacement == Replacement::NodeBound) {
        let (Some(owner), Some(node)) = (&pod.owner, &pod.node) else { continue };
        let role = *roles.entry(&owner.key).or_insert_with(|| cluster.knowledge.role(&owner.key, &pod.labels));
        let Some(role @ (AgentRole::Network | AgentRole::Storage)) = role else { continue };
        let needs_it = |other: &Pod| match role {
            AgentRole::Storage => other.claims.iter().any(|claim| claim.volume().is_some()),
            _ => !other.shape.host_network,
        };
        let neighbours = cluster.pods.on_node(node).iter();
        let users = neighbours.filter(|other| other.is_live() && !other.is_of_daemon_set() && needs_it(other)).count();
        if users > 0 {
            let agent = agents.entry(&owner.key).or_insert(EvictedAgent {
                daemon_set: owner.key.clone(),
                role,
                nodes: 0,
                users: 0,
            });
            agent.nodes += 1;
            agent.users += users;
        }
    }
    agents.into_values().collect()
}
