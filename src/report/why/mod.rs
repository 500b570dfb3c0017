//! Why a node is held, and why a pod is Pending.

mod node;
mod pending;
mod pod;

pub use node::{WhyNode, why_node};
pub use pending::{PendingReport, pending_reports};
pub use pod::{WhyPod, why_pod};
