//! The blast radius in nodes: where they are, what they offer, and how steady their conditions have been.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::TimeDelta;
use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::{Eviction, PodImpact, Replacement};
use crate::{
    analysis::{
        conditions::{flaps, reading_since},
        placement::Slot,
    },
    gate::checks,
    model::{Cluster, Node, NodeState, Rule, Shape, Since, Str, Time},
};

/// The selected nodes of one pool or zone.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    /// `None` for nodes without the label.
    pub name: Option<Str>,
    pub selected: usize,
    pub to_add: usize,
    pub to_remove: usize,
    /// Afterwards, with `to_add`.
    pub held: usize,
    #[serde(skip)]
    pub changed: Vec<Str>,
}

/// One resource over all of the cluster's open nodes, in whole units: cores, bytes or devices.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    pub resource: Str,
    /// Allocatable.
    pub before: f64,
    pub after: f64,
    /// The part of `after` that no pod has requested yet. `None` when pods were not read.
    pub unrequested: Option<f64>,
    /// Before and after, when the replacements of evicted pods count too.
    pub requested: Option<[f64; 2]>,
}

/// Of the rule's conditions on the selected nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Steadiness {
    /// How many nodes report any of them.
    pub reporting: usize,
    pub last_change: Option<Since>,
    pub changed_this_hour: usize,
    pub flapping: usize,
}

pub fn parts(
    selected: &[&Node],
    name: fn(&Node) -> Option<&Str>,
    adding: &HashSet<&Str>,
    removing: &HashSet<&Str>,
    is_held_now: impl Fn(&Node) -> bool,
) -> Vec<Part> {
    let mut parts = BTreeMap::<_, Part>::new();
    for node in selected {
        let name = name(node);
        let part = parts.entry(name).or_insert_with(|| Part { name: name.cloned(), ..Part::default() });
        part.selected += 1;
        let (adds, removes) = (adding.contains(&node.name), removing.contains(&node.name));
        part.to_add += usize::from(adds);
        part.to_remove += usize::from(removes);
        part.held += usize::from(adds || !removes && is_held_now(node));
        part.changed.extend((adds || removes).then(|| node.name.clone()));
    }
    parts.into_values().collect()
}

/// `cluster` is as it was before the change.
pub fn capacity(cluster: &Cluster, slots: &[Slot], pods_read: bool) -> Vec<Capacity> {
    let mut seen = HashSet::default();
    let offers = slots.iter().map(|slot| &slot.node.allocatable).filter(|offer| seen.insert(Arc::as_ptr(offer)));
    let offered: BTreeSet<_> =
        offers.flat_map(|offer| offer.iter().filter(|(_, amount)| amount.0 > 0).map(|(name, _)| name)).collect();
    let shown = offered.into_iter().filter(|name| matches!(name.as_str(), "cpu" | "memory") || name.contains("gpu"));
    let was_open =
        |slot: &&Slot| cluster.nodes.get(&slot.node.name).is_some_and(|node| cluster.state_of(node) == NodeState::Open);
    let before: Vec<_> = slots.iter().filter(was_open).collect();
    let after: Vec<_> =
        slots.iter().filter(|slot| cluster.state_with(slot.node, &slot.taints) == NodeState::Open).collect();
    let total = |slots: &[&Slot], amount: &dyn Fn(&Slot) -> i128| {
        slots.iter().map(|slot| amount(slot).max(0)).sum::<i128>() as f64 / 1000.0
    };
    let capacities = shown.map(|resource| Capacity {
        resource: resource.clone(),
        before: total(&before, &|slot| slot.allocatable(resource)),
        after: total(&after, &|slot| slot.allocatable(resource)),
        unrequested: pods_read.then(|| total(&after, &|slot| slot.free(resource))),
        requested: pods_read.then(|| {
            [&before, &after].map(|slots| total(slots, &|slot| slot.allocatable(resource) - slot.free(resource)))
        }),
    });
    let mut capacities: Vec<_> = capacities.collect();
    capacities.sort_by_key(|capacity| capacity.resource.contains("gpu"));
    capacities
}

/// The replacements ask for room on the open nodes, whether or not they get it.
pub fn add_replacements(capacities: &mut [Capacity], pods: &PodImpact) {
    let mut by_shape = HashMap::<_, (&Shape, f64)>::default();
    for Eviction { pod, replacement, .. } in &pods.evicted {
        if matches!(replacement, Replacement::Fits | Replacement::Stranded | Replacement::Unknown(_)) {
            by_shape.entry(Arc::as_ptr(&pod.shape)).or_insert((&pod.shape, 0.0)).1 += 1.0;
        }
    }
    for Capacity { resource, requested, .. } in capacities {
        let Some([_, after]) = requested else { continue };
        for (shape, pods) in by_shape.values() {
            let amount = shape.requests.iter().find(|(name, _)| name == resource).map_or(0, |(_, amount)| amount.0);
            *after += pods * amount as f64 / 1000.0;
        }
    }
}

pub fn steadiness(rule: &Rule, selected: &[&Node], now: Time) -> Steadiness {
    let mut steadiness = Steadiness::default();
    for node in selected {
        let mut reported = checks(rule, node, now).filter(|check| check.condition.is_some());
        let changed = reported.clone().filter_map(|check| reading_since(&check, node)).max();
        steadiness.reporting += usize::from(reported.clone().next().is_some());
        steadiness.last_change = steadiness.last_change.max(changed);
        steadiness.changed_this_hour += usize::from(changed.is_some_and(|since| now - since.at < TimeDelta::hours(1)));
        steadiness.flapping +=
            usize::from(reported.any(|check| check.condition.and_then(|condition| flaps(condition, now)).is_some()));
    }
    steadiness
}
