//! Pending pods, by workload; or every pod of some nodes.

use indexmap::IndexMap;
use ratatui::{Frame, text::Line};

use crate::{
    console::{
        Action, Question, State, View,
        action::ViewName,
        filter::Filter,
        item::Item,
        message::Effects,
        question::{Snapshot, Survey},
        state::{Areas, Tab},
        theme::Ink,
        widgets::{
            panel,
            table::{Column, Table, window},
        },
    },
    model::{Kind, Str, Time, age, count, some_of},
    report::{PendingReport, Tone, pending_reports, pod_state},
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

const ON_NODES: [Column; 5] = [
    Column::names("POD", 40),
    Column::new("NAMESPACE", 2, 14),
    Column::new("NODE", 4, 20),
    Column::new("AGE", 3, 5),
    Column::new("STATE", 1, 24),
];
/// The list is made anew for every frame.
const MOST_NODES: usize = 100;

/// The nodes whose pods are listed in place of the Pending ones.
#[derive(Default)]
struct OnNodes(Vec<Str>);

fn on_nodes(state: &State) -> &[Str] {
    state.kept.get().map_or(&[], |OnNodes(nodes)| nodes)
}

/// Opens this view on the pods of the nodes that the selection is about.
pub fn show_for_selection(state: &mut State) {
    let nodes: Vec<_> = state.selected_nodes().map(|row| row.node.name.clone()).collect();
    if nodes.len() > MOST_NODES {
        return state.say(
            Tone::Warning,
            format!("that is {} nodes; mark at most {MOST_NODES} to list their pods", nodes.len()),
        );
    }
    state.show(&Pods);
    state.tab = Tab::default();
    state.kept.put(Box::new(OnNodes(nodes)));
}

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
        let filter = Filter::words(state.tab.filter.text());
        if let nodes @ [_, ..] = on_nodes(state) {
            let mut pods: Vec<_> = nodes.iter().flat_map(|node| state.cluster.pods.on_node(node)).collect();
            pods.retain(|pod| filter.admits(|text| *text = format!("{} {}", pod.key, pod_state(pod).0)));
            pods.sort_by_key(|pod| (pod.is_finished(), pod.ready));
            state.tab.items = pods.into_iter().map(|pod| Item::Pod(pod.key.clone())).collect();
            return;
        }
        state.tab.items.clear();
        let Some(Pending(workloads)) = state.kept.get() else { return };
        let is_wanted = |pending: &PendingReport| {
            state.settings.namespace.as_ref().is_none_or(|only| *only == pending.workload.key.namespace)
        };
        for (key, PendingReport { workload, cause, pods, .. }) in
            workloads.iter().filter(|(_, pending)| is_wanted(pending))
        {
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

    fn act(&self, state: &mut State, action: Action) -> Option<Effects> {
        let clears = action == Action::Back && state.screens.shows_view() && state.filter().text().is_empty();
        (clears && !on_nodes(state).is_empty()).then(|| {
            state.kept.put(Box::new(OnNodes::default()));
            state.tab = Tab::default();
            vec![]
        })
    }

    fn narrowing(&self, state: &State, filter: Option<String>) -> Vec<String> {
        let scope = match on_nodes(state) {
            [] => state.settings.namespace.as_ref().map(|namespace| format!("in {namespace}")),
            nodes => Some(format!("on {}", some_of(nodes, 1))),
        };
        [filter, scope].into_iter().flatten().collect()
    }

    fn draw(&self, state: &State, frame: &mut Frame, areas: Areas) {
        if !on_nodes(state).is_empty() && state.row_count() == 0 {
            panel::no_rows(state, frame, areas.body, "No pod runs there.");
        } else if !on_nodes(state).is_empty() {
            let row = |index| scheduled_cells(state, state.tab.items.get(index)?);
            Table::new(ON_NODES, window(state, areas.list), row).draw(state, frame, areas.list);
        } else if state.row_count() > 0 {
            let table =
                Table::new(COLUMNS, window(state, areas.list), |index| cells(state, state.tab.items.get(index)?));
            table.draw(state, frame, areas.list);
        } else if state.kept.get::<Pending>().is_some() {
            let text = match state.settings.namespace.as_ref().or(state.cluster.feed(Kind::Pods).only_in.as_ref()) {
                Some(namespace) => format!("No pod of {namespace} is waiting for a node."),
                None => format!("No pod is waiting for a node, of {}.", count(state.cluster.pods.len(), "pod")),
            };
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

fn scheduled_cells(state: &State, item: &Item) -> Option<[Line<'static>; 5]> {
    let Item::Pod(key) = item else { return None };
    let (theme, pod) = (&state.settings.theme, state.cluster.pods.get(key)?);
    let (text, tone) = pod_state(pod);
    let node = if on_nodes(state).len() > 1 { pod.node.as_deref() } else { None };
    let cells = [
        theme.span(Ink::Strong, &key.name),
        theme.span(Ink::Quiet, &key.namespace),
        theme.span(Ink::Quiet, node.unwrap_or_default()),
        theme.span(Ink::Quiet, pod.created.map(|at| age(state.now() - at)).unwrap_or_default()),
        theme.span(tone, format!("{} {text}", tone.shape())),
    ];
    Some(cells.map(Line::from))
}
