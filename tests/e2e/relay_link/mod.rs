//! The outbound link itself: starting it, keeping it up, and the networks it crosses.

mod greeting;
mod network;
mod peers;
mod soak;
mod start;
mod upkeep;

use serde_json::{Value, json};

use crate::support::Suite;
use crate::support::pki::Pki;
use crate::support::relay::Relay;

pub fn register(suite: &mut Suite) {
    greeting::register(suite);
    network::register(suite);
    peers::register(suite);
    soak::register(suite);
    start::register(suite);
    upkeep::register(suite);
}

const DEMO: &str = "[[sources]]\nname = 'db'\ndsn = 'demo:'\n";
/// Its one reply is about 300 kB.
const LONG_QUERY: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300) \
                          SELECT hex(zeroblob(500)) AS filler FROM n";

fn run_sql(id: &str, sql: &str) -> Value {
    json!({"id": id, "type": "command", "payload": {"command_type": "run_sql", "source": "db", "query": sql}})
}

/// Fails unless the very next reply is the right one.
#[track_caller]
fn assert_serves(relay: &mut Relay) {
    relay.send(run_sql("sum", "SELECT 6 * 7 AS n"));
    let reply = relay.receive();
    assert_eq!(reply["payload"]["command_id"], "sum", "{reply}");
    assert_eq!(
        reply["payload"]["data"]["data"]["Rows"],
        json!([{"n": 42}]),
        "{reply}"
    );
}

/// A private authority, and its certificate `relay` for these names and addresses.
fn relay_certificate(hosts: &[&str]) -> Pki {
    let pki = Pki::new();
    pki.issue_server("relay", hosts);
    pki
}

/// A relay with such a certificate, and the config that trusts it.
fn secure_relay(address: &str, hosts: &[&str]) -> (Relay, String, Pki) {
    let pki = relay_certificate(hosts);
    let relay = Relay::start_on(
        address,
        &[&pki.0.file("relay.crt"), &pki.0.file("relay.key")],
    );
    (
        relay,
        format!("{DEMO}[relay]\nca_file = '{}'\n", pki.0.file("root.crt")),
        pki,
    )
}
