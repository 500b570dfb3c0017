//! The terminal console.
//!
//! [`update`] turns each message into a change of [`State`] and a list of effects, [`draw`] only reads that state,
//! and `runtime` does all the I/O. Slow analysis is a [`Question`], answered on another thread.

mod action;
mod draw;
pub mod editor;
mod filter;
mod fleet;
mod fuzzy;
mod input;
mod item;
mod keymap;
mod message;
mod proposal;
mod question;
mod runtime;
mod sheet;
mod state;
mod theme;
mod update;
mod views;
mod widgets;

pub use action::Action;
pub use draw::draw;
pub use keymap::{KEYMAPS, Keymap};
pub use message::{Effect, Message, Seek};
pub use proposal::{Departure, Proposal};
pub use question::Question;
pub use runtime::{Connector, FoundCluster, Launch, RecordingFolder, run};
pub use state::{ClusterInfo, ClusterSource, Hosting, Settings, State, View};
pub use theme::{THEMES, Theme};
pub use update::{settle, update};
pub use views::{VIEWS, view_names};
