//! The spec of a NodeReadinessRule, as the API stores it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Selector, Status, Str, Taint, crd};

pub const RULE_GROUP: &str = "readiness.node.x-k8s.io";
pub const RULE_API_VERSION: &str = "readiness.node.x-k8s.io/v1alpha1";
pub const RULE_KIND: &str = "NodeReadinessRule";

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = crd::fixed_policy)]
pub struct RuleSpec {
    /// The node conditions that decide whether a node is held. Immutable.
    #[schemars(length(min = 1, max = 32), transform = crd::keyed_by("type"), transform = crd::immutable("conditions"))]
    pub conditions: Vec<RequiredCondition>,
    /// Whether all conditions must be met (allOf, the default), or one is enough (anyOf). Immutable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition_policy: Option<Policy>,
    /// The taint that a selected node carries while the conditions are unmet. Immutable.
    #[schemars(schema_with = "crd::taint")]
    pub taint: Taint,
    /// bootstrap-only lets a node go for good once it has passed; continuous holds it again if it fails. Immutable.
    #[schemars(transform = crd::immutable("enforcementMode"))]
    pub enforcement_mode: Mode,
    /// The nodes that the rule applies to. Empty selects every node. Immutable.
    #[schemars(schema_with = "crd::selector", transform = crd::immutable("nodeSelector"))]
    pub node_selector: Selector,
    /// Report in the status what the rule would do, and write nothing to nodes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

/// A condition that a rule needs.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequiredCondition {
    /// The type of the node condition.
    #[serde(rename = "type")]
    #[schemars(length(min = 1, max = 316))]
    pub kind: Str,
    /// The status that meets the need.
    pub required_status: Status,
    /// What an absent condition counts as. Unknown if left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_status: Option<Status>,
}

impl RequiredCondition {
    /// Whether a condition with this status, or an absent one, meets it.
    pub fn met_by(&self, status: Option<&Status>) -> bool {
        *status.or(self.default_status.as_ref()).unwrap_or(&Status::Unknown) == self.required_status
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Policy {
    #[default]
    AllOf,
    AnyOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    BootstrapOnly,
    Continuous,
}
