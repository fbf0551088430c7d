//! Each kind of bad input gets a clear answer, and the next call works.

use serde_json::{Value, json};

use super::{SQLITE, assert_ends_well, demo, error_code, query_request, with_limits};
use crate::support::{
    LEGACY, Mcp, Need, Suite, assert_contains, assert_lacks, free_port, postgres, rowgate, tests,
};

/// Holding one of the huge inputs below would grow the server by far more. The budgets are in the benchmark.
const NOT_BUFFERED_KIB: u64 = 50_000;

pub fn register(suite: &mut Suite) {
    suite.add(
        SQLITE,
        tests![
            lines_that_are_not_json,
            json_that_is_not_a_request,
            blank_lines_are_skipped,
            invalid_utf8,
            damaged_requests_never_end_the_server,
            the_request_limit_is_exact,
            a_100_mb_line_is_skipped,
            deep_nesting,
            a_wrong_config,
            a_refused_statement,
            endless_rows_on_sqlite,
            a_200_mb_value_on_sqlite,
        ],
    );
    suite.add(
        &[Need::Feature("sqlite"), Need::Feature("postgres")],
        tests![an_unreachable_database],
    );
    suite.add(
        postgres::NEEDS,
        tests![endless_rows_on_postgres, a_200_mb_value_on_postgres],
    );
}

fn lines_that_are_not_json() {
    let mut mcp = demo(LEGACY);
    for line in [
        "hello",
        "{",
        "Content-Length: 52",
        "{'id':1}",
        "{} {}",
        "[1,",
        "\0",
        r#"{"a":"b"#,
    ] {
        mcp.send_line(line);
        let reply = mcp.receive();
        assert_eq!(
            (error_code(&reply), reply.get("id")),
            (-32700, None),
            "{line:?}"
        );
    }
    assert_ends_well(mcp);
}

fn json_that_is_not_a_request() {
    let mut mcp = demo(LEGACY);
    for (message, id) in [
        (json!(7), None),
        (json!("ping"), None),
        (Value::Null, None),
        (json!({}), None),
        (json!({"id": 1, "method": "ping"}), Some(1)),
        (
            json!({"jsonrpc": "1.0", "id": 2, "method": "ping"}),
            Some(2),
        ),
        (json!({"jsonrpc": 2.0, "id": 3, "method": "ping"}), Some(3)),
        (json!({"jsonrpc": "2.0", "id": 4, "method": 7}), Some(4)),
        (json!({"jsonrpc": "2.0", "id": 5}), Some(5)),
    ] {
        mcp.send_line(&message);
        let reply = mcp.receive();
        assert_eq!(
            (error_code(&reply), reply.get("id")),
            (-32600, id.map(Value::from).as_ref()),
            "{message}"
        );
    }
    for params in [json!(["query_database"]), json!("query_database"), json!(7)] {
        assert_eq!(error_code(&mcp.request("tools/call", params)), -32602);
    }
    assert_ends_well(mcp);
}

fn blank_lines_are_skipped() {
    let mut mcp = demo(LEGACY);
    mcp.send_bytes("\n\r\n  \t \n");
    assert_ends_well(mcp);
}

fn invalid_utf8() {
    let mut mcp = demo(LEGACY);
    let request = format!("{}\n", query_request(1, "SELECT '#'"));
    let (before, after) = request.split_once('#').unwrap();
    // Windows-1254 text, a character cut short, and an encoded surrogate.
    for bytes in [&b"\xfeirket"[..], b"\xe2\x82", b"\xed\xa0\x80"] {
        mcp.send_bytes([before.as_bytes(), bytes, after.as_bytes()].concat());
        let reply = mcp.receive();
        assert_eq!(error_code(&reply), -32700);
        assert_contains(&reply.to_string(), "UTF-8");
    }
    // Half of a surrogate pair is valid JSON but is not text.
    mcp.send_bytes(request.replace('#', r"\ud83d"));
    let reply = mcp.receive();
    assert!(
        reply["error"].is_object() || reply["result"]["isError"] == true,
        "{reply}"
    );
    assert_ends_well(mcp);
}

fn damaged_requests_never_end_the_server() {
    let mut mcp = demo("2025-03-26");
    let mut random = fastrand::Rng::with_seed(2);
    let request = query_request(1, "SELECT 'ş', :a").to_string();
    let intact = [format!("[{request},{request}]"), request];
    for _ in 0..3000 {
        let mut line = intact[random.usize(..2)].clone().into_bytes();
        let at = random.usize(..line.len());
        match random.u8(..3) {
            0 => line.truncate(at),
            1 => line[at] = random.u8(..),
            _ => line.insert(at, *random.choice(br#"{}[]",:\0-e "#).unwrap()),
        }
        line.push(b'\n');
        mcp.send_bytes(line);
    }
    mcp.send_line(query_request(9_000_000, "SELECT 1"));
    assert_eq!(mcp.answer(9_000_000).rows(), "[[1]]");
    let outcome = mcp.finish();
    assert_lacks(&outcome.stderr, "panicked");
    assert_lacks(&outcome.success(), "-32603");
}

fn the_request_limit_is_exact() {
    let mut mcp = with_limits("max_request_bytes = 20000");
    let request = query_request(1, "SELECT 1").to_string();
    mcp.send_line(format!("{request:<20000}"));
    assert_eq!(mcp.answer(1).rows(), "[[1]]");
    mcp.send_line(format!("{request:<20001}"));
    assert_too_long(&mcp.receive());
    assert_ends_well(mcp);
}

fn a_100_mb_line_is_skipped() {
    let mut mcp = demo(LEGACY);
    let request = format!("{}\n", query_request(1, "SELECT '#'"));
    let (before, after) = request.split_once('#').unwrap();
    let reply = without_buffering(&mut mcp, |mcp| {
        mcp.send_bytes(before);
        mcp.send_bytes(vec![b'x'; 100_000_000]);
        mcp.send_bytes(after);
        mcp.receive()
    });
    assert_too_long(&reply);
    assert_ends_well(mcp);
}

fn deep_nesting() {
    let mut mcp = demo(LEGACY);
    // The message and its `params` are two levels.
    let ping = |depth: usize| {
        let nested = "[".repeat(depth - 2) + &"]".repeat(depth - 2);
        format!(r#"{{"jsonrpc":"2.0","id":{depth},"method":"ping","params":{{"a":{nested}}}}}"#)
    };
    mcp.send_line(ping(64));
    assert_eq!(mcp.reply(64)["result"], json!({}));
    for line in [
        ping(65),
        ping(400_000),
        "[".repeat(900_000),
        r#"{"a":"#.repeat(150_000),
    ] {
        mcp.send_line(line);
        assert!([-32700, -32600].contains(&error_code(&mcp.receive())));
    }
    let brackets = "[{".repeat(100);
    assert_eq!(
        mcp.rows(&format!(r#"SELECT '"{brackets}'"#)),
        format!(r#"[["\"{brackets}"]]"#)
    );
    mcp.query(&format!(
        "SELECT {}1{}",
        "(".repeat(100_000),
        ")".repeat(100_000)
    ))
    .error();
    assert_ends_well(mcp);
}

fn a_wrong_config() {
    let outcome = rowgate(&["serve"])
        .config("[security]\nmax_row_limt = 5\n")
        .run();
    assert_eq!(outcome.stdout, "", "standard output carries protocol only");
    let message = outcome.failure(2);
    assert_contains(&message, "rowgate.toml");
    assert_contains(&message, "max_row_limt");
}

fn an_unreachable_database() {
    let port = free_port();
    let mut mcp = Mcp::serve(&[
        &format!("erp=postgresql://reader:hunter2@127.0.0.1:{port}/erp"),
        "demo:",
    ]);
    let mut query = |source| {
        mcp.call(
            "query_database",
            json!({"source_name": source, "query": "SELECT 1"}),
        )
    };
    let message = query("erp").error();
    assert_contains(&message.to_lowercase(), "refused");
    assert_lacks(&message, "hunter2");
    assert_eq!(query("demo").rows(), "[[1]]");
    assert_lacks(&mcp.finish().stderr, "hunter2");
}

fn a_refused_statement() {
    let mut mcp = with_limits("");
    for sql in [
        "INSERT INTO press VALUES (1)",
        "SELECT 1; DROP TABLE press",
        "SELECT 'unterminated",
    ] {
        let message = mcp.query(sql).error();
        assert!(message.starts_with("refused:"), "{message}");
    }
    assert_eq!(mcp.rows("SELECT count(*) FROM press"), "[[0]]");
}

fn endless_rows_on_sqlite() {
    endless_rows(demo(LEGACY));
}

fn endless_rows_on_postgres() {
    endless_rows(Mcp::serve(&[&postgres::database("").dsn()]));
}

fn a_200_mb_value_on_sqlite() {
    huge_value(demo(LEGACY), "SELECT hex(zeroblob(100000000))");
}

fn a_200_mb_value_on_postgres() {
    huge_value(
        Mcp::serve(&[&postgres::database("").dsn()]),
        "SELECT repeat(repeat('x', 1000), 200000)",
    );
}

fn endless_rows(mut mcp: Mcp) {
    let endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";
    let narrow = mcp.query(&format!("{endless} SELECT i FROM n")).table();
    assert_eq!((narrow.row_count, narrow.truncated), (1000, true));
    assert!(narrow.rows.get().ends_with("[999],[1000]]"));
    assert_contains(&narrow.note.unwrap(), "max_row_limit");

    let wide = mcp.query(&format!("{endless} SELECT i, '{}' FROM n", "x".repeat(500)));
    assert!(
        (40_000..=48_000).contains(&wide.text.len()),
        "{} bytes",
        wide.text.len()
    );
    assert_contains(&wide.table().note.unwrap(), "max_result_bytes");
    assert_ends_well(mcp);
}

fn huge_value(mut mcp: Mcp, sql: &str) {
    let answer = without_buffering(&mut mcp, |mcp| mcp.query(sql));
    assert_contains(&answer.error(), "max_row_bytes");
    assert_ends_well(mcp);
}

#[track_caller]
fn without_buffering<T>(mcp: &mut Mcp, work: impl FnOnce(&mut Mcp) -> T) -> T {
    mcp.rows("SELECT 1");
    let before = mcp.status("VmHWM");
    let outcome = work(mcp);
    mcp.rows("SELECT 1");
    let grown = mcp.status("VmHWM").saturating_sub(before);
    assert!(grown < NOT_BUFFERED_KIB, "the server grew by {grown} KiB");
    outcome
}

#[track_caller]
fn assert_too_long(reply: &Value) {
    assert_eq!(error_code(reply), -32600);
    assert_contains(&reply.to_string(), "max_request_bytes");
}
