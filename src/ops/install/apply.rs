//! Brings the cluster's objects in line with a [`Setup`].

use chrono::Utc;
use http::Method;
use serde_json::{Value, json};

use super::{
    Applied, InstallError, Manifest, Setup, cannot, delete, find, install_crd, installed_namespace, leases,
    manifests::Certificate, other_manager, pods::await_pods,
};
use crate::cluster::{Api, Call};

/// Installs or upgrades, and tells `report` of each object. Another installation or manager is found before the first
/// write, and pods that the server refuses before the webhooks are configured.
pub async fn install(
    api: &Api,
    setup: &Setup,
    mut report: impl FnMut(&Manifest, &Applied),
) -> Result<(), InstallError> {
    refuse_a_second_enforcer(api, &setup.namespace).await?;
    let mut present = Vec::new();
    for manifest in Setup::everything(&setup.namespace) {
        present.extend(find(api, &manifest).await?);
    }
    let certificate = match present.iter().find(|object| object.kind() == "Secret") {
        Some(secret) if setup.serves_webhooks() => stored_certificate(secret)?,
        _ => Certificate::generate(&setup.namespace)?,
    };
    let wanted = setup.manifests_with(&certificate);
    let stored = |manifest: &Manifest| present.iter().find(|object| object.path() == manifest.path());
    let shareable = |manifest: &Manifest| manifest.is_crd() || ["Namespace", "Secret"].contains(&manifest.kind());
    for manifest in wanted.iter().filter(|manifest| !shareable(manifest)) {
        if let Some(manager) = stored(manifest).and_then(|object| other_manager(&object.0)) {
            return Err(InstallError::Blocked(format!(
                "{manager} manages {manifest}, so nothing was changed; give it the output of `nodegate install --print`"
            )));
        }
    }

    // First, or the server would go on calling a webhook that nothing serves.
    for object in present.iter().rev() {
        if wanted.iter().all(|manifest| manifest.path() != object.path()) && other_manager(&object.0).is_none() {
            delete(api, object).await?;
            report(object, &Applied::Removed);
        }
    }
    for manifest in &wanted {
        let applied =
            if manifest.is_crd() { install_crd(api).await? } else { apply(api, manifest, stored(manifest)).await? };
        report(manifest, &applied);
        // Waiting here also puts the first pods ahead of the fallback pod, which follows them.
        if manifest.is_deployment() {
            await_pods(api, manifest).await?;
        }
    }
    Ok(())
}

/// Controllers keep out of each other's way only through a Lease in the same namespace. Only a console looks
/// in the others, and steps down.
async fn refuse_a_second_enforcer(api: &Api, namespace: &str) -> Result<(), InstallError> {
    if let Some(other) = installed_namespace(api).await?.filter(|other| other != namespace) {
        return Err(InstallError::Blocked(format!(
            "nodegate is installed in {other}; pass --namespace {other}, or run `nodegate uninstall --keep-rules` first"
        )));
    }
    let leases = leases(api).await?;
    match leases
        .iter()
        .find(|lease| lease.namespace != *namespace && !lease.held_by_console() && lease.is_live(Utc::now()))
    {
        Some(lease) => Err(InstallError::Blocked(format!(
            "{} enforces the rules under a Lease in {other}, and a controller in {namespace} would act beside it; \
             pass --namespace {other}, or stop it first",
            lease.holder_name(),
            other = lease.namespace,
        ))),
        None => Ok(()),
    }
}

/// Running pods keep the certificate that they have, and an issuer such as cert-manager may be rotating it.
fn stored_certificate(secret: &Manifest) -> Result<Certificate, InstallError> {
    let part = |name: &str| secret.0["data"][name].as_str().filter(|text| !text.is_empty()).map(String::from);
    let (chain, key) = part("tls.crt").zip(part("tls.key")).ok_or_else(|| {
        InstallError::Blocked(format!("{secret} lacks tls.crt or tls.key; delete it to get new ones"))
    })?;
    Ok(Certificate { authority: part("ca.crt").unwrap_or_else(|| chain.clone()), chain, key })
}

async fn apply(api: &Api, manifest: &Manifest, stored: Option<&Manifest>) -> Result<Applied, InstallError> {
    if let Some(manager) = stored.and_then(|stored| other_manager(&stored.0)) {
        return Ok(Applied::LeftAlone(manager));
    }
    let before: Option<&Value> = stored.map(|stored| &stored.0["metadata"]);
    let mut object = manifest.0.clone();
    if let Some(before) = before {
        // A precondition. The version would not do: a Deployment's changes with its status.
        object["metadata"]["uid"] = before["uid"].clone();
    }
    let call = Call::with_body(Method::PATCH, manifest.path(), "application/apply-patch+yaml", &object);
    let reply = api.send(call.query("fieldManager", "nodegate").query("force", "true")).await;
    let after: Value = reply.and_then(|reply| reply.json()).map_err(cannot(format!("apply {manifest}")))?;
    Ok(match stored {
        None => Applied::Created,
        Some(stored) if intent(&stored.0) == intent(&after) => Applied::Unchanged,
        Some(_) => Applied::Updated,
    })
}

/// The object without what controllers write to it at any moment.
fn intent(object: &Value) -> Value {
    let mut intent = object.clone();
    let theirs =
        json!({"status": null, "metadata": {"resourceVersion": null, "managedFields": null, "annotations": null}});
    json_patch::merge(&mut intent, &theirs);
    intent
}
