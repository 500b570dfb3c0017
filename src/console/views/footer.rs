//! The bottom of the screen: what just happened, and the keys that are of use now.

use ratatui::{Frame, text::Line, widgets::Paragraph};

use super::panel;
use crate::{
    console::{
        Action, Hosting, State, View,
        item::Item,
        keymap::Layer,
        layout::Regions,
        sheet::{Topic, wrap},
        theme::Ink,
    },
    report::Remark,
};

pub fn draw(state: &State, frame: &mut Frame, regions: &Regions) {
    frame.render_widget(Paragraph::new(toast(state)), regions.toast);
    if state.typing_filter {
        return panel::input(&state.settings.theme, frame, regions.footer, " /", state.filter());
    }
    let (layer, first, last) = match state.visible_editor() {
        _ if state.overlay.is_some() => return,
        Some(_) => (Layer::Editor, EDITOR.to_vec(), [Action::Help, Action::Back]),
        None if state.pages.is_empty() => (Layer::Browse, useful(state), [Action::Help, Action::Quit]),
        None => (Layer::Browse, useful(state), [Action::Help, Action::Back]),
    };
    let hint = |action| hint(state, layer, action, &label(state, action));
    let last: Line = last.into_iter().flat_map(hint).collect();
    let mut line = Line::default();
    for hint in first.into_iter().filter(|action| layer == Layer::Editor || state.obstacle(*action).is_none()).map(hint)
    {
        if line.width() + hint.width() + last.width() <= regions.footer.width.into() {
            line.extend(hint);
        }
    }
    line.extend(last);
    frame.render_widget(line, regions.footer);
}

const EDITOR: [Action; 9] = {
    use Action::*;
    [Apply, Save, Complete, BlastRadius, NextProblem, Undo, Search, Copy, ExternalEditor]
};

/// Most useful first.
fn useful(state: &State) -> Vec<Action> {
    use Action::*;
    let own: &[Action] = match (state.pages.last().map(|page| &page.topic), state.selected()) {
        (Some(Topic::Guards { .. }), _) => &[Probe, Copy],
        (Some(Topic::Help), _) => &[Down, Up],
        (Some(Topic::Yaml(_)), _) => &[Copy, Edit],
        (_, Some(Item::Finding(_))) => {
            &[Copy, ShowNodes, Vouch, RemoveLabel, RemoveTaint, BlastRadius, Exempt, Edit, NewRule]
        }
        (_, Some(Item::Rule(_))) => &[Enforce, BlastRadius, Edit, NewRule, ShowNodes, Yaml, DeleteRule],
        (_, Some(Item::Node(_))) => &[Yaml, Exempt, RemoveTaint, Vouch, RemoveLabel, Mark, Cordon, Sort, Copy],
        (_, Some(Item::Workload(_) | Item::Pod(_))) => &[Copy, Yaml],
        (_, Some(Item::Label(_))) => &[Vouch, RemoveLabel, Guards, ShowNodes, Copy],
        (_, Some(Item::Entry(_))) => &[Copy],
        (_, None) if state.view == View::Labels => &[Guards],
        (_, None) => &[NewRule],
    };
    let open = (state.pages.is_empty() && state.selected().is_some()).then_some(Open);
    let map = (state.pages.is_empty() && state.view == View::Overview).then_some(GroupMap);
    let general = [Host, Command].into_iter().filter(|_| state.pages.is_empty());
    open.into_iter().chain([Filter]).chain(own.iter().copied()).chain(map).chain(general).collect()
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
        Action::Copy if matches!(state.wrapped.sheet.copy, Some(("the fix", _))) => "copy fix".into(),
        Action::BlastRadius if scenario == Some(crate::analysis::Scenario::Now) => "if all fail".into(),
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
