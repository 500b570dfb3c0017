//! Answers drawn from a snapshot: findings, why a pod waits, blast radius, protected labels. No I/O.

mod finding;
pub mod trust;

pub use finding::*;
