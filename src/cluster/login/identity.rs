//! A client certificate and its key.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::AuthInfo;
use rustls::{
    InconsistentKeys,
    crypto::ring::sign::any_supported_type,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use secrecy::ExposeSecret;

use crate::cluster::ApiError;

#[derive(Clone)]
pub struct Identity(pub Arc<CertifiedKey>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.0.cert == other.0.cert
    }
}

impl Identity {
    /// As in kubectl, a key with no certificate is passed over.
    pub fn of(user: &AuthInfo) -> Result<Option<Self>, ApiError> {
        let unusable = |field, cause| ApiError::Login(format!("the kubeconfig's `{field}` will not do: {cause}"));
        let certificate = read_pem(user.client_certificate_data.as_deref(), user.client_certificate.as_deref());
        let Some(certificate) = certificate.map_err(|cause| unusable("client-certificate", cause))? else {
            return Ok(None);
        };
        let key = read_pem(user.client_key_data.as_ref().map(|data| data.expose_secret()), user.client_key.as_deref());
        let key = key.and_then(|key| key.ok_or_else(|| "it is not set, and a client certificate is".into()));
        Self::from_pem(&certificate, &key.map_err(|cause| unusable("client-key", cause))?).map(Some)
    }

    pub fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, ApiError> {
        let unusable = |cause: &str| ApiError::Login(cause.into());
        let chain: Vec<_> = CertificateDer::pem_slice_iter(certificate).collect::<Result<_, _>>().unwrap_or_default();
        if chain.is_empty() {
            return Err(unusable("the client certificate is not a PEM certificate"));
        }
        let key = PrivateKeyDer::from_pem_slice(key)
            .map_err(|_| unusable("the client key is not a PEM private key, or it is encrypted"))?;
        let key = any_supported_type(&key).map_err(|_| {
            unusable(
                "nodegate cannot sign with this client key: it takes ECDSA P-256 or P-384, Ed25519, and RSA of 2048 \
                 to 4096 bits, but not P-521; have a certificate issued for such a key, or run `kubectl proxy` and \
                 use a context whose server is its address",
            )
        })?;
        let pair = CertifiedKey::new(chain, key);
        match pair.keys_match() {
            Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
                Err(unusable("the client key does not belong to the client certificate"))
            }
            // rustls cannot read an X.509 v1 certificate, but the API server can, and it is the one to judge.
            _ => Ok(Self(pair.into())),
        }
    }
}

/// A kubeconfig gives PEM as base64 data, in which Go allows line breaks, or else as a file.
pub fn read_pem(data: Option<&str>, path: Option<&str>) -> Result<Option<Vec<u8>>, String> {
    match (data, path) {
        (Some(data), _) => {
            let decoded = BASE64_STANDARD.decode(data.split_ascii_whitespace().collect::<String>());
            decoded.map(Some).map_err(|_| "its data is not base64".into())
        }
        (None, Some(path)) => std::fs::read(path).map(Some).map_err(|error| format!("cannot read {path}: {error}")),
        (None, None) => Ok(None),
    }
}
