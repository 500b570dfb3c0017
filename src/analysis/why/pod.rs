//! From a pod to its eligible nodes, and on to the taint, the rule, the condition and the reporter.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    node::{Story, held_by},
    tally::{Reason, Tally, constraints},
};
use crate::{
    analysis::{
        eviction::{Fate, fate},
        kubectl::{self, kubectl},
        placement::{Fleet, Slot},
    },
    gate::unmet_conditions,
    model::{Cluster, Node, Pod, Remark, Str, Time, Tone, Unmodelled, age, count, some_of},
};

#[derive(Clone, Debug, Default)]
pub struct WhyPod {
    /// The most preferred first. For a pod that has a node, where it could go if it left.
    pub fits: Vec<Str>,
    /// The nodes that it would fit but for readiness taints.
    pub blocked_only_by_readiness: Vec<Str>,
    /// It waits for a node, fits none, and would fit one if readiness taints were lifted.
    pub by_readiness: bool,
    /// Readiness is the cause if what is not modelled rules out the nodes that it fits.
    pub in_doubt: bool,
    /// What could still keep it off a node that it fits.
    pub unmodelled: Vec<Unmodelled>,
    /// One line.
    pub cause: String,
    pub remarks: Vec<Remark>,
    pub fix: Option<String>,
}

/// How many different ways of being held are followed to their reporter.
const MOST_TRAILS: usize = 4;

pub fn why_pod(cluster: &Cluster, pod: &Pod, now: Time) -> WhyPod {
    let mut slots = Slot::all(cluster);
    if let Some(home) = pod.node.as_ref().and_then(|name| Slot::position(&slots, name)) {
        let neighbours = cluster.pods.on_node(&slots[home].node.name).iter().filter(|other| other.key != pod.key);
        slots[home].staying = Some(neighbours.collect());
    }
    let mut fleet = Fleet::new(&cluster.pods, slots, [pod]);
    let tally = Tally::of(pod, &fleet.judge(pod));
    let unmodelled = fleet.doubts(pod);
    let mut fits = tally.nodes(Reason::Fits).to_vec();
    fits.sort_by_cached_key(|node| Reverse(pod.shape.score(node)));

    let mut story = Story::default();
    let waits = pod.node.is_none() && pod.is_live();
    let by_readiness = waits && tally.is_by_readiness() && !unmodelled.contains(&Unmodelled::Gates);
    // A volume, say, may tie it to a held node although we see room elsewhere.
    let held = tally.nodes(Reason::Held);
    let in_doubt =
        waits && !fits.is_empty() && !held.is_empty() && unmodelled.iter().any(|it| *it != Unmodelled::Gates);
    let cause = if waits {
        let cause = tally.line(pod, &unmodelled);
        introduce(&mut story, cluster, pod, now);
        let (verdict, tone) = match (by_readiness, in_doubt) {
            (true, _) => ("readiness", Tone::Bad),
            (false, true) => ("unknown, and may be readiness", Tone::Warning),
            (false, false) => ("readiness is not the cause", Tone::Warning),
        };
        story.say("cause", format!("{verdict}: {cause}"), tone);
        list_nodes(&mut story, cluster, pod, &tally, &fits);
        if by_readiness || in_doubt {
            follow_taints(&mut story, cluster, pod, held, now);
        }
        if fits.is_empty() && !unmodelled.is_empty() {
            story.say("unknown", format!("not modelled, and may matter too: {}", some_of(&unmodelled, 9)), Tone::Quiet);
        }
        story.suggest(next_step(pod, &tally));
        cause
    } else {
        not_waiting(&mut story, cluster, pod, now)
    };
    let names = |nodes: &[&Node]| nodes.iter().map(|node| node.name.clone()).collect();
    WhyPod {
        fits: names(&fits),
        blocked_only_by_readiness: names(held),
        by_readiness,
        in_doubt,
        unmodelled,
        cause,
        fix: story.fix(),
        remarks: story.remarks,
    }
}

fn introduce(story: &mut Story, cluster: &Cluster, pod: &Pod, now: Time) {
    let waited = pod.created.map(|created| format!(" for {}", age(now - created))).unwrap_or_default();
    let mut text = format!("{} is Pending{waited}", pod.key);
    if let Some(owner) = &pod.owner {
        let pending = cluster.pods.unscheduled().filter(|other| other.owner == pod.owner).count();
        let total = cluster.pods.replicas(pod);
        text += &format!("; {owner} has {pending} of {total} Pending");
    }
    story.say("pod", text, Tone::Plain);
}

fn list_nodes(story: &mut Story, cluster: &Cluster, pod: &Pod, tally: &Tally, fits: &[&Node]) {
    let eligible = format!("{} of {}", tally.eligible, count(cluster.nodes.len(), "node"));
    let text =
        constraints(pod).map_or(format!("{eligible}: it asks for no label"), |it| format!("{eligible}, by {it}"));
    story.say("eligible", text, Tone::Plain);
    for group in &tally.groups {
        let names = match group.reason {
            Reason::Fits if !pod.shape.preferred.is_empty() => {
                some_of(fits.iter().map(|node| format!("{} (weight {})", node.name, pod.shape.score(node))), 4)
            }
            _ => some_of(group.nodes.iter().map(|node| &node.name), 4),
        };
        let also = if group.also_held > 0 { format!(" ({} held as well)", group.also_held) } else { String::new() };
        let tone = match group.reason {
            Reason::Fits => Tone::Good,
            Reason::Held => Tone::Bad,
            _ => Tone::Plain,
        };
        story.say("", format!("{}{also}: {names}", group.phrase()), tone);
    }
}

/// Nodes that one rule holds for the same conditions are told by the example of the first.
fn follow_taints(story: &mut Story, cluster: &Cluster, pod: &Pod, held: &[&Node], now: Time) {
    let mut trails = BTreeMap::<_, Vec<&Node>>::new();
    for node in held {
        let rules: Vec<_> = held_by(cluster, node).filter(|rule| !rule.spec.dry_run).collect();
        for taint in node.taints.iter().filter(|taint| pod.shape.is_barred_by(taint)) {
            let owners = rules.iter().filter(|rule| rule.spec.taint.same_as(taint));
            let owner = owners.map(|rule| (unmet_conditions(rule, node, now), &rule.name)).max();
            trails.entry((&taint.key, &taint.effect, owner)).or_default().push(node);
        }
    }
    let mut trails: Vec<_> = trails.into_iter().collect();
    trails.sort_by_key(|(_, nodes)| Reverse(nodes.len()));
    for ((key, effect, owner), nodes) in trails.iter().take(MOST_TRAILS) {
        let example = nodes[0];
        let others = if nodes.len() > 1 { format!(" and {} more like it", nodes.len() - 1) } else { String::new() };
        story.say("taint", format!("it does not tolerate {key}:{effect} on {}{others}", example.name), Tone::Plain);
        match owner.as_ref().and_then(|(_, name)| cluster.rules.get(*name)) {
            Some(rule) => story.rule(cluster, rule, example, false, now),
            None => story.orphans(cluster, example),
        }
    }
    if trails.len() > MOST_TRAILS {
        story.say("", format!("and {}", count(trails.len() - MOST_TRAILS, "other cause")), Tone::Quiet);
    }
}

fn next_step(pod: &Pod, tally: &Tally) -> String {
    match tally.groups.as_slice() {
        [] => kubectl(["get", "nodes", "--show-labels"]),
        [only] if only.reason == Reason::Cordoned => kubectl(["uncordon", &only.nodes[0].name]),
        _ => kubectl::describe_pod(&pod.key),
    }
}

fn not_waiting(story: &mut Story, cluster: &Cluster, pod: &Pod, now: Time) -> String {
    let state = match &pod.waiting {
        _ if pod.terminating => "being deleted".to_owned(),
        Some(reason) => format!("{} with a container in {reason}", pod.phase),
        None => pod.phase.to_string(),
    };
    let place = pod.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    let cause = format!("it is {state}{place}, and does not wait for a node");
    story.say("pod", format!("{}: {cause}", pod.key), Tone::Plain);
    if pod.waiting.is_some() {
        story.suggest(kubectl::describe_pod(&pod.key));
    }
    let Some(node) = pod.node.as_ref().and_then(|name| cluster.nodes.get(name)).filter(|_| pod.is_live()) else {
        return cause;
    };
    for taint in &node.taints {
        if let Fate::Evicted(seconds) = fate(&pod.shape, taint) {
            story.say("taint", format!("{taint} evicts it {seconds}s after it was added"), Tone::Bad);
        }
    }
    held_by(cluster, node).for_each(|rule| story.rule(cluster, rule, node, false, now));
    cause
}
