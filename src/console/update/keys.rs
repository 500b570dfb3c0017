//! Who gets a key, a paste or a click.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Position;

use super::{browse, edit, overlay};
use crate::console::{
    Action, State,
    input::Input,
    keymap::{Layer, is_typing},
    layout::Regions,
    message::Effects,
};

pub fn press(state: &mut State, key: KeyEvent) -> Effects {
    state.toast = None;
    if state.visible_editor().is_some() && state.overlay.is_none() {
        return edit::press(state, key);
    }
    let takes_text = state.overlay.as_ref().map_or(state.typing_filter, |overlay| overlay.takes_text());
    let layer = if state.overlay.is_some() || state.typing_filter { Layer::Dialog } else { Layer::Browse };
    let action = state.settings.keymap.action(layer, key).filter(|_| !(takes_text && is_typing(key)));
    match (action, key.code) {
        (Some(action), _) if state.overlay.is_some() => return overlay::act(state, action),
        (Some(action), _) if state.typing_filter => return in_filter(state, action),
        (Some(action), _) => return browse::act(state, action),
        (None, _) if takes_text => input(state).into_iter().for_each(|input| input.key(key)),
        // A terminal cannot tell Alt from an Escape that the next key follows closely.
        (None, KeyCode::Char(_)) if key.modifiers.contains(KeyModifiers::ALT) && layer == Layer::Browse => {
            let mut effects = press(state, KeyCode::Esc.into());
            effects.extend(press(state, KeyEvent::new(key.code, key.modifiers - KeyModifiers::ALT)));
            return effects;
        }
        (None, _) => {}
    }
    vec![]
}

fn in_filter(state: &mut State, action: Action) -> Effects {
    match action {
        Action::Accept => state.typing_filter = false,
        Action::Back => {
            state.typing_filter = false;
            *state.filter_mut() = Input::default();
        }
        Action::Yes | Action::Option => {}
        _ => return browse::act(state, action),
    }
    vec![]
}

fn input(state: &mut State) -> Option<&mut Input> {
    if state.overlay.is_some() {
        return state.overlay.as_mut()?.input();
    }
    if !state.typing_filter {
        return None;
    }
    if state.pages.is_empty() {
        state.tab_mut().cursor = Default::default();
    }
    Some(state.filter_mut())
}

/// Where nothing takes text, a paste does nothing: it must never act as keys.
pub fn paste(state: &mut State, text: &str) {
    if state.overlay.is_none()
        && state.pages.is_empty()
        && let Some(editing) = &mut state.editing
    {
        editing.awaits_save = false;
        editing.editor.paste(text);
    } else if let Some(input) = input(state) {
        input.paste(text);
    }
}

pub fn mouse(state: &mut State, MouseEvent { kind, column, row, .. }: MouseEvent) -> Effects {
    let in_editor = state.visible_editor().is_some();
    let scroll = match kind {
        MouseEventKind::ScrollDown => [Action::Down, Action::PreviewDown],
        MouseEventKind::ScrollUp => [Action::Up, Action::PreviewUp],
        MouseEventKind::Down(MouseButton::Left) if state.overlay.is_none() && state.editing.is_none() => {
            return click(state, Position::new(column, row));
        }
        _ => return vec![],
    };
    match () {
        () if state.overlay.is_some() => overlay::act(state, scroll[0]),
        () if in_editor => edit::act(state, scroll[1]),
        () => browse::act(state, scroll[0]),
    }
}

fn click(state: &mut State, at: Position) -> Effects {
    let regions = Regions::of(state);
    if let Some(view) = regions.tab_at(state, at) {
        return browse::act(state, view.action());
    }
    match regions.row_at(state, at).filter(|_| state.pages.is_empty()) {
        Some(index) if index == state.tab().cursor.index => return browse::act(state, Action::Open),
        Some(index) => state.select(index),
        None => {}
    }
    vec![]
}
