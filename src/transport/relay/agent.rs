//! What the agent does with each message from the relay. No I/O.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use serde_json::value::RawValue;

use super::envelope::{self, BUSY, Envelope};
use crate::compat::coremcp::commands::{self, Context};
use crate::compat::coremcp::sync::{self, Meanings};
use crate::config::ResultFormat;
use crate::gateway::{Backlog, Caller, CurrentGateway, Gateway, Identity, Reservation};
use crate::mcp::{self, Frame, Revision, Session};
use crate::transport::outbox::{CALL_OVERHEAD, Outbox};

/// Past this, the handshakes of clients with no call under way are forgotten.
const MOST_SESSIONS: usize = 256;
const LONGEST_CLIENT_NAME: usize = 256;
const MOST_PATTERNS: usize = 1024;

/// Outlives any one link, as what was synced does.
pub struct Agent {
    pub current: Rc<CurrentGateway>,
    meanings: RefCell<Rc<Meanings>>,
    command_timeout: Option<Duration>,
}

/// The state of one link.
pub struct Conversation<'a> {
    agent: &'a Agent,
    outbox: Outbox,
    clients: RefCell<Vec<Rc<Client>>>,
    /// As it was last sent, once the relay has asked for it.
    catalog: RefCell<Option<String>>,
}

/// What a link keeps for each name in `client`, and for the messages that have none. Each of its calls holds it.
struct Client {
    name: Option<String>,
    /// Keeps its handshake and its request ids apart from the others'.
    session: Session,
    /// Its share of the queue. Messages without a `client` may fill all of it.
    backlog: Option<Rc<Backlog>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Received {
    Command,
    Ping,
    Skipped,
}

impl Agent {
    pub fn new(current: Rc<CurrentGateway>, command_timeout: Option<Duration>) -> Self {
        Self {
            current,
            meanings: RefCell::default(),
            command_timeout,
        }
    }

    pub fn gateway(&self) -> Rc<Gateway> {
        self.current.get()
    }
}

impl Received {
    pub fn is_command(self) -> bool {
        self == Self::Command
    }

    pub fn shows_acceptance(self) -> bool {
        self != Self::Skipped
    }
}

impl<'a> Conversation<'a> {
    pub fn new(agent: &'a Agent, outbox: Outbox) -> Self {
        Self {
            agent,
            outbox,
            clients: RefCell::default(),
            catalog: RefCell::default(),
        }
    }

    /// Tells a relay that watches the sources of any change in them.
    pub fn report_catalog(&self) {
        if let Some(sent) = &mut *self.catalog.borrow_mut() {
            let catalog = envelope::catalog(&Caller::new(self.agent.gateway(), None));
            if catalog != *sent {
                self.outbox
                    .send([&envelope::open("catalog"), &*catalog, "}"].concat());
                *sent = catalog;
            }
        }
    }

    /// Never waits. A sync takes effect here, so every later message sees it.
    pub fn receive(&self, message: impl AsRef<[u8]>) -> Received {
        let message = message.as_ref();
        let Some(envelope) = Envelope::decode(message) else {
            log::debug!("skipped a message from the relay that is not an envelope");
            return Received::Skipped;
        };
        let limit = self.agent.gateway().config().max_request_bytes;
        let too_long = (message.len() > limit)
            .then(|| format!("the message is longer than max_request_bytes ({limit})"));
        match (&*envelope.kind, too_long) {
            ("ping", _) => {
                self.outbox.send(envelope::alive());
                return Received::Ping;
            }
            // No sign of acceptance yet, so that a link is said to be up only once a hub knows its sources.
            ("watch_catalog", _) => {
                self.catalog.replace(Some(String::new()));
                self.report_catalog();
                return Received::Skipped;
            }
            ("command", Some(refusal)) => self.outbox.send(envelope::error(&envelope.id, &refusal)),
            ("command", None) => self.command(&envelope),
            ("mcp", refusal) => self.mcp(&envelope, refusal.as_deref()),
            ("config_sync", Some(refusal)) => log::warn!("config_sync was ignored: {refusal}"),
            ("config_sync", None) => match sync::apply(&self.agent.current, envelope.payload) {
                Ok(meanings) => {
                    self.agent.meanings.replace(Rc::new(meanings));
                    self.report_catalog();
                }
                Err(problem) => log::warn!("config_sync was ignored: {problem}"),
            },
            _ => return Received::Skipped,
        }
        Received::Command
    }

    fn command(&self, envelope: &Envelope<'_>) {
        let (client, caller, queued) = self.enqueue(envelope);
        if queued.check_room().is_err() {
            caller
                .gateway()
                .metrics()
                .count(|figures| figures.overloads += 1);
            return self.outbox.send(envelope::error(&envelope.id, BUSY));
        }
        let meanings = self.agent.meanings.borrow().clone();
        let caller = caller.with_timeout(self.agent.command_timeout);
        let id = envelope.id.to_string();
        let payload = envelope.payload.map(RawValue::to_owned);
        self.outbox.answer(queued, async move {
            let _client = client;
            let context = Context {
                caller: &caller,
                meanings: &meanings,
                id: &id,
            };
            Some(commands::answer(&context, payload.as_deref()).await)
        });
    }

    fn mcp(&self, envelope: &Envelope<'_>, too_long: Option<&str>) {
        let request = envelope.payload.map_or("null", RawValue::get).as_bytes();
        let (client, caller, queued) = self.enqueue(envelope);
        let refusal = too_long.or(queued.check_room().is_err().then_some(BUSY));
        // A notification still gets through a full queue: it may be the cancellation that empties it.
        if let Some(reply) = refusal.and_then(|reason| mcp::refuse(request, reason)) {
            if too_long.is_none() {
                caller
                    .gateway()
                    .metrics()
                    .count(|figures| figures.overloads += 1);
            }
            return self.outbox.send(envelope::mcp(&reply.json, &envelope.id));
        } else if too_long.is_some() {
            return;
        }
        if let Some(revision) = envelope.revision.as_deref().and_then(Revision::named) {
            client.session.assume(revision);
        }
        let id = envelope.id.to_string();
        let frame = Frame::Message(request.to_vec());
        self.outbox.answer(queued, async move {
            Some(envelope::mcp(
                &client.session.handle(&caller, &frame).await?.json,
                &id,
            ))
        });
    }

    /// Gives the message's client, that client's view of the gateway, and the message's place in the queue.
    fn enqueue(&self, envelope: &Envelope<'_>) -> (Rc<Client>, Caller, Reservation) {
        let mut caller = narrowed(self.agent.gateway(), envelope.client);
        let client = self.client(&caller);
        if let Some(backlog) = &client.backlog {
            caller = caller.with_backlog(backlog.clone());
        }
        let queued = caller
            .backlog()
            .queued()
            .reserve(envelope.held_bytes() + CALL_OVERHEAD);
        (client, caller, queued)
    }

    fn client(&self, caller: &Caller) -> Rc<Client> {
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

/// A `client` that cannot be read is given no source at all.
fn narrowed(gateway: Rc<Gateway>, client: Option<&RawValue>) -> Caller {
    let Some(client) = client else {
        return Caller::new(gateway, None);
    };
    let fields = envelope::fields(client).unwrap_or_default();
    let name = fields.string("name").unwrap_or_default();
    let sources = fields
        .get("sources")
        .and_then(|list| envelope::list(list, MOST_PATTERNS));
    // Not cut to fit, since two names could then become one.
    let identity = match sources.filter(|_| name.len() <= LONGEST_CLIENT_NAME) {
        Some(sources) => Identity {
            name: name.into_owned(),
            sources,
        },
        None => Identity {
            name: String::new(),
            sources: Vec::new(),
        },
    };
    // A relay that names its clients reads results itself, so it always gets the one format.
    Caller::new(gateway, Some(identity)).with_result_format(ResultFormat::Compact)
}
