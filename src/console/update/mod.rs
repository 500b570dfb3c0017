//! How the state answers each message. No I/O: that is asked for as effects.

mod browse;
mod cluster_events;
mod edit;
mod keys;
mod offer;
mod overlay;
mod propose;
mod save;

use chrono::TimeDelta;
use crossterm::event::{Event, KeyEventKind};
use ratatui::layout::Size;

use super::{
    Hosting, State,
    draw::{Regions, dialog_body},
    message::{Effect, Effects, Message},
    sheet::{Scroll, Sheet, Topic},
    state::{
        Body,
        overlay::{Choice, Overlay, Pick, Picker, Purpose},
    },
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
            cluster_events::follow(state, &Touched::default());
        }
        Message::Cluster(cluster, touched) => return cluster_events::cluster(state, *cluster, &touched),
        Message::Rewound(cluster) => cluster_events::rewound(state, *cluster),
        Message::Recorded(history) => state.recorded = Some(history),
        Message::Answer(answer) => return cluster_events::answer(state, answer),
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
            if let Some(editing) = state.screens.editor_mut() {
                editing.unkept = true;
            }
            state.say(Tone::Bad, cause);
        }
        Message::Version(version) => state.version = version,
        Message::Right(right, granted) => _ = state.rights.insert(right, granted),
        Message::Performed(proposal, outcome) => return propose::performed(state, proposal, outcome),
        Message::Checked(rule, verdict) => edit::checked(state, rule, verdict),
        Message::Contexts(names) => {
            let note = |name: &String| if *name == state.info.name { "current" } else { "" };
            let choices = names.iter().map(|name| Choice::new(name, note(name), Pick::Context)).collect();
            state.screens.open(Picker::open("Context", choices));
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
        Message::Edited(text) => {
            if let Some(editing) = state.screens.editor_mut() {
                editing.editor.set_text(text);
            }
        }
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
    let cursor = &mut state.tab.cursor;
    cursor.top =
        cursor.top.clamp(cursor.index.saturating_sub(height - 1), cursor.index).min(rows.saturating_sub(height));

    // The next sheet is a moment away, and a blank pane in between would flicker.
    let keeps_text = match state.screens.body() {
        Body::View => state.view.keeps_pane_while_loading(),
        Body::Editor(_) => true,
        Body::Page(_) => false,
    };
    let sheet = state.topic().map(|topic| state.sheet(&topic));
    let is_loaded = matches!(sheet, Some(Some(_)));
    let sheet = match sheet {
        Some(Some(sheet)) => sheet,
        Some(None) if keeps_text => state.wrapped.sheet.clone(),
        Some(None) => Sheet::note("", "Loading…", Tone::Quiet).into(),
        None => Sheet::default().into(),
    };
    let filter = state.screens.page().map_or("", |page| page.filter.text());
    state.wrapped.set(sheet, regions.sheet_width(), filter);
    let (lines, height) = (&state.wrapped.lines, regions.sheet_rows());
    state.marked_link = None;
    if let Some(page) = state.screens.page_mut() {
        if page.follows {
            page.scroll = Scroll::END;
        }
        page.follows |= !is_loaded && page.is_paused_log();
        // While the sheet is on its way, the place in it is kept.
        if is_loaded || page.follows {
            page.scroll.settle(lines, height);
            page.follows = matches!(page.topic, Topic::Log(..)) && page.scroll.is_at_end(lines, height);
            state.marked_link = page.scroll.link(lines, height).cloned();
        }
    } else if let Some(editing) = state.screens.editor_mut() {
        editing.scroll = editing.scroll.min(lines.len().saturating_sub(height));
    }
    if let Some(Overlay::Dialog(dialog)) = state.screens.overlay() {
        let (lines, height) = dialog_body(state, dialog);
        if let Some(Overlay::Dialog(dialog)) = state.screens.overlay_mut() {
            dialog.scroll.settle(&lines, height);
        }
    }
    effects
}
