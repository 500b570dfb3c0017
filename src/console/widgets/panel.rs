//! The pieces that panels are made of.

use ratatui::{
    Frame,
    layout::{Margin, Rect},
    style::Modifier,
    text::{Line, Span},
    widgets::Paragraph,
};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

use crate::{
    console::{Action, State, Theme, fleet::NodeHealth, input::Input, sheet::wrap, state::Page, theme::Ink},
    report::{Remark, Tone},
};

/// From this width on, two panels fit side by side.
pub const WIDE: u16 = 110;

pub fn height_of(lines: usize) -> u16 {
    lines.try_into().unwrap_or(u16::MAX)
}

/// What is under a panel's title line.
pub fn content(panel: Rect) -> Rect {
    Rect { y: panel.y.saturating_add(1), height: panel.height.saturating_sub(1), ..panel }
}

pub fn first_line(area: Rect) -> Rect {
    Rect { height: area.height.min(1), ..area }
}

/// A rule across the panel's first line, with a title and a note. Returns what is left under it.
pub fn title(theme: &Theme, frame: &mut Frame, panel: Rect, title: &str, note: &str) -> Rect {
    let width = usize::from(panel.width);
    let padded = |text: &str| if text.is_empty() { String::new() } else { format!(" {text} ") };
    let title = clip(theme.span(Ink::Accent, padded(title)).into(), width.saturating_sub(2));
    let note = Some(theme.span(Ink::Quiet, padded(note))).filter(|note| note.width() + title.width() + 3 <= width);
    let note = note.unwrap_or_default();
    let rule = |length: usize| theme.span(Ink::Border, "─".repeat(length));
    let middle = rule(width.saturating_sub(title.width() + note.width() + 2));
    frame.render_widget(
        Line::from_iter([rule(1)].into_iter().chain(title).chain([middle, note, rule(1)])),
        first_line(panel),
    );
    content(panel)
}

/// Ends in an ellipsis if it does not fit.
pub fn clip(line: Line<'static>, width: usize) -> Line<'static> {
    if line.width() <= width {
        return line;
    }
    let mut room = width.saturating_sub(1);
    let mut spans = Vec::new();
    for span in line.spans {
        let (kept, used) = span.content.unicode_truncate(room);
        room -= used;
        if kept.len() < span.content.len() {
            spans.push(Span::styled(format!("{kept}…"), span.style));
            break;
        }
        spans.push(span);
    }
    spans.into()
}

/// In a plain row of a table, the cells of a map or a bar have their own colours.
pub fn remark(theme: &Theme, remark: &Remark) -> Line<'static> {
    let ink_of = |shape: char| match shape {
        _ if remark.hang.is_none() || remark.tone != Tone::Plain => remark.tone.into(),
        '✕' => Ink::Bad,
        '▲' => Ink::Warning,
        '◌' => Ink::Waiting,
        '●' | '█' => Ink::Good,
        '░' => Ink::Quiet,
        _ => Ink::Text,
    };
    let (mut line, mut rest) = (Line::from(theme.span(Ink::Quiet, &remark.label)), remark.text.as_str());
    while let Some(ink) = rest.chars().next().map(ink_of) {
        let run;
        (run, rest) = rest.split_at(rest.find(|shape| ink_of(shape) != ink).unwrap_or(rest.len()));
        line.push_span(theme.span(ink, run));
    }
    line
}

/// Marks the selected row. `line` includes its gutter.
pub fn highlight(theme: &Theme, frame: &mut Frame, line: Rect) {
    frame.render_widget(theme.span(Ink::Accent, "▸"), line);
    let style = theme.style(Ink::Selection);
    // Reversing cells of many colours would make a patchwork.
    let under = if style.add_modifier.contains(Modifier::REVERSED) { theme.blank() } else { style };
    frame.buffer_mut().set_style(line, under.patch(style));
}

/// The state's wrapped sheet, from line `scroll` on.
pub fn sheet(state: &State, frame: &mut Frame, panel: Rect, scroll: usize) {
    let (theme, wrapped) = (&state.settings.theme, &state.wrapped);
    let (rows, lines) = (usize::from(content(panel).height), wrapped.lines.len());
    let (is_pane, scroll) = (state.screens.shows_view(), scroll.min(lines.saturating_sub(rows)));
    let note = if lines <= rows {
        String::new()
    } else if is_pane {
        format!("{} for {} more", state.settings.keymap.cue(Action::Open), lines - rows)
    } else if state.screens.page().is_some_and(Page::is_paused_log) {
        format!("paused; {} follows", state.settings.keymap.cue(Action::Bottom))
    } else {
        format!("{}-{} of {lines}", scroll + 1, scroll + rows)
    };
    let area = title(theme, frame, panel, &wrapped.sheet.title, &note);
    let line = |line| if wrapped.sheet.is_yaml { yaml(theme, line) } else { remark(theme, line) };
    // A pane cannot scroll, so it leaves out the last of the evidence rather than the fix.
    let fix = if is_pane && wrapped.sheet.has_fix {
        wrapped.lines.iter().position(|line| line.tone == Tone::Code)
    } else {
        None
    };
    let fix = fix.unwrap_or(0);
    let fix_rows = wrapped.lines[fix..].iter().take_while(|line| line.tone == Tone::Code).count();
    let left_out = rows.saturating_sub(fix_rows).max(rows / 2).min(fix)..fix;
    let shown = wrapped.lines[..left_out.start].iter().chain(&wrapped.lines[left_out.end..]);
    let lines: Vec<_> = shown.skip(scroll).take(rows).map(line).collect();
    frame.render_widget(Paragraph::new(lines), Rect { x: area.x + 2, width: area.width.saturating_sub(2), ..area });
    let marked = state.screens.page().and_then(|page| page.scroll.line(&wrapped.lines, rows));
    if let Some(line) = marked.and_then(|line| area.rows().nth(line.checked_sub(scroll)?)) {
        highlight(theme, frame, line);
    }
}

/// The end of a context's name, which is the part that tells clusters apart.
pub fn name_end(name: &str, width: usize) -> String {
    if name.width() <= width {
        name.into()
    } else {
        format!("…{}", name.unicode_truncate_start(width.saturating_sub(1)).0)
    }
}

fn yaml(theme: &Theme, Remark { text, .. }: &Remark) -> Line<'static> {
    let end = text.find(": ").or_else(|| text.strip_suffix(':').map(str::len));
    let end = end.filter(|end| !text[..*end].trim_start_matches([' ', '-']).contains(' '));
    let (key, value) = text.split_at(end.map_or(0, |end| end + 1));
    Line::from(vec![theme.span(Ink::YamlKey, key), theme.span(Ink::YamlValue, value)])
}

/// A few words in the middle of an otherwise empty area.
pub fn notice(state: &State, frame: &mut Frame, area: Rect, ink: Ink, text: &str) {
    let area = title(&state.settings.theme, frame, area, "", "").inner(Margin::new(2, 0));
    let lines = wrap([Remark::plain("", text)].iter(), usize::from(area.width).min(100));
    let above = usize::from(area.height).saturating_sub(lines.len()) / 3;
    let lines = lines.iter().map(|line| Line::from(state.settings.theme.span(ink, &line.text)).centered());
    frame.render_widget(
        Paragraph::new(std::iter::repeat_n(Line::default(), above).chain(lines).collect::<Vec<_>>()),
        area,
    );
}

/// In place of a view's table: `text`, unless it is the filter that leaves no rows.
pub fn no_rows(state: &State, frame: &mut Frame, area: Rect, text: &str) {
    let filtered =
        format!("Nothing matches the filter. Press {} to clear it.", state.settings.keymap.cue(Action::Back));
    notice(state, frame, area, Ink::Text, if state.filter().text().is_empty() { text } else { &filtered });
}

/// A line being typed, scrolled so that the terminal's cursor stays on it.
pub fn input(theme: &Theme, frame: &mut Frame, area: Rect, prompt: &str, input: &Input) {
    let (before, after) = input.halves();
    let prompt = theme.span(Ink::Accent, prompt);
    let before = theme
        .span(Ink::Text, before.unicode_truncate_start(usize::from(area.width).saturating_sub(prompt.width() + 1)).0);
    let column = u16::try_from(prompt.width() + before.width()).unwrap_or(u16::MAX);
    frame.render_widget(Line::from(vec![prompt, before, theme.span(Ink::Text, after)]), area);
    if column < area.width && area.height > 0 {
        frame.set_cursor_position((area.x + column, area.y));
    }
}

/// It is full only when all is done, and empty only when nothing is.
pub fn bar(theme: &Theme, done: usize, total: usize, rest: Ink) -> [Span<'static>; 2] {
    const CELLS: usize = 10;
    let full = (done * CELLS).checked_div(total).unwrap_or(0).clamp(usize::from(done > 0), CELLS);
    [theme.span(Ink::Good, "█".repeat(full)), theme.span(rest, "░".repeat(CELLS - full))]
}

/// Each state has a shape of its own as well as a colour.
pub fn look(health: NodeHealth) -> (&'static str, Ink) {
    match health {
        NodeHealth::Held => ("✕", Ink::Bad),
        NodeHealth::Joining => ("◌", Ink::Waiting),
        NodeHealth::Leaving => ("↓", Ink::Quiet),
        NodeHealth::Orphaned => ("◆", Ink::Warning),
        NodeHealth::Tainted => ("◇", Ink::Warning),
        NodeHealth::NotReady => ("▼", Ink::Bad),
        NodeHealth::Failing => ("▲", Ink::Warning),
        NodeHealth::Cordoned => ("○", Ink::Quiet),
        NodeHealth::Open => ("●", Ink::Good),
    }
}

/// Spans with commas between them.
pub fn joined(spans: impl IntoIterator<Item = Span<'static>>) -> Line<'static> {
    spans.into_iter().flat_map(|span| [Span::styled(", ", span.style), span]).skip(1).collect()
}

/// The end of a condition's type or a label's key. The detail pane has it in full.
pub fn without_domain(kind: &str) -> &str {
    kind.rsplit('/').next().unwrap_or(kind)
}
