//! Get, list and watch.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};
use serde_json::json;
use tokio::{sync::mpsc, time::Instant};

use super::{
    failure::Failure,
    filter::Filter,
    request::RequestInfo,
    resource::Resource,
    store::{Storage, WatchEvent, encode, key},
    view::View,
};

/// The real server's limit for a watch that names none.
const LONGEST_WATCH_SECONDS: u64 = 3600;

pub fn get(store: &Storage, target: &RequestInfo) -> Result<Bytes, Failure> {
    let found = store.lock(target.resource).get(&key(target.namespace, target.name)).cloned();
    found.ok_or_else(|| Failure::not_found(target.resource, target.name))
}

/// The stored bytes with commas between them, never copied into one.
pub fn list(store: &Storage, target: &RequestInfo) -> Result<impl Stream<Item = Bytes> + use<>, Failure> {
    let filter = Filter::of(target)?;
    let collection = store.lock(target.resource);
    let (objects, version, view) = (collection.matching(&filter), collection.version(), target.view);
    let (api_version, kind) = view.type_of(target.resource);
    let head = format!(
        r#"{{"kind":"{kind}List","apiVersion":"{api_version}","metadata":{{"resourceVersion":"{version}"}},"items":["#
    );
    let items = objects.into_iter().flat_map(move |object| [Bytes::from_static(b","), view.show(object)]).skip(1);
    Ok(stream::iter([head.into()].into_iter().chain(items).chain([Bytes::from_static(b"]}\n")])))
}

pub fn watch(store: &Arc<Storage>, target: &RequestInfo) -> Result<stream::BoxStream<'static, Bytes>, Failure> {
    let (filter, view) = (Filter::of(target)?, target.view);
    let seconds = target.number("timeoutSeconds")?.filter(|&seconds| seconds > 0).unwrap_or(u64::MAX);
    let mut collection = store.lock(target.resource);
    let after = target.number("resourceVersion")?.unwrap_or(0);
    let backlog = match after {
        0 => collection.matching(&filter).into_iter().map(|object| ("ADDED", object)).collect(),
        version => match collection.since(version, &filter) {
            Some(events) => events,
            None => {
                let expired = Failure::new(410, "Expired", format!("too old resource version: {version}"));
                return Ok(stream::iter([line("ERROR", &encode(&expired.status()))]).boxed());
            }
        },
    };
    let watch = Watch {
        events: collection.subscribe(filter, after),
        after,
        deadline: Some(Instant::now() + Duration::from_secs(seconds.min(LONGEST_WATCH_SECONDS))),
        wants_bookmark: target.flag("allowWatchBookmarks"),
        bookmark: None,
        store: store.clone(),
        resource: target.resource,
        view,
    };
    let backlog = stream::iter(backlog).map(move |(kind, object)| line(kind, &view.show(object)));
    let live = stream::unfold(watch, |mut watch| async { Some((watch.next_line().await?, watch)) });
    Ok(backlog.chain(live).boxed())
}

struct Watch {
    events: mpsc::Receiver<WatchEvent>,
    after: u64,
    /// `None` once it has passed.
    deadline: Option<Instant>,
    wants_bookmark: bool,
    /// The last line, sent when the events have run out.
    bookmark: Option<Bytes>,
    store: Arc<Storage>,
    resource: &'static Resource,
    view: View,
}

impl Watch {
    async fn next_line(&mut self) -> Option<Bytes> {
        let in_time = match self.deadline {
            Some(deadline) if Instant::now() < deadline => {
                tokio::time::timeout_at(deadline, self.events.recv()).await.ok()
            }
            _ => None,
        };
        let event = in_time.unwrap_or_else(|| {
            self.expire();
            self.events.try_recv().ok()
        });
        event.map(|(kind, object)| line(kind, &self.view.show(object))).or_else(|| self.bookmark.take())
    }

    /// Takes no more events. Done under the lock, so that the bookmark covers exactly those already queued.
    fn expire(&mut self) {
        if self.deadline.take().is_none() {
            return;
        }
        let collection = self.store.lock(self.resource);
        // A watcher that was cut off has missed events, which a bookmark would hide.
        if self.wants_bookmark && !self.events.is_closed() && collection.version() >= self.after {
            let (api_version, kind) = self.view.type_of(self.resource);
            let metadata = json!({"resourceVersion": collection.version().to_string()});
            let mark = json!({"kind": kind, "apiVersion": api_version, "metadata": metadata});
            self.bookmark = Some(line("BOOKMARK", &encode(&mark)));
        }
        self.events.close();
    }
}

fn line(kind: &str, object: &[u8]) -> Bytes {
    [br#"{"type":""#, kind.as_bytes(), br#"","object":"#, object, b"}\n"].concat().into()
}
