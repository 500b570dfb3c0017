//! The same fleet on a real cluster that nobody uses.

mod clean;
mod guard;
mod stage;

use chrono::Utc;
pub use clean::clean;
use color_eyre::eyre::{Result, WrapErr, ensure};
use k8s_openapi::{
    api::core::v1::Namespace, apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Fleet, mark::Marking, seed::Story, sim};
use crate::{
    cluster::{Api, Call, paths},
    model::{ApiResource, CRD_NAME, Labels, Object, Rule, count},
    ops::install,
};

/// Every node must beat often enough for a real node lifecycle controller.
const MOST_REAL_NODES: usize = 1000;
const REQUESTS_IN_FLIGHT: usize = 16;
const RULES: ApiResource = Rule::RESOURCE;
const CRDS: ApiResource = ApiResource::of::<CustomResourceDefinition>();
const NAMESPACES: ApiResource = ApiResource::of::<Namespace>();

/// Puts the opening scene on a cluster, in place of an earlier demo, and lets it live until `stop`. It writes
/// nothing to a cluster that is in use. `report` hears of each step. The caller runs the controller.
pub async fn play(api: &Api, fleet: Fleet, stop: CancellationToken, mut report: impl FnMut(String)) -> Result<()> {
    fleet.check()?;
    let nodes = fleet.nodes;
    ensure!(nodes <= MOST_REAL_NODES, "on a real cluster the demo takes at most {MOST_REAL_NODES} nodes, not {nodes}");
    guard::ensure_unused(api).await?;
    clean::remove_fleet(api, &mut report).await?;
    if api.send(Call::get(paths::RULES).query("limit", "1")).await.is_err_and(|error| error.is_not_found())
        && install::install_crd(api).await? == install::Applied::Created
    {
        let mut label = json!({});
        Marking::Labelled.mark(&mut label);
        api.send(Call::merge_patch(CRDS.path(None, CRD_NAME), &label)).await.wrap_err("cannot label the CRD")?;
        report("created the CRD".into());
    }
    let mut story = Story::new(fleet, Utc::now());
    report(format!("creating {} and {}", count(nodes, "node"), count(fleet.pods(), "pod")));
    let staged = stage::create_all(api, &mut story).await;
    staged.wrap_err("the demo is half made; `nodegate demo --cluster --clean` removes it")?;
    tokio::spawn(sim::run(api.clone(), story, Marking::Labelled, stop));
    Ok(())
}

/// The metadata of an object of any kind.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectMeta {
    name: String,
    namespace: Option<String>,
    uid: String,
    #[serde(rename = "resourceVersion")]
    version: String,
    labels: Labels,
    finalizers: Vec<String>,
}

/// A kind that the cluster does not serve has none.
async fn entries(api: &Api, list: Call, plural: &str) -> Result<Vec<ObjectMeta>> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<Item>>,
    }
    #[derive(Deserialize)]
    struct Item {
        metadata: ObjectMeta,
    }
    let accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
    match api.send(list.header(http::header::ACCEPT, accept)).await.and_then(|reply| reply.json::<List>()) {
        Ok(list) => Ok(list.items.into_iter().flatten().map(|item| item.metadata).collect()),
        Err(error) if error.is_not_found() => Ok(vec![]),
        Err(error) => Err(error).wrap_err_with(|| format!("cannot list {plural}")),
    }
}

/// In all namespaces.
async fn list(api: &Api, resource: ApiResource<'_>, query: &[(&str, &str)]) -> Result<Vec<ObjectMeta>> {
    let call = query.iter().fold(Call::get(resource.collection(None)), |call, (name, value)| call.query(name, value));
    entries(api, call, resource.plural).await
}

impl ObjectMeta {
    fn path(&self, resource: ApiResource) -> String {
        resource.path(self.namespace.as_deref(), &self.name)
    }

    fn describe(&self, resource: ApiResource) -> String {
        let place = self.namespace.as_ref().map_or(String::new(), |namespace| format!(" in {namespace}"));
        format!("{}/{}{place}", resource.plural, self.name)
    }
}
