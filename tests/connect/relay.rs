//! A proxy on loopback that speaks HTTP and SOCKS 5. Whatever name it is asked for, it leads to the one API server.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::{io::InspectReader, task::AbortOnDropHandle};

use crate::support::ControlPlane;

type Client = BufReader<TcpStream>;

pub struct Relay {
    /// With no scheme.
    pub address: String,
    log: Arc<Log>,
    _listener: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Log {
    greetings: Mutex<Vec<String>>,
    bytes_from_server: AtomicUsize,
}

impl Relay {
    pub async fn start(plane: &ControlPlane) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, port) = (listener.local_addr().unwrap().to_string(), plane.port());
        let log = Arc::<Log>::default();
        let shared = log.clone();
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(serve(BufReader::new(client), port, shared.clone()));
            }
        });
        Self { address, log, _listener: AbortOnDropHandle::new(accepting) }
    }

    /// How each connection since the last call began: an HTTP head, or `SOCKS user:password host:port`.
    pub fn take_greetings(&self) -> Vec<String> {
        std::mem::take(&mut self.log.greetings.lock())
    }

    /// Since the last call.
    pub fn take_bytes_from_server(&self) -> usize {
        self.log.bytes_from_server.swap(0, Ordering::SeqCst)
    }
}

async fn serve(mut client: Client, port: u16, log: Arc<Log>) -> io::Result<()> {
    let is_socks = client.fill_buf().await?.first() == Some(&5);
    let greeting = if is_socks { greet_socks(&mut client).await? } else { read_head(&mut client).await? };
    log.greetings.lock().push(greeting.clone());
    if greeting.starts_with("CONNECT") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    } else if !is_socks {
        // The API server takes no plain HTTP, so there is nobody to pass it to.
        return client.write_all(b"HTTP/1.1 418 Relayed\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").await;
    }
    let (from_server, to_server) = TcpStream::connect(("127.0.0.1", port)).await?.into_split();
    let counted =
        InspectReader::new(from_server, |bytes| _ = log.bytes_from_server.fetch_add(bytes.len(), Ordering::SeqCst));
    tokio::io::copy_bidirectional(&mut client, &mut tokio::io::join(counted, to_server)).await.map(drop)
}

async fn read_head(client: &mut Client) -> io::Result<String> {
    let mut head = String::new();
    while client.read_line(&mut head).await? > "\r\n".len() {}
    Ok(head)
}

/// It asks for a password, and takes only a host's name.
async fn greet_socks(client: &mut Client) -> io::Result<String> {
    let (_version, _methods) = (client.read_u8().await?, read_counted(client).await?);
    client.write_all(&[5, 2]).await?;
    let (_version, user, password) =
        (client.read_u8().await?, read_counted(client).await?, read_counted(client).await?);
    client.write_all(&[1, 0]).await?;
    let (_command, host, port) = (client.read_u32().await?, read_counted(client).await?, client.read_u16().await?);
    client.write_all(&[5, 0, 0, 1, 127, 0, 0, 1, 0, 0]).await?;
    Ok(format!("SOCKS {user}:{password} {host}:{port}"))
}

async fn read_counted(client: &mut Client) -> io::Result<String> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(String::from_utf8_lossy(&bytes).into())
}
