//! Findings, why, blast radius, saved files, and the commands that print them.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod blast;
mod commands;
mod deadlocks;
mod findings;
mod fixtures;
mod gates;
mod health;
mod live;
mod manual;
mod narrow;
mod observed;
mod saved;
mod why;
