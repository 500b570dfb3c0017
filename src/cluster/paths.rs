//! Where things are in the Kubernetes API.

use crate::model::{Kind, LEASE_NAME};

pub const NODES: &str = "/api/v1/nodes";
pub const RULES: &str = "/apis/readiness.node.x-k8s.io/v1alpha1/nodereadinessrules";

pub fn node(name: &str) -> String {
    format!("{NODES}/{}", segment(name))
}

pub fn rule(name: &str) -> String {
    format!("{RULES}/{}", segment(name))
}

pub fn pod(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", segment(namespace), segment(name))
}

pub fn leases(namespace: &str) -> String {
    format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", segment(namespace))
}

/// A name as one part of a path, whatever it holds.
pub fn segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

/// The objects of a kind that nodegate follows, in all namespaces.
pub fn collection(kind: Kind) -> String {
    let group = match kind {
        Kind::Nodes | Kind::Pods => "/api/v1",
        Kind::Rules => return RULES.into(),
        Kind::Leases => {
            return format!("/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3D{LEASE_NAME}");
        }
        Kind::DaemonSets => "/apis/apps/v1",
        Kind::Budgets => "/apis/policy/v1",
    };
    format!("{group}/{}", kind.resource())
}
