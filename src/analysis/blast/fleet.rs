//! The blast radius in nodes: where they are, what they offer, and how steady their conditions have been.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::TimeDelta;
use foldhash::HashSet;
use serde::Serialize;

use crate::{
    analysis::{
        conditions::{flaps, reading_since},
        placement::Slot,
    },
    gate::checks,
    model::{Cluster, Effect, Node, Rule, Since, Str, Taint, Time},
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
}

/// One resource over all of the cluster's schedulable nodes, in whole units: cores, bytes or devices.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Capacity {
    pub resource: Str,
    /// Allocatable.
    pub before: f64,
    pub after: f64,
    /// The part of `after` that no pod has requested yet. `None` when pods were not read.
    pub unrequested: Option<f64>,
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
) -> Vec<Part> {
    let mut parts = BTreeMap::<_, Part>::new();
    for node in selected {
        let name = name(node);
        let part = parts.entry(name).or_insert_with(|| Part { name: name.cloned(), ..Part::default() });
        part.selected += 1;
        part.to_add += usize::from(adding.contains(&node.name));
        part.to_remove += usize::from(removing.contains(&node.name));
    }
    parts.into_values().collect()
}

/// A taint that sets a node aside for certain pods, as on GPU pools, leaves it schedulable.
fn is_schedulable(node: &Node, taints: &[Taint]) -> bool {
    let closes = |taint: &Taint| taint.is_readiness() || taint.key.starts_with("node.kubernetes.io/");
    !node.cordoned && !taints.iter().any(|taint| taint.effect != Effect::PreferNoSchedule && closes(taint))
}

pub fn capacity(before: &Cluster, slots: &[Slot], pods_read: bool) -> Vec<Capacity> {
    let mut seen = HashSet::default();
    let offers = slots.iter().map(|slot| &slot.node.allocatable).filter(|offer| seen.insert(Arc::as_ptr(offer)));
    let offered: BTreeSet<_> = offers.flat_map(|offer| offer.iter().filter(|it| it.1.0 > 0).map(|it| it.0)).collect();
    let shown = offered.into_iter().filter(|name| matches!(name.as_str(), "cpu" | "memory") || name.contains("gpu"));
    let was_schedulable =
        |slot: &&Slot| before.nodes.get(&slot.node.name).is_some_and(|node| is_schedulable(node, &node.taints));
    let before: Vec<_> = slots.iter().filter(was_schedulable).collect();
    let after: Vec<_> = slots.iter().filter(|slot| is_schedulable(slot.node, &slot.taints)).collect();
    let total = |slots: &[&Slot], amount: &dyn Fn(&Slot) -> i128| {
        slots.iter().map(|slot| amount(slot).max(0)).sum::<i128>() as f64 / 1000.0
    };
    let capacities = shown.map(|resource| Capacity {
        resource: resource.clone(),
        before: total(&before, &|slot| slot.allocatable(resource)),
        after: total(&after, &|slot| slot.allocatable(resource)),
        unrequested: pods_read.then(|| total(&after, &|slot| slot.free(resource))),
    });
    let mut capacities: Vec<_> = capacities.collect();
    capacities.sort_by_key(|capacity| capacity.resource.contains("gpu"));
    capacities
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
            usize::from(reported.any(|check| check.condition.and_then(|it| flaps(it, now)).is_some()));
    }
    steadiness
}
