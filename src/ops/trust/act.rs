//! Removing a label, or vouching for it.
//!
//! Each is one JSON Patch that tests the node's uid and the label's value. A resourceVersion would do too much: every
//! heartbeat changes it.

use http::Method;
use serde_json::{Value, json};

use crate::{
    analysis::trust::{Field, VOUCHER},
    cluster::{Api, ApiError, Call, paths},
    model::{Node, stamp},
};

/// managedFields is addressed by position, and another write can reorder it between our read and our patch.
const ATTEMPTS: usize = 5;

/// Takes a label, or a bootstrap annotation, off the node, if it is still as `seen` shows it.
pub async fn remove_label(api: &Api, seen: &Node, key: &str) -> Result<(), ApiError> {
    let target = Target::on(seen, key)?;
    target.patch(api, |_| vec![json!({"op": "remove", "path": target.pointer()})]).await
}

/// Sets the label again as the caller, and makes the caller its only owner, in one write.
///
/// Writing the same value changes no owner, and any other value would turn pods away for a moment, so the patch moves
/// the key in managedFields itself. The audit log shows the caller setting the label.
pub async fn vouch(api: &Api, seen: &Node, key: &str) -> Result<(), ApiError> {
    let target = Target::on(seen, key)?;
    target
        .patch(api, |metadata| {
            let mut steps = vec![json!({"op": "replace", "path": target.pointer(), "value": target.value})];
            steps.extend(target.take_over(metadata["managedFields"].as_array().map_or(&[], Vec::as_slice)));
            steps
        })
        .await
}

struct Target<'a> {
    node: &'a Node,
    /// `labels` or `annotations`.
    map: &'static str,
    key: &'a str,
    value: &'a str,
}

impl<'a> Target<'a> {
    fn on(node: &'a Node, key: &'a str) -> Result<Self, ApiError> {
        let on = |field: Field| Some(Self { node, map: field.map(), key, value: field.of(node).get(key)? });
        Field::BOTH.into_iter().find_map(on).ok_or_else(|| stale(format!("{} does not carry {key}", node.name)))
    }

    fn pointer(&self) -> String {
        format!("/metadata/{}/{}", self.map, escape(self.key))
    }

    /// Sends the steps that `steps` makes from the node's present metadata.
    async fn patch(&self, api: &Api, steps: impl Fn(&Value) -> Vec<Value>) -> Result<(), ApiError> {
        let Self { node: Node { name, uid, .. }, map, key, value } = *self;
        let mut attempt = 1;
        loop {
            let current: Value = api.send(Call::get(paths::node(name)).metadata_only()).await?.json()?;
            let metadata = &current["metadata"];
            if metadata["uid"] != **uid {
                return Err(stale(format!("{name} is now another node of the same name")));
            }
            if metadata[map][key] != value {
                return Err(stale(format!("{key} on {name} has changed meanwhile")));
            }
            let mut patch = vec![
                json!({"op": "test", "path": "/metadata/uid", "value": uid}),
                json!({"op": "test", "path": self.pointer(), "value": value}),
            ];
            patch.extend(steps(metadata));
            let call = Call::with_body(Method::PATCH, paths::node(name), "application/json-patch+json", &patch);
            match api.send(call).await {
                // A step that fails is a 422 which does not say which one; the next read does.
                Err(error) if matches!(error.code(), Some(409 | 422)) && attempt < ATTEMPTS => attempt += 1,
                outcome => return outcome.map(drop),
            }
        }
    }

    /// The steps that move the key from its owners to [`VOUCHER`].
    fn take_over(&self, entries: &[Value]) -> Vec<Value> {
        let (map, field) = (format!("f:{}", self.map), format!("f:{}", self.key));
        let owned = format!("/fieldsV1/f:metadata/{map}/{}", escape(&field));
        let is_ours = |entry: &Value| {
            entry["manager"] == VOUCHER && entry["operation"] == "Update" && entry["subresource"].is_null()
        };
        let at = |index: usize| format!("/metadata/managedFields/{index}");
        let owners = entries.iter().enumerate().filter(|(_, entry)| !is_ours(entry) && entry.pointer(&owned).is_some());
        let mut steps: Vec<_> = owners.map(|(index, _)| json!({"op": "remove", "path": at(index) + &owned})).collect();

        let earlier = entries.iter().enumerate().find(|(_, entry)| is_ours(entry));
        let mut ours = earlier.map_or(Value::Null, |(_, entry)| entry.clone());
        let addition = json!({
            "manager": VOUCHER, "operation": "Update", "apiVersion": "v1", "time": stamp(chrono::Utc::now()),
            "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {map: {field: {}}}},
        });
        json_patch::merge(&mut ours, &addition);
        match earlier {
            Some((index, entry)) => steps.extend([
                json!({"op": "test", "path": at(index), "value": entry}),
                json!({"op": "replace", "path": at(index), "value": ours}),
            ]),
            None if entries.is_empty() => {
                steps.push(json!({"op": "add", "path": "/metadata/managedFields", "value": [ours]}));
            }
            None => steps.push(json!({"op": "add", "path": "/metadata/managedFields/-", "value": ours})),
        }
        steps
    }
}

fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

fn stale(what: String) -> ApiError {
    ApiError::Refused { code: 409, message: format!("{what}, so nothing was written"), retry_after: None }
}
