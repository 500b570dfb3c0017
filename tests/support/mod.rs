//! What the integration tests and benchmarks share: a real control plane, a terminal, and ways to wait.
//!
//! Include it with `#[path = "../support/mod.rs"] mod support;`.

// Each binary uses only part of this module.
#![allow(dead_code, unused_imports)]

mod control_plane;
mod json;
mod objects;
pub mod pki;
mod plain_rule;
mod process;
pub mod programs;
mod proxy;
mod pty;
mod replay;
mod run;
mod running;
mod usage;
mod wait;

pub use control_plane::{ControlPlane, Options, Shared, client_for};
pub use json::{CRDS, Json, NODES, PODS, RBAC, RULES, Refusal, pods_in};
pub use objects::{condition, gate, merged, node, pod, rule, rule_crd, taint, taint_keys, tainted, user};
pub use plain_rule::{PLAIN, plain_with};
pub use proxy::Proxy;
pub use pty::{Pty, PtyOptions, binary, command};
pub use replay::{assert_same, assert_survives_recording};
pub use run::{Finished, finish, signal};
pub use running::{Running, unelected};
pub use usage::memory;
pub use wait::{PATIENCE, eventually};
