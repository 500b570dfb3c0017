//! Agents, their containers and the gates that wait for them, as findings and `why` both tell them.

use super::{
    Link, Remark, Tone, correlation,
    kubectl::{self, kubectl},
};
use crate::{
    analysis::{
        Remedy,
        agents::{AgentState, KeptOff},
        gates::{Diagnosis, GateCause, GateProgress, Remover, Reopening},
    },
    model::{ContainerTrouble, Exit, Key, Time, Toleration, age, count, some_of},
};

/// "CrashLoopBackOff, 14 restarts: unable to allocate ENI".
pub fn container(ContainerTrouble { waiting, message, restarts, last_exit, .. }: &ContainerTrouble) -> String {
    let mut text = waiting.as_deref().unwrap_or("crashing").to_owned();
    if *restarts > 0 {
        text += &format!(", {}", count(*restarts as usize, "restart"));
    }
    let is_backing_off = waiting.as_ref().is_none_or(|reason| reason == "CrashLoopBackOff");
    match last_exit {
        Some(Exit { reason, .. }) if reason == "OOMKilled" => text + ": OOMKilled",
        Some(Exit { code, message, .. }) if is_backing_off && message.is_empty() => format!("{text}: exit code {code}"),
        Some(Exit { message, .. }) if is_backing_off => format!("{text}: {message}"),
        _ if message.is_empty() => text,
        _ => format!("{text}: {message}"),
    }
}

/// "does not tolerate X; its toleration is for the value present".
pub fn kept_off(KeptOff { taints, near_miss, .. }: &KeptOff) -> String {
    let miss = near_miss.as_ref().map(|Toleration { key, operator, value, effect, .. }| {
        let is_by_value = operator != "Exists" && taints.iter().any(|taint| taint.key == *key && taint.value != *value);
        match (is_by_value, value.is_empty()) {
            (true, true) => "; its toleration is for no value, and not `operator: Exists`".to_owned(),
            (true, false) => format!("; its toleration is for the value {value}, and not `operator: Exists`"),
            (false, _) => format!("; its toleration is for the effect {effect}"),
        }
    });
    format!("does not tolerate {}{}", some_of(taints, 6), miss.unwrap_or_default())
}

/// The pod or the DaemonSet, and the rest of a sentence about it.
pub fn agent(state: &AgentState, now: Time) -> (String, String) {
    let set = |key: &Key| format!("ds/{}", key.name);
    match state {
        AgentState::Failing { pod, container: own } if own.waiting.is_some() => {
            (pod.name.to_string(), format!("is in {}", container(own)))
        }
        AgentState::Failing { pod, container: own } => (pod.name.to_string(), format!("is {}", container(own))),
        AgentState::KeptOff(own) => (set(&own.daemon_set), kept_off(own)),
        AgentState::NotSelected { daemon_set, constraints } => {
            (set(daemon_set), format!("leaves the node out by {}", selection(constraints).unwrap_or_default()))
        }
        AgentState::Unscheduled { pod } => (pod.name.to_string(), "is Pending, with no node".into()),
        AgentState::NoPod { daemon_set } => (set(daemon_set), "has made no pod for the node".into()),
        AgentState::Starting { pod, waiting: Some(reason), .. } => (pod.name.to_string(), format!("is in {reason}")),
        AgentState::Starting { pod, .. } => (pod.name.to_string(), "is not Ready".into()),
        AgentState::PodsUnread { daemon_set } => (set(daemon_set), "may be the cause; its pods were not read".into()),
        AgentState::Ready { pod, since: Some(at) } => {
            (pod.name.to_string(), format!("has been Ready for {}", age(now - *at)))
        }
        AgentState::Ready { pod, since: None } => (pod.name.to_string(), "is Ready".into()),
    }
}

pub fn agent_sentence(state: &AgentState, now: Time) -> String {
    let (who, what) = agent(state, now);
    format!("{who} {what}")
}

/// A nodeSelector and a required node affinity, if there is either.
pub fn selection([selector, affinity]: &[Option<String>; 2]) -> Option<String> {
    let selector = selector.as_ref().map(|labels| format!("its nodeSelector {labels}"));
    let affinity = affinity
        .as_ref()
        .map(|terms| format!("its node affinity {}", if terms.is_empty() { "with no terms" } else { terms }));
    let parts: Vec<_> = selector.into_iter().chain(affinity).collect();
    (!parts.is_empty()).then(|| parts.join(" and "))
}

/// Where to look next.
pub fn agent_command(state: &AgentState) -> Option<String> {
    Some(match state {
        AgentState::Failing { pod, container } if container.crashes() => {
            let previous = container.waiting.is_some() || container.restarts > 0;
            let words = ["-n", &pod.namespace, "logs", &pod.name, "-c", &container.name];
            kubectl(words.into_iter().chain(previous.then_some("--previous")))
        }
        AgentState::Starting { pod, waiting: None, .. } | AgentState::Ready { pod, .. } => kubectl::logs(pod),
        AgentState::Failing { pod, .. } | AgentState::Unscheduled { pod } | AgentState::Starting { pod, .. } => {
            kubectl::describe_pod(pod)
        }
        AgentState::NotSelected { daemon_set, .. } => kubectl::on_daemon_set("edit", daemon_set),
        AgentState::NoPod { daemon_set } => kubectl::on_daemon_set("describe", daemon_set),
        AgentState::KeptOff(own) => kubectl::remedy(&Remedy::tolerate(own, [])),
        AgentState::PodsUnread { .. } => return None,
    })
}

/// Why the taint is still on: what it is about, if that is a pod or a DaemonSet, and the rest of a sentence.
pub fn diagnosis(
    Diagnosis { cause, agent: own, remover, agent_is_guess, .. }: &Diagnosis,
    now: Time,
) -> (String, String) {
    let (who, is) = own.as_ref().map(|state| agent(state, now)).unwrap_or_default();
    let and = |rest: &str| if is.is_empty() { rest.to_owned() } else { format!("{is}, and {rest}") };
    let text = match cause {
        GateCause::AgentNotReady if *agent_is_guess => format!("{is}; by its name, it is what the taint waits for"),
        GateCause::AgentNotReady => is.clone(),
        GateCause::RemoverDown => match remover {
            Some(Remover::Found(state)) => {
                let (who, is) = agent(state, now);
                return (who, format!("{is}; it is what lifts the taint"));
            }
            _ => and("what lifts the taint is down"),
        },
        GateCause::RemoverMissing => match remover {
            Some(Remover::Missing { name }) => and(&format!("there is no pod of {name}, which lifts the taint")),
            _ => and("nothing runs that lifts the taint"),
        },
        GateCause::RemoverOff { .. } => and("what lifts the taint is off by default"),
        GateCause::GaveUp => and("tries to lift the taint only as it starts; restart it"),
        GateCause::PutBack { .. } => and("the taint was put back after it was lifted"),
        GateCause::AgentMissing { agent } => format!("no DaemonSet or pod of {agent} is there to wait for"),
        GateCause::Uninstalled { agent, by_saved_files: true } => format!(
            "the saved files hold no DaemonSet or pod of {agent}; unless the cluster has one, nothing will lift the taint"
        ),
        GateCause::Uninstalled { agent, .. } => {
            format!("there is no DaemonSet or pod of {agent}, so nothing will lift the taint")
        }
        GateCause::DriverNotRegistered { driver } => and(&format!("{driver} has not registered in the node's CSINode")),
        GateCause::NotLifted if own.is_none() && *agent_is_guess => "nothing known lifts this taint".into(),
        GateCause::NotLifted => and("the taint has not been lifted"),
        GateCause::Lifting => and("the taint should go in a moment"),
        GateCause::WaitsFor { gate } if is.is_empty() => format!("it waits for {gate}"),
        GateCause::WaitsFor { gate } => format!("{is}: it waits for {gate}"),
        GateCause::NodeNotReady => and("the node is not ready"),
        GateCause::Unread if is.is_empty() => {
            "the cause is unknown: its agent's pods or DaemonSets were not read".into()
        }
        GateCause::Unread => is.clone(),
    };
    (who, text)
}

pub fn diagnosis_sentence(one: &Diagnosis, now: Time) -> String {
    let (who, text) = diagnosis(one, now);
    format!("{who} {text}").trim_start().to_owned()
}

pub fn reopening(sign: &Reopening) -> String {
    match sign {
        Reopening::TimeAdded => "the taint's timeAdded is later than the agent's readiness".into(),
        Reopening::Initialized => "karpenter.sh/initialized shows that the taint was once gone".into(),
        Reopening::Pod { pod } => format!("{pod} runs there, and does not tolerate the taint"),
        Reopening::Writer { manager } => format!("{manager} changed the node's taints long after the agent was Ready"),
    }
}

/// Where to look, for a gate with no one write to mend it.
pub fn diagnosis_command(one: &Diagnosis) -> String {
    let remover = if let Some(Remover::Found(state)) = &one.remover { Some(state) } else { None };
    let find = |name: &str| format!("kubectl get daemonsets,pods -A | grep {}", kubectl::quoted([name]));
    let subject = match &one.cause {
        GateCause::Uninstalled { agent, .. } => {
            let lift = Remedy::Lift { key: one.taint.key.clone(), nodes: vec![one.node.clone()] };
            return format!("# only if this finds nothing: {}\n{}", find(agent), kubectl::remedy(&lift));
        }
        GateCause::AgentMissing { agent } => return find(agent),
        GateCause::RemoverMissing if let Some(Remover::Missing { name }) = &one.remover => return find(name),
        GateCause::AgentNotReady
            if let (true, Some(agent @ AgentState::KeptOff(_))) = (one.agent_is_guess, &one.agent) =>
        {
            return format!("# only if the taint does wait for it:\n{}", agent_command(agent).unwrap_or_default());
        }
        GateCause::RemoverDown | GateCause::RemoverOff { .. } | GateCause::NotLifted => remover.or(one.agent.as_ref()),
        _ => one.agent.as_ref(),
    };
    one.command.clone().or_else(|| agent_command(subject?)).unwrap_or_else(|| kubectl(["describe", "node", &one.node]))
}

/// A gate's progress, by the example of one node.
pub fn gate_remarks(
    GateProgress { name, key, held, stuck, nodes, since, in_common, example }: &GateProgress,
    now: Time,
) -> Vec<Remark> {
    let since = since.map(|since| format!(", for up to {}", since.age(now))).unwrap_or_default();
    let text = format!("{} of {}{since}: {}", held.len(), count(*nodes, "node"), some_of(held, 6));
    let tone = if *stuck > 0 { Tone::Bad } else { Tone::Plain };
    let mut remarks = vec![Remark::new("held", text, tone).linked(Link::nodes(format!("Nodes held by {name}"), held))];
    if *stuck < held.len() {
        remarks.push(Remark::plain("starting", format!("{} of them, as usual", held.len() - stuck)));
    }
    let text = format!("on {}, {}", example.node, diagnosis_sentence(example, now));
    remarks.push(Remark::plain("cause", text).linked(Link::Node(example.node.clone())));
    remarks
        .extend(Remark::block("in common", in_common.iter().map(|shared| (correlation(shared, "held"), Tone::Plain))));
    remarks.push(Remark::plain("taint", key.as_str()));
    remarks
}
