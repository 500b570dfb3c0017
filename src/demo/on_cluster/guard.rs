//! Refusing a cluster that somebody uses.

use color_eyre::eyre::{Result, ensure};
use k8s_openapi::api::{apps, batch, core};

use super::{NAMESPACES, RULES, list};
use crate::{
    cluster::Api,
    demo::{DEMO_LABEL, seed},
    model::ApiResource,
};

/// What runs here comes with an empty cluster, or is a readiness controller.
const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "local-path-storage", "nrr-system"];
const WORKLOADS: [ApiResource; 8] = [
    ApiResource::of::<apps::v1::Deployment>(),
    ApiResource::of::<apps::v1::StatefulSet>(),
    ApiResource::of::<apps::v1::DaemonSet>(),
    ApiResource::of::<batch::v1::CronJob>(),
    ApiResource::of::<batch::v1::Job>(),
    ApiResource::of::<apps::v1::ReplicaSet>(),
    ApiResource::of::<core::v1::ReplicationController>(),
    ApiResource::of::<core::v1::Pod>(),
];
const ADVICE: &str = "use an empty cluster, or leave out --cluster to run in memory";

pub async fn ensure_unused(api: &Api) -> Result<()> {
    let foreign = format!("!{DEMO_LABEL}");
    let outside = SYSTEM_NAMESPACES.map(|name| format!("metadata.namespace!={name}")).join(",");
    // A few names make the point, and a large cluster is refused as quickly as a small one.
    let examples = async |resource: ApiResource<'_>, fields: &str| -> Result<String> {
        let found =
            list(api, resource, &[("labelSelector", &foreign), ("fieldSelector", fields), ("limit", "3")]).await?;
        Ok(found.iter().map(|entry| entry.describe(resource)).collect::<Vec<_>>().join(", "))
    };
    for resource in WORKLOADS {
        let found = examples(resource, &outside).await?;
        ensure!(found.is_empty(), "this cluster has real workloads, such as {found}; {ADVICE}");
    }
    let found = examples(RULES, "").await?;
    ensure!(found.is_empty(), "the demo would enforce this cluster's own rules, such as {found}; {ADVICE}");
    for name in seed::NAMESPACES {
        let found = examples(NAMESPACES, &format!("metadata.name={name}")).await?;
        ensure!(found.is_empty(), "the demo needs the namespace {name}, which this cluster already has; {ADVICE}");
    }
    Ok(())
}
