//! The workloads and rules that rest on a label, and the pods that it has placed.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use foldhash::HashMap;
use serde::Serialize;

use super::origin::Field;
use crate::model::{Cluster, Key, Kind, Mode, Node, Shape, Str, Workload};

/// A workload or a rule that names a label.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dependant {
    #[serde(flatten)]
    pub need: Reliance,
    /// `deploy/web`, or a rule's name.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Str>,
    /// What it asks of the label, as a selector.
    pub asks: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "need", rename_all = "kebab-case")]
pub enum Reliance {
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

/// What rests on a key.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub used_by: Vec<Dependant>,
    /// On the nodes where the key is flagged.
    pub placed: Placed,
    /// The kinds that could use it too, and that were not read.
    #[serde(skip)]
    pub unread: Vec<Kind>,
    /// On one of those nodes Talos manages it, and would put it back.
    #[serde(skip)]
    pub talos_owned: bool,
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
                add(Field::Label, key, Reliance::Selects, format!("{key}={value}"));
            }
            for part in &selector.match_expressions {
                add(Field::Label, &part.key, Reliance::Selects, part.to_string());
            }
            if rule.spec.enforcement_mode == Mode::BootstrapOnly {
                for key in &rule.bootstrap_keys {
                    add(Field::Annotation, key, Reliance::EndsBootstrap, key.to_string());
                }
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
        for set in cluster.tables.daemon_sets.values() {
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
            add(key, Reliance::Required, format!("{key}={value}"));
        }
        let required = shape.required.iter().flatten().map(|term| (Reliance::Required, term));
        let preferred = shape.preferred.iter().map(|wish| (Reliance::Preferred { weight: wish.weight }, &wish.term));
        for (need, term) in required.chain(preferred) {
            for part in &term.match_expressions {
                add(&part.key, need, part.to_string());
            }
        }
    }

    pub fn labels(&self) -> impl Iterator<Item = &Str> {
        self.0.keys().filter(|(field, _)| *field == Field::Label).map(|(_, key)| key)
    }

    pub fn usage(&self, cluster: &Cluster, field: Field, key: &Str, flagged: &[Str]) -> Usage {
        let users: &[Kind] = if field == Field::Label { &[Kind::Rules, Kind::Pods] } else { &[Kind::Rules] };
        let nodes = || flagged.iter().filter_map(|name| cluster.nodes.get(name)).map(Arc::as_ref);
        // Talos lists the labels that it manages in an annotation, as a JSON array.
        let mut talos_lists = nodes().filter_map(|node| node.annotations.get("talos.dev/owned-labels"));
        let quoted = format!("{key:?}");
        Usage {
            used_by: self.0.get(&(field, key.clone())).into_iter().flatten().cloned().collect(),
            placed: if field == Field::Label { Placed::by(cluster, key, nodes()) } else { Placed::default() },
            unread: users.iter().copied().filter(|kind| !cluster.feed(*kind).listed).collect(),
            talos_owned: field == Field::Label && talos_lists.any(|list| list.contains(&quoted)),
        }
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
    fn by<'a>(cluster: &Cluster, key: &Str, nodes: impl Iterator<Item = &'a Node>) -> Self {
        let mut placed = Self::default();
        for node in nodes {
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
}

fn names(shape: &Shape, key: &Str) -> bool {
    let mut terms = shape.required.iter().flatten().chain(shape.preferred.iter().map(|wish| &wish.term));
    shape.node_selector.contains(key) || terms.any(|term| term.match_expressions.iter().any(|part| part.key == *key))
}

fn without(node: &Node, key: &Str) -> Node {
    let kept = node.labels.iter().filter(|(other, _)| *other != key);
    Node { labels: kept.map(|(key, value)| (key.clone(), value.clone())).collect(), ..node.clone() }
}
