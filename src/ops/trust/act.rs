//! Removing a label, or vouching for it.
//!
//! Each is one JSON Patch that tests the node's uid and the label's value. A resourceVersion would do too much: every
//! heartbeat changes it.

use json_patch::{
    AddOperation, PatchOperation, RemoveOperation, ReplaceOperation, TestOperation,
    jsonptr::{Pointer, PointerBuf},
};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    analysis::trust::{Field, VOUCHER},
    cluster::{Api, ApiError, Call, paths},
    model::{Node, stamp},
    ops::{WriteError, guarded_write},
};

const UID: &Pointer = Pointer::from_static("/metadata/uid");
const MANAGED_FIELDS: &Pointer = Pointer::from_static("/metadata/managedFields");

/// Takes a label, or a bootstrap annotation, off the node, if it is still as `seen` shows it.
pub async fn remove_label(api: &Api, seen: &Node, key: &str) -> Result<(), WriteError> {
    let label = SeenLabel::on(seen, key)?;
    label.patch(api, |patch, _| patch.push(remove(label.pointer()))).await
}

/// Sets the label again as the caller, and makes the caller its only owner, in one write.
///
/// Writing the same value changes no owner, and any other value would turn pods away for a moment, so the patch moves
/// the key in managedFields itself. The audit log shows the caller setting the label.
pub async fn vouch(api: &Api, seen: &Node, key: &str) -> Result<(), WriteError> {
    let label = SeenLabel::on(seen, key)?;
    let complete = |patch: &mut Vec<PatchOperation>, metadata: &Value| {
        // With managedFields left out, the server would accept the patch and change no owner.
        patch.retain(|operation| operation.path() != MANAGED_FIELDS);
        patch.push(replace(label.pointer(), label.value.into()));
        patch.extend(label.take_over(metadata["managedFields"].as_array().map_or(&[], Vec::as_slice)));
    };
    label.patch(api, complete).await
}

/// A label or an annotation of a node, as the person saw it.
struct SeenLabel<'a> {
    node: &'a Node,
    /// `labels` or `annotations`.
    map: &'static str,
    key: &'a str,
    value: &'a str,
}

impl<'a> SeenLabel<'a> {
    fn on(node: &'a Node, key: &'a str) -> Result<Self, WriteError> {
        let on = |field: Field| Some(Self { node, map: field.map(), key, value: field.of(node).get(key)? });
        Field::BOTH.into_iter().find_map(on).ok_or_else(|| stale(format!("{} does not carry {key}", node.name)))
    }

    fn pointer(&self) -> PointerBuf {
        PointerBuf::from_tokens(["metadata", self.map, self.key])
    }

    /// Sends the tests, and what `complete` adds to them, given the node's present metadata.
    async fn patch(&self, api: &Api, complete: impl Fn(&mut Vec<PatchOperation>, &Value)) -> Result<(), WriteError> {
        let Self { node: Node { name, uid, .. }, map, key, value } = *self;
        let path = paths::node(name);
        let decide = |current: Value| {
            let metadata = &current["metadata"];
            if metadata["uid"] != **uid {
                return Err(stale(format!("{name} is now another node of the same name")));
            }
            if metadata[map][key] != value {
                return Err(stale(format!("{key} on {name} has changed meanwhile")));
            }
            let mut patch = vec![test(UID.to_buf(), json!(uid)), test(self.pointer(), json!(value))];
            let node = Node::deserialize(&current).map_err(|error| ApiError::Garbled(error.to_string()))?;
            patch.extend(make_patchable(&node));
            complete(&mut patch, metadata);
            Ok(Some(Call::json_patch(&path, &patch)))
        };
        guarded_write(api, &path, decide).await.map(drop)
    }

    /// The operations that move the key from its owners to [`VOUCHER`].
    fn take_over(&self, entries: &[Value]) -> Vec<PatchOperation> {
        let (map, field) = (format!("f:{}", self.map), format!("f:{}", self.key));
        let owned = PointerBuf::from_tokens(["fieldsV1", "f:metadata", &map, &field]);
        let is_ours = |entry: &Value| {
            entry["manager"] == VOUCHER && entry["operation"] == "Update" && entry["subresource"].is_null()
        };
        let mut operations = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            if !is_ours(entry) && owned.resolve(entry).is_ok() {
                operations.push(remove(MANAGED_FIELDS.with_trailing_token(index).concat(&owned)));
            }
        }

        let earlier = entries.iter().enumerate().find(|(_, entry)| is_ours(entry));
        let mut ours = earlier.map_or(Value::Null, |(_, entry)| entry.clone());
        let addition = json!({
            "manager": VOUCHER, "operation": "Update", "apiVersion": "v1", "time": stamp(chrono::Utc::now()),
            "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {map: {field: {}}}},
        });
        json_patch::merge(&mut ours, &addition);
        match earlier {
            // Entries are addressed by position, and another write can reorder them between our read and our patch.
            Some((index, entry)) => {
                let at = MANAGED_FIELDS.with_trailing_token(index);
                operations.extend([test(at.clone(), entry.clone()), replace(at, ours)]);
            }
            None if entries.is_empty() => operations.push(add(MANAGED_FIELDS.to_buf(), json!([ours]))),
            None => operations.push(add(MANAGED_FIELDS.with_trailing_token("-"), ours)),
        }
        operations
    }
}

/// [`Node::empty_patch`] as operations, for a node that refuses any other patch.
fn make_patchable(node: &Node) -> Vec<PatchOperation> {
    if !node.has_unreadable_time {
        return vec![];
    }
    let patch = node.empty_patch();
    let paths = ["/metadata/resourceVersion", "/metadata/managedFields", "/spec/taints", "/status"];
    let operation = |path| Some(add(PointerBuf::parse(path).ok()?, patch.pointer(path)?.clone()));
    paths.into_iter().filter_map(operation).collect()
}

fn add(path: PointerBuf, value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path, value })
}

fn remove(path: PointerBuf) -> PatchOperation {
    PatchOperation::Remove(RemoveOperation { path })
}

fn replace(path: PointerBuf, value: Value) -> PatchOperation {
    PatchOperation::Replace(ReplaceOperation { path, value })
}

fn test(path: PointerBuf, value: Value) -> PatchOperation {
    PatchOperation::Test(TestOperation { path, value })
}

fn stale(what: String) -> WriteError {
    WriteError::Stale(format!("{what}, so nothing was written"))
}
