//! The resources that are served.

use std::fmt;

use serde_json::Value;

use crate::model::{ApiResource, RULE_API_VERSION, RULE_KIND};

#[derive(Debug, PartialEq)]
pub struct Resource {
    pub api_version: &'static str,
    pub plural: &'static str,
    pub kind: &'static str,
    pub namespaced: bool,
    /// Its status is written through a subresource.
    pub has_status: bool,
}

const fn global(api_version: &'static str, plural: &'static str, kind: &'static str) -> Resource {
    Resource { api_version, plural, kind, namespaced: false, has_status: false }
}

const fn namespaced(api_version: &'static str, plural: &'static str, kind: &'static str) -> Resource {
    Resource { namespaced: true, ..global(api_version, plural, kind) }
}

impl Resource {
    const fn with_status(self) -> Self {
        Self { has_status: true, ..self }
    }

    /// Whether `metadata.generation` counts the changes to its spec.
    pub fn has_generation(&self) -> bool {
        self.has_status && ![NODES, NAMESPACES].contains(self)
    }
}

/// As in `leases.coordination.k8s.io`.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.api_version.split_once('/') {
            Some((group, _)) => write!(f, "{}.{group}", self.plural),
            None => f.write_str(self.plural),
        }
    }
}

pub const NODES: Resource = global("v1", "nodes", "Node").with_status();
pub const NAMESPACES: Resource = global("v1", "namespaces", "Namespace").with_status();
pub const PODS: Resource = namespaced("v1", "pods", "Pod").with_status();
pub const EVENTS: Resource = namespaced("v1", "events", "Event");
pub const LEASES: Resource = namespaced("coordination.k8s.io/v1", "leases", "Lease");
pub const RULES: Resource = global(RULE_API_VERSION, "nodereadinessrules", RULE_KIND).with_status();

/// The newer group that serves the same Events under other field names.
pub const EVENTS_API_VERSION: &str = "events.k8s.io/v1";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub static ALL: &[Resource] = &[
    NODES,
    NAMESPACES,
    PODS,
    EVENTS,
    LEASES,
    RULES,
    namespaced("v1", "serviceaccounts", "ServiceAccount"),
    namespaced("apps/v1", "daemonsets", "DaemonSet").with_status(),
    namespaced("apps/v1", "deployments", "Deployment").with_status(),
    namespaced("apps/v1", "replicasets", "ReplicaSet").with_status(),
    namespaced("apps/v1", "statefulsets", "StatefulSet").with_status(),
    namespaced("policy/v1", "poddisruptionbudgets", "PodDisruptionBudget").with_status(),
    global("apiextensions.k8s.io/v1", "customresourcedefinitions", "CustomResourceDefinition").with_status(),
    global(ADMISSION, "validatingadmissionpolicies", "ValidatingAdmissionPolicy").with_status(),
    global(ADMISSION, "validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"),
    global(RBAC, "clusterroles", "ClusterRole"),
    global(RBAC, "clusterrolebindings", "ClusterRoleBinding"),
    namespaced(RBAC, "roles", "Role"),
    namespaced(RBAC, "rolebindings", "RoleBinding"),
];

pub fn find(api_version: &str, plural: &str) -> Option<&'static Resource> {
    let api_version = if (api_version, plural) == (EVENTS_API_VERSION, "events") { "v1" } else { api_version };
    ALL.iter().find(|resource| resource.plural == plural && resource.api_version == api_version)
}

/// The resource of one of the demo's own manifests.
pub fn of(manifest: &Value) -> &'static Resource {
    ALL.iter().find(|resource| manifest["kind"] == resource.kind).expect("the demo makes only what is in the table")
}

/// The path at which one of the demo's own manifests is created.
pub fn collection_of(manifest: &Value) -> String {
    let &Resource { api_version, kind, plural, .. } = of(manifest);
    ApiResource { api_version, kind, plural }.collection(manifest["metadata"]["namespace"].as_str())
}
