//! A table of the rows in view, which drops its least useful columns when the screen is narrow.

use std::ops::Range;

use ratatui::{Frame, layout::Rect, text::Line};
use unicode_truncate::UnicodeTruncateStr;

use super::panel::{clip, content, first_line};
use crate::console::{State, item::Item, theme::Ink};

const GAP: usize = 2;
/// For the cursor and the mark.
const GUTTER: u16 = 2;

#[derive(Clone, Copy)]
pub struct Column {
    title: &'static str,
    /// Columns get room in this order.
    rank: u8,
    /// Narrower than this it is of no use, unless all its cells are.
    useful: usize,
    is_name: bool,
    /// Beside the title, if this column orders the rows.
    pub arrow: Option<&'static str>,
}

impl Column {
    pub const fn new(title: &'static str, rank: u8, useful: usize) -> Self {
        Self { title, rank, useful, is_name: false, arrow: None }
    }

    /// Long names differ at their ends, so these are cut in the middle.
    pub const fn names(title: &'static str, useful: usize) -> Self {
        Self { title, rank: 0, useful, is_name: true, arrow: None }
    }
}

pub struct Table<const N: usize> {
    pub columns: [Column; N],
    /// The index of each row in the view, if it can be selected, and its cells.
    pub rows: Vec<(Option<usize>, [Line<'static>; N])>,
}

/// The rows of the view that fit under the heading of `area`.
pub fn window(state: &State, area: Rect) -> Range<usize> {
    let top = state.tab.cursor.top;
    top..state.row_count().min(top + usize::from(content(area).height))
}

impl<const N: usize> Table<N> {
    pub fn new(columns: [Column; N], rows: Range<usize>, cells: impl Fn(usize) -> Option<[Line<'static>; N]>) -> Self {
        Self { columns, rows: rows.filter_map(|index| Some((Some(index), cells(index)?))).collect() }
    }

    /// With its heading on the first line.
    pub fn draw(self, state: &State, frame: &mut Frame, area: Rect) {
        let heading = self.columns.map(|column| {
            let (ink, arrow) = column.arrow.map_or((Ink::Quiet, ""), |arrow| (Ink::Accent, arrow));
            Line::from(state.settings.theme.span(ink, format!("{}{arrow}", column.title)))
        });
        let widths = self.widths(area.width, heading.each_ref().map(Line::width));
        self.draw_cells(frame, first_line(area), heading, widths);
        self.draw_body(state, frame, content(area), widths);
    }

    pub fn draw_without_heading(self, state: &State, frame: &mut Frame, area: Rect) {
        let widths = self.widths(area.width, [0; N]);
        self.draw_body(state, frame, area, widths);
    }

    fn draw_body(mut self, state: &State, frame: &mut Frame, area: Rect, widths: [usize; N]) {
        let theme = &state.settings.theme;
        for ((index, cells), line) in std::mem::take(&mut self.rows).into_iter().zip(area.rows()) {
            let item = index.and_then(|index| state.view.item_at(state, index));
            let marked = matches!(item, Some(Item::Node(name)) if state.marks.contains(&name));
            let selected = index == Some(state.tab.cursor.index);
            let gutter = format!("{}{}", if selected { "▸" } else { " " }, if marked { "✓" } else { " " });
            frame.render_widget(theme.span(Ink::Accent, gutter), line);
            self.draw_cells(frame, line, cells, widths);
            if selected {
                let style = theme.style(Ink::Selection);
                // Reversing cells of many colours would make a patchwork.
                let reverses = style.add_modifier.contains(ratatui::style::Modifier::REVERSED);
                let under = if reverses { theme.blank() } else { style };
                frame.buffer_mut().set_style(line, under.patch(style));
            }
        }
    }

    fn draw_cells(&self, frame: &mut Frame, line: Rect, cells: [Line<'static>; N], widths: [usize; N]) {
        let mut x = line.x + GUTTER;
        for ((cell, width), column) in
            cells.into_iter().zip(widths).zip(self.columns).filter(|((_, width), _)| *width > 0)
        {
            let cell = if column.is_name { clip_middle(cell, width) } else { clip(cell, width) };
            let width = u16::try_from(width).unwrap_or(u16::MAX);
            frame.render_widget(cell, Rect { x, width, ..line }.intersection(line));
            x = x.saturating_add(width + GAP as u16);
        }
    }

    /// Zero for a column that is dropped.
    fn widths(&self, total: u16, headings: [usize; N]) -> [usize; N] {
        let natural: [usize; N] =
            std::array::from_fn(|i| self.rows.iter().map(|(_, cells)| cells[i].width()).fold(headings[i], usize::max));
        let mut ranked: Vec<usize> = (0..N).filter(|&i| natural[i] > 0).collect();
        ranked.sort_by_key(|&i| self.columns[i].rank);
        let total = usize::from(total.saturating_sub(GUTTER));
        let (mut widths, mut room) = ([0; N], total + GAP);
        for &i in &ranked {
            let least = natural[i].min(self.columns[i].useful).min(total / 2);
            if least + GAP <= room {
                (widths[i], room) = (least, room - least - GAP);
            }
        }
        for i in ranked {
            let more = if widths[i] == 0 { 0 } else { (natural[i] - widths[i]).min(room) };
            (widths[i], room) = (widths[i] + more, room - more);
        }
        widths
    }
}

fn clip_middle(mut line: Line<'static>, width: usize) -> Line<'static> {
    let excess = line.width().saturating_sub(width);
    if let Some(name) = line.spans.first_mut().filter(|name| excess > 0 && name.width() > excess + 2) {
        let room = name.width() - excess - 1;
        let (head, tail) =
            (name.content.unicode_truncate(room / 2).0, name.content.unicode_truncate_start(room - room / 2).0);
        name.content = format!("{head}…{tail}").into();
    }
    clip(line, width)
}
