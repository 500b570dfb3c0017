//! History, recordings, rewinding and back-tests.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod backtest;
mod churn;
mod console;
mod incidents;
mod live;
mod recording;
