//! Reading a SQLite file while its logger writes, closes and rotates it. The logger comes first.

mod snapshots;

use std::time::Duration;
use std::{fs, thread};

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::sqlite::{NEEDS, NUMBERS, open_files, serve_with, wait_until_busy};
use crate::support::readings::{self, Journal, Logger, QUESTIONS};
use crate::support::{Mcp, Scratch, Suite, tests, wait_until};

/// Their file is too large to be copied into memory.
const READINGS: u64 = 100_000;
const PATIENT: &str = "query_timeout = '55s'";
/// Starts a logger that either keeps its file open or reopens it.
type Start = fn(&str, Journal) -> Logger;

pub fn register(suite: &mut Suite) {
    let habits: [(&str, Start); 2] = [
        ("stays_open", Logger::start),
        ("reopens", Logger::start_reopening),
    ];
    for (habit, start) in habits {
        for journal in [Journal::Wal, Journal::Delete] {
            let name = |test| format!("sqlite_logger::{test}::{journal:?}_{habit}").to_lowercase();
            suite.case(NEEDS, &name("answers_while_it_writes"), move || {
                answers_while_it_writes(start, journal)
            });
            suite.case(NEEDS, &name("it_rotates_during_a_query"), move || {
                it_rotates_during_a_query(start, journal)
            });
        }
    }
    suite.add(
        NEEDS,
        tests![
            a_wal_file_is_rotated_or_replaced_right_after_a_read,
            a_query_starts_again_on_the_new_file,
            nothing_is_held_or_left_behind_after_the_last_answer,
            a_full_answer_starts_again_on_a_large_schema,
            a_writer_that_reopens_at_once_is_read_from_a_copy,
            a_cancelled_write_leaves_the_file_readable
        ],
    );
    snapshots::register(suite);
}

fn logged_file(folder: &Scratch, count: u64) -> String {
    let file = folder.file("log.db");
    readings::create(&file, count);
    file
}

/// Counts the readings before and after some work that outlasts several commits, and gives both counts.
fn slow_counts(steps: u64) -> String {
    format!(
        "{NUMBERS} SELECT (SELECT count(*) FROM r), (SELECT max(i) FROM (SELECT i FROM n LIMIT {steps})),
         (SELECT count(v) FROM r)"
    )
}

#[track_caller]
fn assert_one_state(rows: &str) {
    let rows: Value = serde_json::from_str(rows).unwrap();
    assert_eq!(
        rows[0][0], rows[0][2],
        "the query saw two states of the file"
    );
}

fn answers_while_it_writes(start: Start, journal: Journal) {
    let folder = Scratch::new();
    let file = logged_file(&folder, READINGS);
    let logger = start(&file, journal);
    let mut mcp = serve_with(&file, PATIENT);
    for question in QUESTIONS {
        let committed = logger.last_id();
        let seen = question.assert_right(&mcp.query(&question.sql()));
        logger.assert_was_current(&seen, committed);
    }
    logger.stop().assert_unharmed();
}

fn it_rotates_during_a_query(start: Start, journal: Journal) {
    let folder = Scratch::new();
    let file = logged_file(&folder, 1000);
    let logger = start(&file, journal);
    let mut mcp = serve_with(&file, PATIENT);
    let call = rotate_during_a_query(&mut mcp, &logger);
    wait_for_commits(&logger, 3);
    mcp.cancel(call);
    assert_eq!(mcp.rows("SELECT min(id) > 1000 FROM r"), "[[1]]");
    logger.stop().assert_unharmed();
}

fn a_query_starts_again_on_the_new_file() {
    for journal in [Journal::Wal, Journal::Delete] {
        let folder = Scratch::new();
        let file = logged_file(&folder, 1000);
        let logger = Logger::start(&file, journal);
        let mut mcp = serve_with(&file, PATIENT);
        let call = rotate_during_a_query(&mut mcp, &logger);
        assert_eq!(mcp.answer(call).rows(), r#"[["new"]]"#);
        logger.stop().assert_unharmed();
    }
}

/// On the first file the query gives one row and then never ends.
fn rotate_during_a_query(mcp: &mut Mcp, logger: &Logger) -> u64 {
    let call = mcp.send_query(
        "WITH RECURSIVE n(first_id, step) AS
           (SELECT min(id), 0 FROM r UNION ALL SELECT first_id, 1 FROM n WHERE first_id = 1)
         SELECT iif(first_id = 1, 'old', 'new') FROM n WHERE step = 0",
    );
    wait_until_busy(mcp);
    wait_for_commits(logger, 3);
    logger.rotate();
    call
}

fn wait_for_commits(logger: &Logger, count: u64) {
    let before = logger.last_id();
    wait_until("the logger has committed", || {
        logger.last_id() >= before + count
    });
}

fn a_wal_file_is_rotated_or_replaced_right_after_a_read() {
    let folder = Scratch::new();
    let schema = "PRAGMA journal_mode = WAL; CREATE TABLE log (n)";
    let fill = |count| format!("{NUMBERS} INSERT INTO log SELECT i FROM n LIMIT {count}");
    let file = folder.sqlite("log.db", schema);
    let mut mcp = Mcp::serve(&[&file]);

    let logger = Connection::open(&file).unwrap();
    logger
        .execute_batch("DELETE FROM log; DELETE FROM log")
        .unwrap();
    assert_eq!(mcp.rows("SELECT count(*) FROM log"), "[[0]]");
    logger.execute_batch(&fill(500)).unwrap();
    drop(logger);
    fs::rename(&file, folder.file("archive.db")).unwrap();
    let logger = Connection::open(&file).unwrap();
    logger
        .execute_batch(&format!("{schema}; {}", fill(7)))
        .unwrap();
    assert_eq!(mcp.rows("SELECT count(*) FROM log"), "[[7]]");

    drop(logger);
    fs::rename(
        folder.sqlite("new.db", &format!("{schema}; {}", fill(30))),
        &file,
    )
    .unwrap();
    assert_eq!(mcp.rows("SELECT count(*) FROM log"), "[[30]]");
    let archive = Connection::open(folder.file("archive.db")).unwrap();
    assert_eq!(
        archive.query_row("SELECT count(*) FROM log", [], |row| row.get(0)),
        Ok(500)
    );
}

fn nothing_is_held_or_left_behind_after_the_last_answer() {
    let folder = Scratch::new();
    let file = folder.sqlite(
        "log.db",
        "PRAGMA journal_mode = WAL; CREATE TABLE log AS SELECT 1 AS n",
    );
    let mut mcp = Mcp::serve(&[&file]);
    assert_eq!(
        mcp.rows("SELECT n, journal_mode FROM log, pragma_journal_mode"),
        r#"[[1,"wal"]]"#
    );
    assert_eq!(
        fs::read_dir(folder.path()).unwrap().count(),
        1,
        "reading made a file"
    );

    let holds_the_file = |mcp: &Mcp| {
        open_files(mcp)
            .iter()
            .any(|(_, name)| name.starts_with(&file))
    };
    let writer = Connection::open(&file).unwrap();
    writer
        .execute_batch("UPDATE log SET n = 2; UPDATE log SET n = 3")
        .unwrap();
    let call = mcp.send_query(&format!("{NUMBERS} SELECT max(i) FROM log CROSS JOIN n"));
    wait_until("the query has the file open", || holds_the_file(&mcp));
    mcp.cancel(call);
    assert_eq!(mcp.rows("SELECT n FROM log"), "[[3]]");
    wait_until("the file is let go", || !holds_the_file(&mcp));
}

/// The attempt that was lost has left the answer full, which must not stop the next one from loading the schema.
fn a_full_answer_starts_again_on_a_large_schema() {
    let folder = Scratch::new();
    let file = logged_file(&folder, 2000);
    let tables: String = (0..600)
        .map(|n| format!("CREATE TABLE t{n} (a, b, c, d);"))
        .collect();
    folder.sqlite("log.db", &format!("BEGIN; {tables} COMMIT"));
    let logger = Logger::start_reopening(&file, Journal::Wal);
    let mut mcp = serve_with(&file, PATIENT);
    let before = logger.last_id();
    while logger.last_id() < before + 30 {
        assert!(
            mcp.query("SELECT *, printf('%200d', id) FROM r")
                .table()
                .truncated
        );
    }
    logger.stop().assert_unharmed();
}

/// Such a writer is hardly ever without a WAL, which is empty in the first order of steps and not in the second.
fn a_writer_that_reopens_at_once_is_read_from_a_copy() {
    for commits_before_its_pause in [false, true] {
        let folder = Scratch::new();
        let file = logged_file(&folder, 20_000);
        let commit = |writer: &Connection| {
            writer
                .execute_batch("INSERT INTO r (v) VALUES (1)")
                .unwrap()
        };
        folder.sqlite("log.db", "PRAGMA journal_mode = WAL");
        let mut mcp = serve_with(&file, PATIENT);
        thread::scope(|scope| {
            let reading = scope.spawn(|| assert_one_state(&mcp.rows(&slow_counts(3_000_000))));
            while !reading.is_finished() {
                let writer = Connection::open(&file).unwrap();
                writer
                    .execute_batch("PRAGMA journal_mode = WAL; SELECT max(id) FROM r")
                    .unwrap();
                if commits_before_its_pause {
                    commit(&writer);
                }
                thread::sleep(Duration::from_millis(100));
                if !commits_before_its_pause {
                    commit(&writer);
                }
            }
        });
    }
}

fn a_cancelled_write_leaves_the_file_readable() {
    let folder = Scratch::new();
    let file = logged_file(&folder, 10);
    let size = fs::metadata(&file).unwrap().len();
    let mut mcp = serve_with(
        &file,
        "readonly = false\nallow_writes = true\nmax_connections = 1",
    );
    let sql = format!("INSERT INTO r (tag) {NUMBERS} SELECT printf('%50d', i) FROM n");
    let call = mcp.send_call("execute_write", json!({"query": sql}));
    wait_until("the write has reached the file", || {
        fs::metadata(&file).unwrap().len() > size
    });
    mcp.cancel(call);
    assert_eq!(mcp.rows("SELECT count(*) FROM r"), "[[10]]");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
