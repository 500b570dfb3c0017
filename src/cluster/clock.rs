//! The wall clock, passed in so that a simulation can set it. Spans are measured with tokio's `Instant`, which a
//! simulation pauses.

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
use tokio::time::Instant;

use crate::model::{Time, after};

/// The default is the system's.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Time + Send + Sync>);

impl Default for Clock {
    fn default() -> Self {
        Self::new(Utc::now)
    }
}

impl Clock {
    pub fn new(read: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        Self(Arc::new(read))
    }

    /// Shows `start` now, and runs with tokio's time.
    pub fn starting_at(start: Time) -> Self {
        let started = Instant::now();
        Self::new(move || after(start, span(started.elapsed())))
    }

    pub fn now(&self) -> Time {
        (self.0)()
    }
}

/// A monotonic span as one that can be added to a [`Time`].
pub fn span(duration: std::time::Duration) -> TimeDelta {
    TimeDelta::from_std(duration).unwrap_or(TimeDelta::MAX)
}
