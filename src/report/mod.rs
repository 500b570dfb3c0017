//! The words for what `analysis` finds: once, for the console, text and Markdown.

mod conditions;
mod finding;
mod impact;
mod kubectl;
mod labels;
mod problem;
mod remark;
mod why;

pub use finding::{FindingReport, blind_spots, describe, describe_all};
pub use labels::LabelReport;
pub use problem::problem_line;
pub use remark::{Remark, Tone, fix_remarks};
pub use why::{PendingReport, WhyNode, WhyPod, pending_reports, why_node, why_pod};
