//! Protected labels: who set them, what depends on them, and what stops a node from setting them.

mod audit;
mod dependants;
mod findings;
mod grant;
mod labels;
pub(super) mod log;
mod origin;

pub use audit::{Audit, audit};
pub use dependants::{Dependant, Placed, Reliance, Usage};
pub use findings::{Applied, findings};
pub use grant::{Grant, Holder};
pub use labels::{LabelFacts, SetBy, labels};
pub use log::{AuditTrail, Coverage, Logged, LoggedWrite};
pub use origin::{Field, Origin, Route, Source, VOUCHER, flags};

/// An admission policy and its binding, as YAML, that keep a node from marking its own bootstrap as done.
pub const BOOTSTRAP_POLICY: &str = include_str!("bootstrap-policy.yaml");
/// The name of both objects in [`BOOTSTRAP_POLICY`].
pub const BOOTSTRAP_POLICY_NAME: &str = "nodegate-guard-bootstrap";
