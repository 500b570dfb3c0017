//! The kinds of patch.

use serde_json::Value;

use super::{
    failure::Failure,
    request::{self, RequestInfo, items, set},
    resource::{EVENTS, RULES},
    view::to_core_event,
};

pub enum Patch {
    Merge(Value),
    /// Like a merge patch, but `status.conditions` is merged by type.
    Strategic(Value),
    Json(json_patch::Patch),
    /// Server-side apply, in JSON. It merges; only labels and annotations have owners that can conflict.
    Apply(Value),
}

impl Patch {
    pub fn parse(target: &RequestInfo, body: &[u8]) -> Result<Self, Failure> {
        let object = || {
            let mut patch = request::object(body)?;
            if *target.resource == EVENTS {
                to_core_event(&mut patch);
            }
            Ok(patch)
        };
        match target.content_type() {
            "application/merge-patch+json" => object().map(Self::Merge),
            "application/strategic-merge-patch+json" if *target.resource != RULES => object().map(Self::Strategic),
            "application/apply-patch+yaml" => object().map(Self::Apply),
            "application/json-patch+json" => serde_json::from_slice(body).map(Self::Json).map_err(Failure::bad_request),
            other => {
                let message = format!("the body of the request was in an unknown format: {other:?}");
                Err(Failure::new(415, "UnsupportedMediaType", message))
            }
        }
    }

    pub fn applied_to(&self, old: &Value) -> Result<Value, Failure> {
        let mut new = old.clone();
        match self {
            Self::Merge(patch) => json_patch::merge(&mut new, patch),
            Self::Strategic(patch) | Self::Apply(patch) => {
                json_patch::merge(&mut new, patch);
                if let Some(changes) = patch["status"]["conditions"].as_array() {
                    new["status"]["conditions"] = merge_conditions(items(&old["status"]["conditions"]), changes).into();
                }
                if let Some(status) = new.get_mut("status") {
                    set(status, "$setElementOrder/conditions", Value::Null);
                }
            }
            Self::Json(operations) => json_patch::patch_unsafe(&mut new, operations)
                .map_err(|error| Failure::new(422, "Invalid", format!("the server rejected our request: {error}")))?,
        }
        Ok(new)
    }
}

fn merge_conditions(old: &[Value], changes: &[Value]) -> Vec<Value> {
    let mut conditions = old.to_vec();
    for change in changes {
        let position = conditions.iter().position(|condition| condition["type"] == change["type"]);
        match (position, change["$patch"] == "delete") {
            (Some(position), true) => _ = conditions.remove(position),
            (Some(position), false) => json_patch::merge(&mut conditions[position], change),
            (None, false) => conditions.push(change.clone()),
            (None, true) => {}
        }
    }
    conditions
}
