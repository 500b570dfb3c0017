//! Other holders of the Lease, in any namespace. As in client-go, a holder is alive until we have seen its Lease
//! unchanged for the whole duration. Its timestamps are by its own clock, and count for nothing.

use std::{collections::BTreeMap, time::Duration};

use tokio::time::Instant;

use super::{lease_guard::RENEW_DEADLINE, reservations::WRITE_LIFETIME};
use crate::model::{Lease, Str};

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
            Some(rival) if rival.lease.version == lease.version && !rival.ousted => rival.confirmed = asked,
            _ => {
                let rival = Rival { lease: lease.clone(), seen: Instant::now(), confirmed: asked, ousted: false };
                self.0.insert(lease.namespace.clone(), rival);
            }
        }
    }

    /// A request that left at `asked` found no Lease in the namespaces that `lacks` accepts.
    pub fn observe_absence(&mut self, lacks: impl Fn(&Str) -> bool, asked: Instant) {
        for (_, rival) in self.0.iter_mut().filter(|(namespace, _)| lacks(namespace)) {
            rival.confirmed = asked;
        }
    }

    pub fn alive(&self) -> impl Iterator<Item = &Lease> {
        let is_alive = |rival: &&Rival| {
            let duration = rival.lease.duration.to_std().unwrap_or(Duration::ZERO);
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
