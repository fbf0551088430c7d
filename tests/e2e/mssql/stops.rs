//! Stopping a query, and noticing a connection that no longer answers.

use std::time::Duration;

use super::fixture::{Fixture, NEEDS, Start};
use super::on_both;
use super::queries::assert_fresh;
use crate::support::firewall::Firewall;
use crate::support::{Suite, assert_contains, assert_lacks, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            a_server_that_ignores_the_attention_costs_one_connection,
            no_race_leaves_a_session_too_many,
            a_dropped_idle_connection_is_replaced
        ],
    );
    on_both!(suite, cancelling_stops_the_server, timeouts_stop_the_server);
}

/// The query would outlast the test's patience, and so would its timeout.
fn cancelling_stops_the_server(start: Start) {
    for parameters in ["", "&encrypt=true&TrustServerCertificate=true"] {
        let server = start(&["--encrypt", "login"]);
        let mut mcp = super::serve(&server.dsn(parameters), "query_timeout = '10m'");
        let id = mcp.send_query("SELECT n FROM slow");
        let request = server.request("slow");
        mcp.cancel(id);
        server.wait_for_stop(&request);
        assert_fresh(&mut mcp);
    }
}

/// After a wait, closing the connection is what stops it.
fn a_server_that_ignores_the_attention_costs_one_connection() {
    let server = Fixture::start(&[]);
    let mut mcp = server.serve("query_timeout = '10m'");
    let id = mcp.send_query("SELECT n FROM deaf");
    let request = server.request("deaf");
    mcp.cancel(id);
    assert_fresh(&mut mcp);
    server.wait_for_stop(&request);
}

/// Only an attention that the server confirms counts as a stop.
fn timeouts_stop_the_server(start: Start) {
    let server = start(&[]);
    let mut mcp = server.serve("query_timeout = '2s'");
    assert_fresh(&mut mcp);
    let error = mcp.query("SELECT n FROM slow").error();
    assert_contains(&error, "query_timeout");
    assert_contains(&error, "was stopped");
    assert_eq!(server.events("attention").len(), 1);
    assert_lacks(&mcp.query("SELECT n FROM deaf").error(), "was stopped");
}

/// The cancel comes a little later each time, and so meets each step of a call. The source has one connection.
fn no_race_leaves_a_session_too_many() {
    let server = Fixture::start(&[]);
    let mut mcp = server.serve("query_timeout = '10m'");
    for round in 0..40 {
        assert_fresh(&mut mcp);
        let id = mcp.send_query(if round % 8 == 7 {
            "SELECT n FROM lingering"
        } else {
            "SELECT n FROM slow"
        });
        std::thread::sleep(Duration::from_micros(round * round * 10));
        mcp.cancel(id);
    }
    assert_fresh(&mut mcp);
    assert!(!server.events("attention").is_empty());
    let mut open = 0;
    for event in server.log() {
        open += i32::from(event["event"] == "login") - i32::from(event["event"] == "closed");
        assert!(open <= 1, "{event}");
    }
}

fn a_dropped_idle_connection_is_replaced() {
    let server = Fixture::start(&[]);
    let firewall = Firewall::before(server.port as u16);
    let dsn = firewall.reroute(&server.dsn(""));
    // A wait for the timeout would outlast the test's patience.
    let mut mcp = super::serve(&dsn, "query_timeout = '10m'");
    assert_fresh(&mut mcp);
    // Once the rollback has been answered, the connection is idle.
    server.request("ROLLBACK");
    std::thread::sleep(Duration::from_millis(200));
    firewall.forget_connections();
    assert_fresh(&mut mcp);
    assert_eq!(server.events("login").len(), 2);
}
