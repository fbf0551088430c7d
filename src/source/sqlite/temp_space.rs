//! Shares out the disk space for SQLite's temporary files among the running queries of this process.
//!
//! A query fails only for what it needs by itself. When several do not fit together, the one that holds most is
//! displaced: it gives up its files and runs again after the others. So a runaway sort never fails a small one.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use event_listener::Event;

use super::message::SpaceRequest;
use crate::config::TempConfig;
use crate::error::{Error, Result};

const DAY: Duration = Duration::from_secs(24 * 3600);

const NARROW_IT: &str =
    "Narrow the rows with WHERE, select fewer columns, or sort and group by an indexed column";

/// Rings when a claim has been displaced, or has given its space back.
static CHANGED: Event = Event::new();

thread_local! {
    static HOLDERS: RefCell<Vec<Weak<Share>>> = const { RefCell::new(Vec::new()) };
    static TODAY: Cell<Day> = Cell::new(Day { began: Instant::now(), written: 0 });
}

/// One call's part of the space, given back when this is dropped.
pub struct Claim(Rc<Share>);

/// The state of a [`Claim`], which other claims look at and displace.
#[derive(Default)]
struct Share {
    bytes: Cell<u64>,
    can_start_again: bool,
    is_holder: Cell<bool>,
    is_displaced: Cell<bool>,
}

/// The 24 hours from a first write. The count is kept in memory, since saving it would wear the flash too.
#[derive(Clone, Copy)]
struct Day {
    began: Instant,
    written: u64,
}

impl Claim {
    /// Makes the claim of a read, which can give up its files and run again.
    pub fn restartable() -> Self {
        Self(Rc::new(Share {
            can_start_again: true,
            ..Share::default()
        }))
    }

    /// Makes the claim of a call that cannot start again, such as a write. Only another of its kind displaces it.
    pub fn one_shot() -> Self {
        Self(Rc::default())
    }

    /// Waits while a larger claim gives its space back. If this is the largest, it is displaced and never returns.
    pub async fn grow(&self, request: &SpaceRequest, config: &TempConfig) -> Result<()> {
        self.0.bytes.set(request.held);
        if !self.0.is_holder.replace(true) {
            HOLDERS.with_borrow_mut(|holders| holders.push(Rc::downgrade(&self.0)));
        }
        // Rewrites have reached the disk already, whatever the answer is.
        TODAY.set(TODAY.get().add(request.rewritten, Instant::now()));
        // Our own files are part of what would be free without us.
        let half_of_disk = request.free.saturating_add(total_bytes()) / 2;
        let final_bytes = request.held + request.growth + request.later_growth;
        refuse_if_too_large(final_bytes, half_of_disk, config)?;

        let room = half_of_disk.min(config.max_bytes);
        while total_bytes() + request.growth > room {
            let changed = CHANGED.listen();
            displace_largest();
            changed.await;
        }
        let today = TODAY.get().add(request.growth, Instant::now());
        today.refuse_if_over(request.later_growth, config.max_bytes_per_day)?;
        TODAY.set(today);
        self.0.bytes.set(request.held + request.growth);
        Ok(())
    }

    pub async fn wait_until_displaced(&self) {
        wait_until(|| self.0.is_displaced.get()).await;
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.0.is_holder.get() {
            let ours = Rc::downgrade(&self.0);
            HOLDERS.with_borrow_mut(|holders| holders.retain(|holder| !holder.ptr_eq(&ours)));
            CHANGED.notify(usize::MAX);
        }
    }
}

pub async fn wait_until_all_free() {
    wait_until(|| holders().is_empty()).await;
}

impl Day {
    /// Gives the count with `bytes` more in it, which starts afresh once the day is over.
    fn add(self, bytes: u64, now: Instant) -> Self {
        if now.saturating_duration_since(self.began) < DAY {
            Self {
                written: self.written + bytes,
                ..self
            }
        } else {
            Self {
                began: now,
                written: bytes,
            }
        }
    }

    fn refuse_if_over(self, later_bytes: u64, allowance: Option<u64>) -> Result<()> {
        let Some(allowance) = allowance.filter(|&allowance| self.written + later_bytes > allowance)
        else {
            return Ok(());
        };
        let hours = DAY
            .saturating_sub(self.began.elapsed())
            .as_secs()
            .div_ceil(3600);
        Err(Error::engine(format!(
            "the query needs more temporary files than max_temp_bytes_per_day ({allowance} bytes) has left; that \
             limit spares the flash, and starts afresh within {hours} h. {NARROW_IT}"
        )))
    }
}

fn refuse_if_too_large(bytes: u64, half_of_disk: u64, config: &TempConfig) -> Result<()> {
    let max_bytes = config.max_bytes;
    let problem = if max_bytes == 0 {
        "the query does not fit in memory, and max_temp_bytes = 0 forbids temporary files; raise it in [security]"
            .to_owned()
    } else if bytes > max_bytes {
        format!(
            "the query needs more temporary files than max_temp_bytes ({max_bytes} bytes) allows"
        )
    } else if bytes > half_of_disk {
        format!(
            "the query needs more temporary files than half of their disk's free space ({half_of_disk} bytes); \
             set temp_dir in [security] to a folder on a larger disk"
        )
    } else {
        return Ok(());
    };
    Err(Error::engine(format!("{problem}. {NARROW_IT}")))
}

/// Prefers a claim that can start again, whatever its size.
fn displace_largest() {
    let rank = |share: &Rc<Share>| (share.can_start_again, share.bytes.get());
    if let Some(largest) = holders().into_iter().max_by_key(rank)
        && !largest.is_displaced.get()
    {
        largest.is_displaced.set(true);
        CHANGED.notify(usize::MAX);
    }
}

fn holders() -> Vec<Rc<Share>> {
    HOLDERS.with_borrow(|holders| holders.iter().filter_map(Weak::upgrade).collect())
}

fn total_bytes() -> u64 {
    holders().iter().map(|share| share.bytes.get()).sum()
}

async fn wait_until(is_done: impl Fn() -> bool) {
    // All of this runs on one thread, so nothing changes between the look and the wait.
    while !is_done() {
        CHANGED.listen().await;
    }
}

#[cfg(test)]
mod tests {
    use smol::future::{block_on, poll_once};

    use super::*;

    fn request(held: u64, growth: u64) -> SpaceRequest {
        SpaceRequest {
            held,
            growth,
            later_growth: 0,
            rewritten: 0,
            free: 1 << 40,
        }
    }

    #[test]
    fn the_largest_claim_gives_way_to_a_small_one() {
        let config = TempConfig {
            max_bytes: 100,
            ..TempConfig::default()
        };
        let large = Claim::restartable();
        let small = Claim::restartable();
        block_on(large.grow(&request(0, 95), &config)).unwrap();
        let ten = request(0, 10);
        let mut waiting = Box::pin(small.grow(&ten, &config));
        assert!(block_on(poll_once(&mut waiting)).is_none());
        assert!(block_on(poll_once(large.wait_until_displaced())).is_some());
        assert!(block_on(poll_once(small.wait_until_displaced())).is_none());
        drop(large);
        assert!(block_on(waiting).is_ok());
    }

    #[test]
    fn half_of_the_disk_stays_free() {
        let claim = Claim::restartable();
        let grow = |held, free| {
            block_on(claim.grow(
                &SpaceRequest {
                    free,
                    ..request(held, 10)
                },
                &TempConfig::default(),
            ))
        };
        assert!(grow(40, 60).is_ok());
        assert!(grow(50, 50).unwrap_err().message.contains("temp_dir"));
    }

    #[test]
    fn a_write_keeps_its_space_while_a_read_can_start_again() {
        let config = TempConfig {
            max_bytes: 100,
            ..TempConfig::default()
        };
        let write = Claim::one_shot();
        let read = Claim::restartable();
        block_on(write.grow(&request(0, 95), &config)).unwrap();
        assert!(block_on(poll_once(read.grow(&request(0, 10), &config))).is_none());
        assert!(block_on(poll_once(read.wait_until_displaced())).is_some());
        assert!(block_on(poll_once(write.wait_until_displaced())).is_none());
    }

    #[test]
    fn the_daily_allowance_counts_rewrites_and_starts_afresh() {
        let config = TempConfig {
            max_bytes_per_day: Some(100),
            ..TempConfig::default()
        };
        let claim = Claim::restartable();
        let grow = |growth, rewritten| {
            block_on(claim.grow(
                &SpaceRequest {
                    rewritten,
                    ..request(0, growth)
                },
                &config,
            ))
        };
        assert!(grow(60, 0).is_ok());
        assert!(grow(20, 30).unwrap_err().message.contains("within 24 h"));
        assert!(grow(11, 0).is_err());
        assert!(grow(10, 0).is_ok());
        assert_eq!(TODAY.get().add(5, Instant::now() + DAY / 2).written, 105);
        assert_eq!(TODAY.get().add(5, Instant::now() + DAY).written, 5);
    }
}
