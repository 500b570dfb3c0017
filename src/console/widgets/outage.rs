//! What to say of a kind that is not listed.

use crate::{
    console::{Action, State, theme::Ink},
    model::{Cause, Kind},
};

/// Why there is nothing of this kind to show yet, with the next step.
pub fn missing(state: &State, kind: Kind) -> Option<(Ink, String)> {
    let feed = state.cluster.feed(kind);
    let resource = kind.resource();
    Some(match &feed.outage {
        Some(outage) if outage.cause == Cause::Absent => {
            (Ink::Text, format!("{}{}", outage.message, next_key(state, kind)))
        }
        _ if feed.listed || feed.only_in.is_some() => return None,
        Some(outage) => (Ink::Bad, format!("{}{}", outage.message, next_key(state, kind))),
        None if feed.progress == 0 => (Ink::Quiet, format!("Loading {resource}…")),
        None => (Ink::Quiet, format!("Loading {resource}… {} so far", feed.progress)),
    })
}

/// The key that mends a feed's outage, as the end of a sentence.
pub fn next_key(state: &State, kind: Kind) -> String {
    let action = match state.cluster.feed(kind).cause() {
        Some(Cause::Unauthenticated) => Action::LogIn,
        Some(Cause::Absent) if kind == Kind::Rules => Action::InstallCrd,
        _ => return String::new(),
    };
    if state.obstacle(action).is_some() {
        String::new()
    } else {
        format!(" (press {})", state.settings.keymap.cue(action))
    }
}
