//! What happened, in order: changes in the cluster, the controller's decisions and its writes.

use std::{fmt, sync::Arc};

use chrono::TimeDelta;
use serde::Serialize;

use super::{
    Condition, ContainerTrouble, Coverage, Covered, Gap, Key, Node, Status, Str, Taint, Time, Witness, age, clip,
    latency,
};

/// Older entries are forgotten.
const TIMELINE_LIMIT: usize = 20_000;

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    entries: imbl::Vector<Arc<Entry>>,
    recorded: u64,
    pub(super) coverage: Arc<Coverage>,
    /// The time of the last entry that was forgotten.
    forgotten: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Counts up from 1. It is 0 outside a timeline.
    pub id: u64,
    pub at: Time,
    pub subject: Subject,
    pub what: What,
}

/// What happened before anybody was watching.
#[derive(Clone, Debug, Default)]
pub struct Past {
    /// Oldest first.
    pub entries: Vec<Entry>,
    pub coverage: Coverage,
}

/// What a condition said at one time. Recovery overwrites it in the node.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Reading {
    pub condition: Str,
    /// `None` is absent.
    pub status: Option<Status>,
    pub reason: Str,
    pub message: Str,
}

impl Reading {
    pub fn of(kind: &Str, condition: Option<&Condition>) -> Self {
        Self {
            condition: kind.clone(),
            status: condition.map(|own| own.status.clone()),
            reason: condition.map(|own| own.reason.clone()).unwrap_or_default(),
            message: condition.map(|own| clip(&own.message, 400).into()).unwrap_or_default(),
        }
    }

    /// " (Reason: message)", or as much as there is.
    fn said(&self) -> String {
        match (self.reason.as_str(), self.message.as_str()) {
            ("", "") => String::new(),
            (only, "") | ("", only) => format!(" ({only})"),
            (reason, message) => format!(" ({reason}: {message})"),
        }
    }

    /// The reverse of `Display`, for our own Events: a note is all that one can carry.
    pub fn parse(text: &str) -> Option<Self> {
        let (condition, rest) = text.split_once(" is ")?;
        let (status, said) = rest.split_once(" (").unwrap_or((rest, ""));
        let said = said.strip_suffix(')').unwrap_or(said);
        let (reason, message) = said.split_once(": ").unwrap_or((said, ""));
        let status = (status != "absent").then(|| Str::from(status).into());
        Some(Self { condition: condition.into(), status, reason: reason.into(), message: message.into() })
    }
}

fn word(status: &Option<Status>) -> &str {
    status.as_ref().map_or("absent", Status::as_str)
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} is {}{}", self.condition, word(&self.status), self.said())
    }
}

impl Entry {
    pub fn new(at: Time, subject: Subject, what: What) -> Self {
        Self { id: 0, at, subject, what }
    }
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
    /// As it last was, if that is known.
    Left(Option<Arc<Node>>),
    /// `from: None` is absent.
    Condition {
        from: Option<Status>,
        to: Box<Reading>,
    },
    /// A condition changed, from we know not what.
    Transition(Box<Reading>),
    /// `None` is removed.
    Label {
        key: Str,
        value: Option<Str>,
    },
    Cordon(bool),
    Taint {
        taint: Taint,
        added: bool,
        /// From the change that caused it until the watch confirmed it, if we saw that.
        took: Option<TimeDelta>,
        /// Who wrote it, by an audit log.
        by: Option<Str>,
        /// The first condition that its rule found unmet.
        because: Option<Box<Reading>>,
    },
    /// By a taint. The subject is its node, if that is known.
    Evicted {
        pod: Key,
        /// Those that cover it.
        budgets: Box<[Key]>,
    },
    /// It got this node after waiting for one.
    Placed {
        pod: Key,
        since: Time,
    },
    /// The first pod on a new node, DaemonSets' apart, became Ready.
    FirstPod(Key),
    AgentFailed {
        pod: Key,
        container: Box<ContainerTrouble>,
    },
    /// It has fewer healthy pods than it asks for.
    Breached(Key),
    Rule(&'static str),
    Decision(String),
    Write(String),
    Failure(String),
    Finding(String),
    Notice(String),
}

impl What {
    pub fn taint(taint: Taint, added: bool) -> Self {
        Self::Taint { taint, added, took: None, by: None, because: None }
    }

    pub fn category(&self) -> &'static str {
        match self {
            Self::Joined | Self::Left(_) | Self::Cordon(_) => "node",
            Self::Condition { .. } | Self::Transition(_) => "condition",
            Self::Evicted { .. } => "eviction",
            Self::Placed { .. } | Self::FirstPod(_) | Self::AgentFailed { .. } => "pod",
            Self::Breached(_) => "budget",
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

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.what {
            What::Joined => f.write_str("joined"),
            What::Left(_) => f.write_str("left the cluster"),
            What::Condition { from, to } => {
                write!(f, "{} went from {} to {}{}", to.condition, word(from), word(&to.status), to.said())
            }
            What::Transition(to) => write!(f, "{} became {}{}", to.condition, word(&to.status), to.said()),
            What::Evicted { pod, .. } => write!(f, "{pod} was evicted"),
            What::Placed { pod, since } => write!(f, "{pod} was placed, after waiting {}", age(self.at - *since)),
            What::FirstPod(pod) => write!(f, "its first pod, {pod}, is Ready"),
            What::AgentFailed { pod, container } => {
                write!(f, "{pod} is {}", container.waiting.as_ref().map_or("failing".into(), |why| format!("in {why}")))
            }
            What::Breached(budget) => write!(f, "{budget} has fewer healthy pods than it asks for"),
            What::Label { key, value: Some(value) } => write!(f, "{key}={value} set"),
            What::Label { key, value: None } => write!(f, "{key} removed"),
            What::Cordon(on) => f.write_str(if *on { "cordoned" } else { "uncordoned" }),
            What::Taint { taint, added, took, by, because } => {
                write!(f, "{taint} {}", if *added { "added" } else { "lifted" })?;
                by.iter().try_for_each(|by| write!(f, " by {by}"))?;
                because.iter().try_for_each(|reading| write!(f, ", as {reading}"))?;
                took.map_or(Ok(()), |took| write!(f, ", confirmed {} after its cause", latency(took)))
            }
            What::Rule(text) => f.write_str(text),
            What::Decision(text)
            | What::Write(text)
            | What::Failure(text)
            | What::Finding(text)
            | What::Notice(text) => f.write_str(text),
        }
    }
}

impl Timeline {
    pub fn record(&mut self, at: Time, subject: Subject, what: What) {
        if self.entries.len() == TIMELINE_LIMIT {
            self.forgotten = self.entries.pop_front().map(|entry| entry.at);
        }
        self.recorded += 1;
        self.entries.push_back(Arc::new(Entry { id: self.recorded, at, subject, what }));
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Arc<Entry>> {
        self.entries.iter()
    }

    /// Takes the entries out, for a reader that keeps what it needs of them.
    pub fn drain(&mut self) -> impl Iterator<Item = Arc<Entry>> {
        std::iter::from_fn(|| self.entries.pop_front())
    }

    pub fn coverage(&self) -> Coverage {
        let mut coverage = Coverage::clone(&self.coverage);
        self.forgotten.into_iter().for_each(|at| coverage.cut(at));
        coverage
    }

    pub fn add_gap(&mut self, gap: Gap) {
        Arc::make_mut(&mut self.coverage).add_gap(gap);
    }

    /// From now on it hears of every change. Does nothing the second time.
    pub fn start(&mut self, source: Witness, from: Time) {
        if self.coverage.sources.iter().all(|covered| covered.to.is_some()) {
            Arc::make_mut(&mut self.coverage).sources.push(Covered { source, from, to: None });
        }
    }

    /// Puts in front what happened before all that it covers. Every entry gets a new id.
    pub fn put_before(&mut self, Past { mut entries, coverage }: Past) {
        if let Some(start) = self.coverage.start() {
            entries.retain(|entry| entry.at < start);
        }
        Arc::make_mut(&mut self.coverage).join(coverage);
        let own = std::mem::take(&mut self.entries).into_iter().map(Arc::unwrap_or_clone);
        let mut all: Vec<_> = entries.into_iter().chain(own).collect();
        all.sort_by_key(|entry| entry.at);
        for Entry { at, subject, what, .. } in all {
            self.record(at, subject, what);
        }
    }
}
