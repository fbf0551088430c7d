//! Routines and writes.

use serde_json::{Value, json};

use super::Tests;
use crate::support::firebird::Version;
use crate::support::{Answer, Mcp, assert_contains, serve};

const WRITABLE: &str = "readonly = false\nallow_writes = true\nmax_affected_rows = 3";

pub const TESTS: Tests = &[
    ("calls_routines", calls_routines),
    (
        "a_routine_leaves_nothing_behind",
        a_routine_leaves_nothing_behind,
    ),
    (
        "cascades_and_triggers_count_against_the_cap",
        cascades_and_triggers_count_against_the_cap,
    ),
    ("passes_on_warnings", passes_on_warnings),
    ("writes_long_values", writes_long_values),
];

fn calls_routines(version: Version) {
    let db = version.database(
        "DEFAULT CHARACTER SET UTF8",
        "CREATE TABLE t (n INT); SET TERM ^;
         CREATE PROCEDURE price (net NUMERIC(18,2), rate INT = 2) RETURNS (gross NUMERIC(18,2), due DATE) AS
           BEGIN gross = net * rate; due = '2030-02-03'; END^
         CREATE PROCEDURE fill RETURNS (n INT) AS BEGIN
           n = 0; WHILE (n < 500) DO BEGIN n = n + 1; INSERT INTO t VALUES (:n); SUSPEND; END END^
         CREATE PROCEDURE wipe AS BEGIN DELETE FROM t; END^
         CREATE PACKAGE tools AS BEGIN FUNCTION echo (s VARCHAR(9)) RETURNS BLOB SUB_TYPE TEXT; END^
         CREATE PACKAGE BODY tools AS BEGIN
           FUNCTION echo (s VARCHAR(9)) RETURNS BLOB SUB_TYPE TEXT AS BEGIN RETURN s; END END^
         SET TERM ;^",
    );
    let mut mcp = serve(&db.dsn(), "readonly = false\nmax_row_limit = 2");
    let mut call = |name: &str, params: Value| {
        mcp.call(
            "execute_procedure",
            json!({"procedure_name": name, "params": params}),
        )
        .json()
    };
    let price = call("price", json!({"net": "4000000000000000.01"}));
    assert_eq!(
        price["outputs"],
        json!({"GROSS": "8000000000000000.02", "DUE": "2030-02-03"})
    );
    assert_eq!(
        call("tools.echo", json!({"s": "ğ'"}))["rows"],
        json!([["ğ'"]])
    );
    assert_eq!(call("fill", json!({}))["rows"], json!([[1], [2]]));
    assert_eq!(db.sql("SELECT COUNT(*) FROM t"), "500");
    call("wipe", json!({}));
    assert_eq!(db.sql("SELECT COUNT(*) FROM t"), "0");
}

fn a_routine_leaves_nothing_behind(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE t (n INT); CREATE EXCEPTION closed 'The period is closed'; SET TERM ^;
         CREATE PROCEDURE book RETURNS (n INT) AS BEGIN
           INSERT INTO t VALUES (1); n = 1; SUSPEND; EXCEPTION closed; END^
         CREATE PROCEDURE mark AS BEGIN RDB$SET_CONTEXT('USER_SESSION', 'seen', 'yes'); END^
         SET TERM ;^ COMMENT ON PROCEDURE book IS 'Books the day';",
    );
    let mut mcp = serve(&db.dsn(), "readonly = false");
    assert_contains(
        &mcp.call("list_procedures", json!({})).ok(),
        "Books the day",
    );
    let failure = mcp
        .call("execute_procedure", json!({"procedure_name": "book"}))
        .error();
    assert_contains(&failure, "The period is closed");
    mcp.call("execute_procedure", json!({"procedure_name": "mark"}))
        .ok();
    let left = "SELECT RDB$GET_CONTEXT('USER_SESSION', 'seen'), (SELECT COUNT(*) FROM t) FROM rdb$database";
    assert_eq!(mcp.rows(left), "[[null,0]]");
}

fn cascades_and_triggers_count_against_the_cap(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE job (id INT PRIMARY KEY, n INT); CREATE TABLE trail (n INT);
         CREATE TABLE step (job INT REFERENCES job ON DELETE CASCADE);
         CREATE VIEW jobs AS SELECT id, n FROM job;
         INSERT INTO job VALUES (1, 0); INSERT INTO job VALUES (2, 0); INSERT INTO step VALUES (2);
         INSERT INTO step SELECT FIRST 50 1 FROM rdb$types;
         SET TERM ^;
         CREATE TRIGGER note FOR job AFTER UPDATE AS BEGIN INSERT INTO trail SELECT FIRST (NEW.n) 1 FROM rdb$types; END^
         SET TERM ;^",
    );
    let mut mcp = serve(&db.dsn(), WRITABLE);
    assert_contains(
        &write(&mut mcp, "DELETE FROM job WHERE id = 1").error(),
        "51 rows (50 of them",
    );
    assert_contains(
        &write(&mut mcp, "UPDATE jobs SET n = 3 WHERE id = 1").error(),
        "4 rows (3 of them",
    );
    assert_eq!(
        db.sql("SELECT COUNT(*) + (SELECT COUNT(*) FROM trail) FROM step"),
        "51"
    );
    write(&mut mcp, "UPDATE jobs SET n = 2 WHERE id = 1").ok();
    write(&mut mcp, "DELETE FROM job WHERE id = 2").ok();
    write(
        &mut mcp,
        "INSERT INTO trail SELECT FIRST 3 1 FROM rdb$types",
    )
    .ok();

    db.sql("SET TERM ^; CREATE TRIGGER sweep ON TRANSACTION COMMIT AS BEGIN DELETE FROM step; END^ SET TERM ;^ COMMIT");
    let insert = "INSERT INTO trail VALUES (1)";
    assert_contains(&write(&mut mcp, insert).error(), "the trigger SWEEP");
    write(
        &mut serve(&db.dsn(), &format!("{WRITABLE}\nallow_cascades = true")),
        insert,
    )
    .ok();
}

fn passes_on_warnings(version: Version) {
    let db = version.database("", "CREATE TABLE t (n INT);");
    let answer = write(
        &mut serve(&db.dsn(), &format!("{WRITABLE}\nallow_ddl = true")),
        "REVOKE SELECT ON t FROM reader",
    );
    assert_contains(
        &answer.json()["warnings"].to_string(),
        "SELECT on T is not granted to READER",
    );
}

fn writes_long_values(version: Version) {
    let db = version.database(
        "DEFAULT CHARACTER SET UTF8",
        "CREATE TABLE t (memo BLOB SUB_TYPE TEXT, pic BLOB);",
    );
    let mut mcp = serve(
        &db.dsn(),
        &format!("{WRITABLE}\nmax_cell_bytes = 200000\nmax_result_bytes = 500000"),
    );
    let memo = "aş".repeat(15_000);
    let pic = format!("0x{}", "00ff".repeat(20_000));
    let insert = json!({"query": "INSERT INTO t VALUES (:memo, :pic)", "params": {"memo": memo, "pic": pic}});
    mcp.call("execute_write", insert).ok();
    assert_eq!(
        db.sql("SELECT CHAR_LENGTH(memo) || ' ' || OCTET_LENGTH(pic) FROM t"),
        "30000 40000"
    );
    assert!(mcp.query("SELECT * FROM t").json()["rows"] == json!([[memo, pic]]));
}

fn write(mcp: &mut Mcp, query: &str) -> Answer {
    mcp.call("execute_write", json!({"query": query}))
}
