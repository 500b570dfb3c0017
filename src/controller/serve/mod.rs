//! A small HTTP server for probes, metrics and webhooks.

mod address;
mod auth;
mod tls;

use std::{convert::Infallible, sync::Arc, time::Duration};

pub use address::BindAddress;
pub use auth::authorize;
use bytes::Bytes;
use http::{StatusCode, header};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
pub use tls::{Tls, TlsError, crypto};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::model::{Cluster, Kind};

pub type Request = http::Request<Incoming>;
pub type Response = http::Response<Full<Bytes>>;

/// Further callers wait in the system's backlog.
const MOST_CONNECTIONS: usize = 512;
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

/// `/healthz` and `/readyz`. An outage after the first lists fails neither: a restart would cure nothing.
pub fn probe(path: &str, cluster: &Cluster, stopping: bool) -> Response {
    let unlisted = [Kind::Nodes, Kind::Rules].into_iter().find(|&kind| !cluster.feed(kind).listed);
    match (path, unlisted) {
        ("/readyz", _) if stopping => text(StatusCode::SERVICE_UNAVAILABLE, "stopping"),
        ("/readyz", Some(kind)) => {
            let outage = cluster.feed(kind).outage.as_ref().map(|outage| outage.message.clone());
            text(StatusCode::SERVICE_UNAVAILABLE, outage.unwrap_or_else(|| format!("listing {}", kind.resource())))
        }
        ("/healthz" | "/readyz", _) => text(StatusCode::OK, "ok"),
        _ => not_found(),
    }
}

/// Answers requests until it is dropped.
pub async fn serve<H, F>(listener: TcpListener, tls: Option<Tls>, handler: H)
where
    H: Fn(Request) -> F + Send + Sync + 'static,
    F: Future<Output = Response> + Send + 'static,
{
    let handler = Arc::new(handler);
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => accepted,
            Some(_) = connections.join_next() => continue,
        };
        let stream = match accepted {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        _ = stream.set_nodelay(true);
        let (tls, handler) = (tls.clone(), handler.clone());
        connections.spawn(async move {
            let Some(tls) = tls else { return converse(stream, &*handler).await };
            match timeout(HANDSHAKE, tls.0.accept(stream)).await {
                Ok(Ok(stream)) => converse(stream, &*handler).await,
                Ok(Err(error)) => tracing::debug!(%error, "a TLS handshake failed"),
                Err(_) => tracing::debug!("a TLS handshake timed out"),
            }
        });
    }
}

async fn converse<F: Future<Output = Response>>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    handler: &impl Fn(Request) -> F,
) {
    let service = service_fn(|request| {
        let response = handler(request);
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(64 << 10);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
        tracing::debug!(%error, "a connection ended early");
    }
}
