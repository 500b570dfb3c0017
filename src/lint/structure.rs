//! Holds a document to the CRD's schema, and turns it into the JSON that was meant.

use foldhash::HashSet;
use serde_json::{Map, Value as Json};

use super::{
    Excerpt, Flaw, Found, Place, Problem, ProblemKind, Refuser, Strictness, hints,
    schema::{Form, Schema},
    yaml::{Scalar, Value, Yaml},
};
use crate::model::{Time, clip, suggest};

/// The JSON leaves out whatever could not be read.
pub fn check(document: &Yaml, strictness: Strictness) -> (Json, Vec<Problem>) {
    let mut walk = Walk { strictness, problems: vec![] };
    let json = walk.value(document, document.locate(""), Schema::rule(), "");
    let mut json = json.unwrap_or_default();
    // The server drops the status of a new rule unread, but only after it has looked for unknown fields.
    json.as_object_mut().map(|rule| rule.remove("status"));
    let in_status = |field: &str| field.split('.').next() == Some("status");
    walk.problems.retain(|problem| problem.kind() == ProblemKind::UnknownField || !in_status(&problem.field));
    (json, walk.problems)
}

struct Walk {
    strictness: Strictness,
    problems: Vec<Problem>,
}

impl Walk {
    fn refuse(&mut self, flaw: Flaw, field: &str, place: &Place) {
        let forgiven = matches!(flaw, Flaw::UnquotedValue { forgiven: true, .. });
        let problem = if forgiven { Problem::warning(flaw) } else { Problem::error(flaw) };
        self.problems.push(problem.field(field).at(place).refused_by(Refuser::ApiServer));
    }

    /// `head` is the place of the node's key.
    fn value(&mut self, node: &Yaml, head: &Place, schema: Schema, field: &str) -> Option<Json> {
        match (schema.form(), &node.value) {
            (Form::Unchecked, _) => None,
            (Form::Text, Value::Scalar(text, scalar)) if !node.is_null() => {
                Some(self.text(text, *scalar, &node.place, schema, field).into())
            }
            (Form::Bool, Value::Scalar(_, Scalar::Bool(truth))) => Some((*truth).into()),
            (Form::List, Value::List(items)) => self.list(items, head, schema, field),
            (Form::Fields | Form::Map, Value::Map(entries)) => Some(self.map(entries, head, schema, field)),
            (wanted, _) => {
                self.refuse(
                    Flaw::WrongForm { wanted, found: found(node) },
                    field,
                    node.text().map_or(head, |_| &node.place),
                );
                None
            }
        }
    }

    fn text(&mut self, text: &str, scalar: Scalar, place: &Place, schema: Schema, field: &str) -> String {
        let meant = schema.choices().find(|choice| scalar != Scalar::Text && choice.eq_ignore_ascii_case(text));
        let meant = meant.unwrap_or(text);
        let (least, most) = schema.size();
        let flaw = if schema.choices().next().is_some() && !schema.choices().any(|choice| choice == meant) {
            Flaw::NotAChoice {
                text: Excerpt::of(text),
                choices: schema.choices().collect(),
                meant: suggest(text, schema.choices()),
                api: matches!(field, "apiVersion" | "kind"),
                dry_run: field == "spec.enforcementMode" && suggest(text, ["dryRun", "audit", "warn"]).is_some(),
            }
        } else if meant.chars().count() < least {
            Flaw::EmptyText
        } else if meant.chars().count() > most {
            Flaw::TextTooLong { most }
        } else if schema.is_time() && meant.parse::<Time>().is_err() {
            Flaw::NotATime { text: Excerpt::of(text) }
        } else if scalar != Scalar::Text {
            let (is_number, forgiven) = (scalar == Scalar::Number, self.strictness == Strictness::AsMeant);
            Flaw::UnquotedValue { text: text.into(), meant: meant.into(), is_number, forgiven }
        } else {
            return meant.into();
        };
        self.refuse(flaw, field, place);
        meant.into()
    }

    fn list(&mut self, items: &[Yaml], head: &Place, schema: Schema, field: &str) -> Option<Json> {
        let (least, most) = schema.size();
        if items.len() < least {
            self.refuse(Flaw::EmptyList, field, head);
        } else if items.len() > most {
            self.refuse(Flaw::TooManyItems { items: items.len(), most }, field, head);
        }
        let (mut keys, mut list) = (HashSet::default(), Vec::new());
        for (index, item) in items.iter().enumerate() {
            let item_field = format!("{field}[{index}]");
            let key = schema.item_key().and_then(|key| item.get(key));
            if let Some((key, text)) = key.and_then(|key| Some((key, key.text()?)))
                && !keys.insert(text)
            {
                self.refuse(
                    Flaw::DuplicateItem { list: field.into(), key: Excerpt::of(text) },
                    &item_field,
                    &key.place,
                );
            }
            list.extend(self.value(item, item.locate(""), schema.item()?, &item_field));
        }
        Some(list.into())
    }

    fn map(&mut self, entries: &[(Yaml, Yaml)], head: &Place, schema: Schema, parent: &str) -> Json {
        let (mut object, mut seen, mut given) = (Map::new(), HashSet::default(), HashSet::default());
        // Backwards, because of keys that repeat kubectl keeps the last.
        for (key, node) in entries.iter().rev() {
            let Some(name) = key.text() else {
                self.refuse(Flaw::KeyNotText, parent, &key.place);
                continue;
            };
            let field = match schema.form() {
                Form::Map => format!("{parent}[{name}]"),
                _ if parent.is_empty() => name.into(),
                _ => format!("{parent}.{name}"),
            };
            let admitted = |problem: Problem| problem.field(&field).at(&key.place);
            if !seen.insert(name) {
                let flaw = Flaw::DuplicateKey { key: Excerpt::of(name), top_level: parent.is_empty() };
                self.problems.push(admitted(Problem::error(flaw)));
                continue;
            }
            let Some(child) = schema.field(name) else {
                let hint = hints::for_unknown_field(parent, clip(name, 320), node.text(), schema);
                // One typo is one problem: the field that was meant is not also missing.
                given.extend(suggest(name, schema.required()));
                self.refuse(
                    Flaw::UnknownField { parent: parent.into(), name: Excerpt::of(name), hint },
                    &field,
                    &key.place,
                );
                continue;
            };
            if let Value::Scalar(_, Scalar::Bool(truth)) = key.value
                && name != truth.to_string()
            {
                let flaw = Flaw::UnquotedKey { key: name.into(), read_as: truth };
                self.problems.push(admitted(Problem::new(self.strictness.of_harmless_slip(), flaw)));
            }
            if !node.is_null() {
                given.insert(name);
                object.extend(self.value(node, &key.place, child, &field).map(|value| (name.to_owned(), value)));
            } else if schema.form() == Form::Map {
                self.problems.push(admitted(Problem::error(Flaw::NoValue { key: clip(name, 320).into() })));
            }
        }
        for (name, child) in schema.fields().filter(|(name, _)| schema.required().any(|need| need == *name)) {
            if !given.contains(name) {
                let empty = entries.iter().find(|(key, _)| key.text() == Some(name)).map(|(key, _)| &key.place);
                let choices = child.choices().collect();
                let flaw = Flaw::MissingField { parent: parent.into(), name, empty: empty.is_some(), choices };
                self.refuse(flaw, format!("{parent}.{name}").trim_start_matches('.'), empty.unwrap_or(head));
            }
        }
        object.into()
    }
}

fn found(node: &Yaml) -> Found {
    match &node.value {
        Value::Scalar(_, Scalar::Null) => Found::Null,
        Value::Scalar(text, _) => Found::Scalar(Excerpt::of(text)),
        Value::List(_) => Found::List,
        Value::Map(entries) if entries.iter().any(|(key, _)| key.text().is_none()) => Found::Template,
        Value::Map(_) => Found::Map,
    }
}
