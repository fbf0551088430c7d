//! Databases whose text is not in the encoding that they declare.

use serde_json::json;

use super::serve;
use crate::support::postgres::{self, Database, NEEDS};
use crate::support::{Mcp, Suite, assert_contains, assert_lacks, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            encoding_decides_in_both_directions,
            replaced_bytes_draw_a_warning,
            an_encoding_that_cannot_apply_is_an_error,
            an_undefined_byte_fails_no_tool,
            nor_does_a_user_defined_letter,
        ],
    );
}

/// `setup` is SQL in which `\xe9` stands for that byte.
fn database(encoding: &str, setup: &str) -> Database {
    let admin = postgres::database("");
    let mut db = admin.clone();
    db.name = format!("{}_{}", admin.name, encoding.to_lowercase());
    admin.sql(&format!(
        "CREATE DATABASE {} TEMPLATE template0 ENCODING '{encoding}'",
        db.name
    ));
    db.sql(&format!(
        "DO $$ BEGIN EXECUTE E'{}'; END $$",
        setup.replace('\'', "''")
    ));
    db
}

/// A schema, a column and three values that all hold this letter.
fn cafes(letter: &str) -> String {
    r#"CREATE SCHEMA "é"; CREATE TABLE "é".t AS SELECT 'café'::text "café", ARRAY['é', 'é é'] a, '{"k":"é"}'::json j"#
        .replace('é', letter)
}

fn encoding_decides_in_both_directions() {
    let latin1_unlabelled = database("SQL_ASCII", &cafes(r"\xe9"));
    let utf8_in_latin1 = database("LATIN1", &cafes(r"\xc3\xa9"));
    let latin1 = database("LATIN1", &cafes(r"\xe9"));
    for (db, parameter, key) in [
        (&latin1_unlabelled, "", "encoding = 'latin1'"),
        (&latin1_unlabelled, "&client_encoding=LATIN1", ""),
        (
            &latin1_unlabelled,
            "&options=-cclient_encoding%3Dwin1252",
            "",
        ),
        (&utf8_in_latin1, "", "encoding = 'utf-8'"),
        (&utf8_in_latin1, "&client_encoding=SQL_ASCII", ""),
        (&latin1, "&client_encoding=LATIN1", ""),
    ] {
        let mut mcp = serve(&format!("{}?search_path=%C3%A9{parameter}", db.dsn()), key);
        let query = r#"SELECT * FROM t WHERE "café" = 'café' AND "café" = :v AND a = :a"#;
        let params = json!({"v": "café", "a": ["é", "é é"]});
        let answer = mcp.call("query_database", json!({"query": query, "params": params}));
        assert_eq!(
            answer.rows(),
            r#"[["café",["é","é é"],{"k":"é"}]]"#,
            "{parameter}{key}"
        );
        assert_eq!(answer.table().columns[0], "café");
        assert_lacks(&answer.text, "warnings");
        assert_contains(
            &mcp.call("describe_table", json!({"table_name": "t"})).ok(),
            "café",
        );
        assert_contains(&mcp.query("SELECT 'é'::int").error(), "\"é\"");
    }
    let misread = serve(&utf8_in_latin1.dsn(), "")
        .query(r#"SELECT * FROM "Ã©".t"#)
        .json();
    assert_contains(&misread["warnings"].to_string(), "looks like UTF-8");
    let mut mcp = serve(&latin1_unlabelled.dsn(), "encoding = 'latin1'");
    assert_contains(&mcp.query("SELECT 'Ayşe'").error(), "has no 'ş'");
    let bound = mcp.call(
        "query_database",
        json!({"query": "SELECT :v", "params": {"v": "Ayşe"}}),
    );
    assert_contains(&bound.error(), "has no 'ş'");
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
}

fn replaced_bytes_draw_a_warning() {
    let db = database("SQL_ASCII", &cafes(r"\xe9").replace(r#""\xe9".t"#, "t"));
    let mut mcp = serve(&db.dsn(), "");
    for query in [
        "SELECT a FROM t",
        "SELECT j FROM t",
        "SELECT * FROM t WHERE false",
    ] {
        assert_contains(
            &mcp.query(query).json()["warnings"].to_string(),
            "`encoding`",
        );
    }
}

fn an_encoding_that_cannot_apply_is_an_error() {
    let utf8 = postgres::database("").dsn();
    let unlabelled = database("SQL_ASCII", "SELECT 1").dsn();
    for (dsn, key, part) in [
        (utf8.clone(), "encoding = 'latin1'", "only UTF-8"),
        (
            format!("{utf8}?client_encoding=klingon"),
            "",
            "client_encoding",
        ),
        (
            format!("{unlabelled}?client_encoding=LATIN2"),
            "encoding = 'latin1'",
            "disagree",
        ),
        (unlabelled.clone(), "encoding = 'sjis'", "Shift_JIS"),
    ] {
        let error = serve(&dsn, key).query("SELECT 1").error();
        assert_contains(&error, "(config)");
        assert_contains(&error, part);
    }
    // This letter would become a backslash.
    assert_contains(
        &serve(&unlabelled, "encoding = 'euc-jp'")
            .query("SELECT E'¥', 'a'")
            .error(),
        "cannot hold",
    );
}

fn an_undefined_byte_fails_no_tool() {
    let db = database(
        "WIN1254",
        r#"CREATE TABLE t AS SELECT 'Ay\xfee\x81'::text "a\x81"; COMMENT ON TABLE t IS 'sipari\xfe \x81';
           CREATE TABLE "u\x8d" (n int); CREATE FUNCTION "f\x8d"() RETURNS int LANGUAGE sql AS 'SELECT 1'"#,
    );
    let mut mcp = Mcp::serve(&[&db.dsn()]);
    assert_eq!(
        mcp.call("list_tables", json!({})).json()["tables"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": "t"})).ok(),
        "sipariş",
    );
    mcp.call("describe_table", json!({"table_name": "u\u{8d}"}))
        .ok();
    mcp.call("list_procedures", json!({})).ok();
    assert_contains(
        &mcp.rows("SELECT * FROM t WHERE t::text LIKE '%ş%'"),
        "Ayşe",
    );
}

fn nor_does_a_user_defined_letter() {
    let db = database(
        "EUC_JP",
        r"CREATE TABLE \xc9\xbd AS SELECT '\xc9\xbd'::text t; COMMENT ON TABLE \xc9\xbd IS '\xc9\xbd\xf5\xa1'",
    );
    let mut mcp = serve(&db.dsn(), "");
    assert_eq!(
        mcp.call("list_tables", json!({})).json()["tables"][0]["comment"],
        "表\u{fffd}"
    );
    mcp.call("describe_table", json!({"table_name": "表"})).ok();
    assert_eq!(mcp.rows("SELECT t FROM 表"), r#"[["表"]]"#);
    assert_contains(
        &mcp.query("SELECT obj_description('表'::regclass)").error(),
        "`encoding`",
    );
}
