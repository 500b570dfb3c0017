//! The one door to the API server: deadlines, errors in plain words, and the read-only guard.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderName, Method, Request, Response, header};
use kube::{client::Body, config::ExecInteractiveMode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{sync::Mutex, time::Instant};

use super::{ApiError, compression::Compression, error::root_cause};

const DEADLINE: Duration = Duration::from_secs(15);
/// A credential plugin that may not prompt gets this long.
const LOGIN_DEADLINE: Duration = Duration::from_secs(30);
/// A failed login is reported again for this long before the plugin runs again.
const LOGIN_PAUSE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    ReadWrite,
    ReadOnly,
}

/// Whether a credential plugin may use the terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompts {
    Allowed,
    Never,
}

/// Cheap to clone. It connects on first use, and again after a refused login or a silent connection.
#[derive(Clone)]
pub struct Api {
    link: Arc<Link>,
    access: Access,
}

struct Link {
    server: String,
    /// `None` for a client that was handed in ready-made.
    config: Option<parking_lot::Mutex<kube::Config>>,
    prompts: Prompts,
    compression: Compression,
    login: Mutex<Option<Login>>,
}

#[derive(Clone)]
struct Login {
    client: Result<kube::Client, ApiError>,
    at: Instant,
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
        let url = &config.cluster_url;
        let server = format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(443));
        let compression = Compression::of(&config);
        let link = Link { server, config: Some(config.into()), prompts, compression, login: Mutex::new(None) };
        Self { link: Arc::new(link), access }
    }

    pub fn from_client(client: kube::Client, access: Access) -> Self {
        let login = Mutex::new(Some(Login { client: Ok(client), at: Instant::now() }));
        Self {
            link: Arc::new(Link {
                server: "the server".into(),
                config: None,
                prompts: Prompts::Never,
                compression: Compression::OnRequest,
                login,
            }),
            access,
        }
    }

    pub fn access(&self) -> Access {
        self.access
    }

    /// The bare client, which can write, and so is refused when read-only.
    pub async fn client(&self) -> Result<kube::Client, ApiError> {
        match self.access {
            Access::ReadOnly => Err(ApiError::ReadOnly),
            Access::ReadWrite => self.login().await.client,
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
        let client = self.login().await.client?;
        let mut request = Request::builder().method(call.method).uri(call.path);
        request = request.header(header::ACCEPT_ENCODING, self.link.compression.accept_encoding(call.compressed));
        for (name, value) in call.headers {
            request = request.header(name, value);
        }
        let request = request.body(call.body.into()).map_err(|error| self.unreachable(error.to_string()))?;
        let response = self.within(call.deadline, client.send(request)).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        if head.status == 401 {
            self.reconnect(LOGIN_PAUSE);
        }
        let body = self.within(call.deadline, body.collect_bytes()).await?;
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
            Ok(Err(error)) => Err(self.translate(&error)),
            Err(_) => {
                // The other pooled connections are most likely as dead as this one.
                self.reconnect(limit);
                Err(self.unreachable(format!("no answer in {} s", limit.as_secs())))
            }
        }
    }

    /// Takes the credentials of a kubeconfig that was read again, and runs its credential plugin with the terminal at
    /// its disposal. Later runs find what it cached.
    pub async fn log_in_interactively(&self, fresh: kube::Config) -> Result<(), ApiError> {
        let Some(config) = &self.link.config else { return Ok(()) };
        if fresh.cluster_url != config.lock().cluster_url {
            return Err(ApiError::Login("the context now names another server; start nodegate again".into()));
        }
        self.build(fresh.clone(), Prompts::Allowed).await?;
        *config.lock() = fresh;
        *self.link.login.lock().await = None;
        Ok(())
    }

    /// Makes the next request build a new client, unless this one is younger than `age`.
    pub(super) fn reconnect(&self, age: Duration) {
        if let (Some(_), Ok(mut login)) = (&self.link.config, self.link.login.try_lock()) {
            login.take_if(|login| login.at.elapsed() >= age);
        }
    }

    async fn login(&self) -> Login {
        let mut slot = self.link.login.lock().await;
        let usable = |login: &&Login| match &login.client {
            Ok(client) => client.valid_until().is_none_or(|until| k8s_openapi::jiff::Timestamp::now() < until),
            Err(_) => login.at.elapsed() < LOGIN_PAUSE,
        };
        if let Some(login) = slot.as_ref().filter(usable) {
            return login.clone();
        }
        let client = match self.link.config.as_ref().map(|config| config.lock().clone()) {
            Some(config) => self.build(config, self.link.prompts).await,
            None => Err(ApiError::Login("the credentials have expired".into())),
        };
        slot.insert(Login { client, at: Instant::now() }).clone()
    }

    async fn build(&self, mut config: kube::Config, prompts: Prompts) -> Result<kube::Client, ApiError> {
        if let (Some(plugin), Prompts::Never) = (&mut config.auth_info.exec, prompts) {
            plugin.interactive_mode = Some(ExecInteractiveMode::Never);
        }
        // Each request says what it accepts, and whatever comes as gzip is decompressed.
        config.disable_compression = false;
        // Building a client runs the credential plugin and waits for it.
        let building = tokio::task::spawn_blocking(|| kube::Client::try_from(config));
        let limit = if prompts == Prompts::Never { LOGIN_DEADLINE } else { Duration::MAX };
        match tokio::time::timeout(limit, building).await {
            Ok(Ok(Ok(client))) => Ok(client),
            Ok(Ok(Err(error @ kube::Error::Auth(_)))) => Err(self.translate(&error)),
            Ok(Ok(Err(error))) => Err(ApiError::Login(error.to_string())),
            Ok(Err(error)) => Err(ApiError::Login(error.to_string())),
            Err(_) => Err(ApiError::Login(format!("the credential plugin gave no answer in {} s", limit.as_secs()))),
        }
    }

    fn translate(&self, error: &kube::Error) -> ApiError {
        use kube::client::AuthError;
        let auth = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source())
            .find_map(|error| error.downcast_ref::<AuthError>());
        match auth {
            // Its standard output may hold a token, so only its complaints are shown.
            Some(AuthError::AuthExecRun { cmd, out }) => {
                let complaint = String::from_utf8_lossy(&out.stderr);
                ApiError::Login(format!("{cmd} failed ({}): {}", out.status, crate::model::clip(complaint.trim(), 300)))
            }
            Some(error) => ApiError::Login(error.to_string()),
            None => self.unreachable(root_cause(error)),
        }
    }

    pub(super) fn unreachable(&self, cause: String) -> ApiError {
        ApiError::Unreachable { server: self.link.server.clone(), cause }
    }
}

/// The part of a `Status` that says what went wrong.
#[derive(Deserialize)]
pub(super) struct Refusal {
    pub message: String,
    #[serde(default)]
    pub code: u16,
}
