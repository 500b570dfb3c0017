//! What stands between a controller and its server: it records requests, and can tamper with them.

use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, future::BoxFuture};
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};

use crate::support::{NODES, RULES};

/// The label that says which scenario a node or a rule belongs to.
pub const SCOPE: &str = "scenario";

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: Method,
    pub path: String,
    pub watch: bool,
    pub body: Value,
    pub at: Instant,
}

impl Seen {
    pub fn is_write(&self) -> bool {
        self.method != Method::GET
    }

    pub fn writes_node(&self) -> bool {
        self.is_write() && self.path.starts_with(NODES)
    }

    /// As opposed to a write that only marks a taint as a rule's.
    pub fn writes_taints(&self) -> bool {
        self.writes_node() && !self.body["spec"].is_null()
    }

    pub fn writes_status(&self) -> bool {
        self.is_write() && self.path.starts_with(RULES) && self.path.ends_with("/status")
    }

    pub fn writes_finalizer(&self) -> bool {
        self.is_write() && self.path.starts_with(RULES) && !self.writes_status()
    }

    pub fn writes_event(&self) -> bool {
        self.is_write() && self.path.ends_with("/events")
    }

    pub fn writes_lease(&self) -> bool {
        self.is_write() && self.path.contains("/leases")
    }

    pub fn lists(&self, collection: &str) -> bool {
        !self.is_write() && !self.watch && self.path == collection
    }
}

/// What becomes of a request that was picked out.
#[derive(Clone)]
pub enum Fate {
    Refuse(u16),
    /// A 429 that asks for this many seconds.
    Throttle(u64),
    /// Waits for the next [`Tap::clear`], and then goes on.
    Stall,
    /// Reaches the server, and the connection is cut before the answer.
    LoseAnswer,
    /// The connection is cut at once, and the request reaches the server at the next [`Tap::land_late`].
    LandLate,
    /// Goes on after this has run.
    After(Arc<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>),
}

type Tamper = (Box<dyn Fn(&Seen) -> bool + Send>, Fate);

#[derive(Clone, Default)]
pub struct Tap(Arc<Shared>);

#[derive(Default)]
struct Shared {
    seen: Mutex<Vec<Seen>>,
    tampers: Mutex<Vec<Tamper>>,
    cleared: tokio::sync::Notify,
    late: Mutex<Vec<BoxFuture<'static, ()>>>,
    node_watch_held: watch::Sender<bool>,
}

impl Tap {
    /// A client that sees only the nodes and rules of one scope, so that many controllers can share a server.
    pub fn client(&self, server: kube::Client, scope: &str) -> kube::Client {
        let (tap, scope) = (self.clone(), scope.to_owned());
        let service = tower::service_fn(move |request| tap.clone().relay(server.clone(), scope.clone(), request));
        kube::Client::new(service, "default")
    }

    pub fn on(&self, picks: impl Fn(&Seen) -> bool + Send + 'static, fate: Fate) {
        self.0.tampers.lock().push((Box::new(picks), fate));
    }

    /// Keeps back what node watches deliver, until the next [`clear`](Self::clear).
    pub fn hold_node_watch(&self) {
        self.0.node_watch_held.send_replace(true);
    }

    /// Ends all tampering.
    pub fn clear(&self) {
        self.0.tampers.lock().clear();
        self.0.cleared.notify_waiters();
        self.0.node_watch_held.send_replace(false);
    }

    pub async fn land_late(&self) {
        let requests = std::mem::take(&mut *self.0.late.lock());
        futures::future::join_all(requests).await;
    }

    pub fn seen(&self, picks: impl Fn(&Seen) -> bool) -> Vec<Seen> {
        self.0.seen.lock().iter().filter(|seen| picks(seen)).cloned().collect()
    }

    pub async fn await_count(&self, what: &str, count: usize, picks: impl Fn(&Seen) -> bool) -> Vec<Seen> {
        crate::support::eventually(what, || async { Some(self.seen(&picks)).filter(|seen| seen.len() >= count) }).await
    }

    async fn relay(
        self,
        server: kube::Client,
        scope: String,
        request: Request<Body>,
    ) -> Result<Response<UnsyncBoxBody<Bytes, kube::Error>>, kube::Error> {
        let (mut head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let (path, query) = (head.uri.path().to_owned(), head.uri.query().unwrap_or_default().to_owned());
        let seen = Seen {
            method: head.method.clone(),
            watch: query.contains("watch=true"),
            body: serde_json::from_slice(&body).unwrap_or_default(),
            at: Instant::now(),
            path,
        };
        self.0.seen.lock().push(seen.clone());
        let fate = self.0.tampers.lock().iter().find(|(picks, _)| picks(&seen)).map(|(_, fate)| fate.clone());
        match fate {
            Some(Fate::Refuse(code)) => return Ok(refusal(code, None)),
            Some(Fate::Throttle(seconds)) => return Ok(refusal(429, Some(seconds))),
            Some(Fate::Stall) => self.0.cleared.notified().await,
            Some(Fate::After(first)) => first().await,
            Some(fate @ (Fate::LoseAnswer | Fate::LandLate)) => {
                let request = async move { _ = server.send(Request::from_parts(head, body.into())).await }.boxed();
                if matches!(fate, Fate::LandLate) {
                    self.0.late.lock().push(request)
                } else {
                    request.await
                }
                return Err(kube::Error::Service("the connection was cut".into()));
            }
            None => {}
        }
        if [NODES, RULES].contains(&&*seen.path) {
            head.uri = format!("{}?{query}&labelSelector={SCOPE}%3D{scope}", seen.path).parse().unwrap();
        }
        let response = server.send(Request::from_parts(head, body.into())).await?;
        let can_be_held = seen.watch && seen.path == NODES;
        let gated = move |frame| {
            let mut held = self.0.node_watch_held.subscribe();
            async move { _ = held.wait_for(|held| !(*held && can_be_held)).await }.map(|()| frame)
        };
        Ok(response.map(|body| StreamBody::new(BodyStream::new(body).then(gated)).boxed_unsync()))
    }
}

fn refusal(code: u16, retry_after: Option<u64>) -> Response<UnsyncBoxBody<Bytes, kube::Error>> {
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": "the test says no"});
    let mut response = Response::builder().status(code);
    if let Some(seconds) = retry_after {
        response = response.header(header::RETRY_AFTER, seconds);
    }
    response.body(Full::from(status.to_string()).map_err(|never| match never {}).boxed_unsync()).unwrap()
}
