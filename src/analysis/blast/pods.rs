//! The blast radius in pods: who is evicted, what that breaks, and where the replacements go.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::{
    analysis::{
        eviction::{Fate, fate},
        placement::{Batch, Fleet, SelectorIndex, Slot},
        reporters::Reporters,
    },
    model::{Cluster, Key, Kind, NodePods, Pod, Pods, Rule, Str, Taint, Unmodelled, Workload},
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
}

#[derive(Clone, Debug)]
pub struct Eviction {
    pub pod: Arc<Pod>,
    /// 0 is at once.
    pub after_seconds: u64,
    pub replacement: Replacement,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum Replacement {
    Fits,
    /// It fits on no node. Among replicas, which ones are left over is chance.
    Stranded,
    Unknown(Unmodelled),
    /// A bare pod: nothing makes another.
    Bare,
    /// A DaemonSet's pod belongs to its node.
    NodeBound,
    /// Only the object goes, as the pod had finished.
    Finished,
    /// Only the object goes, as the static pod runs on.
    Mirror,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Breach {
    pub budget: Key,
    /// The healthy pods that it asks for, and that would be left.
    pub needs: usize,
    pub left: usize,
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
        let label_sets: HashSet<_> = pods().map(|pod| (&pod.key.namespace, &pod.labels)).collect();
        let breaches_it = |breach: &&Breach| {
            let selector = cluster.budgets.get(&breach.budget).and_then(|budget| budget.spec.selector.as_ref());
            label_sets.iter().any(|(namespace, labels)| {
                **namespace == breach.budget.namespace && selector.is_some_and(|selector| selector.matches(labels))
            })
        };
        let breached_budgets =
            self.breached_budgets.as_ref().map(|all| all.iter().filter(breaches_it).cloned().collect());
        Self {
            at_zero,
            breached_budgets,
            reporters: evicted_reporters(cluster, &[rule], pods().map(Arc::as_ref)),
            ..own
        }
    }

    pub(super) fn harms(&self) -> [usize; 7] {
        [
            self.live().count(),
            self.with(Replacement::Bare).count(),
            self.with(Replacement::Stranded).count(),
            self.maybe().count(),
            self.breached_budgets.as_ref().map_or(0, Vec::len),
            self.at_zero.len(),
            self.reporters.len(),
        ]
    }
}

/// Live pods with one owner, shape and set of labels. There are far fewer cohorts than pods.
struct Cohort<'a> {
    pod: &'a Pod,
    /// Under each of the evicting rules.
    fates: Vec<Fate>,
    pods: usize,
    scheduled: usize,
    ready: usize,
    evicted: usize,
    evicted_ready: usize,
}

#[derive(Default)]
struct Cohorts<'a> {
    all: Vec<Cohort<'a>>,
    ids: HashMap<CohortKey<'a>, usize>,
}

/// The addresses of the owner, shape and labels, which are pooled; a bare pod's namespace; the node it is pinned to.
type CohortKey<'a> = ([usize; 3], Option<&'a Str>, Option<&'a Str>);

impl<'a> Cohorts<'a> {
    fn key(pod: &'a Pod) -> CohortKey<'a> {
        let owner = pod.owner.as_ref().map_or(0, |owner| Arc::as_ptr(owner).addr());
        let addresses = [owner, Arc::as_ptr(&pod.shape).addr(), Arc::as_ptr(&pod.labels).addr()];
        let namespace = pod.owner.is_none().then_some(&pod.key.namespace);
        let pinned_to = pod.pinned_to.as_ref().filter(|_| is_replaced(pod));
        (addresses, namespace, pinned_to)
    }

    fn enrol(&mut self, key: CohortKey<'a>, pod: &'a Pod, rules: &[&Rule]) -> usize {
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

fn is_replaced(pod: &Pod) -> bool {
    pod.owner.as_ref().is_some_and(|owner| !owner.is_daemon_set())
}

/// The running pods that the taint would take off these nodes.
pub fn exposed(cluster: &Cluster, taint: &Taint, nodes: &[Str]) -> Vec<Key> {
    let pods = nodes.iter().flat_map(|node| cluster.pods.on_node(node)).filter(|pod| pod.is_live() && !pod.mirror);
    pods.filter(|pod| matches!(fate(&pod.shape, taint), Fate::Evicted(_) | Fate::Unknown))
        .map(|pod| pod.key.clone())
        .collect()
}

/// A taint that evicts, as it comes to one node.
pub struct Hold {
    /// Its place among the evicting rules.
    pub rule: usize,
    /// The seconds until the node gets it.
    pub wait: u64,
}

/// `slots` already carry the taints of `holds`, which is by node.
pub fn impact<'a>(
    cluster: &'a Cluster,
    rules: &[&Rule],
    mut slots: Vec<Slot<'a>>,
    holds: &HashMap<&Str, Vec<Hold>>,
) -> PodImpact {
    let mut impact = PodImpact::none();
    let mut cohorts = Cohorts::default();
    // For each eviction, its cohort.
    let mut members = Vec::new();
    for pod in cluster.pods.unscheduled() {
        cohorts.enrol(Cohorts::key(pod), pod, rules);
    }
    for slot in &mut slots {
        let holds = holds.get(&slot.node.name).map_or(&[][..], Vec::as_slice);
        let (tainted, mut staying) = (!holds.is_empty(), Vec::new());
        // A node's pods lie far apart in memory. In a loop this short, the processor fetches many of them at once.
        let pods = slot.tenants.map_or(&[][..], NodePods::pods);
        let keys: Vec<_> = pods.iter().map(|pod| (pod.is_live() && !pod.mirror).then(|| Cohorts::key(pod))).collect();
        for (pod, key) in pods.iter().zip(keys) {
            let id = key.map(|key| cohorts.enrol(key, pod, rules));
            if !tainted || pod.terminating {
                continue;
            }
            let fates = holds.iter().map(|hold| {
                match id.map_or_else(
                    || fate(&pod.shape, &rules[hold.rule].spec.taint),
                    |id| cohorts.all[id].fates[hold.rule],
                ) {
                    Fate::Evicted(seconds) => Fate::Evicted(seconds.saturating_add(hold.wait)),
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
            let replacement = match id {
                None if pod.mirror => Replacement::Mirror,
                None => Replacement::Finished,
                Some(_) if pod.owner.is_none() => Replacement::Bare,
                Some(_) => Replacement::NodeBound,
            };
            if let Some(cohort) = id.map(|id| &mut cohorts.all[id]) {
                cohort.evicted += 1;
                cohort.evicted_ready += usize::from(pod.ready);
            }
            staying.extend(pod.mirror.then_some(pod));
            members.push(id);
            impact.evicted.push(Eviction { pod: pod.clone(), after_seconds, replacement });
        }
        slot.staying = tainted.then_some(staying);
    }
    let cohorts = cohorts.all;
    replace(&mut impact.evicted, &members, &cohorts, &cluster.pods, slots);
    impact.at_zero = at_zero(&cohorts);
    if cluster.feed(Kind::Budgets).listed {
        impact.breached_budgets = Some(breaches(cluster, &cohorts));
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

fn replace<'a>(
    evicted: &mut [Eviction],
    members: &[Option<usize>],
    cohorts: &[Cohort<'a>],
    pods: &'a Pods,
    slots: Vec<Slot<'a>>,
) {
    let moving = cohorts.iter().enumerate().filter(|(_, cohort)| cohort.evicted > 0 && is_replaced(cohort.pod));
    let (ids, batches): (Vec<_>, Vec<_>) = moving.map(|(id, it)| (id, Batch { pod: it.pod, size: it.evicted })).unzip();
    let mut fleet = Fleet::new(pods, slots, batches.iter().map(|batch| batch.pod));
    let mut landings = vec![None; cohorts.len()];
    for (id, landing) in ids.into_iter().zip(fleet.place_all(&batches)) {
        landings[id] = Some(landing);
    }
    for (eviction, id) in evicted.iter_mut().zip(members) {
        let Some(landing) = id.and_then(|id| landings[id].as_mut()) else { continue };
        eviction.replacement = match landing.placed.checked_sub(1) {
            Some(left) => {
                landing.placed = left;
                landing.doubts.first().copied().map_or(Replacement::Fits, Replacement::Unknown)
            }
            None => landing.hope.map_or(Replacement::Stranded, Replacement::Unknown),
        };
    }
}

fn at_zero(cohorts: &[Cohort]) -> Vec<Workload> {
    let mut tallies = HashMap::<&Workload, (usize, usize, usize)>::default();
    for cohort in cohorts {
        if let Some(owner) = &cohort.pod.owner {
            let (evicted, left, ready_left) = tallies.entry(owner).or_default();
            *evicted += cohort.evicted;
            *left += cohort.scheduled - cohort.evicted;
            *ready_left += cohort.ready - cohort.evicted_ready;
        }
    }
    let losing_ready = cohorts.iter().filter(|cohort| cohort.evicted_ready > 0);
    let losing_ready: HashSet<_> = losing_ready.filter_map(|cohort| cohort.pod.owner.as_deref()).collect();
    let emptied = tallies.into_iter().filter(|&(workload, (evicted, left, ready_left))| {
        evicted > 0 && (left == 0 || ready_left == 0 && losing_ready.contains(workload))
    });
    let mut emptied: Vec<_> = emptied.map(|(workload, _)| workload.clone()).collect();
    emptied.sort();
    emptied
}

/// A NoExecute taint does not ask budgets, so they are breached rather than obeyed.
fn breaches(cluster: &Cluster, cohorts: &[Cohort]) -> Vec<Breach> {
    #[derive(Clone, Default)]
    struct Covered {
        pods: usize,
        evicted: usize,
        ready_left: usize,
    }
    let budgets: Vec<_> = cluster.budgets.values().filter_map(|it| Some((it, it.spec.selector.as_ref()?))).collect();
    let mut index = SelectorIndex::default();
    for (id, (budget, selector)) in budgets.iter().enumerate() {
        index.insert(Some(&budget.key.namespace), selector, id);
    }
    let mut tallies = vec![Covered::default(); budgets.len()];
    for cohort in cohorts.iter().filter(|_| !budgets.is_empty()) {
        let Pod { key, labels, .. } = cohort.pod;
        for id in index.candidates(&key.namespace, labels).filter(|id| budgets[*id].1.matches(labels)) {
            tallies[id].pods += cohort.pods;
            tallies[id].evicted += cohort.evicted;
            tallies[id].ready_left += cohort.ready - cohort.evicted_ready;
        }
    }
    let breaches =
        budgets.iter().zip(tallies).filter_map(|((budget, _), Covered { pods, evicted, ready_left: left })| {
            let needs = budget.needs(pods);
            (evicted > 0 && left < needs).then(|| Breach { budget: budget.key.clone(), needs, left })
        });
    breaches.collect()
}
