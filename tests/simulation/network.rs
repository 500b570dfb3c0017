//! What lies between one replica and the server: it loses, delays and doubles requests, and makes watches lag.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, stream};
use http::{Method, Request, Response, header, request::Parts};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{
    oracle,
    world::{NODES, World},
};

type Body = UnsyncBoxBody<Bytes, io::Error>;

/// The controller counts on no request taking 20 s to land.
pub const LATEST_LANDING_MILLIS: u64 = 19_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Weather {
    /// What happens to a request, and to how many in a hundred.
    pub mishap: Option<(Mishap, u8)>,
    /// Only writes to nodes have the mishap, so that the Lease is kept.
    pub only_node_writes: bool,
    pub node_watch_lag: Duration,
    pub rule_watch_lag: Duration,
    pub node_watch_forbidden: bool,
    /// As under upstream's role.
    pub lease_list_forbidden: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Refused(u16),
    LostRequest,
    LostAnswer,
    /// The connection is cut, and the request lands up to this many milliseconds later.
    LandsLate(u64),
    /// It lands twice, and the second answer is heard.
    Doubled,
    Slow,
}

pub const MISHAPS: [Mishap; 10] = [
    Mishap::Refused(409),
    Mishap::Refused(429),
    Mishap::Refused(500),
    Mishap::LostRequest,
    Mishap::LostAnswer,
    Mishap::LostAnswer,
    Mishap::LandsLate(4000),
    Mishap::LandsLate(LATEST_LANDING_MILLIS),
    Mishap::Doubled,
    Mishap::Slow,
];

#[derive(Clone)]
pub struct Link {
    pub name: String,
    pub weather: Arc<Mutex<Weather>>,
    world: Arc<World>,
}

impl Link {
    pub fn new(name: String, world: &Arc<World>, weather: &Arc<Mutex<Weather>>) -> Self {
        Self { name, weather: weather.clone(), world: world.clone() }
    }

    pub fn client(self) -> kube::Client {
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            // A request that has left goes on while its sender is paused or dead.
            let journey = tokio::spawn(self.clone().carry(request));
            async { journey.await.unwrap() }
        });
        kube::Client::new(service, "default")
    }

    async fn carry(self, request: Request<kube::client::Body>) -> io::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        head.headers.insert(header::USER_AGENT, header::HeaderValue::from_static("nodegate"));
        let (body, world, weather) = (body.collect_bytes().await.unwrap(), &self.world, *self.weather.lock());
        let uptime = world.uptime.lock().clone();
        if uptime.is_cancelled() {
            sleep(world.up_to(20)).await;
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        oracle::check_sender(world, &self.name, &head);

        let (path, is_write) = (head.uri.path(), head.method != Method::GET);
        let is_watch = head.uri.query().is_some_and(|query| query.contains("watch=true"));
        let is_exposed = !weather.only_node_writes || is_write && path.starts_with(NODES);
        let mishap =
            weather.mishap.filter(|(_, percent)| is_exposed && world.chance(*percent)).map(|(mishap, _)| mishap);
        if let Some(mishap) = mishap {
            world.log(|| format!("{}: {} {path}: {mishap:?}", self.name, head.method));
        }
        sleep(world.up_to(if matches!(mishap, Some(Mishap::Slow)) { 3000 } else { 10 })).await;
        if weather.node_watch_forbidden && is_watch && path == NODES
            || weather.lease_list_forbidden && path == "/apis/coordination.k8s.io/v1/leases"
        {
            return Ok(refusal(403));
        }
        let response = match mishap {
            Some(Mishap::Refused(code)) => return Ok(refusal(code)),
            Some(Mishap::LostRequest) => return self.no_answer().await,
            Some(Mishap::LostAnswer) => {
                self.land(&head, &body, &uptime)?;
                return self.no_answer().await;
            }
            Some(Mishap::LandsLate(millis)) => {
                tokio::spawn(async move {
                    sleep(self.world.up_to(millis)).await;
                    _ = self.land(&head, &body, &uptime);
                });
                return Err(io::ErrorKind::ConnectionReset.into());
            }
            Some(Mishap::Doubled) => self.land(&head, &body, &uptime).and_then(|_| self.land(&head, &body, &uptime))?,
            Some(Mishap::Slow) | None => self.land(&head, &body, &uptime)?,
        };
        sleep(world.up_to(if matches!(mishap, Some(Mishap::Slow)) { 3000 } else { 10 })).await;
        if uptime.is_cancelled() {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        let is_nodes = path == NODES;
        Ok(if is_watch { response.map(|events| self.lagging(events, is_nodes)) } else { response })
    }

    /// The request reaches the server, unless that has stopped since it was sent.
    fn land(&self, head: &Parts, body: &[u8], uptime: &CancellationToken) -> io::Result<Response<Body>> {
        if uptime.is_cancelled() {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        let response = oracle::serve_and_check(&self.world, &self.name, head, body);
        Ok(response.map(|body| body.map_err(|never| match never {}).boxed_unsync()))
    }

    /// A reset, or a silence that outlasts the caller's patience.
    async fn no_answer(&self) -> io::Result<Response<Body>> {
        if self.world.chance(20) {
            sleep(Duration::from_secs(70)).await;
        }
        Err(io::ErrorKind::ConnectionReset.into())
    }

    fn lagging(self, events: Body, is_nodes: bool) -> Body {
        let uptime = self.world.uptime.lock().clone();
        // An empty entry is the end of the watch.
        let queue = VecDeque::<(Instant, Option<Frame<Bytes>>)>::new();
        let frames = stream::unfold((self, Some(events), queue, uptime), move |state| async move {
            let (link, mut events, mut queue, uptime) = state;
            let frame = loop {
                let due = queue.front().map(|(due, _)| *due);
                tokio::select! {
                    biased;
                    () = uptime.cancelled() => break Err(io::ErrorKind::ConnectionReset.into()),
                    () = async { sleep_until(due.unwrap()).await }, if due.is_some() => break Ok(queue.pop_front()?.1?),
                    frame = async { events.as_mut().unwrap().frame().await }, if events.is_some() => {
                        let weather = *link.weather.lock();
                        let lag = if is_nodes { weather.node_watch_lag } else { weather.rule_watch_lag };
                        events.take_if(|_| frame.is_none());
                        queue.push_back((Instant::now() + lag, frame.map(Result::unwrap)));
                    }
                }
            };
            Some((frame, (link, events, queue, uptime)))
        });
        StreamBody::new(frames.fuse()).boxed_unsync()
    }
}

fn refusal(code: u16) -> Response<Body> {
    let status = format!(r#"{{"kind":"Status","code":{code},"message":"the network says no"}}"#);
    Response::builder().status(code).body(Full::from(status).map_err(|never| match never {}).boxed_unsync()).unwrap()
}
