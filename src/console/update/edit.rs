//! Writing a rule: opening the editor, its keys, and what becomes of the text.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use crossterm::event::KeyEvent;

use super::{browse, propose, save};
use crate::{
    analysis::Scenario,
    console::{
        Action, State, View,
        draw::Regions,
        editor::{self, Command, Draft, Editor, FileText, Origin},
        input::Input,
        item::Item,
        keymap::Layer,
        message::{Effect, Effects},
        proposal::Departure,
        sheet::Topic,
        state::{
            Editing, Screen, Tab,
            overlay::{Choice, Overlay, Pick, Picker, Prompt, Purpose},
        },
        views::rules::Rules,
    },
    lint::ProblemKind,
    model::{Rule, Severity},
    ops::Write,
    report::Tone,
};

const STARTS: &str = "Start a rule from";

/// The drafts join the list when the disk has answered.
pub fn offer_starts(state: &mut State) -> Effects {
    let fresh = |text: String| Pick::Text { text, origin: Origin::New, draft: None };
    let unclaimed = |text: &str| {
        let taken = state.cluster.rules.keys().find(|name| text.contains(&format!("  name: {name}\n")));
        taken.map_or(text.into(), |name| text.replacen(&format!("  name: {name}\n"), &format!("  name: {name}-2\n"), 1))
    };
    let mut choices: Vec<_> =
        editor::TEMPLATES.iter().map(|(name, text)| Choice::new(*name, "template", fresh(unclaimed(text)))).collect();
    choices.push(Choice::new("open a file", "", Pick::File));
    if let Some(rule) = state.selected_rule() {
        let mut copy = Rule { name: format!("{}-copy", rule.name).into(), ..Rule::clone(rule) };
        copy.spec.dry_run = true;
        choices.push(Choice::new(format!("a copy of {}", rule.name), "rule", fresh(editor::text_of_rule(&copy))));
    }
    if let Some(Item::Node(name)) = state.selected()
        && let Some(node) = state.cluster.nodes.get(name)
    {
        choices.push(Choice::new(format!("nodes like {name}"), "node", fresh(editor::text_for_node(node, None))));
        choices.extend(node.conditions.iter().map(|condition| {
            let text = editor::text_for_node(node, Some(&condition.kind));
            Choice::new(condition.kind.as_str(), format!("condition, {} on {name}", condition.status), fresh(text))
        }));
    }
    state.screens.open(Picker::open(STARTS, choices));
    vec![Effect::ListDrafts]
}

pub fn offer_drafts(state: &mut State, drafts: Vec<Draft>) {
    let Some(Overlay::Picker(Picker { title: STARTS, choices, .. })) = state.screens.overlay_mut() else { return };
    choices.retain(|choice| !matches!(choice.pick, Pick::Text { draft: Some(_), .. }));
    choices.extend(drafts.into_iter().map(|draft| {
        let note = format!("kept {} ago", crate::model::age(state.clock - draft.saved));
        let name = format!("draft: {}", draft.name);
        Choice::new(name, note, Pick::Text { text: draft.text, origin: Origin::New, draft: Some(draft.id) })
    }));
}

pub fn edit_rule(state: &mut State) {
    if let Some(rule) = state.selected_rule().cloned() {
        start(state, editor::text_of_rule(&rule), Origin::Rule(rule), None);
    }
}

pub fn opened(state: &mut State, path: PathBuf, text: String) {
    start(state, text.clone(), Origin::File(path.clone()), None);
    if let Some(editing) = state.screens.editor_mut() {
        editing.file = Some(FileText { path, text });
    }
}

pub fn new_draft_name() -> String {
    format!("{:016x}", fastrand::u64(..))
}

pub fn start(state: &mut State, text: String, origin: Origin, draft: Option<String>) {
    let editor = Editor::new(text, origin);
    state.show(state.view);
    state.screens.open(Screen::Editor(Box::new(Editing {
        drafted: editor.revision(),
        draft: draft.unwrap_or_else(new_draft_name),
        editor,
        vocabulary: Default::default(),
        unkept: false,
        file: None,
        awaits_save: false,
        last_good: None,
        scenario: Scenario::Now,
        scroll: 0,
    })));
}

/// Keeps the preview's rule and the draft in step with the text.
pub fn settle(state: &mut State) -> Effects {
    let Some(editing) = state.screens.editor_mut() else { return vec![] };
    editing.last_good = editing.rule().or(editing.last_good.take());
    let current = editing.rule().and(editing.topic());
    if let Some((_, sheet)) = state.answered.as_ref().filter(|(topic, _)| Some(topic) == current.as_ref()) {
        editing.editor.show_cluster(&sheet.doubts);
    }
    if std::mem::replace(&mut editing.drafted, editing.editor.revision()) == editing.drafted
        || !editing.editor.is_modified()
    {
        return vec![];
    }
    vec![Effect::KeepDraft(editing.draft.clone(), Some(editing.editor.text()))]
}

pub fn press(state: &mut State, key: KeyEvent) -> Effects {
    let Some(editing) = state.screens.editor_mut() else { return vec![] };
    editing.awaits_save = false;
    if let Some(action) = state.settings.keymap.action(Layer::Editor, key) {
        return act(state, action);
    }
    editing.editor.key(key, &editing.vocabulary);
    vec![]
}

pub fn act(state: &mut State, action: Action) -> Effects {
    let half_page = Regions::of(state).sheet_rows().div_ceil(2);
    // Whatever follows may close the editor or the console, so the draft goes first.
    let mut effects = settle(state);
    let Some(editing) = state.screens.editor_mut() else { return effects };
    let mut command = |command| editing.editor.command(command, &editing.vocabulary);
    match action {
        Action::Complete => command(Command::Complete),
        Action::Undo => command(Command::Undo),
        Action::Redo => command(Command::Redo),
        Action::Search => command(Command::Search),
        Action::NextProblem => command(Command::NextProblem),
        Action::BlastRadius => editing.scenario = browse::other(editing.scenario),
        Action::PreviewDown => editing.scroll += half_page,
        Action::PreviewUp => editing.scroll = editing.scroll.saturating_sub(half_page),
        Action::ExternalEditor => effects.push(Effect::EditExternally(editing.editor.text())),
        Action::Copy => {
            let text = editing.editor.text();
            effects.extend(browse::copy_text(state, "the rule", &text));
        }
        Action::Save => save::ask_where(state),
        Action::Apply => effects.extend(apply(state)),
        Action::Help => state.open_page(Topic::Help),
        Action::Open => {
            if let Some(preview) = editing.topic() {
                state.open_page(preview);
            }
        }
        Action::Back if editing.editor.dismiss() => {}
        Action::Back | Action::Quit if editing.editor.is_modified() && std::mem::take(&mut editing.unkept) => {
            state.say(
                Tone::Bad,
                "no draft of this text could be kept: save or copy it, or press the key again to lose it",
            );
        }
        Action::Back => {
            if editing.editor.is_modified() {
                let cue = state.settings.keymap.cue(Action::NewRule);
                state.say(Tone::Plain, format!("press {cue} to find your drafts"));
            }
            close(state, state.view);
        }
        Action::Quit => effects.extend(propose::leave(state, Departure::Quit)),
        _ => {}
    }
    effects
}

fn close(state: &mut State, then_show: &'static dyn View) {
    state.screens.close(|screen| matches!(screen, Screen::Editor(_)));
    state.show(then_show);
}

fn apply(state: &mut State) -> Effects {
    let Some(Editing { editor, .. }) = state.screens.editor() else { return vec![] };
    // What the server refused may go through at the next try.
    let error = editor
        .problems()
        .iter()
        .find(|problem| problem.severity == Severity::Error && problem.kind() != ProblemKind::Server);
    let obstacle =
        state.obstacle(Action::Apply).or_else(|| error.map(|error| format!("mend this first: {}", error.message())));
    let (Some(new), None) = (editor.rule(), &obstacle) else {
        state.say(Tone::Warning, obstacle.unwrap_or_else(|| "there is no rule in this text".into()));
        return vec![];
    };
    // Under another name it is another rule, and the one that it began as stays.
    let Some(old) = state.cluster.rules.get(&new.name).cloned() else { return vec![Effect::Check(new)] };
    if matches!(editor.origin(), Origin::Rule(seen) if seen.name == old.name && !seen.same_intent(&old)) {
        let text = format!("{} has changed since you opened it; apply again to compare with it as it is now", old.name);
        state.say(Tone::Bad, text);
        if let Some(editing) = state.screens.editor_mut() {
            editing.editor.set_origin(Origin::Rule(old));
        }
    } else if old.needs_replacement_by(&new) {
        propose::ask(state, Write::Replace { old, new, regate: false }.into());
    } else if old.manifest() == new.manifest() {
        state.say(Tone::Plain, "this is what the cluster has already");
    } else {
        propose::ask(state, Write::Amend { old, new }.into());
    }
    vec![]
}

pub fn checked(state: &mut State, rule: Arc<Rule>, verdict: Result<Vec<String>, String>) {
    let Some(editing) = state.screens.editor_mut().filter(|editing| editing.editor.rule().as_ref() == Some(&rule))
    else {
        return;
    };
    editing.editor.show_server(verdict.clone());
    match verdict {
        Ok(warnings) if state.screens.overlay().is_none() => propose::ask(state, Write::Create(rule, warnings).into()),
        Ok(_) => {}
        Err(_) => state.say(Tone::Bad, "the server refused it, and nothing was written"),
    }
}

/// Closes the editor, unless the user has typed on since or the text has other rules in it.
pub fn applied(state: &mut State, rule: &Arc<Rule>) -> Effects {
    let is_done = |editing: &&Editing| editing.editor.rule_count() == 1 && editing.editor.rule().as_ref() == Some(rule);
    let Some(editing) = state.screens.editor().filter(is_done) else { return vec![] };
    let draft = editing.draft.clone();
    close(state, &Rules);
    state.tab = Tab::default();
    state.tab.cursor.wanted = Some(Item::Rule(rule.name.clone()));
    vec![Effect::KeepDraft(draft, None)]
}

/// As a shell would read it.
pub fn typed_path(text: &str) -> PathBuf {
    let in_home = text.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
    // A lone dash would mean standard input, which is the keyboard.
    in_home.unwrap_or_else(|| if text == "-" { "./-".into() } else { text.into() })
}

/// Opens the prompt again with what was typed, and why that did not do.
pub fn ask_again(state: &mut State, purpose: Purpose, path: &Path, mistake: String) {
    let typed = Input::new(&path.display().to_string());
    state.screens.open(Overlay::Prompt(Prompt { purpose, typed, mistake: Some(mistake) }));
}
