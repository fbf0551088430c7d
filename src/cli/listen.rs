//! Opening a port, for the commands that may.

use std::net::{SocketAddr, ToSocketAddrs};
use std::rc::Rc;

use smol::Task;

use super::{Failure, token_file};
use crate::config::{Admission, Config};
use crate::error::{Error, Result};
use crate::gateway::CurrentGateway;
use crate::runtime;
use crate::transport::http::{self, Server, Site};

const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

/// The command that opens the port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Command {
    Serve,
    Hub,
    Connect,
}

/// Puts `--listen` and who gets in into the config, and checks what would otherwise fail or be unsafe later.
pub fn prepare(
    command: Command,
    mut config: Config,
    flag: Option<&str>,
    before: Option<&Config>,
) -> Result<Config> {
    config.http.listen = flag.map(String::from).or(config.http.listen);
    http::acceptor(&config.http)?;
    match before {
        Some(before) => refuse_another_port(before, &config)?,
        None => check_exposure(&config)?,
    }
    if config.http.allow_anonymous && !resolve_address(&config)?.ip().is_loopback() {
        return Err(Error::invalid(
            "allow_anonymous in [http] works on loopback only; remove it",
        ));
    }
    config.http.admission = choose_admission(command, &config, before)?;
    Ok(config)
}

/// Gives the base URL, and serves for as long as the task is kept.
pub fn start(
    current: &Rc<CurrentGateway>,
    site: Rc<dyn Site>,
) -> Result<(String, Task<()>), Failure> {
    let address = resolve_address(current.get().config()).map_err(Failure::config)?;
    let failed = |error| Failure::Failed(format!("cannot listen on {address}: {error}"));
    let server = Server::bind(address, current, site).map_err(failed)?;
    Ok((
        server.url().map_err(failed)?,
        runtime::spawn(server.serve()),
    ))
}

fn refuse_another_port(before: &Config, now: &Config) -> Result<()> {
    if before.http.listen != now.http.listen || before.http.tls.is_some() != now.http.tls.is_some()
    {
        return Err(Error::invalid(
            "changing listen, or turning TLS on or off, takes a restart",
        ));
    }
    Ok(())
}

fn check_exposure(config: &Config) -> Result<()> {
    let address = resolve_address(config)?;
    if address.ip().is_loopback() {
        return Ok(());
    }
    if config.clients.is_empty() {
        return Err(Error::invalid(format!(
            "listening on {address}, beyond loopback, needs named clients; add [[clients]] with `rowgate token`"
        )));
    }
    if config.http.tls.is_none() {
        log::warn!(
            "tokens and rows cross the network unencrypted; set tls_cert and tls_key in [http]"
        );
    }
    Ok(())
}

fn choose_admission(
    command: Command,
    config: &Config,
    before: Option<&Config>,
) -> Result<Admission> {
    if !config.clients.is_empty() {
        // As an error, it would fail the very reload that closes an open port.
        if config.http.allow_anonymous {
            log::warn!(
                "allow_anonymous has no effect beside [[clients]]: every request needs a token"
            );
        }
        return Ok(Admission::Clients);
    }
    // Revoking the last client must not let anyone else in.
    if before.is_some_and(|before| before.http.admission == Admission::Clients) {
        log::warn!("with no client left, nobody gets in until one is added or rowgate restarts");
        return Ok(Admission::Clients);
    }
    if config.http.allow_anonymous {
        log::warn!("with allow_anonymous, whoever reaches this port needs no token");
        return Ok(Admission::Anyone);
    }
    let name = match command {
        Command::Serve => "serve",
        Command::Hub => "hub",
        Command::Connect => "connect",
    };
    match token_file::read_or_make(config, name) {
        Ok((path, token)) => {
            log::info!(
                "requests need the header `Authorization: Bearer TOKEN`, with the token in {}",
                path.display()
            );
            Ok(Admission::Owner(Some(token)))
        }
        // A failed reload would leave the old way in open, and a box must not lose its link over its metrics.
        Err(error) if before.is_some() || command == Command::Connect => {
            log::error!("only /healthz can be reached: {}", error.message);
            Ok(Admission::Owner(None))
        }
        Err(error) => Err(error),
    }
}

fn resolve_address(config: &Config) -> Result<SocketAddr> {
    let text = config.http.listen.as_deref().unwrap_or(DEFAULT_ADDRESS);
    let addresses: Vec<_> = match text.trim_start_matches(':').parse::<u16>() {
        Ok(port) => vec![([127, 0, 0, 1], port).into()],
        Err(_) => text.to_socket_addrs().into_iter().flatten().collect(),
    };
    let first = addresses
        .iter()
        .find(|address| address.is_ipv4())
        .or(addresses.first());
    first.copied().ok_or_else(|| {
        Error::invalid("listen must be a port, or an address such as 127.0.0.1:8080")
    })
}
