//! The limit on what the functions of one connection hold between rows.
//!
//! SQLite's heap limit does not see Rust's allocations. Each percentile and each compiled pattern is bounded by
//! itself, but a statement can have thousands of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rusqlite::Result;

use super::failure;

/// Enough for about 60 percentiles of any number of rows, or 200 ordinary patterns.
const MAX_BYTES: usize = 4 << 20;

/// Counts the bytes in use. Its clones share the count.
#[derive(Clone, Default)]
pub struct Budget(Arc<AtomicUsize>);

/// A part of a [`Budget`], which is given back when this is dropped.
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Reservation {
    pub fn new(budget: &Budget) -> Self {
        Self {
            budget: budget.clone(),
            bytes: 0,
        }
    }

    /// Makes sure that at least `bytes` are reserved.
    pub fn grow_to(&mut self, bytes: usize) -> Result<()> {
        if bytes <= self.bytes {
            return Ok(());
        }
        let more = bytes - self.bytes;
        if more > MAX_BYTES - self.budget.0.load(Ordering::Relaxed) {
            return Err(failure(format!(
                "the percentiles and REGEXP patterns of this statement need more than {} MiB; \
                 use fewer or simpler ones",
                MAX_BYTES >> 20
            )));
        }
        // A connection runs on one thread at a time, so the count has not changed since the check.
        self.budget.0.fetch_add(more, Ordering::Relaxed);
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_one_reservation_gives_back_another_can_take() {
        let budget = Budget::default();
        let mut first = Reservation::new(&budget);
        let mut second = Reservation::new(&budget);
        first.grow_to(MAX_BYTES - 1).unwrap();
        second.grow_to(1).unwrap();
        assert!(second.grow_to(2).is_err());
        drop(first);
        second.grow_to(MAX_BYTES).unwrap();
    }
}
