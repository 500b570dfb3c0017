//! A network between a client and the API server that a test can break.

use std::path::PathBuf;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::ControlPlane;

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Open,
    Cut,
    Silent,
}

#[derive(Clone, Copy)]
struct Link {
    mode: Mode,
    /// Counted, so that a cut ends connections even when `resume` follows at once.
    cuts: u32,
}

/// Forwards TCP on loopback, on the test's own runtime.
pub struct Proxy {
    link: watch::Sender<Link>,
    kubeconfig: PathBuf,
    _listener: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(plane: &ControlPlane) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("listen on loopback");
        let kubeconfig = plane.kubeconfig_through(listener.local_addr().unwrap().port());
        let (link, watcher) = watch::channel(Link { mode: Mode::Open, cuts: 0 });
        let port = plane.port();
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(forward(client, port, watcher.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { link, kubeconfig, _listener: AbortOnDropHandle::new(accepting) }
    }

    /// A cluster-admin kubeconfig that goes through this proxy.
    pub fn kubeconfig(&self) -> PathBuf {
        self.kubeconfig.clone()
    }

    /// Closes every connection, and each new one at once.
    pub fn cut(&self) {
        self.link.send_modify(|link| *link = Link { mode: Mode::Cut, cuts: link.cuts + 1 });
    }

    /// Keeps connections open and accepts new ones, but passes no bytes.
    pub fn go_silent(&self) {
        self.link.send_modify(|link| link.mode = Mode::Silent);
    }

    /// Passes bytes again, including those held back by silence.
    pub fn resume(&self) {
        self.link.send_modify(|link| link.mode = Mode::Open);
    }
}

async fn forward(mut client: TcpStream, port: u16, mut link: watch::Receiver<Link>) -> std::io::Result<()> {
    let cuts = link.borrow().cuts;
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut copying = std::pin::pin!(tokio::io::copy_bidirectional(&mut client, &mut server));
    loop {
        let now = *link.borrow_and_update();
        if now.mode == Mode::Cut || now.cuts != cuts {
            return Ok(());
        }
        tokio::select! {
            biased;
            changed = link.changed() => changed.map_err(std::io::Error::other)?,
            copied = &mut copying, if now.mode == Mode::Open => return copied.map(drop),
        }
    }
}
