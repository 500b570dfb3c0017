//! The status of a NodeReadinessRule, as the API stores it.

use serde::{Deserialize, Serialize};

use super::{Status, Str, Time};

/// The CRD's limit on each list in the status.
pub const STATUS_LIST_LIMIT: usize = 5000;

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuleStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub applied_nodes: Vec<Str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_nodes: Vec<NodeFailure>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub node_evaluations: Vec<NodeEvaluation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run_results: Option<DryRunResults>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeFailure {
    pub node_name: Str,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Str>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<Str>,
    pub last_evaluation_time: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeEvaluation {
    pub node_name: Str,
    pub condition_results: Vec<ConditionResult>,
    pub taint_status: TaintStatus,
    pub last_evaluation_time: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ConditionResult {
    #[serde(rename = "type")]
    pub kind: Str,
    pub current_status: Status,
    pub required_status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_status: Option<Status>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub enum TaintStatus {
    Present,
    Absent,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DryRunResults {
    #[serde(default)]
    pub affected_nodes: i32,
    #[serde(default)]
    pub taints_to_add: i32,
    #[serde(default)]
    pub taints_to_remove: i32,
    #[serde(default)]
    pub risky_operations: i32,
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
