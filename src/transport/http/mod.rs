//! The HTTP server: it accepts, bounds and checks connections, and hands each request to a [`Site`].

mod access;
mod endpoint;
mod limiter;
mod prometheus;
pub mod response;
mod socket;

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_rustls::TlsAcceptor;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::{Method, header};
use smol::io::{AsyncReadExt, AsyncWriteExt};
use smol::{Async, Timer, future};
use smol_hyper::rt::FuturesIo;

pub use access::{Client, header_text};
use access::{Clients, HostCheck};
use limiter::{ConnectionLimiter, EvictOnDrop, Peer};
pub use prometheus::Exposition;
pub use response::{Response, text};
use socket::Socket;

use crate::config::HttpConfig;
use crate::error::Result;
use crate::gateway::{CurrentGateway, Gateway};
use crate::net::{Stream, tls};
use crate::runtime;

/// The limit on the request line and the headers together.
const HEAD_BYTES: usize = 16 << 10;
/// Room for a fleet that dials at once. The kernel may lower it.
const BACKLOG: i32 = 4096;
/// How long what a peer still sends is read before a close, which would otherwise overtake the last response.
const LINGER: Duration = Duration::from_secs(1);
/// Connections accepted before the others get a turn. With one a turn, each newcomer would wait for a request of every open connection.
const ACCEPTS_A_TURN: usize = 64;
/// The pause after a failure to accept that the spare descriptor did not mend.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// With no descriptor left, connections are refused one at a time. Each has this long while another waits.
const REFUSAL_TIME: Duration = Duration::from_millis(10);
const OVERLOADED: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// A request whose body is still to be read.
pub type Request = hyper::Request<Incoming>;

/// The routes beyond `/healthz`. An `Err` is a response too, which lets `?` refuse.
#[async_trait(?Send)]
pub trait Site {
    async fn route(&self, exchange: &Exchange<'_>, request: Request) -> Result<Response, Response>;
}

/// One gateway's routes.
pub struct Plain {
    pub offers_mcp: bool,
}

/// One request's view of the server.
pub struct Exchange<'a> {
    pub gateway: Rc<Gateway>,
    server: &'a Server,
    peer: &'a Rc<Peer>,
}

/// One listening port.
pub struct Server {
    listener: Async<TcpListener>,
    current: Rc<CurrentGateway>,
    site: Rc<dyn Site>,
    limiter: Rc<ConnectionLimiter>,
    host_check: HostCheck,
    clients: Clients,
    tls: RefCell<Option<TlsAcceptor>>,
    /// The generation of the config that `tls` was made from.
    tls_generation: Cell<usize>,
}

/// Reads the certificate and its key, if there are any.
pub fn acceptor(config: &HttpConfig) -> Result<Option<TlsAcceptor>> {
    config
        .tls
        .clone()
        .map(|files| {
            tls::Identity {
                certificate: files.certificate,
                key: files.key,
            }
            .acceptor()
        })
        .transpose()
}

impl Server {
    pub fn bind(
        address: SocketAddr,
        current: &Rc<CurrentGateway>,
        site: Rc<dyn Site>,
    ) -> io::Result<Rc<Self>> {
        let gateway = current.get();
        let tls = acceptor(&gateway.config().http).map_err(io::Error::other)?;
        let listener = Async::<TcpListener>::bind(address)?;
        socket2::SockRef::from(listener.get_ref()).listen(BACKLOG)?;
        Ok(Rc::new(Self {
            listener,
            current: current.clone(),
            site,
            limiter: ConnectionLimiter::new(gateway.config().capacity),
            host_check: HostCheck::new(address),
            clients: Clients::default(),
            tls: RefCell::new(tls),
            tls_generation: Cell::new(gateway.generation()),
        }))
    }

    /// The address as a URL, with the port that the system chose, if it was asked to.
    pub fn url(&self) -> io::Result<String> {
        let scheme = if self.tls.borrow().is_some() {
            "https"
        } else {
            "http"
        };
        Ok(format!(
            "{scheme}://{}",
            self.listener.get_ref().local_addr()?
        ))
    }

    pub async fn serve(self: Rc<Self>) {
        let _evict_on_drop = EvictOnDrop(self.limiter.clone());
        // Given up when no other descriptor is left, so that a newcomer can be told so instead of waiting.
        let mut spare = self.spare_descriptor();
        for turn in (1..=ACCEPTS_A_TURN).cycle() {
            match self.listener.accept().await {
                Ok((stream, _)) => match spare.take().or_else(|| self.spare_descriptor()) {
                    Some(kept) => {
                        spare = Some(kept);
                        self.admit(stream).await;
                    }
                    None => {
                        self.refuse(stream).await;
                        spare = self.spare_descriptor();
                    }
                },
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                // Linux reports the lack of a descriptor even if nobody waits.
                Err(_) if spare.is_some() => {
                    let _ = self.listener.readable().await;
                    spare = None;
                }
                Err(error) => {
                    log::debug!("cannot accept a connection: {error}");
                    Timer::after(ACCEPT_PAUSE).await;
                    spare = self.spare_descriptor();
                }
            }
            // A flood of connections must not starve those that are open.
            if turn == ACCEPTS_A_TURN {
                future::yield_now().await;
            }
        }
    }

    fn spare_descriptor(&self) -> Option<TcpListener> {
        self.listener.get_ref().try_clone().ok()
    }

    /// Answers 503 on a connection that has taken the last descriptor.
    async fn refuse(&self, stream: Async<TcpStream>) {
        self.current
            .get()
            .metrics()
            .count(|figures| figures.overloads += 1);
        let refusal = async {
            if let Some(stream) = secure(stream, self.current_tls()).await {
                close(stream, OVERLOADED).await;
            }
        };
        let another_waits = async {
            Timer::after(REFUSAL_TIME).await;
            let _ = self.listener.readable().await;
        };
        runtime::until(Instant::now() + LINGER, future::or(refusal, another_waits)).await;
    }

    async fn admit(self: &Rc<Self>, stream: Async<TcpStream>) {
        let server = self.clone();
        let tls = self.current_tls();
        if let Some(permit) = self.limiter.enter().await {
            return runtime::spawn(async move {
                future::or(
                    server.converse(stream, tls, permit.peer()),
                    permit.peer().expired(),
                )
                .await;
            })
            .detach();
        }
        self.current
            .get()
            .metrics()
            .count(|figures| figures.overloads += 1);
        // A handshake only to say no would add to the load.
        if let Some(permit) = self.limiter.turn_away().filter(|_| tls.is_none()) {
            runtime::spawn(async move {
                close(Box::new(stream), OVERLOADED).await;
                drop(permit);
            })
            .detach();
        }
    }

    fn current_tls(&self) -> Option<TlsAcceptor> {
        let gateway = self.current.get();
        let mut tls = self.tls.borrow_mut();
        if self.tls_generation.replace(gateway.generation()) != gateway.generation() {
            match acceptor(&gateway.config().http) {
                Ok(renewed) => *tls = renewed,
                Err(error) => log::error!("the old certificate stays in use: {}", error.message),
            }
        }
        tls.clone()
    }

    async fn converse(&self, stream: Async<TcpStream>, tls: Option<TlsAcceptor>, peer: &Rc<Peer>) {
        let Some(stream) = secure(stream, tls).await else {
            return;
        };
        peer.expect_more();
        let service = hyper::service::service_fn(|request| {
            Box::pin(async move { Ok::<_, Infallible>(*self.respond(peer, request).await) })
        });
        let mut connection = http1::Builder::new()
            .header_read_timeout(None)
            .max_header_size(HEAD_BYTES)
            .max_buf_size(HEAD_BYTES)
            // Otherwise each connection keeps a buffer the size of its largest response.
            .writev(true)
            .serve_connection(FuturesIo::new(Socket::new(stream, peer.clone())), service);
        // If the peer goes away, this ends and drops its call, which stops the query.
        let _ = future::poll_fn(|cx| connection.poll_without_shutdown(cx)).await;
        let parts = connection.into_parts();
        let stream = parts.io.into_inner().into_stream();
        match peer.successor.take() {
            Some(successor) => successor(stream, parts.read_buf.into()).await,
            None => close(stream, b"").await,
        }
    }

    async fn respond(&self, peer: &Rc<Peer>, request: Request) -> Response {
        let exchange = Exchange {
            gateway: self.current.get(),
            server: self,
            peer,
        };
        let mut response = match self
            .host_check
            .check(&exchange.gateway.config().http, &request)
        {
            // A probe comes by any name, and learns nothing.
            _ if request.uri().path() == "/healthz" => only_get(&request).map(|()| text(200, "ok")),
            Ok(origin) => {
                let routed = match *request.method() {
                    Method::OPTIONS => Ok(response::preflight()),
                    _ => self.site.route(&exchange, request).await,
                };
                Ok(response::share_with(
                    origin,
                    routed.unwrap_or_else(|refusal| refusal),
                ))
            }
            Err(reason) => Err(text(403, reason)),
        }
        .unwrap_or_else(|refusal| refusal);
        if matches!(response.status().as_u16(), 401 | 403) {
            exchange
                .gateway
                .metrics()
                .count(|figures| figures.denials += 1);
        }
        // A revoked token loses its connections too.
        if response.status() == 401
            || (peer.is_unauthenticated() && !response.status().is_informational())
        {
            response::set(&mut response, header::CONNECTION, "close");
        }
        peer.begin_response();
        response
    }
}

impl Exchange<'_> {
    /// Lifts the peer's deadline, for a route that waits for something with a time limit of its own.
    pub fn begin_call(&self) {
        self.peer.begin_call();
    }

    /// Passes the connection on once the route has given its `101` response. It keeps its permit and its deadline until `successor` ends.
    pub fn hand_over(&self, successor: limiter::Successor) {
        self.peer.successor.set(Some(successor));
    }
}

#[async_trait(?Send)]
impl Site for Plain {
    async fn route(&self, exchange: &Exchange<'_>, request: Request) -> Result<Response, Response> {
        match request.uri().path() {
            "/mcp" | "/mcp/" if self.offers_mcp => {
                let client = exchange.client(&request)?;
                exchange.mcp(&client, request, &client.caller).await
            }
            "/metrics" => {
                let figures = exchange.client(&request)?.caller.figures();
                only_get(&request)?;
                Ok(Exposition::of(&figures).into_response())
            }
            _ if self.offers_mcp => Err(text(404, "the routes are /mcp, /healthz and /metrics")),
            _ => Err(text(404, "the routes are /healthz and /metrics")),
        }
    }
}

pub fn only_get(request: &Request) -> Result<(), Response> {
    matches!(*request.method(), Method::GET | Method::HEAD)
        .then_some(())
        .ok_or_else(|| response::refuse_method("GET, HEAD"))
}

/// Does the TLS handshake, if the port has TLS.
async fn secure(stream: Async<TcpStream>, tls: Option<TlsAcceptor>) -> Option<Stream> {
    let _ = stream.get_ref().set_nodelay(true);
    let stream: Stream = Box::new(stream);
    let Some(tls) = tls else { return Some(stream) };
    let secured = tls
        .accept(stream)
        .await
        .inspect_err(|error| log::debug!("a TLS handshake failed: {error}"));
    Some(Box::new(secured.ok()?))
}

async fn close(mut stream: Stream, last_bytes: &[u8]) {
    let goodbye = async {
        stream.write_all(last_bytes).await?;
        stream.close().await?;
        let mut unread = vec![0; 4096];
        while stream.read(&mut unread).await? > 0 {
            future::yield_now().await;
        }
        io::Result::Ok(())
    };
    runtime::until(Instant::now() + LINGER, goodbye).await;
}
