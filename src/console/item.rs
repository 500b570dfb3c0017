//! The rows of each view, and the one that is selected.

use std::sync::Arc;

use super::{State, View, filter::Filter, fleet::NodeRow, sheet::Topic};
use crate::{
    analysis::{Finding, PendingWorkload, trust::LabelReport},
    model::{Entry, Key, Rule, Str, Subject, Taint, Workload},
};

/// How many of a workload's Pending pods get a row of their own. The filter finds the others.
const PODS_LISTED: usize = 3;

/// Something that can be selected, named so that it is still itself after it has changed.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Finding(FindingId),
    Rule(Str),
    Node(Str),
    Workload(Workload),
    Pod(Key),
    Label(Str),
    Entry(Arc<Entry>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FindingId {
    pub kind: &'static str,
    pub rule: Option<Str>,
    pub label: Option<Str>,
    pub taint: Option<Taint>,
    /// Among the findings that agree in all of the above.
    pub ordinal: usize,
}

#[derive(Debug, Default)]
pub struct Cursor {
    pub index: usize,
    /// The first row on screen.
    pub top: usize,
    /// What it follows from row to row.
    pub item: Option<Item>,
    /// A key has been pressed in this view.
    pub in_use: bool,
    /// What it goes to when that appears, unless it is moved first.
    pub wanted: Option<Item>,
}

impl State {
    pub(super) fn row_count(&self) -> usize {
        if self.view == View::Nodes { self.nodes.rows.len() } else { self.items.len() }
    }

    pub(super) fn item_at(&self, index: usize) -> Option<Item> {
        match self.view {
            View::Nodes => Some(Item::Node(self.nodes.rows.get(index)?.node.name.clone())),
            _ => self.items.get(index).cloned(),
        }
    }

    /// Brings the rows up to date, and keeps the cursor on its item.
    pub(super) fn refresh_rows(&mut self) {
        if self.view == View::Nodes {
            if self.nodes.outdated {
                self.nodes.filter = Filter::words_or_selector(self.tab().filter.text());
            }
            self.nodes.refresh(&self.fleet);
        } else {
            self.items = self.list_items(&Filter::words(self.tab().filter.text()));
        }
        let Cursor { index, item, wanted, in_use, .. } = &self.tab().cursor;
        let found = match item {
            // What arrives at the top is the thing to look at, until the user may be about to act on a row.
            _ if *index == 0 && (self.view == View::Timeline || !in_use) => None,
            Some(Item::Node(name)) => self.fleet.rows.get(name).and_then(|row| self.nodes.position(row).ok()),
            Some(item) => self.items.iter().position(|other| other == item),
            None => None,
        };
        let arrived = wanted.as_ref().and_then(|wanted| self.items.iter().position(|item| item == wanted));
        let still_wanted = wanted.clone().filter(|_| arrived.is_none());
        self.select(arrived.or(found).unwrap_or(*index));
        self.tab_mut().cursor.wanted = still_wanted;
    }

    pub(super) fn select(&mut self, index: usize) {
        let index = index.min(self.row_count().saturating_sub(1));
        let item = self.item_at(index);
        let cursor = &mut self.tab_mut().cursor;
        (cursor.index, cursor.item, cursor.wanted) = (index, item, None);
    }

    fn list_items(&self, filter: &Filter) -> Vec<Item> {
        let rules = self.cluster.rules.values().filter(|rule| {
            let conditions = rule.spec.conditions.iter().map(|need| need.kind.as_str());
            filter.admits_parts([&rule.name, stance(rule), &rule.spec.taint.key].into_iter().chain(conditions))
        });
        let rules = rules.map(|rule| Item::Rule(rule.name.clone()));
        match self.view {
            View::Nodes => vec![],
            View::Rules => rules.collect(),
            View::Overview => {
                let findings = self.survey.findings.iter().flatten().filter(|(id, finding)| {
                    let names = id.rule.iter().chain(&finding.nodes).map(Str::as_str);
                    filter.admits_parts([id.kind, &finding.message].into_iter().chain(names))
                });
                findings.map(|(id, _)| Item::Finding(id.clone())).chain(rules).collect()
            }
            View::Pods => {
                let rows = self.survey.pending.iter().flat_map(|all| all.values()).filter_map(|pending| {
                    let (name, cause) = (pending.workload.to_string(), &pending.cause);
                    let pods = pending.pods.iter().map(|pod| &pod.key);
                    let pods = pods.filter(|pod| filter.admits(|text| *text = format!("{pod} {name} {cause}")));
                    let pods: Vec<_> = pods.take(PODS_LISTED).cloned().map(Item::Pod).collect();
                    (!pods.is_empty()).then(|| [Item::Workload(pending.workload.clone())].into_iter().chain(pods))
                });
                rows.flatten().collect()
            }
            View::Labels => {
                let labels = self.survey.labels.iter().flat_map(|all| all.values());
                let labels =
                    labels.filter(|label| filter.admits_parts([&*label.key, &label.writers, &label.dependants]));
                labels.map(|label| Item::Label(label.key.clone())).collect()
            }
            View::Timeline => {
                let entries = self.cluster.timeline.iter().flat_map(|timeline| timeline.iter().rev());
                let entries = entries.filter(|entry| {
                    let Entry { subject, what, .. } = entry.as_ref();
                    filter.admits(|text| *text = format!("{} {} {what}", subject_name(subject), what.category()))
                });
                entries.cloned().map(Item::Entry).collect()
            }
        }
    }

    /// What the keys act on: the subject of the page, or else the row under the cursor.
    pub(super) fn selected(&self) -> Option<&Item> {
        match self.pages.last() {
            Some(page) => page.topic.item(),
            None => self.tab().cursor.item.as_ref(),
        }
    }

    pub(super) fn finding(&self, id: &FindingId) -> Option<&Finding> {
        self.survey.findings.as_ref()?.get(id)
    }

    pub(super) fn pending(&self, workload: &Workload) -> Option<&PendingWorkload> {
        self.survey.pending.as_ref()?.get(workload)
    }

    pub(super) fn label(&self, key: &Str) -> Option<&LabelReport> {
        self.survey.labels.as_ref()?.get(key)
    }

    /// The object behind the selection, where it stands for one.
    pub(super) fn selected_object(&self) -> Option<Item> {
        match self.selected()? {
            item @ (Item::Rule(_) | Item::Node(_) | Item::Pod(_)) => Some(item.clone()),
            Item::Workload(workload) => Some(Item::Pod(self.pending(workload)?.pods.first()?.key.clone())),
            Item::Finding(id) => {
                id.rule.clone().map(Item::Rule).or_else(|| self.finding(id)?.nodes.first().cloned().map(Item::Node))
            }
            Item::Entry(entry) => match &entry.subject {
                Subject::Node(name) => Some(Item::Node(name.clone())),
                Subject::Rule(name) => Some(Item::Rule(name.clone())),
                Subject::Cluster => None,
            },
            Item::Label(_) => None,
        }
    }

    pub(super) fn selected_rule(&self) -> Option<&Arc<Rule>> {
        let Item::Rule(name) = self.selected_object()? else { return None };
        self.cluster.rules.get(&name)
    }

    /// The marked nodes while they are in view, or else those that the selection is about.
    pub(super) fn selected_nodes(&self) -> Box<dyn Iterator<Item = &Arc<NodeRow>> + '_> {
        let names: Box<dyn Iterator<Item = &Str>> = match self.selected() {
            _ if self.view == View::Nodes && self.pages.is_empty() && !self.marks.is_empty() => {
                Box::new(self.marks.iter())
            }
            Some(Item::Node(name)) => Box::new([name].into_iter()),
            Some(Item::Finding(id)) => Box::new(self.finding(id).into_iter().flat_map(|finding| &finding.nodes)),
            Some(Item::Label(key)) => Box::new(self.label(key).into_iter().flat_map(|label| &label.flagged)),
            _ => Box::new(std::iter::empty()),
        };
        Box::new(names.filter_map(|name| self.fleet.rows.get(name)))
    }

    /// What the page, or else the detail pane, is about.
    pub(super) fn topic(&self) -> Option<Topic> {
        let topic = match (self.pages.last(), &self.editing) {
            (Some(page), _) => page.topic.clone(),
            (None, Some(editing)) => return editing.topic(),
            (None, None) => Topic::Detail(self.selected().filter(|_| self.pane_shown)?.clone()),
        };
        match topic {
            // A workload is explained by its first Pending pod.
            Topic::Detail(Item::Workload(_)) => Some(self.selected_object().map_or(topic, Topic::Detail)),
            _ => Some(topic),
        }
    }
}

pub fn stance(rule: &Rule) -> &'static str {
    match () {
        () if rule.deleting => "deleting",
        () if rule.spec.dry_run => "dry run",
        () => "enforcing",
    }
}

pub fn subject_name(subject: &Subject) -> &str {
    match subject {
        Subject::Node(name) | Subject::Rule(name) => name,
        Subject::Cluster => "",
    }
}
