//! The row under the cursor, and the objects that it stands for.

use std::sync::Arc;

use super::{Cursor, State};
use crate::{
    analysis::FindingId,
    console::{Action, fleet::NodeRow, item::Item},
    gate::Standing,
    model::{Node, Rule, Str, Taint},
    report::FindingReport,
};

impl State {
    pub(in crate::console) fn row_count(&self) -> usize {
        self.view.row_count(self)
    }

    pub(in crate::console) fn has_pane(&self) -> bool {
        self.pane_shown && self.row_count() > 0
    }

    /// Brings the rows up to date, and keeps the cursor on its item.
    pub(in crate::console) fn refresh_rows(&mut self) {
        self.view.refresh(self);
        let position = |item: &Option<Item>| self.view.position(self, item.as_ref()?);
        let Cursor { index, item, wanted, in_use, .. } = &self.tab.cursor;
        // What arrives at the top is the thing to look at, until the user may be about to act on a row.
        let followed = if *index == 0 && !in_use { None } else { position(item) };
        let arrived = position(wanted);
        let still_wanted = if arrived.is_none() { wanted.clone() } else { None };
        self.select(arrived.or(followed).unwrap_or(*index));
        self.tab.cursor.wanted = still_wanted;
    }

    pub(in crate::console) fn select(&mut self, index: usize) {
        let index = index.min(self.row_count().saturating_sub(1));
        let item = self.view.item_at(self, index);
        self.tab.cursor = Cursor { index, item, wanted: None, ..self.tab.cursor };
    }

    /// What the keys act on: the subject of the page, or else the row under the cursor.
    pub(in crate::console) fn selected(&self) -> Option<&Item> {
        match self.screens.page() {
            Some(page) => page.topic.item(),
            None => self.tab.cursor.item.as_ref(),
        }
    }

    pub(in crate::console) fn finding(&self, id: &FindingId) -> Option<&FindingReport> {
        let findings = self.findings.as_ref()?;
        findings.get(id).or_else(|| findings.get(&id.merged()))
    }

    /// The object behind the selection, where it stands for one.
    pub(in crate::console) fn selected_object(&self) -> Option<Item> {
        let item = self.selected()?;
        if item.is_object() { Some(item.clone()) } else { self.view.object_of(self, item) }
    }

    pub(in crate::console) fn selected_rule(&self) -> Option<&Arc<Rule>> {
        let Item::Rule(name) = self.selected_object()? else { return None };
        self.cluster.rules.get(&name)
    }

    /// Marks count only where they can be seen.
    pub(in crate::console) fn shows_marks(&self) -> bool {
        !self.marks.is_empty() && self.screens.page().is_none() && self.view.own_actions().contains(&Action::Mark)
    }

    /// The marked nodes while they are in view, or else those that the selection is about.
    pub(in crate::console) fn selected_nodes(&self) -> impl Iterator<Item = &Arc<NodeRow>> {
        let names: Box<dyn Iterator<Item = &Str>> = match self.selected() {
            _ if self.shows_marks() => Box::new(self.marks.iter()),
            Some(Item::Node(name)) => Box::new(std::iter::once(name)),
            item => Box::new(item.and_then(|item| self.view.nodes_of(self, item)).into_iter().flatten()),
        };
        names.filter_map(|name| self.fleet.rows.get(name))
    }

    /// The orphan taints of the selected nodes. A finding is about one of them.
    pub(in crate::console) fn selected_orphans(&self) -> impl Iterator<Item = (&Arc<Node>, &Taint)> {
        let only = match self.selected() {
            Some(Item::Finding(id)) => id.taint(),
            _ => None,
        };
        let all = self.selected_nodes().flat_map(|row| row.orphans.iter().map(|taint| (&row.node, taint)));
        all.filter(move |(_, taint)| only.is_none_or(|only| only.same_as(taint)))
    }

    /// The enforcing rules that the selected nodes fail or are exempt from. A finding is about one of them.
    pub(in crate::console) fn exemptible(&self) -> impl Iterator<Item = (&Arc<Rule>, &Str)> {
        let only = self.selected_rule().map(|rule| &rule.name);
        let all = self.selected_nodes().flat_map(|row| row.verdicts.iter().map(|verdict| (verdict, &row.node.name)));
        let verdicts = all.filter(move |(verdict, node)| {
            let passes = !verdict.held && matches!(verdict.standing, Standing::Met | Standing::Bootstrapped);
            verdict.rule.is_enforcing()
                && only.is_none_or(|only| *only == verdict.rule.name)
                && (!passes || verdict.rule.brakes.exempt.contains_key(*node))
        });
        verdicts.map(|(verdict, node)| (&verdict.rule, node))
    }
}
