//! rowgate's limits on the server and on itself: sessions, waits and memory.

use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use super::Test;
use crate::support::firewall::Firewall;
use crate::support::mysql::Flavor;
use crate::support::{assert_contains, assert_lacks, serve, wait_until};

pub const ON_ALL: &[Test] = &[
    (
        "no_cancel_leaves_a_query_running",
        no_cancel_leaves_a_query_running,
    ),
    (
        "a_silent_connection_is_replaced",
        a_silent_connection_is_replaced,
    ),
    ("a_long_row_is_held_once", a_long_row_is_held_once),
];

const NUMBERS: &str = "
    CREATE TABLE d (i int); INSERT INTO d VALUES (1), (2), (3), (4);
    CREATE TABLE n AS SELECT a.i FROM d a, d b, d c, d e";
/// This never notices that its client has gone.
const SLOW: &str = "SELECT sum(a.i + b.i + c.i + d.i + e.i) FROM n a, n b, n c, n d, n e";

fn no_cancel_leaves_a_query_running(flavor: Flavor) {
    let db = flavor.database(NUMBERS);
    let mut mcp = serve(&db.dsn(), "query_timeout = '10m'");
    for step in 0..16 {
        // Every other cancel meets a login, since the one before it closed the connection.
        if step % 2 == 0 {
            mcp.rows("SELECT 1");
        }
        let id = mcp.send_query(SLOW);
        thread::sleep(Duration::from_micros(20 * step * step));
        mcp.cancel(id);
    }
    let others = "SELECT count(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE() AND INFO LIKE '%sum(a.i%' \
        AND ID <> CONNECTION_ID()";
    assert_eq!(mcp.rows(others), "[[0]]");
    let sessions = "SELECT count(*) FROM information_schema.PROCESSLIST WHERE DB = DATABASE()";
    wait_until("one session is left", || mcp.rows(sessions) == "[[1]]");
    assert_contains(
        &serve(&db.dsn(), "query_timeout = '1s'").query(SLOW).error(),
        "was stopped",
    );
}

fn a_silent_connection_is_replaced(flavor: Flavor) {
    let db = flavor.database(NUMBERS);
    let firewall = Firewall::before(db.port);
    let dsn = firewall.reroute(&db.dsn());
    let mut idle = serve(&dsn, "query_timeout = '60s'");
    let first = idle.rows("SELECT CONNECTION_ID()");
    // The reset that follows a call must pass, or it would be the one to notice.
    thread::sleep(Duration::from_millis(200));
    let mut busy = serve(&dsn, "query_timeout = '2s'");
    let id = busy.send_query("SELECT SLEEP(60)");
    wait_until("the server is working", || db.running() > 0);
    firewall.forget_connections();

    let start = Instant::now();
    assert_ne!(idle.rows("SELECT CONNECTION_ID()"), first);
    assert!(start.elapsed() < Duration::from_secs(30));
    assert_lacks(&busy.answer(id).error(), "was stopped");
}

fn a_long_row_is_held_once(flavor: Flavor) {
    let db = flavor.database(NUMBERS);
    let mut mcp = serve(&db.dsn(), "");
    mcp.rows("SELECT 1");
    let idle = mcp.peak_kib();
    assert_contains(
        &mcp.query("SELECT repeat('x', 4190000) FROM d").ok(),
        "cut from 4190000",
    );
    let wide = vec!["repeat('x', 2000)"; 2000].join(", ");
    mcp.call(
        "query_database",
        json!({"query": format!("SELECT {wide} FROM d")}),
    );
    let grown = mcp.peak_kib().saturating_sub(idle);
    println!(
        "{}: rows just under max_row_bytes add {grown} KiB",
        flavor.name()
    );
    assert!(grown < 8 << 10, "{grown} KiB");
}
