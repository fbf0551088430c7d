//! `max_concurrent_calls`, shared out so that a silent server holds up only its own source.
//!
//! The limit exists to bound memory, and a call that waits for a server uses little. So such a call makes room:
//!
//! - While its connection is slow to open, it gives its turn back if another source waits. It needs a new one before it runs.
//! - Once it has run for [`STALLED`], it lends its turn to one call of a source that has none running. It keeps
//!   running too, since a silent server looks just like a slow query. A borrowed turn is never lent on, so at most
//!   twice the limit run at once.

use std::cell::RefCell;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use event_listener::Event;
use smol::lock::{Semaphore, SemaphoreGuard};
use smol::{Timer, future};

use crate::fair_semaphore::{FairPermit, FairSemaphore};
use crate::runtime;
use crate::source::Source;

const STALLED: Duration = Duration::from_millis(500);
/// A call keeps its turn while it connects for at least this long.
const QUICK_CONNECT: Duration = Duration::from_millis(100);
/// The calls that may wait for a connection without a turn. Each holds about 200 KiB.
const MOST_CONNECTING: usize = 16;

/// The turns of all calls, and the calls that wait for one.
pub struct Turns {
    slots: Rc<FairSemaphore>,
    running: RefCell<Vec<Weak<Turn>>>,
    /// The source of each call that waits.
    waiting: RefCell<Vec<Weak<usize>>>,
    loan_returned: Event,
    connecting: Semaphore,
}

/// The right to run one call, until it is dropped.
pub struct Turn {
    turns: Rc<Turns>,
    /// `None` if the turn is borrowed.
    slot: Option<FairPermit>,
    source_id: usize,
    /// A call on a local file works in this machine's memory for as long as it runs, so it never lends its turn.
    lends_from: Option<Instant>,
}

impl Turns {
    pub fn new(count: usize) -> Rc<Self> {
        Rc::new(Self {
            slots: FairSemaphore::new(count),
            running: RefCell::default(),
            waiting: RefCell::default(),
            loan_returned: Event::new(),
            connecting: Semaphore::new(MOST_CONNECTING),
        })
    }

    pub async fn take(self: &Rc<Self>, source: &Source, client: Option<&str>) -> Rc<Turn> {
        let own = async { Some(self.slots.acquire(client).await) };
        let borrowed = async {
            let waiter = Rc::new(source.id);
            self.waiting
                .borrow_mut()
                .retain(|waiter| waiter.strong_count() > 0);
            self.waiting.borrow_mut().push(Rc::downgrade(&waiter));
            while !self.has_loan_for(source) {
                runtime::until(Instant::now() + STALLED / 4, self.loan_returned.listen()).await;
            }
            None
        };
        let slot = future::or(own, borrowed).await;
        let lends_from = (slot.is_some() && source.is_server()).then(|| Instant::now() + STALLED);
        let turn = Rc::new(Turn {
            turns: self.clone(),
            slot,
            source_id: source.id,
            lends_from,
        });
        let mut running = self.running.borrow_mut();
        running.retain(|turn| turn.strong_count() > 0);
        running.push(Rc::downgrade(&turn));
        turn
    }

    /// Ends when a call that is still connecting should give its turn back, with what it holds instead.
    pub async fn step_aside(&self, source: &Source) -> SemaphoreGuard<'_> {
        loop {
            Timer::after(QUICK_CONNECT).await;
            if self
                .waiting
                .borrow()
                .iter()
                .filter_map(Weak::upgrade)
                .any(|other| *other != source.id)
                && let Some(permit) = self.connecting.try_acquire()
            {
                return permit;
            }
        }
    }

    fn has_loan_for(&self, source: &Source) -> bool {
        let now = Instant::now();
        let mut offered = 0;
        let mut borrowed = 0;
        for turn in self.running.borrow().iter().filter_map(Weak::upgrade) {
            if turn.source_id == source.id {
                return false;
            }
            offered += usize::from(turn.lends_from.is_some_and(|from| from <= now));
            borrowed += usize::from(turn.slot.is_none());
        }
        borrowed < offered
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if self.slot.is_none() {
            self.turns.loan_returned.notify(usize::MAX);
        }
    }
}
