//! Guesses at what an author meant.

use std::borrow::Cow;

use super::{
    schema::{Form, Schema},
    yaml::{NO_BREAK_SPACE, SPACE_MEND, Scalar},
};
use crate::model::{HOLD_AFTER, READINESS_PREFIX, RELEASE_AFTER, clip, printable};

/// The user's text in quotes, cut short.
pub fn quoted(text: &str) -> String {
    let shown = clip(text, 80);
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}

/// The choice that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, choices: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let letters = |word: &str| clip(word, 100).to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let word = letters(word);
    let scored = choices.into_iter().filter_map(|choice| {
        let meant = letters(choice);
        let distance = strsim::damerau_levenshtein(&word, &meant);
        let part = word.len().min(meant.len()) >= 4 && (meant.contains(&word) || word.contains(&meant));
        (part || distance <= (meant.len() / 4).clamp(1, 2)).then_some((distance, choice))
    });
    scored.min().map(|(_, choice)| choice)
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

pub fn for_choice(field: &str, word: &str, schema: Schema) -> String {
    let choices = || schema.choices().map(written).collect::<Vec<_>>().join(" or ");
    match nearest(word, schema.choices()) {
        Some(meant) => format!("write {}", written(meant)),
        None if field == "spec.enforcementMode" && nearest(word, ["dryRun", "audit", "warn"]).is_some() => {
            format!("write {}, and add `dryRun: true` beside it", choices())
        }
        None => format!("write {}", choices()),
    }
}

/// `parent` is the field that holds `name`, and has the schema `schema`.
pub fn for_unknown_field(parent: &str, name: &str, value: Option<&str>, schema: Schema) -> String {
    if name.contains(NO_BREAK_SPACE) {
        return SPACE_MEND.into();
    }
    let known = || schema.fields().filter(|(_, field)| field.form() != Form::Unchecked).map(|(name, _)| name);
    let typo = known().find(|known| strsim::damerau_levenshtein(known, name) <= 2 && name.len() > 5);
    if let Some(meant) = typo.or_else(|| nearest(name, schema.required())).or_else(|| nearest(name, known())) {
        return format!("write {meant}");
    }
    if let ("spec.nodeSelector", Some(value)) = (parent, value) {
        return format!("put it under matchLabels: `matchLabels: {{{}: {}}}`", written(name), written(value));
    }
    if nearest(name, ["gracePeriod", "timeout", "delay"]).is_some() {
        return format!("remove it; the annotations {HOLD_AFTER} and {RELEASE_AFTER} make a rule wait");
    }
    match home_of(name, Schema::rule(), "") {
        Some("") => "it belongs at the top, with no indentation".into(),
        Some(home) => format!("it belongs under {home}; check its indentation"),
        None => format!("remove it; the fields here are {}", known().collect::<Vec<_>>().join(", ")),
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

pub fn for_missing_field(name: &str, schema: Schema) -> String {
    let example = match name {
        "metadata" => "{name: my-rule}".into(),
        "conditions" => r#"[{type: example.com/AgentReady, requiredStatus: "True"}]"#.into(),
        "taint" => format!("{{key: {READINESS_PREFIX}agent, effect: NoSchedule}}"),
        "nodeSelector" => "{matchLabels: {kubernetes.io/os: linux}}".into(),
        "operator" => "In".into(),
        _ => match &schema.choices().map(written).collect::<Vec<_>>()[..] {
            [] => return format!("give it a {name}"),
            [only] => only.clone(),
            [first, rest @ ..] => return format!("add `{name}: {first}` (or {})", rest.join(", ")),
        },
    };
    format!("add `{name}: {example}`")
}

/// The closest thing to `text` that can be a label's value, and in lower case a rule's name.
pub fn slug(text: &str) -> String {
    let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "ready".into() } else { clip(&words.join("-"), 63).trim_end_matches('-').into() }
}
