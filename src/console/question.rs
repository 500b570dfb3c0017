//! What the screen needs worked out. Answering is pure and may be slow, so it happens on other threads.

use std::{
    any::{Any, TypeId},
    mem::{Discriminant, discriminant},
    sync::Arc,
};

use chrono::TimeDelta;
use indexmap::IndexMap;

use super::{
    editor::Vocabulary,
    proposal::Proposal,
    sheet::{Sheet, Topic},
};
use crate::{
    analysis::{self, FindingId},
    gate::outcome,
    model::{Cluster, Rule, Str, Time},
    ops::Preview,
    recording::Archive,
    report::{self, Destination, FindingReport, Remark, Tone},
};

/// A back-test on less would only reassure.
const SHORTEST_PAST: TimeDelta = TimeDelta::minutes(5);

/// At most one of each [`QuestionKind`] is open at a time.
#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    Findings,
    Survey(Surveyor),
    Vocabulary,
    Rollout(Arc<Rule>),
    Sheet(Topic),
    Preview(Arc<Proposal>),
    Backtest(Arc<Rule>),
}

pub enum Answer {
    Findings(IndexMap<FindingId, FindingReport>),
    Survey(Box<dyn Any + Send>),
    Vocabulary(Vocabulary),
    /// How many nodes the rule has still to change. `None` unless it is seen as it was written.
    Rollout(Str, Option<usize>),
    Sheet(Topic, Arc<Sheet>),
    Preview(Arc<Proposal>, Preview),
    /// Empty where there is too little past to say anything.
    Backtest(Arc<Rule>, Vec<Remark>),
}

pub type QuestionKind = (Discriminant<Question>, Option<TypeId>);

/// Something about the whole cluster that a view wants worked out. The latest is kept in the state, under its type.
pub trait Survey: Any + Send {
    fn compute(snapshot: &Snapshot) -> Self;
}

/// Computes one type of [`Survey`].
#[derive(Clone, Debug)]
pub struct Surveyor {
    survey: TypeId,
    compute: fn(&Snapshot) -> Box<dyn Any + Send>,
}

impl PartialEq for Surveyor {
    fn eq(&self, other: &Self) -> bool {
        self.survey == other.survey
    }
}

/// All that an answer may depend on.
#[derive(Clone)]
pub struct Snapshot {
    pub cluster: Cluster,
    pub trusted_prefixes: Arc<[String]>,
    pub destination: Destination,
    pub now: Time,
    pub archive: Option<Archive>,
}

impl Question {
    pub fn survey<T: Survey>() -> Self {
        Self::Survey(Surveyor { survey: TypeId::of::<T>(), compute: |snapshot| Box::new(T::compute(snapshot)) })
    }

    pub fn kind(&self) -> QuestionKind {
        let survey = if let Self::Survey(surveyor) = self { Some(surveyor.survey) } else { None };
        (discriminant(self), survey)
    }

    pub fn answer(self, snapshot: &Snapshot) -> Answer {
        let Snapshot { cluster, trusted_prefixes, destination, now, archive } = snapshot;
        match self {
            Self::Findings => {
                let findings = analysis::all_findings(cluster, trusted_prefixes, *now).into_iter();
                Answer::Findings(findings.map(|finding| (finding.id(), report::describe(finding, *now))).collect())
            }
            Self::Survey(surveyor) => Answer::Survey((surveyor.compute)(snapshot)),
            Self::Vocabulary => Answer::Vocabulary(Vocabulary::of(cluster)),
            Self::Rollout(written) => {
                let is_written = |rule: &Rule| rule.brakes == written.brakes && !rule.needs_replacement_by(&written);
                let rule = cluster.rules.get(&written.name).filter(|rule| rule.is_enforcing() && is_written(rule));
                let left = rule.map(|rule| outcome(cluster, rule, *now));
                Answer::Rollout(written.name.clone(), left.map(|left| left.to_add.len() + left.to_remove.len()))
            }
            Self::Sheet(topic) => {
                Answer::Sheet(topic.clone(), Arc::new(topic.compute(cluster, *now).addressed(destination)))
            }
            Self::Backtest(rule) => {
                let recording = archive.as_ref().and_then(|archive| archive.open().ok());
                let recording = recording.filter(|recording| *now - recording.span().0 >= SHORTEST_PAST);
                let remarks = recording.map(|recording| match recording.backtest(&rule, &cluster.knowledge, *now) {
                    Ok(backtest) => report::backtest_remarks(&backtest, &rule, *now),
                    Err(error) => vec![Remark::new("back-test", format!("unknown: {error}"), Tone::Warning)],
                });
                Answer::Backtest(rule, remarks.unwrap_or_default())
            }
            Self::Preview(proposal) => {
                let mut preview = proposal.preview(cluster, *now);
                destination.address_remarks(&mut preview.remarks);
                Answer::Preview(proposal, preview)
            }
        }
    }
}
