//! Puts a new version of a rule in the place of the old, whose spec cannot be edited.
//!
//! 1. A twin with the new spec is created beside the old rule.
//! 2. Once the twin is enforced, the old rule is deleted.
//! 3. The new rule is created under the old name.
//! 4. Once that is enforced, the twin is deleted.
//!
//! Some rule covers every node throughout. The twin's annotations are the only record of progress, so anybody can
//! take up a replacement that was interrupted. A rule that changes its name is its own twin, and ends at step 2.

mod error;
mod remarks;
mod steps;

use std::{collections::BTreeSet, sync::Arc};

pub use error::{ReplaceError, StepError};
pub use remarks::{caveats, diff};
use serde_json::{Value, json};

use self::steps::Steps;
use crate::cluster::{Api, ApiError, Call, Store, paths};
use crate::model::{
    BECOMES, BOOTSTRAP_FROM, BOOTSTRAP_PREFIX, Cluster, Defect, Kind, Mode, REPLACES, REPLACES_UID, Rule, Str, clip,
    some_of,
};

const TWIN_SUFFIX: &str = "-next";
const TWIN_MARKS: [&str; 3] = [REPLACES, REPLACES_UID, BECOMES];

/// Creates a rule, always as a dry run, and returns the server's warnings. With `dry_run`, the server only checks it.
pub async fn apply_rule(api: &Api, rule: &Rule, dry_run: bool) -> Result<Vec<String>, ApiError> {
    let mut manifest = rule.manifest();
    manifest["spec"]["dryRun"] = true.into();
    let call = create(&manifest);
    Ok(api.send(if dry_run { call.dry_run() } else { call }).await?.warnings)
}

/// Strict, or an older CRD would drop the fields that it lacks, and the rule would mean something else.
fn create(manifest: &Value) -> Call {
    Call::create(paths::RULES, manifest).query("fieldValidation", "Strict")
}

/// The twins of replacements that have begun and not ended.
pub fn unfinished(cluster: &Cluster) -> Vec<Arc<Rule>> {
    cluster.rules.values().filter(|rule| marks(rule).is_some()).cloned().collect()
}

/// The old rule's name and uid, and the name to end up with.
fn marks(twin: &Rule) -> Option<[&Str; 3]> {
    let [name, uid, becomes] = TWIN_MARKS.map(|key| twin.annotations.get(key));
    Some([name?, uid?, becomes?])
}

/// Why this replacement may not start.
pub fn obstacle(cluster: &Cluster, old: &Rule, new: &Rule) -> Option<String> {
    let involves_old = |twin: &&Arc<Rule>| twin.name == old.name || twin.annotations.get(REPLACES) == Some(&old.name);
    if old.deleting {
        Some(format!("{} is being deleted", old.name))
    } else if let Some(Defect::Unknown(parts)) = &old.defect {
        Some(format!("the new rule would lose what this version of nodegate does not know: {}", some_of(parts, 3)))
    } else if let Some(twin) = unfinished(cluster).iter().find(involves_old) {
        Some(format!("an earlier replacement is unfinished: resume it from {} first", twin.name))
    } else if new.spec.dry_run && !old.spec.dry_run {
        Some("a dry run in place of an enforcing rule would release its nodes; try it under another name".into())
    } else {
        let brake = new.brakes.malformed.first().map(ToString::to_string);
        brake.or_else(|| new.defect.as_ref().map(ToString::to_string))
    }
}

/// Turns `old` into `new`, by a patch if that will do, and returns when it is done. Nothing is written if the
/// cluster's rule is no longer `old`. With `regate`, nodes that finished bootstrap must pass the new rule too.
///
/// `store` must be following nodes and rules. Dropping the future at any point leaves a state that [`resume`] takes up.
pub async fn start(api: &Api, store: &Store, old: &Rule, new: &Rule, regate: bool) -> Result<(), ReplaceError> {
    let steps = Steps { api, store, subject: new.name.clone() };
    let regate = regate && new.spec.enforcement_mode == Mode::BootstrapOnly;
    if !old.needs_replacement_by(new) && !regate {
        return steps.patch(old, new).await.map_err(ReplaceError::Patch);
    }
    let cluster = store.snapshot();
    if let Some(obstacle) = obstacle(&cluster, old, new) {
        return Err(ReplaceError::Obstacle(obstacle));
    }
    if !cluster.is_live(&[Kind::Nodes, Kind::Rules]) {
        return Err(ReplaceError::Obstacle("the view of nodes and rules is not live".into()));
    }
    steps.rehearse_deletion(old).await.map_err(ReplaceError::NotStarted)?;
    let twin = steps.create(&twin_manifest(&cluster, old, new, regate)).await.map_err(ReplaceError::NotStarted)?;
    steps.retire(old, &twin).await.map_err(|cause| steps.stopped(&twin, cause))?;
    resume(api, store, &twin).await
}

/// Carries a replacement on from wherever it stopped.
pub async fn resume(api: &Api, store: &Store, twin: &Rule) -> Result<(), ReplaceError> {
    let [old_name, old_uid, becomes] = marks(twin).ok_or_else(|| ReplaceError::NoTwin(twin.name.clone()))?;
    let steps = Steps { api, store, subject: becomes.clone() };
    let finish = async {
        let old = steps.read(old_name).await?.filter(|old| old.uid == *old_uid);
        if let Some(old) = &old {
            steps.retire(old, twin).await?;
        }
        let Some(twin) = steps.read(&twin.name).await?.filter(|found| found.uid == twin.uid) else {
            return steps.read(becomes).await?.map(drop).ok_or_else(|| StepError::deleted(&twin.name));
        };
        let mut settled = twin.clone();
        settled.annotations = twin.annotations.without(&TWIN_MARKS);
        if twin.name == *becomes {
            return steps.patch(&twin, &settled).await;
        }
        settled.name = becomes.clone();
        let heir = match steps.read(becomes).await? {
            Some(found) if found.needs_replacement_by(&settled) => {
                return Err(StepError::Interference(format!("somebody created a different {becomes} meanwhile")));
            }
            Some(found) => found,
            None if twin.deleting => {
                return Err(StepError::Interference(format!("somebody is deleting {}", twin.name)));
            }
            None => {
                let inherited = bootstrap_list(&settled).chain([&*twin.uid]).collect();
                steps.create(&with_bootstraps(&settled, inherited)).await?
            }
        };
        steps.retire(&twin, &heir).await
    };
    finish.await.map_err(|cause| steps.stopped(twin, cause))?;
    steps.note(format!("{old_name} is replaced"));
    Ok(())
}

fn twin_manifest(cluster: &Cluster, old: &Rule, new: &Rule, regate: bool) -> Value {
    // Marks that no node carries any more are left behind, or the list would grow with every replacement.
    let in_use = |key: &&Str| cluster.nodes.values().any(|node| node.annotations.contains(key));
    let earlier = old.bootstrap_keys.iter().filter(in_use).filter_map(|key| key.strip_prefix(BOOTSTRAP_PREFIX));
    let added = bootstrap_list(new).filter(|entry| !bootstrap_list(old).any(|known| known == *entry));
    let inherited = if regate { BTreeSet::new() } else { earlier.chain(added).chain([&*old.uid]).collect() };
    let mut manifest = with_bootstraps(new, inherited);
    // Enforcing is a decision of its own, so a dry run stays one.
    manifest["spec"]["dryRun"] = old.spec.dry_run.into();
    let metadata = &mut manifest["metadata"];
    metadata["name"] = twin_name(old, new).into();
    for (key, value) in TWIN_MARKS.into_iter().zip([&old.name, &old.uid, &new.name]) {
        metadata["annotations"][key] = json!(value);
    }
    manifest
}

fn twin_name(old: &Rule, new: &Rule) -> String {
    if old.name != new.name {
        return new.name.to_string();
    }
    clip(&old.name, 253 - TWIN_SUFFIX.len()).trim_end_matches('.').to_owned() + TWIN_SUFFIX
}

fn bootstrap_list(rule: &Rule) -> impl Iterator<Item = &str> {
    rule.annotations.list(BOOTSTRAP_FROM)
}

/// The rule's manifest, with the finished bootstraps of these rules, and of no others, counting as its own.
fn with_bootstraps(rule: &Rule, inherited: BTreeSet<&str>) -> Value {
    let mut manifest = Rule { annotations: rule.annotations.without(&[BOOTSTRAP_FROM]), ..rule.clone() }.manifest();
    if rule.spec.enforcement_mode == Mode::BootstrapOnly && !inherited.is_empty() {
        manifest["metadata"]["annotations"][BOOTSTRAP_FROM] = Vec::from_iter(inherited).join(",").into();
    }
    manifest
}
