//! Where things are in the Kubernetes API.

use crate::model::{Kind, Lease, Node, Object, Pod, Rule};

pub const NODES: &str = "/api/v1/nodes";
pub const RULES: &str = "/apis/readiness.node.x-k8s.io/v1alpha1/nodereadinessrules";

pub fn node(name: &str) -> String {
    Node::RESOURCE.path(None, name)
}

pub fn rule(name: &str) -> String {
    Rule::RESOURCE.path(None, name)
}

pub fn pod(namespace: &str, name: &str) -> String {
    Pod::RESOURCE.path(Some(namespace), name)
}

pub fn leases(namespace: &str) -> String {
    Lease::RESOURCE.collection(Some(namespace))
}

/// The objects of a kind that nodegate follows, in one namespace or in all.
pub fn collection(kind: Kind, namespace: Option<&str>) -> String {
    let path = kind.api_resource().collection(namespace);
    match kind.field_selector() {
        Some(selector) => selecting(path, "fieldSelector", &selector),
        None => path,
    }
}

/// `parameter` is `fieldSelector` or `labelSelector`.
pub fn selecting(collection: String, parameter: &str, selector: &str) -> String {
    format!(
        "{collection}?{}",
        form_urlencoded::Serializer::new(String::new()).append_pair(parameter, selector).finish()
    )
}
