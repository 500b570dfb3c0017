//! The lint, and replacing a rule.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod command;
mod reading;
mod replace;
mod server;

use support::{PLAIN, plain_with};
