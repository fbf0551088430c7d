//! One agent's connection. A reply is looked up among the calls of the link that it came by, so no agent can answer
//! for another.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use serde_json::value::RawValue;
use smol::Timer;
use smol::channel::{self, Receiver, Sender};
use smol::future::FutureExt;
use smol::io::{AsyncWriteExt, WriteHalf};

use super::agent::Agent;
use super::frames::{self, Reader, Received};
use super::remote;
use crate::error::{Error, Kind, Result};
use crate::gateway::{ByteBudget, CurrentGateway, Reservation};
use crate::net::Stream;
use crate::net::activity::{Activity, Watched};
use crate::runtime;
use crate::transport::relay::envelope::{self, Envelope};

/// Calls that wait for one agent.
const MOST_CALLS: usize = 256;
/// Those of one client. It can then neither take an agent from the others, nor fill its own queue on a slow one.
const MOST_CALLS_EACH: usize = 64;
/// Messages that the agent has not taken.
const OUTBOX_BYTES: usize = 2 << 20;
/// One client's share of them.
const OUTBOX_SHARE_BYTES: usize = 1 << 20;
const MESSAGE_OVERHEAD: usize = 128;
/// Two heartbeats and a half.
const SILENCE: Duration = Duration::from_secs(75);
const CLOSE_TIME: Duration = Duration::from_secs(1);

pub struct Socket {
    pub reader: Reader,
    pub writer: WriteHalf<Watched<Stream>>,
    pub activity: Activity,
}

pub struct Link {
    /// Closed when the link is to end.
    outbox: Sender<(Vec<u8>, Reservation)>,
    unsent: Rc<ByteBudget>,
    /// The shares of `unsent`, by client. `None` is the hub itself.
    shares: RefCell<Vec<(Option<String>, Rc<ByteBudget>)>>,
    calls: RefCell<BTreeMap<u64, Call>>,
    /// The agent's `max_request_bytes`. A message well past it would end the link, and everyone's calls.
    max_request_bytes: Cell<Option<usize>>,
    /// Whether its `query_database` takes `offset`. One that does not would give the first page again.
    takes_offset: Cell<bool>,
    last_id: Cell<u64>,
    activity: Activity,
    has_catalog: Cell<bool>,
    ending: Cell<Option<(CloseCode, &'static str)>>,
}

struct Call {
    /// `None` for the hub's own.
    client: Option<String>,
    answer: Sender<Result<Box<RawValue>>>,
}

/// Why a call was not sent.
pub enum Unsent {
    Busy,
    /// With the limit.
    TooLong(usize),
}

/// A call that was sent. Dropping it sends `on_abandon`, unless the answer has come.
pub struct Pending {
    link: Rc<Link>,
    id: u64,
    answer: Receiver<Result<Box<RawValue>>>,
    share: Rc<ByteBudget>,
    pub on_abandon: Option<String>,
}

/// Replaces any link that the agent has.
pub fn start(current: Rc<CurrentGateway>, agent: Rc<Agent>, mut socket: Socket) {
    // Bounded by `unsent`.
    let (outbox, messages) = channel::unbounded();
    let link = Rc::new(Link {
        outbox,
        unsent: ByteBudget::new(OUTBOX_BYTES),
        shares: RefCell::default(),
        calls: RefCell::default(),
        takes_offset: Cell::new(false),
        max_request_bytes: Cell::new(None),
        last_id: Cell::new(0),
        activity: socket.activity.clone(),
        has_catalog: Cell::new(false),
        ending: Cell::new(None),
    });
    if let Some(old) = agent.link.replace(Some(link.clone())) {
        old.end(
            envelope::REPLACED.into(),
            "another connection logged in with this id",
        );
        log::warn!(
            "agent {} replaced a link that was open; if this repeats, two boxes share its id",
            agent.id
        );
    }
    link.send(
        frames::text(&(envelope::open("watch_catalog") + "{}}")),
        &link.unsent,
    );
    log::info!("agent {} logged in", agent.id);
    runtime::spawn(async move {
        let is_mid_frame = Cell::new(false);
        let writing = async {
            while let Ok((frame, _held)) = messages.recv().await {
                is_mid_frame.set(true);
                frames::write(&mut socket.writer, &frame).await.ok()?;
                is_mid_frame.set(false);
            }
            None
        };
        let ended = async {
            link.outbox.closed().await;
            None
        };
        let cause = ended
            .or(link.read(&current, &agent, &mut socket.reader))
            .or(writing)
            .or(link.silence())
            .await;
        let (code, reason) = cause.unwrap_or((CloseCode::Away, "the connection was cut"));
        link.end(code, reason);
        let (code, reason) = link.ending.get().unwrap_or((code, reason));
        log::info!("agent {} is gone: {reason}", agent.id);
        agent.facts.borrow_mut().left = Some(link.heard());
        agent
            .link
            .borrow_mut()
            .take_if(|current| Rc::ptr_eq(current, &link));
        drop(messages);
        if !is_mid_frame.get() {
            socket.close(&frames::close(code, reason)).await;
        }
    })
    .detach();
}

impl Socket {
    pub async fn close(mut self, frame: &[u8]) {
        let goodbye = async {
            self.writer.write_all(frame).await?;
            self.writer.close().await?;
            // Leaving bytes unread would reset the connection, which can overtake the frame.
            self.reader.drain().await
        };
        runtime::until(Instant::now() + CLOSE_TIME, Box::pin(goodbye)).await;
    }
}

impl Link {
    pub fn is_ready(&self) -> bool {
        self.has_catalog.get() && self.ending.get().is_none()
    }

    pub fn takes_offset(&self) -> bool {
        self.takes_offset.get()
    }

    pub fn heard(&self) -> Instant {
        self.activity.last()
    }

    /// Its calls fail now. The first reason is the one that counts.
    pub fn end(&self, code: CloseCode, reason: &'static str) {
        self.ending.set(self.ending.get().or(Some((code, reason))));
        self.outbox.close();
        self.calls.take();
    }

    /// Sends what `message` makes of a new id.
    pub fn call(
        self: &Rc<Self>,
        client: Option<&str>,
        message: impl FnOnce(u64) -> String,
    ) -> Result<Pending, Unsent> {
        let mut calls = self.calls.borrow_mut();
        let own = calls
            .values()
            .filter(|call| call.client.as_deref() == client)
            .count();
        let share = self.share_of(client);
        if share.reserve(0).check_room().is_err()
            || calls.len() >= MOST_CALLS
            || own >= MOST_CALLS_EACH
        {
            return Err(Unsent::Busy);
        }
        let id = self.last_id.get() + 1;
        let message = message(id);
        if let Some(limit) = self
            .max_request_bytes
            .get()
            .filter(|&limit| message.len() > limit)
        {
            return Err(Unsent::TooLong(limit));
        }
        self.last_id.set(id);
        let (sender, answer) = channel::bounded(1);
        calls.insert(
            id,
            Call {
                client: client.map(String::from),
                answer: sender,
            },
        );
        self.send(frames::text(&message), &share);
        Ok(Pending {
            link: self.clone(),
            id,
            answer,
            share,
            on_abandon: None,
        })
    }

    fn share_of(&self, client: Option<&str>) -> Rc<ByteBudget> {
        let mut shares = self.shares.borrow_mut();
        shares.retain(|(_, share)| Rc::strong_count(share) > 1);
        if let Some((_, share)) = shares.iter().find(|(name, _)| name.as_deref() == client) {
            return share.clone();
        }
        let share = self.unsent.share(OUTBOX_SHARE_BYTES);
        shares.push((client.map(String::from), share.clone()));
        share
    }

    fn send(&self, frame: Vec<u8>, counted_in: &Rc<ByteBudget>) {
        let held = counted_in.reserve(frame.len() + MESSAGE_OVERHEAD);
        let _ = self.outbox.try_send((frame, held));
    }

    async fn read(
        &self,
        current: &CurrentGateway,
        agent: &Rc<Agent>,
        reader: &mut Reader,
    ) -> Option<(CloseCode, &'static str)> {
        loop {
            let max_bytes = current.get().config().hub.max_answer_bytes;
            let unasked_bytes = match reader.next(max_bytes).await {
                Ok(Received::Message(message)) if self.receive(agent, &message) => continue,
                Ok(Received::Message(message)) => message.len(),
                Ok(Received::TooLong(start)) => {
                    self.refuse_answer(&String::from_utf8_lossy(&start), max_bytes);
                    0
                }
                Ok(Received::Ping(payload)) => {
                    if !self.unsent.is_full() {
                        self.send(frames::pong(&payload), &self.unsent);
                    }
                    0
                }
                Ok(Received::Pong) => 0,
                Ok(Received::Close) => return Some((CloseCode::Normal, "it closed the link")),
                Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                    return Some((CloseCode::Protocol, "it broke the protocol"));
                }
                Err(_) => return None,
            };
            // What nobody asked for is read at 1,000 messages or 4 MB a second, so a flood slows only its sender.
            Timer::after(Duration::from_micros(1000 + unasked_bytes as u64 / 4)).await;
        }
    }

    /// Says whether it answered a call.
    fn receive(&self, agent: &Rc<Agent>, message: &[u8]) -> bool {
        let Some(Envelope {
            kind,
            payload: Some(payload),
            reply_to,
            ..
        }) = Envelope::decode(message)
        else {
            return false;
        };
        let member = |key| envelope::fields(payload)?.get(key);
        let id = match &*kind {
            "mcp" => reply_to,
            "response" | "error" => {
                envelope::fields(payload).and_then(|fields| fields.string("command_id"))
            }
            "catalog" if member("sources").is_some_and(|sources| agent.learn_catalog(sources)) => {
                self.max_request_bytes
                    .set(member("max_request_bytes").and_then(|it| it.get().parse().ok()));
                self.takes_offset
                    .set(member("query_offset").is_some_and(|it| it.get() == "true"));
                self.has_catalog.set(true);
                remote::refresh_health(agent);
                None
            }
            _ => None,
        };
        id.is_some_and(|id| self.resolve(&id, || Ok(payload.to_owned())))
    }

    /// The id stands near the start of a reply. Without it, the call is left to time out.
    fn refuse_answer(&self, start: &str, max_bytes: usize) {
        let id = start
            .split_once(r#""jsonrpc":"2.0","id":"#)
            .and_then(|(_, rest)| rest.split(',').next());
        let problem = format!(
            "the answer is longer than the hub's max_answer_bytes ({max_bytes}). Ask for less"
        );
        self.resolve(id.unwrap_or_default(), || Err(Error::engine(problem)));
    }

    fn resolve(&self, id: &str, answer: impl FnOnce() -> Result<Box<RawValue>>) -> bool {
        let call = id
            .parse()
            .ok()
            .and_then(|id| self.calls.borrow_mut().remove(&id));
        call.is_some_and(|call| call.answer.try_send(answer()).is_ok())
    }

    async fn silence(&self) -> Option<(CloseCode, &'static str)> {
        while self.heard().elapsed() < SILENCE {
            Timer::at(self.heard() + SILENCE).await;
        }
        Some((CloseCode::Away, "it fell silent"))
    }
}

impl Pending {
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The payload of the reply.
    pub async fn answer(&self) -> Result<Box<RawValue>> {
        self.answer.recv().await.unwrap_or_else(|_| {
            let reason = self.link.ending.get().map_or("", |(_, reason)| reason);
            Err(Error::new(
                Kind::Disconnected,
                format!("the link to the agent ended during the call: {reason}"),
            ))
        })
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        let was_open = self.link.calls.borrow_mut().remove(&self.id).is_some();
        if let Some(message) = self.on_abandon.as_ref().filter(|_| was_open) {
            self.link.send(frames::text(message), &self.share);
        }
    }
}
