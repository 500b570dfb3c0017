//! An API server in memory, behind a real `kube::Client`.
//!
//! It has one all-powerful user and serves rules without their CRD. It does not page lists, fill in defaults or
//! prune unknown fields. `tests/demo/conformance.rs` holds the rest against a real server.

mod admit;
mod failure;
mod filter;
mod log;
mod ownership;
mod patch;
mod read;
mod request;
mod resource;
mod store;
mod view;
mod write;

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use futures::{Stream, StreamExt};
use http::{Method, Request, Response, header, request::Parts};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use serde_json::{Value, json};

pub use self::store::Backup;
pub(super) use self::{admit::NOT_READY, request::text, resource::collection_of};
use self::{failure::Failure, request::RequestInfo, store::Storage};
use crate::cluster::Clock;

/// The Kubernetes release that this server and the fleet's kubelets claim to be.
pub(super) const VERSION: &str = "v1.34.3";

pub type Body = UnsyncBoxBody<Bytes, Infallible>;

/// Clones share one cluster, which starts with the built-in namespaces and nothing else.
#[derive(Clone)]
pub struct MemoryApi {
    store: Arc<Storage>,
}

impl Default for MemoryApi {
    fn default() -> Self {
        Self::new()
    }
}

impl MemoryApi {
    pub fn new() -> Self {
        Self::with_clock(Clock::default())
    }

    pub fn with_clock(clock: Clock) -> Self {
        Self { store: Arc::new(Storage::new(clock)) }
    }

    /// Needs a tokio runtime, as every `kube::Client` does.
    pub fn client(&self) -> kube::Client {
        self.delayed_client(|_| async {})
    }

    /// A client whose requests each wait for `delay` first.
    pub fn delayed_client<F>(&self, delay: impl Fn(&Parts) -> F + Send + 'static) -> kube::Client
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let api = self.clone();
        let service = tower::service_fn(move |request: Request<kube::client::Body>| {
            let (mut head, body) = request.into_parts();
            // As a client made from a kubeconfig would, since it names the field manager.
            head.headers.entry(header::USER_AGENT).or_insert(header::HeaderValue::from_static("nodegate"));
            let (api, delay) = (api.clone(), delay(&head));
            async move {
                delay.await;
                Ok::<_, kube::Error>(api.serve(&head, &body.collect_bytes().await?))
            }
        });
        kube::Client::new(service, "default")
    }

    /// Ends every watch and forgets all past changes, so that a watcher that resumes gets a 410.
    pub fn forget_history(&self) {
        self.store.forget_history();
    }

    pub fn back_up(&self) -> Backup {
        self.store.back_up()
    }

    /// Ends every watch and goes back to the objects and the resourceVersion of `backup`, as a restore of etcd does.
    pub fn roll_back(&self, backup: &Backup) {
        self.store.roll_back(backup);
    }

    /// Stores an object unchecked, with its status and its creation time, so that the fleet can have a past.
    /// Returns its uid, which is the same whenever the same objects are restored in the same order.
    pub(super) fn restore(&self, object: &mut Value) -> String {
        write::restore(&self.store, object)
    }

    /// Answers one request at once.
    pub fn serve(&self, head: &Parts, body: &[u8]) -> Response<Body> {
        let mut response =
            self.route(head, body).unwrap_or_else(|failure| whole(failure.code, failure.status().to_string()));
        if let Ok(date) = self.store.clock.now().to_rfc2822().try_into() {
            response.headers_mut().insert(header::DATE, date);
        }
        response
    }

    fn route(&self, head: &Parts, body: &[u8]) -> Result<Response<Body>, Failure> {
        match (&head.method, head.uri.path().trim_end_matches('/')) {
            (&Method::GET, "/version") => return Ok(whole(200, version().to_string())),
            (&Method::GET, "/healthz" | "/livez" | "/readyz") => return Ok(whole(200, "ok")),
            (&Method::POST, "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews") => {
                let mut review = request::object(body)?;
                review["status"] = json!({"allowed": true});
                return Ok(whole(201, review.to_string()));
            }
            _ => {}
        }
        let (store, target) = (&self.store, RequestInfo::parse(head)?);
        let (code, object) = match (&head.method, target.name.is_empty(), target.subresource) {
            (&Method::GET, true, _) if target.flag("watch") => return read::watch(store, &target).map(streamed),
            (&Method::GET, true, _) => return read::list(store, &target).map(streamed),
            (&Method::GET, false, "" | "status") => (200, read::get(store, &target)?),
            (&Method::GET, false, "log") => return log::follow(store, &target).map(streamed),
            (&Method::POST, true, _) => write::create(store, &target, request::object(body)?)?,
            (&Method::POST, false, "binding") => write::bind(store, &target, &request::object(body)?)?,
            (&Method::PUT, false, "" | "status") => write::replace(store, &target, request::object(body)?)?,
            (&Method::PATCH, false, "" | "status") => write::patch(store, &target, body)?,
            (&Method::DELETE, false, "") => write::delete(store, &target, body)?,
            _ => return Err(Failure::new(405, "MethodNotAllowed", "the server does not allow this method here")),
        };
        Ok(whole(code, target.view.show(object)))
    }
}

fn version() -> Value {
    json!({
        "major": "1", "minor": VERSION.split('.').nth(1), "gitVersion": VERSION, "gitCommit": "", "gitTreeState": "",
        "buildDate": "", "goVersion": "", "compiler": "", "platform": "linux/amd64",
    })
}

fn whole(code: u16, body: impl Into<Bytes>) -> Response<Body> {
    let mut response = json_response(Full::new(body.into()).boxed_unsync());
    *response.status_mut() = code.try_into().unwrap_or_default();
    response
}

fn streamed(chunks: impl Stream<Item = Bytes> + Send + 'static) -> Response<Body> {
    // Nothing here ever waits for a socket, so a long answer would otherwise keep its reader's thread to itself.
    let frames = chunks.then(|chunk| async {
        tokio::task::coop::consume_budget().await;
        Ok(Frame::data(chunk))
    });
    json_response(StreamBody::new(frames).boxed_unsync())
}

fn json_response(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    response
}
