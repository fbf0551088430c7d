//! MCP over stdio.

mod bad_input;
mod flow;
mod revisions;

use serde_json::{Value, json};

use crate::support::{LEGACY, Mcp, Need, Suite, rowgate};

const SQLITE: &[Need] = &[Need::Feature("sqlite")];

/// Runs on SQLite until it is stopped, and gives no row.
const NEVER_ENDS: &str =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";

pub fn register(suite: &mut Suite) {
    revisions::register(suite);
    flow::register(suite);
    bad_input::register(suite);
}

/// The demo database, before any handshake.
fn silent_demo() -> Mcp {
    Mcp::spawn(rowgate(&["serve", "demo:"]))
}

fn demo(revision: &str) -> Mcp {
    Mcp::start(rowgate(&["serve", "demo:"]), revision)
}

/// A server on an empty SQLite file, with these lines under `[security]`.
fn with_limits(limits: &str) -> Mcp {
    let command = rowgate(&["serve"]);
    let file = command
        .home
        .sqlite("plant.db", "CREATE TABLE press (id INTEGER PRIMARY KEY)");
    let config = format!("[security]\n{limits}\n[[sources]]\nname = 'plant'\ndsn = '{file}'\n");
    Mcp::start(command.config(&config), LEGACY)
}

fn query_request(id: impl Into<Value>, sql: &str) -> Value {
    let params = json!({"name": "query_database", "arguments": {"query": sql}});
    json!({"jsonrpc": "2.0", "id": id.into(), "method": "tools/call", "params": params})
}

/// Checks the shape of an error reply and gives its code.
#[track_caller]
fn error_code(reply: &Value) -> i64 {
    assert_eq!(reply["jsonrpc"], "2.0", "{reply}");
    assert!(
        reply["error"]["message"]
            .as_str()
            .is_some_and(|text| !text.is_empty()),
        "{reply}"
    );
    let mut members = reply.as_object().unwrap().keys();
    assert!(
        members.all(|name| ["jsonrpc", "id", "error"].contains(&name.as_str())),
        "{reply}"
    );
    reply["error"]["code"].as_i64().unwrap()
}

/// Checks that the next call works, that nothing else was sent, and that the end of input ends the server.
#[track_caller]
fn assert_ends_well(mut mcp: Mcp) {
    assert_eq!(mcp.rows("SELECT 6 * 7"), "[[42]]");
    assert_eq!(mcp.finish().success(), "");
}
