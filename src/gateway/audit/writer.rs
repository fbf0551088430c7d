//! The audit log's writer. It has a thread of its own, so a slow disk never holds up the protocol.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use smol::channel::{self, Receiver, Sender};

use super::file::{self, Durability};
use super::line::Line;
use crate::config::AuditConfig;
use crate::json;
use crate::runtime;

/// Lines that wait for the disk. Past this, a line is lost.
const QUEUE_BYTES: usize = 512 << 10;
const STACK_BYTES: usize = 128 << 10;

/// The queue of lines on their way to the disk.
#[derive(Default)]
pub struct Writer {
    /// The way to the thread, which the first line starts.
    entries: OnceCell<Sender<Entry>>,
    counts: Arc<Counts>,
}

/// What the executor and the writing thread both keep track of.
#[derive(Default)]
struct Counts {
    queued_bytes: AtomicUsize,
    lost: AtomicUsize,
    /// The lines lost since the last line that was written.
    gap: AtomicUsize,
}

/// A line in the queue.
struct Entry {
    log: Arc<AuditConfig>,
    line: Line,
    durability: Durability,
    written: Sender<()>,
}

/// Says whether a line was written.
pub struct Receipt(Receiver<()>);

impl Writer {
    /// Queues a line. This never waits: a line that finds no room is lost.
    pub fn append(&self, log: &Arc<AuditConfig>, line: Line) -> Receipt {
        self.enqueue(log, line, Durability::Buffered)
    }

    /// Like [`Self::append`], but the line counts as written only once it is on the disk.
    pub fn append_durably(&self, log: &Arc<AuditConfig>, line: Line) -> Receipt {
        self.enqueue(log, line, Durability::Synced)
    }

    fn enqueue(&self, log: &Arc<AuditConfig>, line: Line, durability: Durability) -> Receipt {
        let (written, receipt) = channel::bounded(1);
        let bytes = line.footprint();
        let entry = Entry {
            log: log.clone(),
            line,
            durability,
            written,
        };
        let has_room = self.counts.queued_bytes.fetch_add(bytes, Relaxed) < QUEUE_BYTES;
        if !has_room
            || self
                .entries
                .get_or_init(|| self.start())
                .try_send(entry)
                .is_err()
        {
            self.counts.queued_bytes.fetch_sub(bytes, Relaxed);
            self.counts.lose(log, &"it does not keep up");
        }
        Receipt(receipt)
    }

    pub fn lost(&self) -> usize {
        self.counts.lost.load(Relaxed)
    }

    /// Waits for the lines of the calls that have ended.
    pub async fn flush(&self) {
        while self.counts.queued_bytes.load(Relaxed) > 0 {
            smol::Timer::after(std::time::Duration::from_millis(2)).await;
        }
    }

    fn start(&self) -> Sender<Entry> {
        // Bounded by `queued_bytes`.
        let (sender, entries) = channel::unbounded::<Entry>();
        let counts = self.counts.clone();
        // If it cannot start, the channel closes and every line counts as lost.
        let _ = thread::Builder::new()
            .name("audit".into())
            .stack_size(STACK_BYTES)
            .spawn(move || {
                while let Ok(entry) = entries.recv_blocking() {
                    let bytes = entry.line.footprint();
                    counts.write(entry);
                    counts.queued_bytes.fetch_sub(bytes, Relaxed);
                }
            });
        sender
    }
}

impl Counts {
    fn write(&self, entry: Entry) {
        let gap = self.gap.load(Relaxed);
        let mut line = entry.line;
        line.lost_before = gap;
        let text = json::to_string(&line) + "\n";
        if let Err(error) = file::append(&entry.log, &text, entry.durability) {
            return self.lose(&entry.log, &error);
        }
        if gap > 0 {
            self.gap.fetch_sub(gap, Relaxed);
            log::warn!("the audit log works again; {gap} lines were lost");
        }
        let _ = entry.written.try_send(());
    }

    fn lose(&self, log: &AuditConfig, cause: &dyn std::fmt::Display) {
        self.lost.fetch_add(1, Relaxed);
        // A full disk may be the one that holds this log too.
        let gap = self.gap.fetch_add(1, Relaxed) + 1;
        if gap == 1 || (gap >= 128 && gap.is_power_of_two()) {
            let path = log.path.display();
            log::error!(
                "cannot write the audit log {path}: {cause}; {gap} lost, and writes are refused"
            );
        }
    }
}

impl Receipt {
    pub async fn is_written_by(&self, deadline: Instant) -> bool {
        runtime::until(deadline, self.0.recv())
            .await
            .is_some_and(|written| written.is_ok())
    }
}
