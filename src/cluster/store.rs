//! The one model that all watches feed, and that the console and the controller both follow.

use std::sync::{Arc, Weak};

use chrono::Utc;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::model::{Change, Cluster, Feed, Kind, Object, Subject, Touched, What};

/// Cheap to clone. A slow follower delays nobody: what it missed is merged until it looks.
#[derive(Clone, Default)]
pub struct Store(Arc<Mutex<Shared>>);

#[derive(Default)]
struct Shared {
    cluster: Cluster,
    inboxes: Vec<Weak<Inbox>>,
}

struct Inbox {
    touched: Mutex<Touched>,
    bell: Notify,
}

pub struct Follower {
    store: Store,
    inbox: Arc<Inbox>,
}

impl Store {
    pub fn new(cluster: Cluster) -> Self {
        Self(Arc::new(Mutex::new(Shared { cluster, inboxes: vec![] })))
    }

    pub fn snapshot(&self) -> Cluster {
        self.0.lock().cluster.clone()
    }

    /// A follower whose first look finds everything touched.
    pub fn follow(&self) -> Follower {
        let inbox = Arc::new(Inbox { touched: Mutex::new(Touched::everything()), bell: Notify::new() });
        inbox.bell.notify_one();
        self.0.lock().inboxes.push(Arc::downgrade(&inbox));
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

    pub fn apply<T: Object>(&self, change: Change<T>) {
        self.update(|cluster| cluster.apply(change, Utc::now()));
    }

    pub fn update_feed(&self, kind: Kind, change: impl FnOnce(&mut Feed)) {
        self.update(|cluster| {
            let before = cluster.feed(kind).clone();
            change(cluster.feed_mut(kind));
            Touched { feeds: *cluster.feed(kind) != before, ..Touched::default() }
        });
    }

    /// Adds to the timeline. `what` runs only if one is kept.
    pub fn record(&self, subject: Subject, what: impl FnOnce() -> What) {
        if self.0.lock().cluster.timeline.is_some() {
            let what = what();
            self.update(|cluster| {
                cluster.record(Utc::now(), subject, what);
                Touched::default()
            });
        }
    }

    fn update(&self, change: impl FnOnce(&mut Cluster) -> Touched) {
        let mut shared = self.0.lock();
        let touched = change(&mut shared.cluster);
        shared.inboxes.retain(|inbox| {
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
        let shared = self.store.0.lock();
        (shared.cluster.clone(), std::mem::take(&mut *self.inbox.touched.lock()))
    }
}
