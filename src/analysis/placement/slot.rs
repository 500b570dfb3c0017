//! The nodes, as they are or as they would be.

use std::{
    borrow::Cow,
    cell::{OnceCell, RefCell},
    ops::{Deref, DerefMut},
    rc::Rc,
    sync::{Arc, LazyLock},
};

use foldhash::HashMap;

use super::Obstacles;
use crate::model::{CORDON_KEY, Cluster, Effect, Node, NodePods, Pod, Shape, Str, Taint, TaintClass};

/// A pod that tolerates this may go to a cordoned node, whether or not the node carries it.
static CORDON: LazyLock<Taint> = LazyLock::new(|| Taint {
    key: CORDON_KEY.into(),
    value: Str::default(),
    effect: Effect::NoSchedule,
    time_added: None,
});

pub struct Slot<'a> {
    pub node: &'a Node,
    pub taints: Cow<'a, [Taint]>,
    /// The pods that are left, if any are taken away.
    pub staying: Option<Vec<&'a Arc<Pod>>>,
    pub node_pods: Option<&'a NodePods>,
    is_gone: bool,
    lowest_priority: OnceCell<Option<i32>>,
    /// Of `taints`, which must not change once this is asked for.
    meanings: OnceCell<Vec<Meaning>>,
}

/// What is known of one taint.
pub struct Meaning {
    pub class: TaintClass,
    /// What people call it, if it is a gate.
    pub name: Str,
    pub is_for_network: bool,
}

/// The positions of the slots that have each value of one label.
pub type ByValue<'a> = HashMap<&'a Str, Vec<usize>>;

/// In the order of their names.
pub struct Slots<'a> {
    all: Vec<Slot<'a>>,
    positions: OnceCell<HashMap<&'a str, usize>>,
    by_label: RefCell<HashMap<Str, Rc<ByValue<'a>>>>,
}

impl<'a> Slots<'a> {
    pub fn of(cluster: &'a Cluster) -> Self {
        let slots = cluster.nodes.values().map(|node| Slot {
            node,
            taints: Cow::Borrowed(&node.taints),
            staying: None,
            is_gone: false,
            node_pods: cluster.pods.node_pods(&node.name),
            lowest_priority: OnceCell::new(),
            meanings: OnceCell::new(),
        });
        Self { all: slots.collect(), positions: OnceCell::new(), by_label: RefCell::default() }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        let names = || self.all.iter().map(|slot| -> &'a str { &slot.node.name });
        self.positions.get_or_init(|| names().zip(0..).collect()).get(name).copied()
    }

    /// The slot on which the pod still runs, if it does.
    pub(super) fn home_of(&self, pod: &Arc<Pod>) -> Option<usize> {
        let at = self.position(pod.node.as_ref()?)?;
        let is_left = |pods: &Vec<&Arc<Pod>>| pods.iter().any(|other| Arc::ptr_eq(other, pod));
        (!pod.is_finished() && self[at].staying.as_ref().is_none_or(is_left)).then_some(at)
    }

    pub(super) fn by_label(&self, key: &Str) -> Rc<ByValue<'a>> {
        let mut known = self.by_label.borrow_mut();
        let by_value = known.entry(key.clone()).or_insert_with(|| {
            let mut by_value = ByValue::default();
            for (at, slot) in self.all.iter().enumerate() {
                if let Some(value) = slot.node.labels.get(key) {
                    by_value.entry(value).or_default().push(at);
                }
            }
            Rc::new(by_value)
        });
        by_value.clone()
    }
}

impl<'a> Deref for Slots<'a> {
    type Target = [Slot<'a>];

    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl DerefMut for Slots<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.all
    }
}

impl<'a> Slot<'a> {
    /// In thousandths.
    pub fn allocatable(&self, resource: &Str) -> i128 {
        self.node.allocatable.get(resource).map_or(0, |amount| amount.0.into())
    }

    /// What no pod has requested. Negative on a node that is overcommitted.
    pub fn free(&self, resource: &Str) -> i128 {
        let requested = if self.staying.is_some() {
            let requests = self.pods().flat_map(|pod| &pod.shape.requests);
            requests.filter(|(name, _)| name == resource).map(|(_, amount)| i128::from(amount.0)).sum()
        } else {
            self.node_pods.map_or(0, |pods| pods.requested(resource))
        };
        self.allocatable(resource) - requested
    }

    /// The unfinished ones.
    fn pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.left_of(NodePods::pods)
    }

    /// At least the unfinished pods that have an anti-affinity, a host port or a claim.
    pub(super) fn exclusive(&self) -> impl Iterator<Item = &'a Pod> {
        self.left_of(NodePods::exclusive)
    }

    fn left_of(&self, pods: fn(&NodePods) -> &[Arc<Pod>]) -> impl Iterator<Item = &'a Pod> {
        let untouched = if self.staying.is_none() { self.node_pods.map_or(&[][..], pods) } else { &[] };
        untouched.iter().chain(self.staying.iter().flatten().copied()).map(Arc::as_ref).filter(|pod| !pod.is_finished())
    }

    /// Whether taking pods of lower priority off the node might make room.
    pub(super) fn could_be_preempted_by(&self, shape: &Shape) -> bool {
        let lowest = || *self.lowest_priority.get_or_init(|| self.pods().map(|pod| pod.shape.priority).min());
        shape.preempts
            && lowest().is_some_and(|lowest| lowest < shape.priority)
            && shape.requests.iter().all(|(name, amount)| self.allocatable(name) >= amount.0.into())
    }

    /// The taints that the pod does not tolerate, but for the cordon's.
    pub fn barring(&self, cluster: &Cluster, shape: &Shape) -> impl Iterator<Item = (&Taint, &Meaning)> {
        let meaning = |taint| Meaning {
            class: cluster.class_of(taint),
            name: cluster.gate_name(self.node, taint),
            is_for_network: cluster.known_taint(taint).is_some_and(|known| known.network),
        };
        let taints = self.taints.iter().zip(self.meanings.get_or_init(|| self.taints.iter().map(meaning).collect()));
        taints.filter(move |(taint, _)| shape.is_barred_by(taint) && !taint.same_as(&CORDON))
    }

    pub(super) fn access(&self, cluster: &Cluster, shape: &Shape) -> Obstacles {
        let is_cordoned = self.node.cordoned || self.taints.iter().any(|taint| taint.same_as(&CORDON));
        let mut obstacles =
            Obstacles { cordoned: self.is_gone || is_cordoned && shape.is_barred_by(&CORDON), ..Obstacles::default() };
        for (_, meaning) in self.barring(cluster, shape) {
            match meaning.class {
                TaintClass::Rule | TaintClass::Startup => obstacles.held = true,
                TaintClass::Mirror => obstacles.not_ready = true,
                TaintClass::Leaving | TaintClass::Standing => obstacles.tainted = true,
            }
        }
        obstacles
    }

    /// No pod can go there, and it still counts as a topology domain, as after a drain.
    pub fn lose(&mut self) {
        self.is_gone = true;
        self.taints.to_mut().push(CORDON.clone());
    }
}
