//! Why a node is held, and why a pod is Pending.

mod contents;
mod node;
mod pending;
mod pod;
mod rules;
mod workload;

pub use contents::{event_rows, gate_names, node_rows, pod_rows, pod_state};
pub use node::{WhyNode, why_node};
pub use pending::{PendingReport, pending_reports};
pub(super) use pending::{cause_line, next_step, scheduler_remarks, smallest_change};
pub use pod::{WhyPod, why_pod};
pub use workload::why_workload;
