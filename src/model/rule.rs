//! A NodeReadinessRule, with its annotations read and its status reduced to what outlives a controller.

use std::collections::BTreeSet;

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{
    Brakes, Labels, Node, NodeFailure, RULE_API_VERSION, RULE_KIND, RuleSpec, RuleStatus, Stamp, Str, TaintStatus,
    Time, Writer, is_label_value, some_of,
    stored::{StoredSpec, StoredStatus},
};

pub const FINALIZER: &str = "readiness.node.x-k8s.io/cleanup-taints";
/// Followed by the rule's uid, or by its name in older releases of upstream's controller.
pub const BOOTSTRAP_PREFIX: &str = "readiness.k8s.io/bootstrap-completed-";
/// Uids or names of replaced rules, comma-separated: a node that finished their bootstrap has finished this rule's.
pub const BOOTSTRAP_FROM: &str = "nodegate/bootstrap-from";
/// Names the rule that this one is taking over from. The two may share a taint on the same nodes.
pub const REPLACES: &str = "nodegate/replaces";
/// On the twin of an unfinished replacement: the uid of the rule that it [`REPLACES`].
pub const REPLACES_UID: &str = "nodegate/replaces-uid";
/// On the twin of an unfinished replacement: the name that the new version ends up under.
pub const BECOMES: &str = "nodegate/becomes";
/// Names the DaemonSet that reports the rule's conditions.
pub const REPORTER: &str = "nodegate/reporter";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Rule {
    pub name: Str,
    /// Empty for a rule that is not in a cluster.
    pub uid: Str,
    /// The resourceVersion.
    pub version: Str,
    pub generation: i64,
    pub created: Option<Time>,
    pub deleting: bool,
    pub finalizers: Vec<Str>,
    pub labels: Labels,
    /// Without kubectl's copy of the last applied configuration.
    pub annotations: Labels,
    pub spec: RuleSpec,
    pub brakes: Brakes,
    pub defect: Option<Defect>,
    /// Node annotations that mean "bootstrap is done". The first is the one to write.
    pub bootstrap_keys: Vec<Str>,
    pub record: Record,
    /// When we saw it appear or change in what it asks for.
    pub seen_changed: Option<Time>,
}

/// Something that the API admits, but that cannot work.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Defect {
    #[error("the nodeSelector is malformed, so the rule selects no node: {0}")]
    Selector(String),
    #[error("no node can carry the taint value {0:?}: use at most 63 letters, digits, '-', '_' and '.'")]
    TaintValue(Str),
    /// Fields and values from a newer CRD, such as `spec.suspend`.
    #[error("this version of nodegate does not know {}, so the rule adds no taint", some_of(.0, 3))]
    Unknown(Vec<String>),
}

/// What an enforcer last wrote in the rule's status.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub observed_generation: Option<i64>,
    /// Nodes listed with the taint present.
    pub held: BTreeSet<Str>,
    pub failed: Vec<NodeFailure>,
    /// See [`RuleStatus::digest`].
    pub digest: u64,
    /// The manager and the time of the latest write.
    pub written: Option<(Str, Time)>,
}

impl Rule {
    /// The [`bootstrap_keys`](Self#structfield.bootstrap_keys) of a rule with this uid, name and annotations.
    pub fn bootstrap_keys(uid: &str, name: &str, annotations: &Labels) -> Vec<Str> {
        let suffixes = [uid, name].into_iter().chain(annotations.list(BOOTSTRAP_FROM));
        suffixes
            .filter(|suffix| !suffix.is_empty())
            .map(|suffix| format!("{BOOTSTRAP_PREFIX}{suffix}").into())
            .collect()
    }

    pub fn selects(&self, node: &Node) -> bool {
        !matches!(self.defect, Some(Defect::Selector(_))) && self.spec.node_selector.matches(&node.labels)
    }

    /// Selected, and carrying the taint.
    pub fn holds(&self, node: &Node) -> bool {
        node.taint(&self.spec.taint).is_some() && self.selects(node)
    }

    /// Whether its status lists the node as held. A node made since then only shares the name.
    pub fn recorded_as_held(&self, node: &Node) -> bool {
        let newer =
            self.record.written.as_ref().zip(node.created).is_some_and(|((_, written), created)| created > *written);
        !newer && self.record.held.contains(&node.name)
    }

    pub fn is_enforcing(&self) -> bool {
        !self.spec.dry_run && !self.deleting
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|name| name == FINALIZER)
    }

    /// The same rule, as it would be once enforced.
    pub fn enforced(&self) -> Self {
        let mut rule = self.clone();
        rule.spec.dry_run = false;
        rule
    }

    /// Whether both ask the same of nodes. Status writes and finalizers make no difference.
    pub fn same_intent(&self, other: &Rule) -> bool {
        (&self.uid, &self.spec, &self.annotations, self.deleting)
            == (&other.uid, &other.spec, &other.annotations, other.deleting)
    }

    /// Whether they differ in more than labels, annotations and `dryRun`, which a patch can change.
    pub fn needs_replacement_by(&self, new: &Rule) -> bool {
        self.name != new.name || self.immutable_spec() != new.immutable_spec()
    }

    /// The spec, without the differences that mean nothing or that may be patched.
    pub fn immutable_spec(&self) -> RuleSpec {
        let mut spec = self.spec.clone();
        spec.conditions.sort_by(|a, b| a.kind.cmp(&b.kind));
        spec.condition_policy.get_or_insert_default();
        spec.dry_run = false;
        spec.taint.time_added = None;
        spec
    }

    /// What a person would keep in a file, and what creates the rule.
    pub fn manifest(&self) -> Value {
        let mut metadata = json!({"name": self.name});
        for (field, entries) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            if !entries.is_empty() {
                metadata[field] = json!(entries);
            }
        }
        json!({"apiVersion": RULE_API_VERSION, "kind": RULE_KIND, "metadata": metadata, "spec": self.spec})
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    spec: StoredSpec,
    status: Option<StoredStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Str,
    uid: Str,
    resource_version: Str,
    generation: i64,
    creation_timestamp: Stamp,
    deletion_timestamp: Stamp,
    finalizers: Option<Vec<Str>>,
    labels: Labels,
    #[serde(deserialize_with = "own_annotations")]
    annotations: Labels,
    managed_fields: Option<Vec<Writer>>,
}

fn own_annotations<'de, D: Deserializer<'de>>(from: D) -> Result<Labels, D::Error> {
    Labels::deserialize_where(from, |key| key != "kubectl.kubernetes.io/last-applied-configuration")
}

impl From<Wire> for Rule {
    fn from(Wire { metadata, spec: StoredSpec { spec, unknown }, status }: Wire) -> Self {
        let status = status.map(RuleStatus::from).unwrap_or_default();
        let held = status.node_evaluations.iter().filter(|node| node.taint_status == TaintStatus::Present);
        let status_writers = metadata.managed_fields.into_iter().flatten().filter(|writer| writer.via_status);
        let record = Record {
            observed_generation: status.observed_generation,
            held: held.map(|node| node.node_name.clone()).collect(),
            digest: status.digest(),
            failed: status.failed_nodes,
            written: status_writers
                .filter_map(|writer| Some((writer.manager, writer.time.time()?)))
                .max_by_key(|write| write.1),
        };
        let bootstrap_keys = Self::bootstrap_keys(&metadata.uid, &metadata.name, &metadata.annotations);
        let value = &spec.taint.value;
        let defect = (spec.node_selector.defect().map(Defect::Selector))
            .or_else(|| (!unknown.is_empty()).then_some(Defect::Unknown(unknown)))
            .or_else(|| (!is_label_value(value)).then(|| Defect::TaintValue(value.clone())));
        Self {
            name: metadata.name,
            uid: metadata.uid,
            version: metadata.resource_version,
            generation: metadata.generation,
            created: metadata.creation_timestamp.time(),
            deleting: metadata.deletion_timestamp != Stamp::Absent,
            finalizers: metadata.finalizers.unwrap_or_default(),
            labels: metadata.labels,
            brakes: Brakes::parse(&metadata.annotations),
            annotations: metadata.annotations,
            spec,
            defect,
            bootstrap_keys,
            record,
            seen_changed: None,
        }
    }
}
