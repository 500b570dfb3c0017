//! Reaching a cluster wherever kubectl does: kubeconfigs, proxies, credentials and compression.

mod certificates;
mod compression;
mod kubeconfigs;
mod plugins;
mod proxies;
mod relay;
#[path = "../support/mod.rs"]
mod support;
mod tokens;
mod world;
