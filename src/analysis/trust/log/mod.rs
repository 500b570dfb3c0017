//! What an audit log proves about writes to nodes.

mod body;
mod event;
mod incidents;
mod ledger;

pub use ledger::{Coverage, Ledger};
