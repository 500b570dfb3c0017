//! The opening scene.

use nodegate::{
    analysis::{self, Replacement, Scenario, trust},
    cluster::{self, Access, Api},
    demo::{self, Fleet},
    gate::{self, Ledger},
    model::{Cluster, Kind, Node, Rule, Time},
    report::{FindingReport, describe_all},
};

use crate::support::{Json, NODES, RULES};

fn noon() -> Time {
    "2026-03-01T12:00:00Z".parse().unwrap()
}

async fn scene(fleet: Fleet) -> Cluster {
    let api = Api::from_client(demo::still(fleet, noon()).await.unwrap().client(), Access::ReadOnly);
    cluster::snapshot(&api, &Kind::watched()).await
}

/// Small sizes, where rounding bites, and a large one.
fn fleets() -> impl Iterator<Item = Fleet> {
    let sizes = [20, 21, 24, 29, 35, 50, 60, 60, 60, 99, 250, 1100];
    (1..).zip(sizes).map(|(seed, nodes)| Fleet { nodes, seed, pods_per_node: None })
}

/// All that the Overview would show.
pub fn findings(cluster: &Cluster, now: Time) -> Vec<FindingReport> {
    describe_all([analysis::findings(cluster, now), trust::findings(cluster, &[], now)].concat(), now)
}

/// The kind and the rule of each finding that the story intends.
pub const INTENDED: [(&str, Option<&str>); 7] = [
    ("deadlock", Some("gpu-driver")),
    ("failing", Some("cni")),
    ("not-ready", None),
    ("self-applied-label", None),
    ("startup-taint", None),
    ("stuck", Some("image-cache")),
    ("unreported-condition", Some("csi")),
];

#[tokio::test]
async fn the_findings_are_those_of_the_story_and_no_others() {
    for fleet in fleets() {
        let cluster = scene(fleet).await;
        let mut found = findings(&cluster, noon());
        found.sort_by_key(|finding| finding.kind().name());
        let kinds: Vec<_> = found.iter().map(|finding| (finding.kind().name(), finding.rule.as_deref())).collect();
        assert_eq!(kinds, INTENDED, "{fleet:?}: {found:#?}");
        let [deadlock, failing, hung, crowned, gave_up, stuck, typo] = &found[..] else { unreachable!() };
        assert!(deadlock.message.contains("ds/gpu-reporter does not tolerate"), "{fleet:?}: {deadlock:?}");
        assert!(failing.message.contains("image=v42"), "{fleet:?}: {failing:?}");
        assert!(typo.message.contains("CsiReady") && typo.message.contains("CSIReady"), "{fleet:?}: {typo:?}");
        assert!(hung.message.contains("PLEG") && gave_up.message.ends_with("restart it"), "{fleet:?}: {gave_up:?}");
        assert_eq!((crowned.nodes.len(), stuck.nodes.len()), (1, 1), "{fleet:?}");
    }
}

#[tokio::test]
async fn the_dry_run_would_do_each_kind_of_harm() {
    for fleet in fleets() {
        let cluster = scene(fleet).await;
        let radius = analysis::blast_radius(&cluster, &cluster.rules["security-agent"], Scenario::Now, noon());
        assert!((2..=10).contains(&radius.to_add.len()) && radius.deadlocks.is_empty(), "{fleet:?}: {radius:?}");
        let impact = radius.pods.unwrap();
        let workloads = |kind| impact.with(kind).map(|pod| pod.workload().to_string()).collect::<Vec<_>>();
        assert_eq!(workloads(Replacement::Bare), ["pod/migrate-orders"], "{fleet:?}");
        assert_eq!(workloads(Replacement::Stranded), ["sts/postgres"], "{fleet:?}");
        assert_eq!(impact.live().filter(|eviction| eviction.pod.shape.local_data).count(), 1, "{fleet:?}");
        assert_eq!(impact.live().filter(|eviction| eviction.after_seconds == 20).count(), 1, "{fleet:?}");
        let breached: Vec<_> = impact.breached_budgets.iter().flatten().map(|it| it.budget.to_string()).collect();
        assert_eq!(breached, ["shop/checkout"], "{fleet:?}");
    }
}

#[tokio::test]
async fn a_seed_decides_every_byte() {
    let dump = async |seed| {
        let api = Json::new(demo::still(Fleet { seed, ..Fleet::default() }, noon()).await.unwrap().client());
        [api.get(NODES).await, api.get(RULES).await, api.get("/api/v1/pods").await].map(|list| list.to_string())
    };
    let first = dump(1).await;
    assert!(first == dump(1).await);
    assert!(first != dump(2).await);
}

#[tokio::test]
async fn the_scene_is_one_that_a_controller_and_a_scheduler_could_have_left() {
    struct NoMemory;
    impl Ledger for NoMemory {
        fn remembers(&self, _: &Rule, _: &Node) -> bool {
            false
        }
        fn has_room(&self, _: &Rule, _: &nodegate::model::Node) -> bool {
            true
        }
    }
    let crowded = [20, 60].map(|nodes| Fleet { nodes, seed: 1, pods_per_node: Some(Fleet::MOST_PODS_PER_NODE) });
    for fleet in fleets().chain(crowded) {
        let cluster = scene(fleet).await;
        let pods = fleet.pods_per_node.unwrap_or(if fleet.nodes > 1000 { 6 } else { 10 });
        assert_eq!((cluster.nodes.len(), cluster.pods.len()), (fleet.nodes, fleet.nodes * pods));
        for node in cluster.nodes.values() {
            assert!(gate::plan(node, cluster.rules.values(), &NoMemory, noon()).is_empty(), "{fleet:?} {}", node.name);
            let node_pods = cluster.pods.node_pods(&node.name).unwrap();
            assert!(node_pods.pods().iter().all(|pod| pod.admits(node)), "{fleet:?} {}", node.name);
            for (resource, all) in node.allocatable.iter() {
                assert!(node_pods.requested(resource) <= all.0.into(), "{fleet:?} {} {resource}", node.name);
            }
        }
        crate::life::check_daemons(&cluster).unwrap();
    }
}

#[tokio::test]
async fn a_fleet_past_the_limits_is_refused() {
    for (nodes, pods_per_node, complaint) in [
        (19, None, "20 to 100000 nodes, not 19"),
        (usize::MAX, None, "20 to 100000 nodes"),
        (60, Some(usize::MAX), "at most 60 pods a node"),
        (100_000, Some(11), "at most 10 pods a node"),
    ] {
        let error = demo::still(Fleet { nodes, seed: 1, pods_per_node }, noon()).await.err().unwrap();
        assert!(error.to_string().contains(complaint), "{error}");
    }
}
