//! The calls that are open on one agent's connection, and the frames that wait to go out on it.
//!
//! A reply is looked up among the calls of the link that it came by, so no agent can answer for another.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use async_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use serde_json::value::RawValue;
use smol::channel::{self, Receiver, Sender};

use super::frames;
use crate::error::{Error, Kind, Result};
use crate::gateway::{ByteBudget, Reservation};
use crate::link::{Capability, Catalog, Greeting, Summary};
use crate::net::activity::Activity;

/// The calls that may wait for one agent.
const MOST_CALLS: usize = 256;
/// One client's share of the calls. With it, a client can neither take an agent from the others, nor fill its own
/// queue on a slow one.
const MOST_CALLS_EACH: usize = 64;
/// The bytes of the messages that the agent has not taken.
const OUTBOX_BYTES: usize = 2 << 20;
/// One client's share of those bytes.
const OUTBOX_SHARE_BYTES: usize = 1 << 20;
const MESSAGE_OVERHEAD: usize = 128;

/// One connection of an agent, from its login to its end.
pub struct Link {
    greeting: Greeting,
    /// It is closed when the link is to end.
    outbox: Sender<Outgoing>,
    unsent: Rc<ByteBudget>,
    shares: RefCell<Vec<Share>>,
    calls: RefCell<BTreeMap<u64, OpenCall>>,
    last_id: Cell<u64>,
    activity: Activity,
    has_catalog: Cell<bool>,
    /// The longest message that the agent takes, if its catalog says.
    max_request_bytes: Cell<Option<usize>>,
    ending: Cell<Option<Ending>>,
}

/// A frame that counts as unsent until it is dropped.
pub struct Outgoing {
    pub frame: Vec<u8>,
    _held: Reservation,
}

/// Why a link ends, as its close frame and the log say it.
#[derive(Clone, Copy)]
pub struct Ending {
    pub code: CloseCode,
    pub reason: &'static str,
}

/// What an agent sent in answer to a call.
pub struct Response {
    pub payload: Box<RawValue>,
    /// `None` from an agent that lacks [`Capability::Summary`].
    pub summary: Option<Summary>,
}

/// Why a call was not sent.
pub enum Unsent {
    Busy,
    TooLong { max_request_bytes: usize },
}

/// A call that was sent. Dropping it before its response has come sends its cancellation.
pub struct Pending {
    link: Rc<Link>,
    id: u64,
    response: Receiver<Result<Response>>,
    share: Rc<ByteBudget>,
    pub cancellation: Option<String>,
}

/// A call that has no response yet.
struct OpenCall {
    /// `None` for a call of the hub's own.
    client: Option<String>,
    response: Sender<Result<Response>>,
}

/// One client's part of the unsent bytes.
struct Share {
    /// `None` for the hub itself.
    client: Option<String>,
    budget: Rc<ByteBudget>,
}

impl Link {
    /// Gives the link, and the frames to write on its socket.
    pub fn new(greeting: Greeting, activity: Activity) -> (Rc<Self>, Receiver<Outgoing>) {
        // `unsent` bounds the channel.
        let (outbox, outgoing) = channel::unbounded();
        let link = Rc::new(Self {
            greeting,
            outbox,
            unsent: ByteBudget::new(OUTBOX_BYTES),
            shares: RefCell::default(),
            calls: RefCell::default(),
            last_id: Cell::new(0),
            activity,
            has_catalog: Cell::new(false),
            max_request_bytes: Cell::new(None),
            ending: Cell::new(None),
        });
        (link, outgoing)
    }

    /// Whether the link takes calls.
    pub fn is_ready(&self) -> bool {
        self.has_catalog.get() && self.ending.get().is_none()
    }

    /// Whether the agent named this capability in its login.
    pub fn has(&self, capability: Capability) -> bool {
        self.greeting.has(capability)
    }

    pub fn last_heard(&self) -> Instant {
        self.activity.last()
    }

    /// The first catalog makes the link ready.
    pub fn learn_catalog(&self, catalog: &Catalog) {
        self.max_request_bytes.set(catalog.max_request_bytes);
        self.has_catalog.set(true);
    }

    /// Fails the open calls now. Gives the ending that counts, which is the first.
    pub fn end(&self, ending: Ending) -> Ending {
        let first = self.ending.get().unwrap_or(ending);
        self.ending.set(Some(first));
        self.outbox.close();
        self.calls.take();
        first
    }

    pub async fn wait_for_end(&self) {
        self.outbox.closed().await;
    }

    /// Sends a message of the hub's own that is due no answer.
    pub fn announce(&self, message: &str) {
        self.send(frames::encode_text(message), &self.unsent);
    }

    /// An agent that pings and never reads gets no further pongs.
    pub fn answer_ping(&self, payload: &[u8]) {
        if !self.unsent.is_full() {
            self.send(frames::encode_pong(payload), &self.unsent);
        }
    }

    /// Sends the message that `write` makes for a new id.
    pub fn start_call(
        self: &Rc<Self>,
        client: Option<&str>,
        write: impl FnOnce(u64) -> String,
    ) -> Result<Pending, Unsent> {
        let share = self.find_or_add_share(client);
        if share.reserve(0).check_room().is_err() || !self.has_room_for_call(client) {
            return Err(Unsent::Busy);
        }
        let id = self.last_id.get() + 1;
        let message = write(id);
        if let Some(max_request_bytes) = self.max_request_bytes.get()
            && message.len() > max_request_bytes
        {
            return Err(Unsent::TooLong { max_request_bytes });
        }
        self.last_id.set(id);
        let (sender, response) = channel::bounded(1);
        let call = OpenCall {
            client: client.map(String::from),
            response: sender,
        };
        self.calls.borrow_mut().insert(id, call);
        self.send(frames::encode_text(&message), &share);
        Ok(Pending {
            link: self.clone(),
            id,
            response,
            share,
            cancellation: None,
        })
    }

    /// Ends a call with what `outcome` gives. Says whether that call was open.
    pub fn finish_call(&self, id: u64, outcome: impl FnOnce() -> Result<Response>) -> bool {
        let call = self.calls.borrow_mut().remove(&id);
        call.is_some_and(|call| call.response.try_send(outcome()).is_ok())
    }

    fn has_room_for_call(&self, client: Option<&str>) -> bool {
        let calls = self.calls.borrow();
        let is_own = |call: &&OpenCall| call.client.as_deref() == client;
        calls.len() < MOST_CALLS && calls.values().filter(is_own).count() < MOST_CALLS_EACH
    }

    fn find_or_add_share(&self, client: Option<&str>) -> Rc<ByteBudget> {
        let mut shares = self.shares.borrow_mut();
        shares.retain(|share| Rc::strong_count(&share.budget) > 1);
        if let Some(share) = shares.iter().find(|it| it.client.as_deref() == client) {
            return share.budget.clone();
        }
        let budget = self.unsent.share(OUTBOX_SHARE_BYTES);
        shares.push(Share {
            client: client.map(String::from),
            budget: budget.clone(),
        });
        budget
    }

    fn send(&self, frame: Vec<u8>, counted_in: &Rc<ByteBudget>) {
        let _held = counted_in.reserve(frame.len() + MESSAGE_OVERHEAD);
        let _ = self.outbox.try_send(Outgoing { frame, _held });
    }
}

impl Ending {
    pub const fn new(code: CloseCode, reason: &'static str) -> Self {
        Self { code, reason }
    }
}

impl Pending {
    pub fn id(&self) -> u64 {
        self.id
    }

    pub async fn wait_for_response(&self) -> Result<Response> {
        self.response.recv().await.unwrap_or_else(|_| {
            let reason = self.link.ending.get().map_or("", |ending| ending.reason);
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
        if was_open && let Some(message) = &self.cancellation {
            self.link.send(frames::encode_text(message), &self.share);
        }
    }
}
