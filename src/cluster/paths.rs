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

/// The objects of a kind that nodegate follows, in all namespaces.
pub fn collection(kind: Kind) -> String {
    let mut path = kind.api_resource().collection(None);
    if let Some(selector) = kind.field_selector() {
        path += "?fieldSelector=";
        path.extend(form_urlencoded::byte_serialize(selector.as_bytes()));
    }
    path
}
