//! What a cluster still knows of its past: Events, the times in its objects, and upstream's evaluations.

use chrono::TimeDelta;
use foldhash::HashMap;

use crate::model::{
    Cluster, Coverage, Covered, Effect, Entry, Key, KubeEvent, Node, Past, READINESS_PREFIX, Reading, Status, Str,
    Subject, Taint, Time, What, Witness,
};

/// The reasons of the Events about pods that [`recall`] reads.
pub const POD_REASONS: [&str; 3] = ["TaintManagerEviction", "FailedScheduling", "Scheduled"];
/// Objects keep only their latest change, so further back their times say little of what happened.
const HORIZON: TimeDelta = TimeDelta::hours(3);

/// `events` are those about nodes, with any about pods, or why they could not be read.
pub fn recall(cluster: &Cluster, events: Result<&[KubeEvent], &str>, now: Time) -> Past {
    let mut coverage = Coverage { unread: events.err().map(String::from).into_iter().collect(), ..Coverage::default() };
    let events = events.unwrap_or_default();
    // An Event expires some time after it was last written, so none is missing that is younger than the oldest.
    let oldest = events.iter().filter_map(|event| event.last).min().map(|at| at.min(now));
    coverage.sources.extend(oldest.map(|from| Covered { source: Witness::Events, from, to: Some(now) }));
    let horizon = oldest.map_or(now - HORIZON, |oldest| oldest.min(now - HORIZON));

    let mut entries: Vec<_> = cluster.nodes.values().flat_map(|node| of_node(cluster, node, horizon)).collect();
    entries.extend(of_evaluations(cluster));
    entries.extend(events.iter().filter(|event| event.regarding.kind == "Node").flat_map(of_node_event));
    entries.extend(of_pod_events(cluster, events));
    entries.retain(|entry| entry.at <= now);
    entries.sort_by_key(|entry| entry.at);
    Past { entries, coverage }
}

fn of_node(cluster: &Cluster, node: &Node, horizon: Time) -> Vec<Entry> {
    let mut happened = Vec::from_iter(node.joined().map(|at| (at, What::Joined)));
    for condition in &node.conditions {
        let Some(at) = condition.transition.map(|at| node.by_our_clock(at)).filter(|at| horizon <= *at) else {
            continue;
        };
        // A node is born with its good conditions, which is no news.
        let is_born_so = node.joined().is_some_and(|joined| at - joined < TimeDelta::seconds(1));
        if !is_born_so || condition.kind == "Ready" {
            let reading = Reading::of(&condition.kind, Some(condition));
            happened.push((at.max(node.joined().unwrap_or(at)), What::Transition(reading.into())));
        }
    }
    if node.joined().is_some_and(|joined| horizon <= joined) {
        let ready = cluster.pods.on_node(&node.name).iter().filter(|pod| pod.ready && pod.is_ordinary());
        let first = ready.filter_map(|pod| Some((pod.ready_changed?, &pod.key))).min();
        happened.extend(first.map(|(at, pod)| (at, What::FirstPod(pod.clone()))));
    }
    happened.retain(|(at, _)| horizon <= *at);
    happened.into_iter().map(|(at, what)| Entry::new(at, Subject::Node(node.name.clone()), what)).collect()
}

fn of_evaluations(cluster: &Cluster) -> Vec<Entry> {
    let mut entries = Vec::new();
    for evaluation in cluster.tables.evaluations.values() {
        for rule in &evaluation.status.rules {
            let (Some(key), Some(effect)) = (rule.taint_key.clone(), rule.taint_effect.clone()) else { continue };
            let taint = Taint { key, value: Str::default(), effect, time_added: None };
            for (at, added) in [(rule.taint_added_at, true), (rule.taint_removed_at, false)] {
                let subject = Subject::Node(evaluation.metadata.name.clone());
                entries.extend(at.map(|at| Entry::new(at, subject, What::taint(taint.clone(), added))));
            }
        }
    }
    entries
}

/// An Event that was repeated has only its first and its last time.
fn of_node_event(event: &KubeEvent) -> Vec<Entry> {
    let ready = |status| {
        let (condition, reason, message) = ("Ready".into(), Str::default(), Str::default());
        Some(What::Transition(Reading { condition, status: Some(status), reason, message }.into()))
    };
    let what = match event.reason.as_str() {
        "TaintAdded" | "TaintAdopted" => taint_in(&event.message).map(|taint| {
            let because = event.message.split_once(", as ").and_then(|(_, rest)| Reading::parse(rest)).map(Box::new);
            What::Taint { taint, added: true, took: None, by: None, because }
        }),
        "TaintRemoved" => taint_in(&event.message).map(|taint| What::taint(taint, false)),
        // The node controller says so of a kubelet that has gone silent.
        "NodeNotReady" => ready(if event.source == "kubelet" { Status::False } else { Status::Unknown }),
        "NodeReady" => ready(Status::True),
        "RemovingNode" => Some(What::Left(None)),
        _ => None,
    };
    let times = event.first.into_iter().chain(event.last.filter(|last| event.first != Some(*last)));
    let subject = Subject::Node(event.regarding.key.name.clone());
    times.filter_map(|at| Some(Entry::new(at, subject.clone(), what.clone()?))).collect()
}

/// We write `key=value:Effect`, and upstream `'key:Effect'`.
fn taint_in(note: &str) -> Option<Taint> {
    let spelt = note.split([' ', '\'', ',']).find(|word| word.starts_with(READINESS_PREFIX))?;
    let (rest, effect) = spelt.rsplit_once(':')?;
    let (key, value) = rest.split_once('=').unwrap_or((rest, ""));
    Some(Taint { key: key.into(), value: value.into(), effect: Effect::from(Str::from(effect)), time_added: None })
}

fn of_pod_events(cluster: &Cluster, events: &[KubeEvent]) -> Vec<Entry> {
    let [evicted, refused, scheduled] = POD_REASONS
        .map(|reason| events.iter().filter(move |event| event.regarding.kind == "Pod" && event.reason == reason));
    // A StatefulSet's pods share their names with those before them.
    let mut placements = HashMap::<&Key, Vec<(Time, Str)>>::default();
    for event in scheduled {
        let placement = event.first.zip(event.message.rsplit_once(" to ").map(|(_, node)| node.into()));
        placements.entry(&event.regarding.key).or_default().extend(placement);
    }
    let placed = |pod: &Key| placements.get(pod).into_iter().flatten();
    let mut entries = Vec::new();
    for event in evicted.filter(|event| event.message.starts_with("Marking for deletion")) {
        let (pod, Some(at)) = (&event.regarding.key, event.first) else { continue };
        let still_there = cluster.pods.get(pod).filter(|own| own.terminating).and_then(|own| own.node.clone());
        let node = still_there.or_else(|| Some(placed(pod).filter(|(since, _)| *since < at).max()?.1.clone()));
        let what = What::Evicted { pod: pod.clone(), budgets: [].into() };
        entries.push(Entry::new(at, node.map_or(Subject::Cluster, Subject::Node), what));
    }
    for event in refused {
        let (pod, Some(since)) = (&event.regarding.key, event.first) else { continue };
        if let Some((at, node)) = placed(pod).filter(|(at, _)| since <= *at).min() {
            entries.push(Entry::new(*at, Subject::Node(node.clone()), What::Placed { pod: pod.clone(), since }));
        }
    }
    entries
}
