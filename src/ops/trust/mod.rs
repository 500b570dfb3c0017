//! What keeps nodes from labelling themselves, and acting on the labels that they have.

mod act;
mod admission;
mod bindings;
mod guards;

pub use act::{remove_label, vouch};
pub use admission::{Answer, Check};
pub use guards::{Guards, guards};
