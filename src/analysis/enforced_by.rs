//! Who enforces the rules, as far as the cluster shows.

use chrono::TimeDelta;

use crate::model::{Cluster, Kind, Lease, Str, Time, after};

/// A status written this lately points to a controller that is still running.
const LATELY: TimeDelta = TimeDelta::minutes(10);

pub enum EnforcedBy<'a> {
    Holder(&'a Lease),
    /// It holds no Lease that we can see, but it wrote a rule's status, under this name and at this time.
    Unseen(&'a Str, Time),
    /// The Leases cannot be read.
    Unknown,
    Nobody,
}

impl<'a> EnforcedBy<'a> {
    pub fn of(cluster: &'a Cluster, now: Time) -> Self {
        if let Some(lease) = cluster.live_lease(now) {
            return Self::Holder(lease);
        }
        let last_lease = cluster.leases.values().filter_map(|lease| lease.renewed).max();
        let writes = cluster.rules.values().filter_map(|rule| rule.record.written.as_ref());
        // What the last holder of a Lease wrote before it stopped points to nobody.
        let mut unexplained =
            writes.filter(|(_, at)| last_lease.is_none_or(|end| after(end, TimeDelta::seconds(15)) < *at));
        match unexplained.find(|(_, at)| now < after(*at, LATELY)) {
            Some((manager, at)) => Self::Unseen(manager, *at),
            None if cluster.feed(Kind::Leases).is_live() => Self::Nobody,
            None => Self::Unknown,
        }
    }
}
