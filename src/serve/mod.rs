//! A small HTTP server for probes, metrics and webhooks.

mod address;
mod auth;
mod budget;
mod metered;
mod metrics;
mod tls;

use std::{convert::Infallible, sync::Arc, time::Duration};

pub use address::BindAddress;
pub use auth::Guard;
use budget::{Allowance, MemoryBudget};
use bytes::Bytes;
use http::{StatusCode, header};
use http_body_util::Full;
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use metered::Metered;
pub use metrics::{Histogram, MetricType, MetricsPage};
pub use tls::{Tls, TlsError, crypto};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::{JoinSet, yield_now},
    time::{sleep, timeout},
};

use crate::model::{Cluster, Kind};

pub type Request = http::Request<Incoming>;
pub type Response = http::Response<Full<Bytes>>;

/// The bytes for the connections of a server that takes no uploads: enough for 128 of them.
pub const SMALL_BUDGET: usize = 4 << 20;
/// A connection is charged for all that it has carried, since the buffers of TLS, HTTP and the kernel may still hold
/// it. Past this it is closed after its answer, which gives the charge back and which every client expects.
const RETIRE_AFTER: usize = 256 << 10;
/// No less than the head of any answer.
const RESPONSE_HEAD: usize = 256;
const HANDSHAKE: Duration = Duration::from_secs(10);
/// Longer than the 90 s for which Go clients keep a connection, so that none is closed under a request.
const IDLE: Duration = Duration::from_secs(120);

pub fn respond(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
    response
}

pub fn text(status: StatusCode, body: impl Into<String>) -> Response {
    respond(status, "text/plain; charset=utf-8", body.into())
}

pub fn not_found() -> Response {
    text(StatusCode::NOT_FOUND, "not found")
}

/// `/healthz` and `/readyz`. An outage fails only the second: a restart would cure nothing.
pub fn probe(path: &str, cluster: &Cluster, stopping: bool) -> Response {
    let unseen = [Kind::Nodes, Kind::Rules].into_iter().find(|&kind| !cluster.feed(kind).is_live());
    match (path, unseen) {
        ("/readyz", _) if stopping => text(StatusCode::SERVICE_UNAVAILABLE, "stopping"),
        ("/readyz", Some(kind)) => {
            let outage = cluster.feed(kind).outage.as_ref().map(|outage| outage.message.clone());
            text(StatusCode::SERVICE_UNAVAILABLE, outage.unwrap_or_else(|| format!("listing {}", kind.resource())))
        }
        ("/healthz" | "/readyz", _) => text(StatusCode::OK, "ok"),
        _ => not_found(),
    }
}

/// Answers requests until it is dropped. Its connections, with their requests and answers, share `budget` bytes.
pub async fn serve<H, F>(listener: TcpListener, tls: Option<Tls>, budget: usize, handler: H)
where
    H: Fn(Request) -> F + Send + Sync + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    let (handler, budget) = (Arc::new(handler), MemoryBudget::new(budget));
    let mut connections = JoinSet::new();
    loop {
        // Evicted connections close, and the last newcomer is heard, before the next one comes in.
        yield_now().await;
        while connections.try_join_next().is_some() {}
        let (stream, peer) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                if !budget.evict_one() {
                    tracing::warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_secs(1)).await;
                }
                continue;
            }
        };
        let (share, tls, handler) = (budget.admit(peer.ip()), tls.clone(), handler.clone());
        connections.spawn(async move {
            // Boxed, so that the memory goes with the connection and not when the task is joined.
            let attending = Box::pin(attend(stream, tls, &share, &*handler));
            if share.evicted.run_until_cancelled(attending).await.is_none() {
                tracing::debug!(%peer, "closed a connection to make room");
            }
        });
    }
}

async fn attend<F: Future<Output = Response>>(
    stream: TcpStream,
    tls: Option<Tls>,
    share: &Allowance,
    handler: &impl Fn(Request) -> F,
) {
    _ = stream.set_nodelay(true);
    let stream = Metered { stream, share };
    let Some(tls) = tls else { return converse(stream, share, handler).await };
    match timeout(HANDSHAKE, tls.0.accept(stream)).await {
        Ok(Ok(stream)) => converse(stream, share, handler).await,
        Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
        Err(_) => tracing::debug!("a TLS handshake timed out"),
    }
}

async fn converse<F: Future<Output = Response>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    share: &Allowance,
    handler: &impl Fn(Request) -> F,
) {
    let service = service_fn(|request| {
        share.mark_active();
        let response = handler(request);
        async {
            let mut response = response.await;
            share.mark_active();
            let length = usize::try_from(response.body().size_hint().lower()).unwrap_or_default();
            if share.charge(RESPONSE_HEAD + length) > RETIRE_AFTER {
                response.headers_mut().insert(header::CONNECTION, header::HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(64 << 10);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!(%error, "a connection ended early");
    }
}
