//! What the test relay and the test proxy share: taking connections, and reading an HTTP request.

use std::net::TcpListener;
use std::time::Duration;
use std::{io, thread};

use smol::channel::{self, Sender};
use smol::future::FutureExt;
use smol::io::{AsyncRead, AsyncReadExt};
use smol::net::TcpStream;
use smol::{Async, Timer};

/// Takes connections until it is dropped.
pub struct Listener {
    pub port: u16,
    _stop_on_drop: Sender<()>,
}

impl Listener {
    /// Runs `serve` on a thread for each connection, so that a busy one cannot slow another test's.
    pub fn start<F>(address: &str, serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self
    where
        F: Future<Output = io::Result<()>> + Send + 'static,
    {
        let socket = TcpListener::bind((address, 0)).unwrap();
        let port = socket.local_addr().unwrap().port();
        let socket = Async::new(socket).unwrap();
        let (stop, stopped) = channel::bounded(1);
        let accept = async move {
            loop {
                let (stream, _) = socket.accept().await.unwrap();
                stream.get_ref().set_nodelay(true).unwrap();
                let connection = serve(stream.into());
                // Many tests make the client give up halfway, so a connection's error is no news.
                thread::spawn(move || smol::block_on(connection).ok());
            }
        };
        thread::spawn(move || smol::block_on(stopped.recv().or(accept)).ok());
        Self {
            port,
            _stop_on_drop: stop,
        }
    }
}

/// The part of an HTTP request before its body.
pub struct RequestHead {
    pub method: String,
    pub target: String,
    headers: Vec<(String, String)>,
}

impl RequestHead {
    /// Reads byte by byte, because what follows the blank line belongs to another protocol.
    pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut bytes = Vec::new();
        while !bytes.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            stream.read_exact(&mut byte).await?;
            bytes.extend(byte);
        }
        let mut headers = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut headers);
        request.parse(&bytes).map_err(io::Error::other)?;
        let to_pair = |header: &httparse::Header| {
            (
                header.name.to_owned(),
                String::from_utf8_lossy(header.value).into_owned(),
            )
        };
        Ok(Self {
            method: request.method.unwrap_or_default().into(),
            target: request.path.unwrap_or_default().into(),
            headers: request.headers.iter().map(to_pair).collect(),
        })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self
            .headers
            .iter()
            .find(|(other, _)| other.eq_ignore_ascii_case(name))?;
        Some(value)
    }
}

/// A whole HTTP response with no body.
pub fn refusal(status: u16) -> String {
    format!("HTTP/1.1 {status} Refused\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
}

/// Blocks until `future` is ready, or gives `None` after `time`.
pub fn within<T>(time: Duration, future: impl Future<Output = T>) -> Option<T> {
    let timeout = async {
        Timer::after(time).await;
        None
    };
    smol::block_on(async { Some(future.await) }.or(timeout))
}
