//! Pending pods, by workload.

use ratatui::{Frame, layout::Rect, text::Line};

use super::table::{Column, Table, window};
use crate::{
    console::{State, item::Item, theme::Ink},
    model::{Time, age},
};

const COLUMNS: [Column; 5] = [
    Column::names("WORKLOAD", 40),
    Column::new("NAMESPACE", 3, 14),
    Column::new("PENDING", 2, 12),
    Column::new("FOR", 4, 5),
    Column::new("CAUSE", 1, 40),
];

pub fn draw(state: &State, frame: &mut Frame, area: Rect) {
    Table::new(COLUMNS, window(state, area), |index| cells(state, state.items.get(index)?)).draw(state, frame, area);
}

fn cells(state: &State, item: &Item) -> Option<[Line<'static>; 5]> {
    let theme = &state.settings.theme;
    let since = |at: Option<Time>| theme.span(Ink::Quiet, at.map(|at| age(state.now() - at)).unwrap_or_default());
    let cells = match item {
        Item::Workload(workload) => {
            let pending = state.pending(workload)?;
            let (shape, ink) = if pending.by_readiness { ("✕", Ink::Bad) } else { ("·", Ink::Text) };
            [
                theme.span(Ink::Strong, workload.to_string()),
                theme.span(Ink::Quiet, &workload.key.namespace),
                theme.span(Ink::Warning, format!("{} of {}", pending.pods.len(), pending.total)),
                since(pending.since),
                theme.span(ink, format!("{shape} {}", pending.cause)),
            ]
        }
        Item::Pod(key) => {
            let created = state.cluster.pods.get(key).and_then(|pod| pod.created);
            [theme.span(Ink::Text, format!("  {}", key.name)), "".into(), "".into(), since(created), "".into()]
        }
        _ => return None,
    };
    Some(cells.map(Line::from))
}
