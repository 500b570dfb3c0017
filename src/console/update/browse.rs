//! Moving about, and looking at things.

use super::{edit, offer, propose};
use crate::{
    analysis::Scenario,
    console::{
        Action, State, THEMES,
        action::{Group, ViewName},
        draw::Regions,
        input::Input,
        item::Item,
        keymap::Layer,
        message::{Effect, Effects, Seek},
        sheet::{Topic, Wrapped},
        state::{
            Screen,
            overlay::{Choice, Pick, Picker, Prompt, Purpose},
        },
        views::{nodes, pods},
    },
    model::{Regarding, printable, printable_lines},
    report::Tone,
};

pub fn act(state: &mut State, action: Action) -> Effects {
    state.refresh_rows();
    if let Some(obstacle) = state.obstacle(action) {
        state.say(Tone::Warning, obstacle);
        return vec![];
    }
    state.tab.cursor.in_use |= action.declaration().group != Group::Views;
    if let Some(effects) = state.view.act(state, action) {
        return effects;
    }
    let regions = Regions::of(state);
    if let Some(rows) = action.rows(if state.screens.shows_view() { regions.list_rows() } else { regions.sheet_rows() })
    {
        match state.screens.page_mut() {
            Some(page) => {
                page.scroll.step(rows, &state.wrapped.lines, regions.sheet_rows());
                page.follows &= page.scroll.is_at_end(&state.wrapped.lines, regions.sheet_rows());
                state.marked_link = page.scroll.link(&state.wrapped.lines, regions.sheet_rows()).cloned();
            }
            None => state.select(state.tab.cursor.index.saturating_add_signed(rows)),
        }
        return vec![];
    }
    match action {
        Action::Show(name) => show_beside(state, name, 0),
        Action::NextView => show_beside(state, state.view.name(), 1),
        Action::PreviousView => show_beside(state, state.view.name(), state.views.len() - 1),
        Action::Open => match (state.marked_link.take(), state.selected()) {
            (Some(link), _) => state.open_page(link.into()),
            (None, Some(item)) => state.open_page(Topic::Detail(item.clone())),
            (None, None) => {}
        },
        Action::ShowPods => pods::show_for_selection(state),
        Action::Logs => offer::logs(state),
        Action::Describe => state.open_page(Topic::Events(state.selected_for_events())),
        Action::Events => state.open_page(Topic::Events(Regarding::every_node())),
        Action::Lose => offer::losses(state),
        Action::Column => offer::columns(state),
        Action::Back => back(state),
        Action::Filter => state.screens.open(Screen::Filter),
        Action::ShowNodes => nodes::show_for_selection(state),
        Action::Yaml => {
            let Some(object) = state.selected_object() else { return vec![] };
            state.open_page(Topic::Yaml(object.clone()));
            return vec![Effect::FetchYaml(object)];
        }
        Action::BlastRadius => {
            if let Some(Topic::BlastRadius(_, scenario)) = state.screens.page_mut().map(|page| &mut page.topic) {
                *scenario = other(*scenario);
            } else if let Some(rule) = state.selected_object() {
                state.open_page(Topic::BlastRadius(rule, Scenario::Now));
            }
        }
        Action::Copy => return copy(state),
        Action::GroupMap => offer::groups(state),
        Action::TogglePane => state.pane_shown = !state.pane_shown,
        Action::Guards => {
            state.open_page(Topic::Guards { probe: None });
            return vec![Effect::FetchGuards(None)];
        }
        Action::NewRule => return edit::offer_starts(state),
        Action::Edit => edit::edit_rule(state),
        Action::Context => return vec![Effect::ListContexts],
        Action::LogIn => return vec![Effect::LogIn],
        Action::Theme => {
            let themes = THEMES.names().map(|name| Choice::new(name, "", Pick::Theme));
            state.screens.open(Picker::open("Theme", themes.collect()));
        }
        Action::Command => {
            let keymap = &state.settings.keymap;
            let choices = keymap.actions(Layer::Browse).filter(|action| action.rows(1).is_none()).map(|action| {
                let key = keymap.keys(Layer::Browse, action).next().unwrap_or_default();
                Choice::new(
                    action.to_string(),
                    format!("{key:8} {}", action.declaration().description),
                    Pick::Action(action),
                )
            });
            state.screens.open(Picker::open("Command", choices.collect()));
        }
        Action::Help => state.open_page(Topic::Help),
        Action::Earlier => return vec![Effect::Rewind(Seek::Earlier)],
        Action::Later => return vec![Effect::Rewind(Seek::Later)],
        Action::EarlierIncident => return vec![Effect::Rewind(Seek::EarlierIncident)],
        Action::LaterIncident => return vec![Effect::Rewind(Seek::LaterIncident)],
        Action::Now => return vec![Effect::Rewind(Seek::End)],
        Action::GoToTime => state.screens.open(Prompt::open(Purpose::Rewind, "")),
        Action::Redraw => return vec![Effect::Redraw],
        _ => return propose::act(state, action),
    }
    vec![]
}

pub fn other(scenario: Scenario) -> Scenario {
    match scenario {
        Scenario::Now => Scenario::AllFail,
        Scenario::AllFail => Scenario::Now,
    }
}

/// Shows the view that is `steps` tabs to the right of the named one, going round at the end.
fn show_beside(state: &mut State, name: &ViewName, steps: usize) {
    if let Some(at) = state.views.iter().position(|view| view.name() == name) {
        state.show(state.views[(at + steps) % state.views.len()]);
    }
}

fn back(state: &mut State) {
    if !state.filter().text().is_empty() {
        *state.filter_mut() = Input::default();
    } else if state.screens.page().is_some() {
        state.screens.close_page();
        (state.wrapped, state.marked_link) = (Wrapped::default(), None);
    } else {
        state.marks.clear();
    }
}

fn copy(state: &mut State) -> Effects {
    let sheet =
        state.topic().or_else(|| state.selected().cloned().map(Topic::Detail)).and_then(|topic| state.sheet(&topic));
    let copied = match (sheet.and_then(|sheet| sheet.copy.clone()), state.selected_object()) {
        _ if state.shows_marks() => {
            Some(("the marked names", state.marks.iter().map(|name| printable(name)).collect::<Vec<_>>().join("\n")))
        }
        (Some(copy), _) => Some(copy),
        (None, Some(Item::Node(name) | Item::Rule(name))) => Some(("the name", printable(&name).into())),
        (None, Some(Item::Pod(key))) => Some(("the name", printable(&key.name).into())),
        (None, _) => None,
    };
    match copied {
        Some((what, text)) => copy_text(state, what, &text),
        None => {
            state.say(Tone::Warning, "there is nothing to copy here");
            vec![]
        }
    }
}

pub fn copy_text(state: &mut State, what: &str, text: &str) -> Effects {
    state.say(Tone::Good, format!("sent {what} to the terminal's clipboard"));
    vec![Effect::Copy(printable_lines(text))]
}
