//! What keeps a pod off each of its eligible nodes, and the least that would let it onto one.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::Serialize;

use crate::{
    analysis::{
        conditions::unmet,
        placement::{Blocker, Fleet, Needs, Obstacles, Placing, Slots, VolumeObstacle},
    },
    model::{Cluster, Kind, Node, Pod, Rule, Str, Taint, TaintClass, Time, Unmodelled},
};

/// One reason for each node. Readiness is named only where it is the whole story.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Reason {
    Fits,
    Held {
        gates: Vec<Str>,
    },
    NotReady,
    Leaving,
    Cordoned,
    /// Every taint that it does not tolerate.
    Tainted {
        taints: Vec<Taint>,
    },
    Short {
        resource: Str,
    },
    HostPort,
    Volume {
        obstacle: VolumeObstacle,
    },
    DevicesElsewhere,
    Spread,
    PodAffinity,
    PodAntiAffinity,
}

impl Reason {
    pub fn is_readiness(&self) -> bool {
        matches!(self, Self::Held { .. } | Self::NotReady)
    }
}

/// Something of the pod's own that leaves it only some of its eligible nodes. It names them by a label's values.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "by", rename_all = "kebab-case")]
pub enum Confinement {
    Volume {
        places: Vec<Str>,
    },
    /// A claim with no volume yet.
    Storage,
    Spread {
        key: Str,
        places: Vec<Str>,
    },
}

/// The least that would let the pod onto `node`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SmallestChange {
    pub node: Str,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "step", rename_all = "kebab-case")]
pub enum Step {
    Release {
        gates: Vec<Str>,
    },
    MakeReady,
    Uncordon,
    Tolerate {
        taints: Vec<Taint>,
    },
    /// In whole units. `offered` is false where the node has none at all.
    MakeRoom {
        resource: Str,
        asked: f64,
        free: f64,
        offered: bool,
    },
    FreePort,
    ProvideVolume {
        obstacle: VolumeObstacle,
    },
    RelaxSpread,
    RelaxAffinity,
}

/// Why a pod is where it is, in counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingCause {
    pub blocker: Option<Blocker>,
    pub nodes_unread: bool,
    /// What it selects nodes by: its nodeSelector, its node affinity, and the one node that it names.
    pub constraints: [Option<String>; 3],
    /// How many nodes those allow.
    pub eligible: usize,
    pub confinements: Vec<Confinement>,
    /// Of the nodes that the confinements leave. The commonest first.
    pub reasons: Vec<(Reason, usize)>,
    pub smallest_change: Option<SmallestChange>,
    /// What could still keep it off a node that it seems to fit.
    pub unmodelled: Vec<Unmodelled>,
}

pub struct Fit<'a> {
    pub cause: PendingCause,
    /// The nodes of each of the cause's reasons.
    pub groups: Vec<Vec<&'a Node>>,
}

/// Nodes that one taint closes to a pod. Of a rule's taint, those that one rule holds for the same conditions.
pub struct Trail<'a> {
    pub taint: &'a Taint,
    pub rule: Option<&'a Rule>,
    pub nodes: Vec<&'a Node>,
}

/// The rules that select the node and whose taint it carries.
pub fn held_by<'a>(cluster: &'a Cluster, node: &'a Node) -> impl Iterator<Item = &'a Rule> {
    cluster.rules.values().map(AsRef::as_ref).filter(|rule| rule.holds(node))
}

/// Where a pod could go. One that has a node is judged as if it had left it.
pub fn fit<'a>(cluster: &'a Cluster, pod: &'a Pod) -> Fit<'a> {
    let mut slots = Slots::of(cluster);
    if let Some(home) = pod.node.as_ref().and_then(|name| slots.position(name)) {
        let neighbours = cluster.pods.on_node(&slots[home].node.name).iter().filter(|other| other.key != pod.key);
        slots[home].staying = Some(neighbours.collect());
    }
    let mut fleet = Fleet::new(cluster, slots, Placing::ThePod, &[pod]);
    let needs = fleet.needs(pod);
    Fit::among(&fleet, &needs)
}

/// The ways in which these nodes are closed to the pod, the commonest first.
pub fn trails<'a>(cluster: &'a Cluster, pod: &Pod, closed: &[&'a Node], now: Time) -> Vec<Trail<'a>> {
    let mut trails = BTreeMap::new();
    for &node in closed {
        let rules: Vec<_> = held_by(cluster, node).filter(|rule| !rule.spec.dry_run).collect();
        for taint in node.taints.iter().filter(|taint| pod.shape.is_barred_by(taint)) {
            let owners = rules.iter().filter(|rule| rule.spec.taint.same_as(taint));
            let owner = owners.map(|rule| (unmet(rule, node, now), &rule.name)).max();
            let rule = owner.as_ref().and_then(|(_, name)| cluster.rules.get(*name)).map(AsRef::as_ref);
            let trail = trails.entry((&taint.key, &taint.value, &taint.effect, owner));
            trail.or_insert(Trail { taint, rule, nodes: vec![] }).nodes.push(node);
        }
    }
    let mut trails: Vec<_> = trails.into_values().collect();
    trails.sort_by_key(|trail| Reverse(trail.nodes.len()));
    trails
}

impl PendingCause {
    /// How many nodes it fits, as far as is modelled.
    pub fn fitting(&self) -> usize {
        self.reasons.iter().filter(|(reason, _)| *reason == Reason::Fits).map(|(_, nodes)| nodes).sum()
    }

    fn some_node_is_unready(&self) -> bool {
        self.reasons.iter().any(|(reason, _)| reason.is_readiness())
    }

    /// Whether it fits nowhere, and would if gates were lifted and nodes were ready.
    pub fn is_by_readiness(&self) -> bool {
        self.fitting() == 0 && self.some_node_is_unready()
    }

    /// Whether readiness is the cause after all, if what is not modelled rules out the nodes that it seems to fit.
    pub fn is_in_doubt(&self) -> bool {
        self.nodes_unread || self.fitting() > 0 && self.some_node_is_unready() && !self.unmodelled.is_empty()
    }
}

impl<'a> Fit<'a> {
    /// Past this many groups, further taints and gates are counted with the first.
    const MOST_GROUPS: usize = 16;

    pub(super) fn among(fleet: &Fleet<'a>, needs: &Needs<'a>) -> Self {
        let pod = needs.pod();
        let [selector, affinity] = pod.shape.constraints();
        let mut cause = PendingCause {
            blocker: needs.blocker.clone(),
            nodes_unread: !fleet.cluster.feed(Kind::Nodes).listed,
            constraints: [selector, affinity, pod.pinned_to.as_ref().map(ToString::to_string)],
            unmodelled: needs.doubts.clone(),
            ..PendingCause::default()
        };
        let mut judged = fleet.judge(needs);
        cause.eligible = judged.len();
        if cause.blocker.is_some() {
            return Self { cause, groups: vec![] };
        }
        cause.smallest_change = smallest_change(fleet, needs, &judged);
        cause.confinements = confine(fleet, needs, &mut judged);

        let mut groups: Vec<(Reason, Vec<&Node>)> = Vec::new();
        for (at, obstacles) in judged {
            let (reason, crowded) = (reason(fleet, pod, at, obstacles), groups.len() >= Self::MOST_GROUPS);
            let is_same = |known: &Reason| match (known, &reason) {
                (Reason::Tainted { .. }, Reason::Tainted { .. }) | (Reason::Held { .. }, Reason::Held { .. })
                    if crowded =>
                {
                    true
                }
                _ => *known == reason,
            };
            match groups.iter_mut().find(|(known, _)| is_same(known)) {
                Some((_, nodes)) => nodes.push(fleet.slots[at].node),
                None => groups.push((reason, vec![fleet.slots[at].node])),
            }
        }
        groups.sort_by_key(|(reason, nodes)| (!reason.is_readiness(), Reverse(nodes.len())));
        cause.reasons = groups.iter().map(|(reason, nodes)| (reason.clone(), nodes.len())).collect();
        Self { cause, groups: groups.into_iter().map(|(_, nodes)| nodes).collect() }
    }

    /// In the order of their names.
    pub fn nodes(&self, wanted: impl Fn(&Reason) -> bool) -> Vec<&'a Node> {
        let groups = self.cause.reasons.iter().zip(&self.groups).filter(|((reason, _), _)| wanted(reason));
        let mut nodes: Vec<_> = groups.flat_map(|(_, nodes)| nodes).copied().collect();
        nodes.sort_by_key(|node| &node.name);
        nodes
    }
}

/// Drops the nodes that the pod's volumes and its spread rule out, as long as some are left to speak of.
fn confine(fleet: &Fleet, needs: &Needs, judged: &mut Vec<(usize, Obstacles)>) -> Vec<Confinement> {
    let mut narrow = |is_out: &dyn Fn(Obstacles) -> bool, key: Option<&Str>| {
        let left = judged.iter().filter(|(_, obstacles)| !is_out(*obstacles)).count();
        if left == 0 || left == judged.len() {
            return None;
        }
        judged.retain(|(_, obstacles)| !is_out(*obstacles));
        let nodes = judged.iter().map(|(at, _)| fleet.slots[*at].node);
        let places: BTreeSet<_> =
            nodes.map(|node| key.and_then(|key| node.labels.get(key)).unwrap_or(&node.name)).collect();
        Some(places.into_iter().cloned().collect::<Vec<_>>())
    };
    let mut confinements = Vec::new();
    let places =
        narrow(&|obstacles| obstacles.volume == Some(VolumeObstacle::Elsewhere), needs.volume_keys().first().copied());
    confinements.extend(places.map(|places| Confinement::Volume { places }));
    let places = narrow(&|obstacles| obstacles.volume == Some(VolumeObstacle::NoneToBind), None);
    confinements.extend(places.map(|_| Confinement::Storage));
    let keys = needs.pod().shape.spreads.iter().map(|spread| &spread.topology_key);
    if let Some(key) = keys.min_by_key(|key| *key == "kubernetes.io/hostname") {
        let places = narrow(&|obstacles| obstacles.spread, Some(key));
        confinements.extend(places.map(|places| Confinement::Spread { key: key.clone(), places }));
    }
    confinements
}

fn untolerated(fleet: &Fleet, pod: &Pod, at: usize) -> Vec<Taint> {
    let taints = fleet.slots[at].barring(fleet.cluster, &pod.shape);
    taints.map(|(taint, _)| Taint { time_added: None, ..taint.clone() }).collect()
}

/// A network's gate comes first, since the others usually wait for it.
fn gates(fleet: &Fleet, pod: &Pod, at: usize) -> Vec<Str> {
    let barring = fleet.slots[at].barring(fleet.cluster, &pod.shape).map(|(_, meaning)| meaning);
    let mut gates: Vec<_> = barring.filter(|one| matches!(one.class, TaintClass::Rule | TaintClass::Startup)).collect();
    gates.sort_by_key(|gate| (!gate.is_for_network, &gate.name));
    let mut names: Vec<_> = gates.into_iter().map(|gate| gate.name.clone()).collect();
    names.dedup();
    names
}

fn is_leaving(fleet: &Fleet, pod: &Pod, at: usize) -> bool {
    fleet.slots[at].barring(fleet.cluster, &pod.shape).any(|(_, meaning)| meaning.class == TaintClass::Leaving)
}

fn reason(fleet: &Fleet, pod: &Pod, at: usize, obstacles: Obstacles) -> Reason {
    match obstacles {
        Obstacles { held: true, .. } if obstacles.are_only_readiness() => Reason::Held { gates: gates(fleet, pod, at) },
        _ if obstacles.are_only_readiness() => Reason::NotReady,
        Obstacles { volume: Some(obstacle @ (VolumeObstacle::Elsewhere | VolumeObstacle::NoneToBind)), .. } => {
            Reason::Volume { obstacle }
        }
        Obstacles { tainted: true, .. } if is_leaving(fleet, pod, at) => Reason::Leaving,
        Obstacles { cordoned: true, .. } => Reason::Cordoned,
        Obstacles { tainted: true, .. } => Reason::Tainted { taints: untolerated(fleet, pod, at) },
        Obstacles { short_of: Some(column), .. } => Reason::Short { resource: fleet.resource(column).clone() },
        Obstacles { host_port: true, .. } => Reason::HostPort,
        Obstacles { volume: Some(obstacle), .. } => Reason::Volume { obstacle },
        Obstacles { devices_elsewhere: true, .. } => Reason::DevicesElsewhere,
        Obstacles { spread: true, .. } => Reason::Spread,
        Obstacles { affinity: true, .. } => Reason::PodAffinity,
        Obstacles { anti_affinity: true, .. } => Reason::PodAntiAffinity,
        _ => Reason::Fits,
    }
}

/// Mending a node counts for less than changing the pod, and a toleration for more than either, since the taint
/// was put there for a reason.
fn smallest_change<'a>(fleet: &Fleet<'a>, needs: &Needs<'a>, judged: &[(usize, Obstacles)]) -> Option<SmallestChange> {
    let pod = needs.pod();
    if judged.iter().any(|(_, obstacles)| obstacles.are_none()) {
        return None;
    }
    let possible = judged.iter().filter(|(at, obstacles)| {
        obstacles.volume != Some(VolumeObstacle::Elsewhere)
            && !obstacles.devices_elsewhere
            && !(obstacles.tainted && is_leaving(fleet, pod, *at))
    });
    let &(at, obstacles) = possible.min_by_key(|&&(at, obstacles)| {
        let Obstacles { held, not_ready, tainted, cordoned, short_of, host_port, volume, spread, .. } = obstacles;
        let taints = if tainted { fleet.slots[at].barring(fleet.cluster, &pod.shape).count() } else { 0 };
        let of_the_pod =
            [short_of.is_some(), host_port, volume.is_some(), spread, obstacles.affinity || obstacles.anti_affinity];
        let of_the_node = usize::from(held) + 2 * usize::from(not_ready) + 2 * usize::from(cordoned);
        let cost = of_the_node + 5 * of_the_pod.into_iter().filter(|applies| *applies).count() + 6 * taints;
        (cost, Reverse(short_of.map(|column| fleet.free(column, at))))
    })?;
    let slot = &fleet.slots[at];
    let mut steps = Vec::new();
    if obstacles.tainted {
        steps.push(Step::Tolerate { taints: untolerated(fleet, pod, at) });
    } else {
        steps.extend(obstacles.held.then(|| Step::Release { gates: gates(fleet, pod, at) }));
        steps.extend(obstacles.not_ready.then_some(Step::MakeReady));
    }
    steps.extend(obstacles.cordoned.then_some(Step::Uncordon));
    steps.extend(obstacles.short_of.map(|column| {
        let (resource, free) = (fleet.resource(column).clone(), fleet.free(column, at).max(0));
        let offered = free > 0 || slot.allocatable(&resource) > 0;
        Step::MakeRoom { resource, asked: needs.amount(column) as f64 / 1000.0, free: free as f64 / 1000.0, offered }
    }));
    steps.extend(obstacles.host_port.then_some(Step::FreePort));
    steps.extend(obstacles.volume.map(|obstacle| Step::ProvideVolume { obstacle }));
    steps.extend(obstacles.spread.then_some(Step::RelaxSpread));
    steps.extend((obstacles.affinity || obstacles.anti_affinity).then_some(Step::RelaxAffinity));
    Some(SmallestChange { node: slot.node.name.clone(), steps })
}
