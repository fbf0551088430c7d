//! The audit log's writer. It has a thread of its own, so a slow disk never holds up the protocol.

mod file;

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use smol::channel::{self, Receiver, Sender};

use crate::config::AuditConfig;
use crate::runtime;

/// Lines that wait for the disk. Past this, a line is lost.
const QUEUE_BYTES: usize = 512 << 10;
const STACK_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Audit {
    /// Started by the first line.
    writer: OnceCell<Sender<Entry>>,
    counts: Arc<Counts>,
}

#[derive(Default)]
struct Counts {
    queued_bytes: AtomicUsize,
    lost: AtomicUsize,
    /// Lost since the last line that was written.
    gap: AtomicUsize,
}

struct Entry {
    log: Arc<AuditConfig>,
    /// A JSON object without its closing brace.
    line: String,
    durable: bool,
    written: Sender<()>,
}

/// Says whether a line was written.
pub struct Receipt(Receiver<()>);

impl Audit {
    /// Never waits. `line` is a JSON object without its closing brace.
    pub fn append(&self, log: &Arc<AuditConfig>, line: String, durable: bool) -> Receipt {
        let (written, receipt) = channel::bounded(1);
        let bytes = line.len();
        let entry = Entry {
            log: log.clone(),
            line,
            durable,
            written,
        };
        let has_room = self.counts.queued_bytes.fetch_add(bytes, Relaxed) < QUEUE_BYTES;
        if !has_room
            || self
                .writer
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
                    counts.write(&entry);
                    counts.queued_bytes.fetch_sub(entry.line.len(), Relaxed);
                }
            });
        sender
    }
}

/// What is wrong with the log's path, if anything is.
pub fn problem(log: &AuditConfig) -> Option<String> {
    let error = file::open(&log.path).err()?;
    Some(format!(
        "cannot open the audit log {}: {error}",
        log.path.display()
    ))
}

impl Counts {
    fn write(
        &self,
        Entry {
            log,
            line,
            durable,
            written,
        }: &Entry,
    ) {
        let gap = self.gap.load(Relaxed);
        let line = if gap > 0 {
            format!("{line},\"lost_before\":{gap}}}\n")
        } else {
            format!("{line}}}\n")
        };
        if let Err(error) = file::append(log, &line, *durable) {
            return self.lose(log, &error);
        }
        if gap > 0 {
            self.gap.fetch_sub(gap, Relaxed);
            log::warn!("the audit log works again; {gap} lines were lost");
        }
        let _ = written.try_send(());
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
