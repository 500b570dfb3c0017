//! Lists and watches that keep a [`Store`] current, and say so when they cannot.

use std::{sync::Arc, time::Duration};

use bytes::BytesMut;
use chrono::TimeDelta;
use futures::{FutureExt, future::BoxFuture};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::{sync::Notify, task::JoinSet, time::Instant};

use super::{Api, ApiError, Call, Head, Listing, Store, api::Refusal, incoming::Incoming, list, paths};
use crate::model::{
    Cause, Change, Cluster, FeedChange, Kind, KindVisitor, Object, Outage, Role, Rule, Str, Time, Unreadable, Update,
};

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
        let watcher = Watcher::new(api, store);
        let tasks = kinds.iter().map(|&kind| watcher.clone().start(kind, Span::ForEver)).collect();
        Self { _tasks: tasks, retry: watcher.retry }
    }

    /// Makes failed watches try again at once, as after a login or after installing the CRD.
    pub fn retry_now(&self) {
        self.retry.notify_waiters();
    }
}

/// One of [`Watches`], for a caller that polls it by itself. It never ends.
pub fn watch(api: &Api, store: &Store, kind: Kind) -> BoxFuture<'static, ()> {
    Watcher::new(api, store).start(kind, Span::ForEver)
}

/// Lists each kind once. A kind that cannot be listed has an outage in its feed.
pub async fn snapshot(api: &Api, kinds: &[Kind]) -> Cluster {
    let store = Store::default();
    list_once(api, &store, kinds).await;
    store.snapshot()
}

pub(super) async fn list_once(api: &Api, store: &Store, kinds: &[Kind]) {
    JoinSet::from_iter(kinds.iter().map(|&kind| Watcher::new(api, store).start(kind, Span::OneList))).join_all().await;
}

#[derive(Clone)]
struct Watcher {
    api: Api,
    store: Store,
    retry: Arc<Notify>,
}

#[derive(Clone, Copy, PartialEq)]
enum Span {
    OneList,
    ForEver,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Step {
    List,
    Watch,
}

/// How far a watch has come.
struct Cursor {
    next: Step,
    /// The resourceVersion that the store has reached. Empty before the first list.
    version: String,
    /// The latest event. Its version matters only if no other follows, so it is read when the watch ends.
    last_event: Option<BytesMut>,
    /// When the server last spoke.
    heard: Time,
    /// Set where only one namespace could be listed.
    only_in: Option<Str>,
}

impl Cursor {
    fn path(&self, kind: Kind) -> String {
        paths::collection(kind, self.only_in.as_deref())
    }
}

impl Watcher {
    fn new(api: &Api, store: &Store) -> Self {
        Self { api: api.clone(), store: store.clone(), retry: Arc::default() }
    }

    fn start(self, kind: Kind, span: Span) -> BoxFuture<'static, ()> {
        struct Run(Watcher, Span);
        impl KindVisitor for Run {
            type Output = BoxFuture<'static, ()>;

            fn visit<T: Object>(self) -> Self::Output {
                self.0.run::<T>(self.1).boxed()
            }
        }
        kind.visit(Run(self, span))
    }

    async fn run<T: Object>(self, span: Span) {
        let mut cursor = Cursor {
            next: Step::List,
            version: String::new(),
            last_event: None,
            heard: self.store.now(),
            only_in: None,
        };
        if span == Span::OneList {
            if let Err(error) = self.list::<T>(&mut cursor).await {
                self.report(T::KIND, Step::List, &error, cursor.heard);
            }
            return;
        }
        if T::ROLE != Role::Core {
            // They would compete with the nodes for the server's time and for ours.
            self.store.until(|cluster| cluster.feed(Kind::Nodes).is_settled()).await;
        }
        let mut failures = 0;
        loop {
            let (started, step) = (Instant::now(), cursor.next);
            let outcome = tokio::select! {
                biased;
                () = self.overslept() => {
                    // Whatever was open has died meanwhile, and would take long to say so.
                    self.api.reconnect(LONGEST_GAP.to_std().unwrap_or_default());
                    cursor.next = Step::List;
                    Err(self.api.unreachable("this machine was asleep".into()))
                }
                outcome = self.advance::<T>(&mut cursor) => outcome,
            };
            let pause = match outcome {
                Ok(()) if step == Step::List || cursor.next == Step::List => continue,
                Ok(()) => {
                    failures = 0;
                    // A server that ends watches at once must not be asked in a tight loop.
                    Duration::from_millis(250).saturating_sub(started.elapsed())
                }
                Err(error) => {
                    self.report(T::KIND, step, &error, cursor.heard);
                    if !may_resume(T::KIND, &error) {
                        cursor.next = Step::List;
                    }
                    failures += 1;
                    let pause = match (T::ROLE, error.cause()) {
                        // Most clusters lack some of these for good.
                        (Role::Extra, Cause::Absent | Cause::Forbidden) => Duration::from_secs(60),
                        (_, Cause::Forbidden) => backoff(failures, Duration::from_secs(30)),
                        _ => backoff(failures, Duration::from_secs(3)),
                    };
                    pause.max(error.retry_after().unwrap_or_default())
                }
            };
            _ = tokio::time::timeout(pause, self.retry.notified()).await;
        }
    }

    /// One list, or one watch.
    async fn advance<T: Object>(&self, cursor: &mut Cursor) -> Result<(), ApiError> {
        if cursor.next == Step::List {
            return self.list::<T>(cursor).await;
        }
        let outcome = tokio::select! {
            biased;
            () = self.store.relist_wanted(T::KIND) => {
                cursor.next = Step::List;
                Ok(())
            }
            outcome = self.watch::<T>(cursor) => outcome,
        };
        if let Some(line) = cursor.last_event.take() {
            self.move_to(decode::<Envelope<Head>>(&line)?.object.metadata.resource_version, cursor);
        } else if outcome.is_ok() && cursor.next == Step::Watch {
            // The server also answers with silence when it is asked to start from a version that it has yet to reach.
            let call = Call::get(cursor.path(T::KIND)).query("limit", "1");
            let accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
            let latest = self.api.send(call.header(http::header::ACCEPT, accept)).await?.version()?;
            self.relist_if_rewound(&latest, cursor);
        }
        outcome
    }

    fn move_to(&self, version: String, cursor: &mut Cursor) {
        self.relist_if_rewound(&version, cursor);
        cursor.version = version;
    }

    /// Versions go back when etcd is restored from a backup, and then nothing that we know of any kind holds.
    fn relist_if_rewound(&self, version: &str, cursor: &Cursor) {
        if let (Ok(now), Ok(before)) = (version.parse::<u128>(), cursor.version.parse::<u128>())
            && now < before
        {
            tracing::warn!("the resourceVersion went back from {before} to {now}, as after a restore of etcd");
            drop(self.store.relist(Kind::ALL));
        }
    }

    async fn list<T: Object>(&self, cursor: &mut Cursor) -> Result<(), ApiError> {
        let progress = |count: usize| {
            if count.is_multiple_of(500) {
                self.store.apply(Update::Feed(T::KIND, FeedChange::Progress(count)));
            }
        };
        let listed = self.store.begin_list(T::KIND);
        let listing;
        (listing, cursor.only_in) = self.list_where_allowed::<T>(progress).await?;
        if let Some(date) = listing.date {
            self.store.apply(date);
        }
        for object in &listing.unreadable {
            warn_of(T::KIND, object);
        }
        self.store.apply_together([
            Update::Feed(T::KIND, FeedChange::Unreadable(listing.unreadable)),
            Update::Feed(T::KIND, FeedChange::OnlyIn(cursor.only_in.clone())),
            Change::Listed(listing.objects).into(),
        ]);
        listed();
        self.move_to(listing.version, cursor);
        cursor.next = Step::Watch;
        cursor.last_event = None;
        cursor.heard = self.store.now();
        Ok(())
    }

    /// In all namespaces or, failing the right to that, in the context's.
    async fn list_where_allowed<T: Object>(
        &self,
        progress: impl Fn(usize) + Copy,
    ) -> Result<(Listing<T>, Option<Str>), ApiError> {
        match list(&self.api, paths::collection(T::KIND, None), progress).await {
            Err(error) if T::IS_NAMESPACED && error.cause() == Cause::Forbidden => {
                let namespace = self.api.namespace();
                let listing = list(&self.api, paths::collection(T::KIND, Some(&namespace)), progress).await;
                Ok((listing.map_err(|_| error)?, Some(namespace)))
            }
            outcome => Ok((outcome?, None)),
        }
    }

    /// Follows one watch to its end.
    async fn watch<T: Object>(&self, cursor: &mut Cursor) -> Result<(), ApiError> {
        let call = Call::get(cursor.path(T::KIND))
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &WATCH_SECONDS.to_string())
            .query("resourceVersion", &cursor.version);
        let mut incoming = Incoming::open(&self.api, call).await?;
        // Each of these wakes every follower, and there are many extra kinds.
        let is_extra = T::ROLE == Role::Extra;
        if let (Some(date), false) = (incoming.source.date, is_extra) {
            self.store.apply(date);
        }
        cursor.heard = self.store.now();
        let mut is_live = is_extra && self.store.snapshot().feed(T::KIND).outage.is_none();
        let mut declare_live = || {
            if !std::mem::replace(&mut is_live, true) {
                self.store.apply(Update::Feed(T::KIND, FeedChange::Live));
            }
        };
        let mut searched = 0;
        loop {
            // A version that is too old is refused in the first event, so the feed is not called live before that.
            let more = match tokio::time::timeout(Duration::from_millis(200), incoming.fill()).await {
                Ok(more) => more?,
                Err(_) => {
                    declare_live();
                    incoming.fill().await?
                }
            };
            cursor.heard = self.store.now();
            while let Some(end) = memchr::memchr(b'\n', &incoming.buffer[searched..]) {
                let line = incoming.buffer.split_to(searched + end + 1);
                searched = 0;
                self.deliver::<T>(&line)?;
                cursor.last_event = Some(line);
                declare_live();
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
        enum EventType {
            Added,
            Modified,
            Deleted,
        }
        let change = match serde_json::from_slice::<Envelope<T, EventType>>(line) {
            Ok(Envelope { kind: EventType::Added | EventType::Modified, object }) => Change::Put(object),
            Ok(Envelope { kind: EventType::Deleted, object }) => Change::Deleted(object.key()),
            Err(error) => {
                let Envelope { kind, object } = decode::<Envelope<Head>>(line)?;
                match kind.as_str() {
                    "ADDED" | "MODIFIED" => {
                        let object = object.unreadable(&error);
                        warn_of(T::KIND, &object);
                        Change::Unreadable(object)
                    }
                    "DELETED" => Change::Deleted(object.key()),
                    "BOOKMARK" => return Ok(()),
                    "ERROR" => {
                        let Refusal { code, message } = decode::<Envelope<Refusal>>(line)?.object;
                        return Err(ApiError::Refused { code, message, retry_after: None });
                    }
                    _ => return Err(ApiError::Garbled(error.to_string())),
                }
            }
        };
        self.store.apply(change);
        Ok(())
    }

    fn report(&self, kind: Kind, step: Step, error: &ApiError, heard: Time) {
        let (message, cluster) = (error.explain(&step.to_string(), kind), self.store.snapshot());
        if kind.role() != Role::Extra
            && cluster.feed(kind).outage.as_ref().is_none_or(|outage| outage.message != message)
        {
            tracing::warn!(resource = kind.resource(), "{message}");
        }
        let outage = Outage { cause: error.cause(), message, since: heard };
        self.store.apply(Update::Feed(kind, FeedChange::Failed(outage)));
        if (kind, error.cause()) == (Kind::Rules, Cause::Absent) && cluster.feed(kind).listed {
            self.store.apply(Update::Feed(kind, FeedChange::Unreadable(vec![])));
            self.store.apply(Change::<Rule>::Listed(vec![]));
        }
    }

    /// Returns soon after the machine wakes. Timers stand still while a laptop sleeps; the wall clock does not.
    async fn overslept(&self) {
        loop {
            let before = self.store.now();
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.store.now() - before > LONGEST_GAP {
                return;
            }
        }
    }
}

/// Whether a watch that failed may go on from where it was. While the server was away, etcd may have been restored and
/// have passed our version again, which only a new list shows. Workloads are too many to list after every broken
/// connection, and no write is decided by them.
fn may_resume(kind: Kind, error: &ApiError) -> bool {
    match error {
        ApiError::Refused { code: 429, .. } => true,
        ApiError::Unreachable { .. } | ApiError::Refused { code: 401 | 403, .. } => kind.role() != Role::Core,
        _ => false,
    }
}

fn warn_of(kind: Kind, object: &Unreadable) {
    tracing::warn!(resource = kind.resource(), name = %object.key, "left out, because it cannot be read: {}", object.cause);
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

/// A pause that doubles from 100 ms up to `longest`, spread so that many failures do not retry together.
pub fn backoff(failures: u32, longest: Duration) -> Duration {
    let full = Duration::from_millis(50 << failures.min(16)).min(longest);
    full.mul_f64(0.75 + fastrand::f64() / 4.0)
}
