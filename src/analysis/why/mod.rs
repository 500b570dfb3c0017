//! Why a node is held, and why a pod is Pending.

mod node;
mod pending;
mod pod;
mod tally;

pub use node::{WhyNode, held_by, why_node};
pub use pending::{PendingWorkload, pending_workloads};
pub use pod::{WhyPod, why_pod};
