//! What the screen needs worked out. Answering is pure and may be slow, so it happens on other threads.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use strum::IntoEnumIterator;

use super::{
    State, View,
    editor::Vocabulary,
    item::FindingId,
    overlay::Overlay,
    proposal::{Preview, Proposal},
    sheet::{Sheet, Topic},
};
use crate::{
    analysis::{self, BootstrapTime, Finding, PendingWorkload, Scenario, trust::LabelReport},
    gate::outcome,
    model::{Cluster, Kind, Rule, Str, Time, Workload},
    ops::replace,
};

/// At most one of each variant is open at a time.
#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Findings,
    DryRuns,
    Bootstrap,
    Pending,
    Labels,
    Vocabulary,
    Rollout(Arc<Rule>),
    Sheet(Topic),
    Preview(Arc<Proposal>),
}

pub enum Answer {
    Findings(IndexMap<FindingId, Finding>),
    DryRuns(HashMap<Str, String>),
    Bootstrap(Option<BootstrapTime>),
    Pending(IndexMap<Workload, PendingWorkload>),
    Labels(IndexMap<Str, LabelReport>),
    Vocabulary(Vocabulary),
    /// How many nodes the rule has still to change. `None` unless it is seen as it was written.
    Rollout(Str, Option<usize>),
    Sheet(Topic, Arc<Sheet>),
    Preview(Arc<Proposal>, Preview),
}

/// The latest answers about the whole cluster. `None` until the first.
#[derive(Default)]
pub struct Survey {
    pub findings: Option<IndexMap<FindingId, Finding>>,
    /// What each dry run would do, in a few words.
    pub dry_runs: HashMap<Str, String>,
    pub bootstrap: Option<BootstrapTime>,
    pub pending: Option<IndexMap<Workload, PendingWorkload>>,
    pub labels: Option<IndexMap<Str, LabelReport>>,
}

/// All that an answer may depend on.
#[derive(Clone)]
pub struct Facts {
    pub cluster: Cluster,
    pub trusted_prefixes: Arc<[String]>,
    pub now: Time,
}

impl State {
    pub fn facts(&self) -> Facts {
        Facts {
            cluster: self.cluster.clone(),
            trusted_prefixes: self.settings.trusted_prefixes.clone(),
            now: self.now(),
        }
    }

    /// Whether the screen has no answer at all to it, as when a dialog is opened again.
    pub(super) fn awaits(&self, question: &Question) -> bool {
        match question {
            Question::Preview(_) => matches!(&self.overlay, Some(Overlay::Dialog(dialog)) if dialog.preview.is_none()),
            Question::Sheet(topic) => self.sheet(topic).is_none(),
            _ => false,
        }
    }

    /// Whether the cluster has a kind of object that the answers so far had to do without.
    pub(super) fn learns_from(&self, cluster: &Cluster) -> bool {
        Kind::iter().any(|kind| cluster.feed(kind).listed && !self.cluster.feed(kind).listed)
    }

    /// Only what is on screen is asked for, and the findings, which the header and the timeline also show.
    pub fn questions(&self) -> Vec<Question> {
        let mut questions = Vec::new();
        if let Some(Overlay::Dialog(dialog)) = &self.overlay {
            questions.push(Question::Preview(dialog.proposal.clone()));
        }
        questions.extend(self.topic().filter(Topic::is_worked_out).map(Question::Sheet));
        if !self.cluster.feed(Kind::Nodes).listed || !self.cluster.feed(Kind::Rules).is_settled() {
            return questions;
        }
        questions.push(Question::Findings);
        questions.extend(self.rollout.iter().map(|rollout| Question::Rollout(rollout.rule.clone())));
        questions.extend(match self.view {
            _ if self.editing.is_some() => vec![Question::Vocabulary],
            View::Overview => vec![Question::DryRuns, Question::Bootstrap],
            View::Rules => vec![Question::DryRuns],
            View::Pods => vec![Question::Pending],
            View::Labels => vec![Question::Labels],
            View::Nodes | View::Timeline => vec![],
        });
        questions
    }
}

impl Question {
    pub fn answer(self, facts: &Facts) -> Answer {
        let Facts { cluster, trusted_prefixes, now } = facts;
        match self {
            Self::Findings => Answer::Findings(identify(analysis::all_findings(cluster, trusted_prefixes, *now))),
            Self::DryRuns => {
                let dry_runs = cluster.rules.values().filter(|rule| rule.spec.dry_run);
                let summary = |rule| analysis::blast_radius(cluster, rule, Scenario::Now, *now).summary();
                Answer::DryRuns(dry_runs.map(|rule| (rule.name.clone(), summary(rule))).collect())
            }
            Self::Bootstrap => Answer::Bootstrap(analysis::bootstrap_time(cluster, *now)),
            Self::Pending => {
                let pending = analysis::pending_workloads(cluster, *now).into_iter();
                Answer::Pending(pending.map(|pending| (pending.workload.clone(), pending)).collect())
            }
            Self::Labels => {
                let labels = analysis::trust::labels(cluster, trusted_prefixes).into_iter();
                Answer::Labels(labels.map(|label| (label.key.clone(), label)).collect())
            }
            Self::Vocabulary => Answer::Vocabulary(Vocabulary::of(cluster)),
            Self::Rollout(written) => {
                let is_written = |rule: &Rule| rule.brakes == written.brakes && !replace::is_needed(rule, &written);
                let rule = cluster.rules.get(&written.name).filter(|rule| rule.is_enforcing() && is_written(rule));
                let left = rule.map(|rule| outcome(cluster, rule, *now));
                Answer::Rollout(written.name.clone(), left.map(|left| left.to_add.len() + left.to_remove.len()))
            }
            Self::Sheet(topic) => Answer::Sheet(topic.clone(), Arc::new(topic.work_out(facts))),
            Self::Preview(proposal) => Answer::Preview(proposal.clone(), proposal.preview(cluster, *now)),
        }
    }
}

fn identify(findings: Vec<Finding>) -> IndexMap<FindingId, Finding> {
    let mut seen: HashMap<FindingId, usize> = HashMap::default();
    let identified = findings.into_iter().map(|finding| {
        let id = FindingId {
            kind: finding.kind,
            rule: finding.rule.clone(),
            label: finding.label.clone(),
            taint: finding.taint.clone(),
            ordinal: 0,
        };
        let ordinal = *seen.entry(id.clone()).and_modify(|ordinal| *ordinal += 1).or_default();
        (FindingId { ordinal, ..id }, finding)
    });
    identified.collect()
}
