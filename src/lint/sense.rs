//! What is wrong with a rule whose fields all have the right form.

use super::{
    Problem, Refuser,
    hints::{nearest, quoted, slug},
    overlap::contradiction,
};
use crate::model::{
    BECOMES, BOOTSTRAP_FROM, EXEMPT, Effect, HOLD_AFTER, Limit, MAX_HELD, Mode, Need, Policy, READINESS_PREFIX,
    RELEASE_AFTER, REPLACES, REPLACES_UID, REPORTER, Rule, STALE_AFTER, Status, Str, Taint, is_label_key,
    is_label_value, is_subdomain, label_defect,
};

/// The annotations that people set on a rule, and what each does.
pub const ANNOTATIONS: [(&str, &str); 8] = [
    (MAX_HELD, "hold at most this many nodes: 10 or 20%"),
    (HOLD_AFTER, "hold a node only once it has failed this long"),
    (RELEASE_AFTER, "release a node only once it has passed this long"),
    (STALE_AFTER, "a heartbeat older than this counts as Unknown"),
    (EXEMPT, "nodes released until a time"),
    (REPORTER, "the DaemonSet that reports the conditions"),
    (BOOTSTRAP_FROM, "earlier rules whose finished bootstraps count"),
    (REPLACES, "the rule that this one takes over from"),
];

/// Conditions of the kubelet and node-problem-detector, and what a healthy node reports.
const HEALTHY: [(&str, Status); 7] = [
    ("Ready", Status::True),
    ("MemoryPressure", Status::False),
    ("DiskPressure", Status::False),
    ("PIDPressure", Status::False),
    ("NetworkUnavailable", Status::False),
    ("KernelDeadlock", Status::False),
    ("ReadonlyFilesystem", Status::False),
];

/// What a healthy node reports, for the conditions where that is well known.
pub fn healthy_status(kind: &str) -> Option<Status> {
    HEALTHY.into_iter().find(|(known, _)| *known == kind).map(|(_, status)| status)
}

const ANNOTATION_BYTES: usize = 256 << 10;
const LABEL_SYNTAX: &str = "use at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
const KEY_SYNTAX: &str = "write a name of at most 63 letters, digits, '-', '_' and '.', after an optional domain/";

/// Each problem names its field, but has no place.
pub fn check(rule: &Rule) -> Vec<Problem> {
    let mut problems = Vec::new();
    for part in [metadata, brakes, conditions, taint, selector] {
        part(rule, &mut problems);
    }
    problems
}

fn invalid(field: impl Into<String>, message: String, mend: impl Into<String>) -> Problem {
    Problem::error("invalid-value", message).field(field).mend(mend).refused_by(Refuser::ApiServer)
}

fn metadata(rule: &Rule, problems: &mut Vec<Problem>) {
    let name = &rule.name;
    if name.is_empty() {
        let problem = invalid("metadata.name", "the rule has no name".into(), "add `name: my-rule` under metadata");
        problems.push(Problem { kind: "missing-field", ..problem });
    } else if !is_subdomain(name) {
        let message = format!("{} cannot be a name, which takes lower-case letters, digits, '-' and '.'", quoted(name));
        problems.push(invalid("metadata.name", message, format!("write {}", slug(name).to_lowercase())));
    }
    for (key, value) in rule.labels.iter() {
        if let Some(defect) = label_defect(key, [value]) {
            problems.push(invalid(format!("metadata.labels[{key}]"), defect, label_mend(key)));
        }
    }
    for key in rule.annotations.keys().filter(|key| !is_label_key(&key.to_lowercase())) {
        let message = format!("{} is not a valid annotation key", quoted(key));
        problems.push(invalid(format!("metadata.annotations[{key}]"), message, KEY_SYNTAX));
    }
    if rule.annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > ANNOTATION_BYTES {
        problems.push(invalid("metadata.annotations", "the annotations are over 256 KiB".into(), "shorten them"));
    }
}

fn label_mend(key: &str) -> &'static str {
    if is_label_key(key) { LABEL_SYNTAX } else { KEY_SYNTAX }
}

fn known() -> impl Iterator<Item = &'static str> {
    ANNOTATIONS.iter().map(|(key, _)| *key).chain([REPLACES_UID, BECOMES])
}

/// The annotations that look like ours and are not, each with the name after `nodegate/` that it resembles.
pub fn unknown_annotations(rule: &Rule) -> impl Iterator<Item = (&Str, Option<&'static str>)> {
    let keys = rule.annotations.keys().filter(|key| key.starts_with("nodegate") && !known().any(|own| **key == own));
    keys.map(|key| {
        let name = key.rsplit('/').next().unwrap_or_default();
        let meant = nearest(name, known().filter_map(|own| own.strip_prefix("nodegate/")));
        (key, meant)
    })
}

fn brakes(rule: &Rule, problems: &mut Vec<Problem>) {
    let field = |key: &str| format!("metadata.annotations[{key}]");
    for (key, cause) in &rule.brakes.malformed {
        let problem = Problem::error("malformed-brake", format!("{key}: {cause}"));
        problems.push(problem.mend("mend or remove it: until then the rule adds no taint").field(field(key)));
    }
    if matches!(rule.brakes.max_held, Some(Limit::Nodes(0) | Limit::Percent(0))) {
        let problem = Problem::warning("never-holds", format!("with {MAX_HELD} at zero, the rule taints no node"));
        problems.push(problem.mend("raise it, or use `dryRun: true`").field(field(MAX_HELD)));
    }
    for (key, meant) in unknown_annotations(rule) {
        let mend = meant.map_or("remove it".into(), |meant| format!("write nodegate/{meant}"));
        let problem = Problem::warning("unknown-annotation", format!("{} has no effect", quoted(key)));
        problems.push(problem.mend(mend).field(field(key)));
    }
    for key in rule.labels.keys().filter(|key| known().any(|own| **key == own)) {
        let problem = Problem::warning("unknown-annotation", format!("{key} has no effect as a label"));
        problems.push(problem.mend("move it to annotations").field(format!("metadata.labels[{key}]")));
    }
}

fn conditions(rule: &Rule, problems: &mut Vec<Problem>) {
    let bootstrap = rule.spec.enforcement_mode == Mode::BootstrapOnly;
    let not_in_bootstrap = |what: &str, field: String| {
        let problem = Problem::error("bootstrap-conflict", format!("the webhook refuses {what} with bootstrap-only"));
        problem.mend("remove it, or write `enforcementMode: continuous`").field(field).refused_by(Refuser::Webhook)
    };
    if bootstrap && rule.spec.condition_policy == Some(Policy::AnyOf) {
        problems.push(not_in_bootstrap("anyOf", "spec.conditionPolicy".into()));
    }
    for (index, Need { kind, required_status, default_status }) in rule.spec.conditions.iter().enumerate() {
        let field = |name: &str| format!("spec.conditions[{index}].{name}");
        if bootstrap && default_status.is_some() {
            problems.push(not_in_bootstrap("defaultStatus", field("defaultStatus")));
        }
        let suspect = |message: String, mend: String, name: &str| {
            Problem::warning("suspect-condition", message).mend(mend).field(field(name))
        };
        match HEALTHY.iter().find(|(known, _)| known.eq_ignore_ascii_case(kind)) {
            Some((known, _)) if *kind != *known => {
                problems.push(suspect(format!("nodes report {known}, not {kind}"), format!("write {known}"), "type"));
            }
            Some((_, healthy)) if healthy != required_status => {
                let message = format!("a healthy node reports {kind}={healthy}, so this holds the healthy nodes");
                problems.push(suspect(message, format!("write \"{healthy}\""), "requiredStatus"));
            }
            None if kind.contains(|c: char| !c.is_ascii_graphic() || "=\"'$<>{}".contains(c)) => {
                let message = format!("no reporter is likely to write a condition called {}", quoted(kind));
                problems.push(suspect(message, "copy the type from `kubectl describe node`".into(), "type"));
            }
            None if *required_status == Status::Unknown => {
                let message = format!("a node passes only while {} is Unknown", quoted(kind));
                problems.push(suspect(message, r#"write "True" or "False""#.into(), "requiredStatus"));
            }
            _ => {}
        }
    }
}

fn taint(rule: &Rule, problems: &mut Vec<Problem>) {
    let Taint { key, value, effect, .. } = &rule.spec.taint;
    let (name, fault) = match key.strip_prefix(READINESS_PREFIX) {
        None => (key.rsplit('/').next().unwrap_or_default(), Some("must start with readiness.k8s.io/")),
        Some(name) if name.contains('/') => (name, Some("may have only one /")),
        Some(name) if name.is_empty() || !is_label_value(name) => {
            (name, Some("must end in a name of at most 63 letters, digits, '-', '_' and '.'"))
        }
        Some(name) => (name, None),
    };
    if let Some(fault) = fault {
        let mend = format!("write {READINESS_PREFIX}{}", slug(name));
        problems
            .push(Problem { kind: "taint-key", ..invalid("spec.taint.key", format!("the taint key {fault}"), mend) });
    }
    if !is_label_value(value) {
        let message = format!("no node can carry the taint value {}, so the rule would hold nothing", quoted(value));
        let problem = Problem::error("taint-value", message).mend(format!("write {}", slug(value)));
        problems.push(problem.field("spec.taint.value"));
    }
    let unbraked = rule.spec.enforcement_mode == Mode::Continuous && !rule.annotations.contains(MAX_HELD);
    if *effect == Effect::NoExecute && unbraked {
        let message = "with NoExecute and continuous, one faulty reporter can evict the pods of every selected node";
        let mend = format!("add the annotation `{MAX_HELD}: \"10%\"`, or write NoSchedule");
        problems.push(Problem::warning("no-execute", message).mend(mend).field("spec.taint.effect"));
    }
}

fn selector(rule: &Rule, problems: &mut Vec<Problem>) {
    const FIELD: &str = "spec.nodeSelector";
    let selector = &rule.spec.node_selector;
    let malformed = |defect: String, field: String, mend: String| {
        let problem = Problem::error("malformed-selector", format!("{defect}, so the rule would select no node"));
        problem.mend(mend).field(field).refused_by(Refuser::Webhook)
    };
    for (key, value) in &selector.match_labels {
        if let Some(defect) = label_defect(key, [value]) {
            problems.push(malformed(defect, format!("{FIELD}.matchLabels[{key}]"), label_mend(key).into()));
        }
    }
    for (index, need) in selector.match_expressions.iter().enumerate() {
        let Some(defect) = need.defect() else { continue };
        let (name, mend) = match (&*need.operator, need.values.is_empty()) {
            ("In" | "NotIn", true) => ("operator", "add values, or write Exists or DoesNotExist".into()),
            ("Exists" | "DoesNotExist", false) => ("values", "remove the values, or write In or NotIn".into()),
            (other, _) if need.admits(None).is_none() => {
                ("operator", format!("write {}", nearest(other, OPERATORS).unwrap_or("one of those")))
            }
            _ => (if is_label_key(&need.key) { "values" } else { "key" }, label_mend(&need.key).into()),
        };
        problems.push(malformed(defect, format!("{FIELD}.matchExpressions[{index}].{name}"), mend));
    }
    if selector.is_empty() {
        let message = "an empty nodeSelector selects every node, the control plane too, and the webhook refuses it";
        let problem = Problem::warning("empty-selector", message).field(FIELD).refused_by(Refuser::Webhook);
        problems.push(problem.mend("name the nodes, such as `matchLabels: {kubernetes.io/os: linux}`"));
    } else if let (None, Some(key)) = (selector.defect(), contradiction(&[selector])) {
        let problem = Problem::error("impossible-selector", format!("no node can pass every test of the label {key}"));
        problems.push(problem.mend("all tests must pass at once; for one of several values, use one In").field(FIELD));
    }
}

pub const OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];
