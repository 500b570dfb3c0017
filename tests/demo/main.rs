//! The demo's API and fleet, held against a real API server.

#[path = "../support/mod.rs"]
mod support;

mod harness;
