//! The progress of each rule, and of each other tool's gate that holds a node.

use std::ops::Range;

use foldhash::HashMap;
use ratatui::{Frame, text::Line};

use super::gates::{self, Gates};
use crate::{
    analysis::{self, Scenario},
    console::{
        Action, Question, State, View,
        action::ViewName,
        filter::Filter,
        fleet::{RuleProgress, SAMPLES},
        item::{Item, stance},
        question::{Snapshot, Survey},
        sheet::Sheet,
        state::Areas,
        theme::Ink,
        widgets::{
            outage::missing,
            panel::{self, bar, joined, without_domain},
            table::{Column, Table, window},
        },
    },
    model::{Effect, Kind, Mode, Rule, Str},
};

const COLUMNS: [Column; 8] = [
    Column::names("NAME", 24),
    Column::new("STATE", 1, 9),
    Column::new("MODE", 6, 10),
    Column::new("EFFECT", 4, 16),
    Column::new("PROGRESS", 2, 32),
    Column::new("HELD", 5, SAMPLES),
    Column::new("BLOCKED MOST BY", 3, 18),
    Column::new("BRAKES", 7, 12),
];

/// What each dry run would do, in a few words.
pub struct DryRuns(HashMap<Str, String>);

impl Survey for DryRuns {
    fn compute(Snapshot { cluster, now, .. }: &Snapshot) -> Self {
        let dry_runs = cluster.rules.values().filter(|rule| rule.spec.dry_run);
        let summary = |rule| analysis::blast_radius(cluster, rule, Scenario::Now, *now).summary();
        Self(dry_runs.map(|rule| (rule.name.clone(), summary(rule))).collect())
    }
}

pub struct Rules;

impl View for Rules {
    fn name(&self) -> &'static ViewName {
        &ViewName { name: "rules", title: "Rules", description: "every rule, with its progress" }
    }

    fn questions(&self) -> Vec<Question> {
        vec![Question::survey::<DryRuns>(), Question::survey::<Gates>()]
    }

    fn explain(&self, state: &State, item: &Item) -> Option<Sheet> {
        gates::explain(state, item)
    }

    fn nodes_of<'a>(&self, state: &'a State, item: &Item) -> Option<&'a [Str]> {
        Some(&gates::of(state, item)?.held)
    }

    fn refresh(&self, state: &mut State) {
        state.tab.items = items(state, &Filter::words(state.tab.filter.text())).collect();
    }

    fn draw(&self, state: &State, frame: &mut Frame, areas: Areas) {
        if state.row_count() > 0 {
            table(state, window(state, areas.list)).draw(state, frame, areas.list);
        } else if let Some((ink, text)) = missing(state, Kind::Rules) {
            panel::notice(state, frame, areas.body, ink, &text);
        } else {
            panel::no_rows(state, frame, areas.body, &none_yet(state));
        }
    }
}

pub fn items(state: &State, filter: &Filter) -> impl Iterator<Item = Item> {
    let rules = state.cluster.rules.values().filter(|rule| {
        let conditions = rule.spec.conditions.iter().map(|need| need.kind.as_str());
        filter.admits_parts([&rule.name, stance(rule), &rule.spec.taint.key].into_iter().chain(conditions))
    });
    rules.map(|rule| Item::Rule(rule.name.clone())).chain(gates::items(state, filter))
}

pub fn none_yet(state: &State) -> String {
    format!("There are no rules yet. Press {} to write one.", state.settings.keymap.cue(Action::NewRule))
}

pub fn table(state: &State, rows: Range<usize>) -> Table {
    Table::new(COLUMNS, rows, |index| match state.tab.items.get(index)? {
        Item::Rule(name) => Some(cells(state, state.cluster.rules.get(name)?, state.fleet.progress.get(name)?)),
        other => Some(gates::cells(state, gates::of(state, other)?)),
    })
}

fn cells(state: &State, rule: &Rule, progress: &RuleProgress) -> [Line<'static>; 8] {
    let (theme, spec) = (&state.settings.theme, &rule.spec);
    let release = match state.kept.get().and_then(|DryRuns(summaries)| summaries.get(&rule.name)) {
        _ if progress.selected == 0 => theme.span(Ink::Warning, "selects no node").into(),
        summary if spec.dry_run => theme.span(Ink::Waiting, summary.map_or("", String::as_str)).into(),
        _ => {
            let released = progress.selected - progress.held;
            let text = theme.span(Ink::Text, format!(" {released}/{} released", progress.selected));
            let failing =
                (progress.failing > 0).then(|| theme.span(Ink::Warning, format!(", {} failing", progress.failing)));
            bar(theme, released - progress.failing, progress.selected, Ink::Bad)
                .into_iter()
                .chain([text])
                .chain(failing)
                .collect()
        }
    };
    let blocker = progress.worst_condition().and_then(|(index, nodes)| {
        Some(format!("{} unmet on {nodes}", without_domain(&spec.conditions.get(index)?.kind)))
    });
    let brakes = rule.annotations.iter().filter_map(|(key, value)| {
        let name = key.strip_prefix("nodegate/").filter(|name| name.ends_with("-after") || *name == "max-held")?;
        Some(theme.span(Ink::Quiet, format!("{name} {value}")))
    });
    let exempt = rule.brakes.exempt.values().filter(|until| state.now() < **until).count();
    let alerts = [
        (!rule.brakes.malformed.is_empty()).then(|| "malformed".to_owned()),
        (exempt > 0).then(|| format!("{exempt} exempt")),
    ];
    [
        theme.span(Ink::Strong, &rule.name).into(),
        theme.span(if rule.is_enforcing() { Ink::Good } else { Ink::Waiting }, stance(rule)).into(),
        theme
            .span(Ink::Quiet, if spec.enforcement_mode == Mode::Continuous { "continuous" } else { "bootstrap" })
            .into(),
        theme
            .span(
                if spec.taint.effect == Effect::NoExecute { Ink::Warning } else { Ink::Quiet },
                spec.taint.effect.as_str(),
            )
            .into(),
        release,
        theme
            .span(
                Ink::Waiting,
                if spec.dry_run || state.cluster.saved_at.is_some() { String::new() } else { sparkline(progress) },
            )
            .into(),
        theme.span(Ink::Text, blocker.unwrap_or_default()).into(),
        joined(alerts.into_iter().flatten().map(|alert| theme.span(Ink::Warning, alert)).chain(brakes)),
    ]
}

/// Held nodes over time, scaled to the most in view. Only zero is at the bottom.
fn sparkline(progress: &RuleProgress) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = progress.history.iter().copied().max().unwrap_or(0).max(BARS.len() - 1);
    let bars: String = progress.history.iter().map(|held| BARS[(held * (BARS.len() - 1)).div_ceil(most)]).collect();
    format!("{bars:SAMPLES$}")
}
