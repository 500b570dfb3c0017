//! What a pod asks of a node: tolerations, node affinity and pod affinity.

use std::fmt;

use serde::Deserialize;

use super::{Effect, Labels, Node, Requirement, Selector, Str, Taint, null_as_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    #[serde(deserialize_with = "null_as_default")]
    pub key: Str,
    #[serde(deserialize_with = "null_as_default")]
    pub operator: Str,
    #[serde(deserialize_with = "null_as_default")]
    pub value: Str,
    /// Empty for every effect.
    #[serde(deserialize_with = "null_as_default")]
    pub effect: Str,
    #[serde(rename = "tolerationSeconds")]
    pub seconds: Option<i64>,
}

impl Toleration {
    pub fn exists(key: &str, effect: &Effect) -> Self {
        Self { key: key.into(), operator: "Exists".into(), effect: effect.as_str().into(), ..Self::default() }
    }

    /// `None` when the answer rests on an operator that we do not know.
    pub fn tolerates(&self, taint: &Taint) -> Option<bool> {
        let covers = |own: &str, theirs: &str| own.is_empty() || own == theirs;
        if !covers(&self.key, &taint.key) || !covers(&self.effect, taint.effect.as_str()) {
            return Some(false);
        }
        match self.operator.as_str() {
            "Exists" => Some(true),
            "" | "Equal" => Some(self.value == taint.value),
            _ => None,
        }
    }
}

/// One term of a node affinity. Its parts are ANDed, and an empty one matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodeTerm {
    #[serde(deserialize_with = "null_as_default")]
    pub match_expressions: Vec<Requirement>,
    #[serde(deserialize_with = "null_as_default")]
    pub match_fields: Vec<Requirement>,
}

impl NodeTerm {
    pub fn matches(&self, node: &Node) -> bool {
        let name = |field: &Requirement| (field.key == "metadata.name").then_some(&node.name);
        self.match_expressions.len() + self.match_fields.len() > 0
            && self.match_expressions.iter().all(|need| admits(need, node.labels.get(&need.key)))
            && self.match_fields.iter().all(|need| admits(need, name(need)))
    }

    /// The node that it names, if that is all that it does.
    pub(super) fn only_node(&self) -> Option<&Str> {
        match (&self.match_expressions[..], &self.match_fields[..]) {
            ([], [field]) if field.key == "metadata.name" && field.operator == "In" && field.values.len() == 1 => {
                field.values.first()
            }
            _ => None,
        }
    }
}

/// Node affinity has `Gt` and `Lt` beside the operators of label selectors.
fn admits(need: &Requirement, value: Option<&Str>) -> bool {
    let order = || match &need.values[..] {
        [bound] => Some(value?.parse::<i64>().ok()?.cmp(&bound.parse().ok()?)),
        _ => None,
    };
    match need.operator.as_str() {
        "Gt" => order().is_some_and(|order| order.is_gt()),
        "Lt" => order().is_some_and(|order| order.is_lt()),
        _ => need.admits(value) == Some(true),
    }
}

impl fmt::Display for NodeTerm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parts: Vec<_> = self.match_expressions.iter().chain(&self.match_fields).map(ToString::to_string).collect();
        if parts.is_empty() { f.write_str("an empty term") } else { f.write_str(&parts.join(",")) }
    }
}

/// A preferred node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Preference {
    pub weight: i32,
    #[serde(rename = "preference")]
    pub term: NodeTerm,
}

/// One term of a required pod affinity or anti-affinity. The API server has already merged `matchLabelKeys` into it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    /// `None` matches no pod.
    pub label_selector: Option<Selector>,
    #[serde(deserialize_with = "null_as_default")]
    pub namespaces: Vec<Str>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Str,
}

impl PodTerm {
    /// Namespaces are not watched, so their name is the only label of theirs that is known.
    pub fn is_modelled(&self) -> bool {
        self.namespace_selector.iter().flat_map(Selector::keys).all(|key| key == "kubernetes.io/metadata.name")
    }

    /// Whether the term, carried by a pod in `home`, looks into `namespace`.
    pub fn covers(&self, home: &Str, namespace: &Str) -> bool {
        match &self.namespace_selector {
            None if self.namespaces.is_empty() => home == namespace,
            None => self.namespaces.contains(namespace),
            Some(selector) => {
                self.namespaces.contains(namespace)
                    || self.is_modelled()
                        && selector.match_labels.values().all(|name| name == namespace)
                        && selector.match_expressions.iter().all(|need| need.admits(Some(namespace)) == Some(true))
            }
        }
    }

    pub fn matches(&self, home: &Str, namespace: &Str, labels: &Labels) -> bool {
        self.covers(home, namespace) && self.label_selector.as_ref().is_some_and(|selector| selector.matches(labels))
    }
}
