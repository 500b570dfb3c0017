//! Running in a cluster: the CRD, install and uninstall, the headless controller, its webhooks and the reporter.

#![allow(clippy::unwrap_used, clippy::panic)]

#[path = "../support/mod.rs"]
mod support;

mod controller;
mod crd;
mod harness;
mod install;
mod load;
mod pods;
mod reporter;
mod uninstall;
mod webhook;
