//! The CRD, which other tools may have installed first.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Applied, InstallError, Manifest, cannot, other_manager};
use crate::cluster::{Api, Call, Optional, paths};

const ESTABLISHING: Duration = Duration::from_secs(60);

/// Creates or updates the CRD, unless somebody else manages it, and waits until rules are served.
pub async fn install_crd(api: &Api) -> Result<Applied, InstallError> {
    let crd = Manifest::crd();
    let path = crd.path();
    let applied = match api.get::<Value>(&path).await.optional().map_err(cannot("read the CRD"))? {
        None => {
            api.send(Call::create(crd.collection(), &crd.0)).await.map_err(cannot("create the CRD"))?;
            Applied::Created
        }
        Some(found) if !found["metadata"]["deletionTimestamp"].is_null() => {
            let advice = "the CRD is being deleted; if rules keep it from going, run `nodegate uninstall` first";
            return Err(InstallError::Blocked(advice.into()));
        }
        Some(found) => match other_manager(&found) {
            Some(manager) => Applied::LeftAlone(manager),
            None => {
                let version = &found["metadata"]["resourceVersion"];
                let patch = json!({"metadata": {"resourceVersion": version}, "spec": crd.0["spec"]});
                let stored = api.send(Call::merge_patch(&path, &patch)).await.and_then(|reply| reply.version());
                if *version == stored.map_err(cannot("update the CRD"))? {
                    Applied::Unchanged
                } else {
                    Applied::Updated
                }
            }
        },
    };
    await_established(api, &path).await?;
    Ok(applied)
}

async fn await_established(api: &Api, path: &str) -> Result<(), InstallError> {
    let deadline = Instant::now() + ESTABLISHING;
    loop {
        let stored: Value = api.get(path).await.map_err(cannot("read the CRD"))?;
        let conditions = stored["status"]["conditions"].as_array().map_or(&[][..], Vec::as_slice);
        let says = |kind: &str, status: &str| conditions.iter().find(|c| c["type"] == kind && c["status"] == status);
        if says("Established", "True").is_some() {
            // The server's own handlers learn of it a moment later. Any answer but 404 shows that they have.
            let rules = api.send(Call::get(paths::RULES).query("limit", "1")).await;
            if !rules.is_err_and(|error| error.is_not_found()) {
                return Ok(());
            }
        } else if let Some(clash) = says("NamesAccepted", "False").and_then(|clash| clash["message"].as_str()) {
            return Err(InstallError::Blocked(format!("the server will not serve the CRD: {clash}")));
        }
        if Instant::now() > deadline {
            let seconds = ESTABLISHING.as_secs();
            return Err(InstallError::Blocked(format!(
                "the CRD is there, but v1alpha1 is not served after {seconds} s"
            )));
        }
        sleep(Duration::from_millis(100)).await;
    }
}
