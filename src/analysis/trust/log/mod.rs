//! What an audit log proves about writes to nodes.

mod body;
pub(in crate::analysis) mod event;
mod incidents;
mod trail;

pub use incidents::{Logged, LoggedWrite};
pub use trail::{AuditTrail, Coverage};
