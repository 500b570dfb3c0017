//! Which rules hold a node, and why a pod is Pending.

mod fit;
mod pending;

pub use fit::{Confinement, Fit, PendingCause, Reason, SmallestChange, Step, Trail, fit, held_by, trails};
pub use pending::{PendingPods, PendingWorkload, pending_workloads};
