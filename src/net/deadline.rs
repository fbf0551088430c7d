//! Divides the time for a connection among its attempts.

use std::time::Instant;

/// The deadline of the next of several attempts, so that one silent peer cannot use up all the time.
pub fn share(deadline: Instant, attempts_left: usize) -> Instant {
    let now = Instant::now();
    let time_left = deadline.saturating_duration_since(now);
    let attempts = u32::try_from(attempts_left.max(1)).unwrap_or(u32::MAX);
    now + time_left / attempts
}
