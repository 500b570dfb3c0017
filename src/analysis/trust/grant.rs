//! A right that lets a node, or a pod on one, get round what guards the labels.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Holder {
    Nodes,
    ServiceAccount,
}

/// What one ClusterRoleBinding gives one subject.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Grant {
    pub holder: Holder,
    pub binding: String,
    pub role: String,
    /// `Group system:nodes`, or `ServiceAccount NAMESPACE/NAME`.
    pub subject: String,
    pub may: Vec<&'static str>,
}
