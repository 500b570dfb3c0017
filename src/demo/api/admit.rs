//! What the server tidies in an object, and what it refuses.

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    failure::Failure,
    request::{items, set, text},
    resource::{EVENTS, NODES, PODS, RULES, Resource},
    view::to_core_event,
};
use crate::model::{
    ANNOTATION_BYTES, Effect, READINESS_PREFIX, RuleSpec, Status, Taint, is_label_key, is_label_value, is_subdomain,
};

/// The taint that the server puts on every new node, for the node lifecycle controller to lift.
pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
const MOST_CONDITIONS: usize = 32;

/// Brings an object into its stored form, in which the parts that the server writes to are maps.
pub fn normalize(resource: &Resource, object: &mut Value) -> Result<(), Failure> {
    let is_map_or_absent = |value: &Value| value.is_object() || value.is_null();
    let metadata = &object["metadata"];
    let maps = [metadata, &metadata["labels"], &metadata["annotations"], &object["spec"], &object["status"]];
    if !object.is_object() || !maps.into_iter().all(is_map_or_absent) {
        return Err(Failure::bad_request(format!("the body cannot be read as a {}", resource.kind)));
    }
    if *resource == EVENTS {
        to_core_event(object);
    }
    object["apiVersion"] = resource.api_version.into();
    object["kind"] = resource.kind.into();
    drop_empty_fields(&mut object["metadata"]);
    if *resource == NODES {
        let taints = object.pointer_mut("/spec/taints").and_then(Value::as_array_mut);
        for taint in taints.into_iter().flatten() {
            drop_empty_fields(taint);
        }
    }
    if [NODES, PODS].contains(resource) {
        drop_empty_fields(&mut object["spec"]);
    }
    Ok(())
}

/// As Go's `omitempty` does. An absent map becomes an empty one.
fn drop_empty_fields(map: &mut Value) {
    match map {
        Value::Null => *map = json!({}),
        Value::Object(fields) => fields.retain(|name, value| match value {
            Value::Null | Value::Bool(false) => false,
            Value::String(text) => !text.is_empty(),
            // An empty list of managers is a request to clear it.
            Value::Array(items) => !items.is_empty() || name == "managedFields",
            Value::Object(fields) => !fields.is_empty(),
            _ => true,
        }),
        _ => {}
    }
}

/// What a new object starts with, whatever its creator says.
pub fn initialize(resource: &Resource, object: &mut Value) {
    if *resource == NODES {
        let mut taints = items(&object["spec"]["taints"]).to_vec();
        if !taints.iter().any(|taint| taint["key"] == NOT_READY && taint["effect"] == "NoSchedule") {
            taints.push(json!({"key": NOT_READY, "effect": "NoSchedule"}));
        }
        object["spec"]["taints"] = taints.into();
    } else if *resource == PODS {
        object["status"] = json!({"phase": "Pending"});
    } else {
        set(object, "status", Value::Null);
    }
}

/// `old` is `None` for a new object.
pub fn validate(resource: &Resource, old: Option<&Value>, new: &Value) -> Result<(), Failure> {
    let defect = metadata_defect(resource, old, &new["metadata"]).or_else(|| match resource.kind {
        "Node" => taints_defect(&new["spec"]["taints"]),
        _ if *resource == RULES => rule_defect(old.map(|old| &old["spec"]), &new["spec"]),
        _ => None,
    });
    defect.map_or(Ok(()), |defect| Err(Failure::invalid(resource, text(&new["metadata"]["name"]), defect)))
}

fn metadata_defect(resource: &Resource, old: Option<&Value>, metadata: &Value) -> Option<String> {
    let name = text(&metadata["name"]);
    // The names of roles and Events need only fit in a path.
    let lenient = *resource == EVENTS || resource.kind.contains("Role");
    if name.is_empty() || name.contains('/') || !(lenient || is_subdomain(name)) {
        return Some(format!("metadata.name: Invalid value: {name:?}: not a lowercase RFC 1123 subdomain"));
    }
    let annotations = metadata["annotations"].as_object().into_iter().flatten();
    if annotations.map(|(key, value)| key.len() + text(value).len()).sum::<usize>() > ANNOTATION_BYTES {
        return Some(format!("metadata.annotations: Too long: may not be more than {ANNOTATION_BYTES} bytes"));
    }
    for (key, value) in metadata["labels"].as_object().into_iter().flatten() {
        if !is_label_key(key) || !value.as_str().is_some_and(is_label_value) {
            return Some(format!("metadata.labels: Invalid value: {key:?}: {value}"));
        }
    }
    for (key, value) in metadata["annotations"].as_object().into_iter().flatten() {
        if !is_label_key(&key.to_lowercase()) || !value.is_string() {
            return Some(format!("metadata.annotations: Invalid value: {key:?}"));
        }
    }
    let before = &old?["metadata"];
    let gains_finalizer =
        items(&metadata["finalizers"]).iter().any(|name| !items(&before["finalizers"]).contains(name));
    (gains_finalizer && !before["deletionTimestamp"].is_null())
        .then(|| "metadata.finalizers: Forbidden: no new finalizers can be added if the object is being deleted".into())
}

fn taints_defect(taints: &Value) -> Option<String> {
    let taints = match Option::<Vec<Taint>>::deserialize(taints) {
        Ok(taints) => taints.unwrap_or_default(),
        Err(error) => return Some(format!("spec.taints: {error}")),
    };
    let mut seen = foldhash::HashSet::default();
    taints.iter().enumerate().find_map(|(index, taint)| {
        let defect = if !is_label_key(&taint.key) {
            format!(".key: Invalid value: {:?}", taint.key.as_str())
        } else if !is_label_value(&taint.value) {
            format!(".value: Invalid value: {:?}", taint.value.as_str())
        } else if let Effect::Other(effect) = &taint.effect {
            format!(".effect: Unsupported value: {:?}", effect.as_str())
        } else if !seen.insert((&taint.key, &taint.effect)) {
            ": Duplicate value: taints must be unique by key and effect pair".into()
        } else {
            return None;
        };
        Some(format!("spec.taints[{index}]{defect}"))
    })
}

/// The CRD's checks, which let a malformed taint value or selector through.
fn rule_defect(old: Option<&Value>, new: &Value) -> Option<String> {
    let spec = match RuleSpec::deserialize(new) {
        Ok(spec) => spec,
        Err(error) => return Some(format!("spec: {error}")),
    };
    let (needs, taint) = (&spec.conditions, &spec.taint);
    let mut statuses = needs.iter().flat_map(|need| need.default_status.iter().chain([&need.required_status]));
    let types: foldhash::HashSet<_> = needs.iter().map(|need| &need.kind).collect();
    let checks = [
        ((1..=MOST_CONDITIONS).contains(&needs.len()), "spec.conditions: must have 1 to 32 items"),
        (types.len() == needs.len(), "spec.conditions: Duplicate value"),
        (types.iter().all(|kind| !kind.is_empty()), "spec.conditions: a type is empty"),
        (!statuses.any(|status| matches!(status, Status::Other(_))), "spec.conditions: Unsupported value"),
        (taint.key.starts_with(READINESS_PREFIX), "spec.taint: taint key must start with 'readiness.k8s.io/'"),
        (is_label_key(&taint.key), "spec.taint: taint key name part must be a qualified name"),
        (taint.value.chars().count() <= 63, "spec.taint: taint value length must be at most 63 characters"),
        (!matches!(taint.effect, Effect::Other(_)), "spec.taint: taint effect is not one that Kubernetes has"),
    ];
    if let Some((_, defect)) = checks.into_iter().find(|(passes, _)| !passes) {
        return Some(defect.into());
    }
    let old = RuleSpec::deserialize(old?).ok()?;
    let same_taint = old.taint.same_as(taint) && (old.taint.value.is_empty() || old.taint.value == taint.value);
    let unchanged = [
        ("conditions", old.conditions.len() == needs.len() && needs.iter().all(|need| old.conditions.contains(need))),
        ("conditionPolicy", old.condition_policy.unwrap_or_default() == spec.condition_policy.unwrap_or_default()),
        ("enforcementMode", old.enforcement_mode == spec.enforcement_mode),
        ("nodeSelector", old.node_selector == spec.node_selector),
        ("taint", same_taint),
    ];
    let (field, _) = unchanged.into_iter().find(|(_, same)| !same)?;
    Some(format!("spec.{field}: Invalid value: {field} is immutable"))
}
