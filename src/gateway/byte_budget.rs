//! A count of bytes held, with a limit past which others wait or are refused.
//!
//! A budget can be one client's share of another, the whole. A client may fill its share, or half of what the other
//! clients leave of the whole if that is less, so there is always room for a newcomer.
//!
//! A single request may be larger than a share, and may grow after it was let in. A share therefore counts against
//! the whole only up to its own limit: the excess shuts out the client that caused it, and nobody else.

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use event_listener::Event;

use crate::runtime;

/// A limit on the bytes that some calls or answers hold, and the count of them.
pub struct ByteBudget {
    used: Cell<usize>,
    limit: usize,
    /// When the count last reached the limit.
    filled: Cell<Instant>,
    released: Event,
    /// What this is a share of.
    whole: Option<Rc<ByteBudget>>,
}

/// Bytes that count against a budget until this is dropped.
pub struct Reservation {
    budget: Rc<ByteBudget>,
    bytes: usize,
}

/// Why there is no room for a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Full {
    /// Its own client holds too much.
    Share,
    /// All clients together hold too much.
    Whole,
}

impl ByteBudget {
    pub fn new(limit: usize) -> Rc<Self> {
        Self::within(None, limit)
    }

    /// One client's share of this budget.
    pub fn share(self: &Rc<Self>, limit: usize) -> Rc<Self> {
        Self::within(Some(self.clone()), limit)
    }

    /// Counts more bytes. This always succeeds, so the count can pass the limit by what was already under way.
    pub fn reserve(self: &Rc<Self>, bytes: usize) -> Reservation {
        let mut reservation = Reservation {
            budget: self.clone(),
            bytes: 0,
        };
        reservation.grow(bytes);
        reservation
    }

    pub fn is_full(&self) -> bool {
        self.used.get() >= self.limit
    }

    pub async fn room(&self) {
        while self.is_full() {
            self.released.listen().await;
        }
    }

    /// As [`Self::room`], but gives false once the budget has been full for `patience`.
    pub async fn room_within(&self, patience: Duration) -> bool {
        !self.is_full()
            || runtime::until(self.filled.get() + patience, self.room())
                .await
                .is_some()
    }

    fn within(whole: Option<Rc<Self>>, limit: usize) -> Rc<Self> {
        let filled = Cell::new(Instant::now());
        Rc::new(Self {
            used: Cell::new(0),
            limit,
            filled,
            released: Event::new(),
            whole,
        })
    }

    /// What this share counts for in the whole.
    fn counted(&self) -> usize {
        self.used.get().min(self.limit)
    }

    /// Puts `after` bytes in the place of `before`.
    fn exchange(&self, before: usize, after: usize) {
        let was_full = self.is_full();
        let counted_before = self.counted();
        self.used.set(self.used.get() - before + after);
        if !was_full && self.is_full() {
            self.filled.set(Instant::now());
        }
        if after < before {
            self.released.notify(usize::MAX);
        }
        if let Some(whole) = &self.whole {
            whole.exchange(counted_before, self.counted());
        }
    }
}

impl Reservation {
    pub fn grow(&mut self, bytes: usize) {
        self.budget.exchange(0, bytes);
        self.bytes += bytes;
    }

    /// Whether the request that holds these bytes may stay. A client's only request may be of any size.
    pub fn check_room(&self) -> Result<(), Full> {
        let budget = &self.budget;
        let other_requests = budget.used.get() - self.bytes;
        let Some(whole) = &budget.whole else {
            return if other_requests < budget.limit {
                Ok(())
            } else {
                Err(Full::Whole)
            };
        };
        let other_clients = whole.used.get() - budget.counted();
        let left = whole.limit.saturating_sub(other_clients);
        if left == 0 {
            Err(Full::Whole)
        } else if other_requests > 0 && budget.used.get() >= budget.limit.min(left / 2) {
            Err(Full::Share)
        } else {
            Ok(())
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.exchange(self.bytes, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::{ByteBudget, Full};

    #[test]
    fn what_passes_a_share_shuts_out_its_own_client_alone() {
        let whole = ByteBudget::new(200);
        let [greedy, other, third] = [(); 3].map(|()| whole.share(100));
        let mut large = greedy.reserve(10);
        large.grow(5000);
        assert_eq!(greedy.reserve(1).check_room(), Err(Full::Share));
        let second_large = other.reserve(150);
        assert_eq!(second_large.check_room(), Ok(()));
        assert_eq!(third.reserve(1).check_room(), Err(Full::Whole));
        drop((large, second_large));
        assert_eq!(whole.used.get(), 0);
    }

    #[test]
    fn each_client_leaves_room_for_the_next() {
        let whole = ByteBudget::new(200);
        let fill = |()| {
            let share = whole.share(100);
            let requests = std::iter::repeat_with(|| share.reserve(1));
            requests
                .take_while(|request| request.check_room().is_ok())
                .collect::<Vec<_>>()
        };
        let clients = [(); 4].map(fill);
        assert_eq!(clients.each_ref().map(Vec::len), [99, 49, 25, 12]);
    }
}
