//! What the screen is about, and what must be worked out for it.

use std::sync::Arc;

use super::{Body, State, overlay::Overlay};
use crate::{
    cluster::LogSource,
    console::{
        Question,
        item::Item,
        question::Snapshot,
        sheet::{self, Sheet, Topic},
    },
    model::{Cluster, Key, Kind, Regarding, Rule},
    report::Remark,
};

/// What is read from the cluster only while it is on screen.
#[derive(Clone, Debug, PartialEq)]
pub enum Fetch {
    Events(Regarding),
    Log(Key, Option<LogSource>),
}

impl State {
    /// What the page, the editor's preview or the detail pane is about.
    pub(in crate::console) fn topic(&self) -> Option<Topic> {
        let topic = match self.screens.body() {
            Body::Page(page) => page.topic.clone(),
            Body::Editor(editing) => return editing.topic(),
            Body::View if self.pane_shown => Topic::Detail(self.selected()?.clone()),
            Body::View => return None,
        };
        match &topic {
            Topic::Detail(item @ Item::Other(_)) if self.view.explain(self, item).is_none() => {
                Some(self.selected_object().map_or(topic, Topic::Detail))
            }
            _ => Some(topic),
        }
    }

    /// `None` while it is being worked out or fetched.
    pub(in crate::console) fn sheet(&self, topic: &Topic) -> Option<Arc<Sheet>> {
        match (topic, &self.answered) {
            (Topic::Help, _) => Some(sheet::help::sheet(&self.settings.keymap, self.screens.editor().is_some()).into()),
            (Topic::Detail(item), _) if !item.is_object() => {
                Some(self.view.explain(self, item).unwrap_or_else(sheet::gone).addressed(&self.info.destination).into())
            }
            (_, Some((answered, sheet))) if answered == topic => Some(self.with_backtest(sheet, self.rule_of(topic))),
            _ => None,
        }
    }

    fn rule_of<'a>(&'a self, topic: &'a Topic) -> Option<&'a Arc<Rule>> {
        match topic {
            Topic::Draft(rule, _) => Some(rule),
            Topic::BlastRadius(Item::Rule(name), _) => self.cluster.rules.get(name),
            _ => None,
        }
    }

    /// Empty until it is worked out for this very rule.
    pub(in crate::console) fn backtest_of(&self, rule: Option<&Arc<Rule>>) -> &[Remark] {
        let known = self.backtest.as_ref().zip(rule).filter(|((tested, _), rule)| tested.same_intent(rule));
        known.map_or(&[], |((_, remarks), _)| remarks)
    }

    fn with_backtest(&self, sheet: &Arc<Sheet>, rule: Option<&Arc<Rule>>) -> Arc<Sheet> {
        match self.backtest_of(rule) {
            [] => sheet.clone(),
            backtest => Sheet { remarks: [backtest, &sheet.remarks].concat(), ..Sheet::clone(sheet) }.into(),
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            cluster: self.cluster.clone(),
            trusted_prefixes: self.settings.trusted_prefixes.clone(),
            destination: self.info.destination.clone(),
            now: self.now(),
            archive: self.archive.clone(),
        }
    }

    /// Whether the screen has no answer at all to it, as when a dialog is opened again.
    pub(in crate::console) fn awaits(&self, question: &Question) -> bool {
        match (question, self.screens.overlay()) {
            (Question::Preview(_), Some(Overlay::Dialog(dialog))) => dialog.preview.is_none(),
            (Question::Sheet(topic), _) => self.sheet(topic).is_none(),
            _ => false,
        }
    }

    /// Whether the cluster has objects that the answers so far had to do without.
    pub(in crate::console) fn learns_from(&self, cluster: &Cluster) -> bool {
        cluster.parts_read() != self.cluster.parts_read()
    }

    pub(in crate::console) fn fetch(&self) -> Option<Fetch> {
        Some(match self.topic().filter(|_| !self.is_rewound())? {
            Topic::Log(pod, source) => Fetch::Log(pod, source),
            Topic::Events(regarding) => Fetch::Events(regarding),
            Topic::Detail(Item::Pod(key)) => Fetch::Events(Regarding::pod(&key)),
            // A node's Events are below the end of the pane.
            Topic::Detail(Item::Node(name)) if !self.screens.shows_view() => Fetch::Events(Regarding::node(&name)),
            _ => return None,
        })
    }

    /// Only what is on screen is asked for, and the findings, which the header and the timeline also show.
    pub fn questions(&self) -> Vec<Question> {
        let mut questions = Vec::new();
        let mut tested = self.topic().and_then(|topic| self.rule_of(&topic).cloned());
        if let Some(Overlay::Dialog(dialog)) = self.screens.overlay() {
            questions.push(Question::Preview(dialog.proposal.clone()));
            tested = dialog.proposal.rule_to_enforce().cloned().or(tested);
        }
        questions.extend(tested.filter(|_| self.archive.is_some()).map(Question::Backtest));
        questions.extend(self.topic().filter(Topic::is_computed).map(Question::Sheet));
        if !self.cluster.feed(Kind::Nodes).listed || !self.cluster.feed(Kind::Rules).is_settled() {
            return questions;
        }
        questions.push(Question::Findings);
        questions.extend(
            self.rollout.iter().filter(|_| !self.is_rewound()).map(|rollout| Question::Rollout(rollout.rule.clone())),
        );
        match self.screens.editor() {
            Some(_) => questions.push(Question::Vocabulary),
            None => questions.extend(self.view.questions()),
        }
        questions
    }
}
