//! The words for what `analysis` finds: once, for the console, text and Markdown.

pub use crate::model::{Remark, Tone};
