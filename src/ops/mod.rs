//! What a person asks to be done to a cluster: guarded writes, replacing a rule, installing.

mod edits;
mod guarded;
pub mod install;
mod remedy;
pub mod replace;
mod right;
pub mod trust;
mod write;

pub use edits::{changed_meanwhile, cordon, delete_rule, patch_node, patch_rule, remove_taints};
use edits::{deletion, patch_at};
pub use guarded::{WriteError, guarded_write};
pub use replace::apply_rule;
pub use right::Right;
pub use write::{Outcome, Preview, Write};
