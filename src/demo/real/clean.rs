//! Removing what carries the demo's label, with or without controllers to help.

use std::time::Duration;

use color_eyre::eyre::{Result, WrapErr, bail};
use futures::{StreamExt, TryStreamExt, stream};
use kube::discovery::{Discovery, Scope, verbs};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{APPS, CORE, CRDS, Entry, NAMESPACES, REQUESTS_IN_FLIGHT, RULES, Shelf, entries, shelf};
use crate::{
    cluster::{Api, Call},
    demo::DEMO_LABEL,
    model::{FINALIZER, count, some_of},
};

/// Owners come before what they would make again.
const FLEET: [(Shelf, &str); 7] = [
    (RULES, "rule"),
    (shelf("/apis/policy/v1", "poddisruptionbudgets"), "budget"),
    (shelf(APPS, "daemonsets"), "DaemonSet"),
    (shelf(APPS, "statefulsets"), "StatefulSet"),
    (shelf(APPS, "replicasets"), "ReplicaSet"),
    (shelf(CORE, "pods"), "pod"),
    (shelf(CORE, "nodes"), "node"),
];
const OURS: [(&str, &str); 1] = [("labelSelector", DEMO_LABEL)];
/// How long deleted objects may take to go.
const PATIENCE: Duration = Duration::from_secs(20);

/// Removes the demo from a cluster. `report` hears what was deleted, and what was kept and why.
pub async fn clean(api: &Api, mut report: impl FnMut(String)) -> Result<()> {
    remove_fleet(api, &mut report).await?;
    remove_namespaces(api, &mut report).await?;
    // Deleting the CRD would take every rule with it.
    let rules = RULES.list(api, &[]).await?;
    if rules.is_empty() {
        remove_all(api, CRDS, "CRD", &mut report).await?;
    } else if !CRDS.list(api, &OURS).await?.is_empty() {
        report(format!("kept the CRD for other rules: {}", some_of(rules.iter().map(|rule| &rule.name), 3)));
    }
    Ok(())
}

pub(super) async fn remove_fleet(api: &Api, report: &mut impl FnMut(String)) -> Result<()> {
    for (shelf, noun) in FLEET {
        remove_all(api, shelf, noun, report).await?;
    }
    Ok(())
}

/// Goes on until none is left, since a controller may still be making some.
async fn remove_all(api: &Api, shelf: Shelf<'_>, noun: &str, report: &mut impl FnMut(String)) -> Result<()> {
    let mut left = shelf.list(api, &OURS).await?;
    let (found, mut deadline) = (left.len(), None);
    while !left.is_empty() {
        if deadline.is_some_and(|deadline| Instant::now() > deadline) {
            let names = some_of(left.iter().map(|entry| shelf.describe(entry)), 3);
            bail!("cannot remove {names}; look at the finalizers, and stop a demo that is still running");
        }
        let deletions = stream::iter(&left).map(|entry| delete(api, shelf, entry));
        deletions.buffer_unordered(REQUESTS_IN_FLIGHT).try_collect::<()>().await?;
        if deadline.is_some() {
            sleep(Duration::from_millis(200)).await;
        }
        deadline.get_or_insert(Instant::now() + PATIENCE);
        left = shelf.list(api, &OURS).await?;
    }
    if found > 0 {
        report(format!("deleted {}", count(found, noun)));
    }
    Ok(())
}

/// At once, as no kubelet will confirm it. A rule need not wait for its taints, which go with the demo's nodes.
async fn delete(api: &Api, shelf: Shelf<'_>, entry: &Entry) -> Result<()> {
    let path = shelf.path_of(entry);
    if entry.finalizers.iter().any(|name| name == FINALIZER) {
        let others: Vec<_> = entry.finalizers.iter().filter(|name| *name != FINALIZER).collect();
        let patch = json!({"metadata": {"resourceVersion": entry.version, "finalizers": others}});
        send(api, Call::merge_patch(&path, &patch), shelf, entry).await?;
    }
    let options =
        json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background", "preconditions": {"uid": entry.uid}});
    send(api, Call::delete(path, &options), shelf, entry).await
}

/// An object that has gone or changed meanwhile is left to the next look.
async fn send(api: &Api, call: Call, shelf: Shelf<'_>, entry: &Entry) -> Result<()> {
    match api.send(call).await {
        Err(error) if !error.is_not_found() && !error.is_conflict() => {
            Err(error).wrap_err_with(|| format!("cannot delete {}", shelf.describe(entry)))
        }
        _ => Ok(()),
    }
}

/// Does the namespace controller's work, because a bare API server has none.
async fn remove_namespaces(api: &Api, report: &mut impl FnMut(String)) -> Result<()> {
    let namespaces = NAMESPACES.list(api, &OURS).await?;
    if namespaces.is_empty() {
        return Ok(());
    }
    let kinds = namespaced_kinds(api).await.wrap_err("cannot tell what the demo's namespaces hold")?;
    let shelves: Vec<_> = kinds.iter().map(|(root, plural)| shelf(root, plural)).collect();
    let mut deleted = 0;
    for namespace in &namespaces {
        let mut foreign = contents(api, &shelves, &namespace.name).await?;
        foreign.retain(|(shelf, entry)| !entry.labels.contains(DEMO_LABEL) && !comes_by_itself(*shelf, entry));
        if !foreign.is_empty() {
            let names = some_of(foreign.iter().map(|(shelf, entry)| format!("{}/{}", shelf.plural, entry.name)), 3);
            report(format!("kept the namespace {} for what else is in it: {names}", namespace.name));
            continue;
        }
        delete(api, NAMESPACES, namespace).await?;
        // From here on the server admits nothing new to it.
        let last = contents(api, &shelves, &namespace.name).await?;
        let deletions = stream::iter(&last).map(|(shelf, entry)| delete(api, *shelf, entry));
        deletions.buffer_unordered(REQUESTS_IN_FLIGHT).try_collect::<()>().await?;
        let finished = json!({"metadata": {"name": namespace.name, "uid": namespace.uid}, "spec": {"finalizers": []}});
        send(api, Call::replace(NAMESPACES.path_of(namespace) + "/finalize", &finished), NAMESPACES, namespace).await?;
        deleted += 1;
    }
    if deleted > 0 {
        report(format!("deleted {}", count(deleted, "namespace")));
    }
    Ok(())
}

/// What Kubernetes puts in every namespace.
fn comes_by_itself(shelf: Shelf, entry: &Entry) -> bool {
    matches!(
        (shelf.plural, &*entry.name),
        ("events", _) | ("serviceaccounts", "default") | ("configmaps", "kube-root-ca.crt")
    )
}

/// The root and the plural of each kind that can be stored in a namespace.
async fn namespaced_kinds(api: &Api) -> Result<Vec<(String, String)>> {
    // The first stores nothing and is often down on a small cluster; the second repeats the core group's Events.
    let discovery = Discovery::new(api.client().await?).exclude(&["metrics.k8s.io", "events.k8s.io"]).run().await?;
    let resources = discovery.groups().flat_map(|group| group.resources_by_stability());
    let stored = resources.filter(|(_, can)| can.scope == Scope::Namespaced && can.supports_operation(verbs::DELETE));
    let root = |version: &str| format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
    Ok(stored.map(|(resource, _)| (root(&resource.api_version), resource.plural)).collect())
}

async fn contents<'a>(api: &Api, shelves: &[Shelf<'a>], namespace: &str) -> Result<Vec<(Shelf<'a>, Entry)>> {
    let lists = stream::iter(shelves).map(|&shelf| async move {
        let found = entries(api, Call::get(shelf.path(Some(namespace))), shelf.plural).await?;
        Ok(found.into_iter().map(|entry| (shelf, entry)).collect::<Vec<_>>())
    });
    lists.buffered(REQUESTS_IN_FLIGHT).try_concat().await
}
