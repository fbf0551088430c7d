//! The memory and processor time of a process together with its children, such as SQLite's helpers.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, thread};

/// Each sample reads about every process on the machine, so a shorter pause would slow what is measured.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(50);

// Fields of `/proc/PID/stat`, numbered as in proc(5).
const PARENT: usize = 4;
const FLAGS: usize = 9;
/// User and system time of the process, then of the children that it has waited for.
const TIMES: [usize; 4] = [14, 15, 16, 17];
/// The flag of a child that has not yet started its program.
const FORKED_WITHOUT_EXEC: u64 = 0x40;

/// One reading of a process and its children, added up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    /// Memory in use now: the sum of `Pss`, which counts the code that the processes share once.
    ///
    /// `Pss` undercounts pages that other programs map too, such as the C library's. So this is never less
    /// than all anonymous memory plus the largest process's mapped files. For a lone process that is `VmRSS`.
    pub resident_kib: u64,
    /// The sum of each living process's `VmHWM`.
    ///
    /// It overcounts: shared code counts once for each process, and their peaks need not coincide.
    /// It misses a child that has ended, which [`Self::peak_kib_during`] makes up for.
    /// Like the figure above, it leaves out the kernel's page tables and its cache of files.
    pub peak_kib: u64,
    /// Processor time in clock ticks. It includes children that have ended.
    pub cpu_ticks: u64,
}

impl Footprint {
    /// Measures a running process and its children.
    pub fn of(pid: u32) -> Self {
        let mut records = vec![read_record(pid).expect("the process is running")];
        records.extend(children(pid).filter_map(read_record));
        Self::from_records(records.iter().map(String::as_str))
    }

    /// Runs `work`, and gives its result with the highest peak that was seen meanwhile or just after.
    /// A child that ends is missing only what it grew by since the last sample.
    pub fn peak_kib_during<T>(pid: u32, work: impl FnOnce() -> T) -> (T, u64) {
        let (working, done) = mpsc::channel::<()>();
        thread::scope(|scope| {
            let sampler = scope.spawn(move || {
                let mut peak_kib = 0;
                while done.recv_timeout(SAMPLE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    peak_kib = peak_kib.max(Self::of(pid).peak_kib);
                }
                peak_kib.max(Self::of(pid).peak_kib)
            });
            let result = work();
            drop(working);
            (result, sampler.join().unwrap())
        })
    }

    /// Adds up processes that were read elsewhere, the parent first.
    /// A record is the text of one process's `stat`, `status` and `smaps_rollup`, in that order.
    pub fn from_records<'a>(records: impl IntoIterator<Item = &'a str>) -> Self {
        let mut total = Self::default();
        let mut anonymous_kib = 0;
        let mut most_mapped_kib = 0;
        for (position, record) in records.into_iter().enumerate() {
            // Until it starts its program, a child shows its parent's memory as its own.
            let has_started =
                stat_field(record, FLAGS).is_some_and(|flags| flags & FORKED_WITHOUT_EXEC == 0);
            if position > 0 && !has_started {
                continue;
            }
            // A process that has ended has no lines about memory.
            let kib = |name| named_number(record, name).unwrap_or(0);
            total.resident_kib += kib("Pss");
            total.peak_kib += kib("VmHWM");
            total.cpu_ticks += TIMES
                .iter()
                .filter_map(|&field| stat_field(record, field))
                .sum::<u64>();
            anonymous_kib += kib("RssAnon");
            most_mapped_kib = most_mapped_kib.max(kib("RssFile") + kib("RssShmem"));
        }
        total.resident_kib = total.resident_kib.max(anonymous_kib + most_mapped_kib);
        // The counters behind `VmHWM` lag by some pages, while `Pss` is counted exactly.
        total.peak_kib = total.peak_kib.max(total.resident_kib);
        total
    }
}

/// The number on a line such as `VmHWM:  5312 kB`.
pub fn named_number(text: &str, name: &str) -> Option<u64> {
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    value.trim_end_matches("kB").trim().parse().ok()
}

/// Not every kernel lists a process's children, so this asks each process for its parent.
pub fn children(parent: u32) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(move |pid| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        stat_field(&stat, PARENT) == Some(parent.into())
    })
}

fn read_record(pid: u32) -> Option<String> {
    let read = |name| fs::read_to_string(format!("/proc/{pid}/{name}")).ok();
    Some(read("stat")? + &read("status")? + &read("smaps_rollup").unwrap_or_default())
}

fn stat_field(record: &str, number: usize) -> Option<u64> {
    // The second field is the name, in brackets, and may hold spaces.
    let (_, from_third) = record.lines().next()?.rsplit_once(") ")?;
    from_third.split(' ').nth(number - 3)?.parse().ok()
}
