//! Deletes rules and does a controller's cleanup for them, whether or not one is running.

use std::sync::Arc;

use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{InstallError, cannot};
use crate::{
    cluster::{Api, ApiError, Call, Optional, list, patch_at, paths},
    gate::Plan,
    model::{FINALIZER, Node, Rule, Str, Taint},
};

const WRITES_IN_FLIGHT: usize = 8;
/// How often to start again from fresh state when others keep writing.
const ROUNDS: usize = 20;

/// None, where there is no CRD.
pub(super) async fn rules(api: &Api) -> Result<Vec<Arc<Rule>>, InstallError> {
    let listed = list(api, paths::RULES.into(), drop).await.optional().map_err(cannot("list the rules"))?;
    Ok(listed.unwrap_or_default().0)
}

pub(super) async fn nodes(api: &Api) -> Result<Vec<Node>, InstallError> {
    Ok(list(api, paths::NODES.into(), drop).await.map_err(cannot("list the nodes"))?.0)
}

pub(super) fn belongs_to_any(taint: &Taint, rules: &[Arc<Rule>]) -> bool {
    rules.iter().any(|rule| rule.spec.taint.same_as(taint))
}

/// Makes every controller stop holding for the rule. The finalizer keeps it on record until its taints are gone, so
/// that a run which is cut short can be repeated.
pub(super) async fn begin_deletion(api: &Api, rule: &Rule) -> Result<(), InstallError> {
    set_finalizer(api, rule, true).await?;
    let deletion = Call::delete(paths::rule(&rule.name), &json!({"preconditions": {"uid": rule.uid}}));
    settled(api.send(deletion).await).map(drop).map_err(cannot(format!("delete the rule {}", rule.name)))
}

pub(super) async fn set_finalizer(api: &Api, rule: &Rule, wanted: bool) -> Result<(), InstallError> {
    let path = paths::rule(&rule.name);
    let action = format!("{} the finalizer of the rule {}", if wanted { "add" } else { "remove" }, rule.name);
    for _ in 0..ROUNDS {
        let Some(current) = api.get::<Rule>(&path).await.optional().map_err(cannot(&action))? else { return Ok(()) };
        if current.uid != rule.uid || current.has_finalizer() == wanted || wanted && current.deleting {
            return Ok(());
        }
        let others = current.finalizers.iter().filter(|name| *name != FINALIZER).cloned();
        let finalizers: Vec<Str> = others.chain(wanted.then(|| FINALIZER.into())).collect();
        let patch = patch_at(&path, &current.version, json!({"metadata": {"finalizers": finalizers}}));
        if settled(api.send(patch).await).map_err(cannot(&action))? {
            return Ok(());
        }
    }
    Err(InstallError::Blocked(format!("cannot {action}: others keep writing to it")))
}

/// Returns once a fresh list shows no node with a taint of these rules.
pub(super) async fn lift_taints(api: &Api, rules: &[Arc<Rule>]) -> Result<(), InstallError> {
    let plan = &Plan { release: rules.into(), ..Plan::default() };
    for _ in 0..ROUNDS {
        let mut held = nodes(api).await?;
        held.retain(|node| node.taints.iter().any(|taint| belongs_to_any(taint, rules)));
        if held.is_empty() {
            return Ok(());
        }
        let writes = stream::iter(held).map(|node| async move {
            let patch = plan.patch(&node, Utc::now());
            let outcome = api.send(Call::merge_patch(paths::node(&node.name), &patch).metadata_only()).await;
            settled(outcome).map(drop).map_err(cannot(format!("release the node {}", node.name)))
        });
        writes.buffer_unordered(WRITES_IN_FLIGHT).try_collect::<()>().await?;
    }
    Err(InstallError::Blocked("something keeps putting the rules' taints back; stop it and uninstall again".into()))
}

/// False when the object has changed since it was read. One that is gone needs no write.
fn settled<T>(outcome: Result<T, ApiError>) -> Result<bool, ApiError> {
    match outcome {
        Err(error) if error.is_conflict() => Ok(false),
        outcome => outcome.optional().map(|_| true),
    }
}
