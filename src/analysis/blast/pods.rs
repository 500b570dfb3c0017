//! The blast radius in pods: who is evicted, what that breaks, and where the replacements go.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::losses::{self, Breach, EvictedAgent, FailedJob};
use crate::{
    analysis::{
        placement::{Batch, Fleet, Hindrance, Placing, Slots},
        reporters::Reporters,
    },
    model::{Cluster, Fate, Key, Kind, NodePods, Pod, Rule, Str, Taint, Unmodelled, Workload, fate},
};

#[derive(Clone, Debug)]
pub struct PodImpact {
    /// By node, then by name. Finished and mirror pods are here too.
    pub evicted: Vec<Eviction>,
    /// Pods with a toleration whose operator we do not know.
    pub uncertain: Vec<Key>,
    /// Pods on the failing nodes that `nodegate/max-held` spares. Which nodes those are is chance.
    pub by_chance: Vec<Key>,
    /// `None` when budgets could not be read.
    pub breached_budgets: Option<Vec<Breach>>,
    /// Workloads that lose every pod that they have running.
    pub at_zero: Vec<Workload>,
    /// The rule's own reporters, where they lose a pod.
    pub reporters: Vec<Key>,
    pub failed_jobs: Vec<FailedJob>,
    pub agents: Vec<EvictedAgent>,
    /// How many Ready pods each workload that loses some has now.
    pub ready: Arc<HashMap<Workload, usize>>,
}

#[derive(Clone, Debug)]
pub struct Eviction {
    pub pod: Arc<Pod>,
    /// 0 is at once.
    pub after_seconds: u64,
    pub replacement: Replacement,
    /// For one that is stranded: why, and where its volume is.
    pub hindrance: Hindrance,
    pub volume_place: Option<Str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Replacement {
    Fits,
    /// It fits on no node. Among replicas, which ones are left over is chance.
    Stranded,
    Unknown(Unmodelled),
    /// Its Job counts it as a failure, and cannot afford that.
    JobFails,
    /// A bare pod: nothing makes another.
    Bare,
    /// A DaemonSet's pod belongs to its node.
    NodeBound,
    /// Only the object goes, as the pod had finished.
    Finished,
    /// Only the object goes, as the static pod runs on.
    Mirror,
}

impl PodImpact {
    pub(super) fn none() -> Self {
        Self {
            evicted: vec![],
            uncertain: vec![],
            by_chance: vec![],
            breached_budgets: Some(vec![]),
            at_zero: vec![],
            reporters: vec![],
            failed_jobs: vec![],
            agents: vec![],
            ready: Arc::default(),
        }
    }

    /// The evictions that stop something running.
    pub fn live(&self) -> impl Iterator<Item = &Eviction> + Clone {
        self.evicted
            .iter()
            .filter(|eviction| !matches!(eviction.replacement, Replacement::Finished | Replacement::Mirror))
    }

    /// The pods that may be evicted too, or instead.
    pub fn maybe(&self) -> impl Iterator<Item = &Key> {
        self.uncertain.iter().chain(&self.by_chance)
    }

    pub fn with(&self, replacement: Replacement) -> impl Iterator<Item = &Arc<Pod>> + Clone {
        self.evicted.iter().filter(move |eviction| eviction.replacement == replacement).map(|eviction| &eviction.pod)
    }

    /// The part that `rule` has in it by holding `nodes`, which are sorted.
    pub(super) fn caused_by(&self, cluster: &Cluster, rule: &Rule, nodes: &[Str]) -> Self {
        let fate_of = |pod: &Pod| {
            let is_held = pod.node.as_ref().is_some_and(|node| nodes.binary_search(node).is_ok());
            if is_held { fate(&pod.shape, &rule.spec.taint) } else { Fate::Stays }
        };
        let mut own = Self::none();
        own.evicted =
            self.evicted.iter().filter(|one| matches!(fate_of(&one.pod), Fate::Evicted(_))).cloned().collect();
        let is_uncertain = |key: &&Key| cluster.pods.get(key).is_some_and(|pod| fate_of(pod) == Fate::Unknown);
        own.uncertain = self.uncertain.iter().filter(is_uncertain).cloned().collect();
        let pods = || own.live().map(|eviction| &eviction.pod);
        let owners: HashSet<_> = pods().filter_map(|pod| pod.owner.as_deref()).collect();
        let at_zero = self.at_zero.iter().filter(|workload| owners.contains(workload)).cloned().collect();
        let bare: HashSet<_> = pods().filter(|pod| pod.owner.is_none()).map(|pod| pod.workload()).collect();
        let breaches_it =
            |breach: &&Breach| breach.workloads.iter().any(|one| owners.contains(one) || bare.contains(one));
        let breached_budgets =
            self.breached_budgets.as_ref().map(|all| all.iter().filter(breaches_it).cloned().collect());
        Self {
            at_zero,
            breached_budgets,
            failed_jobs: self.failed_jobs.iter().filter(|failed| owners.contains(&failed.job)).cloned().collect(),
            agents: losses::evicted_agents(cluster, own.live()),
            ready: self.ready.clone(),
            reporters: evicted_reporters(cluster, &[rule], pods().map(Arc::as_ref)),
            ..own
        }
    }

    pub(super) fn harms(&self) -> [usize; 9] {
        [
            self.live().count(),
            self.with(Replacement::Bare).count(),
            self.with(Replacement::Stranded).count(),
            self.maybe().count(),
            self.breached_budgets.as_ref().map_or(0, Vec::len),
            self.at_zero.len(),
            self.reporters.len(),
            self.failed_jobs.len(),
            self.agents.len(),
        ]
    }
}

/// Live pods with one owner, shape and set of labels. There are far fewer cohorts than pods.
pub(super) struct Cohort<'a> {
    pub pod: &'a Pod,
    /// Under each of the evicting rules.
    fates: Vec<Fate>,
    pub pods: usize,
    pub scheduled: usize,
    pub ready: usize,
    pub evicted: usize,
    pub evicted_ready: usize,
}

#[derive(Default)]
struct Cohorts<'a> {
    all: Vec<Cohort<'a>>,
    ids: HashMap<CohortKey, usize>,
}

/// The addresses of the owner, shape and labels, which are pooled, and of the pod itself if it is like no other.
type CohortKey = [usize; 4];

impl<'a> Cohorts<'a> {
    fn key(pod: &Pod) -> CohortKey {
        let owner = pod.owner.as_ref().map_or(0, |owner| Arc::as_ptr(owner).addr());
        let is_unique =
            pod.owner.is_none() || !pod.claims.is_empty() || pod.pinned_to.is_some() && !pod.is_of_daemon_set();
        let own = if is_unique { std::ptr::from_ref(pod).addr() } else { 0 };
        [owner, Arc::as_ptr(&pod.shape).addr(), Arc::as_ptr(&pod.labels).addr(), own]
    }

    fn enrol(&mut self, key: CohortKey, pod: &'a Pod, rules: &[&Rule]) -> usize {
        let id = *self.ids.entry(key).or_insert_with(|| {
            let fates = rules.iter().map(|rule| fate(&pod.shape, &rule.spec.taint)).collect();
            self.all.push(Cohort { pod, fates, pods: 0, scheduled: 0, ready: 0, evicted: 0, evicted_ready: 0 });
            self.all.len() - 1
        });
        let cohort = &mut self.all[id];
        cohort.pods += 1;
        cohort.scheduled += usize::from(pod.node.is_some());
        cohort.ready += usize::from(pod.ready);
        id
    }
}

/// The running pods that the taint would take off these nodes.
pub fn exposed(cluster: &Cluster, taint: &Taint, nodes: &[Str]) -> Vec<Key> {
    let pods = nodes.iter().flat_map(|node| cluster.pods.on_node(node)).filter(|pod| pod.is_live() && !pod.mirror);
    pods.filter(|pod| matches!(fate(&pod.shape, taint), Fate::Evicted(_) | Fate::Unknown))
        .map(|pod| pod.key.clone())
        .collect()
}

/// What takes pods off one node.
pub enum Hold {
    Taint {
        /// Its place among the evicting rules.
        rule: usize,
        /// The seconds until the node gets it.
        wait: u64,
    },
    /// The node itself goes.
    Loss,
}

/// `slots` already carry the taints of `holds`, which is by node.
pub fn impact<'a>(
    cluster: &'a Cluster,
    rules: &[&Rule],
    mut slots: Slots<'a>,
    holds: &HashMap<&Str, Vec<Hold>>,
) -> PodImpact {
    let mut impact = PodImpact::none();
    let mut cohorts = Cohorts::default();
    // For each eviction, its cohort.
    let mut members = Vec::new();
    for pod in cluster.pods.unscheduled() {
        cohorts.enrol(Cohorts::key(pod), pod, rules);
    }
    for slot in slots.iter_mut() {
        let holds = holds.get(&slot.node.name).map_or(&[][..], Vec::as_slice);
        let (tainted, mut staying) = (!holds.is_empty(), Vec::new());
        // A node's pods lie far apart in memory. In a loop this short, the processor fetches many of them at once.
        let pods = slot.node_pods.map_or(&[][..], NodePods::pods);
        let keys: Vec<_> = pods.iter().map(|pod| (pod.is_live() && !pod.mirror).then(|| Cohorts::key(pod))).collect();
        for (pod, key) in pods.iter().zip(keys) {
            let id = key.map(|key| cohorts.enrol(key, pod, rules));
            if !tainted || pod.terminating {
                continue;
            }
            let fates = holds.iter().map(|hold| {
                let &Hold::Taint { rule, wait } = hold else { return Fate::Evicted(0) };
                match id.map_or_else(|| fate(&pod.shape, &rules[rule].spec.taint), |id| cohorts.all[id].fates[rule]) {
                    Fate::Evicted(seconds) => Fate::Evicted(seconds.saturating_add(wait)),
                    other => other,
                }
            });
            let own = fates.min().unwrap_or(Fate::Stays);
            let Fate::Evicted(mut after_seconds) = own else {
                impact.uncertain.extend((own == Fate::Unknown).then(|| pod.key.clone()));
                staying.push(pod);
                continue;
            };
            for taint in slot.node.taints.iter().filter(|old| slot.taints.iter().any(|taint| taint.same_as(old))) {
                if let Fate::Evicted(sooner) = fate(&pod.shape, taint) {
                    after_seconds = after_seconds.min(sooner);
                }
            }
            let replacement = match (id, &pod.owner) {
                (None, _) if pod.is_finished() => Replacement::Finished,
                (None, _) if holds.iter().any(|hold| matches!(hold, Hold::Loss)) => Replacement::NodeBound,
                (None, _) => Replacement::Mirror,
                (_, None) => Replacement::Bare,
                (_, Some(owner)) if owner.is_daemon_set() => Replacement::NodeBound,
                (_, Some(owner)) if owner.replaces_pods() => Replacement::Fits,
                (_, Some(_)) => Replacement::Unknown(Unmodelled::Owner),
            };
            if let Some(cohort) = id.map(|id| &mut cohorts.all[id]) {
                cohort.evicted += 1;
                cohort.evicted_ready += usize::from(pod.ready);
            }
            staying.extend(pod.mirror.then_some(pod));
            members.push(id);
            impact.evicted.push(Eviction {
                pod: pod.clone(),
                after_seconds,
                replacement,
                hindrance: Hindrance::default(),
                volume_place: None,
            });
        }
        slot.staying = tainted.then_some(staying);
    }
    let cohorts = cohorts.all;
    let (of_jobs, mut failed_jobs) = losses::judge_jobs(cluster, &cohorts);
    replace(&mut impact.evicted, &members, &cohorts, &of_jobs, cluster, slots);
    losses::stop_other_pods(cluster, &mut failed_jobs, &impact.evicted);
    let (ready, at_zero) = losses::ready_and_emptied(&cohorts, &failed_jobs);
    (impact.ready, impact.at_zero, impact.failed_jobs) = (ready.into(), at_zero, failed_jobs);
    // A node that goes takes its agents' users with it, and nothing is left there to hang.
    if !rules.is_empty() {
        impact.agents = losses::evicted_agents(cluster, impact.live());
    }
    if cluster.feed(Kind::Budgets).listed {
        impact.breached_budgets = Some(losses::breaches(cluster, &cohorts));
    } else if impact.live().next().is_some() {
        impact.breached_budgets = None;
    }
    let losing = cohorts.iter().filter(|cohort| cohort.evicted > 0).map(|cohort| cohort.pod);
    impact.reporters = evicted_reporters(cluster, rules, losing);
    impact
}

/// The rules' own reporters that have a pod among `evicted`.
fn evicted_reporters<'a>(
    cluster: &Cluster,
    rules: &[&Rule],
    evicted: impl Iterator<Item = &'a Pod> + Clone,
) -> Vec<Key> {
    let mut reporters = Vec::new();
    for (rule, need) in rules.iter().flat_map(|rule| rule.spec.conditions.iter().map(move |need| (rule, need))) {
        for reporter in Reporters::of(cluster, rule, need).all() {
            if evicted.clone().any(|pod| reporter.set.owns(pod)) && !reporters.contains(&reporter.set.key) {
                reporters.push(reporter.set.key.clone());
            }
        }
    }
    reporters
}

/// Settles what becomes of each eviction that so far `Fits`. `of_jobs` has the Jobs that may make no new pod.
fn replace<'a>(
    evicted: &mut [Eviction],
    members: &[Option<usize>],
    cohorts: &[Cohort<'a>],
    of_jobs: &HashMap<Key, Replacement>,
    cluster: &'a Cluster,
    slots: Slots<'a>,
) {
    let by_its_job = |pod: &Pod| of_jobs.get(&pod.owner.as_ref().filter(|owner| owner.kind == "Job")?.key).copied();
    let moving = cohorts.iter().enumerate().filter(|(_, Cohort { pod, evicted, .. })| {
        *evicted > 0
            && pod.owner.as_ref().is_some_and(|owner| owner.replaces_pods())
            && by_its_job(pod) != Some(Replacement::JobFails)
    });
    let (ids, batches): (Vec<_>, Vec<_>) =
        moving.map(|(id, one)| (id, Batch { pod: one.pod, size: one.evicted })).unzip();
    let incoming: Vec<_> = batches.iter().map(|batch| batch.pod).collect();
    let mut landings = vec![None; cohorts.len()];
    for (id, landing) in
        ids.into_iter().zip(Fleet::new(cluster, slots, Placing::ItsReplacement, &incoming).place_all(&batches))
    {
        landings[id] = Some(landing);
    }
    for (eviction, id) in evicted.iter_mut().zip(members).filter(|(one, _)| one.replacement == Replacement::Fits) {
        let Some(landing) = id.and_then(|id| landings[id].as_mut()) else {
            eviction.replacement = Replacement::JobFails;
            continue;
        };
        if landing.placed > 0 {
            landing.placed -= 1;
            let doubt = landing.doubts.first().copied().map(Replacement::Unknown);
            eviction.replacement = doubt.or_else(|| by_its_job(&eviction.pod)).unwrap_or(Replacement::Fits);
        } else {
            eviction.replacement = landing.hope.map_or(Replacement::Stranded, Replacement::Unknown);
            (eviction.hindrance, eviction.volume_place) = (landing.hindrance, landing.volume_place.clone());
        }
    }
}
