//! Which rules hold a node, and why a pod is Pending.

mod fit;
mod pending;

pub use fit::{Fit, Group, PendingCause, Reason, Trail, fit, held_by, trails};
pub use pending::{PendingWorkload, pending_workloads};
