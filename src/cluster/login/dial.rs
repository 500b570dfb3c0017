//! Opening a connection to the server: directly or through a proxy, and with TLS.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::future::BoxFuture;
use http::{HeaderValue, Uri};
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{
    Connected, Connection, HttpConnector,
    proxy::{SocksV5, Tunnel},
};
use kube::{client::ConfigExt, config::AuthInfo};
use rustls::{ClientConfig, pki_types::ServerName, sign::SingleCertAndKey};
use tower::{BoxError, Service, ServiceExt};

use super::{credentials::basic, identity::Identity};
use crate::cluster::{ApiError, connect::host_and_port};

#[derive(Clone)]
pub struct Dialer {
    route: Route,
    tls: Arc<ClientConfig>,
    server_name: Option<ServerName<'static>>,
    timeout: Duration,
}

#[derive(Clone)]
enum Route {
    Direct,
    /// With a user name and a password.
    Socks(Uri, Option<(String, String)>),
    /// By `CONNECT`, with its `Proxy-Authorization`.
    Tunnel(Uri, Option<HeaderValue>),
    /// A request in plain HTTP is handed to the proxy as it is. Most proxies would refuse a tunnel to its port.
    Forward(Uri, Option<HeaderValue>),
}

impl Route {
    fn of(config: &kube::Config) -> Result<Self, ApiError> {
        let Some(url) = &config.proxy_url else { return Ok(Self::Direct) };
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let account = url.authority().and_then(|authority| authority.as_str().rsplit_once('@')).map(|(account, _)| {
            let (name, password) = account.split_once(':').unwrap_or((account, ""));
            (decode(name), decode(password))
        });
        let authorization = account.as_ref().map(|(name, password)| basic(name, password)).transpose()?;
        let scheme = url.scheme_str().unwrap_or("http");
        // The connector knows no default port for SOCKS.
        let proxy = Uri::builder().scheme(scheme).authority(host_and_port(url)).path_and_query("/").build();
        let proxy = proxy.map_err(|error| ApiError::Login(format!("cannot use the proxy's address: {error}")))?;
        Ok(match (scheme, config.cluster_url.scheme_str()) {
            ("socks5" | "socks5h", _) => Self::Socks(proxy, account),
            (_, Some("https")) => Self::Tunnel(proxy, authorization),
            _ => Self::Forward(proxy, authorization),
        })
    }
}

impl Dialer {
    pub fn new(config: &kube::Config, identity: Option<&Identity>) -> Result<Self, ApiError> {
        // kube would run the credential plugin to look for a certificate.
        let mut anonymous = config.clone();
        anonymous.auth_info = AuthInfo::default();
        let mut tls = anonymous.rustls_client_config().map_err(|error| ApiError::Login(error.to_string()))?;
        if let Some(Identity(pair)) = identity {
            tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(pair.clone()));
        }
        let server_name = config.tls_server_name.clone().map(ServerName::try_from).transpose();
        let server_name = server_name.map_err(|_| {
            ApiError::Login("the kubeconfig's `tls-server-name` is not a host name or an IP address".into())
        })?;
        let timeout = config.connect_timeout.unwrap_or(Duration::MAX);
        Ok(Self { route: Route::of(config)?, tls: tls.into(), server_name, timeout })
    }

    /// The `Proxy-Authorization`, if it is the proxy that reads the requests.
    pub fn authorization_for_each_request(&self) -> Option<HeaderValue> {
        match &self.route {
            Route::Forward(_, authorization) => authorization.clone(),
            _ => None,
        }
    }

    async fn dial(&self, server: Uri) -> Result<Box<dyn Io>, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        Ok(match self.route.clone() {
            Route::Direct => Box::new(self.with_tls(tcp).oneshot(server).await?),
            Route::Socks(proxy, account) => {
                let mut socks = SocksV5::new(proxy, tcp);
                if let Some((user, password)) = account {
                    socks = socks.with_auth(user, password);
                }
                Box::new(self.with_tls(socks).oneshot(server).await?)
            }
            Route::Tunnel(proxy, authorization) => {
                let mut tunnel = Tunnel::new(proxy, self.with_tls(tcp));
                if let Some(authorization) = authorization {
                    tunnel = tunnel.with_auth(authorization);
                }
                Box::new(self.with_tls(tunnel).oneshot(server).await?)
            }
            Route::Forward(proxy, _) => Box::new(self.with_tls(tcp).oneshot(proxy).await?),
        })
    }

    /// Adds TLS where the address is `https`. As in kubectl, a proxy is held to the cluster's TLS settings too.
    fn with_tls<C>(&self, connector: C) -> HttpsConnector<C> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config((*self.tls).clone()).https_or_http();
        if let Some(name) = self.server_name.clone() {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        builder.enable_http1().wrap_connector(connector)
    }
}

impl Service<Uri> for Dialer {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, server: Uri) -> Self::Future {
        let dialer = self.clone();
        Box::pin(async move {
            let dialled = tokio::time::timeout(dialer.timeout, dialer.dial(server)).await;
            let io = dialled.map_err(|_| format!("no connection in {} s", dialer.timeout.as_secs()))??;
            Ok(Stream { io, to_forwarder: matches!(dialer.route, Route::Forward(..)) })
        })
    }
}

trait Io: Read + Write + Send + Unpin {}

impl<T: Read + Write + Send + Unpin> Io for T {}

pub struct Stream {
    io: Box<dyn Io>,
    /// Each request must then name the server in full.
    to_forwarder: bool,
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.to_forwarder)
    }
}

impl Read for Stream {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: ReadBufCursor<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_read(cx, buffer)
    }
}

impl Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}
