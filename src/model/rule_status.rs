//! The status of a NodeReadinessRule, as the API stores it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Status, Str, Time, crd};

/// The reason, in `failedNodes` and in an Event, for a taint that another writer keeps changing back.
pub const CONTESTED: &str = "TaintContested";

/// The CRD's limit on each list in the status.
pub const STATUS_LIST_LIMIT: usize = 5000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct RuleStatus {
    /// The generation of the rule that this status describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub observed_generation: Option<i64>,
    /// Selected nodes that were handled without error.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = STATUS_LIST_LIMIT), inner(length(max = 253)), extend("x-kubernetes-list-type" = "set"))]
    pub applied_nodes: Vec<Str>,
    /// Nodes that could not be brought in line with the rule.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = STATUS_LIST_LIMIT), transform = crd::keyed_by("nodeName"))]
    pub failed_nodes: Vec<NodeFailure>,
    /// Where each selected node stands.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = STATUS_LIST_LIMIT), transform = crd::keyed_by("nodeName"))]
    pub node_evaluations: Vec<NodeEvaluation>,
    /// What a dry run would do if it were enforced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run_results: Option<DryRunResults>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeFailure {
    /// The name of the node.
    #[schemars(schema_with = "crd::node_name")]
    pub node_name: Str,
    /// The kind of failure, in one word.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub reason: Option<Str>,
    /// What went wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 10240))]
    pub message: Option<Str>,
    /// When the node was judged.
    #[schemars(schema_with = "crd::time")]
    pub last_evaluation_time: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeEvaluation {
    /// The name of the node.
    #[schemars(schema_with = "crd::node_name")]
    pub node_name: Str,
    /// The rule's conditions, as read on the node.
    #[schemars(length(max = STATUS_LIST_LIMIT), transform = crd::keyed_by("type"))]
    pub condition_results: Vec<ConditionResult>,
    /// Whether the node carries the rule's taint.
    pub taint_status: TaintStatus,
    /// When the node was judged.
    #[schemars(schema_with = "crd::time")]
    pub last_evaluation_time: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ConditionResult {
    /// The type of the node condition.
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 316))]
    pub kind: Str,
    /// What the node reports. An absent condition shows as Unknown.
    pub current_status: Status,
    /// The status that the rule needs.
    pub required_status: Status,
    /// What the rule takes an absent condition for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_status: Option<Status>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
pub enum TaintStatus {
    Present,
    Absent,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DryRunResults {
    /// How many nodes the rule selects.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub affected_nodes: i32,
    /// How many nodes it would hold.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub taints_to_add: i32,
    /// How many nodes it would release.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub taints_to_remove: i32,
    /// How many selected nodes lack one of its conditions.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub risky_operations: i32,
    /// The same, in words.
    #[schemars(length(min = 1, max = 4096))]
    pub summary: String,
}

impl RuleStatus {
    /// Equal for statuses that differ in their timestamps alone.
    pub fn digest(&self) -> u64 {
        use std::hash::{BuildHasher, Hash, Hasher};
        let mut hasher = foldhash::quality::FixedState::default().build_hasher();
        (self.observed_generation, &self.applied_nodes, &self.dry_run_results).hash(&mut hasher);
        for failure in &self.failed_nodes {
            (&failure.node_name, &failure.reason, &failure.message).hash(&mut hasher);
        }
        for evaluation in &self.node_evaluations {
            (&evaluation.node_name, &evaluation.condition_results, evaluation.taint_status).hash(&mut hasher);
        }
        hasher.finish()
    }
}

impl NodeFailure {
    /// Short enough for one line.
    pub fn cause(&self) -> &str {
        self.message.as_ref().or(self.reason.as_ref()).map_or("", |text| super::clip(text, 300))
    }
}
