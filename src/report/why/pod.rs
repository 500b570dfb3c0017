//! From a pod to its eligible nodes, and on to the taint, the rule, the condition and the reporter.

use std::cmp::Reverse;

use super::{
    node::Explanation,
    pending::{cause_line, constraints, phrase},
};
use crate::{
    analysis::{
        Fate, fate, held_by,
        why::{self, Fit, Reason, Trail},
    },
    model::{Cluster, Node, Pod, Str, Time, Unmodelled, age, count, some_of},
    report::{
        Remark, Tone,
        kubectl::{self, kubectl},
    },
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
    let fit = why::fit(cluster, pod);
    let mut fits = fit.nodes(Reason::Fits).to_vec();
    fits.sort_by_cached_key(|node| Reverse(pod.shape.score(node)));

    let mut explanation = Explanation::default();
    let waits = pod.node.is_none() && pod.is_live();
    let by_readiness = waits && fit.is_by_readiness();
    let in_doubt = waits && fit.is_in_doubt();
    let held = fit.nodes(Reason::Held);
    let unmodelled = fit.unmodelled.clone();
    let cause = if waits {
        let cause = cause_line(pod, &fit.cause());
        introduce(&mut explanation, cluster, pod, now);
        let (verdict, tone) = match (by_readiness, in_doubt) {
            (true, _) => ("readiness", Tone::Bad),
            (false, true) => ("unknown, and may be readiness", Tone::Warning),
            (false, false) => ("readiness is not the cause", Tone::Warning),
        };
        explanation.say("cause", format!("{verdict}: {cause}"), tone);
        list_nodes(&mut explanation, cluster, pod, &fit, &fits);
        if by_readiness || in_doubt {
            follow_taints(&mut explanation, cluster, pod, held, now);
        }
        if fits.is_empty() && !unmodelled.is_empty() {
            explanation.say(
                "unknown",
                format!("not modelled, and may matter too: {}", some_of(&unmodelled, 9)),
                Tone::Quiet,
            );
        }
        explanation.suggest(next_step(pod, &fit));
        cause
    } else {
        not_waiting(&mut explanation, cluster, pod, now)
    };
    let names = |nodes: &[&Node]| nodes.iter().map(|node| node.name.clone()).collect();
    WhyPod {
        fits: names(&fits),
        blocked_only_by_readiness: names(held),
        by_readiness,
        in_doubt,
        unmodelled,
        cause,
        fix: explanation.fix(),
        remarks: explanation.remarks,
    }
}

fn introduce(explanation: &mut Explanation, cluster: &Cluster, pod: &Pod, now: Time) {
    let waited = pod.created.map(|created| format!(" for {}", age(now - created))).unwrap_or_default();
    let mut text = format!("{} is Pending{waited}", pod.key);
    if let Some(owner) = &pod.owner {
        let pending = cluster.pods.unscheduled().filter(|other| other.owner == pod.owner).count();
        let total = cluster.pods.replicas(pod);
        text += &format!("; {owner} has {pending} of {total} Pending");
    }
    explanation.say("pod", text, Tone::Plain);
}

fn list_nodes(explanation: &mut Explanation, cluster: &Cluster, pod: &Pod, fit: &Fit, fits: &[&Node]) {
    let eligible = format!("{} of {}", fit.eligible, count(cluster.nodes.len(), "node"));
    let text =
        constraints(pod).map_or(format!("{eligible}: it asks for no label"), |asks| format!("{eligible}, by {asks}"));
    explanation.say("eligible", text, Tone::Plain);
    for group in &fit.groups {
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
        explanation.say("", format!("{}{also}: {names}", phrase(group.reason, group.nodes.len())), tone);
    }
}

/// Nodes that one rule holds for the same conditions are told by the example of the first.
fn follow_taints(explanation: &mut Explanation, cluster: &Cluster, pod: &Pod, held: &[&Node], now: Time) {
    let trails = why::trails(cluster, pod, held, now);
    for Trail { key, effect, rule, nodes } in trails.iter().take(MOST_TRAILS) {
        let example = nodes[0];
        let others = if nodes.len() > 1 { format!(" and {} more like it", nodes.len() - 1) } else { String::new() };
        explanation.say(
            "taint",
            format!("it does not tolerate {key}:{effect} on {}{others}", example.name),
            Tone::Plain,
        );
        match rule {
            Some(rule) => explanation.rule(cluster, rule, example, false, now),
            None => explanation.orphans(cluster, example),
        }
    }
    if trails.len() > MOST_TRAILS {
        explanation.say("", format!("and {}", count(trails.len() - MOST_TRAILS, "other cause")), Tone::Quiet);
    }
}

fn next_step(pod: &Pod, fit: &Fit) -> String {
    match fit.groups.as_slice() {
        [] => kubectl(["get", "nodes", "--show-labels"]),
        [only] if only.reason == Reason::Cordoned => kubectl(["uncordon", &only.nodes[0].name]),
        _ => kubectl::describe_pod(&pod.key),
    }
}

fn not_waiting(explanation: &mut Explanation, cluster: &Cluster, pod: &Pod, now: Time) -> String {
    let state = match &pod.waiting {
        _ if pod.terminating => "being deleted".to_owned(),
        Some(reason) => format!("{} with a container in {reason}", pod.phase),
        None => pod.phase.to_string(),
    };
    let place = pod.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    let cause = format!("it is {state}{place}, and does not wait for a node");
    explanation.say("pod", format!("{}: {cause}", pod.key), Tone::Plain);
    if pod.waiting.is_some() {
        explanation.suggest(kubectl::describe_pod(&pod.key));
    }
    let (true, Some(node)) = (pod.is_live(), pod.node.as_ref().and_then(|name| cluster.nodes.get(name))) else {
        return cause;
    };
    for taint in &node.taints {
        if let Fate::Evicted(seconds) = fate(&pod.shape, taint) {
            explanation.say("taint", format!("{taint} evicts it {seconds}s after it was added"), Tone::Bad);
        }
    }
    for rule in held_by(cluster, node) {
        explanation.rule(cluster, rule, node, false, now);
    }
    cause
}
