//! One open connection: reads, writes, beats, and notices silence.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use async_tungstenite::tungstenite::error::ProtocolError;
use async_tungstenite::tungstenite::protocol::CloseFrame;
use async_tungstenite::tungstenite::protocol::frame::Frame;
use async_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use async_tungstenite::tungstenite::{self, Bytes, Message};
use async_tungstenite::{WebSocketReceiver, WebSocketSender};
use smol::future::{self, FutureExt};
use smol::stream::StreamExt;
use smol::{Timer, channel};

use super::agent::{Agent, Conversation, Received};
use super::dial::{Connection, Relay};
use super::identity;
use crate::compat::coremcp::abbreviation::take_spelled_out;
use crate::config::Secret;
use crate::error::{Error, Kind, Result, Step};
use crate::link::to_relay::{self, Login};
use crate::link::{Envelope, Greeting, MessageType, REPLACED};
use crate::net::Stream;
use crate::net::activity::Activity;
use crate::runtime;
use crate::transport::outbox::{Outbox, Reply};

const HEARTBEAT: Duration = Duration::from_secs(30);
/// A relay without a greeting refuses a token by closing. One that has not done so by now has accepted it.
const ACCEPTED_AFTER: Duration = Duration::from_secs(3);
/// A longer message goes out in fragments, so that the library never holds a second copy of it.
const FRAME_BYTES: usize = 64 << 10;
const CLOSE_TIME: Duration = Duration::from_secs(1);

/// A WebSocket to the relay, from the login to the goodbye.
pub struct Link {
    sender: WebSocketSender<Stream>,
    receiver: WebSocketReceiver<Stream>,
    activity: Activity,
    route: String,
    state: State,
}

/// How a login that was not refused ended.
pub enum Acceptance {
    /// The relay answered with its greeting.
    Acknowledged,
    /// The relay did not close the link within [`ACCEPTED_AFTER`].
    Assumed,
}

/// What the reader, the timers and the goodbye share.
struct State {
    token: Secret,
    is_accepted: Cell<bool>,
    carried_work: Cell<bool>,
    /// Nothing more can be said on a silent link, not even goodbye.
    is_silent: Cell<bool>,
    close_code: Cell<CloseCode>,
}

impl Link {
    pub fn new(connection: Connection) -> Self {
        let (sender, receiver) = connection.socket.split();
        Self {
            sender,
            receiver,
            activity: connection.activity,
            route: connection.route,
            state: State {
                token: connection.token,
                is_accepted: Cell::new(false),
                carried_work: Cell::new(false),
                is_silent: Cell::new(false),
                close_code: Cell::new(CloseCode::Normal),
            },
        }
    }

    /// Gives the reason why the link ended. Its calls end with it.
    pub async fn serve(&mut self, relay: &Relay, agent: &Agent, on_accepted: &dyn Fn()) -> Error {
        let Self {
            sender,
            receiver,
            activity,
            route,
            state,
        } = self;
        let (outbox, replies) = Outbox::new(&agent.gateway());
        outbox.send(write_login(relay, &state.token));
        let conversation = Conversation::new(agent, outbox.clone());
        // Any relay answers a WebSocket ping, so one is sent after half of the silence that ends a link.
        let (ping, pings) = channel::bounded(1);
        let silence = relay.config.silence_timeout;
        let ping_after = silence / 2;
        let accept = || {
            if !state.is_accepted.replace(true) {
                log::info!("the link to {} is up ({route})", relay.name());
                on_accepted();
            }
        };

        let reading = async {
            loop {
                outbox.room().await;
                let message = next_message(receiver, state).await?;
                match conversation.receive(&message) {
                    Received::Work => {
                        state.carried_work.set(true);
                        accept();
                    }
                    Received::Acceptance => accept(),
                    Received::Nothing => {}
                }
                drop(message);
                // A flood must not starve the calls and the writer.
                future::yield_now().await;
            }
        };
        let beating = async {
            let mut beats = Timer::interval(HEARTBEAT);
            Timer::after(ACCEPTED_AFTER).await;
            accept();
            loop {
                beats.next().await;
                outbox.room().await;
                // A ping that would fall due before the next beat goes with this one, so a modem wakes once.
                if activity.last().elapsed() + HEARTBEAT > ping_after {
                    let _ = ping.try_send(());
                }
                conversation.send_heartbeat();
                conversation.report_catalog();
            }
        };
        let watching = async {
            loop {
                let heard = activity.last();
                Timer::at(heard + ping_after).await;
                if activity.last() != heard {
                    continue;
                }
                let _ = ping.try_send(());
                Timer::after(silence - ping_after).await;
                if activity.last() == heard {
                    state.is_silent.set(true);
                    return Err(link_lost(format!(
                        "nothing was heard for {silence:?} (silence_timeout)"
                    )));
                }
            }
        };
        let reloading = async {
            loop {
                agent.current.next_reload().await;
                conversation.report_catalog();
            }
        };
        let Err(error) = reading
            .or(keep_writing(sender, &pings, &replies))
            .or(beating)
            .or(watching)
            .or(reloading)
            .await;
        error
    }

    /// Logs in, and waits for the relay's greeting, or else for as long as a refusal may take.
    pub async fn try_login(&mut self, relay: &Relay) -> Result<Acceptance> {
        let acknowledgement = async {
            send(&mut self.sender, &write_login(relay, &self.state.token)).await?;
            loop {
                let message = next_message(&mut self.receiver, &self.state).await?;
                let envelope = Envelope::decode(&message);
                if envelope.is_some_and(|it| it.message_type == MessageType::Hello) {
                    return Ok(Acceptance::Acknowledged);
                }
            }
        };
        runtime::until(Instant::now() + ACCEPTED_AFTER, acknowledgement)
            .await
            .unwrap_or(Ok(Acceptance::Assumed))
    }

    /// Whether a command, an MCP message or a sync came by this link.
    pub fn carried_work(&self) -> bool {
        self.state.carried_work.get()
    }

    pub async fn close(mut self) {
        if self.state.is_silent.get() {
            return;
        }
        let frame = CloseFrame {
            code: self.state.close_code.get(),
            reason: "".into(),
        };
        let goodbye = async {
            let _ = self.sender.close(Some(frame)).await;
            // Leaving bytes unread would reset the connection, which can overtake the close frame.
            while let Some(Ok(_)) = self.receiver.next().await {
                future::yield_now().await;
            }
        };
        runtime::until(Instant::now() + CLOSE_TIME, goodbye).await;
    }
}

impl State {
    /// Words why a read failed, and chooses the code to close with.
    fn explain_failure(&self, error: tungstenite::Error) -> Error {
        let (code, problem) = match error {
            tungstenite::Error::Capacity(_) => (
                CloseCode::Size,
                "the relay sent a message of more than twice max_request_bytes".into(),
            ),
            tungstenite::Error::Utf8(_) => (
                CloseCode::Invalid,
                "the relay sent a text message that is not UTF-8".into(),
            ),
            tungstenite::Error::Protocol(error)
                if error != ProtocolError::ResetWithoutClosingHandshake =>
            {
                let problem = format!("the relay broke the WebSocket protocol: {error}");
                (CloseCode::Protocol, problem)
            }
            _ if !self.is_accepted.get() => {
                let message = "the link was cut right after the login, so the relay may have refused the token";
                return Error::connect(Step::Login, message);
            }
            error => return explain_break(error),
        };
        self.close_code.set(code);
        link_lost(problem)
    }

    /// Words why the relay closed the link.
    fn explain_close(&self, frame: Option<CloseFrame>) -> Error {
        let detail = match &frame {
            Some(frame) => {
                let reason = frame.reason.replace(self.token.reveal(), "***REDACTED***");
                format!("code {} {reason}", frame.code)
            }
            None => "no reason given".into(),
        };
        let detail = detail.trim_end();
        let is_refusal = match frame.map(|frame| frame.code) {
            Some(code) if code == REPLACED.into() => {
                // Without a growing wait, two boxes with one id would take it from each other every second.
                self.carried_work.set(false);
                return link_lost(format!(
                    "the relay replaced the link ({detail}); each box needs an id of its own"
                ));
            }
            Some(CloseCode::Policy) => true,
            Some(CloseCode::Away | CloseCode::Restart | CloseCode::Again | CloseCode::Error) => {
                false
            }
            _ => !self.is_accepted.get(),
        };
        if is_refusal {
            let message = format!("the relay refused the token ({detail})");
            return Error::connect(Step::Login, message);
        }
        link_lost(format!("the relay closed the link ({detail})"))
    }
}

fn write_login(relay: &Relay, token: &Secret) -> String {
    to_relay::write_login(&Login {
        token: token.reveal().into(),
        agent_id: relay.agent_id().into(),
        version: env!("CARGO_PKG_VERSION").into(),
        hostname: identity::hostname(),
        greeting: Greeting::of_this_box(),
    })
}

async fn next_message(receiver: &mut WebSocketReceiver<Stream>, state: &State) -> Result<Bytes> {
    loop {
        match receiver.next().await {
            Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                return Ok(message.into_data());
            }
            Some(Ok(Message::Close(frame))) => return Err(state.explain_close(frame)),
            Some(Ok(_)) => future::yield_now().await,
            Some(Err(error)) => return Err(state.explain_failure(error)),
            None => return Err(link_lost("the link ended".into())),
        }
    }
}

/// Sends each reply in turn. A ping goes before any reply that waits.
async fn keep_writing(
    sender: &mut WebSocketSender<Stream>,
    pings: &channel::Receiver<()>,
    replies: &channel::Receiver<Reply>,
) -> Result<Infallible> {
    loop {
        let ping_is_due = async {
            let _ = pings.recv().await;
            None
        };
        let next_reply = async { replies.recv().await.ok() };
        match ping_is_due.or(next_reply).await {
            Some(reply) => send(sender, &reply.text).await?,
            None => {
                let ping = Message::Ping(Bytes::new());
                sender.send(ping).await.map_err(explain_break)?;
            }
        }
    }
}

async fn send(sender: &mut WebSocketSender<Stream>, mut text: &str) -> Result<()> {
    let mut kind = Data::Text;
    while !text.is_empty() {
        let fragment = take_spelled_out(&mut text, FRAME_BYTES);
        let is_final = text.is_empty();
        let frame = Message::Frame(Frame::message(fragment, OpCode::Data(kind), is_final));
        sender.send(frame).await.map_err(explain_break)?;
        kind = Data::Continue;
    }
    Ok(())
}

fn explain_break(error: tungstenite::Error) -> Error {
    match error {
        // The TLS library's own words for this are a page of its manual.
        tungstenite::Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => {
            link_lost("the link was cut".into())
        }
        error => link_lost(format!("the link broke: {error}")),
    }
}

fn link_lost(message: String) -> Error {
    Error::new(Kind::Disconnected, message)
}
