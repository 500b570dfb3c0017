//! Commands to suggest. Every word from a cluster is quoted, so that a fix is safe to paste.

use serde_json::json;

use super::{FindingReport, Remark, Tone};
use crate::{
    analysis::{Remedy, ReporterSummary},
    model::{Key, Str, Taint, Toleration, count, printable},
};

/// Beyond this a command is too long to read before running it.
const MOST_NAMES: usize = 50;

/// The flags that take a command to the cluster on screen. There are none where that is the shell's own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Destination(pub Vec<String>);

impl Destination {
    /// Puts the flags into each command of a fix.
    pub fn address(&self, fix: &mut String) {
        if self.0.is_empty() {
            return;
        }
        let flags = quoted(self.0.iter().map(String::as_str));
        let lines = fix.lines().map(|line| match line.split_once(' ') {
            Some((program @ ("kubectl" | "nodegate"), rest)) => format!("{program} {flags} {rest}"),
            _ => line.to_owned(),
        });
        *fix = lines.collect::<Vec<_>>().join("\n");
    }

    pub fn address_remarks(&self, remarks: &mut [Remark]) {
        for remark in remarks.iter_mut().filter(|remark| remark.tone == Tone::Code) {
            self.address(&mut remark.text);
        }
    }

    pub fn address_finding(&self, mut finding: FindingReport) -> FindingReport {
        if let Some(fix) = &mut finding.fix {
            self.address(fix);
        }
        finding
    }
}

pub fn quoted<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    // Quoting fails only on a NUL, which `printable` spells out.
    let quoted = words.into_iter().map(|word| shlex::try_quote(&printable(word)).unwrap_or_default().into_owned());
    quoted.collect::<Vec<_>>().join(" ")
}

pub fn kubectl<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    format!("kubectl {}", quoted(words))
}

fn on_many<'a>(
    before: &[&'a str],
    names: impl ExactSizeIterator<Item = &'a Str>,
    after: &[&'a str],
    noun: &str,
) -> String {
    let more = names.len().saturating_sub(MOST_NAMES);
    let names = names.take(MOST_NAMES).map(Str::as_str);
    let command = kubectl(before.iter().copied().chain(names).chain(after.iter().copied()));
    if more == 0 { command } else { format!("{command}\n# and likewise for {}", count(more, noun)) }
}

pub fn untaint(nodes: &[Str], taint: &Taint) -> String {
    on_many(&["taint", "nodes"], nodes.iter(), &[&format!("{}:{}-", taint.key, taint.effect)], "other node")
}

pub fn tolerate(reporter: &ReporterSummary, taints: &[Taint]) -> String {
    let mut keys: Vec<_> = taints.iter().map(|taint| taint.key.clone()).collect();
    keys.sort();
    keys.dedup();
    let any_value = |key| Toleration { key, operator: "Exists".into(), ..Default::default() };
    remedy(&Remedy::Tolerate {
        daemon_set: reporter.daemon_set.clone(),
        tolerations: keys.into_iter().map(any_value).collect(),
        has_tolerations: reporter.has_tolerations,
    })
}

pub fn remedy(remedy: &Remedy) -> String {
    match remedy {
        Remedy::Lift { key, nodes } => on_many(&["taint", "nodes"], nodes.iter(), &[&format!("{key}-")], "other node"),
        Remedy::Restart { pods } => {
            let namespace = pods.first().map_or("", |pod| &pod.namespace);
            on_many(&["-n", namespace, "delete", "pod"], pods.iter().map(|pod| &pod.name), &[], "other pod")
        }
        // A merge patch would replace the tolerations that it has, so this appends.
        Remedy::Tolerate { daemon_set: Key { namespace, name }, tolerations, has_tolerations } => {
            let path = "/spec/template/spec/tolerations";
            let patch = if *has_tolerations {
                tolerations
                    .iter()
                    .map(|value| json!({"op": "add", "path": format!("{path}/-"), "value": value}))
                    .collect()
            } else {
                json!([{"op": "add", "path": path, "value": tolerations}])
            };
            kubectl(["-n", namespace, "patch", "daemonset", name, "--type", "json", "-p", &patch.to_string()])
        }
    }
}

pub fn logs(pod: &Key) -> String {
    kubectl(["-n", &pod.namespace, "logs", &pod.name, "--all-containers"])
}

pub fn describe_pod(pod: &Key) -> String {
    kubectl(["-n", &pod.namespace, "describe", "pod", &pod.name])
}

pub fn on_daemon_set(verb: &str, set: &Key) -> String {
    kubectl(["-n", &set.namespace, verb, "daemonset", &set.name])
}

/// How to get a controller running, given where one last ran in the cluster.
pub fn start_controller(namespace: Option<&Str>) -> String {
    namespace.map_or("nodegate --controller".into(), |namespace| kubectl(["-n", namespace, "get", "pods"]))
}

pub fn pods_on(node: &str) -> String {
    kubectl(["get", "pods", "-A", "--field-selector", &format!("spec.nodeName={node}")])
}
