//! The nodes that pass the filter, kept in order as they change.

use std::{cmp::Ordering, sync::Arc};

use foldhash::HashSet;

use super::{
    filter::Filter,
    fleet::{Fleet, NodeRow, RowChange},
};
use crate::model::Str;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumIter, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum SortBy {
    #[default]
    State,
    Name,
    For,
    Pool,
    Zone,
    Age,
    Version,
}

/// The nodes that something else is about.
#[derive(Clone, Debug)]
pub enum Scope {
    Rule(Str),
    Label(Str),
    Named { title: String, nodes: HashSet<Str> },
}

#[derive(Debug, Default)]
pub struct NodeList {
    pub rows: Vec<Arc<NodeRow>>,
    pub filter: Filter,
    pub scope: Option<Scope>,
    pub sort_by: SortBy,
    pub reversed: bool,
    /// Set after changing any of the above. The work is left until the rows are needed.
    pub outdated: bool,
}

impl NodeList {
    pub fn follow(&mut self, changes: Option<Vec<RowChange>>) {
        // Each change shifts the rows after it, so past this many a fresh sort is quicker.
        let Some(changes) = changes.filter(|changes| !self.outdated && changes.len() <= 1000) else {
            self.outdated = true;
            return;
        };
        for (old, new) in changes {
            if let Some(at) = old.and_then(|old| self.position(&old).ok()) {
                self.rows.remove(at);
            }
            if let Some(new) = new.filter(|new| self.admits(new)) {
                self.rows.insert(self.position(&new).unwrap_or_else(|at| at), new);
            }
        }
    }

    pub fn refresh(&mut self, fleet: &Fleet) {
        if std::mem::take(&mut self.outdated) {
            let mut rows: Vec<_> = fleet.rows.values().filter(|row| self.admits(row)).cloned().collect();
            rows.sort_unstable_by(|a, b| self.compare(a, b));
            self.rows = rows;
        }
    }

    pub fn position(&self, row: &NodeRow) -> Result<usize, usize> {
        self.rows.binary_search_by(|other| self.compare(other, row))
    }

    fn admits(&self, row: &NodeRow) -> bool {
        let node = &row.node;
        let in_scope = self.scope.as_ref().is_none_or(|scope| match scope {
            Scope::Rule(name) => row.gates.iter().any(|gate| gate.rule.name == *name),
            Scope::Label(key) => node.labels.contains(key),
            Scope::Named { nodes, .. } => nodes.contains(&node.name),
        });
        let states = [row.health.word(), if node.cordoned { "cordoned" } else { "" }];
        let names = [&node.name, &node.software.kubelet_version].into_iter().chain(node.pool()).chain(node.zone());
        let names = names.chain(row.holders().map(|rule| &rule.name)).chain(node.taints.iter().map(|taint| &taint.key));
        let unmet = row.gates.iter().flat_map(|gate| gate.unmet_conditions());
        in_scope
            && self.filter.selector.as_ref().is_none_or(|selector| selector.matches(&node.labels))
            && self.filter.admits_parts(names.chain(unmet).chain(&row.flags).map(Str::as_str).chain(states))
    }

    fn compare(&self, a: &NodeRow, b: &NodeRow) -> Ordering {
        let since = |row: &NodeRow| (row.held_since.is_none(), row.held_since.map(|since| since.at));
        let order = match self.sort_by {
            SortBy::State => (a.health, a.flags.is_empty()).cmp(&(b.health, b.flags.is_empty())),
            SortBy::Name => Ordering::Equal,
            SortBy::For => since(a).cmp(&since(b)),
            SortBy::Pool => a.node.pool().cmp(&b.node.pool()),
            SortBy::Zone => a.node.zone().cmp(&b.node.zone()),
            SortBy::Age => b.node.created.cmp(&a.node.created),
            SortBy::Version => a.node.software.kubelet_version.cmp(&b.node.software.kubelet_version),
        };
        let order = order.then_with(|| a.node.name.cmp(&b.node.name));
        if self.reversed { order.reverse() } else { order }
    }
}
