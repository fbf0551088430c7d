//! From the relay's URL to an open WebSocket: name, TCP, proxy, TLS, upgrade.

use std::time::{Duration, Instant};

use async_tungstenite::WebSocketStream;
use async_tungstenite::tungstenite;
use async_tungstenite::tungstenite::client::IntoClientRequest;
use async_tungstenite::tungstenite::http::Uri;
use async_tungstenite::tungstenite::protocol::WebSocketConfig;

use super::identity;
use crate::config::{Config, RelayConfig, Secret, SecretSource};
use crate::error::{Error, Result, Step};
use crate::link::AGENT_HEADER;
use crate::net::activity::{Activity, Watched};
use crate::net::proxy::Proxy;
use crate::net::{Stream, tcp, tls};
use crate::runtime;

/// The time for the name and TCP, and again for everything up to the WebSocket.
const STEP_TIME: Duration = Duration::from_secs(10);
const READ_BYTES: usize = 8 << 10;
/// Holds one frame of ours, and the pongs behind it.
const MAX_WRITE_BYTES: usize = 256 << 10;

/// A relay, and how to reach it.
pub struct Relay {
    address: Address,
    token: SecretSource,
    agent_id: String,
    max_request_bytes: usize,
    pub(super) config: RelayConfig,
}

/// A relay's URL, and its parts.
struct Address {
    /// Its query may hold a secret, so only the host is ever shown.
    url: Uri,
    host: String,
    port: u16,
    is_tls: bool,
}

/// An open WebSocket that has not logged in yet.
pub struct Connection {
    pub socket: WebSocketStream<Stream>,
    pub activity: Activity,
    pub token: Secret,
    /// The TLS version and any proxy, in words.
    pub route: String,
}

impl Relay {
    /// Fails on what trying again cannot mend.
    pub fn new(config: &Config) -> Result<Self> {
        let relay = &config.relay;
        let wrong = |message: &str| Error::connect(Step::Config, message);
        let server = relay
            .server
            .as_ref()
            .ok_or_else(|| wrong("no relay: give --server, or server in [relay]"))?;
        let address = Address::parse(server.reveal()).ok_or_else(|| {
            wrong("the relay's URL must look like wss://HOST[:PORT]/PATH, with no user or password")
        })?;
        if !address.is_tls && !relay.allow_plaintext && !tcp::is_loopback(&address.host) {
            return Err(wrong(
                "ws:// would send the token and every row unencrypted; use wss://, or set allow_plaintext in [relay]",
            ));
        }
        let token = relay.token.clone().ok_or_else(|| {
            wrong("no token: set token_file in [relay], set ROWGATE_RELAY_TOKEN, or give --token")
        })?;
        Ok(Self {
            address,
            token,
            agent_id: relay.agent_id.clone().unwrap_or_else(identity::agent_id),
            max_request_bytes: config.max_request_bytes,
            config: relay.clone(),
        })
    }

    pub fn name(&self) -> &str {
        let authority = self.address.url.authority();
        authority.map_or("", |authority| authority.as_str())
    }

    pub fn agent_id(&self) -> &str {
        &self.agent_id
    }

    /// Reads the token, the proxy's password and the CA file afresh, so that each can rotate.
    pub(super) async fn dial(&self) -> Result<Connection> {
        let Address {
            host, port, is_tls, ..
        } = &self.address;
        let token = self.token.read_line("token")?;
        let trust = tls::Options {
            ca_file: self.config.ca_file.clone(),
            ca_setting: "ca_file",
            ..Default::default()
        };
        let tls = is_tls.then(|| tls::Client::new(&trust)).transpose()?;
        let proxy = match &self.config.proxy {
            Some(proxy) => Some(Proxy::parse(proxy.read_line("proxy")?.reveal())?),
            None if tcp::is_loopback(host) => None,
            None => Proxy::from_environment(host, *port, *is_tls)?,
        };

        let deadline = Instant::now() + STEP_TIME;
        let (first_host, first_port) = match &proxy {
            Some(proxy) => (&proxy.host, proxy.port),
            None => (host, *port),
        };
        let reached = tcp::connect(first_host, first_port, None, deadline).await;
        let stream = reached.map_err(|error| match proxy {
            Some(_) => Error::new(error.kind, format!("the proxy: {}", error.message)),
            None => error,
        })?;
        let (stream, activity) = Watched::new(stream);
        let mut stream: Stream = Box::new(stream);

        let deadline = Instant::now() + STEP_TIME;
        let mut route = String::from("no TLS");
        if let Some(proxy) = &proxy {
            run_step(
                deadline,
                Step::Proxy,
                proxy.tunnel(&mut stream, host, *port),
            )
            .await?;
        }
        if let Some(tls) = tls {
            let secured = run_step(deadline, Step::Tls, tls.handshake(host, stream)).await?;
            route = tls::version(&secured).into();
            stream = Box::new(secured);
        }
        if let Some(proxy) = proxy {
            route += &format!(", through the proxy {}:{}", proxy.host, proxy.port);
        }
        let socket = run_step(deadline, Step::WebSocket, self.upgrade(stream)).await?;
        Ok(Connection {
            socket,
            activity,
            token,
            route,
        })
    }

    async fn upgrade(&self, stream: Stream) -> Result<WebSocketStream<Stream>> {
        // The library cannot skip a message. One somewhat over the limit is read, to be refused by its id.
        let longest = Some(2 * self.max_request_bytes);
        let limits = WebSocketConfig::default()
            .read_buffer_size(READ_BYTES)
            .write_buffer_size(0)
            .max_write_buffer_size(MAX_WRITE_BYTES)
            .max_message_size(longest)
            .max_frame_size(longest);
        let url = self.address.url.clone();
        let mut request = url.into_client_request().map_err(explain_failed_upgrade)?;
        // An id that a header cannot hold is one that no hub takes.
        if self.agent_id.is_ascii()
            && let Ok(id) = self.agent_id.parse()
        {
            request.headers_mut().insert(AGENT_HEADER, id);
        }
        let opened =
            async_tungstenite::client_async_with_config(request, stream, Some(limits)).await;
        opened
            .map(|(socket, _)| socket)
            .map_err(explain_failed_upgrade)
    }
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.trim().split_once("://")?;
        let scheme = scheme.to_ascii_lowercase();
        let (is_tls, default_port) = match scheme.as_str() {
            "wss" => (true, 443),
            "ws" => (false, 80),
            _ => return None,
        };
        let url: Uri = format!("{scheme}://{rest}").parse().ok()?;
        let authority = url.authority()?;
        let host = authority.host().trim_matches(['[', ']']).to_owned();
        let has_user = authority.as_str().contains('@');
        let has_bad_port = authority.port().is_none() && authority.as_str() != authority.host();
        if host.is_empty() || has_user || has_bad_port {
            return None;
        }
        Some(Self {
            port: authority.port_u16().unwrap_or(default_port),
            url,
            host,
            is_tls,
        })
    }
}

fn explain_failed_upgrade(error: tungstenite::Error) -> Error {
    let tungstenite::Error::Http(response) = error else {
        return Error::connect(Step::WebSocket, format!("the upgrade failed: {error}"));
    };
    let status = response.status();
    let advice = match status.as_u16() {
        401 | 403 => {
            return Error::connect(
                Step::Login,
                format!("the relay refused this agent (HTTP {status})"),
            );
        }
        429 | 500.. => "it is down or busy",
        _ => "check the URL's path, and that any proxy before it passes WebSockets",
    };
    Error::connect(
        Step::WebSocket,
        format!("the relay answered HTTP {status}; {advice}"),
    )
}

/// Fails in the name of `step` if `work` is not done by the deadline.
async fn run_step<T>(
    deadline: Instant,
    step: Step,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let late = || {
        Err(Error::connect(
            step,
            format!("no answer within {STEP_TIME:?}"),
        ))
    };
    runtime::until(deadline, work).await.unwrap_or_else(late)
}
