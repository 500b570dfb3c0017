//! The one model that all watches feed, and that the console and the controller both follow.

use std::sync::{Arc, Weak};

use chrono::TimeDelta;
use parking_lot::Mutex;
use strum::EnumCount;
use tokio::{
    sync::{Notify, watch},
    time::Instant,
};

use super::{Clock, span};
use crate::model::{Cluster, Event, Kind, Subject, Time, Touched, Update, What};

/// The wall clock has jumped when it parts from the monotonic one by more than this.
const CLOCK_JUMP: TimeDelta = TimeDelta::seconds(2);

/// Cheap to clone. A slow follower delays nobody: what it missed is merged until it looks.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    clock: Clock,
    shared: Mutex<Shared>,
    relists: [Relists; Kind::COUNT],
}

struct Shared {
    cluster: Cluster,
    inboxes: Vec<Weak<Inbox>>,
    /// Both clocks, as last read.
    reading: (Instant, Time),
}

/// Requests for a new list of one kind, numbered from 1.
#[derive(Default)]
struct Relists {
    asked: watch::Sender<u64>,
    answered: watch::Sender<u64>,
}

struct Inbox {
    touched: Mutex<Touched>,
    bell: Notify,
}

pub struct Follower {
    store: Store,
    inbox: Arc<Inbox>,
}

impl Default for Store {
    fn default() -> Self {
        Self::new(Cluster::default())
    }
}

impl Store {
    pub fn new(cluster: Cluster) -> Self {
        Self::with_clock(cluster, Clock::default())
    }

    pub fn with_clock(cluster: Cluster, clock: Clock) -> Self {
        let shared = Shared { cluster, inboxes: vec![], reading: (Instant::now(), clock.now()) };
        Self(Arc::new(Inner { clock, shared: Mutex::new(shared), relists: Default::default() }))
    }

    /// The time by the clock that stamps this store's events.
    pub fn now(&self) -> Time {
        self.0.clock.now()
    }

    pub fn snapshot(&self) -> Cluster {
        self.0.shared.lock().cluster.clone()
    }

    /// A follower whose first look finds everything touched.
    pub fn follow(&self) -> Follower {
        let inbox = Arc::new(Inbox { touched: Mutex::new(Touched::everything()), bell: Notify::new() });
        inbox.bell.notify_one();
        self.0.shared.lock().inboxes.push(Arc::downgrade(&inbox));
        Follower { store: self.clone(), inbox }
    }

    /// The first snapshot that `ready` accepts.
    pub async fn until(&self, mut ready: impl FnMut(&Cluster) -> bool) -> Cluster {
        let follower = self.follow();
        loop {
            follower.changed().await;
            let (cluster, _) = follower.take();
            if ready(&cluster) {
                return cluster;
            }
        }
    }

    /// The only way to change the cluster.
    pub fn apply(&self, update: impl Into<Update>) {
        let mut shared = self.0.shared.lock();
        let now = shared.read(&self.0.clock);
        shared.apply(Event::new(now, update));
    }

    /// No snapshot has some of these and not the others.
    pub(super) fn apply_together(&self, updates: impl IntoIterator<Item = Update>) {
        let mut shared = self.0.shared.lock();
        let now = shared.read(&self.0.clock);
        for update in updates {
            shared.apply(Event::new(now, update));
        }
    }

    /// Adds to the timeline. `what` runs only if one is kept.
    pub fn record(&self, subject: Subject, what: impl FnOnce() -> What) {
        if self.0.shared.lock().cluster.timeline.is_some() {
            self.apply(Update::Note(subject, what()));
        }
    }

    /// Has the watches of these kinds list again. Once the future is done, the store knows all that the server held
    /// at this call. Dropping it does not take the request back.
    pub fn relist(&self, kinds: &[Kind]) -> impl Future<Output = ()> + use<> {
        let requests = kinds.iter().map(|&kind| {
            let Relists { asked, answered } = &self.0.relists[kind as usize];
            asked.send_modify(|number| *number += 1);
            (*asked.borrow(), answered.subscribe())
        });
        let requests: Vec<_> = requests.collect();
        async move {
            for (number, mut answered) in requests {
                _ = answered.wait_for(|answered| *answered >= number).await;
            }
        }
    }

    /// For the watch of `kind`: waits for a request that no list has answered.
    pub(super) async fn relist_wanted(&self, kind: Kind) {
        let Relists { asked, answered } = &self.0.relists[kind as usize];
        _ = asked.subscribe().wait_for(|asked| *asked > *answered.borrow()).await;
    }

    /// For the watch of `kind`, before it lists: what to call once that list is applied.
    pub(super) fn begin_list(&self, kind: Kind) -> impl FnOnce() {
        let Relists { asked, answered } = &self.0.relists[kind as usize];
        let number = *asked.borrow();
        move || _ = answered.send_replace(number)
    }
}

impl Shared {
    /// The time. If the clock has jumped, the cluster hears of that first.
    fn read(&mut self, clock: &Clock) -> Time {
        let (instant, now) = (Instant::now(), clock.now());
        let (last_instant, last_now) = std::mem::replace(&mut self.reading, (instant, now));
        if (now - last_now - span(instant - last_instant)).abs() > CLOCK_JUMP {
            self.apply(Event::new(now, Update::ClockJumped));
        }
        now
    }

    fn apply(&mut self, event: Event) {
        let touched = self.cluster.apply(event);
        self.inboxes.retain(|inbox| {
            let Some(inbox) = inbox.upgrade() else { return false };
            inbox.touched.lock().merge(&touched);
            inbox.bell.notify_one();
            true
        });
    }
}

impl Follower {
    /// Waits until something has changed since the last wait. Safe to cancel.
    pub async fn changed(&self) {
        self.inbox.bell.notified().await;
    }

    /// The cluster now, and what was touched since the last look.
    pub fn take(&self) -> (Cluster, Touched) {
        let (cluster, touched, _) = self.take_with_time();
        (cluster, touched)
    }

    /// Also the time, with no jump of the clock between it and what the cluster has seen.
    pub fn take_with_time(&self) -> (Cluster, Touched, Time) {
        let mut shared = self.store.0.shared.lock();
        let now = shared.read(&self.store.0.clock);
        (shared.cluster.clone(), std::mem::take(&mut *self.inbox.touched.lock()), now)
    }
}
