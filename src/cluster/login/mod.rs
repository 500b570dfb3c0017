//! Staying logged in: credentials are fetched once and shared, and they outlive connections.

mod credentials;
mod dial;
mod identity;
mod plugin;
mod transport;

use std::{sync::Arc, time::Duration};

pub(super) use identity::read_pem;
use tokio::time::Instant;

use self::{credentials::Credentials, transport::ConnectionPool};
use super::{ApiError, compression::Compression};

/// A credential plugin that may not prompt gets this long.
const DEADLINE: Duration = Duration::from_secs(30);
/// After a plugin has failed, or its second answer was refused too, it is not run again for this long.
const PAUSE: Duration = Duration::from_secs(20);

/// Whether a credential plugin may use the terminal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompts {
    Allowed,
    Never,
}

#[derive(Clone)]
pub(super) struct Client {
    pub kube: kube::Client,
    pub compression: Compression,
    /// Which credentials it carries, so that many refusals of the same ones count once.
    pub generation: u64,
}

pub(super) struct Login {
    config: kube::Config,
    prompts: Prompts,
    state: parking_lot::Mutex<LoginState>,
    /// Held while credentials are fetched.
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct LoginState {
    session: Option<LoggedIn>,
    failure: Option<(ApiError, Instant)>,
    /// When a 401 last made us give up credentials.
    last_refusal: Option<Instant>,
}

#[derive(Clone)]
struct LoggedIn {
    credentials: Credentials,
    pool: ConnectionPool,
    client: Client,
    refused: bool,
}

impl Login {
    pub fn new(config: kube::Config, prompts: Prompts) -> Arc<Self> {
        Arc::new(Self { config, prompts, state: Default::default(), turn: Default::default() })
    }

    pub fn config(&self) -> &kube::Config {
        &self.config
    }

    pub async fn client(self: Arc<Self>) -> Result<Client, ApiError> {
        if let Some(known) = self.known() {
            return known;
        }
        let turn = self.turn.clone().lock_owned().await;
        if let Some(known) = self.known() {
            return known;
        }
        // In a task of its own, so that a caller who stops waiting does not make the next one run the plugin again.
        let logging_in = tokio::spawn(async move {
            let _turn = turn;
            self.log_in(self.prompts).await
        });
        logging_in.await.map_err(|error| ApiError::Login(error.to_string()))?
    }

    /// The login that takes this one's place. Its plugin may prompt now, and later only if this one's may.
    pub async fn renew_interactively(&self, config: kube::Config) -> Result<Arc<Self>, ApiError> {
        let renewed = Self::new(config, self.prompts);
        renewed.log_in(Prompts::Allowed).await?;
        Ok(renewed)
    }

    /// The server answered this client with a 401.
    pub fn refused(&self, client: &Client) {
        let LoginState { session: Some(session), last_refusal, .. } = &mut *self.state.lock() else { return };
        let is_resting = self.config.auth_info.exec.is_some() && last_refusal.is_some_and(|at| at.elapsed() < PAUSE);
        if session.client.generation == client.generation && !is_resting {
            session.refused = true;
            *last_refusal = Some(Instant::now());
        }
    }

    /// Leaves the open connections behind, unless their pool is younger than `age`.
    pub fn reconnect(&self, age: Duration) {
        if let Some(session) = &self.state.lock().session {
            session.pool.replace_if_older(age);
        }
    }

    /// `None` if it is time to fetch credentials.
    fn known(&self) -> Option<Result<Client, ApiError>> {
        match &*self.state.lock() {
            LoginState { failure: Some((error, at)), .. } if at.elapsed() < PAUSE => Some(Err(error.clone())),
            LoginState { session: Some(session), .. } if !session.refused && !session.credentials.have_expired() => {
                Some(Ok(session.client.clone()))
            }
            _ => None,
        }
    }

    async fn log_in(&self, prompts: Prompts) -> Result<Client, ApiError> {
        let previous = self.state.lock().session.clone();
        let opening = self.open_session(previous, prompts);
        let opened = match prompts {
            Prompts::Allowed => opening.await,
            Prompts::Never => tokio::time::timeout(DEADLINE, opening).await.unwrap_or_else(|_| {
                let source = match self.config.auth_info.exec {
                    Some(_) => "the credential plugin",
                    None => "the source of your credentials",
                };
                Err(ApiError::Login(format!("{source} gave no answer in {} s", DEADLINE.as_secs())))
            }),
        };
        let mut state = self.state.lock();
        state.failure = opened.as_ref().err().map(|error| (error.clone(), Instant::now()));
        Ok(state.session.insert(opened?).client.clone())
    }

    async fn open_session(&self, previous: Option<LoggedIn>, prompts: Prompts) -> Result<LoggedIn, ApiError> {
        let credentials =
            Credentials::fetch(&self.config, previous.as_ref().map(|old| &old.credentials), prompts).await?;
        let generation = previous.as_ref().map_or(0, |old| old.client.generation + 1);
        let pool = match previous {
            // A token travels with each request, but a certificate belongs to the connection.
            Some(old) if old.credentials.identity == credentials.identity => old.pool,
            _ => {
                let (config, identity) = (self.config.clone(), credentials.identity.clone());
                off_thread(move || ConnectionPool::new(&config, identity.as_ref())).await?
            }
        };
        let compression = Compression::of(&self.config);
        let kube = transport::client(&self.config, &credentials, pool.clone())?;
        Ok(LoggedIn { credentials, pool, client: Client { kube, compression, generation }, refused: false })
    }
}

/// For work that reads files.
async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
) -> Result<T, ApiError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ApiError::Login(error.to_string()))?
}
