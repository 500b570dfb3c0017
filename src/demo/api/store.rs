//! Objects as serialized bytes, the recent changes to them, and who is watching.

use std::{
    borrow::BorrowMut,
    collections::{BTreeMap, VecDeque},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{
    filter::Filter,
    request::set,
    resource::{self, Resource},
};
use crate::cluster::Clock;

/// History takes up to this many bytes, or a quarter of what the objects take if that is more.
const HISTORY_BYTES: usize = 512 << 10;
/// So many changes are remembered however large they are.
const HISTORY_AT_LEAST: usize = 8;
/// A watcher this far behind is cut off.
const WATCHER_BACKLOG: usize = 1 << 16;
/// Past this many Events the oldest go, in place of the real server's expiry.
const EVENTS_KEPT: usize = 2000;

pub struct Storage {
    pub clock: Clock,
    /// One counter for all resources, as in etcd. It moves only under the lock of the collection that changes.
    counter: Arc<AtomicU64>,
    /// In the order of [`resource::ALL`].
    collections: Vec<Mutex<Collection>>,
}

/// All objects at one moment, as in a snapshot of etcd.
pub struct Backup {
    version: u64,
    objects: Vec<BTreeMap<Box<str>, Bytes>>,
}

impl Storage {
    pub fn new(clock: Clock) -> Self {
        let counter = Arc::new(AtomicU64::new(1));
        let collection = |resource: &Resource| Collection {
            counter: counter.clone(),
            arrivals: (*resource == resource::EVENTS).then(VecDeque::new),
            ..Collection::default()
        };
        let store =
            Self { collections: resource::ALL.iter().map(collection).map(Mutex::new).collect(), counter, clock };
        for name in ["default", "kube-node-lease", "kube-public", "kube-system"] {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            store.lock(&resource::NAMESPACES).put(&key("", name), namespace);
        }
        store
    }

    pub fn lock(&self, resource: &Resource) -> MutexGuard<'_, Collection> {
        let index = resource::ALL.iter().position(|known| known == resource);
        self.collections[index.expect("every resource is in the table")].lock()
    }

    pub fn back_up(&self) -> Backup {
        let objects = self.collections.iter().map(|collection| collection.lock().objects.clone()).collect();
        Backup { version: self.counter.load(Ordering::SeqCst), objects }
    }

    pub fn roll_back(&self, backup: &Backup) {
        self.counter.store(backup.version, Ordering::SeqCst);
        for (collection, objects) in self.collections.iter().zip(&backup.objects) {
            let mut collection = collection.lock();
            *collection = Collection {
                counter: self.counter.clone(),
                objects: objects.clone(),
                object_bytes: objects.values().map(Bytes::len).sum(),
                forgotten: backup.version,
                arrivals: collection.arrivals.as_ref().map(|_| objects.keys().cloned().collect()),
                ..Collection::default()
            };
        }
    }

    pub fn forget_history(&self) {
        let now = self.counter.fetch_add(1, Ordering::SeqCst) + 1;
        for collection in &self.collections {
            let mut collection = collection.lock();
            collection.watchers.clear();
            while collection.forget_oldest() {}
            collection.forgotten = collection.forgotten.max(now);
        }
    }
}

pub fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

pub fn encode(object: &Value) -> Bytes {
    // Copied to an allocation of the exact size, because it may be kept for long.
    Bytes::copy_from_slice(&serde_json::to_vec(object).unwrap_or_default())
}

pub fn decode(stored: &[u8]) -> Value {
    serde_json::from_slice(stored).unwrap_or_default()
}

/// A watch event's type and object.
pub type WatchEvent = (&'static str, Bytes);

struct Revision {
    version: u64,
    key: Box<str>,
    before: Option<Bytes>,
    /// For a deletion, the object's last state.
    after: Bytes,
    deleted: bool,
}

impl Revision {
    /// An object that enters or leaves a filter is added or deleted as far as that watcher knows.
    fn seen_through(&self, filter: &Filter) -> Option<WatchEvent> {
        let was = self.before.as_ref().is_some_and(|before| filter.admits(&self.key, before));
        let kind = match (was, !self.deleted && filter.admits(&self.key, &self.after)) {
            (false, false) => return None,
            (false, true) => "ADDED",
            (true, true) => "MODIFIED",
            (true, false) => "DELETED",
        };
        Some((kind, self.after.clone()))
    }
}

struct OpenWatch {
    filter: Filter,
    /// It hears only of later versions, even if the store has yet to reach this one.
    after: u64,
    events: mpsc::Sender<WatchEvent>,
}

#[derive(Default)]
pub struct Collection {
    counter: Arc<AtomicU64>,
    objects: BTreeMap<Box<str>, Bytes>,
    object_bytes: usize,
    history: VecDeque<Revision>,
    history_bytes: usize,
    /// A watch cannot start before this version.
    forgotten: u64,
    watchers: Vec<OpenWatch>,
    /// The keys in order of creation, for the one collection that drops its oldest.
    arrivals: Option<VecDeque<Box<str>>>,
}

impl Collection {
    /// No change to this collection has a later version.
    pub fn version(&self) -> u64 {
        self.counter.load(Ordering::SeqCst)
    }

    pub fn get(&self, key: &str) -> Option<&Bytes> {
        self.objects.get(key)
    }

    pub fn matching(&self, filter: &Filter) -> Vec<Bytes> {
        let from_prefix = self.objects.range(Box::from(filter.prefix.as_str())..);
        let in_namespace = from_prefix.take_while(|(key, _)| key.starts_with(&filter.prefix));
        in_namespace.filter(|(key, object)| filter.admits(key, object)).map(|(_, object)| object.clone()).collect()
    }

    /// The events after a version, or `None` if some are forgotten.
    pub fn since(&self, version: u64, filter: &Filter) -> Option<Vec<WatchEvent>> {
        let later = self.history.iter().skip_while(|change| change.version <= version);
        (version >= self.forgotten).then(|| later.filter_map(|change| change.seen_through(filter)).collect())
    }

    pub fn subscribe(&mut self, filter: Filter, after: u64) -> mpsc::Receiver<WatchEvent> {
        let (events, receiver) = mpsc::channel(WATCHER_BACKLOG);
        self.watchers.retain(|watcher| !watcher.events.is_closed());
        self.watchers.push(OpenWatch { filter, after, events });
        receiver
    }

    /// Stores the object under a new version and returns it as stored.
    pub fn put(&mut self, key: &str, mut object: impl BorrowMut<Value>) -> Bytes {
        let (version, after) = self.stamp(object.borrow_mut());
        self.object_bytes += after.len();
        let before = self.objects.insert(key.into(), after.clone());
        if let (Some(arrivals), None) = (&mut self.arrivals, &before) {
            arrivals.push_back(key.into());
        }
        self.record(Revision { version, key: key.into(), before, after: after.clone(), deleted: false });
        self.drop_surplus();
        after
    }

    pub fn remove(&mut self, key: &str) {
        if let Some(before) = self.objects.remove(key) {
            let (version, after) = self.stamp(&mut decode(&before));
            self.record(Revision { version, key: key.into(), before: Some(before), after, deleted: true });
        }
    }

    fn stamp(&self, object: &mut Value) -> (u64, Bytes) {
        let version = self.counter.fetch_add(1, Ordering::SeqCst) + 1;
        set(&mut object["metadata"], "resourceVersion", version.to_string().into());
        (version, encode(object))
    }

    fn record(&mut self, change: Revision) {
        self.watchers.retain(|OpenWatch { filter, after, events }| {
            change.version <= *after || change.seen_through(filter).is_none_or(|event| events.try_send(event).is_ok())
        });
        self.object_bytes -= change.before.as_ref().map_or(0, Bytes::len);
        self.history_bytes += change.after.len();
        self.history.push_back(change);
        while self.history.len() > HISTORY_AT_LEAST && self.history_bytes > HISTORY_BYTES.max(self.object_bytes / 4) {
            self.forget_oldest();
        }
    }

    /// False if there was nothing to forget.
    fn forget_oldest(&mut self) -> bool {
        let Some(oldest) = self.history.pop_front() else { return false };
        self.history_bytes -= oldest.after.len();
        self.forgotten = oldest.version;
        true
    }

    fn drop_surplus(&mut self) {
        let overfull = self.arrivals.as_mut().filter(|arrivals| arrivals.len() > EVENTS_KEPT);
        if let Some(oldest) = overfull.and_then(VecDeque::pop_front) {
            self.remove(&oldest);
        }
    }
}
