//! The Lease that says who enforces the rules.

use chrono::TimeDelta;
use serde::Deserialize;

use super::{Str, Time, after};

/// Upstream's controller takes the same Lease, so that the two never act at once.
pub const LEASE_NAME: &str = "ba65f13e.readiness.node.x-k8s.io";
/// Starts the holder's identity when it is nodegate.
pub const IDENTITY_PREFIX: &str = "nodegate-";
/// Starts it when that is a console, which gives way to any other controller.
pub const GUEST_PREFIX: &str = "nodegate-console-";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Lease {
    pub name: Str,
    pub namespace: Str,
    /// Empty when it was given up.
    pub holder: Str,
    /// By our clock once we have seen a renewal, and by the holder's until then.
    pub renewed: Option<Time>,
    /// As the holder wrote it.
    pub claimed_renewal: Option<Time>,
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

#[derive(Deserialize)]
struct Metadata {
    #[serde(default)]
    name: Str,
    #[serde(default)]
    namespace: Str,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    holder_identity: Option<Str>,
    renew_time: Option<Time>,
    lease_duration_seconds: Option<i32>,
}

impl From<Wire> for Lease {
    fn from(Wire { metadata, spec }: Wire) -> Self {
        Self {
            name: metadata.name,
            namespace: metadata.namespace,
            holder: spec.holder_identity.unwrap_or_default(),
            renewed: spec.renew_time,
            claimed_renewal: spec.renew_time,
            duration: TimeDelta::seconds(spec.lease_duration_seconds.unwrap_or(15).into()),
        }
    }
}
