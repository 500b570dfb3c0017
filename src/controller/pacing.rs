//! When statuses and Events are written: in a lull between node writes, but not later than a limit.

use std::time::Duration;

use tokio::time::Instant;

/// What the enforcer is doing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    WritingNodes,
    Idle,
    /// About to stop, so nothing should wait.
    Leaving,
}

pub struct Pacing {
    last_node_write: Instant,
}

/// The waits of one turn of the loop.
pub struct Schedule<'a> {
    pub now: Instant,
    pub is_leaving: bool,
    /// How long nodes must go unwritten for it to be a lull.
    pub lull: Duration,
    /// When the lull begins, unless a node is written first.
    pub lull_at: Instant,
    /// The longest wait, under steady churn.
    pub longest: Duration,
    wake: &'a mut Instant,
}

impl Pacing {
    pub fn new() -> Self {
        Self { last_node_write: Instant::now() }
    }

    /// A status costs the server time in proportion to the fleet, so bigger fleets wait longer.
    pub fn schedule<'a>(&mut self, activity: Activity, nodes: usize, wake: &'a mut Instant) -> Schedule<'a> {
        let now = Instant::now();
        if activity == Activity::WritingNodes {
            self.last_node_write = now;
        }
        let (is_leaving, nodes) = (activity == Activity::Leaving, nodes as u64);
        let [lull, longest] =
            if is_leaving { [0, 0] } else { [(100 + nodes / 2).min(2000), (2000 + 8 * nodes).min(30_000)] }
                .map(Duration::from_millis);
        Schedule { now, is_leaving, lull, lull_at: self.last_node_write + lull, longest, wake }
    }
}

impl Schedule<'_> {
    /// If `at` has not come yet, the loop wakes for it.
    pub fn is_due(&mut self, at: Instant) -> bool {
        if at > self.now {
            *self.wake = at.min(*self.wake);
        }
        at <= self.now
    }
}
