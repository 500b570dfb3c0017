//! The one stream: everything that changes a [`Cluster`](super::Cluster), as values.

use super::{
    AnyChange, Key, Kind, KubeEvent, Object, Outage, Past, Pod, Regarding, Str, Subject, Time, Unreadable, What,
};

/// The same events in the same order always give the same cluster.
#[derive(Debug)]
pub struct Event {
    /// By our clock.
    pub at: Time,
    pub update: Update,
}

impl Event {
    pub fn new(at: Time, update: impl Into<Update>) -> Self {
        Self { at, update: update.into() }
    }
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "an event is applied as soon as it is made")]
pub enum Update {
    Objects(AnyChange),
    Feed(Kind, FeedChange),
    /// Some of the pods, ahead of the whole list or in place of it.
    SomePods(PodQuery, Vec<Pod>),
    /// The Kubernetes Events of one object, or why they cannot be read.
    Events(Regarding, Result<Vec<KubeEvent>, String>),
    /// An entry for the timeline.
    Note(Subject, What),
    /// What goes in the timeline before all that it has.
    Past(Past),
    /// The API server's clock now shows a time between these two.
    ServerClock {
        earliest: Time,
        latest: Time,
    },
    /// Our clock was set, or the machine slept.
    ClockJumped,
}

/// A part of the pods that the API server can pick out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodQuery {
    Unscheduled,
    /// They have a node, and are still Pending.
    Starting,
    OnNode(Str),
    /// By a label selector.
    Labelled(String),
}

/// One step of a list and watch.
#[derive(Debug)]
pub enum Change<T> {
    /// Every readable object of the kind. Those not in it are gone.
    Listed(Vec<T>),
    Put(T),
    Deleted(Key),
    /// It was written, and what we knew of it no longer holds.
    Unreadable(Unreadable),
}

#[derive(Debug)]
pub enum FeedChange {
    /// How many objects the list under way has brought.
    Progress(usize),
    /// All that the list which comes next leaves out.
    Unreadable(Vec<Unreadable>),
    /// The namespace to which the list that comes next is confined, if any.
    OnlyIn(Option<Str>),
    /// A watch is running.
    Live,
    Failed(Outage),
}

impl<T: Object> From<Change<T>> for Update {
    fn from(change: Change<T>) -> Self {
        Self::Objects(T::any_change(change))
    }
}
