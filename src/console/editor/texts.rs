//! The texts that the editor starts from.

use crate::{
    lint::{healthy_status, slug, written},
    model::{
        Effect, Mode, Node, POOL_LABELS, READINESS_PREFIX, RULE_API_VERSION, RULE_KIND, Requirement, Rule, Selector,
        Status, stamp,
    },
};

/// Names and texts.
pub const TEMPLATES: [(&str, &str); 4] = [
    ("CNI", include_str!("templates/cni.yaml")),
    ("GPU driver", include_str!("templates/gpu-driver.yaml")),
    ("security agent", include_str!("templates/security-agent.yaml")),
    ("problem detector", include_str!("templates/problem-detector.yaml")),
];

/// The rule as a person would write it, quoted wherever kubectl needs it.
pub fn text_of_rule(rule: &Rule) -> String {
    let spec = &rule.spec;
    let mut lines = vec![format!("apiVersion: {RULE_API_VERSION}"), format!("kind: {RULE_KIND}"), "metadata:".into()];
    let entry = |indent: &str, key: &str, value: &str| format!("{indent}{}: {}", written(key), written(value));
    lines.push(entry("  ", "name", &rule.name));
    for (name, entries) in [("labels", &rule.labels), ("annotations", &rule.annotations)] {
        lines.extend((!entries.is_empty()).then(|| format!("  {name}:")));
        lines.extend(entries.iter().map(|(key, value)| entry("    ", key, value)));
    }
    lines.extend(["spec:".into(), "  conditions:".into()]);
    for need in &spec.conditions {
        lines.push(entry("    - ", "type", &need.kind));
        lines.push(entry("      ", "requiredStatus", need.required_status.as_str()));
        lines.extend(need.default_status.iter().map(|status| entry("      ", "defaultStatus", status.as_str())));
    }
    lines.extend(spec.condition_policy.map(|policy| format!("  conditionPolicy: {policy}")));
    lines.extend(["  taint:".into(), entry("    ", "key", &spec.taint.key)]);
    lines.extend((!spec.taint.value.is_empty()).then(|| entry("    ", "value", &spec.taint.value)));
    lines.push(entry("    ", "effect", spec.taint.effect.as_str()));
    lines.extend(spec.taint.time_added.map(|time| entry("    ", "timeAdded", &stamp(time))));
    lines.push(format!("  enforcementMode: {}", spec.enforcement_mode));

    let Selector { match_labels, match_expressions } = &spec.node_selector;
    lines.push(if spec.node_selector.is_empty() { "  nodeSelector: {}" } else { "  nodeSelector:" }.into());
    lines.extend((!match_labels.is_empty()).then(|| "    matchLabels:".into()));
    lines.extend(match_labels.iter().map(|(key, value)| entry("      ", key, value)));
    lines.extend((!match_expressions.is_empty()).then(|| "    matchExpressions:".into()));
    for Requirement { key, operator, values } in match_expressions {
        lines.extend([entry("      - ", "key", key), entry("        ", "operator", operator)]);
        let values: Vec<_> = values.iter().map(|value| written(value)).collect();
        lines.extend((!values.is_empty()).then(|| format!("        values: [{}]", values.join(", "))));
    }
    lines.extend(spec.dry_run.then(|| "  dryRun: true".into()));
    lines.join("\n") + "\n"
}

/// A dry run for the node's pool. With no `condition`, it takes one that is not the kubelet's, if the node has one.
pub fn text_for_node(node: &Node, condition: Option<&str>) -> String {
    let added = node.conditions.iter().map(|condition| &*condition.kind).find(|kind| healthy_status(kind).is_none());
    let kind = condition.or(added).unwrap_or("Ready");
    let names_a_fault = ["Pressure", "Unavailable", "Problem", "Error", "Unhealthy", "Frequent", "Corrupt", "NotReady"];
    let guess = if names_a_fault.iter().any(|word| kind.contains(word)) { Status::False } else { Status::True };
    let need = serde_json::json!({"type": kind, "requiredStatus": healthy_status(kind).unwrap_or(guess)});

    let mut keys = POOL_LABELS.into_iter().chain(["kubernetes.io/os", "kubernetes.io/hostname"]);
    let (key, value) =
        keys.find_map(|key| Some((key, &**node.labels.get(key)?))).unwrap_or(("kubernetes.io/os", "linux"));
    let name = kebab(kind.rsplit('/').next().unwrap_or(kind));
    let manifest = serde_json::json!({
        "metadata": {"name": name},
        "spec": {
            "conditions": [need],
            "taint": {"key": format!("{READINESS_PREFIX}{name}"), "effect": Effect::NoSchedule},
            "enforcementMode": Mode::Continuous,
            "nodeSelector": {"matchLabels": {key: value}},
            "dryRun": true,
        },
    });
    serde_json::from_value(manifest).map(|rule| text_of_rule(&rule)).unwrap_or_default()
}

/// `CSIDriverReady` becomes `csi-driver-ready`.
fn kebab(name: &str) -> String {
    let letters: Vec<_> = name.chars().collect();
    let mut words = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let is_lower = |at: usize| letters.get(at).is_some_and(char::is_ascii_lowercase);
        if letter.is_ascii_uppercase() && (is_lower(at.wrapping_sub(1)) || is_lower(at + 1)) {
            words.push('-');
        }
        words.push(letter.to_ascii_lowercase());
    }
    slug(&words)
}
