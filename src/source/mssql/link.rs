//! Reaches a server and settles encryption with it: TCP, PRELOGIN and TLS.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use smol::net::TcpStream;

use super::browser;
use super::packet::{self, PRELOGIN, Tunnel};
use super::settings::{Encrypt, Server, Settings, Tds};
use crate::error::{Error, Kind, Result, Step};
use crate::net::tls::{self, Trust};
use crate::net::{Stream, tcp};

const DEFAULT_PORT: u16 = 1433;

/// PRELOGIN's options, and the values of the second.
const VERSION: u8 = 0;
const ENCRYPTION: u8 = 1;
const OFF: u8 = 0;
const ON: u8 = 1;
pub const NOT_SUPPORTED: u8 = 2;
const END_OF_OPTIONS: u8 = 0xff;

const PLAINTEXT_ADVICE: &str =
    "on a network you trust, encrypt=disable connects without TLS and sends the password readable";

/// A connection that is ready for the login.
pub struct Link {
    pub stream: Stream,
    /// The bare socket, where TLS ends with the login packet.
    pub after_login: Option<Stream>,
    pub privacy: Privacy,
}

pub struct Privacy {
    /// Such as `TLS 1.2 (certificate verified)`.
    pub summary: String,
    /// Whether rows leave this machine unencrypted.
    pub is_exposed: bool,
}

pub async fn dial(settings: &Settings, server: &Server, deadline: Instant) -> Result<TcpStream> {
    let deadline = settings
        .dial_timeout
        .map_or(deadline, |timeout| deadline.min(Instant::now() + timeout));
    let port = match (server.port, &server.instance) {
        (Some(port), _) => port,
        (None, Some(instance)) => browser::find_port(&server.host, instance, deadline).await?,
        (None, None) => DEFAULT_PORT,
    };
    Ok(
        tcp::connect(&server.host, port, Some(settings.keepalive), deadline)
            .await?
            .into(),
    )
}

/// The caller bounds the wait.
pub async fn negotiate(settings: &Settings, host: &str, socket: TcpStream) -> Result<Link> {
    let is_remote = !socket.peer_addr().is_ok_and(|peer| peer.ip().is_loopback());
    let mut link = Link {
        stream: Box::new(socket.clone()),
        after_login: None,
        privacy: Privacy {
            summary: "no TLS".into(),
            is_exposed: is_remote,
        },
    };
    if settings.encrypt == Encrypt::Strict {
        link.secure(settings, host, Box::new(socket)).await?;
        link.prelogin(settings.tds, ON).await?;
        return Ok(link);
    }
    let offer = match settings.encrypt {
        Encrypt::Disable => NOT_SUPPORTED,
        Encrypt::Login => OFF,
        Encrypt::All | Encrypt::Strict => ON,
    };
    let answer = link.prelogin(settings.tds, offer).await?;
    match (offer, answer) {
        (NOT_SUPPORTED, NOT_SUPPORTED | OFF) => return Ok(link),
        (NOT_SUPPORTED, _) => {
            return Err(Error::connect(
                Step::Tls,
                "the server requires encryption; set encrypt=true",
            ));
        }
        (_, NOT_SUPPORTED) | (ON, OFF) => {
            let problem =
                "the server does not offer the encryption asked for; give it a certificate";
            return Err(Error::connect(
                Step::Tls,
                format!("{problem}, or {PLAINTEXT_ADVICE}"),
            ));
        }
        _ => {}
    }
    let handshake_is_over = Arc::new(AtomicBool::new(false));
    link.secure(
        settings,
        host,
        Box::new(Tunnel::new(socket.clone(), handshake_is_over.clone())),
    )
    .await?;
    handshake_is_over.store(true, Ordering::Relaxed);
    if answer == OFF {
        link.after_login = Some(Box::new(socket));
        link.privacy.summary += " for the login only";
        link.privacy.is_exposed = is_remote;
    }
    Ok(link)
}

/// The wire ended or went wrong before the login was answered.
pub fn no_answer(error: io::Error) -> Error {
    let advice =
        "check that SQL Server listens on this port, and whether it needs another encrypt mode";
    Error::connect(
        Step::Open,
        format!("the server broke off the login: {error}; {advice}"),
    )
}

pub fn needs_legacy() -> Error {
    let build = if cfg!(feature = "mssql2000") {
        ""
    } else {
        ", and use a build that has the cargo feature `mssql2000`"
    };
    let advice =
        format!("on a network you trust, since it has no TLS, add tds=7.1 to the DSN{build}");
    Error::connect(
        Step::Open,
        format!("this is SQL Server 2000, which speaks TDS 7.1; {advice}"),
    )
}

/// A PRELOGIN message, which has the same form both ways.
pub fn prelogin_message(tds: Tds, encryption: u8) -> Vec<u8> {
    let (major, count) = if tds == Tds::Legacy { (8, 4) } else { (9, 5) };
    // Version, encryption, instance, thread, and from TDS 7.2 MARS. Each one's place is its name.
    let options: [&[u8]; 5] = [&[major, 0, 0, 0, 0, 0], &[encryption], &[0], &[0; 4], &[0]];
    let (mut table, mut values) = (Vec::new(), Vec::new());
    for (name, value) in (0..count).zip(options) {
        table.extend([
            name,
            0,
            count * 5 + 1 + values.len() as u8,
            0,
            value.len() as u8,
        ]);
        values.extend_from_slice(value);
    }
    [table, vec![END_OF_OPTIONS], values].concat()
}

/// The names and values in a PRELOGIN message.
fn prelogin_options(message: &[u8]) -> Option<Vec<(u8, &[u8])>> {
    let (mut options, mut table) = (Vec::new(), message);
    while *table.first()? != END_OF_OPTIONS {
        let &[name, a, b, c, d] = table.split_off(..5)? else {
            return None;
        };
        let [offset, length] = [[a, b], [c, d]].map(|field| usize::from(u16::from_be_bytes(field)));
        options.push((name, message.get(offset..offset + length)?));
    }
    Some(options)
}

impl Link {
    /// Gives the server's word on encryption.
    async fn prelogin(&mut self, tds: Tds, offer: u8) -> Result<u8> {
        packet::send(&mut self.stream, PRELOGIN, &prelogin_message(tds, offer))
            .await
            .map_err(no_answer)?;
        let reply = packet::receive(&mut self.stream).await.map_err(no_answer)?;
        let options = prelogin_options(&reply).ok_or_else(|| no_answer(packet::malformed()))?;
        let first_byte = |name| {
            options
                .iter()
                .find(|option| option.0 == name)?
                .1
                .first()
                .copied()
        };
        if tds == Tds::Modern && first_byte(VERSION) == Some(8) {
            return Err(needs_legacy());
        }
        first_byte(ENCRYPTION).ok_or_else(|| no_answer(packet::malformed()))
    }

    async fn secure(&mut self, settings: &Settings, host: &str, stream: Stream) -> Result<()> {
        let name = settings.name_in_certificate.as_deref().unwrap_or(host);
        let handshake = tls::Client::new(&settings.tls)?
            .handshake(name, stream)
            .await;
        let stream = handshake.map_err(|error| advise(error, settings))?;
        let proof = match (&settings.pinned_certificate, settings.tls.trust) {
            (Some(path), _) => {
                let shown = stream
                    .get_ref()
                    .1
                    .peer_certificates()
                    .and_then(<[_]>::first);
                let pinned = tls::read_certificates(path)?;
                if !shown.is_some_and(|shown| pinned.contains(shown)) {
                    let problem = format!(
                        "the server's certificate is not the one in {}",
                        path.display()
                    );
                    return Err(Error::connect(
                        Step::Tls,
                        problem + "; if it was renewed, copy the new one there",
                    ));
                }
                "pinned"
            }
            (None, Trust::Anyone) => "not verified",
            (None, _) => "verified",
        };
        let summary = format!("{} (certificate {proof})", tls::version(&stream));
        self.privacy = Privacy {
            summary,
            is_exposed: false,
        };
        self.stream = Box::new(stream);
        Ok(())
    }
}

/// Adds SQL Server's own remedies. Windows answers a TLS version that it lacks by hanging up.
fn advise(error: Error, settings: &Settings) -> Error {
    let is_about_trust =
        error.message.contains("certificate") && settings.tls.trust != Trust::Anyone;
    let advice = match (settings.encrypt, is_about_trust) {
        _ if error.kind != Kind::Connect(Step::Tls) => return error,
        (Encrypt::Strict, true) => "or pin the certificate with serverCertificate".into(),
        (Encrypt::Strict, false) => "encrypt=strict needs SQL Server 2022 or later; try encrypt=true".into(),
        (_, true) => {
            "hostNameInCertificate sets the name to expect, and TrustServerCertificate=true skips the check"
                .into()
        }
        (_, false) => format!(
            "rowgate has no TLS 1.0 and no old ciphers, so SQL Server 2014 or older needs its TLS 1.2 update \
             (KB3135244) and a certificate with a 2048-bit key; or, {PLAINTEXT_ADVICE}"
        ),
    };
    Error::connect(Step::Tls, format!("{}; {advice}", error.message))
}
