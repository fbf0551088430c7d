//! A long read of a file with a rollback journal sees one state of it, and holds up no commit.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};

use rusqlite::Connection;
use serde_json::json;

use super::{PATIENT, READINGS, assert_one_state, logged_file, slow_counts, wait_for_commits};
use crate::sqlite::{NEEDS, NUMBERS, ONE_LONG_STEP, serve_with, wait_until_busy};
use crate::support::readings::{self, Journal, Logger};
use crate::support::{Mcp, Scratch, Suite, assert_contains, tests, wait_until};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            a_write_that_was_rolled_back_leaves_no_trace_in_the_next_call,
            overlapping_reads_let_every_commit_pass,
            one_long_step_lets_every_commit_pass,
            a_journal_that_cannot_be_followed_is_read_from_a_copy,
            without_room_for_a_copy_the_error_gives_the_line_for_wal,
            a_snapshot_survives_every_kind_of_change,
            a_copy_over_the_file_never_mixes_two_answers,
            a_crashed_writers_journal_is_not_read_past
        ],
    );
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
