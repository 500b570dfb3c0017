//! A rule, tried on the past through the same `plan` as the controller's.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap},
    sync::Arc,
};

use chrono::TimeDelta;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use serde::Serialize;

use super::{
    Hold,
    incident::{last_end, peak, spells},
};
use crate::{
    gate::{Ledger, evaluate, plan},
    model::{Cluster, Coverage, Effect, Fate, Key, Kind, Node, Rule, Str, Time, after, fate, grace},
};

/// The values of `nodegate/hold-after` that are tried beside the rule's own, in seconds.
const WAITS: [i64; 4] = [15, 45, 120, 300];
/// A node that a rule holds by this age was held from its start.
const JOINING: TimeDelta = TimeDelta::seconds(3);

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backtest {
    /// In the order of their start, with those of nodes that were joining.
    pub holds: Vec<Hold>,
    pub peak_held: usize,
    /// Each pod once. `None` if the taint evicts and pods were not recorded.
    pub evicted: Option<Vec<Key>>,
    /// How many of the holds were of a node that had just joined. They are in no spell.
    pub joins: usize,
    /// How many nodes the spells have.
    pub nodes: usize,
    pub spells: Vec<Spell>,
    pub gentler: Option<Gentler>,
    pub coverage: Coverage,
}

/// Holds that came together.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Spell {
    pub start: Time,
    pub end: Option<Time>,
    pub nodes: Vec<Str>,
}

/// The shortest `nodegate/hold-after` with which no more than half as many nodes are held.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gentler {
    pub hold_after_seconds: i64,
    pub nodes: usize,
    pub evicted: usize,
}

/// Follows a cluster through time. It is told of each node that changes, and of the time before every change.
pub struct Backtester {
    /// The rule as it is, and then with each longer wait.
    trials: Vec<Trial>,
}

impl Backtester {
    pub fn new(rule: &Rule) -> Self {
        let waits = WAITS.map(TimeDelta::seconds).into_iter().filter(|wait| Some(*wait) > rule.brakes.hold_after);
        let trials = [rule.brakes.hold_after].into_iter().chain(waits.map(Some)).map(|wait| {
            let mut rule = Rule { deleting: false, record: Default::default(), ..rule.enforced() };
            rule.brakes.hold_after = wait;
            Trial::new(rule)
        });
        Self { trials: trials.collect() }
    }

    /// Does what falls due by `now`, on the cluster as it has been since the last change.
    pub fn advance(&mut self, cluster: &Cluster, now: Time) {
        self.trials.iter_mut().for_each(|trial| trial.advance(cluster, now));
    }

    pub fn review(&mut self, cluster: &Cluster, node: &Str, now: Time) {
        self.trials.iter_mut().for_each(|trial| trial.review(cluster, node, now));
    }

    /// At the start, and after a gap.
    pub fn review_all(&mut self, cluster: &Cluster, now: Time) {
        for trial in &mut self.trials {
            let known: Vec<_> =
                trial.selected.iter().filter(|name| !cluster.nodes.contains_key(*name)).cloned().collect();
            // A share of the nodes is a share of them all, from the first one on.
            trial.selected.extend(cluster.selected_by(&trial.rule).map(|node| node.name.clone()));
            known.iter().chain(cluster.nodes.keys()).for_each(|name| trial.review(cluster, name, now));
        }
    }

    pub fn finish(mut self, cluster: &Cluster, coverage: Coverage, now: Time) -> Backtest {
        self.advance(cluster, now);
        let mut results =
            self.trials.into_iter().map(|trial| (trial.rule.brakes.hold_after, trial.finish(cluster, now)));
        let Some((_, own)) = results.next() else { return Backtest::default() };
        let gentler =
            results.find(|(_, other)| own.nodes > 0 && other.nodes * 2 <= own.nodes).map(|(wait, other)| Gentler {
                hold_after_seconds: wait.unwrap_or_default().num_seconds(),
                nodes: other.nodes,
                evicted: other.evicted.map_or(0, |pods| pods.len()),
            });
        Backtest { gentler, coverage, ..own }
    }
}

/// The pods that the taint takes off a node, each with the seconds that it may stay.
type Exposed = Vec<(Key, u64)>;

struct Trial {
    rule: Arc<Rule>,
    selected: HashSet<Str>,
    /// With the place of each one's hold.
    held: HashMap<Str, (usize, Exposed)>,
    /// The nodes that fail and are not held, with the pods that they had when they began to.
    failing: HashMap<Str, Exposed>,
    spared: IndexSet<Str>,
    /// By uid.
    bootstrapped: HashSet<Str>,
    /// When time alone can change a node's verdict. An entry that is not the node's `next_due` is out of date.
    due: BinaryHeap<Reverse<(Time, Str)>>,
    next_due: HashMap<Str, Time>,
    /// Each with whether the node was joining.
    holds: Vec<(Hold, bool)>,
    evicted: IndexSet<Key>,
}

impl Ledger for Trial {
    fn remembers(&self, _: &Rule, node: &Node) -> bool {
        self.held.contains_key(&node.name)
    }

    fn has_room(&self, rule: &Rule, _: &Node) -> bool {
        rule.brakes.max_held.is_none_or(|limit| self.held.len() < limit.of(self.selected.len()))
    }
}

impl Trial {
    fn new(rule: Rule) -> Self {
        Self {
            rule: rule.into(),
            selected: HashSet::default(),
            held: HashMap::default(),
            failing: HashMap::default(),
            spared: IndexSet::new(),
            bootstrapped: HashSet::default(),
            due: BinaryHeap::new(),
            next_due: HashMap::default(),
            holds: vec![],
            evicted: IndexSet::new(),
        }
    }

    fn advance(&mut self, cluster: &Cluster, now: Time) {
        while self.due.peek().is_some_and(|Reverse((at, _))| *at <= now) {
            let Some(Reverse((at, name))) = self.due.pop() else { break };
            if self.next_due.get(&name) == Some(&at) {
                self.next_due.remove(&name);
                self.review(cluster, &name, at);
            }
        }
    }

    /// The node as it would be if only this trial had ever written the rule's taint. `None` if that is how it is.
    fn supposed(&self, node: &Node) -> Option<Node> {
        let (taint, is_held) = (&self.rule.spec.taint, self.held.contains_key(&node.name));
        let is_done = self.bootstrapped.contains(&node.uid);
        if node.taint(taint).is_some() == is_held && !is_done {
            return None;
        }
        let mut node = node.clone();
        node.taints.retain(|own| !own.same_as(taint));
        node.taints.extend(is_held.then(|| taint.clone()));
        if is_done {
            node.annotations = self.rule.bootstrap_keys.iter().map(|key| (key.clone(), Str::default())).collect();
        }
        Some(node)
    }

    fn review(&mut self, cluster: &Cluster, name: &Str, now: Time) {
        let Some(real) = cluster.nodes.get(name).filter(|node| self.rule.selects(node)) else {
            self.selected.remove(name);
            self.failing.remove(name);
            self.spared.shift_remove(name);
            return self.release(cluster, name, now);
        };
        let grew = self.selected.insert(name.clone());
        let supposed = self.supposed(real);
        let node = supposed.as_ref().unwrap_or(real);
        let Some(verdict) = evaluate(&self.rule, node, now) else { return };
        // An earlier recheck does no harm, and keeps a heartbeat from adding an entry.
        if let Some(at) = verdict.recheck.filter(|at| self.next_due.get(name).is_none_or(|known| at < known)) {
            self.next_due.insert(name.clone(), at);
            self.due.push(Reverse((at, name.clone())));
        }
        if verdict.met {
            self.failing.remove(name);
        } else if !verdict.held && !self.failing.contains_key(name) {
            self.failing.insert(name.clone(), self.exposed(cluster, name));
        }
        let plan = plan(node, [&self.rule], self, now);
        if plan.spared.is_empty() {
            self.spared.shift_remove(name);
        } else {
            self.spared.insert(name.clone());
        }
        if !plan.complete.is_empty() {
            self.bootstrapped.insert(real.uid.clone());
        }
        if !plan.hold.is_empty() {
            self.hold(cluster, real, now);
        } else if !plan.release.is_empty() {
            self.release(cluster, name, now);
        } else if grew {
            self.fill_room(cluster, now);
        }
    }

    fn exposed(&self, cluster: &Cluster, node: &Str) -> Exposed {
        let pods = cluster.pods.on_node(node).iter().filter(|pod| pod.is_live() && !pod.mirror);
        let exposed = pods.filter_map(|pod| match fate(&pod.shape, &self.rule.spec.taint) {
            Fate::Evicted(seconds) => Some((pod.key.clone(), seconds)),
            Fate::Unknown | Fate::Stays => None,
        });
        exposed.collect()
    }

    fn hold(&mut self, cluster: &Cluster, real: &Node, now: Time) {
        // If a taint really did evict them while this rule waited, they would still be there.
        let was_emptied = cluster.gates_on(real).any(|taint| taint.effect == Effect::NoExecute);
        let earlier = self.failing.remove(&real.name).filter(|_| was_emptied);
        let exposed = earlier.unwrap_or_else(|| self.exposed(cluster, &real.name));
        self.held.insert(real.name.clone(), (self.holds.len(), exposed));
        let has_flipped =
            real.conditions.iter().any(|condition| condition.flips.iter().any(|flip| flip.from.is_some()));
        let is_joining =
            real.joined().is_some_and(|joined| now - joined <= JOINING) && real.seen.first.is_some() && !has_flipped;
        self.holds.push((Hold { node: real.name.clone(), start: now, end: None }, is_joining));
    }

    fn release(&mut self, cluster: &Cluster, name: &Str, now: Time) {
        let Some((index, exposed)) = self.held.remove(name) else { return };
        self.holds[index].0.end = Some(now);
        self.evict(index, exposed, now);
        self.fill_room(cluster, now);
    }

    fn evict(&mut self, hold: usize, exposed: Exposed, until: Time) {
        let start = self.holds[hold].0.start;
        let has_run_out = |seconds: u64| after(start, grace(seconds)) <= until;
        self.evicted.extend(exposed.into_iter().filter(|(_, seconds)| has_run_out(*seconds)).map(|(pod, _)| pod));
    }

    /// Gives room under `nodegate/max-held` to the node that has been spared longest.
    fn fill_room(&mut self, cluster: &Cluster, now: Time) {
        if let Some(name) = self.spared.first().cloned() {
            self.review(cluster, &name, now);
        }
    }

    fn finish(mut self, cluster: &Cluster, now: Time) -> Backtest {
        let mut lasting: Vec<_> = std::mem::take(&mut self.held).into_values().collect();
        lasting.sort_by_key(|(index, _)| *index);
        lasting.into_iter().for_each(|(index, exposed)| self.evict(index, exposed, now));
        let of_open_nodes = self.holds.iter().filter(|(_, is_joining)| !is_joining);
        let of_open_nodes: Vec<_> = of_open_nodes.map(|(hold, _)| hold.clone()).collect();
        let nodes_of = |holds: &[Hold]| Vec::from_iter(BTreeSet::from_iter(holds.iter().map(|hold| hold.node.clone())));
        let spells = spells(&of_open_nodes).into_iter().map(|spell| &of_open_nodes[spell]);
        let holds: Vec<_> = self.holds.into_iter().map(|(hold, _)| hold).collect();
        let knows_pods = self.rule.spec.taint.effect != Effect::NoExecute || cluster.feed(Kind::Pods).listed;
        Backtest {
            peak_held: peak(&holds),
            evicted: knows_pods.then(|| self.evicted.into_iter().collect()),
            joins: holds.len() - of_open_nodes.len(),
            nodes: nodes_of(&of_open_nodes).len(),
            spells: spells.map(|own| Spell { start: own[0].start, end: last_end(own), nodes: nodes_of(own) }).collect(),
            holds,
            ..Backtest::default()
        }
    }
}
