//! Requests that cost far more than their size, and peers that stall.

use std::io::{self, Write};
use std::net::{Shutdown, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{
    Mcp, Need, Process, Rowgate, Scratch, Suite, assert_contains, postgres, rowgate, tests,
    wait_until,
};

const SQLITE: &[Need] = &[Need::Feature("sqlite")];
const ENDLESS: &str =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";

pub fn register(suite: &mut Suite) {
    suite.add(
        SQLITE,
        tests![
            bound_values_count_against_the_queue,
            batched_messages_count_against_the_queue,
            an_array_of_tiny_items_is_refused,
            half_a_surrogate_pair_is_named,
        ],
    );
    suite.add(
        &[Need::Feature("postgres")],
        tests![a_stalled_handshake_is_not_blamed_on_the_query],
    );
    suite.add(
        postgres::NEEDS,
        tests![
            a_long_primary_key_stays_inside_the_byte_cap,
            a_client_that_leaves_stops_its_queries,
            a_client_that_only_stops_writing_gets_its_answers,
            a_client_that_stops_writing_and_then_leaves_stops_its_queries
        ],
    );
}

fn impatient(revision: &str) -> Mcp {
    let config =
        "[[sources]]\nname = 'db'\ndsn = 'demo:'\nquery_timeout = '1s'\nmax_connections = 1";
    Mcp::start(rowgate(&["serve"]).config(config), revision)
}

/// A ping is answered as soon as it is read, so one that comes back later found the queue full.
fn assert_ping_waits(mcp: &mut Mcp) {
    let ping = mcp.send("ping", json!({}));
    assert_ne!(mcp.receive()["id"], ping);
    assert_eq!(mcp.reply(ping)["result"], json!({}));
}

fn bound_values_count_against_the_queue() {
    let mut mcp = impatient("2025-11-25");
    mcp.send_query(ENDLESS);
    for _ in 0..4 {
        let params = json!({"ids": vec![1; 30_000]});
        mcp.send_call(
            "query_database",
            json!({"query": "SELECT 1 WHERE 1 IN (:ids)", "params": params}),
        );
    }
    assert_ping_waits(&mut mcp);
}

fn batched_messages_count_against_the_queue() {
    let mut mcp = impatient("2025-03-26");
    let params = json!({"name": "query_database", "arguments": {"query": ENDLESS}});
    for first in [100, 200] {
        let call =
            |id| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        mcp.send_line((first..first + 64).map(call).collect::<Value>());
    }
    mcp.send("ping", json!({}));
    assert_eq!(mcp.receive().as_array().map(Vec::len), Some(64));
}

fn an_array_of_tiny_items_is_refused() {
    let mut mcp = impatient("2025-03-26");
    mcp.send_line(format!("[{}1]", "1,".repeat(500_000)));
    assert_eq!(
        mcp.receive()["error"]["message"],
        "a batch holds 1 to 64 messages"
    );
}

fn half_a_surrogate_pair_is_named() {
    let mut mcp = impatient("2025-11-25");
    let params = r#"{"name":"query_database","arguments":{"query":"SELECT '\ud83d'"}}"#;
    mcp.send_line(format!(
        r#"{{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{params}}}"#
    ));
    assert_contains(&mcp.answer(77).error(), "surrogate pair");
}

fn a_stalled_handshake_is_not_blamed_on_the_query() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let dsn = format!(
        "postgresql://u@{}/db?sslmode=require",
        listener.local_addr().unwrap()
    );
    thread::spawn(move || {
        // Agrees to TLS, then sends one long record a byte at a time.
        let (mut peer, _) = listener.accept().unwrap();
        peer.write_all(b"S\x16\x03\x03\x10\x00").unwrap();
        while peer.write_all(&[0]).is_ok() {
            thread::sleep(Duration::from_millis(50));
        }
    });
    let mut mcp = Mcp::with_config(&format!(
        "[[sources]]\nname = 'db'\ndsn = '{dsn}'\nquery_timeout = '1s'"
    ));
    assert_contains(&mcp.query("SELECT 1").error(), "cannot connect");
}

fn query_line(sql: &str) -> String {
    let params =
        json!({"name": "query_database", "arguments": {"query": sql}, "_meta": Mcp::modern_meta()});
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string() + "\n"
}

fn serve_over(config: &str, input: OwnedFd, output: OwnedFd) -> (Process, Scratch) {
    let Rowgate {
        mut command, home, ..
    } = rowgate(&["serve"]).config(config);
    (
        Process(
            command
                .stdin(input)
                .stdout(output)
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        ),
        home,
    )
}

/// Node.js gives a child sockets in place of pipes.
fn a_client_that_leaves_stops_its_queries() {
    let db = postgres::database("");
    let pipe: fn() -> _ = || io::pipe().map(|(reading, writing)| [reading.into(), writing.into()]);
    let sockets: fn() -> _ = || UnixStream::pair().map(|(one, other)| [one.into(), other.into()]);
    for channel in [pipe, sockets] {
        let [input, to_input]: [OwnedFd; 2] = channel().unwrap();
        let [from_output, output] = channel().unwrap();
        let config = format!(
            "[[sources]]\nname = 'db'\ndsn = '{}'\nquery_timeout = '10m'",
            db.dsn()
        );
        let mut server = serve_over(&config, input, output);
        std::fs::File::from(to_input)
            .write_all(query_line("SELECT pg_sleep(500)").as_bytes())
            .unwrap();
        wait_until("the query runs", || db.running("pg_sleep") == 1);
        drop(from_output);
        assert_eq!(server.0.exit_code(), Some(0));
        wait_until("the query stops", || db.running("pg_sleep") == 0);
    }
}

fn a_client_that_only_stops_writing_gets_its_answers() {
    let db = postgres::database("");
    let (mut client, both_ways) = UnixStream::pair().unwrap();
    let config = format!("[[sources]]\nname = 'db'\ndsn = '{}'", db.dsn());
    let _server = serve_over(
        &config,
        both_ways.try_clone().unwrap().into(),
        both_ways.into(),
    );
    client
        .write_all(query_line("SELECT 7 FROM pg_sleep(0.3)").as_bytes())
        .unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    assert_contains(&io::read_to_string(client).unwrap(), "[[7]]");
}

fn a_client_that_stops_writing_and_then_leaves_stops_its_queries() {
    let db = postgres::database("");
    let (mut client, both_ways) = UnixStream::pair().unwrap();
    let config = format!(
        "[[sources]]\nname = 'db'\ndsn = '{}'\nquery_timeout = '10m'",
        db.dsn()
    );
    let input = both_ways.try_clone().unwrap();
    let (mut server, _home) = serve_over(&config, input.into(), both_ways.into());
    let query = query_line("SELECT pg_sleep(500)");
    client.write_all(query.as_bytes()).unwrap();
    client.shutdown(Shutdown::Write).unwrap();
    wait_until("the query runs", || db.running("pg_sleep") == 1);
    drop(client);
    assert_eq!(server.exit_code(), Some(0));
    wait_until("the query stops", || db.running("pg_sleep") == 0);
}

fn a_long_primary_key_stays_inside_the_byte_cap() {
    let names: Vec<_> = (0..32)
        .map(|n| format!("a_rather_long_name_for_key_column_{n}"))
        .collect();
    let columns = names.join(" int, ");
    let key = names.join(", ");
    let db = postgres::database(&format!(
        "CREATE TABLE wide ({columns} int, PRIMARY KEY ({key}))"
    ));
    let config = format!(
        "[[sources]]\nname = 'db'\ndsn = '{}'\nmax_result_bytes = 1024",
        db.dsn()
    );
    let answer = Mcp::with_config(&config).call("describe_table", json!({"table_name": "wide"}));
    assert!(answer.ok().len() <= 1024);
    assert_eq!(answer.json()["primary_key_length"], 32);
    assert_eq!(answer.json()["columns"][0]["type"], "integer");
}
