//! A node's slim form.

use serde_json::{Map, Value, json};

use super::Slim;
use crate::model::{MARK_PREFIX, Node, Str, Writer};

impl Slim for Node {
    fn slim(&self) -> Value {
        let marks = self.marks.iter().map(|(uid, value)| (format!("{MARK_PREFIX}{uid}"), value));
        let labels = self.labels.iter().map(|(key, value)| (key.to_string(), value)).chain(marks);
        let conditions = self.conditions.iter().map(|own| {
            json!({
                "type": own.kind, "status": own.status, "reason": own.reason, "message": own.message,
                "lastHeartbeatTime": own.heartbeat, "lastTransitionTime": own.transition,
            })
        });
        let mut node = json!({
            "metadata": {
                "name": self.name, "uid": self.uid, "creationTimestamp": self.created, "deletionTimestamp": self.deleted,
                "annotations": self.annotations,
            },
            "spec": {"taints": self.taints, "unschedulable": self.cordoned},
            "status": {"allocatable": self.allocatable, "nodeInfo": self.software},
        });
        // Assigned, because `json!` would copy each of these.
        node["metadata"]["labels"] = labels.map(|(key, value)| (key, value.as_str())).collect();
        node["metadata"]["managedFields"] = self.writers.iter().map(managed_fields).collect();
        node["status"]["conditions"] = conditions.collect();
        node
    }
}

fn managed_fields(writer: &Writer) -> Value {
    let owned = |keys: &[Str]| keys.iter().map(|key| (format!("f:{key}"), Map::new())).collect::<Value>();
    let mut entry = json!({"manager": writer.manager, "subresource": writer.via_status.then_some("status"), "time": writer.time.time()});
    for (field, keys) in [("f:labels", &writer.labels), ("f:annotations", &writer.annotations)] {
        if !keys.is_empty() {
            entry["fieldsV1"]["f:metadata"][field] = owned(keys);
        }
    }
    if writer.wrote_taints {
        entry["fieldsV1"]["f:spec"] = json!({"f:taints": {}});
    }
    entry
}
