//! What queries and the catalog give.

use serde_json::json;

use super::Tests;
use crate::support::firebird::Version;
use crate::support::{assert_contains, assert_lacks, serve};

pub const TESTS: Tests = &[
    ("values_are_exact", values_are_exact),
    ("queries_keep_their_shape", queries_keep_their_shape),
    ("reads_a_dialect_1_database", reads_a_dialect_1_database),
    (
        "a_long_row_fails_only_its_call",
        a_long_row_fails_only_its_call,
    ),
    ("reads_legacy_character_sets", reads_legacy_character_sets),
    ("describes_keys_and_types", describes_keys_and_types),
    (
        "encoding_reads_and_finds_unlabelled_text",
        encoding_reads_and_finds_unlabelled_text,
    ),
    (
        "wide_rows_keep_to_the_memory_budget",
        wide_rows_keep_to_the_memory_budget,
    ),
];

fn values_are_exact(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE t (n NUMERIC(18,4), s NUMERIC(4,4), f FLOAT, x DOUBLE PRECISION, d DATE, c TIME, m TIMESTAMP);
         INSERT INTO t VALUES (922337203685477.5807, -0.05, 0.1, 1e0/3, '0099-01-10', '10:20:00', '2030-01-10');",
    );
    let mut mcp = serve(&db.dsn(), "");
    assert_eq!(
        mcp.rows("SELECT * FROM t"),
        r#"[["922337203685477.5807","-0.0500",0.1,0.3333333333333333,"0099-01-10","10:20:00","2030-01-10T00:00:00"]]"#
    );
    let query = "SELECT s FROM t WHERE n = :n AND d = :d AND m < :m";
    let params =
        json!({"n": "922337203685477.5807", "d": "0099-01-10", "m": "2030-01-10T00:00:01"});
    assert_eq!(
        mcp.call("query_database", json!({"query": query, "params": params}))
            .rows(),
        r#"[["-0.0500"]]"#
    );
}

fn queries_keep_their_shape(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE grid (cells INT[3]);
         CREATE TABLE part (id INT); INSERT INTO part VALUES (1); INSERT INTO part VALUES (2);",
    );
    let mut mcp = serve(&db.dsn(), "");
    let empty = mcp
        .query("SELECT a.*, b.*, 1 + 1 FROM part a, part b WHERE a.id < 0; -- none")
        .table();
    assert_eq!(
        (empty.columns.join(" "), empty.row_count),
        ("ID ID ADD".into(), 0)
    );
    assert_eq!(
        mcp.rows("WITH p AS (SELECT id FROM part) SELECT id FROM p ORDER BY 1 DESC"),
        "[[2],[1]]"
    );
    assert_contains(&mcp.query("SELECT * FROM parts").error(), "PART");
    assert_contains(
        &mcp.query("SELECT 1 / (id - 2) FROM part").error(),
        "divide by zero",
    );
    assert_eq!(
        mcp.query("SELECT * FROM rdb$relations WHERE rdb$relation_name = 'PART'")
            .table()
            .row_count,
        1
    );
    assert_contains(&mcp.query("SELECT * FROM grid").error(), "CELLS[1]");
    assert_eq!(mcp.rows("SELECT cells[1] FROM grid"), "[]");
    let wide = format!("SELECT {} FROM rdb$database", vec!["1"; 1500].join(", "));
    assert_eq!(mcp.query(&wide).table().columns.len(), 1500);
    assert_eq!(mcp.rows("SELECT COUNT(*) FROM part"), "[[2]]");
}

/// There a wide NUMERIC is stored as a double, and a DATE has a time.
fn reads_a_dialect_1_database(version: Version) {
    let db = version.database_in_dialect_1(
        "CREATE TABLE t (small NUMERIC(9,2), wide NUMERIC(15,2), d DATE, s BLOB SUB_TYPE TEXT);
         INSERT INTO t VALUES (1.5, 2.25, '2030-01-10 10:20', 'a');",
    );
    let mut mcp = serve(&db.dsn(), "");
    assert_eq!(
        mcp.rows("SELECT * FROM t"),
        r#"[["1.50",2.25,"2030-01-10T10:20:00","a"]]"#
    );
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": "t"})).ok(),
        "NUMERIC(9,2)",
    );
    let arguments = json!({"query": "SELECT s FROM t WHERE small < :v", "params": {"v": 1.504}});
    assert_eq!(mcp.call("query_database", arguments).rows(), r#"[["a"]]"#);
}

fn a_long_row_fails_only_its_call(version: Version) {
    let db = version.database("", "");
    let mut mcp = serve(&db.dsn(), "max_row_bytes = 10000");
    let row = |length| {
        format!("SELECT RPAD('', {length}, 'x'), RPAD('', {length}, 'y') FROM rdb$database")
    };
    assert_contains(&mcp.query(&row(5001)).error(), "max_row_bytes");
    assert!(!mcp.query(&row(5000)).table().truncated);
}

fn reads_legacy_character_sets(version: Version) {
    let db = version.database(
        "DEFAULT CHARACTER SET WIN1252",
        "CREATE TABLE t (w VARCHAR(9), tr VARCHAR(9) CHARACTER SET WIN1254, raw VARCHAR(9) CHARACTER SET NONE,
           o CHAR(2) CHARACTER SET OCTETS, memo BLOB SUB_TYPE TEXT, pic BLOB);
         INSERT INTO t VALUES ('5 €', 'ışık', x'fdfe', x'ff80', RPAD(CAST('é' AS BLOB SUB_TYPE TEXT), 9000, '€'), x'ff00');",
    );
    let mut mcp = serve(&db.dsn(), "max_cell_bytes = 30000");
    assert_eq!(
        mcp.rows("SELECT w, tr, o, pic FROM t WHERE tr = 'ışık'"),
        r#"[["5 €","ışık","0xff80","0xff00"]]"#
    );
    assert_eq!(
        mcp.rows("SELECT memo FROM t"),
        format!(r#"[["é{}"]]"#, "€".repeat(8999))
    );
    assert_contains(
        &mcp.query("SELECT raw FROM t").json()["warnings"].to_string(),
        "encoding",
    );
    let cut = serve(&db.dsn(), "max_cell_bytes = 200")
        .query("SELECT memo FROM t")
        .ok();
    assert_contains(&cut, "€…[cut from 26999 bytes]");
    assert_lacks(&cut, "warnings");
    let mut mcp = serve(&format!("{}?charset=WIN1254", db.dsn()), "");
    assert_eq!(
        mcp.rows("SELECT raw, w, o FROM t WHERE raw = 'ış'"),
        r#"[["ış","5 €","0xff80"]]"#
    );
    let long = "SELECT RPAD(CAST('' AS BLOB SUB_TYPE TEXT), 90000, 'x') FROM t";
    assert_contains(&mcp.rows(long), "[cut from 90000 bytes]");
}

fn describes_keys_and_types(version: Version) {
    let db = version.database(
        "DEFAULT CHARACTER SET WIN1252",
        "CREATE TABLE job (site INT NOT NULL, num INT NOT NULL, PRIMARY KEY (num, site));
         CREATE TABLE step (a INT, b INT, cost DECIMAL(9,2) DEFAULT 1.5, FOREIGN KEY (b, a) REFERENCES job);
         CREATE UNIQUE INDEX by_cost ON step (cost, a); COMMENT ON TABLE step IS 'İş adımı';",
    );
    let mut mcp = serve(&db.dsn(), "");
    let step = mcp
        .call("describe_table", json!({"table_name": "step"}))
        .ok();
    for part in [
        "İş adımı",
        "DECIMAL(9,2)",
        r#""1.5""#,
        r#"["B","A"]"#,
        r#"["NUM","SITE"]"#,
        r#"["COST","A"]"#,
    ] {
        assert_contains(&step, part);
    }
}

fn encoding_reads_and_finds_unlabelled_text(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE t (v VARCHAR(4), c CHAR(3), memo BLOB SUB_TYPE TEXT); INSERT INTO t VALUES (x'fdfe', x'fd', x'fe');",
    );
    let by_parameter =
        json!({"query": "SELECT v, c, memo FROM t WHERE v = :v", "params": {"v": "ış"}});
    let mut mcp = serve(&db.dsn(), "encoding = 'windows-1254'");
    let answer = mcp.call("query_database", by_parameter.clone());
    assert_eq!(answer.rows(), r#"[["ış","ı  ","ş"]]"#);
    assert_lacks(&answer.ok(), "warnings");
    assert_eq!(
        mcp.rows(r#"SELECT 1 AS "ş" FROM t WHERE v = 'ış'"#),
        "[[1]]"
    );
    assert_contains(
        &mcp.query("SELECT 1 FROM t WHERE v = 'ж'").error(),
        "has no 'ж'",
    );
    assert_eq!(
        serve(&db.dsn(), "encoding = 'cp850'").rows("SELECT v FROM t"),
        r#"[["²■"]]"#
    );

    let unaware = serve(&db.dsn(), "")
        .call("query_database", by_parameter)
        .json();
    assert_contains(&unaware["warnings"].to_string(), "encoding = ");
    // Learning that the database is unlabelled must leave no time limit behind.
    let slow = "SELECT COUNT(*), 'ş' FROM rdb$types a, rdb$types b, (SELECT FIRST 40 1 AS n FROM rdb$types) c";
    serve(&db.dsn(), "").query(slow).ok();
    let contrary =
        serve(&(db.dsn() + "?charset=WIN1252"), "encoding = 'cp850'").query("SELECT v FROM t");
    assert_contains(&contrary.error(), "differ");
}

/// Each row is just under `max_row_bytes`, or far over it.
fn wide_rows_keep_to_the_memory_budget(version: Version) {
    let db = version.database(
        "",
        "CREATE TABLE t (v VARCHAR(32000), b BLOB SUB_TYPE TEXT);
         INSERT INTO t SELECT FIRST 5 RPAD(_ascii 'x', 32000), RPAD(_ascii 'x', 32000) FROM rdb$types;",
    );
    for (columns, cell, expected) in [
        (130, "v", "truncated"),
        (200, "v", "max_row_bytes"),
        (200, "b", "truncated"),
    ] {
        let mut mcp = serve(&db.dsn(), "");
        mcp.rows("SELECT 1 FROM rdb$database");
        let idle = mcp.peak_kib();
        let answer = mcp.query(&format!("SELECT {} FROM t", vec![cell; columns].join(",")));
        assert_contains(&answer.text, expected);
        let grown = mcp.peak_kib().saturating_sub(idle);
        println!("{columns} columns add {grown} KiB");
        assert!(grown < 10 << 10, "{columns} columns add {grown} KiB");
    }
}
