//! Findings about nodes that are unhealthy, leaving or yet to come, and about pods that wait for one.

use super::{Words, nodes::correlation};
use crate::{
    analysis::{
        agents::AgentState,
        findings::{
            health::{Network, Stage, Unhealthy},
            leaving::{HeldUpBy, Holdup, Leaving},
            node_claims::StalledClaims,
            not_starting::NotStarting,
            waiting::Pending,
        },
    },
    model::{ClaimCondition, Status, Str, Time, count, some_of},
    report::{
        Link, Remark, Tone, agents,
        kubectl::{self, kubectl},
        why,
    },
};

/// "Reason: message", or as much as there is.
pub fn said(reason: &str, message: &str) -> String {
    Vec::from_iter([reason, message].into_iter().filter(|text| !text.is_empty())).join(": ")
}

pub fn unhealthy(facts: &Unhealthy, nodes: usize, now: Time) -> Words {
    let Unhealthy { node, condition, status, stage, taint, network, in_common, .. } = facts;
    let reading = format!("{condition} is {}", status.as_ref().map_or("absent", Status::as_str));
    let said = Some(said(&facts.reason, &facts.message)).filter(|said| !said.is_empty());
    let said = said.map(|said| format!(" ({said})")).unwrap_or_default();
    let everywhere = if facts.is_every_node && nodes > 1 { " on every node" } else { "" };
    let mut words = Words::new(match (stage, taint) {
        (Stage::TaintLags, Some(taint)) => format!("{reading}, yet {} is still on", taint.key),
        (Stage::Joining, _) => format!("still starting: {reading}{said}"),
        (Stage::Leaving, _) => format!("on its way out: {reading}{said}"),
        _ => format!("{reading}{everywhere}{said}"),
    });
    if let Some(first) = in_common.first() {
        words.message += &format!("; {}", correlation(first, "affected"));
    }
    words = match (stage, taint, status) {
        (Stage::TaintLags, ..) => {
            words.detail("cause", "kube-controller-manager lifts that taint, and may not be running")
        }
        (.., Some(Status::Unknown)) if condition == "Ready" => {
            words.detail("cause", "the kubelet has stopped reporting: the machine is down, cut off or overloaded")
        }
        (_, Some(taint), _) => {
            words.detail("taint", format!("{taint} follows the condition, so lifting it by hand does not last"))
        }
        _ if condition == "Ready" => words,
        _ => words.details([Remark::new("effect", "no taint or rule keeps new pods off such a node", Tone::Warning)]),
    };
    let mut fix = match taint {
        None if condition != "Ready" => kubectl(["cordon", node]),
        _ => kubectl(["describe", "node", node]),
    };
    match network {
        Some(Network::NoAgent) => {
            words = words.detail("network", "no DaemonSet is a network plugin that nodegate knows; is a CNI installed?")
        }
        Some(Network::Agent(agent)) => {
            let is_ready = matches!(agent, AgentState::Ready { .. });
            let duty = if is_ready && condition != "Ready" {
                "; the CNI, or a cloud's route controller, should have cleared this"
            } else {
                ""
            };
            let remark = Remark::new(
                "network",
                agents::agent_sentence(agent, now) + duty,
                if is_ready { Tone::Plain } else { Tone::Bad },
            );
            words.details.push(remark.linked(agent.pod().cloned().map(Link::Pod)));
            fix = agents::agent_command(agent).unwrap_or(fix);
        }
        None => {}
    }
    words.fix(fix)
}

fn holdup(Holdup { pod, by, .. }: &Holdup) -> String {
    match by {
        HeldUpBy::Annotation { annotation } => format!("{pod} holds it up with {annotation}"),
        HeldUpBy::Budget { budget } => format!("{pod} holds it up: its budget {} allows no disruption", budget.name),
        HeldUpBy::Terminating { finalizers } if finalizers.is_empty() => {
            format!("{pod} holds it up: it is past its grace period")
        }
        HeldUpBy::Terminating { finalizers } => {
            format!("{pod} holds it up with the finalizer {}", some_of(finalizers, 3))
        }
    }
}

pub fn leaving(
    Leaving { taint, owner, holdups, pods_left, kept_off, advice, is_back }: &Leaving,
    nodes: &[Str],
) -> Words {
    let what = if nodes.len() == 1 { "the node" } else { "these nodes" };
    let who = match (owner, taint) {
        (Some(owner), _) => format!("{owner} is removing {what}"),
        (None, Some(taint)) => format!("{} keeps {what} out of use", taint.key),
        (None, None) => format!("the deletion of {what} has not finished"),
    };
    let why = match (holdups.first(), pods_left) {
        (Some(first), _) => holdup(first),
        (None, Some(0)) => "no pod is left to hold it up".into(),
        (None, Some(pods)) => format!("{} still to go", count(*pods, "pod")),
        (None, None) => "its pods were not read".into(),
    };
    let why = if *is_back { "it is Ready again".into() } else { why };
    let others = holdups
        .iter()
        .skip(1)
        .take(5)
        .map(|other| Remark::plain("also", holdup(other)).linked(Link::Pod(other.pod.clone())));
    let mut words = Words::new(format!("{who}; {why}"))
        .details(others)
        .details(taint.iter().map(|taint| Remark::plain("taint", taint.to_string())));
    if !kept_off.is_empty() {
        let sets = some_of(kept_off.iter().map(|set| format!("ds/{}", set.name)), 6);
        words = words.detail("keeps off", format!("{sets}, with no pod there while the taint is on"));
    }
    let words = words.details(advice.iter().map(|advice| Remark::plain("note", advice)));
    words.fix(match holdups.first() {
        Some(Holdup { pod, by: HeldUpBy::Annotation { annotation }, .. }) => {
            let command = kubectl(["-n", &pod.namespace, "annotate", "pod", &pod.name, &format!("{annotation}-")]);
            format!("# only if the pod may be interrupted:\n{command}")
        }
        Some(Holdup { by: HeldUpBy::Budget { budget }, .. }) => {
            kubectl(["-n", &budget.namespace, "describe", "pdb", &budget.name])
        }
        Some(Holdup { pod, .. }) => kubectl::describe_pod(pod),
        None => kubectl(["describe", "node", nodes.first().map_or("", Str::as_str)]),
    })
}

pub fn node_claims(StalledClaims { claims, pool, condition, has_node }: &StalledClaims) -> Words {
    let pool = pool.as_ref().map(|pool| format!(" of the pool {pool}")).unwrap_or_default();
    let fate = if *has_node { "has a node that is not initialised" } else { "has not become a node" };
    let why = condition.as_ref().map(|ClaimCondition { kind, status, reason, message }| {
        format!(": {kind} is {status} ({})", said(reason, message))
    });
    let mut words = Words::new(format!("a NodeClaim{pool} {fate}{}", why.unwrap_or_default()));
    words = words.detail("claims", format!("{}: {}", claims.len(), some_of(claims, 6)));
    if condition.as_ref().is_some_and(|condition| condition.kind == "Registered") {
        let cause = "the machine started, and no kubelet has registered: check its console, and its role's access to the cluster";
        words = words
            .detail("cause", cause)
            .detail("note", "Karpenter deletes the claim after 15 minutes, and tries again");
    }
    words.fix(kubectl(["describe", "nodeclaim", claims.first().map_or("", Str::as_str)]))
}

pub fn pending(Pending { workload, pod, cause, scheduler_message, other_workloads }: &Pending) -> Words {
    let mut words =
        Words::new(format!("{workload} in {} is Pending: {}", workload.key.namespace, why::cause_line(cause)));
    words =
        words.details(cause.smallest_change.iter().map(|change| Remark::plain("needs", why::smallest_change(change))));
    words = words.details(why::scheduler_remarks(cause, scheduler_message.as_ref()));
    if *other_workloads > 0 {
        words = words
            .detail("also", format!("{} waiting, for causes of their own", count(*other_workloads, "more workload")));
    }
    words.fix(why::next_step(workload, pod, cause))
}

pub fn not_starting(NotStarting { pod, waiting }: &NotStarting, pods: usize) -> Words {
    let others = if pods > 1 { format!(", like {}", count(pods - 1, "other pod")) } else { String::new() };
    Words::new(format!("{pod} has a node, and is still in {waiting}{others}"))
        .detail("cause", "usually a network, a volume or a Secret that the kubelet cannot set up; its Events say which")
        .fix(kubectl::describe_pod(pod))
}
