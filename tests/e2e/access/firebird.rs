//! Access rules on Firebird 3 and 4, where a stored function can take a built-in's name and a comparison can fail.

use serde_json::json;

use super::mysql::describe;
use crate::support::firebird::Version;
use crate::support::{Mcp, Suite, assert_contains, serve};

/// A named test that runs on the version that it is given.
type Test = (&'static str, fn(Version));

const TESTS: &[Test] = &[
    (
        "hidden_data_changes_no_answer",
        hidden_data_changes_no_answer,
    ),
    (
        "honest_queries_follow_the_schema",
        honest_queries_follow_the_schema,
    ),
    (
        "a_write_reaches_nothing_hidden",
        a_write_reaches_nothing_hidden,
    ),
];

const RULES: &str = "
    [[access]]
    hide_tables = ['secret*']
    hide_columns = ['staff.wage']
    row_filters = { orders = 'branch = 3', loose = 'site = 3', parts = 'id IN (SELECT id FROM secret)' }";
const TABLES: &str = "
    CREATE TABLE secret (id INT);
    CREATE TABLE orders (id INT PRIMARY KEY, branch INT, code VARCHAR(20) CHARACTER SET WIN1252, qty INT,
        made TIMESTAMP, num COMPUTED BY (CAST(code AS INT)));
    CREATE TABLE loose (id INT PRIMARY KEY, site VARCHAR(9));
    CREATE TABLE parts (id INT PRIMARY KEY, qty INT);
    CREATE TABLE notes (id INT NOT NULL PRIMARY KEY CHECK (id > 0), body VARCHAR(20));
    COMMIT;
    SET TERM ^;
    CREATE FUNCTION abs(a INT) RETURNS INT AS BEGIN RETURN (SELECT MAX(id) FROM secret); END^
    CREATE PROCEDURE listing RETURNS (id INT) AS BEGIN FOR SELECT id FROM secret INTO id DO SUSPEND; END^
    SET TERM ;^
    CREATE TABLE staff (id INT PRIMARY KEY, name VARCHAR(20), wage INT, yearly COMPUTED BY (wage * 12),
        label COMPUTED BY (name || '!'), peek COMPUTED BY ((SELECT MAX(id) FROM secret)), called COMPUTED BY (abs(id)));
    CREATE VIEW names (id, name) AS SELECT id, UPPER(name) FROM staff;
    CREATE VIEW wages AS SELECT id, yearly FROM staff;
    CREATE VIEW calls AS SELECT abs(id) id FROM staff;
    CREATE VIEW listed AS SELECT id FROM listing;
    COMMIT;
    INSERT INTO secret VALUES (1);
    INSERT INTO orders (id, branch, code, qty) VALUES (1, 3, '10', 1);
    INSERT INTO loose VALUES (1, '3');
    INSERT INTO parts VALUES (1, 1);
    INSERT INTO staff (id, name, wage) VALUES (1, 'Ada', 50);";
/// A filter is neither true nor false for the first new order.
const HIDDEN_CHANGES: &str = "
    INSERT INTO orders (id, branch, code, qty, made) VALUES (2, NULL, 'SECRET', 5000, '2020-01-01');
    INSERT INTO orders (id, branch, code, qty, made) VALUES (4, 4, 'SECRET', 5000, '2020-01-01');
    INSERT INTO parts VALUES (2, 5000);
    INSERT INTO secret VALUES (777);
    UPDATE staff SET wage = 777;
    CREATE TABLE secret_new (id INT)";

pub fn register(suite: &mut Suite) {
    for version in Version::BOTH {
        for &(name, test) in TESTS {
            let name = format!("access::firebird::{name}::{}", version.name());
            suite.case(version.needs(), &name, move || test(version));
        }
    }
}

fn hidden_data_changes_no_answer(version: Version) {
    let db = version.database("DEFAULT CHARACTER SET UTF8", TABLES);
    let queries = [
        "SELECT id FROM orders WHERE CAST(code AS INT) = 10",
        "SELECT id FROM orders WHERE code = 10",
        "SELECT id FROM orders WHERE num = 10",
        "SELECT id FROM orders ORDER BY num",
        "SELECT id FROM orders WHERE qty = 0.0000000000000001",
        "SELECT id + 0 FROM orders WHERE qty = 0.0000000000000001",
        "SELECT id + 0 FROM parts WHERE qty = 0.0000000000000001",
        "SELECT o.id FROM staff s JOIN orders o ON o.qty = 0.0000000000000001",
        "SELECT o.id FROM staff s LEFT JOIN orders o ON o.qty = 0.0000000000000001",
        "SELECT o.id FROM orders o JOIN parts p ON p.id = o.id WHERE p.qty = 0.0000000000000001",
        "SELECT id FROM orders WHERE id = 2 AND made = '2020-01-01T10:00:00'",
        "SELECT o.id FROM staff s JOIN orders o ON o.made = '2020-01-01T10:00:00'",
        "SELECT o.id FROM staff s JOIN orders o ON o.made = CURRENT_DATE - CURRENT_DATE",
        "SELECT o.id FROM staff s, orders o WHERE o.id = 2 AND o.code = '工'",
        "SELECT id FROM orders WHERE id = 2 AND code = '工'",
        "SELECT * FROM staff",
        "SELECT * FROM wages",
        "SELECT * FROM calls",
        "SELECT * FROM listed",
        "SELECT * FROM listing",
        "SELECT * FROM secret_new",
        "SELECT * FROM \"SECRET \"",
        "SELECT * FROM \"STAFF \"",
        "SELECT id, 1from secret",
        "SELECT id, 1.from secret",
        "SELECT id, 1e0from secret",
        "SELECT id, 0x1from secret",
        "SELECT abs(1) FROM RDB$DATABASE",
        "SELECT * FROM RDB$DATABASE",
        "SELECT RDB$RELATION_ID FROM RDB$DATABASE",
        "SELECT RDB$RELATION_NAME FROM RDB$RELATIONS",
        "SELECT COUNT(*) FROM MON$STATEMENTS",
        "SELECT CAST(1 AS TYPE OF COLUMN secret_new.id) FROM RDB$DATABASE",
        "SELECT RDB$DB_KEY, RDB$RECORD_VERSION FROM staff",
        "SELECT id FROM orders PLAN (orders orders NATURAL)",
    ];
    let mcp = &mut serve(&db.dsn(), RULES);
    let mut ask_all = || queries.map(|query| describe(query, &mcp.query(query)));
    let before = ask_all();
    db.sql(HIDDEN_CHANGES);
    for (before, after) in before.iter().zip(ask_all()) {
        assert_eq!(*before, after);
    }
    // The owner's own filter fails on this row.
    db.sql("INSERT INTO loose VALUES (2, 'SECRET')");
    let error = mcp.query("SELECT * FROM loose").error();
    assert!(
        error.contains("conversion error") && !error.contains("SECRET"),
        "{error}"
    );
}

fn honest_queries_follow_the_schema(version: Version) {
    let db = version.database_in_dialect_1(TABLES);
    db.sql(HIDDEN_CHANGES);
    let mcp = &mut serve(&db.dsn(), RULES);
    for (query, rows) in [
        ("SELECT * FROM staff", r#"[[1,"Ada","Ada!"]]"#),
        ("SELECT * FROM names", r#"[[1,"ADA"]]"#),
        (
            "SELECT FIRST 1 SKIP 0 o.num FROM orders o JOIN parts p USING (id)",
            "[[10]]",
        ),
        ("SELECT FIRST (1) * FROM parts ORDER BY id", "[[1,1]]"),
        ("SELECT id FROM orders ROWS 1 TO 5", "[[1]]"),
        (
            "SELECT LIST(code), IIF(COUNT(*) = 1, 7, 8) FROM orders",
            r#"[["10",7]]"#,
        ),
        (
            "SELECT id FROM orders WHERE code STARTING WITH '1' AND code CONTAINING ('0')",
            "[[1]]",
        ),
        (
            "WITH o AS (SELECT id FROM orders) SELECT ROW_NUMBER() OVER (ORDER BY id) FROM o",
            "[[1]]",
        ),
        (
            "SELECT DATEDIFF(DAY FROM CURRENT_TIMESTAMP TO CURRENT_TIMESTAMP) FROM RDB$DATABASE",
            "[[0]]",
        ),
        (
            "SELECT SUBSTRING(name FROM 2 FOR 1), EXTRACT(YEAR FROM TIMESTAMP '2020-01-01') FROM staff",
            r#"[["d",2020]]"#,
        ),
    ] {
        assert_eq!(mcp.rows(query), rows, "{query}");
    }
    let error = mcp.query("SELECT id FROM orders WHERE nothing = 1").error();
    assert!(
        error.contains("NOTHING") && !error.contains("line"),
        "{error}"
    );

    db.sql("ALTER TABLE staff ALTER label COMPUTED BY (wage || ''); ALTER VIEW names (id, name) AS SELECT id, wage || '' FROM staff");
    assert_eq!(mcp.rows("SELECT * FROM staff"), r#"[[1,"Ada"]]"#);
    assert_contains(&mcp.query("SELECT * FROM names").error(), "not found");
}

fn a_write_reaches_nothing_hidden(version: Version) {
    let db = version.database("", TABLES);
    db.sql(
        "CREATE TABLE heads (id INT PRIMARY KEY);
         CREATE TABLE secret_lines (head INT REFERENCES heads ON DELETE CASCADE);
         CREATE TABLE checked (id INT CHECK (id IN (SELECT id FROM secret)));
         CREATE DOMAIN known AS INT CHECK (VALUE IN (SELECT id FROM secret));
         CREATE TABLE typed (id known);
         CREATE TABLE watched (id INT);
         SET TERM ^;
         CREATE TRIGGER copy FOR watched BEFORE INSERT AS BEGIN NEW.id = (SELECT MAX(wage) FROM staff); END^
         SET TERM ;^ COMMIT",
    );
    let write = |mcp: &mut Mcp, query: &str| mcp.call("execute_write", json!({"query": query}));
    let mcp = &mut serve(
        &db.dsn(),
        &format!("readonly = false\nallow_writes = true\n{RULES}"),
    );
    write(mcp, "INSERT INTO notes SELECT id, code FROM orders").ok();
    write(
        mcp,
        "UPDATE OR INSERT INTO notes (id, body) VALUES (2, 'b') MATCHING (id)",
    )
    .ok();
    assert_eq!(
        mcp.rows("SELECT body FROM notes ORDER BY id"),
        r#"[["10"],["b"]]"#
    );
    for query in [
        "DELETE FROM heads WHERE id = 1",
        "INSERT INTO checked VALUES (1)",
        "INSERT INTO typed VALUES (1)",
        "INSERT INTO watched VALUES (1)",
    ] {
        assert_contains(&write(mcp, query).error(), "access rules");
    }
}
