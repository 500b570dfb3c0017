//! A pod's volume claims: where their volumes are or can be made, and how many more a node can attach.

use std::{
    cell::{OnceCell, RefCell},
    hash::{Hash, Hasher},
    rc::Rc,
    sync::Arc,
};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{Blocker, Placing, Slots};
use crate::model::{
    ClaimState, Cluster, CsiNode, Key, Kind, Node, Pod, PodClaim, Selector, StorageCapacity, StorageClass, Str, Volume,
    VolumeClaim, VolumeSpec, VolumeTopology,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum VolumeObstacle {
    /// Its volume cannot be mounted there.
    Elsewhere,
    /// Its claim has no volume yet, and none can be found or made there.
    NoneToBind,
    AttachLimit,
}

/// Pods with equal needs can have their volumes on the same nodes.
#[derive(Default, PartialEq, Eq, Hash)]
pub struct VolumeNeeds<'a> {
    bound: Vec<Topology<'a>>,
    /// The smallest first, which is the order in which they take volumes.
    waiting: Vec<Waiting<'a>>,
    /// How many volumes it has of each CSI driver.
    attaching: Vec<(&'a str, usize)>,
    pub in_doubt: bool,
}

/// Topologies are pooled, so their address stands for their content.
struct Topology<'a>(&'a Arc<VolumeTopology>);

impl PartialEq for Topology<'_> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.0, other.0)
    }
}

impl Eq for Topology<'_> {}

impl Hash for Topology<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(self.0).hash(state);
    }
}

/// A claim that is bound once its pod has a node.
#[derive(PartialEq, Eq, Hash)]
struct Waiting<'a> {
    spec: &'a VolumeSpec,
    selector: Option<&'a Selector>,
    selected_node: Option<&'a Str>,
    /// The claim's own key, if a volume is set aside for it.
    reserving: Option<&'a Key>,
}

/// The volumes that no claim has yet.
#[derive(Default)]
struct Offers<'a> {
    anywhere: Vec<&'a Volume>,
    by_slot: HashMap<usize, Vec<&'a Volume>>,
    reserved_for: HashSet<&'a Key>,
}

pub struct Volumes<'a> {
    cluster: &'a Cluster,
    no_needs: Rc<VolumeNeeds<'a>>,
    offers: OnceCell<Offers<'a>>,
    capacities: OnceCell<HashMap<&'a Str, Vec<&'a StorageCapacity>>>,
    /// By namespace and claim, a pod that uses it.
    users: OnceCell<HashMap<(&'a Str, &'a Str), &'a Key>>,
    /// By slot: its CSINode, and how many volume claims its pods have.
    limits: OnceCell<Vec<(Option<&'a CsiNode>, usize)>>,
    /// By slot: the driver and the claim of each volume that it has attached.
    attached: RefCell<HashMap<usize, HashSet<(&'a str, &'a Key)>>>,
    /// By slot and driver.
    placed: HashMap<(usize, &'a str), usize>,
}

impl<'a> VolumeNeeds<'a> {
    pub fn topology_keys(&self) -> Vec<&'a Str> {
        let mut keys = Vec::new();
        for Topology(topology) in &self.bound {
            let of_terms = topology.terms.iter().flatten().flat_map(|term| &term.match_expressions).map(|one| &one.key);
            keys.extend(of_terms.chain(topology.zone_labels.iter().map(|(key, _)| key)));
        }
        keys
    }

    /// The zone or the node to which a bound volume is tied, if any is.
    pub fn place(&self) -> Option<&'a Str> {
        self.bound.iter().find_map(|Topology(topology)| {
            let listed = topology
                .terms
                .iter()
                .flatten()
                .flat_map(|term| &term.match_expressions)
                .find(|one| one.operator == "In");
            listed.and_then(|one| one.values.first()).or(topology.zone_labels.last().map(|(_, value)| value))
        })
    }

    /// The slots outside which its bound volumes cannot be mounted, if their labels tell. In order.
    pub fn candidates(&self, slots: &Slots) -> Option<Vec<usize>> {
        self.bound.iter().find_map(|Topology(topology)| candidates(topology, slots))
    }

    /// What the needs of pods that can go to the same nodes have in common.
    pub fn whereabouts(&self) -> Vec<*const VolumeTopology> {
        self.bound.iter().map(|Topology(topology)| Arc::as_ptr(topology)).collect()
    }

    pub fn are_mountable_on(&self, node: &Node) -> bool {
        self.bound.iter().all(|Topology(topology)| topology.admits(node))
    }
}

/// A volume that names its nodes by a label's values is not tried on every node.
fn candidates(topology: &VolumeTopology, slots: &Slots) -> Option<Vec<usize>> {
    let mut found = Vec::new();
    for term in topology.terms.as_ref()? {
        let listed = term.match_expressions.iter().find(|one| one.operator == "In")?;
        let by_value = slots.by_label(&listed.key);
        found.extend(listed.values.iter().filter_map(|value| by_value.get(value)).flatten());
    }
    found.sort_unstable();
    found.dedup();
    Some(found)
}

impl<'a> Volumes<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        let (no_needs, offers, capacities, users, limits, attached, placed) = Default::default();
        Self { cluster, no_needs, offers, capacities, users, limits, attached, placed }
    }

    pub fn needs(&self, pod: &'a Pod, placing: Placing, slots: &Slots<'a>) -> (Rc<VolumeNeeds<'a>>, Option<Blocker>) {
        if pod.claims.is_empty() {
            return (self.no_needs.clone(), None);
        }
        let (mut needs, mut seen) = (VolumeNeeds::default(), Vec::new());
        for claim in &pod.claims {
            let Some(name) = claim.volume().filter(|name| !seen.contains(name)) else { continue };
            seen.push(name);
            let is_new = placing == Placing::ItsReplacement && matches!(claim, PodClaim::EphemeralVolume(_));
            let added = match self.cluster.tables.volume_claims.get(&pod.beside(name)) {
                Some(claim) => self.add(&mut needs, claim, is_new, slots),
                None => {
                    self.missing(&mut needs, Kind::VolumeClaims, pod, Blocker::ClaimMissing { claim: name.clone() })
                }
            };
            if let Err(blocker) = added {
                return (self.no_needs.clone(), Some(blocker));
            }
        }
        needs.waiting.sort_by_key(|waiting| waiting.spec.size);
        needs.in_doubt |= !needs.attaching.is_empty() && self.cluster.feed(Kind::CsiNodes).is_withheld();
        (Rc::new(needs), None)
    }

    /// An object that is not there blocks the pod only if we would have seen it.
    fn missing(&self, needs: &mut VolumeNeeds, kind: Kind, pod: &Pod, blocker: Blocker) -> Result<(), Blocker> {
        let feed = self.cluster.feed(kind);
        needs.in_doubt = true;
        if feed.covers(&pod.key.namespace) && feed.unreadable.is_empty() { Err(blocker) } else { Ok(()) }
    }

    /// With `is_new`, the pod has a fresh claim like this one.
    fn add(
        &self,
        needs: &mut VolumeNeeds<'a>,
        claim: &'a VolumeClaim,
        is_new: bool,
        slots: &Slots<'a>,
    ) -> Result<(), Blocker> {
        let (name, is_listed) = (|| claim.key.name.clone(), |kind| self.cluster.feed(kind).listed);
        let unbound = || Blocker::ClaimUnbound { claim: name(), class: claim.spec.class.clone() };
        let state = if is_new { &ClaimState::Unbound(None) } else { &claim.state };
        match (state, self.class(&claim.spec)) {
            (ClaimState::Deleting, _) => return Err(Blocker::ClaimDeleting { claim: name() }),
            (ClaimState::Lost, _) => return Err(Blocker::VolumeMissing { claim: name() }),
            (ClaimState::Binding, _) => return Err(unbound()),
            (ClaimState::Bound(volume), _) => match self.cluster.tables.volumes.get(&Key::global(volume)) {
                Some(volume) => needs.bound.push(Topology(&volume.topology)),
                None if is_listed(Kind::Volumes) => return Err(Blocker::VolumeMissing { claim: name() }),
                None => needs.in_doubt = true,
            },
            (ClaimState::Unbound(selected_node), Some(class)) if class.waits_for_pod() => {
                let withheld = [Kind::Volumes, Kind::CsiDrivers, Kind::StorageCapacities];
                // Each new claim takes a volume from the next, and those are not counted off.
                let may_run_out = is_new && !class.provisions();
                if may_run_out || withheld.iter().any(|kind| self.cluster.feed(*kind).is_withheld()) {
                    needs.in_doubt = true;
                } else {
                    let reserving = self.offers(slots).reserved_for.get(&claim.key).copied();
                    let (selector, selected_node) = (claim.selector.as_deref(), selected_node.as_ref());
                    needs.waiting.push(Waiting { spec: &claim.spec, selector, selected_node, reserving });
                }
            }
            // The new volume will be wherever its provisioner puts it.
            (ClaimState::Unbound(_), _) if is_new => needs.in_doubt = true,
            (ClaimState::Unbound(_), None) if !claim.spec.class.is_empty() && !is_listed(Kind::StorageClasses) => {
                needs.in_doubt = true
            }
            (ClaimState::Unbound(_), _) => return Err(unbound()),
        }
        if claim.spec.is_for_one_pod()
            && !is_new
            && let Some(user) = self.users(slots).get(&(&claim.key.namespace, &claim.key.name))
        {
            return Err(Blocker::ClaimInUse { claim: name(), by: Key::clone(user) });
        }
        if let Some(driver) = self.driver(claim) {
            match needs.attaching.iter_mut().find(|(known, _)| *known == driver) {
                Some((_, volumes)) => *volumes += 1,
                None => needs.attaching.push((driver, 1)),
            }
        }
        Ok(())
    }

    fn class(&self, spec: &VolumeSpec) -> Option<&'a StorageClass> {
        self.cluster.tables.storage_classes.get(&Key::global(&spec.class)).map(Arc::as_ref)
    }

    fn driver(&self, claim: &VolumeClaim) -> Option<&'a str> {
        if let ClaimState::Bound(volume) = &claim.state
            && let Some(volume) = self.cluster.tables.volumes.get(&Key::global(volume))
        {
            return volume.driver.as_deref();
        }
        self.class(&claim.spec).filter(|class| class.provisions()).map(StorageClass::driver)
    }

    fn users(&self, slots: &Slots<'a>) -> &HashMap<(&'a Str, &'a Str), &'a Key> {
        self.users.get_or_init(|| {
            let pods = slots.iter().flat_map(|slot| slot.exclusive());
            let uses = pods.flat_map(|pod| pod.claims.iter().filter_map(PodClaim::volume).map(move |name| (pod, name)));
            uses.map(|(pod, name)| ((&pod.key.namespace, name), &pod.key)).collect()
        })
    }

    fn offers(&self, slots: &Slots<'a>) -> &Offers<'a> {
        self.offers.get_or_init(|| {
            let mut offers = Offers::default();
            for volume in self.cluster.tables.volumes.values() {
                let Some(offer) = &volume.offer else { continue };
                offers.reserved_for.extend(&offer.reserved_for);
                match candidates(&volume.topology, slots) {
                    Some(places) if offer.reserved_for.is_none() => {
                        for at in places {
                            offers.by_slot.entry(at).or_default().push(volume);
                        }
                    }
                    _ => offers.anywhere.push(volume),
                }
            }
            offers
        })
    }

    pub fn obstacle(&self, pod: &Pod, needs: &VolumeNeeds<'a>, at: usize, slots: &Slots<'a>) -> Option<VolumeObstacle> {
        if !needs.are_mountable_on(slots[at].node) {
            Some(VolumeObstacle::Elsewhere)
        } else if !needs.waiting.is_empty() && !self.can_bind(&needs.waiting, at, slots) {
            Some(VolumeObstacle::NoneToBind)
        } else if needs.attaching.iter().any(|&(driver, volumes)| self.is_over_limit(pod, driver, volumes, at, slots)) {
            Some(VolumeObstacle::AttachLimit)
        } else {
            None
        }
    }

    /// Each claim takes the smallest volume that will do, or else has one made.
    fn can_bind(&self, claims: &[Waiting], at: usize, slots: &Slots<'a>) -> bool {
        let (node, offers, mut taken) = (slots[at].node, self.offers(slots), Vec::new());
        claims.iter().all(|claim| {
            if let Some(selected) = claim.selected_node {
                return *selected == node.name && self.can_provision(claim.spec, node);
            }
            let volumes = offers.anywhere.iter().chain(offers.by_slot.get(&at).into_iter().flatten());
            let suitable = volumes.filter_map(|volume| {
                let offer = volume.offer.as_ref()?;
                let will_do = offer.reserved_for.as_ref() == claim.reserving
                    && offer.spec.satisfies(claim.spec)
                    && (claim.reserving.is_some() || claim.selector.is_none_or(|wanted| wanted.matches(&offer.labels)))
                    && volume.topology.admits(node)
                    && !taken.contains(&&volume.name);
                will_do.then_some((offer.spec.size, &volume.name))
            });
            let smallest = suitable.min();
            taken.extend(smallest.map(|(_, name)| name));
            smallest.is_some() || self.can_provision(claim.spec, node)
        })
    }

    fn can_provision(&self, spec: &VolumeSpec, node: &Node) -> bool {
        let Some(class) = self.class(spec).filter(|class| class.provisions() && class.allows(node)) else {
            return false;
        };
        let driver = self.cluster.tables.csi_drivers.get(&Key::global(&class.provisioner));
        if !driver.is_some_and(|driver| driver.spec.storage_capacity) {
            return true;
        }
        let capacities = self.capacities.get_or_init(|| {
            let mut by_class = HashMap::<_, Vec<_>>::default();
            for capacity in self.cluster.tables.storage_capacities.values() {
                by_class.entry(&capacity.storage_class_name).or_default().push(&**capacity);
            }
            by_class
        });
        capacities.get(&spec.class).into_iter().flatten().any(|capacity| {
            capacity.has_room_for(spec.size)
                && capacity.node_topology.as_ref().is_some_and(|own| own.matches(&node.labels))
        })
    }

    fn is_over_limit(&self, pod: &Pod, driver: &'a str, volumes: usize, at: usize, slots: &Slots<'a>) -> bool {
        let limits = self.limits.get_or_init(|| {
            let limits = slots.iter().map(|slot| {
                let csi_node = self.cluster.tables.csi_nodes.get(&Key::global(&slot.node.name)).map(Arc::as_ref);
                (csi_node, csi_node.map_or(0, |_| slot.exclusive().map(|pod| pod.claims.len()).sum()))
            });
            limits.collect()
        });
        let (csi_node, claims) = limits[at];
        let Some(limit) = csi_node.and_then(|csi_node| csi_node.limit(driver)) else { return false };
        let placed = self.placed.get(&(at, driver)).copied().unwrap_or(0);
        // Most nodes are far from their limit, which spares looking up their claims.
        if claims + placed + volumes <= limit {
            return false;
        }
        let mut attached = self.attached.borrow_mut();
        let attached =
            attached.entry(at).or_insert_with(|| slots[at].exclusive().flat_map(|pod| self.attachments(pod)).collect());
        let new: HashSet<_> = self.attachments(pod).filter(|own| own.0 == driver && !attached.contains(own)).collect();
        !new.is_empty() && attached.iter().filter(|(own, _)| *own == driver).count() + placed + new.len() > limit
    }

    fn attachments(&self, pod: &Pod) -> impl Iterator<Item = (&'a str, &'a Key)> {
        pod.claims.iter().filter_map(move |claim| {
            let claim = self.cluster.tables.volume_claims.get(&pod.beside(claim.volume()?))?;
            Some((self.driver(claim)?, &claim.key))
        })
    }

    pub fn settle(&mut self, needs: &VolumeNeeds<'a>, at: usize) {
        for &(driver, volumes) in &needs.attaching {
            *self.placed.entry((at, driver)).or_default() += volumes;
        }
    }
}
