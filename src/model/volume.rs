//! PersistentVolumes and their claims, as far as they decide where a pod can run.

use std::sync::Arc;

use k8s_openapi::api::core;
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use super::{
    ApiResource, Key, Labels, Node, NodeTerm, Object, Pool, Quantity, Role, Selector, Stamp, Str, null_as_default,
    pod::default_namespace,
};

static TOPOLOGIES: Pool<VolumeTopology> = Pool::new();

/// Each older label, with the one that replaced it.
const ZONE_LABELS: [(&str, &str); 2] = [
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];

const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "VolumeWire")]
pub struct Volume {
    pub name: Str,
    pub topology: Arc<VolumeTopology>,
    /// The CSI driver whose limit it counts toward.
    pub driver: Option<Str>,
    /// `None` once it is bound or released, when no other claim can have it.
    pub offer: Option<Box<Offer>>,
}

/// The nodes that can mount a volume.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct VolumeTopology {
    /// Any one must match. `None` asks nothing.
    pub terms: Option<Vec<NodeTerm>>,
    /// Its own zone and region labels. A value may join several with `__`.
    pub zone_labels: Vec<(Str, Str)>,
}

/// What a claim can ask of a volume, or a volume can give.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VolumeSpec {
    pub class: Str,
    pub size: Quantity,
    pub access_modes: Vec<Str>,
    pub is_block: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub spec: VolumeSpec,
    pub labels: Labels,
    /// The claim that it is set aside for.
    pub reserved_for: Option<Key>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "ClaimWire")]
pub struct VolumeClaim {
    pub key: Key,
    pub spec: Arc<VolumeSpec>,
    pub selector: Option<Box<Selector>>,
    pub state: ClaimState,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ClaimState {
    Bound(Str),
    /// With the node that the scheduler has already picked for its volume.
    Unbound(Option<Str>),
    /// It names a volume, and the binding is not complete.
    Binding,
    Lost,
    Deleting,
}

impl VolumeTopology {
    pub fn admits(&self, node: &Node) -> bool {
        let by_terms = self.terms.as_ref().is_none_or(|terms| terms.iter().any(|term| term.matches_labels(node)));
        by_terms && (self.zone_labels.is_empty() || self.is_in_zone(node))
    }

    /// A node with no zone at all is in every zone.
    fn is_in_zone(&self, node: &Node) -> bool {
        let has_zone = ZONE_LABELS.iter().any(|(old, new)| node.labels.contains(old) || node.labels.contains(new));
        let matches = |(key, values): &(Str, Str)| {
            let newer = ZONE_LABELS.iter().find(|(old, _)| key == old).and_then(|(_, new)| node.labels.get(new));
            node.labels.get(key).or(newer).is_some_and(|own| values.split("__").any(|value| own == value))
        };
        !has_zone || self.zone_labels.iter().all(matches)
    }
}

impl VolumeSpec {
    pub fn satisfies(&self, wanted: &Self) -> bool {
        self.class == wanted.class
            && self.size >= wanted.size
            && self.is_block == wanted.is_block
            && wanted.access_modes.iter().all(|mode| self.access_modes.contains(mode))
    }

    pub fn is_for_one_pod(&self) -> bool {
        self.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
    }
}

impl Object for Volume {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<core::v1::PersistentVolume>();
    const ROLE: Role = Role::Extra;

    fn key(&self) -> Key {
        Key::global(&self.name)
    }
}

impl Object for VolumeClaim {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<core::v1::PersistentVolumeClaim>();
    const ROLE: Role = Role::Extra;
    const IS_NAMESPACED: bool = true;

    fn key(&self) -> Key {
        self.key.clone()
    }
}

#[derive(Deserialize)]
struct VolumeWire {
    metadata: Metadata,
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: WireStatus,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct ClaimWire(VolumeWire);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Str,
    namespace: Option<Str>,
    deletion_timestamp: Stamp,
    labels: Labels,
    #[serde(deserialize_with = "binding_annotations")]
    annotations: Labels,
}

const BOUND_ANNOTATION: &str = "pv.kubernetes.io/bind-completed";
pub(super) const NODE_ANNOTATION: &str = "volume.kubernetes.io/selected-node";

fn binding_annotations<'de, D: Deserializer<'de>>(from: D) -> Result<Labels, D::Error> {
    Labels::deserialize_where(from, |key| [BOUND_ANNOTATION, NODE_ANNOTATION, CLASS_ANNOTATION].contains(&key))
}

/// Of a volume or of a claim.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    storage_class_name: Option<Str>,
    access_modes: Option<Vec<Str>>,
    volume_mode: Option<Str>,
    capacity: Option<Size>,
    claim_ref: Option<Key>,
    node_affinity: Option<Affinity>,
    csi: Option<Csi>,
    aws_elastic_block_store: Option<IgnoredAny>,
    gce_persistent_disk: Option<IgnoredAny>,
    azure_disk: Option<IgnoredAny>,
    cinder: Option<IgnoredAny>,
    resources: Option<Requests>,
    selector: Option<Box<Selector>>,
    volume_name: Option<Str>,
}

#[derive(Deserialize)]
struct Size {
    storage: Option<Quantity>,
}

#[derive(Deserialize)]
struct Requests {
    requests: Option<Size>,
}

#[derive(Deserialize)]
struct Csi {
    driver: Option<Str>,
}

#[derive(Deserialize)]
struct Affinity {
    required: Option<super::scheduling::NodeTerms>,
}

#[derive(Default, Deserialize)]
struct WireStatus {
    phase: Option<Str>,
}

impl VolumeWire {
    fn volume_spec(&self) -> VolumeSpec {
        let Self { metadata, spec, .. } = self;
        let size = spec.capacity.as_ref().or(spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()));
        let class = metadata.annotations.get(CLASS_ANNOTATION).or(spec.storage_class_name.as_ref());
        VolumeSpec {
            class: class.cloned().unwrap_or_default(),
            size: size.and_then(|size| size.storage).unwrap_or_default(),
            access_modes: spec.access_modes.clone().unwrap_or_default(),
            is_block: spec.volume_mode.as_deref() == Some("Block"),
        }
    }
}

impl From<VolumeWire> for Volume {
    fn from(wire: VolumeWire) -> Self {
        let is_offered = matches!(wire.status.phase.as_deref(), Some("Available"))
            && wire.metadata.deletion_timestamp == Stamp::Absent;
        let offered = is_offered.then(|| wire.volume_spec());
        let VolumeWire { metadata, spec, .. } = wire;
        let is_zone = |key: &Str| ZONE_LABELS.iter().any(|(old, new)| key == old || key == new);
        let zone_labels = metadata.labels.iter().filter(|(key, _)| is_zone(key));
        let topology = VolumeTopology {
            terms: spec.node_affinity.and_then(|affinity| affinity.required).map(|required| required.terms),
            zone_labels: zone_labels.map(|(key, value)| (key.clone(), value.clone())).collect(),
        };
        let in_tree = [
            (spec.aws_elastic_block_store, "kubernetes.io/aws-ebs"),
            (spec.gce_persistent_disk, "kubernetes.io/gce-pd"),
            (spec.azure_disk, "kubernetes.io/azure-disk"),
            (spec.cinder, "kubernetes.io/cinder"),
        ];
        let migrated = in_tree.into_iter().find(|(source, _)| source.is_some());
        let migrated = migrated.map(|(_, plugin)| super::storage::csi_driver_of(plugin).into());
        Self {
            name: metadata.name,
            topology: TOPOLOGIES.share(topology),
            driver: spec.csi.and_then(|csi| csi.driver).or(migrated),
            offer: offered.map(|offered| {
                Box::new(Offer { spec: offered, labels: metadata.labels, reserved_for: spec.claim_ref })
            }),
        }
    }
}

impl From<ClaimWire> for VolumeClaim {
    fn from(ClaimWire(wire): ClaimWire) -> Self {
        static SPECS: Pool<VolumeSpec> = Pool::new();
        let wanted = SPECS.share(wire.volume_spec());
        let VolumeWire { metadata, spec, status } = wire;
        let phase = status.phase.as_deref();
        let state = match spec.volume_name.filter(|name| !name.is_empty()) {
            _ if metadata.deletion_timestamp != Stamp::Absent => ClaimState::Deleting,
            _ if phase == Some("Lost") => ClaimState::Lost,
            // Files that were cleaned of annotations still have the phase.
            Some(volume) if metadata.annotations.contains(BOUND_ANNOTATION) || phase == Some("Bound") => {
                ClaimState::Bound(volume)
            }
            Some(_) => ClaimState::Binding,
            None => ClaimState::Unbound(metadata.annotations.get(NODE_ANNOTATION).cloned()),
        };
        let key = Key { namespace: metadata.namespace.unwrap_or_else(default_namespace), name: metadata.name };
        Self { key, spec: wanted, selector: spec.selector, state }
    }
}
