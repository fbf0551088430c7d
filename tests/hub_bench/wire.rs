//! Connections to a port on loopback, with TLS or without.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_rustls::TlsConnector;
use futures_rustls::rustls::client::Resumption;
use futures_rustls::rustls::crypto::ring;
use futures_rustls::rustls::pki_types::CertificateDer;
use futures_rustls::rustls::pki_types::pem::PemObject;
use futures_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;
use smol::Async;
use smol::io::{AsyncRead, AsyncWrite};

use crate::support::http::Request;
use crate::support::{Answer, PATIENCE};

/// A port on loopback, and the TLS settings if it needs any.
#[derive(Clone)]
pub struct Address {
    pub port: u16,
    pub tls: Option<Arc<ClientConfig>>,
}

/// An HTTP connection that stays open.
pub struct Connection {
    stream: BufReader<Box<dyn Blocking>>,
    socket: TcpStream,
}

/// A response with status 200, which is not parsed while the clock runs.
pub struct Reply {
    body: Vec<u8>,
    pub millis: f64,
}

/// An asynchronous connection, with or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}
/// A blocking connection, with or without TLS.
trait Blocking: Read + Write {}
impl<T: Read + Write> Blocking for T {}

/// Like an agent, it resumes no session.
pub fn trusting(authority: &str) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(authority).unwrap())
        .unwrap();
    #[expect(deprecated, reason = "it is the provider that an agent has")]
    let builder = ClientConfig::builder_with_provider(ring::default_provider().into());
    let builder = builder.with_safe_default_protocol_versions().unwrap();
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    config.resumption = Resumption::disabled();
    Arc::new(config)
}

impl Address {
    pub async fn dial(&self) -> io::Result<Box<dyn Stream>> {
        let socket = Async::<TcpStream>::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
        socket.get_ref().set_nodelay(true)?;
        Ok(match self.tls.clone() {
            Some(tls) => Box::new(
                TlsConnector::from(tls)
                    .connect(Ipv4Addr::LOCALHOST.into(), socket)
                    .await?,
            ),
            None => Box::new(socket),
        })
    }

    pub fn open(&self) -> Connection {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).unwrap();
        socket.set_nodelay(true).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let plain = socket.try_clone().unwrap();
        let stream: Box<dyn Blocking> = match self.tls.clone() {
            Some(tls) => Box::new(StreamOwned::new(
                ClientConnection::new(tls, Ipv4Addr::LOCALHOST.into()).unwrap(),
                plain,
            )),
            None => Box::new(plain),
        };
        Connection {
            stream: BufReader::new(stream),
            socket,
        }
    }
}

impl Connection {
    #[track_caller]
    pub fn send(&mut self, request: &Request) -> Reply {
        let bytes = request.bytes();
        let start = Instant::now();
        self.write(&bytes);
        let head: Vec<_> = (&mut self.stream)
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        let length = head
            .iter()
            .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.expect("a response")];
        self.stream.read_exact(&mut body).unwrap();
        let millis = start.elapsed().as_secs_f64() * 1e3;
        assert!(
            head[0].contains(" 200 "),
            "{}: {}",
            head[0],
            String::from_utf8_lossy(&body)
        );
        Reply { body, millis }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.stream.get_mut().write_all(bytes).unwrap();
        self.stream.get_mut().flush().unwrap();
    }

    /// Whether it stays open for this long, with no response.
    pub fn is_silent_for(&mut self, time: Duration) -> bool {
        self.socket.set_read_timeout(Some(time)).unwrap();
        self.stream
            .fill_buf()
            .is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

impl Reply {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn answer(&self) -> Answer {
        Answer::from_result(self.json()["result"].take())
    }
}
