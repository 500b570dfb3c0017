//! The controller's loop: follow the store, review what changed, and write.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use foldhash::{HashMap, HashSet};
use serde::Deserialize;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    Options,
    attempts::Attempts,
    books::Books,
    events::Event,
    lease::Authority,
    paperwork::{Pace, Paperwork},
    queue::{Alarms, Lane, Queue},
    writes::Written,
};
use crate::{
    cluster::{Api, Call, Head, LONGEST_GAP, Store, paths},
    model::{Cluster, Kind, Node, Rule, Str, Time, Touched},
};

/// The loop wakes at least this often, so a long gap means that the process was not running.
const TICK: Duration = Duration::from_secs(1);
/// How long a stop waits for status and Events before the Lease is handed over.
const FAREWELL: Duration = Duration::from_millis(1500);

pub struct Enforcer {
    pub(super) api: Api,
    pub(super) store: Store,
    pub(super) options: Options,
    pub(super) cluster: Cluster,
    pub(super) books: Books,
    pub(super) queue: Queue,
    /// When a brake changes a verdict, by the wall clock.
    rechecks: Alarms<Time>,
    /// When a write stops waiting, by a clock that cannot be set back.
    pub(super) retries: Alarms<Instant>,
    pub(super) attempts: HashMap<Str, Attempts>,
    pub(super) writes: JoinSet<Written>,
    /// Set by the server's `Retry-After`, or by a limit on the rate.
    pub(super) next_write: Instant,
    pub(super) paperwork: Paperwork,
}

impl Enforcer {
    pub fn new(api: Api, store: Store, options: Options) -> Self {
        Self {
            paperwork: Paperwork::new(api.clone(), store.clone(), options.observer.clone()),
            api,
            store,
            options,
            cluster: Cluster::default(),
            books: Books::default(),
            queue: Queue::default(),
            rechecks: Alarms::new(),
            retries: Alarms::new(),
            attempts: HashMap::default(),
            writes: JoinSet::new(),
            next_write: Instant::now(),
        }
    }

    /// Returns after `stop`. It writes only while `authority` lasts.
    pub async fn run(&mut self, authority: Authority, stop: &CancellationToken) {
        while !stop.is_cancelled() {
            self.abandon_writes();
            if stop.run_until_cancelled(self.catch_up()).await.is_some() {
                self.enforce(&authority, stop).await;
            }
        }
    }

    pub fn abandon_writes(&mut self) {
        self.writes = JoinSet::new();
        self.attempts.clear();
        self.paperwork.abandon();
    }

    /// A node write carries its own precondition, but nothing guards against acting on a rule that has since changed.
    /// So before a spell of enforcing, the store's rules must be the server's.
    async fn catch_up(&self) {
        #[derive(Deserialize)]
        struct List {
            items: Option<Vec<Head>>,
        }
        loop {
            self.store.until(is_live).await;
            let accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
            let reply = self.api.send(Call::get(paths::RULES).header(http::header::ACCEPT, accept)).await;
            let Ok(List { items }) = reply.and_then(|reply| reply.json()) else {
                sleep(TICK).await;
                continue;
            };
            let versions: HashSet<_> = items.into_iter().flatten().map(|item| item.metadata.resource_version).collect();
            let same = |cluster: &Cluster| {
                cluster.rules.len() == versions.len()
                    && cluster.rules.values().all(|rule| versions.contains(&*rule.version))
            };
            if timeout(TICK, self.store.until(same)).await.is_ok() {
                return;
            }
        }
    }

    /// Returns after `stop`, or after the process was suspended.
    async fn enforce(&mut self, authority: &Authority, stop: &CancellationToken) {
        let follower = self.store.follow();
        self.books.resume(&self.store.snapshot());
        let mut leave_by = None;
        loop {
            let now = Utc::now();
            let (cluster, touched) = follower.take();
            self.cluster = cluster;
            self.review_changes(&touched, now);

            let may_write = authority.is_valid() && is_live(&self.cluster);
            let mut wake = Instant::now() + TICK;
            if stop.is_cancelled() {
                let leave_by = *leave_by.get_or_insert_with(|| Instant::now() + FAREWELL);
                wake = wake.min(leave_by);
                if !may_write || leave_by <= Instant::now() || self.wind_down(&mut wake) {
                    return;
                }
            } else if may_write {
                self.start_writes(now);
                if !self.queue.is_empty() && self.writes.len() < self.options.writes_in_flight.max(1) {
                    wake = wake.min(self.next_write);
                }
                let pace = if self.queue.is_empty() && self.writes.is_empty() { Pace::Idle } else { Pace::Busy };
                wake = self.paperwork.advance(&mut self.books, &self.cluster, pace, wake);
            }
            if let Some(alarm) = self.rechecks.next() {
                wake = wake.min(Instant::now() + (alarm - Utc::now()).to_std().unwrap_or_default().min(TICK));
            }
            wake = self.retries.next().map_or(wake, |retry| wake.min(retry));
            let dozed_off = Utc::now();
            tokio::select! {
                () = follower.changed() => {}
                Some(Ok(written)) = self.writes.join_next() => self.finish_write(written),
                () = self.paperwork.finish_one() => {}
                () = sleep_until(wake) => {}
                () = stop.cancelled(), if leave_by.is_none() => {}
            }
            if Utc::now() - dozed_off > LONGEST_GAP {
                return;
            }
        }
    }

    /// The status is the next enforcer's memory, so it is written before leaving. True once all is done.
    fn wind_down(&mut self, wake: &mut Instant) -> bool {
        let node = |name| self.cluster.nodes.get(name).map(Arc::as_ref);
        if self.attempts.iter().any(|(name, attempts)| attempts.is_blind(node(name), Instant::now())) {
            return false;
        }
        *wake = self.paperwork.advance(&mut self.books, &self.cluster, Pace::Leaving, *wake);
        self.paperwork.is_done()
    }

    fn review_changes(&mut self, touched: &Touched, now: Time) {
        self.books.follow(&self.cluster);
        if touched.all_nodes || touched.rule_intent {
            let nodes = self.cluster.nodes.clone();
            let gone = self.books.mentioned().chain(self.attempts.keys()).filter(|name| !nodes.contains_key(*name));
            for name in gone.cloned().collect::<HashSet<_>>().iter().chain(nodes.keys()) {
                self.review(name, Lane::Sweep, now);
            }
            self.books.iter_mut().for_each(|book| book.changed = true);
        }
        for name in &touched.nodes {
            self.review(name, Lane::Change, now);
        }
        while let Some(name) = self.rechecks.pop_due(now).or_else(|| self.retries.pop_due(Instant::now())) {
            self.review(&name, Lane::Change, now);
        }
        // Room is taken only when a write starts, so it is not offered again while nodes are queued for it.
        if !self.queue.is_sweeping() {
            self.offer_room();
        }
    }

    /// Queues as many spared nodes as each rule may now hold.
    fn offer_room(&mut self) {
        for book in self.books.iter_mut() {
            for _ in 0..book.room().min(book.spared.len()) {
                if let Some(name) = book.spared.pop_first() {
                    self.queue.push(&name, Lane::Sweep);
                }
            }
        }
    }

    /// Brings the books up to date on one node, and queues it if it needs a write.
    pub(super) fn review(&mut self, name: &Str, lane: Lane, now: Time) {
        let (node, started) = (self.cluster.nodes.get(name).cloned(), Instant::now());
        if let Some(attempts) = self.attempts.get(name) {
            // While our own write is on its way back, the node that we see is out of date.
            if attempts.is_blind(node.as_deref(), started) {
                self.books.leave_open(name);
                return self.retries.set(name, attempts.blind_until());
            }
            self.books.unreserve(name);
        }
        let Some(node) = node else {
            self.attempts.remove(name);
            self.books.iter_mut().for_each(|book| book.forget(name));
            return self.rechecks.set(name, None);
        };
        let (recheck, judged) = self.look_at(&node, now);
        let plan = self.books.plan(&node, now);
        self.books.note_plan(&node, &plan);
        for rule in judged.iter().filter(|rule| !plan.rules().any(|written| written.name == rule.name)) {
            self.options.observer.evaluated(rule, &node, started.elapsed());
        }
        let retry = self.attempts.get(name).and_then(|attempts| attempts.backs_off_until(&plan, started));
        if plan.is_empty() {
            self.attempts.remove(name);
        } else if retry.is_none() {
            self.queue.push(name, lane);
        }
        self.rechecks.set(name, recheck);
        self.retries.set(name, retry);
    }

    /// When to look again, and the enforcing rules whose view of the node changed.
    fn look_at(&mut self, node: &Node, now: Time) -> (Option<Time>, Vec<Arc<Rule>>) {
        let (mut recheck, mut judged) = (None, Vec::new());
        for book in self.books.iter_mut() {
            let Some(sighting) = book.look_at(node, now) else { continue };
            recheck = recheck.into_iter().chain(sighting.verdict.recheck).min();
            if sighting.changed && book.rule.is_enforcing() {
                judged.push(book.rule.clone());
            }
            if sighting.adopted && !sighting.verdict.met {
                self.paperwork.events.push(Event::adopted(&book.rule, node, now));
            }
        }
        (recheck, judged)
    }
}

fn is_live(cluster: &Cluster) -> bool {
    cluster.is_live(&[Kind::Nodes, Kind::Rules])
}
