//! The HTTP client. kube's own cannot be given a certificate that rustls will not parse, nor credentials that were
//! fetched already.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Request, header};
use hyper_util::{
    client::legacy,
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::{BoxError, ServiceBuilder};
use tower_http::decompression::DecompressionLayer;

use super::{credentials::Credentials, dial::Dialer, identity::Identity};
use crate::cluster::{ApiError, compression::Compression};

/// The open connections, and the way to more.
#[derive(Clone)]
pub struct ConnectionPool {
    dialer: Dialer,
    current: Arc<Mutex<Connections>>,
}

struct Connections {
    http: legacy::Client<Dialer, Body>,
    since: Instant,
}

impl Connections {
    fn new(dialer: Dialer) -> Self {
        let http = legacy::Builder::new(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(dialer);
        Self { http, since: Instant::now() }
    }
}

impl ConnectionPool {
    /// It may read the system's certificate authorities from disk.
    pub fn new(config: &kube::Config, identity: Option<&Identity>) -> Result<Self, ApiError> {
        let dialer = Dialer::new(config, identity)?;
        Ok(Self { current: Arc::new(Connections::new(dialer.clone()).into()), dialer })
    }

    pub fn replace_if_older(&self, age: Duration) {
        let mut current = self.current.lock();
        if current.since.elapsed() >= age {
            *current = Connections::new(self.dialer.clone());
        }
    }
}

/// It never retries: callers do, with deadlines and from fresh state.
pub fn client(
    config: &kube::Config,
    credentials: &Credentials,
    pool: ConnectionPool,
) -> Result<kube::Client, ApiError> {
    let impersonation = config
        .extra_headers_layer()
        .map_err(|_| ApiError::Login("the user or a group to act as has a control character in its name".into()))?;
    let encoding = HeaderValue::from_static(Compression::of(config).accept_encoding(None));
    let headers = [
        (header::ACCEPT_ENCODING, Some(encoding)),
        (header::AUTHORIZATION, credentials.authorization.clone()),
        (header::PROXY_AUTHORIZATION, pool.dialer.authorization_for_each_request()),
    ];
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(impersonation)
        .map_request(move |mut request: Request<Body>| {
            for (name, value) in &headers {
                if let Some(value) = value {
                    request.headers_mut().entry(name).or_insert_with(|| value.clone());
                }
            }
            request
        })
        .layer(DecompressionLayer::new())
        .option_layer(credentials.provider.as_deref())
        .map_err(BoxError::from)
        .service_fn(move |request| pool.current.lock().http.request(request));
    Ok(kube::Client::new(service, &config.default_namespace))
}
