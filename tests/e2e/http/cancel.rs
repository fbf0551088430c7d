//! Each way to give a call up stops its query on the server, and no other query.

use crate::support::http::{self, Client, Connection, Server};
use crate::support::postgres::{self, Database};
use crate::support::{LEGACY, MODERN, Suite, tests, wait_until};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[http::NEEDS, postgres::NEEDS].concat(),
        tests![
            a_cancellation_holds_within_its_session,
            hanging_up_stops_the_query,
            sigterm_stops_the_queries
        ],
    );
}

fn start() -> (Database, Server) {
    let db = postgres::database("");
    let config = format!(
        "[[sources]]\nname = 'db'\ndsn = '{}'\nquery_timeout = '10m'",
        db.dsn()
    );
    (db, Server::anonymous(&config))
}

fn sleep(db: &Database, client: &mut Client, name: &str) -> Connection {
    let call = client
        .prepare_query(&format!("SELECT pg_sleep(500) AS {name}"))
        .begin(client.port);
    wait_until("the query runs", || db.running(name) == 1);
    call
}

fn a_cancellation_holds_within_its_session() {
    let (db, server) = start();
    let mut first = server.mcp(None, LEGACY);
    let mut second = server.mcp(None, LEGACY);
    let mut cancelled = sleep(&db, &mut first, "first");
    let mut kept = sleep(&db, &mut second, "second");
    assert_eq!(first.last_id, second.last_id);
    first.cancel(first.last_id);
    assert_eq!(cancelled.response().expect(202).body, "");
    wait_until("the first query stops", || db.running("first") == 0);

    let mut outsider = second.clone();
    outsider.session = None;
    outsider.cancel(second.last_id);
    assert_eq!(first.rows("SELECT 1"), "[[1]]");
    assert!(db.running("second") == 1 && !kept.is_readable());

    second
        .carrying("")
        .method("DELETE")
        .send(server.port)
        .expect(200);
    kept.response().expect(202);
    wait_until("the second query stops", || db.running("second") == 0);
}

fn hanging_up_stops_the_query() {
    let (db, server) = start();
    for revision in [MODERN, LEGACY] {
        let mut client = server.mcp(None, revision);
        drop(sleep(&db, &mut client, "abandoned"));
        wait_until("the query stops", || db.running("abandoned") == 0);
        assert_eq!(client.rows("SELECT 1"), "[[1]]");
    }
    assert_eq!(server.metric(None, "rowgate_cancellations_total"), 2.0);
}

fn sigterm_stops_the_queries() {
    let (db, mut server) = start();
    let _call = sleep(&db, &mut server.mcp(None, MODERN), "running");
    assert_eq!(server.daemon.stop(), Some(0));
    wait_until("the query stops", || db.running("running") == 0);
}
