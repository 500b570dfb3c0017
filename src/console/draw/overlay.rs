//! Dialogs, pickers and prompts.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Margin, Position, Rect},
    text::Line,
    widgets::{Block, BorderType, Clear, Paragraph},
};
use unicode_width::UnicodeWidthStr;

use super::footer::hint;
use crate::{
    console::{
        Action, Departure, Proposal, State,
        keymap::Layer,
        sheet::wrap,
        state::overlay::{Dialog, Overlay, Picker, Prompt},
        theme::Ink,
        widgets::panel::{self, clip, content},
    },
    report::{Remark, Tone},
};

const WIDEST: u16 = 110;
const PICKER_ROWS: usize = 14;

pub fn draw(state: &State, frame: &mut Frame) {
    match state.screens.overlay() {
        Some(Overlay::Dialog(dialog)) => draw_dialog(state, dialog, frame),
        Some(Overlay::Picker(picker)) => draw_picker(state, picker, frame),
        Some(Overlay::Prompt(prompt)) => draw_prompt(state, prompt, frame),
        None => {}
    }
}

/// The box for this many lines. It leaves the header, with the context's name, in view.
fn place(state: &State, lines: usize) -> Rect {
    let screen = Rect::from((Position::ORIGIN, state.size));
    let width = if screen.width < WIDEST + 8 { screen.width } else { WIDEST };
    let height = u16::try_from(lines + 2).unwrap_or(u16::MAX).min(screen.height.saturating_sub(1));
    Rect::new((screen.width - width) / 2, ((screen.height - height) / 3).max(1), width, height).intersection(screen)
}

fn inside(place: Rect) -> Rect {
    place.inner(Margin::new(2, 1))
}

fn open_box(state: &State, frame: &mut Frame, place: Rect, title: &str, ink: Ink, hints: Line<'static>) -> Rect {
    let (theme, screen) = (&state.settings.theme, frame.area());
    let behind = Rect { y: 1, height: screen.height.saturating_sub(1), ..screen };
    frame.buffer_mut().set_style(behind, theme.blank().patch(theme.style(Ink::Border)));
    let block =
        Block::bordered().border_type(BorderType::Rounded).border_style(theme.style(ink)).style(theme.style(Ink::Text));
    let title = clip(theme.span(Ink::Strong, format!(" {title} ")).into(), place.width.saturating_sub(2).into());
    frame.render_widget(Clear, place);
    frame.render_widget(block.title(title), place);
    let bottom = Rect { y: place.bottom().saturating_sub(1), height: place.height.min(1), ..inside(place) };
    let bottom = Rect { width: bottom.width.min(u16::try_from(hints.width()).unwrap_or(u16::MAX)), ..bottom };
    frame.buffer_mut().set_style(bottom, theme.blank());
    frame.render_widget(hints, bottom);
    inside(place)
}

/// The lines that scroll, and those that stay in view under them.
fn dialog_lines(state: &State, dialog: &Dialog) -> [Vec<Remark>; 2] {
    let width = inside(place(state, 1)).width.into();
    let Some(preview) = &dialog.preview else {
        return [vec![Remark::new("", "Working it out…", Tone::Quiet)], vec![]];
    };
    let mut fixed = vec![Remark::plain("", "")];
    let mut say = |tone, text: String| fixed.push(Remark::new("", text, tone));
    if let Some((option, taken)) = dialog.proposal.option() {
        say(Tone::Plain, format!("[{}] {option}", if taken { "x" } else { " " }));
    }
    match &preview.refusal {
        Some(refusal) => say(Tone::Bad, format!("It cannot be done: {refusal}.")),
        None if dialog.has_grown() => {
            let growth = preview.growth(dialog.acknowledged.as_ref().unwrap_or(preview));
            say(Tone::Warning, format!("{growth} since you opened it."));
        }
        None if dialog.asked_again => {
            say(Tone::Warning, "It had grown, so nothing was written. Read it, and confirm again.".into())
        }
        None => {}
    }
    if let Some(name) = dialog.confirm_text() {
        say(Tone::Bad, format!("{}Type {name} to confirm:", if dialog.mistyped { "That is not it. " } else { "" }));
        say(Tone::Plain, String::new());
    }
    let backtest = state.backtest_of(dialog.proposal.rule_to_enforce());
    [wrap(preview.remarks.iter().chain(backtest), width), wrap(fixed.iter(), width)]
}

/// The lines that scroll, and how many of them are in view.
pub fn dialog_body(state: &State, dialog: &Dialog) -> (Vec<Remark>, usize) {
    let [body, fixed] = dialog_lines(state, dialog);
    let height = usize::from(inside(place(state, body.len() + fixed.len())).height).saturating_sub(fixed.len());
    (body, height)
}

/// "Enforce cni in prod-eu?"
fn dialog_title(state: &State, dialog: &Dialog) -> String {
    let title = dialog.proposal.title();
    if matches!(*dialog.proposal, Proposal::Leave { to: Departure::Context(_), .. }) {
        return title;
    }
    let room = usize::from(place(state, 1).width).saturating_sub(title.width() + 10).max(12);
    format!("{} in {}?", title.trim_end_matches('?'), panel::name_end(&state.info.name, room))
}

fn draw_dialog(state: &State, dialog: &Dialog, frame: &mut Frame) {
    let theme = &state.settings.theme;
    let [body, fixed] = dialog_lines(state, dialog);
    let possible = dialog.confirmable(state.clock).is_some();
    let place = place(state, body.len() + fixed.len());
    let height = usize::from(inside(place).height).saturating_sub(fixed.len());
    let (top, marked) = (dialog.scroll.top, dialog.scroll.line(&body, height));
    let opens = marked.is_some() && dialog.typed.text().is_empty();
    let hidden = body.len().saturating_sub(top + height);
    let more = format!("{hidden} more");
    let hints = [
        (possible && dialog.confirm_text().is_none(), Action::Yes, "confirm"),
        (possible && dialog.confirm_text().is_some() && !opens, Action::Accept, "confirm"),
        (opens, Action::Accept, "open the row"),
        (dialog.proposal.option().is_some(), Action::Option, "switch"),
        (true, Action::Back, "cancel"),
        (hidden > 0, Action::Down, &more),
    ];
    let hints = hints
        .into_iter()
        .filter(|(shown, ..)| *shown)
        .flat_map(|(_, action, label)| hint(state, Layer::Dialog, action, label));
    let ink = if dialog.confirm_text().is_some() { Ink::Bad } else { Ink::Accent };
    let area = open_box(state, frame, place, &dialog_title(state, dialog), ink, hints.collect());
    let fixed_rows = Constraint::Length(u16::try_from(fixed.len()).unwrap_or(u16::MAX));
    let [above, below] = Layout::vertical([Constraint::Fill(1), fixed_rows]).areas(area);
    for (lines, area) in [(body.get(top..).unwrap_or_default(), above), (&fixed, below)] {
        frame.render_widget(
            Paragraph::new(lines.iter().map(|line| panel::remark(theme, line)).collect::<Vec<_>>()),
            area,
        );
    }
    if let (true, Some(row)) = (opens, marked.and_then(|line| above.rows().nth(line - top))) {
        panel::highlight(theme, frame, Rect { x: row.x.saturating_sub(1), width: row.width + 1, ..row });
    }
    if let (Some(_), Some(last)) = (dialog.confirm_text(), below.rows().next_back()) {
        panel::input(theme, frame, last, "> ", &dialog.typed);
    }
}

fn accept_or_cancel(state: &State, accept: &str) -> Line<'static> {
    [(Action::Accept, accept), (Action::Back, "cancel")]
        .into_iter()
        .flat_map(|(action, label)| hint(state, Layer::Dialog, action, label))
        .collect()
}

fn draw_picker(state: &State, picker: &Picker, frame: &mut Frame) {
    let theme = &state.settings.theme;
    // It shrinks from below as the choices narrow, so that the line being typed stays put.
    let (full, matches) = (place(state, picker.choices.len().clamp(1, PICKER_ROWS) + 1), picker.matches());
    let place = Rect { height: place(state, matches.len().clamp(1, PICKER_ROWS) + 1).height, ..full };
    let area = open_box(state, frame, place, picker.title, Ink::Accent, accept_or_cancel(state, "choose"));
    panel::input(theme, frame, panel::first_line(area), "> ", &picker.typed);
    let list = content(area);
    if matches.is_empty() {
        frame.render_widget(theme.span(Ink::Quiet, "  nothing matches"), list);
    }
    let widest = picker.choices.iter().map(|choice| choice.name.width()).max().unwrap_or(0);
    let shown = matches.iter().enumerate().skip((picker.index + 1).saturating_sub(list.height.into()));
    for ((index, choice), row) in shown.zip(list.rows()) {
        let (pointer, inks) =
            if index == picker.index { ("▸", [Ink::Selection; 2]) } else { (" ", [Ink::Strong, Ink::Quiet]) };
        let name = format!("{pointer} {}{}", choice.name, " ".repeat(widest + 2 - choice.name.width()));
        let line = Line::from(vec![theme.span(inks[0], name), theme.span(inks[1], &choice.note)]);
        frame.render_widget(clip(line, row.width.into()), row);
        if index == picker.index {
            frame.buffer_mut().set_style(row, theme.style(Ink::Selection));
        }
    }
}

fn draw_prompt(state: &State, prompt: &Prompt, frame: &mut Frame) {
    let theme = &state.settings.theme;
    let mistake = prompt.mistake.as_ref().map(|mistake| Remark::new("", mistake, Tone::Bad));
    let lines = wrap(mistake.iter(), inside(place(state, 1)).width.into());
    let area = open_box(
        state,
        frame,
        place(state, lines.len() + 1),
        prompt.title(),
        Ink::Accent,
        accept_or_cancel(state, "accept"),
    );
    panel::input(theme, frame, panel::first_line(area), "> ", &prompt.typed);
    let lines: Vec<_> = lines.iter().map(|line| panel::remark(theme, line)).collect();
    frame.render_widget(Paragraph::new(lines), content(area));
}
