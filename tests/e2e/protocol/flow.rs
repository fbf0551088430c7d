//! Calls that overlap, are cancelled, or outlast the input.

use std::io::Write;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::{NEVER_ENDS, SQLITE, assert_ends_well, demo, query_request, silent_demo, with_limits};
use crate::support::{
    Answer, LEGACY, MODERN, Mcp, Scratch, Suite, assert_contains, assert_lacks, postgres, rowgate,
    tests, wait_until,
};

/// Longer than any wait of the tests, so that only a cancellation can end a query in time.
const NO_TIMEOUT: &str = "query_timeout = '600s'";
const INITIALIZE: &str =
    r#"{"jsonrpc":"2.0","id":"i","method":"initialize","params":{"protocolVersion":"2025-11-25"}}"#;

pub fn register(suite: &mut Suite) {
    suite.add(
        SQLITE,
        tests![
            a_slow_query_delays_neither_ping_nor_another_query,
            cancelling_frees_the_slot_and_sends_nothing,
            cancelling_matches_the_type_of_the_id,
            a_timeout_is_a_tool_error,
            pipelined_calls_each_get_their_own_answer,
            a_modern_id_can_be_used_again,
            a_message_may_arrive_in_pieces,
            empty_input_ends_quietly,
            what_was_read_is_answered_at_end_of_input,
            a_file_is_input_too,
            end_of_input_stops_an_endless_query,
            a_client_that_stops_reading_loses_nothing,
            a_client_that_hangs_up_ends_the_server,
        ],
    );
    suite.add(
        postgres::NEEDS,
        tests![calls_past_the_limit_wait_their_turn],
    );
}

fn a_slow_query_delays_neither_ping_nor_another_query() {
    let mut mcp = with_limits(NO_TIMEOUT);
    let slow = mcp.send_query(NEVER_ENDS);
    assert_eq!(mcp.result("ping", json!({})), json!({}));
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
    assert_eq!(mcp.result("ping", json!({})), json!({}));
    mcp.cancel(slow);
    assert_ends_well(mcp);
}

fn cancelling_frees_the_slot_and_sends_nothing() {
    let mut mcp = with_limits(&format!("{NO_TIMEOUT}\nmax_concurrent_calls = 1"));
    mcp.cancel(77);
    let finished = mcp.send_query("SELECT 1");
    mcp.answer(finished).ok();
    mcp.cancel(finished);
    // More rounds than there are connections, so that one left running would show.
    for _ in 0..6 {
        let running = mcp.send_query(NEVER_ENDS);
        let waiting = mcp.send_query(NEVER_ENDS);
        mcp.result("ping", json!({}));
        mcp.cancel(waiting);
        mcp.cancel(running);
        assert_eq!(mcp.rows("SELECT 2"), "[[2]]");
    }
    assert_ends_well(mcp);
}

fn cancelling_matches_the_type_of_the_id() {
    let mut mcp = with_limits("query_timeout = '1s'");
    mcp.send_line(query_request(7, NEVER_ENDS));
    mcp.send_line(query_request("7", NEVER_ENDS));
    mcp.notify(
        "notifications/cancelled",
        json!({"requestId": "7", "reason": "the user gave up"}),
    );
    mcp.answer(7).error();
    assert_eq!(mcp.finish().success(), "");
}

fn a_timeout_is_a_tool_error() {
    let mut mcp = with_limits("query_timeout = '2s'");
    assert_contains(&mcp.query(NEVER_ENDS).error(), "query_timeout");
    assert_ends_well(mcp);
}

fn pipelined_calls_each_get_their_own_answer() {
    let mut mcp = demo(MODERN);
    let ids: Vec<u64> = (0..500)
        .map(|n| mcp.send_query(&format!("SELECT {n}")))
        .collect();
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(mcp.answer(id).rows(), format!("[[{n}]]"));
    }
    assert_ends_well(mcp);
}

fn a_modern_id_can_be_used_again() {
    let mut mcp = demo(MODERN);
    for n in 0..20 {
        let mut request = query_request(0, &format!("SELECT {n}"));
        request["params"]["_meta"] = Mcp::modern_meta();
        mcp.send_line(request);
        assert_eq!(mcp.answer(0).rows(), format!("[[{n}]]"));
    }
}

fn a_message_may_arrive_in_pieces() {
    let mut mcp = demo(LEGACY);
    for byte in format!("{}\r\n", query_request(1, "SELECT 'ğ😀'")).bytes() {
        mcp.send_bytes([byte]);
        // Lets the server read each byte apart; the test holds with any timing.
        thread::sleep(Duration::from_millis(1));
    }
    assert_eq!(mcp.answer(1).rows(), r#"[["ğ😀"]]"#);
}

fn empty_input_ends_quietly() {
    assert_eq!(rowgate(&["serve", "demo:"]).run().success(), "");
    assert_eq!(silent_demo().finish().success(), "");
}

fn what_was_read_is_answered_at_end_of_input() {
    let mut mcp = silent_demo();
    mcp.send_bytes(script(50));
    assert_all_answered(&mcp.finish().success(), 50);
}

fn a_file_is_input_too() {
    // As a Windows editor saves it.
    let saved = format!("\u{feff}{}", script(50).replace('\n', "\r\n"));
    assert_all_answered(
        &rowgate(&["serve", "demo:"]).stdin(saved).run().success(),
        50,
    );
}

fn end_of_input_stops_an_endless_query() {
    let mut mcp = with_limits("query_timeout = '2s'");
    let id = mcp.send_query(NEVER_ENDS);
    let reply: Value = mcp.finish().success().parse().unwrap();
    assert_eq!(
        (&reply["id"], &reply["result"]["isError"]),
        (&json!(id), &json!(true))
    );
}

fn a_client_that_stops_reading_loses_nothing() {
    const CALLS: u64 = 1500;
    const HALF_OF_ALL_KIB: u64 = CALLS * 15;
    let mut mcp = with_limits(&format!("{NO_TIMEOUT}\nmax_cell_bytes = 40000"));
    mcp.rows("SELECT 1");
    // Answers wait in the server itself. A second SQLite helper may start too, and is no part of that.
    let before = mcp.status("VmHWM");
    let sql = "SELECT hex(zeroblob(15000))";
    let ids: Vec<u64> = (0..CALLS).map(|_| mcp.send_query(sql)).collect();
    wait_until("the server comes to rest", || {
        let ticks = mcp.cpu_ticks();
        thread::sleep(Duration::from_millis(500));
        mcp.cpu_ticks() == ticks
    });
    let grown = mcp.status("VmHWM").saturating_sub(before);
    assert!(
        grown < HALF_OF_ALL_KIB,
        "unread answers piled up to {grown} KiB"
    );
    let expected = format!(r#"[["{}"]]"#, "0".repeat(30000));
    for id in ids {
        assert!(mcp.answer(id).rows() == expected);
    }
    assert_ends_well(mcp);
}

fn a_client_that_hangs_up_ends_the_server() {
    let logs = Scratch::new();
    let mut serve = rowgate(&["serve", "demo:"]);
    let log = std::fs::File::create(logs.file("stderr")).unwrap();
    let mut child = serve
        .command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(log)
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    // The input stays open: the failed write alone must end it.
    child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(script(3).as_bytes())
        .unwrap();
    wait_until("the server exits", || child.try_wait().unwrap().is_some());
    assert!(matches!(child.wait().unwrap().code(), Some(0 | 1)));
    assert_lacks(&logs.read("stderr"), "panicked");
}

fn calls_past_the_limit_wait_their_turn() {
    let db = postgres::database("");
    let mut mcp = Mcp::with_config(&format!(
        "[security]\n{NO_TIMEOUT}\nmax_concurrent_calls = 2\n[[sources]]\nname = 'erp'\ndsn = '{}'\nmax_connections = 8",
        db.dsn()
    ));
    let ids = ["first", "second", "third"]
        .map(|name| mcp.send_query(&format!("SELECT pg_sleep(500) AS {name}")));
    wait_until("two calls run", || {
        db.running("first") + db.running("second") == 2
    });
    assert_eq!(mcp.result("ping", json!({})), json!({}));
    assert_eq!(db.running("third"), 0);

    mcp.cancel(ids[0]);
    wait_until("the third call replaces the first", || {
        (db.running("first"), db.running("third")) == (0, 1)
    });
    mcp.cancel(ids[1]);
    mcp.cancel(ids[2]);
    wait_until("the server has stopped them all", || {
        db.running("pg_sleep") == 0
    });
    assert_ends_well(mcp);
}

/// A handshake and `calls` queries that each select their own id. The last line has no line end.
fn script(calls: u64) -> String {
    let queries = (0..calls).map(|id| query_request(id, &format!("SELECT {id}")).to_string());
    [INITIALIZE.to_owned()]
        .into_iter()
        .chain(queries)
        .collect::<Vec<_>>()
        .join("\n")
}

#[track_caller]
fn assert_all_answered(output: &str, calls: u64) {
    let mut replies: Vec<Value> = output
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    assert_eq!(replies.len() as u64, calls + 1, "{output}");
    assert_eq!(replies[0]["result"]["protocolVersion"], LEGACY);
    for (id, reply) in replies[1..].iter().enumerate() {
        assert_eq!(
            Answer::from_result(reply["result"].clone()).rows(),
            format!("[[{id}]]")
        );
    }
}
