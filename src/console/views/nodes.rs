//! Every node: its state, what holds it, and why.

use std::{cmp::Ordering, sync::Arc};

use foldhash::HashSet;
use ratatui::{Frame, layout::Rect, text::Line};

use crate::{
    console::{
        Action, State, View,
        action::ViewName,
        filter::Filter,
        fleet::{FleetStatus, NodeHealth, NodeRow, RowChange},
        item::Item,
        message::Effects,
        state::{Areas, Tab},
        theme::Ink,
        widgets::{
            panel::{self, joined, look, without_domain},
            table::{Column, Table, window},
        },
    },
    gate::{Standing, checks},
    model::{Effect, Kind, Node, NodeState, READINESS_PREFIX, Str, age},
};

/// Each with the order that puts an arrow beside its title.
const COLUMNS: [(Column, Option<SortBy>); 13] = [
    (Column::hosts("NAME", 48), Some(SortBy::Name)),
    (Column::new("STATE", 1, 24), Some(SortBy::State)),
    (Column::new("HELD BY", 2, 18), None),
    (Column::new("FOR", 3, 5), Some(SortBy::For)),
    (Column::new("CONDITIONS", 4, 28), None),
    (Column::new("TAINTS", 5, 18), None),
    (Column::new("POOL", 6, 12), Some(SortBy::Pool)),
    (Column::new("ZONE", 7, 14), Some(SortBy::Zone)),
    (Column::new("CPU", 8, 4), None),
    (Column::new("MEM", 8, 4), None),
    (Column::new("AGE", 8, 5), Some(SortBy::Age)),
    (Column::new("VERSION", 9, 10), Some(SortBy::Version)),
    (Column::new("LABELS", 10, 20), None),
];

/// The columns of labels come after this many, and get room right after the state.
const BEFORE_LABELS: usize = 4;

pub struct Nodes;

impl View for Nodes {
    fn name(&self) -> &'static ViewName {
        &ViewName { name: "nodes", title: "Nodes", description: "every node, with its taints and conditions" }
    }

    fn follow(&self, state: &mut State, changes: Option<&[RowChange]>) {
        state.kept.change(|list: &mut NodeList| list.follow(changes));
    }

    fn refresh(&self, state: &mut State) {
        state.kept.change(|list: &mut NodeList| list.refresh(&state.fleet, state.tab.filter.text()));
    }

    fn row_count(&self, state: &State) -> usize {
        state.kept.get::<NodeList>().map_or(0, |list| list.rows.len())
    }

    fn item_at(&self, state: &State, index: usize) -> Option<Item> {
        Some(Item::Node(state.kept.get::<NodeList>()?.rows.get(index)?.node.name.clone()))
    }

    fn position(&self, state: &State, item: &Item) -> Option<usize> {
        let Item::Node(name) = item else { return None };
        state.kept.get::<NodeList>()?.position(state.fleet.rows.get(name)?).ok()
    }

    fn own_actions(&self) -> &'static [Action] {
        &[Action::Sort, Action::ReverseSort, Action::Mark, Action::MarkAll]
    }

    fn act(&self, state: &mut State, action: Action) -> Option<Effects> {
        let list = state.kept.get::<NodeList>()?;
        match action {
            Action::Sort => rearrange(state, |list| {
                list.sort_by = list.sort_by.next();
                list.reversed = false;
            }),
            Action::ReverseSort => rearrange(state, |list| list.reversed = !list.reversed),
            Action::Back if list.scope.is_some() && state.screens.shows_view() && list.filter_text.is_empty() => {
                rearrange(state, |list| list.scope = None);
            }
            Action::Mark => {
                if let Some(Item::Node(name)) = state.selected().cloned()
                    && !state.marks.remove(&name)
                {
                    state.marks.insert(name);
                }
                state.select(state.tab.cursor.index + 1);
            }
            Action::MarkAll => state.marks.extend(list.rows.iter().map(|row| row.node.name.clone())),
            _ => return None,
        }
        Some(vec![])
    }

    /// Nodes come and go, so the pane stays put.
    fn lay_out(&self, state: &State, body: Rect) -> Areas {
        Areas::split(state, body, body.height - body.height * 2 / 5)
    }

    fn narrowing(&self, state: &State, filter: Option<String>) -> Vec<String> {
        let scope = state.kept.get::<NodeList>().and_then(|list| list.scope.as_ref()).map(|scope| match scope {
            Scope::Rule(name) => format!("selected by {name}"),
            Scope::Label(key) => format!("with {key}"),
            Scope::Named { title, .. } => title.clone(),
        });
        let shown = (scope.is_some() || filter.is_some()).then(|| format!("{} shown", state.row_count()));
        let marked = (!state.marks.is_empty()).then(|| format!("{} marked", state.marks.len()));
        [marked, shown, filter, scope].into_iter().flatten().collect()
    }

    fn draw(&self, state: &State, frame: &mut Frame, areas: Areas) {
        let Some(list) = state.kept.get::<NodeList>() else { return };
        if !list.rows.is_empty() {
            let columns = COLUMNS.map(|(mut column, order)| {
                if order == Some(list.sort_by) {
                    column.arrow = Some(if list.reversed { "↓" } else { "↑" });
                }
                column
            });
            let labels = &state.settings.label_columns;
            let mut columns = Vec::from(columns);
            let titles = labels.iter().map(|key| Column::titled(without_domain(key).to_uppercase(), 1, 20));
            columns.splice(BEFORE_LABELS..BEFORE_LABELS, titles);
            let row = |index: usize| {
                let row = list.rows.get(index)?;
                let value = |key: &Str| {
                    state.settings.theme.span(Ink::Text, row.node.labels.get(key).map_or("", Str::as_str)).into()
                };
                let mut cells = Vec::from(cells(state, row));
                cells.splice(BEFORE_LABELS..BEFORE_LABELS, labels.iter().map(value));
                Some(cells)
            };
            Table::new(columns, window(state, areas.list), row).draw(state, frame, areas.list);
        } else if let Some(mistake) = &list.filter.mistake {
            panel::notice(state, frame, areas.body, Ink::Warning, &format!("That is not a label selector: {mistake}"));
        } else if list.scope.is_some() {
            panel::no_rows(state, frame, areas.body, "None of those nodes is in the cluster.");
        } else {
            panel::no_rows(state, frame, areas.body, "The cluster has no nodes.");
        }
    }
}

/// Opens this view on the nodes that the selection is about.
pub fn show_for_selection(state: &mut State) {
    let named =
        |title: &str, nodes: &[Str]| Scope::Named { title: title.into(), nodes: nodes.iter().cloned().collect() };
    let scope = match (state.selected(), state.selected_object()) {
        (Some(Item::Finding(id)), _) if state.selected_nodes().next().is_some() => {
            state.finding(id).map(|finding| named(finding.kind().name(), &finding.nodes))
        }
        (Some(item @ Item::Other(_)), None) => state.view.nodes_of(state, item).map(|nodes| named("held", nodes)),
        (Some(Item::Label(key)), _) => Some(Scope::Label(key.clone())),
        (_, Some(Item::Rule(name))) => Some(Scope::Rule(name)),
        (_, Some(Item::Node(name))) => Some(named(&name, std::slice::from_ref(&name))),
        _ => return,
    };
    state.show(&Nodes);
    state.tab = Tab::default();
    rearrange(state, |list| list.scope = scope);
}

fn rearrange(state: &mut State, change: impl FnOnce(&mut NodeList)) {
    state.kept.change(|list: &mut NodeList| {
        change(list);
        list.outdated = true;
    });
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum SortBy {
    #[default]
    State,
    Name,
    For,
    Pool,
    Zone,
    Age,
    Version,
}

impl SortBy {
    fn next(self) -> Self {
        match self {
            Self::State => Self::Name,
            Self::Name => Self::For,
            Self::For => Self::Pool,
            Self::Pool => Self::Zone,
            Self::Zone => Self::Age,
            Self::Age => Self::Version,
            Self::Version => Self::State,
        }
    }
}

/// The nodes that something else is about.
enum Scope {
    Rule(Str),
    Label(Str),
    Named { title: String, nodes: HashSet<Str> },
}

/// The nodes that pass the filter, kept in order as they change.
#[derive(Default)]
struct NodeList {
    rows: Vec<Arc<NodeRow>>,
    filter_text: String,
    filter: Filter,
    scope: Option<Scope>,
    sort_by: SortBy,
    reversed: bool,
    /// The rows must be listed afresh. That is left until they are needed.
    outdated: bool,
}

impl NodeList {
    fn follow(&mut self, changes: Option<&[RowChange]>) {
        // Each change shifts the rows after it, so past this many a fresh sort is quicker.
        let Some(changes) = changes.filter(|changes| !self.outdated && changes.len() <= 1000) else {
            self.outdated = true;
            return;
        };
        for (old, new) in changes {
            if let Some(at) = old.as_ref().and_then(|old| self.position(old).ok()) {
                self.rows.remove(at);
            }
            if let Some(new) = new.as_ref().filter(|new| self.admits(new)) {
                self.rows.insert(self.position(new).unwrap_or_else(|at| at), new.clone());
            }
        }
    }

    fn refresh(&mut self, fleet: &FleetStatus, filter: &str) {
        if std::mem::take(&mut self.outdated) || self.filter_text != filter {
            self.filter_text = filter.into();
            self.filter = Filter::words_or_selector(filter);
            let mut rows: Vec<_> = fleet.rows.values().filter(|row| self.admits(row)).cloned().collect();
            rows.sort_unstable_by(|a, b| self.compare(a, b));
            self.rows = rows;
        }
    }

    fn position(&self, row: &NodeRow) -> Result<usize, usize> {
        self.rows.binary_search_by(|other| self.compare(other, row))
    }

    fn admits(&self, row: &NodeRow) -> bool {
        let node = &row.node;
        let in_scope = self.scope.as_ref().is_none_or(|scope| match scope {
            Scope::Rule(name) => row.verdicts.iter().any(|verdict| verdict.rule.name == *name),
            Scope::Label(key) => node.labels.contains(key),
            Scope::Named { nodes, .. } => nodes.contains(&node.name),
        });
        let states =
            [Some(row.health), (row.state == NodeState::Held).then_some(NodeHealth::Held)].into_iter().flatten();
        let states = states.chain(other_states(row)).map(|health| -> &str { health.word() });
        let names = [&node.name, &node.software.kubelet_version].into_iter().chain(node.pool()).chain(node.zone());
        let names = names
            .chain(row.holders().map(|rule| &rule.name))
            .chain(&row.gates)
            .chain(node.taints.iter().map(|taint| &taint.key));
        let unmet = row.verdicts.iter().flat_map(|verdict| verdict.unmet_conditions());
        in_scope
            && self.filter.selector.as_ref().is_none_or(|selector| selector.matches(&node.labels))
            && self.filter.admits_parts(names.chain(unmet).chain(&row.flags).map(Str::as_str).chain(states))
    }

    fn compare(&self, a: &NodeRow, b: &NodeRow) -> Ordering {
        let since = |row: &NodeRow| (row.held_since.is_none(), row.held_since.map(|since| since.at));
        let order = match self.sort_by {
            SortBy::State => (a.health, a.flags.is_empty()).cmp(&(b.health, b.flags.is_empty())),
            SortBy::Name => Ordering::Equal,
            SortBy::For => since(a).cmp(&since(b)),
            SortBy::Pool => a.node.pool().cmp(&b.node.pool()),
            SortBy::Zone => a.node.zone().cmp(&b.node.zone()),
            SortBy::Age => b.node.created.cmp(&a.node.created),
            SortBy::Version => a.node.software.kubelet_version.cmp(&b.node.software.kubelet_version),
        };
        let order = order.then_with(|| a.node.name.cmp(&b.node.name));
        if self.reversed { order.reverse() } else { order }
    }
}

/// What else is true of it, beside its health.
fn other_states(row: &NodeRow) -> impl Iterator<Item = NodeHealth> {
    let states = [
        (row.health == NodeHealth::Joining && row.state == NodeState::Held, NodeHealth::Held),
        (!row.node.is_ready(), NodeHealth::NotReady),
        (row.node.cordoned, NodeHealth::Cordoned),
    ];
    states.into_iter().filter(|(is, health)| *is && *health != row.health).map(|(_, health)| health)
}

/// How much of what the node offers its pods have requested. Empty unless they were all read.
fn requested(state: &State, node: &Node, resource: &str) -> Line<'static> {
    let (resource, cluster) = (Str::from(resource), &state.cluster);
    let offered = node.allocatable.get(&resource).map_or(0, |amount| i128::from(amount.0));
    if offered <= 0 || !cluster.feed(Kind::Pods).listed {
        return Line::default();
    }
    let percent = cluster.pods.node_pods(&node.name).map_or(0, |pods| pods.requested(&resource)) * 100 / offered;
    state.settings.theme.span(if percent >= 90 { Ink::Warning } else { Ink::Quiet }, format!("{percent:>3}%")).into()
}

fn cells(state: &State, row: &NodeRow) -> [Line<'static>; 13] {
    let (theme, node, now) = (&state.settings.theme, &row.node, state.now());
    let quiet = |text: Option<&Str>| theme.span(Ink::Quiet, text.map_or("", Str::as_str)).into();
    let mut name = Line::from(theme.span(Ink::Strong, &node.name));
    name.extend((!row.flags.is_empty()).then(|| theme.span(Ink::Bad, " ⚑")));

    let (shape, ink) = look(row.health);
    let ink_of = |health| if row.health == NodeHealth::Joining { ink } else { look(health).1 };
    let states = other_states(row).map(|health| theme.span(ink_of(health), health.word()));

    let verdicts = row.verdicts.iter().filter_map(|verdict| {
        let name = &verdict.rule.name;
        Some(match verdict.standing {
            _ if verdict.held => theme.span(ink, name),
            Standing::Exempt(until) => theme.span(Ink::Warning, format!("({name}: exempt {})", age(until - now))),
            Standing::HoldDue(at) if verdict.rule.is_enforcing() => {
                theme.span(Ink::Warning, format!("({name} in {})", age(at - now)))
            }
            _ => return None,
        })
    });

    let mut conditions: Vec<_> = row
        .verdicts
        .iter()
        .flat_map(|verdict| checks(&verdict.rule, node, now).map(move |check| (verdict, check)))
        .collect();
    conditions.sort_by_key(|(verdict, check)| (check.met, !verdict.held, verdict.rule.spec.dry_run));
    let mut seen = HashSet::default();
    conditions.retain(|(_, check)| seen.insert(&check.need.kind));
    let met = conditions.iter().filter(|(_, check)| check.met).count();
    let unmet = conditions.iter().filter(|(_, check)| !check.met).map(|(verdict, check)| {
        let ink = if verdict.held {
            ink
        } else if verdict.rule.is_enforcing() {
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

    let faults = node.conditions.iter().filter(|condition| {
        let is_fault = condition.kind == "Ready" && !node.is_ready()
            || state.cluster.knowledge.is_fault(&condition.kind, &condition.status);
        is_fault && !seen.contains(&condition.kind)
    });
    let faults = faults.map(|condition| {
        theme.span(ink_of(NodeHealth::Failing), format!("{}={}", without_domain(&condition.kind), condition.status))
    });

    let mut taints: Vec<_> = node.taints.iter().collect();
    taints.sort_by_key(|taint| !state.cluster.is_gate(taint));
    let taints = taints.into_iter().map(|taint| {
        let key = taint.key.strip_prefix(READINESS_PREFIX).unwrap_or(&taint.key);
        let effect = if taint.effect == Effect::NoSchedule { String::new() } else { format!(":{}", taint.effect) };
        theme.span(
            if state.cluster.is_gate(taint) { ink_of(NodeHealth::Tainted) } else { Ink::Text },
            format!("{key}{effect}"),
        )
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
    let unready_since = if node.is_ready() { None } else { node.condition_since(node.condition("Ready")) };
    let closed_for = row.held_since.map(|since| since.age(now)).or(unready_since.map(|at| age(now - at)));
    [
        name,
        joined([theme.span(ink, format!("{shape} {}", row.health.word()))].into_iter().chain(states)),
        joined(verdicts.chain(row.gates.iter().map(|gate| theme.span(ink, gate)))),
        theme.span(Ink::Text, closed_for.unwrap_or_default()).into(),
        joined(unmet.chain(faults).chain(met.map(|met| theme.span(Ink::Quiet, met)))),
        joined(taints),
        quiet(node.pool()),
        quiet(node.zone()),
        requested(state, node, "cpu"),
        requested(state, node, "memory"),
        theme.span(Ink::Quiet, node.created.map(|at| age(now - at)).unwrap_or_default()).into(),
        quiet(Some(&node.software.kubelet_version)),
        joined(labels),
    ]
}
