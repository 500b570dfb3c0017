//! Findings about other tools' gates, and the DaemonSets that nodes need.

use super::{Words, nodes::correlation};
use crate::{
    analysis::{
        agents::AgentState,
        findings::{
            daemon_sets::{FailingAgent, LockedOut, SignOfNeed},
            gates::StuckGate,
        },
        gates::{GateCause, Remover},
    },
    model::{AgentRole, Time, count, some_of},
    report::{Link, Remark, Tone, agents, why},
};

pub fn stuck(StuckGate { example, pending, symptoms, also_kept_off, in_common, .. }: &StuckGate, now: Time) -> Words {
    let cause = agents::diagnosis_sentence(example, now);
    let is_bare = example.cause == GateCause::NotLifted && example.agent.is_none() && !example.agent_is_guess;
    let mut words = Words::new(match &example.advice {
        Some(advice) if is_bare => format!("{} has not lifted {}: {advice}", example.gate, example.taint.key),
        _ => format!("held by {}: {cause}", example.gate),
    });
    if let Some(first) = in_common.first() {
        words.message += &format!("; {}", correlation(first, "held"));
    }
    if let Some(pending) = pending {
        words = words.detail("pending", why::cause_line(pending));
        words = words.details(
            pending.smallest_change.as_ref().map(|change| Remark::plain("needs", why::smallest_change(change))),
        );
    }
    let symptoms = symptoms.iter().map(|(gate, nodes)| format!("{gate} on {}", count(*nodes, "node")));
    if symptoms.len() > 0 {
        words = words.detail("symptoms", format!("these gates only wait for it: {}", some_of(symptoms, 6)));
    }
    words = words.detail("taint", example.taint.to_string());
    if let (Some(agent), GateCause::RemoverDown) = (&example.agent, &example.cause) {
        words.details.push(
            Remark::plain("agent", agents::agent_sentence(agent, now)).linked(agent.pod().cloned().map(Link::Pod)),
        );
    }
    match (&example.remover, &example.cause) {
        (_, GateCause::RemoverDown | GateCause::RemoverMissing | GateCause::Uninstalled { .. }) | (None, _) => {}
        (Some(Remover::Found(AgentState::Ready { .. })), GateCause::AgentNotReady) => {}
        (Some(Remover::Missing { .. }), GateCause::AgentNotReady) => {}
        (Some(Remover::Found(state)), _) => {
            let tone = if matches!(state, AgentState::Ready { .. }) { Tone::Plain } else { Tone::Bad };
            words.details.push(
                Remark::new("remover", agents::agent_sentence(state, now), tone)
                    .linked(state.pod().cloned().map(Link::Pod)),
            );
        }
        (Some(Remover::Missing { name }), _) => {
            words = words.detail("remover", format!("no pod of {name} runs in this cluster"))
        }
    }
    match (&example.cause, &example.advice) {
        (GateCause::PutBack { sign }, _) => words = words.detail("because", agents::reopening(sign)),
        (GateCause::RemoverOff { how }, _) => words = words.detail("switch", how),
        (GateCause::GaveUp, Some(advice)) => words = words.detail("if it stays", advice),
        (GateCause::NotLifted | GateCause::RemoverMissing, Some(advice)) if !is_bare => {
            words = words.detail("note", advice)
        }
        _ => {}
    }
    if !also_kept_off.is_empty() {
        words = words.detail("keeps off", some_of(also_kept_off.iter().map(|name| format!("ds/{name}")), 6));
    }
    let words = words
        .details(Remark::block("in common", in_common.iter().map(|shared| (correlation(shared, "held"), Tone::Plain))));
    words.fix(agents::diagnosis_command(example))
}

pub fn failing_agent(FailingAgent { daemon_set, role, agent }: &FailingAgent, now: Time) -> Words {
    let effect = match role {
        AgentRole::Network => "new pods there may get no network",
        AgentRole::Storage => "pods there may be unable to mount their volumes",
        AgentRole::Devices => "the node may offer no devices",
        AgentRole::Discovery => "the node may lack the labels that device plugins select by",
    };
    let words = Words::new(format!("ds/{} fails: {}", daemon_set.name, agents::agent_sentence(agent, now)));
    Words {
        fix: agents::agent_command(agent),
        ..words.detail("effect", format!("no taint holds the node, and {effect}"))
    }
}

pub fn kept_off(LockedOut { kept_off, sign, dependants, .. }: &LockedOut) -> Words {
    let mut words = Words::new(format!("ds/{} {}", kept_off.daemon_set.name, agents::kept_off(kept_off)));
    let unset = dependants
        .iter()
        .map(|(set, label)| (format!("it does not set {label}, which ds/{} selects nodes by", set.name), Tone::Bad));
    let patch = agents::agent_command(&AgentState::KeptOff(kept_off.clone())).unwrap_or_default();
    words = words.details(Remark::block("so", unset)).fix(format!("# only if it belongs on those nodes:\n{patch}"));
    words.detail(
        "effect",
        match sign {
            SignOfNeed::NoDevice { resource } => format!("it has no pod there, and the node offers no {resource}"),
            SignOfNeed::StuckPod { pod } => format!("it has no pod there, and {pod} cannot start"),
            SignOfNeed::NearMiss => "it has no pod there, and that toleration matches no node's taint".into(),
            SignOfNeed::Selects => "it has no pod on any of the nodes that it selects".into(),
        },
    )
}
