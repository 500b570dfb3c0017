//! What NoExecute taints do to a pod that is already on the node.

use chrono::TimeDelta;

use super::{Effect, Shape, Taint};

/// The seconds of a [`Fate::Evicted`], cut down to what a span can hold.
pub fn grace(seconds: u64) -> TimeDelta {
    TimeDelta::seconds(seconds.min(u32::MAX.into()).cast_signed())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// After this many seconds; 0 is at once.
    Evicted(u64),
    /// It rests on a toleration operator that we do not know.
    Unknown,
    Stays,
}

/// Only the first toleration that matches counts, even if a later one is more lenient.
pub fn fate(shape: &Shape, taint: &Taint) -> Fate {
    if taint.effect != Effect::NoExecute {
        return Fate::Stays;
    }
    let first = shape.tolerations.iter().map(|it| (it.tolerates(taint), it.seconds)).find(|it| it.0 != Some(false));
    match first {
        None => Fate::Evicted(0),
        Some((None, _)) => Fate::Unknown,
        Some((_, Some(seconds))) => Fate::Evicted(seconds.try_into().unwrap_or(0)),
        Some((_, None)) => Fate::Stays,
    }
}
