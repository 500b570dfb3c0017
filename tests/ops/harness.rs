//! Runs the binary, and talks to what it serves.

use std::{
    fs::{self, File},
    path::Path,
    process::{ExitStatus, Stdio},
};

use nodegate::cluster::{Access, Api, Prompts, Target};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
};

use crate::support::{PATIENCE, command, eventually};

pub const ANY_PORT: &str = "127.0.0.1:0";

pub async fn api_for(kubeconfig: &Path) -> Api {
    let target = Target { kubeconfig: Some(kubeconfig.into()), ..Target::default() };
    Api::new(target.locate().await.unwrap().config, Access::ReadWrite, Prompts::Never)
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

    pub async fn terminate(&mut self) -> ExitStatus {
        kill_process(Pid::from_raw(self.child.id().unwrap() as i32).unwrap(), Signal::TERM).unwrap();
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
    exchange(TcpStream::connect(address).await.unwrap(), &format!("GET {path} HTTP/1.0\r\n\r\n")).await
}

pub async fn exchange(mut stream: impl AsyncRead + AsyncWrite + Unpin, request: &str) -> (u16, String) {
    stream.write_all(request.as_bytes()).await.unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").expect("an HTTP answer");
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.into())
}
