//! The storage API: classes, drivers, and what each node has of them.

use k8s_openapi::api::storage;
use serde::Deserialize;

use super::{ApiResource, Key, Named, Node, Object, Quantity, Role, Selector, Str, null_as_default};

/// The CSI driver that has taken over an in-tree plugin. Any other provisioner is a driver's own name.
pub fn csi_driver_of(provisioner: &str) -> &str {
    match provisioner {
        "kubernetes.io/aws-ebs" => "ebs.csi.aws.com",
        "kubernetes.io/gce-pd" => "pd.csi.storage.gke.io",
        "kubernetes.io/azure-disk" => "disk.csi.azure.com",
        "kubernetes.io/cinder" => "cinder.csi.openstack.org",
        other => other,
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StorageClass {
    pub metadata: Named,
    #[serde(default, deserialize_with = "null_as_default")]
    pub provisioner: Str,
    volume_binding_mode: Option<Str>,
    #[serde(default, deserialize_with = "null_as_default")]
    allowed_topologies: Vec<TopologyTerm>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct TopologyTerm {
    #[serde(default, deserialize_with = "null_as_default")]
    match_label_expressions: Vec<TopologyLabel>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
struct TopologyLabel {
    key: Str,
    #[serde(default, deserialize_with = "null_as_default")]
    values: Vec<Str>,
}

impl StorageClass {
    /// Whether its claims are bound only once a pod that uses them has a node.
    pub fn waits_for_pod(&self) -> bool {
        self.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer")
    }

    pub fn provisions(&self) -> bool {
        !matches!(&*self.provisioner, "" | "kubernetes.io/no-provisioner")
    }

    pub fn driver(&self) -> &str {
        csi_driver_of(&self.provisioner)
    }

    pub fn allows(&self, node: &Node) -> bool {
        let has = |label: &TopologyLabel| node.labels.get(&label.key).is_some_and(|own| label.values.contains(own));
        let matches =
            |TopologyTerm { match_label_expressions: labels }: &_| !labels.is_empty() && labels.iter().all(has);
        self.allowed_topologies.is_empty() || self.allowed_topologies.iter().any(matches)
    }
}

/// The CSI drivers that have registered on the node of the same name.
#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
pub struct CsiNode {
    pub metadata: Named,
    #[serde(default, deserialize_with = "null_as_default")]
    spec: CsiNodeSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
struct CsiNodeSpec {
    #[serde(default, deserialize_with = "null_as_default")]
    drivers: Box<[RegisteredDriver]>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
struct RegisteredDriver {
    name: Str,
    allocatable: Option<Allocatable>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize)]
struct Allocatable {
    count: Option<u32>,
}

impl CsiNode {
    pub fn has(&self, driver: &str) -> bool {
        self.spec.drivers.iter().any(|own| own.name == driver)
    }

    /// How many of the driver's volumes the node can attach, if that is limited.
    pub fn limit(&self, driver: &str) -> Option<usize> {
        Some(self.spec.drivers.iter().find(|own| own.name == driver)?.allocatable?.count? as usize)
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
pub struct CsiDriver {
    pub metadata: Named,
    #[serde(default, deserialize_with = "null_as_default")]
    pub spec: CsiDriverSpec,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CsiDriverSpec {
    /// It makes a volume only where a [`StorageCapacity`] shows room.
    #[serde(default, deserialize_with = "null_as_default")]
    pub storage_capacity: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StorageCapacity {
    #[serde(serialize_with = "super::slim::as_metadata")]
    metadata: Key,
    pub storage_class_name: Str,
    /// `None` is no node.
    pub node_topology: Option<Selector>,
    capacity: Option<Quantity>,
    maximum_volume_size: Option<Quantity>,
}

impl StorageCapacity {
    pub fn has_room_for(&self, size: Quantity) -> bool {
        self.maximum_volume_size.or(self.capacity).is_some_and(|room| room >= size)
    }
}

impl Object for StorageClass {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<storage::v1::StorageClass>();
    const ROLE: Role = Role::Extra;

    fn key(&self) -> Key {
        self.metadata.key()
    }
}

impl Object for CsiNode {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<storage::v1::CSINode>();
    const ROLE: Role = Role::Extra;

    fn key(&self) -> Key {
        self.metadata.key()
    }
}

impl Object for CsiDriver {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<storage::v1::CSIDriver>();
    const ROLE: Role = Role::Extra;

    fn key(&self) -> Key {
        self.metadata.key()
    }
}

impl Object for StorageCapacity {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<storage::v1::CSIStorageCapacity>();
    const ROLE: Role = Role::Extra;

    fn key(&self) -> Key {
        self.metadata.clone()
    }
}
