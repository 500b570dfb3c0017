//! Labels and annotations, and the syntax that Kubernetes allows in them.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::Str;

/// The API server's limit on the keys and values of one object's annotations together.
pub const ANNOTATION_BYTES: usize = 256 << 10;

/// A small string map, sorted by key.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Box<[(Str, Str)]>);

impl Labels {
    pub fn get(&self, key: &str) -> Option<&Str> {
        // Comparing lengths first makes a scan of a few dozen keys faster than a binary search.
        self.0.iter().find(|(name, _)| *name == *key).map(|(_, value)| value)
    }

    /// The entries of a comma-separated value, trimmed and without empty ones.
    pub fn list(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.get(key).into_iter().flat_map(|list| list.split(',')).map(str::trim).filter(|entry| !entry.is_empty())
    }

    pub fn contains(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Str, &Str)> + Clone {
        self.0.iter().map(|(key, value)| (key, value))
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &Str> + Clone {
        self.0.iter().map(|(key, _)| key)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn without(&self, keys: &[&str]) -> Self {
        Self(self.0.iter().filter(|(key, _)| !keys.contains(&key.as_str())).cloned().collect())
    }

    /// Decodes only the entries whose key `keep` accepts; the other values are never stored.
    pub fn deserialize_where<'de, D: Deserializer<'de>>(from: D, keep: fn(&str) -> bool) -> Result<Self, D::Error> {
        struct Entries(fn(&str) -> bool);
        impl<'de> de::Visitor<'de> for Entries {
            type Value = Labels;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a map of strings")
            }
            fn visit_none<E>(self) -> Result<Labels, E> {
                Ok(Labels::default())
            }
            fn visit_some<D: Deserializer<'de>>(self, from: D) -> Result<Labels, D::Error> {
                from.deserialize_map(self)
            }
            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Labels, A::Error> {
                let mut entries = Vec::with_capacity(32);
                while let Some(key) = map.next_key::<Str>()? {
                    if self.0(&key) {
                        entries.push((key, map.next_value::<Option<Str>>()?.unwrap_or_default()));
                    } else {
                        map.next_value::<de::IgnoredAny>()?;
                    }
                }
                Ok(entries.into_iter().collect())
            }
        }
        from.deserialize_option(Entries(keep))
    }
}

impl<K: Into<Str>, V: Into<Str>> FromIterator<(K, V)> for Labels {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut entries: Vec<(Str, Str)> = entries.into_iter().map(|(k, v)| (k.into(), v.into())).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        // A fresh allocation of the exact size: shrinking in place would leave holes in the heap.
        Self(entries.drain(..).collect())
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::deserialize_where(from, |_| true)
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

/// Whether `value` may be the value of a label or of a taint.
pub fn is_label_value(value: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    value.is_empty()
        || value.len() <= 63
            && value.starts_with(edge)
            && value.ends_with(edge)
            && value.chars().all(|c| edge(c) || "-_.".contains(c))
}

/// Whether `key` may be the key of a label or of a taint.
pub fn is_label_key(key: &str) -> bool {
    let name = |name: &str| !name.is_empty() && is_label_value(name);
    key.split_once('/').map_or_else(|| name(key), |(prefix, rest)| is_subdomain(prefix) && name(rest))
}

/// Whether `name` is a lower-case DNS name, as the names of nodes and rules must be.
pub fn is_subdomain(name: &str) -> bool {
    let edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let part = |part: &str| part.starts_with(edge) && part.ends_with(edge) && part.chars().all(|c| edge(c) || c == '-');
    name.len() <= 253 && name.split('.').all(part)
}
