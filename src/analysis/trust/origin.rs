//! Who set a label or a bootstrap annotation on a node, as far as managedFields tells.

use serde::Serialize;

use crate::{
    analysis::Evidence,
    model::{BOOTSTRAP_PREFIX, Labels, Node, Severity, Str, Time, Writer, is_protected_label},
};

/// The field manager that owns a label once an administrator has vouched for it.
pub const VOUCHER: &str = "nodegate-vouch";

const KUBELETS: [&str; 2] = ["kubelet", "kubelet.exe"];
/// Managers that stand for both a node and its control plane, or for anybody.
const AMBIGUOUS: [&str; 9] = [
    "",
    "unknown",
    "Go-http-client",
    "ancient-changes",
    "before-first-apply",
    "k3s",
    "kubelite",
    "hyperkube",
    "machined",
];
pub(super) const OPENSHIFT_LABEL: &str = "node.openshift.io/os_id";
const OPENSHIFT_ROLES: [&str; 4] = ["control-plane", "master", "worker", "etcd"];

/// Where in a node's metadata a key lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Field {
    Label,
    Annotation,
}

impl Field {
    pub const BOTH: [Self; 2] = [Self::Label, Self::Annotation];

    /// Its name in an object's metadata.
    pub fn map(self) -> &'static str {
        match self {
            Self::Label => "labels",
            Self::Annotation => "annotations",
        }
    }

    pub fn of(self, node: &Node) -> &Labels {
        match self {
            Self::Label => &node.labels,
            Self::Annotation => &node.annotations,
        }
    }

    /// Whether it matters who set this key.
    pub(super) fn is_trusted(self, key: &str, trusted_prefixes: &[String]) -> bool {
        match self {
            Self::Label => {
                is_protected_label(key)
                    || trusted_prefixes.iter().any(|prefix| !prefix.is_empty() && key.starts_with(prefix))
            }
            Self::Annotation => key.starts_with(BOOTSTRAP_PREFIX),
        }
    }

    pub(super) fn owners<'a>(self, node: &'a Node, key: &'a Str) -> impl Iterator<Item = &'a Writer> {
        node.writers.iter().filter(move |writer| match self {
            Self::Label => writer.labels.binary_search(key).is_ok(),
            Self::Annotation => writer.annotations.binary_search(key).is_ok(),
        })
    }
}

/// The kind of party that set a key. Ordered from harmless to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// An administrator or a controller.
    Outside,
    /// The node, with a role that OpenShift lets it register with.
    Platform,
    Unknown,
    /// Not the node, but through `nodes/status`, which is meant for conditions.
    Status,
    OtherNode,
    Itself,
}

impl Source {
    pub(super) fn severity(self) -> Option<Severity> {
        match self {
            Self::Outside => None,
            Self::Platform | Self::Unknown => Some(Severity::Info),
            Self::Status => Some(Severity::Warning),
            Self::OtherNode | Self::Itself => Some(Severity::Error),
        }
    }

    pub(super) fn is_flagged(self) -> bool {
        self.severity() > Some(Severity::Info)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Route {
    Registration,
    Update,
    Status,
    /// At registration or by an update: managedFields does not tell them apart.
    Unstated,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Origin {
    pub source: Source,
    pub evidence: Evidence,
    /// The field manager, or the identity in an audit log.
    pub writer: Option<Str>,
    pub route: Route,
}

/// One key on one node, and who set it there.
#[derive(Clone, Debug)]
pub(super) struct Mark<'a> {
    pub node: &'a Str,
    pub field: Field,
    pub key: &'a Str,
    pub value: &'a Str,
    pub origin: Origin,
    /// It was set no later than this.
    pub time: Option<Time>,
}

/// Whether the kubelet of a node with [`OPENSHIFT_LABEL`] may register with this label.
pub(super) fn is_openshift_role(key: &str) -> bool {
    key.strip_prefix("node-role.kubernetes.io/").is_some_and(|role| OPENSHIFT_ROLES.contains(&role))
}

fn source_of(writer: &Writer, node: &Node, key: &str) -> Source {
    match (KUBELETS.contains(&&*writer.manager), writer.via_status) {
        (true, false) if is_openshift_role(key) && node.labels.contains(OPENSHIFT_LABEL) => Source::Platform,
        (true, _) => Source::Itself,
        (false, true) => Source::Status,
        (false, false) if AMBIGUOUS.contains(&&*writer.manager) => Source::Unknown,
        (false, false) => Source::Outside,
    }
}

/// The node's keys that `wanted` accepts, each with the worst of its owners in managedFields.
pub(super) fn marks<'a>(node: &'a Node, wanted: impl Fn(Field, &Str) -> bool) -> impl Iterator<Item = Mark<'a>> {
    let entries = Field::BOTH.into_iter().flat_map(|field| field.of(node).iter().map(move |entry| (field, entry)));
    entries.filter(move |(field, (key, _))| wanted(*field, key)).map(|(field, (key, value))| {
        let owner = field.owners(node, key).max_by_key(|writer| source_of(writer, node, key));
        let source = owner.map_or(Source::Unknown, |writer| source_of(writer, node, key));
        let origin = Origin {
            source,
            evidence: if source == Source::Unknown { Evidence::None } else { Evidence::ManagedFields },
            writer: owner.map(|writer| writer.manager.clone()),
            route: if owner.is_some_and(|writer| writer.via_status) { Route::Status } else { Route::Unstated },
        };
        Mark { node: &node.name, field, key, value, origin, time: owner.and_then(|writer| writer.time.time()) }
    })
}

/// The keys of this node's labels and bootstrap annotations that deserve more than info.
pub fn flags(node: &Node, trusted_prefixes: &[String]) -> Vec<Str> {
    let trusted = marks(node, |field, key| field.is_trusted(key, trusted_prefixes));
    trusted.filter(|mark| mark.origin.source.is_flagged()).map(|mark| mark.key.clone()).collect()
}
