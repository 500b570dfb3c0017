//! Drawing: one file a view or panel. Views only read the state.

mod ascii;
mod editor;
mod footer;
mod header;
mod labels;
mod map;
mod nodes;
mod overlay;
mod overview;
mod panel;
mod pods;
mod rules;
mod table;
mod timeline;

pub use footer::toast;
pub use header::{banners, tab};
pub use overlay::dialog_overflow;
use ratatui::{Frame, layout::Rect};

use super::{Action, State, View, layout::Regions, theme::Ink};
use crate::model::{Cause, Kind, count};

pub fn draw(state: &State, frame: &mut Frame) {
    let (area, regions) = (frame.area(), Regions::of(state));
    // The terminal was resized a moment ago, and the message that says so is on its way.
    if area.as_size() != state.size {
        return;
    }
    frame.buffer_mut().set_style(area, state.settings.theme.style(Ink::Text));
    header::draw(state, frame, &regions);
    match (state.pages.last(), &state.editing) {
        (Some(page), _) => panel::sheet(state, frame, regions.sheet, page.scroll),
        (None, Some(editing)) => editor::draw(state, editing, frame, &regions),
        (None, None) => draw_view(state, frame, &regions),
    }
    footer::draw(state, frame, &regions);
    overlay::draw(state, frame);
    if state.settings.ascii {
        ascii::flatten(frame.buffer_mut());
    }
}

fn draw_view(state: &State, frame: &mut Frame, regions: &Regions) {
    let needed = match state.view {
        View::Overview | View::Nodes | View::Labels | View::Timeline => &[Kind::Nodes][..],
        View::Rules => &[Kind::Nodes, Kind::Rules],
        View::Pods => &[Kind::Nodes, Kind::Pods],
    };
    if let Some((ink, text)) = needed.iter().find_map(|kind| missing(state, *kind)) {
        return panel::notice(state, frame, regions.body, ink, &text);
    }
    let (draw, nothing): (fn(&State, &mut Frame, Rect), _) = match state.view {
        View::Overview => {
            overview::draw(state, frame, regions);
            return panel::sheet(state, frame, regions.sheet, 0);
        }
        View::Nodes if state.nodes.scope.is_some() => (nodes::draw, "None of those nodes is in the cluster.".into()),
        View::Nodes => (nodes::draw, "The cluster has no nodes.".into()),
        View::Rules => (rules::draw, rules::none_yet(state)),
        View::Pods if state.survey.pending.is_some() => {
            (pods::draw, format!("No pod is waiting for a node, of {}.", count(state.cluster.pods.len(), "pod")))
        }
        View::Labels if state.survey.labels.is_some() => {
            let all_read = [Kind::Rules, Kind::Pods].iter().all(|kind| state.cluster.feed(*kind).listed);
            let rest = if all_read {
                "No workload or rule selects on a label."
            } else {
                "Which labels are selected on is unknown."
            };
            (labels::draw, format!("No node has a protected label. {rest}"))
        }
        View::Pods | View::Labels => return,
        View::Timeline if state.cluster.saved_at.is_some() => (timeline::draw, "Saved files have no timeline.".into()),
        View::Timeline => (timeline::draw, "Nothing has changed since the console opened.".into()),
    };
    if state.row_count() > 0 {
        draw(state, frame, regions.list);
        panel::sheet(state, frame, regions.sheet, 0);
    } else if let Some(mistake) = state.nodes.filter.mistake.as_ref().filter(|_| state.view == View::Nodes) {
        panel::notice(state, frame, regions.body, Ink::Warning, &format!("That is not a label selector: {mistake}"));
    } else if state.filter().text().is_empty() {
        panel::notice(state, frame, regions.body, Ink::Text, &nothing);
    } else {
        let text =
            format!("Nothing matches the filter. Press {} to clear it.", state.settings.keymap.cue(Action::Back));
        panel::notice(state, frame, regions.body, Ink::Text, &text);
    }
}

/// Why there is nothing of this kind to show yet, with the next step.
fn missing(state: &State, kind: Kind) -> Option<(Ink, String)> {
    let feed = state.cluster.feed(kind);
    let resource = kind.resource();
    Some(match &feed.outage {
        Some(outage) if outage.cause == Cause::Absent => {
            (Ink::Text, format!("{}{}", outage.message, next_key(state, kind)))
        }
        _ if feed.listed => return None,
        Some(outage) => (Ink::Bad, format!("{}{}", outage.message, next_key(state, kind))),
        None if feed.progress == 0 => (Ink::Quiet, format!("Loading {resource}…")),
        None => (Ink::Quiet, format!("Loading {resource}… {} so far", feed.progress)),
    })
}

/// The key that mends a feed's outage, as the end of a sentence.
fn next_key(state: &State, kind: Kind) -> String {
    let action = match state.cluster.feed(kind).cause() {
        Some(Cause::Unauthenticated) => Action::LogIn,
        Some(Cause::Absent) if kind == Kind::Rules => Action::InstallCrd,
        _ => return String::new(),
    };
    if state.obstacle(action).is_some() {
        String::new()
    } else {
        format!(" (press {})", state.settings.keymap.cue(action))
    }
}
