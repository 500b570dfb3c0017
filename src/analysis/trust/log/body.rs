//! What the body of a request asks for, be it a Node, a merge patch or a JSON Patch.

use std::sync::LazyLock;

use json_patch::jsonptr::Token;
use memchr::memmem::Finder;
use serde::Deserialize;
use serde_json::{Value, json};

use super::event::Verb;
use crate::{
    analysis::trust::Field,
    model::{Node, Str, Taint},
};

static METADATA: LazyLock<Finder> = LazyLock::new(|| Finder::new("metadata"));
static SPEC: LazyLock<Finder> = LazyLock::new(|| Finder::new("spec"));

#[derive(Default)]
pub(super) struct Body {
    /// The name in a whole Node.
    pub name: Option<Str>,
    pub edits: Vec<Edit>,
    /// The fields that `edits` replace, so that any other key is dropped.
    pub replaces: Vec<Field>,
    pub taints: Option<Taints>,
    pub rewrites_owners: bool,
}

pub(super) struct Edit {
    pub field: Field,
    pub key: Str,
    pub value: Setting,
    pub intent: Intent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Setting {
    To(Str),
    /// From elsewhere in the object, so the log does not show the value.
    Copied,
    Dropped,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Intent {
    /// A patch singles the key out.
    Named,
    /// It comes with all the others, changed or not.
    Restated,
    /// Restated, beside a managedFields entry that says that it was there before.
    CarriedOver,
}

pub(super) enum Taints {
    Named(Vec<Taint>),
    Restated(Vec<Taint>),
    /// A JSON Patch changed a part of the list.
    Edited,
}

#[derive(Deserialize)]
struct Step {
    op: String,
    path: String,
    from: Option<String>,
    #[serde(default)]
    value: Value,
}

impl Body {
    /// `None` when it is none of the three.
    pub fn parse(verb: Verb, text: &str) -> Option<Self> {
        let mut body = Self::default();
        let is_json_patch = text.starts_with('[');
        match verb {
            Verb::Create | Verb::Update => return serde_json::from_str(text).ok().map(Self::whole),
            Verb::Patch if is_json_patch => {
                for step in serde_json::from_str::<Vec<Step>>(text).ok()? {
                    body.step(step);
                }
            }
            // A heartbeat names neither. An escape could hide them from the search.
            Verb::Patch
                if text.contains("\\u") || [&METADATA, &SPEC].iter().any(|f| f.find(text.as_bytes()).is_some()) =>
            {
                body.merge(&serde_json::from_str(text).ok()?, Intent::Named);
            }
            _ => {}
        }
        Some(body)
    }

    fn whole(node: Node) -> Self {
        let mut edits = Vec::new();
        for field in Field::BOTH {
            edits.extend(field.of(&node).iter().map(|(key, value)| {
                let intent = field.owners(&node, key).next().map_or(Intent::Restated, |_| Intent::CarriedOver);
                Edit { field, key: key.clone(), value: Setting::To(value.clone()), intent }
            }));
        }
        Self {
            edits,
            replaces: Field::BOTH.into(),
            rewrites_owners: matches!(&*node.writers, [only] if only.manager.is_empty() && only.time.time().is_none()),
            taints: Some(Taints::Restated(node.taints)),
            name: Some(node.name),
        }
    }

    /// `Intent::Restated` is for a part of the object that a JSON Patch puts in whole.
    fn merge(&mut self, patch: &Value, intent: Intent) {
        for field in Field::BOTH {
            let Some(map) = patch["metadata"].get(field.map()) else { continue };
            let replaces = intent == Intent::Restated || map.is_null() || map.get("$patch").is_some();
            if replaces {
                self.replaces.push(field);
            }
            let entries = map.as_object().into_iter().flatten().filter(|(key, _)| !key.starts_with('$'));
            let intent = if replaces { Intent::Restated } else { intent };
            self.edits.extend(entries.map(|(key, value)| Edit {
                field,
                key: key.as_str().into(),
                value: setting(value),
                intent,
            }));
        }
        self.rewrites_owners |= intent == Intent::Named && patch["metadata"]["managedFields"].is_array();
        if let Some(taints) = patch["spec"].get("taints") {
            let list = Option::<Vec<Taint>>::deserialize(taints);
            self.taints = Some(list.map_or(Taints::Edited, |list| Taints::Named(list.unwrap_or_default())));
        }
    }

    fn step(&mut self, Step { op, path, from, value }: Step) {
        match op.as_str() {
            "add" | "replace" => self.put(&path, Some(value)),
            "remove" => self.put(&path, Some(Value::Null)),
            "copy" => self.put(&path, None),
            "move" => {
                self.put(&from.unwrap_or_default(), Some(Value::Null));
                self.put(&path, None);
            }
            _ => {}
        }
    }

    /// `None` is a value that comes from elsewhere in the object.
    fn put(&mut self, pointer: &str, value: Option<Value>) {
        let parts: Vec<_> = pointer.split('/').skip(1).collect();
        match (&parts[..], value) {
            (["metadata", "managedFields", ..], _) => self.rewrites_owners = true,
            (["metadata", map, key], value) => {
                let Some(field) = Field::BOTH.into_iter().find(|field| field.map() == *map) else { return };
                let key = Token::from_encoded(*key).map_or((*key).into(), |token| Str::from(&*token.decoded()));
                let value = value.as_ref().map_or(Setting::Copied, setting);
                self.edits.push(Edit { field, key, value, intent: Intent::Named });
            }
            (["spec", "taints", _, ..], _) | (["spec", "taints"], None) => self.taints = Some(Taints::Edited),
            ([] | [_] | [_, _], Some(value)) => {
                self.merge(&parts.iter().rfold(value, |inner, part| json!({*part: inner})), Intent::Restated);
            }
            _ => {}
        }
    }
}

fn setting(value: &Value) -> Setting {
    value.as_str().map_or(Setting::Dropped, |text| Setting::To(text.into()))
}
