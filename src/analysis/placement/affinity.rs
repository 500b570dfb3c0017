//! Required pod affinity and anti-affinity: which topology domains hold the pods that each term is about.

use std::{rc::Rc, slice, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{SelectorIndex, Slots};
use crate::model::{Cluster, Key, Kind, Labels, Node, Pod, PodTerm, Shape, Str};

pub struct Affinities<'a> {
    cluster: &'a Cluster,
    terms: Vec<Term<'a>>,
    ids: HashMap<(&'a PodTerm, &'a [PodTerm], &'a Str), usize>,
    index: SelectorIndex<'a>,
    // Shapes and labels are pooled, so their address stands for their content.
    carried: HashMap<(*const Shape, &'a Str), Rc<Carried>>,
    matched: HashMap<(*const Labels, &'a Str), Rc<Matched>>,
}

struct Term<'a> {
    term: &'a PodTerm,
    /// What a pod must match to count: for affinity, every term of its carrier.
    tests: &'a [PodTerm],
    home: &'a Str,
    /// The domains with a pod that the term is about.
    targets: HashSet<&'a Str>,
    /// The domains with a pod that has it as an anti-affinity.
    carriers: HashSet<&'a Str>,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct Carried {
    affinity: Vec<usize>,
    anti_affinity: Vec<usize>,
    /// One of them selects namespaces by labels that were not read.
    in_doubt: bool,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct Matched {
    terms: Vec<usize>,
    /// Some term may be about the pod, depending on the labels of its namespace.
    in_doubt: bool,
}

/// The terms that a pod has, and those that are about it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Ties {
    carried: Rc<Carried>,
    matched: Rc<Matched>,
}

impl Ties {
    pub fn in_doubt(&self) -> bool {
        self.carried.in_doubt || self.matched.in_doubt
    }
}

impl<'a> Affinities<'a> {
    /// `incoming` has every pod that will be asked about. One pass over the cluster then serves all their terms.
    pub fn new(cluster: &'a Cluster, slots: &Slots<'a>, incoming: &[&'a Pod]) -> Self {
        let (ids, carried, matched) = Default::default();
        let mut this = Self { cluster, terms: vec![], ids, index: SelectorIndex::default(), carried, matched };
        for pod in incoming {
            if !pod.shape.pod_affinity.is_empty() || !pod.shape.pod_anti_affinity.is_empty() {
                this.carried(pod);
            }
        }
        let asked = this.terms.len();
        this.find_carriers(slots, incoming);

        // Terms that look only at home spare us the pods of other namespaces. By name is also the order in memory.
        let homes: Option<HashSet<_>> = this.terms[..asked].iter().map(Term::only_namespace).collect();
        let candidates: Vec<_> = match &homes {
            Some(homes) => homes.iter().flat_map(|home| cluster.pods.named(home, "")).collect(),
            None => cluster.pods.iter().collect(),
        };
        for replicas in
            candidates.chunk_by(|a, b| Arc::ptr_eq(&a.labels, &b.labels) && a.key.namespace == b.key.namespace)
        {
            for &id in this.matched(replicas[0]).terms.iter().filter(|id| **id < asked) {
                let nodes = replicas.iter().filter_map(|pod| slots.home_of(pod)).map(|at| slots[at].node);
                let term = &mut this.terms[id];
                term.targets.extend(nodes.filter_map(|node| node.labels.get(&term.term.topology_key)));
            }
        }
        this
    }

    /// Notes where the running pods are whose anti-affinity is about one of `incoming`.
    fn find_carriers(&mut self, slots: &Slots<'a>, incoming: &[&'a Pod]) {
        let residents = slots.iter().flat_map(|slot| slot.exclusive().map(|pod| (pod, slot.node)));
        let residents = residents.filter(|(pod, _)| !pod.shape.pod_anti_affinity.is_empty());
        let carriers: Vec<_> = residents.map(|(pod, node)| (self.carried(pod), node)).collect();
        if carriers.is_empty() {
            return;
        }
        let mut about_incoming = vec![false; self.terms.len()];
        for pod in incoming {
            for id in &self.matched(pod).terms {
                about_incoming[*id] = true;
            }
        }
        for (carried, node) in carriers {
            for &id in carried.anti_affinity.iter().filter(|id| about_incoming[**id]) {
                let term = &mut self.terms[id];
                term.carriers.extend(node.labels.get(&term.term.topology_key));
            }
        }
    }

    pub fn ties(&mut self, pod: &'a Pod) -> Ties {
        Ties { carried: self.carried(pod), matched: self.matched(pod) }
    }

    pub fn lacks_company(&self, ties: &Ties, node: &Node) -> bool {
        let wanted = &ties.carried.affinity;
        // The first of a set of pods that want each other may go anywhere.
        let is_first = || wanted.iter().all(|id| self.terms[*id].targets.is_empty() && ties.matched.terms.contains(id));
        wanted.iter().map(|id| &self.terms[*id]).any(|term| {
            node.labels.get(&term.term.topology_key).is_none_or(|domain| !term.targets.contains(domain) && !is_first())
        })
    }

    pub fn is_repelled(&self, ties: &Ties, node: &Node) -> bool {
        let taken = |term: &Term, domains: &HashSet<&Str>| {
            !domains.is_empty() && node.labels.get(&term.term.topology_key).is_some_and(|own| domains.contains(own))
        };
        ties.carried.anti_affinity.iter().map(|id| &self.terms[*id]).any(|term| taken(term, &term.targets))
            || ties.matched.terms.iter().map(|id| &self.terms[*id]).any(|term| taken(term, &term.carriers))
    }

    /// Whether the anti-affinity of either forbids them both to be on this node.
    pub fn cannot_share(&self, one: &Pod, other: &Pod, node: &Node) -> bool {
        [(one, other), (other, one)].into_iter().any(|(carrier, target)| {
            carrier.shape.pod_anti_affinity.iter().any(|term| {
                node.labels.contains(&term.topology_key)
                    && is_about(self.cluster, term, &carrier.key.namespace, target) == Some(true)
            })
        })
    }

    pub fn settle(&mut self, ties: &Ties, node: &'a Node) {
        for &id in &ties.matched.terms {
            let term = &mut self.terms[id];
            term.targets.extend(node.labels.get(&term.term.topology_key));
        }
        for &id in &ties.carried.anti_affinity {
            let term = &mut self.terms[id];
            term.carriers.extend(node.labels.get(&term.term.topology_key));
        }
    }

    fn carried(&mut self, pod: &'a Pod) -> Rc<Carried> {
        let (shape, home) = (&pod.shape, &pod.key.namespace);
        if let Some(known) = self.carried.get(&(Arc::as_ptr(shape), home)) {
            return known.clone();
        }
        let is_blind = |terms: &[PodTerm]| {
            !self.cluster.feed(Kind::Namespaces).listed && terms.iter().any(PodTerm::selects_namespaces_by_label)
        };
        let in_doubt = is_blind(&shape.pod_affinity) || is_blind(&shape.pod_anti_affinity);
        // Its company may be among what was not read.
        let is_known = !is_blind(&shape.pod_affinity) && self.cluster.feed(Kind::Pods).listed;
        let affinity = if is_known { &shape.pod_affinity[..] } else { &[] };
        let anti_affinity = shape.pod_anti_affinity.iter();
        let carried = Rc::new(Carried {
            affinity: affinity.iter().map(|term| self.id(term, affinity, home)).collect(),
            anti_affinity: anti_affinity.map(|term| self.id(term, slice::from_ref(term), home)).collect(),
            in_doubt,
        });
        self.carried.insert((Arc::as_ptr(shape), home), carried.clone());
        carried
    }

    fn id(&mut self, term: &'a PodTerm, tests: &'a [PodTerm], home: &'a Str) -> usize {
        *self.ids.entry((term, tests, home)).or_insert_with(|| {
            let new = Term { term, tests, home, targets: HashSet::default(), carriers: HashSet::default() };
            if let Some(selector) = &term.label_selector {
                self.index.insert(new.only_namespace(), selector, self.terms.len());
            }
            self.terms.push(new);
            self.terms.len() - 1
        })
    }

    fn matched(&mut self, pod: &'a Pod) -> Rc<Matched> {
        let (labels, namespace) = (&pod.labels, &pod.key.namespace);
        let matched = self.matched.entry((Arc::as_ptr(labels), namespace)).or_insert_with(|| {
            let mut matched = Matched::default();
            for id in self.index.candidates(namespace, labels) {
                let Term { tests, home, .. } = &self.terms[id];
                let answers = || tests.iter().map(|test| is_about(self.cluster, test, home, pod));
                if answers().all(|answer| answer == Some(true)) {
                    matched.terms.push(id);
                } else {
                    matched.in_doubt |= answers().all(|answer| answer != Some(false));
                }
            }
            Rc::new(matched)
        });
        matched.clone()
    }
}

/// Whether a term that a pod in `home` carries is about `pod`. `None` when that is not known.
fn is_about(cluster: &Cluster, term: &PodTerm, home: &Str, pod: &Pod) -> Option<bool> {
    if !term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels)) {
        return Some(false);
    }
    let namespace = cluster.tables.namespaces.get(&Key::global(&pod.key.namespace));
    term.covers(home, &pod.key.namespace, namespace.map(|namespace| &namespace.metadata.labels))
}

impl<'a> Term<'a> {
    fn only_namespace(&self) -> Option<&'a Str> {
        (self.term.namespaces.is_empty() && self.term.namespace_selector.is_none()).then_some(self.home)
    }
}
