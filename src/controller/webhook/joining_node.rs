//! Reads of a joining node only what the rules look at, so that its size depends on them and not on the sender.

use std::collections::BTreeMap;

use foldhash::HashSet;
use json_patch::{AddOperation, Patch, PatchOperation, jsonptr::PointerBuf};
use serde_json::{Value, json, value::RawValue};

use super::raw::{self, LONGEST_WORD, Raw, ReadError};
use crate::model::{Cluster, HELD_BY, Node, Str};

/// What a JSON Patch must know of the node as it was sent: it can add only to a parent that exists.
pub struct Outline {
    has_annotations: bool,
    has_spec: bool,
    has_taints: bool,
    /// How many taints [`read`] kept.
    taints_read: usize,
}

/// The node, with only the labels, annotations, taints and conditions that some rule of `cluster` names.
pub fn read(object: &RawValue, cluster: &Cluster) -> Result<(Node, Outline), ReadError> {
    let [metadata, spec, status] = raw::fields(Some(object), ["metadata", "spec", "status"])?;
    let metadata = Some(metadata.ok_or(ReadError::Missing("metadata"))?);
    let [name, created, labels, annotations] =
        raw::fields(metadata, ["name", "creationTimestamp", "labels", "annotations"])?;
    let ([taints], [conditions]) = (raw::fields(spec, ["taints"])?, raw::fields(status, ["conditions"])?);

    let selected: HashSet<&str> =
        cluster.rules.values().flat_map(|rule| rule.spec.node_selector.keys()).map(Str::as_str).collect();
    let mut node: Node = serde_json::from_value(json!({
        "metadata": {
            "name": raw::word(name)?,
            "creationTimestamp": raw::text(created, LONGEST_WORD)?,
            "labels": named_entries(labels, &selected, LONGEST_WORD)?,
        },
        "spec": {"taints": rules_taints(taints, cluster)?},
        "status": {"conditions": needed_conditions(conditions, cluster)?},
    }))?;

    let bootstrap_keys = cluster.rules.values().flat_map(|rule| &rule.bootstrap_keys).map(Str::as_str);
    // Room for a mark of each rule. They are not interned, because the pool keeps what it is given for a while.
    let longest = cluster.rules.len() * LONGEST_WORD;
    let kept = named_entries(annotations, &bootstrap_keys.chain([HELD_BY]).collect(), longest)?;
    node.annotations = kept.into_iter().map(|(key, value)| (key, Str::unique(&value))).collect();
    // With its quotes and escapes a value is longer than it is stored, so this errs towards leaving the note out.
    raw::entries(annotations, |key, value| {
        let size = key.len() + value.map_or(0, |value| value.get().len());
        node.annotation_room = node.annotation_room.saturating_sub(size);
        Ok(())
    })?;

    let outline = Outline {
        has_annotations: annotations.is_some(),
        has_spec: spec.is_some(),
        has_taints: taints.is_some(),
        taints_read: node.taints.len(),
    };
    Ok((node, outline))
}

fn named_entries(map: Raw, keys: &HashSet<&str>, longest: usize) -> Result<BTreeMap<String, String>, ReadError> {
    let mut kept = BTreeMap::new();
    raw::entries(map, |key, value| {
        if keys.contains(key) {
            kept.insert(key.into(), raw::text(value, longest)?.unwrap_or_default().into());
        }
        Ok(())
    })?;
    Ok(kept)
}

fn rules_taints(taints: Raw, cluster: &Cluster) -> Result<Vec<Value>, ReadError> {
    let mut unseen: Vec<_> = cluster.rules.values().map(|rule| &rule.spec.taint).collect();
    let mut kept = Vec::new();
    raw::items(taints, |taint| {
        let [key, value, effect, added] = raw::fields(taint, ["key", "value", "effect", "timeAdded"])?;
        let (key, effect, before) = (raw::word(key)?, raw::word(effect)?, unseen.len());
        unseen.retain(|taint| taint.key != *key || taint.effect.as_str() != effect);
        if unseen.len() < before {
            let (value, added) = (raw::word(value)?, raw::text(added, LONGEST_WORD)?);
            kept.push(json!({"key": key, "value": value, "effect": effect, "timeAdded": added}));
        }
        Ok(())
    })?;
    Ok(kept)
}

fn needed_conditions(conditions: Raw, cluster: &Cluster) -> Result<Vec<Value>, ReadError> {
    let mut unseen: HashSet<&str> =
        cluster.rules.values().flat_map(|rule| &rule.spec.conditions).map(|need| need.kind.as_str()).collect();
    let mut kept = Vec::new();
    raw::items(conditions, |condition| {
        let [kind, status, heartbeat, transition] =
            raw::fields(condition, ["type", "status", "lastHeartbeatTime", "lastTransitionTime"])?;
        let kind = raw::word(kind)?;
        if unseen.remove(&*kind) {
            kept.push(json!({
                "type": kind,
                "status": raw::word(status)?,
                "lastHeartbeatTime": raw::text(heartbeat, LONGEST_WORD)?,
                "lastTransitionTime": raw::text(transition, LONGEST_WORD)?,
            }));
        }
        Ok(())
    })?;
    Ok(kept)
}

impl Outline {
    /// A webhook may answer only with a JSON Patch. This one adds the annotations of `merge_patch`, and the taints
    /// that it lists after those that were read. All else on the node stays as it was sent.
    pub fn json_patch(&self, merge_patch: &Value) -> Patch {
        let mut operations = Vec::new();
        let mut add = |path: &[&str], value: Value| {
            let path = PointerBuf::from_tokens(path.iter().copied());
            operations.push(PatchOperation::Add(AddOperation { path, value }));
        };
        if let Some(annotations) = merge_patch["metadata"]["annotations"].as_object() {
            if !self.has_annotations {
                add(&["metadata", "annotations"], json!({}));
            }
            for (key, value) in annotations.iter().filter(|(_, value)| !value.is_null()) {
                add(&["metadata", "annotations", key], value.clone());
            }
        }
        if let Some(taints) = merge_patch["spec"]["taints"].as_array() {
            if !self.has_spec {
                add(&["spec"], json!({}));
            }
            if !self.has_taints {
                add(&["spec", "taints"], json!([]));
            }
            for taint in taints.iter().skip(self.taints_read) {
                add(&["spec", "taints", "-"], taint.clone());
            }
        }
        Patch(operations)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;
    use crate::{
        gate::{Extras, Plan, SnapshotLedger, plan},
        model::{Rule, Time},
    };

    fn rule(name: &str, mode: &str) -> Rule {
        let spec = json!({
            "conditions": [{"type": name, "requiredStatus": "True"}], "enforcementMode": mode,
            "nodeSelector": {"matchExpressions": [{"key": "example.com/pool", "operator": "NotIn", "values": ["cpu"]}]},
            "taint": {"key": format!("readiness.k8s.io/{name}"), "effect": "NoSchedule"},
        });
        serde_json::from_value(json!({"metadata": {"name": name, "uid": name}, "spec": spec})).unwrap()
    }

    #[test]
    fn the_patch_does_what_planning_on_the_whole_node_would() {
        let mut cluster = Cluster::default();
        cluster.load(vec![rule("a", "continuous"), rule("b", "bootstrap-only")]);
        let ledger = SnapshotLedger::new(&cluster, cluster.rules.values());
        let patch = |node: &Node| {
            Plan { extras: Extras::Note, ..plan(node, cluster.rules.values(), &ledger, Time::UNIX_EPOCH) }
                .patch(node, Time::UNIX_EPOCH)
        };
        let taint = |key: &str, effect: &str| json!({"key": key, "effect": effect});
        let taints = [
            taint("own", "NoExecute"),
            taint("readiness.k8s.io/a", "NoSchedule"),
            taint("readiness.k8s.io/b", "NoExecute"),
        ];
        for sent in [
            json!({"metadata": {"name": "n"}}),
            json!({"metadata": {"annotations": null, "creationTimestamp": null}, "spec": {"taints": null}}),
            json!({"metadata": {"labels": {"example.com/pool": "cpu", "other": "x"}}, "spec": {}}),
            json!({"metadata": {"annotations": {"readiness.k8s.io/bootstrap-completed-b": "{\"a\":1}", "own": "x"}}}),
            json!({"metadata": {"annotations": {HELD_BY: "readiness.k8s.io/a:NoSchedule=a"}}, "spec": {"taints": taints}}),
            json!({"metadata": {}, "status": {"conditions": [{"type": "x"}, {"type": "a", "status": "True"}]}}),
        ] {
            let (mut expected, mut patched) = (sent.clone(), sent.clone());
            let mut whole = patch(&serde_json::from_value(sent.clone()).unwrap());
            whole["metadata"]["resourceVersion"].take();
            json_patch::merge(&mut expected, &whole);
            let (node, outline) = read(&to_raw_value(&sent).unwrap(), &cluster).unwrap();
            json_patch::patch(&mut patched, &outline.json_patch(&patch(&node))).unwrap();
            assert_eq!(patched, expected, "{sent}");
        }
    }
}
