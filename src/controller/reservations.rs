//! Writes that add a rule's taint, and that the watch has yet to show. Each counts as made until we know better.
//!
//! A write carries the node's resourceVersion, so any other version in the watch settles it: the write is in that
//! version, or can never land. While the version stands, only time can settle it.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::model::{Node, Str};

/// The API server is told to give up on a node write after this long.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
/// No write lands later than this after it was sent: the server's timeout, and 5 s on the way there.
pub const WRITE_LIFETIME: Duration = Duration::from_secs(20);

/// By node name.
#[derive(Default)]
pub struct Reservations(HashMap<Str, Reservation>);

struct Reservation {
    version: Str,
    sent: Instant,
    /// When the try before this one was sent, if its outcome is not known either.
    earlier: Option<Instant>,
    /// The server has moved past `version`, so nothing more can land.
    superseded: bool,
}

impl Reservations {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, name: &Str) -> bool {
        self.0.contains_key(name)
    }

    pub fn add(&mut self, node: &Node) {
        let earlier = self.0.get(&node.name).filter(|old| old.version == node.version).map(|old| old.sent);
        let reservation =
            Reservation { version: node.version.clone(), sent: Instant::now(), earlier, superseded: false };
        self.0.insert(node.name.clone(), reservation);
    }

    /// The server accepted the write, or has a newer node. Even then it may have landed, if a proxy sent it twice.
    pub fn superseded(&mut self, name: &Str) {
        if let Some(reservation) = self.0.get_mut(name) {
            reservation.superseded = true;
        }
    }

    /// The server refused the latest try.
    pub fn refused(&mut self, name: &Str) {
        let Some(reservation) = self.0.get_mut(name) else { return };
        match reservation.earlier.take() {
            Some(sent) => reservation.sent = sent,
            None => _ = self.0.remove(name),
        }
    }

    /// The watch shows the node at this version, or as gone.
    pub fn settle(&mut self, name: &Str, version: Option<&Str>) {
        if self.0.get(name).is_some_and(|reservation| Some(&reservation.version) != version) {
            self.0.remove(name);
        }
    }

    /// From when a new list of nodes would settle one that the watch has not.
    pub fn first_expiry(&self) -> Option<Instant> {
        self.0.values().map(|reservation| reservation.sent + WRITE_LIFETIME).min()
    }

    /// The store has a list of nodes that was asked for at `asked`. It shows every write that had landed by then.
    pub fn expire(&mut self, asked: Instant) {
        self.0.retain(|_, reservation| asked < reservation.sent + WRITE_LIFETIME);
    }

    /// Until when one of them may land.
    pub fn may_land_until(&self) -> Option<Instant> {
        let open = self.0.values().filter(|reservation| !reservation.superseded);
        open.map(|reservation| reservation.sent + WRITE_LIFETIME).max()
    }
}
