//! Removing what carries the demo's label, with or without controllers to help.

use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr, bail};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{apps, core, policy};
use kube::discovery::{Discovery, Scope, verbs};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{CRDS, NAMESPACES, ObjectMeta, REQUESTS_IN_FLIGHT, RULES, entries, list};
use crate::{
    cluster::{Api, Call},
    demo::DEMO_LABEL,
    model::{ApiResource, FINALIZER, count, some_of},
};

/// Owners come before what they would make again.
const FLEET: [(ApiResource, &str); 7] = [
    (RULES, "rule"),
    (ApiResource::of::<policy::v1::PodDisruptionBudget>(), "budget"),
    (ApiResource::of::<apps::v1::DaemonSet>(), "DaemonSet"),
    (ApiResource::of::<apps::v1::StatefulSet>(), "StatefulSet"),
    (ApiResource::of::<apps::v1::ReplicaSet>(), "ReplicaSet"),
    (ApiResource::of::<core::v1::Pod>(), "pod"),
    (ApiResource::of::<core::v1::Node>(), "node"),
];
const OURS: [(&str, &str); 1] = [("labelSelector", DEMO_LABEL)];
/// How long deleted objects may take to go.
const PATIENCE: Duration = Duration::from_secs(20);

/// Removes the demo from a cluster. `report` hears what was deleted, and what was kept and why.
pub async fn clean(api: &Api, mut report: impl FnMut(String)) -> Result<()> {
    remove_fleet(api, &mut report).await?;
    remove_namespaces(api, &mut report).await?;
    // Deleting the CRD would take every rule with it.
    let rules = list(api, RULES, &[]).await?;
    if rules.is_empty() {
        remove_all(api, CRDS, "CRD", &mut report).await?;
    } else if !list(api, CRDS, &OURS).await?.is_empty() {
        report(format!("kept the CRD for other rules: {}", some_of(rules.iter().map(|rule| &rule.name), 3)));
    }
    Ok(())
}

pub(super) async fn remove_fleet(api: &Api, report: &mut impl FnMut(String)) -> Result<()> {
    for (resource, noun) in FLEET {
        remove_all(api, resource, noun, report).await?;
    }
    Ok(())
}

/// Goes on until none is left, since a controller may still be making some.
async fn remove_all(api: &Api, resource: ApiResource<'_>, noun: &str, report: &mut impl FnMut(String)) -> Result<()> {
    let mut left = list(api, resource, &OURS).await?;
    let (found, mut deadline) = (left.len(), None);
    while !left.is_empty() {
        if deadline.is_some_and(|deadline| Instant::now() > deadline) {
            let names = some_of(left.iter().map(|entry| entry.describe(resource)), 3);
            bail!("cannot remove {names}; look at the finalizers, and stop a demo that is still running");
        }
        let deletions = stream::iter(&left).map(|entry| delete(api, resource, entry));
        deletions.buffer_unordered(REQUESTS_IN_FLIGHT).try_collect::<()>().await?;
        if deadline.is_some() {
            sleep(Duration::from_millis(200)).await;
        }
        deadline.get_or_insert(Instant::now() + PATIENCE);
        left = list(api, resource, &OURS).await?;
    }
    if found > 0 {
        report(format!("deleted {}", count(found, noun)));
    }
    Ok(())
}

/// At once, as no kubelet will confirm it. A rule need not wait for its taints, which go with the demo's nodes.
async fn delete(api: &Api, resource: ApiResource<'_>, entry: &ObjectMeta) -> Result<()> {
    let path = entry.path(resource);
    if entry.finalizers.iter().any(|name| name == FINALIZER) {
        let others: Vec<_> = entry.finalizers.iter().filter(|name| *name != FINALIZER).collect();
        let patch = json!({"metadata": {"resourceVersion": entry.version, "finalizers": others}});
        send(api, Call::merge_patch(&path, &patch), resource, entry).await?;
    }
    let options =
        json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background", "preconditions": {"uid": entry.uid}});
    send(api, Call::delete(path, &options), resource, entry).await
}

/// An object that has gone or changed meanwhile is left to the next look.
async fn send(api: &Api, call: Call, resource: ApiResource<'_>, entry: &ObjectMeta) -> Result<()> {
    match api.send(call).await {
        Err(error) if !error.is_not_found() && !error.is_conflict() => {
            Err(error).wrap_err_with(|| format!("cannot delete {}", entry.describe(resource)))
        }
        _ => Ok(()),
    }
}

/// Does the namespace controller's work, because a bare API server has none.
async fn remove_namespaces(api: &Api, report: &mut impl FnMut(String)) -> Result<()> {
    let namespaces = list(api, NAMESPACES, &OURS).await?;
    if namespaces.is_empty() {
        return Ok(());
    }
    let kinds = namespaced_kinds(api).await.wrap_err("cannot tell what the demo's namespaces hold")?;
    let resources: Vec<_> = kinds
        .iter()
        .map(|found| ApiResource { api_version: &found.api_version, kind: &found.kind, plural: &found.plural })
        .collect();
    let mut deleted = 0;
    for namespace in &namespaces {
        let mut foreign = contents(api, &resources, &namespace.name).await?;
        foreign.retain(|(resource, entry)| !entry.labels.contains(DEMO_LABEL) && !comes_by_itself(*resource, entry));
        if !foreign.is_empty() {
            let names =
                some_of(foreign.iter().map(|(resource, entry)| format!("{}/{}", resource.plural, entry.name)), 3);
            report(format!("kept the namespace {} for what else is in it: {names}", namespace.name));
            continue;
        }
        delete(api, NAMESPACES, namespace).await?;
        // From here on the server admits nothing new to it.
        let last = contents(api, &resources, &namespace.name).await?;
        let deletions = stream::iter(&last).map(|(resource, entry)| delete(api, *resource, entry));
        deletions.buffer_unordered(REQUESTS_IN_FLIGHT).try_collect::<()>().await?;
        let finished = json!({"metadata": {"name": namespace.name, "uid": namespace.uid}, "spec": {"finalizers": []}});
        send(api, Call::replace(namespace.path(NAMESPACES) + "/finalize", &finished), NAMESPACES, namespace).await?;
        deleted += 1;
    }
    if deleted > 0 {
        report(format!("deleted {}", count(deleted, "namespace")));
    }
    Ok(())
}

/// What Kubernetes puts in every namespace.
fn comes_by_itself(resource: ApiResource, entry: &ObjectMeta) -> bool {
    matches!(
        (resource.plural, &*entry.name),
        ("events", _) | ("serviceaccounts", "default") | ("configmaps", "kube-root-ca.crt")
    )
}

/// Each kind that can be stored in a namespace.
async fn namespaced_kinds(api: &Api) -> Result<Vec<kube::core::ApiResource>> {
    // The first stores nothing and is often down on a small cluster; the second repeats the core group's Events.
    let discovery = Discovery::new(api.client().await?).exclude(&["metrics.k8s.io", "events.k8s.io"]).run().await?;
    let resources = discovery.groups().flat_map(|group| group.resources_by_stability());
    let stored = resources.filter(|(_, can)| can.scope == Scope::Namespaced && can.supports_operation(verbs::DELETE));
    Ok(stored.map(|(resource, _)| resource).collect())
}

async fn contents<'a>(
    api: &Api,
    resources: &[ApiResource<'a>],
    namespace: &str,
) -> Result<Vec<(ApiResource<'a>, ObjectMeta)>> {
    let lists = stream::iter(resources).map(|&resource| async move {
        let found = entries(api, Call::get(resource.collection(Some(namespace))), resource.plural).await?;
        Ok(found.into_iter().map(|entry| (resource, entry)).collect::<Vec<_>>())
    });
    lists.buffered(REQUESTS_IN_FLIGHT).try_concat().await
}
