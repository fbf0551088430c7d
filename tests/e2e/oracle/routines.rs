//! What needs objects of its own on the stand-in: routines and rare types.

use serde_json::json;

use crate::support::oracle::{self, Mirror};
use crate::support::{Suite, assert_contains, serve, tests};

pub fn register(suite: &mut Suite) {
    suite.add(oracle::NEEDS, tests![calls_routines, reads_rare_types]);
}

fn calls_routines() {
    let statements = [
        "CREATE TABLE part (id NUMBER(9))",
        "CREATE PROCEDURE book(n IN NUMBER, doubled OUT NUMBER, tally IN OUT NUMBER) AS
         BEGIN INSERT INTO part VALUES (n); doubled := n * 2; tally := tally + 1; END;",
        "CREATE PROCEDURE parts(listed OUT SYS_REFCURSOR) AS BEGIN OPEN listed FOR SELECT id FROM part; END;",
        "CREATE PROCEDURE greet(word IN OUT VARCHAR2) AS BEGIN word := word || ' and more'; END;",
        "CREATE FUNCTION half(n IN NUMBER) RETURN NUMBER AS BEGIN RETURN n / 2; END;",
    ];
    let mirror = Mirror::start(&statements, &[]);
    let mut mcp = serve(&mirror.dsn(), "readonly = false");
    let mut call = |name, params| {
        mcp.call(
            "execute_procedure",
            json!({"procedure_name": name, "params": params}),
        )
    };
    assert_eq!(
        call("book", json!({"n": 4, "tally": 1})).json()["outputs"],
        json!({"DOUBLED": 8, "TALLY": 2})
    );
    assert_eq!(mirror.backend.sql("SELECT id FROM scott.part"), "4");
    assert_eq!(
        call("greet", json!({"word": "a"})).json()["outputs"],
        json!({"WORD": "a and more"})
    );
    assert_eq!(call("parts", json!({})).rows(), "[[4]]");
    assert_eq!(call("half", json!({"n": "5"})).rows(), r#"[["2.5"]]"#);
}

fn reads_rare_types() {
    let statements = [
        "CREATE TABLE note (body LONG, facts JSON)",
        r#"INSERT INTO note VALUES (repeat('x', 900000), '{"b": [true], "a": 12345678901234567890}')"#,
        "CREATE TYPE spot AS OBJECT (x NUMBER, label VARCHAR2(9))",
        "CREATE TYPE sizes AS VARRAY(5) OF NUMBER",
    ];
    let mirror = Mirror::start(&statements, &[]);
    let mut mcp = serve(&mirror.dsn(), "max_row_bytes = 300000");
    assert_contains(
        &mcp.query("SELECT body FROM note").error(),
        "the most that max_row_bytes allows",
    );
    assert_contains(
        &mcp.query("SELECT facts FROM note").ok(),
        r#"{"a":12345678901234567890,"b":[true]}"#,
    );
    let objects = mcp
        .query("SELECT spot(1, 'a'), sizes(1, 2.5) FROM dual")
        .ok();
    assert_contains(&objects, r#"[[{"LABEL":"a","X":1},[1,"2.5"]]]"#);
    // The part that is read ends inside a surrogate pair.
    assert_contains(
        &mcp.rows("SELECT TO_CLOB('x' || repeat('😀', 40000)) FROM dual"),
        "😀…[cut from ",
    );
    // Together these rows pass max_row_bytes, and none does alone.
    let wide = "SELECT CAST(repeat('x', 3990) || level AS VARCHAR2(4000)) FROM dual CONNECT BY level <= 200";
    assert_contains(&mcp.query(wide).ok(), "max_result_bytes");
}
