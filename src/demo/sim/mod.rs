//! The fleet's life after the opening scene: machines, kubelets, a scheduler and workload controllers.
//!
//! Like the real ones, they watch the cluster and mend what differs, so they follow whatever a user does to it,
//! try again after a failed write, and can share it with a real scheduler and controller manager.

mod daemons;
mod kubelets;
mod machines;
mod replicas;
mod turn;

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use self::{daemons::Daemons, machines::Machines, replicas::Replicas, turn::Turn};
use super::{mark::Marking, seed::Story};
use crate::{
    cluster::{Api, Store, Watches},
    model::{Kind, Pods},
};

const TICK: Duration = Duration::from_millis(250);
const KINDS: [Kind; 5] = [Kind::Nodes, Kind::Rules, Kind::Pods, Kind::DaemonSets, Kind::Budgets];

pub async fn run(api: Api, story: Story, marking: Marking, stop: CancellationToken) {
    stop.run_until_cancelled(live(api, story, marking)).await;
}

async fn live(api: Api, mut story: Story, marking: Marking) {
    let store = Store::default();
    let _watches = Watches::start(&api, &store, &KINDS);
    let follower = store.follow();
    let mut machines = Machines::new(&mut story);
    let (mut daemons, mut replicas) = (Daemons::default(), Replicas::new(&story));
    let (mut pods, mut waits, mut due) = (Pods::default(), HashMap::default(), HashSet::default());
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        store.until(|cluster| cluster.is_live(&KINDS)).await;
        let (cluster, touched) = follower.take();
        due.extend(touched.nodes);
        for pod in cluster.pods.changed_since(&pods).filter(|pod| marking.is_ours(&pod.labels)) {
            due.extend(pod.node.clone());
            replicas.notice(pod);
        }
        pods = cluster.pods.clone();
        if daemons.follow_templates(&api, &cluster, &mut story).await || touched.all_nodes {
            due.extend(cluster.nodes.keys().cloned());
        }

        let mut turn = Turn::new(cluster, marking, waits);
        machines.act(&mut turn, &mut story);
        let mut visited = Vec::new();
        for name in due {
            let node = turn.cluster.nodes.get(&name).cloned();
            match node {
                Some(node) if marking.is_ours(&node.labels) => {
                    kubelets::visit(&mut turn, &node, &mut story, &replicas);
                    daemons.visit(&mut turn, &node, &mut story);
                    visited.push(node);
                }
                Some(_) => {}
                None => {
                    kubelets::bury(&mut turn, &name);
                    daemons.forget(&name);
                }
            }
            tokio::task::coop::consume_budget().await;
        }
        daemons.report(&mut turn);
        replicas.act(&mut turn, &mut story, &visited);
        (waits, due) = turn.finish(&api, &store).await;
    }
}
