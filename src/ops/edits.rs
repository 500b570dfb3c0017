//! The writes that a person asks for. Each acts only on what that person saw, and outlasts unrelated changes.

use serde_json::{Value, json};

use crate::cluster::{Api, ApiError, Call, Optional, paths};
use crate::{
    gate::Plan,
    model::{Node, Object, Rule, Taint},
};

/// Heartbeats and status writes cause conflicts, but not this many in a row.
const ATTEMPTS: usize = 10;

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error("{}", changed_meanwhile(.0))]
    Changed(String),
    #[error(transparent)]
    Api(#[from] ApiError),
}

/// `what` is like `rule cni`.
pub fn changed_meanwhile(what: &str) -> String {
    format!("somebody else changed {what} since you looked, so nothing was written to it")
}

/// Reads the object and sends what `decide` makes of it, which must carry its version as a precondition.
/// `None` from `decide` means that it is no longer what the person saw.
async fn edit<T: Object>(
    api: &Api,
    path: &str,
    what: String,
    decide: impl Fn(&T) -> Option<Call>,
) -> Result<(), EditError> {
    for _ in 0..ATTEMPTS {
        let Some(fresh) = api.get(path).await.optional()? else { break };
        let Some(call) = decide(&fresh) else { break };
        match api.send(call).await {
            Err(error) if error.is_conflict() => {}
            outcome => return Ok(outcome.map(drop)?),
        }
    }
    Err(EditError::Changed(what))
}

pub(super) fn patch_at(path: &str, version: &str, mut patch: Value) -> Call {
    patch["metadata"]["resourceVersion"] = version.into();
    Call::merge_patch(path, &patch)
}

/// Deletes just this version of the rule.
pub(super) fn deletion(rule: &Rule, dry_run: &[&str]) -> Call {
    let preconditions = json!({"uid": rule.uid, "resourceVersion": rule.version});
    Call::delete(paths::rule(&rule.name), &json!({"preconditions": preconditions, "dryRun": dry_run}))
}

/// Sends a merge patch, if the rule still asks for what `seen` does.
pub async fn patch_rule(api: &Api, seen: &Rule, patch: Value) -> Result<(), EditError> {
    let path = paths::rule(&seen.name);
    let decide = |fresh: &Rule| fresh.same_intent(seen).then(|| patch_at(&path, &fresh.version, patch.clone()));
    edit(api, &path, format!("rule {}", seen.name), decide).await
}

pub async fn delete_rule(api: &Api, seen: &Rule) -> Result<(), EditError> {
    let path = paths::rule(&seen.name);
    let decide = |fresh: &Rule| fresh.same_intent(seen).then(|| deletion(fresh, &[]));
    edit(api, &path, format!("rule {}", seen.name), decide).await
}

/// Sends the merge patch that `patch` makes of the node as it is now, if it is still the same node.
pub async fn patch_node(api: &Api, seen: &Node, patch: impl Fn(&Node) -> Option<Value>) -> Result<(), EditError> {
    let path = paths::node(&seen.name);
    let decide = |fresh: &Node| {
        if fresh.uid != seen.uid {
            return None;
        }
        let mut whole = fresh.empty_patch();
        overlay(&mut whole, patch(fresh)?);
        Some(Call::merge_patch(&path, &whole))
    };
    edit(api, &path, format!("node {}", seen.name), decide).await
}

/// Joins two merge patches. Unlike applying one to the other, it keeps the nulls.
fn overlay(base: &mut Value, top: Value) {
    match (base, top) {
        (Value::Object(base), Value::Object(top)) => {
            for (key, value) in top {
                overlay(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, top) => *base = top,
    }
}

pub async fn cordon(api: &Api, seen: &Node, on: bool) -> Result<(), EditError> {
    patch_node(api, seen, |_| Some(json!({"spec": {"unschedulable": on.then_some(true)}}))).await
}

/// The node's labels decide which rules own its taints, so they too must be as they were seen.
pub async fn remove_taints(api: &Api, seen: &Node, taints: &[Taint]) -> Result<(), EditError> {
    patch_node(api, seen, |fresh| (fresh.labels == seen.labels).then(|| Plan::lifting(fresh, taints))).await
}
