//! The time that the current call has left. rowgate ends a helper that overruns it; stopping first gives a better
//! error.

use std::cell::Cell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::runtime::lock;

/// A wait for a lock ends this long before the deadline, so that the caller learns the cause.
const LOCK_MARGIN: Duration = Duration::from_millis(100);
/// By then rowgate would have ended this process, unless it has stalled or is gone.
const OVERRUN: Duration = Duration::from_millis(800);

static DEADLINE: Mutex<Option<Instant>> = Mutex::new(None);

thread_local! {
    static EARLY_STOP: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Has statements stopped after this time, though the call goes on. `None` lifts that.
pub fn set_early_stop(time_left: Option<Duration>) {
    EARLY_STOP.set(time_left.map(|time_left| Instant::now() + time_left));
}

pub fn must_stop_early() -> bool {
    EARLY_STOP.get().is_some_and(|stop| stop <= Instant::now())
}

pub fn set(time_left: Duration) {
    *lock(&DEADLINE) = Some(Instant::now() + time_left);
}

pub fn has_passed() -> bool {
    is_due_by(Instant::now())
}

/// Whether there is still time to wait for a lock.
pub fn allows_waiting() -> bool {
    !is_due_by(Instant::now() + LOCK_MARGIN)
}

pub fn is_long_past() -> bool {
    lock(&DEADLINE).is_some_and(|deadline| deadline.elapsed() > OVERRUN)
}

fn is_due_by(time: Instant) -> bool {
    lock(&DEADLINE).is_some_and(|deadline| deadline <= time)
}
