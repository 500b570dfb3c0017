//! Whether the server admits a Deployment's pods. It accepts the Deployment either way.
//!
//! Its ReplicaSet knows best: policies may depend on who asks, and a quota on how many pods there are. Where no
//! controller manager runs, a dry run of a pod is the next best.

use std::time::Duration;

use chrono::Utc;
use k8s_openapi::api::apps::v1::ReplicaSet;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{InstallError, Manifest, cannot};
use crate::{
    cluster::{Api, Call},
    model::{ApiResource, Object, Pod},
};

/// A controller manager has noticed a Deployment by then.
const NOTICING: Duration = Duration::from_secs(5);
const CREATING: Duration = Duration::from_secs(60);
/// A refusal may only mean that admission has yet to see the ServiceAccount or the quota.
const REFUSAL_GRACE: Duration = Duration::from_secs(15);

/// Returns once the pods that the rollout has asked for exist. They need not be running.
pub(super) async fn await_pods(api: &Api, deployment: &Manifest) -> Result<(), InstallError> {
    let started = Instant::now();
    let mut first_refused = None;
    loop {
        let stored: Value = api.get(&deployment.path()).await.map_err(cannot(format!("read {deployment}")))?;
        if stored["status"]["observedGeneration"].is_null() && started.elapsed() > NOTICING {
            return try_a_pod(api, deployment).await;
        }
        let replica_set = current_replica_set(api, deployment, &stored).await?.unwrap_or_default();
        let replicas = |part: &str| replica_set[part]["replicas"].as_u64().unwrap_or(0);
        if replicas("spec") > 0 && replicas("status") >= replicas("spec") {
            return Ok(());
        }
        if let Some(message) = refusal(&replica_set) {
            if first_refused.is_none() {
                retry_now(api, deployment).await?;
            }
            if first_refused.get_or_insert_with(Instant::now).elapsed() > REFUSAL_GRACE {
                return Err(InstallError::Blocked(format!(
                    "the server refuses the pods of {deployment}: {message}\n\
                     Run `nodegate install` again once that is put right, or `nodegate uninstall --keep-rules`."
                )));
            }
        } else if started.elapsed() > CREATING {
            return Err(InstallError::Blocked(format!(
                "{deployment} has no new pods after {} s; check that it is not paused, and that \
                 kube-controller-manager is running",
                CREATING.as_secs()
            )));
        }
        sleep(Duration::from_millis(200)).await;
    }
}

async fn try_a_pod(api: &Api, deployment: &Manifest) -> Result<(), InstallError> {
    let template = &deployment.0["spec"]["template"];
    let metadata = json!({"generateName": "nodegate-", "labels": template["metadata"]["labels"]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
    let call = Call::create(Pod::RESOURCE.collection(deployment.namespace()), &pod).dry_run();
    api.send(call).await.map(drop).map_err(cannot(format!("create a pod of {deployment}")))
}

/// `None` until the Deployment's controller has caught up with it.
async fn current_replica_set(api: &Api, deployment: &Manifest, stored: &Value) -> Result<Option<Value>, InstallError> {
    if stored["status"]["observedGeneration"].as_u64() < stored["metadata"]["generation"].as_u64() {
        return Ok(None);
    }
    let collection = ApiResource::of::<ReplicaSet>().collection(deployment.namespace());
    let listed = api
        .send(Call::get(collection).query("labelSelector", "app.kubernetes.io/name in (nodegate,nodegate-recorder)"))
        .await;
    let listed: Value =
        listed.and_then(|reply| reply.json()).map_err(cannot(format!("list the ReplicaSets of {deployment}")))?;
    let is_owned = |set: &&Value| set["metadata"]["ownerReferences"][0]["uid"] == stored["metadata"]["uid"];
    let revision = |set: &&Value| {
        set["metadata"]["annotations"]["deployment.kubernetes.io/revision"].as_str()?.parse::<u64>().ok()
    };
    Ok(listed["items"].as_array().into_iter().flatten().filter(is_owned).max_by_key(revision).cloned())
}

fn refusal(replica_set: &Value) -> Option<&str> {
    let conditions = replica_set["status"]["conditions"].as_array()?;
    conditions.iter().find(|condition| condition["type"] == "ReplicaFailure" && condition["status"] == "True")?["message"].as_str()
}

/// A ReplicaSet that was refused for long waits minutes between tries, so its refusal may be out of date. It tries
/// again when it changes, and it is given its Deployment's annotations.
async fn retry_now(api: &Api, deployment: &Manifest) -> Result<(), InstallError> {
    let patch = json!({"metadata": {"annotations": {"nodegate/retried-at": Utc::now()}}});
    let call = Call::merge_patch(deployment.path(), &patch);
    api.send(call).await.map(drop).map_err(cannot(format!("annotate {deployment}")))
}
