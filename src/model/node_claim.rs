//! Karpenter's request for a machine.

use serde::Deserialize;

use super::{
    ApiResource, Change, Cluster, Key, Labels, Object, Role, Stamp, Status, Stored, Str, Taint, Time, Touched,
    null_as_default, object::apply_keyed,
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct NodeClaim {
    pub name: Str,
    pub created: Option<Time>,
    pub deleted: Option<Time>,
    pub pool: Option<Str>,
    /// Set once a node has registered for it.
    pub node: Option<Str>,
    pub startup_taints: Vec<Taint>,
    /// The first of `Launched`, `Registered` and `Initialized` that is not True.
    pub stalled_at: Option<ClaimCondition>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
pub struct ClaimCondition {
    #[serde(rename = "type")]
    pub kind: Str,
    pub status: Status,
    #[serde(default, deserialize_with = "null_as_default")]
    pub reason: Str,
    #[serde(default, deserialize_with = "null_as_default")]
    pub message: Str,
}

impl Object for NodeClaim {
    const RESOURCE: ApiResource<'static> =
        ApiResource { api_version: "karpenter.sh/v1", kind: "NodeClaim", plural: "nodeclaims" };
    const ROLE: Role = Role::Extra;

    fn key(&self) -> Key {
        Key::global(&self.name)
    }
}

impl Stored for NodeClaim {
    fn apply(change: Change<Self>, cluster: &mut Cluster, _: Option<Time>, touched: &mut Touched) {
        let before = cluster.startup_taint_keys.clone();
        let claims = match &change {
            Change::Listed(claims) => {
                cluster.startup_taint_keys.clear();
                claims.as_slice()
            }
            Change::Put(claim) => std::slice::from_ref(claim),
            Change::Deleted(_) | Change::Unreadable(_) => &[],
        };
        for taint in claims.iter().flat_map(|claim| &claim.startup_taints) {
            cluster.startup_taint_keys.insert(taint.key.clone());
        }
        touched.taint_classes = cluster.startup_taint_keys != before;
        apply_keyed(change, &mut cluster.node_claims);
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: ClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Str,
    creation_timestamp: Stamp,
    deletion_timestamp: Stamp,
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    startup_taints: Option<Vec<Taint>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimStatus {
    node_name: Option<Str>,
    conditions: Option<Vec<ClaimCondition>>,
}

impl From<Wire> for NodeClaim {
    fn from(Wire { metadata, spec, status }: Wire) -> Self {
        let conditions = status.conditions.unwrap_or_default();
        let unmet = |kind| conditions.iter().find(|one| one.kind == kind && one.status != Status::True).cloned();
        Self {
            name: metadata.name,
            created: metadata.creation_timestamp.time(),
            deleted: metadata.deletion_timestamp.time(),
            pool: metadata.labels.get("karpenter.sh/nodepool").cloned(),
            node: status.node_name.filter(|name| !name.is_empty()),
            startup_taints: spec.startup_taints.unwrap_or_default(),
            stalled_at: ["Launched", "Registered", "Initialized"].into_iter().find_map(unmet),
        }
    }
}
