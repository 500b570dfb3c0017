//! Saving the editor's text: where to, and what to do when the file is not as it was.

use std::path::PathBuf;

use super::edit;
use crate::{
    console::{
        State,
        editor::{FileText, Origin, Overwrite, Save, SaveOutcome},
        message::{Effect, Effects},
        state::overlay::{Choice, Overlay, Pick, Picker, Prompt, Purpose, Resolution},
    },
    report::Tone,
};

pub fn ask_where(state: &mut State) {
    let Some(editing) = state.screens.editor() else { return };
    let path = match &editing.file {
        Some(file) => file.path.display().to_string(),
        None => format!("{}.yaml", editing.last_good.as_ref().map_or("rule", |rule| &rule.name)),
    };
    state.screens.open(Prompt::open(Purpose::Save { overwrite: None }, &path));
}

pub fn to(state: &mut State, path: PathBuf, overwrite: Overwrite) -> Effects {
    let Some(editing) = state.screens.editor_mut() else { return vec![] };
    editing.awaits_save = true;
    let save = Save { file: FileText { path, text: editing.editor.text() }, known: editing.file.clone(), overwrite };
    vec![Effect::Save { draft: editing.draft.clone(), save: save.into() }]
}

pub fn answered(state: &mut State, draft: &str, Save { file, .. }: Save, outcome: SaveOutcome) -> Effects {
    // A question that opened by itself would take the keys that were meant for the text.
    let may_ask = state.screens.overlay().is_none()
        && state.screens.editor().is_some_and(|editing| editing.draft == draft && editing.awaits_save);
    let name = file.path.display().to_string();
    match outcome {
        SaveOutcome::Saved(copy) => {
            let copy = copy.map(|copy| format!("; the version that was there is now {}", copy.display()));
            state.say(Tone::Good, format!("saved {name}{}", copy.unwrap_or_default()));
            return saved(state, draft, file);
        }
        SaveOutcome::InTheWay if may_ask => {
            let question = "That file exists. Accept again to overwrite it.";
            edit::ask_again(state, Purpose::Save { overwrite: Some(name) }, &file.path, question.into());
        }
        SaveOutcome::Changed(theirs) if may_ask => state.screens.open(offer_resolutions(file.path, theirs)),
        SaveOutcome::Failed(cause) if may_ask => {
            edit::ask_again(state, Purpose::Save { overwrite: None }, &file.path, cause);
        }
        SaveOutcome::InTheWay => state.say(Tone::Bad, format!("{name} was not saved: another file has that name")),
        SaveOutcome::Changed(_) => state.say(Tone::Bad, format!("{name} was not saved: it has changed on disk")),
        SaveOutcome::Failed(cause) => state.say(Tone::Bad, cause),
    }
    vec![]
}

fn saved(state: &mut State, draft: &str, file: FileText) -> Effects {
    let Some(editing) = state.screens.editor_mut().filter(|editing| editing.draft == draft) else { return vec![] };
    editing.editor.mark_saved(file.text.clone());
    if !matches!(editing.editor.origin(), Origin::Rule(_)) {
        editing.editor.set_origin(Origin::File(file.path.clone()));
    }
    editing.file = Some(file);
    let typed_since = editing.editor.is_modified().then(|| editing.editor.text());
    vec![Effect::KeepDraft(editing.draft.clone(), typed_since)]
}

fn offer_resolutions(path: PathBuf, theirs: Option<String>) -> Overlay {
    let choice = |name, note, resolution| Choice::new(name, note, Pick::Resolve(resolution));
    let mut choices = vec![
        choice("save under another name", "the file stays as it is now", Resolution::SaveElsewhere),
        choice("overwrite it", "a copy of what is there now is kept beside it", Resolution::Overwrite(path.clone())),
    ];
    if let Some(text) = theirs {
        choices.push(choice("load it", "your text is kept as a draft", Resolution::Load(FileText { path, text })));
    }
    Picker::open("The file has changed on disk since you opened or saved it", choices)
}

pub fn resolve(state: &mut State, resolution: Resolution) -> Effects {
    match resolution {
        Resolution::SaveElsewhere => {
            ask_where(state);
            vec![]
        }
        Resolution::Overwrite(path) => to(state, path, Overwrite::KeepingCopy),
        Resolution::Load(file) => load(state, file),
    }
}

fn load(state: &mut State, file: FileText) -> Effects {
    let Some(editing) = state.screens.editor_mut() else { return vec![] };
    let (mine, name) = (editing.editor.text(), file.path.display().to_string());
    if !editing.editor.reload(&file.text) {
        state.say(Tone::Bad, format!("{name} has grown too large for the editor, so your text stays"));
        return vec![];
    }
    editing.file = Some(file);
    // Further edits go to a new draft, and leave the old text alone.
    let draft = std::mem::replace(&mut editing.draft, edit::new_draft_name());
    state.say(Tone::Plain, format!("loaded {name}; your text is among the drafts, and undo brings it back"));
    vec![Effect::KeepDraft(draft, Some(mine))]
}
