//! What keeps a pod Pending, in a sentence, and the least that would place it.

use std::sync::Arc;

use serde_json::json;

use crate::{
    analysis::{
        Blocker, VolumeObstacle,
        why::{Confinement, PendingCause, PendingWorkload, Reason, SmallestChange, Step, pending_workloads},
    },
    model::{Cluster, Key, Pod, Str, Time, Workload, count, printable, some_of},
    report::{
        Remark, Tone, agents,
        kubectl::{self, kubectl},
    },
};

/// A [`PendingWorkload`] with its cause in words.
#[derive(Clone, Debug)]
pub struct PendingReport {
    pub workload: Workload,
    /// The first is the one that `cause` is about.
    pub pods: Vec<Arc<Pod>>,
    pub total: usize,
    pub since: Option<Time>,
    pub by_readiness: bool,
    pub cause: String,
}

pub fn pending_reports(cluster: &Cluster, now: Time) -> Vec<PendingReport> {
    let report = |pending: PendingWorkload| PendingReport {
        since: pending.since(now),
        by_readiness: pending.is_by_readiness(),
        cause: cause_line(&pending.groups[0].cause),
        pods: pending.groups.into_iter().flat_map(|group| group.pods).collect(),
        workload: pending.workload,
        total: pending.total,
    };
    pending_workloads(cluster, now).into_iter().map(report).collect()
}

/// "its volume is in us-east-1c; of 5 nodes there, 3 are held by cilium and 1 is not ready".
pub fn cause_line(cause: &PendingCause) -> String {
    let fitting = count(cause.fitting(), "node");
    if let Some(blocker) = &cause.blocker {
        return blocked(blocker);
    } else if cause.nodes_unread {
        return "the cause is unknown: the nodes were not read".into();
    } else if cause.eligible == 0 {
        return format!("no node matches {}", constraints(cause).unwrap_or("it: there are none".into()));
    } else if cause.fitting() > 0 && cause.unmodelled.is_empty() {
        return format!("it fits {fitting}, and has not been placed");
    } else if cause.fitting() > 0 {
        return format!("the cause is unknown: it depends on {}", some_of(&cause.unmodelled, 9));
    }
    let confined = Vec::from_iter(cause.confinements.iter().map(confinement)).join(", and ");
    if let [(reason, nodes)] = &cause.reasons[..] {
        let subject = match (confined.is_empty(), nodes) {
            (true, 1) => "its only node".into(),
            (true, _) => format!("all {nodes} of its nodes"),
            (false, 1) => format!("{confined}; the only node there"),
            (false, _) => format!("{confined}; all {nodes} nodes there"),
        };
        return format!("{subject} {}", predicate(reason, *nodes));
    }
    let nodes = count(cause.reasons.iter().map(|(_, nodes)| nodes).sum(), "node");
    let mut phrases: Vec<_> = cause.reasons.iter().take(4).map(|(reason, nodes)| phrase(reason, *nodes)).collect();
    if let rest @ 1.. = cause.reasons.iter().skip(4).map(|(_, nodes)| nodes).sum() {
        phrases.push(format!("{rest} have other reasons"));
    }
    let last = phrases.pop().unwrap_or_default();
    let phrases = if phrases.is_empty() { last } else { format!("{} and {last}", phrases.join(", ")) };
    if confined.is_empty() {
        format!("of its {nodes}, {phrases}")
    } else {
        format!("{confined}; of {nodes} there, {phrases}")
    }
}

fn blocked(blocker: &Blocker) -> String {
    match blocker {
        Blocker::SchedulingGates { gates } => {
            format!("it has scheduling gates, so the scheduler has not looked at it: {}", some_of(gates, 4))
        }
        Blocker::ClaimMissing { claim } => format!("its PersistentVolumeClaim {claim} does not exist"),
        Blocker::ClaimDeleting { claim } => format!("its PersistentVolumeClaim {claim} is being deleted"),
        Blocker::ClaimUnbound { claim, class } if class.is_empty() => {
            format!("its PersistentVolumeClaim {claim} is unbound, and has no StorageClass")
        }
        Blocker::ClaimUnbound { claim, class } => {
            format!("its PersistentVolumeClaim {claim} is unbound: the StorageClass {class} has provided no volume")
        }
        Blocker::VolumeMissing { claim } => format!("the volume of its PersistentVolumeClaim {claim} is gone"),
        Blocker::ClaimInUse { claim, by } => {
            format!("its PersistentVolumeClaim {claim} is ReadWriteOncePod, and {} has it", by.name)
        }
        Blocker::ResourceClaimMissing { claim: Some(claim) } => format!("its ResourceClaim {claim} does not exist"),
        Blocker::ResourceClaimMissing { claim: None } => "its ResourceClaim has not been made from its template".into(),
        Blocker::DeviceClassMissing { class } => format!("the DeviceClass {class} does not exist"),
    }
}

fn confinement(confinement: &Confinement) -> String {
    match confinement {
        Confinement::Volume { places } => format!("its volume is in {}", some_of(places, 3)),
        Confinement::Storage => "its claim can get a volume on only some nodes".into(),
        Confinement::Spread { places, .. } => format!("its topology spread allows only {}", some_of(places, 3)),
    }
}

pub(super) fn phrase(reason: &Reason, nodes: usize) -> String {
    format!("{nodes} {}", predicate(reason, nodes))
}

fn predicate(reason: &Reason, nodes: usize) -> String {
    let (is, has, s) = if nodes == 1 { ("is", "has", "s") } else { ("are", "have", "") };
    match reason {
        Reason::Fits => format!("fit{s}"),
        Reason::Held { gates } if gates.len() > 2 => {
            format!("{is} held by {} (and {} more gates)", gates[0], gates.len() - 1)
        }
        Reason::Held { gates } => format!("{is} held by {}", gates.join(" + ")),
        Reason::NotReady => format!("{is} not ready"),
        Reason::Leaving => format!("{is} leaving"),
        Reason::Cordoned => format!("{is} cordoned"),
        Reason::Tainted { taints } => {
            format!("{is} tainted {}", Vec::from_iter(taints.iter().map(ToString::to_string)).join(" + "))
        }
        Reason::Short { resource } if *resource == "pods" => format!("{is} at the limit of pods"),
        Reason::Short { resource } => format!("{is} short of {resource}"),
        Reason::HostPort => format!("{has} its host port taken"),
        Reason::Volume { obstacle: VolumeObstacle::Elsewhere } => "cannot mount its volume".into(),
        Reason::Volume { obstacle: VolumeObstacle::NoneToBind } => format!("{has} no volume for its claim"),
        Reason::Volume { obstacle: VolumeObstacle::AttachLimit } => {
            format!("{is} at the limit of attached volumes")
        }
        Reason::DevicesElsewhere => "cannot reach its devices".into(),
        Reason::Spread => format!("{is} ruled out by its topology spread"),
        Reason::PodAffinity => format!("fail{s} its pod affinity"),
        Reason::PodAntiAffinity => format!("{is} ruled out by pod anti-affinity"),
    }
}

/// What it selects nodes by, if anything.
pub(super) fn constraints(
    PendingCause { constraints: [selector, affinity, name], .. }: &PendingCause,
) -> Option<String> {
    let name = name.as_ref().map(|name| format!("the name {name}"));
    let parts: Vec<_> = agents::selection(&[selector.clone(), affinity.clone()]).into_iter().chain(name).collect();
    (!parts.is_empty()).then(|| parts.join(" and "))
}

/// "on node-a: uncordon it".
pub fn smallest_change(SmallestChange { node, steps }: &SmallestChange) -> String {
    let steps = steps.iter().map(|step| match step {
        Step::Release { gates } => format!("have {} release it", some_of(gates, 4)),
        Step::MakeReady => "get it ready".into(),
        Step::Uncordon => "uncordon it".into(),
        Step::Tolerate { taints } => format!("tolerate {}", some_of(taints, usize::MAX)),
        Step::MakeRoom { resource, offered: false, .. } => format!("have it offer {resource}"),
        Step::MakeRoom { resource, .. } if resource == "pods" => "take a pod off it".into(),
        Step::MakeRoom { resource, asked, free, .. } => {
            let amount = |amount: f64| match resource.as_str() {
                "memory" | "ephemeral-storage" => format!("{}Mi", (amount / f64::from(1 << 20)).floor()),
                _ => amount.to_string(),
            };
            format!(
                "free some {resource}, or ask for less: it asks for {} and {} is left",
                amount(*asked),
                amount(*free)
            )
        }
        Step::FreePort => "free its host port".into(),
        Step::ProvideVolume { obstacle: VolumeObstacle::AttachLimit } => "detach a volume".into(),
        Step::ProvideVolume { .. } => "provide a volume for its claim".into(),
        Step::RelaxSpread => "raise maxSkew, or use whenUnsatisfiable: ScheduleAnyway".into(),
        Step::RelaxAffinity => "make its pod affinity a preference".into(),
    });
    format!("to run on {node}: {}", steps.collect::<Vec<_>>().join(", and "))
}

/// The scheduler's own words, and whether they go against ours.
pub fn scheduler_remarks(cause: &PendingCause, message: Option<&Str>) -> Vec<Remark> {
    let Some(message) = message else { return vec![] };
    let mut remarks = vec![Remark::new("scheduler", message.as_str(), Tone::Quiet)];
    if cause.fitting() > 0 && cause.unmodelled.is_empty() {
        let text = "the scheduler refused a pod that nodegate finds to fit: the cluster has changed since, or the scheduler has a filter of its own";
        remarks.push(Remark::new("", text, Tone::Warning));
    }
    remarks
}

pub fn next_step(workload: &Workload, pod: &Key, cause: &PendingCause) -> String {
    let is_patchable = matches!(&*workload.kind, "Deployment" | "StatefulSet" | "DaemonSet");
    match (&cause.blocker, cause.smallest_change.as_ref().map(|change| (&change.node, &change.steps[..]))) {
        (
            Some(
                Blocker::ClaimUnbound { claim, .. }
                | Blocker::ClaimDeleting { claim }
                | Blocker::VolumeMissing { claim },
            ),
            _,
        ) => kubectl(["-n", &pod.namespace, "describe", "pvc", claim]),
        (None, _) if cause.eligible == 0 && !cause.nodes_unread => kubectl(["get", "nodes", "--show-labels"]),
        (_, Some((node, [Step::Uncordon]))) => kubectl(["uncordon", node]),
        (_, Some((_, [Step::Tolerate { taints }]))) if is_patchable => {
            let lines = taints.iter().map(|taint| format!("- {{key: {}, operator: Exists}}", json!(taint.key)));
            let edit = kubectl(["-n", &pod.namespace, "edit", &workload.to_string()]);
            format!(
                "{edit}\n# if it belongs on that node, add to its tolerations:\n{}",
                lines.map(|line| format!("# {}", printable(&line))).collect::<Vec<_>>().join("\n")
            )
        }
        _ => kubectl::describe_pod(pod),
    }
}
