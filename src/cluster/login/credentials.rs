//! What proves who we are, chosen from a kubeconfig's user as kubectl chooses it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use kube::{
    client::{ConfigExt, middleware::AuthLayer},
    config::AuthInfo,
};
use secrecy::ExposeSecret;

use super::{PAUSE, Prompts, identity::Identity, off_thread, plugin};
use crate::cluster::{ApiError, error::provider_failure};

/// Tokens and certificates in files are rotated under a running program.
const REREAD_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Credentials {
    pub authorization: Option<HeaderValue>,
    pub identity: Option<Identity>,
    /// An `auth-provider`, which renews its own token.
    pub provider: Option<Arc<AuthLayer>>,
    /// By the wall clock, which goes on while the machine sleeps.
    expires: Option<SystemTime>,
}

impl Credentials {
    pub async fn fetch(config: &kube::Config, previous: Option<&Self>, prompts: Prompts) -> Result<Self, ApiError> {
        // kubectl sends no credentials over plain HTTP, where anyone on the way could take them.
        if config.cluster_url.scheme_str() != Some("https") {
            return Ok(Self::default());
        }
        let (owned, previous) = (config.clone(), previous.cloned().unwrap_or_default());
        let stored = off_thread(move || Self::stored(owned, previous)).await?;
        let has_none = stored.authorization.is_none() && stored.identity.is_none() && stored.provider.is_none();
        match &config.auth_info.exec {
            Some(exec) if has_none => Self::issued(plugin::run(exec, prompts).await?),
            _ => Ok(stored),
        }
    }

    pub fn have_expired(&self) -> bool {
        self.expires.is_some_and(|at| at <= SystemTime::now())
    }

    /// Those in the kubeconfig and the files that it names. A file may be gone or half written while it is rotated,
    /// and then what it held before stands.
    fn stored(config: kube::Config, previous: Self) -> Result<Self, ApiError> {
        let user = &config.auth_info;
        let identity = Identity::of(user).or_else(|error| previous.identity.map(Some).ok_or(error))?;
        let inline = match (&user.token, &user.username) {
            (Some(token), _) => Some(bearer(token.expose_secret(), "the kubeconfig's `token`")),
            (None, Some(name)) => Some(basic(name, user.password.as_ref().map_or("", |word| word.expose_secret()))),
            (None, None) => None,
        };
        let authorization = match user.token_file.as_deref().map(read_token) {
            Some(Ok(token)) => Some(token),
            Some(Err(error)) => Some(previous.authorization.or(inline.and_then(Result::ok)).ok_or(error)?),
            None => inline.transpose()?,
        };
        let has_files = user.token_file.is_some() || user.client_certificate.is_some() || user.client_key.is_some();
        let expires = has_files.then(|| SystemTime::now() + REREAD_AFTER);
        let provider = match previous.provider {
            None if authorization.is_none() => provider(config)?,
            kept => kept,
        };
        Ok(Self { authorization, identity, provider, expires })
    }

    fn issued(status: plugin::Status) -> Result<Self, ApiError> {
        let set = |field: Option<String>| field.filter(|text| !text.is_empty());
        let authorization =
            set(status.token).map(|token| bearer(&token, "the credential plugin's token")).transpose()?;
        let identity = match (set(status.client_certificate_data), set(status.client_key_data)) {
            (Some(certificate), Some(key)) => Some(Identity::from_pem(certificate.as_bytes(), key.as_bytes())?),
            (None, None) if authorization.is_some() => None,
            _ => {
                let cause = "the credential plugin gave neither a token nor a certificate with its key";
                return Err(ApiError::Login(cause.into()));
            }
        };
        let now = SystemTime::now();
        // If they seem to have expired already, a clock is wrong. The plugin must not run for every request then.
        let expires =
            status.expiration_timestamp.map(SystemTime::from).map(|at| if at > now { at } else { now + PAUSE });
        Ok(Self { authorization, identity, provider: None, expires })
    }
}

fn provider(mut config: kube::Config) -> Result<Option<Arc<AuthLayer>>, ApiError> {
    config.auth_info = AuthInfo { auth_provider: config.auth_info.auth_provider, ..AuthInfo::default() };
    let layer = config.auth_layer().map(|layer| layer.map(Arc::new));
    layer.map_err(|error| provider_failure(&error).unwrap_or_else(|| ApiError::Login(error.to_string())))
}

fn read_token(path: &str) -> Result<HeaderValue, ApiError> {
    let text = std::fs::read_to_string(path);
    let text = text.map_err(|error| ApiError::Login(format!("cannot read the token file {path}: {error}")))?;
    bearer(&text, &format!("the token file {path}"))
}

fn bearer(token: &str, source: &str) -> Result<HeaderValue, ApiError> {
    match token.trim() {
        "" => Err(ApiError::Login(format!("{source} is empty"))),
        token => secret_header(format!("Bearer {token}"), source),
    }
}

pub fn basic(name: &str, password: &str) -> Result<HeaderValue, ApiError> {
    secret_header(format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{password}"))), "the password")
}

fn secret_header(text: String, source: &str) -> Result<HeaderValue, ApiError> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| ApiError::Login(format!("{source} has a line break or a control character in it")))?;
    value.set_sensitive(true);
    Ok(value)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn config(server: &str, user: &Value) -> kube::Config {
        let mut config = kube::Config::new(server.parse().unwrap());
        config.auth_info = serde_json::from_value(user.clone()).unwrap();
        config
    }

    async fn fetch(user: &Value, previous: Option<&Credentials>) -> Result<Credentials, ApiError> {
        Credentials::fetch(&config("https://api.example", user), previous, Prompts::Never).await
    }

    #[tokio::test]
    async fn a_token_file_comes_before_a_token_and_both_before_a_plugin() {
        let folder = tempfile::tempdir().unwrap();
        let [good, empty, broken, missing] =
            ["good", "empty", "broken", "missing"].map(|name| folder.path().join(name));
        for (path, text) in [(&good, " filed\r\n"), (&empty, "\n"), (&broken, "secret\nsecret")] {
            std::fs::write(path, text).unwrap();
        }
        for (user, expected) in [
            (json!({"tokenFile": good}), Ok("Bearer filed")),
            (json!({"tokenFile": good, "token": "inline"}), Ok("Bearer filed")),
            (json!({"tokenFile": empty, "token": "inline"}), Ok("Bearer inline")),
            (json!({"tokenFile": missing, "token": "inline"}), Ok("Bearer inline")),
            (json!({"token": "inline\n", "exec": {"command": "false"}}), Ok("Bearer inline")),
            (json!({"username": "me", "password": "pw"}), Ok("Basic bWU6cHc=")),
            (json!({"tokenFile": empty}), Err("empty is empty")),
            (json!({"tokenFile": missing}), Err("cannot read the token file")),
            (json!({"tokenFile": broken}), Err("broken has a line break")),
            (json!({"token": "secret\nsecret"}), Err("`token` has a line break")),
        ] {
            match (fetch(&user, None).await.map_err(|error| error.to_string()), expected) {
                (Ok(credentials), Ok(header)) => assert_eq!(credentials.authorization.unwrap(), header, "{user}"),
                (Err(error), Err(cause)) => assert!(error.contains(cause) && !error.contains("secret"), "{error}"),
                (outcome, _) => panic!("{user} gave the error {:?}", outcome.err()),
            }
        }
    }

    #[tokio::test]
    async fn a_token_file_is_due_again_within_a_minute_and_may_vanish() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let user = json!({"tokenFile": file.path(), "token": "stale"});
        std::fs::write(&file, "first").unwrap();
        let first = fetch(&user, None).await.unwrap();
        assert!(!first.have_expired() && first.expires.unwrap() <= SystemTime::now() + Duration::from_secs(60));
        std::fs::write(&file, "second").unwrap();
        let second = fetch(&user, Some(&first)).await.unwrap();
        drop(file);
        assert_eq!(fetch(&user, Some(&second)).await.unwrap().authorization.unwrap(), "Bearer second");
    }

    #[tokio::test]
    async fn plain_http_gets_no_credentials() {
        let config = config("http://api.example", &json!({"token": "secret"}));
        assert_eq!(Credentials::fetch(&config, None, Prompts::Never).await.unwrap().authorization, None);
    }
}
