//! What keeps a pod off each of its eligible nodes.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::{
    analysis::{
        conditions::unmet,
        placement::{Fleet, Obstacles, Slot, is_other_taint},
    },
    model::{Cluster, Effect, Node, Pod, Rule, Str, Taint, Time, Unmodelled},
};

/// One reason for each node. Readiness is named only where it is the whole story.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason<'a> {
    Fits,
    Held,
    Cordoned,
    Tainted(&'a Taint),
    Short(&'a Str),
    PodAffinity,
    PodAntiAffinity,
}

pub struct Group<'a> {
    pub reason: Reason<'a>,
    pub nodes: Vec<&'a Node>,
    /// How many of them a readiness taint closes to the pod as well.
    pub also_held: usize,
}

pub struct Fit<'a> {
    /// The largest first.
    pub groups: Vec<Group<'a>>,
    pub eligible: usize,
    /// What could still keep it off a node that it fits.
    pub unmodelled: Vec<Unmodelled>,
}

/// A [`Fit`] in brief.
#[derive(Clone, Debug)]
pub enum PendingCause<'a> {
    SchedulingGates,
    NoEligibleNode,
    Fits {
        nodes: usize,
        unmodelled: Vec<Unmodelled>,
    },
    /// How many nodes each reason rules out.
    RuledOut(Vec<(Reason<'a>, usize)>),
}

/// Nodes that one taint closes to a pod, and that one rule holds for the same conditions.
pub struct Trail<'a> {
    pub key: &'a Str,
    pub effect: &'a Effect,
    pub rule: Option<&'a Rule>,
    pub nodes: Vec<&'a Node>,
}

/// The rules that select the node and whose taint it carries.
pub fn held_by<'a>(cluster: &'a Cluster, node: &'a Node) -> impl Iterator<Item = &'a Rule> {
    cluster.rules.values().map(AsRef::as_ref).filter(|rule| rule.holds(node))
}

/// Where a pod could go. One that has a node is judged as if it had left it.
pub fn fit<'a>(cluster: &'a Cluster, pod: &'a Pod) -> Fit<'a> {
    let mut slots = Slot::all(cluster);
    if let Some(home) = pod.node.as_ref().and_then(|name| Slot::position(&slots, name)) {
        let neighbours = cluster.pods.on_node(&slots[home].node.name).iter().filter(|other| other.key != pod.key);
        slots[home].staying = Some(neighbours.collect());
    }
    Fit::among(&mut Fleet::new(&cluster.pods, slots, [pod]), pod)
}

/// The ways in which the `held` nodes are closed to the pod, the commonest first.
pub fn trails<'a>(cluster: &'a Cluster, pod: &Pod, held: &[&'a Node], now: Time) -> Vec<Trail<'a>> {
    let mut trails = BTreeMap::new();
    for &node in held {
        let rules: Vec<_> = held_by(cluster, node).filter(|rule| !rule.spec.dry_run).collect();
        for taint @ Taint { key, effect, .. } in node.taints.iter().filter(|taint| pod.shape.is_barred_by(taint)) {
            let owners = rules.iter().filter(|rule| rule.spec.taint.same_as(taint));
            let owner = owners.map(|rule| (unmet(rule, node, now), &rule.name)).max();
            let rule = owner.as_ref().and_then(|(_, name)| cluster.rules.get(*name)).map(AsRef::as_ref);
            trails.entry((key, effect, owner)).or_insert(Trail { key, effect, rule, nodes: vec![] }).nodes.push(node);
        }
    }
    let mut trails: Vec<_> = trails.into_values().collect();
    trails.sort_by_key(|trail| Reverse(trail.nodes.len()));
    trails
}

impl<'a> Fit<'a> {
    /// Past this many groups, further taints are counted with the first.
    const MOST_GROUPS: usize = 16;

    pub(super) fn among(fleet: &mut Fleet<'a>, pod: &'a Pod) -> Self {
        let judged = fleet.judge(pod);
        let mut groups: Vec<Group> = Vec::new();
        for &(node, obstacles) in &judged {
            let reason = reason(pod, node, obstacles);
            let crowded = groups.len() >= Self::MOST_GROUPS;
            let is_same = |group: &Group| match (group.reason, reason) {
                (Reason::Tainted(known), Reason::Tainted(taint)) => crowded || known.same_as(taint),
                (known, _) => known == reason,
            };
            let at = groups.iter().position(is_same).unwrap_or_else(|| {
                groups.push(Group { reason, nodes: vec![], also_held: 0 });
                groups.len() - 1
            });
            groups[at].nodes.push(node);
            groups[at].also_held += usize::from(obstacles.held && reason != Reason::Held);
        }
        groups.sort_by_key(|group| Reverse(group.nodes.len()));
        Self { groups, eligible: judged.len(), unmodelled: fleet.doubts(pod) }
    }

    pub fn nodes(&self, reason: Reason) -> &[&'a Node] {
        self.groups.iter().find(|group| group.reason == reason).map_or(&[], |group| &group.nodes)
    }

    /// Whether it fits nowhere, and lifting readiness taints would change that.
    pub fn is_by_readiness(&self) -> bool {
        self.nodes(Reason::Fits).is_empty()
            && !self.nodes(Reason::Held).is_empty()
            && !self.unmodelled.contains(&Unmodelled::Gates)
    }

    /// Whether readiness is the cause after all if what is not modelled, a volume say, rules out the nodes that it fits.
    pub fn is_in_doubt(&self) -> bool {
        !self.nodes(Reason::Fits).is_empty()
            && !self.nodes(Reason::Held).is_empty()
            && self.unmodelled.iter().any(|feature| *feature != Unmodelled::Gates)
    }

    /// The keys of the taints that keep the pod off the nodes that only readiness closes.
    pub(super) fn readiness_keys(&self, pod: &Pod) -> BTreeSet<&'a Str> {
        let taints = self.nodes(Reason::Held).iter().flat_map(|node| &node.taints);
        taints.filter(|taint| pod.shape.is_barred_by(taint)).map(|taint| &taint.key).collect()
    }

    pub fn cause(&self) -> PendingCause<'a> {
        if self.unmodelled.contains(&Unmodelled::Gates) {
            PendingCause::SchedulingGates
        } else if self.eligible == 0 {
            PendingCause::NoEligibleNode
        } else if let nodes @ 1.. = self.nodes(Reason::Fits).len() {
            PendingCause::Fits { nodes, unmodelled: self.unmodelled.clone() }
        } else {
            PendingCause::RuledOut(self.groups.iter().map(|group| (group.reason, group.nodes.len())).collect())
        }
    }
}

fn reason<'a>(pod: &'a Pod, node: &'a Node, obstacles: Obstacles) -> Reason<'a> {
    let bars = |taint: &&Taint| is_other_taint(node, taint) && pod.shape.is_barred_by(taint);
    match obstacles {
        _ if obstacles.are_only_readiness() => Reason::Held,
        Obstacles { cordoned: true, .. } => Reason::Cordoned,
        Obstacles { tainted: true, .. } if let Some(taint) = node.taints.iter().find(bars) => Reason::Tainted(taint),
        Obstacles { short_of: Some(request), .. } => Reason::Short(&pod.shape.requests[request].0),
        Obstacles { lacks_company: true, .. } => Reason::PodAffinity,
        Obstacles { repelled: true, .. } => Reason::PodAntiAffinity,
        _ => Reason::Fits,
    }
}
