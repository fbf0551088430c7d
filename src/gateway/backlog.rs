//! What one client's calls hold in memory. Past a limit, only that client's calls wait or are refused.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::byte_budget::{ByteBudget, Reservation};
use crate::error::{Error, Kind, Result};
use crate::runtime;

/// Requests that have been read and not yet answered, on a box. About 500 ordinary calls fit.
const QUEUE_BYTES: usize = 2 << 20;
/// One client's share of them, where there are several clients.
const SHARE_BYTES: usize = 1 << 20;
/// Past this, no further call reaches a database.
const UNSENT_BYTES: usize = 256 << 10;

/// The byte budgets of one client, or of the whole process.
pub struct Backlog {
    /// The queue of the whole process, or one client's share of it.
    queued: Rc<ByteBudget>,
    /// Answers that the peer has not yet taken.
    unsent: Rc<ByteBudget>,
    /// What requests grew by as they were parsed and bound, which can be many times their size.
    growth: Rc<ByteBudget>,
}

impl Backlog {
    /// The backlog of the whole process, which has the room of `capacity` boxes.
    pub(super) fn new(capacity: usize) -> Rc<Self> {
        Self::build(
            ByteBudget::new(capacity * QUEUE_BYTES),
            ByteBudget::new(UNSENT_BYTES),
        )
    }

    /// A share for one of several clients, which has connections of its own.
    #[cfg(feature = "http")]
    pub fn share_for_client(&self) -> Rc<Self> {
        Self::build(
            self.queued.share(SHARE_BYTES),
            ByteBudget::new(UNSENT_BYTES),
        )
    }

    /// A share for a part of one peer's calls, such as one client's on the relay link. Unread answers count for all.
    pub fn share_within_peer(&self) -> Rc<Self> {
        Self::build(self.queued.share(SHARE_BYTES), self.unsent.clone())
    }

    /// Requests that have been read and not yet answered.
    pub fn queued(&self) -> &Rc<ByteBudget> {
        &self.queued
    }

    /// Answers that the peer has not yet taken.
    pub fn unsent(&self) -> &Rc<ByteBudget> {
        &self.unsent
    }

    /// Keeps calls that the queue let in together, as those of a batch, from all growing at once.
    pub async fn wait_for_room_to_grow(&self, query_timeout: Duration) -> Result<()> {
        let deadline = Instant::now() + query_timeout;
        runtime::until(deadline, self.growth.room()).await.ok_or_else(|| {
            let cause = "the parameters of earlier calls fill the queue. Try again, with fewer calls at once";
            Error::new(Kind::Timeout, format!("timed out after {query_timeout:?} (query_timeout): {cause}."))
        })
    }

    /// Counts what a request grew by, both as growth and in the queue.
    pub(super) fn reserve_growth(&self, bytes: usize) -> [Reservation; 2] {
        [self.growth.reserve(bytes), self.queued.reserve(bytes)]
    }

    fn build(queued: Rc<ByteBudget>, unsent: Rc<ByteBudget>) -> Rc<Self> {
        Rc::new(Self {
            queued,
            unsent,
            growth: ByteBudget::new(QUEUE_BYTES),
        })
    }
}
