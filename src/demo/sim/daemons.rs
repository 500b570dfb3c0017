//! The DaemonSet controller.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::turn::Turn;
use crate::{
    cluster::Api,
    demo::seed::{Owner, Story, daemon_status},
    model::{Cluster, DaemonSet, Key, Kind, Node, Str},
};

#[derive(Default)]
pub struct Daemons {
    /// By the index of the app. One that a user has deleted is missing.
    sets: Vec<Option<Arc<DaemonSet>>>,
    /// What each node adds to `totals`, in the same order.
    shares: HashMap<Str, Box<[NodeCount]>>,
    /// The pods that are desired, and those that are ready.
    totals: Vec<(usize, usize)>,
    /// The totals as last written. A real controller may count otherwise, and is not argued with.
    reported: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, Default)]
struct NodeCount {
    desired: bool,
    ready: bool,
}

fn path(key: &Key) -> String {
    Kind::DaemonSets.api_resource().path(Some(&key.namespace), &key.name)
}

impl Daemons {
    /// Takes over a template that was edited, as when the deadlock is mended. True if there was one.
    pub async fn follow_templates(&mut self, api: &Api, cluster: &Cluster, story: &mut Story) -> bool {
        let count = story.apps.iter().take_while(|app| app.owner == Owner::DaemonSet).count();
        self.sets.resize(count, None);
        self.totals.resize(count, (0, 0));
        self.reported.resize(count, (0, 0));
        let mut edited = false;
        for (app, known) in story.apps.iter_mut().zip(&mut self.sets) {
            let set = cluster.tables.daemon_sets.get(&Key::new(app.namespace, &app.name));
            if let Some(set) = set.filter(|set| known.as_ref().is_none_or(|known| known.shape != set.shape)) {
                let Ok(mut whole) = api.get::<Value>(&path(&set.key)).await else { continue };
                let Some(spec) = whole.pointer_mut("/spec/template/spec") else { continue };
                app.spec = spec.take();
                edited = true;
            }
            *known = set.cloned();
        }
        edited
    }

    pub fn visit(&mut self, turn: &mut Turn, node: &Node, story: &mut Story) {
        self.forget(&node.name);
        let mut shares = vec![NodeCount::default(); self.sets.len()];
        for (index, set) in self.sets.iter().enumerate() {
            let Some(set) = set else { continue };
            let desired = set.shape.admits(node) && !node.taints.iter().any(|taint| set.shape.is_barred_by(taint));
            let pod = turn.cluster.pods.on_node(&node.name).iter().find(|pod| set.owns(pod));
            shares[index] = NodeCount { desired, ready: desired && pod.is_some_and(|pod| pod.ready) };
            if desired && pod.is_none() {
                story.serial += 1;
                turn.create_pod(story.apps[index].pod(story.serial), |_, _| Some(node.name.clone()));
                turn.revisit(&node.name);
            }
            self.totals[index].0 += usize::from(desired);
            self.totals[index].1 += usize::from(shares[index].ready);
        }
        self.shares.insert(node.name.clone(), shares.into());
    }

    pub fn forget(&mut self, node: &Str) {
        for (share, (desired, ready)) in self.shares.remove(node).iter().flatten().zip(&mut self.totals) {
            *desired -= usize::from(share.desired);
            *ready -= usize::from(share.ready);
        }
    }

    pub fn report(&mut self, turn: &mut Turn) {
        for ((set, &(desired, ready)), reported) in self.sets.iter().zip(&self.totals).zip(&mut self.reported) {
            if let Some(set) = set.as_ref()
                && *reported != (desired, ready)
            {
                turn.set_status(&path(&set.key), &daemon_status(desired, ready));
                *reported = (desired, ready);
            }
        }
    }
}
