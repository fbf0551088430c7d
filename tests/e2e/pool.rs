//! Connections: how many, for how long, and who waits for whom.

use std::time::Duration;
use std::{fs, thread};

use serde_json::json;

use crate::support::{
    Mcp, Suite, assert_contains, assert_lacks, postgres, rowgate, tests, wait_until,
};

pub fn register(suite: &mut Suite) {
    suite.add(
        postgres::NEEDS,
        tests![
            calls_queued_on_one_source_hold_up_no_other,
            idle_connections_close_and_reopen,
            once_they_have_closed_no_thread_wakes,
            a_rejected_login_is_not_repeated_until_the_password_changes,
            a_changed_password_costs_two_rejections_and_a_reload_allows_one_more,
            a_full_server_is_no_rejection,
            an_unknown_table_gets_the_nearest_spelled_for_sql,
        ],
    );
}

const SESSIONS: &str = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'rowgate'";

fn calls_queued_on_one_source_hold_up_no_other() {
    let db = postgres::database("");
    let mut mcp = Mcp::serve(&[
        &format!("slow={}", db.dsn()),
        &format!("quick={}", db.dsn()),
    ]);
    let sleep = json!({"source_name": "slow", "query": "SELECT pg_sleep(600)"});
    let sleepers: Vec<_> = (0..10)
        .map(|_| mcp.send_call("query_database", sleep.clone()))
        .collect();
    wait_until("both connections are busy", || db.running("pg_sleep") == 2);
    assert_eq!(
        mcp.call(
            "query_database",
            json!({"source_name": "quick", "query": "SELECT 1"})
        )
        .rows(),
        "[[1]]"
    );
    assert_eq!(db.running("pg_sleep"), 2);

    sleepers.into_iter().for_each(|id| mcp.cancel(id));
    assert_eq!(
        mcp.call(
            "query_database",
            json!({"source_name": "slow", "query": "SELECT 2"})
        )
        .rows(),
        "[[2]]"
    );
    wait_until("the server has stopped", || db.running("pg_sleep") == 0);
}

fn idle_connections_close_and_reopen() {
    let db = postgres::database("");
    let mut mcp = Mcp::with_config(&format!(
        "[[sources]]\nname = 'db'\ndsn = '{}'\nidle_timeout = '1s'",
        db.dsn()
    ));
    assert_eq!(db.sql(SESSIONS), "0");
    let first = mcp.rows("SELECT pg_backend_pid()");
    wait_until("the connection has closed", || db.sql(SESSIONS) == "0");
    assert_ne!(mcp.rows("SELECT pg_backend_pid()"), first);
}

/// A name lookup and a cancellation each borrow a thread from a library's pool.
fn once_they_have_closed_no_thread_wakes() {
    let db = postgres::database("");
    let dsn = db.dsn().replace("127.0.0.1", "localhost");
    let mut mcp = Mcp::with_config(&format!(
        "[[sources]]\nname = 'db'\ndsn = '{dsn}'\nidle_timeout = '1s'"
    ));
    let sleeper = mcp.send_query("SELECT pg_sleep(600)");
    wait_until("it runs", || db.running("pg_sleep") == 1);
    mcp.cancel(sleeper);
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
    let switches = || -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", mcp.pid())).unwrap();
        let statuses = threads
            .filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("status")).ok());
        statuses
            .map(|status| status.split_once("voluntary_ctxt").unwrap().1.to_owned())
            .collect()
    };
    wait_until("every thread sleeps for 2 s", || {
        let before = switches();
        thread::sleep(Duration::from_secs(2));
        switches() == before
    });
}

fn a_rejected_login_is_not_repeated_until_the_password_changes() {
    let server = postgres::Server::builder().start();
    let db = server.database("CREATE ROLE clerk LOGIN PASSWORD 'right-one'");
    let scratch = crate::support::Scratch::new();
    let file = scratch.write("pw", "wrong-one");
    let dsn = format!("postgresql://clerk@127.0.0.1:{}/{}", db.port, db.name);
    let config = format!("[[sources]]\nname = 'db'\ndsn = '{dsn}'\npassword_file = '{file}'");
    let mut mcp = Mcp::start(rowgate(&["serve"]).config(&config), "2025-11-25");

    let calls: Vec<_> = (0..6).map(|_| mcp.send_query("SELECT 1")).collect();
    for id in calls {
        let error = mcp.answer(id).error();
        assert_contains(&error, "(login)");
        assert_lacks(&error, "wrong-one");
    }
    assert_eq!(
        server
            .log()
            .matches("password authentication failed")
            .count(),
        1
    );
    scratch.write("pw", "right-one");
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
}

fn a_changed_password_costs_two_rejections_and_a_reload_allows_one_more() {
    let server = postgres::Server::builder().start();
    let db = server.database("CREATE ROLE clerk LOGIN PASSWORD 'old-one'");
    let dsn = db.dsn_as("clerk", "old-one");
    let mut mcp = Mcp::with_config(&format!(
        "[security]\nmax_concurrent_calls = 8\n[[sources]]\nname = 'db'\ndsn = '{dsn}'\nmax_connections = 8"
    ));
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
    db.sql("ALTER ROLE clerk PASSWORD 'new-one'");
    db.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'clerk'");
    wait_until("the connection has closed", || db.sql(SESSIONS) == "0");
    let rejections = || {
        server
            .log()
            .matches("password authentication failed")
            .count()
    };

    wait_until("the long wait begins", || {
        let calls: Vec<_> = (0..8).map(|_| mcp.send_query("SELECT 1")).collect();
        let errors: Vec<_> = calls.into_iter().map(|id| mcp.answer(id).error()).collect();
        errors
            .iter()
            .any(|error| error.contains("the next try is in 24 h. Correct the password, or reload"))
    });
    assert_eq!(rejections(), 2);

    db.sql("ALTER ROLE clerk PASSWORD 'old-one'");
    assert_contains(&mcp.query("SELECT 1").error(), "the next try is in");
    mcp.signal("HUP");
    wait_until("the reload allows a try", || {
        !mcp.query("SELECT 1").is_error
    });
    assert_eq!(rejections(), 2);
}

fn a_full_server_is_no_rejection() {
    let db = postgres::database("CREATE ROLE crowded LOGIN PASSWORD 'pw-1' CONNECTION LIMIT 0");
    let mut mcp = Mcp::serve(&[&db.dsn_as("crowded", "pw-1")]);
    for _ in 0..3 {
        assert_contains(&mcp.query("SELECT 1").error(), "too many connections");
    }
    db.sql("ALTER ROLE crowded CONNECTION LIMIT 1");
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
}

fn an_unknown_table_gets_the_nearest_spelled_for_sql() {
    let db = postgres::database(r#"CREATE SCHEMA mes; CREATE TABLE mes."Batch" (n int)"#);
    let error = Mcp::serve(&[&db.dsn()])
        .query("SELECT * FROM batch")
        .error();
    assert_contains(&error, r#"Nearest names: mes."Batch""#);
}
