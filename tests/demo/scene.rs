//! The opening scene.

use nodegate::{
    cluster::{self, Access, Api},
    demo::{self, Fleet},
    gate::{self, Ledger},
    model::{Cluster, Kind, Node, Rule, Time},
};
use strum::IntoEnumIterator;

use crate::support::{Json, NODES, RULES};

fn noon() -> Time {
    "2030-03-01T12:00:00Z".parse().unwrap()
}

async fn scene(fleet: Fleet) -> Cluster {
    let api = Api::from_client(demo::still(fleet, noon()).await.unwrap().client(), Access::ReadOnly);
    cluster::snapshot(&api, &Kind::iter().collect::<Vec<_>>()).await
}

/// Small sizes, where rounding bites, and a large one.
fn fleets() -> impl Iterator<Item = Fleet> {
    let sizes = [20, 21, 24, 29, 35, 50, 60, 60, 60, 99, 250, 1100];
    (1..).zip(sizes).map(|(seed, nodes)| Fleet { nodes, seed, pods_per_node: None })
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
        fn has_room(&self, _: &Rule) -> bool {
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
            let tenants = cluster.pods.tenants(&node.name).unwrap();
            assert!(tenants.pods().iter().all(|pod| pod.admits(node)), "{fleet:?} {}", node.name);
            for (resource, all) in node.allocatable.iter() {
                assert!(tenants.requested(resource) <= all.0.into(), "{fleet:?} {} {resource}", node.name);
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
