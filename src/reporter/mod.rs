//! Turns an HTTP check into a node condition.

mod check;
mod condition;
mod endpoint;

use std::time::Duration;

use chrono::Utc;
pub use endpoint::Endpoint;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, MissedTickBehavior};

use self::check::{CheckResult, Checker, Reason};
use crate::{
    cluster::{Api, Call, paths},
    ops::{WriteError, guarded_write},
    serve::{Histogram, MetricType, MetricsPage},
};

const CHECK_SECONDS: &[f64] = &[0.005, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

pub struct Reporter {
    api: Api,
    node_path: String,
    condition: String,
    checker: Checker,
    heartbeat: Duration,
    counters: Mutex<Counters>,
}

struct Counters {
    durations: Histogram,
    /// By [`Reason`].
    checks: [u64; 3],
    written: u64,
    skipped: u64,
    failed: u64,
}

impl Reporter {
    /// An unchanged condition is written again once it is `heartbeat` old.
    pub fn new(api: Api, node: &str, condition: &str, endpoint: Endpoint, heartbeat: Duration) -> Self {
        let counters =
            Counters { durations: Histogram::new(CHECK_SECONDS), checks: [0; 3], written: 0, skipped: 0, failed: 0 };
        let (node_path, checker) = (paths::node(node), Checker::new(endpoint));
        Self { api, node_path, condition: condition.into(), checker, heartbeat, counters: Mutex::new(counters) }
    }

    /// Reports at once and then every `interval`, until it is dropped.
    pub async fn run(&self, interval: Duration) {
        let mut ticks = tokio::time::interval(interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.report().await;
        }
    }

    async fn report(&self) {
        let started = Instant::now();
        let health = self.checker.check().await;
        let took = started.elapsed();
        let outcome = self.publish(&health).await;
        let (reason, said) = (health.reason.as_str(), &health.message);
        match &outcome {
            Ok(true) => tracing::info!(reason, said, "wrote the condition"),
            Ok(false) => tracing::debug!(reason, "the condition is up to date"),
            Err(error) => tracing::error!(reason, %error, "cannot write the condition"),
        }
        let mut counters = self.counters.lock();
        counters.durations.observe(took.as_secs_f64());
        counters.checks[health.reason as usize] += 1;
        match outcome {
            Ok(true) => counters.written += 1,
            Ok(false) => counters.skipped += 1,
            Err(_) => counters.failed += 1,
        }
    }

    /// Whether there was anything to write. The role for constrained impersonation cannot patch, so the node goes
    /// back whole, as plain JSON, which keeps the fields that we do not know.
    async fn publish(&self, health: &CheckResult) -> Result<bool, WriteError> {
        let decide = |mut node: Value| {
            let changed = condition::set(&mut node, &self.condition, health, self.heartbeat, Utc::now())?;
            Ok(changed.then(|| Call::replace(format!("{}/status", self.node_path), &node).metadata_only()))
        };
        guarded_write(&self.api, &self.node_path, decide).await
    }

    pub fn metrics(&self) -> MetricsPage {
        let (counters, mut page) = (self.counters.lock(), MetricsPage::default());
        page.build_info("node_readiness_reporter_build_info");
        page.family("node_readiness_reporter_check_duration_seconds", MetricType::Histogram, "How long checks took.")
            .histogram(&[], &counters.durations);
        page.family("node_readiness_reporter_checks_total", MetricType::Counter, "Checks, by result.");
        for (result, reason) in [("healthy", Reason::Ok), ("unhealthy", Reason::NotReady), ("error", Reason::NoAnswer)]
        {
            page.sample(&[("result", result)], counters.checks[reason as usize]);
        }
        page.family("node_readiness_reporter_condition_writes_total", MetricType::Counter, "Writes, by result.");
        for (result, count) in
            [("success", counters.written), ("skipped", counters.skipped), ("error", counters.failed)]
        {
            page.sample(&[("result", result)], count);
        }
        page
    }
}
