//! The workloads and rules that rest on a label, and the pods that it has placed.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use foldhash::HashMap;
use serde::Serialize;

use super::{findings::listed, origin::Field};
use crate::model::{Cluster, Key, Kind, Mode, Node, Remark, Shape, Str, Tone, Workload, count, some_of};

/// A workload or a rule that names a label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dependant {
    #[serde(flatten)]
    pub need: Need,
    /// `deploy/web`, or a rule's name.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Str>,
    /// What it asks of the label, as a selector.
    pub asks: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "need", rename_all = "kebab-case")]
pub enum Need {
    /// A rule's nodeSelector.
    Selects,
    /// A bootstrap-only rule, which the annotation ends.
    EndsBootstrap,
    /// A nodeSelector or a required node affinity.
    Required,
    Preferred {
        weight: i32,
    },
}

impl fmt::Display for Dependant {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, asks, .. } = self;
        let namespace = self.namespace.as_deref().unwrap_or_default();
        match self.need {
            Need::Selects => write!(f, "rule {name} selects {asks}"),
            Need::EndsBootstrap => write!(f, "rule {name} lets a node that carries it go, whatever its conditions"),
            Need::Required => write!(f, "{name} in {namespace} requires {asks}"),
            Need::Preferred { weight } => write!(f, "{name} in {namespace} prefers {asks} (weight {weight})"),
        }
    }
}

/// What depends on each key.
#[derive(Default)]
pub(super) struct Dependants(BTreeMap<(Field, Str), BTreeSet<Dependant>>);

impl Dependants {
    pub fn of(cluster: &Cluster) -> Self {
        let mut all = Self::default();
        for rule in cluster.rules.values() {
            let mut add = |field, key: &Str, need, asks| {
                all.add(field, key, Dependant { need, name: rule.name.to_string(), namespace: None, asks });
            };
            let selector = &rule.spec.node_selector;
            for (key, value) in &selector.match_labels {
                add(Field::Label, key, Need::Selects, format!("{key}={value}"));
            }
            for part in &selector.match_expressions {
                add(Field::Label, &part.key, Need::Selects, part.to_string());
            }
            for key in rule.bootstrap_keys.iter().filter(|_| rule.spec.enforcement_mode == Mode::BootstrapOnly) {
                add(Field::Annotation, key, Need::EndsBootstrap, key.to_string());
            }
        }
        // Replicas share their shape and their owner, so each pair is read once.
        let mut kinds = HashMap::default();
        for pod in cluster.pods.iter().filter(|pod| pod.is_live()) {
            let owner = pod.owner.as_ref().map_or(Arc::as_ptr(pod).addr(), |owner| Arc::as_ptr(owner).addr());
            kinds.entry((Arc::as_ptr(&pod.shape), owner)).or_insert(pod);
        }
        for pod in kinds.values() {
            all.add_workload(&pod.workload(), &pod.shape);
        }
        for set in cluster.daemon_sets.values() {
            all.add_workload(&Workload { key: set.key.clone(), kind: "DaemonSet".into() }, &set.shape);
        }
        all
    }

    fn add(&mut self, field: Field, key: &Str, dependant: Dependant) {
        self.0.entry((field, key.clone())).or_default().insert(dependant);
    }

    fn add_workload(&mut self, workload: &Workload, shape: &Shape) {
        let mut add = |key: &Str, need, asks| {
            let namespace = Some(workload.key.namespace.clone());
            self.add(Field::Label, key, Dependant { need, name: workload.to_string(), namespace, asks });
        };
        for (key, value) in shape.node_selector.iter() {
            add(key, Need::Required, format!("{key}={value}"));
        }
        let required = shape.required.iter().flatten().map(|term| (Need::Required, term));
        let preferred = shape.preferred.iter().map(|wish| (Need::Preferred { weight: wish.weight }, &wish.term));
        for (need, term) in required.chain(preferred) {
            term.match_expressions.iter().for_each(|part| add(&part.key, need, part.to_string()));
        }
    }

    pub fn labels(&self) -> impl Iterator<Item = &Str> {
        self.0.keys().filter(|(field, _)| *field == Field::Label).map(|(_, key)| key)
    }

    pub fn on(&self, field: Field, key: &Str) -> Vec<Dependant> {
        self.0.get(&(field, key.clone())).into_iter().flatten().cloned().collect()
    }
}

/// The live pods that a label has brought to some nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Placed {
    /// Without the label they could not have been scheduled there.
    pub required: Vec<Key>,
    /// The label made the node rank higher for them.
    pub preferred: Vec<Key>,
}

impl Placed {
    pub(super) fn by<'a>(cluster: &Cluster, key: &Str, nodes: impl IntoIterator<Item = &'a Str>) -> Self {
        let mut placed = Self::default();
        for node in nodes.into_iter().filter_map(|name| cluster.nodes.get(name)) {
            let mut bare = None;
            for pod in cluster.pods.on_node(&node.name).iter().filter(|pod| pod.is_live() && names(&pod.shape, key)) {
                let bare = bare.get_or_insert_with(|| without(node, key));
                if pod.admits(node) && !pod.admits(bare) {
                    placed.required.push(pod.key.clone());
                } else if pod.shape.score(node) > pod.shape.score(bare) {
                    placed.preferred.push(pod.key.clone());
                }
            }
        }
        placed
    }

    pub(super) fn remarks(&self) -> impl Iterator<Item = Remark> {
        let groups = [(&self.required, "there only because of it"), (&self.preferred, "drawn there by it")];
        groups.into_iter().filter(|(pods, _)| !pods.is_empty()).map(|(pods, why)| {
            Remark::new("pods", format!("{} {why}: {}", count(pods.len(), "pod"), some_of(pods, 5)), Tone::Warning)
        })
    }
}

fn names(shape: &Shape, key: &Str) -> bool {
    let mut terms = shape.required.iter().flatten().chain(shape.preferred.iter().map(|wish| &wish.term));
    shape.node_selector.contains(key) || terms.any(|term| term.match_expressions.iter().any(|part| part.key == *key))
}

fn without(node: &Node, key: &Str) -> Node {
    let kept = node.labels.iter().filter(|(other, _)| *other != key);
    Node { labels: kept.map(|(key, value)| (key.clone(), value.clone())).collect(), ..node.clone() }
}

/// "2 workloads, 1 rule", or nothing.
pub(super) fn summary(dependants: &[Dependant]) -> String {
    let distinct: BTreeSet<_> = dependants.iter().map(|one| (&one.namespace, &one.name)).collect();
    let rules = distinct.iter().filter(|(namespace, _)| namespace.is_none()).count();
    let counts = [(distinct.len() - rules, "workload"), (rules, "rule")];
    counts.into_iter().filter(|(n, _)| *n > 0).map(|(n, noun)| count(n, noun)).collect::<Vec<_>>().join(", ")
}

/// The first `most` dependants, and what could not be read.
pub(super) fn remarks(cluster: &Cluster, field: Field, dependants: &[Dependant], most: usize) -> Vec<Remark> {
    let mut remarks = listed("used by", dependants.iter().map(Dependant::to_string), most, Tone::Plain);
    let label = if remarks.is_empty() { "used by" } else { "" };
    let sources = [(Kind::Rules, "rules"), (Kind::Pods, "pods")];
    let sources = sources.iter().filter(|(kind, _)| field == Field::Label || *kind == Kind::Rules);
    let unread: Vec<_> = sources.filter(|(kind, _)| !cluster.feed(*kind).listed).map(|(_, name)| *name).collect();
    if !unread.is_empty() {
        remarks.push(Remark::new(
            label,
            format!("unknown for {}, which were not read", unread.join(" and ")),
            Tone::Quiet,
        ));
    } else if remarks.is_empty() {
        remarks.push(Remark::new(label, "nothing", Tone::Quiet));
    }
    remarks
}
