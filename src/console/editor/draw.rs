//! Draws the editor: gutter and text, completions over them, and the problems and the search line below.

use std::ops::Range;

use ratatui::{
    Frame,
    buffer::Buffer as Cells,
    layout::{Constraint, Layout, Position, Rect},
    style::{Modifier, Style},
    text::{Line, Span},
    widgets::{Clear, Paragraph, Widget, Wrap},
};
use unicode_width::UnicodeWidthStr;

use super::{Editor, Mode, Search, colour, complete::Completion};
use crate::{
    lint::Problem,
    model::{Severity, count, printable},
};

const POPUP_ROWS: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Palette {
    pub text: Style,
    pub key: Style,
    /// Quoted text.
    pub string: Style,
    /// Booleans and numbers.
    pub literal: Style,
    pub comment: Style,
    /// Line numbers, punctuation and notes.
    pub quiet: Style,
    pub error: Style,
    pub warning: Style,
    pub info: Style,
    /// Mends, and a text with no problem.
    pub good: Style,
    /// Selected text, and the chosen completion.
    pub selected: Style,
    /// Matches of a search.
    pub found: Style,
    pub popup: Style,
    /// Draw with ASCII alone.
    pub ascii: bool,
}

impl Palette {
    fn mark(&self, severity: Severity) -> Span<'static> {
        let (unicode, ascii, style) = match severity {
            Severity::Error => ("✕", "x", self.error),
            Severity::Warning => ("!", "!", self.warning),
            Severity::Info => ("i", "i", self.info),
        };
        Span::styled(self.glyph(unicode, ascii), style)
    }

    fn glyph(&self, unicode: &'static str, ascii: &'static str) -> &'static str {
        if self.ascii { ascii } else { unicode }
    }
}

impl Editor {
    pub fn draw(&self, frame: &mut Frame, area: Rect, palette: &Palette) {
        let area = area.intersection(frame.area());
        let gutter_width = self.buffer.lines().len().to_string().len().max(2) as u16 + 2;
        if area.width < gutter_width + 8 || area.height < 2 {
            return;
        }
        // A fixed height, or the text would jump as problems come and go.
        let below = Constraint::Length((area.height / 5).clamp(if area.height < 8 { 0 } else { 3 }, 6));
        let [top, status, problems] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1), below]).areas(area);
        let [gutter, text] = Layout::horizontal([Constraint::Length(gutter_width), Constraint::Fill(1)]).areas(top);
        let cells = frame.buffer_mut();
        self.buffer.area().render(text, cells);
        self.paint(gutter, text, palette, cells);
        self.status_line(status.width, palette).render(status, cells);
        Paragraph::new(self.problem_lines(palette)).wrap(Wrap { trim: false }).render(problems, cells);
        if let Mode::Completing(offer) = &self.mode {
            let (cursor, (top_row, _)) = (self.buffer.area().screen_cursor(), self.buffer.area().scroll_offset());
            let typed = self.buffer.cursor().1.saturating_sub(offer.columns.start);
            let x = text.x + cursor.col.saturating_sub(typed) as u16;
            popup(offer, Position::new(x, text.y + (cursor.row as u16).saturating_sub(top_row)), area, palette, cells);
        }
    }

    /// The widget has no styles for ranges, so the cells in view are coloured after it has drawn them.
    fn paint(&self, gutter: Rect, text: Rect, palette: &Palette, cells: &mut Cells) {
        let area = self.buffer.area();
        let (top_row, selection) = (usize::from(area.scroll_offset().0), area.selection_range());
        let mut previous = None;
        for (y, screen_row) in (text.top()..text.bottom()).zip(top_row..) {
            let start = area.screen_to_data(screen_row, 0);
            if previous.replace(start) == Some(start) {
                break;
            }
            let (row, line) = (start.0, &self.buffer.lines()[start.0]);
            let marked = self.marked_on(row);
            if start.1 == 0 {
                let worst = marked.iter().map(|(_, severity)| *severity).max();
                let style = if row == self.buffer.cursor().0 { palette.text } else { palette.quiet };
                let number = Span::styled(format!("{:>1$}", row + 1, usize::from(gutter.width) - 2), style);
                let mark = worst.map_or(Span::raw(" "), |worst| palette.mark(worst));
                cells.set_line(gutter.x, y, &Line::from_iter([mark, number]), gutter.width);
            }
            let syntax = colour::styles(line, palette);
            let found: Vec<_> = area.search_pattern().iter().flat_map(|pattern| pattern.find_iter(line)).collect();
            let mut characters = line.char_indices().enumerate().skip(start.1);
            let mut last = None;
            for x in 0..text.width {
                let column = area.screen_to_data(screen_row, x.into()).1;
                if last.replace(column) == Some(column) {
                    continue;
                }
                let Some((_, (at, _))) = characters.find(|(index, _)| *index == column) else { break };
                let mut style = syntax(at);
                if let Some(worst) = marked.iter().filter(|(span, _)| span.contains(&column)).map(|mark| mark.1).max() {
                    style = style.patch(palette.mark(worst).style).add_modifier(Modifier::UNDERLINED);
                }
                let is_cursor = (row, column) == self.buffer.cursor();
                if !is_cursor && found.iter().any(|found| found.range().contains(&at)) {
                    style = style.patch(palette.found);
                }
                if !is_cursor && selection.is_some_and(|(from, to)| (from..to).contains(&(row, column))) {
                    style = style.patch(palette.selected);
                }
                cells[(text.x + x, y)].set_style(style);
            }
        }
    }

    /// The characters of a line that problems point at.
    fn marked_on(&self, row: usize) -> Vec<(Range<usize>, Severity)> {
        let marked = self.problems.iter().filter_map(|problem| {
            let place = problem.place.as_ref().filter(|place| self.line_of(place.line) == row + 1)?;
            let length = self.buffer.text().get(place.span.clone()).map_or(0, |text| text.chars().count());
            Some((place.column - 1..place.column - 1 + length.max(1), problem.severity))
        });
        marked.collect()
    }

    /// The parser puts the end of the text on a line after the last.
    fn line_of(&self, line: usize) -> usize {
        line.min(self.buffer.lines().len())
    }

    fn status_line(&self, width: u16, palette: &Palette) -> Line<'_> {
        let rule = palette.glyph("─", "-");
        let mut spans = vec![Span::styled(format!("{rule} "), palette.quiet)];
        match (&self.mode, &self.notice) {
            (Mode::Searching(search), _) => spans.extend(self.search_line(search, palette)),
            (_, Some(notice)) => spans.push(Span::styled(notice, palette.info)),
            _ if self.problems.is_empty() => spans.push(Span::styled("no problems", palette.good)),
            _ => {
                let tallies = [Severity::Error, Severity::Warning, Severity::Info].into_iter().filter_map(|level| {
                    let n = self.problems.iter().filter(|problem| problem.severity == level).count();
                    (n > 0).then(|| count(n, &level.to_string()))
                });
                let worst = self.problems.iter().map(|problem| problem.severity).max().unwrap_or(Severity::Info);
                spans.push(Span::styled(tallies.collect::<Vec<_>>().join(", "), palette.mark(worst).style));
            }
        }
        let (row, column) = self.buffer.cursor();
        let position = format!(" {}:{} ", row + 1, column + 1);
        let used = spans.iter().map(Span::width).sum::<usize>() + position.len() + 1;
        let fill = rule.repeat(usize::from(width).saturating_sub(used));
        spans.push(Span::styled(format!(" {fill}{position}"), palette.quiet));
        Line::from(spans)
    }

    fn search_line(&self, search: &Search, palette: &Palette) -> [Span<'static>; 3] {
        let matches = self.buffer.area().search_pattern().map(|pattern| pattern.find_iter(self.buffer.text()).count());
        let outcome = match matches {
            None => Span::raw(""),
            Some(0) => Span::styled(" not found", palette.warning),
            Some(n) => Span::styled(format!(" {n} found; up, down, enter"), palette.quiet),
        };
        let query = Span::styled(format!("find: {}", printable(&search.query)), palette.text);
        [query, Span::styled(" ", Modifier::REVERSED), outcome]
    }

    /// Those on the cursor's line come first, and then the worst.
    fn problem_lines(&self, palette: &Palette) -> Vec<Line<'static>> {
        let line_of = |problem: &Problem| problem.place.as_ref().map(|place| self.line_of(place.line));
        let mut problems: Vec<_> = self.problems.iter().collect();
        problems.sort_by_key(|problem| {
            std::cmp::Reverse((line_of(problem) == Some(self.buffer.cursor().0 + 1), problem.severity))
        });
        let mut lines = Vec::new();
        for problem in problems.into_iter().take(6) {
            let place = line_of(problem).map(|line| format!(" line {line}:")).unwrap_or_default();
            lines.push(Line::from_iter([
                palette.mark(problem.severity),
                Span::styled(place, palette.quiet),
                Span::styled(format!(" {}", printable(&problem.message())), palette.text),
            ]));
            lines.extend(
                problem.fix().iter().map(|fix| Line::styled(format!("  fix: {}", printable(fix)), palette.good)),
            );
        }
        lines
    }
}

/// Below the word at `anchor`, or above it if there is more room there.
fn popup(offer: &Completion, anchor: Position, within: Rect, palette: &Palette, cells: &mut Cells) {
    let (above, below) = (anchor.y - within.y, within.bottom().saturating_sub(anchor.y + 1));
    let wanted = offer.choices.len().min(POPUP_ROWS) as u16;
    let goes_below = below >= wanted || below >= above;
    let height = wanted.min(if goes_below { below } else { above });
    let first = (offer.selected + 1).saturating_sub(height.into());
    let shown = offer.choices.iter().enumerate().skip(first).take(height.into());
    let word_width = offer.choices.iter().map(|choice| printable(&choice.word).width()).max().unwrap_or(0);
    // The notes stay in view beside long words.
    let word_width = word_width.min(usize::from(within.width).saturating_sub(24).max(12));
    let lines = shown.map(|(index, choice)| {
        let chosen = index == offer.selected;
        let word = if choice.word.is_empty() { "\"\"".into() } else { printable(&choice.word) };
        let pointer = if chosen { palette.glyph("▸", ">") } else { " " };
        let padding = " ".repeat(word_width.saturating_sub(word.width()));
        let note = if choice.note.is_empty() { String::new() } else { format!(" {} ", choice.note) };
        let note = Span::styled(note, if chosen { Style::new() } else { palette.quiet });
        let line = Line::from_iter([Span::raw(format!("{pointer} {word}{padding} ")), note]);
        line.style(if chosen { palette.popup.patch(palette.selected) } else { palette.popup })
    });
    let lines: Vec<_> = lines.collect();
    let width = lines.iter().map(Line::width).max().unwrap_or(0).min(within.width.into()) as u16;
    let x = anchor.x.saturating_sub(2).clamp(within.x, within.right() - width);
    let area = Rect::new(x, if goes_below { anchor.y + 1 } else { anchor.y - height }, width, height);
    Clear.render(area, cells);
    for (row, line) in area.rows().zip(lines) {
        line.render(row, cells);
    }
}
