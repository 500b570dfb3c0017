//! The lint.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod command;
mod reading;
mod server;

use support::{PLAIN, plain_with};
