//! What keeps a pod off each of its eligible nodes, summed up in a line.

use std::cmp::Reverse;

use crate::{
    analysis::placement::{Obstacles, is_other_taint},
    model::{Node, Pod, Str, Taint, Unmodelled, count, some_of},
};

/// One reason for each node. Readiness is named only where it is the whole story.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason<'a> {
    Fits,
    Held,
    Cordoned,
    Tainted(&'a Taint),
    Short(&'a Str),
    LacksCompany,
    Repelled,
}

pub struct Group<'a> {
    pub reason: Reason<'a>,
    pub nodes: Vec<&'a Node>,
    /// How many of them a readiness taint closes to the pod as well.
    pub also_held: usize,
}

pub struct Tally<'a> {
    /// The largest first.
    pub groups: Vec<Group<'a>>,
    pub eligible: usize,
}

impl<'a> Tally<'a> {
    /// Past this many groups, further taints are counted with the first.
    const MOST_GROUPS: usize = 16;

    pub fn of(pod: &'a Pod, judged: &[(&'a Node, Obstacles)]) -> Self {
        let mut groups: Vec<Group> = Vec::new();
        for &(node, obstacles) in judged {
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
        Self { groups, eligible: judged.len() }
    }

    pub fn nodes(&self, reason: Reason) -> &[&'a Node] {
        self.groups.iter().find(|group| group.reason == reason).map_or(&[], |group| &group.nodes)
    }

    /// Whether it fits nowhere, and lifting readiness taints would change that.
    pub fn is_by_readiness(&self) -> bool {
        self.nodes(Reason::Fits).is_empty() && !self.nodes(Reason::Held).is_empty()
    }

    /// "of its 6 nodes, 4 are held and 2 lack cpu".
    pub fn line(&self, pod: &Pod, doubts: &[Unmodelled]) -> String {
        if doubts.contains(&Unmodelled::Gates) {
            return "it has scheduling gates, so the scheduler has not looked at it".into();
        }
        if self.eligible == 0 {
            return format!("no node matches {}", constraints(pod).unwrap_or("it: there are none".into()));
        }
        if let fitting @ 1.. = self.nodes(Reason::Fits).len() {
            let rest = if doubts.is_empty() {
                "the scheduler has yet to place it".to_owned()
            } else {
                format!("the cause may be what is not modelled: {}", some_of(doubts, 9))
            };
            return format!("it fits {}; {rest}", count(fitting, "node"));
        }
        format!("of its {}, {}", count(self.eligible, "node"), some_of(self.groups.iter().map(Group::phrase), 4))
    }
}

fn reason<'a>(pod: &'a Pod, node: &'a Node, obstacles: Obstacles) -> Reason<'a> {
    let bars = |taint: &&Taint| is_other_taint(node, taint) && pod.shape.is_barred_by(taint);
    match obstacles {
        _ if obstacles.are_only_readiness() => Reason::Held,
        Obstacles { cordoned: true, .. } => Reason::Cordoned,
        Obstacles { tainted: true, .. } if let Some(taint) = node.taints.iter().find(bars) => Reason::Tainted(taint),
        Obstacles { short_of: Some(request), .. } => Reason::Short(&pod.shape.requests[request].0),
        Obstacles { lacks_company: true, .. } => Reason::LacksCompany,
        Obstacles { repelled: true, .. } => Reason::Repelled,
        _ => Reason::Fits,
    }
}

impl Group<'_> {
    pub fn phrase(&self) -> String {
        let nodes = self.nodes.len();
        let (is, s) = if nodes == 1 { ("is", "s") } else { ("are", "") };
        match self.reason {
            Reason::Fits => format!("{nodes} fit{s}"),
            Reason::Held => format!("{nodes} {is} held"),
            Reason::Cordoned => format!("{nodes} {is} cordoned"),
            Reason::Tainted(taint) => format!("{nodes} {is} tainted {}:{}", taint.key, taint.effect),
            Reason::Short(resource) if *resource == "pods" => format!("{nodes} {is} at the limit of pods"),
            Reason::Short(resource) => format!("{nodes} {is} short of {resource}"),
            Reason::LacksCompany => format!("{nodes} fail{s} its pod affinity"),
            Reason::Repelled => format!("{nodes} {is} ruled out by pod anti-affinity"),
        }
    }
}

/// Its nodeSelector and required node affinity in words, if it has any.
pub fn constraints(pod: &Pod) -> Option<String> {
    let shape = &pod.shape;
    let labels: Vec<_> = shape.node_selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let selector = labels.first().map(|_| format!("its nodeSelector {}", labels.join(",")));
    let affinity = shape.required.as_ref().map(|terms| {
        let terms: Vec<_> = terms.iter().map(ToString::to_string).collect();
        format!("its node affinity {}", if terms.is_empty() { "with no terms".into() } else { terms.join(" or ") })
    });
    let pin = pod.pinned_to.as_ref().map(|name| format!("the name {name}"));
    let parts: Vec<_> = [selector, affinity, pin].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(" and "))
}
