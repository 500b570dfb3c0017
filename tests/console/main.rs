//! The console: its screens, driven by keys, and the binary in a pseudo-terminal.

#![allow(clippy::unwrap_used, clippy::panic)]

mod acting;
mod command_line;
mod connection;
mod dialogs;
mod driver;
mod editing;
mod files;
mod findings;
mod fixes;
mod hosting;
mod links;
mod logs;
mod screens;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod world;
