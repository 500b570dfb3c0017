//! Lists of pods, nodes and Events, a row each.

use crate::{
    analysis::held_by,
    model::{Cluster, KubeEvent, Node, NodeState, Pod, Regarding, Str, Time, age, count, some_of},
    report::{Link, Remark, Row, Tone, agents},
};

/// "Running", or what is wrong with it.
pub fn pod_state(pod: &Pod) -> (String, Tone) {
    match pod.container_trouble() {
        _ if pod.terminating => ("Terminating".into(), Tone::Warning),
        _ if pod.is_finished() => (pod.phase.to_string(), Tone::Quiet),
        _ if pod.node.is_none() => ("Pending, with no node".into(), Tone::Warning),
        _ if pod.ready => ("Ready".into(), Tone::Good),
        Some(container) => {
            (agents::container(container), if container.is_failing() { Tone::Bad } else { Tone::Warning })
        }
        None => (format!("{}, not Ready", pod.phase), Tone::Warning),
    }
}

/// Those that are in trouble come first.
pub fn pod_rows<'a>(title: &str, pods: impl IntoIterator<Item = &'a Pod>, with_node: bool, now: Time) -> Vec<Remark> {
    let mut pods: Vec<_> = pods.into_iter().collect();
    pods.sort_by_key(|pod| (pod.is_finished(), pod.ready));
    let rows = pods.iter().map(|pod| {
        let (mut state, tone) = pod_state(pod);
        if let (true, Some(node)) = (with_node, &pod.node) {
            state += &format!(", on {node}");
        }
        let age = pod.created.map(|at| age(now - at)).unwrap_or_default();
        let cells = [format!("{} {}", tone.shape(), pod.key), age, state];
        Row { cells, tone: if tone == Tone::Good { Tone::Plain } else { tone }, link: Some(Link::Pod(pod.key.clone())) }
    });
    let heading = Row::heading([&format!("  {title}"), "AGE", "STATE"]);
    if pods.is_empty() { vec![] } else { Remark::table([heading].into_iter().chain(rows)) }
}

/// The names of all that holds the node: rules first.
pub fn gate_names(cluster: &Cluster, node: &Node) -> Vec<Str> {
    let mut names: Vec<_> = held_by(cluster, node).map(|rule| rule.name.clone()).collect();
    for name in cluster.gates_on(node).map(|taint| cluster.gate_name(node, taint)) {
        if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

pub fn node_rows<'a>(cluster: &Cluster, nodes: impl IntoIterator<Item = &'a Node>) -> Vec<Remark> {
    let rows = nodes.into_iter().map(|node| {
        let (state, tone) = match cluster.state_of(node) {
            NodeState::Held => (format!("held by {}", some_of(gate_names(cluster, node), 3)), Tone::Bad),
            NodeState::Open => ("open".into(), Tone::Good),
            other => (other.to_string(), Tone::Warning),
        };
        let [pool, zone] = [node.pool(), node.zone()].map(|label| label.map(ToString::to_string).unwrap_or_default());
        let cells = [format!("{} {}", tone.shape(), node.name), pool, zone, state];
        Row { cells, tone: Tone::Plain, link: Some(Link::Node(node.name.clone())) }
    });
    Remark::table([Row::heading(["  NODE", "POOL", "ZONE", "STATE NOW"])].into_iter().chain(rows))
}

/// The newest `most`, newest first. Empty while they have not been fetched.
pub fn event_rows(cluster: &Cluster, regarding: &Regarding, most: usize, now: Time) -> Vec<Remark> {
    let events = match cluster.events.of(regarding) {
        None => return vec![],
        Some(Err(cause)) => return vec![Remark::line(format!("Events are unknown: {cause}"), Tone::Quiet)],
        Some(Ok(events)) if events.is_empty() => {
            return vec![Remark::line("No Events. They expire after about an hour.", Tone::Quiet)];
        }
        Some(Ok(events)) => events,
    };
    let is_of_many = regarding.key.name.is_empty();
    let rows = events.iter().rev().take(most).map(
        |KubeEvent { regarding, is_warning, reason, message, count, last, .. }| {
            let tone = if *is_warning { Tone::Warning } else { Tone::Plain };
            let times = if *count > 1 { format!(" ({count} times)") } else { String::new() };
            let about = if is_of_many { format!("{}: ", regarding.key) } else { String::new() };
            let age = last.map(|at| age(now - at)).unwrap_or_default();
            let link = is_of_many.then(|| Link::Node(regarding.key.name.clone()));
            Row { cells: [format!("{} {reason}", tone.shape()), age, format!("{about}{message}{times}")], tone, link }
        },
    );
    let mut remarks = Remark::table([Row::heading(["  EVENT", "AGE", "MESSAGE"])].into_iter().chain(rows));
    if events.len() > most {
        remarks.push(Remark::line(format!("  and {}", count(events.len() - most, "older Event")), Tone::Quiet));
    }
    remarks
}
