//! Servers that are not set up as a new one is: their `sql_mode`, their time zone and their character sets.

use serde_json::json;

use super::{Test, warnings};
use crate::support::mysql::{Flavor, Server};
use crate::support::{assert_contains, serve};

pub const ON_ALL: &[Test] = &[
    (
        "the_servers_mode_and_zone_hold",
        the_servers_mode_and_zone_hold,
    ),
    (
        "encoding_applies_to_latin1_columns",
        encoding_applies_to_latin1_columns,
    ),
];

const WRITABLE: &str = "readonly = false\nallow_writes = true\n";

fn the_servers_mode_and_zone_hold(flavor: Flavor) {
    let server = Server::start(flavor, &["--default-time-zone=+03:00"]);
    let db = server.database(
        r"CREATE TABLE t (qty int, path varchar(9), seen timestamp NULL); CREATE TABLE staff (wage int);
          INSERT INTO t VALUES (7, 'C:\\temp', from_unixtime(1900000000));
          SET GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'",
    );
    let mut mcp = serve(
        &db.dsn(),
        &format!("{WRITABLE}[security]\nblocked_keywords = ['wage']"),
    );
    assert_eq!(
        mcp.rows(r#"SELECT "qty", "t"."qty" AS "a""`b", 'a' || 'b' FROM "t""#),
        r#"[[7,7,"ab"]]"#
    );
    for hidden in [
        r#"SELECT "wage" FROM staff"#,
        r#"SELECT * FROM "mysql"."user""#,
        r#"SELECT "get_lock"('a', 0)"#,
    ] {
        assert_contains(&mcp.query(hidden).error(), "refused");
    }
    // To the guard this is one string, and so it must be to the server.
    assert_eq!(
        mcp.rows(r"SELECT 'a\', get_lock(1, 0) -- '"),
        r#"[["a', get_lock(1, 0) -- "]]"#
    );
    let answer = mcp.query(r"SELECT qty FROM t WHERE path = 'C:\temp'");
    assert_eq!(answer.rows(), "[[7]]");
    assert_contains(&warnings(&answer), "NO_BACKSLASH_ESCAPES");
    assert_contains(
        &mcp.query(r"SELECT qty FROM t WHERE path = 'C:\\temp'")
            .error(),
        "params",
    );
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": "t"})).ok(),
        "qty",
    );

    let answer = mcp.query("SELECT seen FROM t");
    assert_eq!(answer.rows(), r#"[["2030-03-17T20:46:40"]]"#);
    assert_contains(
        &warnings(&answer),
        "as in 'seen', are in the time zone UTC+03:00",
    );
    let lookup = json!({"query": "SELECT qty FROM t WHERE seen = :v", "params": {"v": "2030-03-17T20:46:40"}});
    assert_eq!(mcp.call("query_database", lookup).rows(), "[[7]]");

    // This server is not strict, and would store the start of the text.
    let mut write = |query: &str| mcp.call("execute_write", json!({"query": query}));
    assert_contains(
        &write(r#"UPDATE "t" SET "path" = 'far too long' WHERE "qty" = 7"#).error(),
        "too long",
    );
    assert_contains(
        &write("INSERT INTO t (qty) VALUES (99999999999)").error(),
        "Out of range",
    );
    assert_eq!(db.sql("SELECT qty, length(path) FROM t"), "7\t7");
}

fn encoding_applies_to_latin1_columns(flavor: Flavor) {
    // The client sends UTF-8 and calls it latin1, as old applications do.
    let db = flavor.database(
        "CREATE TABLE t (id int, new varchar(20), old varchar(20) CHARACTER SET latin1 COLLATE latin1_bin);
         INSERT INTO t (id, new) VALUES (1, 'Iğdır'), (2, NULL), (3, NULL);
         UPDATE t SET old = x'49f064fd72' WHERE id = 2; UPDATE t SET old = x'955c' WHERE id = 3;
         CREATE PROCEDURE find(wanted varchar(20) CHARACTER SET latin1) SELECT id FROM t WHERE hex(old) = hex(wanted);
         SET NAMES latin1; UPDATE t SET old = 'Iğdır' WHERE id = 1; ALTER TABLE t COMMENT 'Şehirler'",
    );
    assert_contains(
        &warnings(&serve(&db.dsn(), "").query("SELECT old FROM t")),
        "encoding = ",
    );

    let keys = format!("{WRITABLE}procedures = ['*']\nencoding = 'utf-8'");
    let mut mcp = serve(&format!("{}?charset=latin1", db.dsn()), &keys);
    let answer = mcp.query("SELECT old, new, 'ğ' FROM t WHERE id = 1");
    assert_eq!(answer.rows(), r#"[["Iğdır","Iğdır","ğ"]]"#);
    for condition in [
        "old = 'Iğdır' AND new = 'Iğdır'",
        "old = :v AND new = :v",
        "old LIKE concat('%', :v, '%')",
    ] {
        let query = format!("SELECT id FROM t WHERE {condition}");
        let answer = mcp.call(
            "query_database",
            json!({"query": query, "params": {"v": "Iğdır"}}),
        );
        assert_eq!(answer.rows(), "[[1]]", "{condition}");
        assert_eq!(warnings(&answer), "");
    }
    assert_contains(
        &warnings(&mcp.query("SELECT id FROM t WHERE left(old, 1) = 'ü'")),
        "will not match",
    );
    assert_contains(&warnings(&mcp.query("SELECT old FROM t")), "U+FFFD");
    assert_eq!(
        mcp.call("describe_table", json!({"table_name": "t"}))
            .json()["comment"],
        "Şehirler"
    );
    let found = mcp.call(
        "execute_procedure",
        json!({"procedure_name": "find", "params": {"wanted": "Iğdır"}}),
    );
    assert_eq!(found.rows(), "[[1]]");
    mcp.call(
        "execute_write",
        json!({"query": "INSERT INTO t VALUES (4, 'ş', 'ş')"}),
    )
    .ok();
    assert_eq!(
        db.sql("SELECT hex(new), hex(old) FROM t WHERE id = 4"),
        "C59F\tC59F"
    );

    for (encoding, text, id) in [("windows-1254", "Iğdır", 2), ("shift_jis", "表", 3)] {
        let mut mcp = serve(&db.dsn(), &format!("encoding = '{encoding}'"));
        assert_eq!(
            mcp.rows(&format!("SELECT id, old FROM t WHERE old = '{text}'")),
            format!(r#"[[{id},"{text}"]]"#)
        );
    }
}
