//! Conditions and their reporters, as findings and `why` both tell them.

use serde_json::json;

use super::{Remark, Tone, kubectl};
use crate::{
    analysis::{
        ConditionState, FoundBy, ReporterState, ReporterStatus, ReporterSummary, findings::unreported::Misspelling,
    },
    model::{Key, REPORTER, Time, printable, some_of},
};

/// "X is False for 5m, needs True (Reason: message)".
pub fn state(condition: &ConditionState, now: Time) -> String {
    let mut text = format!("{} is {}", condition.need.kind, condition.reading);
    if let Some(since) = condition.since {
        text += &format!(" for {}", since.age(now));
    }
    if let (true, Some(default)) = (condition.absent, &condition.need.default_status) {
        text += &format!(", which counts as {default}");
    }
    if !condition.met {
        text += &format!(", needs {}", condition.need.required_status);
        let said: Vec<&str> =
            [&*condition.reason, &condition.message].into_iter().filter(|text| !text.is_empty()).collect();
        if !said.is_empty() {
            text += &format!(" ({})", said.join(": "));
        }
    }
    text
}

pub fn meant_name(Misspelling { meant, opposite, .. }: &Misspelling) -> String {
    format!("{}{}", meant.kind, if *opposite { ", which means the opposite" } else { "" })
}

/// The entry of `conditions` to write in place of the misspelt one.
pub fn meant_entry(Misspelling { meant, .. }: &Misspelling) -> String {
    let default = meant.default_status.as_ref().map(|status| format!(", defaultStatus: {}", json!(status)));
    let (kind, required) = (json!(meant.kind), json!(meant.required_status));
    printable(&format!("- {{type: {kind}, requiredStatus: {required}{}}}", default.unwrap_or_default())).into_owned()
}

/// Where it lives, and how we know that it is the reporter.
pub fn introduce(reporter: &ReporterSummary) -> String {
    let Key { namespace, name } = &reporter.daemon_set;
    match reporter.found_by {
        FoundBy::Environment => format!("ds/{name} in {namespace}, found by CONDITION_TYPE"),
        FoundBy::Annotation => format!("ds/{name} in {namespace}, found by the {REPORTER} annotation"),
        FoundBy::Name => format!("not ds/{name} in {namespace}, but by its name the condition is about it"),
    }
}

pub fn reporter(ReporterStatus { node, state }: &ReporterStatus) -> Remark {
    let (text, tone) = match state {
        ReporterState::Kubelet => ("the kubelet".into(), Tone::Quiet),
        ReporterState::NotFound => (
            format!("not known: no DaemonSet has this CONDITION_TYPE, and no {REPORTER} annotation names one"),
            Tone::Quiet,
        ),
        ReporterState::DaemonSetsUnread => ("not known: DaemonSets were not read".into(), Tone::Quiet),
        ReporterState::HasPod { reporter, pod, phase, ready, waiting } => {
            let (state, tone) = match waiting {
                Some(reason) => (format!("in {reason}"), Tone::Bad),
                None if *ready => ("ready".to_owned(), Tone::Plain),
                None => (format!("{phase} and not ready"), Tone::Warning),
            };
            (format!("{}: its pod {} is {state}", introduce(reporter), pod.name), tone)
        }
        ReporterState::NotSelected { reporter } => {
            (format!("{}: its nodeSelector or affinity leaves {node} out", introduce(reporter)), Tone::Bad)
        }
        ReporterState::LockedOut { reporter, taints, pods_read } => {
            let (who, taints) = (introduce(reporter), some_of(taints, 3));
            let absence = if *pods_read { "has no pod" } else { "can start no pod" };
            let looks = format!("kubectl shows it {}/{} ready", reporter.ready, reporter.desired);
            (format!("{who}: it {absence} on {node}, as it does not tolerate {taints} ({looks})"), Tone::Bad)
        }
        ReporterState::NoPod { reporter } => {
            (format!("{}: it has no pod on {node}", introduce(reporter)), Tone::Warning)
        }
        ReporterState::PodsUnread { reporter } => (format!("{}; pods were not read", introduce(reporter)), Tone::Quiet),
    };
    Remark::new("reporter", text, tone)
}

/// The next step, should the reporter's condition be unmet.
pub fn reporter_fix(ReporterStatus { node, state }: &ReporterStatus) -> String {
    match state {
        ReporterState::HasPod { pod, waiting: Some(reason), .. } if *reason != "CrashLoopBackOff" => {
            kubectl::describe_pod(pod)
        }
        ReporterState::HasPod { pod, .. } => kubectl::logs(pod),
        ReporterState::LockedOut { reporter, taints, .. } => kubectl::tolerate(reporter, taints),
        ReporterState::NotSelected { reporter } | ReporterState::NoPod { reporter } => {
            kubectl::on_daemon_set("describe", &reporter.daemon_set)
        }
        _ => kubectl::pods_on(node),
    }
}
