//! The words for what `analysis` finds: once, for the console, text and Markdown.

mod agents;
mod conditions;
mod finding;
mod history;
mod impact;
mod kubectl;
mod labels;
mod problem;
mod remark;
mod why;

pub use agents::{diagnosis_sentence, gate_remarks};
pub use finding::{FindingReport, blind_spots, correlation, describe, describe_all, why_unread};
pub use history::{
    backtest_remarks, coverage_line, coverage_remarks, incident_headline, incident_remarks, incident_steps,
    joins_sentence, moment, pool_startup_rows,
};
pub use impact::share_bar;
pub use kubectl::Destination;
pub use labels::LabelReport;
pub use problem::problem_line;
pub use remark::{Entries, Link, Listing, Remark, Row, Tone, fix_remarks, remarks_text};
pub use why::{
    PendingReport, WhyNode, WhyPod, event_rows, gate_names, node_rows, pending_reports, pod_rows, pod_state, why_node,
    why_pod, why_workload,
};
