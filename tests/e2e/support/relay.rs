//! A relay for `rowgate connect` to dial. It runs inside the test, and misbehaves when told to.
//!
//! ```ignore
//! let (mut relay, agent) = Relay::with_agent("[[sources]]\nname = 'db'\ndsn = 'demo:'");
//! relay.send(r#"{"id":"1","type":"command","payload":{"command_type":"list_sources"}}"#);
//! assert_eq!(relay.receive()["payload"]["data"]["count"], 1);
//! ```

mod frame;
mod handshake;
mod link;
mod valve;

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_rustls::TlsAcceptor;
use serde_json::Value;
use smol::channel::{self, Receiver, Sender};
use smol::io::{AsyncRead, AsyncWrite};
use smol::net::TcpStream;

use super::listener::{Listener, RequestHead, within};
use super::{Daemon, Need, PATIENCE, Rowgate, rowgate};
use link::Link;

pub const NEEDS: &[Need] = &[Need::Feature("relay")];
pub const TOKEN: &str = "tok-5c1e77";

/// Every method acts on the link that [`Self::accept`] took last.
pub struct Relay {
    pub url: String,
    pub port: u16,
    link: Option<Link>,
    arrivals: Receiver<Link>,
    forced_status: Arc<Mutex<Option<u16>>>,
    _listener: Listener,
}

impl Relay {
    /// Speaks `ws://` on 127.0.0.1.
    pub fn start() -> Self {
        Self::start_on("127.0.0.1", &[])
    }

    /// Speaks `wss://` if `identity` holds the paths of a certificate and its key.
    pub fn start_on(address: &str, identity: &[&str]) -> Self {
        let tls = (!identity.is_empty()).then(|| handshake::tls_acceptor(identity[0], identity[1]));
        let scheme = if tls.is_some() { "wss" } else { "ws" };
        let (arrived, arrivals) = channel::unbounded();
        let forced_status = Arc::<Mutex<_>>::default();
        let server = Server {
            tls,
            forced_status: forced_status.clone(),
            arrived,
        };
        let listener = Listener::start(address, move |stream| server.clone().serve(stream));
        let port = listener.port;
        let host = if address.contains(':') {
            format!("[{address}]")
        } else {
            address.into()
        };
        let url = format!("{scheme}://{host}:{port}/ws/agent");
        Self {
            url,
            port,
            link: None,
            arrivals,
            forced_status,
            _listener: listener,
        }
    }

    /// A relay, and an agent with this TOML that has logged in to it.
    #[track_caller]
    pub fn with_agent(toml: &str) -> (Self, Daemon) {
        let mut relay = Self::start();
        let agent = relay.agent().config(toml).daemon();
        relay.accept();
        (relay, agent)
    }

    /// `rowgate connect` to this relay, dialling again at once and for ever. Start it with `daemon()`.
    pub fn agent(&self) -> Rowgate {
        rowgate(&[
            "connect", "-s", &self.url, "-t", TOKEN, "-r", "0", "-d", "10ms",
        ])
    }

    /// Waits for the next link, drops the one before, and gives the `auth` message.
    #[track_caller]
    pub fn accept(&mut self) -> Value {
        let link = within(PATIENCE, self.arrivals.recv())
            .expect("the agent dials in time")
            .unwrap();
        assert_eq!(link.path, "/ws/agent");
        self.link = Some(link);
        let auth = self.receive();
        assert_eq!(auth["type"], "auth", "{auth}");
        auth
    }

    /// Accepts the newest of the links that have arrived, and drops the others.
    #[track_caller]
    pub fn accept_newest(&mut self) -> Value {
        while self.arrivals.len() > 1 {
            drop(self.arrivals.try_recv());
        }
        self.accept()
    }

    /// Sends one text message: a string as it is, or a JSON value.
    #[track_caller]
    pub fn send(&mut self, message: impl ToString) {
        self.link()
            .write(frame::encode(frame::TEXT, message.to_string().as_bytes()));
    }

    /// The next message that is not the periodic heartbeat.
    #[track_caller]
    pub fn receive(&mut self) -> Value {
        serde_json::from_str(&self.receive_text()).unwrap()
    }

    /// The next message as it was sent, so that no digit passes through a float.
    #[track_caller]
    pub fn receive_text(&mut self) -> String {
        // Longer than one heartbeat's period, and short enough that two end the wait.
        for _ in 0..2 {
            let text = self
                .receive_within(PATIENCE * 3 / 4)
                .expect("a message from the agent");
            if !(text.contains(r#""type":"heartbeat""#)
                && text.contains(r#""payload":{"sources":"#))
            {
                return text;
            }
        }
        panic!("the agent sent only heartbeats")
    }

    /// The next message of any kind, if one comes in time.
    #[track_caller]
    pub fn receive_within(&mut self, time: Duration) -> Option<String> {
        self.link().receive_within(time)
    }

    /// Sends a WebSocket ping and waits for its pong.
    #[track_caller]
    pub fn ping(&mut self) {
        self.link().ping();
    }

    /// Writes to the connection with no framing.
    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.link().write(bytes.to_vec());
    }

    /// Sends `message` again and again in the background, until the link ends.
    pub fn flood(&mut self, message: impl ToString) {
        self.link()
            .flood(frame::encode(frame::TEXT, message.to_string().as_bytes()));
    }

    /// Whether the agent takes messages more slowly than they are sent.
    pub fn is_backed_up(&mut self) -> bool {
        self.link().is_write_blocked()
    }

    /// From now on no ping is answered either, so to the agent the link is a black hole.
    pub fn stop_reading(&mut self) {
        self.link().valve.pause();
    }

    pub fn resume_reading(&mut self) {
        self.link().valve.resume();
    }

    pub fn close(&mut self, code: u16, reason: &str) {
        self.link().close(code, reason);
    }

    /// Drops the connection with no close frame, once this many more bytes have arrived.
    pub fn cut_after(&mut self, bytes: usize) {
        match bytes {
            0 => self.link().cut(),
            _ => self.link().valve.cut_after(bytes),
        }
    }

    /// Waits for the link to end. 1006 means that the agent sent no close frame.
    #[track_caller]
    pub fn close_code(&mut self) -> u64 {
        self.link().wait_for_end().into()
    }

    /// Answers new connections with this status in place of the upgrade.
    pub fn answer_http(&mut self, status: Option<u16>) {
        *self.forced_status.lock().unwrap() = status;
    }

    #[track_caller]
    fn link(&self) -> &Link {
        self.link.as_ref().expect("the test has called accept")
    }
}

/// Turns each connection into a [`Link`] for [`Relay::accept`].
#[derive(Clone)]
struct Server {
    tls: Option<TlsAcceptor>,
    forced_status: Arc<Mutex<Option<u16>>>,
    arrived: Sender<Link>,
}

impl Server {
    async fn serve(self, stream: TcpStream) -> io::Result<()> {
        match self.tls.clone() {
            Some(tls) => self.serve_websocket(tls.accept(stream).await?).await,
            None => self.serve_websocket(stream).await,
        }
    }

    async fn serve_websocket(
        self,
        mut stream: impl AsyncRead + AsyncWrite + Unpin,
    ) -> io::Result<()> {
        let request = RequestHead::read(&mut stream).await?;
        let forced_status = *self.forced_status.lock().unwrap();
        handshake::upgrade(&mut stream, &request, forced_status).await?;
        let (link, serve) = Link::open(stream, request.target);
        let _ = self.arrived.try_send(link);
        // A waiting link lives as long as its channel. Letting go of ours makes it end with the relay.
        drop(self);
        serve.await;
        Ok(())
    }
}
