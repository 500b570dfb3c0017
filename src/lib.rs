//! A terminal operations console and controller for Kubernetes node readiness.
//!
//! `docs/architecture.md` says what each module is for, and which may use which.

#![cfg_attr(test, allow(clippy::unwrap_used, clippy::panic))]

pub mod analysis;
pub mod cli;
pub mod cluster;
pub mod config;
pub mod console;
pub mod controller;
pub mod demo;
pub mod gate;
pub mod lint;
pub mod model;
pub mod ops;
pub mod recording;
pub mod report;
pub mod reporter;
pub mod serve;
