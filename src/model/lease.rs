//! The Lease that says who enforces the rules.

use chrono::TimeDelta;
use serde::Deserialize;

use super::{Stamp, Str, Time, Writer, after};

/// Upstream's controller takes the same Lease, so that the two never act at once.
pub const LEASE_NAME: &str = "ba65f13e.readiness.node.x-k8s.io";
/// Starts the holder's identity when it is nodegate.
pub const IDENTITY_PREFIX: &str = "nodegate-";
/// Starts it when that is a console, which gives way to a controller in another namespace.
pub const GUEST_PREFIX: &str = "nodegate-console-";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Lease {
    pub name: Str,
    pub namespace: Str,
    /// Empty when it was given up.
    pub holder: Str,
    /// The resourceVersion.
    pub version: Str,
    /// By our clock once we have seen a renewal. Until then by the API server's, or failing that the holder's.
    /// It is for showing: an election goes only by what it saw change.
    pub renewed: Option<Time>,
    /// By the holder's clock.
    pub acquired: Option<Time>,
    pub duration: TimeDelta,
}

impl Lease {
    pub fn is_live(&self, now: Time) -> bool {
        !self.holder.is_empty() && self.renewed.is_some_and(|renewed| now < after(renewed, self.duration))
    }

    pub fn held_by_nodegate(&self) -> bool {
        self.holder.starts_with(IDENTITY_PREFIX)
    }

    pub fn held_by_console(&self) -> bool {
        self.holder.starts_with(GUEST_PREFIX)
    }

    /// The holder without the random suffix that tells one run from the next.
    pub fn holder_name(&self) -> &str {
        self.holder.rsplit_once('_').map_or(&self.holder, |(name, _)| name)
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Str,
    namespace: Str,
    resource_version: String,
    managed_fields: Option<Vec<Writer>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    holder_identity: Option<Str>,
    #[serde(default)]
    renew_time: Stamp,
    #[serde(default)]
    acquire_time: Stamp,
    lease_duration_seconds: Option<i32>,
}

impl From<Wire> for Lease {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        let written = metadata.managed_fields.iter().flatten().filter_map(|writer| writer.time.time()).max();
        Self {
            name: metadata.name,
            namespace: metadata.namespace,
            holder: spec.holder_identity.unwrap_or_default(),
            version: Str::unique(&metadata.resource_version),
            renewed: written.or(spec.renew_time.time()),
            acquired: spec.acquire_time.time(),
            duration: TimeDelta::seconds(spec.lease_duration_seconds.unwrap_or(15).into()),
        }
    }
}
