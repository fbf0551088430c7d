//! From a request for `/ws/agent` to a link. Until it has logged in, a connection is a stranger to the HTTP server,
//! which bounds their number and their time.

use std::rc::Rc;
use std::time::{Duration, Instant};

use async_tungstenite::tungstenite::handshake::server::create_response_with_body;
use async_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use smol::io::{AsyncReadExt, Cursor};

use super::frames::{self, Reader, Received};
use super::link::{self, Socket};
use super::roster::Roster;
use crate::mcp::cut_echo;
use crate::net::Stream;
use crate::net::activity::Watched;
use crate::rows::quote;
use crate::runtime;
use crate::transport::http::{Exchange, Request, Response, header_text, text};
use crate::transport::relay::AGENT_HEADER;
use crate::transport::relay::envelope::{self, Envelope};

const LOGIN_BYTES: usize = 4 << 10;
const LOGIN_PINGS: usize = 16;
const LOGIN_TIME: Duration = Duration::from_secs(5);

pub fn upgrade(
    roster: &Rc<Roster>,
    exchange: &Exchange<'_>,
    request: &Request,
) -> Result<Response, Response> {
    let response = create_response_with_body(request, Default::default)
        .map_err(|_| text(400, "this route takes a WebSocket from `rowgate connect`"))?;
    let (roster, routed_as) = (
        roster.clone(),
        header_text(request, AGENT_HEADER).map(String::from),
    );
    exchange.hand_over(Box::new(|stream, early| {
        Box::pin(log_in(roster, routed_as, stream, early))
    }));
    Ok(Box::new(response))
}

impl Socket {
    /// A library may ping at any time, also between the fragments of its login.
    async fn first_message(&mut self) -> std::io::Result<Received> {
        for _ in 0..LOGIN_PINGS {
            match self.reader.next(LOGIN_BYTES).await? {
                Received::Ping(payload) => {
                    frames::write(&mut self.writer, &frames::pong(&payload)).await?
                }
                Received::Pong => {}
                other => return Ok(other),
            }
        }
        Ok(Received::Close)
    }
}

async fn log_in(roster: Rc<Roster>, routed_as: Option<String>, stream: Stream, early: Vec<u8>) {
    let (stream, activity) = Watched::new(stream);
    let (reading, writer) = smol::io::split(stream);
    let mut socket = Socket {
        reader: Reader::new(Cursor::new(early).chain(reading)),
        writer,
        activity,
    };
    let message = match runtime::until(Instant::now() + LOGIN_TIME, socket.first_message()).await {
        Some(Ok(Received::Message(message))) => message,
        Some(Err(_)) => return,
        _ => Vec::new(),
    };
    let login = Envelope::decode(&message).filter(|envelope| envelope.kind == "auth");
    let login = login
        .and_then(|envelope| envelope::fields(envelope.payload?))
        .unwrap_or_default();
    let field = |key| login.string(key).unwrap_or_default();
    let id = field("agent_id");
    // A proxy that routes by the header would send this agent's calls to another hub.
    let is_routed_right = routed_as.is_none_or(|routed| routed == id);
    match roster
        .admit(&id, &field("token"))
        .filter(|_| is_routed_right)
    {
        Some(agent) => {
            agent.learn_identity(&field("version"), &field("hostname"));
            link::start(roster.current.clone(), agent, socket);
        }
        None => {
            let metrics = roster.current.get();
            metrics.metrics().count(|figures| figures.denials += 1);
            // Anyone can cause this, so it must not be able to fill a disk.
            let denials = metrics.metrics().denials();
            let level = if denials <= 100 || denials.is_power_of_two() {
                log::Level::Warn
            } else {
                log::Level::Debug
            };
            let known = roster.is_known(&id).then(|| quote(cut_echo(&id)));
            log::log!(
                level,
                "a login as {} was refused",
                known.as_deref().unwrap_or("an unknown agent")
            );
            socket
                .close(&frames::close(
                    CloseCode::Policy,
                    "unknown id or wrong token",
                ))
                .await;
        }
    }
}
