//! The checks in `support::readings` accept what is right and notice what is not.

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::readings::{self, Journal, Logger, QUESTIONS};
use crate::support::{Mcp, Need, Scratch, Suite, assert_contains, tests, wait_until};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![an_answer_is_right_for_one_range_of_ids_only],
    );
    suite.add(
        &[],
        tests![
            a_logger_left_alone_is_unharmed,
            a_logger_reports_each_kind_of_harm
        ],
    );
}

fn an_answer_is_right_for_one_range_of_ids_only() {
    let folder = Scratch::new();
    for count in [1, 20_000] {
        let file = folder.file(&format!("{count}.db"));
        readings::create(&file, count);
        let mut mcp = Mcp::serve(&[&file]);
        for question in QUESTIONS {
            let answer = mcp.query(&question.sql());
            assert_eq!(question.assert_right(&answer), 1..=count);

            let mut mixed: Vec<Value> = serde_json::from_str(&answer.rows()).unwrap();
            for row in &mut mixed {
                *row.as_array_mut().unwrap().last_mut().unwrap() = json!(count + 7);
            }
            assert!(question.check(&mixed).is_err(), "{}", question.name);
        }
    }
}

fn a_logger_left_alone_is_unharmed() {
    for journal in [
        Journal::Wal,
        Journal::Delete,
        Journal::Truncate,
        Journal::Persist,
    ] {
        for start in [Logger::start, Logger::start_reopening] {
            let folder = Scratch::new();
            let file = folder.file("log.db");
            readings::create(&file, 100);
            let logger = start(&file, journal);
            logger.rotate();
            let rotated_at = logger.last_id();
            wait_until("the logger commits to the new file", || {
                logger.last_id() > rotated_at
            });
            logger.stop().assert_unharmed();
        }
    }
}

fn a_logger_reports_each_kind_of_harm() {
    let folder = Scratch::new();
    let file = folder.file("log.db");
    readings::create(&file, 100);
    let reader = Connection::open(&file).unwrap();
    reader.execute_batch("BEGIN; SELECT * FROM r").unwrap();
    // The logger tries one commit even if it is stopped at once.
    let report = Logger::start(&file, Journal::Delete).stop();
    assert_contains(&report.failed_commits[0], "locked");
    drop(reader);

    let logger = Logger::start(&file, Journal::Delete);
    logger.rotate();
    folder.sqlite("log.db.1", "DELETE FROM r WHERE id IN (7, 8)");
    assert_eq!(logger.stop().lost_rows, 2);

    let logger = Logger::start(&file, Journal::Delete);
    logger.rotate();
    folder.write("log.db.1", "This is no longer a database.");
    assert_contains(&logger.stop().damage[0], "not a database");
}
