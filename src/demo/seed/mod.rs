//! The opening scene: who is in it and what has gone wrong, as manifests. No I/O.

mod apps;
pub mod gates;
pub mod logs;
mod nodes;
pub mod pools;
mod workloads;

pub use apps::{App, Owner, PodHealth, daemon_status};
use chrono::{SubsecRound, TimeDelta};
use fastrand::Rng;
pub use nodes::{EBS_TAINT, RUNTIME_HANGS, Role, SeedNode, kubelet_conditions};
use serde_json::{Value, json};

use self::{gates::GATES, pools::NodePool};
use super::Fleet;
use crate::model::{Time, stamp};

pub const NAMESPACES: [&str; 6] = ["data", "ml", "networking", "platform", "security", "shop"];

/// Objects that can be created together, once those of the acts before exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Act {
    Namespaces,
    Rules,
    Nodes,
    Owners,
    Pods,
    Budgets,
    Events,
}

pub const ACTS: [Act; 7] = [Act::Namespaces, Act::Rules, Act::Nodes, Act::Owners, Act::Pods, Act::Budgets, Act::Events];

impl Act {
    /// Whether later acts need the uids of its objects.
    pub fn is_referred_to(self) -> bool {
        matches!(self, Self::Rules | Self::Owners)
    }
}

pub struct Story {
    pub members: Vec<SeedNode>,
    pub apps: Vec<App>,
    /// In the order of [`GATES`].
    pub rule_uids: Vec<String>,
    /// How many digits the numbers in the names of nodes are padded to.
    pub digits: usize,
    /// The last number that the name of a pod was made from.
    pub serial: u64,
    /// How much more goes on than in the default fleet. It grows with the root of the size: a fleet a hundred times
    /// as large has ten times the trouble.
    pub scale: f64,
    pub random: Rng,
    now: Time,
}

impl Story {
    pub fn new(fleet: Fleet, now: Time) -> Self {
        let (now, mut random) = (now.trunc_subsecs(0), Rng::with_seed(fleet.seed));
        let scale = (fleet.nodes as f64 / Fleet::default().nodes as f64).sqrt();
        let few = |usually: usize| (usually as f64 * scale).round().max(1.0) as usize;
        let digits = fleet.nodes.ilog10() as usize + 1;
        let mut members = Vec::with_capacity(fleet.nodes);
        for (pool, size) in pools::sizes(fleet.nodes) {
            for (number, role) in (1..).zip(cast(pool, size, few, &mut random)) {
                members.push(SeedNode::new(pool, number, digits, role, now, &mut random));
            }
        }
        let apps = workloads::all(&members, fleet.pods(), few(32), &mut random);
        Self { members, apps, rule_uids: vec![], digits, serial: random.u32(..).into(), scale, random, now }
    }

    /// Shows `emit` each object of an act, with its status and its creation time.
    pub fn manifests(&mut self, act: Act, mut emit: impl FnMut(&mut Value)) {
        let (now, long_ago) = (self.now, self.now - TimeDelta::days(120));
        let namespace = |name| {
            let metadata = json!({"name": name, "creationTimestamp": stamp(long_ago)});
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        };
        let ready = |app: &App| {
            app.homes.iter().flatten().filter(|&&home| health(app, &self.members[home]) == PodHealth::Ready).count()
        };
        let manifests: Box<dyn Iterator<Item = Value>> = match act {
            Act::Namespaces => Box::new(NAMESPACES.iter().map(namespace)),
            Act::Rules => Box::new(GATES.iter().map(|gate| gate.manifest(now))),
            Act::Nodes => Box::new(self.members.iter().map(|member| member.manifest(&self.rule_uids, now))),
            Act::Owners => Box::new(self.apps.iter().filter_map(|app| app.owner_manifest(ready(app), long_ago))),
            Act::Budgets => Box::new(self.apps.iter().filter_map(|app| app.budget_manifest(ready(app), long_ago))),
            Act::Events => Box::new(self.members.iter().flat_map(|member| member.events(now))),
            Act::Pods => return self.pods(emit),
        };
        for mut manifest in manifests {
            emit(&mut manifest);
        }
    }

    /// Takes the uids that an act's objects were given, in the order in which they were shown.
    pub fn created(&mut self, act: Act, uids: Vec<String>) {
        match act {
            Act::Rules => self.rule_uids = uids,
            Act::Owners => {
                let owned = self.apps.iter_mut().filter(|app| app.owner != Owner::Nobody);
                for (app, uid) in owned.zip(uids) {
                    app.uid = uid;
                }
            }
            _ => {}
        }
    }

    /// Replicas are one manifest with a few fields changed, which is many times faster than building each.
    fn pods(&mut self, mut emit: impl FnMut(&mut Value)) {
        for app in &self.apps {
            let (mut pod, mut shown) = (app.pod(0), None);
            let rollout = self.now - TimeDelta::minutes(self.random.i64(90..20_000));
            for (ordinal, home) in (0..).zip(&app.homes) {
                self.serial += 1;
                let name = app.pod_name(if app.owner == Owner::StatefulSet { ordinal } else { self.serial });
                let created = if let Some(member) = home.map(|home| &self.members[home]) {
                    let health = health(app, member);
                    if shown.replace(health) != Some(health) {
                        pod["status"] = app.pod_status(health);
                    }
                    pod["spec"]["nodeName"] = member.name.as_str().into();
                    if app.owner == Owner::DaemonSet { member.created } else { rollout.max(member.created) }
                } else {
                    (pod, shown) = (app.pod(0), None);
                    pod["status"] = json!({"phase": "Pending"});
                    self.now - TimeDelta::minutes(21)
                };
                pod["metadata"]["name"] = name.into();
                pod["metadata"]["creationTimestamp"] = stamp(created).into();
                emit(&mut pod);
            }
        }
    }
}

fn health(app: &App, member: &SeedNode) -> PodHealth {
    app.health(|gate| member.passes(gate) == Some(false))
}

/// The roles of a pool's nodes, in the order of their numbers. `few` scales a count to the fleet.
fn cast(pool: &NodePool, size: usize, few: impl Fn(usize) -> usize, random: &mut Rng) -> Vec<Role> {
    // The newest nodes have the highest numbers.
    let (anywhere, newest) = match pool.name {
        "general" => (vec![(Role::OldKernel, few(2)), (Role::NewImage, few(3))], vec![Role::Stuck]),
        "batch" => (vec![(Role::NotReady, 1)], vec![Role::Joining]),
        "db" => (vec![], vec![Role::DriverGaveUp]),
        "gpu" => (vec![], vec![Role::Deadlocked; few(4)]),
        "edge" => (vec![(Role::Certified, few(3))], vec![Role::Crowned]),
        _ => (vec![], vec![]),
    };
    let mut roles: Vec<_> = anywhere.into_iter().flat_map(|(role, count)| vec![role; count]).collect();
    roles.resize(size - newest.len(), Role::Plain);
    random.shuffle(&mut roles);
    if pool.is(&pools::DB) {
        roles[random.usize(..3)] = Role::OldKernel;
    }
    roles.extend(newest);
    roles
}
