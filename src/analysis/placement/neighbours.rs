//! Required pod affinity and anti-affinity: which topology domains hold the pods that each term is about.

use std::{rc::Rc, slice, sync::Arc};

use foldhash::{HashMap, HashSet};

use super::{SelectorIndex, Slot};
use crate::model::{Labels, Node, Pod, PodTerm, Pods, Shape, Str};

#[derive(Default)]
pub struct Neighbours<'a> {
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
    attracting: Vec<usize>,
    repelling: Vec<usize>,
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
        self.matched.in_doubt
    }
}

impl<'a> Neighbours<'a> {
    /// `incoming` has every pod that will be asked about. One pass over the cluster then serves all their terms.
    pub fn new(pods: &'a Pods, slots: &[Slot<'a>], incoming: impl IntoIterator<Item = &'a Pod>) -> Self {
        let mut this = Self::default();
        let incoming = Vec::from_iter(incoming);
        let has_terms = |pod: &&&Pod| !pod.shape.pod_affinity.is_empty() || !pod.shape.pod_anti_affinity.is_empty();
        incoming.iter().filter(has_terms).for_each(|pod| _ = this.carried(pod));
        let asked = this.terms.len();

        let residents = slots.iter().flat_map(|slot| slot.repelling().map(|pod| (pod, slot.node)));
        let carriers: Vec<_> = residents.map(|(pod, node)| (this.carried(pod), node)).collect();
        let mut about_incoming = vec![false; this.terms.len()];
        for pod in incoming.into_iter().filter(|_| !carriers.is_empty()) {
            this.matched(pod).terms.iter().for_each(|id| about_incoming[*id] = true);
        }
        for (carried, node) in carriers {
            for &id in carried.repelling.iter().filter(|id| about_incoming[**id]) {
                let term = &mut this.terms[id];
                term.carriers.extend(node.labels.get(&term.term.topology_key));
            }
        }

        // Terms that look only at home spare us the pods of other namespaces. By name is also the order in memory.
        let homes: Option<HashSet<_>> = this.terms[..asked].iter().map(Term::only_namespace).collect();
        let at_home = homes.iter().flatten().flat_map(|home| pods.named(home, ""));
        let candidates: Vec<_> = at_home.chain(homes.is_none().then(|| pods.iter()).into_iter().flatten()).collect();
        for replicas in
            candidates.chunk_by(|a, b| Arc::ptr_eq(&a.labels, &b.labels) && a.key.namespace == b.key.namespace)
        {
            for &id in this.matched(replicas[0]).terms.iter().filter(|id| **id < asked) {
                let homes = replicas.iter().filter_map(|pod| {
                    Some(&slots[Slot::position(slots, pod.node.as_ref()?)?]).filter(|slot| slot.keeps(pod))
                });
                let term = &mut this.terms[id];
                term.targets.extend(homes.filter_map(|slot| slot.node.labels.get(&term.term.topology_key)));
            }
        }
        this
    }

    pub fn ties(&mut self, pod: &'a Pod) -> Ties {
        Ties { carried: self.carried(pod), matched: self.matched(pod) }
    }

    pub fn lacks_company(&self, ties: &Ties, node: &Node) -> bool {
        let wanted = &ties.carried.attracting;
        // The first of a set of pods that want each other may go anywhere.
        let is_first = || wanted.iter().all(|id| self.terms[*id].targets.is_empty() && ties.matched.terms.contains(id));
        wanted.iter().map(|id| &self.terms[*id]).any(|term| {
            node.labels.get(&term.term.topology_key).is_none_or(|domain| !term.targets.contains(domain) && !is_first())
        })
    }

    pub fn is_repelled(&self, ties: &Ties, node: &Node) -> bool {
        let taken = |term: &Term, domains: &HashSet<&Str>| {
            !domains.is_empty() && node.labels.get(&term.term.topology_key).is_some_and(|it| domains.contains(it))
        };
        ties.carried.repelling.iter().map(|id| &self.terms[*id]).any(|term| taken(term, &term.targets))
            || ties.matched.terms.iter().map(|id| &self.terms[*id]).any(|term| taken(term, &term.carriers))
    }

    pub fn settle(&mut self, ties: &Ties, node: &'a Node) {
        for &id in &ties.matched.terms {
            let term = &mut self.terms[id];
            term.targets.extend(node.labels.get(&term.term.topology_key));
        }
        for &id in &ties.carried.repelling {
            let term = &mut self.terms[id];
            term.carriers.extend(node.labels.get(&term.term.topology_key));
        }
    }

    fn carried(&mut self, pod: &'a Pod) -> Rc<Carried> {
        let (shape, home) = (&pod.shape, &pod.key.namespace);
        if let Some(known) = self.carried.get(&(Arc::as_ptr(shape), home)) {
            return known.clone();
        }
        let modelled = shape.pod_affinity.iter().all(PodTerm::is_modelled);
        let attracting = shape.pod_affinity.iter().filter(|_| modelled);
        let carried = Rc::new(Carried {
            attracting: attracting.map(|term| self.id(term, &shape.pod_affinity, home)).collect(),
            repelling: shape.pod_anti_affinity.iter().map(|term| self.id(term, slice::from_ref(term), home)).collect(),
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
                let Term { term, tests, home, .. } = &self.terms[id];
                if tests.iter().all(|test| test.matches(home, namespace, labels)) {
                    matched.terms.push(id);
                } else if !term.is_modelled() {
                    matched.in_doubt |= term.label_selector.as_ref().is_some_and(|it| it.matches(labels));
                }
            }
            Rc::new(matched)
        });
        matched.clone()
    }
}

impl<'a> Term<'a> {
    fn only_namespace(&self) -> Option<&'a Str> {
        (self.term.namespaces.is_empty() && self.term.namespace_selector.is_none()).then_some(self.home)
    }
}
