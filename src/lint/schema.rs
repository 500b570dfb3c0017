//! The fields of a rule, read from the CRD, so that the lint and the editor cannot drift from it.

use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::model::{RULE_API_VERSION, RULE_KIND, crd};

/// What the API server fills in, or ignores, in the metadata of a new rule.
const UNCHECKED_METADATA: [&str; 10] = [
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "selfLink",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "ownerReferences",
    "managedFields",
];

static RULE: LazyLock<Value> = LazyLock::new(|| {
    let mut schema = crd()["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
    let strings = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let mut metadata = json!({
        "name": {"type": "string"}, "generateName": {"type": "string"}, "labels": strings, "annotations": strings,
        "finalizers": {"type": "array", "items": {"type": "string"}},
    });
    for field in UNCHECKED_METADATA {
        metadata[field] = json!({});
    }
    schema["required"] = json!(["apiVersion", "kind", "metadata", "spec"]);
    let fields = &mut schema["properties"];
    fields["apiVersion"]["enum"] = json!([RULE_API_VERSION]);
    fields["kind"]["enum"] = json!([RULE_KIND]);
    fields["metadata"]["properties"] = metadata;
    schema
});

/// One field of a rule, or the whole of it.
#[derive(Clone, Copy)]
pub struct Schema(&'static Value);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Text,
    Bool,
    List,
    /// A map whose keys are fixed.
    Fields,
    /// A map whose keys are the user's.
    Map,
    /// The server's business: anything passes, and nothing is kept.
    Unchecked,
}

impl Schema {
    pub fn rule() -> Self {
        Self(&RULE)
    }

    pub fn form(self) -> Form {
        match self.0["type"].as_str() {
            Some("string") => Form::Text,
            Some("boolean") => Form::Bool,
            Some("array") => Form::List,
            Some("object") if self.0.get("properties").is_some() => Form::Fields,
            Some("object") => Form::Map,
            _ => Form::Unchecked,
        }
    }

    pub fn fields(self) -> impl Iterator<Item = (&'static str, Schema)> + Clone {
        self.0["properties"].as_object().into_iter().flatten().map(|(name, schema)| (name.as_str(), Self(schema)))
    }

    /// The value under a key of a map of either form.
    pub fn field(self, name: &str) -> Option<Schema> {
        self.0["properties"].get(name).or_else(|| self.0.get("additionalProperties")).map(Self)
    }

    pub fn item(self) -> Option<Schema> {
        self.0.get("items").map(Self)
    }

    pub fn required(self) -> impl Iterator<Item = &'static str> + Clone {
        self.words("required")
    }

    /// Empty when any text will do.
    pub fn choices(self) -> impl Iterator<Item = &'static str> + Clone {
        self.words("enum")
    }

    /// The field that no two items of the list may share.
    pub fn item_key(self) -> Option<&'static str> {
        self.words("x-kubernetes-list-map-keys").next()
    }

    /// The least and the most characters or items.
    pub fn size(self) -> (usize, usize) {
        let bound = |names: [&str; 2]| names.iter().find_map(|name| self.0[name].as_u64()).map(|n| n as usize);
        (bound(["minLength", "minItems"]).unwrap_or(0), bound(["maxLength", "maxItems"]).unwrap_or(usize::MAX))
    }

    pub fn is_time(self) -> bool {
        self.0["format"] == "date-time"
    }

    pub fn description(self) -> &'static str {
        self.0["description"].as_str().unwrap_or_default()
    }

    fn words(self, list: &str) -> impl Iterator<Item = &'static str> + Clone + use<> {
        self.0[list].as_array().into_iter().flatten().filter_map(Value::as_str)
    }
}
