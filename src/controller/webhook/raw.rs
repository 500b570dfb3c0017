//! Walks JSON where it lies, since anybody can send a review and decoding one whole takes many times its size.
//!
//! `None` stands for a value that is absent or null. Each function checks the type first, because serde's own error
//! would quote the whole value.

use std::{borrow::Cow, fmt};

use serde::{Deserializer, de};
use serde_json::value::RawValue;

use crate::model::clip;

pub type Raw<'a> = Option<&'a RawValue>;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    Json(#[from] serde_json::Error),
    #[error("a value is not {0}")]
    Expected(&'static str),
    #[error("it has no {0}")]
    Missing(&'static str),
    #[error("it has more than {0} {1}")]
    TooMany(usize, &'static str),
}

/// The named fields of an object, found in one pass.
pub fn fields<'a, const N: usize>(object: Raw<'a>, names: [&str; N]) -> Result<[Raw<'a>; N], ReadError> {
    let mut found = [None; N];
    entries(object, |key, value| {
        if let Some(index) = names.iter().position(|name| *name == key) {
            found[index] = value;
        }
        Ok(())
    })?;
    Ok(found)
}

/// Longer than any key of a label or an annotation, so that a key which is cut to this is still not a valid one.
pub const LONGEST_WORD: usize = 320;

/// Visits each entry of an object, with its key cut to [`LONGEST_WORD`].
pub fn entries<'a>(
    object: Raw<'a>,
    mut visit: impl FnMut(&str, Raw<'a>) -> Result<(), ReadError>,
) -> Result<(), ReadError> {
    walk(object, '{', "an object", &mut |key, value| visit(&word(key)?, value))
}

pub fn items<'a>(list: Raw<'a>, mut visit: impl FnMut(Raw<'a>) -> Result<(), ReadError>) -> Result<(), ReadError> {
    walk(list, '[', "a list", &mut |_, item| visit(item))
}

/// A string, cut to `longest` bytes.
pub fn text(value: Raw<'_>, longest: usize) -> Result<Option<Cow<'_, str>>, ReadError> {
    let Some(json) = value.map(RawValue::get) else { return Ok(None) };
    let inside = json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).ok_or(ReadError::Expected("text"))?;
    if !inside.contains('\\') {
        return Ok(Some(clip(inside, longest).into()));
    }
    Ok(Some(clip(&serde_json::from_str::<String>(json)?, longest).to_owned().into()))
}

/// A name, a key or a label's value, cut to [`LONGEST_WORD`]. Absent is empty.
pub fn word(value: Raw<'_>) -> Result<Cow<'_, str>, ReadError> {
    Ok(text(value, LONGEST_WORD)?.unwrap_or_default())
}

pub fn is_true(value: Raw) -> bool {
    value.is_some_and(|value| value.get() == "true")
}

/// Takes the key, which an item of a list lacks, and the value.
type Visit<'v, 'a> = &'v mut dyn FnMut(Raw<'a>, Raw<'a>) -> Result<(), ReadError>;

fn walk<'a>(parent: Raw<'a>, opening: char, expected: &'static str, visit: Visit<'_, 'a>) -> Result<(), ReadError> {
    let Some(json) = parent.map(RawValue::get) else { return Ok(()) };
    if !json.starts_with(opening) {
        return Err(ReadError::Expected(expected));
    }
    let mut walker = Walker { visit, failure: None };
    let walked = serde_json::Deserializer::from_str(json).deserialize_any(&mut walker);
    match walker.failure {
        Some(failure) => Err(failure),
        None => Ok(walked?),
    }
}

struct Walker<'v, 'a> {
    visit: Visit<'v, 'a>,
    /// Kept here, because serde passes on only the text of an error.
    failure: Option<ReadError>,
}

impl<'a> Walker<'_, 'a> {
    fn step<E: de::Error>(&mut self, key: Raw<'a>, value: Raw<'a>) -> Result<(), E> {
        (self.visit)(key, value).map_err(|failure| {
            self.failure = Some(failure);
            E::custom("the walk was stopped")
        })
    }
}

impl<'a> de::Visitor<'a> for &mut Walker<'_, 'a> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or a list")
    }

    fn visit_map<A: de::MapAccess<'a>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, Raw>()? {
            self.step(Some(key), value)?;
        }
        Ok(())
    }

    fn visit_seq<A: de::SeqAccess<'a>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(item) = list.next_element::<Raw>()? {
            self.step(None, item)?;
        }
        Ok(())
    }
}
