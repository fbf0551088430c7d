//! The dispatcher: one peer's messages in, its replies out. Every transport uses it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use event_listener::Event;
use smol::future;

use super::codec::{self, Incoming, Message, Request};
use super::frame::Frame;
use super::host::Service;
use super::reply::{Fault, INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, Id, Reply};
use super::revision::Revision;
use crate::gateway::Caller;
use crate::runtime;

/// What each message of a batch counts in the queue. Its reply waits for the slowest of the others,
/// where the limit on unsent answers cannot see it. One full batch still leaves room for a ping.
const BATCHED_BYTES: usize = 24 << 10;

/// One peer's handshake, and its requests that are under way.
#[derive(Default)]
pub struct Session {
    negotiated: Cell<Option<Revision>>,
    running: RefCell<Vec<Rc<Running>>>,
}

/// A request that can still be cancelled.
struct Running {
    id: String,
    cancelled: Event,
}

/// Takes a request off the list however its future ends.
struct Registration<'a> {
    session: &'a Session,
    running: Rc<Running>,
}

impl Session {
    /// A session for a peer whose handshake may have gone over an earlier connection.
    pub fn resumed() -> Self {
        Self::speaking(Revision::Nov2025)
    }

    pub(super) fn speaking(revision: Revision) -> Self {
        Self {
            negotiated: Cell::new(Some(revision)),
            ..Self::default()
        }
    }

    /// Sets the revision of the next message, for a relay that keeps the handshakes itself.
    pub fn assume(&self, revision: Revision) {
        self.negotiated.set(Some(revision.min(Revision::Nov2025)));
    }

    #[cfg(feature = "http")]
    pub fn cancel_all(&self) {
        for running in self.running.borrow().iter() {
            running.cancelled.notify(1);
        }
    }

    /// Gives the reply, if one is due. Dropping the future cancels the work.
    ///
    /// A handshake or a cancellation takes effect at the first poll, so poll in the order of arrival.
    pub async fn handle(&self, caller: &Caller, frame: &Frame) -> Option<Reply> {
        match frame {
            Frame::TooLong { id } => {
                let limit = caller.config().max_request_bytes;
                let message = format!(
                    "the message is longer than max_request_bytes ({limit}) and was skipped"
                );
                let id = id
                    .as_deref()
                    .and_then(|json| serde_json::from_str(json).ok());
                Some(Fault::new(INVALID_REQUEST, message).reply(id.and_then(Id::new)))
            }
            Frame::Message(bytes) => self.answer(caller, codec::decode(bytes)).await,
        }
    }

    pub(super) async fn answer(
        &self,
        service: &dyn Service,
        incoming: Incoming<'_>,
    ) -> Option<Reply> {
        match incoming {
            Incoming::Single(message) => self.answer_message(service, message).await,
            Incoming::Batch(messages) => self.answer_batch(service, messages).await,
        }
    }

    async fn answer_batch(
        &self,
        service: &dyn Service,
        messages: Vec<Message<'_>>,
    ) -> Option<Reply> {
        if self.negotiated.get() != Some(Revision::Mar2025) {
            return Some(
                Fault::new(INVALID_REQUEST, "only revision 2025-03-26 has batches").reply(None),
            );
        }
        let _queued = service
            .caller()
            .backlog()
            .queued()
            .reserve(messages.len() * BATCHED_BYTES);
        let replies = runtime::join_all(messages.into_iter().map(|message| match message {
            Message::Request(request) if request.method == "initialize" => {
                let fault = Fault::new(INVALID_REQUEST, "initialize cannot be part of a batch");
                self.answer_message(service, Message::Invalid(Some(request.id), fault))
            }
            message => self.answer_message(service, message),
        }));
        let replies: Vec<Reply> = replies.await.into_iter().flatten().collect();
        (!replies.is_empty()).then(|| Reply::batch(&replies))
    }

    async fn answer_message(&self, service: &dyn Service, message: Message<'_>) -> Option<Reply> {
        match message {
            Message::Request(request) => self.answer_request(service, &request).await,
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let id = Id::new(params.get("requestId")?)?.key();
                for running in self
                    .running
                    .borrow()
                    .iter()
                    .filter(|running| running.id == id)
                {
                    running.cancelled.notify(1);
                }
                None
            }
            Message::Invalid(id, fault) => Some(fault.reply(id)),
            Message::Notification { .. } | Message::Ignored => None,
        }
    }

    async fn answer_request(&self, service: &dyn Service, request: &Request<'_>) -> Option<Reply> {
        let running = Rc::new(Running {
            id: request.id.key(),
            cancelled: Event::new(),
        });
        self.running.borrow_mut().push(running.clone());
        let registration = Registration {
            session: self,
            running,
        };
        let cancelled = async {
            registration.running.cancelled.listen().await;
            None
        };
        let answer = async {
            let work = async { service.answer(self.revision_of(request)?, request).await };
            let outcome = runtime::catch_panic(work).await;
            let outcome = outcome.unwrap_or_else(|| {
                Err(Fault::new(INTERNAL_ERROR, "rowgate failed on this request"))
            });
            Some(outcome.unwrap_or_else(|fault| fault.reply(Some(request.id))))
        };
        future::or(cancelled, answer).await
    }

    fn revision_of(&self, request: &Request<'_>) -> Result<Revision, Fault> {
        if let Some(revision) = Revision::declared_by(request)? {
            return Ok(revision);
        }
        if request.method == "initialize" {
            let requested = request.params.string("protocolVersion").unwrap_or_default();
            self.negotiated.set(Some(Revision::negotiate(&requested)));
        }
        match self.negotiated.get() {
            Some(revision) => Ok(revision),
            None if request.method == "ping" => Ok(Revision::Nov2025),
            None => Err(Fault::new(
                INVALID_PARAMS,
                "send initialize first, or a protocol version in params._meta",
            )),
        }
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut running = self.session.running.borrow_mut();
        if let Some(place) = running
            .iter()
            .position(|running| Rc::ptr_eq(running, &self.running))
        {
            running.swap_remove(place);
        }
    }
}
