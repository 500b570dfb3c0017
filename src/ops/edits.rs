//! The writes that a person asks for. Each acts only on what that person saw, and outlasts unrelated changes.

use serde_json::{Value, json};

use super::{WriteError, guarded_write};
use crate::{
    cluster::{Api, Call, paths},
    gate::Plan,
    model::{Node, Object, Rule, Taint},
};

/// `what` is like `rule cni`.
pub fn changed_meanwhile(what: &str) -> String {
    format!("somebody else changed {what} since you looked, so nothing was written to it")
}

/// A guarded write, where `None` from `decide` means that the object is no longer what the person saw.
async fn edit<T: Object>(
    api: &Api,
    path: &str,
    what: String,
    decide: impl Fn(&T) -> Option<Call>,
) -> Result<(), WriteError> {
    let stale = || WriteError::Stale(changed_meanwhile(&what));
    match guarded_write(api, path, |fresh| decide(&fresh).map(Some).ok_or_else(stale)).await {
        Err(error) if error.is_not_found() || error == WriteError::Contended => Err(stale()),
        outcome => outcome.map(drop),
    }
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
pub async fn patch_rule(api: &Api, seen: &Rule, patch: Value) -> Result<(), WriteError> {
    let path = paths::rule(&seen.name);
    let decide = |fresh: &Rule| fresh.same_intent(seen).then(|| patch_at(&path, &fresh.version, patch.clone()));
    edit(api, &path, format!("rule {}", seen.name), decide).await
}

pub async fn delete_rule(api: &Api, seen: &Rule) -> Result<(), WriteError> {
    let path = paths::rule(&seen.name);
    let decide = |fresh: &Rule| fresh.same_intent(seen).then(|| deletion(fresh, &[]));
    edit(api, &path, format!("rule {}", seen.name), decide).await
}

/// Sends the merge patch that `patch` makes of the node as it is now, if it is still the same node.
pub async fn patch_node(api: &Api, seen: &Node, patch: impl Fn(&Node) -> Option<Value>) -> Result<(), WriteError> {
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

pub async fn cordon(api: &Api, seen: &Node, on: bool) -> Result<(), WriteError> {
    patch_node(api, seen, |_| Some(json!({"spec": {"unschedulable": on.then_some(true)}}))).await
}

/// The node's labels decide which rules own its taints, so they too must be as they were seen.
pub async fn remove_taints(api: &Api, seen: &Node, taints: &[Taint]) -> Result<(), WriteError> {
    patch_node(api, seen, |fresh| (fresh.labels == seen.labels).then(|| Plan::lifting(fresh, taints))).await
}
