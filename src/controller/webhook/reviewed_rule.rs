//! Reads of a rule under review only what the lint looks at, within limits that no working rule comes near.
//!
//! The API server has checked the schema and the metadata before it asks. What it leaves unbounded is not interned
//! here, because the pool keeps what it is given for a while.

use serde_json::{Map, Value, json, value::RawValue};

use super::raw::{self, LONGEST_WORD, Raw, ReadError};
use crate::model::{ANNOTATION_BYTES, Brakes, Requirement, Rule, Selector, Str};

/// The CRD's limit.
const MOST_CONDITIONS: usize = 32;
const MOST_ENTRIES: usize = 1000;
/// Ten for each node of the largest cluster that Kubernetes supports.
const MOST_VALUES: usize = 50_000;

pub fn read(object: &RawValue) -> Result<Rule, ReadError> {
    let [metadata, spec] = raw::fields(Some(object), ["metadata", "spec"])?;
    let [labels, annotations] = raw::fields(metadata, ["labels", "annotations"])?;
    let [conditions, taint, selector, dry_run] = raw::fields(spec, ["conditions", "taint", "nodeSelector", "dryRun"])?;

    let mut needs = Vec::new();
    raw::items(conditions, |need| {
        needs.push(words(need, ["type", "requiredStatus", "defaultStatus"])?);
        at_most(needs.len(), MOST_CONDITIONS, "conditions")
    })?;
    let mut spec = words(spec, ["conditionPolicy", "enforcementMode"])?;
    spec["conditions"] = needs.into();
    spec["taint"] = words(taint, ["key", "value", "effect"])?;
    spec["dryRun"] = raw::is_true(dry_run).into();
    spec["nodeSelector"] = json!({});
    let metadata = words(metadata, ["name", "uid", "deletionTimestamp"])?;
    let mut rule: Rule = serde_json::from_value(json!({"metadata": metadata, "spec": spec}))?;

    rule.spec.node_selector = read_selector(selector)?;
    rule.labels = own_entries(labels)?.into_iter().collect();
    rule.annotations = own_entries(annotations)?.into_iter().collect();
    rule.brakes = Brakes::parse(&rule.annotations);
    rule.brakes.malformed.truncate(MOST_ENTRIES);
    rule.brakes.malformed.shrink_to_fit();
    Ok(rule)
}

fn at_most(count: usize, most: usize, what: &'static str) -> Result<(), ReadError> {
    if count > most { Err(ReadError::TooMany(most, what)) } else { Ok(()) }
}

/// An object with only the named fields, which are all short text.
fn words<const N: usize>(object: Raw, names: [&str; N]) -> Result<Value, ReadError> {
    let mut kept = Map::new();
    for (name, value) in names.into_iter().zip(raw::fields(object, names)?) {
        // A condition's type is limited in characters, of up to four bytes each.
        if let Some(text) = raw::text(value, 4 * LONGEST_WORD)? {
            kept.insert(name.into(), text.into());
        }
    }
    Ok(kept.into())
}

/// The labels or annotations that are nodegate's, or look as if they were meant to be.
fn own_entries(map: Raw) -> Result<Vec<(Str, Str)>, ReadError> {
    let (mut kept, mut bytes) = (Vec::new(), 0);
    raw::entries(map, |key, value| {
        if key.starts_with("nodegate") {
            let value = raw::text(value, ANNOTATION_BYTES)?.unwrap_or_default();
            bytes += key.len() + value.len();
            kept.push((Str::unique(key), Str::unique(&value)));
        }
        at_most(bytes, ANNOTATION_BYTES, "bytes of nodegate's annotations")?;
        at_most(kept.len(), MOST_ENTRIES, "keys that start with nodegate")
    })?;
    Ok(kept)
}

fn read_selector(selector: Raw) -> Result<Selector, ReadError> {
    let unique = |value: Raw| raw::word(value).map(|word| Str::unique(&word));
    let [labels, expressions] = raw::fields(selector, ["matchLabels", "matchExpressions"])?;
    let (mut selector, mut all_values) = (Selector::default(), 0);
    raw::entries(labels, |key, value| {
        selector.match_labels.insert(Str::unique(key), unique(value)?);
        at_most(selector.match_labels.len(), MOST_ENTRIES, "matchLabels")
    })?;
    raw::items(expressions, |expression| {
        let [key, operator, listed] = raw::fields(expression, ["key", "operator", "values"])?;
        let mut values = Vec::new();
        raw::items(listed, |value| {
            values.push(unique(value)?);
            all_values += 1;
            at_most(all_values, MOST_VALUES, "values in its nodeSelector")
        })?;
        selector.match_expressions.push(Requirement { key: unique(key)?, operator: unique(operator)?, values });
        at_most(selector.match_expressions.len(), MOST_ENTRIES, "matchExpressions")
    })?;
    Ok(selector)
}
