//! The bottom of the screen: what just happened, and the keys that are of use now.

use ratatui::{Frame, layout::Rect, text::Line, widgets::Paragraph};

use crate::{
    analysis::Scenario,
    console::{
        Action, Hosting, State,
        keymap::Layer,
        sheet::{Topic, wrap},
        state::Screen,
        theme::Ink,
        widgets::panel,
    },
    report::Remark,
};

pub fn draw(state: &State, frame: &mut Frame, toast_lines: Rect, footer: Rect) {
    frame.render_widget(Paragraph::new(toast(state)), toast_lines);
    if state.screens.has_filter() {
        return panel::input(&state.settings.theme, frame, footer, " /", state.filter());
    }
    let (layer, first, last) = match state.screens.top() {
        Some(Screen::Overlay(_) | Screen::Filter) => return,
        Some(Screen::Editor(_)) => (Layer::Editor, EDITOR.to_vec(), [Action::Help, Action::Back]),
        Some(Screen::Page(page)) => (Layer::Browse, page_hints(state, &page.topic), [Action::Help, Action::Back]),
        None => (Layer::Browse, view_hints(state), [Action::Help, Action::Quit]),
    };
    let hint = |action| hint(state, layer, action, &label(state, action));
    let last: Line = last.into_iter().flat_map(hint).collect();
    let mut line = Line::default();
    for hint in first.into_iter().filter(|action| layer == Layer::Editor || state.obstacle(*action).is_none()).map(hint)
    {
        if line.width() + hint.width() + last.width() <= footer.width.into() {
            line.extend(hint);
        }
    }
    line.extend(last);
    frame.render_widget(line, footer);
}

const EDITOR: [Action; 10] = {
    use Action::{Apply, BlastRadius, Complete, Copy, ExternalEditor, NextProblem, Open, Save, Search, Undo};
    [Apply, Save, Complete, BlastRadius, Open, NextProblem, Undo, Search, Copy, ExternalEditor]
};

/// Most useful first.
fn view_hints(state: &State) -> Vec<Action> {
    let open = if state.selected().is_some() { vec![Action::Open] } else { vec![] };
    [open, vec![Action::Filter], state.view.hints(state), vec![Action::Host, Action::Command]].concat()
}

fn page_hints(state: &State, topic: &Topic) -> Vec<Action> {
    let own = match topic {
        Topic::Guards { .. } => vec![Action::Probe, Action::Copy],
        Topic::Help => vec![Action::Down, Action::Up],
        Topic::Yaml(_) => vec![Action::Copy, Action::Edit],
        Topic::Log(..) => vec![Action::Logs, Action::Describe, Action::Copy],
        Topic::List(_) | Topic::Loss(..) | Topic::Events(_) | Topic::Draft(..) => vec![Action::Logs, Action::Copy],
        _ => state.view.hints(state),
    };
    [state.marked_link.iter().map(|_| Action::Open).collect(), vec![Action::Filter], own].concat()
}

fn label(state: &State, action: Action) -> String {
    let scenario = match state.topic() {
        Some(Topic::BlastRadius(_, scenario) | Topic::Draft(_, scenario)) => Some(scenario),
        _ => None,
    };
    match action {
        Action::Enforce if state.selected_rule().is_some_and(|rule| !rule.spec.dry_run) => "dry run".into(),
        Action::Host if state.hosting != Hosting::Off => "stop hosting".into(),
        Action::Cordon if state.selected_nodes().all(|row| row.node.cordoned) => "uncordon".into(),
        Action::Copy if state.wrapped.sheet.has_fix => "copy fix".into(),
        Action::Fix => "apply fix".into(),
        Action::Describe => "events".into(),
        Action::ShowPods => "pods".into(),
        Action::Lose => "if they go".into(),
        Action::Logs if matches!(state.topic(), Some(Topic::Log(..))) => "container".into(),
        Action::Open if matches!(state.screens.top(), Some(Screen::Editor(_))) => "full preview".into(),
        Action::BlastRadius if scenario == Some(Scenario::Now) => "if all fail".into(),
        Action::BlastRadius if scenario.is_some() => "now".into(),
        Action::ExternalEditor => "$EDITOR".into(),
        _ => action.to_string().replace('-', " "),
    }
}

/// Empty for an action with no key.
pub fn hint(state: &State, layer: Layer, action: Action, label: &str) -> Line<'static> {
    let theme = &state.settings.theme;
    let key = state.settings.keymap.keys(layer, action).next();
    key.into_iter()
        .flat_map(|key| [theme.span(Ink::Accent, format!(" {key}")), theme.span(Ink::Text, format!(" {label} "))])
        .collect()
}

pub fn toast(state: &State) -> Vec<Line<'static>> {
    let remark = state.toast.as_ref().map(|toast| Remark::new("", &toast.text, toast.tone));
    let lines = wrap(remark.iter(), usize::from(state.size.width).saturating_sub(2)).into_iter().take(4);
    lines.map(|line| state.settings.theme.span(line.tone, format!(" {}", line.text)).into()).collect()
}
