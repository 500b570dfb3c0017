//! Other holders of the Lease, in any namespace. As in client-go, a holder is alive until we have seen its Lease
//! unchanged for the whole duration. Its timestamps are by its own clock, and count for nothing.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::{lease_guard::RENEW_DEADLINE, reservations::WRITE_LIFETIME};
use crate::model::{Lease, Str};

pub const LEASE_DURATION: Duration = Duration::from_secs(15);

/// By namespace.
#[derive(Default)]
pub struct Rivals(BTreeMap<Str, Rival>);

struct Rival {
    lease: Lease,
    /// When we first read this version.
    seen: Instant,
    /// When we sent the latest request that showed no newer one. A Lease that is deleted runs out like any other,
    /// since its holder goes on until it finds out.
    confirmed: Instant,
    /// We have since taken this Lease.
    ousted: bool,
    is_deleted: bool,
}

impl Rivals {
    /// Notes a Lease as a request that left at `asked` showed it.
    pub fn observe(&mut self, lease: &Lease, own_identity: &str, asked: Instant) {
        if lease.holder.is_empty() {
            // A leader gives the Lease up only when none of its writes can still land.
            self.0.remove(&lease.namespace);
            return;
        }
        match self.0.get_mut(&lease.namespace) {
            Some(rival) if lease.holder == *own_identity => rival.ousted = true,
            None if lease.holder == *own_identity => {}
            // Not the resourceVersion alone: after a restore of etcd, an old number is given to a new renewal.
            Some(rival) if rival.lease == *lease && !rival.ousted => rival.confirmed = asked,
            _ => {
                let rival = Rival {
                    lease: lease.clone(),
                    seen: Instant::now(),
                    confirmed: asked,
                    ousted: false,
                    is_deleted: false,
                };
                let before = self.0.insert(lease.namespace.clone(), rival);
                if before.is_none_or(|before| before.lease.holder != lease.holder) {
                    tracing::info!(holder = %lease.holder, namespace = %lease.namespace, "another holds the Lease");
                }
            }
        }
    }

    /// A request that left at `asked` found no Lease in the namespaces that `lacks` accepts.
    pub fn observe_absence(&mut self, lacks: impl Fn(&Str) -> bool, asked: Instant) {
        for (_, rival) in self.0.iter_mut().filter(|(namespace, _)| lacks(namespace)) {
            rival.confirmed = asked;
            rival.is_deleted = true;
        }
    }

    /// Only the Lease in `own_namespace` may name a duration of its own. Anybody who may edit some namespace can leave
    /// one there, and must not stop the controller for long by that.
    pub fn alive<'a>(&'a self, own_namespace: &'a str) -> impl Iterator<Item = &'a Lease> {
        let is_alive = move |rival: &&Rival| {
            let mut duration = rival.lease.duration.to_std().unwrap_or(Duration::ZERO);
            if rival.is_deleted || rival.lease.namespace != *own_namespace {
                duration = duration.min(LEASE_DURATION);
            }
            !rival.ousted && rival.confirmed.saturating_duration_since(rival.seen) < duration
        };
        self.0.values().filter(is_alive).map(|rival| &rival.lease)
    }

    /// Until when a write may land from a leader that did not give the Lease up.
    pub fn may_land_until(&self) -> Option<Instant> {
        self.0.values().map(Rival::may_land_until).max()
    }

    /// The same, of those whose Lease we took.
    pub fn ousted_may_land_until(&self) -> Option<Instant> {
        self.0.values().filter(|rival| rival.ousted).map(Rival::may_land_until).max()
    }
}

impl Rival {
    fn may_land_until(&self) -> Instant {
        self.seen + RENEW_DEADLINE + WRITE_LIFETIME
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(holder: &str, renewed: &str) -> Lease {
        let metadata = json!({"name": "lease", "namespace": "default", "resourceVersion": "7"});
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed});
        serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_version_that_comes_again_after_a_restore_is_no_sign_of_death() {
        let (early, late) = ("2026-01-01T00:00:00.000000Z", "2026-01-01T00:00:16.000000Z");
        for (holder, renewed, alive) in [("a", early, 0), ("a", late, 1), ("b", early, 1)] {
            let mut rivals = Rivals::default();
            rivals.observe(&lease("a", early), "us", Instant::now());
            tokio::time::advance(LEASE_DURATION).await;
            rivals.observe(&lease(holder, renewed), "us", Instant::now());
            assert_eq!(rivals.alive("default").count(), alive, "{holder} at {renewed}");
        }
    }
}
