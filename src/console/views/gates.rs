//! Other tools' gates, as rows beside the rules.

use indexmap::IndexMap;
use ratatui::text::Line;

use crate::{
    analysis::gates::{GateProgress, gate_progress},
    console::{
        State,
        filter::Filter,
        item::Item,
        question::{Snapshot, Survey},
        sheet::Sheet,
        theme::Ink,
        widgets::panel::bar,
    },
    model::Str,
    report::{diagnosis_sentence, gate_remarks},
};

/// By the key of the taint.
pub struct Gates(IndexMap<Str, GateProgress>);

impl Survey for Gates {
    fn compute(snapshot: &Snapshot) -> Self {
        Self(gate_progress(&snapshot.cluster, snapshot.now).into_iter().map(|gate| (gate.key.clone(), gate)).collect())
    }
}

pub fn all(state: &State) -> impl Iterator<Item = &GateProgress> {
    state.kept.get().into_iter().flat_map(|Gates(gates)| gates.values())
}

pub fn items(state: &State, filter: &Filter) -> impl Iterator<Item = Item> {
    all(state).filter(|gate| filter.admits_parts([&*gate.name, &gate.key])).map(|gate| Item::Other(gate.key.clone()))
}

pub fn of<'a>(state: &'a State, item: &Item) -> Option<&'a GateProgress> {
    let Item::Other(key) = item else { return None };
    state.kept.get::<Gates>()?.0.get(key)
}

pub fn explain(state: &State, item: &Item) -> Option<Sheet> {
    let gate = of(state, item)?;
    Some(
        Sheet::new(format!("Gate {}", gate.name), gate_remarks(gate, state.now()))
            .copying("the key", gate.key.as_str()),
    )
}

/// For the columns of the rules.
pub fn cells(state: &State, gate: &GateProgress) -> [Line<'static>; 8] {
    let (theme, released) = (&state.settings.theme, gate.nodes - gate.held.len());
    let text = theme.span(Ink::Text, format!(" {released}/{} released", gate.nodes));
    let rest = if gate.stuck > 0 { Ink::Bad } else { Ink::Waiting };
    let since = gate.since.map(|since| format!("for {}", since.age(state.now())));
    [
        theme.span(Ink::Strong, &gate.name).into(),
        if gate.stuck > 0 { theme.span(Ink::Bad, "stuck") } else { theme.span(Ink::Waiting, "starting") }.into(),
        theme.span(Ink::Quiet, "startup").into(),
        theme.span(Ink::Quiet, gate.example.taint.effect.as_str()).into(),
        bar(theme, released, gate.nodes, rest).into_iter().chain([text]).collect(),
        theme.span(Ink::Quiet, since.unwrap_or_default()).into(),
        theme.span(Ink::Text, diagnosis_sentence(&gate.example, state.now())).into(),
        Line::default(),
    ]
}
