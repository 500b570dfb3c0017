//! Keys in dialogs, pickers and prompts.

use std::sync::Arc;

use super::{browse, edit, propose, save};
use crate::{
    console::{
        Action, State,
        draw::dialog_body,
        editor::Overwrite,
        message::{Effect, Effects, Seek},
        proposal::Departure,
        state::overlay::{Choice, Dialog, Overlay, Pick, Picker, Prompt, Purpose},
        views::{nodes::Nodes, overview::Overview},
    },
    model::parse_span,
    ops::Write,
};

/// Each of these puts the overlay back if it is to stay open.
pub fn act(state: &mut State, action: Action) -> Effects {
    match state.screens.take_overlay() {
        _ if action == Action::Back => vec![],
        Some(Overlay::Dialog(dialog)) => in_dialog(state, dialog, action),
        Some(Overlay::Picker(picker)) => in_picker(state, picker, action),
        Some(Overlay::Prompt(prompt)) => in_prompt(state, prompt, action),
        None => vec![],
    }
}

fn in_dialog(state: &mut State, mut dialog: Box<Dialog>, action: Action) -> Effects {
    let (lines, height) = dialog_body(state, &dialog);
    if let (Action::Accept, "", Some(link)) = (action, dialog.typed.text(), dialog.scroll.link(&lines, height)) {
        state.open_page(link.clone().into());
        if let Some(page) = state.screens.page_mut() {
            page.dialog = Some(dialog);
        }
        return vec![];
    }
    let confirms = match dialog.confirm_text() {
        Some(name) => action == Action::Accept && *name == dialog.typed.text().trim(),
        None => action == Action::Yes,
    };
    dialog.mistyped = action == Action::Accept && !confirms;
    let confirmed = if confirms { dialog.confirmable(state.clock).cloned() } else { None };
    match confirmed {
        Some(preview) if dialog.has_grown() => {
            dialog.acknowledged = Some(preview);
            dialog.asked_again = true;
        }
        Some(preview) => return propose::confirmed(state, Arc::unwrap_or_clone(dialog.proposal), preview),
        None if action == Action::Option && dialog.proposal.option().is_some() => {
            let mut proposal = Arc::unwrap_or_clone(dialog.proposal);
            proposal.switch_option();
            dialog = Dialog::open(proposal);
        }
        None => dialog.scroll.step(action.rows(10).unwrap_or(0), &lines, height),
    }
    state.screens.open(Overlay::Dialog(dialog));
    vec![]
}

fn in_picker(state: &mut State, mut picker: Picker, action: Action) -> Effects {
    let matches = picker.matches();
    if action == Action::Accept
        && let Some(choice) = matches.get(picker.index)
    {
        return picked(state, (*choice).clone());
    }
    let rows = if action == Action::Option { 1 } else { action.rows(10).unwrap_or(0) };
    picker.index = picker.index.saturating_add_signed(rows).min(matches.len().saturating_sub(1));
    state.screens.open(Overlay::Picker(picker));
    vec![]
}

fn picked(state: &mut State, Choice { name, pick, .. }: Choice) -> Effects {
    match pick {
        Pick::Action(action) => return browse::act(state, action),
        Pick::Context if name == state.info.name => {}
        Pick::Context => return propose::leave(state, Departure::Context(name)),
        Pick::Theme => return vec![Effect::LoadTheme(name)],
        Pick::GroupBy(label) => {
            state.fleet.regroup(label);
            state.show(&Overview);
        }
        Pick::Column => {
            let columns = &mut state.settings.label_columns;
            match columns.iter().position(|key| *key == *name) {
                Some(at) => _ = columns.remove(at),
                None => columns.push(name.into()),
            }
            state.show(&Nodes);
        }
        Pick::Page(topic) => state.open_page(topic),
        Pick::Text { text, origin, draft } => edit::start(state, text, origin, draft),
        Pick::File => state.screens.open(Prompt::open(Purpose::Open, "")),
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
        Purpose::Rewind => match text.parse() {
            Ok(when) => return vec![Effect::Rewind(Seek::To(when))],
            Err(mistake) => prompt.mistake = Some(mistake),
        },
        Purpose::Save { overwrite } => {
            let overwrite = if overwrite.as_deref() == Some(text) { Overwrite::Another } else { Overwrite::Known };
            return save::to(state, edit::typed_path(text), overwrite);
        }
        Purpose::Exempt(rules) => match parse_span(text) {
            Ok(span) => {
                propose::ask(state, Write::Exempt(rules.clone(), span).into());
                return vec![];
            }
            Err(mistake) => prompt.mistake = Some(mistake),
        },
    }
    state.screens.open(Overlay::Prompt(prompt));
    vec![]
}
