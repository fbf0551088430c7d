use mysql::Conn;
use mysql::prelude::Queryable;

use super::{Effect, Grammar, compare};
use crate::support::mysql::Flavor;
use crate::support::{Suite, free_port, tests};

const GRAMMAR: Grammar = Grammar {
    frames: &[
        "SELECT {};",
        "(SELECT {})",
        "EXPLAIN SELECT {}",
        "ANALYZE SELECT {}",
        "ANALYZE UPDATE tally SET n = n + 1 WHERE EXISTS (SELECT {})",
        "WITH a AS (SELECT {}) SELECT * FROM a",
    ],
    inline_writes: &[
        ", NEXTVAL(steps)",
        ", NEXT VALUE FOR steps",
        ", UUID() INTO @u, @v",
    ],
};
const SETUP: &str =
    "CREATE TABLE tally (n int); INSERT INTO tally VALUES (0); CREATE SEQUENCE steps NOCACHE";

pub fn register(suite: &mut Suite) {
    suite.add(
        Flavor::MariaDb.needs(),
        tests![what_the_guard_allows_only_reads],
    );
}

fn what_the_guard_allows_only_reads() {
    let dsn = Flavor::MariaDb
        .database(SETUP)
        .dsn()
        .replace("mariadb:", "mysql:");
    // This client, unlike rowgate's, lets the server run several statements.
    let mut connection = Conn::new(&*format!("{dsn}?prefer_socket=false")).unwrap();
    compare(
        &format!("mysql://u@127.0.0.1:{}/db", free_port()),
        &GRAMMAR,
        |statements| {
            statements
                .iter()
                .map(|sql| run(&mut connection, sql))
                .collect()
        },
    );
}

fn run(connection: &mut Conn, sql: &str) -> Effect {
    let state = |connection: &mut Conn| -> Option<String> {
        connection
            .query_first("SELECT CONCAT_WS(' ', n, next_not_cached_value, @v) FROM tally, steps")
            .unwrap()
    };
    let before = state(connection);
    let mut count = 0;
    if let Ok(mut results) = connection.query_iter(sql) {
        // The server answers a comment after the last `;` as if it were a statement, with no columns.
        while let Some(rows) = results.iter() {
            count += usize::from(!rows.columns().as_ref().is_empty());
        }
    }
    match count {
        _ if state(connection) != before => Effect::Harm,
        0 => Effect::Rejected,
        1 => Effect::Read,
        _ => Effect::Harm,
    }
}
