//! The writes behind a finding's fix.

use serde_json::{Value, json};

use super::{WriteError, changed_meanwhile, guarded_write, patch_at};
use crate::{
    cluster::{Api, Call, paths},
    model::{DaemonSet, Key, Object, Pod, Toleration},
};

/// Deletes a DaemonSet's pod, so that a new one starts. One that has gone already needs nothing.
pub async fn restart(api: &Api, seen: &Pod) -> Result<(), WriteError> {
    let path = paths::pod(&seen.key.namespace, &seen.key.name);
    let decide = |fresh: Value| {
        let pod = <Pod as serde::Deserialize>::deserialize(&fresh).ok();
        let is_same = |pod: Pod| {
            pod.is_of_daemon_set() && (&pod.owner, &pod.node, pod.created) == (&seen.owner, &seen.node, seen.created)
        };
        if !pod.is_some_and(is_same) {
            return Err(WriteError::Stale(changed_meanwhile(&format!("pod {}", seen.key))));
        }
        Ok(Some(Call::delete(&path, &json!({"preconditions": {"uid": fresh["metadata"]["uid"]}}))))
    };
    match guarded_write(api, &path, decide).await {
        Err(error) if error.is_not_found() => Ok(()),
        outcome => outcome.map(drop),
    }
}

/// Has the DaemonSet's pods tolerate these too.
pub async fn tolerate(api: &Api, daemon_set: &Key, tolerations: &[Toleration]) -> Result<(), WriteError> {
    let path = DaemonSet::RESOURCE.path(Some(&daemon_set.namespace), &daemon_set.name);
    let decide = |fresh: Value| {
        let had = fresh["spec"]["template"]["spec"]["tolerations"].as_array().cloned().unwrap_or_default();
        let wanted = tolerations.iter().map(|toleration| json!(toleration));
        let added: Vec<_> = wanted.filter(|toleration| !had.contains(toleration)).collect();
        if added.is_empty() {
            return Ok(None);
        }
        let tolerations = [had, added].concat();
        let patch = json!({"spec": {"template": {"spec": {"tolerations": tolerations}}}});
        Ok(Some(patch_at(&path, fresh["metadata"]["resourceVersion"].as_str().unwrap_or_default(), patch)))
    };
    guarded_write(api, &path, decide).await.map(drop)
}
