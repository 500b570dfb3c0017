//! Pending pods, by workload.

use indexmap::IndexMap;
use ratatui::{Frame, text::Line};

use crate::{
    console::{
        Question, State, View,
        action::ViewName,
        filter::Filter,
        item::Item,
        question::{Snapshot, Survey},
        state::Areas,
        theme::Ink,
        widgets::{
            panel,
            table::{Column, Table, window},
        },
    },
    model::{Kind, Str, Time, age, count},
    report::{PendingReport, pending_reports},
};

/// How many of a workload's Pending pods get a row of their own. The filter finds the others.
const PODS_LISTED: usize = 3;

const COLUMNS: [Column; 5] = [
    Column::names("WORKLOAD", 40),
    Column::new("NAMESPACE", 3, 14),
    Column::new("PENDING", 2, 12),
    Column::new("FOR", 4, 5),
    Column::new("CAUSE", 1, 40),
];

/// By the workload's kind, namespace and name.
struct Pending(IndexMap<Str, PendingReport>);

impl Survey for Pending {
    fn compute(snapshot: &Snapshot) -> Self {
        let key = |pending: &PendingReport| format!("{}/{}", pending.workload.kind, pending.workload.key).into();
        let workloads = pending_reports(&snapshot.cluster, snapshot.now).into_iter();
        Self(workloads.map(|pending| (key(&pending), pending)).collect())
    }
}

pub struct Pods;

impl View for Pods {
    fn name(&self) -> &'static ViewName {
        &ViewName { name: "pods", title: "Pods", description: "Pending pods, by workload" }
    }

    fn needs(&self) -> &'static [Kind] {
        &[Kind::Nodes, Kind::Pods]
    }

    fn questions(&self) -> Vec<Question> {
        vec![Question::survey::<Pending>()]
    }

    fn refresh(&self, state: &mut State) {
        let Some(Pending(workloads)) = state.kept.get() else { return };
        let filter = Filter::words(state.tab.filter.text());
        state.tab.items.clear();
        for (key, PendingReport { workload, cause, pods, .. }) in workloads {
            let pods =
                pods.iter().filter(|pod| filter.admits(|text| *text = format!("{} {workload} {cause}", pod.key)));
            let mut pods = pods.take(PODS_LISTED).map(|pod| Item::Pod(pod.key.clone())).peekable();
            if pods.peek().is_some() {
                state.tab.items.push(Item::Other(key.clone()));
                state.tab.items.extend(pods);
            }
        }
    }

    /// A workload is explained by its first Pending pod.
    fn object_of(&self, state: &State, item: &Item) -> Option<Item> {
        Some(Item::Pod(pending(state, item)?.pods.first()?.key.clone()))
    }

    fn draw(&self, state: &State, frame: &mut Frame, areas: Areas) {
        if state.row_count() > 0 {
            let table =
                Table::new(COLUMNS, window(state, areas.list), |index| cells(state, state.tab.items.get(index)?));
            table.draw(state, frame, areas.list);
        } else if state.kept.get::<Pending>().is_some() {
            let text = format!("No pod is waiting for a node, of {}.", count(state.cluster.pods.len(), "pod"));
            panel::no_rows(state, frame, areas.body, &text);
        }
    }
}

fn pending<'a>(state: &'a State, item: &Item) -> Option<&'a PendingReport> {
    let Item::Other(key) = item else { return None };
    state.kept.get::<Pending>()?.0.get(key)
}

fn cells(state: &State, item: &Item) -> Option<[Line<'static>; 5]> {
    let theme = &state.settings.theme;
    let since = |at: Option<Time>| theme.span(Ink::Quiet, at.map(|at| age(state.now() - at)).unwrap_or_default());
    let cells = match item {
        Item::Other(_) => {
            let pending = pending(state, item)?;
            let (shape, ink) = if pending.by_readiness { ("✕", Ink::Bad) } else { ("·", Ink::Text) };
            [
                theme.span(Ink::Strong, pending.workload.to_string()),
                theme.span(Ink::Quiet, &pending.workload.key.namespace),
                theme.span(Ink::Warning, format!("{} of {}", pending.pods.len(), pending.total)),
                since(pending.since),
                theme.span(ink, format!("{shape} {}", pending.cause)),
            ]
        }
        Item::Pod(key) => {
            let created = state.cluster.pods.get(key).and_then(|pod| pod.created);
            [theme.span(Ink::Text, format!("  {}", key.name)), "".into(), "".into(), since(created), "".into()]
        }
        _ => return None,
    };
    Some(cells.map(Line::from))
}
