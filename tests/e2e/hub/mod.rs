//! `rowgate hub`, with real agents and with some that break the rules.

mod browser;
mod calls;
mod clients;
mod fake;
mod fleet;
mod greeting;
mod haproxy;
mod login;
mod records;
mod rogue;
mod status;
mod turns;
mod whole;

use serde_json::{Value, json};

use crate::support::http::{Client, Request};
use crate::support::hub::Hub;
use crate::support::{Answer, MODERN, Scratch, Suite};

const AUDITED: &str = "[audit]\npath = 'audit.log'\n";

pub fn register(suite: &mut Suite) {
    calls::register(suite);
    clients::register(suite);
    fleet::register(suite);
    greeting::register(suite);
    haproxy::register(suite);
    login::register(suite);
    records::register(suite);
    rogue::register(suite);
    status::register(suite);
    turns::register(suite);
    whole::register(suite);
}

fn prepare(client: &mut Client, source: &str, sql: &str) -> Request {
    client.prepare_call(
        "query_database",
        json!({"source_name": source, "query": sql}),
    )
}

/// On `/mcp`, as `admin`.
#[track_caller]
fn query(hub: &Hub, source: &str, sql: &str) -> Answer {
    prepare(&mut hub.mcp("/mcp", MODERN), source, sql)
        .send(hub.port)
        .answer()
}

#[track_caller]
fn assert_serves(hub: &Hub, id: &str) {
    assert_eq!(query(hub, &format!("{id}/db"), "SELECT 1").rows(), "[[1]]");
}

/// These fields of each line of the log that [`AUDITED`] sets up, once there are `count` lines.
#[track_caller]
fn audited(home: &Scratch, count: usize, fields: &[&str]) -> Value {
    let log = || std::fs::read_to_string(home.file("audit.log")).unwrap_or_default();
    crate::support::wait_until("the audit log is written", || {
        log().matches('\n').count() >= count
    });
    let pick = |line: Value| {
        fields
            .iter()
            .map(|field| line[field].clone())
            .collect::<Value>()
    };
    log()
        .lines()
        .map(|line| pick(line.parse().unwrap()))
        .collect()
}
