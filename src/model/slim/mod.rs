//! Objects written back as Kubernetes would send them, with nothing but what the model holds.
//!
//! Recordings store this form. Later releases read it as they read any cluster, so it needs no migration.

mod devices;
mod node;
mod pod;
mod storage;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{
    Budget, CsiDriver, CsiNode, Defect, Evaluation, Job, Key, KubeEvent, Lease, Namespace, NodeClaim, OnEviction, Rule,
    Share, StorageCapacity, StorageClass,
};

pub trait Slim {
    /// JSON that decodes to an equal object, but for resourceVersions and what only watching shows.
    fn slim(&self) -> Value;
}

macro_rules! as_they_are {
    ($($object:ty),+) => {
        $(impl Slim for $object {
            fn slim(&self) -> Value {
                json!(self)
            }
        })+
    };
}

as_they_are!(Namespace, StorageClass, CsiNode, CsiDriver, StorageCapacity, Evaluation);

fn metadata(key: &Key) -> Value {
    json!({"namespace": key.namespace, "name": key.name})
}

pub(super) fn as_metadata<S: Serializer>(key: &Key, to: S) -> Result<S::Ok, S::Error> {
    metadata(key).serialize(to)
}

/// For a `deletionTimestamp` of which only the presence is known.
const SOME_TIME: &str = "unknown";

impl Slim for Rule {
    /// The lists in its status are left out but for the failures: the nodes themselves say which are held.
    fn slim(&self) -> Value {
        let mut spec = json!(self.spec);
        if matches!(self.defect, Some(Defect::Unknown(_))) {
            spec["fieldsThatWereNotRecorded"] = true.into();
        }
        let written = self.record.written.iter();
        let written = written.map(|(manager, time)| json!({"manager": manager, "subresource": "status", "time": time}));
        json!({
            "metadata": {
                "name": self.name, "uid": self.uid, "generation": self.generation, "creationTimestamp": self.created,
                "deletionTimestamp": self.deleting.then_some(SOME_TIME), "finalizers": self.finalizers,
                "labels": self.labels, "annotations": self.annotations, "managedFields": Value::from_iter(written),
            },
            "spec": spec,
            "status": {"observedGeneration": self.record.observed_generation, "failedNodes": self.record.failed},
        })
    }
}

impl Slim for Lease {
    fn slim(&self) -> Value {
        json!({
            "metadata": {"name": self.name, "namespace": self.namespace, "resourceVersion": self.version},
            "spec": {
                "holderIdentity": self.holder, "renewTime": self.renewed, "acquireTime": self.acquired,
                "leaseDurationSeconds": self.duration.num_seconds(),
            },
        })
    }
}

impl Slim for NodeClaim {
    fn slim(&self) -> Value {
        json!({
            "metadata": {
                "name": self.name, "creationTimestamp": self.created, "deletionTimestamp": self.deleted,
                "labels": self.pool.as_ref().map(|pool| json!({"karpenter.sh/nodepool": pool})),
            },
            "spec": {"startupTaints": self.startup_taints},
            "status": {"nodeName": self.node, "conditions": self.stalled_at.as_slice()},
        })
    }
}

impl Slim for KubeEvent {
    fn slim(&self) -> Value {
        let about = &self.regarding;
        json!({
            "metadata": metadata(&self.key),
            "involvedObject": {"kind": about.kind, "namespace": about.key.namespace, "name": about.key.name},
            "type": if self.is_warning { "Warning" } else { "Normal" }, "reason": self.reason, "message": self.message,
            "reportingComponent": self.source, "count": self.count,
            "firstTimestamp": self.first, "lastTimestamp": self.last,
        })
    }
}

impl Slim for Budget {
    fn slim(&self) -> Value {
        let share = |share| match share {
            Share::Pods(pods) => json!(pods),
            Share::Percent(percent) => json!(format!("{percent}%")),
        };
        let (least, most) = (self.spec.min_available.map(share), self.spec.max_unavailable.map(share));
        let spec = json!({"selector": self.spec.selector, "minAvailable": least, "maxUnavailable": most});
        json!({"metadata": metadata(&self.key), "spec": spec, "status": self.status})
    }
}

impl Slim for Job {
    /// The simplest Job to which an eviction does the same.
    fn slim(&self) -> Value {
        let policy = |action| json!({"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]});
        let (spec, failed) = match self.on_eviction {
            OnEviction::Replace => (json!({"podFailurePolicy": policy("Ignore")}), 0),
            OnEviction::FailJob => (json!({"podFailurePolicy": policy("FailJob")}), 0),
            OnEviction::FailIndex => (json!({"backoffLimitPerIndex": 0}), 0),
            OnEviction::Unknown => (json!({"backoffLimitPerIndex": 1}), 1),
            OnEviction::Count { failed, backoff_limit } => (json!({"backoffLimit": backoff_limit}), failed),
        };
        json!({"metadata": metadata(&self.key), "spec": spec, "status": {"failed": failed}})
    }
}
