//! Reaching a cluster wherever kubectl does: kubeconfigs, proxies, credentials and compression.

#![allow(clippy::unwrap_used, clippy::panic)]

mod certificates;
mod compression;
mod kubeconfigs;
mod plugins;
mod proxies;
mod relay;
mod slow_links;
#[path = "../support/mod.rs"]
mod support;
mod tokens;
mod world;
