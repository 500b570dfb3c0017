//! Checks rule files: what the API server or a webhook would refuse, and what they admit but cannot work.

mod admission;
mod flaw;
mod hints;
mod overlap;
mod problem;
mod read;
pub mod schema;
mod semantics;
mod structure;
mod talos;
pub mod yaml;

pub use admission::admission;
pub use flaw::{Excerpt, Flaw, Found, ProblemKind, SelectorFault, TaintKeyFault};
pub use hints::{FieldHint, slug, written};
pub use problem::{Place, Problem, Refuser};
pub use read::{Linter, PROBLEM_LIMIT, Reading, Strictness, read_rules};
pub use semantics::{ANNOTATIONS, OPERATORS, healthy_status, unknown_annotations};
pub use talos::{MachineRole, SettingKind, TalosSetting};
