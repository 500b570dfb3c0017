//! What a person asks to be done to a cluster: guarded writes, replacing a rule, installing.

mod edits;
pub mod install;
pub mod replace;
pub mod trust;
mod write;

pub use edits::{EditError, changed_meanwhile, cordon, delete_rule, patch_node, patch_rule, remove_taints};
use edits::{deletion, patch_at};
pub use replace::apply_rule;
pub use write::{Outcome, Preview, Write};
