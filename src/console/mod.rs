//! The terminal console.
//!
//! [`update`] turns each message into a change of [`State`] and a list of effects, [`draw`] only reads that state,
//! and `runtime` does all the I/O. Slow analysis is a [`Question`], answered on another thread.

mod action;
mod editing;
pub mod editor;
mod enforcer;
mod filter;
mod fleet;
mod input;
mod item;
mod keymap;
mod layout;
mod message;
mod node_list;
mod overlay;
mod proposal;
mod question;
mod runtime;
mod sheet;
mod state;
mod theme;
mod update;
mod views;

pub use action::Action;
pub use keymap::{KEYMAPS, Keymap};
pub use message::{Effect, Message};
pub use proposal::{Departure, Proposal};
pub use question::Question;
pub use runtime::{Connector, Launch, Link, run};
pub use state::{Hosting, Place, Settings, Source, State, View};
pub use theme::{THEMES, Theme};
pub use update::{settle, update};
pub use views::draw;
