//! The terminal console.

mod config;

pub use config::*;
