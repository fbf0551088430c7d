//! What the agent does with each message from the relay. No I/O.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use serde_json::value::RawValue;

use crate::compat::coremcp::commands::Responder;
use crate::compat::coremcp::sync::{self, SemanticContexts};
use crate::config::ResultFormat;
use crate::gateway::{Backlog, Caller, CurrentGateway, Gateway, Reservation};
use crate::json::Encoded;
use crate::link::to_relay::{self, BUSY};
use crate::link::{Capability, Catalog, Envelope, ErrorKind, Greeting, MessageType, Summary};
use crate::mcp::{self, Frame, Session};
use crate::transport::outbox::{CALL_OVERHEAD, Outbox};

/// Past this, the handshakes of clients with no call under way are forgotten.
const MOST_SESSIONS: usize = 256;

/// The state that outlives any one link, as what was synced does.
pub struct Agent {
    pub current: Rc<CurrentGateway>,
    semantic_contexts: RefCell<Rc<SemanticContexts>>,
    command_timeout: Option<Duration>,
}

/// The state of one link.
pub struct Conversation<'a> {
    agent: &'a Agent,
    outbox: Outbox,
    clients: RefCell<Vec<Rc<Client>>>,
    /// The catalog as it was last sent. There is none until the relay asks for it.
    sent_catalog: RefCell<Option<Catalog>>,
    /// Whether the relay's greeting has asked for a [`Summary`] beside each reply.
    wants_summaries: Cell<bool>,
}

/// What a message says about the link that it came by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Received {
    /// A command, an MCP message or a sync: the login was accepted, and the link is of use.
    Work,
    /// A greeting, or a ping from a relay that has none: the login was accepted.
    Acceptance,
    Nothing,
}

/// What a link keeps for each name in `client`, and for the messages that have none. Each of its calls holds it.
struct Client {
    name: Option<String>,
    /// Keeps its handshake and its request ids apart from the others'.
    session: Session,
    /// Its share of the queue. Messages without a `client` may fill all of it.
    backlog: Option<Rc<Backlog>>,
}

/// A message that has taken its place in the queue.
struct Queued {
    client: Rc<Client>,
    /// That client's view of the gateway.
    caller: Caller,
    place: Reservation,
}

/// Puts a JSON-RPC reply into the envelope that answers one `mcp` message.
struct ReturnAddress {
    message_id: String,
    wants_summary: bool,
}

impl Agent {
    pub fn new(current: Rc<CurrentGateway>, command_timeout: Option<Duration>) -> Self {
        Self {
            current,
            semantic_contexts: RefCell::default(),
            command_timeout,
        }
    }

    pub fn gateway(&self) -> Rc<Gateway> {
        self.current.get()
    }

    /// The relay itself as a caller, which may use every source.
    fn relay_as_caller(&self) -> Caller {
        Caller::new(self.gateway(), None)
    }

    fn count_overload(&self) {
        let gateway = self.gateway();
        gateway.metrics().count(|figures| figures.overloads += 1);
    }
}

impl<'a> Conversation<'a> {
    pub fn new(agent: &'a Agent, outbox: Outbox) -> Self {
        Self {
            agent,
            outbox,
            clients: RefCell::default(),
            sent_catalog: RefCell::default(),
            wants_summaries: Cell::new(false),
        }
    }

    pub fn send_heartbeat(&self) {
        let sources = self.agent.relay_as_caller().sources().count();
        self.outbox.send(to_relay::write_heartbeat(sources));
    }

    /// Tells a relay that watches the sources of any change in them.
    pub fn report_catalog(&self) {
        if let Some(sent) = &mut *self.sent_catalog.borrow_mut() {
            let catalog = Catalog::of(&self.agent.relay_as_caller());
            if catalog != *sent {
                self.outbox.send(to_relay::write_catalog(&catalog));
                *sent = catalog;
            }
        }
    }

    /// Never waits. A sync takes effect here, so every later message sees it.
    pub fn receive(&self, message: &[u8]) -> Received {
        let Some(envelope) = Envelope::decode(message) else {
            log::debug!("skipped a message from the relay that is no envelope of a known type");
            return Received::Nothing;
        };
        let limit = self.agent.gateway().config().max_request_bytes;
        let too_long = (message.len() > limit)
            .then(|| format!("the message is longer than max_request_bytes ({limit})"));
        match (envelope.message_type, too_long) {
            (MessageType::Hello, _) => {
                let greeting = Greeting::read(&envelope.read_payload());
                self.wants_summaries.set(greeting.has(Capability::Summary));
                return Received::Acceptance;
            }
            (MessageType::Ping, _) => {
                self.outbox.send(to_relay::write_alive());
                return Received::Acceptance;
            }
            // This does not count as acceptance, so that a link is said to be up only once its catalog is sent.
            (MessageType::WatchCatalog, _) => {
                self.start_reporting_catalog();
                return Received::Nothing;
            }
            (MessageType::Command, None) => self.answer_command(&envelope),
            (MessageType::Command, Some(reason)) => self.refuse_command(&envelope, &reason),
            (MessageType::Mcp, None) => self.answer_mcp(&envelope),
            (MessageType::Mcp, Some(reason)) => {
                self.refuse_mcp(&envelope, ErrorKind::Invalid, &reason);
            }
            (MessageType::ConfigSync, None) => self.apply_sync(&envelope),
            (MessageType::ConfigSync, Some(reason)) => {
                log::warn!("config_sync was ignored: {reason}");
            }
            _ => return Received::Nothing,
        }
        Received::Work
    }

    fn start_reporting_catalog(&self) {
        let catalog = Catalog::of(&self.agent.relay_as_caller());
        self.outbox.send(to_relay::write_catalog(&catalog));
        self.sent_catalog.replace(Some(catalog));
    }

    fn apply_sync(&self, envelope: &Envelope<'_>) {
        match sync::apply(&self.agent.current, envelope.payload) {
            Ok(contexts) => {
                self.agent.semantic_contexts.replace(Rc::new(contexts));
                self.report_catalog();
            }
            Err(problem) => log::warn!("config_sync was ignored: {problem}"),
        }
    }

    fn answer_command(&self, envelope: &Envelope<'_>) {
        let Queued {
            client,
            caller,
            place,
        } = self.enqueue(envelope);
        if place.check_room().is_err() {
            self.agent.count_overload();
            return self.refuse_command(envelope, BUSY);
        }
        let semantic_contexts = self.agent.semantic_contexts.borrow().clone();
        let caller = caller.with_timeout(self.agent.command_timeout);
        let id = envelope.id.to_string();
        let payload = envelope.payload.map(RawValue::to_owned);
        self.outbox.answer(place, async move {
            // A client that was forgotten during its call would get a second share of the queue.
            let _client = client;
            let responder = Responder {
                caller: &caller,
                semantic_contexts: &semantic_contexts,
                command_id: &id,
            };
            Some(responder.answer(payload.as_deref()).await)
        });
    }

    fn refuse_command(&self, envelope: &Envelope<'_>, reason: &str) {
        self.outbox
            .send(to_relay::write_error(&envelope.id, reason));
    }

    fn answer_mcp(&self, envelope: &Envelope<'_>) {
        let Queued {
            client,
            caller,
            place,
        } = self.enqueue(envelope);
        // A notification still gets through a full queue: it may be the cancellation that empties it.
        if place.check_room().is_err() && self.refuse_mcp(envelope, ErrorKind::Busy, BUSY) {
            return self.agent.count_overload();
        }
        if let Some(revision) = envelope.read_revision() {
            client.session.assume(revision);
        }
        let address = self.return_address(envelope);
        let frame = Frame::Message(json_rpc_in(envelope).to_vec());
        self.outbox.answer(place, async move {
            let reply = client.session.handle(&caller, &frame).await?;
            Some(address.write(&reply.json, reply.summary.map(Summary::from)))
        });
    }

    /// Says whether a refusal was sent. None is due for a notification.
    fn refuse_mcp(&self, envelope: &Envelope<'_>, kind: ErrorKind, reason: &str) -> bool {
        let Some(reply) = mcp::refuse(json_rpc_in(envelope), reason) else {
            return false;
        };
        let address = self.return_address(envelope);
        let summary = Summary::of_failure(kind);
        self.outbox.send(address.write(&reply.json, Some(summary)));
        true
    }

    fn return_address(&self, envelope: &Envelope<'_>) -> ReturnAddress {
        ReturnAddress {
            message_id: envelope.id.to_string(),
            wants_summary: self.wants_summaries.get(),
        }
    }

    fn enqueue(&self, envelope: &Envelope<'_>) -> Queued {
        let mut caller = match envelope.read_client() {
            // A relay that names its clients reads results itself, so it always gets the one format.
            Some(identity) => Caller::new(self.agent.gateway(), Some(identity))
                .with_result_format(ResultFormat::Compact),
            None => self.agent.relay_as_caller(),
        };
        let client = self.find_or_add_client(&caller);
        if let Some(backlog) = &client.backlog {
            caller = caller.with_backlog(backlog.clone());
        }
        let bytes = envelope.held_bytes() + CALL_OVERHEAD;
        let place = caller.backlog().queued().reserve(bytes);
        Queued {
            client,
            caller,
            place,
        }
    }

    fn find_or_add_client(&self, caller: &Caller) -> Rc<Client> {
        let name = caller.name();
        let mut clients = self.clients.borrow_mut();
        if let Some(client) = clients.iter().find(|client| client.name.as_deref() == name) {
            return client.clone();
        }
        if clients.len() >= MOST_SESSIONS {
            clients.retain(|client| Rc::strong_count(client) > 1);
        }
        let client = Rc::new(Client {
            name: name.map(String::from),
            session: Session::resumed(),
            backlog: name.map(|_| caller.backlog().share_within_peer()),
        });
        clients.push(client.clone());
        client
    }
}

impl ReturnAddress {
    fn write(&self, reply: &str, summary: Option<Summary>) -> String {
        let summary = summary.as_ref().filter(|_| self.wants_summary);
        to_relay::write_mcp_reply(&self.message_id, Encoded(reply), summary)
    }
}

fn json_rpc_in<'a>(envelope: &Envelope<'a>) -> &'a [u8] {
    envelope.payload.map_or("null", RawValue::get).as_bytes()
}
