//! Answers drawn from a snapshot: findings, why a pod waits, blast radius, protected labels. No I/O.

pub mod agents;
mod blast;
mod bootstrap;
mod conditions;
mod correlation;
mod edit;
mod enforced_by;
mod finding;
pub mod findings;
pub mod gates;
pub mod history;
mod placement;
mod reporters;
pub mod trust;
pub mod why;

pub use blast::{
    BlastRadius, Breach, Capacity, Danger, EvictedAgent, Eviction, FailedJob, Impact, Part, PodImpact, Replacement,
    Scenario, Steadiness, blast_radius, simulate,
};
pub use bootstrap::{BootstrapTime, bootstrap_time};
pub use conditions::{ConditionState, PATIENCE, Unmet, flaps, is_new, joining};
pub use correlation::Correlation;
pub use edit::{Edit, as_enforced, edited};
pub use enforced_by::EnforcedBy;
pub use finding::{About, Evidence, Facts, Finding, FindingId, FindingKind, Harm, Remedy, Waiting};
pub use findings::{
    all_findings, findings, rule_findings,
    taints::{knows_the_rules, orphan_reason},
    worst_first,
};
pub use placement::{Blocker, Hindrance, VolumeObstacle};
pub use reporters::{FoundBy, ReporterState, ReporterStatus, ReporterSummary};
pub use why::held_by;
