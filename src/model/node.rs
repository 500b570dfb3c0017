//! A Node, without what nodegate never reads.

use std::sync::Arc;

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Labels, Resources, Status, Str, Taint, Time, Writer, after, node_wire::Wire};

/// How many changes of one condition are remembered.
pub const FLIPS_KEPT: usize = 8;

/// The node annotation that tells people which rule holds it with each taint: `KEY:EFFECT=RULE_UID`, comma-separated.
/// A node can write its own annotations, so this proves nothing.
pub const HELD_BY: &str = "nodegate/held-by";
/// Followed by a rule's uid: the node label that makes a taint that rule's to lift. NodeRestriction keeps a node from
/// writing labels in this domain.
pub const MARK_PREFIX: &str = "nodegate.node-restriction.kubernetes.io/";

/// Labels that name a node's pool, most specific first.
pub const POOL_LABELS: [&str; 10] = [
    "pool",
    "karpenter.sh/nodepool",
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "node-pool",
    "node.kubernetes.io/instance-type",
];
const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub struct Node {
    pub name: Str,
    pub uid: Str,
    /// The resourceVersion.
    pub version: Str,
    pub created: Option<Time>,
    /// When its deletion was asked for.
    pub deleted: Option<Time>,
    /// Without the marks.
    pub labels: Labels,
    /// The labels under [`MARK_PREFIX`], by rule uid.
    pub marks: Labels,
    /// Only those under `readiness.k8s.io/`, [`HELD_BY`], and Talos's lists of the keys that it owns.
    pub annotations: Labels,
    /// How many more bytes of annotations the API server would take.
    pub annotation_room: usize,
    /// It holds a timestamp that the API server cannot read back either.
    pub has_unreadable_time: bool,
    /// Empty when managedFields was left out or cleared.
    pub writers: Box<[Writer]>,
    pub taints: Vec<Taint>,
    pub cordoned: bool,
    pub conditions: Box<[Condition]>,
    pub allocatable: Arc<Resources>,
    pub software: Arc<Software>,
    pub seen: Seen,
}

/// What watching a node has shown, by our own clock. All `None` for a node from a file.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Seen {
    pub first: Option<Time>,
    /// When it joined, or a label or the status of a condition changed.
    pub changed: Option<Time>,
    /// When a condition last disappeared.
    pub condition_dropped: Option<Time>,
    /// When its watch came back after a long outage.
    pub resumed: Option<Time>,
    /// How many seconds the API server's clock is ahead of ours.
    pub server_ahead: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Condition {
    pub kind: Str,
    pub status: Status,
    pub reason: Str,
    pub message: Str,
    /// `lastHeartbeatTime`, by the reporter's clock.
    pub heartbeat: Option<Time>,
    /// `lastTransitionTime`, by the reporter's clock.
    pub transition: Option<Time>,
    /// When we last saw its heartbeat or its status change.
    pub heard: Option<Time>,
    /// The latest changes of status that we saw, oldest first.
    pub flips: Vec<Flip>,
    /// When we last saw a heartbeat end a silence that may have been too long for some rule's `nodegate/stale-after`.
    pub revived: Option<Time>,
}

/// How a version of a node reached us.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    /// It was written a moment ago, and we missed no version before it.
    Watched,
    Listed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Flip {
    pub at: Time,
    /// `None`: the condition was absent.
    pub from: Option<Status>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, serde::Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Software {
    pub kubelet_version: Str,
    pub kernel_version: Str,
    pub os_image: Str,
    pub container_runtime_version: Str,
}

impl Node {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == *kind)
    }

    /// The node's own taint with this key and effect.
    pub fn taint(&self, like: &Taint) -> Option<&Taint> {
        self.taints.iter().find(|taint| taint.same_as(like))
    }

    /// The kubelet's own `Ready`.
    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == Status::True)
    }

    pub fn pool(&self) -> Option<&Str> {
        POOL_LABELS.iter().find_map(|key| self.labels.get(key))
    }

    pub fn zone(&self) -> Option<&Str> {
        ZONE_LABELS.iter().find_map(|key| self.labels.get(key))
    }

    /// Whoever last changed its taints, as far as managedFields shows.
    pub fn taints_writer(&self) -> Option<&Str> {
        self.writers.iter().find(|writer| writer.wrote_taints).map(|writer| &writer.manager)
    }

    /// When that writer last wrote to the node. Every taint is at least as old.
    pub fn taints_written(&self) -> Option<Time> {
        let writer = self.writers.iter().find(|writer| writer.wrote_taints)?;
        Some(self.by_our_clock(writer.time.time()?))
    }

    /// A time of the cluster's, as our clock showed it.
    pub fn by_our_clock(&self, time: Time) -> Time {
        after(time, TimeDelta::seconds(-self.seen.server_ahead))
    }

    /// A time of ours, as the API server's clock showed it.
    pub fn by_server_clock(&self, time: Time) -> Time {
        after(time, TimeDelta::seconds(self.seen.server_ahead))
    }

    /// When it was created, by our clock.
    pub fn joined(&self) -> Option<Time> {
        self.created.map(|created| self.by_our_clock(created))
    }

    /// When we saw a condition take its present status, or go absent.
    fn saw_change(&self, condition: Option<&Condition>) -> Option<Time> {
        condition.map_or(self.seen.condition_dropped, |condition| condition.flips.last().map(|flip| flip.at))
    }

    /// When a condition took its present status, or went absent. What we saw beats what the node claims, and
    /// a claim from the future counts as the moment that we first read it.
    pub fn condition_since(&self, condition: Option<&Condition>) -> Option<Time> {
        let claimed = condition.and_then(|c| c.transition).or(self.created).map(|time| self.by_our_clock(time));
        self.saw_change(condition).or_else(|| claimed.into_iter().chain(self.seen.first).min())
    }

    /// Like [`condition_since`](Self::condition_since), but right however wrong the reporter's clock is set: of that
    /// clock it takes only the span from the transition to the heartbeat.
    pub fn condition_surely_since(&self, condition: Option<&Condition>) -> Option<Time> {
        let by_span = condition.and_then(|condition| {
            let heard = condition.heard.or(self.seen.first)?;
            Some(after(heard, condition.transition? - condition.heartbeat?)).max(self.joined())
        });
        self.saw_change(condition).or_else(|| by_span.into_iter().chain(self.seen.first).min())
    }

    /// The start of a merge patch that the server refuses if the node has changed since we saw it.
    pub fn empty_patch(&self) -> Value {
        let mut patch = json!({"metadata": {"resourceVersion": self.version}});
        if self.has_unreadable_time {
            // The server reads the patched node back before it stores it, and would refuse every patch. It keeps the
            // stored status and managedFields when a write leaves them out.
            patch["status"] = Value::Null;
            patch["metadata"]["managedFields"] = Value::Null;
            patch["spec"] = json!({"taints": self.taints});
        }
        patch
    }

    /// Forgets what watching has shown, as if it were first seen at `now`.
    pub(super) fn start_watching(&mut self, now: Option<Time>, server_ahead: i64) {
        self.seen = Seen { first: now, server_ahead, ..Seen::default() };
        for condition in &mut self.conditions {
            condition.heard = None;
            condition.flips = Vec::new();
            condition.revived = None;
        }
    }

    /// Takes over what watching has shown of the same node, and adds what changed.
    pub(super) fn follow(
        &mut self,
        old: &Node,
        arrival: Arrival,
        now: Time,
        stale_after: impl Fn(&str) -> Option<TimeDelta>,
    ) {
        self.seen = old.seen;
        let mut changed = self.labels != old.labels;
        for condition in &mut self.conditions {
            let before = old.condition(&condition.kind);
            if let Some(before) = before {
                condition.flips = before.flips.clone();
                condition.heard = before.heard;
                condition.revived = before.revived;
            }
            let mut from = before.map(|before| &before.status);
            let moved = before.is_some_and(|before| before.transition != condition.transition);
            if arrival == Arrival::Listed && moved && from == Some(&condition.status) {
                // It changed and changed back while we were not watching.
                from = Some(if condition.status == Status::True { &Status::False } else { &Status::True });
            }
            let flipped = from != Some(&condition.status);
            if flipped || before.is_some_and(|before| before.heartbeat != condition.heartbeat) {
                let silent_since = before.and_then(|before| before.heard.or(old.joined()));
                let limit = stale_after(&condition.kind);
                if silent_since.zip(limit).is_some_and(|(since, limit)| after(since, limit) <= now) {
                    condition.revived = Some(now);
                }
                condition.heard = Some(now);
            }
            if flipped {
                if condition.flips.len() == FLIPS_KEPT {
                    condition.flips.remove(0);
                }
                condition.flips.reserve_exact(1);
                condition.flips.push(Flip { at: now, from: from.cloned() });
                changed = true;
            }
        }
        if old.conditions.iter().any(|before| self.condition(&before.kind).is_none()) {
            self.seen.condition_dropped = Some(now);
            changed = true;
        }
        if changed {
            self.seen.changed = Some(now);
        }
    }
}
