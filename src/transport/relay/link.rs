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

use super::agent::{Agent, Conversation};
use super::dial::{Connection, Relay};
use super::envelope;
use crate::compat::coremcp::schema::take_spelled_out;
use crate::config::Secret;
use crate::error::{Error, Kind, Result, Step};
use crate::net::Stream;
use crate::net::activity::Activity;
use crate::runtime;
use crate::transport::outbox::Outbox;

const HEARTBEAT: Duration = Duration::from_secs(30);
/// A relay refuses a token by closing. One that has not done so by now has accepted it.
const ACCEPTED_AFTER: Duration = Duration::from_secs(3);
/// A longer message goes out in fragments, so that the library never holds a second copy of it.
const FRAME_BYTES: usize = 64 << 10;
const CLOSE_TIME: Duration = Duration::from_secs(1);

pub struct Link {
    sender: WebSocketSender<Stream>,
    receiver: WebSocketReceiver<Stream>,
    activity: Activity,
    token: Secret,
    route: String,
    state: State,
}

#[derive(Default)]
struct State {
    is_accepted: Cell<bool>,
    carried_command: Cell<bool>,
    /// Nothing more can be said on a silent link, not even goodbye.
    is_silent: Cell<bool>,
    close_code: Cell<Option<CloseCode>>,
}

impl Link {
    pub fn new(
        Connection {
            socket,
            activity,
            token,
            route,
        }: Connection,
    ) -> Self {
        let (sender, receiver) = socket.split();
        Self {
            sender,
            receiver,
            activity,
            token,
            route,
            state: State::default(),
        }
    }

    /// Gives the reason why the link ended. Its calls end with it.
    pub async fn serve(&mut self, relay: &Relay, agent: &Agent, on_link: &dyn Fn(bool)) -> Error {
        let Self {
            sender,
            receiver,
            activity,
            token,
            route,
            state,
        } = self;
        let (outbox, replies) = Outbox::new(&agent.gateway());
        outbox.send(envelope::auth(token, relay.agent_id()));
        let (ping, pings) = channel::bounded(1);
        let silence = relay.config.silence_timeout;
        // Any relay answers a WebSocket ping.
        let probe_after = silence / 2;
        let accept = || {
            if !state.is_accepted.replace(true) {
                log::info!("the link to {} is up ({route})", relay.name());
                on_link(true);
            }
        };

        let conversation = Conversation::new(agent, outbox.clone());
        let reloading = async {
            loop {
                agent.current.next_reload().await;
                conversation.report_catalog();
            }
        };
        let reading = async {
            loop {
                outbox.room().await;
                let message = next_message(receiver, state, token).await?;
                let understood = conversation.receive(message);
                state
                    .carried_command
                    .set(state.carried_command.get() || understood.is_command());
                if understood.shows_acceptance() {
                    accept();
                }
                // A flood must not starve the calls and the writer.
                future::yield_now().await;
            }
        };
        let writing = async {
            loop {
                let pinged = async { pings.recv().await.ok().and(None) };
                match pinged.or(async { replies.recv().await.ok() }).await {
                    Some(mut reply) => send(sender, std::mem::take(&mut reply.text)).await?,
                    None => sender
                        .send(Message::Ping(Bytes::new()))
                        .await
                        .map_err(broken)?,
                }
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
                if activity.last().elapsed() + HEARTBEAT > probe_after {
                    let _ = ping.try_send(());
                }
                outbox.send(envelope::heartbeat(
                    crate::gateway::Caller::new(agent.gateway(), None)
                        .sources()
                        .count(),
                ));
                conversation.report_catalog();
            }
        };
        let watching = async {
            loop {
                let heard = activity.last();
                Timer::at(heard + probe_after).await;
                if activity.last() != heard {
                    continue;
                }
                let _ = ping.try_send(());
                Timer::after(silence - probe_after).await;
                if activity.last() == heard {
                    state.is_silent.set(true);
                    return Err(lost(format!(
                        "nothing was heard for {silence:?} (silence_timeout)"
                    )));
                }
            }
        };
        let ended: Result<Infallible> = reading
            .or(writing)
            .or(beating)
            .or(watching)
            .or(reloading)
            .await;
        let Err(error) = ended;
        error
    }

    /// Logs in, and waits for as long as a refusal may take.
    pub async fn probe(&mut self, relay: &Relay) -> Result<()> {
        let refusal = async {
            send(
                &mut self.sender,
                envelope::auth(&self.token, relay.agent_id()),
            )
            .await?;
            loop {
                next_message(&mut self.receiver, &self.state, &self.token).await?;
            }
        };
        runtime::until(Instant::now() + ACCEPTED_AFTER, refusal)
            .await
            .unwrap_or(Ok(()))
    }

    pub fn carried_command(&self) -> bool {
        self.state.carried_command.get()
    }

    pub async fn close(mut self) {
        if self.state.is_silent.get() {
            return;
        }
        let code = self.state.close_code.get().unwrap_or(CloseCode::Normal);
        let goodbye = async {
            let _ = self
                .sender
                .close(Some(CloseFrame {
                    code,
                    reason: "".into(),
                }))
                .await;
            // Leaving bytes unread would reset the connection, which can overtake the close frame.
            while let Some(Ok(_)) = self.receiver.next().await {
                future::yield_now().await;
            }
        };
        runtime::until(Instant::now() + CLOSE_TIME, goodbye).await;
    }
}

async fn next_message(
    receiver: &mut WebSocketReceiver<Stream>,
    state: &State,
    token: &Secret,
) -> Result<Bytes> {
    loop {
        match receiver.next().await {
            Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                return Ok(message.into_data());
            }
            Some(Ok(Message::Close(frame))) => return Err(closed(frame, state, token)),
            Some(Ok(_)) => future::yield_now().await,
            Some(Err(tungstenite::Error::Capacity(_))) => {
                state.close_code.set(Some(CloseCode::Size));
                return Err(lost(
                    "the relay sent a message of more than twice max_request_bytes".into(),
                ));
            }
            Some(Err(tungstenite::Error::Utf8(_))) => {
                state.close_code.set(Some(CloseCode::Invalid));
                return Err(lost(
                    "the relay sent a text message that is not UTF-8".into(),
                ));
            }
            Some(Err(tungstenite::Error::Protocol(error)))
                if error != ProtocolError::ResetWithoutClosingHandshake =>
            {
                state.close_code.set(Some(CloseCode::Protocol));
                return Err(lost(format!(
                    "the relay broke the WebSocket protocol: {error}"
                )));
            }
            Some(Err(_)) if !state.is_accepted.get() => {
                let message = "the link was cut right after the login, so the relay may have refused the token";
                return Err(Error::connect(Step::Login, message));
            }
            Some(Err(error)) => return Err(broken(error)),
            None => return Err(lost("the link ended".into())),
        }
    }
}

async fn send(sender: &mut WebSocketSender<Stream>, text: String) -> Result<()> {
    let mut rest = text.as_str();
    let mut kind = Data::Text;
    while !rest.is_empty() {
        let part = take_spelled_out(&mut rest, FRAME_BYTES);
        sender
            .send(Message::Frame(Frame::message(
                part,
                OpCode::Data(kind),
                rest.is_empty(),
            )))
            .await
            .map_err(broken)?;
        kind = Data::Continue;
    }
    Ok(())
}

fn closed(frame: Option<CloseFrame>, state: &State, token: &Secret) -> Error {
    let code = frame.as_ref().map(|frame| frame.code);
    let detail = frame.map_or("no reason given".into(), |frame| {
        format!(
            "code {} {}",
            frame.code,
            frame.reason.replace(token.reveal(), "***REDACTED***")
        )
        .trim_end()
        .to_owned()
    });
    if code == Some(envelope::REPLACED.into()) {
        // Without a growing wait, two boxes with one id would take it from each other every second.
        state.carried_command.set(false);
        return lost(format!(
            "the relay replaced the link ({detail}); each box needs an id of its own"
        ));
    }
    let is_leaving = matches!(
        code,
        Some(CloseCode::Away | CloseCode::Restart | CloseCode::Again | CloseCode::Error)
    );
    if code == Some(CloseCode::Policy) || !(state.is_accepted.get() || is_leaving) {
        return Error::connect(
            Step::Login,
            format!("the relay refused the token ({detail})"),
        );
    }
    lost(format!("the relay closed the link ({detail})"))
}

fn broken(error: tungstenite::Error) -> Error {
    match error {
        // The TLS library's own words for this are a page of its manual.
        tungstenite::Error::Io(error) if error.kind() == ErrorKind::UnexpectedEof => {
            lost("the link was cut".into())
        }
        error => lost(format!("the link broke: {error}")),
    }
}

fn lost(message: String) -> Error {
    Error::new(Kind::Disconnected, message)
}
