//! The fleet at a glance: a cell a node, or a cell for several where they do not fit.

use ratatui::{
    Frame,
    layout::{Margin, Rect},
    text::{Line, Span},
    widgets::Paragraph,
};
use strum::IntoEnumIterator;
use unicode_width::UnicodeWidthStr;

use super::panel::{self, clip, content, look};
use crate::{
    analysis::{self, BootstrapTime},
    console::{
        State,
        fleet::{HealthCounts, NodeHealth},
        question::{Snapshot, Survey},
        theme::Ink,
    },
    model::{age, count},
};

/// How long bootstrap takes, for the note under the map.
pub struct Bootstrap(Option<BootstrapTime>);

impl Survey for Bootstrap {
    fn compute(snapshot: &Snapshot) -> Self {
        Self(analysis::bootstrap_time(&snapshot.cluster, snapshot.now))
    }
}

pub fn draw(state: &State, frame: &mut Frame, panel: Rect) {
    let (theme, fleet) = (&state.settings.theme, &state.fleet);
    let area = content(panel).inner(Margin::new(1, 0));
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let mut groups: Vec<_> =
        fleet.groups.iter().map(|(name, counts)| (name.as_deref().unwrap_or("(none)").to_owned(), *counts)).collect();
    let mut notes = notes(state, width);
    notes.truncate(height.saturating_sub(groups.len()).max(height / 4));
    let rows = height - notes.len();
    fold_extra_groups(&mut groups, rows);

    let name_width = groups.iter().map(|(name, _)| name.width()).max().unwrap_or(0).min(width / 3);
    let count_width = fleet.rows.len().to_string().len();
    let room = width.saturating_sub(name_width + count_width + 2).max(1);
    let needs = |per_cell: usize, per_row: usize| -> usize {
        groups.iter().map(|(_, counts)| cells(counts, per_cell).count().div_ceil(per_row.max(1))).sum()
    };
    let spaced = fleet.rows.len() <= rows * room && needs(1, room / 2) <= rows;
    let per_row = if spaced { room / 2 } else { room }.max(1);
    let least = fleet.rows.len().div_ceil((rows * per_row).max(1)).max(1);
    let scales = std::iter::successors(Some(least), |scale| Some(scale + 1 + scale / 10));
    let per_cell = scales.take_while(|scale| *scale <= fleet.rows.len()).find(|scale| needs(*scale, per_row) <= rows);
    let per_cell = per_cell.unwrap_or(fleet.rows.len().max(1));

    let mut lines = Vec::new();
    for (name, counts) in &groups {
        let cells: Vec<_> = cells(counts, per_cell).collect();
        for (i, row) in cells.chunks(per_row).enumerate() {
            let (name, nodes) = if i == 0 { (name.as_str(), counts.total().to_string()) } else { Default::default() };
            let mut line = clip(theme.span(Ink::Text, name).into(), name_width);
            line.push_span(Span::raw(" ".repeat(name_width.saturating_sub(line.width()))));
            line.push_span(theme.span(Ink::Quiet, format!(" {nodes:>count_width$} ")));
            line.extend(row.chunk_by(|a, b| a == b).map(|run| {
                let (shape, ink) = look(run[0]);
                theme.span(ink, format!("{shape}{}", if spaced { " " } else { "" }).repeat(run.len()))
            }));
            lines.push(line);
        }
    }
    lines.truncate(rows);
    lines.extend((lines.len() < rows).then(Line::default).into_iter().chain(notes));
    let scale = if per_cell > 1 { format!("a cell is up to {per_cell} nodes") } else { String::new() };
    let label = fleet.group_by.as_deref().map_or("pool", panel::without_domain);
    panel::title(theme, frame, panel, &format!("Fleet by {label}"), &scale);
    frame.render_widget(Paragraph::new(lines), area);
}

/// Worst first. A state with any node at all gets a cell.
fn cells(counts: &HealthCounts, per_cell: usize) -> impl Iterator<Item = NodeHealth> {
    NodeHealth::iter().flat_map(move |health| std::iter::repeat_n(health, counts.of(health).div_ceil(per_cell)))
}

/// Where there are more groups than rows, the sickest keep their own.
fn fold_extra_groups(groups: &mut Vec<(String, HealthCounts)>, rows: usize) {
    if groups.len() > rows {
        groups.sort_by_key(|(_, counts)| std::cmp::Reverse(counts.total() - counts.of(NodeHealth::Open)));
        let extra = groups.split_off(rows.saturating_sub(1));
        let mut sum = HealthCounts::default();
        for health in NodeHealth::iter() {
            *sum.of_mut(health) = extra.iter().map(|(_, counts)| counts.of(health)).sum();
        }
        groups.push((format!("{} more", extra.len()), sum));
    }
}

/// The legend, and how long bootstrap takes.
fn notes(state: &State, width: usize) -> Vec<Line<'static>> {
    let theme = &state.settings.theme;
    let mut lines = vec![Line::default()];
    for health in NodeHealth::iter().filter(|health| state.fleet.counts.of(*health) > 0) {
        let (shape, ink) = look(health);
        let text = format!(" {} {}  ", state.fleet.counts.of(health), health.word());
        if lines.last().is_some_and(|line| line.width() + text.len() > width + 1) {
            lines.push(Line::default());
        }
        if let Some(line) = lines.last_mut() {
            line.extend([theme.span(ink, shape), theme.span(Ink::Quiet, &text)]);
        }
    }
    if let Some(Bootstrap(Some(time))) = state.kept.get() {
        let (gate, took) = &time.slowest_gate;
        let typical = format!("bootstrap takes ~{} (median of {})", age(time.typical), count(time.nodes, "node"));
        let slowest = format!("slowest gate: {gate}, ~{}", age(*took));
        lines.extend([typical, slowest].map(|text| clip(theme.span(Ink::Quiet, text).into(), width)));
    }
    lines
}
