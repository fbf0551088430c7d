//! The calls under way for one peer, and their replies on the way out. Both count against the gateway's limits.

use std::rc::Rc;

use smol::channel::{self, Receiver, Sender};
use smol::future;

use crate::gateway::{ByteBudget, Gateway, Reservation};
use crate::runtime;

/// What a waiting call costs beyond its own text.
pub const CALL_OVERHEAD: usize = 4 << 10;
/// What a waiting reply costs beyond its own text.
const REPLY_OVERHEAD: usize = 128;

/// The sending end of one peer's replies.
#[derive(Clone)]
pub struct Outbox {
    replies: Sender<Reply>,
    unsent: Rc<ByteBudget>,
}

/// A reply that counts against the limits until it is dropped, which is once it has been written.
pub struct Reply {
    pub text: String,
    _unsent: Reservation,
    /// The request's bytes, if this answers one.
    _queued: Option<Reservation>,
}

impl Outbox {
    /// The receiver ends once every clone and every call is gone. Dropping it cancels the calls.
    pub fn new(gateway: &Gateway) -> (Self, Receiver<Reply>) {
        // The channel is bounded all the same, because a transport stops reading when there is no room.
        let (replies, receiver) = channel::unbounded();
        let unsent = gateway.backlog().unsent().clone();
        (Self { replies, unsent }, receiver)
    }

    /// Starts `call` at once, so that messages take effect in the order they came. `queued` holds its bytes in the
    /// queue.
    pub fn answer(
        &self,
        queued: Reservation,
        call: impl Future<Output = Option<String>> + 'static,
    ) {
        let outbox = self.clone();
        runtime::start(async move {
            let abandoned = async {
                outbox.replies.closed().await;
                None
            };
            if let Some(text) = future::or(call, abandoned).await {
                outbox.push(text, Some(queued));
            }
        });
    }

    pub fn send(&self, text: String) {
        self.push(text, None);
    }

    /// Waits until the peer has taken enough of its replies.
    pub async fn room(&self) {
        self.unsent.room().await;
    }

    fn push(&self, text: String, queued: Option<Reservation>) {
        let _ = self.replies.try_send(Reply {
            _unsent: self.unsent.reserve(text.len() + REPLY_OVERHEAD),
            _queued: queued,
            text,
        });
    }
}
