//! Telling the demo's objects from everything else on a real cluster.

use serde_json::Value;

use crate::model::Labels;

/// On all that the demo creates on a real cluster.
pub const DEMO_LABEL: &str = "nodegate/demo";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Marking {
    /// In memory, where everything is the demo's.
    None,
    Labelled,
}

impl Marking {
    pub fn is_ours(self, labels: &Labels) -> bool {
        self == Self::None || labels.contains(DEMO_LABEL)
    }

    /// Labels a manifest, and keeps its rule or its pods off every real node.
    pub fn mark(self, manifest: &mut Value) {
        if self == Self::None {
            return;
        }
        let places: &[&[&str]] = match manifest["kind"].as_str().unwrap_or_default() {
            "NodeReadinessRule" => &[&["spec", "nodeSelector", "matchLabels"]],
            "Pod" => &[&["spec", "nodeSelector"]],
            "DaemonSet" | "ReplicaSet" | "StatefulSet" => {
                &[&["spec", "template", "metadata", "labels"], &["spec", "template", "spec", "nodeSelector"]]
            }
            _ => &[],
        };
        for place in places.iter().chain([&&["metadata", "labels"][..]]) {
            place.iter().fold(&mut *manifest, |map, field| &mut map[field])[DEMO_LABEL] = "true".into();
        }
    }
}
