//! Reading a cluster: the client, lists, watches, the store, saved files and audit logs.

mod api;
mod audit_log;
mod clock;
mod compression;
mod connect;
mod error;
mod incoming;
mod list;
mod login;
pub mod paths;
mod pod_log;
mod reader;
pub mod saved;
mod splitter;
mod store;
mod text;
mod watch;

pub use api::{Access, Api, Call, Reply};
pub use audit_log::{LogError, LogSummary, read_audit_events, read_log};
pub use clock::{Clock, span};
pub use connect::{LocateError, Located, Target};
pub use error::{ApiError, Optional, root_cause};
pub use list::{Head, Listing, Metadata, list};
pub use login::Prompts;
pub use pod_log::{LogSource, LogTail, PodLog};
pub use reader::Reader;
pub use store::{Follower, Store};
pub use text::{gather_files, open_text, read_regular_file, read_text, source_name};
pub use watch::{LONGEST_GAP, Watches, backoff, snapshot, watch};
