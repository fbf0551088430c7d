//! Reading a SQLite file while its logger writes, closes and rotates it. The logger comes first.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::sqlite::{NEEDS, NUMBERS, ONE_LONG_STEP, open_files, serve_with, wait_until_busy};
use crate::support::readings::{self, Journal, Logger, QUESTIONS};
use crate::support::{Mcp, Scratch, Suite, assert_contains, tests, wait_until};

/// Their file is too large to be copied into memory.
const READINGS: u64 = 100_000;
const PATIENT: &str = "query_timeout = '55s'";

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
            a_write_that_was_rolled_back_leaves_no_trace_in_the_next_call,
            overlapping_reads_let_every_commit_pass,
            one_long_step_lets_every_commit_pass,
            a_journal_that_cannot_be_followed_is_read_from_a_copy,
            without_room_for_a_copy_the_error_gives_the_line_for_wal,
            a_snapshot_survives_every_kind_of_change,
            a_copy_over_the_file_never_mixes_two_answers,
            a_crashed_writers_journal_is_not_read_past,
            a_cancelled_write_leaves_the_file_readable,
        ],
    );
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

/// The file is then as it was, so the next call goes on with the same snapshot.
fn a_write_that_was_rolled_back_leaves_no_trace_in_the_next_call() {
    let folder = Scratch::new();
    let file = folder.sqlite(
        "log.db",
        "CREATE TABLE a AS SELECT 1 AS n; CREATE TABLE b AS SELECT 2 AS n",
    );
    let mut mcp = serve_with(&file, &format!("{PATIENT}\nmax_connections = 1"));
    let pause = format!("({NUMBERS} SELECT max(i) FROM (SELECT i FROM n LIMIT 4000000))");
    // Under an emulator, starting the helper would pass for a running query.
    mcp.rows(&format!(
        "SELECT n, {} FROM a",
        pause.replace("4000000", "9")
    ));
    let first = mcp.send_query(&format!("SELECT n, {pause} FROM a"));
    let second = mcp.send_query(&format!("SELECT n, {pause}, (SELECT n FROM b) FROM a"));

    wait_until_busy(&mcp);
    let writer = Connection::open(&file).unwrap();
    writer
        .execute_batch(
            "PRAGMA synchronous = OFF; PRAGMA busy_timeout = 0; BEGIN; UPDATE a SET n = 5",
        )
        .unwrap();
    writer.execute_batch("COMMIT").unwrap_err();
    // The writer still counts as waiting, and rowgate gives way to it meanwhile.
    thread::sleep(Duration::from_millis(100));
    writer
        .execute_batch("ROLLBACK; PRAGMA busy_timeout = 30000")
        .unwrap();
    assert_eq!(mcp.answer(first).rows(), "[[1,4000000]]");

    wait_until_busy(&mcp);
    writer
        .execute_batch("BEGIN; UPDATE b SET n = 20; UPDATE a SET n = 10; COMMIT")
        .unwrap();
    let rows = mcp.answer(second).rows();
    assert!(
        ["[[1,4000000,2]]", "[[10,4000000,20]]"].contains(&&*rows),
        "{rows}"
    );
}

fn overlapping_reads_let_every_commit_pass() {
    let folder = Scratch::new();
    let file = logged_file(&folder, 1000);
    let logger = Logger::start(&file, Journal::Delete);
    let mut mcp = serve_with(&file, PATIENT);
    let calls: Vec<u64> = (1..=8)
        .map(|call| mcp.send_query(&slow_counts(1_000_000 + call * 100_000)))
        .collect();
    calls
        .into_iter()
        .for_each(|call| assert_one_state(&mcp.answer(call).rows()));
    logger.stop().assert_unharmed();
}

fn one_long_step_lets_every_commit_pass() {
    let folder = Scratch::new();
    let file = logged_file(&folder, 10);
    let logger = Logger::start(&file, Journal::Delete);
    let mut mcp = serve_with(&file, PATIENT);
    let call = mcp.send_query(&format!("SELECT {ONE_LONG_STEP} FROM r"));
    wait_until_busy(&mcp);
    wait_for_commits(&logger, 12);
    mcp.cancel(call);
    logger.stop().assert_unharmed();
}

fn a_journal_that_cannot_be_followed_is_read_from_a_copy() {
    for journal in [Journal::Truncate, Journal::Persist] {
        let folder = Scratch::new();
        let file = logged_file(&folder, 1000);
        let logger = Logger::start(&file, journal);
        assert_one_state(&serve_with(&file, PATIENT).rows(&slow_counts(3_000_000)));
        logger.stop().assert_unharmed();
    }
}

fn without_room_for_a_copy_the_error_gives_the_line_for_wal() {
    let folder = Scratch::new();
    let file = folder.file("line 4's log.db");
    readings::create(&file, 2 * READINGS);
    let logger = Logger::start(&file, Journal::Truncate);
    let mut mcp = Mcp::with_config(&format!(
        "[security]\nmax_temp_bytes = 0\n[[sources]]\nname = 'db'\ndsn = \"{file}\""
    ));
    // It needs no temporary space of its own, so only a commit can end it.
    let error = mcp.query(&slow_counts(1 << 50)).error();
    assert_contains(
        &error,
        &format!(
            "sqlite3 '{}' 'PRAGMA journal_mode=WAL'",
            file.replace('\'', r"'\''")
        ),
    );
    assert_contains(&error, "max_temp_bytes");
    logger.stop().assert_unharmed();
}

/// Rows come and go, pages are freed and used again, and a ledger row says what the table should add up to.
fn a_snapshot_survives_every_kind_of_change() {
    let folder = Scratch::new();
    let file = folder.sqlite(
        "log.db",
        &format!(
            "CREATE TABLE t (id INTEGER PRIMARY KEY, amount, pad); CREATE INDEX by_amount ON t (amount);
             {NUMBERS} INSERT INTO t SELECT i, i * 7 % 1000, zeroblob(i % 9 * 700) FROM n LIMIT 2500;
             CREATE TABLE ledger AS SELECT count(*) AS rows, sum(amount * id + length(pad)) AS total, 0 AS commits FROM t"
        ),
    );
    // With no temporary space there is no copy, so a right answer comes from following the commits.
    let mut mcp = Mcp::with_config(&format!(
        "[security]\nmax_temp_bytes = 0\n[[sources]]\nname = 'db'\ndsn = '{file}'"
    ));
    let sql = format!(
        "{NUMBERS} SELECT commits, rows, total, (SELECT max(i) FROM (SELECT i FROM n LIMIT 600000)),
         (SELECT count(*) FROM t INDEXED BY by_amount WHERE amount >= 0),
         (SELECT sum(amount * id + length(CAST(pad || '' AS BLOB))) FROM t) FROM ledger"
    );
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let writer = scope.spawn(|| churn(&file, &is_done));
        let reading = scope.spawn(|| {
            let mut followed = 0;
            wait_until("ten answers have outlasted a commit", || {
                let answer = mcp.query(&sql);
                if answer.is_error {
                    assert_contains(&answer.text, "journal_mode=WAL");
                    return false;
                }
                let row = answer.json()["rows"][0].take();
                assert_eq!(json!([row[1], row[2]]), json!([row[4], row[5]]));
                followed +=
                    u32::from(mcp.rows("SELECT commits FROM ledger") != format!("[[{}]]", row[0]));
                followed >= 10
            });
        });
        let outcome = reading.join();
        is_done.store(true, Ordering::Relaxed);
        assert!(outcome.is_ok() && writer.join().is_ok());
    });
}

fn churn(file: &str, is_done: &AtomicBool) {
    let mut random = fastrand::Rng::with_seed(15);
    let writer = Connection::open(file).unwrap();
    // A small cache makes the larger transactions write their journal in several parts.
    writer
        .execute_batch("PRAGMA cache_size = 20; PRAGMA busy_timeout = 30000")
        .unwrap();
    while !is_done.load(Ordering::Relaxed) {
        let first = random.u32(1..2500);
        let count = random.u32(1..40);
        let range = format!("id BETWEEN {first} AND {first} + {count}");
        let change = match random.u32(0..4) {
            0 => format!("DELETE FROM t WHERE {range}"),
            1 => format!(
                "UPDATE t SET amount = (amount + 313) % 1000, pad = zeroblob(id * {count} % 6000) WHERE {range}"
            ),
            _ => format!(
                "{NUMBERS} INSERT OR IGNORE INTO t SELECT {first} + i, i, zeroblob(i * 150) FROM n LIMIT {count}"
            ),
        };
        let end = if random.u32(0..8) == 0 {
            "ROLLBACK"
        } else {
            "COMMIT"
        };
        let sync = if random.bool() { "OFF" } else { "FULL" };
        let account = "UPDATE ledger SET commits = commits + 1,
                       (rows, total) = (SELECT count(*), sum(amount * id + length(pad)) FROM t)";
        writer
            .execute_batch(&format!(
                "PRAGMA synchronous = {sync}; BEGIN; {change}; {account}; {end}"
            ))
            .unwrap();
        thread::sleep(Duration::from_millis(random.u64(5..40)));
    }
}

fn a_copy_over_the_file_never_mixes_two_answers() {
    for mode in ["DELETE", "WAL"] {
        let folder = Scratch::new();
        let export = |name, value| {
            let rows = format!("{NUMBERS} SELECT {value} AS v, zeroblob(1000) FROM n LIMIT 3000");
            folder.sqlite(
                name,
                &format!("PRAGMA journal_mode = {mode}; CREATE TABLE a AS {rows}; CREATE TABLE b AS {rows}"),
            )
        };
        let file = export("log.db", 2);
        let other = export("other.db", 3);
        let mut mcp = serve_with(&file, PATIENT);
        let call = mcp.send_query(&format!(
            "{NUMBERS} SELECT (SELECT sum(v) FROM a), (SELECT max(i) FROM (SELECT i FROM n LIMIT 4000000)),
             (SELECT sum(v) FROM b)"
        ));
        wait_until_busy(&mcp);
        fs::copy(&other, &file).unwrap();
        let rows = mcp.answer(call).rows();
        assert!(
            ["[[6000,4000000,6000]]", "[[9000,4000000,9000]]"].contains(&&*rows),
            "{mode}: {rows}"
        );
    }
}

fn a_crashed_writers_journal_is_not_read_past() {
    let live = Scratch::new();
    let writer = Connection::open(logged_file(&live, 5000)).unwrap();
    writer
        .execute_batch("PRAGMA cache_size = 5; BEGIN; UPDATE r SET v = -1")
        .unwrap();
    let crashed = Scratch::new();
    for name in ["log.db", "log.db-journal"] {
        fs::copy(live.file(name), crashed.file(name)).unwrap();
    }
    let mut mcp = Mcp::serve(&[&crashed.file("log.db")]);
    assert_contains(
        &mcp.query("SELECT count(*) FROM r WHERE v < 0").error(),
        "a writer crashed",
    );
    crashed.sqlite("log.db", "SELECT count(*) FROM r");
    assert_eq!(mcp.rows("SELECT count(*) FROM r WHERE v < 0"), "[[0]]");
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
