//! A Job, as far as it decides what losing one of its pods costs.

use k8s_openapi::api::batch;
use serde::{Deserialize, de::IgnoredAny};

use super::{ApiResource, Key, Object, Role, Str, null_as_default};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Job {
    pub key: Key,
    pub on_eviction: OnEviction,
}

/// What the Job's controller makes of a pod that is evicted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnEviction {
    /// Its `podFailurePolicy` ignores disruptions.
    Replace,
    /// It counts as a failure, and the Job fails with more than `backoffLimit` of those.
    Count { failed: u32, backoff_limit: u32 },
    /// By its `podFailurePolicy`.
    FailJob,
    /// The Job goes on, but can no longer succeed.
    FailIndex,
    /// It depends on the exit code, or on how often the pod's index has failed.
    Unknown,
}

impl Object for Job {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<batch::v1::Job>();
    const ROLE: Role = Role::Extra;
    const IS_NAMESPACED: bool = true;

    fn key(&self) -> Key {
        self.key.clone()
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Key,
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: JobStatus,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    backoff_limit: Option<u32>,
    backoff_limit_per_index: Option<u32>,
    pod_failure_policy: Option<FailurePolicy>,
}

#[derive(Default, Deserialize)]
struct JobStatus {
    failed: Option<u32>,
}

#[derive(Deserialize)]
struct FailurePolicy {
    rules: Option<Vec<FailureRule>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FailureRule {
    action: Str,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Option<Vec<OnCondition>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExitCodes {
    operator: Str,
    values: Vec<i32>,
    #[serde(rename = "containerName")]
    container: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct OnCondition {
    #[serde(rename = "type")]
    kind: Str,
    status: Option<Str>,
}

impl FailureRule {
    /// For a pod that was evicted, and whose containers exited with this code.
    fn matches(&self, exit_code: i32) -> bool {
        let is_disruption =
            |on: &OnCondition| on.kind == "DisruptionTarget" && on.status.as_deref().unwrap_or("True") == "True";
        let by_code = |codes: &ExitCodes| codes.values.contains(&exit_code) == (codes.operator == "In");
        self.on_pod_conditions.iter().flatten().any(is_disruption) || self.on_exit_codes.as_ref().is_some_and(by_code)
    }
}

impl From<Wire> for Job {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let failed = status.failed.unwrap_or(0);
        let counted = match spec.backoff_limit_per_index {
            None => OnEviction::Count { failed, backoff_limit: spec.backoff_limit.unwrap_or(6) },
            Some(0) => OnEviction::FailIndex,
            Some(limit) if failed < limit => OnEviction::Replace,
            Some(_) => OnEviction::Unknown,
        };
        let rules = spec.pod_failure_policy.and_then(|policy| policy.rules).unwrap_or_default();
        let outcome = |exit_code| match rules.iter().find(|rule| rule.matches(exit_code)) {
            Some(FailureRule { on_exit_codes: Some(ExitCodes { container: Some(_), .. }), .. }) => OnEviction::Unknown,
            Some(rule) if rule.action == "Ignore" => OnEviction::Replace,
            Some(rule) if rule.action == "FailJob" => OnEviction::FailJob,
            Some(rule) if rule.action == "FailIndex" => OnEviction::FailIndex,
            _ => counted,
        };
        // An evicted container ends by SIGTERM or by SIGKILL.
        let [terminated, killed] = [143, 137].map(outcome);
        Self { key: metadata, on_eviction: if terminated == killed { killed } else { OnEviction::Unknown } }
    }
}
