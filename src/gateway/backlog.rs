//! What one client's calls hold in memory. Past a limit, only that client's calls wait or are refused.

use std::rc::Rc;
use std::time::Instant;

use super::{ByteBudget, Gateway, Reservation};
use crate::error::{Error, Kind, Result};
use crate::runtime;

/// Requests that have been read and not yet answered, on a box. About 500 ordinary calls fit.
const QUEUE_BYTES: usize = 2 << 20;
/// One client's share of them, where there are several clients.
const SHARE_BYTES: usize = 1 << 20;
/// Past this, no further call reaches a database.
const UNSENT_BYTES: usize = 256 << 10;

pub struct Backlog {
    /// The queue of the whole process, or one client's share of it.
    queued: Rc<ByteBudget>,
    /// Answers that the peer has not yet taken.
    unsent: Rc<ByteBudget>,
    /// What requests grew by as they were parsed and bound, which can be many times their size.
    growth: Rc<ByteBudget>,
}

impl Backlog {
    /// For the whole process, which has the room of `capacity` boxes.
    pub(super) fn new(capacity: usize) -> Rc<Self> {
        Self::with(
            ByteBudget::new(capacity * QUEUE_BYTES),
            ByteBudget::new(UNSENT_BYTES),
        )
    }

    /// For one of several clients, which has connections of its own.
    pub fn of_client(gateway: &Gateway) -> Rc<Self> {
        Self::with(
            gateway.queued().share(SHARE_BYTES),
            ByteBudget::new(UNSENT_BYTES),
        )
    }

    /// For a part of one peer's calls, such as those of one client on the relay link. Unread answers count for all.
    pub fn within_peer(gateway: &Gateway) -> Rc<Self> {
        Self::with(
            gateway.queued().share(SHARE_BYTES),
            gateway.unsent().clone(),
        )
    }

    fn with(queued: Rc<ByteBudget>, unsent: Rc<ByteBudget>) -> Rc<Self> {
        Rc::new(Self {
            queued,
            unsent,
            growth: ByteBudget::new(QUEUE_BYTES),
        })
    }
}

impl Gateway {
    /// For one of several clients.
    pub fn with_backlog(self, backlog: Rc<Backlog>) -> Self {
        Self { backlog, ..self }
    }

    /// Requests that have been read and not yet answered.
    pub fn queued(&self) -> &Rc<ByteBudget> {
        &self.backlog.queued
    }

    /// Answers that the peer has not yet taken.
    pub fn unsent(&self) -> &Rc<ByteBudget> {
        &self.backlog.unsent
    }

    /// Calls that the queue let in together, as those of a batch, must not all grow at once.
    pub async fn room_to_grow(&self) -> Result<()> {
        let (growth, limit) = (&self.backlog.growth, self.config().limits.query_timeout);
        if !growth.is_full()
            || runtime::until(Instant::now() + limit, growth.room())
                .await
                .is_some()
        {
            return Ok(());
        }
        let cause =
            "the parameters of earlier calls fill the queue. Try again, with fewer calls at once";
        Err(Error::new(
            Kind::Timeout,
            format!("timed out after {limit:?} (query_timeout): {cause}."),
        ))
    }

    /// It counts in the queue too.
    pub(super) fn hold_growth(&self, bytes: usize) -> [Reservation; 2] {
        [self.backlog.growth.hold(bytes), self.queued().hold(bytes)]
    }
}
