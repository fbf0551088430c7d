//! Where SQLite by itself would give a wrong answer that looks right, or change more rows than it counts.

mod warnings;

use std::fs;

use serde_json::{Value, json};

use crate::sqlite::{NEEDS, NUMBERS, ONE_LONG_STEP};
use crate::support::{Answer, Mcp, Scratch, Suite, assert_contains, assert_lacks, serve, tests};

const PRINTED: &str = "
    CREATE TABLE t (id, v);
    INSERT INTO t VALUES (1, x'beef'), (2, '0xbeef'), (3, x'ff'), (4, NULL);
    CREATE TABLE big (id, v);
    INSERT INTO big VALUES (1, 1152921504606846977), (2, 1152921504606846978), (3, 9e999);
    CREATE INDEX by_v ON big (v)";
const WRITABLE: &str = "readonly = false\nallow_writes = true\nmax_affected_rows = 5";

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            a_printed_value_works_in_every_comparison,
            a_write_finds_a_printed_blob_and_warns_of_storing_one,
            encoding_decides_both_ways,
            cascades_and_triggers_count_against_the_cap,
            a_timeout_in_one_long_step_is_confirmed,
            one_rotation_is_not_blamed_for_a_timeout
        ],
    );
    warnings::register(suite);
}

fn open(schema: &str, keys: &str) -> (Scratch, Mcp) {
    let folder = Scratch::new();
    let mcp = serve(&folder.sqlite("plant.db", schema), keys);
    (folder, mcp)
}

fn ask(mcp: &mut Mcp, sql: &str, value: impl Into<Value>) -> Answer {
    mcp.call(
        "query_database",
        json!({"query": sql, "params": {"p": value.into()}}),
    )
}

fn write(mcp: &mut Mcp, sql: &str, params: Value) -> Answer {
    mcp.call("execute_write", json!({"query": sql, "params": params}))
}

fn a_printed_value_works_in_every_comparison() {
    let (_folder, mut mcp) = open(PRINTED, "");
    let big = "1152921504606846977";
    for (table, condition, value, ids) in [
        ("t", "v = :p", "0xbeef", "1,2"),
        ("t", ":p == t.v", "0xbeef", "1,2"),
        ("t", "v = (:p)", "0xbeef", "1,2"),
        ("t", "v <> :p", "0xbeef", "3"),
        ("t", "NOT v=:p AND id > 0", "0xbeef", "3"),
        ("t", "v NOT IN (:p, 7)", "0xbeef", "3"),
        ("t", "v IS NOT :p", "0xbeef", "3,4"),
        ("t", "v > :p", "0xbeef", "3"),
        ("t", "(:p IS NULL OR coalesce(v, '') = :p)", "0xff", "3"),
        ("t", "v = unhex(substr(:p, 3))", "0xbeef", "1"),
        ("big", "v > :p", big, "2,3"),
        ("big", "v + 0 BETWEEN :p AND :p", big, "1"),
        ("big", "v < :p", "Infinity", "1,2"),
    ] {
        let sql = format!("SELECT group_concat(id ORDER BY id) FROM {table} WHERE {condition}");
        let answer = ask(&mut mcp, &sql, value);
        assert_eq!(answer.json()["rows"], json!([[ids]]), "{sql}");
        assert_lacks(&answer.ok(), "warnings");
    }
    let named = ask(&mut mcp, "SELECT v = :p FROM t LIMIT 1", "0xbeef").json();
    assert_eq!(named["columns"], json!(["v = ?1"]));
    for condition in ["v = :p", "v > :p"] {
        let plan = ask(
            &mut mcp,
            &format!("EXPLAIN QUERY PLAN SELECT id FROM big WHERE {condition}"),
            big,
        );
        assert_contains(&plan.rows(), "by_v");
    }
}

fn a_write_finds_a_printed_blob_and_warns_of_storing_one() {
    let (_folder, mut mcp) = open(PRINTED, WRITABLE);
    let params = json!({"old": "0xff", "new": "0x00"});
    let done = write(
        &mut mcp,
        "UPDATE t SET id = 9, v = :new WHERE v = :old",
        params,
    )
    .ok();
    assert_contains(&done, "unhex(");
    assert_eq!(
        mcp.rows("SELECT typeof(v) FROM t WHERE id = 9"),
        r#"[["text"]]"#
    );
}

fn encoding_decides_both_ways() {
    let schema = "
        CREATE TABLE city (id, name TEXT DEFAULT 'none');
        INSERT INTO city VALUES (1, CAST(x'4d75fe' AS TEXT)), (2, CAST(x'4d75e7' AS TEXT));
        PRAGMA writable_schema = ON;
        UPDATE sqlite_schema SET sql = replace(sql, 'none', CAST(x'626ffe' AS TEXT))";
    let (folder, mut plain) = open(schema, "");
    assert_contains(
        &plain.query("SELECT name FROM city").json()["warnings"].to_string(),
        "`encoding`",
    );

    let mut mcp = serve(
        &folder.file("plant.db"),
        &format!("encoding = 'windows-1254'\n{WRITABLE}"),
    );
    assert_eq!(mcp.rows("SELECT name FROM city"), r#"[["Muş"],["Muç"]]"#);
    for condition in [
        "name = :p",
        "name = 'Muş'",
        "name LIKE 'm%ş'",
        "name GLOB '*ş'",
        "name REGEXP 'ş$'",
    ] {
        assert_eq!(
            ask(
                &mut mcp,
                &format!("SELECT id FROM city WHERE {condition}"),
                "Muş"
            )
            .rows(),
            "[[1]]",
            "{condition}"
        );
    }
    let literal = mcp.query("SELECT 'ı''ğ', 1 AS 'ş'").json();
    assert_eq!(literal["columns"], json!(["'ı''ğ'", "ş"]));
    assert_eq!(literal["rows"], json!([["ı'ğ", 1]]));
    assert_contains(
        &mcp.query("SELECT id FROM city WHERE name = 'я'").error(),
        "has no 'я'",
    );
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": "city"}))
            .ok(),
        "boş",
    );
    write(
        &mut mcp,
        "INSERT INTO city VALUES (3, 'ğ' || :p)",
        json!({"p": "ı"}),
    )
    .ok();
    assert_eq!(
        plain.rows("SELECT hex(name) FROM city WHERE id = 3"),
        r#"[["F0FD"]]"#
    );

    let wide = folder.sqlite("wide.db", "PRAGMA encoding = 'UTF-16'; CREATE TABLE t (v)");
    assert_contains(
        &serve(&wide, "encoding = 'latin1'")
            .query("SELECT * FROM t")
            .error(),
        "UTF-16",
    );
}

fn cascades_and_triggers_count_against_the_cap() {
    let schema = format!(
        "CREATE TABLE parent (id INTEGER PRIMARY KEY, name);
         CREATE TABLE child (parent REFERENCES parent ON DELETE CASCADE, seen);
         CREATE TRIGGER touch AFTER UPDATE ON parent BEGIN UPDATE child SET seen = 1 WHERE parent = new.id; END;
         INSERT INTO parent (id) VALUES (1), (2);
         {NUMBERS} INSERT INTO child (parent) SELECT iif(i < 3, 2, 1) FROM n LIMIT 1000"
    );
    let (_folder, mut mcp) = open(&schema, WRITABLE);
    for sql in [
        "DELETE FROM parent WHERE id = 1",
        "UPDATE parent SET name = 'x' WHERE id = 1",
    ] {
        assert_contains(
            &write(&mut mcp, sql, json!({})).error(),
            "through triggers and cascades",
        );
    }
    assert_eq!(
        mcp.rows("SELECT count(*), count(seen) FROM child"),
        "[[1000,0]]"
    );
    assert_eq!(
        write(&mut mcp, "DELETE FROM parent WHERE id = 2", json!({})).json()["rows_affected"],
        1
    );
    assert_eq!(
        mcp.rows("SELECT count(*) FROM child WHERE parent = 2"),
        "[[0]]"
    );
}

/// The helper cannot look at the clock meanwhile, so only its end shows that the query has stopped.
fn a_timeout_in_one_long_step_is_confirmed() {
    let mut mcp = serve("demo:", "query_timeout = '2s'");
    assert_contains(
        &mcp.query(&format!("SELECT {ONE_LONG_STEP}")).error(),
        "the query was stopped",
    );
}

fn one_rotation_is_not_blamed_for_a_timeout() {
    let schema = "CREATE TABLE t (v); INSERT INTO t VALUES (1)";
    let (folder, mut mcp) = open(schema, "query_timeout = '2s'");
    mcp.rows("SELECT * FROM t");
    let ticks = mcp.cpu_ticks();
    let call = mcp.send_query(&format!("{NUMBERS} SELECT count(*) FROM t, n"));
    crate::support::wait_until("the query runs", || mcp.cpu_ticks() > ticks + 3);
    fs::copy(
        folder.sqlite("next.db", &format!("{schema}, (2)")),
        folder.file("plant.db"),
    )
    .unwrap();
    let error = mcp.answer(call).error();
    assert_contains(&error, "query_timeout");
    assert_lacks(&error, "kept being replaced");
}
