//! Instants and spans.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

pub type Time = DateTime<Utc>;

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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
