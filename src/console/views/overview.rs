//! The first screen: what needs a person, the rules, and the fleet.

use std::ops::Range;

use ratatui::{
    Frame,
    layout::{
        Constraint::{Fill, Length},
        Layout, Rect,
    },
    text::Line,
};

use super::{gates, rules, timeline};
use crate::{
    analysis::knows_the_rules,
    console::{
        Action, Question, State, View,
        action::ViewName,
        filter::Filter,
        item::Item,
        sheet::{self, Sheet},
        state::{Areas, object_hints},
        theme::Ink,
        widgets::{
            map,
            outage::missing,
            panel::{self, WIDE, content, height_of},
            table::{Column, Table},
        },
    },
    model::{Kind, Severity, Str, count},
    report::Tone,
};

/// Enough for nearly any finding with its fix.
const WHY_ROWS: u16 = 13;

const COLUMNS: [Column; 5] = [
    Column::new("", 0, 24),
    Column::new("", 2, 16),
    Column::new("", 3, 11),
    Column::new("", 4, 5),
    Column::new("", 1, 60),
];

pub struct Overview;

impl View for Overview {
    fn name(&self) -> &'static ViewName {
        &ViewName { name: "overview", title: "Overview", description: "what needs you, the rules and the fleet map" }
    }

    fn questions(&self) -> Vec<Question> {
        vec![
            Question::survey::<rules::DryRuns>(),
            Question::survey::<gates::Gates>(),
            Question::survey::<map::Bootstrap>(),
        ]
    }

    fn refresh(&self, state: &mut State) {
        let filter = Filter::words(state.tab.filter.text());
        let findings = state.findings.iter().flatten().filter(|(id, finding)| {
            let names = id.rule.iter().chain(&finding.nodes).map(Str::as_str);
            filter.admits_parts([finding.kind().name(), &finding.message].into_iter().chain(names))
        });
        let findings = findings.map(|(id, _)| Item::Finding(id.clone()));
        state.tab.items = findings.chain(rules::items(state, &filter)).collect();
    }

    fn explain(&self, state: &State, item: &Item) -> Option<Sheet> {
        let Item::Finding(id) = item else { return gates::explain(state, item) };
        Some(match state.finding(id) {
            Some(finding) => sheet::finding(finding, state.now()),
            None => Sheet::note("Resolved", "This finding no longer holds.", Tone::Good),
        })
    }

    fn object_of(&self, state: &State, item: &Item) -> Option<Item> {
        let Item::Finding(id) = item else { return None };
        id.rule.clone().map(Item::Rule).or_else(|| {
            let finding = state.finding(id)?;
            let waiting = || Some(Item::Pod(finding.waiting.first()?.pods.first()?.clone()));
            finding.nodes.first().cloned().map(Item::Node).or_else(waiting)
        })
    }

    fn nodes_of<'a>(&self, state: &'a State, item: &Item) -> Option<&'a [Str]> {
        let Item::Finding(id) = item else { return Some(&gates::of(state, item)?.held) };
        Some(&state.finding(id)?.nodes)
    }

    fn hints(&self, state: &State) -> Vec<Action> {
        use Action::{
            BlastRadius, Copy, Describe, Edit, Exempt, Fix, Logs, NewRule, RemoveLabel, RemoveTaint, ShowNodes, Vouch,
        };
        let mut hints = match state.selected() {
            Some(Item::Finding(_)) => {
                vec![
                    Fix,
                    Logs,
                    Copy,
                    ShowNodes,
                    Vouch,
                    RemoveLabel,
                    RemoveTaint,
                    Describe,
                    BlastRadius,
                    Exempt,
                    Edit,
                    NewRule,
                ]
            }
            Some(Item::Other(_)) => vec![ShowNodes, Logs, Copy],
            other => object_hints(other),
        };
        if state.screens.shows_view() {
            hints.extend([Action::Lose, Action::GroupMap]);
        }
        hints
    }

    fn lay_out(&self, state: &State, body: Rect) -> Areas {
        let panels = Panels::of(state, body);
        Areas { body, list: panels.findings.area, sheet: panels.sheet }
    }

    fn panels(&self, state: &State, areas: Areas) -> Vec<(Rect, Range<usize>)> {
        let Panels { findings, rules, .. } = Panels::of(state, areas.body);
        vec![(findings.area, findings.shown), (rules.area, rules.shown)]
    }

    /// A finding's text would pass for that of the rule below it.
    fn keeps_pane_while_loading(&self) -> bool {
        false
    }

    fn badge(&self, state: &State) -> Option<(Ink, usize)> {
        let severities = state.findings.as_ref()?.values().map(|finding| finding.severity);
        let severities = severities.filter(|severity| *severity > Severity::Info);
        Some((severities.clone().max()?.into(), severities.count()))
    }

    fn draw(&self, state: &State, frame: &mut Frame, areas: Areas) {
        let Panels { findings, rules, map, latest, .. } = Panels::of(state, areas.body);
        let filtered =
            (!state.filter().text().is_empty()).then(|| (Ink::Quiet, "Nothing matches the filter.".to_owned()));

        let area = findings.draw_title(state, frame, "Needs you", filtered.clone().unwrap_or_else(|| all_clear(state)));
        Table::new(COLUMNS, findings.shown, |index| finding(state, index)).draw_without_heading(state, frame, area);

        let title = match (state.cluster.rules.is_empty(), gates::all(state).next()) {
            (_, None) => "Rules",
            (true, Some(_)) => "Gates",
            (false, Some(_)) => "Rules and other gates",
        };
        let no_rules = missing(state, Kind::Rules).or(filtered).unwrap_or_else(|| (Ink::Text, rules::none_yet(state)));
        let area = rules.draw_title(state, frame, title, no_rules);
        rules::table(state, rules.shown).draw_without_heading(state, frame, area);

        map::draw(state, frame, map);
        timeline::draw_latest(state, frame, latest);
    }
}

/// One that is not shown is empty.
struct Panels {
    findings: Section,
    rules: Section,
    map: Rect,
    /// The newest entries of the timeline.
    latest: Rect,
    sheet: Rect,
}

impl Panels {
    fn of(state: &State, body: Rect) -> Self {
        let items = &state.tab.items;
        let first_rule = items.partition_point(|item| matches!(item, Item::Finding(_)));
        let findings = height_of(first_rule + 1).clamp(2, (body.height * 3 / 10).max(2));
        let rules = height_of(items.len() - first_rule + 1).clamp(2, (body.height / 4).max(2));
        let [findings, rules, rest] = Layout::vertical([Length(findings), Length(rules), Fill(1)]).areas(body);
        let [mut map, mut latest, mut sheet] = [rest, Rect::ZERO, Rect::ZERO];
        if state.has_pane() && rest.width >= WIDE {
            [sheet, map] = Layout::horizontal([Fill(3), Fill(2)]).spacing(1).areas(rest);
            if sheet.height >= WHY_ROWS + 5 && state.cluster.timeline.is_some() {
                [sheet, latest] = Layout::vertical([Length(WHY_ROWS), Fill(1)]).areas(sheet);
            }
        } else if state.has_pane() {
            let height = height_of(state.fleet.groups.len() + 2).min(rest.height * 2 / 5);
            [map, sheet] = Layout::vertical([Length(height), Fill(1)]).areas(rest);
        }
        let findings = Section::new(findings, 0..first_rule, state.tab.cursor.index);
        let rules = Section::new(rules, first_rule..items.len(), state.tab.cursor.index);
        Self { findings, rules, map, latest, sheet }
    }
}

/// The findings or the rules, scrolled so that the cursor is in view.
struct Section {
    area: Rect,
    shown: Range<usize>,
    total: usize,
}

impl Section {
    fn new(area: Rect, rows: Range<usize>, cursor: usize) -> Self {
        let height = usize::from(content(area).height);
        let top = if rows.contains(&cursor) { (cursor + 1).saturating_sub(height).max(rows.start) } else { rows.start };
        Self { area, shown: top..rows.end.min(top + height), total: rows.len() }
    }

    /// With `text` under it if there are no rows. Returns the area for the rows.
    fn draw_title(&self, state: &State, frame: &mut Frame, title: &str, (ink, text): (Ink, String)) -> Rect {
        let (theme, shown) = (&state.settings.theme, self.shown.len());
        let note = if shown < self.total { format!("{shown} of {}", self.total) } else { String::new() };
        let area = panel::title(theme, frame, self.area, title, &note);
        if self.total == 0 {
            frame.render_widget(panel::clip(theme.span(ink, format!("  {text}")).into(), area.width.into()), area);
        }
        area
    }
}

/// Missing is not zero: with no findings, say what could not be looked at.
fn all_clear(state: &State) -> (Ink, String) {
    let is_unread = |kind: &Kind| match kind {
        Kind::Rules => !knows_the_rules(&state.cluster),
        _ => !state.cluster.feed(*kind).listed,
    };
    let unread = [Kind::Pods, Kind::DaemonSets, Kind::Rules].into_iter().find(is_unread);
    match (&state.findings, unread) {
        (None, _) => (Ink::Quiet, "Looking…".into()),
        (_, Some(kind)) => (Ink::Text, format!("Nothing found, but {} were not read.", kind.resource())),
        (_, None) => (Ink::Good, "Nothing needs you.".into()),
    }
}

fn finding(state: &State, index: usize) -> Option<[Line<'static>; 5]> {
    let Item::Finding(id) = state.tab.items.get(index)? else { return None };
    let (finding, theme) = (state.finding(id)?, &state.settings.theme);
    let shape = Tone::from(finding.severity).shape();
    let nodes = Some(finding.nodes.len()).filter(|nodes| *nodes > 0).map(|nodes| count(nodes, "node"));
    let cells = [
        theme.span(finding.severity, format!("{shape} {}", finding.kind())),
        theme.span(Ink::Strong, finding.rule.as_deref().unwrap_or_default()),
        theme.span(Ink::Text, nodes.unwrap_or_default()),
        theme.span(Ink::Quiet, finding.since.map(|since| since.age(state.now())).unwrap_or_default()),
        theme.span(Ink::Text, &finding.message),
    ];
    Some(cells.map(Line::from))
}
