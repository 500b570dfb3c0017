//! The CustomResourceDefinition, generated from [`RuleSpec`] and [`RuleStatus`].
//!
//! It admits exactly what upstream's does, so that rules can move either way. What is admitted but cannot work
//! is left to the lint.

use std::borrow::Cow;

use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema, transform::RecursiveTransform,
};
use serde_json::{Value, json};

use super::{RULE_GROUP, RULE_KIND, RuleSpec, RuleStatus, Status};

const RULE_PLURAL: &str = "nodereadinessrules";
pub const CRD_NAME: &str = "nodereadinessrules.readiness.node.x-k8s.io";

pub fn crd() -> Value {
    let columns = [
        ("Mode", "string", ".spec.enforcementMode", "Whether the rule holds a node only until it first passes"),
        ("Taint", "string", ".spec.taint.key", "The key of the taint"),
        ("Effect", "string", ".spec.taint.effect", "The effect of the taint"),
        ("DryRun", "boolean", ".spec.dryRun", "Whether the rule only reports what it would do"),
        ("Age", "date", ".metadata.creationTimestamp", "The time since the rule was created"),
    ]
    .map(|(name, kind, path, about)| json!({"name": name, "type": kind, "jsonPath": path, "description": about}));
    let selectable = [".spec.enforcementMode", ".spec.taint.key", ".spec.dryRun"].map(|path| json!({"jsonPath": path}));
    let schema = json!({
        "description": "Keeps a taint on the nodes that it selects until their conditions say that they are ready.",
        "type": "object",
        "required": ["spec"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": structural::<RuleSpec>("What the rule asks of nodes. Only dryRun may change."),
            "status": structural::<RuleStatus>("What the controller last made of the rule."),
        },
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": CRD_NAME},
        "spec": {
            "group": RULE_GROUP,
            "scope": "Cluster",
            "names": {
                "kind": RULE_KIND,
                "listKind": format!("{RULE_KIND}List"),
                "plural": RULE_PLURAL,
                "singular": RULE_KIND.to_lowercase(),
                "shortNames": ["nrr"],
            },
            "versions": [{
                "name": "v1alpha1",
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "selectableFields": selectable,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// The schema of `T` in the subset that Kubernetes takes.
fn structural<T: JsonSchema>(description: &str) -> Schema {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(without_nulls_or_defaults));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.insert("description".into(), description.into());
    schema
}

/// The server would store both, and a rule must read back as it was written.
fn without_nulls_or_defaults(schema: &mut Schema) {
    schema.remove("default");
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
    if let Some(kind) = schema.get("type").and_then(|kinds| kinds.get(0)).cloned() {
        schema.insert("type".into(), kind);
    }
}

fn validate(schema: &mut Schema, rule: &str, field: &str) {
    let validation = json!({"rule": rule, "message": format!("{field} is immutable")});
    schema.insert("x-kubernetes-validations".into(), json!([validation]));
}

pub(super) fn immutable(field: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| validate(schema, "self == oldSelf", field)
}

/// Checked on the spec, because a rule on the field would not see it come or go. Absent is the same as `allOf`.
pub(super) fn fixed_policy(spec: &mut Schema) {
    let any_of = |spec| format!("(has({spec}.conditionPolicy) && {spec}.conditionPolicy == 'anyOf')");
    validate(spec, &format!("{} == {}", any_of("self"), any_of("oldSelf")), "conditionPolicy");
}

/// A list in which no two entries have the same `key`, and whose order means nothing.
pub(super) fn keyed_by(key: &'static str) -> impl FnMut(&mut Schema) {
    move |schema| {
        schema.insert("x-kubernetes-list-type".into(), "map".into());
        schema.insert("x-kubernetes-list-map-keys".into(), json!([key]));
    }
}

pub(super) fn time(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string", "format": "date-time"})
}

pub(super) fn node_name(_: &mut SchemaGenerator) -> Schema {
    let part = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";
    json_schema!({"type": "string", "minLength": 1, "maxLength": 253, "pattern": format!(r"^{part}(\.{part})*$")})
}

/// Narrower than a node's taint, which shares its type.
pub(super) fn taint(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "required": ["effect", "key"],
        "properties": {
            "key": {
                "description": "readiness.k8s.io/ and then a name of at most 63 letters, digits, '-', '_' and '.'.",
                "type": "string",
                "pattern": r"^readiness\.k8s\.io/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$",
            },
            "value": {"description": "It plays no part in finding the taint on a node.", "type": "string", "maxLength": 63},
            "effect": {
                "description": "NoExecute also evicts running pods that do not tolerate the taint.",
                "type": "string",
                "enum": ["NoSchedule", "PreferNoSchedule", "NoExecute"],
            },
            "timeAdded": time(generator),
        },
        "x-kubernetes-validations": [
            {"rule": "self.key == oldSelf.key", "message": "taint key is immutable"},
            {"rule": "self.effect == oldSelf.effect", "message": "taint effect is immutable"},
            {
                "rule": "!has(oldSelf.value) || has(self.value) && self.value == oldSelf.value",
                "message": "taint value is immutable",
            },
        ],
    })
}

pub(super) fn selector(_: &mut SchemaGenerator) -> Schema {
    let list = |about: &str, items: Value| json!({"description": about, "type": "array", "items": items, "x-kubernetes-list-type": "atomic"});
    let requirement = json!({
        "type": "object",
        "required": ["key", "operator"],
        "properties": {
            "key": {"description": "The key of the label.", "type": "string"},
            "operator": {"description": "In, NotIn, Exists or DoesNotExist.", "type": "string"},
            "values": list("At least one for In and NotIn, and otherwise none.", json!({"type": "string"})),
        },
    });
    json_schema!({
        "type": "object",
        "x-kubernetes-map-type": "atomic",
        "properties": {
            "matchLabels": {
                "description": "Labels that a node must all have.",
                "type": "object",
                "additionalProperties": {"type": "string"},
            },
            "matchExpressions": list("Tests that a node's labels must all pass.", requirement),
        },
    })
}

impl JsonSchema for Status {
    fn schema_name() -> Cow<'static, str> {
        "Status".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "enum": [Self::True, Self::False, Self::Unknown]})
    }
}
