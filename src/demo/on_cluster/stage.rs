//! Creating the opening scene through a server that decides some things for itself.

use color_eyre::eyre::{Result, WrapErr};
use foldhash::HashMap;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::REQUESTS_IN_FLIGHT;
use crate::{
    cluster::{Api, ApiError, Call, Optional},
    demo::{
        api::{collection_of, text},
        mark::Marking,
        seed::{Act, NAMESPACES, Story},
    },
};

pub async fn create_all(api: &Api, story: &mut Story) -> Result<()> {
    perform(api, story, Act::Namespaces).await?;
    // A server admits no pod without one, and a bare server has no controller to make it.
    let account = |namespace| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": namespace}});
    create_each(api, NAMESPACES.map(account).into()).await?;
    perform(api, story, Act::Rules).await?;
    perform(api, story, Act::Nodes).await?;

    // Real controllers would answer an owner with pods of their own, and a real scheduler would give those, or a
    // Pending pod, the places of ours. So the placed pods come first, and their owners last.
    let (mut pods, mut orphans) = (manifests(story, Act::Pods), Vec::new());
    for pod in &mut pods {
        if let Some(owners) = pod["metadata"].as_object_mut().and_then(|fields| fields.remove("ownerReferences")) {
            orphans.push((path_of(pod), owners));
        }
    }
    let (pending, placed) = pods.into_iter().partition(|pod| pod["spec"]["nodeName"].is_null());
    create_each(api, placed).await?;
    create_each(api, pending).await?;
    perform(api, story, Act::Owners).await?;
    adopt(api, story, orphans).await?;
    perform(api, story, Act::Budgets).await
}

fn manifests(story: &mut Story, act: Act) -> Vec<Value> {
    let mut manifests = Vec::new();
    story.manifests(act, |manifest| manifests.push(manifest.clone()));
    manifests
}

async fn perform(api: &Api, story: &mut Story, act: Act) -> Result<()> {
    let uids = create_each(api, manifests(story, act)).await?;
    story.created(act, uids);
    Ok(())
}

/// `orphans` are the paths of pods, with owner references that lack the uid.
async fn adopt(api: &Api, story: &Story, orphans: Vec<(String, Value)>) -> Result<()> {
    let uids: HashMap<_, _> = story.apps.iter().map(|app| (app.owner_name(), app.uid.as_str())).collect();
    let adoptions = stream::iter(orphans).map(|(path, mut owners)| {
        owners[0]["uid"] = uids.get(text(&owners[0]["name"])).copied().into();
        amend(api, Call::merge_patch(path, &json!({"metadata": {"ownerReferences": owners}})))
    });
    adoptions.buffer_unordered(REQUESTS_IN_FLIGHT).try_collect().await.wrap_err("cannot give a pod its owner")
}

fn path_of(manifest: &Value) -> String {
    format!("{}/{}", collection_of(manifest), text(&manifest["metadata"]["name"]))
}

/// A real controller may have deleted the object meanwhile, and the living fleet makes up for that.
async fn amend(api: &Api, patch: Call) -> Result<(), ApiError> {
    api.send(patch.metadata_only()).await.optional().map(drop)
}

/// Returns their uids, in order.
async fn create_each(api: &Api, manifests: Vec<Value>) -> Result<Vec<String>> {
    let creations = stream::iter(manifests).map(|mut manifest| async move {
        Marking::Labelled.mark(&mut manifest);
        let what = format!("{} {}", text(&manifest["kind"]), text(&manifest["metadata"]["name"]));
        create(api, manifest).await.wrap_err_with(|| format!("cannot create the {what}"))
    });
    creations.buffered(REQUESTS_IN_FLIGHT).try_collect().await
}

async fn create(api: &Api, manifest: Value) -> Result<String, ApiError> {
    let kind = text(&manifest["kind"]);
    let stored: Value = match api.send(Call::create(collection_of(&manifest), &manifest).metadata_only()).await {
        // Left by an earlier demo, or made by a real controller that was quicker.
        Err(error) if error.is_conflict() && matches!(kind, "Namespace" | "ServiceAccount") => return Ok(String::new()),
        reply => reply?.json()?,
    };
    if kind == "Node" {
        // The server has taken us for the writer of every label, and has added a taint of its own.
        let (writers, taints) = (&manifest["metadata"]["managedFields"], &manifest["spec"]["taints"]);
        let patch = json!({"metadata": {"managedFields": writers}, "spec": {"taints": taints}});
        amend(api, Call::merge_patch(path_of(&manifest), &patch)).await?;
    } else if kind == "Pod" {
        amend(api, Call::merge_patch(path_of(&manifest) + "/status", &json!({"status": manifest["status"]}))).await?;
    }
    Ok(text(&stored["metadata"]["uid"]).into())
}
