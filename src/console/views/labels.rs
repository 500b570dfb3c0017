//! The labels that something trusts, who set them, and what rests on them.

use indexmap::IndexMap;
use ratatui::{Frame, text::Line};

use crate::{
    analysis::trust,
    console::{
        Action, Question, State, View,
        action::ViewName,
        filter::Filter,
        item::Item,
        question::{Snapshot, Survey},
        sheet::Sheet,
        state::Areas,
        theme::Ink,
        widgets::{
            panel,
            table::{Column, Table, window},
        },
    },
    model::{Kind, Str, some_of},
    report::LabelReport,
};

const COLUMNS: [Column; 6] = [
    Column::names("LABEL", 48),
    Column::new("GUARD", 2, 12),
    Column::new("NODES", 5, 6),
    Column::new("FLAGGED", 1, 16),
    Column::new("SET BY", 3, 20),
    Column::new("DEPENDED ON BY", 4, 20),
];

struct Reports(IndexMap<Str, LabelReport>);

impl Survey for Reports {
    fn compute(snapshot: &Snapshot) -> Self {
        let labels = trust::labels(&snapshot.cluster, &snapshot.trusted_prefixes).into_iter();
        Self(labels.map(|label| (label.key.clone(), label.into())).collect())
    }
}

pub struct Labels;

impl View for Labels {
    fn name(&self) -> &'static ViewName {
        &ViewName { name: "labels", title: "Labels", description: "trusted labels, and who set them" }
    }

    fn questions(&self) -> Vec<Question> {
        vec![Question::survey::<Reports>()]
    }

    fn refresh(&self, state: &mut State) {
        let Some(Reports(labels)) = state.kept.get() else { return };
        let filter = Filter::words(state.tab.filter.text());
        let labels =
            labels.values().filter(|label| filter.admits_parts([&*label.key, &label.writers, &label.dependants]));
        state.tab.items = labels.map(|label| Item::Label(label.key.clone())).collect();
    }

    fn explain(&self, state: &State, item: &Item) -> Option<Sheet> {
        let label = report(state, item)?;
        let sheet = Sheet::new(label.key.as_str(), label.remarks.clone()).copying("the key", label.key.as_str());
        Some(sheet.with_fix(label.fix.as_deref()))
    }

    fn nodes_of<'a>(&self, state: &'a State, item: &Item) -> Option<&'a [Str]> {
        Some(&report(state, item)?.flagged)
    }

    fn hints(&self, state: &State) -> Vec<Action> {
        match state.selected() {
            Some(_) => vec![Action::Vouch, Action::RemoveLabel, Action::Guards, Action::ShowNodes, Action::Copy],
            None => vec![Action::Guards],
        }
    }

    fn draw(&self, state: &State, frame: &mut Frame, areas: Areas) {
        if state.row_count() > 0 {
            let table =
                Table::new(COLUMNS, window(state, areas.list), |index| cells(state, state.tab.items.get(index)?));
            table.draw(state, frame, areas.list);
        } else if state.kept.get::<Reports>().is_some() {
            let all_read = [Kind::Rules, Kind::Pods].iter().all(|kind| state.cluster.feed(*kind).listed);
            let rest = if all_read {
                "No workload or rule selects on a label."
            } else {
                "Which labels are selected on is unknown."
            };
            panel::no_rows(state, frame, areas.body, &format!("No node has a protected label. {rest}"));
        }
    }
}

fn report<'a>(state: &'a State, item: &Item) -> Option<&'a LabelReport> {
    let Item::Label(key) = item else { return None };
    state.kept.get::<Reports>()?.0.get(key)
}

fn cells(state: &State, item: &Item) -> Option<[Line<'static>; 6]> {
    let (theme, label) = (&state.settings.theme, report(state, item)?);
    let flagged = if label.flagged.is_empty() { String::new() } else { format!("⚑ {}", some_of(&label.flagged, 2)) };
    let cells = [
        theme.span(Ink::Strong, &label.key),
        if label.protected { theme.span(Ink::Good, "protected") } else { theme.span(Ink::Warning, "node may set") },
        theme.span(Ink::Text, label.nodes.to_string()),
        theme.span(label.severity.map_or(Ink::Text, Ink::from), flagged),
        theme.span(Ink::Text, &label.writers),
        theme.span(Ink::Quiet, &label.dependants),
    ];
    Some(cells.map(Line::from))
}
