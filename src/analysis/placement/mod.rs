//! Where the scheduler could put a pod. Replicas share a shape, and shapes mostly share their selectors and
//! tolerations, so each question about nodes is asked once for all of them.

mod neighbours;
mod replace;
mod selector_index;

use std::{borrow::Cow, cell::OnceCell, rc::Rc, sync::Arc, sync::LazyLock};

use foldhash::HashMap;
pub use replace::Batch;
pub use selector_index::SelectorIndex;

use self::neighbours::{Neighbours, Ties};
use crate::model::{
    Cluster, Effect, Labels, Node, NodePods, NodeTerm, Pod, Pods, Shape, Str, Taint, Toleration, Unmodelled,
};

/// A pod that tolerates this may go to a cordoned node, whether or not the node carries it.
static CORDON: LazyLock<Taint> = LazyLock::new(|| Taint {
    key: "node.kubernetes.io/unschedulable".into(),
    value: Str::default(),
    effect: Effect::NoSchedule,
    time_added: None,
});

/// A node, as it is or as it would be.
pub struct Slot<'a> {
    pub node: &'a Node,
    pub taints: Cow<'a, [Taint]>,
    /// The pods that are left, if any are taken away.
    pub staying: Option<Vec<&'a Arc<Pod>>>,
    pub tenants: Option<&'a NodePods>,
    lowest_priority: OnceCell<Option<i32>>,
}

impl<'a> Slot<'a> {
    /// In the order of their names.
    pub fn all(cluster: &'a Cluster) -> Vec<Self> {
        let slots = cluster.nodes.values().map(|node| Self {
            node,
            taints: Cow::Borrowed(&node.taints),
            staying: None,
            tenants: cluster.pods.tenants(&node.name),
            lowest_priority: OnceCell::new(),
        });
        slots.collect()
    }

    pub fn position(slots: &[Self], name: &Str) -> Option<usize> {
        slots.binary_search_by(|slot| slot.node.name.cmp(name)).ok()
    }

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
            self.tenants.map_or(0, |tenants| tenants.requested(resource))
        };
        self.allocatable(resource) - requested
    }

    /// The unfinished ones.
    fn pods(&self) -> impl Iterator<Item = &'a Pod> {
        self.left_of(NodePods::pods).filter(|pod| !pod.is_finished())
    }

    /// Whether one of its own pods is still there, and unfinished.
    fn keeps(&self, pod: &Arc<Pod>) -> bool {
        !pod.is_finished() && self.staying.as_ref().is_none_or(|pods| pods.iter().any(|other| Arc::ptr_eq(other, pod)))
    }

    fn repelling(&self) -> impl Iterator<Item = &'a Pod> {
        self.left_of(NodePods::repelling).filter(|pod| !pod.is_finished() && !pod.shape.pod_anti_affinity.is_empty())
    }

    fn left_of(&self, pods: fn(&NodePods) -> &[Arc<Pod>]) -> impl Iterator<Item = &'a Pod> {
        let untouched = self.tenants.filter(|_| self.staying.is_none()).into_iter().flat_map(pods);
        untouched.chain(self.staying.iter().flatten().copied()).map(Arc::as_ref)
    }

    /// Whether taking pods of lower priority off the node might make room.
    fn could_be_preempted_by(&self, shape: &Shape) -> bool {
        let lowest = || *self.lowest_priority.get_or_init(|| self.pods().map(|pod| pod.shape.priority).min());
        shape.preempts
            && lowest().is_some_and(|lowest| lowest < shape.priority)
            && shape.requests.iter().all(|(name, amount)| self.allocatable(name) >= amount.0.into())
    }

    fn access(&self, shape: &Shape) -> Obstacles {
        let cordoned = self.node.cordoned;
        let mut obstacles = Obstacles { cordoned: cordoned && shape.is_barred_by(&CORDON), ..Obstacles::default() };
        for taint in self.taints.iter().filter(|taint| shape.is_barred_by(taint)) {
            obstacles.held |= taint.is_readiness();
            obstacles.tainted |= is_other_taint(self.node, taint);
        }
        obstacles
    }
}

/// Neither a readiness taint nor the one that a cordon brings with it.
pub fn is_other_taint(node: &Node, taint: &Taint) -> bool {
    !(taint.is_readiness() || node.cordoned && taint.same_as(&CORDON))
}

/// What keeps a pod off a node that its nodeSelector and node affinity allow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Obstacles {
    /// By a readiness taint.
    pub held: bool,
    /// By any other taint.
    pub tainted: bool,
    pub cordoned: bool,
    /// The first of the shape's requests that there is no room for.
    pub short_of: Option<usize>,
    pub lacks_company: bool,
    pub repelled: bool,
}

impl Obstacles {
    pub fn are_none(self) -> bool {
        self == Self::default()
    }

    pub fn are_only_readiness(self) -> bool {
        self == Self { held: true, ..Self::default() }
    }
}

/// The positions of the eligible nodes, with what their taints and cordons mean for the pod.
type Reach = Rc<[(usize, Obstacles)]>;
type ReachKey<'a> = (&'a Labels, &'a Option<Vec<NodeTerm>>, &'a [Toleration]);
/// The column of each request in [`Fleet::free`], and its amount.
type Demand = Vec<(usize, i128)>;

pub struct Fleet<'a> {
    pub slots: Vec<Slot<'a>>,
    /// A column for each resource that has been asked for, with a row for each slot.
    free: Vec<Vec<i128>>,
    columns: HashMap<&'a Str, usize>,
    reaches: HashMap<ReachKey<'a>, Reach>,
    neighbours: Neighbours<'a>,
}

/// Pods of one class fit the same nodes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Class<'a>(*const Shape, Option<&'a Str>, Ties);

impl<'a> Fleet<'a> {
    /// `incoming` has a pod of each shape and namespace that will be asked about.
    pub fn new(pods: &'a Pods, slots: Vec<Slot<'a>>, incoming: impl IntoIterator<Item = &'a Pod>) -> Self {
        let neighbours = Neighbours::new(pods, &slots, incoming);
        Self { slots, free: vec![], columns: HashMap::default(), reaches: HashMap::default(), neighbours }
    }

    pub fn class(&mut self, pod: &'a Pod) -> Class<'a> {
        Class(Arc::as_ptr(&pod.shape), pod.pinned_to.as_ref(), self.neighbours.ties(pod))
    }

    /// Every eligible node, with all that keeps the pod off it.
    pub fn judge(&mut self, pod: &'a Pod) -> Vec<(&'a Node, Obstacles)> {
        let (reach, demand, ties) = (self.reach(pod), self.demand(&pod.shape), self.neighbours.ties(pod));
        let judged = reach.iter().map(|&(at, access)| {
            let node = self.slots[at].node;
            let obstacles = Obstacles {
                short_of: self.short_of(&demand, at),
                lacks_company: self.neighbours.lacks_company(&ties, node),
                repelled: self.neighbours.is_repelled(&ties, node),
                ..access
            };
            (node, obstacles)
        });
        judged.collect()
    }

    /// What could keep the pod off a node that it seems to fit.
    pub fn doubts(&mut self, pod: &'a Pod) -> Vec<Unmodelled> {
        let mut doubts = pod.shape.unmodelled.clone();
        if self.neighbours.ties(pod).in_doubt() && !doubts.contains(&Unmodelled::NamespaceLabels) {
            doubts.push(Unmodelled::NamespaceLabels);
        }
        doubts
    }

    fn reach(&mut self, pod: &'a Pod) -> Reach {
        let (shape, slots) = (&pod.shape, &self.slots);
        let eligible = |at: usize| pod.admits(slots[at].node).then(|| (at, slots[at].access(shape)));
        if let Some(name) = &pod.pinned_to {
            return Slot::position(slots, name).and_then(eligible).into_iter().collect();
        }
        let known = self.reaches.entry((&shape.node_selector, &shape.required, &shape.tolerations));
        known.or_insert_with(|| (0..slots.len()).filter_map(eligible).collect()).clone()
    }

    fn demand(&mut self, shape: &'a Shape) -> Demand {
        let demand = shape.requests.iter().map(|(resource, amount)| {
            let column = self.columns.entry(resource).or_insert_with(|| {
                self.free.push(self.slots.iter().map(|slot| slot.free(resource)).collect());
                self.free.len() - 1
            });
            (*column, amount.0.into())
        });
        demand.collect()
    }

    fn short_of(&self, demand: &Demand, at: usize) -> Option<usize> {
        demand.iter().position(|&(column, amount)| self.free[column][at] < amount)
    }
}
