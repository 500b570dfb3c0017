//! The demo's API and fleet, held against a real API server.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod conformance;
mod harness;
mod life;
mod memory_api;
mod on_cluster;
mod scene;

use serde_json::Value;

/// The events of a watch that lasts one second. `path` already has a query.
async fn watch(api: &support::Json, path: &str) -> Vec<Value> {
    match api.get(&format!("{path}&watch=true&timeoutSeconds=1")).await {
        Value::String(lines) => lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect(),
        only_event => vec![only_event],
    }
}
