//! The rule editor: typing, completion, drafts and saved files.

#![allow(clippy::unwrap_used, clippy::panic)]

mod files;
#[path = "../support/mod.rs"]
mod support;
mod typing;
