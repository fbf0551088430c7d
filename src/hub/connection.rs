//! The task that serves one agent's socket after its login: it reads, writes, and notices silence.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use smol::Timer;
use smol::channel::Receiver;
use smol::future::FutureExt;
use smol::io::{AsyncReadExt, AsyncWriteExt, Cursor, WriteHalf};

use super::agent::Agent;
use super::frames::{self, Reader, Received};
use super::health;
use super::link::{Ending, Link, Outgoing, Response};
use crate::error::Error;
use crate::gateway::CurrentGateway;
use crate::link::{
    Capability, Catalog, Envelope, Greeting, MessageType, REPLACED, to_agent, too_long,
};
use crate::net::Stream;
use crate::net::activity::{Activity, Watched};
use crate::runtime;

/// The time of two heartbeats and a half.
const SILENCE: Duration = Duration::from_secs(75);
const CLOSE_TIME: Duration = Duration::from_secs(1);
const CUT: Ending = Ending::new(CloseCode::Away, "the connection was cut");

/// An agent's WebSocket.
pub struct Socket {
    pub reader: Reader,
    pub writer: WriteHalf<Watched<Stream>>,
    activity: Activity,
}

/// What one socket's task works on.
struct Connection {
    current: Rc<CurrentGateway>,
    agent: Rc<Agent>,
    link: Rc<Link>,
}

/// Makes `socket` the agent's link, in place of any that it has.
pub fn start(current: Rc<CurrentGateway>, agent: Rc<Agent>, greeting: Greeting, socket: Socket) {
    let (link, outgoing) = Link::new(greeting, socket.activity.clone());
    if let Some(old) = agent.attach(link.clone()) {
        let reason = "another connection logged in with this id";
        old.end(Ending::new(REPLACED.into(), reason));
        log::warn!(
            "agent {} replaced a link that was open; if this repeats, two boxes share its id",
            agent.id
        );
    }
    // A box says that its link is up when it is greeted, so its catalog must be on the way by then.
    link.announce(&to_agent::write_watch_catalog());
    link.announce(&to_agent::write_hello());
    log::info!("agent {} logged in", agent.id);
    let connection = Connection {
        current,
        agent,
        link,
    };
    runtime::spawn(connection.serve(socket, outgoing)).detach();
}

impl Socket {
    /// `early` is what the HTTP server had already read past the upgrade.
    pub fn new(stream: Stream, early: Vec<u8>) -> Self {
        let (stream, activity) = Watched::new(stream);
        let (reading, writer) = smol::io::split(stream);
        Self {
            reader: Reader::new(Cursor::new(early).chain(reading)),
            writer,
            activity,
        }
    }

    pub async fn close(mut self, ending: Ending) {
        let frame = frames::encode_close(ending.code, ending.reason);
        let goodbye = async {
            self.writer.write_all(&frame).await?;
            self.writer.close().await?;
            // Leaving bytes unread would reset the connection, which can overtake the frame.
            self.reader.drain().await
        };
        runtime::until(Instant::now() + CLOSE_TIME, Box::pin(goodbye)).await;
    }
}

impl Connection {
    async fn serve(self, mut socket: Socket, outgoing: Receiver<Outgoing>) {
        let is_mid_frame = Cell::new(false);
        let writing = async {
            while let Ok(next) = outgoing.recv().await {
                is_mid_frame.set(true);
                let written = frames::write(&mut socket.writer, &next.frame).await;
                if written.is_err() {
                    break;
                }
                is_mid_frame.set(false);
            }
            CUT
        };
        // Whoever ended the link gave a reason, which takes the place of this one.
        let ended_elsewhere = async {
            self.link.wait_for_end().await;
            CUT
        };
        let cause = ended_elsewhere
            .or(self.keep_reading(&mut socket.reader))
            .or(writing)
            .or(self.wait_for_silence())
            .await;
        let ending = self.link.end(cause);
        log::info!("agent {} is gone: {}", self.agent.id, ending.reason);
        self.agent.detach(&self.link);
        drop(outgoing);
        if !is_mid_frame.get() {
            socket.close(ending).await;
        }
    }

    async fn keep_reading(&self, reader: &mut Reader) -> Ending {
        loop {
            let max_bytes = self.current.get().config().hub.max_answer_bytes;
            let unasked_bytes = match reader.next(max_bytes).await {
                Ok(Received::Message(message)) if self.receive(&message) => continue,
                Ok(Received::Message(message)) => message.len(),
                Ok(Received::TooLong(start)) => {
                    self.refuse_long_answer(&start, max_bytes);
                    0
                }
                Ok(Received::Ping(payload)) => {
                    self.link.answer_ping(&payload);
                    0
                }
                Ok(Received::Pong) => 0,
                Ok(Received::Close) => return Ending::new(CloseCode::Normal, "it closed the link"),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    return Ending::new(CloseCode::Protocol, "it broke the protocol");
                }
                Err(_) => return CUT,
            };
            // What nobody asked for is read at 1,000 messages or 4 MB a second, so a flood slows only its sender.
            Timer::after(Duration::from_micros(1000 + unasked_bytes as u64 / 4)).await;
        }
    }

    /// Says whether the message answered a call.
    fn receive(&self, message: &[u8]) -> bool {
        let Some(envelope) = Envelope::decode(message) else {
            return false;
        };
        if envelope.message_type == MessageType::Catalog {
            self.learn_catalog(&envelope);
            return false;
        }
        let id = envelope.read_answered_id().and_then(|id| id.parse().ok());
        let (Some(id), Some(payload)) = (id, envelope.payload) else {
            return false;
        };
        self.link.finish_call(id, || {
            let has_summary = self.link.has(Capability::Summary);
            Ok(Response {
                payload: payload.to_owned(),
                summary: has_summary.then(|| envelope.read_summary()),
            })
        })
    }

    fn learn_catalog(&self, envelope: &Envelope<'_>) {
        if let Some(catalog) = Catalog::read(&envelope.read_payload()) {
            self.link.learn_catalog(&catalog);
            self.agent.learn_catalog(catalog);
            health::refresh(&self.agent);
        }
    }

    /// If the start of the answer does not name its call, that call is left to time out.
    fn refuse_long_answer(&self, start: &[u8], max_bytes: usize) {
        if let Some(id) = too_long::find_reply_id(start) {
            let problem = format!(
                "the answer is longer than the hub's max_answer_bytes ({max_bytes}). Ask for less"
            );
            self.link.finish_call(id, || Err(Error::engine(problem)));
        }
    }

    async fn wait_for_silence(&self) -> Ending {
        while self.link.last_heard().elapsed() < SILENCE {
            Timer::at(self.link.last_heard() + SILENCE).await;
        }
        Ending::new(CloseCode::Away, "it fell silent")
    }
}
