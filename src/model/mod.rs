//! Slim Kubernetes objects and the changes to them. No I/O.

mod brakes;
mod cluster;
mod coverage;
mod crd;
mod device;
mod evaluation;
mod event;
mod eviction;
mod feed;
mod job;
mod kind;
mod known;
mod kube_event;
mod labels;
mod lease;
mod namespace;
mod news;
mod node;
mod node_claim;
mod node_state;
mod node_wire;
mod object;
mod ownership;
mod pod;
mod pod_spec;
mod pod_status;
mod pods;
mod pool;
mod protected;
mod quantity;
mod resource;
mod rule;
mod rule_spec;
mod rule_status;
mod scheduling;
mod selector;
mod severity;
mod shape;
mod slim;
mod storage;
mod stored;
mod suggest;
mod taint;
mod text;
mod time;
mod timeline;
mod volume;
mod when;
mod workload;

pub use brakes::{Brakes, EXEMPT, HOLD_AFTER, Limit, MAX_HELD, MalformedBrake, RELEASE_AFTER, STALE_AFTER, parse_span};
pub use cluster::{Cluster, Replay, Touched};
pub use coverage::{Coverage, Covered, Gap, Witness};
pub use crd::{CRD_NAME, crd};
pub use device::{Device, DeviceClass, DeviceId, DeviceTest, ResourceClaim, ResourceSlice};
pub use evaluation::{Evaluation, RuleEvaluation};
pub use event::{Change, Event, FeedChange, PodQuery, Update};
pub use eviction::{Fate, fate, grace};
pub use feed::{Cause, Feed, Outage, Unreadable};
pub use job::{Job, OnEviction};
pub use kind::{AnyChange, Kind, KindVisitor, Lists, Registered, Tables, changes};
pub use known::{AgentRole, Knowledge, Known, KnownAgents, KnownConditions, KnownTaint, Span, TaintClass, Workloads};
pub use kube_event::{FetchedEvents, KubeEvent, KubeEvents, Regarding};
pub use labels::{ANNOTATION_BYTES, Labels, is_label_key, is_label_value, is_subdomain};
pub use lease::{GUEST_PREFIX, IDENTITY_PREFIX, LEASE_NAME, Lease};
pub use namespace::Namespace;
pub use node::{Condition, FLIPS_KEPT, Flip, HELD_BY, MARK_PREFIX, Node, POOL_LABELS, Seen, Software};
pub use node_claim::{ClaimCondition, NodeClaim};
pub use node_state::{CORDON_KEY, NodeState};
pub use object::{Object, Role, Stored};
pub use ownership::Writer;
pub use pod::{Key, Named, Phase, Pod, PodClaim, RemovalGuard};
pub use pod_status::{ContainerTrouble, Exit, PodTrouble};
pub use pods::{NodePods, Pods};
pub use pool::Pool;
pub use protected::is_protected_label;
pub use quantity::{Quantity, Resources};
pub use resource::{ApiResource, api_group};
pub use rule::{
    BECOMES, BOOTSTRAP_FROM, BOOTSTRAP_PREFIX, Defect, FINALIZER, REPLACES, REPLACES_UID, REPORTER, Record, Rule,
};
pub use rule_spec::{Mode, Policy, RULE_API_VERSION, RULE_GROUP, RULE_KIND, RequiredCondition, RuleSpec};
pub use rule_status::{
    CONTESTED, ConditionResult, DryRunResults, NodeEvaluation, NodeFailure, RuleStatus, STATUS_LIST_LIMIT, TaintStatus,
};
pub use scheduling::{HostPort, NodeTerm, PodTerm, Preference, Spread, Toleration};
pub use selector::{Requirement, Selector, label_defect};
pub use severity::Severity;
pub use shape::{Shape, Unmodelled};
pub use slim::Slim;
pub use storage::{CsiDriver, CsiNode, StorageCapacity, StorageClass};
pub use suggest::{keystrokes, suggest};
pub use taint::{Effect, READINESS_PREFIX, Status, Taint};
pub use text::{Str, clip, count, matches_pattern, printable, printable_lines, some_of};
pub use time::{Since, Stamp, Time, after, age, latency, micro_stamp, stamp, time_or_absent};
pub use timeline::{Entry, Past, Reading, Subject, Timeline, What};
pub use volume::{ClaimState, Volume, VolumeClaim, VolumeSpec, VolumeTopology};
pub use when::When;
pub use workload::{Budget, BudgetSpec, BudgetStatus, DaemonSet, Share, Workload};

/// Reads `null` as the default: Go writes it for empty maps and lists, and YAML for a key with nothing after it.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(deserializer)?.unwrap_or_default())
}
