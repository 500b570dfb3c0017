//! Where each kind of object comes from, and whether it can be believed.

use imbl::OrdMap;

use super::{Key, Str, Time};

/// Missing is not zero: only a listed feed may be counted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Feed {
    /// A whole list has arrived at least once.
    pub listed: bool,
    /// Listing them all is forbidden, and those of this namespace were listed instead.
    pub only_in: Option<Str>,
    /// How many objects the list under way has brought.
    pub progress: usize,
    /// Why it is not current.
    pub outage: Option<Outage>,
    /// Objects that are left out because they cannot be decoded, and why.
    pub unreadable: OrdMap<Key, Str>,
}

/// An object that cannot be decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct Unreadable {
    pub key: Key,
    pub cause: Str,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Outage {
    pub cause: Cause,
    /// Plain words, with the next step.
    pub message: String,
    /// When the data was last known to be current.
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No answer, or none that makes sense.
    Unreachable,
    /// The credentials are missing or have expired.
    Unauthenticated,
    Forbidden,
    /// The server has no such kind, or the saved files hold none of it.
    Absent,
}

impl Feed {
    pub fn is_live(&self) -> bool {
        self.listed && self.outage.is_none()
    }

    /// Nothing more is about to arrive: it was listed, or it failed.
    pub fn is_settled(&self) -> bool {
        self.listed || self.only_in.is_some() || self.outage.is_some()
    }

    /// It was not read, and there may be some. Saved files without it, and a server without it, have none.
    pub fn is_withheld(&self) -> bool {
        !self.listed && self.cause() != Some(Cause::Absent)
    }

    /// Whether every object of this namespace was listed.
    pub fn covers(&self, namespace: &Str) -> bool {
        self.listed || self.only_in.as_ref() == Some(namespace)
    }

    pub fn cause(&self) -> Option<Cause> {
        self.outage.as_ref().map(|outage| outage.cause)
    }
}
