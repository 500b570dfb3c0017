//! Changes, decisions and writes, newest first.

use ratatui::{Frame, layout::Rect, text::Line};

use super::{
    panel,
    table::{Column, Table, window},
};
use crate::{
    console::{
        State, Theme,
        item::{Item, subject_name},
        theme::Ink,
    },
    model::{Entry, What, age},
};

const COLUMNS: [Column; 4] =
    [Column::new("TIME (UTC)", 2, 12), Column::names("OF", 28), Column::new("KIND", 3, 9), Column::new("WHAT", 1, 36)];

pub fn draw(state: &State, frame: &mut Frame, area: Rect) {
    let table = Table::new(COLUMNS, window(state, area), |index| match state.items.get(index)? {
        Item::Entry(entry) => Some(cells(&state.settings.theme, entry)),
        _ => None,
    });
    table.draw(state, frame, area);
}

/// For the Overview: what happened, without how it came about.
pub fn draw_latest(state: &State, frame: &mut Frame, area: Rect) {
    let theme = &state.settings.theme;
    let area = panel::title(theme, frame, area, "Latest", "");
    let entries = state.cluster.timeline.iter().flat_map(|timeline| timeline.iter().rev());
    let entries = entries.filter(|entry| !matches!(entry.what, What::Decision(_) | What::Write(_) | What::Finding(_)));
    let rows = entries.take(area.height.into()).map(|entry| {
        let [_, subject, _, what] = cells(theme, entry);
        (None, [theme.span(Ink::Quiet, age(state.now() - entry.at)).into(), subject, what])
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        frame.render_widget(theme.span(Ink::Quiet, "  Nothing has changed since the console opened."), area);
    }
    let columns = [Column::new("", 2, 5), COLUMNS[1], COLUMNS[3]];
    Table { columns, rows, sorted: None }.draw_without_heading(state, frame, area);
}

fn cells(theme: &Theme, entry: &Entry) -> [Line<'static>; 4] {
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
    cells.map(Line::from)
}
