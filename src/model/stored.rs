//! The spec and the status of a rule as a cluster holds them, under a CRD that may be newer than this program.

use serde::{Deserialize, Deserializer, de::value::StrDeserializer};

use super::{
    ConditionResult, DryRunResults, Effect, Mode, NodeEvaluation, NodeFailure, Policy, RequiredCondition, RuleSpec,
    RuleStatus, Selector, Stamp, Status, Str, Taint, TaintStatus,
};

/// A spec as far as we understand it.
pub struct StoredSpec {
    pub spec: RuleSpec,
    /// The fields and values that `spec` leaves out, such as `spec.suspend`.
    pub unknown: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WireSpec {
    conditions: Vec<RequiredCondition>,
    condition_policy: Option<Str>,
    taint: Taint,
    enforcement_mode: Str,
    node_selector: Selector,
    #[serde(default)]
    dry_run: bool,
}

impl<'de> Deserialize<'de> for StoredSpec {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut unknown = Vec::new();
        let wire: WireSpec = serde_ignored::deserialize(from, |field| unknown.push(format!("spec.{field}")))?;
        let mut refuse = |field: &str, word: &Str| unknown.push(format!("the {field} {word:?}"));
        // A word that we do not know is read as the one that releases a node least readily, and marks none as done.
        let enforcement_mode = variant(&wire.enforcement_mode).unwrap_or_else(|| {
            refuse("enforcementMode", &wire.enforcement_mode);
            Mode::Continuous
        });
        let condition_policy = wire.condition_policy.map(|policy| {
            variant(&policy).unwrap_or_else(|| {
                refuse("conditionPolicy", &policy);
                Policy::AllOf
            })
        });
        if let Effect::Other(effect) = &wire.taint.effect {
            refuse("effect", effect);
        }
        for need in &wire.conditions {
            for status in need.default_status.iter().chain([&need.required_status]) {
                if let Status::Other(status) = status {
                    refuse("status", status);
                }
            }
        }
        let WireSpec { conditions, taint, node_selector, dry_run, .. } = wire;
        let spec = RuleSpec { conditions, condition_policy, taint, enforcement_mode, node_selector, dry_run };
        Ok(Self { spec, unknown })
    }
}

fn variant<'a, T: Deserialize<'a>>(word: &'a str) -> Option<T> {
    T::deserialize(StrDeserializer::<serde::de::value::Error>::new(word)).ok()
}

/// A status whose entries may lack a field, or hold a time or a word that we cannot read.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoredStatus {
    observed_generation: Option<i64>,
    applied_nodes: Option<Vec<Str>>,
    failed_nodes: Option<Vec<Entry>>,
    node_evaluations: Option<Vec<Entry>>,
    dry_run_results: Option<DryRunResults>,
}

/// Of either list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    node_name: Str,
    reason: Option<Str>,
    message: Option<Str>,
    condition_results: Option<Vec<ConditionResult>>,
    taint_status: Option<Str>,
    last_evaluation_time: Stamp,
}

impl From<StoredStatus> for RuleStatus {
    fn from(status: StoredStatus) -> Self {
        let failed_nodes = status.failed_nodes.into_iter().flatten().map(|entry| NodeFailure {
            node_name: entry.node_name,
            reason: entry.reason,
            message: entry.message,
            last_evaluation_time: entry.last_evaluation_time.time().unwrap_or_default(),
        });
        let node_evaluations = status.node_evaluations.into_iter().flatten().map(|entry| NodeEvaluation {
            node_name: entry.node_name,
            condition_results: entry.condition_results.unwrap_or_default(),
            taint_status: entry.taint_status.and_then(|word| variant(&word)).unwrap_or(TaintStatus::Absent),
            last_evaluation_time: entry.last_evaluation_time.time().unwrap_or_default(),
        });
        Self {
            observed_generation: status.observed_generation,
            applied_nodes: status.applied_nodes.unwrap_or_default(),
            failed_nodes: failed_nodes.collect(),
            node_evaluations: node_evaluations.collect(),
            dry_run_results: status.dry_run_results,
        }
    }
}
