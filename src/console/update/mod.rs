//! How the state answers each message. No I/O: that is asked for as effects.

mod browse;
mod edit;
mod keys;
mod news;
mod overlay;
mod propose;
mod save;

use chrono::TimeDelta;
use crossterm::event::{Event, KeyEventKind};
use ratatui::layout::Size;

use super::{
    Hosting, State, View,
    layout::Regions,
    message::{Effect, Effects, Message},
    overlay::{Choice, Overlay, Pick, Picker, Purpose},
    sheet::Sheet,
};
use crate::{model::Touched, report::Tone};

/// Good news goes after this long. Bad news stays until a key is pressed.
const TOAST_SPAN: TimeDelta = TimeDelta::seconds(6);

pub fn update(state: &mut State, message: Message) -> Effects {
    match message {
        Message::Terminal(Event::Key(key)) if key.kind != KeyEventKind::Release => return keys::press(state, key),
        Message::Terminal(Event::Paste(text)) => keys::paste(state, &text),
        Message::Terminal(Event::Mouse(mouse)) => return keys::mouse(state, mouse),
        Message::Terminal(Event::Resize(width, height)) => state.size = Size::new(width, height),
        Message::Terminal(_) => {}
        Message::Clock(now) => {
            state.clock = now;
            state.toast.take_if(|toast| toast.tone != Tone::Bad && now - toast.at > TOAST_SPAN);
            news::follow(state, &Touched::default());
        }
        Message::Cluster(cluster, touched) => return news::cluster(state, *cluster, &touched),
        Message::Answer(answer) => return news::answer(state, answer),
        Message::Role(role) => {
            if let Hosting::On(known) = &mut state.hosting {
                *known = role;
            }
        }
        Message::UnseenController => {
            state.hosting = Hosting::Off;
            propose::offer_to_host(state, "another controller may be running, so this console only watches");
        }
        Message::DraftNotKept(cause) => {
            state.editing.iter_mut().for_each(|editing| editing.unkept = true);
            state.say(Tone::Bad, cause);
        }
        Message::Version(version) => state.version = version,
        Message::Performed(proposal, outcome) => return propose::performed(state, proposal, outcome),
        Message::Checked(rule, verdict) => edit::checked(state, rule, verdict),
        Message::Contexts(names) => {
            let note = |name: &String| if *name == state.place.name { "current" } else { "" };
            let choices = names.iter().map(|name| Choice::new(name, note(name), Pick::Context)).collect();
            state.overlay = Some(Picker::open("Context", choices));
        }
        Message::Theme(theme) => state.settings.theme = *theme,
        Message::Drafts(drafts) => edit::offer_drafts(state, drafts),
        Message::Opened(path, text) => edit::opened(state, path, text),
        Message::NotOpened(path, cause) => edit::ask_again(state, Purpose::Open, &path, cause),
        Message::Saved { draft, save, outcome } => return save::answered(state, &draft, *save, outcome),
        Message::DiskAnswered => {
            state.toast = None;
            return vec![Effect::TakeDiskAnswer];
        }
        Message::Edited(text) => state.editing.iter_mut().for_each(|editing| editing.editor.set_text(text.clone())),
        Message::Said(tone, text) => state.say(tone, text),
    }
    vec![]
}

/// Does what was put off while a burst of messages came in. Call it before asking for questions or drawing.
pub fn settle(state: &mut State) -> Effects {
    let effects = edit::settle(state);
    state.refresh_rows();
    let regions = Regions::of(state);

    let (rows, height) = (state.row_count(), regions.list_rows().max(1));
    let cursor = &mut state.tabs[state.view as usize].cursor;
    cursor.top =
        cursor.top.clamp(cursor.index.saturating_sub(height - 1), cursor.index).min(rows.saturating_sub(height));

    let topic = state.topic();
    let sheet = match topic.as_ref().map(|topic| state.sheet(topic)) {
        Some(Some(sheet)) => sheet,
        // The next one is a moment away, and a blank pane in between would flicker.
        Some(None) if state.pages.is_empty() && state.view != View::Overview || state.visible_editor().is_some() => {
            state.wrapped.sheet.clone()
        }
        Some(None) => Sheet::note("", "Loading…", Tone::Quiet).into(),
        None => Sheet::default().into(),
    };
    let filter = state.pages.last().map_or("", |page| page.filter.text());
    state.wrapped.set(sheet, regions.sheet_width(), filter);
    let last = state.wrapped.lines.len().saturating_sub(regions.sheet_rows());
    match (state.pages.last_mut(), &mut state.editing) {
        (Some(page), _) => page.scroll = page.scroll.min(last),
        (None, Some(editing)) => editing.scroll = editing.scroll.min(last),
        (None, None) => {}
    }
    if let Some(Overlay::Dialog(dialog)) = &state.overlay {
        let last = super::views::dialog_overflow(state, dialog);
        if let Some(Overlay::Dialog(dialog)) = &mut state.overlay {
            dialog.scroll = dialog.scroll.min(last);
        }
    }
    effects
}
