//! Name resolution and TCP connections.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use smol::Async;
use socket2::{SockRef, Socket, TcpKeepalive};

use crate::error::{Error, Result, Step};
use crate::runtime;

/// Probes that keep a firewall from forgetting an idle connection, and notice a peer that has gone.
#[derive(Clone, Copy, Debug)]
pub struct Keepalive {
    pub idle: Duration,
    pub interval: Duration,
    pub count: u32,
}

impl Default for Keepalive {
    fn default() -> Self {
        Self {
            idle: Duration::from_secs(60),
            interval: Duration::from_secs(10),
            count: 3,
        }
    }
}

/// Connects to the first address of `host` that answers.
pub async fn connect(
    host: &str,
    port: u16,
    keepalive: Option<Keepalive>,
    deadline: Instant,
) -> Result<Async<TcpStream>> {
    let addresses = resolve(host, port, deadline).await?;
    let mut failures = Vec::new();
    for (tried, &address) in addresses.iter().enumerate() {
        let attempt = runtime::until(
            share(deadline, addresses.len() - tried),
            open(address, keepalive),
        );
        match attempt
            .await
            .unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()))
        {
            Ok(stream) => return Ok(stream),
            Err(error) => failures.push(explain(address, &error)),
        }
    }
    Err(Error::connect(Step::Tcp, failures.join("; ")))
}

/// The deadline of the next of several attempts, so that one silent peer cannot use up all the time.
pub fn share(deadline: Instant, attempts_left: usize) -> Instant {
    let now = Instant::now();
    now + deadline.saturating_duration_since(now)
        / u32::try_from(attempts_left.max(1)).unwrap_or(u32::MAX)
}

/// Whether a host, as a URL writes it or without brackets, is this machine by its very name.
pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Whether a connection's traffic stays on this machine, as that of a Unix socket does.
pub fn is_local(socket: &Socket) -> bool {
    let peer = socket
        .peer_addr()
        .ok()
        .and_then(|address| address.as_socket());
    peer.is_none_or(|address| address.ip().is_loopback())
}

/// The addresses of `host` that may be connected to: at least one.
pub async fn resolve(host: &str, port: u16, deadline: Instant) -> Result<Vec<SocketAddr>> {
    super::egress::allowed(host, look_up(host, port, deadline).await?, deadline).await
}

pub(super) async fn look_up(host: &str, port: u16, deadline: Instant) -> Result<Vec<SocketAddr>> {
    if let Ok(address) = host.parse::<IpAddr>() {
        return Ok(vec![SocketAddr::new(address, port)]);
    }
    let reason = match runtime::until(deadline, super::lookup::addresses(host)).await {
        Some(Ok(mut addresses)) if !addresses.is_empty() => {
            addresses
                .iter_mut()
                .for_each(|address| address.set_port(port));
            return Ok(addresses);
        }
        Some(Ok(_)) => "it has no address".to_owned(),
        Some(Err(reason)) => reason,
        None => "the name server did not answer in time".to_owned(),
    };
    let advice = "check the name and /etc/resolv.conf, or give an IP address";
    Err(Error::connect(
        Step::Dns,
        format!("cannot resolve {host}: {reason}; {advice}"),
    ))
}

async fn open(address: SocketAddr, keepalive: Option<Keepalive>) -> io::Result<Async<TcpStream>> {
    let stream = Async::<TcpStream>::connect(address).await?;
    stream.get_ref().set_nodelay(true)?;
    if let Some(Keepalive {
        idle,
        interval,
        count,
    }) = keepalive
    {
        let probes = TcpKeepalive::new().with_time(idle).with_interval(interval);
        // Older Windows and Wine refuse a count.
        let probes = if cfg!(windows) {
            probes
        } else {
            probes.with_retries(count)
        };
        SockRef::from(stream.get_ref()).set_tcp_keepalive(&probes)?;
    }
    Ok(stream)
}

fn explain(address: SocketAddr, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::ConnectionRefused => {
            format!(
                "{address} refused the connection; check that the server runs and listens there"
            )
        }
        io::ErrorKind::TimedOut => {
            format!(
                "{address} did not answer in time; check the address and any firewall on the way"
            )
        }
        _ => format!("cannot reach {address}: {error}"),
    }
}
