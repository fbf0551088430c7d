//! The logger in the guest: Debian's sqlite3 shell, driven by the script `root/usr/bin/log-readings`.

use std::fs;
use std::time::Duration;

use crate::guest::Guest;
use crate::support::Scratch;
use crate::support::readings::{self, CREATE_TABLE, Ids, Report};

/// The rows that each file starts with. Enough for sorts of more than 4 MiB, which spill, and few enough that
/// the window ends within the default `query_timeout` under emulation on an idle host.
pub const READINGS: u64 = 200_000;
/// Each journal mode has a file of its own, and a source of the same name.
pub const JOURNAL_MODES: [&str; 2] = ["wal", "delete"];

const STATE: &str = "/run/logger";

/// A running logger. It rotates its file at most once.
pub struct Logger {
    file: String,
}

/// Puts the files of readings and the logger's SQL on the guest's future disk.
pub fn lay_out(folder: &Scratch) {
    folder.write("root/data/create.sql", CREATE_TABLE);
    folder.write(
        "root/data/insert.sql",
        readings::insert_sql("SELECT @ID@ AS id"),
    );
    let original = folder.file("readings.db");
    readings::create(&original, READINGS);
    for mode in JOURNAL_MODES {
        fs::copy(&original, folder.file(&format!("root{}", file_for(mode)))).unwrap();
    }
}

/// The sections of rowgate's config that name those files.
pub fn sources() -> String {
    JOURNAL_MODES
        .map(|mode| format!("[[sources]]\nname = '{mode}'\ndsn = '{}'\n", file_for(mode)))
        .concat()
}

impl Logger {
    /// Returns after the first commit.
    pub fn start(guest: &mut Guest, journal_mode: &str) -> Self {
        let file = file_for(journal_mode);
        guest.sh(&format!(
            "rm -rf {STATE}; mkdir {STATE}
             log-readings {file} {journal_mode} {READINGS} </dev/null >>{STATE}/errors 2>&1 &"
        ));
        guest.wait_until(&format!("[ -s {STATE}/commits ]"));
        let has_wal = guest.sh(&format!("ls {file}*")).contains("-wal");
        assert_eq!(
            has_wal,
            journal_mode == "wal",
            "the logger is in the wrong journal mode"
        );
        Self { file }
    }

    /// The id of the newest committed row.
    pub fn last_id(&self, guest: &Guest) -> u64 {
        parse_commit(&guest.sh(&format!("tail -n 1 {STATE}/commits"))).0
    }

    /// Returns at once, and has the logger rotate its file after `delay`.
    pub fn rotate_after(&self, guest: &Guest, delay: Duration) {
        let seconds = delay.as_secs_f64();
        guest.sh(&format!(
            "(sleep {seconds:.2}; : >{STATE}/rotate) </dev/null >/dev/null 2>&1 &"
        ));
    }

    /// Waits for the rotation, and gives the ids in the archive.
    pub fn await_rotation(&self, guest: &mut Guest) -> Ids {
        guest.wait_until(&format!("[ -s {STATE}/rotated ]"));
        1..=guest.sh(&format!("cat {STATE}/rotated")).parse().unwrap()
    }

    /// Stops a logger that was told to rotate, and inspects both files with a new sqlite3 shell.
    pub fn stop(self, guest: &mut Guest) -> Report {
        let archived = self.await_rotation(guest);
        guest.sh(&format!(": >{STATE}/stop"));
        guest.wait_until(&format!("[ -e {STATE}/stopped ]"));
        let commits: Vec<_> = guest
            .sh(&format!("cat {STATE}/commits"))
            .lines()
            .map(parse_commit)
            .collect();
        let (last_id, _) = commits[commits.len() - 1];
        let mut report = Report {
            commits: last_id - READINGS,
            failed_commits: guest
                .sh(&format!("cat {STATE}/errors"))
                .lines()
                .map(String::from)
                .collect(),
            longest_commit: commits.iter().map(|(_, time)| *time).max().unwrap(),
            ..Report::default()
        };
        let current = archived.end() + 1..=last_id;
        inspect(guest, &format!("{}.1", self.file), archived, &mut report);
        inspect(guest, &self.file, current, &mut report);
        report
    }
}

fn file_for(journal_mode: &str) -> String {
    format!("/data/readings-{journal_mode}.db")
}

/// A line of the file `commits`: the newest id, and how long the commit took.
fn parse_commit(line: &str) -> (u64, Duration) {
    let (id, hundredths) = line.split_once(' ').unwrap();
    (
        id.parse().unwrap(),
        Duration::from_millis(10) * hundredths.parse().unwrap(),
    )
}

/// Adds to the report what is missing from a file that should hold `ids`, or wrong with it.
fn inspect(guest: &Guest, file: &str, ids: Ids, report: &mut Report) {
    let in_range = format!("id BETWEEN {} AND {}", ids.start(), ids.end());
    let sql = format!(
        "PRAGMA integrity_check;
         SELECT 'holds a row of another file' FROM r WHERE NOT {in_range} LIMIT 1;
         SELECT count(*) FROM r"
    );
    let output = guest.sh(&format!("sqlite3 {file} \"{sql}\" 2>&1 || true"));
    let found = output
        .strip_prefix("ok\n")
        .and_then(|count| count.parse::<u64>().ok());
    if found.is_none() {
        report.damage.push(format!("{file}: {output}"));
    }
    report.lost_rows += ids.count() as u64 - found.unwrap_or(0);
}
