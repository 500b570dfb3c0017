//! Whether a request asks for gzip.

use super::connect::is_loopback;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Compression {
    ByDefault,
    /// Compressing a big list costs the server more time than a local link saves.
    OnRequest,
    /// The kubeconfig says `disable-compression: true`.
    Never,
}

impl Compression {
    pub fn of(config: &kube::Config) -> Self {
        // Only a pod's own configuration names a file of authorities to follow.
        let in_cluster = config.root_cert_file.is_some();
        if config.disable_compression {
            Self::Never
        } else if is_loopback(&config.cluster_url) || in_cluster {
            Self::OnRequest
        } else {
            Self::ByDefault
        }
    }

    /// The `Accept-Encoding` of a request.
    pub fn accept_encoding(self, wanted: Option<bool>) -> &'static str {
        match (self, wanted) {
            (Self::ByDefault, None) | (Self::ByDefault | Self::OnRequest, Some(true)) => "gzip",
            _ => "identity",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_overrules_the_default_and_the_kubeconfig_overrules_both() {
        // What is asked for by default, with `compressed(true)` and with `compressed(false)`.
        for (server, in_cluster, disabled, expected) in [
            ("https://api.example", false, false, ["gzip", "gzip", "identity"]),
            ("https://api.example", true, false, ["identity", "gzip", "identity"]),
            ("https://127.0.0.1:6443", false, false, ["identity", "gzip", "identity"]),
            ("https://[::1]:6443", false, false, ["identity", "gzip", "identity"]),
            ("https://localhost", false, false, ["identity", "gzip", "identity"]),
            ("https://api.example", false, true, ["identity"; 3]),
            ("https://localhost", false, true, ["identity"; 3]),
        ] {
            let mut config = kube::Config::new(server.parse().unwrap());
            config.disable_compression = disabled;
            config.root_cert_file = in_cluster.then(|| "ca.crt".into());
            let asked = [None, Some(true), Some(false)].map(|wanted| Compression::of(&config).accept_encoding(wanted));
            assert_eq!(asked, expected, "{server}, in cluster: {in_cluster}, disabled: {disabled}");
        }
    }
}
