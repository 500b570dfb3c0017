//! The terminal console.

mod config;
pub mod editor;

pub use config::*;
