//! How a timeline's entries become incidents.

use chrono::TimeDelta;
use nodegate::{
    analysis::history::history,
    model::{Change, Cluster, Event, Key, Kind, Node, Timeline},
    report::{incident_headline, joins_sentence},
};
use serde_json::json;

use crate::{
    churn::start,
    support::{merged, node, taint},
};

const CILIUM: &str = "node.cilium.io/agent-not-ready";

/// Each step is a second, a node, and whether Cilium's taint is on it. Nodes a to c are old; any other joins.
fn told(steps: &[(i64, &str, bool)]) -> Vec<String> {
    let at = |second| start() + TimeDelta::seconds(second);
    let made = |name: &str, is_held: bool| -> Node {
        let born = steps.iter().find(|(_, own, _)| *own == name && name > "c").map_or(-86_400, |(second, ..)| *second);
        let taints = Vec::from_iter(is_held.then(|| taint(CILIUM, "NoSchedule")));
        let patch = json!({"metadata": {"creationTimestamp": at(born)}, "spec": {"taints": taints}});
        serde_json::from_value(merged(node(name, &[], &[]), patch)).unwrap()
    };
    let mut cluster = Cluster::default();
    cluster.timeline = Some(Timeline::default());
    cluster.feed_mut(Kind::Rules).listed = true;
    cluster.apply(Event::new(start(), Change::Listed(["a", "b", "c"].map(|name| made(name, false)).into())));
    for (second, name, is_held) in steps {
        cluster.apply(Event::new(at(*second), Change::Put(made(name, *is_held))));
    }
    let history = history(&cluster, at(3600)).unwrap();
    history
        .incidents
        .iter()
        .map(|incident| incident_headline(incident, at(3600)))
        .chain(joins_sentence(&history))
        .collect()
}

#[test]
fn holds_that_come_together_are_one_incident_and_routine_joins_are_none() {
    type Case = (&'static [(i64, &'static str, bool)], &'static [&'static str]);
    let cases: [Case; 6] = [
        (
            &[(10, "a", true), (20, "a", false), (70, "a", true), (80, "a", false)],
            &["cilium held 1 node for 70s, on and off"],
        ),
        (&[(10, "a", true), (20, "b", true), (100, "a", false), (190, "b", false)], &["cilium held 2 nodes for 3m"]),
        (
            &[(10, "a", true), (40, "a", false), (900, "b", true), (920, "b", false)],
            &["cilium held 1 node for 30s", "cilium held 1 node for 20s"],
        ),
        (&[(3000, "a", true)], &["cilium has held 1 node for 10m"]),
        (&[(10, "x", true), (20, "y", true), (50, "x", false), (60, "y", false)], &["2 nodes joined as usual"]),
        (&[(10, "x", true), (1810, "x", false)], &["cilium held 1 node for 30m"]),
    ];
    for (steps, expected) in cases {
        assert_eq!(told(steps), expected, "{steps:?}");
    }
}

/// A node that joined Ready a minute ago fails, and is deleted.
#[test]
fn a_node_that_dies_is_an_incident_unless_it_was_drained() {
    for (is_cordoned, incidents) in [(false, 1), (true, 0)] {
        let made = |ready| -> Node {
            let patch = json!({"metadata": {"creationTimestamp": start()}, "spec": {"unschedulable": is_cordoned}});
            serde_json::from_value(merged(node("a", &[], &[("Ready", ready)]), patch)).unwrap()
        };
        let mut cluster = Cluster::default();
        cluster.timeline = Some(Timeline::default());
        let changes =
            [Change::Listed(vec![made("True")]), Change::Put(made("False")), Change::Deleted(Key::new("", "a"))];
        for (second, change) in [10, 60, 70].into_iter().zip(changes) {
            cluster.apply(Event::new(start() + TimeDelta::seconds(second), change));
        }
        assert_eq!(history(&cluster, start() + TimeDelta::hours(1)).unwrap().incidents.len(), incidents);
    }
}
