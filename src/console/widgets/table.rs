//! A table of the rows in view, which drops its least useful columns when the screen is narrow.

use std::{borrow::Cow, ops::Range};

use ratatui::{Frame, layout::Rect, text::Line};
use unicode_truncate::UnicodeTruncateStr;

use super::panel::{clip, content, first_line, highlight};
use crate::console::{State, item::Item, theme::Ink};

const GAP: usize = 2;
/// For the cursor and the mark.
const GUTTER: u16 = 2;

#[derive(Clone)]
pub struct Column {
    title: Cow<'static, str>,
    /// Columns get room in this order.
    rank: u8,
    /// Narrower than this it is of no use, unless all its cells are.
    useful: usize,
    cut: Cut,
    /// Beside the title, if this column orders the rows.
    pub arrow: Option<&'static str>,
}

/// Where a cell that is too wide loses its text.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    End,
    /// Long names differ at their ends.
    Middle,
    /// A host's name loses its domain, which the others share, and then its middle.
    Domain,
}

impl Column {
    pub const fn new(title: &'static str, rank: u8, useful: usize) -> Self {
        Self { title: Cow::Borrowed(title), rank, useful, cut: Cut::End, arrow: None }
    }

    pub fn titled(title: String, rank: u8, useful: usize) -> Self {
        Self { title: title.into(), ..Self::new("", rank, useful) }
    }

    pub const fn names(title: &'static str, useful: usize) -> Self {
        Self { title: Cow::Borrowed(title), rank: 0, useful, cut: Cut::Middle, arrow: None }
    }

    pub const fn hosts(title: &'static str, useful: usize) -> Self {
        Self { title: Cow::Borrowed(title), rank: 0, useful, cut: Cut::Domain, arrow: None }
    }
}

pub struct Table {
    pub columns: Vec<Column>,
    /// The index of each row in the view, if it can be selected, and a cell for each column.
    pub rows: Vec<(Option<usize>, Vec<Line<'static>>)>,
}

/// The rows of the view that fit under the heading of `area`.
pub fn window(state: &State, area: Rect) -> Range<usize> {
    let top = state.tab.cursor.top;
    top..state.row_count().min(top + usize::from(content(area).height))
}

impl Table {
    pub fn new<Cells: Into<Vec<Line<'static>>>>(
        columns: impl Into<Vec<Column>>,
        rows: Range<usize>,
        cells: impl Fn(usize) -> Option<Cells>,
    ) -> Self {
        Self {
            columns: columns.into(),
            rows: rows.filter_map(|index| Some((Some(index), cells(index)?.into()))).collect(),
        }
    }

    /// With its heading on the first line.
    pub fn draw(self, state: &State, frame: &mut Frame, area: Rect) {
        let heading = self.columns.iter().map(|column| {
            let (ink, arrow) = column.arrow.map_or((Ink::Quiet, ""), |arrow| (Ink::Accent, arrow));
            Line::from(state.settings.theme.span(ink, format!("{}{arrow}", column.title)))
        });
        let heading: Vec<_> = heading.collect();
        let widths = self.widths(area.width, &heading);
        self.draw_cells(frame, first_line(area), heading, &widths);
        self.draw_body(state, frame, content(area), &widths);
    }

    pub fn draw_without_heading(self, state: &State, frame: &mut Frame, area: Rect) {
        let widths = self.widths(area.width, &[]);
        self.draw_body(state, frame, area, &widths);
    }

    fn draw_body(mut self, state: &State, frame: &mut Frame, area: Rect, widths: &[usize]) {
        let theme = &state.settings.theme;
        for ((index, cells), line) in std::mem::take(&mut self.rows).into_iter().zip(area.rows()) {
            let item = index.and_then(|index| state.view.item_at(state, index));
            let marked = matches!(item, Some(Item::Node(name)) if state.marks.contains(&name));
            frame.render_widget(theme.span(Ink::Accent, if marked { " ✓" } else { "  " }), line);
            self.draw_cells(frame, line, cells, widths);
            if index == Some(state.tab.cursor.index) {
                highlight(theme, frame, line);
            }
        }
    }

    fn draw_cells(&self, frame: &mut Frame, line: Rect, cells: Vec<Line<'static>>, widths: &[usize]) {
        let mut x = line.x + GUTTER;
        for ((cell, &width), column) in
            cells.into_iter().zip(widths).zip(&self.columns).filter(|((_, width), _)| **width > 0)
        {
            let cell = match column.cut {
                Cut::End => clip(cell, width),
                Cut::Domain if cell.width() > width => clip_middle(without_domain(cell), width),
                Cut::Middle | Cut::Domain => clip_middle(cell, width),
            };
            let width = u16::try_from(width).unwrap_or(u16::MAX);
            frame.render_widget(cell, Rect { x, width, ..line }.intersection(line));
            x = x.saturating_add(width + GAP as u16);
        }
    }

    /// Zero for a column that is dropped.
    fn widths(&self, total: u16, heading: &[Line]) -> Vec<usize> {
        let cells = |i: usize| self.rows.iter().filter_map(move |(_, cells)| cells.get(i));
        let title = |i: usize| heading.get(i).map_or(0, Line::width);
        let natural: Vec<_> =
            (0..self.columns.len()).map(|i| cells(i).map(Line::width).fold(title(i), usize::max)).collect();
        let least = |i: usize| match self.columns[i].cut {
            Cut::Domain => cells(i).map(|cell| without_domain(cell.clone()).width()).fold(title(i), usize::max),
            Cut::End | Cut::Middle => natural[i],
        };
        let mut ranked: Vec<usize> = (0..natural.len()).filter(|&i| natural[i] > 0).collect();
        ranked.sort_by_key(|&i| self.columns[i].rank);
        // A column with nothing in it gets only the room that no other can use.
        let (empty, filled): (Vec<_>, Vec<_>) =
            ranked.into_iter().partition(|&i| cells(i).all(|cell| cell.width() == 0));
        let total = usize::from(total.saturating_sub(GUTTER));
        let (mut widths, mut room) = (vec![0; natural.len()], total + GAP);
        for mut columns in [filled, empty] {
            for &i in &columns {
                let least = least(i).min(self.columns[i].useful).min(total / 2);
                if least + GAP <= room {
                    (widths[i], room) = (least, room - least - GAP);
                }
            }
            columns.sort_by_key(|&i| self.columns[i].cut == Cut::Domain && widths[i] >= least(i));
            for i in columns {
                let more = if widths[i] == 0 { 0 } else { (natural[i] - widths[i]).min(room) };
                // Part of a domain is of no use.
                if self.columns[i].cut != Cut::Domain || widths[i] < least(i) || widths[i] + more == natural[i] {
                    (widths[i], room) = (widths[i] + more, room - more);
                }
            }
        }
        widths
    }
}

/// `ip-10-0-1-7.ec2.internal` becomes `ip-10-0-1-7…`. A name that is an address, or has one dot, is left whole.
fn without_domain(mut line: Line<'static>) -> Line<'static> {
    if let Some(name) = line.spans.first_mut()
        && let Some((host, domain)) = name.content.split_once('.')
        && domain.contains('.')
        && domain.starts_with(char::is_alphabetic)
    {
        name.content = format!("{host}…").into();
    }
    line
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
