//! From a pod to its eligible nodes, and on to the taint, the gate or the rule, and the agent behind that.

use std::cmp::Reverse;

use foldhash::HashSet;

use super::{
    contents::{event_rows, pod_state},
    pending::{cause_line, constraints, next_step, phrase, scheduler_remarks, smallest_change},
    rules::Explanation,
};
use crate::{
    analysis::{
        agents::AgentState,
        gates::Diagnoser,
        held_by,
        why::{self, Fit, Reason, Trail},
    },
    model::{Cluster, Fate, KubeEvent, Node, Pod, Regarding, Str, Time, Unmodelled, age, count, fate, some_of},
    report::{Link, Remark, Tone, agents},
};

#[derive(Clone, Debug, Default)]
pub struct WhyPod {
    /// The most preferred first. For a pod that has a node, where it could go if it left. Empty if anything is
    /// `unmodelled`.
    pub fits: Vec<Str>,
    /// The nodes that it would fit if their gates were lifted and they were ready.
    pub blocked_only_by_readiness: Vec<Str>,
    /// It waits for a node, fits none, and would fit one of those.
    pub by_readiness: bool,
    /// Readiness is the cause if what is not modelled rules out the nodes that it seems to fit.
    pub in_doubt: bool,
    /// What could still keep it off a node that it seems to fit.
    pub unmodelled: Vec<Unmodelled>,
    /// One line.
    pub cause: String,
    pub smallest_change: Option<String>,
    pub remarks: Vec<Remark>,
    pub fix: Option<String>,
    /// Its Events.
    pub contents: Vec<Remark>,
}

/// How many different ways of being closed are followed to their cause.
const MOST_TRAILS: usize = 4;
const EVENTS_SHOWN: usize = 10;

pub fn why_pod(cluster: &Cluster, pod: &Pod, now: Time) -> WhyPod {
    let fit = why::fit(cluster, pod);
    let unmodelled = fit.cause.unmodelled.clone();
    let mut fits = if unmodelled.is_empty() { fit.nodes(|reason| *reason == Reason::Fits) } else { vec![] };
    fits.sort_by_cached_key(|node| Reverse(pod.shape.score(node)));
    let mut explanation = Explanation::default();
    let waits = pod.node.is_none() && pod.is_live();
    let (by_readiness, in_doubt) = (waits && fit.cause.is_by_readiness(), waits && fit.cause.is_in_doubt());
    let unready = fit.nodes(Reason::is_readiness);
    let smallest_change = if waits { fit.cause.smallest_change.as_ref().map(smallest_change) } else { None };
    let cause = if waits {
        let cause = cause_line(&fit.cause);
        introduce(&mut explanation, cluster, pod, now);
        explanation.say("cause", &cause, if by_readiness { Tone::Bad } else { Tone::Warning });
        explanation.remarks.extend(smallest_change.iter().map(|change| Remark::plain("needs", change)));
        list_nodes(&mut explanation, cluster, pod, &fit, &fits);
        if by_readiness || in_doubt {
            follow_taints(&mut explanation, cluster, pod, &unready, now);
        }
        if fit.cause.fitting() == 0 && !unmodelled.is_empty() {
            explanation.say("unknown", format!("these may matter too: {}", some_of(&unmodelled, 9)), Tone::Quiet);
        }
        if let Some(node) = pod.nominated_node() {
            let remark = Remark::plain("nominated", format!("the scheduler is making room for it on {node}"));
            explanation.remarks.push(remark.linked(Link::Node(node.clone())));
        }
        explanation.remarks.extend(scheduler_remarks(&fit.cause, pod.scheduler_message()));
        explanation.remarks.extend(autoscalers_last_word(cluster, pod, now));
        explanation.suggest(next_step(&pod.workload(), &pod.key, &fit.cause));
        cause
    } else {
        not_waiting(&mut explanation, cluster, pod, now)
    };
    let names = |nodes: &[&Node]| nodes.iter().map(|node| node.name.clone()).collect();
    let events = event_rows(cluster, &Regarding::pod(&pod.key), EVENTS_SHOWN, now);
    WhyPod {
        fits: names(&fits),
        blocked_only_by_readiness: names(&unready),
        by_readiness,
        in_doubt,
        unmodelled,
        cause,
        smallest_change,
        fix: explanation.fix(),
        remarks: explanation.remarks,
        contents: if events.is_empty() { events } else { [vec![Remark::gap()], events].concat() },
    }
}

fn introduce(explanation: &mut Explanation, cluster: &Cluster, pod: &Pod, now: Time) {
    let waited = pod.created.map(|created| format!(" for {}", age(now - created))).unwrap_or_default();
    let mut text = format!("{} is Pending{waited}", pod.key);
    if let Some(owner) = pod.owner.as_ref().filter(|owner| cluster.knows_pods_in(&owner.key.namespace)) {
        let pending = cluster.pods.unscheduled().filter(|other| other.owner == pod.owner).count();
        let total = cluster.pods.replicas(pod);
        text += &format!("; {owner} has {pending} of {total} Pending");
    }
    explanation.say("pod", text, Tone::Plain);
}

fn list_nodes(explanation: &mut Explanation, cluster: &Cluster, pod: &Pod, fit: &Fit, fits: &[&Node]) {
    if fit.cause.nodes_unread || fit.cause.blocker.is_some() {
        return;
    }
    let eligible = format!("{} of {}", fit.cause.eligible, count(cluster.nodes.len(), "node"));
    let text = constraints(&fit.cause)
        .map_or(format!("{eligible}: it asks for no label"), |asks| format!("{eligible}, by {asks}"));
    explanation.say("eligible", text, Tone::Plain);
    for ((reason, _), nodes) in fit.cause.reasons.iter().zip(&fit.groups) {
        let (phrase, names) = (phrase(reason, nodes.len()), nodes.iter().map(|node| &node.name));
        let (text, tone) = match reason {
            Reason::Fits if fits.is_empty() => {
                explanation.say("", format!("{} that it may fit or not", count(nodes.len(), "node")), Tone::Plain);
                continue;
            }
            Reason::Fits if !pod.shape.preferred.is_empty() => {
                let weighed = fits.iter().map(|node| format!("{} (weight {})", node.name, pod.shape.score(node)));
                (some_of(weighed, 4), Tone::Good)
            }
            Reason::Fits => (some_of(names.clone(), 4), Tone::Good),
            _ => (some_of(names.clone(), 4), if reason.is_readiness() { Tone::Bad } else { Tone::Plain }),
        };
        explanation.remarks.push(
            Remark::new("", format!("{phrase}: {text}"), tone).linked(Link::nodes(format!("Nodes: {phrase}"), names)),
        );
    }
}

/// Nodes that are closed in the same way are told by the example of the first.
fn follow_taints(explanation: &mut Explanation, cluster: &Cluster, pod: &Pod, closed: &[&Node], now: Time) {
    let (trails, diagnoser) = (why::trails(cluster, pod, closed, now), Diagnoser::new(cluster, now));
    let (mut told, mut left_out) = (HashSet::default(), 0);
    for same_nodes in trails.chunk_by(|a, b| a.rule.is_none() && b.rule.is_none() && a.nodes[0].name == b.nodes[0].name)
    {
        let Trail { rule, nodes, .. } = &same_nodes[0];
        let example = nodes[0];
        let others = if nodes.len() > 1 { format!(" and {} more like it", nodes.len() - 1) } else { String::new() };
        let taints = some_of(same_nodes.iter().map(|trail| trail.taint), usize::MAX);
        if told.len() >= MOST_TRAILS {
            left_out += 1;
            continue;
        }
        let remark = Remark::plain("taint", format!("it does not tolerate {taints} on {}{others}", example.name));
        explanation.remarks.push(remark.linked(Link::Node(example.name.clone())));
        match rule {
            _ if !told.insert((&example.name, rule.map(|rule| &rule.name))) => {}
            Some(rule) => explanation.rule(cluster, rule, example, false, now),
            None => {
                explanation.health(cluster, example, now);
                explanation.gates(&diagnoser.diagnose(example), now);
                explanation.orphans(cluster, example);
            }
        }
    }
    if left_out > 0 {
        explanation.say("", format!("and {}", count(left_out, "other cause")), Tone::Quiet);
    }
}

fn autoscalers_last_word(cluster: &Cluster, pod: &Pod, now: Time) -> Option<Remark> {
    let events = cluster.events.of(&Regarding::pod(&pod.key))?.as_ref().ok()?;
    let is_autoscalers = |event: &&KubeEvent| {
        ["autoscaler", "karpenter", "eks-auto-mode"].iter().any(|name| event.source.contains(name))
            || matches!(&*event.reason, "TriggeredScaleUp" | "NotTriggerScaleUp" | "FailedScaleUp" | "Nominated")
    };
    let KubeEvent { source, reason, message, last, .. } = events.iter().rfind(is_autoscalers)?;
    let ago = last.map(|at| format!(", {} ago", age(now - at))).unwrap_or_default();
    Some(Remark::plain("autoscaler", format!("{source}{ago}: {reason}: {message}")))
}

fn not_waiting(explanation: &mut Explanation, cluster: &Cluster, pod: &Pod, now: Time) -> String {
    let (state, tone) = pod_state(pod);
    let place = pod.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    let cause = format!(
        "it is {}{place}, and does not wait for a node",
        if pod.terminating { "being deleted".into() } else { pod.phase.to_string() }
    );
    explanation
        .remarks
        .push(Remark::plain("pod", format!("{}: {cause}", pod.key)).linked(pod.node.clone().map(Link::Node)));
    if let (false, Some(container)) = (pod.ready, pod.container_trouble()) {
        explanation.say("container", format!("{}: {state}", container.name), tone);
        explanation.suggest(agents::agent_command(&AgentState::of_pod(pod)).unwrap_or_default());
    }
    let (true, Some(node)) = (pod.is_live(), pod.node.as_ref().and_then(|name| cluster.nodes.get(name))) else {
        return cause;
    };
    for taint in &node.taints {
        if let Fate::Evicted(seconds) = fate(&pod.shape, taint) {
            explanation.say("taint", format!("{taint} evicts it {seconds}s after it was added"), Tone::Bad);
        }
    }
    explanation.health(cluster, node, now);
    explanation.gates(&Diagnoser::new(cluster, now).diagnose(node), now);
    for rule in held_by(cluster, node) {
        explanation.rule(cluster, rule, node, false, now);
    }
    cause
}
