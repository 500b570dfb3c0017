//! Each rule's progress.

use std::ops::Range;

use ratatui::{Frame, layout::Rect, text::Line};

use super::{
    panel::{bar, joined, without_domain},
    table::{Column, Table, window},
};
use crate::{
    console::{
        Action, State,
        fleet::{SAMPLES, Tally},
        item::{Item, stance},
        theme::Ink,
    },
    model::{Effect, Mode, Rule},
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

pub fn draw(state: &State, frame: &mut Frame, area: Rect) {
    table(state, window(state, area)).draw(state, frame, area);
}

pub fn none_yet(state: &State) -> String {
    format!("There are no rules yet. Press {} to write one.", state.settings.keymap.cue(Action::NewRule))
}

pub fn table(state: &State, rows: Range<usize>) -> Table<8> {
    Table::new(COLUMNS, rows, |index| {
        let Item::Rule(name) = state.items.get(index)? else { return None };
        Some(cells(state, state.cluster.rules.get(name)?, state.fleet.tallies.get(name)?))
    })
}

fn cells(state: &State, rule: &Rule, tally: &Tally) -> [Line<'static>; 8] {
    let (theme, spec) = (&state.settings.theme, &rule.spec);
    let progress = match state.survey.dry_runs.get(&rule.name) {
        _ if tally.selected == 0 => theme.span(Ink::Warning, "selects no node").into(),
        summary if spec.dry_run => theme.span(Ink::Waiting, summary.map_or("", String::as_str)).into(),
        _ => {
            let released = tally.selected - tally.held;
            let text = theme.span(Ink::Text, format!(" {released}/{} released", tally.selected));
            let failing = (tally.failing > 0).then(|| theme.span(Ink::Warning, format!(", {} failing", tally.failing)));
            bar(theme, released - tally.failing, tally.selected, Ink::Bad)
                .into_iter()
                .chain([text])
                .chain(failing)
                .collect()
        }
    };
    let blocker = tally.worst_condition().and_then(|(index, nodes)| {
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
        progress,
        theme
            .span(
                Ink::Waiting,
                if spec.dry_run || state.cluster.saved_at.is_some() { String::new() } else { sparkline(tally) },
            )
            .into(),
        theme.span(Ink::Text, blocker.unwrap_or_default()).into(),
        joined(alerts.into_iter().flatten().map(|alert| theme.span(Ink::Warning, alert)).chain(brakes)),
    ]
}

/// Held nodes over time, scaled to the most in view. Only zero is at the bottom.
fn sparkline(tally: &Tally) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let most = tally.history.iter().copied().max().unwrap_or(0).max(BARS.len() - 1);
    let bars: String = tally.history.iter().map(|held| BARS[(held * (BARS.len() - 1)).div_ceil(most)]).collect();
    format!("{bars:SAMPLES$}")
}
