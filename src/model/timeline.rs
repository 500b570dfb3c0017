//! What happened, in order: changes in the cluster, the controller's decisions and its writes.

use std::sync::Arc;

use chrono::TimeDelta;

use super::{Node, Rule, Status, Str, Taint, Time, latency};

/// Older entries are forgotten.
const TIMELINE_LIMIT: usize = 5000;

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    entries: imbl::Vector<Arc<Entry>>,
    recorded: u64,
}

#[derive(Debug, PartialEq)]
pub struct Entry {
    /// Counts up from 1.
    pub id: u64,
    pub at: Time,
    pub subject: Subject,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Node(Str),
    Rule(Str),
    Cluster,
}

#[derive(Clone, Debug, PartialEq)]
pub enum What {
    Joined,
    Left,
    /// `None` is absent.
    Condition {
        kind: Str,
        from: Option<Status>,
        to: Option<Status>,
    },
    /// `None` is removed.
    Label {
        key: Str,
        value: Option<Str>,
    },
    Cordon(bool),
    /// Confirmed by the watch. `took` counts from the change that caused it, if we saw that.
    Taint {
        taint: Taint,
        added: bool,
        took: Option<TimeDelta>,
    },
    Rule(&'static str),
    Decision(String),
    Write(String),
    Failure(String),
    Finding(String),
    Notice(String),
}

impl What {
    pub fn category(&self) -> &'static str {
        match self {
            Self::Joined | Self::Left | Self::Cordon(_) => "node",
            Self::Condition { .. } => "condition",
            Self::Label { .. } => "label",
            Self::Taint { .. } => "taint",
            Self::Rule(_) => "rule",
            Self::Decision(_) => "decision",
            Self::Write(_) => "write",
            Self::Failure(_) => "failure",
            Self::Finding(_) => "finding",
            Self::Notice(_) => "notice",
        }
    }
}

impl std::fmt::Display for What {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        fn word(status: &Option<Status>) -> &str {
            status.as_ref().map_or("absent", Status::as_str)
        }
        match self {
            Self::Joined => f.write_str("joined"),
            Self::Left => f.write_str("left the cluster"),
            Self::Condition { kind, from, to } => write!(f, "{kind} went from {} to {}", word(from), word(to)),
            Self::Label { key, value: Some(value) } => write!(f, "{key}={value} set"),
            Self::Label { key, value: None } => write!(f, "{key} removed"),
            Self::Cordon(on) => f.write_str(if *on { "cordoned" } else { "uncordoned" }),
            Self::Taint { taint, added, took } => {
                write!(f, "{taint} {}", if *added { "added" } else { "lifted" })?;
                took.map_or(Ok(()), |took| write!(f, ", confirmed {} after its cause", latency(took)))
            }
            Self::Rule(text) => f.write_str(text),
            Self::Decision(text)
            | Self::Write(text)
            | Self::Failure(text)
            | Self::Finding(text)
            | Self::Notice(text) => f.write_str(text),
        }
    }
}

impl Timeline {
    pub fn record(&mut self, at: Time, subject: Subject, what: What) {
        if self.entries.len() == TIMELINE_LIMIT {
            self.entries.pop_front();
        }
        self.recorded += 1;
        self.entries.push_back(Arc::new(Entry { id: self.recorded, at, subject, what }));
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Entry>> {
        self.entries.iter()
    }

    pub(super) fn record_node<'a>(
        &mut self,
        old: &Node,
        new: &Node,
        rules: impl Iterator<Item = &'a Arc<Rule>> + Clone,
        now: Time,
    ) {
        let mut record = |what| self.record(now, Subject::Node(new.name.clone()), what);
        let dropped = old.conditions.iter().filter(|before| new.condition(&before.kind).is_none());
        for kind in new.conditions.iter().chain(dropped).map(|condition| &condition.kind) {
            let [from, to] = [old, new].map(|node| node.condition(kind).map(|condition| condition.status.clone()));
            if from != to {
                record(What::Condition { kind: kind.clone(), from, to });
            }
        }
        if old.labels != new.labels {
            for key in new.labels.keys().chain(old.labels.keys().filter(|key| !new.labels.contains(key))) {
                if old.labels.get(key) != new.labels.get(key) {
                    record(What::Label { key: key.clone(), value: new.labels.get(key).cloned() });
                }
            }
        }
        if old.cordoned != new.cordoned {
            record(What::Cordon(new.cordoned));
        }
        for (with, without, added) in [(new, old, true), (old, new, false)] {
            for taint in with.taints.iter().filter(|taint| without.taint(taint).is_none()) {
                let owners = rules.clone().filter(|rule| !rule.spec.dry_run && rule.spec.taint.same_as(taint));
                let cause = owners.filter_map(|rule| rule.seen_changed.max(old.seen.changed)).max();
                record(What::Taint { taint: taint.clone(), added, took: cause.map(|cause| now - cause) });
            }
        }
    }

    pub(super) fn record_rule(&mut self, old: Option<&Rule>, new: &Rule, now: Time) {
        let text = match old {
            None if new.spec.dry_run => "created as a dry run",
            None => "created, enforcing",
            Some(old) if new.deleting && !old.deleting => "is being deleted",
            Some(old) if old.spec.dry_run == new.spec.dry_run => "annotations changed",
            Some(_) if new.spec.dry_run => "is now a dry run",
            Some(_) => "is now enforcing",
        };
        self.record(now, Subject::Rule(new.name.clone()), What::Rule(text));
    }
}
