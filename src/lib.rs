//! A terminal operations console and controller for Kubernetes node readiness.
//!
//! Each module uses only those after it in this list: `cli`, `console`, `demo`, `reporter`, `controller`,
//! `cluster`, `analysis`, `gate`, `model`. The last three do no I/O.

pub mod analysis;
pub mod cli;
pub mod cluster;
pub mod console;
pub mod controller;
pub mod demo;
pub mod gate;
pub mod model;
pub mod reporter;
