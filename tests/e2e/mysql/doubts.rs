//! What only the server knows: its warnings, its limits and its time zone.

use serde_json::json;

use super::{Test, warnings};
use crate::support::mysql::Flavor;
use crate::support::{assert_contains, serve, wait_until};

pub const ON_ALL: &[Test] = &[
    ("warnings_are_passed_on", warnings_are_passed_on),
    ("warnings_outlast_the_row_cap", warnings_outlast_the_row_cap),
    (
        "an_answer_is_whole_or_truncated",
        an_answer_is_whole_or_truncated,
    ),
];

const ORDERS: &str = "
    CREATE TABLE o (id int, made datetime, code varchar(9));
    INSERT INTO o VALUES (1, '2026-01-05', '1x'), (2, '2026-12-05', '2x'), (3, '2026-12-06', '3x'), (4, NULL, '4x');
    CREATE TABLE n AS SELECT a.id FROM o a, o b, o c, o d;
    CREATE PROCEDURE share() SELECT id / 0 FROM o";

fn warnings_are_passed_on(flavor: Flavor) {
    let db = flavor.database(ORDERS);
    let mut mcp = serve(&db.dsn(), "readonly = false\nprocedures = ['*']");
    // MySQL 8 and later fail on the literal, and only warn of the parameter.
    for date in ["'01.12.2026'", ":day"] {
        let query = format!("SELECT count(*) FROM o WHERE made >= {date}");
        let answer = mcp.call(
            "query_database",
            json!({"query": query, "params": {"day": "01.12.2026"}}),
        );
        assert_contains(
            &if answer.is_error {
                answer.error()
            } else {
                warnings(&answer)
            },
            "'01.12.2026'",
        );
    }
    let answer = mcp.query("SELECT sum(a.id / 0), sum(o.code + 0) FROM n a, o WHERE a.id = 1");
    assert_contains(&warnings(&answer), "Division by 0");
    assert_contains(&warnings(&answer), "Truncated incorrect DOUBLE value");
    assert_eq!(answer.json()["truncated"], false);
    let answer = mcp.call("execute_procedure", json!({"procedure_name": "share"}));
    assert_contains(&warnings(&answer), "Division by 0");
    for clean in [
        "SELECT 1",
        "SELECT made FROM o",
        "EXPLAIN SELECT * FROM o",
        "SELECT @n := 1",
    ] {
        assert_eq!(warnings(&mcp.query(clean)), "", "{clean}");
    }
}

fn warnings_outlast_the_row_cap(flavor: Flavor) {
    let db = flavor.database(ORDERS);
    let endless = "SELECT a.id / 0 FROM n a, n b, n c, n d, n e";
    let with_limit = format!("{endless} LIMIT 1000000000000");
    let mut mcp = serve(&db.dsn(), "max_row_limit = 3");
    for query in [endless, &with_limit] {
        let answer = mcp.query(query);
        assert_eq!(answer.rows(), "[[null],[null],[null]]");
        assert_contains(&warnings(&answer), "Division by 0");
    }
    // Without a second connection the query can only be cut off.
    let answer = serve(&db.reader("WITH MAX_USER_CONNECTIONS 1"), "").query(&with_limit);
    assert_contains(&warnings(&answer), "could not be read");
    wait_until("the server has stopped", || db.running() == 0);
}

fn an_answer_is_whole_or_truncated(flavor: Flavor) {
    let db = flavor.database(ORDERS);
    let mut mcp = serve(&db.dsn(), "");
    let concat =
        |bytes| format!("SELECT length(group_concat(repeat('x', {bytes}) SEPARATOR '')) FROM n");
    let whole = mcp.query(&concat(100));
    assert_eq!(whole.rows(), "[[25600]]");
    assert_eq!(whole.json()["truncated"], false);
    let cut = mcp.query(&concat(10_000));
    assert_eq!(cut.json()["truncated"], true);
    assert_contains(&warnings(&cut), "1260");
    if flavor == Flavor::MySql57 {
        return;
    }
    let count = |to| {
        format!(
            "WITH RECURSIVE d(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM d WHERE i < {to}) SELECT count(*) FROM d"
        )
    };
    assert_eq!(mcp.rows(&count(2192)), "[[2192]]");
    let runaway = mcp.query(&count(200_000));
    if flavor == Flavor::MySql {
        assert_contains(&runaway.error(), "cte_max_recursion_depth");
    } else {
        assert_eq!(runaway.json()["truncated"], true);
        assert_contains(&warnings(&runaway), "max_recursive_iterations");
    }
}
