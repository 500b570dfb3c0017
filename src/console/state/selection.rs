//! The row under the cursor, and the objects that it stands for.

use std::sync::Arc;

use super::{Cursor, State};
use crate::{
    analysis::{FindingId, Remedy},
    console::{
        Action,
        fleet::NodeRow,
        item::Item,
        sheet::{Sheet, Topic},
    },
    gate::Standing,
    model::{Key, Node, Regarding, Rule, Str, Taint},
    report::{FindingReport, Link},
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

    fn selected_finding(&self) -> Option<&FindingReport> {
        let Item::Finding(id) = self.selected()? else { return None };
        self.finding(id)
    }

    /// The sheet that was worked out for the selected object, and not for one before it.
    fn selected_sheet(&self) -> Option<&Sheet> {
        let (Topic::Detail(item), sheet) = self.answered.as_ref()? else { return None };
        (Some(item) == self.selected_object().as_ref()).then_some(sheet)
    }

    pub(in crate::console) fn selected_remedy(&self) -> Option<&Remedy> {
        match self.selected_finding() {
            Some(finding) => finding.remedy.as_ref(),
            None => self.selected_sheet()?.remedy.as_ref(),
        }
    }

    /// The pod on the page's marked row, the selected one, or the one that the selection points to.
    pub(in crate::console) fn pod_to_log(&self) -> Option<Key> {
        if let Some(Topic::Log(pod, _)) = self.screens.page().map(|page| &page.topic) {
            return Some(pod.clone());
        }
        let marked = if let Some(Link::Pod(key)) = &self.marked_link { Some(key) } else { None };
        let selected = if let Some(Item::Pod(key)) = self.selected() { Some(key) } else { None };
        let of_finding = self.selected_finding().into_iter().flat_map(|finding| finding.pods.iter().take(3));
        let suspect = self.selected_sheet().and_then(|sheet| sheet.suspect.as_ref());
        let on_node = self.selected_nodes().take(1).flat_map(|row| self.cluster.pods.on_node(&row.node.name));
        let unready = on_node.filter(|pod| pod.is_live() && !pod.ready).map(|pod| &pod.key);
        let has_a_node = |key: &&Key| self.cluster.pods.get(key).is_some_and(|pod| pod.node.is_some());
        selected.into_iter().chain(marked).chain(of_finding).chain(suspect).chain(unready).find(has_a_node).cloned()
    }

    /// Whose Events to show. With nothing selected, every node's.
    pub(in crate::console) fn selected_for_events(&self) -> Regarding {
        let of_finding = self.selected_finding().and_then(|finding| {
            let waiting = finding.waiting.iter().flat_map(|waiting| &waiting.pods).filter(|_| finding.nodes.is_empty());
            finding.pods.iter().chain(waiting).next()
        });
        match (self.selected_object(), of_finding, &self.marked_link, self.screens.page().map(|page| &page.topic)) {
            (.., Some(Topic::Log(key, _))) | (_, Some(key), ..) | (None, _, Some(Link::Pod(key)), _) => {
                Regarding::pod(key)
            }
            (Some(Item::Pod(key)), ..) => Regarding::pod(&key),
            (None, _, Some(Link::Node(name)), _) => Regarding::node(name),
            (Some(Item::Node(name)), ..) => Regarding::node(&name),
            _ => self.selected_nodes().next().map_or_else(Regarding::every_node, |row| Regarding::node(&row.node.name)),
        }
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
