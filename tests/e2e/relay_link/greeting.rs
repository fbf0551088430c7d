//! The agent's greeting, and what it sends to relays with and without one of their own.

use serde_json::{Value, json};

use super::{DEMO, assert_serves};
use crate::relay_protocol::{ENDLESS, ONE_CONNECTION, needs};
use crate::support::relay::{Relay, TOKEN};
use crate::support::{Need, Suite, assert_lacks, rowgate, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        &needs(&[Need::Feature("sqlite")]),
        tests![
            the_login_has_the_version_and_the_capabilities,
            a_relay_that_has_not_asked_gets_nothing_new,
            a_later_version_and_unknown_capabilities_are_passed_over,
            a_greeting_acknowledges_the_login,
            check_says_that_the_token_was_accepted,
            a_summary_has_the_rows_and_their_types,
            a_summary_has_the_kind_of_each_error,
            a_full_queue_has_its_own_kind,
        ],
    );
}

fn greet(relay: &mut Relay, capabilities: Value) {
    relay.send(json!({"type": "hello", "payload": {"protocol": 1, "capabilities": capabilities}}));
}

fn send_query(relay: &mut Relay, arguments: Value) {
    let params = json!({"name": "query_database", "arguments": arguments});
    let payload = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    relay.send(json!({"id": "m-1", "type": "mcp", "payload": payload}));
}

/// Gives the whole envelope of the reply.
#[track_caller]
fn query(relay: &mut Relay, source: &str, sql: &str) -> Value {
    send_query(relay, json!({"source_name": source, "query": sql}));
    relay.receive()
}

fn the_login_has_the_version_and_the_capabilities() {
    let mut relay = Relay::start();
    let _agent = relay.agent().config(DEMO).daemon();
    let login = relay.accept()["payload"].take();
    assert_eq!(login["protocol"], 1);
    assert_eq!(login["capabilities"], json!(["query_offset", "summary"]));
}

fn a_relay_that_has_not_asked_gets_nothing_new() {
    let (mut relay, _agent) = Relay::with_agent(DEMO);
    let assert_plain = |relay: &mut Relay| {
        for sql in ["SELECT 1", "DROP TABLE machines"] {
            let reply = query(relay, "db", sql);
            let mut keys: Vec<_> = reply.as_object().unwrap().keys().collect();
            keys.sort();
            assert_eq!(keys, ["id", "payload", "reply_to", "timestamp", "type"]);
        }
    };
    assert_plain(&mut relay);
    for capabilities in [json!([]), json!("summary"), json!(["Summary"])] {
        greet(&mut relay, capabilities);
        assert_plain(&mut relay);
    }

    // What one relay asked for does not hold for the next link.
    greet(&mut relay, json!(["summary"]));
    assert_eq!(query(&mut relay, "db", "SELECT 1")["summary"]["rows"], 1);
    relay.cut_after(0);
    relay.accept();
    assert_plain(&mut relay);
}

fn a_later_version_and_unknown_capabilities_are_passed_over() {
    let (mut relay, _agent) = Relay::with_agent(DEMO);
    let capabilities = json!(["teleport", {"name": "x"}, 7, "summary"]);
    let greeting = json!({"Protocol": 99, "CAPABILITIES": capabilities, "motto": []});
    relay.send(json!({"Type": "hello", "Payload": greeting}));
    relay.send(json!({"type": "teleport", "payload": {}}));
    assert_eq!(query(&mut relay, "db", "SELECT 1")["summary"]["rows"], 1);
    assert_serves(&mut relay);
}

fn a_greeting_acknowledges_the_login() {
    let (mut relay, mut agent) = Relay::with_agent(DEMO);
    greet(&mut relay, json!([]));
    relay.close(4001, "maintenance");
    agent.wait_for_log("the relay closed the link (code 4001 maintenance)");
    relay.accept();
    greet(&mut relay, json!([]));
    relay.ping();
    relay.cut_after(0);
    relay.accept();
    assert_eq!(agent.log().matches("is up").count(), 2);
    assert_lacks(&agent.log(), "refused the token");
}

fn check_says_that_the_token_was_accepted() {
    let mut relay = Relay::start();
    let config = format!("{DEMO}[relay]\nserver = '{}'\n", relay.url);
    let check = || {
        let command = rowgate(&["check"]).config(&config);
        command.env("ROWGATE_RELAY_TOKEN", TOKEN)
    };
    let mut greeted = check().daemon();
    relay.accept();
    greet(&mut relay, json!([]));
    greeted.wait_for_log("no TLS, token accepted");
    assert_lacks(&check().run().success(), "token accepted");
}

fn a_summary_has_the_rows_and_their_types() {
    let (mut relay, _agent) = Relay::with_agent(DEMO);
    let sql = "VALUES (1, 1.5, 'a', x'00', NULL, 1), (2, 2.5, 'b', x'01', NULL, 'one')";
    let plain = query(&mut relay, "db", sql);
    greet(&mut relay, json!(["summary"]));
    let summarised = query(&mut relay, "db", sql);
    let types = ["integer", "float", "text", "binary", "null", "mixed"];
    assert_eq!(
        summarised["summary"],
        json!({"rows": 2, "column_types": types})
    );
    assert_eq!(summarised["payload"], plain["payload"]);
}

fn a_summary_has_the_kind_of_each_error() {
    let slow = "[[sources]]\nname = 'slow'\ndsn = 'demo:'\nquery_timeout = '200ms'\n";
    let gone = "[[sources]]\nname = 'gone'\ndsn = 'sqlite:absent/plant.db'\n";
    let (mut relay, _agent) = Relay::with_agent(&format!("{DEMO}{slow}{gone}"));
    greet(&mut relay, json!(["summary"]));
    for (source, sql, kind) in [
        ("db", "DROP TABLE machines", "refused"),
        ("other", "SELECT 1", "invalid"),
        ("db", "SELECT no_such_column", "engine"),
        ("slow", ENDLESS, "timeout"),
        ("gone", "SELECT 1", "unreachable"),
    ] {
        let reply = query(&mut relay, source, sql);
        assert_eq!(reply["summary"], json!({"error": kind}), "{reply}");
        assert_eq!(reply["payload"]["result"]["isError"], true);
    }
}

fn a_full_queue_has_its_own_kind() {
    let (mut relay, _agent) = Relay::with_agent(ONE_CONNECTION);
    greet(&mut relay, json!(["summary"]));
    let padding = "x".repeat(900_000);
    for _ in 0..4 {
        send_query(&mut relay, json!({"query": ENDLESS, "padding": padding}));
    }
    let reply = relay.receive();
    assert_eq!(reply["summary"], json!({"error": "busy"}));
    assert_eq!(reply["payload"]["error"]["code"], -32600);
}
