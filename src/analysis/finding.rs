//! A problem worth a person's attention: its kind, its evidence and its identity.

use std::hash::Hash;

use foldhash::HashSet;
use indexmap::IndexSet;
use serde::Serialize;

use super::{
    Unmet,
    agents::{AgentStateKind, KeptOff},
    findings::{
        autoscaler::Autoscaler,
        daemon_sets::{FailingAgent, LockedOut},
        deadlock::Deadlock,
        empty_selector::EmptySelector,
        enforcement::NotEnforced,
        gates::StuckGate,
        health::Unhealthy,
        held::Held,
        leaving::Leaving,
        node_claims::StalledClaims,
        not_starting::NotStarting,
        rules::TrippedBrake,
        signal::{Flapping, Stale},
        taints::OrphanReason,
        unreported::Unreported,
        waiting::Pending,
    },
    gates::GateCauseKind,
    history::Incident,
    trust::{Applied, Field, Grant, Logged, Source},
};
use crate::{
    lint::Problem,
    model::{Defect, Key, Kind, MalformedBrake, Severity, Since, Str, Taint, Time, Toleration, Workload},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub facts: Facts,
    pub severity: Severity,
    pub nodes: Vec<Str>,
    /// The pods that are at fault, or that show it.
    pub pods: Vec<Key>,
    /// Those that have no node because of it.
    pub waiting: Vec<Waiting>,
    pub remedy: Option<Remedy>,
    pub rule: Option<Str>,
    /// The key of the label or annotation that it is about.
    pub label: Option<Str>,
    pub about: About,
    pub evidence: Option<Evidence>,
    pub since: Option<Since>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Waiting {
    pub workload: Workload,
    pub pods: Vec<Key>,
}

/// A fix that is one safe write.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "write", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Remedy {
    /// Delete these DaemonSet pods, so that new ones start.
    Restart {
        pods: Vec<Key>,
    },
    Tolerate {
        daemon_set: Key,
        tolerations: Vec<Toleration>,
        has_tolerations: bool,
    },
    Lift {
        key: Str,
        nodes: Vec<Str>,
    },
}

impl Remedy {
    /// Whether doing this would do all that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        fn has_all<T: Eq + Hash>(all: &[T], some: &[T]) -> bool {
            let all: HashSet<_> = all.iter().collect();
            some.iter().all(|one| all.contains(one))
        }
        match (self, other) {
            (Self::Restart { pods }, Self::Restart { pods: some }) => has_all(pods, some),
            (
                Self::Tolerate { daemon_set, tolerations, .. },
                Self::Tolerate { daemon_set: theirs, tolerations: some, .. },
            ) => daemon_set == theirs && has_all(tolerations, some),
            (Self::Lift { key, nodes }, Self::Lift { key: theirs, nodes: some }) => {
                key == theirs && has_all(nodes, some)
            }
            _ => false,
        }
    }

    /// Lets the DaemonSet of `first` onto its node, and onto those of the `others`.
    pub fn tolerate<'a>(first: &'a KeptOff, others: impl IntoIterator<Item = &'a KeptOff>) -> Self {
        let all = [first].into_iter().chain(others).filter(|one| one.daemon_set == first.daemon_set);
        let tolerations: IndexSet<_> = all.flat_map(|one| &one.lacks).collect();
        Self::Tolerate {
            daemon_set: first.daemon_set.clone(),
            tolerations: tolerations.into_iter().cloned().collect(),
            has_tolerations: first.has_tolerations,
        }
    }
}

/// What was found. A variant's name is the `kind` in JSON and its content is the `facts`, so both are a contract.
#[derive(Clone, Debug, PartialEq, Serialize, strum::EnumDiscriminants)]
#[serde(untagged, rename_all_fields = "camelCase")]
#[strum_discriminants(
    name(FindingKind),
    derive(Hash, strum::Display, strum::IntoStaticStr, strum::EnumIter),
    strum(serialize_all = "kebab-case")
)]
pub enum Facts {
    Deadlock(Deadlock),
    /// `cause` is that of the first of `objects`.
    Unreadable {
        resource: Kind,
        objects: Vec<Key>,
        cause: Str,
    },
    WriteFailed {
        node: Str,
        cause: String,
    },
    ContestedTaint {
        node: Str,
        cause: String,
    },
    NotEnforced(NotEnforced),
    BrokenRule {
        defect: Defect,
    },
    UnreportedCondition(Unreported),
    Stuck(Held),
    Failing(Held),
    Stale(Stale),
    Flapping(Flapping),
    MalformedBrake(MalformedBrake),
    UnknownAnnotation {
        annotation: Str,
        meant: Option<&'static str>,
    },
    MissingReporter {
        name: Str,
    },
    EmptySelector(EmptySelector),
    BrakeTripped(TrippedBrake),
    OrphanTaint {
        taint: Taint,
        reason: OrphanReason,
        rules_read: bool,
    },
    StartupTaint(Box<StuckGate>),
    NotReady(Box<Unhealthy>),
    BadCondition(Box<Unhealthy>),
    Leaving(Leaving),
    NodeClaim(StalledClaims),
    FailingAgent(FailingAgent),
    KeptOff(Box<LockedOut>),
    NotStarting(NotStarting),
    Pending(Pending),
    SharedTaint {
        taint: Taint,
        rules: Vec<Str>,
    },
    Autoscaler(Autoscaler),
    Recovered(Box<Incident>),
    DamagedRecording {
        at: Time,
    },

    // Of a preview.
    /// `harm` is `None` when pods could not be read.
    Eviction {
        harm: Option<Harm>,
    },
    HoldsMost {
        held: usize,
        selected: usize,
    },
    Lint {
        file: String,
        problem: Problem,
    },

    // Of trusted labels and bootstrap annotations.
    SelfAppliedLabel(Applied),
    SelfAppliedBootstrap(Applied),
    NodeAppliedLabel(Applied),
    NodeAppliedBootstrap(Applied),
    StatusAppliedLabel(Applied),
    StatusAppliedBootstrap(Applied),
    PlatformLabel(Applied),
    UnknownWriter(Applied),
    NodeChangedTaints(Logged),
    OtherNodeWrite(Logged),
    DroppedLabel {
        selected_by_rule: bool,
        log: Logged,
    },
    RewroteManagedFields(Logged),
    DeniedLabel(Logged),
    DeniedBootstrap(Logged),
    DeniedTaints(Logged),
    DeniedOtherNodeWrite(Logged),
    NodeRestrictionOff {
        because: String,
    },
    NodeBinding(Grant),
    StatusBinding(Grant),
    LogWithoutBodies {
        writes: u64,
    },
    LogOverflow {
        kept: usize,
        left_out: usize,
    },
    /// A log with no `first_problem` is empty.
    UnreadableEvents {
        file: String,
        unreadable: u64,
        first_problem: Option<String>,
    },
}

/// What enforcing a rule costs, in pods and budgets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Harm {
    pub evicted: usize,
    pub maybe_evicted: usize,
    pub stranded: usize,
    pub breached_budgets: usize,
    pub failed_jobs: usize,
    pub evicted_agents: usize,
}

/// What shows who wrote something. Ordered from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Evidence {
    None,
    ManagedFields,
    AuditLog,
}

/// What tells a finding from others of its kind, rule and label. It holds nothing that changes as the problem spreads.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum About {
    /// There is only one.
    Whole,
    /// A condition's type, an annotation's key, a file.
    Name(Str),
    Workload(Workload),
    Taint(Taint),
    Orphan(Taint, OrphanReason),
    /// Nodes that a gate holds for another cause than most of its nodes.
    Gate(Taint, GateCauseKind, Option<AgentStateKind>),
    /// `dry_run` is another rule, which would lock this reporter out if it were enforced.
    Reporter {
        daemon_set: Key,
        by_selector: bool,
        dry_run: Option<Str>,
    },
    /// `beside_stuck` marks nodes that are still only failing, while others are stuck for the same cause.
    Conditions {
        unmet: Vec<Unmet>,
        kubelet_silent: bool,
        beside_stuck: bool,
    },
    Writer(Field, Source, Evidence),
}

/// Names a finding for as long as its problem lasts, however its nodes and its severity change.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FindingId {
    kind: FindingKind,
    pub rule: Option<Str>,
    pub label: Option<Str>,
    about: About,
}

impl Finding {
    pub fn new(severity: Severity, facts: Facts) -> Self {
        Self {
            facts,
            severity,
            nodes: vec![],
            pods: vec![],
            waiting: vec![],
            remedy: None,
            rule: None,
            label: None,
            about: About::Whole,
            evidence: None,
            since: None,
        }
    }

    pub fn about(self, about: About) -> Self {
        Self { about, ..self }
    }

    pub fn kind(&self) -> FindingKind {
        FindingKind::from(&self.facts)
    }

    pub fn id(&self) -> FindingId {
        let kind = match self.kind() {
            // One problem, at two ages.
            FindingKind::Failing => FindingKind::Stuck,
            kind => kind,
        };
        FindingId { kind, rule: self.rule.clone(), label: self.label.clone(), about: self.about.clone() }
    }
}

impl FindingKind {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl FindingId {
    /// The finding that this one becomes part of: failing nodes join those that are stuck already.
    pub fn merged(&self) -> Self {
        let mut id = self.clone();
        match &mut id.about {
            About::Conditions { beside_stuck, .. } => *beside_stuck = false,
            About::Gate(taint, ..) => id.about = About::Taint(taint.clone()),
            _ => {}
        }
        id
    }

    pub fn taint(&self) -> Option<&Taint> {
        self.about.taint()
    }
}

impl About {
    /// The key and effect of the taint that it is about.
    pub fn taint(&self) -> Option<&Taint> {
        match self {
            Self::Taint(taint) | Self::Orphan(taint, _) | Self::Gate(taint, ..) => Some(taint),
            _ => None,
        }
    }
}
