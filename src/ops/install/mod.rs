//! Putting nodegate in a cluster, and taking it out again.

mod apply;
mod crd;
mod managers;
mod manifests;
mod pods;
mod release;
mod removal;

pub use apply::install;
pub use crd::install_crd;
use k8s_openapi::api::rbac::v1::ClusterRoleBinding;
use managers::other_manager;
pub use manifests::{DEFAULT_NAMESPACE, LOCAL_IMAGE, Manifest, Setup};
pub use removal::Removal;
use serde_json::{Value, json};

use super::WriteError;
use crate::cluster::{Api, ApiError, Call, Optional, list, paths};
use crate::model::{ApiResource, Kind, Lease};

/// Upstream's, so that its webhook configuration and its volumes work unchanged.
pub const VALIDATE_PATH: &str = "/validate-readiness-node-x-k8s-io-v1alpha1-nodereadinessrule";
pub const WEBHOOK_CERT_DIR: &str = "/tmp/k8s-webhook-server/serving-certs";
pub const JOIN_PATH: &str = "/mutate-v1-node";

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error("cannot {action}: {cause}")]
    Api { action: String, cause: WriteError },
    #[error("{0}")]
    Blocked(String),
}

/// For `map_err`: `cannot("read the CRD")`.
fn cannot<E: Into<WriteError>>(action: impl Into<String>) -> impl FnOnce(E) -> InstallError {
    move |cause| InstallError::Api { action: action.into(), cause: cause.into() }
}

/// What became of one object.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Applied {
    Created,
    Updated,
    Unchanged,
    Removed,
    #[strum(to_string = "left alone: {0} manages it")]
    LeftAlone(String),
}

/// The cluster's own copy of the object.
async fn find(api: &Api, manifest: &Manifest) -> Result<Option<Manifest>, InstallError> {
    let stored = match api.get(&manifest.path()).await.map(Manifest) {
        Ok(stored) if stored.kind() != manifest.kind() => Err(ApiError::Garbled("it is of another kind".into())),
        stored => stored.optional(),
    };
    stored.map_err(cannot(format!("read {manifest}")))
}

/// Deletes an object as it was read, and not a later one of the same name.
async fn delete(api: &Api, stored: &Manifest) -> Result<(), InstallError> {
    let options = json!({"preconditions": {"uid": stored.0["metadata"]["uid"]}, "propagationPolicy": "Background"});
    api.send(Call::delete(stored.path(), &options))
        .await
        .optional()
        .map(drop)
        .map_err(cannot(format!("delete {stored}")))
}

async fn installed_namespace(api: &Api) -> Result<Option<String>, InstallError> {
    let path = ApiResource::of::<ClusterRoleBinding>().path(None, "nodegate-controller");
    let binding = api.get::<Value>(&path).await.optional().map_err(cannot("look for an installation"))?;
    Ok(binding.and_then(|binding| binding["subjects"][0]["namespace"].as_str().map(String::from)))
}

/// The controllers' Lease, in each namespace that has one.
async fn leases(api: &Api) -> Result<Vec<Lease>, InstallError> {
    Ok(list(api, paths::collection(Kind::Leases, None), drop)
        .await
        .map_err(cannot("look for a running controller"))?
        .objects)
}
