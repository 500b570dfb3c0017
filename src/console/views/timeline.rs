//! Changes, decisions and writes, newest first.

use ratatui::{Frame, layout::Rect, text::Line};

use super::table::{Column, Table, window};
use crate::{
    console::{
        State,
        item::{Item, subject_name},
        theme::Ink,
    },
    model::What,
};

const COLUMNS: [Column; 4] =
    [Column::new("TIME (UTC)", 2, 12), Column::names("OF", 28), Column::new("KIND", 3, 9), Column::new("WHAT", 1, 36)];

pub fn draw(state: &State, frame: &mut Frame, area: Rect) {
    let theme = &state.settings.theme;
    let table = Table::new(COLUMNS, window(state, area), |index| {
        let Item::Entry(entry) = state.items.get(index)? else { return None };
        let ink = match entry.what {
            What::Failure(_) | What::Finding(_) => Ink::Bad,
            What::Taint { added: true, .. } => Ink::Warning,
            What::Taint { added: false, .. } => Ink::Good,
            What::Decision(_) | What::Write(_) => Ink::Waiting,
            What::Rule(_) | What::Notice(_) => Ink::Code,
            _ => Ink::Text,
        };
        let cells = [
            theme.span(Ink::Quiet, entry.at.format("%H:%M:%S%.3f").to_string()),
            theme.span(Ink::Strong, subject_name(&entry.subject)),
            theme.span(ink, entry.what.category()),
            theme.span(if matches!(entry.what, What::Taint { .. }) { ink } else { Ink::Text }, entry.what.to_string()),
        ];
        Some(cells.map(Line::from))
    });
    table.draw(state, frame, area);
}
