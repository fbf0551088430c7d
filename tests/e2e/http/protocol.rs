//! Revisions, statuses and sessions.

use serde_json::{Value, json};

use super::{DEMO, PING};
use crate::support::http::{Connection, NEEDS, Request, SESSION, Server, VERSION};
use crate::support::{LEGACY, MODERN, Mcp, REVISIONS, Suite, assert_contains, rowgate, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            every_revision_answers_as_over_stdio,
            legacy_statuses,
            modern_statuses,
            a_session_keeps_its_revision_until_it_ends,
            the_least_recently_used_session_makes_room,
            one_connection_carries_chunked_awaited_and_pipelined_requests,
        ],
    );
}

fn every_revision_answers_as_over_stdio() {
    let server = Server::anonymous(DEMO);
    let query = |sql: &str| json!({"name": "query_database", "arguments": {"query": sql}});
    for revision in REVISIONS {
        let mut http = server.mcp(None, revision);
        let mut stdio = Mcp::start(rowgate(&["serve", "demo:"]), revision);
        assert_eq!(http.session.is_some(), revision != MODERN);
        assert_eq!(
            http.rows("SELECT '温度', 9007199254740991"),
            r#"[["温度",9007199254740991]]"#
        );
        for (method, params) in [
            ("tools/list", json!({})),
            ("tools/call", query("SELECT * FROM machines")),
            ("tools/call", query("DELETE FROM machines")),
            ("prompts/list", json!({})),
            ("prompts/get", json!({"name": "database_schema"})),
            ("resources/list", json!({})),
            ("resources/read", json!({"uri": "rowgate://schema/demo"})),
            ("resources/read", json!({"uri": "rowgate://absent"})),
            ("ping", json!({})),
        ] {
            let mut ours = http.request(method, params.clone());
            let theirs = stdio.request(method, params);
            assert_eq!(ours["id"], http.last_id);
            ours["id"] = theirs["id"].clone();
            assert_eq!(ours, theirs, "{revision} {method}");
        }
    }
}

/// Each case is a request, its status, and the code of the error in its body, or 0.
#[track_caller]
fn check(server: &Server, cases: &[(Request, u16, i64)]) {
    for (request, status, code) in cases {
        let response = request.send(server.port);
        let error = response
            .body
            .parse()
            .map_or(0, |it: Value| it["error"]["code"].as_i64().unwrap_or(0));
        let request = String::from_utf8(request.bytes()).unwrap();
        assert_eq!(
            (response.status, error),
            (*status, *code),
            "{request}\n{response:?}"
        );
        assert_eq!(response.body.is_empty(), *status == 202, "{request}");
        assert_eq!(
            response.header("Content-Type") == Some("application/json"),
            response.body.starts_with(['{', '['])
        );
        assert_eq!(response.header(SESSION), None, "{request}");
    }
}

fn legacy_statuses() {
    let server = Server::anonymous(DEMO);
    let mut client = server.mcp(None, LEGACY);
    let post = |body: &str| Request::post("/mcp", body);
    let note = r#"{"jsonrpc":"2.0","method":"notifications/absent"}"#;
    check(
        &server,
        &[
            (post(PING), 200, 0),
            (Request::post("/mcp/?from=test", PING), 200, 0),
            (
                post(PING)
                    .header("content-type", "Application/JSON; charset=utf-8")
                    .without("Accept"),
                200,
                0,
            ),
            (client.prepare_query("SELECT absent"), 200, 0),
            (client.prepare_call("absent", json!({})), 200, -32602),
            (client.prepare("absent", json!({})), 200, -32601),
            (post(note), 202, 0),
            (post(r#"{"jsonrpc":"2.0","id":4,"result":{}}"#), 202, 0),
            (post(&format!("[{note}]")), 202, 0),
            (post(&format!("[{PING},{note}]")), 200, 0),
            (
                post(&format!("[{PING}]")).header(VERSION, LEGACY),
                400,
                -32600,
            ),
            (post("[]"), 400, -32600),
            (post(""), 400, -32700),
            (post("{"), 400, -32700),
            (post(r#"{"id":1,"method":"ping"}"#), 400, -32600),
            (
                client.carrying(PING).header(VERSION, "1999-01-01"),
                400,
                -32022,
            ),
            (post(note).header(VERSION, "1999-01-01"), 400, -32022),
            (post(PING).header(SESSION, "unknown"), 404, -32600),
            (Request::post("/sse", PING), 404, 0),
            (client.carrying("").method("GET"), 405, 0),
            (Request::new("DELETE", "/mcp"), 405, 0),
            (post(PING).header("Content-Type", "text/plain"), 415, -32600),
            (post(PING).without("Content-Type"), 415, -32600),
        ],
    );
}

fn modern_statuses() {
    let server = Server::anonymous(DEMO);
    let mut client = server.mcp(None, MODERN);
    let call = client.prepare_query("SELECT 1");
    let with_meta = |meta: Value| {
        let message =
            json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {"_meta": meta}});
        Request::post("/mcp", message)
            .header(VERSION, MODERN)
            .header("Mcp-Method", "tools/list")
    };
    let mut future = Mcp::modern_meta();
    future["io.modelcontextprotocol/protocolVersion"] = json!("2031-01-01");
    check(
        &server,
        &[
            (client.prepare("server/discover", json!({})), 200, 0),
            (
                call.clone()
                    .header(SESSION, "ignored")
                    .header("Last-Event-ID", "7"),
                200,
                0,
            ),
            (call.clone().header("mcp-name", "  query_database "), 200, 0),
            (
                call.clone()
                    .header("Mcp-Name", "=?base64?cXVlcnlfZGF0YWJhc2U=?="),
                200,
                0,
            ),
            (
                client.prepare("resources/read", json!({"uri": "rowgate://absent"})),
                200,
                -32602,
            ),
            (call.clone().header("Mcp-Name", "=?base64?!?="), 400, -32020),
            (call.clone().header("Mcp-Name", "list_tables"), 400, -32020),
            (call.clone().without("Mcp-Name"), 400, -32020),
            (call.clone().header("Mcp-Method", "TOOLS/CALL"), 400, -32020),
            (call.clone().without("Mcp-Method"), 400, -32020),
            (call.clone().header(VERSION, LEGACY), 400, -32020),
            (call.clone().without(VERSION), 400, -32020),
            (with_meta(json!({})), 400, -32602),
            (
                with_meta(json!({"io.modelcontextprotocol/protocolVersion": MODERN})),
                400,
                -32602,
            ),
            (with_meta(future).header(VERSION, "2031-01-01"), 400, -32022),
            (client.carrying(format!("[{PING}]")), 400, -32600),
            (client.prepare("absent", json!({})), 404, -32601),
            (client.prepare("ping", json!({})), 404, -32601),
            (client.prepare("initialize", json!({})), 404, -32601),
        ],
    );
}

fn a_session_keeps_its_revision_until_it_ends() {
    let server = Server::anonymous(DEMO);
    // Neither sends a version header.
    let mut old = server.mcp(None, "2024-11-05");
    let mut newer = server.mcp(None, "2025-03-26");
    assert_ne!(old.session, newer.session);
    assert!(old.result("tools/list", json!({}))["tools"][0]["annotations"].is_null());
    assert!(newer.result("tools/list", json!({}))["tools"][0]["annotations"].is_object());
    let end = old.carrying("").method("DELETE");
    end.send(server.port).expect(200);
    end.send(server.port).expect(404);
    assert_contains(
        &old.carrying(PING).send(server.port).expect(404).body,
        "send initialize again",
    );
    assert_eq!(newer.rows("SELECT 1"), "[[1]]");
}

fn the_least_recently_used_session_makes_room() {
    let server = Server::anonymous(DEMO);
    let used = server.mcp(None, LEGACY);
    let unused = server.mcp(None, LEGACY);
    let mut connection = Connection::open(server.port);
    connection.send(&used.carrying(PING)).expect(200);
    for _ in 0..1023 {
        connection
            .send(&Request::post("/mcp", PING.replace("ping", "initialize")))
            .expect(200);
    }
    connection.send(&unused.carrying(PING)).expect(404);
    connection.send(&used.carrying(PING)).expect(200);
}

fn one_connection_carries_chunked_awaited_and_pipelined_requests() {
    let server = Server::anonymous(DEMO);
    let mut client = server.mcp(None, MODERN);
    let mut connection = Connection::open(server.port);
    let head = Request::post("/mcp", "");
    connection.write(
        head.clone()
            .without("Content-Length")
            .header("Transfer-Encoding", "chunked")
            .bytes(),
    );
    for piece in [&PING[..9], &PING[9..], ""] {
        connection.write(format!("{:x}\r\n{piece}\r\n", piece.len()));
    }
    assert_eq!(connection.response().result(), json!({}));

    connection
        .send(
            &head
                .header("Content-Length", PING.len())
                .header("Expect", "100-continue"),
        )
        .expect(100);
    connection.write(PING);
    assert_eq!(connection.response().result(), json!({}));

    let requests = (0..20).flat_map(|n| client.prepare_query(&format!("SELECT {n}")).bytes());
    connection.write(requests.collect::<Vec<_>>());
    for n in 0..20 {
        assert_eq!(connection.response().answer().rows(), format!("[[{n}]]"));
    }
}
