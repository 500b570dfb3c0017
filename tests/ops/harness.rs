//! Runs the binary, and talks to what it serves.

use std::{
    fs::{self, File},
    path::Path,
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use nodegate::{
    cluster::{Access, Api, Prompts, Target},
    model::LEASE_NAME,
    ops::install::Manifest,
    serve::crypto,
};
use rustix::process::Signal;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
};
use tokio_rustls::TlsConnector;

use crate::support::{Finished, Json, PATIENCE, command, eventually, finish, signal};

pub const ANY_PORT: &str = "127.0.0.1:0";

async fn config_for(kubeconfig: &Path) -> kube::Config {
    let target = Target { kubeconfig: Some(kubeconfig.into()), ..Target::default() };
    let mut config = target.locate().await.unwrap().config;
    config.proxy_url = None;
    config
}

pub async fn api_for(kubeconfig: &Path) -> Api {
    Api::new(config_for(kubeconfig).await, Access::ReadWrite, Prompts::Never)
}

/// The controllers' Lease, held for the next hour.
pub fn lease(holder: &str) -> Value {
    let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
    let spec = json!({"holderIdentity": holder, "renewTime": now, "leaseDurationSeconds": 3600});
    json!({"metadata": {"name": LEASE_NAME}, "spec": spec})
}

/// Puts a new, self-signed tls.crt and its tls.key in `folder`, and returns the certificate.
pub fn write_certificate(folder: &Path, host: &str) -> String {
    let made = rcgen::generate_simple_self_signed([host.into()]).unwrap();
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join("tls.crt"), made.cert.pem()).unwrap();
    fs::write(folder.join("tls.key"), made.signing_key.serialize_pem()).unwrap();
    made.cert.pem()
}

/// A TLS client that trusts one certificate.
pub fn trusting(pem: &[u8]) -> TlsConnector {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(pem).unwrap()).unwrap();
    let config = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().unwrap();
    Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into()
}

pub async fn run(kubeconfig: &Path, args: &[&str], input: &str) -> Finished {
    let home = TempDir::new().unwrap();
    let typed = home.path().join("input");
    fs::write(&typed, input).unwrap();
    let mut command = command(home.path());
    command.env("KUBECONFIG", kubeconfig).args(args).stdin(File::open(typed).unwrap());
    finish(&mut command).await
}

pub async fn run_offline(args: &[&str]) -> Finished {
    run(Path::new(""), args, "").await
}

/// The output of `install --print`.
pub async fn printed(flags: &[&str]) -> Vec<Manifest> {
    let printed = run_offline(&[&["install", "--print"], flags].concat()).await;
    printed.said("---");
    serde_saphyr::from_multiple(&printed.out).unwrap().into_iter().map(Manifest).collect()
}

/// A command that runs until it is stopped.
pub struct Daemon {
    child: Child,
    home: TempDir,
}

impl Daemon {
    pub fn start(kubeconfig: &Path, prepare: impl FnOnce(&mut Command) -> &mut Command) -> Self {
        let home = TempDir::new().unwrap();
        let mut command = command(home.path());
        command.env("KUBECONFIG", kubeconfig).stdin(Stdio::null());
        command.stderr(File::create(home.path().join("log")).unwrap());
        Self { child: prepare(&mut command).spawn().unwrap(), home }
    }

    pub fn pid(&self) -> u32 {
        self.child.id().expect("it is running")
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap()
    }

    /// The first line of the log that has `text`. Every line must be JSON.
    pub async fn logged(&self, text: &str) -> Value {
        eventually(&format!("{text:?} in the log"), || async {
            let log = self.log();
            let mut lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n')).map(|line| {
                (line, serde_json::from_str::<Value>(line).unwrap_or_else(|_| panic!("not JSON lines:\n{log}")))
            });
            lines.find(|(line, _)| line.contains(text)).map(|(_, entry)| entry)
        })
        .await
    }

    /// Where it serves `probes`, `metrics` or `webhooks`.
    pub async fn address(&self, purpose: &str) -> String {
        self.logged(&format!(r#""purpose":"{purpose}""#)).await["address"].as_str().unwrap().into()
    }

    pub async fn await_ready(&self) {
        let probes = self.address("probes").await;
        eventually("/readyz", || async { get(&probes, "/readyz").await.0 == 200 }).await;
    }

    pub async fn await_metric(&self, line: &str) {
        let metrics = self.address("metrics").await;
        eventually(line, || async { get(&metrics, "/metrics").await.1.lines().any(|found| found == line) }).await;
    }

    /// A client for its self-signed metrics, with the credentials in `kubeconfig`.
    pub async fn secure_metrics(&self, kubeconfig: &Path) -> Json {
        let mut config = config_for(kubeconfig).await;
        config.cluster_url = format!("https://{}", self.address("metrics").await).parse().unwrap();
        config.accept_invalid_certs = true;
        Json::new(config.try_into().unwrap())
    }

    pub async fn terminate(&mut self) -> ExitStatus {
        signal(&self.child, Signal::TERM);
        tokio::time::timeout(PATIENCE, self.child.wait()).await.expect("it stops").unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the log:\n{}", self.log());
        }
    }
}

/// The status and the body.
pub async fn get(address: &str, path: &str) -> (u16, String) {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").expect("an HTTP answer");
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}
