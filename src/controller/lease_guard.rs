//! The right to write, which lapses unless the Lease is renewed.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{cluster::Store, model::Time};

/// Writing stops this long after the last renewal was sent, well before anybody else may take over.
pub const RENEW_DEADLINE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct LeaseGuard {
    store: Store,
    /// `None` where no leader is elected.
    renewed: Option<Arc<Mutex<Moment>>>,
}

/// By both clocks: the monotonic one stops while a laptop sleeps, and the wall clock can be set back.
#[derive(Clone, Copy)]
pub struct Moment(Instant, Time);

impl Moment {
    pub fn now(store: &Store) -> Self {
        Self(Instant::now(), store.now())
    }
}

impl LeaseGuard {
    pub fn unlimited(store: &Store) -> Self {
        Self { store: store.clone(), renewed: None }
    }

    /// `sent` is when the request that won the Lease left.
    pub fn since(sent: Moment, store: &Store) -> Self {
        Self { store: store.clone(), renewed: Some(Arc::new(Mutex::new(sent))) }
    }

    pub fn is_valid(&self) -> bool {
        !self.remaining().is_zero()
    }

    pub fn remaining(&self) -> Duration {
        let Some(renewed) = &self.renewed else { return Duration::MAX };
        let (Moment(instant, time), now) = (*renewed.lock(), Moment::now(&self.store));
        RENEW_DEADLINE.saturating_sub((now.0 - instant).max((now.1 - time).to_std().unwrap_or_default()))
    }

    pub fn renew(&self, sent: Moment) {
        if let Some(renewed) = &self.renewed {
            *renewed.lock() = sent;
        }
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;

    use super::*;
    use crate::{cluster::Clock, model::Cluster};

    #[tokio::test(start_paused = true)]
    async fn it_lapses_when_either_clock_says_so() {
        for (running, wall, valid) in [(9, 9, true), (10, 10, false), (1, 3600, false), (11, -3600, false)] {
            let store =
                Store::with_clock(Cluster::default(), Clock::new(move || Time::UNIX_EPOCH + TimeDelta::seconds(wall)));
            let guard = LeaseGuard::since(Moment(Instant::now(), Time::UNIX_EPOCH), &store);
            tokio::time::advance(Duration::from_secs(running)).await;
            assert_eq!(guard.is_valid(), valid, "{running} s running, {wall} s on the wall");
        }
    }
}
