//! The kinds of object that a [`Cluster`] keeps, and how a change to one is taken in.

use std::sync::Arc;

use chrono::TimeDelta;
use foldhash::HashSet;
use imbl::OrdMap;
use k8s_openapi::api::{apps, coordination, core, policy};

use super::{
    ApiResource, Budget, Change, Cluster, DaemonSet, Key, Kind, LEASE_NAME, Lease, Node, Pod, RULE_API_VERSION,
    RULE_KIND, Registered, Rule, Slim, Str, Subject, Time, Touched, Unreadable, What, Witness, after,
    cluster::DELETED_RULE_KEPT, news::rule_news, node::Arrival,
};

/// What a kind is read for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Writes are decided by it.
    Core,
    /// It is listed after the nodes, and not again after every broken connection.
    Workload,
    /// Like a workload, but only some answers need it. Where it is missing, those say so and nothing else does.
    Extra,
    /// It is never listed whole.
    OnRequest,
}

/// A kind of object that a [`Cluster`] keeps. Each also has a line in the register in `kind.rs`.
pub trait Object: Registered + Stored + Slim + serde::de::DeserializeOwned + Send + 'static {
    const RESOURCE: ApiResource<'static>;
    /// Other API groups under which saved files may hold it.
    const FORMER_GROUPS: &[&str] = &[];
    const ROLE: Role = Role::Core;
    /// Those of one namespace are of use to somebody who may not list them all.
    const IS_NAMESPACED: bool = false;

    /// Which objects to list and watch, if not all.
    fn field_selector() -> Option<String> {
        None
    }

    fn key(&self) -> Key;

    /// For a kind that is kept by its key: what the timeline should say of a change.
    fn news(&self, _old: &Self) -> Option<What> {
        None
    }
}

/// How a [`Cluster`] takes in a change. The register implements it for kinds that are kept by their key.
pub trait Stored: Sized {
    /// Use [`Cluster::apply`]. `now` is `None` for objects from a file.
    fn apply(change: Change<Self>, cluster: &mut Cluster, now: Option<Time>, touched: &mut Touched);
}

impl Cluster {
    /// `now`, unless this is the first list: what was there before we looked is no news.
    fn news_at(&self, kind: Kind, now: Option<Time>) -> Option<Time> {
        if self.feed(kind).listed { now } else { None }
    }

    fn put_node(&mut self, mut node: Node, now: Option<Time>, arrival: Arrival) {
        let news = self.news_at(Kind::Nodes, now);
        match (self.nodes.get(&node.name).filter(|old| old.uid == node.uid), news) {
            (Some(old), Some(now)) => {
                node.follow(old, arrival, now, |kind| {
                    let needing = |rule: &&Arc<Rule>| rule.spec.conditions.iter().any(|need| need.kind == *kind);
                    self.rules.values().filter(needing).filter_map(|rule| rule.brakes.stale_after).min()
                });
                let news = if self.timeline.is_some() { self.node_news(old, &node, now) } else { vec![] };
                for what in news {
                    self.record(now, Subject::Node(node.name.clone()), what);
                }
            }
            _ => {
                node.start_watching(now, self.server_ahead);
                node.seen.changed = news;
                if arrival == Arrival::Watched {
                    for condition in &mut node.conditions {
                        condition.heard = news;
                    }
                }
                if let Some(now) = news {
                    self.record(now, Subject::Node(node.name.clone()), What::Joined);
                }
            }
        }
        self.nodes.insert(node.name.clone(), Arc::new(node));
    }

    fn remove_node(&mut self, name: &Str, now: Option<Time>) {
        if let (Some(node), Some(now)) = (self.nodes.remove(name), now) {
            self.record(now, Subject::Node(name.clone()), What::Left(Some(node)));
        }
    }

    /// True if it changed in what it asks for.
    fn put_rule(&mut self, mut rule: Rule, now: Option<Time>) -> bool {
        let old = self.rules.get(&rule.name).filter(|old| old.uid == rule.uid);
        let is_new = old.is_none();
        let changed = !old.is_some_and(|old| old.same_intent(&rule));
        rule.seen_changed = old.and_then(|old| old.seen_changed);
        if let Some(now) = self.news_at(Kind::Rules, now)
            && changed
        {
            rule.seen_changed = Some(now);
            let what = rule_news(old.map(Arc::as_ref), &rule);
            self.record(now, Subject::Rule(rule.name.clone()), what);
        }
        // A restore of etcd can bring it back.
        self.deleted_rules.remove(&rule.uid);
        if let Some(namesake) = self.rules.insert(rule.name.clone(), Arc::new(rule))
            && is_new
        {
            self.remember_deleted(namesake, now);
        }
        changed
    }

    fn remove_rule(&mut self, name: &Str, now: Option<Time>) {
        if let (Some(rule), Some(at)) = (self.rules.remove(name), now) {
            self.record(at, Subject::Rule(name.clone()), What::Rule("deleted"));
            self.remember_deleted(rule, now);
        }
    }

    fn remember_deleted(&mut self, rule: Arc<Rule>, now: Option<Time>) {
        if let (true, Some(now)) = (rule.deleting, now) {
            let mut kept: OrdMap<_, _> =
                self.deleted_rules.clone().into_iter().filter(|(_, (_, at))| now - *at < DELETED_RULE_KEPT).collect();
            kept.insert(rule.uid.clone(), (rule, now));
            self.deleted_rules = kept;
        }
    }

    fn put_lease(&mut self, mut lease: Lease, now: Option<Time>) {
        // Clocks differ between machines, so a renewal that we see counts from when we see it.
        if let Some(now) = now {
            lease.renewed = match self.leases.get(&lease.namespace) {
                Some(old) if old.version == lease.version => old.renewed,
                Some(_) => Some(now),
                None => lease.renewed.map(|at| after(at, TimeDelta::seconds(-self.server_ahead)).min(now)),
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
    const RESOURCE: ApiResource<'static> = ApiResource::of::<core::v1::Node>();

    fn key(&self) -> Key {
        Key::global(&self.name)
    }
}

impl Stored for Node {
    fn apply(change: Change<Self>, cluster: &mut Cluster, now: Option<Time>, touched: &mut Touched) {
        match change {
            Change::Listed(nodes) => {
                touched.all_nodes = true;
                if let (Some(timeline), Some(now)) = (&mut cluster.timeline, now) {
                    timeline.start(Witness::Watch, now);
                }
                for name in vanished(&cluster.nodes, nodes.iter().map(|node| &node.name)) {
                    cluster.remove_node(&name, now);
                }
                for node in nodes {
                    cluster.put_node(node, now, Arrival::Listed);
                }
            }
            Change::Put(node) => {
                let name = node.name.clone();
                cluster.put_node(node, now, Arrival::Watched);
                touched.nodes.insert(name);
            }
            Change::Deleted(key) | Change::Unreadable(Unreadable { key, .. }) => {
                cluster.remove_node(&key.name, now);
                touched.nodes.insert(key.name);
            }
        }
    }
}

impl Object for Rule {
    const RESOURCE: ApiResource<'static> =
        ApiResource { api_version: RULE_API_VERSION, kind: RULE_KIND, plural: "nodereadinessrules" };

    fn key(&self) -> Key {
        Key::global(&self.name)
    }
}

impl Stored for Rule {
    fn apply(change: Change<Self>, cluster: &mut Cluster, now: Option<Time>, touched: &mut Touched) {
        touched.rule_intent = true;
        match change {
            Change::Listed(rules) => {
                for name in vanished(&cluster.rules, rules.iter().map(|rule| &rule.name)) {
                    cluster.remove_rule(&name, now);
                }
                for rule in rules {
                    cluster.put_rule(rule, now);
                }
            }
            Change::Put(rule) => touched.rule_intent = cluster.put_rule(rule, now),
            Change::Deleted(key) | Change::Unreadable(Unreadable { key, .. }) => cluster.remove_rule(&key.name, now),
        }
    }
}

impl Object for Lease {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<coordination::v1::Lease>();

    fn field_selector() -> Option<String> {
        Some(format!("metadata.name={LEASE_NAME}"))
    }

    fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

impl Stored for Lease {
    fn apply(change: Change<Self>, cluster: &mut Cluster, now: Option<Time>, _: &mut Touched) {
        match change {
            Change::Listed(leases) => {
                for namespace in vanished(&cluster.leases, leases.iter().map(|lease| &lease.namespace)) {
                    cluster.leases.remove(&namespace);
                }
                for lease in leases {
                    cluster.put_lease(lease, now);
                }
            }
            Change::Put(lease) => cluster.put_lease(lease, now),
            Change::Deleted(key) | Change::Unreadable(Unreadable { key, .. }) => {
                _ = cluster.leases.remove(&key.namespace)
            }
        }
    }
}

impl Object for Pod {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<core::v1::Pod>();
    const ROLE: Role = Role::Workload;
    const IS_NAMESPACED: bool = true;

    fn key(&self) -> Key {
        self.key.clone()
    }
}

impl Stored for Pod {
    fn apply(change: Change<Self>, cluster: &mut Cluster, now: Option<Time>, _: &mut Touched) {
        if let (Some(_), Some(now)) = (&cluster.timeline, now) {
            let news = match &change {
                Change::Put(pod) => cluster.pods.get(&pod.key).and_then(|old| cluster.pod_news(old, Some(pod), now)),
                Change::Deleted(key) => cluster.pods.get(key).and_then(|old| cluster.pod_news(old, None, now)),
                Change::Listed(_) | Change::Unreadable(_) => None,
            };
            news.into_iter().for_each(|(subject, what)| cluster.record(now, subject, what));
        }
        match change {
            Change::Listed(pods) => {
                cluster.pods = pods.into_iter().collect();
                cluster.pod_queries.clear();
            }
            Change::Put(pod) => cluster.pods.insert(pod),
            Change::Deleted(key) | Change::Unreadable(Unreadable { key, .. }) => cluster.pods.remove(&key),
        }
    }
}

/// [`Stored::apply`] for a kind that is simply kept by its key.
pub(super) fn apply_keyed<T: Object>(change: Change<T>, objects: &mut OrdMap<Key, Arc<T>>) {
    match change {
        Change::Listed(listed) => {
            *objects = listed.into_iter().map(|object| (object.key(), Arc::new(object))).collect()
        }
        Change::Put(object) => _ = objects.insert(object.key(), Arc::new(object)),
        Change::Deleted(key) | Change::Unreadable(Unreadable { key, .. }) => _ = objects.remove(&key),
    }
}

impl Object for DaemonSet {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<apps::v1::DaemonSet>();
    const FORMER_GROUPS: &[&str] = &["extensions"];
    const ROLE: Role = Role::Workload;
    const IS_NAMESPACED: bool = true;

    fn key(&self) -> Key {
        self.key.clone()
    }
}

impl Object for Budget {
    const RESOURCE: ApiResource<'static> = ApiResource::of::<policy::v1::PodDisruptionBudget>();
    const ROLE: Role = Role::Workload;
    const IS_NAMESPACED: bool = true;

    fn key(&self) -> Key {
        self.key.clone()
    }

    fn news(&self, old: &Self) -> Option<What> {
        (self.status.is_breached() && !old.status.is_breached()).then(|| What::Breached(self.key.clone()))
    }
}
