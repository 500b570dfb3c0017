//! What rules ask of nodes. No I/O: the controller, the console and every preview call the same functions.

mod evaluate;
pub mod lint;
mod patch;
mod plan;
mod progress;

pub use evaluate::*;
pub use patch::{Extras, is_noted, mark, put_there};
pub use plan::*;
pub use progress::*;
