//! What a server and its children did during a span of time.
//!
//! `/proc/PID/stat` counts in ticks of 10 ms, which is too coarse for a lookup. The scheduler counts nanoseconds, but
//! only for each living thread, so a thread that ends within the span is missed.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::support::{children, named_number};

/// The counters of one thread, or their growth over all of a server's threads.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub processor_time: Duration,
    /// How often a thread was given a processor.
    pub wakeups: u64,
    /// To files, pipes and sockets alike.
    pub written_bytes: u64,
}

/// The counters at the start of a span, by each thread's folder in `/proc`.
pub struct Watch {
    pid: u32,
    before: HashMap<PathBuf, Activity>,
}

impl Activity {
    pub fn watch(pid: u32) -> Watch {
        let before = read_threads(pid);
        assert!(
            !before.is_empty(),
            "/proc has no schedstat or no io for the server"
        );
        Watch { pid, before }
    }

    fn read(thread: &Path) -> Option<Self> {
        let schedstat = fs::read_to_string(thread.join("schedstat")).ok()?;
        let numbers: Vec<u64> = schedstat.split_whitespace().flat_map(str::parse).collect();
        let [running_nanos, _waiting_nanos, wakeups] = numbers[..] else {
            return None;
        };
        let io = fs::read_to_string(thread.join("io")).ok()?;
        Some(Self {
            processor_time: Duration::from_nanos(running_nanos),
            wakeups,
            written_bytes: named_number(&io, "wchar")?,
        })
    }
}

impl Watch {
    pub fn finish(self) -> Activity {
        let mut total = Activity::default();
        for (thread, now) in read_threads(self.pid) {
            let before = self.before.get(&thread).copied().unwrap_or_default();
            total.processor_time += now.processor_time - before.processor_time;
            total.wakeups += now.wakeups - before.wakeups;
            total.written_bytes += now.written_bytes - before.written_bytes;
        }
        total
    }
}

fn read_threads(pid: u32) -> HashMap<PathBuf, Activity> {
    let processes = children(pid).chain([pid]);
    let folders = processes.flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")));
    let threads = folders.flatten().flatten().map(|entry| entry.path());
    threads
        .filter_map(|thread| Activity::read(&thread).map(|counters| (thread, counters)))
        .collect()
}
