//! Addresses to listen on, as Go programs spell them.

use std::{io, str::FromStr};

use tokio::net::TcpListener;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BindAddress {
    Off,
    Everywhere(u16),
    Host(String, u16),
}

impl FromStr for BindAddress {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if matches!(text, "" | "0") {
            return Ok(Self::Off);
        }
        match text.rsplit_once(':').map(|(host, port)| (host, port.parse())) {
            Some(("", Ok(port))) => Ok(Self::Everywhere(port)),
            Some((host, Ok(port))) => Ok(Self::Host(host.trim_matches(['[', ']']).into(), port)),
            _ => Err("write :PORT or HOST:PORT, or 0 for off"),
        }
    }
}

impl BindAddress {
    /// `None` when off. `purpose` goes in the log, with the port, and in the error.
    pub async fn listen(&self, purpose: &str) -> io::Result<Option<TcpListener>> {
        let (bound, port) = match *self {
            Self::Off => return Ok(None),
            Self::Host(ref host, port) => (TcpListener::bind((host.as_str(), port)).await, port),
            Self::Everywhere(port) => match TcpListener::bind(("::", port)).await {
                // The host has no IPv6.
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                    (TcpListener::bind(("0.0.0.0", port)).await, port)
                }
                bound => (bound, port),
            },
        };
        let listener = bound
            .map_err(|error| io::Error::new(error.kind(), format!("cannot serve {purpose} on port {port}: {error}")))?;
        let address = listener.local_addr()?;
        tracing::info!(purpose, %address, "listening");
        Ok(Some(listener))
    }
}

#[cfg(test)]
mod tests {
    use super::BindAddress::{self, *};

    #[test]
    fn addresses_read_as_in_go() {
        for (text, expected) in [
            ("0", Some(Off)),
            ("", Some(Off)),
            (":8081", Some(Everywhere(8081))),
            ("localhost:1", Some(Host("localhost".into(), 1))),
            ("[::1]:0", Some(Host("::1".into(), 0))),
            ("8081", None),
            (":65536", None),
            ("host:", None),
        ] {
            assert_eq!(text.parse::<BindAddress>().ok(), expected, "{text}");
        }
    }
}
