//! The controllers of replicas and budgets, and the scheduler.

use std::{collections::BTreeSet, ops::Bound, sync::Arc};

use chrono::Utc;
use foldhash::{HashMap, HashSet};

use super::turn::Turn;
use crate::{
    demo::{
        api::collection_of,
        seed::{App, Owner, Story},
    },
    model::{Cluster, Key, Node, Pod, Str},
};

/// The scheduler takes the emptiest of the first so many nodes that fit.
const NODES_COMPARED: usize = 50;

pub struct Replicas {
    /// The index of each app, by the key of its workload.
    apps: HashMap<Key, usize>,
    /// The apps whose pods changed.
    due: BTreeSet<usize>,
    /// The scheduler goes on from this node, so that it gets round a large fleet.
    last_node: Str,
}

impl Replicas {
    pub fn new(story: &Story) -> Self {
        let apps = story.apps.iter().enumerate().map(|(index, app)| (Key::new(app.namespace, &app.name), index));
        Self { apps: apps.collect(), due: BTreeSet::new(), last_node: Str::default() }
    }

    pub fn app_of(&self, pod: &Pod) -> Option<usize> {
        self.apps.get(pod.owner.as_ref().map_or(&pod.key, |owner| &owner.key)).copied()
    }

    pub fn notice(&mut self, pod: &Pod) {
        self.due.extend(self.app_of(pod));
    }

    /// `changed` are the nodes on which a Pending pod may newly fit.
    pub fn act(&mut self, turn: &mut Turn, story: &mut Story, changed: &[Arc<Node>]) {
        let mut unplaceable = HashSet::default();
        for pod in turn.cluster.pods.unscheduled().cloned().collect::<Vec<_>>() {
            let app = if turn.marking.is_ours(&pod.labels) { self.app_of(&pod) } else { None };
            if app.is_some_and(|app| !unplaceable.contains(&app)) {
                match self.choose(&turn.cluster, &pod, changed.iter()) {
                    Some(node) => turn.bind(&pod, node),
                    // A real DaemonSet controller pins each of its pods to another node.
                    None if pod.pinned_to.is_none() => unplaceable.extend(app),
                    None => {}
                }
            }
        }
        for index in std::mem::take(&mut self.due) {
            let app = &story.apps[index];
            if matches!(app.owner, Owner::ReplicaSet | Owner::StatefulSet)
                && self.replenish(turn, app, &mut story.serial)
            {
                self.due.insert(index);
            }
        }
    }

    /// Replaces the pods that an app lacks and brings its budget up to date. True if it lacked any.
    fn replenish(&mut self, turn: &mut Turn, app: &App, serial: &mut u64) -> bool {
        let (pods, prefix) = (turn.cluster.pods.clone(), app.owner_name() + "-");
        let live = || pods.named(app.namespace, &prefix).filter(|pod| pod.is_live());
        if let Some(budget) = app.budget_manifest(live().filter(|pod| pod.ready).count(), Utc::now()) {
            turn.set_status(&format!("{}/{}", collection_of(&budget), app.name), &budget["status"]);
        }
        let serials: Vec<u64> = if app.owner == Owner::StatefulSet {
            let is_free = |ordinal: &u64| pods.get(&Key::new(app.namespace, &app.pod_name(*ordinal))).is_none();
            (0..app.homes.len() as u64).filter(is_free).collect()
        } else {
            let lacking = app.homes.len().saturating_sub(live().count()) as u64;
            *serial += lacking;
            (0..lacking).map(|back| *serial - back).collect()
        };
        let mut fits_somewhere = true;
        for &serial in &serials {
            turn.create_pod(app.pod(serial), |cluster, pod| {
                let last = self.last_node.clone();
                let onwards = cluster.nodes.range::<_, Str>((Bound::Excluded(&last), Bound::Unbounded));
                let nodes = onwards.chain(cluster.nodes.range::<_, Str>(..=&last)).map(|(_, node)| node);
                let node = fits_somewhere.then(|| self.choose(cluster, pod, nodes)).flatten();
                fits_somewhere = node.is_some();
                node
            });
        }
        !serials.is_empty()
    }

    fn choose<'a>(&mut self, cluster: &Cluster, pod: &Pod, nodes: impl Iterator<Item = &'a Arc<Node>>) -> Option<Str> {
        let fitting = nodes.filter(|node| fits(cluster, pod, node)).take(NODES_COMPARED);
        let fitting = fitting.inspect(|node| self.last_node = node.name.clone());
        fitting.min_by_key(|node| cluster.pods.on_node(&node.name).len()).map(|node| node.name.clone())
    }
}

fn fits(cluster: &Cluster, pod: &Pod, node: &Node) -> bool {
    let has_room = || {
        let node_pods = cluster.pods.node_pods(&node.name);
        pod.shape.requests.iter().all(|(resource, amount)| {
            let taken = node_pods.map_or(0, |node_pods| node_pods.requested(resource));
            node.allocatable.get(resource).is_some_and(|all| taken + i128::from(amount.0) <= all.0.into())
        })
    };
    !node.cordoned && pod.admits(node) && !node.taints.iter().any(|taint| pod.shape.is_barred_by(taint)) && has_room()
}
