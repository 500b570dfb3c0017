//! The keys that open a list of choices drawn from the cluster.

use std::collections::BTreeMap;

use crate::{
    cluster::LogSource,
    console::{
        State,
        sheet::Topic,
        state::overlay::{Choice, Pick, Picker},
    },
    model::{Node, Str, count},
};

/// Each label's key, with how many values it has.
fn labels(state: &State) -> Vec<(&Str, usize)> {
    let mut keys: BTreeMap<&Str, foldhash::HashSet<&Str>> = BTreeMap::new();
    for (key, value) in state.cluster.nodes.values().flat_map(|node| node.labels.iter()) {
        keys.entry(key).or_default().insert(value);
    }
    let mut keys: Vec<_> = keys.into_iter().map(|(key, values)| (key, values.len())).collect();
    // A label with one value, or with one for each node, tells little.
    keys.sort_by_key(|(_, values)| !(2..=30).contains(values));
    keys
}

pub fn groups(state: &mut State) {
    let keys = labels(state).into_iter();
    let keys =
        keys.map(|(key, values)| Choice::new(key.as_str(), count(values, "value"), Pick::GroupBy(Some(key.clone()))));
    let choices = [Choice::new("(pool)", "each provider's own label", Pick::GroupBy(None))].into_iter().chain(keys);
    state.screens.open(Picker::open("Group the map by", choices.collect()));
}

pub fn columns(state: &mut State) {
    let shown = &state.settings.label_columns;
    let hidden = labels(state).into_iter().filter(|(key, _)| !shown.contains(key));
    let choices = shown.iter().map(|key| Choice::new(key.as_str(), "shown: choose it to hide it", Pick::Column));
    let choices =
        choices.chain(hidden.map(|(key, values)| Choice::new(key.as_str(), count(values, "value"), Pick::Column)));
    state.screens.open(Picker::open("Show a label as a column", choices.collect()));
}

/// Marked nodes need no choice. Otherwise: the selected nodes, or a group of the map, a pool or a zone.
pub fn losses(state: &mut State) {
    let selected: Vec<_> = state.selected_nodes().map(|row| row.node.name.clone()).collect();
    if state.shows_marks() {
        return state.open_page(Topic::Loss(count(selected.len(), "marked node"), selected.into()));
    }
    let choice = |name: String, nodes: Vec<Str>| {
        Choice::new(name.clone(), count(nodes.len(), "node"), Pick::Page(Topic::Loss(name, nodes.into())))
    };
    let mut choices = match &selected[..] {
        [] => vec![],
        [only] => vec![choice(only.to_string(), selected)],
        _ => vec![choice("the selected nodes".into(), selected)],
    };
    let mut offer = |noun: &str, value: &dyn Fn(&Node) -> Option<&Str>| {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for node in state.cluster.nodes.values() {
            if let Some(value) = value(node) {
                groups.entry(value).or_default().push(node.name.clone());
            }
        }
        choices.extend(groups.into_iter().map(|(value, nodes)| choice(format!("{noun} {value}"), nodes)));
    };
    if let Some(key) = &state.fleet.group_by {
        offer(key, &|node| node.labels.get(key));
    }
    offer("pool", &Node::pool);
    offer("zone", &Node::zone);
    state.screens.open(Picker::open("What if these nodes go?", choices));
}

/// Opens a pod's log or, on that page, offers its other containers and runs.
pub fn logs(state: &mut State) {
    let Some(pod) = state.pod_to_log() else { return };
    if !state.screens.page().is_some_and(|page| matches!(page.topic, Topic::Log(..))) {
        return state.open_page(Topic::Log(pod, None));
    }
    let choices = state.wrapped.sheet.log_sources.iter().map(|source @ LogSource { container, previous }| {
        let name = format!("{container}{}", if *previous { ", previous run" } else { "" });
        Choice::new(name, "", Pick::Page(Topic::Log(pod.clone(), Some(source.clone()))))
    });
    state.screens.open(Picker::open("Which log?", choices.collect()));
}
