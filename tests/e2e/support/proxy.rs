//! An HTTP proxy that wants a password and makes tunnels with `CONNECT`.

use std::io;
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use data_encoding::BASE64;
use smol::io::AsyncWriteExt;
use smol::net::TcpStream;

use super::listener::{Listener, RequestHead, refusal};

pub const USER: &str = "plant";
pub const PASSWORD: &str = "px-91d4e2";

/// An HTTP proxy on loopback that counts its tunnels.
pub struct Proxy {
    pub port: u16,
    tunnels: Arc<AtomicUsize>,
    _listener: Listener,
}

impl Proxy {
    pub fn start() -> Self {
        let tunnels = Arc::new(AtomicUsize::new(0));
        let counter = tunnels.clone();
        let listener = Listener::start("127.0.0.1", move |client| serve(client, counter.clone()));
        Self {
            port: listener.port,
            tunnels,
            _listener: listener,
        }
    }

    /// Its address, with the right user and password.
    pub fn url(&self) -> String {
        format!("http://{USER}:{PASSWORD}@127.0.0.1:{}", self.port)
    }

    /// How many tunnels it has made so far.
    pub fn tunnels(&self) -> usize {
        self.tunnels.load(Ordering::SeqCst)
    }
}

async fn serve(mut client: TcpStream, tunnels: Arc<AtomicUsize>) -> io::Result<()> {
    let request = RequestHead::read(&mut client).await?;
    let server = match dial(&request).await {
        Ok(server) => server,
        Err(status) => return client.write_all(refusal(status).as_bytes()).await,
    };
    server.set_nodelay(true)?;
    tunnels.fetch_add(1, Ordering::SeqCst);
    client
        .write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")
        .await?;
    smol::future::zip(forward(&client, &server), forward(&server, &client)).await;
    Ok(())
}

/// Connects to the request's target, or gives the status to refuse it with.
async fn dial(request: &RequestHead) -> Result<TcpStream, u16> {
    if request.method != "CONNECT" {
        return Err(405);
    }
    let login = BASE64.encode(format!("{USER}:{PASSWORD}").as_bytes());
    if request.header("Proxy-Authorization") != Some(&format!("Basic {login}")) {
        return Err(407);
    }
    TcpStream::connect(&request.target).await.map_err(|_| 502)
}

/// However one side ends, the other sees the end of its input.
async fn forward(from: &TcpStream, to: &TcpStream) {
    let _ = smol::io::copy(from.clone(), to.clone()).await;
    let _ = to.shutdown(Shutdown::Write);
}
