//! What is wrong with a rule whose fields all have the right form.

use super::{Excerpt, Flaw, Problem, Refuser, SelectorFault, TaintKeyFault, hints::slug, overlap::contradiction};
use crate::model::{
    ANNOTATION_BYTES, BECOMES, BOOTSTRAP_FROM, EXEMPT, Effect, HOLD_AFTER, Limit, MAX_HELD, Mode, Policy,
    READINESS_PREFIX, RELEASE_AFTER, REPLACES, REPLACES_UID, REPORTER, RequiredCondition, Rule, STALE_AFTER, Status,
    Str, Taint, is_label_key, is_label_value, is_subdomain, label_defect, suggest,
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

/// Each problem names its field, but has no place.
pub fn check(rule: &Rule) -> Vec<Problem> {
    let mut problems = Vec::new();
    for part in [metadata, brakes, conditions, taint, selector] {
        part(rule, &mut problems);
    }
    problems
}

fn invalid(field: impl Into<String>, flaw: Flaw) -> Problem {
    Problem::error(flaw).field(field).refused_by(Refuser::ApiServer)
}

fn metadata(rule: &Rule, problems: &mut Vec<Problem>) {
    let name = &rule.name;
    if name.is_empty() {
        problems.push(invalid("metadata.name", Flaw::NoName));
    } else if !is_subdomain(name) {
        let flaw = Flaw::InvalidName { name: Excerpt::of(name), valid: slug(name).to_lowercase() };
        problems.push(invalid("metadata.name", flaw));
    }
    for (key, value) in rule.labels.iter() {
        if let Some(cause) = label_defect(key, [value]) {
            problems.push(invalid(
                format!("metadata.labels[{key}]"),
                Flaw::InvalidLabel { cause, in_key: !is_label_key(key) },
            ));
        }
    }
    for key in rule.annotations.keys().filter(|key| !is_label_key(&key.to_lowercase())) {
        let flaw = Flaw::InvalidAnnotationKey { key: Excerpt::of(key) };
        problems.push(invalid(format!("metadata.annotations[{key}]"), flaw));
    }
    if rule.annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > ANNOTATION_BYTES {
        problems.push(invalid("metadata.annotations", Flaw::AnnotationsTooLarge));
    }
}

fn known() -> impl Iterator<Item = &'static str> {
    ANNOTATIONS.iter().map(|(key, _)| *key).chain([REPLACES_UID, BECOMES])
}

/// The annotations that look like ours and are not, each with the name after `nodegate/` that it resembles.
pub fn unknown_annotations(rule: &Rule) -> impl Iterator<Item = (&Str, Option<&'static str>)> {
    let keys = rule.annotations.keys().filter(|key| key.starts_with("nodegate") && !known().any(|own| **key == own));
    keys.map(|key| {
        let name = key.rsplit('/').next().unwrap_or_default();
        let meant = suggest(name, known().filter_map(|own| own.strip_prefix("nodegate/")));
        (key, meant)
    })
}

fn brakes(rule: &Rule, problems: &mut Vec<Problem>) {
    let field = |key: &str| format!("metadata.annotations[{key}]");
    for brake in &rule.brakes.malformed {
        problems.push(Problem::error(Flaw::MalformedBrake(brake.clone())).field(field(brake.annotation)));
    }
    if matches!(rule.brakes.max_held, Some(Limit::Nodes(0) | Limit::Percent(0))) {
        problems.push(Problem::warning(Flaw::NeverHolds).field(field(MAX_HELD)));
    }
    for (key, meant) in unknown_annotations(rule) {
        problems.push(Problem::warning(Flaw::UnknownAnnotation { key: Excerpt::of(key), meant }).field(field(key)));
    }
    for key in rule.labels.keys().filter(|key| known().any(|own| **key == own)) {
        let problem = Problem::warning(Flaw::AnnotationAsLabel { key: key.clone() });
        problems.push(problem.field(format!("metadata.labels[{key}]")));
    }
}

fn conditions(rule: &Rule, problems: &mut Vec<Problem>) {
    let bootstrap = rule.spec.enforcement_mode == Mode::BootstrapOnly;
    let not_in_bootstrap = |feature, field: String| {
        Problem::error(Flaw::BootstrapConflict { feature }).field(field).refused_by(Refuser::Webhook)
    };
    if bootstrap && rule.spec.condition_policy == Some(Policy::AnyOf) {
        problems.push(not_in_bootstrap("anyOf", "spec.conditionPolicy".into()));
    }
    for (index, RequiredCondition { kind, required_status, default_status }) in rule.spec.conditions.iter().enumerate()
    {
        let field = |name: &str| format!("spec.conditions[{index}].{name}");
        if bootstrap && default_status.is_some() {
            problems.push(not_in_bootstrap("defaultStatus", field("defaultStatus")));
        }
        let (name, flaw) = match HEALTHY.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(kind)) {
            Some((known, _)) if *kind != known => ("type", Flaw::ConditionCase { condition: kind.clone(), known }),
            Some((_, healthy)) if healthy != *required_status => {
                ("requiredStatus", Flaw::HoldsHealthyNodes { condition: kind.clone(), healthy })
            }
            None if kind.contains(|c: char| !c.is_ascii_graphic() || "=\"'$<>{}".contains(c)) => {
                ("type", Flaw::UnlikelyCondition { condition: Excerpt::of(kind) })
            }
            None if *required_status == Status::Unknown => {
                ("requiredStatus", Flaw::RequiresUnknown { condition: Excerpt::of(kind) })
            }
            _ => continue,
        };
        problems.push(Problem::warning(flaw).field(field(name)));
    }
}

fn taint(rule: &Rule, problems: &mut Vec<Problem>) {
    let Taint { key, value, effect, .. } = &rule.spec.taint;
    let (name, fault) = match key.strip_prefix(READINESS_PREFIX) {
        None => (key.rsplit('/').next().unwrap_or_default(), Some(TaintKeyFault::Prefix)),
        Some(name) if name.contains('/') => (name, Some(TaintKeyFault::Slashes)),
        Some(name) if name.is_empty() || !is_label_value(name) => (name, Some(TaintKeyFault::Name)),
        Some(name) => (name, None),
    };
    if let Some(fault) = fault {
        let valid = format!("{READINESS_PREFIX}{}", slug(name));
        problems.push(invalid("spec.taint.key", Flaw::TaintKey { fault, valid }));
    }
    if !is_label_value(value) {
        let flaw = Flaw::TaintValue { value: Excerpt::of(value), valid: slug(value) };
        problems.push(Problem::error(flaw).field("spec.taint.value"));
    }
    let unbraked = rule.spec.enforcement_mode == Mode::Continuous && !rule.annotations.contains(MAX_HELD);
    if *effect == Effect::NoExecute && unbraked {
        problems.push(Problem::warning(Flaw::NoExecute { unbraked }).field("spec.taint.effect"));
    }
}

fn selector(rule: &Rule, problems: &mut Vec<Problem>) {
    const FIELD: &str = "spec.nodeSelector";
    let selector = &rule.spec.node_selector;
    let malformed = |cause, fault, field: String| {
        Problem::error(Flaw::MalformedSelector { cause, fault }).field(field).refused_by(Refuser::Webhook)
    };
    for (key, value) in &selector.match_labels {
        if let Some(cause) = label_defect(key, [value]) {
            let fault = if is_label_key(key) { SelectorFault::Value } else { SelectorFault::Key };
            problems.push(malformed(cause, fault, format!("{FIELD}.matchLabels[{key}]")));
        }
    }
    for (index, need) in selector.match_expressions.iter().enumerate() {
        let Some(cause) = need.defect() else { continue };
        let (name, fault) = match (&*need.operator, need.values.is_empty()) {
            ("In" | "NotIn", true) => ("operator", SelectorFault::NeedsValues),
            ("Exists" | "DoesNotExist", false) => ("values", SelectorFault::TakesNoValues),
            (other, _) if need.admits(None).is_none() => {
                ("operator", SelectorFault::Operator { meant: suggest(other, OPERATORS) })
            }
            _ if is_label_key(&need.key) => ("values", SelectorFault::Value),
            _ => ("key", SelectorFault::Key),
        };
        problems.push(malformed(cause, fault, format!("{FIELD}.matchExpressions[{index}].{name}")));
    }
    if selector.is_empty() {
        problems.push(Problem::warning(Flaw::SelectsEveryNode).field(FIELD).refused_by(Refuser::Webhook));
    } else if let (None, Some(label)) = (selector.defect(), contradiction(&[selector])) {
        problems.push(Problem::error(Flaw::ImpossibleSelector { label: label.clone() }).field(FIELD));
    }
}

pub const OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];
