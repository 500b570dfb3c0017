//! Resource quantities.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de};

use super::Str;

/// An amount in thousandths: `250m` is 250 and `1Ki` is 1,024,000. It saturates past about 8 PiB.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Quantity(pub i64);

impl Quantity {
    /// Rounds up, as Kubernetes does.
    pub fn parse(text: &str) -> Option<Self> {
        let (negative, text) = match text.strip_prefix('-') {
            Some(rest) => (true, rest),
            None => (false, text.strip_prefix('+').unwrap_or(text)),
        };
        let (number, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|unit| *unit == suffix);
        let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].iter().position(|unit| *unit == suffix);
        let (factor, exponent) = match (binary, decimal) {
            (Some(i), _) => (1u128 << (10 * (i + 1)), 0),
            (_, Some(i)) => (1, 3 * i as i64 - 9),
            _ => (1, i64::from(suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?)),
        };
        let digits = whole.bytes().chain(fraction.bytes());
        let scaled =
            digits.fold(0u128, |n, d| n.saturating_mul(10).saturating_add((d - b'0').into())).saturating_mul(factor);
        let shift = exponent + 3 - fraction.len() as i64;
        let power = 10u128.saturating_pow(shift.unsigned_abs().min(40) as u32);
        let milli = if shift < 0 { scaled.div_ceil(power) } else { scaled.saturating_mul(power) };
        let milli = i64::try_from(milli).unwrap_or(i64::MAX);
        Some(Self(if negative { -milli } else { milli }))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Amount;
        impl de::Visitor<'_> for Amount {
            type Value = Quantity;
            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a quantity such as 250m or 4Gi")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
                Quantity::parse(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
            }
            fn visit_u64<E: de::Error>(self, n: u64) -> Result<Quantity, E> {
                self.visit_str(&n.to_string())
            }
            fn visit_i64<E: de::Error>(self, n: i64) -> Result<Quantity, E> {
                self.visit_str(&n.to_string())
            }
            fn visit_f64<E: de::Error>(self, n: f64) -> Result<Quantity, E> {
                self.visit_str(&n.to_string())
            }
        }
        from.deserialize_any(Amount)
    }
}

impl serde::Serialize for Quantity {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(&format_args!("{}m", self.0))
    }
}

/// Amounts by resource name.
pub type Resources = BTreeMap<Str, Quantity>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_every_notation() {
        for (text, milli) in [
            ("250m", Some(250)),
            ("2", Some(2000)),
            ("1.5Gi", Some(1_610_612_736_000)),
            ("1e3", Some(1_000_000)),
            ("1n", Some(1)),
            (".5", Some(500)),
            ("-1k", Some(-1_000_000)),
            ("9E", Some(i64::MAX)),
            ("1e-999", Some(1)),
            ("", None),
            ("1.2.3", None),
            ("4GB", None),
        ] {
            assert_eq!(Quantity::parse(text), milli.map(Quantity), "{text}");
        }
    }
}
