//! The demo's last hours, worked out backwards from its first moment: the joins, and one finished incident.

use chrono::{SubsecRound, TimeDelta};

use super::seed::gates::SECURITY_AGENT;
use crate::{
    analysis::history::Incident,
    model::{
        Change, Cluster, Event, Fate, Mode, Node, NodeState, Past, Pod, Rule, Status, Taint, Time, Timeline, Update,
        Witness, fate,
    },
};

const LENGTH: TimeDelta = TimeDelta::hours(3);
/// A condition that changed this soon after its node came was the node's first report of it.
const STARTING: TimeDelta = TimeDelta::minutes(5);
const HEARTBEAT: TimeDelta = TimeDelta::minutes(4);
const VICTIMS: usize = 12;

/// Shows `observe` each state of the cluster until `now`, and returns what a timeline would have said of them.
pub fn past(present: &Cluster, now: Time, mut observe: impl FnMut(&Cluster, Time)) -> Past {
    let start = now - LENGTH;
    let mut cluster = present.clone();
    // Those that lack the security agent now had it while its rule was enforced.
    let lately = |node: &Node| {
        let mut node = node.clone();
        let failing =
            node.conditions.iter_mut().filter(|own| own.kind == SECURITY_AGENT.condition && own.status != Status::True);
        failing
            .for_each(|condition| condition.transition = condition.transition.max(Some(now - TimeDelta::minutes(30))));
        node
    };
    let (mut nodes, mut events) = (Vec::new(), incident(present, now));
    for node in &Vec::from_iter(present.nodes.values().map(|node| lately(node))) {
        let created = node.created.unwrap_or(start);
        nodes.extend((created <= start).then(|| as_of(present, node, start)));
        let changed =
            node.conditions.iter().map(|own| own.transition).chain(node.taints.iter().map(|own| own.time_added));
        let times = changed.flatten().chain([created]).filter(|at| start < *at && created <= *at);
        events.extend(times.map(|at| Event::new(at, Change::Put(as_of(present, node, at)))));
    }
    for pod in present.pods.iter() {
        let node = pod.node.as_ref().and_then(|name| present.nodes.get(name));
        if let Some(at) = pod.created.max(node.and_then(|node| node.created)).filter(|at| start < *at) {
            cluster.pods.remove(&pod.key);
            events.push(Event::new(at, Change::Put(Pod::clone(pod))));
        } else if pod.container_trouble().is_some() {
            let at = pod.ready_changed.filter(|at| start < *at).unwrap_or(now - TimeDelta::minutes(8));
            cluster.pods.insert(Pod { ready: true, ready_changed: pod.created, trouble: None, ..Pod::clone(pod) });
            events.push(Event::new(at, Change::Put(Pod::clone(pod))));
        }
    }
    cluster.nodes.clear();
    cluster.load(nodes);
    cluster.timeline.insert(Timeline::default()).start(Witness::Recording, start);
    observe(&cluster, start);
    events.retain(|event| event.at < now);
    events.sort_by_key(|event| event.at);
    let mut beat = start + HEARTBEAT;
    for event in events.into_iter().map(Some).chain([None]) {
        let at = event.as_ref().map_or(now, |event| event.at);
        while beat < at {
            for mut node in Vec::from_iter(cluster.nodes.values().map(|node| Node::clone(node))) {
                node.conditions.iter_mut().for_each(|condition| condition.heartbeat = Some(beat.trunc_subsecs(0)));
                cluster.apply(Event::new(beat, Change::Put(node)));
            }
            observe(&cluster, beat);
            beat += HEARTBEAT;
        }
        if let Some(event) = event {
            cluster.apply(event);
            observe(&cluster, at);
        }
    }
    let mut timeline = cluster.timeline.unwrap_or_default();
    let mut coverage = timeline.coverage();
    coverage.sources.iter_mut().for_each(|covered| covered.to = Some(now));
    Past { entries: timeline.drain().map(std::sync::Arc::unwrap_or_clone).collect(), coverage }
}

/// The node before the changes that came later than `at`.
fn as_of(present: &Cluster, node: &Node, at: Time) -> Node {
    let is_starting = |time: Time| node.created.is_some_and(|created| time - created < STARTING);
    let conditions = node.conditions.iter().cloned().filter_map(|mut condition| {
        let Some(changed) = condition.transition.filter(|changed| at < *changed) else { return Some(condition) };
        condition.status = if condition.status == Status::True { Status::False } else { Status::True };
        (condition.reason, condition.message, condition.transition) =
            (Default::default(), Default::default(), node.created);
        (!is_starting(changed) || condition.kind == "Ready").then_some(condition)
    });
    let mut then = Node { conditions: conditions.collect(), ..node.clone() };
    let rules = || present.rules.values().filter(|rule| rule.is_enforcing() && rule.selects(node));
    let is_ours = |taint: &Taint| rules().any(|rule| rule.spec.taint.same_as(taint));
    then.taints.retain(|taint| !is_ours(taint) && taint.time_added.is_none_or(|added| added <= at));
    let was_ready = then.is_ready();
    then.taints.retain(|taint| !was_ready || taint.key != Incident::NOT_READY);
    let may_hold = |rule: &Rule| rule.spec.enforcement_mode == Mode::Continuous || rule.holds(node) || is_starting(at);
    let holding: Vec<_> = rules().filter(|rule| may_hold(rule) && rule.first_unmet(&then).is_some()).collect();
    then.taints.extend(holding.into_iter().map(|rule| rule.spec.taint.clone()));
    then
}

/// Why the security agent's rule is a dry run: it was enforced, and its agent then restarted all over one zone.
fn incident(present: &Cluster, now: Time) -> Vec<Event> {
    let Some(rule) = present.rules.get(SECURITY_AGENT.rule) else { return vec![] };
    let (began, minutes) = (now - TimeDelta::minutes(42), TimeDelta::minutes);
    let mut events = vec![
        Event::new(began - minutes(13), Change::Put(rule.enforced())),
        Event::new(began + minutes(7), Change::Put(Rule::clone(rule))),
    ];
    let is_steady = |node: &&Node| {
        let is_old = node.conditions.iter().all(|condition| condition.transition < Some(began - minutes(13)));
        is_old && present.state_of(node) == NodeState::Open && rule.first_unmet(node).is_none()
    };
    let steady: Vec<_> = present.selected_by(rule).filter(is_steady).collect();
    let victims = steady.iter().filter(|node| node.zone() == steady[0].zone()).take(VICTIMS);
    for (number, &node) in (0..).zip(victims) {
        let failed = began + TimeDelta::seconds(number * 3);
        let (held, back) = (failed + TimeDelta::milliseconds(12), failed + minutes(2));
        let mut sick = node.clone();
        for condition in sick.conditions.iter_mut().filter(|condition| condition.kind == SECURITY_AGENT.condition) {
            (condition.status, condition.transition) = (Status::False, Some(failed));
            (condition.reason, condition.message) = ("RulesReloading".into(), "loading a new rule set".into());
        }
        events.push(Event::new(failed, Change::Put(sick.clone())));
        sick.taints.push(Taint { time_added: Some(held), ..rule.spec.taint.clone() });
        events.extend([Event::new(held, Change::Put(sick)), Event::new(back, Change::Put(node.clone()))]);
        let pods = present.pods.on_node(&node.name).iter().filter(|pod| pod.created < Some(began));
        for pod in pods.filter(|pod| matches!(fate(&pod.shape, &rule.spec.taint), Fate::Evicted(0))) {
            let gone: Update = Change::<Pod>::Deleted(pod.key.clone()).into();
            events.push(Event::new(held + TimeDelta::milliseconds(200), gone));
            events.push(Event::new(back + TimeDelta::seconds(4), Change::Put(Pod::clone(pod))));
        }
    }
    events
}
