//! The controller's loop: follow the store, review what changed, and write.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::HashMap;
use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::{
    Options, Term,
    attempts::Attempts,
    can_see,
    contests::Contests,
    events::{Event, EventWriter},
    lease_guard::LeaseGuard,
    pacing::{Activity, Pacing},
    queue::{Alarms, Lane, Queue},
    rule_state::RuleStates,
    rule_writer::RuleWriter,
    writes::Written,
};
use crate::{
    cluster::{Api, LONGEST_GAP, Store},
    model::{Cluster, Kind, Node, Rule, Str, Time, Touched},
};

/// The loop wakes at least this often, so a long gap means that the process was not running.
const TICK: Duration = Duration::from_secs(1);
/// How long a stop waits for status and Events before the Lease is handed over.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(1500);

pub struct Enforcer {
    pub(super) api: Api,
    pub(super) store: Store,
    pub(super) options: Options,
    pub(super) cluster: Cluster,
    pub(super) rules: RuleStates,
    pub(super) queue: Queue,
    /// When a brake changes a verdict, by the wall clock.
    rechecks: Alarms<Time>,
    /// When a write stops waiting, by a clock that cannot be set back.
    pub(super) retries: Alarms<Instant>,
    pub(super) attempts: HashMap<Str, Attempts>,
    pub(super) contests: Contests,
    pub(super) writes: FuturesUnordered<BoxFuture<'static, Written>>,
    /// Set by the server's `Retry-After`, or by a limit on the rate.
    pub(super) next_write: Instant,
    pub(super) events: EventWriter,
    rule_writer: RuleWriter,
    pacing: Pacing,
    /// The store may lack something that a write must not be decided without.
    must_relist: bool,
    /// Until when a write of an earlier leader may land.
    inherited_doubt: Option<Instant>,
}

impl Enforcer {
    pub fn new(api: Api, store: Store, options: Options) -> Self {
        Self {
            events: EventWriter::new(api.clone()),
            rule_writer: RuleWriter::new(api.clone(), store.clone(), options.observer.clone()),
            api,
            store,
            options,
            cluster: Cluster::default(),
            rules: RuleStates::default(),
            queue: Queue::default(),
            rechecks: Alarms::new(),
            retries: Alarms::new(),
            attempts: HashMap::default(),
            contests: Contests::default(),
            writes: FuturesUnordered::new(),
            next_write: Instant::now(),
            pacing: Pacing::new(),
            must_relist: false,
            inherited_doubt: None,
        }
    }

    /// Returns after `stop`, or when nodes or rules cannot be watched. It writes only while the term's guard lasts.
    pub async fn run(&mut self, term: &Term, stop: &CancellationToken) {
        if !term.is_unbroken {
            self.must_relist = true;
            self.inherited_doubt = self.inherited_doubt.max(term.inherited_doubt);
        }
        while !stop.is_cancelled() && can_see(&self.store.snapshot()) {
            if self.must_relist {
                stop.run_until_cancelled(self.relist()).await;
            } else {
                self.enforce(&term.guard, stop).await;
                self.abandon_writes();
            }
        }
    }

    /// Stops waiting for answers. The holds among these writes stay reserved.
    pub fn abandon_writes(&mut self) {
        self.writes.clear();
        self.attempts.clear();
        self.rule_writer.abandon();
        self.events.abandon();
    }

    /// Until when a taint may still land that we, or a leader before us, sent.
    pub fn may_land_until(&self) -> Option<Instant> {
        self.rules.iter().filter_map(|state| state.reservations.may_land_until()).max().max(self.inherited_doubt)
    }

    /// A node write carries its own precondition. Nothing guards a count of held nodes, the removal of a finalizer, or
    /// a write for a rule that has since changed, so for those the store must have caught up with the server.
    async fn relist(&mut self) {
        let asked = Instant::now();
        tokio::select! {
            biased;
            _ = self.store.until(|cluster| !can_see(cluster)) => return,
            () = self.store.relist(&[Kind::Nodes, Kind::Rules]) => {}
        }
        self.must_relist = false;
        self.inherited_doubt.take_if(|until| *until <= asked);
        for state in self.rules.iter_mut() {
            state.reservations.expire(asked);
        }
    }

    /// Whether only a new list can now show what came of a write.
    fn doubt_has_expired(&self, now: Instant) -> bool {
        let own = self.rules.iter().filter_map(|state| state.reservations.first_expiry());
        // Only a deletion and a limit wait for what an earlier leader may have sent.
        let is_awaited = self.cluster.rules.values().any(|rule| rule.deleting || rule.brakes.max_held.is_some());
        let inherited = if is_awaited { self.inherited_doubt } else { None };
        own.chain(inherited).any(|expiry| expiry <= now)
    }

    /// Returns after `stop`, when a watch fails, or when a new list is needed.
    async fn enforce(&mut self, guard: &LeaseGuard, stop: &CancellationToken) {
        let follower = self.store.follow();
        self.rules.resume(&self.store.snapshot(), self.inherited_doubt.is_some());
        let (mut leave_by, mut next_tick, mut last_look) = (None, Instant::now(), self.store.now());
        loop {
            let (cluster, touched, now) = follower.take_with_time();
            self.cluster = cluster;
            self.must_relist |= touched.clock || now - last_look > LONGEST_GAP;
            if next_tick <= Instant::now() {
                next_tick = Instant::now() + TICK;
                self.must_relist |= self.doubt_has_expired(Instant::now());
                self.contests.forget_old(Instant::now());
            }
            if self.must_relist || !can_see(&self.cluster) {
                return;
            }
            self.review_changes(&touched, now);

            let mut wake = next_tick;
            if stop.is_cancelled() {
                let leave_by = *leave_by.get_or_insert_with(|| Instant::now() + SHUTDOWN_GRACE);
                wake = wake.min(leave_by);
                if !guard.is_valid() || leave_by <= Instant::now() || self.wind_down(&mut wake, now) {
                    return;
                }
            } else if guard.is_valid() {
                self.start_writes(now);
                if !self.queue.is_empty() && self.writes.len() < self.options.writes_in_flight.max(1) {
                    wake = wake.min(self.next_write);
                }
                let is_idle = self.queue.is_empty() && self.writes.is_empty();
                self.write_the_rest(if is_idle { Activity::Idle } else { Activity::WritingNodes }, &mut wake, now);
            }
            if let Some(alarm) = self.rechecks.next() {
                wake = wake.min(Instant::now() + (alarm - now).to_std().unwrap_or_default().min(TICK));
            }
            wake = self.retries.next().map_or(wake, |retry| wake.min(retry));
            last_look = self.store.now();
            // Biased, so that a simulation replays. The store is read on every turn, whichever branch ends the wait.
            tokio::select! {
                biased;
                Some(written) = self.writes.next() => self.finish_write(written, now),
                warning = self.rule_writer.finish_one() => self.events.extend(warning),
                () = self.events.finish_one() => {}
                () = follower.changed() => {}
                () = sleep_until(wake) => {}
                () = stop.cancelled(), if leave_by.is_none() => {}
            }
        }
    }

    /// Finalizers, statuses and Events. `wake` is brought forward to when more of them are due.
    fn write_the_rest(&mut self, activity: Activity, wake: &mut Instant, now: Time) {
        let mut schedule = self.pacing.schedule(activity, self.cluster.nodes.len(), wake);
        let warnings = self.rule_writer.advance(&mut self.rules, &self.cluster, &mut schedule, now);
        self.events.extend(warnings);
        self.events.advance(&mut schedule);
    }

    /// Writes the status and Events that were waiting. True once all is done.
    fn wind_down(&mut self, wake: &mut Instant, now: Time) -> bool {
        let awaits_watch = |(name, attempts): (&Str, &Attempts)| {
            self.cluster.nodes.get(name).is_some_and(|node| attempts.awaits_watch(node, Instant::now()))
        };
        if self.attempts.iter().any(awaits_watch) {
            return false;
        }
        self.write_the_rest(Activity::Leaving, wake, now);
        self.rule_writer.is_done() && self.events.is_done()
    }

    fn review_changes(&mut self, touched: &Touched, now: Time) {
        let finalizer_changed = self.rules.follow(&self.cluster);
        if touched.all_nodes || touched.rule_intent || finalizer_changed {
            let nodes = self.cluster.nodes.clone();
            let gone = self.rules.mentioned().chain(self.attempts.keys()).filter(|name| !nodes.contains_key(*name));
            for name in gone.cloned().collect::<BTreeSet<_>>().iter().chain(nodes.keys()) {
                self.review(name, Lane::Sweep, now);
            }
            for state in self.rules.iter_mut() {
                state.changed = true;
            }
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
        for state in self.rules.iter_mut() {
            for _ in 0..state.room().min(state.spared.len()) {
                if let Some(name) = state.spared.pop_first() {
                    self.queue.push(&name, Lane::Sweep);
                }
            }
        }
    }

    /// Brings the rules' states up to date on one node, and queues it if it needs a write.
    pub(super) fn review(&mut self, name: &Str, lane: Lane, now: Time) {
        let (node, started) = (self.cluster.nodes.get(name).cloned(), Instant::now());
        let Some(node) = node else {
            self.attempts.remove(name);
            for state in self.rules.iter_mut() {
                state.forget(name);
            }
            return self.rechecks.set(name, None);
        };
        let (recheck, judged) = self.look_at(&node, now);
        self.rechecks.set(name, recheck);
        let write = match self.attempts.get(name) {
            // While our own write is on its way back, the node that we see is out of date.
            Some(attempts) if attempts.awaits_watch(&node, started) => {
                self.rules.leave_open(name);
                self.retries.set(name, attempts.awaits_watch_until());
                None
            }
            _ => self.next_write_to(&node, now),
        };
        let is_written = |rule: &Rule| write.iter().flat_map(|plan| plan.rules()).any(|other| other.uid == rule.uid);
        for rule in judged.iter().filter(|rule| !is_written(rule)) {
            self.options.observer.evaluated(rule, &node, started.elapsed());
        }
        if let Some(plan) = &write {
            // Marks are only for the record, so they let taints go first.
            self.queue.push(name, if plan.is_empty() { Lane::Sweep } else { lane });
        }
    }

    /// When to look again, and the enforcing rules whose view of the node changed.
    fn look_at(&mut self, node: &Node, now: Time) -> (Option<Time>, Vec<Arc<Rule>>) {
        let (mut recheck, mut judged) = (None, Vec::new());
        for state in self.rules.iter_mut() {
            let Some(observation) = state.look_at(node, now) else { continue };
            recheck = recheck.into_iter().chain(observation.verdict.recheck).min();
            if observation.changed && state.rule.is_enforcing() {
                judged.push(state.rule.clone());
            }
            if observation.adopted && !observation.verdict.met {
                self.events.push(Event::adopted(&state.rule, node, now));
            }
        }
        (recheck, judged)
    }
}
