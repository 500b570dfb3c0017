//! Instants and spans.

use std::fmt;

use chrono::{DateTime, Datelike, SecondsFormat, TimeDelta, Utc};
use serde::{Deserialize, Deserializer, de};

pub type Time = DateTime<Utc>;

/// A timestamp as it came. The API server stores some that nobody can read back, such as one in the year 10000.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stamp {
    #[default]
    Absent,
    Unreadable,
    At(Time),
}

impl Stamp {
    /// One that cannot be read is absent.
    pub fn time(self) -> Option<Time> {
        match self {
            Self::At(time) => Some(time),
            Self::Absent | Self::Unreadable => None,
        }
    }
}

impl<'de> Deserialize<'de> for Stamp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Text;
        impl<'de> de::Visitor<'de> for Text {
            type Value = Stamp;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a time such as 2030-01-31T12:00:00Z")
            }
            fn visit_none<E>(self) -> Result<Stamp, E> {
                Ok(Stamp::Absent)
            }
            fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<Stamp, D::Error> {
                from.deserialize_string(self)
            }
            fn visit_str<E>(self, text: &str) -> Result<Stamp, E> {
                let time = text.parse().ok().filter(|time: &Time| (0..=9999).contains(&time.year()));
                Ok(time.map_or(Stamp::Unreadable, Stamp::At))
            }
        }
        from.deserialize_option(Text)
    }
}

/// For `deserialize_with`: see [`Stamp::time`].
pub fn time_or_absent<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Time>, D::Error> {
    Ok(Stamp::deserialize(from)?.time())
}

/// The form that Kubernetes stores: whole seconds, UTC.
pub fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// The same to the microsecond, as in a Lease or an Event.
pub fn micro_stamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, true)
}

/// A span in its largest sensible unit, as in kubectl's AGE column.
pub fn age(span: TimeDelta) -> String {
    match span.num_seconds().max(0) {
        s @ 0..120 => format!("{s}s"),
        s @ 120..7200 => format!("{}m", s / 60),
        s @ 7200..172_800 => format!("{}h", s / 3600),
        s => format!("{}d", s / 86_400),
    }
}

/// Like [`age`], down to milliseconds.
pub fn latency(span: TimeDelta) -> String {
    match span.num_milliseconds().max(0) {
        0..10 => format!("{:.1} ms", span.as_seconds_f64().max(0.0) * 1000.0),
        ms @ 10..1000 => format!("{ms} ms"),
        ms @ 1000..60_000 => format!("{:.1} s", ms as f64 / 1000.0),
        _ => age(span),
    }
}

/// `time + span`, or the end of time: clusters can hold any date.
pub fn after(time: Time, span: TimeDelta) -> Time {
    time.checked_add_signed(span).unwrap_or(Time::MAX_UTC)
}

/// When something began, and whether that is known or inferred.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct Since {
    pub at: Time,
    pub estimate: bool,
}

impl Since {
    /// "18m", or "~18m" for an estimate.
    pub fn age(self, now: Time) -> String {
        format!("{}{}", if self.estimate { "~" } else { "" }, age(now - self.at))
    }
}
