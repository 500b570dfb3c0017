//! Placement and evictions, held against the real scheduler and the real controllers.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod evictions;
mod extender;
mod features;
mod scene;
mod scheduler;
