//! Answers drawn from a snapshot: findings, why a pod waits, blast radius, protected labels. No I/O.

mod blast;
mod bootstrap;
mod conditions;
mod draft;
mod eviction;
mod finding;
mod findings;
pub mod kubectl;
mod likeness;
mod placement;
mod reporters;
pub mod trust;
mod why;

pub use blast::{
    BlastRadius, Breach, Capacity, Eviction, Part, PodImpact, Replacement, Scenario, Steadiness, blast_radius,
};
pub use bootstrap::{BootstrapTime, bootstrap_time};
pub use draft::as_enforced;
pub use eviction::{Fate, fate};
pub use finding::{Evidence, Finding, fix_remarks};
pub use findings::{all_findings, blind_spots, findings, knows_the_rules, orphan_reason, rule_findings, worst_first};
pub use why::{PendingWorkload, WhyNode, WhyPod, held_by, pending_workloads, why_node, why_pod};
