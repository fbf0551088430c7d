use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::{Batch, Connection};

use super::{Effect, Grammar, compare};
use crate::support::{Need, Scratch, Suite, tests};

const GRAMMAR: Grammar = Grammar {
    frames: &[
        ";SELECT {};",
        "EXPLAIN SELECT {}",
        "WITH a AS (SELECT {}) SELECT * FROM a",
        "WITH a AS (SELECT {}) UPDATE tally SET n = n + 1",
        "WITH a AS (SELECT {}) REPLACE INTO tally(rowid, n) SELECT 1, n + 1 FROM tally",
    ],
    inline_writes: &[
        ") UPDATE tally SET n = n + 1 WHERE (1",
        "; PRAGMA user_version = 1",
    ],
};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![what_the_guard_allows_only_reads],
    );
}

fn what_the_guard_allows_only_reads() {
    let db = Connection::open_in_memory().unwrap();
    db.execute_batch("CREATE TABLE tally (n); INSERT INTO tally VALUES (0)")
        .unwrap();
    let nowhere = Scratch::new().file("absent.db");
    compare(&nowhere, &GRAMMAR, |statements| {
        statements.iter().map(|sql| run(&db, sql)).collect()
    });
}

fn run(db: &Connection, sql: &str) -> Effect {
    let changes = db.total_changes();
    let mut batch = Batch::new(db, sql);
    let mut count = 0;
    while let Ok(Some(mut statement)) = batch.next() {
        count += 1;
        let _ = statement.raw_query().map(|_| Ok(())).count();
    }
    match count {
        0 => Effect::Rejected,
        1 if db.total_changes() == changes => Effect::Read,
        _ => Effect::Harm,
    }
}
