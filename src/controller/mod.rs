//! The loop that enforces the rules.

mod observe;

pub use observe::*;
