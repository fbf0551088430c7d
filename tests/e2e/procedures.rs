//! `execute_procedure` on PostgreSQL: who may call what, and what comes back.

use serde_json::{Value, json};

use crate::support::postgres::{self, Database};
use crate::support::{Answer, Mcp, Suite, assert_contains, assert_lacks, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[postgres::NEEDS, &[postgres::CONTRIB]].concat(),
        tests![
            a_read_only_source_calls_nothing,
            only_listed_and_permitted_routines_run,
            values_are_bound_and_outputs_returned,
            overloads_defaults_and_odd_parameters_work,
            a_cap_cuts_the_answer_but_not_the_work,
            a_failed_call_leaves_nothing_behind,
        ],
    );
}

const ROUTINES: &str = "
    CREATE TABLE log (note text);
    CREATE PROCEDURE book(note text, INOUT total numeric, INOUT mail text DEFAULT '') LANGUAGE plpgsql AS
      $$BEGIN INSERT INTO log VALUES (note); total := total + 0.10; mail := 'ada@example.test' || mail; END$$;
    CREATE FUNCTION report_kind(v int) RETURNS text LANGUAGE sql AS $$SELECT 'int'$$;
    CREATE FUNCTION report_kind(v text) RETURNS text LANGUAGE sql AS $$SELECT 'text'$$;
    CREATE FUNCTION gaps(a int DEFAULT 1, \"B c\" int DEFAULT 2) RETURNS int LANGUAGE sql AS 'SELECT $1 * 10 + $2';
    CREATE FUNCTION odd(char(5), jsonb, VARIADIC int[]) RETURNS text LANGUAGE sql AS 'SELECT concat($1, $2, $3)';
    CREATE FUNCTION fill(n int) RETURNS SETOF text LANGUAGE sql AS
      'INSERT INTO log SELECT g FROM generate_series(1, n) g RETURNING note';
    CREATE FUNCTION fail() RETURNS int LANGUAGE sql AS $$INSERT INTO log VALUES ('x') RETURNING 1 / (length(note) - 1)$$;
    CREATE FUNCTION retune() RETURNS text LANGUAGE sql AS $$SELECT set_config('work_mem', '77MB', false)$$;
    CREATE SCHEMA other; CREATE FUNCTION other.report_secret() RETURNS int LANGUAGE sql AS 'SELECT 1';
    CREATE EXTENSION dblink;";

fn serve(keys: &str) -> (Database, Mcp) {
    let db = postgres::database(ROUTINES);
    let mcp = Mcp::with_config(&format!(
        "[[sources]]\nname = 'db'\ndsn = '{}'\n{keys}",
        db.dsn()
    ));
    (db, mcp)
}

fn call(mcp: &mut Mcp, name: &str, params: Value) -> Answer {
    mcp.call(
        "execute_procedure",
        json!({"procedure_name": name, "params": params}),
    )
}

fn a_read_only_source_calls_nothing() {
    let (db, mut mcp) = serve("");
    assert_lacks(
        &mcp.result("tools/list", json!({})).to_string(),
        "execute_procedure",
    );
    assert_contains(
        &call(&mut mcp, "fill", json!({"n": 1})).error(),
        "refused: Source 'db' is read-only",
    );
    assert_lacks(&mcp.call("list_procedures", json!({})).ok(), "example");
    assert_eq!(db.sql("SELECT count(*) FROM log"), "0");
}

fn only_listed_and_permitted_routines_run() {
    let (_db, mut mcp) = serve("readonly = false\nprocedures = ['REPORT_*', 'dblink*', 'pg_*']");
    assert_contains(
        &mcp.result("tools/list", json!({})).to_string(),
        "execute_procedure",
    );
    assert_eq!(
        call(&mut mcp, "public.Report_Kind", json!({"v": 1})).rows(),
        r#"[["int"]]"#
    );
    for name in ["fill", "other.report_secret", "report_secret"] {
        assert_contains(&call(&mut mcp, name, json!({})).error(), "refused:");
    }
    for name in [
        "dblink_exec",
        "pg_sleep",
        "pg_catalog.pg_sleep",
        "report_kind(1); DROP TABLE log; --",
    ] {
        assert_contains(
            &call(&mut mcp, name, json!({})).error(),
            "Procedure not found",
        );
    }
    let listed = mcp
        .call("list_procedures", json!({"search": "report_kind"}))
        .json();
    let example = json!({"procedure_name": "report_kind", "params": {"v": "<integer>"}});
    assert_eq!(listed["procedures"][0]["example"], example);
}

fn values_are_bound_and_outputs_returned() {
    let (db, mut mcp) = serve("readonly = false\nenable_pii_masking = true");
    let params = r#"{"@Note": "'); DROP TABLE log; --", "total": 12345678901234567890.05}"#;
    let answer = call(&mut mcp, "book", params.into()).json();
    assert_eq!(
        answer["outputs"],
        json!({"total": "12345678901234567890.15", "mail": "***@***.***"})
    );
    assert_eq!(db.sql("SELECT note FROM log"), "'); DROP TABLE log; --");
    assert_eq!(
        call(&mut mcp, "book", json!({"total": 1})).error(),
        "missing required parameter: note"
    );
    assert_contains(
        &call(&mut mcp, "book", json!({"nte": ""})).error(),
        "no parameter nte. It takes: note, total",
    );
    assert_contains(
        &mcp.query("SELECT fill(1)").error(),
        "read-only transaction",
    );
}

fn overloads_defaults_and_odd_parameters_work() {
    let (_db, mut mcp) = serve("readonly = false");
    assert_eq!(
        call(&mut mcp, "report_kind", json!({"v": "a"})).rows(),
        r#"[["text"]]"#
    );
    assert_eq!(call(&mut mcp, "gaps", json!({"B c": "7"})).rows(), "[[17]]");
    assert_eq!(
        call(&mut mcp, "odd", json!({"1": "abc", "2": [1], "3": [4, 5]})).rows(),
        r#"[["abc[1]{4,5}"]]"#
    );
}

fn a_cap_cuts_the_answer_but_not_the_work() {
    let (db, mut mcp) = serve("readonly = false\nmax_row_limit = 3\nmax_result_bytes = 1024");
    let answer = call(&mut mcp, "fill", json!({"n": 5000})).json();
    assert_eq!(
        (&answer["row_count"], &answer["truncated"]),
        (&json!(3), &json!(true))
    );
    assert_eq!(db.sql("SELECT count(*) FROM log"), "5000");

    let answer = call(
        &mut mcp,
        "book",
        json!({"note": "", "total": 1, "mail": "x".repeat(9000)}),
    );
    assert!(answer.ok().len() <= 1024);
    assert_eq!(
        (
            &answer.json()["outputs"]["total"],
            &answer.json()["truncated"]
        ),
        (&json!("1.10"), &json!(true))
    );
}

fn a_failed_call_leaves_nothing_behind() {
    let (db, mut mcp) = serve("readonly = false");
    assert_contains(
        &call(&mut mcp, "fail", json!({})).error(),
        "division by zero",
    );
    assert_eq!(db.sql("SELECT count(*) FROM log"), "0");
    assert_eq!(call(&mut mcp, "retune", json!({})).rows(), r#"[["77MB"]]"#);
    assert_lacks(&mcp.rows("SHOW work_mem"), "77MB");
}
