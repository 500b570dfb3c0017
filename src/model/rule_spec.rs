//! The spec of a NodeReadinessRule, as the API stores it.

use serde::{Deserialize, Serialize};

use super::{Selector, Status, Str, Taint};

pub const RULE_GROUP: &str = "readiness.node.x-k8s.io";
pub const RULE_API_VERSION: &str = "readiness.node.x-k8s.io/v1alpha1";
pub const RULE_KIND: &str = "NodeReadinessRule";

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RuleSpec {
    pub conditions: Vec<Need>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub condition_policy: Option<Policy>,
    pub taint: Taint,
    pub enforcement_mode: Mode,
    pub node_selector: Selector,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
}

/// A condition that a rule needs.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Need {
    #[serde(rename = "type")]
    pub kind: Str,
    pub required_status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_status: Option<Status>,
}

impl Need {
    /// Whether a condition with this status, or an absent one, meets it.
    pub fn met_by(&self, status: Option<&Status>) -> bool {
        *status.or(self.default_status.as_ref()).unwrap_or(&Status::Unknown) == self.required_status
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum Policy {
    #[default]
    AllOf,
    AnyOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    BootstrapOnly,
    Continuous,
}
