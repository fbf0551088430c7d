//! The idle connections of all sources, under one limit of memory for the process.
//!
//! A connection closes at its source's `idle_timeout`. Over the limit, those that have waited longest close sooner:
//! at once when a new connection is about to open, and otherwise when they have waited a second. So a steady load keeps
//! its connections, and the memory of all open ones is bounded by this limit and by the calls that run.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::time::{Duration, Instant};

use smol::{Task, Timer};

use super::worker::Worker;
use crate::runtime;

/// How long an idle connection may take to say goodbye before it is cut.
pub const CLOSE_GRACE: Duration = Duration::from_secs(1);

/// The memory of all idle connections: about 20 connections to servers, or five and a SQLite helper.
const LIMIT_BYTES: usize = 4600 << 10;
const LONGEST_WAIT_OVER_LIMIT: Duration = Duration::from_secs(1);

thread_local! {
    // Leaked like the executor, so that no task is dropped in the middle of the thread's teardown.
    static IDLE: &'static RefCell<Idle> = Box::leak(Box::default());
}

/// The process's idle connections, and the one timer that closes them.
#[derive(Default)]
struct Idle {
    /// The one that has waited longest comes first.
    entries: VecDeque<Entry>,
    /// With no connection idle, no further alarm is set.
    alarm: Option<Alarm>,
}

/// When the connections are next looked at. Dropping it cancels that.
struct Alarm {
    due: Instant,
    _task: Task<()>,
}

/// One idle connection.
struct Entry {
    source_id: usize,
    worker: Worker,
    since: Instant,
    timeout: Duration,
}

/// Keeps a connection for the next call to its source, for `timeout` at most.
pub fn keep(source_id: usize, worker: Worker, timeout: Duration) {
    with_idle(|idle| {
        idle.entries.push_back(Entry {
            source_id,
            worker,
            since: Instant::now(),
            timeout,
        });
        idle.set_alarm();
    });
}

/// Takes the source's connection that was used last.
pub fn take(source_id: usize) -> Option<Worker> {
    with_idle(|idle| {
        let position = idle
            .entries
            .iter()
            .rposition(|entry| entry.source_id == source_id)?;
        idle.entries.remove(position).map(|entry| entry.worker)
    })
}

pub fn take_all(source_id: usize) -> Vec<Worker> {
    std::iter::from_fn(|| take(source_id)).collect()
}

/// Closes the oldest connections until the rest are within the limit. Call it before opening another.
pub fn make_room() {
    with_idle(|idle| {
        while idle.is_over_limit() {
            idle.close_at(0);
        }
    });
}

pub fn close(worker: Worker) {
    runtime::spawn(worker.stop(CLOSE_GRACE)).detach();
}

impl Idle {
    fn is_over_limit(&self) -> bool {
        let sizes = self.entries.iter().map(|entry| entry.worker.idle_bytes());
        sizes.sum::<usize>() > LIMIT_BYTES
    }

    /// The position of the connection that closes next, and when it does.
    fn next_to_close(&self) -> Option<(usize, Instant)> {
        // The newest stays whatever its size, since a large schema takes long to load again.
        let is_crowded = self.entries.len() > 1 && self.is_over_limit();
        let times = self.entries.iter().enumerate().map(|(position, entry)| {
            let wait = match position {
                0 if is_crowded => entry.timeout.min(LONGEST_WAIT_OVER_LIMIT),
                _ => entry.timeout,
            };
            (position, entry.since + wait)
        });
        times.min_by_key(|&(_, due)| due)
    }

    fn close_at(&mut self, position: usize) {
        if let Some(entry) = self.entries.remove(position) {
            close(entry.worker);
        }
    }

    /// Makes sure that an alarm rings by the time a connection is due. An earlier one stays, and sets the next when it
    /// rings.
    fn set_alarm(&mut self) {
        let Some((_, due)) = self.next_to_close() else {
            return;
        };
        if self.alarm.as_ref().is_some_and(|alarm| alarm.due <= due) {
            return;
        }
        let task = runtime::spawn(async move {
            Timer::at(due).await;
            with_idle(Self::close_overdue);
        });
        self.alarm = Some(Alarm { due, _task: task });
    }

    fn close_overdue(&mut self) {
        self.alarm = None;
        while let Some((position, due)) = self.next_to_close()
            && due <= Instant::now()
        {
            self.close_at(position);
        }
        self.set_alarm();
    }
}

fn with_idle<T>(work: impl FnOnce(&mut Idle) -> T) -> T {
    IDLE.with(|idle| work(&mut idle.borrow_mut()))
}
