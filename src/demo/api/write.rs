//! Create, replace, patch, bind and delete.

use bytes::Bytes;
use chrono::TimeDelta;
use serde_json::{Value, json};

use super::{
    admit,
    failure::Failure,
    ownership::Claim,
    patch::Patch,
    request::{self, RequestInfo, items, set, text},
    resource::{self, LEASES, NAMESPACES, PODS, RULES},
    store::{Collection, Storage, decode, encode, key},
};
use crate::model::{after, stamp};

/// etcd's default limit.
const LARGEST_OBJECT: usize = 1536 << 10;
/// The metadata that only the server writes.
const SERVER_FIELDS: [&str; 6] =
    ["uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds"];

/// The HTTP status and the body.
type Written = Result<(u16, Bytes), Failure>;

pub fn create(store: &Storage, target: &RequestInfo, object: Value) -> Written {
    insert(store, target, object, None)
}

fn insert(store: &Storage, target: &RequestInfo, mut object: Value, applied: Option<&Value>) -> Written {
    let resource = target.resource;
    admit::normalize(resource, &mut object)?;
    place(target, &mut object)?;
    if resource.namespaced && store.lock(&NAMESPACES).get(&key("", target.namespace)).is_none() {
        return Err(Failure::not_found(&NAMESPACES, target.namespace));
    }
    let metadata = &mut object["metadata"];
    if !metadata["resourceVersion"].is_null() {
        return Err(Failure::new(500, "", "resourceVersion should not be set on objects to be created"));
    }
    if let (None, Some(prefix)) = (metadata.get("name"), metadata["generateName"].as_str()) {
        let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(5).collect();
        metadata["name"] = format!("{prefix}{suffix}").into();
    }
    let created = stamp(store.clock.now());
    for field in SERVER_FIELDS {
        set(metadata, field, Value::Null);
    }
    metadata["uid"] = uid(&mut fastrand::Rng::new()).into();
    metadata["creationTimestamp"] = created.as_str().into();
    set(metadata, "generation", resource.has_generation().then_some(1).into());
    admit::initialize(resource, &mut object);
    Claim { target, applied, time: &created }.record(&Value::Null, &mut object)?;
    admit::validate(resource, None, &object)?;

    let name = text(&object["metadata"]["name"]);
    let (key, mut collection) = (key(target.namespace, name), store.lock(resource));
    if collection.get(&key).is_some() {
        return Err(Failure::already_exists(resource, name));
    }
    Ok((201, save(&mut collection, target, &key, object)?))
}

pub fn restore(store: &Storage, object: &mut Value) -> String {
    let resource = resource::of(object);
    let (metadata, mut collection) = (&mut object["metadata"], store.lock(resource));
    let uid = uid(&mut fastrand::Rng::with_seed(collection.version()));
    metadata["uid"] = uid.as_str().into();
    if resource.has_generation() {
        metadata["generation"] = 1.into();
    }
    collection.put(&key(text(&metadata["namespace"]), text(&metadata["name"])), object);
    uid
}

pub fn replace(store: &Storage, target: &RequestInfo, object: Value) -> Written {
    update(store, target, None, |old| {
        check_preconditions(target, old, &json!({"uid": object["metadata"]["uid"]}))?;
        if [RULES, LEASES].contains(target.resource) && text(&object["metadata"]["resourceVersion"]).is_empty() {
            let cause = "metadata.resourceVersion: Invalid value: must be specified for an update";
            return Err(Failure::invalid(target.resource, target.name, cause));
        }
        Ok(object)
    })
}

pub fn patch(store: &Storage, target: &RequestInfo, body: &[u8]) -> Written {
    let patch = Patch::parse(target, body)?;
    let applied = if let Patch::Apply(configuration) = &patch { Some(configuration) } else { None };
    match (update(store, target, applied, |old| patch.applied_to(old)), applied) {
        (Err(Failure { code: 404, .. }), Some(object)) if !target.is_status() => {
            insert(store, target, object.clone(), applied)
        }
        (written, _) => written,
    }
}

pub fn bind(store: &Storage, target: &RequestInfo, binding: &Value) -> Written {
    update(store, target, None, |old| {
        if let Some(node) = old["spec"]["nodeName"].as_str() {
            let cause = format!("pod {} is already assigned to node {node:?}", target.name);
            return Err(Failure::conflict(&PODS, target.name, cause));
        }
        Patch::Merge(json!({"spec": {"nodeName": binding["target"]["name"]}})).applied_to(old)
    })?;
    Ok((201, encode(&json!({"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Success", "code": 201}))))
}

fn update(
    store: &Storage,
    target: &RequestInfo,
    applied: Option<&Value>,
    change: impl FnOnce(&Value) -> Result<Value, Failure>,
) -> Written {
    let (resource, key) = (target.resource, key(target.namespace, target.name));
    let mut collection = store.lock(resource);
    let stored = collection.get(&key).cloned().ok_or_else(|| Failure::not_found(resource, target.name))?;
    let old = decode(&stored);
    let mut new = change(&old)?;
    admit::normalize(resource, &mut new)?;
    place(target, &mut new)?;
    let differs = |field: &str| new["metadata"].get(field).is_some_and(|sent| *sent != old["metadata"][field]);
    if differs("resourceVersion") {
        let cause = "the object has been modified; please apply your changes to the latest version and try again";
        return Err(Failure::conflict(resource, target.name, cause));
    }
    // A write to a custom resource's status ignores the metadata, so a uid in a patch guards nothing there.
    if differs("uid") && !(*resource == RULES && target.is_status()) {
        return Err(Failure::invalid(resource, target.name, "metadata.uid: Invalid value: field is immutable"));
    }
    keep_what_is_not_the_writers(target, &old, &mut new);
    Claim { target, applied, time: &stamp(store.clock.now()) }.record(&old, &mut new)?;
    admit::validate(resource, Some(&old), &new)?;

    if new == old {
        return Ok((200, stored));
    }
    if new["spec"] != old["spec"] && target.subresource.is_empty() {
        next_generation(&mut new);
    }
    if is_finalized(&new["metadata"]) && !target.is_dry_run() {
        collection.remove(&key);
        return Ok((200, encode(&new)));
    }
    Ok((200, save(&mut collection, target, &key, new)?))
}

/// A write to the status leaves the spec alone, and any other write leaves the status.
fn keep_what_is_not_the_writers(target: &RequestInfo, old: &Value, new: &mut Value) {
    let kept: &[&str] = match target.is_status() {
        // Built-in kinds, unlike custom ones, let labels and annotations through.
        true if *target.resource == RULES => &["spec", "metadata"],
        true => &["spec"],
        false if target.resource.has_status => &["status"],
        false => &[],
    };
    for part in kept {
        set(new, part, old[part].clone());
    }
    for field in SERVER_FIELDS {
        set(&mut new["metadata"], field, old["metadata"][field].clone());
    }
}

pub fn delete(store: &Storage, target: &RequestInfo, body: &[u8]) -> Written {
    let options = if body.is_empty() { Value::Null } else { request::object(body)? };
    let (resource, key) = (target.resource, key(target.namespace, target.name));
    let mut collection = store.lock(resource);
    let old = decode(collection.get(&key).ok_or_else(|| Failure::not_found(resource, target.name))?);
    check_preconditions(target, &old, &options["preconditions"])?;

    // A pod on a node stays until its kubelet deletes it again with no grace.
    let runs = *resource == PODS
        && !old["spec"]["nodeName"].is_null()
        && !matches!(text(&old["status"]["phase"]), "Succeeded" | "Failed");
    let asked = options["gracePeriodSeconds"].as_u64().or(target.number("gracePeriodSeconds")?);
    let grace = asked.or(old["spec"]["terminationGracePeriodSeconds"].as_u64()).unwrap_or(30);
    let grace = if runs { u32::try_from(grace).unwrap_or(u32::MAX) } else { 0 };
    let mut new = old.clone();
    if old["metadata"]["deletionTimestamp"].is_null() {
        new["metadata"]["deletionTimestamp"] = stamp(after(store.clock.now(), TimeDelta::seconds(grace.into()))).into();
        next_generation(&mut new);
    }
    if old["metadata"]["deletionGracePeriodSeconds"].as_u64().is_none_or(|before| u64::from(grace) < before) {
        new["metadata"]["deletionGracePeriodSeconds"] = grace.into();
    }

    if target.is_dry_run() || !items(&options["dryRun"]).is_empty() {
        Ok((200, encode(&new)))
    } else if is_finalized(&new["metadata"]) {
        collection.remove(&key);
        Ok((200, encode(&old)))
    } else {
        Ok((200, if new == old { encode(&old) } else { collection.put(&key, new) }))
    }
}

fn is_finalized(metadata: &Value) -> bool {
    metadata["deletionGracePeriodSeconds"] == 0 && items(&metadata["finalizers"]).is_empty()
}

fn check_preconditions(target: &RequestInfo, object: &Value, preconditions: &Value) -> Result<(), Failure> {
    for field in ["uid", "resourceVersion"] {
        let (wanted, actual) = (text(&preconditions[field]), text(&object["metadata"][field]));
        if !wanted.is_empty() && wanted != actual {
            let cause = format!("Precondition failed: {field} in precondition: {wanted}, in object meta: {actual}");
            return Err(Failure::conflict(target.resource, target.name, cause));
        }
    }
    Ok(())
}

/// Checks that the object names the place that the path does, and fills in its namespace.
fn place(target: &RequestInfo, object: &mut Value) -> Result<(), Failure> {
    let metadata = &mut object["metadata"];
    if !target.name.is_empty() && metadata["name"] != target.name {
        return Err(Failure::bad_request("the name of the object does not match the name on the URL"));
    }
    let namespace = target.resource.namespaced.then_some(target.namespace);
    if namespace.is_some_and(|namespace| metadata.get("namespace").is_some_and(|given| given != namespace)) {
        return Err(Failure::bad_request("the namespace of the object does not match the namespace of the request"));
    }
    set(metadata, "namespace", namespace.into());
    Ok(())
}

fn next_generation(object: &mut Value) {
    if let Some(generation) = object["metadata"]["generation"].as_u64() {
        object["metadata"]["generation"] = (generation + 1).into();
    }
}

fn save(collection: &mut Collection, target: &RequestInfo, key: &str, object: Value) -> Result<Bytes, Failure> {
    // Only a rule's status comes near the limit, and measuring costs as much as storing.
    if *target.resource == RULES && encode(&object).len() > LARGEST_OBJECT {
        return Err(Failure::new(500, "", "etcdserver: request is too large"));
    }
    Ok(if target.is_dry_run() { encode(&object) } else { collection.put(key, object) })
}

fn uid(random: &mut fastrand::Rng) -> String {
    let hex = format!("{:032x}", random.u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
