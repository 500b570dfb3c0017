//! The first screen: what needs a person, the rules, and the fleet.

use ratatui::{Frame, layout::Rect, text::Line};

use super::{
    map, missing, panel, rules,
    table::{Column, Table},
    timeline,
};
use crate::{
    console::{
        State,
        item::Item,
        layout::{Regions, overview_window},
        theme::Ink,
    },
    model::{Kind, Severity, count},
};

const COLUMNS: [Column; 5] = [
    Column::new("", 0, 24),
    Column::new("", 2, 16),
    Column::new("", 3, 11),
    Column::new("", 4, 5),
    Column::new("", 1, 60),
];

pub fn draw(state: &State, frame: &mut Frame, regions: &Regions) {
    let theme = &state.settings.theme;
    let (findings, rules) = state.overview_items();
    let cursor = state.tab().cursor.index;
    let filtered = (!state.filter().text().is_empty()).then(|| (Ink::Quiet, "Nothing matches the filter.".to_owned()));
    let say = |frame: &mut Frame, area: Rect, (ink, text): (Ink, String)| {
        frame.render_widget(panel::clip(theme.span(ink, format!("  {text}")).into(), area.width.into()), area);
    };
    let part = |shown: usize, all: usize| if shown < all { format!("{shown} of {all}") } else { String::new() };

    let shown = overview_window(regions.findings, 0..findings.len(), cursor);
    let area = panel::title(theme, frame, regions.findings, "Needs you", &part(shown.len(), findings.len()));
    if findings.is_empty() {
        say(frame, area, filtered.clone().unwrap_or_else(|| all_clear(state)));
    }
    Table::new(COLUMNS, shown, |index| finding(state, index)).draw_without_heading(state, frame, area);

    let shown = overview_window(regions.rules, findings.len()..findings.len() + rules.len(), cursor);
    let area = panel::title(theme, frame, regions.rules, "Rules", &part(shown.len(), rules.len()));
    if rules.is_empty() {
        say(
            frame,
            area,
            missing(state, Kind::Rules).or(filtered).unwrap_or_else(|| (Ink::Text, rules::none_yet(state))),
        );
    }
    rules::table(state, shown).draw_without_heading(state, frame, area);

    map::draw(state, frame, regions.map);
    timeline::draw_latest(state, frame, regions.latest);
}

/// Missing is not zero: with no findings, say what could not be looked at.
fn all_clear(state: &State) -> (Ink, String) {
    let unread = [Kind::Pods, Kind::DaemonSets, Kind::Rules].into_iter().find(|kind| !state.cluster.feed(*kind).listed);
    match (&state.survey.findings, unread) {
        (None, _) => (Ink::Quiet, "Looking…".into()),
        (_, Some(kind)) => (Ink::Text, format!("Nothing found, but {} were not read.", kind.resource())),
        (_, None) => (Ink::Good, "Nothing needs you.".into()),
    }
}

fn finding(state: &State, index: usize) -> Option<[Line<'static>; 5]> {
    let Item::Finding(id) = state.items.get(index)? else { return None };
    let (finding, theme) = (state.finding(id)?, &state.settings.theme);
    let shape = match finding.severity {
        Severity::Error => "✕",
        Severity::Warning => "▲",
        Severity::Info => "·",
    };
    let nodes = Some(finding.nodes.len()).filter(|nodes| *nodes > 0).map(|nodes| count(nodes, "node"));
    let cells = [
        theme.span(finding.severity, format!("{shape} {}", finding.kind)),
        theme.span(Ink::Strong, finding.rule.as_deref().unwrap_or_default()),
        theme.span(Ink::Text, nodes.unwrap_or_default()),
        theme.span(Ink::Quiet, finding.since.map(|since| since.age(state.now())).unwrap_or_default()),
        theme.span(Ink::Text, &finding.message),
    ];
    Some(cells.map(Line::from))
}
