//! The pieces that views and dialogs are drawn with.

pub mod map;
pub mod outage;
pub mod panel;
pub mod table;
