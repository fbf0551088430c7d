//! A data logger that knows nothing of rowgate: it commits one reading ten times a second.
//!
//! While it runs, the test must open its file only through SQLite. Closing any other handle to a file
//! drops all of this process's locks on it.

use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags};

use super::{CREATE_TABLE, Ids, insert_sql};

const BUSY_TIMEOUT: Duration = Duration::from_secs(1);
const COMMIT_INTERVAL: Duration = Duration::from_millis(100);

/// The logger's `PRAGMA journal_mode`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Journal {
    Wal,
    /// SQLite's default rollback journal.
    Delete,
    Truncate,
    Persist,
}

/// Logs on a thread of its own until it is stopped or dropped.
pub struct Logger {
    writer: Arc<Mutex<Writer>>,
    /// Nothing is sent: the thread ends when this is dropped.
    keep_running: Sender<()>,
    thread: JoinHandle<()>,
}

/// How the logger fared while its file was being read.
#[derive(Debug, Default)]
pub struct Report {
    pub commits: u64,
    /// The error of each commit that failed.
    pub failed_commits: Vec<String>,
    /// Includes the wait for locks, and any opening and closing of the file.
    pub longest_commit: Duration,
    /// Rows that were committed, or there from the start, and are no longer in their file.
    pub lost_rows: u64,
    /// What else is wrong with the file or its archives.
    pub damage: Vec<String>,
}

impl Logger {
    /// Switches a file of readings to `journal`, and appends to it over one connection.
    pub fn start(file: &str, journal: Journal) -> Self {
        Self::spawn(Writer::new(file, journal, true))
    }

    /// Like [`Self::start`], but it opens and closes the file for each commit, as a script would.
    pub fn start_reopening(file: &str, journal: Journal) -> Self {
        Self::spawn(Writer::new(file, journal, false))
    }

    /// Closes the file, renames it to `FILE.1` (then `.2`), and creates it anew with the next reading.
    /// It returns when that is done. Like a simple logger, it leaves any `-wal` file where it is.
    pub fn rotate(&self) {
        self.writer.lock().unwrap().rotate();
    }

    /// The id of the newest committed row.
    pub fn last_id(&self) -> u64 {
        self.writer.lock().unwrap().last_id
    }

    /// Checks that a query saw one file as it once was, and no older than when the query was sent.
    /// `committed` is [`Self::last_id`] from just before that.
    #[track_caller]
    pub fn assert_was_current(&self, seen: &Ids, committed: u64) {
        let files = self.writer.lock().unwrap().files();
        let is_one_file = files
            .iter()
            .any(|(_, ids)| ids.start() == seen.start() && ids.contains(seen.end()));
        assert!(is_one_file, "no file ever held the ids {seen:?}: {files:?}");
        assert!(
            *seen.end() >= committed,
            "the query saw {seen:?} after {committed} was committed"
        );
    }

    /// Stops logging, closes the file, and inspects it and each archive over a new connection.
    pub fn stop(self) -> Report {
        drop(self.keep_running);
        self.thread.join().unwrap();
        let writer = Arc::into_inner(self.writer).unwrap().into_inner().unwrap();
        let files = writer.files();
        drop(writer.connection);
        let mut report = writer.report;
        for (file, ids) in files {
            report.inspect(&file, ids);
        }
        report
    }

    fn spawn(writer: Writer) -> Self {
        let writer = Arc::new(Mutex::new(writer));
        let (keep_running, stopped) = mpsc::channel();
        let shared = Arc::clone(&writer);
        let thread = thread::spawn(move || {
            loop {
                let next_commit = Instant::now() + COMMIT_INTERVAL;
                shared.lock().unwrap().commit("");
                // Even a late logger pauses, so that the test's thread gets its turn at the mutex.
                let pause = next_commit
                    .saturating_duration_since(Instant::now())
                    .max(COMMIT_INTERVAL / 10);
                if stopped.recv_timeout(pause) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        });
        Self {
            writer,
            keep_running,
            thread,
        }
    }
}

impl Report {
    pub fn is_unharmed(&self) -> bool {
        self.commits > 0
            && self.failed_commits.is_empty()
            && self.lost_rows == 0
            && self.damage.is_empty()
    }

    #[track_caller]
    pub fn assert_unharmed(&self) {
        assert!(self.is_unharmed(), "the logger was harmed: {self:#?}");
    }

    fn inspect(&mut self, file: &str, ids: Ids) {
        let written = ids.end() + 1 - ids.start();
        match count_rows_if_sound(file, &ids) {
            Ok(found) => self.lost_rows += written - found,
            Err(fault) => {
                self.lost_rows += written;
                self.damage.push(format!("{file}: {fault}"));
            }
        }
    }
}

/// The state of the logger's thread.
struct Writer {
    file: String,
    journal: Journal,
    stays_open: bool,
    connection: Option<Connection>,
    first_id: u64,
    last_id: u64,
    archives: Vec<(String, Ids)>,
    report: Report,
}

impl Writer {
    fn new(file: &str, journal: Journal, stays_open: bool) -> Self {
        let connection = open(file, journal).unwrap();
        Self {
            file: file.into(),
            journal,
            stays_open,
            first_id: select_number(&connection, "SELECT min(id) FROM r").unwrap(),
            last_id: select_number(&connection, "SELECT max(id) FROM r").unwrap(),
            connection: stays_open.then_some(connection),
            archives: Vec::new(),
            report: Report::default(),
        }
    }

    /// Commits `setup` and the next reading together. After a failure, the next commit has the same id.
    fn commit(&mut self, setup: &str) {
        let began = Instant::now();
        match self.insert_next(setup) {
            Ok(()) => {
                self.last_id += 1;
                self.report.commits += 1;
            }
            Err(error) => self.report.failed_commits.push(error.to_string()),
        }
        self.report.longest_commit = self.report.longest_commit.max(began.elapsed());
    }

    /// A failure closes the connection, which rolls the transaction back.
    fn insert_next(&mut self, setup: &str) -> rusqlite::Result<()> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => open(&self.file, self.journal)?,
        };
        let insert = insert_sql(&format!("SELECT {} AS id", self.last_id + 1));
        connection.execute_batch(&format!("BEGIN IMMEDIATE; {setup}; {insert}; COMMIT"))?;
        self.connection = self.stays_open.then_some(connection);
        Ok(())
    }

    fn rotate(&mut self) {
        self.connection = None;
        let archive = format!("{}.{}", self.file, self.archives.len() + 1);
        fs::rename(&self.file, &archive).unwrap();
        self.archives.push((archive, self.first_id..=self.last_id));
        self.first_id = self.last_id + 1;
        self.commit(CREATE_TABLE);
    }

    /// Each archive and the current file, with the ids that it should hold.
    fn files(&self) -> Vec<(String, Ids)> {
        let mut files = self.archives.clone();
        files.push((self.file.clone(), self.first_id..=self.last_id));
        files
    }
}

fn open(file: &str, journal: Journal) -> rusqlite::Result<Connection> {
    let connection = Connection::open(file)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let wanted = format!("{journal:?}").to_lowercase();
    let pragma = format!("PRAGMA journal_mode = {wanted}");
    let mode: String = connection.query_row(&pragma, [], |row| row.get(0))?;
    assert_eq!(mode, wanted, "the journal mode of {file}");
    Ok(connection)
}

/// Fails if the file is corrupt, or holds a row that belongs in another.
fn count_rows_if_sound(file: &str, ids: &Ids) -> Result<u64, Box<dyn std::error::Error>> {
    let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let verdict: String = connection.query_row("PRAGMA integrity_check", [], |row| row.get(0))?;
    if verdict != "ok" {
        return Err(verdict.into());
    }
    let strays = format!(
        "SELECT count(*) FROM r WHERE id < {} OR id > {}",
        ids.start(),
        ids.end()
    );
    if select_number(&connection, &strays)? > 0 {
        return Err(format!("it holds rows outside {ids:?}").into());
    }
    Ok(select_number(&connection, "SELECT count(*) FROM r")?)
}

fn select_number(connection: &Connection, sql: &str) -> rusqlite::Result<u64> {
    connection
        .query_row(sql, [], |row| row.get::<_, u32>(0))
        .map(u64::from)
}
