//! The URL to check, which may hold secrets. Whoever can read a node can read its conditions.

use std::{fmt, str::FromStr};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use percent_encoding::percent_decode_str;

/// Shown without its user, password and query.
#[derive(Clone)]
pub struct Endpoint {
    /// Without the user and password.
    pub(super) uri: Uri,
    /// The value of the `Authorization` header.
    pub(super) authorization: Option<String>,
    /// What an answer must not be quoted with.
    secrets: Vec<String>,
}

impl FromStr for Endpoint {
    /// Follows the name of the setting, and never quotes it.
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (scheme, rest) = text.split_once("://").unwrap_or_default();
        if !["http", "https"].contains(&scheme.to_lowercase().as_str()) {
            return Err("must start with http:// or https://");
        }
        let (authority, tail) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // Else the start of a password would be taken for a port, and its end shown as a path.
        if authority.contains(':') && tail.contains('@') {
            return Err("is ambiguous: percent-encode any / ? # in a password, and any @ after the host");
        }
        let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let uri: Uri = format!("{scheme}://{host}{tail}").parse().map_err(|_| "is not a well-formed URL")?;
        match uri.host() {
            None | Some("") => return Err("names no host"),
            Some(name) if name != host && uri.port_u16().is_none() => return Err("has a port that is not a number"),
            Some(_) => {}
        }
        let mut secrets: Vec<String> = uri.query().into_iter().map(String::from).collect();
        let authorization = (!login.is_empty()).then(|| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            let token = BASE64_STANDARD.encode(percent_decode_str(&format!("{user}:{password}")).collect::<Vec<_>>());
            secrets.extend([token.clone(), password.into(), percent_decode_str(password).decode_utf8_lossy().into()]);
            format!("Basic {token}")
        });
        secrets.retain(|secret| !secret.is_empty());
        Ok(Self { uri, authorization, secrets })
    }
}

impl Endpoint {
    fn origin(&self) -> String {
        let authority = self.uri.authority().map_or("", |authority| authority.as_str());
        format!("{}://{authority}", self.uri.scheme_str().unwrap_or_default())
    }

    /// Where a `Location` header leads. The password goes only to the origin that it was given for.
    pub(super) fn redirected(&self, location: &str) -> Result<Self, &'static str> {
        let (origin, path) = (self.origin(), self.uri.path());
        let absolute = match location.find([':', '/', '?']).map(|at| (at, &location[at..])) {
            Some((0, rest)) if rest.starts_with("//") => {
                format!("{}:{location}", self.uri.scheme_str().unwrap_or_default())
            }
            Some((0, rest)) if rest.starts_with('/') => format!("{origin}{location}"),
            Some((0, _)) => format!("{origin}{path}{location}"),
            Some((_, rest)) if rest.starts_with(':') => location.into(),
            _ => format!("{origin}{}/{location}", path.rsplit_once('/').unwrap_or_default().0),
        };
        let mut next: Self = absolute.parse()?;
        if next.authorization.is_none() && next.origin() == origin {
            next.authorization.clone_from(&self.authorization);
        }
        Ok(next)
    }

    /// `text` without the secrets, which an error page may echo.
    pub(super) fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text, secret| text.replace(secret, "***"))
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.origin(), self.uri.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_no_secret_and_refuses_what_is_ambiguous() {
        for (text, shown) in [
            ("http://localhost:9099/readiness", Some("http://localhost:9099/readiness")),
            ("HTTPS://me:p@ss@[::1]:8/a?token=t#b", Some("https://[::1]:8/a")),
            ("http://host/a@b", Some("http://host/a@b")),
            ("http://me:12/34@host/", None),
            ("http://me:secret", None),
            ("http://host:99999", None),
            ("http://:80/", None),
            ("http://a b/", None),
            ("ftp://host", None),
            ("localhost:9099", None),
        ] {
            assert_eq!(text.parse::<Endpoint>().ok().map(|endpoint| endpoint.to_string()).as_deref(), shown, "{text}");
        }
        let endpoint: Endpoint = "http://me:a%2Fb@host/?k=v".parse().unwrap();
        assert_eq!(endpoint.authorization.as_deref(), Some("Basic bWU6YS9i"));
        assert_eq!(endpoint.redact("a/b a%2Fb bWU6YS9i /?k=v"), "*** *** *** /?***");
    }

    #[test]
    fn a_redirect_keeps_the_password_at_home() {
        let endpoint: Endpoint = "http://me:pw@host/a/b".parse().unwrap();
        for (location, expected, logs_in) in [
            ("/c", "http://host/c", true),
            ("c/d", "http://host/a/c/d", true),
            ("?next=http://x", "http://host/a/b?next=http://x", true),
            ("//other/c", "http://other/c", false),
            ("http://host:81/", "http://host:81/", false),
        ] {
            let next = endpoint.redirected(location).unwrap();
            assert_eq!((next.uri.to_string().as_str(), next.authorization.is_some()), (expected, logs_in));
        }
        assert!(endpoint.redirected("file:///x").is_err());
    }
}
