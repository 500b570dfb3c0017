//! The rule's text, and beside it what that text would do.

use ratatui::Frame;

use crate::console::{
    State,
    editor::{Origin, Palette},
    state::{Areas, Editing},
    theme::Ink,
    widgets::panel,
};

pub fn draw(state: &State, editing: &Editing, frame: &mut Frame, areas: Areas) {
    let theme = &state.settings.theme;
    let namesake = editing.last_good.as_ref().and_then(|rule| state.cluster.rules.get(&rule.name));
    let title = match editing.editor.origin() {
        Origin::New => namesake.map_or("New rule".into(), |rule| format!("In place of the cluster's {}", rule.name)),
        Origin::Rule(rule) => format!("Rule {}", rule.name),
        Origin::File(path) => path.display().to_string(),
    };
    let area =
        panel::title(theme, frame, areas.list, &title, if editing.editor.is_modified() { "modified" } else { "" });
    editing.editor.draw(frame, area, &palette(state));

    if editing.last_good.is_none() {
        panel::notice(state, frame, areas.sheet, Ink::Quiet, "The preview appears once the text is a rule.");
        return;
    }
    panel::sheet(state, frame, areas.sheet, editing.scroll);
    if editing.rule().is_none() {
        let area = panel::title(theme, frame, areas.sheet, "Old preview: the text is not a rule now", "");
        frame.buffer_mut().set_style(area, theme.style(Ink::Quiet));
    }
}

fn palette(state: &State) -> Palette {
    let style = |ink| state.settings.theme.style(ink);
    Palette {
        text: style(Ink::Text),
        key: style(Ink::YamlKey),
        string: style(Ink::YamlValue),
        literal: style(Ink::Code),
        comment: style(Ink::Quiet),
        quiet: style(Ink::Quiet),
        error: style(Ink::Bad),
        warning: style(Ink::Warning),
        info: style(Ink::Waiting),
        good: style(Ink::Good),
        selected: style(Ink::Badge),
        found: style(Ink::Warning).reversed(),
        popup: style(Ink::Text).patch(style(Ink::Selection)),
        ascii: state.settings.ascii,
    }
}
