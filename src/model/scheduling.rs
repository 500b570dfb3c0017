//! What a pod asks of a node: tolerations, node affinity and pod affinity.

use std::fmt;

use serde::Deserialize;

use super::{Effect, Labels, Node, Requirement, Selector, Str, Taint, null_as_default};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, serde::Serialize)]
#[serde(default)]
pub struct Toleration {
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "str::is_empty")]
    pub key: Str,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "str::is_empty")]
    pub operator: Str,
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "str::is_empty")]
    pub value: Str,
    /// Empty for every effect.
    #[serde(deserialize_with = "null_as_default", skip_serializing_if = "str::is_empty")]
    pub effect: Str,
    #[serde(rename = "tolerationSeconds", skip_serializing_if = "Option::is_none")]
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

/// As the taints that it tolerates are spelt: `key=value:Effect`, with "any" for what it leaves open.
impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.operator == "Exists", self.effect.as_str()) {
            (true, "") => write!(f, "{}, with any value and effect", self.key),
            (true, effect) => write!(f, "{}:{effect}, with any value", self.key),
            (false, "") => write!(f, "{}={}, with any effect", self.key, self.value),
            (false, effect) => write!(f, "{}={}:{effect}", self.key, self.value),
        }
    }
}

/// One term of a node affinity. Its parts are ANDed, and an empty one matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, serde::Serialize)]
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
        self.matches_labels(node) && self.match_fields.iter().all(|need| admits(need, name(need)))
    }

    /// As a volume's affinity is read, which passes over `matchFields`.
    pub fn matches_labels(&self, node: &Node) -> bool {
        self.match_expressions.len() + self.match_fields.len() > 0
            && self.match_expressions.iter().all(|need| admits(need, node.labels.get(&need.key)))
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

/// A NodeSelector as the API sends it.
#[derive(Deserialize)]
pub(super) struct NodeTerms {
    #[serde(rename = "nodeSelectorTerms", default, deserialize_with = "null_as_default")]
    pub terms: Vec<NodeTerm>,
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
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, serde::Serialize)]
#[serde(default)]
pub struct Preference {
    pub weight: i32,
    #[serde(rename = "preference")]
    pub term: NodeTerm,
}

/// One term of a required pod affinity or anti-affinity. The API server has already merged `matchLabelKeys` into it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, serde::Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodTerm {
    /// `None` matches no pod.
    pub label_selector: Option<Selector>,
    #[serde(deserialize_with = "null_as_default")]
    pub namespaces: Vec<Str>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Str,
}

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

impl PodTerm {
    /// By another label than the name, which is known without reading the namespaces.
    pub fn selects_namespaces_by_label(&self) -> bool {
        self.namespace_selector.iter().flat_map(Selector::keys).any(|key| key != NAMESPACE_NAME)
    }

    /// Whether the term, carried by a pod in `home`, looks into `namespace`. `None` when that rests on labels of the
    /// namespace that were not read.
    pub fn covers(&self, home: &Str, namespace: &Str, labels: Option<&Labels>) -> Option<bool> {
        match (&self.namespace_selector, labels) {
            _ if self.namespaces.contains(namespace) => Some(true),
            (None, _) => Some(self.namespaces.is_empty() && home == namespace),
            (Some(selector), _) if !self.selects_namespaces_by_label() => {
                Some(selector.matches(&Labels::from_iter([(NAMESPACE_NAME, namespace.clone())])))
            }
            (Some(selector), labels) => labels.map(|labels| selector.matches(labels)),
        }
    }
}

/// A topology spread constraint with `DoNotSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub topology_key: Str,
    pub max_skew: usize,
    pub min_domains: usize,
    /// With the pod's own values of `matchLabelKeys`. `None` matches no pod.
    pub selector: Option<Selector>,
    /// Only the nodes that the pod's nodeSelector and affinity allow are counted.
    pub honours_affinity: bool,
    /// Only the nodes whose taints it tolerates are counted.
    pub honours_taints: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Str,
    /// `None` is every address.
    pub address: Option<Str>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        let share_an_address = self.address.is_none() || other.address.is_none() || self.address == other.address;
        self.port == other.port && self.protocol == other.protocol && share_an_address
    }
}
