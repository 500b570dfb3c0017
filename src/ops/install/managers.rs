//! Tells what somebody else manages, which nodegate neither changes nor deletes.

use serde_json::Value;

use super::MANAGED_BY;

/// Labels and annotations that a tool or a provider puts on what it manages.
const MARKS: [(&str, &str); 10] = [
    ("addonmanager.kubernetes.io/mode", "the add-on manager"),
    ("argocd.argoproj.io/instance", "Argo CD"),
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("components.gke.io/component-name", "GKE"),
    ("configmanagement.gke.io/managed", "Config Sync"),
    ("doks.digitalocean.com/managed", "DigitalOcean"),
    ("helm.toolkit.fluxcd.io/name", "Flux"),
    ("kapp.k14s.io/app", "kapp"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("meta.helm.sh/release-name", "Helm"),
];

/// Who manages an object, unless it is nodegate. What `install --print` wrote is ours when a person applied it, and
/// not when a tool that keeps applying it did.
pub(super) fn other_manager(object: &Value) -> Option<String> {
    let metadata = &object["metadata"];
    declared_manager(metadata).or_else(|| match metadata["labels"][MANAGED_BY].as_str() {
        Some("nodegate") => tool_behind(metadata, &["f:metadata", "f:labels", &format!("f:{MANAGED_BY}")]),
        Some(other) => Some(other.into()),
        None => {
            let mut writers = managed_fields(metadata).filter(|entry| entry["subresource"].is_null());
            Some(writers.find_map(|entry| entry["manager"].as_str()).unwrap_or("somebody else").into())
        }
    })
}

/// Who manages a rule, unless a person made it with kubectl or the console.
pub(super) fn rule_manager(metadata: &Value) -> Option<String> {
    // Kustomize only writes manifests, for a person or for a tool that shows in some other way.
    let labelled =
        metadata["labels"][MANAGED_BY].as_str().filter(|name| !is_by_hand(name) && !name.starts_with("kustomize"));
    // The key cannot change, so whoever owns it made the rule or keeps applying it.
    declared_manager(metadata)
        .or(labelled.map(String::from))
        .or_else(|| tool_behind(metadata, &["f:spec", "f:taint", "f:key"]))
}

/// Its owner, or the tool whose mark it has.
fn declared_manager(metadata: &Value) -> Option<String> {
    let owner = &metadata["ownerReferences"][0];
    if let (Some(kind), Some(name)) = (owner["kind"].as_str(), owner["name"].as_str()) {
        return Some(format!("{kind} {name}"));
    }
    let has = |key: &str| metadata["labels"][key].is_string() || metadata["annotations"][key].is_string();
    MARKS.iter().find(|(key, _)| has(key)).map(|(_, manager)| (*manager).into())
}

/// A field manager, other than a person's client, that owns the field at `path`.
fn tool_behind(metadata: &Value, path: &[&str]) -> Option<String> {
    let owns = |entry: &&Value| !path.iter().fold(&entry["fieldsV1"], |fields, name| &fields[name]).is_null();
    let mut managers = managed_fields(metadata).filter(owns).filter_map(|entry| entry["manager"].as_str());
    managers.find(|name| !is_by_hand(name)).map(String::from)
}

fn managed_fields(metadata: &Value) -> impl Iterator<Item = &Value> {
    metadata["managedFields"].as_array().into_iter().flatten()
}

fn is_by_hand(manager: &str) -> bool {
    // A tool that goes on managing an object gives its own name, and not that of an HTTP library.
    const PEOPLE: [&str; 6] = ["nodegate", "k9s", "curl", "python-requests", "Python-urllib", "unknown"];
    PEOPLE.contains(&manager) || manager.starts_with("kubectl")
}
