//! Devices from Dynamic Resource Allocation, counted where they are whole, on one node, and chosen by equality.

use foldhash::{HashMap, HashSet};

use super::{Blocker, Placing, Slots};
use crate::model::{Cluster, DeviceTest, Key, Kind, NodeTerm, Pod, PodClaim, ResourceClaim, Str};

/// Followed by a class's name: an extended resource that every class provides.
const CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

#[derive(Default)]
pub struct DeviceNeeds<'a> {
    /// A class, all that its devices must pass, and how many.
    pub wanted: Vec<(&'a Str, Vec<DeviceTest>, u32)>,
    /// For each claim that has its devices, where they are.
    pub homes: Vec<&'a [NodeTerm]>,
    pub blocker: Option<Blocker>,
    pub in_doubt: bool,
}

/// How many are free on each slot. `None` if they cannot be counted.
type Counts = Option<Vec<u32>>;

pub struct Devices<'a> {
    cluster: &'a Cluster,
}

impl<'a> Devices<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster }
    }

    pub fn needs(&self, pod: &Pod, placing: Placing) -> DeviceNeeds<'a> {
        let mut needs = DeviceNeeds::default();
        let is_replacement = placing == Placing::ItsReplacement;
        for claim in &pod.claims {
            let (name, is_own) = match claim {
                PodClaim::SharedDevices(name) => (Some(name), false),
                PodClaim::OwnDevices(name) => (name.as_ref(), true),
                PodClaim::Volume(_) | PodClaim::EphemeralVolume(_) => continue,
            };
            let found = name.and_then(|name| self.cluster.tables.resource_claims.get(&pod.beside(name)));
            match found.map(|claim| (claim, &claim.allocation)) {
                None if self.cluster.feed(Kind::ResourceClaims).listed && !is_replacement => {
                    needs.blocker = Some(Blocker::ResourceClaimMissing { claim: name.cloned() })
                }
                Some((claim, _)) if is_own && is_replacement => self.request(&mut needs, claim),
                Some((claim, None)) => self.request(&mut needs, claim),
                Some((_, Some(allocation))) if !is_replacement => needs.homes.extend(allocation.terms.as_deref()),
                // A shared claim lets go of its devices only if all of its pods go.
                _ => needs.in_doubt = true,
            }
        }
        // Requests that differ and could take the same device compete in a way that a count does not show.
        let drivers: HashSet<_> = needs.wanted.iter().map(|(_, tests, _)| driver(tests)).collect();
        needs.in_doubt |= needs.wanted.len() > 1 && (drivers.len() < needs.wanted.len() || drivers.contains(&None));
        needs
    }

    fn request(&self, needs: &mut DeviceNeeds<'a>, claim: &'a ResourceClaim) {
        needs.in_doubt |= claim.requests.is_none();
        for request in claim.requests.iter().flatten() {
            let class = self.cluster.tables.device_classes.get(&Key::global(&request.class));
            let Some(mut tests) = class.and_then(|class| class.spec.selectors.0.clone()) else {
                if class.is_none() && self.cluster.feed(Kind::DeviceClasses).listed {
                    needs.blocker = Some(Blocker::DeviceClassMissing { class: request.class.clone() });
                } else {
                    needs.in_doubt = true;
                }
                continue;
            };
            tests.extend(request.tests.iter().cloned());
            tests.sort();
            tests.dedup();
            match needs.wanted.iter_mut().find(|(_, known, _)| *known == tests) {
                Some((_, _, count)) => *count = count.saturating_add(request.count),
                None => needs.wanted.push((&request.class, tests, request.count)),
            }
        }
    }

    /// `None` unless a class provides this extended resource.
    pub fn providing(&self, resource: &Str, slots: &Slots) -> Option<Counts> {
        let mut classes = self.cluster.tables.device_classes.values().filter(|class| {
            class.spec.extended_resource_name.as_ref() == Some(resource)
                || resource.strip_prefix(CLASS_RESOURCE) == Some(&class.metadata.name)
        });
        let tests = classes.next()?.spec.selectors.0.as_ref();
        Some(if classes.next().is_some() { None } else { tests.and_then(|tests| self.free(tests, slots)) })
    }

    pub fn free(&self, tests: &[DeviceTest], slots: &Slots) -> Counts {
        let (cluster, tables) = (self.cluster, &self.cluster.tables);
        if !cluster.feed(Kind::ResourceSlices).listed || cluster.feed(Kind::ResourceClaims).is_withheld() {
            return None;
        }
        let allocated =
            tables.resource_claims.values().flat_map(|claim| &claim.allocation).flat_map(|all| &all.devices);
        let allocated: HashSet<_> =
            allocated.filter(|id| !id.admin_access).map(|id| (&id.driver, &id.pool, &id.device)).collect();
        let slices = || tables.resource_slices.values().map(|slice| &slice.spec);
        let mut generations = HashMap::<_, i64>::default();
        for slice in slices() {
            let newest = generations.entry((&slice.driver, &slice.pool.name)).or_default();
            *newest = slice.pool.generation.max(*newest);
        }
        let mut counts = vec![0; slots.len()];
        for slice in slices().filter(|slice| slice.pool.generation >= generations[&(&slice.driver, &slice.pool.name)]) {
            for device in slice.devices.iter().filter(|one| tests.iter().all(|test| one.passes(&slice.driver, test))) {
                let (true, Some(node)) = (device.is_simple, &slice.node_name) else { return None };
                if let Some(at) = slots.position(node) {
                    counts[at] += u32::from(!allocated.contains(&(&slice.driver, &slice.pool.name, &device.name)));
                }
            }
        }
        Some(counts)
    }
}

fn driver(tests: &[DeviceTest]) -> Option<&Str> {
    tests.iter().find_map(|test| if let DeviceTest::Driver(driver) = test { Some(driver) } else { None })
}
