//! Changes, decisions and writes, newest first.

use std::{collections::VecDeque, sync::Arc};

use ratatui::{Frame, layout::Rect, text::Line};

use crate::{
    console::{
        Action, State, Theme, View,
        action::ViewName,
        filter::Filter,
        item::{Item, subject_name},
        message::Effects,
        sheet::{Sheet, Topic},
        state::{Areas, object_hints},
        theme::Ink,
        widgets::{
            panel,
            table::{Column, Table, window},
        },
    },
    model::{self, Entry, Subject, What, age, stamp},
    report::Remark,
};

const SUBJECT: Column = Column::hosts("OF", 28);
const WHAT: Column = Column::new("WHAT", 1, 36);
const COLUMNS: [Column; 4] = [Column::new("TIME (UTC)", 2, 12), SUBJECT, Column::new("KIND", 3, 9), WHAT];
const NOTHING_YET: &str = "Nothing has changed since the console opened.";

/// The entries that pass the filter. Each is looked at once, when it arrives or the filter changes.
#[derive(Default)]
struct Listed {
    filter: String,
    /// Newest first.
    entries: VecDeque<Arc<Entry>>,
    /// The id of the last entry that was looked at.
    seen: u64,
}

impl Listed {
    fn catch_up(&mut self, timeline: &model::Timeline, filter: &str) {
        if self.filter != filter {
            *self = Self { filter: filter.into(), ..Self::default() };
        }
        let filter = Filter::words(filter);
        let arrived: Vec<_> = timeline.iter().rev().take_while(|entry| entry.id > self.seen).collect();
        for entry in arrived.into_iter().rev() {
            let Entry { id, subject, what, .. } = entry.as_ref();
            self.seen = *id;
            if filter.admits(|text| *text = format!("{} {} {what}", subject_name(subject), what.category())) {
                self.entries.push_front(entry.clone());
            }
        }
        let oldest = timeline.iter().next().map_or(0, |entry| entry.id);
        self.entries.truncate(self.entries.partition_point(|entry| entry.id >= oldest));
    }
}

pub struct Timeline;

impl View for Timeline {
    fn name(&self) -> &'static ViewName {
        &ViewName { name: "timeline", title: "Timeline", description: "changes, decisions and writes" }
    }

    fn refresh(&self, state: &mut State) {
        if let Some(timeline) = &state.cluster.timeline {
            state.kept.change(|listed: &mut Listed| listed.catch_up(timeline, state.tab.filter.text()));
        }
    }

    fn row_count(&self, state: &State) -> usize {
        state.kept.get::<Listed>().map_or(0, |listed| listed.entries.len())
    }

    fn item_at(&self, state: &State, index: usize) -> Option<Item> {
        entry_at(state, index).cloned().map(Item::Entry)
    }

    fn position(&self, state: &State, item: &Item) -> Option<usize> {
        match item {
            // On the first row, the cursor stays with whatever is newest.
            Item::Entry(entry) if state.tab.cursor.index > 0 => {
                state.kept.get::<Listed>()?.entries.binary_search_by(|other| entry.id.cmp(&other.id)).ok()
            }
            _ => None,
        }
    }

    fn explain(&self, _: &State, item: &Item) -> Option<Sheet> {
        let Item::Entry(entry) = item else { return None };
        let (name, text) = (subject_name(&entry.subject), entry.what.to_string());
        let remarks = vec![Remark::plain("at", stamp(entry.at)), Remark::plain(entry.what.category(), &text)];
        let title = if name.is_empty() { "Cluster" } else { name };
        Some(Sheet::new(title, remarks).copying("the entry", format!("{} {name} {text}", stamp(entry.at))))
    }

    fn object_of(&self, _: &State, item: &Item) -> Option<Item> {
        let Item::Entry(entry) = item else { return None };
        match &entry.subject {
            Subject::Node(name) => Some(Item::Node(name.clone())),
            Subject::Rule(name) => Some(Item::Rule(name.clone())),
            Subject::Cluster => None,
        }
    }

    /// An entry opens to its node or rule.
    fn act(&self, state: &mut State, action: Action) -> Option<Effects> {
        if action != Action::Open || !state.screens.shows_view() {
            return None;
        }
        state.open_page(Topic::Detail(state.selected_object()?));
        Some(vec![])
    }

    fn hints(&self, state: &State) -> Vec<Action> {
        match state.selected() {
            Some(Item::Entry(_)) => vec![Action::Copy],
            other => object_hints(other),
        }
    }

    fn lay_out(&self, state: &State, body: Rect) -> Areas {
        Areas::split(state, body, body.height - body.height / 5)
    }

    fn draw(&self, state: &State, frame: &mut Frame, areas: Areas) {
        if state.row_count() > 0 {
            let row = |index| Some(cells(&state.settings.theme, entry_at(state, index)?));
            Table::new(COLUMNS, window(state, areas.list), row).draw(state, frame, areas.list);
        } else {
            let text = if state.cluster.saved_at.is_some() { "Saved files have no timeline." } else { NOTHING_YET };
            panel::no_rows(state, frame, areas.body, text);
        }
    }
}

fn entry_at(state: &State, index: usize) -> Option<&Arc<Entry>> {
    state.kept.get::<Listed>()?.entries.get(index)
}

/// For the Overview: what happened, without how it came about.
pub fn draw_latest(state: &State, frame: &mut Frame, area: Rect) {
    let theme = &state.settings.theme;
    let area = panel::title(theme, frame, area, "Latest", "");
    let entries = state.cluster.timeline.iter().flat_map(|timeline| timeline.iter().rev());
    let entries = entries.filter(|entry| !matches!(entry.what, What::Decision(_) | What::Write(_) | What::Finding(_)));
    let rows = entries.take(area.height.into()).map(|entry| {
        let [_, subject, _, what] = cells(theme, entry);
        (None, vec![theme.span(Ink::Quiet, age(state.now() - entry.at)).into(), subject, what])
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        frame.render_widget(theme.span(Ink::Quiet, format!("  {NOTHING_YET}")), area);
    }
    let columns = vec![Column::new("", 2, 5), SUBJECT, WHAT];
    Table { columns, rows }.draw_without_heading(state, frame, area);
}

fn cells(theme: &Theme, entry: &Entry) -> [Line<'static>; 4] {
    let ink = match entry.what {
        What::Failure(_) | What::Finding(_) => Ink::Bad,
        What::Taint { added: true, .. } => Ink::Warning,
        What::Taint { added: false, .. } => Ink::Good,
        What::Decision(_) | What::Write(_) => Ink::Waiting,
        What::Rule(_) | What::Notice(_) => Ink::Code,
        _ => Ink::Text,
    };
    let cells = [
        theme.span(Ink::Quiet, entry.at.format("%H:%M:%S%.3f").to_string()),
        theme.span(Ink::Strong, subject_name(&entry.subject)),
        theme.span(ink, entry.what.category()),
        theme.span(if matches!(entry.what, What::Taint { .. }) { ink } else { Ink::Text }, entry.what.to_string()),
    ];
    cells.map(Line::from)
}
