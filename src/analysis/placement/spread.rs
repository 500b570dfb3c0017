//! Topology spread: how many matching pods each domain has. A domain counts even if all of its nodes are tainted,
//! unless the constraint says otherwise.

use std::{rc::Rc, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{SelectorIndex, Slots};
use crate::model::{Cluster, Kind, Labels, NodeTerm, Pod, Selector, Shape, Spread, Str, Toleration};

/// The nodes that one constraint counts, by domain.
pub struct Domains {
    /// By slot. `None` for a node without the label.
    pub of_slot: Vec<Option<u32>>,
    /// By slot.
    counted: Vec<bool>,
    /// Domains with a node that is counted.
    in_use: usize,
    pub len: usize,
}

/// A pod's nodeSelector, its required terms, and the one node that it names.
type NodeAffinity<'a> = (&'a Labels, &'a Option<Vec<NodeTerm>>, Option<&'a Str>);

/// What decides which nodes a constraint counts.
#[derive(PartialEq, Eq, Hash)]
struct DomainsKey<'a> {
    key: &'a Str,
    /// A node must have the keys of all of the pod's constraints.
    all_keys: Vec<&'a Str>,
    affinity: Option<NodeAffinity<'a>>,
    tolerations: Option<&'a [Toleration]>,
}

/// The pods of one namespace that one selector matches.
struct Group<'a> {
    namespace: &'a Str,
    selector: &'a Selector,
    /// A slot for each pod.
    homes: Vec<usize>,
    counters: Vec<usize>,
}

struct Counter {
    group: Option<usize>,
    domains: Rc<Domains>,
    /// Without the domains that have none.
    pods: HashMap<u32, usize>,
    fewest: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct Constraint {
    counter: usize,
    max_skew: usize,
    min_domains: usize,
    matches_itself: bool,
}

/// A pod's own constraints, and the groups that it is in.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct SpreadTies {
    own: Vec<Constraint>,
    groups: Vec<usize>,
}

pub struct Spreads<'a> {
    cluster: &'a Cluster,
    groups: Vec<Group<'a>>,
    group_ids: HashMap<(&'a Str, &'a Selector), usize>,
    index: SelectorIndex<'a>,
    domains: HashMap<DomainsKey<'a>, Rc<Domains>>,
    counters: Vec<Counter>,
    counter_ids: HashMap<(Option<usize>, *const Domains), usize>,
    no_ties: Rc<SpreadTies>,
}

impl<'a> Spreads<'a> {
    /// One pass over the namespaces of `incoming` finds the pods of all their selectors.
    pub fn new(cluster: &'a Cluster, slots: &Slots<'a>, incoming: &[&'a Pod]) -> Self {
        let (groups, group_ids, index, domains, counters, counter_ids, no_ties) = Default::default();
        let mut this = Self { cluster, groups, group_ids, index, domains, counters, counter_ids, no_ties };
        let mut seen = HashSet::<(*const Shape, &Str)>::default();
        for pod in incoming.iter().filter(|pod| !pod.shape.spreads.is_empty()) {
            let namespace = &pod.key.namespace;
            if !seen.insert((Arc::as_ptr(&pod.shape), namespace)) {
                continue;
            }
            // The scheduler counts no pod for an empty selector.
            for selector in pod.shape.spreads.iter().flat_map(|spread| &spread.selector).filter(|one| !one.is_empty()) {
                this.group_ids.entry((namespace, selector)).or_insert_with(|| {
                    this.index.insert(Some(namespace), selector, this.groups.len());
                    this.groups.push(Group { namespace, selector, homes: vec![], counters: vec![] });
                    this.groups.len() - 1
                });
            }
        }
        let namespaces: HashSet<&'a Str> = this.groups.iter().map(|group| group.namespace).collect();
        for namespace in namespaces {
            let mut last: Option<(&Arc<Labels>, Vec<usize>)> = None;
            for pod in cluster.pods.named(namespace, "") {
                last.take_if(|(labels, _)| !Arc::ptr_eq(labels, &pod.labels));
                let (_, groups) = last.get_or_insert_with(|| (&pod.labels, this.groups_of(pod)));
                if !groups.is_empty()
                    && !pod.terminating
                    && let Some(home) = slots.home_of(pod)
                {
                    for &group in groups.iter() {
                        this.groups[group].homes.push(home);
                    }
                }
            }
        }
        this
    }

    fn groups_of(&self, pod: &'a Pod) -> Vec<usize> {
        let candidates = self.index.candidates(&pod.key.namespace, &pod.labels);
        candidates.filter(|id| self.groups[*id].selector.matches(&pod.labels)).collect()
    }

    pub fn ties(&mut self, pod: &'a Pod, slots: &Slots<'a>) -> Rc<SpreadTies> {
        if self.groups.is_empty() && pod.shape.spreads.is_empty() {
            return self.no_ties.clone();
        }
        // Counts with pods missing could rule out the wrong nodes.
        let are_counted = self.cluster.feed(Kind::Pods).covers(&pod.key.namespace);
        let spreads = if are_counted { &pod.shape.spreads[..] } else { &[] };
        let own = spreads.iter().map(|spread| Constraint {
            counter: self.counter(pod, spread, slots),
            max_skew: spread.max_skew,
            min_domains: spread.min_domains,
            matches_itself: spread.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels)),
        });
        Rc::new(SpreadTies { own: own.collect(), groups: self.groups_of(pod) })
    }

    fn counter(&mut self, pod: &'a Pod, spread: &'a Spread, slots: &Slots<'a>) -> usize {
        let shape: &'a Shape = &pod.shape;
        let key = DomainsKey {
            key: &spread.topology_key,
            all_keys: shape.spreads.iter().map(|spread| &spread.topology_key).collect(),
            affinity: spread.honours_affinity.then_some((
                &shape.node_selector,
                &shape.required,
                pod.pinned_to.as_ref(),
            )),
            tolerations: spread.honours_taints.then_some(&shape.tolerations),
        };
        let domains = self.domains.entry(key).or_insert_with(|| Rc::new(Domains::of(pod, spread, slots)));
        let group = spread.selector.as_ref().and_then(|own| self.group_ids.get(&(&pod.key.namespace, own)).copied());
        *self.counter_ids.entry((group, Rc::as_ptr(domains))).or_insert_with(|| {
            let mut counter = Counter { group, domains: domains.clone(), pods: HashMap::default(), fewest: 0 };
            if let Some(group) = group.map(|id| &mut self.groups[id]) {
                counter.add(&group.homes);
                group.counters.push(self.counters.len());
            }
            self.counters.push(counter);
            self.counters.len() - 1
        })
    }

    /// The scheduler asks both with and without the pods that are nominated for the node.
    pub fn allow(&self, ties: &SpreadTies, at: usize, nominees: &[&Pod]) -> bool {
        ties.own.iter().all(|constraint| {
            let counter = &self.counters[constraint.counter];
            let Some(domain) = counter.domains.of_slot[at] else { return false };
            let is_counted = |pod: &&&Pod| {
                let group = counter.group.map(|id| &self.groups[id]);
                counter.domains.counted[at]
                    && group.is_some_and(|own| *own.namespace == pod.key.namespace && own.selector.matches(&pod.labels))
            };
            let nominated = nominees.iter().filter(is_counted).count();
            counter.allows(constraint, domain, 0) && (nominated == 0 || counter.allows(constraint, domain, nominated))
        })
    }

    /// The pod's constraint with the fewest domains: its place among them, and those domains.
    pub fn coarsest(&self, ties: &SpreadTies) -> Option<(usize, Rc<Domains>)> {
        let domains = ties.own.iter().map(|constraint| &self.counters[constraint.counter].domains).enumerate();
        domains.min_by_key(|(_, domains)| domains.len).map(|(index, domains)| (index, domains.clone()))
    }

    pub fn allow_domain(&self, ties: &SpreadTies, constraint: usize, domain: u32) -> bool {
        let constraint = &ties.own[constraint];
        self.counters[constraint.counter].allows(constraint, domain, 0)
    }

    pub fn settle(&mut self, ties: &SpreadTies, at: usize) {
        for &group in &ties.groups {
            self.groups[group].homes.push(at);
            for &counter in &self.groups[group].counters {
                self.counters[counter].add(&[at]);
            }
        }
    }
}

impl Domains {
    fn of(pod: &Pod, spread: &Spread, slots: &Slots) -> Self {
        let mut ids = HashMap::default();
        let of_slot = slots.iter().map(|slot| {
            let next = ids.len() as u32;
            Some(*ids.entry(slot.node.labels.get(&spread.topology_key)?).or_insert(next))
        });
        let of_slot: Vec<_> = of_slot.collect();
        let counted = slots.iter().map(|slot| {
            pod.shape.spreads.iter().all(|any| slot.node.labels.contains(&any.topology_key))
                && (!spread.honours_affinity || pod.admits(slot.node))
                && !(spread.honours_taints && slot.taints.iter().any(|taint| pod.shape.is_barred_by(taint)))
        });
        let counted: Vec<_> = counted.collect();
        let in_use: HashSet<_> = of_slot.iter().zip(&counted).filter(|(_, counted)| **counted).collect();
        Self { in_use: in_use.len(), len: ids.len(), of_slot, counted }
    }
}

impl Counter {
    fn add(&mut self, homes: &[usize]) {
        for &at in homes {
            if let (true, Some(domain)) = (self.domains.counted[at], self.domains.of_slot[at]) {
                *self.pods.entry(domain).or_default() += 1;
            }
        }
        if self.pods.len() == self.domains.in_use {
            self.fewest = self.pods.values().copied().min().unwrap_or(0);
        }
    }

    /// With `extra` more pods in that domain.
    fn allows(&self, constraint: &Constraint, domain: u32, extra: usize) -> bool {
        let here = self.pods.get(&domain).copied().unwrap_or(0) + extra;
        let fewest = if self.domains.in_use < constraint.min_domains {
            0
        } else if extra == 0 {
            self.fewest
        } else {
            let others = self.pods.iter().filter(|(other, _)| **other != domain).map(|(_, pods)| *pods);
            if others.clone().count() + 1 < self.domains.in_use { 0 } else { others.fold(here, usize::min) }
        };
        here + usize::from(constraint.matches_itself) <= fewest + constraint.max_skew
    }
}
