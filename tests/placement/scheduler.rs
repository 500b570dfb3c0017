//! `fits` is the set of nodes that pass kube-scheduler's filters.

use std::collections::BTreeSet;

use nodegate::{
    cluster::{self, Access, Api},
    model::{Cluster, Key, Kind},
    report::why_pod,
};
use serde_json::json;
use strum::IntoEnumIterator;

use crate::{
    extender::Extender,
    features::Feature,
    scene::Scene,
    support::{ControlPlane, eventually},
};

const PODS_OF_EACH_FEATURE: usize = 12;

/// `NODEGATE_SEED` draws another cluster.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn every_pod_fits_the_nodes_that_the_scheduler_finds() {
    let seed = std::env::var("NODEGATE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut scene = Scene::new(seed);
    let features = Feature::iter().flat_map(|feature| [feature; PODS_OF_EACH_FEATURE]);
    let pods: Vec<_> = features.map(|feature| (feature, feature.add_pod(&mut scene))).collect();
    let (mut plane, extender) = (ControlPlane::start().await, Extender::start().await);
    let api = plane.json();
    scene.create(&api).await;
    let (reader, kinds) = (Api::from_client(plane.client(), Access::ReadOnly), Kind::watched());
    let is_whole = |cluster: &Cluster| kinds.iter().all(|kind| !cluster.feed(*kind).is_withheld());
    let cluster =
        eventually("every list", || async { Some(cluster::snapshot(&reader, &kinds).await).filter(is_whole) }).await;
    assert_eq!(cluster.feed(Kind::Pods).unreadable, Default::default());
    crate::support::assert_survives_recording(&cluster);

    // That plugin would free a refused pod's devices, and so change the answer for the next.
    let config = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": plane.kubeconfig(), "qps": 1000, "burst": 1000},
        "leaderElection": {"leaderElect": false}, "percentageOfNodesToScore": 100,
        "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "DynamicResources"}]}}}],
        "extenders": [extender.config()],
    });
    plane.start_scheduler(&config).await;
    eventually("the scheduler to try every pod", || async {
        let waiting = api.list("/api/v1/pods?fieldSelector=spec.nodeName%3D").await;
        waiting.iter().filter(|pod| pod["status"]["conditions"].is_array()).count() == pods.len()
    })
    .await;

    let (mut wrong, mut fitting) = (Vec::new(), BTreeSet::new());
    for (feature, (namespace, name)) in &pods {
        let why = why_pod(&cluster, cluster.pods.get(&Key::new(namespace, name)).unwrap(), chrono::Utc::now());
        let mut ours: Vec<_> = why.fits.iter().map(ToString::to_string).collect();
        ours.sort();
        let theirs = extender.feasible(name);
        if ours != theirs || !why.unmodelled.is_empty() {
            wrong.push(format!("{name} ({feature:?}): {ours:?}, but the scheduler finds {theirs:?}; {}", why.cause));
        }
        fitting.extend((!theirs.is_empty()).then_some(*feature));
    }
    assert!(wrong.is_empty(), "seed {seed}, {} of {}:\n{}", wrong.len(), pods.len(), wrong.join("\n"));
    let never: Vec<_> = Feature::iter().filter(|feature| !fitting.contains(feature)).collect();
    assert_eq!(never, [Feature::SchedulingGate, Feature::ClaimUnboundOrMissing], "a feature is not put to the test");
}
