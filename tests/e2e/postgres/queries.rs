//! Running queries: errors, limits, stopping, and what one call leaves for the next.

use serde_json::json;

use super::serve;
use crate::support::postgres::{self, Database, NEEDS, PASSWORD, Server};
use crate::support::{Mcp, Suite, assert_contains, tests, wait_until};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            errors_carry_all_that_the_server_said,
            the_servers_doubts_are_passed_on,
            the_engine_refuses_a_write_hidden_in_a_function,
            a_call_leaves_nothing_for_the_next,
            endless_rows_stop_at_either_cap,
            huge_messages_are_never_buffered,
            cancelling_stops_the_server,
            timeouts_stop_the_server,
            the_accounts_stricter_timeout_holds,
            a_restart_goes_unnoticed,
        ],
    );
    let pooler = [NEEDS, &[postgres::POOLER]].concat();
    suite.add(&pooler, tests![works_through_transaction_pooling]);
}

const PID: &str = "SELECT pg_backend_pid()";

fn errors_carry_all_that_the_server_said() {
    let mut mcp = serve(
        &postgres::database("CREATE TABLE press (speed int)").dsn(),
        "",
    );
    let backend = mcp.rows(PID);
    let error = mcp.query("SELECT sped FROM press").error();
    for part in [
        "\"sped\" does not exist",
        "SQLSTATE 42703",
        "Position: character 8",
        "Hint: Perhaps",
    ] {
        assert_contains(&error, part);
    }
    assert_contains(&mcp.query("SELECT '{1'::int[]").error(), "Detail: ");
    assert_contains(
        &mcp.query("SELECT 1 / (3 - n) FROM generate_series(1, 5) n")
            .error(),
        "division by zero",
    );
    assert_contains(&mcp.query("SELECT * FROM pres").error(), "press");
    assert_eq!(mcp.rows(PID), backend);
}

fn the_servers_doubts_are_passed_on() {
    let db = postgres::database(
        "CREATE FUNCTION rate() RETURNS int LANGUAGE plpgsql AS
           $$ BEGIN RAISE NOTICE 'step one'; RAISE WARNING 'the rate is stale'; RETURN 1; END $$",
    );
    db.sql(&format!(
        "ALTER DATABASE {} SET client_min_messages = error",
        db.name
    ));
    let mut mcp = serve(&db.dsn(), "");
    for (query, part) in [
        (
            format!("SELECT ARRAY[1] AS {}", "n".repeat(70)),
            "will be truncated",
        ),
        (
            "SELECT rate() FROM generate_series(1, 5000)".into(),
            "the rate is stale",
        ),
        (
            "SELECT 'the cat' @@ to_tsquery('english', 'the')".into(),
            "only stop words",
        ),
        ("SELECT '[0:1]={7,8}'::int[]".into(), "do not start at 1"),
    ] {
        let answer = mcp.query(&query).json();
        assert_eq!(
            answer["warnings"].as_array().map(Vec::len),
            Some(1),
            "{}",
            answer["warnings"]
        );
        assert_contains(&answer["warnings"].to_string(), part);
    }
    assert_eq!(mcp.query("SELECT 1").json().get("warnings"), None);
}

fn the_engine_refuses_a_write_hidden_in_a_function() {
    let db = postgres::database(
        "CREATE TABLE t (n int);
         CREATE FUNCTION plain() RETURNS int LANGUAGE sql AS 'INSERT INTO t VALUES (1) RETURNING n';
         CREATE FUNCTION unlocking() RETURNS int LANGUAGE plpgsql AS
           'BEGIN SET transaction_read_only = off; RETURN plain(); END'",
    );
    let mut mcp = serve(&db.dsn(), "");
    assert_contains(
        &mcp.query("SELECT plain()").error(),
        "read-only transaction",
    );
    assert_contains(&mcp.query("SELECT unlocking()").error(), "read-write mode");
    let mut mcp = serve(&format!("{}?transaction_read_only=off", db.dsn()), "");
    assert_contains(&mcp.query("SELECT plain()").error(), "read-write mode");
    assert_eq!(db.sql("SELECT count(*) FROM t"), "0");
}

fn a_call_leaves_nothing_for_the_next() {
    let db = postgres::database(
        "CREATE FUNCTION litter() RETURNS text LANGUAGE sql AS
           $$ SELECT pg_advisory_lock(7); SELECT set_config('work_mem', '77MB', false) $$",
    );
    let mut mcp = serve(&db.dsn(), "");
    let before = mcp.rows("SELECT pg_backend_pid(), current_setting('work_mem')");
    assert_eq!(mcp.rows("SELECT litter()"), r#"[["77MB"]]"#);
    let state = "SELECT state FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'rowgate'";
    wait_until("the transaction ends", || db.sql(state) == "idle");
    assert_eq!(db.sql("SELECT pg_try_advisory_lock(7)"), "t");
    assert_eq!(
        mcp.rows("SELECT pg_backend_pid(), current_setting('work_mem')"),
        before
    );
}

fn endless_rows_stop_at_either_cap() {
    let db = postgres::database("");
    let mut mcp = serve(&db.dsn(), "");
    let endless =
        "WITH RECURSIVE endless(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM endless) SELECT n";
    let table = mcp.query(&format!("{endless} FROM endless")).table();
    assert_eq!((table.row_count, table.truncated), (1000, true));
    // The byte cap is reached while the server has hours of work ahead.
    let slow = format!("{endless}, repeat('x', 9000), pg_sleep((n > 20)::int * 60) FROM endless");
    assert!(mcp.query(&slow).table().truncated);
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
    wait_until("the server stops", || db.running("endless") == 0);
}

fn huge_messages_are_never_buffered() {
    let db = postgres::database(
        "CREATE FUNCTION chatty() RETURNS int LANGUAGE plpgsql AS
           $$ BEGIN RAISE NOTICE '%', repeat('n', 40000000); RETURN 1; END $$;
         CREATE FUNCTION loud() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RAISE '%', repeat('e', 40000000); END $$",
    );
    let mut mcp = serve(&format!("{}?log_min_messages=panic", db.dsn()), "");
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
    let before = mcp.peak_kib();
    assert_contains(
        &mcp.query("SELECT repeat(repeat('x', 1000), 200000)")
            .error(),
        "max_row_bytes",
    );
    assert_eq!(mcp.rows("SELECT chatty()"), "[[1]]");
    assert_contains(&mcp.query("SELECT loud()").error(), "eeee");
    assert!(mcp.query("SELECT repeat('x', 4000000)").table().truncated);
    assert!(
        mcp.peak_kib() - before < 10 << 10,
        "{before} KiB grew to {}",
        mcp.peak_kib()
    );
}

/// The query would outlast the test's patience, and so would its timeout.
pub fn assert_cancels(db: &Database, dsn: &str) {
    let mut mcp = serve(dsn, "query_timeout = '10m'");
    let id = mcp.send_query("SELECT pg_sleep(600)");
    wait_until("the query runs", || db.running("pg_sleep") == 1);
    mcp.cancel(id);
    wait_until("the server stops", || db.running("pg_sleep") == 0);
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
}

fn cancelling_stops_the_server() {
    let db = postgres::database("");
    assert_cancels(&db, &db.dsn());
}

fn timeouts_stop_the_server() {
    // It outlives statement_timeout, so only a cancel request ends it.
    let db = postgres::database(
        "CREATE FUNCTION stubborn() RETURNS void LANGUAGE plpgsql AS
           'BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN
              IF SQLERRM LIKE ''%timeout%'' THEN PERFORM pg_sleep(600); END IF; RAISE; END'",
    );
    let mut mcp = serve(&db.dsn(), "query_timeout = '2s'");
    assert_contains(&mcp.query("SELECT stubborn()").error(), "query_timeout");
    wait_until("the server stops", || db.running("stubborn") == 0);
    let limits = "SELECT bool_and(setting::int BETWEEN 1 AND 2000) FROM pg_settings
                  WHERE name IN ('statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout')";
    assert_eq!(mcp.rows(limits), "[[true]]");
}

fn the_accounts_stricter_timeout_holds() {
    let db = postgres::database("");
    db.sql(&format!(
        "ALTER DATABASE {} SET statement_timeout = '7s'",
        db.name
    ));
    assert_eq!(
        serve(&db.dsn(), "").rows("SHOW statement_timeout"),
        r#"[["7s"]]"#
    );
}

fn a_restart_goes_unnoticed() {
    let mut server = Server::builder().start();
    let mut mcp = serve(&server.admin().dsn(), "");
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
    server.restart();
    assert_eq!(mcp.rows("SELECT 2"), "[[2]]");
    server.restart();
    mcp.call("list_tables", json!({})).ok();

    let id = mcp.send_query("SELECT pg_sleep(600)");
    wait_until("the query runs", || server.admin().running("pg_sleep") == 1);
    server.stop();
    assert_contains(&mcp.answer(id).error(), "ended the connection");
    assert_contains(&mcp.query("SELECT 3").error(), "(TCP)");
    server.restart();
    assert_eq!(mcp.rows("SELECT 4"), "[[4]]");
}

fn works_through_transaction_pooling() {
    let db = postgres::database(
        "CREATE SCHEMA mes; CREATE TYPE a AS ENUM ('a'); CREATE TYPE b AS ENUM ('b'); CREATE TABLE mes.t AS SELECT 1 n",
    );
    let pooler = postgres::Pooler::start(&db);

    // Both clients share the one backend.
    let dsn = pooler.dsn.clone();
    let mut first = serve(&format!("{dsn}?options=-csearch_path%3Dmes,public"), "");
    let mut second = Mcp::serve(&[&dsn]);
    for label in ["a", "b"] {
        let query = format!("SELECT enum_range(NULL::{label}), to_regclass('t') IS NOT NULL");
        assert_eq!(first.rows(&query), format!(r#"[[["{label}"],true]]"#));
        assert_eq!(second.rows(&query), format!(r#"[[["{label}"],false]]"#));
        assert_contains(&second.query("SELECT 1 / 0").error(), "division by zero");
    }
    assert_eq!(first.rows(PID), second.rows(PID));
    assert_contains(&second.call("list_tables", json!({})).ok(), "mes.t");
    assert_cancels(&db, &dsn);
    assert_contains(
        &serve(&dsn.replace(PASSWORD, "wrong"), "")
            .query("SELECT 1")
            .error(),
        "(login)",
    );
}
