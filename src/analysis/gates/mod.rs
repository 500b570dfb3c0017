//! Other tools' startup taints: why each is still on a node, and how each gate is getting on.

mod diagnosis;
mod profile;
mod progress;

pub use diagnosis::{Diagnoser, Diagnosis, GateCause, GateCauseKind, Reopening};
pub use profile::Remover;
pub use progress::{GateProgress, gate_progress};
