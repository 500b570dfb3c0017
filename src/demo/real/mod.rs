//! The same fleet on a real cluster that nobody uses.

mod clean;
mod guard;
mod stage;

use chrono::Utc;
pub use clean::clean;
use color_eyre::eyre::{Result, WrapErr, ensure};
use serde::Deserialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Fleet, life, mark::Marking, story::Story};
use crate::{
    cluster::{Api, Call, paths},
    model::{CRD_NAME, Labels, count},
    ops::install,
};

/// Every node must beat often enough for a real node lifecycle controller.
const MOST_REAL_NODES: usize = 1000;
const REQUESTS_IN_FLIGHT: usize = 16;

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
        api.send(Call::merge_patch(format!("{}/{CRD_NAME}", CRDS.path(None)), &label))
            .await
            .wrap_err("cannot label the CRD")?;
        report("created the CRD".into());
    }
    let mut story = Story::new(fleet, Utc::now());
    report(format!("creating {} and {}", count(nodes, "node"), count(fleet.pods(), "pod")));
    let staged = stage::create_all(api, &mut story).await;
    staged.wrap_err("the demo is half made; `nodegate demo --cluster --clean` removes it")?;
    tokio::spawn(life::run(api.clone(), story, Marking::Labelled, stop));
    Ok(())
}

/// The metadata of an object of any kind.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    name: String,
    namespace: Option<String>,
    uid: String,
    #[serde(rename = "resourceVersion")]
    version: String,
    labels: Labels,
    finalizers: Vec<String>,
}

/// A kind that the cluster does not serve has none.
async fn entries(api: &Api, list: Call, plural: &str) -> Result<Vec<Entry>> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<Item>>,
    }
    #[derive(Deserialize)]
    struct Item {
        metadata: Entry,
    }
    let accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
    match api.send(list.header(http::header::ACCEPT, accept)).await.and_then(|reply| reply.json::<List>()) {
        Ok(list) => Ok(list.items.into_iter().flatten().map(|item| item.metadata).collect()),
        Err(error) if error.is_not_found() => Ok(vec![]),
        Err(error) => Err(error).wrap_err_with(|| format!("cannot list {plural}")),
    }
}

/// Where the objects of one kind are.
#[derive(Clone, Copy)]
struct Shelf<'a> {
    /// Such as `/apis/apps/v1`.
    root: &'a str,
    plural: &'a str,
}

const fn shelf<'a>(root: &'a str, plural: &'a str) -> Shelf<'a> {
    Shelf { root, plural }
}

const CORE: &str = "/api/v1";
const APPS: &str = "/apis/apps/v1";
const RULES: Shelf = shelf("/apis/readiness.node.x-k8s.io/v1alpha1", "nodereadinessrules");
const CRDS: Shelf = shelf("/apis/apiextensions.k8s.io/v1", "customresourcedefinitions");
const NAMESPACES: Shelf = shelf(CORE, "namespaces");

impl Shelf<'_> {
    fn path(self, namespace: Option<&str>) -> String {
        match namespace {
            Some(namespace) => format!("{}/namespaces/{namespace}/{}", self.root, self.plural),
            None => format!("{}/{}", self.root, self.plural),
        }
    }

    fn path_of(self, entry: &Entry) -> String {
        format!("{}/{}", self.path(entry.namespace.as_deref()), paths::segment(&entry.name))
    }

    /// In all namespaces.
    async fn list(self, api: &Api, query: &[(&str, &str)]) -> Result<Vec<Entry>> {
        let call = query.iter().fold(Call::get(self.path(None)), |call, (name, value)| call.query(name, value));
        entries(api, call, self.plural).await
    }

    fn describe(self, entry: &Entry) -> String {
        let place = entry.namespace.as_ref().map_or(String::new(), |namespace| format!(" in {namespace}"));
        format!("{}/{}{place}", self.plural, entry.name)
    }
}
