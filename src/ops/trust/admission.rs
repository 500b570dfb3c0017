//! Whether the NodeRestriction plugin is on, and whether the bootstrap policy is installed.

use http::HeaderName;
use k8s_openapi::api::{
    admissionregistration::v1::{ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding},
    authentication::v1::SelfSubjectReview,
};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    analysis::trust::BOOTSTRAP_POLICY_NAME,
    cluster::{Api, Call, paths},
    model::{ApiResource, Node},
};

const PLUGIN_CALLS: &str = "apiserver_admission_controller_admission_duration_seconds_count{";
const PROBE_LABEL: &str = "node-restriction.kubernetes.io/nodegate-probe";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Answer {
    Yes,
    No,
    Unknown,
}

/// An answer, and how it is known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Check {
    pub answer: Answer,
    pub because: String,
}

impl Check {
    pub(super) fn new(answer: Answer, because: impl Into<String>) -> Self {
        Self { answer, because: because.into() }
    }
}

pub(super) async fn from_metrics(api: &Api) -> Check {
    match api.send(Call::get("/metrics")).await {
        Ok(reply) => read_metrics(&String::from_utf8_lossy(&reply.body)),
        Err(error) => Check::new(Answer::Unknown, format!("cannot read the API server's /metrics: {error}")),
    }
}

/// The plugin is called for every create of any kind, so once others have seen one, its absence means that it is off.
fn read_metrics(metrics: &str) -> Check {
    let calls = || metrics.lines().filter_map(|line| line.strip_prefix(PLUGIN_CALLS));
    if calls().any(|labels| labels.contains(r#"name="NodeRestriction""#)) {
        Check::new(Answer::Yes, "the API server's metrics show it at work")
    } else if calls().any(|labels| labels.contains(r#"operation="CREATE""#) && labels.contains(r#"type="validate""#)) {
        Check::new(Answer::No, "the API server's metrics show other admission plugins at work, and not this one")
    } else {
        Check::new(Answer::Unknown, "the API server's metrics say nothing of admission plugins")
    }
}

/// Asks the server, in a dry run, whether the node may give itself a protected label.
pub(super) async fn from_probe(api: &Api, node: &Node) -> Check {
    let user = format!("system:node:{}", node.name);
    let as_node = |call: Call| {
        call.header(HeaderName::from_static("impersonate-user"), &user)
            .header(HeaderName::from_static("impersonate-group"), "system:nodes")
    };
    let patch = json!({"metadata": {"labels": {PROBE_LABEL: "true"}}});
    match api.send(as_node(Call::merge_patch(paths::node(&node.name), &patch).dry_run())).await {
        Err(error) if error.code() == Some(403) && error.to_string().contains("is not allowed to modify labels") => {
            Check::new(Answer::Yes, format!("a dry run as {user} was refused a protected label"))
        }
        Err(error) => Check::new(Answer::Unknown, format!("the dry run as {user} proves nothing: {error}")),
        Ok(_) => {
            // A proxy on the way can replace the identity that we asked for.
            let reviews = ApiResource::of::<SelfSubjectReview>().collection(None);
            let who = api.send(as_node(Call::create(reviews, &SelfSubjectReview::default())));
            match who.await.and_then(|reply| reply.json::<Value>()) {
                Ok(review) if review["status"]["userInfo"]["username"] == *user => {
                    Check::new(Answer::No, format!("a dry run as {user} was granted a protected label"))
                }
                _ => Check::new(Answer::Unknown, format!("a dry run passed, but may not have run as {user}")),
            }
        }
    }
}

pub(super) async fn bootstrap_policy(api: &Api) -> Check {
    let policy = ApiResource::of::<ValidatingAdmissionPolicy>().path(None, BOOTSTRAP_POLICY_NAME);
    let binding = ApiResource::of::<ValidatingAdmissionPolicyBinding>().path(None, BOOTSTRAP_POLICY_NAME);
    match tokio::try_join!(api.get::<Value>(&policy), api.get::<Value>(&binding)) {
        Ok((_, binding)) => {
            let denies =
                binding["spec"]["validationActions"].as_array().is_some_and(|all| all.contains(&"Deny".into()));
            if denies && binding["spec"]["policyName"] == BOOTSTRAP_POLICY_NAME {
                Check::new(Answer::Yes, format!("{BOOTSTRAP_POLICY_NAME} is installed"))
            } else {
                Check::new(Answer::No, format!("the binding {BOOTSTRAP_POLICY_NAME} does not enforce the policy"))
            }
        }
        Err(error) if error.is_not_found() => {
            Check::new(Answer::No, format!("{BOOTSTRAP_POLICY_NAME} is not installed"))
        }
        Err(error) => Check::new(Answer::Unknown, format!("cannot read admission policies: {error}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn absence_from_the_metrics_counts_only_beside_other_plugins() {
        let line = |name| format!("{PLUGIN_CALLS}name=\"{name}\",operation=\"CREATE\",type=\"validate\"}} 3\n");
        assert_eq!(read_metrics(&(line("Priority") + &line("NodeRestriction"))).answer, Answer::Yes);
        assert_eq!(read_metrics(&line("Priority")).answer, Answer::No);
        assert_eq!(read_metrics("go_goroutines 12\n").answer, Answer::Unknown);
    }
}
