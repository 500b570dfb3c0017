//! Everything that is known of a cluster, and how a change alters it.

use std::sync::Arc;

use foldhash::HashSet;
use imbl::OrdMap;
use strum::EnumCount;

use super::*;

/// Cloning shares all storage, so a clone is a snapshot that other threads can read at leisure.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub nodes: OrdMap<Str, Arc<Node>>,
    pub rules: OrdMap<Str, Arc<Rule>>,
    /// By namespace.
    pub leases: OrdMap<Str, Lease>,
    pub pods: Pods,
    pub daemon_sets: OrdMap<Key, Arc<DaemonSet>>,
    pub budgets: OrdMap<Key, Arc<Budget>>,
    /// `None` where nobody will read it.
    pub timeline: Option<Timeline>,
    /// For objects read from files, the latest time that they mention. It stands in for the clock.
    pub saved_at: Option<Time>,
    feeds: [Feed; Kind::COUNT],
}

/// One step of a list and watch.
#[derive(Debug)]
pub enum Change<T> {
    /// Every object of the kind. Those not in it are gone.
    Listed(Vec<T>),
    Put(T),
    Deleted(T),
}

/// What changes have touched.
#[derive(Debug, Default)]
pub struct Touched {
    pub nodes: HashSet<Str>,
    /// Too many nodes to name, or a whole list.
    pub all_nodes: bool,
    /// A rule came, went or changed in what it asks for.
    pub rule_intent: bool,
    /// Pods, DaemonSets or budgets.
    pub workloads: bool,
    pub feeds: bool,
}

impl Touched {
    /// Bounds the memory owed to a reader that has stopped reading.
    const MOST_NAMES: usize = 100_000;

    pub fn everything() -> Self {
        Self { nodes: HashSet::default(), all_nodes: true, rule_intent: true, workloads: true, feeds: true }
    }

    pub fn merge(&mut self, other: &Touched) {
        self.nodes.extend(other.nodes.iter().cloned());
        self.all_nodes |= other.all_nodes || self.nodes.len() > Self::MOST_NAMES;
        if self.all_nodes {
            self.nodes = HashSet::default();
        }
        self.rule_intent |= other.rule_intent;
        self.workloads |= other.workloads;
        self.feeds |= other.feeds;
    }
}

/// A kind of object that a [`Cluster`] keeps.
pub trait Object: serde::de::DeserializeOwned + Send + 'static {
    const KIND: Kind;

    /// Use [`Cluster::apply`]. `now` is `None` for objects from a file.
    fn apply(change: Change<Self>, cluster: &mut Cluster, now: Option<Time>, touched: &mut Touched);
}

impl Cluster {
    /// Applies a change that a watch delivered at `now`.
    pub fn apply<T: Object>(&mut self, change: Change<T>, now: Time) -> Touched {
        self.change(change, Some(now))
    }

    /// Sets all objects of a kind, as read from a file.
    pub fn load<T: Object>(&mut self, objects: Vec<T>) {
        self.change(Change::Listed(objects), None);
    }

    fn change<T: Object>(&mut self, change: Change<T>, now: Option<Time>) -> Touched {
        let mut touched = Touched { feeds: matches!(change, Change::Listed(_)), ..Touched::default() };
        T::apply(change, self, now, &mut touched);
        if touched.feeds {
            *self.feed_mut(T::KIND) = Feed { listed: true, ..Feed::default() };
        }
        touched
    }

    pub fn feed(&self, kind: Kind) -> &Feed {
        &self.feeds[kind as usize]
    }

    pub fn feed_mut(&mut self, kind: Kind) -> &mut Feed {
        &mut self.feeds[kind as usize]
    }

    /// Whether all of these kinds are listed and current.
    pub fn is_live(&self, kinds: &[Kind]) -> bool {
        kinds.iter().all(|&kind| self.feed(kind).is_live())
    }

    pub fn selected_by(&self, rule: &Rule) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(Arc::as_ref).filter(|node| rule.selects(node))
    }

    /// A Lease that somebody holds, in any namespace.
    pub fn live_lease(&self, now: Time) -> Option<&Lease> {
        self.leases.values().find(|lease| lease.is_live(now))
    }

    pub fn record(&mut self, at: Time, subject: Subject, what: What) {
        if let Some(timeline) = &mut self.timeline {
            timeline.record(at, subject, what);
        }
    }

    /// `now`, unless this is the first list: what was there before we looked is no news.
    fn news_at(&self, kind: Kind, now: Option<Time>) -> Option<Time> {
        now.filter(|_| self.feed(kind).listed)
    }

    fn put_node(&mut self, mut node: Node, now: Option<Time>) {
        let news = self.news_at(Kind::Nodes, now);
        match (self.nodes.get(&node.name).filter(|old| old.uid == node.uid), news) {
            (Some(old), Some(now)) => {
                node.follow(old, now, |kind| {
                    let needing = |rule: &&Arc<Rule>| rule.spec.conditions.iter().any(|need| need.kind == *kind);
                    self.rules.values().filter(needing).filter_map(|rule| rule.brakes.stale_after).min()
                });
                if let Some(timeline) = &mut self.timeline {
                    let rules: Vec<_> = self.rules.values().collect();
                    timeline.record_node(old, &node, rules.into_iter(), now);
                }
            }
            _ => {
                node.seen = Seen { first: now, changed: news, condition_dropped: None };
                if let Some(now) = news {
                    self.record(now, Subject::Node(node.name.clone()), What::Joined);
                }
            }
        }
        self.nodes.insert(node.name.clone(), Arc::new(node));
    }

    fn remove_node(&mut self, name: &Str, now: Option<Time>) {
        if let (Some(_), Some(now)) = (self.nodes.remove(name), now) {
            self.record(now, Subject::Node(name.clone()), What::Left);
        }
    }

    /// True if it changed in what it asks for.
    fn put_rule(&mut self, mut rule: Rule, now: Option<Time>) -> bool {
        let old = self.rules.get(&rule.name).filter(|old| old.uid == rule.uid);
        let changed = !old.is_some_and(|old| old.same_intent(&rule));
        rule.seen_changed = old.and_then(|old| old.seen_changed);
        if let Some(now) = self.news_at(Kind::Rules, now).filter(|_| changed) {
            rule.seen_changed = Some(now);
            if let Some(timeline) = &mut self.timeline {
                timeline.record_rule(old.map(Arc::as_ref), &rule, now);
            }
        }
        self.rules.insert(rule.name.clone(), Arc::new(rule));
        changed
    }

    fn remove_rule(&mut self, name: &Str, now: Option<Time>) {
        if let (Some(_), Some(now)) = (self.rules.remove(name), now) {
            self.record(now, Subject::Rule(name.clone()), What::Rule("deleted"));
        }
    }

    fn put_lease(&mut self, mut lease: Lease, now: Option<Time>) {
        // Clocks differ between machines, so a renewal that we see counts from when we see it.
        if let Some(now) = now {
            lease.renewed = match self.leases.get(&lease.namespace) {
                Some(old) if old.claimed_renewal == lease.claimed_renewal => old.renewed,
                Some(_) => Some(now),
                None => lease.renewed.map(|claimed| claimed.min(now)),
            };
        }
        self.leases.insert(lease.namespace.clone(), lease);
    }
}

/// The keys of `known` that a new list lacks.
fn vanished<'a, V>(known: &OrdMap<Str, V>, listed: impl Iterator<Item = &'a Str>) -> Vec<Str> {
    let listed: HashSet<_> = listed.collect();
    known.keys().filter(|name| !listed.contains(name)).cloned().collect()
}

impl Object for Node {
    const KIND: Kind = Kind::Nodes;

    fn apply(change: Change<Self>, cluster: &mut Cluster, now: Option<Time>, touched: &mut Touched) {
        match change {
            Change::Listed(nodes) => {
                touched.all_nodes = true;
                for name in vanished(&cluster.nodes, nodes.iter().map(|node| &node.name)) {
                    cluster.remove_node(&name, now);
                }
                nodes.into_iter().for_each(|node| cluster.put_node(node, now));
            }
            Change::Put(node) => {
                touched.nodes.insert(node.name.clone());
                cluster.put_node(node, now);
            }
            Change::Deleted(node) => {
                cluster.remove_node(&node.name, now);
                touched.nodes.insert(node.name);
            }
        }
    }
}

impl Object for Rule {
    const KIND: Kind = Kind::Rules;

    fn apply(change: Change<Self>, cluster: &mut Cluster, now: Option<Time>, touched: &mut Touched) {
        touched.rule_intent = true;
        match change {
            Change::Listed(rules) => {
                for name in vanished(&cluster.rules, rules.iter().map(|rule| &rule.name)) {
                    cluster.remove_rule(&name, now);
                }
                rules.into_iter().for_each(|rule| _ = cluster.put_rule(rule, now));
            }
            Change::Put(rule) => touched.rule_intent = cluster.put_rule(rule, now),
            Change::Deleted(rule) => cluster.remove_rule(&rule.name, now),
        }
    }
}

impl Object for Lease {
    const KIND: Kind = Kind::Leases;

    fn apply(change: Change<Self>, cluster: &mut Cluster, now: Option<Time>, _: &mut Touched) {
        match change {
            Change::Listed(leases) => {
                for namespace in vanished(&cluster.leases, leases.iter().map(|lease| &lease.namespace)) {
                    cluster.leases.remove(&namespace);
                }
                leases.into_iter().for_each(|lease| cluster.put_lease(lease, now));
            }
            Change::Put(lease) => cluster.put_lease(lease, now),
            Change::Deleted(lease) => _ = cluster.leases.remove(&lease.namespace),
        }
    }
}

impl Object for Pod {
    const KIND: Kind = Kind::Pods;

    fn apply(change: Change<Self>, cluster: &mut Cluster, _: Option<Time>, touched: &mut Touched) {
        touched.workloads = true;
        match change {
            Change::Listed(pods) => cluster.pods = pods.into_iter().collect(),
            Change::Put(pod) => cluster.pods.insert(pod),
            Change::Deleted(pod) => cluster.pods.remove(&pod),
        }
    }
}

fn apply_keyed<T>(change: Change<T>, objects: &mut OrdMap<Key, Arc<T>>, key: fn(&T) -> Key) {
    match change {
        Change::Listed(listed) => {
            *objects = listed.into_iter().map(|object| (key(&object), Arc::new(object))).collect()
        }
        Change::Put(object) => _ = objects.insert(key(&object), Arc::new(object)),
        Change::Deleted(object) => _ = objects.remove(&key(&object)),
    }
}

impl Object for DaemonSet {
    const KIND: Kind = Kind::DaemonSets;

    fn apply(change: Change<Self>, cluster: &mut Cluster, _: Option<Time>, touched: &mut Touched) {
        touched.workloads = true;
        apply_keyed(change, &mut cluster.daemon_sets, |set| set.key.clone());
    }
}

impl Object for Budget {
    const KIND: Kind = Kind::Budgets;

    fn apply(change: Change<Self>, cluster: &mut Cluster, _: Option<Time>, touched: &mut Touched) {
        touched.workloads = true;
        apply_keyed(change, &mut cluster.budgets, |budget| budget.key.clone());
    }
}
