//! Why one node takes no pods: its gates, its rules, its health, who waits for it, and what runs on it.

use std::slice;

use chrono::TimeDelta;

use super::{
    contents::{event_rows, gate_names, pod_rows},
    rules::{Explanation, Urgency},
};
use crate::{
    analysis::{
        Remedy, Waiting,
        agents::AgentState,
        findings::{gates::remedy, leaving::leaving_since},
        gates::{Diagnoser, Diagnosis, GateCause, Remover},
        held_by,
        history::startup_of,
        why::pending_workloads,
    },
    gate::held_since,
    model::{Cluster, Effect, Key, Kind, Node, NodeState, Regarding, Str, Taint, TaintClass, Time, age, some_of},
    report::{
        Link, Remark, Row, Tone, agents, finding,
        history::startup_rows,
        kubectl::{self, kubectl},
    },
};

const EVENTS_SHOWN: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct WhyNode {
    /// The rules that select it and whose taint it carries.
    pub held_by: Vec<Str>,
    /// Its other tools' gates, causes before their symptoms.
    pub gates: Vec<Diagnosis>,
    pub remarks: Vec<Remark>,
    pub fix: Option<String>,
    pub remedy: Option<Remedy>,
    /// Its agents, its other pods and its Events.
    pub contents: Vec<Remark>,
    /// The pod whose logs are most likely to tell more.
    pub suspect: Option<Key>,
}

pub fn why_node(cluster: &Cluster, node: &Node, now: Time) -> WhyNode {
    let held_by: Vec<_> = held_by(cluster, node).map(|rule| rule.name.clone()).collect();
    let gates = Diagnoser::new(cluster, now).diagnose(node);
    let mut explanation = Explanation::default();
    explanation.remarks.push(headline(cluster, node, &gates, now));
    explanation.health(cluster, node, now);
    explanation.gates(&gates, now);
    explanation.remarks.extend(start_up(node, &gates, now));
    let mut rules: Vec<_> = cluster.rules.values().filter(|rule| rule.selects(node)).collect();
    rules.sort_by_key(|rule| (!held_by.contains(&rule.name), rule.spec.dry_run));
    for rule in rules {
        explanation.rule(cluster, rule, node, true, now);
    }
    explanation.orphans(cluster, node);
    for taint in node.taints.iter().filter(|taint| !cluster.is_gate(taint)) {
        explanation.other_taint(cluster, node, taint, now);
    }
    if node.cordoned {
        explanation.say("cordon", "cordoned, so new pods stay off", Tone::Warning);
        explanation.fixes.push((Urgency::Aside, kubectl(["uncordon", &node.name])));
    }
    explanation.remarks.extend(waiting(cluster, node, now));

    let pods = cluster.pods.on_node(&node.name).iter().map(AsRef::as_ref);
    let of_gates = gates.iter().filter_map(|gate| gate.agent.as_ref()?.pod());
    let unready = pods.clone().filter(|pod| pod.is_live() && !pod.ready);
    let failing = unready.min_by_key(|pod| (AgentState::of_pod(pod).kind(), !pod.is_of_daemon_set()));
    let suspect = of_gates.chain(failing.map(|pod| &pod.key)).next().cloned();
    let sections = [
        startup_of(cluster, node, now).as_ref().map(startup_rows).unwrap_or_default(),
        pod_rows("AGENT", pods.clone().filter(|pod| pod.is_of_daemon_set()), false, now),
        pod_rows("POD", pods.filter(|pod| !pod.is_of_daemon_set()), false, now),
        event_rows(cluster, &Regarding::node(&node.name), EVENTS_SHOWN, now),
    ];
    let sections = sections.into_iter().filter(|section| !section.is_empty());
    WhyNode {
        held_by,
        remedy: gates.iter().filter(|gate| gate.is_stuck).find_map(|gate| remedy(slice::from_ref(gate))),
        gates,
        fix: explanation.fix(),
        remarks: explanation.remarks,
        contents: sections.flat_map(|section| [vec![Remark::gap()], section].concat()).collect(),
        suspect,
    }
}

fn headline(cluster: &Cluster, node: &Node, gates: &[Diagnosis], now: Time) -> Remark {
    let of_rules = held_by(cluster, node).filter_map(|rule| held_since(rule, node, now));
    let since = gates.iter().filter_map(|gate| gate.since).chain(of_rules).min();
    let since = since.map(|since| format!(" for {}", since.age(now))).unwrap_or_default();
    let is_starting = gates.iter().all(|gate| !gate.is_stuck && gate.cause != GateCause::Unread)
        && !node.taints.iter().any(Taint::is_readiness);
    let (state, tone) = match cluster.state_of(node) {
        NodeState::Held => {
            let unread = if cluster.feed(Kind::Rules).listed || !node.taints.iter().any(Taint::is_readiness) {
                ""
            } else {
                "; rules were not read"
            };
            let text = format!("held{since} by {}{unread}", some_of(gate_names(cluster, node), 8));
            if is_starting { (text + ", and starting as usual", Tone::Plain) } else { (text, Tone::Bad) }
        }
        NodeState::Open => ("open".into(), Tone::Good),
        NodeState::NotReady => ("not ready".into(), Tone::Bad),
        other => (other.to_string(), Tone::Warning),
    };
    let place = [node.pool().map(|pool| format!("pool {pool}")), node.zone().map(ToString::to_string)];
    let place: Vec<_> = place.into_iter().flatten().collect();
    let place = if place.is_empty() { String::new() } else { format!(" ({})", place.join(", ")) };
    Remark::new("node", format!("{}: {state}{place}", node.name), tone)
}

/// How its first minutes went, while it is still in them.
fn start_up(node: &Node, gates: &[Diagnosis], now: Time) -> Option<Remark> {
    let joined = node.joined()?;
    let first =
        gates.first().filter(|gate| gate.since.is_some_and(|since| since.at - joined < TimeDelta::minutes(2)))?;
    let ready = if node.is_ready() { node.condition_since(node.condition("Ready")) } else { None };
    let ready = ready.map_or("not Ready yet".into(), |at| format!("Ready after {}", age(at - joined)));
    Some(Remark::new(
        "start-up",
        format!("registered {} ago, {ready}, and {} has held it since", age(now - joined), first.gate),
        Tone::Quiet,
    ))
}

fn waiting(cluster: &Cluster, node: &Node, now: Time) -> Option<Remark> {
    if !matches!(cluster.state_of(node), NodeState::Held | NodeState::NotReady) {
        return None;
    }
    let workloads = pending_workloads(cluster, now).into_iter().filter_map(|pending| {
        let groups = pending.groups.iter().filter(|group| group.awaited.binary_search(&node.name).is_ok());
        let pods: Vec<_> = groups.flat_map(|group| &group.pods).map(|pod| pod.key.clone()).collect();
        (!pods.is_empty()).then_some(Waiting { workload: pending.workload, pods })
    });
    finding::waiting(&workloads.collect::<Vec<_>>())
}

impl Explanation {
    pub(super) fn health(&mut self, cluster: &Cluster, node: &Node, now: Time) {
        if node.condition("Ready").is_none() {
            self.say("kubelet", "Ready is absent", Tone::Bad);
        }
        for condition in &node.conditions {
            let is_ready = condition.kind == "Ready";
            if is_ready && !node.is_ready() || cluster.knowledge.is_fault(&condition.kind, &condition.status) {
                let since = node.condition_since(Some(condition)).map(|at| format!(" for {}", age(now - at)));
                let said = Some(finding::said(&condition.reason, &condition.message)).filter(|said| !said.is_empty());
                let said = said.map(|said| format!(" ({said})")).unwrap_or_default();
                let text = format!("{} is {}{}{said}", condition.kind, condition.status, since.unwrap_or_default());
                self.say(if is_ready { "kubelet" } else { "condition" }, text, Tone::Bad);
                self.fixes.push((Urgency::Aside, kubectl(["describe", "node", &node.name])));
            }
        }
    }

    pub(super) fn gates(&mut self, gates: &[Diagnosis], now: Time) {
        let rows = gates.iter().map(|gate| {
            let tone = if gate.is_stuck && !gate.is_symptom() { Tone::Bad } else { Tone::Plain };
            let (who, text) = agents::diagnosis(gate, now);
            let remover =
                if gate.cause == GateCause::RemoverDown { gate.remover.as_ref().and_then(Remover::pod) } else { None };
            let link = remover.or(gate.agent.as_ref().and_then(AgentState::pod)).cloned().map(Link::Pod);
            Row { cells: [format!("{} {}", tone.shape(), gate.gate), who, text], tone, link }
        });
        let Some(first) = gates.first() else { return };
        self.remarks.extend(Remark::table([Row::heading(["  GATE", "WAITS FOR", "STATE"])].into_iter().chain(rows)));
        match (&first.cause, &first.advice) {
            (GateCause::RemoverOff { how }, _) => self.say("switch", how, Tone::Plain),
            (GateCause::PutBack { sign }, _) => self.say("because", agents::reopening(sign), Tone::Plain),
            (GateCause::NotLifted, Some(advice)) if first.is_stuck => self.say("note", advice, Tone::Plain),
            _ => {}
        }
        for gate in gates.iter().filter(|gate| gate.is_stuck) {
            self.fixes.push(match remedy(slice::from_ref(gate)) {
                Some(remedy) => (Urgency::Cure, kubectl::remedy(&remedy)),
                None => (Urgency::Lead, agents::diagnosis_command(gate)),
            });
        }
    }

    fn other_taint(&mut self, cluster: &Cluster, node: &Node, taint: &Taint, now: Time) {
        let follows = cluster.known_taint(taint).and_then(|known| known.condition.as_ref());
        let (meaning, tone) = match (cluster.class_of(taint), follows) {
            _ if taint.effect == Effect::PreferNoSchedule => ("it only ranks nodes".into(), Tone::Quiet),
            (TaintClass::Mirror, Some(condition)) => {
                (format!("Kubernetes keeps it in step with {condition}"), Tone::Plain)
            }
            (TaintClass::Mirror, None) if node.cordoned => return,
            (TaintClass::Leaving, _) => {
                let who = cluster
                    .owner_of(node, taint)
                    .map_or("it is out of use".into(), |owner| format!("{owner} is removing it"));
                let since = leaving_since(cluster, node, Some(taint)).map(|since| format!(", for {}", since.age(now)));
                (who + &since.unwrap_or_default(), Tone::Warning)
            }
            _ => ("a standing taint, which is meant to stay".into(), Tone::Plain),
        };
        self.say("taint", format!("{taint}: {meaning}"), tone);
    }
}
