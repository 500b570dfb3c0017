//! Creating the opening scene through a server that decides some things for itself.

use color_eyre::eyre::{Result, WrapErr};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use super::REQUESTS_IN_FLIGHT;
use crate::{
    cluster::{Api, ApiError, Call},
    demo::{
        api::{collection_of, text},
        mark::Marking,
        story::{ACTS, Act, NAMESPACES, Story},
    },
};

pub async fn create_all(api: &Api, story: &mut Story) -> Result<()> {
    for act in ACTS {
        let mut manifests = Vec::new();
        story.manifests(act, |manifest| manifests.push(manifest.clone()));
        story.created(act, create_each(api, manifests).await?);
        if act == Act::Namespaces {
            // A server admits no pod without one, and a bare server has no controller to make it.
            let account = |namespace| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default", "namespace": namespace}});
            create_each(api, NAMESPACES.map(account).into()).await?;
        }
    }
    Ok(())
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
    let (collection, kind) = (collection_of(&manifest), text(&manifest["kind"]));
    let path = format!("{collection}/{}", text(&manifest["metadata"]["name"]));
    let stored: Value = match api.send(Call::create(collection, &manifest).metadata_only()).await {
        // Left by an earlier demo, or made by a real controller that was quicker.
        Err(error) if error.is_conflict() && matches!(kind, "Namespace" | "ServiceAccount" | "Pod") => {
            return Ok(String::new());
        }
        reply => reply?.json()?,
    };
    let correction = match kind {
        // The server has taken us for the writer of every label, and has added a taint of its own.
        "Node" => Some(Call::merge_patch(
            path,
            &json!({
                "metadata": {"managedFields": manifest["metadata"]["managedFields"]},
                "spec": {"taints": manifest["spec"]["taints"]},
            }),
        )),
        "Pod" => Some(Call::merge_patch(path + "/status", &json!({"status": manifest["status"]}))),
        _ => None,
    };
    if let Some(call) = correction {
        // A real controller deletes one of two pods if it has made its own.
        api.send(call.metadata_only())
            .await
            .map(drop)
            .or_else(|error| error.is_not_found().then_some(()).ok_or(error))?;
    }
    Ok(text(&stored["metadata"]["uid"]).into())
}
