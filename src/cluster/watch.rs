//! Lists and watches that keep a [`Store`] current, and say so when they cannot.

use std::{sync::Arc, time::Duration};

use bytes::BytesMut;
use chrono::{TimeDelta, Utc};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{sync::Notify, task::JoinSet, time::Instant};

use super::{Api, ApiError, Head, Incoming, Store, api::Refusal, list, paths};
use crate::model::*;

/// The server ends each watch after this long, so a longer silence means a dead connection.
const WATCH_SECONDS: u64 = 20;

/// A timer that is this late by the wall clock means that the process was not running.
pub const LONGEST_GAP: TimeDelta = TimeDelta::seconds(10);

/// Running watches. Dropping this stops them.
pub struct Watches {
    _tasks: JoinSet<()>,
    retry: Arc<Notify>,
}

impl Watches {
    pub fn start(api: &Api, store: &Store, kinds: &[Kind]) -> Self {
        let (mut tasks, retry) = (JoinSet::new(), Arc::new(Notify::new()));
        for kind in kinds {
            let watcher = Watcher { api: api.clone(), store: store.clone(), retry: retry.clone() };
            match kind {
                Kind::Nodes => tasks.spawn(watcher.run::<Node>()),
                Kind::Rules => tasks.spawn(watcher.run::<Rule>()),
                Kind::Leases => tasks.spawn(watcher.run::<Lease>()),
                Kind::Pods => tasks.spawn(watcher.run::<Pod>()),
                Kind::DaemonSets => tasks.spawn(watcher.run::<DaemonSet>()),
                Kind::Budgets => tasks.spawn(watcher.run::<Budget>()),
            };
        }
        Self { _tasks: tasks, retry }
    }

    /// Makes failed watches try again at once, as after a login or after installing the CRD.
    pub fn retry_now(&self) {
        self.retry.notify_waiters();
    }
}

/// Lists each kind once. A kind that cannot be listed has an outage in its feed.
pub async fn snapshot(api: &Api, kinds: &[Kind]) -> Cluster {
    let store = Store::default();
    let watcher = Watcher { api: api.clone(), store: store.clone(), retry: Arc::default() };
    let lists = kinds.iter().map(|&kind| {
        let watcher = watcher.clone();
        async move {
            let listed = match kind {
                Kind::Nodes => watcher.list::<Node>().await,
                Kind::Rules => watcher.list::<Rule>().await,
                Kind::Leases => watcher.list::<Lease>().await,
                Kind::Pods => watcher.list::<Pod>().await,
                Kind::DaemonSets => watcher.list::<DaemonSet>().await,
                Kind::Budgets => watcher.list::<Budget>().await,
            };
            if let Err(error) = listed {
                watcher.report(kind, "list", &error, Utc::now());
            }
        }
    });
    JoinSet::from_iter(lists).join_all().await;
    store.snapshot()
}

#[derive(Clone)]
struct Watcher {
    api: Api,
    store: Store,
    retry: Arc<Notify>,
}

/// How far a watch has come.
struct Cursor {
    /// `None`: list first.
    version: Option<String>,
    /// The latest event. Its version matters only if no other follows, so it is read when the watch ends.
    last_event: Option<BytesMut>,
    /// When the server last spoke.
    heard: Time,
}

impl Watcher {
    async fn run<T: Object>(self) {
        if matches!(T::KIND, Kind::Pods | Kind::DaemonSets | Kind::Budgets) {
            // They would compete with the nodes for the server's time and for ours.
            self.store.until(|cluster| cluster.feed(Kind::Nodes).is_settled()).await;
        }
        let mut cursor = Cursor { version: None, last_event: None, heard: Utc::now() };
        let mut failures = 0;
        loop {
            let started = Instant::now();
            let verb = if cursor.version.is_some() { "watch" } else { "list" };
            let outcome = tokio::select! {
                biased;
                () = overslept() => {
                    // Whatever was open has died meanwhile, and would take long to say so.
                    self.api.reconnect(LONGEST_GAP.to_std().unwrap_or_default());
                    cursor.version = None;
                    Err(self.api.unreachable("this machine was asleep".into()))
                }
                outcome = self.advance::<T>(&mut cursor) => outcome,
            };
            let pause = match outcome {
                Ok(()) if verb == "list" => continue,
                Ok(()) => {
                    failures = 0;
                    // A server that ends watches at once must not be asked in a tight loop.
                    Duration::from_millis(250).saturating_sub(started.elapsed())
                }
                Err(error) => {
                    self.report(T::KIND, verb, &error, cursor.heard);
                    if !matches!(error, ApiError::Unreachable { .. } | ApiError::Refused { code: 401 | 403 | 429, .. })
                    {
                        cursor.version = None;
                    }
                    failures += 1;
                    let longest = if error.cause() == Cause::Forbidden { 30 } else { 3 };
                    let pause = backoff(failures, Duration::from_secs(longest));
                    pause.max(error.retry_after().unwrap_or_default())
                }
            };
            _ = tokio::time::timeout(pause, self.retry.notified()).await;
        }
    }

    /// One list, or one watch.
    async fn advance<T: Object>(&self, cursor: &mut Cursor) -> Result<(), ApiError> {
        if cursor.version.is_none() {
            *cursor = Cursor { version: Some(self.list::<T>().await?), last_event: None, heard: Utc::now() };
            return Ok(());
        }
        let outcome = self.watch::<T>(cursor).await;
        if let Some(line) = cursor.last_event.take() {
            cursor.version = Some(decode::<Envelope<Head>>(&line)?.object.metadata.resource_version);
        }
        outcome
    }

    async fn list<T: Object>(&self) -> Result<String, ApiError> {
        let progress = |count: usize| {
            if count.is_multiple_of(500) {
                self.store.update_feed(T::KIND, |feed| feed.progress = count);
            }
        };
        let (objects, version) = list::<T>(&self.api, paths::collection(T::KIND, ""), progress).await?;
        self.store.apply(Change::Listed(objects));
        Ok(version)
    }

    /// Follows one watch to its end.
    async fn watch<T: Object>(&self, cursor: &mut Cursor) -> Result<(), ApiError> {
        let version = paths::segment(cursor.version.as_deref().unwrap_or_default());
        let query =
            format!("watch=true&allowWatchBookmarks=true&timeoutSeconds={WATCH_SECONDS}&resourceVersion={version}");
        let mut incoming = Incoming::open(&self.api, paths::collection(T::KIND, &query)).await?;
        cursor.heard = Utc::now();
        let mut vouched = false;
        let mut searched = 0;
        loop {
            // A version that is too old is refused in the first event, so the feed is not called live before that.
            let more = match tokio::time::timeout(Duration::from_millis(200), incoming.fill()).await {
                Ok(more) => more?,
                Err(_) => {
                    self.vouch(T::KIND, &mut vouched);
                    incoming.fill().await?
                }
            };
            cursor.heard = Utc::now();
            while let Some(end) = memchr::memchr(b'\n', &incoming.buffer[searched..]) {
                let line = incoming.buffer.split_to(searched + end + 1);
                searched = 0;
                self.deliver::<T>(&line)?;
                cursor.last_event = Some(line);
                self.vouch(T::KIND, &mut vouched);
            }
            searched = incoming.buffer.len();
            if !more {
                return Ok(());
            }
            // A backlog never has to wait for the socket, and would keep the controller from acting on its start.
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Applies one event. A change, which is nearly every event, is decoded once.
    fn deliver<T: Object>(&self, line: &[u8]) -> Result<(), ApiError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "UPPERCASE")]
        enum Verb {
            Added,
            Modified,
            Deleted,
        }
        match decode::<Envelope<T, Verb>>(line) {
            Ok(Envelope { kind: Verb::Added | Verb::Modified, object }) => self.store.apply(Change::Put(object)),
            Ok(Envelope { kind: Verb::Deleted, object }) => self.store.apply(Change::Deleted(object)),
            Err(garbled) => match decode::<Envelope<Head>>(line)?.kind.as_str() {
                "BOOKMARK" => {}
                "ERROR" => {
                    let Refusal { code, message } = decode::<Envelope<Refusal>>(line)?.object;
                    return Err(ApiError::Refused { code, message, retry_after: None });
                }
                _ => return Err(garbled),
            },
        }
        Ok(())
    }

    fn vouch(&self, kind: Kind, vouched: &mut bool) {
        if !std::mem::replace(vouched, true) {
            self.store.update_feed(kind, |feed| feed.outage = None);
        }
    }

    fn report(&self, kind: Kind, verb: &str, error: &ApiError, heard: Time) {
        let message = error.explain(verb, kind);
        if (kind, error.cause()) == (Kind::Rules, Cause::Absent) && !self.store.snapshot().rules.is_empty() {
            self.store.apply(Change::<Rule>::Listed(vec![]));
        }
        self.store.update_feed(kind, |feed| {
            if feed.outage.as_ref().is_none_or(|outage| outage.message != message) {
                tracing::warn!(resource = kind.resource(), "{message}");
            }
            let since = feed.outage.as_ref().map_or(heard, |outage| outage.since);
            feed.outage = Some(Outage { cause: error.cause(), message, since });
        });
    }
}

/// One line of a watch.
#[derive(Deserialize)]
struct Envelope<T, K = String> {
    #[serde(rename = "type")]
    kind: K,
    object: T,
}

fn decode<T: DeserializeOwned>(line: &[u8]) -> Result<T, ApiError> {
    serde_json::from_slice(line).map_err(|error| ApiError::Garbled(error.to_string()))
}

/// Returns soon after the machine wakes. Timers stand still while a laptop sleeps; the wall clock does not.
async fn overslept() {
    loop {
        let before = Utc::now();
        tokio::time::sleep(Duration::from_secs(1)).await;
        if Utc::now() - before > LONGEST_GAP {
            return;
        }
    }
}

/// A pause that doubles from 100 ms up to `longest`, spread so that many failures do not retry together.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    let full = Duration::from_millis(50 << failures.min(16)).min(longest);
    full.mul_f64(0.75 + fastrand::f64() / 4.0)
}
