//! All Kubernetes I/O: the client, watches, writes and saved files.

mod api;
mod clock;
mod compression;
mod connect;
mod edits;
mod error;
mod incoming;
pub mod install;
mod list;
mod login;
pub mod paths;
pub mod replace;
pub mod saved;
mod store;
mod text;
pub mod trust;
mod watch;

pub use api::*;
pub use clock::{Clock, span};
pub use connect::*;
pub use edits::*;
pub use error::*;
pub use list::*;
pub use login::Prompts;
pub use replace::apply_rule;
pub use store::*;
pub use text::*;
pub use watch::*;
