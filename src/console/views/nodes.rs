//! Every node: its state, what holds it, and why.

use ratatui::{Frame, layout::Rect, text::Line};

use super::{
    panel::{joined, look, without_domain},
    table::{Column, Table, window},
};
use crate::{
    console::{
        State,
        fleet::{Health, NodeRow},
        theme::Ink,
    },
    gate::{Standing, checks},
    model::{Effect, READINESS_PREFIX, Str, age},
};

const COLUMNS: [Column; 11] = [
    Column::names("NAME", 48),
    Column::new("STATE", 1, 24),
    Column::new("HELD BY", 2, 18),
    Column::new("FOR", 3, 5),
    Column::new("CONDITIONS", 4, 28),
    Column::new("TAINTS", 5, 18),
    Column::new("POOL", 6, 12),
    Column::new("ZONE", 7, 14),
    Column::new("AGE", 8, 5),
    Column::new("VERSION", 9, 10),
    Column::new("LABELS", 10, 20),
];

pub fn draw(state: &State, frame: &mut Frame, area: Rect) {
    let mut table = Table::new(COLUMNS, window(state, area), |index| Some(cells(state, state.nodes.rows.get(index)?)));
    table.sorted = Some((state.nodes.sort_by.to_string(), if state.nodes.reversed { "↓" } else { "↑" }));
    table.draw(state, frame, area);
}

fn cells(state: &State, row: &NodeRow) -> [Line<'static>; 11] {
    let (theme, node, now) = (&state.settings.theme, &row.node, state.now());
    let quiet = |text: Option<&Str>| theme.span(Ink::Quiet, text.map_or("", Str::as_str)).into();
    let mut name = Line::from(theme.span(Ink::Strong, &node.name));
    name.extend((!row.flags.is_empty()).then(|| theme.span(Ink::Bad, " ⚑")));

    let (shape, ink) = look(row.health);
    let also = [(!node.is_ready(), Health::NotReady), (node.cordoned, Health::Cordoned)];
    let also = also.into_iter().filter(|(is, health)| *is && *health != row.health).map(|(_, health)| health);
    let states = also.map(|health| theme.span(look(health).1, health.word()));

    let gates = row.gates.iter().filter_map(|gate| {
        let name = &gate.rule.name;
        Some(match gate.standing {
            _ if gate.held => theme.span(ink, name),
            Standing::Exempt(until) => theme.span(Ink::Warning, format!("({name}: exempt {})", age(until - now))),
            Standing::HoldDue(at) if gate.rule.is_enforcing() => {
                theme.span(Ink::Warning, format!("({name} in {})", age(at - now)))
            }
            _ => return None,
        })
    });

    let mut conditions: Vec<_> =
        row.gates.iter().flat_map(|gate| checks(&gate.rule, node, now).map(move |check| (gate, check))).collect();
    conditions.sort_by_key(|(gate, check)| (check.met, !gate.held, gate.rule.spec.dry_run));
    let mut seen = foldhash::HashSet::default();
    conditions.retain(|(_, check)| seen.insert(&check.need.kind));
    let met = conditions.iter().filter(|(_, check)| check.met).count();
    let unmet = conditions.iter().filter(|(_, check)| !check.met).map(|(gate, check)| {
        let ink = if gate.held {
            ink
        } else if gate.rule.is_enforcing() {
            Ink::Warning
        } else {
            Ink::Quiet
        };
        theme.span(ink, format!("{}={}", without_domain(&check.need.kind), check.reading()))
    });
    let met = match &conditions[..] {
        [(_, only)] if only.met => Some(format!("{}={}", without_domain(&only.need.kind), only.reading())),
        _ => (met > 0).then(|| format!("{met} met")),
    };

    let mut taints: Vec<_> = node.taints.iter().collect();
    taints.sort_by_key(|taint| !taint.is_readiness());
    let taints = taints.into_iter().map(|taint| {
        let key = taint.key.strip_prefix(READINESS_PREFIX).unwrap_or(&taint.key);
        let effect = if taint.effect == Effect::NoSchedule { String::new() } else { format!(":{}", taint.effect) };
        theme.span(if taint.is_readiness() { Ink::Warning } else { Ink::Text }, format!("{key}{effect}"))
    });
    // The labels that every node has say little, and the detail pane lists them.
    let is_common = |key: &str| {
        ["kubernetes.io/", "beta.kubernetes.io/", "topology.kubernetes.io/"]
            .iter()
            .any(|common| key.starts_with(common))
    };
    let flagged = node.labels.iter().filter(|(key, _)| row.flags.contains(key)).map(|label| (Ink::Bad, label));
    let others = node
        .labels
        .iter()
        .filter(|(key, _)| !is_common(key) && !row.flags.contains(key))
        .map(|label| (Ink::Quiet, label));
    let labels = flagged.chain(others).take(8).map(|(ink, (key, value))| theme.span(ink, format!("{key}={value}")));
    [
        name,
        joined([theme.span(ink, format!("{shape} {}", row.health.word()))].into_iter().chain(states)),
        joined(gates),
        theme.span(Ink::Text, row.held_since.map(|since| since.age(now)).unwrap_or_default()).into(),
        joined(unmet.chain(met.map(|met| theme.span(Ink::Quiet, met)))),
        joined(taints),
        quiet(node.pool()),
        quiet(node.zone()),
        theme.span(Ink::Quiet, node.created.map(|at| age(now - at)).unwrap_or_default()).into(),
        quiet(Some(&node.software.kubelet_version)),
        joined(labels),
    ]
}
