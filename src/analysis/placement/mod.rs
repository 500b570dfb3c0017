//! Where the scheduler could put a pod. Replicas share a shape, and shapes mostly share their selectors and
//! tolerations, so each question about nodes is asked once for all of them.

mod affinity;
mod devices;
mod replace;
mod selector_index;
mod slot;
mod spread;
mod volumes;

use std::{rc::Rc, sync::Arc};

use foldhash::HashMap;
pub use replace::{Batch, Hindrance};
pub use selector_index::SelectorIndex;
use serde::Serialize;
pub use slot::{Slot, Slots};
pub use volumes::VolumeObstacle;

use self::{
    affinity::{Affinities, Ties},
    devices::Devices,
    spread::{SpreadTies, Spreads},
    volumes::{VolumeNeeds, Volumes},
};
use crate::model::{
    Cluster, DeviceTest, HostPort, Key, Kind, Labels, Node, NodeTerm, Pod, Shape, Str, Toleration, Unmodelled,
};

/// What keeps a pod off a node that its nodeSelector and node affinity allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Obstacles {
    /// By a gate's taint.
    pub held: bool,
    /// By a taint that Kubernetes keeps on an unhealthy node.
    pub not_ready: bool,
    /// By any other taint.
    pub tainted: bool,
    pub cordoned: bool,
    /// The first thing that there is too little of. [`Fleet::resource`] names it.
    pub short_of: Option<usize>,
    pub host_port: bool,
    pub volume: Option<VolumeObstacle>,
    /// Its devices are allocated already, and are on another node.
    pub devices_elsewhere: bool,
    pub spread: bool,
    pub affinity: bool,
    pub anti_affinity: bool,
}

impl Obstacles {
    pub fn are_none(self) -> bool {
        self == Self::default()
    }

    pub fn is_unready(self) -> bool {
        self.held || self.not_ready
    }

    pub fn are_only_readiness(self) -> bool {
        self.is_unready() && Self { held: false, not_ready: false, ..self }.are_none()
    }
}

/// What keeps a pod off every node, whatever the nodes are like.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(tag = "cause", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Blocker {
    SchedulingGates {
        gates: Vec<Str>,
    },
    ClaimMissing {
        claim: Str,
    },
    ClaimDeleting {
        claim: Str,
    },
    /// Its class binds at once, and has not.
    ClaimUnbound {
        claim: Str,
        class: Str,
    },
    VolumeMissing {
        claim: Str,
    },
    /// It is ReadWriteOncePod.
    ClaimInUse {
        claim: Str,
        by: Key,
    },
    ResourceClaimMissing {
        claim: Option<Str>,
    },
    DeviceClassMissing {
        class: Str,
    },
}

/// Whether a question is about a pod itself or about the one that its owner would make in its place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placing {
    ThePod,
    ItsReplacement,
}

/// The positions of the eligible nodes, with what their taints and cordons mean for the pod.
type Reach = Rc<[(usize, Obstacles)]>;
type ReachKey<'a> = (&'a Labels, &'a Option<Vec<NodeTerm>>, &'a [Toleration]);
/// The column of each request in [`Fleet::free`], and its amount.
type Demand = Vec<(usize, i128)>;

/// All that one pod asks of a node, looked up once.
pub struct Needs<'a> {
    pod: &'a Pod,
    reach: Reach,
    demand: Demand,
    ties: Ties,
    spread: Rc<SpreadTies>,
    volumes: Rc<VolumeNeeds<'a>>,
    /// For each claim that has its devices, where they are.
    device_homes: Vec<&'a [NodeTerm]>,
    pub blocker: Option<Blocker>,
    /// What could keep the pod off a node that it seems to fit.
    pub doubts: Vec<Unmodelled>,
}

/// Pods of one class fit the same nodes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Class<'a> {
    shape: *const Shape,
    pinned_to: Option<&'a Str>,
    /// A nominated pod does not stand in its own way, and so is in a class of its own.
    nominated: Option<&'a Key>,
    demand: Demand,
    ties: Ties,
    spread: Rc<SpreadTies>,
    volumes: Rc<VolumeNeeds<'a>>,
    device_homes: Vec<&'a [NodeTerm]>,
    blocker: Option<Blocker>,
}

impl<'a> Needs<'a> {
    pub fn class(&self) -> Class<'a> {
        Class {
            shape: Arc::as_ptr(&self.pod.shape),
            pinned_to: self.pod.pinned_to.as_ref(),
            nominated: self.pod.nominated_node().map(|_| &self.pod.key),
            demand: self.demand.clone(),
            ties: self.ties.clone(),
            spread: self.spread.clone(),
            volumes: self.volumes.clone(),
            device_homes: self.device_homes.clone(),
            blocker: self.blocker.clone(),
        }
    }

    pub fn pod(&self) -> &'a Pod {
        self.pod
    }

    /// The label keys by which its volumes tie it to some nodes.
    pub fn volume_keys(&self) -> Vec<&'a Str> {
        self.volumes.topology_keys()
    }

    /// In thousandths.
    pub fn amount(&self, resource: usize) -> i128 {
        self.demand.iter().find(|(column, _)| *column == resource).map_or(0, |(_, amount)| *amount)
    }
}

#[derive(PartialEq, Eq, Hash)]
enum Supply<'a> {
    Resource(&'a Str),
    Devices(Vec<DeviceTest>),
}

/// How much each slot has left of one thing.
struct Column {
    name: Str,
    free: Vec<i128>,
    /// Some slots have more than can be counted.
    is_rough: bool,
}

pub struct Fleet<'a> {
    pub cluster: &'a Cluster,
    pub slots: Slots<'a>,
    placing: Placing,
    columns: Vec<Column>,
    column_of: HashMap<Supply<'a>, usize>,
    reaches: HashMap<ReachKey<'a>, Reach>,
    affinities: Affinities<'a>,
    spreads: Spreads<'a>,
    volumes: Volumes<'a>,
    devices: Devices<'a>,
    /// By slot: the pods that the scheduler is making room for there.
    nominees: HashMap<usize, Vec<&'a Pod>>,
    /// By slot: the ports of the pods that were placed there.
    placed_ports: HashMap<usize, Vec<&'a HostPort>>,
}

impl<'a> Fleet<'a> {
    /// `incoming` has every pod that will be asked about.
    pub fn new(cluster: &'a Cluster, slots: Slots<'a>, placing: Placing, incoming: &[&'a Pod]) -> Self {
        let mut nominees = HashMap::<_, Vec<_>>::default();
        for pod in cluster.pods.unscheduled() {
            if let Some(at) = pod.nominated_node().and_then(|node| slots.position(node)) {
                nominees.entry(at).or_default().push(&**pod);
            }
        }
        Self {
            affinities: Affinities::new(cluster, &slots, incoming),
            spreads: Spreads::new(cluster, &slots, incoming),
            volumes: Volumes::new(cluster),
            devices: Devices::new(cluster),
            cluster,
            slots,
            placing,
            columns: vec![],
            column_of: HashMap::default(),
            reaches: HashMap::default(),
            nominees,
            placed_ports: HashMap::default(),
        }
    }

    pub fn needs(&mut self, pod: &'a Pod) -> Needs<'a> {
        let (volumes, volume_blocker) = self.volumes.needs(pod, self.placing, &self.slots);
        let devices = self.devices.needs(pod, self.placing);
        let mut demand = Demand::with_capacity(pod.shape.requests.len());
        for (resource, amount) in &pod.shape.requests {
            demand.push((self.column(Supply::Resource(resource), resource), amount.0.into()));
        }
        for (class, tests, count) in devices.wanted {
            demand.push((self.column(Supply::Devices(tests), class), i128::from(count) * 1000));
        }
        let ties = self.affinities.ties(pod);
        let further_doubts = [
            (Unmodelled::Volumes, volumes.in_doubt),
            (Unmodelled::Claims, devices.in_doubt || demand.iter().any(|(column, _)| self.columns[*column].is_rough)),
            (Unmodelled::NamespaceLabels, ties.in_doubt()),
            (Unmodelled::OtherPods, !self.cluster.feed(Kind::Pods).listed),
        ];
        let mut doubts = pod.shape.unmodelled.clone();
        doubts.extend(further_doubts.into_iter().filter_map(|(doubt, applies)| applies.then_some(doubt)));
        let gates = &pod.shape.scheduling_gates;
        let gated = (!gates.is_empty()).then(|| Blocker::SchedulingGates { gates: gates.clone() });
        Needs {
            pod,
            reach: self.reach(pod),
            spread: self.spreads.ties(pod, &self.slots),
            blocker: gated.or(volume_blocker).or(devices.blocker),
            device_homes: devices.homes,
            demand,
            ties,
            volumes,
            doubts,
        }
    }

    /// The position of every eligible node, with all that keeps the pod off it.
    pub fn judge(&self, needs: &Needs<'a>) -> Vec<(usize, Obstacles)> {
        needs.reach.iter().map(|&(at, access)| (at, self.obstacles(needs, at, access))).collect()
    }

    /// The name of what [`Obstacles::short_of`] stands for.
    pub fn resource(&self, column: usize) -> &Str {
        &self.columns[column].name
    }

    /// In thousandths.
    pub fn free(&self, column: usize, at: usize) -> i128 {
        self.columns[column].free[at]
    }

    fn obstacles(&self, needs: &Needs<'a>, at: usize, access: Obstacles) -> Obstacles {
        let (pod, node) = (needs.pod, self.slots[at].node);
        let nominees = self.nominees_ahead_of(pod, at);
        Obstacles {
            short_of: self.short_of(&needs.demand, at, &nominees),
            host_port: self.port_is_taken(pod, at, &nominees),
            volume: self.volumes.obstacle(pod, &needs.volumes, at, &self.slots),
            devices_elsewhere: !needs.device_homes.iter().all(|terms| terms.iter().any(|term| term.matches(node))),
            spread: !self.spreads.allow(&needs.spread, at, &nominees),
            affinity: self.affinities.lacks_company(&needs.ties, node),
            anti_affinity: self.affinities.is_repelled(&needs.ties, node)
                || nominees.iter().any(|nominee| self.affinities.cannot_share(pod, nominee, node)),
            ..access
        }
    }

    /// The scheduler keeps their room for them, against any pod that is not more important.
    fn nominees_ahead_of(&self, pod: &Pod, at: usize) -> Vec<&'a Pod> {
        if self.nominees.is_empty() {
            return vec![];
        }
        let nominees = self.nominees.get(&at).into_iter().flatten().copied();
        nominees.filter(|other| other.shape.priority >= pod.shape.priority && other.key != pod.key).collect()
    }

    fn reach(&mut self, pod: &'a Pod) -> Reach {
        let (shape, slots, cluster) = (&pod.shape, &self.slots, self.cluster);
        let eligible = |at: usize| pod.admits(slots[at].node).then(|| (at, slots[at].access(cluster, shape)));
        if let Some(name) = &pod.pinned_to {
            return slots.position(name).and_then(eligible).into_iter().collect();
        }
        let known = self.reaches.entry((&shape.node_selector, &shape.required, &shape.tolerations));
        known.or_insert_with(|| (0..slots.len()).filter_map(eligible).collect()).clone()
    }

    fn column(&mut self, supply: Supply<'a>, name: &Str) -> usize {
        if let Some(column) = self.column_of.get(&supply) {
            return *column;
        }
        let devices = match &supply {
            Supply::Resource(resource) => self.devices.providing(resource, &self.slots),
            Supply::Devices(tests) => Some(self.devices.free(tests, &self.slots)),
        };
        let mut is_rough = false;
        let free = self.slots.iter().enumerate().map(|(at, slot)| match (&supply, &devices) {
            // A node that offers the resource itself has a device plugin.
            (Supply::Resource(resource), _) if devices.is_none() || slot.allocatable(resource) > 0 => {
                slot.free(resource)
            }
            (_, Some(Some(counts))) => i128::from(counts[at]) * 1000,
            _ => {
                is_rough = true;
                i128::MAX / 2
            }
        });
        let free = free.collect();
        self.columns.push(Column { name: name.clone(), free, is_rough });
        self.column_of.insert(supply, self.columns.len() - 1);
        self.columns.len() - 1
    }

    fn short_of(&self, demand: &Demand, at: usize, nominees: &[&Pod]) -> Option<usize> {
        let is_short = |&&(column, amount): &&(usize, i128)| {
            let Column { name, free, .. } = &self.columns[column];
            let promised = nominees.iter().flat_map(|pod| &pod.shape.requests).filter(|(own, _)| own == name);
            free[at] - promised.map(|(_, amount)| i128::from(amount.0)).sum::<i128>() < amount
        };
        demand.iter().find(is_short).map(|(column, _)| *column)
    }

    fn port_is_taken(&self, pod: &Pod, at: usize, nominees: &[&Pod]) -> bool {
        let wanted = &pod.shape.host_ports;
        if wanted.is_empty() {
            return false;
        }
        let others = self.slots[at].exclusive().chain(nominees.iter().copied());
        let placed = self.placed_ports.get(&at).into_iter().flatten().copied();
        let mut taken = others.flat_map(|other| &other.shape.host_ports).chain(placed);
        taken.any(|taken| wanted.iter().any(|port| port.clashes_with(taken)))
    }

    /// Takes it that the pod now runs there.
    fn settle(&mut self, needs: &Needs<'a>, at: usize) {
        let node: &'a Node = self.slots[at].node;
        for &(column, amount) in &needs.demand {
            self.columns[column].free[at] -= amount;
        }
        if !needs.pod.shape.host_ports.is_empty() {
            self.placed_ports.entry(at).or_default().extend(&needs.pod.shape.host_ports);
        }
        self.affinities.settle(&needs.ties, node);
        self.spreads.settle(&needs.spread, at);
        self.volumes.settle(&needs.volumes, at);
    }
}
