//! What a sync does to running calls, open connections and the wait after a failed login.

use serde_json::json;

use super::{mails, names, sync};
use crate::relay_protocol::{PLANT, error, needs, rows, run_sql, source};
use crate::support::relay::Relay;
use crate::support::{Suite, postgres, tests, wait_until};

pub fn register(suite: &mut Suite) {
    suite.add(
        &needs(postgres::NEEDS),
        tests![
            a_call_under_way_outlasts_the_swap,
            repeated_syncs_pile_up_no_connections,
            repeated_syncs_keep_the_wait_after_a_failed_login
        ],
    );
}

fn sessions(db: &postgres::Database) -> String {
    db.sql("SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'rowgate'")
}

fn a_call_under_way_outlasts_the_swap() {
    let db = postgres::database("");
    let (mut relay, _agent) = Relay::with_agent("");
    sync(&mut relay, &[("db", &db.dsn())], json!({}));
    let payload = json!({"command_type": "run_sql", "source": "db", "query": "SELECT 1 AS n FROM pg_sleep(0.5)"});
    relay.send(json!({"type": "command", "payload": payload}));
    sync(&mut relay, &[], json!({}));
    assert_eq!(rows(relay.receive()["payload"].take()), json!([{"n": 1}]));
    assert!(names(&mut relay).is_empty());
    wait_until("the removed source's connection closes", || {
        sessions(&db).is_empty()
    });
}

fn repeated_syncs_pile_up_no_connections() {
    let db = postgres::database(PLANT);
    let (mut relay, _agent) =
        Relay::with_agent(&(source("db", &db.dsn()) + "[relay]\naccept_sources = true"));
    let mut sync_and_read = |rows: usize| {
        sync(
            &mut relay,
            &[("new", &db.dsn())],
            json!({"max_row_limit": rows}),
        );
        ["db", "new"].map(|name| self::rows(run_sql(&mut relay, name, "SELECT pg_backend_pid()")))
    };
    assert_eq!(
        sync_and_read(0),
        sync_and_read(0),
        "an unchanged source keeps its connection"
    );
    for rows in 1..15 {
        sync_and_read(rows);
    }
    wait_until("only the latest two connections are left", || {
        sessions(&db).lines().count() == 2
    });
}

fn repeated_syncs_keep_the_wait_after_a_failed_login() {
    let db = postgres::database(PLANT);
    let (mut relay, _agent) = Relay::with_agent("");
    let mut attempt = |rows: usize| {
        sync(
            &mut relay,
            &[("db", &db.dsn_as("nobody", "stale-word"))],
            json!({"max_row_limit": rows}),
        );
        error(run_sql(&mut relay, "db", "SELECT 1")).contains("the next try is in")
    };
    // On a slow machine the first wait, of 5 s, may run out once.
    let logins = [1, 1, 2, 3, 4, 5]
        .into_iter()
        .filter(|&rows| !attempt(rows))
        .count();
    assert!((1..=2).contains(&logins), "{logins} logins");
    sync(&mut relay, &[("db", &db.dsn())], json!({}));
    assert_eq!(mails(&mut relay, "db").len(), 3);
}
