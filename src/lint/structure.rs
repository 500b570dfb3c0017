//! Holds a document to the CRD's schema, and turns it into the JSON that was meant.

use foldhash::HashSet;
use serde_json::{Map, Value as Json};

use super::{
    Place, Problem, Refuser, Strictness,
    hints::{self, quoted, written},
    schema::{Form, Schema},
    yaml::{Scalar, TEMPLATE_MEND, Value, Yaml},
};
use crate::model::{Time, clip, count};

/// The JSON leaves out whatever could not be read.
pub fn check(document: &Yaml, strictness: Strictness) -> (Json, Vec<Problem>) {
    let mut walk = Walk { strictness, problems: vec![] };
    let json = walk.value(document, document.locate(""), Schema::rule(), "");
    let mut json = json.unwrap_or_default();
    // The server drops the status of a new rule unread, but only after it has looked for unknown fields.
    json.as_object_mut().map(|rule| rule.remove("status"));
    let in_status = |field: &str| field.split('.').next() == Some("status");
    walk.problems.retain(|problem| problem.kind == "unknown-field" || !in_status(&problem.field));
    (json, walk.problems)
}

struct Walk {
    strictness: Strictness,
    problems: Vec<Problem>,
}

/// The last part of a field's path.
fn short(field: &str) -> &str {
    match field.strip_suffix(']').and_then(|field| field.rsplit_once('[')) {
        Some((_, key)) if key.parse::<usize>().is_err() => key,
        _ if field.is_empty() => "the rule",
        _ => field.rsplit('.').next().unwrap_or(field),
    }
}

impl Walk {
    fn refuse(&mut self, problem: Problem, field: &str, place: &Place) {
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
            (form, _) => {
                self.refuse(wrong_form(node, form, field), field, node.text().map_or(head, |_| &node.place));
                None
            }
        }
    }

    fn text(&mut self, text: &str, scalar: Scalar, place: &Place, schema: Schema, field: &str) -> String {
        let name = short(field);
        let meant = schema.choices().find(|choice| scalar != Scalar::Text && choice.eq_ignore_ascii_case(text));
        let meant = meant.unwrap_or(text);
        let (least, most) = schema.size();
        let problem = if schema.choices().next().is_some() && !schema.choices().any(|choice| choice == meant) {
            let kind = if matches!(field, "apiVersion" | "kind") { "wrong-api" } else { "invalid-value" };
            Problem::error(kind, format!("{name} cannot be {}", quoted(text)))
                .mend(hints::for_choice(field, text, schema))
        } else if meant.chars().count() < least {
            Problem::error("invalid-value", format!("{name} is empty")).mend("give it a value")
        } else if meant.chars().count() > most {
            Problem::error("invalid-value", format!("{name} is too long"))
                .mend(format!("use at most {most} characters"))
        } else if schema.is_time() && meant.parse::<Time>().is_err() {
            Problem::error("invalid-value", format!("{} is not a time", quoted(text))).mend(format!("remove {name}"))
        } else if scalar != Scalar::Text {
            let taken_for = if scalar == Scalar::Number { "a number" } else { "a boolean" };
            let message = format!("kubectl takes an unquoted {text} for {taken_for}, and the rule is refused");
            let problem = match self.strictness {
                Strictness::AsKubectl => Problem::error("unquoted", message),
                Strictness::AsMeant => Problem::warning("unquoted", format!("read as {meant:?} here, but {message}")),
            };
            problem.mend(format!("write {meant:?}"))
        } else {
            return meant.into();
        };
        self.refuse(problem, field, place);
        meant.into()
    }

    fn list(&mut self, items: &[Yaml], head: &Place, schema: Schema, field: &str) -> Option<Json> {
        let (name, (least, most)) = (short(field), schema.size());
        if items.len() < least {
            let problem = Problem::error("invalid-value", format!("{name} is empty"));
            self.refuse(problem.mend(hints::for_missing_field(name, schema)), field, head);
        } else if items.len() > most {
            let problem = Problem::error("invalid-value", format!("{name} has {}", count(items.len(), "item")));
            self.refuse(problem.mend(format!("keep at most {most}, or split the rule")), field, head);
        }
        let (mut keys, mut list) = (HashSet::default(), Vec::new());
        for (index, item) in items.iter().enumerate() {
            let field = format!("{field}[{index}]");
            let key = schema.item_key().and_then(|key| item.get(key));
            if let Some((key, text)) = key.and_then(|key| Some((key, key.text()?)))
                && !keys.insert(text)
            {
                let problem = Problem::error("duplicate", format!("{} is in {name} twice", quoted(text)));
                self.refuse(problem.mend("keep one of them"), &field, &key.place);
            }
            list.extend(self.value(item, item.locate(""), schema.item()?, &field));
        }
        Some(list.into())
    }

    fn map(&mut self, entries: &[(Yaml, Yaml)], head: &Place, schema: Schema, parent: &str) -> Json {
        let (mut object, mut seen, mut given) = (Map::new(), HashSet::default(), HashSet::default());
        // Backwards, because of keys that repeat kubectl keeps the last.
        for (key, node) in entries.iter().rev() {
            let Some(name) = key.text() else {
                let problem = Problem::error("wrong-type", "a key must be text").mend(TEMPLATE_MEND);
                self.refuse(problem, parent, &key.place);
                continue;
            };
            let field = match schema.form() {
                Form::Map => format!("{parent}[{name}]"),
                _ if parent.is_empty() => name.into(),
                _ => format!("{parent}.{name}"),
            };
            let admitted = |problem: Problem| problem.field(&field).at(&key.place);
            if !seen.insert(name) {
                let message = format!("{} comes again below, and kubectl keeps only the last", quoted(name));
                let mend = if parent.is_empty() { "put a line of --- between documents" } else { "keep one of them" };
                self.problems.push(admitted(Problem::error("duplicate", message).mend(mend)));
                continue;
            }
            let Some(child) = schema.field(name) else {
                let mend = hints::for_unknown_field(parent, clip(name, 320), node.text(), schema);
                // One slip is one problem: the field that was meant is not also missing.
                given.extend(hints::nearest(name, schema.required()));
                let message = format!("{} has no field {}", short(parent), quoted(name));
                self.refuse(Problem::error("unknown-field", message).mend(mend), &field, &key.place);
                continue;
            };
            if let Value::Scalar(_, Scalar::Bool(truth)) = key.value
                && name != truth.to_string()
            {
                let problem = Problem::error("unquoted", format!("kubectl turns the unquoted key {name} into {truth}"));
                let severity = self.strictness.of_harmless_slip();
                self.problems.push(admitted(Problem { severity, ..problem.mend(format!("write {name:?}")) }));
            }
            if !node.is_null() {
                given.insert(name);
                object.extend(self.value(node, &key.place, child, &field).map(|value| (name.to_owned(), value)));
            } else if schema.form() == Form::Map {
                let message = format!("{} has no value, so it may be dropped without a word", quoted(name));
                let mend = format!("for an empty value, write `{}: \"\"`", written(clip(name, 320)));
                self.problems.push(admitted(Problem::error("no-value", message).mend(mend)));
            }
        }
        for (name, child) in schema.fields().filter(|(name, _)| schema.required().any(|need| need == *name)) {
            if !given.contains(name) {
                let empty = entries.iter().find(|(key, _)| key.text() == Some(name)).map(|(key, _)| &key.place);
                let message = empty.map_or(format!("{} has no {name}", short(parent)), |_| format!("{name} is empty"));
                let problem = Problem::error("missing-field", message).mend(hints::for_missing_field(name, child));
                self.refuse(problem, format!("{parent}.{name}").trim_start_matches('.'), empty.unwrap_or(head));
            }
        }
        object.into()
    }
}

fn wrong_form(node: &Yaml, form: Form, field: &str) -> Problem {
    let found = match &node.value {
        Value::Scalar(_, Scalar::Null) => "empty".into(),
        Value::Scalar(text, _) => quoted(text),
        Value::List(_) => "a list".into(),
        Value::Map(_) => "a map".into(),
    };
    let (wanted, mend) = match (form, &node.value) {
        (Form::Bool, _) => ("a boolean", "write true or false, with no quotes"),
        (Form::List, _) => ("a list", "start each item on a line of its own, with `- `"),
        (Form::Text, Value::Map(entries)) if entries.iter().any(|(key, _)| key.text().is_none()) => {
            ("text", TEMPLATE_MEND)
        }
        (Form::Text, _) => ("text", "write one value"),
        (_, Value::List(_)) => ("a map", "remove the `- `"),
        _ => ("a map", "write `key: value` lines, indented under it, with a space after each colon"),
    };
    Problem::error("wrong-type", format!("{} must be {wanted}, but is {found}", short(field))).mend(mend)
}
