//! `managedFields`, for the fields whose writers nodegate asks about: labels, annotations, taints and a rule's status.

use serde_json::{Value, json};

use super::{
    failure::Failure,
    request::{RequestInfo, items, set},
    resource::{NODES, RULES},
};

const MAPS: [(&str, &str); 2] = [("labels", "f:labels"), ("annotations", "f:annotations")];

/// One write, as far as ownership goes.
pub struct Claim<'a> {
    pub target: &'a RequestInfo<'a>,
    /// The configuration of a server-side apply, which claims all that it names, changed or not.
    pub applied: Option<&'a Value>,
    pub time: &'a str,
}

impl Claim<'_> {
    /// Gives the writer what it changed and takes that from everyone else. `old` is null for a new object.
    pub fn record(&self, old: &Value, new: &mut Value) -> Result<(), Failure> {
        if ![NODES, RULES].contains(self.target.resource) {
            return Ok(());
        }
        // A writer may rewrite the list, except through a subresource, and clears it by sending no entry or an empty one.
        let sent = if self.target.is_status() { None } else { new["metadata"].get("managedFields") };
        let mut entries = items(sent.unwrap_or(&old["metadata"]["managedFields"])).to_vec();
        entries.retain(|entry| entry["fieldsV1"].is_object());
        // Once cleared, it stays so until someone applies.
        if !entries.is_empty() || old.is_null() || self.applied.is_some() {
            self.update(&mut entries, old, new)?;
        }
        set(&mut new["metadata"], "managedFields", if entries.is_empty() { Value::Null } else { entries.into() });
        Ok(())
    }

    fn update(&self, entries: &mut Vec<Value>, old: &Value, new: &mut Value) -> Result<(), Failure> {
        let blank = self.blank_entry();
        let is_ours = |entry: &Value| ["manager", "operation", "subresource"].iter().all(|id| entry[id] == blank[id]);
        let position = entries.iter().position(is_ours);
        let mut ours = position.map_or(blank, |position| entries.remove(position));
        let mut changed = false;
        for (map, field) in MAPS {
            if let Some(applied) = self.applied {
                release_unnamed(&mut ours, entries, (map, field), applied, new);
            }
            let (before, after) = (&old["metadata"][map], &new["metadata"][map]);
            for key in keys(before).filter(|&key| after[key] != before[key]) {
                let path = ["f:metadata", field, &format!("f:{key}")];
                self.take_from(entries, &path)?;
                disown(&mut ours["fieldsV1"], &path);
            }
            let named = |key: &str| self.applied.is_some_and(|applied| applied["metadata"][map].get(key).is_some());
            for key in keys(after).filter(|&key| after[key] != before[key] || named(key)) {
                changed |= own(&mut ours["fieldsV1"], &["f:metadata", field, &format!("f:{key}")]);
                changed |= after[key] != before[key];
            }
        }
        let (pointer, path): (_, &[&str]) = if *self.target.resource == RULES {
            ("/status", &["f:status"])
        } else {
            ("/spec/taints", &["f:spec", "f:taints"])
        };
        if old.pointer(pointer) != new.pointer(pointer) {
            for entry in entries.iter_mut().chain([&mut ours]) {
                disown(&mut entry["fieldsV1"], path);
            }
            if new.pointer(pointer).is_some() {
                own(&mut ours["fieldsV1"], path);
                changed = true;
            }
        }
        if old.is_null() {
            // The creator owns more than is tracked here, which keeps its entry and so the list alive.
            own(&mut ours["fieldsV1"], &["f:spec", "."]);
        }
        if changed {
            ours["time"] = self.time.into();
        }
        entries.insert(position.unwrap_or(entries.len()), ours);
        entries.retain(|entry| keys(&entry["fieldsV1"]).next().is_some());
        Ok(())
    }

    fn blank_entry(&self) -> Value {
        let mut entry = json!({
            "manager": self.target.manager(),
            "operation": if self.applied.is_some() { "Apply" } else { "Update" },
            "apiVersion": self.target.resource.api_version,
            "time": self.time, "fieldsType": "FieldsV1", "fieldsV1": {},
        });
        if self.target.is_status() {
            entry["subresource"] = "status".into();
        }
        entry
    }

    /// An update takes a field without asking; an apply only by force.
    fn take_from(&self, others: &mut [Value], path: &[&str]) -> Result<(), Failure> {
        for entry in others.iter_mut().filter(|entry| owns(entry, path)) {
            if self.applied.is_some() && !self.target.flag("force") {
                let message = format!("Apply failed with 1 conflict: conflict with {}", entry["manager"]);
                return Err(Failure::new(409, "Conflict", message));
            }
            disown(&mut entry["fieldsV1"], path);
        }
        Ok(())
    }
}

/// Gives up the keys that an apply no longer names, and removes those that nobody else owns.
fn release_unnamed(ours: &mut Value, others: &[Value], (map, field): (&str, &str), applied: &Value, new: &mut Value) {
    let dropped = keys(&new["metadata"][map]).filter(|&key| applied["metadata"][map].get(key).is_none());
    for key in dropped.map(str::to_owned).collect::<Vec<_>>() {
        let path = ["f:metadata", field, &format!("f:{key}")];
        if owns(ours, &path) && !others.iter().any(|entry| owns(entry, &path)) {
            disown(&mut new["metadata"], &[map, &key]);
        }
        disown(&mut ours["fieldsV1"], &path);
    }
}

fn keys(map: &Value) -> impl Iterator<Item = &str> {
    map.as_object().into_iter().flat_map(|map| map.keys().map(String::as_str))
}

fn owns(entry: &Value, path: &[&str]) -> bool {
    !path.iter().fold(&entry["fieldsV1"], |fields, step| &fields[step]).is_null()
}

/// True if the field was not owned before.
fn own(fields: &mut Value, path: &[&str]) -> bool {
    let (Some((step, rest)), Some(fields)) = (path.split_first(), fields.as_object_mut()) else { return false };
    let is_new = !fields.contains_key(*step);
    own(fields.entry(*step).or_insert_with(|| json!({})), rest) || is_new
}

/// Removes a field, and the maps that this leaves empty.
fn disown(fields: &mut Value, path: &[&str]) {
    let Some((step, rest)) = path.split_first() else { return };
    let Some(inner) = fields.get_mut(step) else { return };
    disown(inner, rest);
    if rest.is_empty() || keys(inner).next().is_none() {
        set(fields, step, Value::Null);
    }
}
