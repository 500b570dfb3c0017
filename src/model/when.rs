//! A moment, as people type one.

use std::str::FromStr;

use chrono::{DateTime, NaiveDateTime, NaiveTime, TimeDelta};

use super::{Time, after, parse_span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum When {
    At(Time),
    /// In UTC, on the last day that had it.
    OfDay(NaiveTime),
    Ago(TimeDelta),
}

impl When {
    pub fn before(self, end: Time) -> Time {
        match self {
            Self::At(time) => time,
            Self::OfDay(time) => {
                let today = end.date_naive().and_time(time).and_utc();
                if today <= end { today } else { after(today, TimeDelta::days(-1)) }
            }
            Self::Ago(span) => after(end, -span),
        }
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let bare = text.trim_end_matches("UTC").trim_end().trim_end_matches('Z').replace('T', " ");
        let dated = |format| NaiveDateTime::parse_from_str(&bare, format).ok().map(|time| time.and_utc());
        let exact = DateTime::parse_from_rfc3339(text).ok().map(|time| time.to_utc());
        let at = exact.or_else(|| dated("%Y-%m-%d %H:%M:%S%.f")).or_else(|| dated("%Y-%m-%d %H:%M"));
        at.map(Self::At)
            .or_else(|| bare.parse().ok().map(Self::OfDay))
            .or_else(|| parse_span(text.trim_end_matches("ago")).ok().map(Self::Ago))
            .ok_or_else(|| "write it like 2027-01-08T09:41:00Z, 09:41 (in UTC) or 10m (ago)".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::stamp;

    #[test]
    fn reads_times_as_people_and_our_own_reports_write_them() {
        let end = "2027-01-08T10:00:00Z".parse().unwrap();
        for (text, meant) in [
            ("2027-01-08T09:41:07+02:00", Some("2027-01-08T07:41:07Z")),
            ("2027-01-08 09:41:07 UTC", Some("2027-01-08T09:41:07Z")),
            ("2027-01-08T09:41Z", Some("2027-01-08T09:41:00Z")),
            ("09:41", Some("2027-01-08T09:41:00Z")),
            ("23:30:05", Some("2027-01-07T23:30:05Z")),
            ("1h30m ago", Some("2027-01-08T08:30:00Z")),
            ("yesterday", None),
            ("10", None),
        ] {
            assert_eq!(text.parse::<When>().ok().map(|when| stamp(when.before(end))).as_deref(), meant, "{text}");
        }
    }
}
