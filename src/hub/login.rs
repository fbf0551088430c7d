//! From a request for `/ws/agent` to a link. Until it has logged in, a connection is unauthenticated to the HTTP
//! server, which bounds the number and the time of such connections.

use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_tungstenite::tungstenite::handshake::server::create_response_with_body;
use async_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::connection::{self, Socket};
use super::frames::{self, Received};
use super::link::Ending;
use super::roster::Roster;
use crate::link::to_relay::Login;
use crate::link::{AGENT_HEADER, Envelope, MessageType};
use crate::mcp::cut_echo;
use crate::rows::quote;
use crate::runtime;
use crate::transport::http::{Exchange, Request, Response, header_text, text};

const LOGIN_BYTES: usize = 4 << 10;
const LOGIN_PINGS: usize = 16;
const LOGIN_TIME: Duration = Duration::from_secs(5);
/// After this many refused logins, only one in ever more of them is logged as a warning.
const DENIALS_LOGGED: u64 = 100;

pub fn upgrade(
    roster: &Rc<Roster>,
    exchange: &Exchange<'_>,
    request: &Request,
) -> Result<Response, Response> {
    let response = create_response_with_body(request, Default::default)
        .map_err(|_| text(400, "this route takes a WebSocket from `rowgate connect`"))?;
    let roster = roster.clone();
    let routed_as = header_text(request, AGENT_HEADER).map(String::from);
    exchange.hand_over(Box::new(|stream, early| {
        Box::pin(log_in(roster, routed_as, Socket::new(stream, early)))
    }));
    Ok(Box::new(response))
}

async fn log_in(roster: Rc<Roster>, routed_as: Option<String>, mut socket: Socket) {
    let deadline = Instant::now() + LOGIN_TIME;
    let message = match runtime::until(deadline, read_first_message(&mut socket)).await {
        Some(Ok(Received::Message(message))) => message,
        Some(Err(_)) => return,
        _ => Vec::new(),
    };
    let auth = Envelope::decode(&message).filter(|it| it.message_type == MessageType::Auth);
    let login = Login::read(&auth.map(|it| it.read_payload()).unwrap_or_default());
    // A proxy that routes by the header would send this agent's calls to another hub.
    let is_routed_right = routed_as.is_none_or(|id| id == login.agent_id);
    match roster.admit(&login.agent_id, &login.token) {
        Some(agent) if is_routed_right => {
            agent.learn_login(&login);
            connection::start(roster.current.clone(), agent, login.greeting, socket);
        }
        _ => {
            record_denial(&roster, &login.agent_id);
            let ending = Ending::new(CloseCode::Policy, "unknown id or wrong token");
            socket.close(ending).await;
        }
    }
}

/// A library may ping at any time, also between the fragments of its login.
async fn read_first_message(socket: &mut Socket) -> io::Result<Received> {
    for _ in 0..LOGIN_PINGS {
        match socket.reader.next(LOGIN_BYTES).await? {
            Received::Ping(payload) => {
                frames::write(&mut socket.writer, &frames::encode_pong(&payload)).await?;
            }
            Received::Pong => {}
            other => return Ok(other),
        }
    }
    Ok(Received::Close)
}

fn record_denial(roster: &Roster, id: &str) {
    let gateway = roster.current.get();
    gateway.metrics().count(|figures| figures.denials += 1);
    // Anyone can cause this, so it must not be able to fill a disk.
    let denials = gateway.metrics().denials();
    let level = if denials <= DENIALS_LOGGED || denials.is_power_of_two() {
        log::Level::Warn
    } else {
        log::Level::Debug
    };
    let name = if roster.is_known(id) {
        quote(cut_echo(id))
    } else {
        "an unknown agent".into()
    };
    log::log!(level, "a login as {name} was refused");
}
