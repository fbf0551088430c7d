//! Hosts that stop answering, and what that costs the other sources.

use std::process::Command;

use serde_json::json;

use super::serve;
use crate::support::firewall::Firewall;
use crate::support::postgres::{self, NEEDS};
use crate::support::{
    LEGACY, Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, rowgate, tests, wait_until,
};

pub fn register(suite: &mut Suite) {
    let with_demo = [NEEDS, &[Need::Feature("sqlite")]].concat();
    suite.add(
        &with_demo,
        tests![
            hosts_silent_at_connect_hold_up_no_other,
            nor_do_hosts_silent_in_mid_query
        ],
    );
    let glibc = Need::Machine(is_linked_to_glibc, "a binary that uses glibc's resolver");
    suite.add(
        &[&with_demo[..], &[glibc]].concat(),
        tests![nor_does_a_hanging_name_lookup],
    );
    suite.add(
        NEEDS,
        tests![
            a_stop_is_reported_only_if_confirmed_and_a_dead_host_frees_its_slot,
            a_dropped_idle_connection_is_replaced
        ],
    );
}

/// Sources named `s0`, `s1` and so on, which never time out, and `demo`.
fn config(dsns: &[&str]) -> String {
    let sources = dsns
        .iter()
        .enumerate()
        .map(|(n, dsn)| format!("[[sources]]\nname = 's{n}'\ndsn = '{dsn}'\n"));
    let sources: String = sources.collect();
    format!("[security]\nquery_timeout = '10m'\n{sources}[[sources]]\nname = 'demo'\ndsn = 'demo:'")
}

fn call_each_twice(mcp: &mut Mcp, sources: usize, query: &str) -> Vec<u64> {
    let arguments = |n: usize| json!({"source_name": format!("s{}", n / 2), "query": query});
    (0..2 * sources)
        .map(|n| mcp.send_call("query_database", arguments(n)))
        .collect()
}

#[track_caller]
fn assert_demo_answers(mcp: &mut Mcp) {
    let arguments = json!({"source_name": "demo", "query": "SELECT 1"});
    let calls: Vec<_> = (0..3)
        .map(|_| mcp.send_call("query_database", arguments.clone()))
        .collect();
    calls
        .into_iter()
        .for_each(|id| assert_eq!(mcp.answer(id).rows(), "[[1]]"));
}

fn hosts_silent_at_connect_hold_up_no_other() {
    let db = postgres::database("");
    let firewall = Firewall::before(db.port);
    firewall.go_silent();
    // Sources of one account would wait for each other's logins.
    let dsns: Vec<_> = (0..8)
        .map(|n| firewall.reroute(&db.dsn_as(&format!("user{n}"), "pw")))
        .collect();
    let mut mcp = Mcp::with_config(&config(
        &dsns.iter().map(String::as_str).collect::<Vec<_>>(),
    ));
    call_each_twice(&mut mcp, 8, "SELECT 1");
    wait_until("every source is connecting", || firewall.accepted() == 8);
    assert_demo_answers(&mut mcp);
}

fn nor_do_hosts_silent_in_mid_query() {
    let db = postgres::database("");
    let firewall = Firewall::before(db.port);
    let mut mcp = Mcp::with_config(&config(&[firewall.reroute(&db.dsn()).as_str(); 2]));
    call_each_twice(&mut mcp, 2, "SELECT pg_sleep(100)");
    wait_until("they have every turn", || db.running("pg_sleep") == 4);
    firewall.go_silent();
    assert_demo_answers(&mut mcp);

    // Loans do not add up: however many sources wait, at most twice the limit run.
    let db = postgres::database("");
    let dsn = db.dsn();
    let limited =
        config(&[dsn.as_str(); 4]).replace("[security]", "[security]\nmax_concurrent_calls = 1");
    let mut mcp = Mcp::with_config(&limited);
    call_each_twice(&mut mcp, 4, "SELECT pg_sleep(100)");
    wait_until("one call has borrowed a turn", || {
        db.running("pg_sleep") >= 2
    });
    std::thread::sleep(std::time::Duration::from_millis(1200));
    assert_eq!(db.running("pg_sleep"), 2);
}

fn is_linked_to_glibc() -> bool {
    cfg!(target_env = "gnu") && std::env::var_os("ROWGATE_TEST_BIN").is_none()
}

fn nor_does_a_hanging_name_lookup() {
    // glibc's first lookup reads this file, and hangs on a pipe that nobody writes to.
    let folder = Scratch::new();
    let pipe = folder.file("host.conf");
    assert!(
        Command::new("mkfifo")
            .arg(&pipe)
            .status()
            .unwrap()
            .success()
    );
    let dsn = postgres::database("")
        .dsn()
        .replace("127.0.0.1", "localhost");
    let start = |config: &str| {
        Mcp::start(
            rowgate(&["serve"])
                .config(config)
                .env("RESOLV_HOST_CONF", &pipe),
            LEGACY,
        )
    };
    let mut mcp = start(&config(&[dsn.as_str(); 2]));
    call_each_twice(&mut mcp, 2, "SELECT 1");
    assert_demo_answers(&mut mcp);

    let mut mcp = start(&format!(
        "[[sources]]\nname = 'db'\ndsn = '{dsn}'\nquery_timeout = '100ms'"
    ));
    for _ in 0..15 {
        assert_contains(&mcp.query("SELECT 1").error(), "cannot connect");
    }
    assert!(mcp.threads() < 10, "{} threads", mcp.threads());
}

fn a_stop_is_reported_only_if_confirmed_and_a_dead_host_frees_its_slot() {
    let db = postgres::database("");
    let firewall = Firewall::before(db.port);
    let mut mcp = serve(&firewall.reroute(&db.dsn()), "query_timeout = '2s'");
    assert_contains(
        &mcp.query("SELECT pg_sleep(100)").error(),
        "the query was stopped",
    );

    let id = mcp.send_query("SELECT pg_sleep(100)");
    wait_until("the query runs", || db.running("pg_sleep") == 1);
    firewall.go_silent();
    let error = mcp.answer(id).error();
    assert_contains(&error, "may still be running");
    assert_lacks(&error, "was stopped");
    wait_until("a call has the one slot", || {
        mcp.query("SELECT 1").error().contains("cannot connect")
    });
}

fn a_dropped_idle_connection_is_replaced() {
    let db = postgres::database("CREATE TABLE t (n int)");
    let firewall = Firewall::before(db.port);
    let mut mcp = serve(
        &firewall.reroute(&db.dsn()),
        "query_timeout = '10m'\nreadonly = false\nallow_writes = true",
    );
    let first = mcp.rows("SELECT pg_backend_pid()");
    let states = "SELECT state FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'rowgate'";
    wait_until("the connection is idle", || db.sql(states) == "idle");

    // A wait for a lock is no silence.
    let locker = db.clone();
    let lock = std::thread::spawn(move || locker.sql("BEGIN; LOCK t; SELECT pg_sleep(4); COMMIT"));
    wait_until("the table is locked", || db.running("pg_sleep") == 1);
    assert_eq!(
        mcp.rows("SELECT pg_backend_pid() FROM (SELECT count(*) FROM t) counted"),
        first
    );
    lock.join().unwrap();
    wait_until("the connection is idle", || db.sql(states) == "idle");

    firewall.forget_connections();
    mcp.call(
        "execute_write",
        json!({"query": "INSERT INTO t VALUES (1)"}),
    )
    .ok();
    assert_eq!(db.sql("SELECT count(*) FROM t"), "1");
}
