//! TLS from a folder with `tls.crt` and `tls.key`, which may be replaced at any time.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub struct Tls(pub(super) TlsAcceptor);

#[derive(Debug, thiserror::Error)]
#[error("cannot use the certificate in {folder}: {cause}")]
pub struct TlsError {
    folder: PathBuf,
    cause: String,
}

#[expect(deprecated, reason = "ring has no post-quantum key exchange, but the Kubernetes client is built on it too")]
pub fn crypto() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

impl Tls {
    pub fn from_folder(folder: &Path) -> Result<Self, TlsError> {
        Self::starting_with(folder, Pem::read(folder))
    }

    /// With a self-signed certificate until the folder has one.
    pub fn from_folder_or_self_signed(folder: &Path) -> Result<Self, TlsError> {
        if folder.join("tls.crt").exists() {
            return Self::from_folder(folder);
        }
        tracing::warn!(folder = %folder.display(), "no tls.crt, so the certificate is self-signed");
        let made = rcgen::generate_simple_self_signed(["localhost".into(), "127.0.0.1".into()]);
        let pem = made.map(|made| Pem { chain: made.cert.pem().into(), key: made.signing_key.serialize_pem().into() });
        Self::starting_with(folder, pem.map_err(|error| error.to_string()))
    }

    fn starting_with(folder: &Path, pem: Result<Pem, String>) -> Result<Self, TlsError> {
        let failed = |cause| TlsError { folder: folder.into(), cause };
        let pem = pem.map_err(failed)?;
        let builder = ServerConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| failed(error.to_string()))?.with_no_client_auth();
        let key = pem.certified().map_err(failed)?;
        let rotating = Rotating { folder: folder.into(), current: Mutex::new((pem, key)) };
        let config = builder.with_cert_resolver(Arc::new(rotating));
        Ok(Self(Arc::new(config).into()))
    }
}

#[derive(PartialEq)]
struct Pem {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Pem {
    fn read(folder: &Path) -> Result<Self, String> {
        let read = |name| std::fs::read(folder.join(name)).map_err(|error| format!("{name}: {error}"));
        Ok(Self { chain: read("tls.crt")?, key: read("tls.key")? })
    }

    fn certified(&self) -> Result<Arc<CertifiedKey>, String> {
        let chain = CertificateDer::pem_slice_iter(&self.chain).collect::<Result<Vec<_>, _>>().ok();
        let chain = chain.filter(|chain| !chain.is_empty()).ok_or("tls.crt holds no PEM certificate")?;
        let key = PrivateKeyDer::from_pem_slice(&self.key).map_err(|_| "tls.key holds no PEM private key")?;
        let pair = CertifiedKey::from_der(chain, key, &crypto());
        pair.map(Arc::new).map_err(|error| format!("tls.key does not go with tls.crt: {error}"))
    }
}

/// Reads the files at each handshake, which is rare and costs more than the reading.
struct Rotating {
    folder: PathBuf,
    /// The files as last read, and the last pair that worked.
    current: Mutex<(Pem, Arc<CertifiedKey>)>,
}

impl ResolvesServerCert for Rotating {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (seen, key) = &mut *self.current.lock();
        if let Some(pem) = Pem::read(&self.folder).ok().filter(|pem| pem != seen) {
            let folder = self.folder.display();
            match pem.certified() {
                Ok(fresh) => {
                    tracing::info!(%folder, "loaded a new certificate");
                    *key = fresh;
                }
                Err(error) => tracing::warn!(%folder, error, "keeping the previous certificate"),
            }
            *seen = pem;
        }
        Some(key.clone())
    }
}

/// Leaves out the private key.
impl std::fmt::Debug for Rotating {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Rotating").field("folder", &self.folder).finish_non_exhaustive()
    }
}
