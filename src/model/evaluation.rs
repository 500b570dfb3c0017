//! Upstream's NodeReadinessEvaluation, for the times at which it says that taints came and went.

use serde::{Deserialize, Serialize};

use super::{
    ApiResource, Effect, Key, Named, Object, RULE_API_VERSION, Role, Str, Time, null_as_default, time_or_absent,
};

/// It is named after its node.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Evaluation {
    pub metadata: Named,
    #[serde(default, deserialize_with = "null_as_default")]
    pub status: EvaluationStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct EvaluationStatus {
    #[serde(default, deserialize_with = "null_as_default")]
    pub rules: Vec<RuleEvaluation>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuleEvaluation {
    pub taint_key: Option<Str>,
    pub taint_effect: Option<Effect>,
    #[serde(deserialize_with = "time_or_absent")]
    pub taint_added_at: Option<Time>,
    #[serde(deserialize_with = "time_or_absent")]
    pub taint_removed_at: Option<Time>,
}

impl Object for Evaluation {
    const RESOURCE: ApiResource<'static> = ApiResource {
        api_version: RULE_API_VERSION,
        kind: "NodeReadinessEvaluation",
        plural: "nodereadinessevaluations",
    };
    const ROLE: Role = Role::OnRequest;

    fn key(&self) -> Key {
        self.metadata.key()
    }
}
