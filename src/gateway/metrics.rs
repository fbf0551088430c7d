//! Counts since the process started. Reading them touches no database.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::error::Kind;

/// The upper bounds of the latency buckets.
pub const LATENCY_MS: [u64; 10] = [1, 5, 10, 50, 100, 500, 1000, 5000, 10_000, 30_000];

/// How a call ended, as the figures and the audit log tell it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Refused,
    Invalid,
    Error,
    Timeout,
    Unreachable,
    Cancelled,
}

/// The counters of the process.
pub struct Metrics {
    started: Instant,
    counts: RefCell<Figures>,
}

/// What `/metrics` and the relay's `health_check` report. A hub reads it back.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Figures {
    pub uptime_seconds: u64,
    pub memory_bytes: Option<u64>,
    pub calls: u64,
    pub refusals: u64,
    /// Calls that failed in any other way, those that timed out included.
    pub errors: u64,
    pub timeouts: u64,
    pub cancellations: u64,
    /// Requests and connections that were turned away for lack of room.
    pub overloads: u64,
    pub denials: u64,
    pub latency_sum_micros: u64,
    /// Calls that took no longer than each of [`LATENCY_MS`].
    pub latency_buckets: [u64; LATENCY_MS.len()],
    pub cache_hits: u64,
    pub cache_misses: u64,
    pub cache_bytes: u64,
    pub audit_lost: u64,
    pub reload_failed: bool,
    /// `None` where there is no relay link.
    pub link_up: Option<bool>,
    pub links: u64,
    pub sources: Vec<SourceFigures>,
}

/// What the figures say of one source.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceFigures {
    pub name: String,
    /// Whether the last attempt reached the database. `None` before the first.
    pub up: Option<bool>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        Self {
            started: Instant::now(),
            counts: RefCell::default(),
        }
    }

    /// The counts so far. Those that other parts keep, such as the cache's size, are left at zero.
    pub(super) fn counts(&self) -> Figures {
        Figures {
            uptime_seconds: self.started.elapsed().as_secs(),
            ..self.counts.borrow().clone()
        }
    }

    pub fn count(&self, change: fn(&mut Figures)) {
        change(&mut self.counts.borrow_mut());
    }

    #[cfg(feature = "hub")]
    pub fn denials(&self) -> u64 {
        self.counts.borrow().denials
    }

    pub(super) fn count_call(&self, outcome: Outcome, duration: Duration) {
        let counts = &mut *self.counts.borrow_mut();
        counts.calls += 1;
        match outcome {
            Outcome::Ok => {}
            Outcome::Refused => counts.refusals += 1,
            Outcome::Cancelled => counts.cancellations += 1,
            Outcome::Invalid | Outcome::Error | Outcome::Timeout | Outcome::Unreachable => {
                counts.errors += 1
            }
        }
        counts.timeouts += u64::from(outcome == Outcome::Timeout);
        let micros = duration.as_micros() as u64;
        counts.latency_sum_micros += micros;
        for (count, bound) in counts.latency_buckets.iter_mut().zip(LATENCY_MS) {
            *count += u64::from(micros <= bound * 1000);
        }
    }
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Refused => "refused",
            Self::Invalid => "invalid",
            Self::Error => "error",
            Self::Timeout => "timeout",
            Self::Unreachable => "unreachable",
            Self::Cancelled => "cancelled",
        }
    }
}

impl From<Kind> for Outcome {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Refused => Self::Refused,
            Kind::Invalid => Self::Invalid,
            Kind::Engine | Kind::Internal => Self::Error,
            Kind::Timeout => Self::Timeout,
            Kind::Connect(_) | Kind::Stale | Kind::Disconnected => Self::Unreachable,
        }
    }
}

/// Reads how much memory this process holds. Only Linux says.
pub(super) fn read_resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib: u64 = status
        .split_once("VmRSS:")?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()?;
    Some(kib << 10)
}
