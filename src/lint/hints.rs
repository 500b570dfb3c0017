//! Guesses at what an author meant.

use std::borrow::Cow;

use serde::Serialize;

use super::{
    schema::{Form, Schema},
    yaml::{NO_BREAK_SPACE, Scalar},
};
use crate::model::{clip, keystrokes, printable, suggest};

/// Why a rule may have a field that its schema lacks.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FieldHint {
    NoBreakSpace,
    Typo(&'static str),
    /// It is a label, and belongs under `matchLabels`.
    Label(String, String),
    /// It asks for a wait, which only a brake gives.
    Wait,
    /// It belongs under this field, or at the top if that is empty.
    Misplaced(&'static str),
    /// It is like none of these.
    Known(Vec<&'static str>),
}

/// A word as it must be written for kubectl to take it as text.
pub fn written(word: &str) -> String {
    let plain = word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if plain && Scalar::of_unquoted(word) == Scalar::Text {
        return word.into();
    }
    // JSON's escapes are YAML's too, but JSON lets some characters through that YAML and terminals act on.
    let escaped = |c: char| match printable(c.encode_utf8(&mut [0; 4])) {
        Cow::Borrowed(same) if !matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}') => same.to_owned(),
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    serde_json::json!(word).to_string().chars().map(escaped).collect()
}

/// `parent` is the field that holds `name`, and has the schema `schema`.
pub fn for_unknown_field(parent: &str, name: &str, value: Option<&str>, schema: Schema) -> FieldHint {
    if name.contains(NO_BREAK_SPACE) {
        return FieldHint::NoBreakSpace;
    }
    let known = || schema.fields().filter(|(_, field)| field.form() != Form::Unchecked).map(|(name, _)| name);
    let typo = known().find(|known| keystrokes(known, name) <= 2 && name.len() > 5);
    if let Some(meant) = typo.or_else(|| suggest(name, schema.required())).or_else(|| suggest(name, known())) {
        FieldHint::Typo(meant)
    } else if let ("spec.nodeSelector", Some(value)) = (parent, value) {
        FieldHint::Label(name.into(), value.into())
    } else if suggest(name, ["gracePeriod", "timeout", "delay"]).is_some() {
        FieldHint::Wait
    } else {
        home_of(name, Schema::rule(), "").map_or_else(|| FieldHint::Known(known().collect()), FieldHint::Misplaced)
    }
}

/// The name of the nearest field to the top that has a field `name`.
fn home_of(name: &str, schema: Schema, own_name: &'static str) -> Option<&'static str> {
    let mut fields = schema.item().unwrap_or(schema).fields();
    if fields.clone().any(|(field, _)| field == name) {
        return Some(own_name);
    }
    fields.find_map(|(field, schema)| home_of(name, schema, field))
}

/// The closest thing to `text` that can be a label's value, and in lower case a rule's name.
pub fn slug(text: &str) -> String {
    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "ready".into() } else { clip(&words.join("-"), 63).trim_end_matches('-').into() }
}
