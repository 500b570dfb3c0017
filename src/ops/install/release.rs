//! Deletes rules and does a controller's cleanup for them, whether or not one is running.

use std::{collections::HashMap, sync::Arc};

use chrono::Utc;
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{InstallError, cannot, managers::rule_manager};
use crate::{
    cluster::{Api, ApiError, Call, Listing, Optional, list, paths},
    gate::{Ledger, Plan, plan, put_there},
    model::{FINALIZER, Node, Rule, Str, Taint},
    ops::{guarded_write, patch_at},
};

const WRITES_IN_FLIGHT: usize = 8;
/// How often to list the nodes again when taints are still there.
const ROUNDS: usize = 20;

/// None, where there is no CRD.
pub(super) async fn rules(api: &Api) -> Result<Listing<Arc<Rule>>, InstallError> {
    let listed = list(api, paths::RULES.into(), drop).await.optional().map_err(cannot("list the rules"))?;
    Ok(listed.unwrap_or_default())
}

pub(super) async fn nodes(api: &Api) -> Result<Listing<Node>, InstallError> {
    list(api, paths::NODES.into(), drop).await.map_err(cannot("list the nodes"))
}

/// By uid, who manages each rule that is not ours to delete.
pub(super) async fn rule_managers(api: &Api) -> Result<HashMap<String, String>, InstallError> {
    #[derive(Deserialize)]
    struct MetadataOnly {
        metadata: Value,
    }
    let listed =
        list::<MetadataOnly>(api, paths::RULES.into(), drop).await.optional().map_err(cannot("list the rules"))?;
    let managed = |MetadataOnly { metadata }| Some((metadata["uid"].as_str()?.to_owned(), rule_manager(&metadata)?));
    let objects = listed.unwrap_or_default().whole().map_err(cannot("list the rules"))?;
    Ok(objects.into_iter().filter_map(managed).collect())
}

/// Which taints come off when some rules are deleted and the others stay.
pub(super) struct Cleanup {
    /// Both are marked as being deleted, so that a plan says which taints are theirs.
    going: Vec<Arc<Rule>>,
    staying: Vec<Arc<Rule>>,
}

impl Cleanup {
    pub fn new<'a>(going: &[Arc<Rule>], staying: impl Iterator<Item = &'a Arc<Rule>>) -> Self {
        let deleting = |rule: &Arc<Rule>| Arc::new(Rule { deleting: true, ..Rule::clone(rule) });
        Self { going: going.iter().map(deleting).collect(), staying: staying.map(deleting).collect() }
    }

    pub fn plan(&self, node: &Node) -> Plan {
        let now = Utc::now();
        let staying = plan(node, &self.staying, self, now).release;
        let mut plan = plan(node, &self.going, self, now);
        let (left_on, lifted): (Vec<_>, _) =
            plan.release.into_iter().partition(|rule| belongs_to_any(&rule.spec.taint, &staying));
        plan.release = lifted;
        plan.disown.extend(left_on.into_iter().filter(|rule| put_there(rule, node)));
        plan
    }

    /// Whether no rule that stays has this taint.
    pub fn abandons(&self, taint: &Taint) -> bool {
        !belongs_to_any(taint, &self.staying)
    }
}

impl Ledger for Cleanup {
    /// An enforcing rule also answers for its taint on a node that it does not select: nothing else would lift it.
    fn remembers(&self, rule: &Rule, node: &Node) -> bool {
        rule.recorded_as_held(node) || !rule.spec.dry_run && self.abandons(&rule.spec.taint)
    }

    fn has_room(&self, _: &Rule, _: &Node) -> bool {
        false
    }
}

pub(super) fn belongs_to_any(taint: &Taint, rules: &[Arc<Rule>]) -> bool {
    rules.iter().any(|rule| rule.spec.taint.same_as(taint))
}

/// Makes every controller stop holding for the rule. The finalizer keeps it on record until its taints are gone, so
/// that a run which is cut short can be repeated.
pub(super) async fn begin_deletion(api: &Api, rule: &Rule) -> Result<(), InstallError> {
    set_finalizer(api, rule, true).await?;
    let deletion = Call::delete(paths::rule(&rule.name), &json!({"preconditions": {"uid": rule.uid}}));
    unless_outrun(api.send(deletion).await).map_err(cannot(format!("delete the rule {}", rule.name)))
}

pub(super) async fn set_finalizer(api: &Api, rule: &Rule, wanted: bool) -> Result<(), InstallError> {
    let path = paths::rule(&rule.name);
    let action = format!("{} the finalizer of the rule {}", if wanted { "add" } else { "remove" }, rule.name);
    let decide = |current: Rule| {
        if current.uid != rule.uid || current.has_finalizer() == wanted || wanted && current.deleting {
            return Ok(None);
        }
        let others = current.finalizers.iter().filter(|name| *name != FINALIZER).cloned();
        let finalizers: Vec<Str> = others.chain(wanted.then(|| FINALIZER.into())).collect();
        Ok(Some(patch_at(&path, &current.version, json!({"metadata": {"finalizers": finalizers}}))))
    };
    match guarded_write(api, &path, decide).await {
        Err(error) if !error.is_not_found() => Err(cannot(action)(error)),
        _ => Ok(()),
    }
}

/// Returns once a fresh list shows no node with a taint to lift.
pub(super) async fn lift_taints(api: &Api, cleanup: &Cleanup) -> Result<(), InstallError> {
    for _ in 0..ROUNDS {
        let mut held = nodes(api).await?.objects;
        held.retain(|node| cleanup.plan(node).actions().next().is_some());
        if held.is_empty() {
            return Ok(());
        }
        let writes = stream::iter(held).map(|node| async move {
            let patch = cleanup.plan(&node).patch(&node, Utc::now());
            let outcome = api.send(Call::merge_patch(paths::node(&node.name), &patch).metadata_only()).await;
            unless_outrun(outcome).map_err(cannot(format!("release the node {}", node.name)))
        });
        writes.buffer_unordered(WRITES_IN_FLIGHT).try_collect::<()>().await?;
    }
    Err(InstallError::Blocked("something keeps putting the rules' taints back; stop it and uninstall again".into()))
}

/// An object that has changed since it was read is left to the next look, and one that is gone needs no write.
fn unless_outrun<T>(outcome: Result<T, ApiError>) -> Result<(), ApiError> {
    match outcome {
        Err(error) if !error.is_conflict() && !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}
