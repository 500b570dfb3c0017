//! The addresses of servers and proxies. No error quotes one, since it may hold a password.

use std::net::IpAddr;

use http::Uri;

/// As in kubectl, an address with no scheme is plain HTTP.
pub fn server_url(text: &str) -> Result<Uri, &'static str> {
    let url = parse(text)?;
    match url.scheme_str() {
        Some("http" | "https") => Ok(url),
        _ => Err("its scheme must be https or http"),
    }
}

/// An address with no scheme is an HTTP proxy's.
pub fn proxy_url(text: &str) -> Result<Uri, &'static str> {
    let url = parse(text)?;
    match url.scheme_str() {
        Some("http" | "https" | "socks5" | "socks5h") => Ok(url),
        _ => Err("its scheme must be http, https or socks5"),
    }
}

fn parse(text: &str) -> Result<Uri, &'static str> {
    let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
    let url: Uri = format!("{}://{rest}", scheme.to_ascii_lowercase()).parse().map_err(|_| "it is not a URL")?;
    let (Some(authority), Some(host)) = (url.authority(), url.host().filter(|host| !host.is_empty())) else {
        return Err("it names no host");
    };
    // `Uri` takes a port that it cannot read for none at all, and the default port would be dialled.
    let after_host = authority.as_str().rsplit('@').next().and_then(|rest| rest.strip_prefix(host));
    if url.port_u16().is_none() && !matches!(after_host, Some("" | ":")) {
        return Err("its port is not a number up to 65535");
    }
    Ok(url)
}

/// Without the brackets of an IPv6 address.
pub fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default().trim_matches(['[', ']'])
}

pub fn port(url: &Uri) -> u16 {
    url.port_u16().unwrap_or(match url.scheme_str() {
        Some("http") => 80,
        Some("socks5" | "socks5h") => 1080,
        _ => 443,
    })
}

pub fn host_and_port(url: &Uri) -> String {
    format!("{}:{}", url.host().unwrap_or_default(), port(url))
}

pub fn ip(host: &str) -> Option<IpAddr> {
    host.parse().ok().map(|ip: IpAddr| ip.to_canonical())
}

pub fn is_loopback(url: &Uri) -> bool {
    host(url).eq_ignore_ascii_case("localhost") || ip(host(url)).is_some_and(|ip| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dialled(url: Uri) -> String {
        format!("{} {}", url.scheme_str().unwrap(), host_and_port(&url))
    }

    #[test]
    fn a_server_is_dialled_where_kubectl_dials_it_or_refused() {
        for (text, expected) in [
            ("https://api.example", Ok("https api.example:443")),
            ("HTTPS://api.example:6443/k8s/c-1/", Ok("https api.example:6443")),
            ("https://[::1]:", Ok("https [::1]:443")),
            ("localhost:8001", Ok("http localhost:8001")),
            ("api.example/prefix", Ok("http api.example:80")),
            ("[::1]:8001", Ok("http [::1]:8001")),
            ("ftp://api.example", Err("its scheme must be https or http")),
            ("https://api.example:64430000", Err("its port is not a number up to 65535")),
            ("https://api.example:port", Err("its port is not a number up to 65535")),
            ("https://:6443", Err("it names no host")),
            ("https://api example", Err("it is not a URL")),
            ("/api", Err("it is not a URL")),
        ] {
            assert_eq!(server_url(text).map(dialled), expected.map(String::from), "{text}");
        }
    }

    #[test]
    fn a_proxy_has_a_default_scheme_and_port() {
        for (text, expected) in [
            ("proxy.example:3128", Ok("http proxy.example:3128")),
            ("me:secret@proxy.example", Ok("http proxy.example:80")),
            ("https://proxy.example/", Ok("https proxy.example:443")),
            ("socks5://proxy.example", Ok("socks5 proxy.example:1080")),
            ("socks4://proxy.example", Err("its scheme must be http, https or socks5")),
        ] {
            assert_eq!(proxy_url(text).map(dialled), expected.map(String::from), "{text}");
        }
    }
}
