//! Everything that is known of a cluster, and how a change alters it.

use std::sync::Arc;

use chrono::TimeDelta;
use imbl::{OrdMap, OrdSet};
use indexmap::IndexSet;
use strum::EnumCount;

use super::{
    Change, Event, Feed, FeedChange, Gap, Key, Kind, Knowledge, KubeEvents, Lease, Node, NodeClaim, Object, Outage,
    Pod, PodQuery, Pods, Role, Rule, Str, Subject, Tables, Time, Timeline, Unreadable, Update, What,
};

/// An outage that is shorter keeps no reporter from writing for long.
const LONG_OUTAGE: TimeDelta = TimeDelta::seconds(5);
/// How long a deleted rule is remembered: longer than a watch can lag, plus the longest that a request can take.
pub(super) const DELETED_RULE_KEPT: TimeDelta = TimeDelta::minutes(5);

/// Cloning shares all storage, so a clone is a snapshot that other threads can read at leisure.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub nodes: OrdMap<Str, Arc<Node>>,
    pub rules: OrdMap<Str, Arc<Rule>>,
    /// Rules that were deleted lately, and when, by uid. A taint of theirs may still be on its way to a node.
    pub deleted_rules: OrdMap<Str, (Arc<Rule>, Time)>,
    /// By namespace.
    pub leases: OrdMap<Str, Lease>,
    pub pods: Pods,
    /// The parts of `pods` that were read by themselves, while they are not listed whole.
    pub(super) pod_queries: OrdSet<PodQuery>,
    pub node_claims: OrdMap<Key, Arc<NodeClaim>>,
    /// The keys that NodeClaims have named as startup taints since they were listed.
    pub(super) startup_taint_keys: OrdSet<Str>,
    pub events: KubeEvents,
    /// Every other kind.
    pub tables: Arc<Tables>,
    pub knowledge: Knowledge,
    /// `None` where nobody will read it.
    pub timeline: Option<Timeline>,
    /// For objects read from files, the latest time that they mention. It stands in for the clock.
    pub saved_at: Option<Time>,
    /// Set, beside `saved_at`, for a moment of a recording.
    pub replay: Option<Replay>,
    /// How many seconds the API server's clock is ahead of ours.
    pub server_ahead: i64,
    feeds: Arc<[Feed; Kind::COUNT]>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Replay {
    /// A piece from about this time could not be read, so some objects may be missing or out of date.
    pub damaged: Option<Time>,
}

/// What changes have touched.
#[derive(Debug, Default)]
pub struct Touched {
    /// In the order of their first change.
    pub nodes: IndexSet<Str, foldhash::fast::RandomState>,
    /// Too many nodes to name, or a whole list.
    pub all_nodes: bool,
    /// A rule came, went or changed in what it asks for.
    pub rule_intent: bool,
    /// A key has come to be known as a startup taint's, or has ceased to.
    pub taint_classes: bool,
    /// Anything but nodes, rules and Leases.
    pub workloads: bool,
    pub feeds: bool,
    /// Our clock was set, or the machine slept.
    pub clock: bool,
}

impl Touched {
    /// Bounds the memory owed to a reader that has stopped reading.
    const MOST_NAMES: usize = 100_000;

    pub fn everything() -> Self {
        Self { all_nodes: true, rule_intent: true, workloads: true, feeds: true, ..Self::default() }
    }

    pub fn merge(&mut self, other: &Touched) {
        self.nodes.extend(other.nodes.iter().cloned());
        self.all_nodes |= other.all_nodes || self.nodes.len() > Self::MOST_NAMES;
        if self.all_nodes {
            self.nodes = IndexSet::default();
        }
        self.rule_intent |= other.rule_intent;
        self.taint_classes |= other.taint_classes;
        self.workloads |= other.workloads;
        self.feeds |= other.feeds;
        self.clock |= other.clock;
    }
}

impl Cluster {
    pub fn apply(&mut self, Event { at, update }: Event) -> Touched {
        match update {
            Update::Objects(change) => change.apply(self, at),
            Update::Feed(kind, change) => self.change_feed(kind, change, at),
            Update::SomePods(query, pods) => self.add_pods(query, pods),
            Update::Events(regarding, events) => {
                self.events.put(regarding, events);
                Touched { workloads: true, feeds: true, ..Touched::default() }
            }
            Update::Note(subject, what) => {
                self.record(at, subject, what);
                Touched::default()
            }
            Update::Past(past) => {
                self.timeline.get_or_insert_default().put_before(past);
                Touched { workloads: true, feeds: true, ..Touched::default() }
            }
            Update::ServerClock { earliest, latest } => self.compare_clocks(earliest - at, latest - at),
            Update::ClockJumped => self.start_watching_anew(at),
        }
    }

    /// Sets all objects of a kind, as read from a file.
    pub fn load<T: Object>(&mut self, objects: Vec<T>) {
        self.change(Change::Listed(objects), None);
    }

    pub(super) fn change<T: Object>(&mut self, change: Change<T>, now: Option<Time>) -> Touched {
        let is_list = matches!(change, Change::Listed(_));
        let mut touched = Touched { feeds: is_list, workloads: T::ROLE != Role::Core, ..Touched::default() };
        let was_unreadable = |key: &Key| self.feed(T::KIND).unreadable.contains_key(key);
        let mended = match &change {
            Change::Put(object) if !self.feed(T::KIND).unreadable.is_empty() => Some(object.key()),
            Change::Deleted(key) => Some(key.clone()),
            _ => None,
        };
        if let Some(key) = mended.filter(was_unreadable) {
            self.feed_mut(T::KIND).unreadable.remove(&key);
            touched.feeds = true;
        }
        if let Change::Unreadable(Unreadable { key, cause }) = &change {
            self.feed_mut(T::KIND).unreadable.insert(key.clone(), cause.clone());
            touched.feeds = true;
        }
        T::apply(change, self, now, &mut touched);
        if is_list {
            let feed = self.feed_mut(T::KIND);
            feed.listed = feed.only_in.is_none();
            feed.progress = 0;
        }
        touched
    }

    /// A whole list, and the watch after it, know better.
    fn add_pods(&mut self, query: PodQuery, pods: Vec<Pod>) -> Touched {
        let feed = self.feed(Kind::Pods);
        if feed.listed || feed.only_in.is_some() {
            return Touched::default();
        }
        for pod in pods {
            self.pods.insert(pod);
        }
        self.pod_queries.insert(query);
        Touched { workloads: true, feeds: true, ..Touched::default() }
    }

    /// Whether `pods` has all that the query asks for.
    pub fn knows_pods(&self, query: &PodQuery) -> bool {
        self.feed(Kind::Pods).listed || self.pod_queries.contains(query)
    }

    /// Whether the pods that have no node were read, if only in one namespace.
    pub fn knows_waiting_pods(&self) -> bool {
        self.knows_pods(&PodQuery::Unscheduled) || self.feed(Kind::Pods).only_in.is_some()
    }

    pub fn knows_pods_in(&self, namespace: &Str) -> bool {
        self.feed(Kind::Pods).covers(namespace)
    }

    /// Whether a pod of this namespace that is not among those on the node is surely not there.
    pub fn knows_pods_on(&self, node: &Str, namespace: &Str) -> bool {
        self.knows_pods_in(namespace) || self.knows_pods(&PodQuery::OnNode(node.clone()))
    }

    /// How many kinds, queries and objects' Events have been read.
    pub fn parts_read(&self) -> usize {
        let kinds = self.feeds.iter().filter(|feed| feed.listed || feed.only_in.is_some());
        let past = self.timeline.as_ref().map_or(0, |timeline| timeline.coverage.sources.len());
        kinds.count() + self.pod_queries.len() + self.events.objects() + past
    }

    fn change_feed(&mut self, kind: Kind, change: FeedChange, now: Time) -> Touched {
        let feed = self.feed_mut(kind);
        let before = feed.clone();
        match change {
            FeedChange::Progress(objects) => feed.progress = objects,
            FeedChange::Unreadable(all) => {
                feed.unreadable = all.into_iter().map(|Unreadable { key, cause }| (key, cause)).collect()
            }
            FeedChange::OnlyIn(namespace) => feed.only_in = namespace,
            FeedChange::Live => feed.outage = None,
            FeedChange::Failed(outage) => {
                let since = feed.outage.as_ref().map_or(outage.since, |earlier| earlier.since);
                feed.outage = Some(Outage { since, ..outage });
            }
        }
        let feeds = *feed != before;
        // If the server was away, no reporter could write either.
        let ended = before.outage.filter(|outage| feed.outage.is_none() && now - outage.since > LONG_OUTAGE);
        if let (Kind::Nodes, Some(Outage { since, message, .. })) = (kind, ended) {
            if let Some(timeline) = &mut self.timeline {
                timeline.add_gap(Gap { from: since, to: now, cause: message });
            }
            return Touched { feeds, ..self.change_every_node(|node| node.seen.resumed = Some(now)) };
        }
        Touched { feeds, ..Touched::default() }
    }

    /// The server is ahead by at least `least` and at most `most`. What we believed stands unless that rules it out.
    fn compare_clocks(&mut self, least: TimeDelta, most: TimeDelta) -> Touched {
        // A proxy may repeat a Date for a second.
        if (least.num_seconds() - 1..=most.num_seconds() + 1).contains(&self.server_ahead) {
            return Touched::default();
        }
        // The least, so that an exemption ends late rather than early.
        let server_ahead = least.num_seconds();
        self.server_ahead = server_ahead;
        self.change_every_node(|node| node.seen.server_ahead = server_ahead)
    }

    /// Times from before our clock jumped cannot be compared with those after it.
    fn start_watching_anew(&mut self, now: Time) -> Touched {
        let server_ahead = self.server_ahead;
        self.deleted_rules =
            self.deleted_rules.iter().map(|(uid, (rule, _))| (uid.clone(), (rule.clone(), now))).collect();
        Touched { clock: true, ..self.change_every_node(|node| node.start_watching(Some(now), server_ahead)) }
    }

    fn change_every_node(&mut self, change: impl Fn(&mut Node)) -> Touched {
        let changed = self.nodes.iter().map(|(name, node)| {
            let mut node = Node::clone(node);
            change(&mut node);
            (name.clone(), Arc::new(node))
        });
        self.nodes = changed.collect();
        Touched { all_nodes: true, ..Touched::default() }
    }

    pub fn is_from_files(&self) -> bool {
        self.saved_at.is_some() && self.replay.is_none()
    }

    pub fn feed(&self, kind: Kind) -> &Feed {
        &self.feeds[kind as usize]
    }

    pub fn feed_mut(&mut self, kind: Kind) -> &mut Feed {
        &mut Arc::make_mut(&mut self.feeds)[kind as usize]
    }

    /// Whether all of these kinds are listed and current.
    pub fn is_live(&self, kinds: &[Kind]) -> bool {
        kinds.iter().all(|&kind| self.feed(kind).is_live())
    }

    /// Every watched kind was listed, or has failed to be.
    pub fn is_settled(&self) -> bool {
        Kind::watched().into_iter().all(|kind| self.feed(kind).is_settled())
    }

    pub fn selected_by(&self, rule: &Rule) -> impl Iterator<Item = &Node> {
        self.nodes.values().map(Arc::as_ref).filter(|node| rule.selects(node))
    }

    /// The [`deleted_rules`](Self::deleted_rules) whose taints may still arrive.
    pub fn lately_deleted_rules(&self, now: Time) -> impl Iterator<Item = &Arc<Rule>> {
        self.deleted_rules.values().filter(move |(_, at)| now - *at < DELETED_RULE_KEPT).map(|(rule, _)| rule)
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
}
