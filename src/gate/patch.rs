//! A plan as a write, with the mark and the note that say whose each taint is.

use chrono::SubsecRound;
use serde_json::{Value, json};

use super::Plan;
use crate::model::{HELD_BY, MARK_PREFIX, Node, READINESS_PREFIX, Rule, Taint, Time, clip};

/// What a write carries besides taints and bootstrap annotations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extras {
    #[default]
    MarksAndNote,
    /// For a node that a kubelet is creating, which NodeRestriction would refuse with a mark.
    Note,
    /// For a server that refuses the others.
    None,
}

/// Whether the node proves that its taint is this rule's. The mark goes on in the same write as the taint, so it
/// outlasts a crash.
pub fn put_there(rule: &Rule, node: &Node) -> bool {
    node.marks.contains(&rule.uid) && node.taint(&rule.spec.taint).is_some()
}

/// Whether the node's [`HELD_BY`] annotation names the rule. The node may have written that itself.
pub fn is_noted(rule: &Rule, node: &Node) -> bool {
    node.annotations.list(HELD_BY).any(|entry| noted_rule(entry, &rule.spec.taint) == Some(&rule.uid))
}

/// The rule's uid, if the entry is about this taint.
fn noted_rule<'a>(entry: &'a str, taint: &Taint) -> Option<&'a str> {
    entry.strip_prefix(&*taint.key)?.strip_prefix(':')?.strip_prefix(taint.effect.as_str())?.strip_prefix('=')
}

/// The label that makes `taint` the taint of the rule with this uid, such as `…/UID: cni.NoSchedule`.
pub fn mark(rule_uid: &str, taint: &Taint) -> (String, String) {
    (format!("{MARK_PREFIX}{rule_uid}"), mark_value(taint))
}

fn mark_value(taint: &Taint) -> String {
    const LONGEST_NAME: usize = 63 - ".PreferNoSchedule".len();
    let name = taint.key.strip_prefix(READINESS_PREFIX).unwrap_or(&taint.key);
    format!("{}.{}", clip(name, LONGEST_NAME), taint.effect)
}

pub(super) fn bootstrap_annotation(rule: &Rule) -> Option<(&str, String)> {
    Some((rule.bootstrap_keys.first()?, json!({"rule-name": rule.name}).to_string()))
}

impl Plan {
    /// The node's taints once the plan is carried out. Those of other writers keep their place and content.
    pub fn taints(&self, node: &Node, now: Time) -> Vec<Taint> {
        let mut taints = node.taints.clone();
        taints.retain(|taint| !self.release.iter().any(|rule| rule.spec.taint.same_as(taint)));
        for rule in &self.hold {
            if !taints.iter().any(|taint| taint.same_as(&rule.spec.taint)) {
                let time_added = Some(node.by_server_clock(now).trunc_subsecs(0));
                taints.push(Taint { time_added, ..rule.spec.taint.clone() });
            }
        }
        taints
    }

    /// A merge patch that the server refuses if the node has changed since we saw it. The list of taints can only
    /// be replaced whole, so this is what keeps other writers' taints safe.
    pub fn patch(&self, node: &Node, now: Time) -> Value {
        self.patch_to(node, &self.taints(node, now))
    }

    /// The patch that lifts taints which a person chose, along with their marks and notes.
    pub fn lifting(node: &Node, lifted: &[Taint]) -> Value {
        let mut taints = node.taints.clone();
        taints.retain(|taint| !lifted.iter().any(|lifted| lifted.same_as(taint)));
        Self::default().patch_to(node, &taints)
    }

    fn patch_to(&self, node: &Node, taints: &[Taint]) -> Value {
        let mut patch = node.empty_patch();
        if taints != node.taints {
            patch["spec"] = json!({"taints": taints});
        }
        let mut room = node.annotation_room;
        for (key, value) in self.complete.iter().filter_map(|rule| bootstrap_annotation(rule)) {
            room = room.saturating_sub(key.len() + value.len());
            patch["metadata"]["annotations"][key] = value.into();
        }
        if self.extras == Extras::MarksAndNote {
            for (key, value) in self.mark_changes(node, taints) {
                patch["metadata"]["labels"][key] = value.into();
            }
        }
        if self.extras != Extras::None {
            let (old, new) = (node.annotations.get(HELD_BY).map(|note| note.as_str()), self.note(node, taints));
            let size = |note: Option<&str>| note.map_or(0, |note| HELD_BY.len() + note.len());
            // A node that has filled its annotations goes without.
            if new.as_deref() != old && size(new.as_deref()) <= size(old) + room {
                patch["metadata"]["annotations"][HELD_BY] = new.into();
            }
        }
        patch
    }

    fn is_disowned_by(&self, rule_uid: &str) -> bool {
        self.disown.iter().any(|rule| rule.uid == rule_uid)
    }

    /// Labels to set, or with `None` to remove, so that the marks go with `taints`.
    fn mark_changes(&self, node: &Node, taints: &[Taint]) -> Vec<(String, Option<String>)> {
        let mut changes = Vec::new();
        for (uid, value) in node.marks.iter() {
            if self.is_disowned_by(uid) || !taints.iter().any(|taint| **value == *mark_value(taint)) {
                changes.push((format!("{MARK_PREFIX}{uid}"), None));
            }
        }
        for rule in self.hold.iter().chain(&self.adopt) {
            let (key, value) = mark(&rule.uid, &rule.spec.taint);
            changes.push((key, Some(value)));
        }
        changes
    }

    /// The [`HELD_BY`] annotation that goes with `taints`.
    fn note(&self, node: &Node, taints: &[Taint]) -> Option<String> {
        let claimants = || self.hold.iter().chain(&self.adopt);
        let stands = |entry: &&str| {
            let uid = taints.iter().find_map(|taint| noted_rule(entry, taint));
            uid.is_some_and(|uid| !self.is_disowned_by(uid) && !claimants().any(|rule| rule.uid == uid))
        };
        let kept = node.annotations.list(HELD_BY).filter(stands).map(String::from);
        let added = claimants().map(|rule| format!("{}:{}={}", rule.spec.taint.key, rule.spec.taint.effect, rule.uid));
        let entries: Vec<_> = kept.chain(added).collect();
        (!entries.is_empty()).then(|| entries.join(","))
    }
}
