//! Incidents, and under them changes, decisions and writes, newest first.

use std::{collections::VecDeque, sync::Arc};

use ratatui::{Frame, layout::Rect, text::Line};

use super::incidents::{self, Summary, SummaryRow};
use crate::{
    console::{
        Action, Question, State, Theme, View,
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
    model::{self, Entry, Str, Subject, What, age, stamp},
    report::{Remark, Tone, coverage_line},
};

const SUBJECT: Column = Column::hosts("OF", 28);
const WHAT: Column = Column::new("WHAT", 1, 36);
const COLUMNS: [Column; 4] = [Column::new("TIME (UTC)", 2, 12), SUBJECT, Column::new("KIND", 3, 9), WHAT];
const NOTHING_YET: &str = "No change is known.";

/// The entries that pass the filter. Each is looked at once, when it arrives or the filter changes.
#[derive(Default)]
struct Listed {
    filter: String,
    /// Newest first.
    entries: VecDeque<Arc<Entry>>,
    /// The last entry that was looked at.
    seen: Option<Arc<Entry>>,
    /// The rows above them.
    summary: Vec<SummaryRow>,
}

impl Listed {
    fn catch_up(&mut self, timeline: &model::Timeline, filter: &str) {
        // Another moment of a recording has other entries under the same ids.
        let is_continued = |seen: &Arc<Entry>| {
            timeline.iter().rev().take_while(|own| own.id >= seen.id).any(|own| Arc::ptr_eq(own, seen))
        };
        if self.filter != filter || !self.seen.as_ref().is_none_or(is_continued) {
            *self = Self { filter: filter.into(), ..Self::default() };
        }
        let (filter, seen) = (Filter::words(filter), self.seen.as_ref().map_or(0, |entry| entry.id));
        let arrived: Vec<_> = timeline.iter().rev().take_while(|entry| entry.id > seen).collect();
        for entry in arrived.into_iter().rev() {
            self.seen = Some(entry.clone());
            if filter
                .admits(|text| *text = format!("{} {} {entry}", subject_name(&entry.subject), entry.what.category()))
            {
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
        &ViewName { name: "timeline", title: "Timeline", description: "incidents, changes, decisions and writes" }
    }

    fn questions(&self) -> Vec<Question> {
        vec![Question::survey::<Summary>()]
    }

    fn refresh(&self, state: &mut State) {
        let (mut summary, filter) = (incidents::rows(state), Filter::words(state.tab.filter.text()));
        summary.retain(|row| filter.admits_parts([&*row.name, row.kind, &row.text]));
        if let Some(timeline) = &state.cluster.timeline {
            state.kept.change(|listed: &mut Listed| {
                listed.catch_up(timeline, state.tab.filter.text());
                listed.summary = summary;
            });
        }
    }

    fn row_count(&self, state: &State) -> usize {
        state.kept.get::<Listed>().map_or(0, |listed| listed.summary.len() + listed.entries.len())
    }

    fn item_at(&self, state: &State, index: usize) -> Option<Item> {
        let summary = summary(state).get(index).map(|row| Item::Other(row.key.clone()));
        summary.or_else(|| entry_at(state, index).cloned().map(Item::Entry))
    }

    fn position(&self, state: &State, item: &Item) -> Option<usize> {
        match item {
            // On the first row, the cursor stays with whatever is newest.
            _ if state.tab.cursor.index == 0 => None,
            Item::Entry(entry) => {
                let index = state.kept.get::<Listed>()?.entries.binary_search_by(|other| entry.id.cmp(&other.id));
                Some(summary(state).len() + index.ok()?)
            }
            Item::Other(key) => summary(state).iter().position(|row| row.key == *key),
            _ => None,
        }
    }

    fn nodes_of<'a>(&self, state: &'a State, item: &Item) -> Option<&'a [Str]> {
        Some(&summary_row(state, item)?.incident()?.nodes)
    }

    fn explain(&self, state: &State, item: &Item) -> Option<Sheet> {
        let Item::Entry(entry) = item else { return Some(summary_row(state, item)?.sheet(state.now())) };
        let (name, text) = (subject_name(&entry.subject), entry.to_string());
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
            Some(Item::Entry(_)) => vec![Action::Earlier, Action::GoToTime, Action::Copy],
            Some(Item::Other(_)) => vec![Action::EarlierIncident, Action::ShowNodes, Action::Copy],
            other => object_hints(other),
        }
    }

    fn lay_out(&self, state: &State, body: Rect) -> Areas {
        let below = Rect { y: body.y + body.height.min(1), height: body.height.saturating_sub(1), ..body };
        let pane = below.height / if matches!(state.selected(), Some(Item::Other(_))) { 2 } else { 5 };
        Areas { body, ..Areas::split(state, below, below.height - pane) }
    }

    fn draw(&self, state: &State, frame: &mut Frame, areas: Areas) {
        let theme = &state.settings.theme;
        if state.row_count() > 0 {
            let row = |index| match summary(state).get(index) {
                Some(row) => Some(summary_cells(theme, row)),
                None => Some(cells(theme, entry_at(state, index)?)),
            };
            Table::new(COLUMNS, window(state, areas.list), row).draw(state, frame, areas.list);
        } else {
            panel::no_rows(state, frame, areas.body, NOTHING_YET);
        }
        let coverage = state.cluster.timeline.as_ref().map(model::Timeline::coverage).unwrap_or_default();
        let (text, tone) = coverage_line(&coverage, state.now());
        let line = panel::clip(theme.span(tone, format!(" {text}")).into(), areas.body.width.into());
        frame.render_widget(line, Rect { height: areas.body.height.min(1), ..areas.body });
    }
}

fn summary(state: &State) -> &[SummaryRow] {
    state.kept.get::<Listed>().map_or(&[], |listed| &listed.summary)
}

fn summary_row<'a>(state: &'a State, item: &Item) -> Option<&'a SummaryRow> {
    summary(state).iter().find(|row| matches!(item, Item::Other(key) if *key == row.key))
}

fn entry_at(state: &State, index: usize) -> Option<&Arc<Entry>> {
    state.kept.get::<Listed>()?.entries.get(index.checked_sub(summary(state).len())?)
}

fn summary_cells(theme: &Theme, row: &SummaryRow) -> [Line<'static>; 4] {
    let at = row.at.map(|at| at.format("%m-%d %H:%M").to_string()).unwrap_or_default();
    let text = theme.span(if row.tone == Tone::Plain { Ink::Text } else { Ink::Strong }, &*row.text);
    [theme.span(Ink::Quiet, at), theme.span(Ink::Strong, &*row.name), theme.span(row.tone, row.kind), text]
        .map(Line::from)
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
        What::Failure(_) | What::Finding(_) | What::Evicted { .. } | What::Breached(_) => Ink::Bad,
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
        theme.span(if matches!(entry.what, What::Taint { .. }) { ink } else { Ink::Text }, entry.to_string()),
    ];
    cells.map(Line::from)
}
