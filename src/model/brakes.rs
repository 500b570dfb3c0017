//! The annotations that limit what a rule does.

use std::{collections::BTreeMap, fmt};

use chrono::TimeDelta;

use super::{Labels, Str, Time, is_subdomain, stamp};

pub const MAX_HELD: &str = "nodegate/max-held";
pub const HOLD_AFTER: &str = "nodegate/hold-after";
pub const RELEASE_AFTER: &str = "nodegate/release-after";
pub const STALE_AFTER: &str = "nodegate/stale-after";
pub const EXEMPT: &str = "nodegate/exempt";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Brakes {
    pub max_held: Option<Limit>,
    pub hold_after: Option<TimeDelta>,
    pub release_after: Option<TimeDelta>,
    pub stale_after: Option<TimeDelta>,
    /// Nodes that are released until a time.
    pub exempt: BTreeMap<Str, Time>,
    /// While there is one, the rule adds no taint.
    pub malformed: Vec<MalformedBrake>,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, thiserror::Error)]
#[error("{annotation}: {cause}")]
pub struct MalformedBrake {
    pub annotation: &'static str,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Limit {
    Nodes(usize),
    Percent(u8),
}

impl Limit {
    /// A percentage rounds down, so that the share is never passed, but allows one node unless it is zero:
    /// otherwise a rule on a small pool would hold nothing.
    pub fn of(self, selected: usize) -> usize {
        match self {
            Self::Nodes(nodes) => nodes,
            Self::Percent(percent) => (selected * usize::from(percent) / 100).max(usize::from(percent > 0)),
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nodes(nodes) => write!(f, "{nodes}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

impl Brakes {
    pub fn parse(annotations: &Labels) -> Self {
        let mut brakes = Self::default();
        for key in [MAX_HELD, HOLD_AFTER, RELEASE_AFTER, STALE_AFTER] {
            let Some(text) = annotations.get(key).map(|text| text.trim()) else { continue };
            let outcome = match key {
                MAX_HELD => parse_limit(text).map(|limit| brakes.max_held = Some(limit)),
                HOLD_AFTER => parse_span(text).map(|span| brakes.hold_after = Some(span)),
                RELEASE_AFTER => parse_span(text).map(|span| brakes.release_after = Some(span)),
                _ => parse_span(text)
                    .and_then(|span| if span.is_zero() { Err("it must be above zero".into()) } else { Ok(span) })
                    .map(|span| brakes.stale_after = Some(span)),
            };
            brakes.malformed.extend(outcome.err().map(|cause| MalformedBrake { annotation: key, cause }));
        }
        let entries = annotations.get(EXEMPT).into_iter().flat_map(|list| list.split([',', '\n'])).map(str::trim);
        for entry in entries.filter(|entry| !entry.is_empty()) {
            match entry.split_once('=').map(|(node, until)| (node.trim(), until.trim().parse())) {
                Some((node, Ok(until))) if is_subdomain(node) => _ = brakes.exempt.insert(node.into(), until),
                _ => brakes.malformed.push(MalformedBrake {
                    annotation: EXEMPT,
                    cause: format!("{entry:?} is not like node-1=2030-01-31T12:00:00Z"),
                }),
            }
        }
        brakes
    }

    /// The value of the [`EXEMPT`] annotation for these nodes, or `None` when there are none.
    pub fn exempt_annotation(exempt: &BTreeMap<Str, Time>) -> Option<String> {
        let entries: Vec<_> = exempt.iter().map(|(node, until)| format!("{node}={}", stamp(*until))).collect();
        (!entries.is_empty()).then(|| entries.join(","))
    }
}

fn parse_limit(text: &str) -> Result<Limit, String> {
    let limit = match text.strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().filter(|percent| *percent <= 100).map(Limit::Percent),
        None => text.parse().ok().map(Limit::Nodes),
    };
    limit.ok_or_else(|| format!("{text:?} is neither a count such as 10 nor a whole percentage such as 20%"))
}

/// Reads `30s`, `15m` or `1h30m`, up to ten years.
pub fn parse_span(text: &str) -> Result<TimeDelta, String> {
    // The parser takes a capital M for months, which nobody means here.
    let span = if text.contains('M') { None } else { humantime::parse_duration(text).ok() };
    span.and_then(|span| TimeDelta::from_std(span).ok())
        .filter(|span| span.num_days() <= 3653)
        .ok_or_else(|| format!("{text:?} is not a duration such as 30s, 15m or 1h30m"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_well_formed_brakes_from_malformed_ones() {
        for (key, text, well_formed) in [
            (MAX_HELD, "20%", true),
            (MAX_HELD, " 10 ", true),
            (MAX_HELD, "120%", false),
            (MAX_HELD, "-1", false),
            (MAX_HELD, "", false),
            (HOLD_AFTER, "1h30m", true),
            (HOLD_AFTER, "30", false),
            (RELEASE_AFTER, "5M", false),
            (RELEASE_AFTER, "99999999years", false),
            (STALE_AFTER, "0s", false),
            (EXEMPT, "a=2030-01-01T00:00:00Z,\n b = 2030-01-01T02:00:00+02:00,", true),
            (EXEMPT, "a", false),
        ] {
            let brakes = Brakes::parse(&Labels::from_iter([(key, text)]));
            assert_eq!(brakes.malformed.is_empty(), well_formed, "{key}: {text}");
        }
    }

    #[test]
    fn percentages_round_down_but_not_to_nothing() {
        for (percent, selected, most) in [(20, 10, 2), (20, 14, 2), (20, 3, 1), (0, 10, 0), (100, 7, 7)] {
            assert_eq!(Limit::Percent(percent).of(selected), most);
        }
    }
}
