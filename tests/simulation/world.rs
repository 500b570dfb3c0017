//! What everybody in one run shares: the server, true time, the dice and the record.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use nodegate::{cluster::Clock, demo::MemoryApi, model::Time};
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::oracle::Oracle;

pub const NODES: &str = "/api/v1/nodes";
pub const RULES: &str = "/apis/readiness.node.x-k8s.io/v1alpha1/nodereadinessrules";

#[derive(Clone, Copy, PartialEq)]
pub enum Tracing {
    Off,
    On,
}

#[derive(Default)]
pub struct Outcome {
    /// The first promise that was broken.
    pub violation: Option<String>,
    pub history: Vec<String>,
    pub holds: u64,
    pub releases: u64,
}

pub struct World {
    pub server: MemoryApi,
    /// True time, which is also the server's.
    pub clock: Clock,
    /// Cancelled when the server stops, which ends every connection and every request on its way.
    pub uptime: Mutex<CancellationToken>,
    pub oracle: Mutex<Oracle>,
    pub outcome: Mutex<Outcome>,
    dice: Mutex<fastrand::Rng>,
    started: Instant,
    tracing: Tracing,
}

impl World {
    pub fn new(seed: u64, tracing: Tracing) -> Arc<Self> {
        let clock = Clock::starting_at(Time::from_timestamp(1_900_000_000, 0).unwrap());
        Arc::new(Self {
            server: MemoryApi::with_clock(clock.clone()),
            clock,
            uptime: Mutex::default(),
            oracle: Mutex::default(),
            outcome: Mutex::default(),
            dice: Mutex::new(fastrand::Rng::with_seed(!seed)),
            started: Instant::now(),
            tracing,
        })
    }

    /// True seconds since the run began.
    pub fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    pub fn dice(&self) -> MutexGuard<'_, fastrand::Rng> {
        self.dice.lock()
    }

    pub fn chance(&self, percent: u8) -> bool {
        self.dice().u8(..100) < percent
    }

    pub fn pick<T: Copy>(&self, options: &[T]) -> T {
        options[self.dice().usize(..options.len())]
    }

    pub fn up_to(&self, millis: u64) -> Duration {
        Duration::from_millis(self.dice().u64(1..=millis))
    }

    pub fn log(&self, line: impl FnOnce() -> String) {
        if self.tracing == Tracing::On {
            let line = format!("{:8.3}  {}", self.now(), line());
            self.outcome.lock().history.push(line);
        }
    }

    pub fn violate(&self, what: String) {
        self.log(|| format!("VIOLATION: {what}"));
        self.outcome.lock().violation.get_or_insert(what);
    }

    /// A request that no fault touches, from a person or a kubelet. Null if it is refused.
    pub fn send(&self, method: Method, path: &str, body: &Value) -> Value {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header("content-type", content_type);
        let (head, ()) = request.header("user-agent", "other").body(()).unwrap().into_parts();
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body).unwrap() };
        json_of(self.server.serve(&head, &body))
    }

    pub fn get(&self, path: &str) -> Value {
        self.send(Method::GET, path, &Value::Null)
    }

    pub fn list(&self, path: &str) -> Vec<Value> {
        match self.get(path)["items"].take() {
            Value::Array(items) => items,
            other => panic!("{path} lists {other}"),
        }
    }
}

fn json_of(response: Response<impl BodyExt<Error: std::fmt::Debug>>) -> Value {
    if !response.status().is_success() {
        return Value::Null;
    }
    let body = tokio::task::unconstrained(response.into_body().collect()).now_or_never().expect("it is in memory");
    serde_json::from_slice(&body.unwrap().to_bytes()).unwrap()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
