//! One HTTP check.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, header, uri::Scheme};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connect, HttpConnector},
    },
    rt::TokioExecutor,
};
use tokio::{
    sync::OnceCell,
    time::{Instant, timeout_at},
};

use super::Endpoint;
use crate::{
    cluster::root_cause,
    model::{clip, printable},
    serve::crypto,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_REDIRECTS: usize = 10;
/// Each watcher of nodes gets the message with every heartbeat of the kubelet.
const LONGEST_MESSAGE: usize = 512;
/// Far more than is quoted, so that a secret which the quote would cut in two is still recognised.
const BODY_READ: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Ok,
    NotReady,
    NoAnswer,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "EndpointOK",
            Self::NotReady => "EndpointNotReady",
            Self::NoAnswer => "EndpointConnectionError",
        }
    }
}

pub struct CheckResult {
    pub reason: Reason,
    pub message: String,
}

pub struct Checker {
    endpoint: Endpoint,
    /// Made on first use: most checks are plain HTTP, and the system's roots take memory.
    tls: OnceCell<HttpsConnector<HttpConnector>>,
}

impl Checker {
    pub fn new(endpoint: Endpoint) -> Self {
        Self { endpoint, tls: OnceCell::new() }
    }

    pub async fn check(&self) -> CheckResult {
        let (endpoint, deadline) = (&self.endpoint, Instant::now() + TIMEOUT);
        let answer = timeout_at(deadline, self.follow()).await;
        let (reason, message) = match answer.unwrap_or_else(|_| Err(format!("no answer in {} s", TIMEOUT.as_secs()))) {
            Ok(response) if response.status().is_success() => (Reason::Ok, format!("{endpoint} is ready")),
            Ok(response) => {
                let status = response.status().as_u16();
                let body = endpoint.redact(&start_of(response.into_body(), deadline).await);
                let words: String = body.split_whitespace().flat_map(|word| [" ", word]).collect();
                let colon = if words.is_empty() { "" } else { ":" };
                (Reason::NotReady, format!("{endpoint} answered {status}{colon}{words}"))
            }
            Err(cause) => (Reason::NoAnswer, format!("cannot reach {endpoint}: {cause}")),
        };
        CheckResult { reason, message: clip(&printable(&message), LONGEST_MESSAGE).into() }
    }

    async fn follow(&self) -> Result<Response<Incoming>, String> {
        let mut endpoint = self.endpoint.clone();
        for _ in 0..=MOST_REDIRECTS {
            let response = if endpoint.uri.scheme() == Some(&Scheme::HTTPS) {
                get(self.tls().await?, &endpoint).await?
            } else {
                get(HttpConnector::new(), &endpoint).await?
            };
            let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok());
            match (response.status().as_u16(), location) {
                (301..=303 | 307 | 308, Some(location)) => {
                    endpoint = endpoint.redirected(location).map_err(|cause| format!("its redirect {cause}"))?;
                }
                _ => return Ok(response),
            }
        }
        Err(format!("it redirects more than {MOST_REDIRECTS} times"))
    }

    async fn tls(&self) -> Result<HttpsConnector<HttpConnector>, String> {
        let connector = self.tls.get_or_try_init(|| async {
            HttpsConnectorBuilder::new()
                .with_provider_and_native_roots(crypto())
                .map(|roots| roots.https_only().enable_http1().build())
        });
        connector.await.cloned().map_err(|error| format!("no trusted certificates; set SSL_CERT_FILE: {error}"))
    }
}

/// On a new connection: one that was kept could hide a server that accepts no more.
async fn get(
    connector: impl Connect + Clone + Send + Sync + 'static,
    endpoint: &Endpoint,
) -> Result<Response<Incoming>, String> {
    let mut request = Request::get(&endpoint.uri).header(header::USER_AGENT, "nodegate-reporter");
    if let Some(authorization) = &endpoint.authorization {
        request = request.header(header::AUTHORIZATION, authorization);
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(|error| error.to_string())?;
    let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
    client.request(request).await.map_err(|error| root_cause(&error))
}

/// What arrives in time. The status has already decided the check.
async fn start_of(mut body: Incoming, deadline: Instant) -> String {
    let mut bytes = Vec::new();
    while bytes.len() < BODY_READ
        && let Ok(Some(Ok(frame))) = timeout_at(deadline, body.frame()).await
    {
        bytes.extend(frame.data_ref().into_iter().flatten().take(BODY_READ - bytes.len()));
    }
    String::from_utf8_lossy(&bytes).into()
}
