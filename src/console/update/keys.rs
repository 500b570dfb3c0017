//! Who gets a key, a paste or a click.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::{browse, edit, overlay};
use crate::console::{
    Action, State,
    draw::Regions,
    input::Input,
    keymap::{Layer, is_typing},
    message::Effects,
    state::{Cursor, Screen},
};

pub fn press(state: &mut State, key: KeyEvent) -> Effects {
    state.toast = None;
    let keymap = &state.settings.keymap;
    let takes_text = match state.screens.top() {
        None | Some(Screen::Page(_)) => return in_view(state, key),
        Some(Screen::Editor(_)) => return edit::press(state, key),
        Some(Screen::Filter) => true,
        Some(Screen::Overlay(overlay)) => overlay.takes_text(),
    };
    let action = if takes_text && is_typing(key) { None } else { keymap.action(Layer::Dialog, key) };
    if let Some(action) = action {
        return act(state, action);
    }
    if let Some(input) = input(state) {
        input.key(key);
    }
    vec![]
}

/// Hands the action to the screen that is on top.
fn act(state: &mut State, action: Action) -> Effects {
    match state.screens.top() {
        None | Some(Screen::Page(_)) => browse::act(state, action),
        Some(Screen::Editor(_)) => edit::act(state, action),
        Some(Screen::Filter) => in_filter(state, action),
        Some(Screen::Overlay(_)) => overlay::act(state, action),
    }
}

fn in_view(state: &mut State, key: KeyEvent) -> Effects {
    match state.settings.keymap.action(Layer::Browse, key) {
        Some(action) => browse::act(state, action),
        // A terminal cannot tell Alt from an Escape that the next key follows closely.
        None if matches!(key.code, KeyCode::Char(_)) && key.modifiers.contains(KeyModifiers::ALT) => {
            let mut effects = press(state, KeyCode::Esc.into());
            effects.extend(press(state, KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT)));
            effects
        }
        None => vec![],
    }
}

fn in_filter(state: &mut State, action: Action) -> Effects {
    match action {
        Action::Accept => state.screens.close(|screen| matches!(screen, Screen::Filter)),
        Action::Back => {
            state.screens.close(|screen| matches!(screen, Screen::Filter));
            *state.filter_mut() = Input::default();
        }
        Action::Yes | Action::Option => {}
        _ => return browse::act(state, action),
    }
    vec![]
}

/// The line that takes typed text, if there is one.
fn input(state: &mut State) -> Option<&mut Input> {
    match state.screens.top()? {
        Screen::Overlay(_) => state.screens.overlay_mut()?.input(),
        Screen::Filter => {
            if state.screens.shows_view() {
                state.tab.cursor = Cursor::default();
            }
            Some(state.filter_mut())
        }
        Screen::Editor(_) | Screen::Page(_) => None,
    }
}

/// Where nothing takes text, a paste does nothing: it must never act as keys.
pub fn paste(state: &mut State, text: &str) {
    if matches!(state.screens.top(), Some(Screen::Editor(_)))
        && let Some(editing) = state.screens.editor_mut()
    {
        editing.awaits_save = false;
        editing.editor.paste(text);
    } else if let Some(input) = input(state) {
        input.paste(text);
    }
}

pub fn mouse(state: &mut State, MouseEvent { kind, column, row, .. }: MouseEvent) -> Effects {
    let in_editor = matches!(state.screens.top(), Some(Screen::Editor(_)));
    let takes_clicks = state.screens.overlay().is_none() && state.screens.editor().is_none();
    match kind {
        MouseEventKind::ScrollDown => act(state, if in_editor { Action::PreviewDown } else { Action::Down }),
        MouseEventKind::ScrollUp => act(state, if in_editor { Action::PreviewUp } else { Action::Up }),
        MouseEventKind::Down(MouseButton::Left) if takes_clicks => click(state, Position::new(column, row)),
        _ => vec![],
    }
}

fn click(state: &mut State, at: Position) -> Effects {
    let regions = Regions::of(state);
    if let Some(view) = regions.tab_at(state, at) {
        return browse::act(state, Action::Show(view.name()));
    }
    if state.screens.shows_view()
        && let Some(index) = regions.row_at(state, at)
    {
        if index == state.tab.cursor.index {
            return browse::act(state, Action::Open);
        }
        state.select(index);
    }
    vec![]
}
