//! Every pod of a cluster, by name and by node.

use std::sync::Arc;

use foldhash::HashMap;
use imbl::{OrdMap, ordmap::DiffItem};

use super::{Key, Phase, Pod, Shape, Str};

/// Cloning shares all storage. Every iterator is in the order of namespace and name.
#[derive(Clone, Debug, Default)]
pub struct Pods {
    all: OrdMap<Key, Arc<Pod>>,
    by_node: OrdMap<Str, Arc<NodePods>>,
    unscheduled: OrdMap<Key, Arc<Pod>>,
    starting: OrdMap<Key, Arc<Pod>>,
    autoscalers: OrdMap<Key, Arc<Pod>>,
    /// How many live pods each owner has. Owners are pooled, so their address stands for their content.
    replicas: OrdMap<usize, usize>,
}

/// The pods on one node, with the sums that placement would otherwise redo for every question.
#[derive(Clone, Debug, Default)]
pub struct NodePods {
    pods: Vec<Arc<Pod>>,
    /// Wide enough that no sum saturates, so that taking a pod away undoes adding it.
    requested: Vec<(Str, i128)>,
    exclusive: Vec<Arc<Pod>>,
}

impl NodePods {
    pub fn pods(&self) -> &[Arc<Pod>] {
        &self.pods
    }

    /// In thousandths. Finished pods have freed their share; terminating ones have not.
    pub fn requested(&self, resource: &Str) -> i128 {
        self.requested.iter().find(|(name, _)| name == resource).map_or(0, |(_, sum)| *sum)
    }

    /// The unfinished pods that keep others off by more than their requests: by anti-affinity, a port or a claim.
    pub fn exclusive(&self) -> &[Arc<Pod>] {
        &self.exclusive
    }

    fn charge(&mut self, pod: &Pod, sign: i128) {
        if pod.is_finished() {
            return;
        }
        for (resource, amount) in &pod.shape.requests {
            let amount = sign * i128::from(amount.0);
            match self.requested.iter_mut().find(|(name, _)| name == resource) {
                Some((_, sum)) => *sum += amount,
                None => self.requested.push((resource.clone(), amount)),
            }
        }
    }

    fn add(&mut self, pod: &Arc<Pod>) {
        let insert = |pods: &mut Vec<Arc<Pod>>| match pods.last() {
            Some(last) if pod.key < last.key => pods.insert(pods.partition_point(|p| p.key < pod.key), pod.clone()),
            _ => pods.push(pod.clone()),
        };
        insert(&mut self.pods);
        let Shape { pod_anti_affinity, host_ports, .. } = &*pod.shape;
        if !pod.is_finished() && pod_anti_affinity.len() + host_ports.len() + pod.claims.len() > 0 {
            insert(&mut self.exclusive);
        }
        self.charge(pod, 1);
    }

    fn remove(&mut self, pod: &Pod) {
        for pods in [&mut self.pods, &mut self.exclusive] {
            if let Ok(at) = pods.binary_search_by(|other| other.key.cmp(&pod.key)) {
                pods.remove(at);
            }
        }
        self.charge(pod, -1);
    }
}

impl Pods {
    pub fn insert(&mut self, pod: Pod) {
        match self.all.get(&pod.key) {
            Some(known) if **known == pod => return,
            Some(_) => self.remove(&pod.key),
            None => {}
        }
        let pod = Arc::new(pod);
        if let Some(node) = &pod.node {
            Arc::make_mut(self.by_node.entry(node.clone()).or_default()).add(&pod);
        }
        self.index(&pod);
    }

    /// Enters it everywhere but under its node.
    fn index(&mut self, pod: &Arc<Pod>) {
        if pod.node.is_none() && pod.is_live() {
            self.unscheduled.insert(pod.key.clone(), pod.clone());
        }
        if pod.phase == Phase::Pending && pod.is_live() && pod.container_trouble().is_some() {
            self.starting.insert(pod.key.clone(), pod.clone());
        }
        if pod.is_live()
            && let Some(owner) = owner_address(pod)
        {
            *self.replicas.entry(owner).or_default() += 1;
        }
        if pod.shape.autoscaler_flags.is_some() && pod.is_live() {
            self.autoscalers.insert(pod.key.clone(), pod.clone());
        }
        self.all.insert(pod.key.clone(), pod.clone());
    }

    /// Removes the pod of this name, as we last knew it.
    pub fn remove(&mut self, key: &Key) {
        let Some(known) = self.all.remove(key) else { return };
        self.unscheduled.remove(&known.key);
        self.starting.remove(&known.key);
        self.autoscalers.remove(&known.key);
        if known.is_live()
            && let Some(owner) = owner_address(&known)
            && let Some(others @ 1..) = self.replicas.remove(&owner).map(|all| all - 1)
        {
            self.replicas.insert(owner, others);
        }
        let Some(node) = &known.node else { return };
        if let Some(node_pods) = self.by_node.get_mut(node).map(Arc::make_mut) {
            node_pods.remove(&known);
            if node_pods.pods.is_empty() {
                self.by_node.remove(node);
            }
        }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Pod>> {
        self.all.get(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.all.values()
    }

    /// The pods of a namespace whose names start with `prefix`.
    pub fn named<'a>(&'a self, namespace: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a Arc<Pod>> {
        let from = self.all.range(Key::new(namespace, prefix)..).map(|(_, pod)| pod);
        from.take_while(move |pod| pod.key.namespace == *namespace && pod.key.name.starts_with(prefix))
    }

    /// The live pods that wait for a node. Its `len()` costs nothing.
    pub fn unscheduled(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.unscheduled.values()
    }

    /// The live pods that a kubelet has, and that are still Pending.
    pub fn starting(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.starting.values()
    }

    /// How many live pods its owner has. A bare pod is the only one of its kind.
    pub fn replicas(&self, pod: &Pod) -> usize {
        owner_address(pod).map_or(1, |owner| self.replicas.get(&owner).copied().unwrap_or(0))
    }

    pub fn on_node(&self, name: &str) -> &[Arc<Pod>] {
        self.node_pods(name).map_or(&[], NodePods::pods)
    }

    pub fn node_pods(&self, node: &str) -> Option<&NodePods> {
        self.by_node.get(node).map(Arc::as_ref)
    }

    /// The pods that came, changed or went since an earlier clone, as last seen. Unchanged ones cost nearly nothing.
    pub fn changed_since<'a>(&'a self, earlier: &'a Pods) -> impl Iterator<Item = &'a Arc<Pod>> {
        earlier.all.diff(&self.all).map(|change| match change {
            DiffItem::Add(_, pod) | DiffItem::Update { new: (_, pod), .. } | DiffItem::Remove(_, pod) => pod,
        })
    }

    /// The live pods of the Cluster Autoscaler.
    pub fn autoscalers(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.autoscalers.values()
    }
}

fn owner_address(pod: &Pod) -> Option<usize> {
    pod.owner.as_ref().map(|owner| Arc::as_ptr(owner).addr())
}

impl FromIterator<Pod> for Pods {
    fn from_iter<I: IntoIterator<Item = Pod>>(listed: I) -> Self {
        // Of two pods with one name, the later counts.
        let mut listed: Vec<_> = listed.into_iter().map(Arc::new).collect();
        listed.sort_by(|a, b| a.key.cmp(&b.key));
        let listed = listed.chunk_by(|a, b| a.key == b.key).filter_map(<[_]>::last);
        // Looking a node up by hash is several times quicker than in the ordered map.
        let (mut pods, mut by_node) = (Self::default(), HashMap::<&Str, NodePods>::default());
        for pod in listed {
            if let Some(node) = &pod.node {
                by_node.entry(node).or_default().add(pod);
            }
            pods.index(pod);
        }
        pods.by_node = by_node.into_iter().map(|(node, node_pods)| (node.clone(), Arc::new(node_pods))).collect();
        pods
    }
}
