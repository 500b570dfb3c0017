//! The labels that something trusts, who set them, and what rests on them.

use ratatui::{Frame, layout::Rect, text::Line};

use super::table::{Column, Table, window};
use crate::{
    console::{State, item::Item, theme::Ink},
    model::some_of,
};

const COLUMNS: [Column; 6] = [
    Column::names("LABEL", 48),
    Column::new("GUARD", 2, 12),
    Column::new("NODES", 5, 6),
    Column::new("FLAGGED", 1, 16),
    Column::new("SET BY", 3, 20),
    Column::new("DEPENDED ON BY", 4, 20),
];

pub fn draw(state: &State, frame: &mut Frame, area: Rect) {
    let theme = &state.settings.theme;
    let table = Table::new(COLUMNS, window(state, area), |index| {
        let Item::Label(key) = state.items.get(index)? else { return None };
        let label = state.label(key)?;
        let flagged =
            if label.flagged.is_empty() { String::new() } else { format!("⚑ {}", some_of(&label.flagged, 2)) };
        let cells = [
            theme.span(Ink::Strong, key),
            if label.protected { theme.span(Ink::Good, "protected") } else { theme.span(Ink::Warning, "node may set") },
            theme.span(Ink::Text, label.nodes.to_string()),
            theme.span(label.severity.map_or(Ink::Text, Ink::from), flagged),
            theme.span(Ink::Text, &label.writers),
            theme.span(Ink::Quiet, &label.dependants),
        ];
        Some(cells.map(Line::from))
    });
    table.draw(state, frame, area);
}
