//! Refusing a cluster that somebody uses.

use color_eyre::eyre::{Result, ensure};

use super::{APPS, CORE, NAMESPACES, RULES, Shelf, shelf};
use crate::{
    cluster::Api,
    demo::{DEMO_LABEL, story},
};

/// What runs here comes with an empty cluster, or is a readiness controller.
const SYSTEM_NAMESPACES: [&str; 3] = ["kube-system", "local-path-storage", "nrr-system"];
const WORKLOADS: [Shelf; 8] = [
    shelf(APPS, "deployments"),
    shelf(APPS, "statefulsets"),
    shelf(APPS, "daemonsets"),
    shelf("/apis/batch/v1", "cronjobs"),
    shelf("/apis/batch/v1", "jobs"),
    shelf(APPS, "replicasets"),
    shelf(CORE, "replicationcontrollers"),
    shelf(CORE, "pods"),
];
const ADVICE: &str = "use an empty cluster, or leave out --cluster to run in memory";

pub async fn ensure_unused(api: &Api) -> Result<()> {
    let foreign = format!("!{DEMO_LABEL}");
    let outside = SYSTEM_NAMESPACES.map(|name| format!("metadata.namespace!={name}")).join(",");
    // A few names make the point, and a large cluster is refused as quickly as a small one.
    let examples = async |shelf: Shelf<'_>, fields: &str| -> Result<String> {
        let found = shelf.list(api, &[("labelSelector", &foreign), ("fieldSelector", fields), ("limit", "3")]).await?;
        Ok(found.iter().map(|entry| shelf.describe(entry)).collect::<Vec<_>>().join(", "))
    };
    for shelf in WORKLOADS {
        let found = examples(shelf, &outside).await?;
        ensure!(found.is_empty(), "this cluster has real workloads, such as {found}; {ADVICE}");
    }
    let found = examples(RULES, "").await?;
    ensure!(found.is_empty(), "the demo would enforce this cluster's own rules, such as {found}; {ADVICE}");
    for name in story::NAMESPACES {
        let found = examples(NAMESPACES, &format!("metadata.name={name}")).await?;
        ensure!(found.is_empty(), "the demo needs the namespace {name}, which this cluster already has; {ADVICE}");
    }
    Ok(())
}
