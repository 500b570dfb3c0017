//! The one door to the API server: deadlines, errors in plain words, and the read-only guard.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderName, Method, Request, Response, StatusCode, header};
use json_patch::PatchOperation;
use kube::client::Body;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    ApiError, Prompts,
    compression::Compression,
    connect::host_and_port,
    error::{provider_failure, root_cause},
    login::{Client, Login},
};
use crate::model::Str;

const DEADLINE: Duration = Duration::from_secs(15);
const JSON_PATCH: &str = "application/json-patch+json";
/// What a Go server answers to plain HTTP on a port that takes TLS.
const WANTS_TLS: &[u8] = b"Client sent an HTTP request to an HTTPS server";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadWrite,
    ReadOnly,
}

/// Cheap to clone. It connects on first use, and again after a refused login or a silent connection.
#[derive(Clone)]
pub struct Api {
    backend: Arc<Backend>,
    access: Access,
}

enum Backend {
    /// Replaced whole when the user logs in again.
    Configured(parking_lot::Mutex<Arc<Login>>),
    ReadyMade(kube::Client),
}

/// One request.
#[derive(Clone, Debug)]
pub struct Call {
    method: Method,
    path: String,
    headers: Vec<(HeaderName, String)>,
    body: Vec<u8>,
    deadline: Duration,
    /// `None` leaves it to where the server is.
    compressed: Option<bool>,
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub body: Bytes,
    /// The server's `Warning` headers.
    pub warnings: Vec<String>,
}

impl Reply {
    /// The resourceVersion of the object in the answer.
    pub fn version(&self) -> Result<String, ApiError> {
        Ok(self.json::<super::Head>()?.metadata.resource_version)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.body).map_err(|error| ApiError::Garbled(error.to_string()))
    }
}

impl Call {
    pub fn get(path: impl Into<String>) -> Self {
        Self {
            method: Method::GET,
            path: path.into(),
            headers: vec![],
            body: vec![],
            deadline: DEADLINE,
            compressed: None,
        }
    }

    pub fn with_body(method: Method, path: impl Into<String>, content_type: &str, body: &impl Serialize) -> Self {
        // Only a map with keys that are not strings fails, and the server refuses an empty body.
        let body = serde_json::to_vec(body).unwrap_or_default();
        Self { method, body, ..Self::get(path) }.header(header::CONTENT_TYPE, content_type)
    }

    pub fn create(path: impl Into<String>, body: &impl Serialize) -> Self {
        Self::with_body(Method::POST, path, "application/json", body)
    }

    pub fn replace(path: impl Into<String>, body: &impl Serialize) -> Self {
        Self::with_body(Method::PUT, path, "application/json", body)
    }

    /// A `metadata.resourceVersion` in the patch is a precondition.
    pub fn merge_patch(path: impl Into<String>, patch: &impl Serialize) -> Self {
        Self::with_body(Method::PATCH, path, "application/merge-patch+json", patch)
    }

    pub fn json_patch(path: impl Into<String>, patch: &[PatchOperation]) -> Self {
        Self::with_body(Method::PATCH, path, JSON_PATCH, &patch)
    }

    pub fn is_json_patch(&self) -> bool {
        self.headers.iter().any(|(name, value)| name == header::CONTENT_TYPE && value == JSON_PATCH)
    }

    /// `options` is a DeleteOptions, such as `{"preconditions": {"uid": …}}`.
    pub fn delete(path: impl Into<String>, options: &impl Serialize) -> Self {
        Self::with_body(Method::DELETE, path, "application/json", options)
    }

    pub fn header(mut self, name: HeaderName, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn query(mut self, name: &str, value: &str) -> Self {
        self.path.push(if self.path.contains('?') { '&' } else { '?' });
        self.path += &form_urlencoded::Serializer::new(String::new()).append_pair(name, value).finish();
        self
    }

    /// The server checks the write in full and stores nothing.
    pub fn dry_run(self) -> Self {
        self.query("dryRun", "All")
    }

    /// Asks for the object's metadata alone, which is cheaper for both sides.
    pub fn metadata_only(self) -> Self {
        self.header(header::ACCEPT, "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json")
    }

    pub fn deadline(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    /// Whether to ask for gzip. By default it is asked for unless the server is on loopback or nodegate runs in the
    /// cluster. A kubeconfig's `disable-compression` overrules this.
    pub fn compressed(self, compressed: bool) -> Self {
        Self { compressed: Some(compressed), ..self }
    }

    /// Access reviews are questions that travel by POST; the server stores nothing.
    fn only_reads(&self) -> bool {
        self.method == Method::GET
            || self.method == Method::POST && self.path.starts_with("/apis/authorization.k8s.io/")
    }
}

impl Api {
    pub fn new(config: kube::Config, access: Access, prompts: Prompts) -> Self {
        Self { backend: Arc::new(Backend::Configured(Login::new(config, prompts).into())), access }
    }

    pub fn from_client(client: kube::Client, access: Access) -> Self {
        Self { backend: Arc::new(Backend::ReadyMade(client)), access }
    }

    pub fn access(&self) -> Access {
        self.access
    }

    /// The namespace that `-n` or the context names.
    pub fn namespace(&self) -> Str {
        match &*self.backend {
            Backend::Configured(slot) => slot.lock().config().default_namespace.as_str().into(),
            Backend::ReadyMade(client) => client.default_namespace().into(),
        }
    }

    /// The bare client, which can write, and so is refused when read-only.
    pub async fn client(&self) -> Result<kube::Client, ApiError> {
        match self.access {
            Access::ReadOnly => Err(ApiError::ReadOnly),
            Access::ReadWrite => Ok(self.connect().await?.kube),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        self.send(Call::get(path)).await?.json()
    }

    /// Sends once, with no retry. Anything but a 2xx is an error.
    pub async fn send(&self, call: Call) -> Result<Reply, ApiError> {
        let deadline = call.deadline;
        let (head, body) = self.open(call).await?.into_parts();
        let body = self.within(deadline, body.collect_bytes()).await?;
        let warnings = head.headers.get_all(header::WARNING).iter().map(|value| {
            let text = String::from_utf8_lossy(value.as_bytes());
            let quoted = text.find('"').map_or(&*text, |at| &text[at..]);
            serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned())
        });
        Ok(Reply { body, warnings: warnings.collect() })
    }

    /// Like [`send`](Self::send), but leaves the body to be streamed.
    pub async fn open(&self, call: Call) -> Result<Response<Body>, ApiError> {
        if self.access == Access::ReadOnly && !call.only_reads() {
            return Err(ApiError::ReadOnly);
        }
        let client = self.connect().await?;
        let mut request = Request::builder().method(call.method).uri(call.path);
        request = request.header(header::ACCEPT_ENCODING, client.compression.accept_encoding(call.compressed));
        for (name, value) in call.headers {
            request = request.header(name, value);
        }
        let request = request.body(call.body.into()).map_err(|error| self.unreachable(error.to_string()))?;
        let response = self.within(call.deadline, client.kube.send(request)).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        if let (StatusCode::UNAUTHORIZED, Some(login)) = (head.status, self.login()) {
            login.refused(&client);
        }
        let body = self.within(call.deadline, body.collect_bytes()).await?;
        if head.status == StatusCode::BAD_REQUEST && body.starts_with(WANTS_TLS) {
            return Err(
                self.unreachable("it takes only HTTPS, so the kubeconfig's `server` must start with https://".into())
            );
        }
        let message = serde_json::from_slice::<Refusal>(&body).map_or_else(|_| head.status.to_string(), |r| r.message);
        let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        let retry_after = seconds.map(|seconds| Duration::from_secs(seconds.min(300)));
        Err(ApiError::Refused { code: head.status.as_u16(), message, retry_after })
    }

    /// Runs one step of a conversation with the server, which may not take longer than `limit`.
    pub(super) async fn within<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = Result<T, kube::Error>>,
    ) -> Result<T, ApiError> {
        match tokio::time::timeout(limit, step).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(error)) => Err(provider_failure(&error).unwrap_or_else(|| self.unreachable(root_cause(&error)))),
            Err(_) => {
                // The other pooled connections are most likely as dead as this one.
                self.reconnect(limit);
                Err(self.unreachable(format!("no answer in {} s", limit.as_secs())))
            }
        }
    }

    /// Takes the credentials of a kubeconfig that was read again, and runs its credential plugin with the terminal at
    /// its disposal.
    pub async fn log_in_interactively(&self, fresh: kube::Config) -> Result<(), ApiError> {
        let Backend::Configured(slot) = &*self.backend else { return Ok(()) };
        let old = slot.lock().clone();
        if fresh.cluster_url != old.config().cluster_url {
            return Err(ApiError::Login("the context now names another server; start nodegate again".into()));
        }
        let new = old.renew_interactively(fresh).await?;
        *slot.lock() = new;
        Ok(())
    }

    /// Makes the next request open a new connection, unless the pool is younger than `age`. The credentials stay.
    pub(super) fn reconnect(&self, age: Duration) {
        if let Some(login) = self.login() {
            login.reconnect(age);
        }
    }

    fn login(&self) -> Option<Arc<Login>> {
        match &*self.backend {
            Backend::Configured(slot) => Some(slot.lock().clone()),
            Backend::ReadyMade(_) => None,
        }
    }

    async fn connect(&self) -> Result<Client, ApiError> {
        let login = match &*self.backend {
            Backend::Configured(slot) => slot.lock().clone(),
            Backend::ReadyMade(client) => {
                return Ok(Client { kube: client.clone(), compression: Compression::OnRequest, generation: 0 });
            }
        };
        login.client().await
    }

    pub(super) fn unreachable(&self, cause: String) -> ApiError {
        let Some(login) = self.login() else { return ApiError::Unreachable { server: "the server".into(), cause } };
        let mut server = host_and_port(&login.config().cluster_url);
        if let Some(proxy) = &login.config().proxy_url {
            server += &format!(" through the proxy {}", host_and_port(proxy));
        }
        ApiError::Unreachable { server, cause }
    }
}

/// The part of a `Status` that says what went wrong.
#[derive(Deserialize)]
pub(super) struct Refusal {
    pub message: String,
    #[serde(default)]
    pub code: u16,
}
