//! Which proxy the environment chooses for a server, by Go's rules and so by kubectl's.

use http::Uri;
use ipnet::IpNet;

use super::{LocateError, address};

/// `variable` looks one up in the environment.
pub fn from_environment(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>, LocateError> {
    let first_set = |names: [&'static str; 2]| {
        names.into_iter().filter_map(|name| Some((name, variable(name)?))).find(|(_, value)| !value.is_empty())
    };
    let names = match server.scheme_str() {
        Some("https") => ["HTTPS_PROXY", "https_proxy"],
        _ => ["HTTP_PROXY", "http_proxy"],
    };
    let Some((variable, proxy)) = first_set(names) else { return Ok(None) };
    let (_, no_proxy) = first_set(["NO_PROXY", "no_proxy"]).unwrap_or_default();
    if address::is_loopback(server) || no_proxy.split(',').any(|entry| exempts(entry, server)) {
        return Ok(None);
    }
    address::proxy_url(&proxy).map(Some).map_err(|cause| LocateError::Proxy { variable, cause })
}

/// Whether an entry of `NO_PROXY` covers the server. One that makes no sense covers nothing.
fn exempts(entry: &str, server: &Uri) -> bool {
    let (entry, host) = (entry.trim().to_ascii_lowercase(), address::host(server).to_ascii_lowercase());
    let ip = address::ip(&host);
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return ip.is_some_and(|ip| network.contains(&ip));
    }
    let (name, port) = match entry.rsplit_once(':') {
        Some((name, port)) if address::ip(&entry).is_none() => (name.trim_matches(['[', ']']), port),
        _ => (entry.as_str(), ""),
    };
    if name.is_empty() || !port.is_empty() && port != address::port(server).to_string() {
        return false;
    }
    if ip.is_some() {
        return address::ip(name) == ip;
    }
    match name.strip_prefix("*.").or_else(|| name.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => host == name || host.ends_with(&format!(".{name}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Result<Option<String>, String> {
        let variable = |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string());
        let proxy = from_environment(&server.parse().unwrap(), variable).map_err(|error| error.to_string())?;
        Ok(proxy.map(|proxy| address::host(&proxy).into()))
    }

    #[test]
    fn the_scheme_picks_the_variable_and_loopback_is_never_proxied() {
        let all = [("HTTPS_PROXY", "a:1"), ("https_proxy", "b:1"), ("HTTP_PROXY", ""), ("http_proxy", "http://d")];
        for (server, variables, expected) in [
            ("https://api.example", &all[..], Some("a")),
            ("https://api.example", &all[1..], Some("b")),
            ("https://api.example", &all[2..], None),
            ("http://api.example", &all, Some("d")),
            ("http://api.example", &all[..2], None),
            ("https://localhost:6443", &all, None),
            ("https://127.8.0.1", &all, None),
            ("https://[::1]", &all, None),
            ("https://[::ffff:127.0.0.1]", &all, None),
            ("https://127.0.0.1", &[("HTTPS_PROXY", "not a URL")], None),
            ("https://api.example", &[all[0], ("NO_PROXY", ""), ("no_proxy", "example")], None),
            ("https://api.example", &[all[0], ("NO_PROXY", "other"), ("no_proxy", "example")], Some("a")),
        ] {
            assert_eq!(chosen(server, variables), Ok(expected.map(String::from)), "{server} with {variables:?}");
        }
        let error = chosen("https://api.example", &[("https_proxy", "ftp://me:secret@proxy")]).unwrap_err();
        assert_eq!(error, "cannot use the proxy in https_proxy: its scheme must be http, https or socks5");
    }

    #[test]
    fn no_proxy_is_read_as_go_reads_it() {
        for (no_proxy, server, exempt) in [
            ("other,", "api.example", false),
            (",, API.Example ,", "api.EXAMPLE", true),
            ("other, *", "api.example", true),
            ("example", "api.example", true),
            ("ample", "api.example", false),
            (".example", "api.example", true),
            ("*.example", "api.example", true),
            (".api.example", "api.example", false),
            ("*.api.example", "api.example", false),
            ("api.example:443", "api.example", true),
            ("api.example:443", "api.example:6443", false),
            (":443", "api.example", false),
            ("https://api.example,10.0.0.0/99,[,<local>", "api.example", false),
            ("10.0.0.0/99,api.example", "api.example", true),
            ("192.0.2.9/24", "192.0.2.1", true),
            ("192.0.2.0/24", "198.51.100.1", false),
            ("192.0.2.1:6443", "192.0.2.1:6443", true),
            ("192.0.2.1:6443", "192.0.2.1", false),
            ("2.1", "192.0.2.1", false),
            ("2001:db8::/32", "[2001:db8::1]", true),
            ("2001:DB8:0::1", "[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("[2001:db8::1]:6443", "[2001:db8::1]", false),
        ] {
            let proxy = chosen(&format!("https://{server}"), &[("HTTPS_PROXY", "proxy"), ("NO_PROXY", no_proxy)]);
            assert_eq!(proxy.unwrap().is_none(), exempt, "{server} with NO_PROXY={no_proxy}");
        }
    }
}
