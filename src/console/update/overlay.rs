//! Keys in dialogs, pickers and prompts.

use std::sync::Arc;

use super::{browse, edit, propose, save};
use crate::{
    console::{
        Action, State, View,
        editor::Overwrite,
        message::{Effect, Effects},
        overlay::{Choice, Dialog, Overlay, Pick, Picker, Prompt, Purpose},
        proposal::{Departure, Proposal},
    },
    model::parse_span,
};

/// Each of these puts the overlay back if it is to stay open.
pub fn act(state: &mut State, action: Action) -> Effects {
    match state.overlay.take().filter(|_| action != Action::Back) {
        Some(Overlay::Dialog(dialog)) => in_dialog(state, dialog, action),
        Some(Overlay::Picker(picker)) => in_picker(state, picker, action),
        Some(Overlay::Prompt(prompt)) => in_prompt(state, prompt, action),
        None => vec![],
    }
}

fn in_dialog(state: &mut State, mut dialog: Box<Dialog>, action: Action) -> Effects {
    let confirms = match dialog.password() {
        Some(password) => action == Action::Accept && *password == dialog.typed.text().trim(),
        None => action == Action::Yes,
    };
    dialog.mistyped = action == Action::Accept && !confirms;
    match dialog.confirmable(state.clock).filter(|_| confirms).cloned() {
        Some(preview) if dialog.has_grown() => (dialog.acknowledged, dialog.asked_again) = (Some(preview), true),
        Some(preview) => return propose::confirmed(state, Arc::unwrap_or_clone(dialog.proposal), preview),
        None if action == Action::Option && dialog.proposal.option().is_some() => {
            let mut proposal = Arc::unwrap_or_clone(dialog.proposal);
            proposal.switch_option();
            dialog = Dialog::open(proposal);
        }
        None => dialog.scroll = dialog.scroll.saturating_add_signed(action.rows(10).unwrap_or(0)),
    }
    state.overlay = Some(Overlay::Dialog(dialog));
    vec![]
}

fn in_picker(state: &mut State, mut picker: Picker, action: Action) -> Effects {
    let matches = picker.matches();
    if let Some(choice) = matches.get(picker.index).filter(|_| action == Action::Accept) {
        return picked(state, (*choice).clone());
    }
    let rows = if action == Action::Option { 1 } else { action.rows(10).unwrap_or(0) };
    picker.index = picker.index.saturating_add_signed(rows).min(matches.len().saturating_sub(1));
    state.overlay = Some(Overlay::Picker(picker));
    vec![]
}

fn picked(state: &mut State, Choice { name, pick, .. }: Choice) -> Effects {
    match pick {
        Pick::Action(action) => return browse::act(state, action),
        Pick::Context if name == state.place.name => {}
        Pick::Context => return propose::leave(state, Departure::Context(name)),
        Pick::Theme => return vec![Effect::LoadTheme(name)],
        Pick::GroupBy(label) => {
            state.fleet.regroup(label);
            browse::show(state, View::Overview);
        }
        Pick::Text { text, origin, draft } => edit::start(state, text, origin, draft),
        Pick::File => state.overlay = Some(Prompt::open(Purpose::Open, "")),
        Pick::Resolve(resolution) => return save::resolve(state, resolution),
        Pick::Proposal(proposal) => propose::ask(state, proposal),
    }
    vec![]
}

fn in_prompt(state: &mut State, mut prompt: Prompt, action: Action) -> Effects {
    let text = prompt.typed.text().trim();
    match &prompt.purpose {
        _ if action != Action::Accept || text.is_empty() => {}
        Purpose::Open => return vec![Effect::Open(edit::typed_path(text))],
        Purpose::Save { overwrite } => {
            let overwrite = if overwrite.as_deref() == Some(text) { Overwrite::Another } else { Overwrite::Known };
            return save::to(state, edit::typed_path(text), overwrite);
        }
        Purpose::Exempt(rules) => match parse_span(text) {
            Ok(span) => {
                propose::ask(state, Proposal::Exempt(rules.clone(), span));
                return vec![];
            }
            Err(mistake) => prompt.mistake = Some(mistake),
        },
    }
    state.overlay = Some(Overlay::Prompt(prompt));
    vec![]
}
