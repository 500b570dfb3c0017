//! Commands to suggest. Every word from a cluster is quoted, so that a fix is safe to paste.

use serde_json::json;

use crate::{
    analysis::ReporterSummary,
    model::{Key, Str, Taint, count, printable},
};

/// Beyond this a command is too long to read before running it.
const MOST_NODES: usize = 50;

pub fn kubectl<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    // Quoting fails only on a NUL, which `printable` spells out.
    let quoted = words.into_iter().map(|word| shlex::try_quote(&printable(word)).unwrap_or_default().into_owned());
    quoted.fold("kubectl".to_owned(), |line, word| line + " " + &word)
}

pub fn untaint(nodes: &[Str], taint: &Taint) -> String {
    let removal = format!("{}:{}-", taint.key, taint.effect);
    let names = nodes.iter().take(MOST_NODES).map(Str::as_str);
    let command = kubectl(["taint", "nodes"].into_iter().chain(names).chain([removal.as_str()]));
    match nodes.len().saturating_sub(MOST_NODES) {
        0 => command,
        more => format!("{command}\n# and likewise for {}", count(more, "other node")),
    }
}

/// A merge patch would replace the tolerations that it has, so this appends.
pub fn tolerate(reporter: &ReporterSummary, taints: &[Taint]) -> String {
    let path = "/spec/template/spec/tolerations";
    let mut keys: Vec<_> = taints.iter().map(|taint| &taint.key).collect();
    keys.sort();
    keys.dedup();
    let tolerations = keys.into_iter().map(|key| json!({"key": key, "operator": "Exists"}));
    let patch = if reporter.has_tolerations {
        tolerations.map(|value| json!({"op": "add", "path": format!("{path}/-"), "value": value})).collect()
    } else {
        json!([{"op": "add", "path": path, "value": tolerations.collect::<Vec<_>>()}])
    };
    let Key { namespace, name } = &reporter.daemon_set;
    kubectl(["-n", namespace, "patch", "daemonset", name, "--type", "json", "-p", &patch.to_string()])
}

pub fn logs(pod: &Key) -> String {
    kubectl(["-n", &pod.namespace, "logs", &pod.name, "--all-containers"])
}

pub fn describe_pod(pod: &Key) -> String {
    kubectl(["-n", &pod.namespace, "describe", "pod", &pod.name])
}

pub fn on_daemon_set(verb: &str, reporter: &ReporterSummary) -> String {
    kubectl(["-n", &reporter.daemon_set.namespace, verb, "daemonset", &reporter.daemon_set.name])
}

/// How to get a controller running, given where one last ran in the cluster.
pub fn start_controller(namespace: Option<&Str>) -> String {
    namespace.map_or("nodegate --controller".into(), |namespace| kubectl(["-n", namespace, "get", "pods"]))
}

pub fn pods_on(node: &str) -> String {
    kubectl(["get", "pods", "-A", "--field-selector", &format!("spec.nodeName={node}")])
}
