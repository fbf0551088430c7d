//! Who gets in, and what each client sees.

use serde_json::json;

use super::{DEMO, PING};
use crate::support::http::{Connection, NEEDS, Request, Server, Token};
use crate::support::{
    LEGACY, MODERN, Scratch, Suite, assert_contains, assert_lacks, rowgate, tests,
};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            only_a_listed_token_gets_in,
            a_client_sees_only_its_own_sources,
            a_reload_adds_narrows_and_revokes_tokens,
            host_and_origin_are_checked,
            beyond_loopback_the_token_is_the_check,
            an_unsafe_or_mistaken_setting_stops_the_start,
        ],
    );
}

fn ping() -> Request {
    Request::post("/mcp", PING)
}

fn only_a_listed_token_gets_in() {
    let ada = Token::new();
    let bob = Token::new();
    let unlisted = Token::new();
    let clients = ada.client("ada", &["*"]) + &bob.client("bob", &["*"]);
    let server = Server::with_config(&format!("{DEMO}{clients}[logging]\nlevel = 'debug'"));
    let session = server.mcp(Some(&ada), LEGACY).carrying(PING);
    let refused = [
        ping(),
        ping().token(Some(&unlisted)),
        ping().header("Authorization", "Bearer"),
        ping().header("Authorization", format!("Bearer {}", ada.sha256)),
        ping().header("Authorization", format!("Basic {}", ada.text)),
        Request::post(&format!("/mcp?access_token={}", ada.text), PING),
        session.clone().token(None),
        session.clone().token(None).method("DELETE"),
        Request::get("/metrics"),
    ];
    for request in &refused {
        assert_eq!(
            request
                .send(server.port)
                .expect(401)
                .header("WWW-Authenticate"),
            Some("Bearer")
        );
    }
    session
        .clone()
        .token(Some(&bob))
        .send(server.port)
        .expect(404);
    session
        .clone()
        .token(Some(&bob))
        .method("DELETE")
        .send(server.port)
        .expect(404);
    session
        .header("authorization", format!("bearer  {}", ada.text))
        .send(server.port)
        .expect(200);
    assert_eq!(
        server.metric(Some(&ada), "rowgate_denials_total"),
        refused.len() as f64
    );
    assert_lacks(&server.daemon.log(), "rg_");
}

/// Everything that belongs to the other client has "payroll" in it.
fn a_client_sees_only_its_own_sources() {
    let files = Scratch::new();
    let ada = Token::new();
    let bob = Token::new();
    let nobody = Token::new();
    let plant = files.sqlite(
        "plant.db",
        "CREATE TABLE t (n); INSERT INTO t VALUES ('press')",
    );
    let hidden = "CREATE TABLE t (payroll_n); INSERT INTO t VALUES ('payroll row'); CREATE VIEW payroll_v AS SELECT 1";
    let hidden = files.sqlite("payroll.db", hidden);
    let at_home = |args: &[&str]| rowgate(args).env("HOME", files.path());
    at_home(&[
        "add-db",
        "--alias",
        "payroll_alias",
        "--type",
        "sqlite",
        "--dbname",
        &hidden,
    ])
    .run()
    .success();
    let config = format!(
        "[server]\nuse_aliases = true\n\
         [[sources]]\nname = 'plant_1'\ndsn = '{plant}'\ncache_ttl = '1h'\n\
         [[sources]]\nname = 'payroll'\ndsn = '{hidden}'\ncache_ttl = '1h'\nreadonly = false\nallow_writes = true\n\
         [[custom_tools]]\nname = 'payroll_tool'\ndescription = 'x'\nsource = 'payroll'\nquery = 'SELECT * FROM t'\n{}{}{}",
        ada.client("ada", &["plant*"]),
        bob.client("bob", &["pay*"]),
        nobody.client("nobody", &[]),
    );
    let server = Server::start(at_home(&["serve", "-t", "http"]).config(&config));
    let arguments = |source: &str| {
        let sql = "SELECT * FROM t";
        json!({"source_name": source, "database_alias": source, "alias": source, "query": sql, "table_name": "t", "procedure_name": "p"})
    };
    let mut owner = server.mcp(Some(&bob), MODERN);
    for source in ["payroll", "payroll_alias"] {
        assert_eq!(
            owner.call("query_database", arguments(source)).rows(),
            r#"[["payroll row"]]"#
        );
    }
    assert_contains(&owner.call("payroll_tool", json!({})).ok(), "payroll row");
    assert_contains(&server.metrics(Some(&bob)), r#"source="payroll""#);
    let listed = owner.result("tools/list", json!({}))["tools"].take();
    let listed = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["name"].as_str().unwrap());
    let tools: Vec<&str> = listed
        .chain(["execute_procedure", "db_execute_query", "db_list_aliases"])
        .collect();
    assert_eq!(
        server.mcp(Some(&ada), LEGACY).rows("SELECT * FROM t"),
        r#"[["press"]]"#
    );

    for token in [&ada, &nobody] {
        let mut client = server.mcp(Some(token), MODERN);
        let mut seen = server.metrics(Some(token));
        for method in [
            "server/discover",
            "tools/list",
            "prompts/list",
            "resources/list",
        ] {
            seen += &client.result(method, json!({})).to_string();
        }
        seen += &client
            .request("prompts/get", json!({"name": "database_schema"}))
            .to_string();
        assert_lacks(&seen, "payroll");
        assert_lacks(&seen, "execute_write");
        // An error may repeat the name that it was given, and must be the same as for a source that nobody has.
        let mut errors = |name: &str| {
            let calls = tools.iter().filter(|tool| **tool != "payroll_tool");
            let calls = calls.map(|tool| {
                (
                    "tools/call",
                    json!({"name": tool, "arguments": arguments(name)}),
                )
            });
            let read = (
                "resources/read",
                json!({"uri": format!("rowgate://schema/{name}")}),
            );
            client.last_id = 0;
            let replies = calls
                .chain([read])
                .map(|(method, params)| client.request(method, params).to_string());
            replies.collect::<String>().replace(name, "NAME")
        };
        let absent = errors("payrol1");
        assert_lacks(&absent, "payroll");
        assert_eq!(errors("payroll"), absent);
        assert_eq!(errors("payroll_alias"), absent);
        let reply = client.request("tools/call", json!({"name": "payroll_tool"}));
        assert_eq!(reply["error"]["message"], "unknown tool: payroll_tool");
    }
}

fn a_reload_adds_narrows_and_revokes_tokens() {
    let ada = Token::new();
    let bob = Token::new();
    let mut server = Server::with_config(&format!("{DEMO}{}", ada.client("ada", &["*"])));
    let mut session = server.mcp(Some(&ada), LEGACY);
    let mut open = Connection::open(server.port);
    open.send(&session.carrying(PING)).expect(200);
    ping().token(Some(&bob)).send(server.port).expect(401);

    assert!(server.reload(&format!(
        "{DEMO}{}{}",
        ada.client("ada", &[]),
        bob.client("bob", &["demo"])
    )));
    assert_eq!(server.mcp(Some(&bob), LEGACY).rows("SELECT 1"), "[[1]]");
    assert_contains(
        &open
            .send(&session.prepare_query("SELECT 1"))
            .answer()
            .error(),
        "No source",
    );

    assert!(!server.reload(&format!("{DEMO}[[clients]]\nname = 'half written'")));
    ping().token(Some(&bob)).send(server.port).expect(200);

    assert!(server.reload(&format!("{DEMO}{}", bob.client("bob", &["demo"]))));
    assert_eq!(
        open.send(&session.carrying(PING))
            .expect(401)
            .header("Connection"),
        Some("close")
    );

    assert!(server.reload(DEMO));
    for token in [Some(&bob), None] {
        ping().token(token).send(server.port).expect(401);
    }
}

fn host_and_origin_are_checked() {
    let http =
        "allowed_hosts = ['Gate.example.test']\nallowed_origins = ['https://App.example.test/']\n";
    let server = Server::anonymous(&format!("{http}{DEMO}"));
    assert_contains(&server.daemon.log(), "needs no token");
    for (name, value, status) in [
        ("Host", "LOCALHOST:1", 200),
        ("Host", "[::1]:8080", 200),
        ("Host", "gate.example.test:443", 200),
        ("Host", "other.example.test", 403),
        ("Host", "localhost.example.test", 403),
        ("Host", "127.0.0.1.example.test", 403),
        ("Host", "", 403),
        ("Origin", "http://localhost:6274", 200),
        ("Origin", "https://app.example.test", 200),
        ("Origin", "http://app.example.test", 403),
        ("Origin", "https://app.example.test:8443", 403),
        ("Origin", "http://localhost.example.test", 403),
        ("Origin", "null", 403),
    ] {
        for request in [ping(), Request::get("/metrics")] {
            let response = request.header(name, value).send(server.port);
            assert_eq!(response.status, status, "{name}: {value}");
            let is_shared = response.header("Access-Control-Allow-Origin") == Some(value);
            assert_eq!(is_shared, value == "https://app.example.test", "{value}");
        }
    }
    ping().without("Host").send(server.port).expect(403);
    let preflight = |origin| {
        Request::new("OPTIONS", "/mcp")
            .header("Origin", origin)
            .send(server.port)
    };
    let allowed = preflight("https://app.example.test").expect(204);
    assert_contains(
        allowed.header("Access-Control-Allow-Headers").unwrap(),
        "authorization",
    );
    preflight("https://other.example.test").expect(403);
}

fn beyond_loopback_the_token_is_the_check() {
    let token = Token::new();
    let config = format!("{DEMO}{}", token.client("ada", &["*"]));
    let mut server = Server::start_on(rowgate(&["serve", "-t", "http"]).config(&config), "0.0.0.0");
    assert_contains(&server.daemon.log(), "unencrypted");
    let named = ping()
        .token(Some(&token))
        .header("Host", "box.example.test");
    named.send(server.port).expect(200);
    named.clone().token(None).send(server.port).expect(401);
    named
        .clone()
        .header("Origin", "http://localhost")
        .send(server.port)
        .expect(403);
    assert!(server.reload(&format!(
        "[http]\nallowed_hosts = ['gate.example.test']\n{config}"
    )));
    named.send(server.port).expect(403);
    named
        .header("Host", "gate.example.test")
        .send(server.port)
        .expect(200);
}

fn an_unsafe_or_mistaken_setting_stops_the_start() {
    let token = Token::new();
    let client = token.client("ada", &["*"]);
    for (config, expected) in [
        ("[http]\nlisten = '0.0.0.0:0'".into(), "add [[clients]]"),
        ("[http]\nlisten = '[::]:0'".into(), "add [[clients]]"),
        (
            "[http]\nlisten = '0.0.0.0:0'\nallow_anonymous = true".into(),
            "add [[clients]]",
        ),
        (
            format!("[http]\nlisten = '0.0.0.0:0'\nallow_anonymous = true{client}"),
            "loopback only",
        ),
        ("[http]\nlisten = '127.0.0.1'".into(), "listen must be"),
        ("[http]\ntls_cert = 'a.crt'".into(), "needs tls_key"),
        (
            "[http]\ntls_cert = 'a.crt'\ntls_key = 'a.key'".into(),
            "a.crt",
        ),
        ("[http]\nallowed_origins = ['*']".into(), "allowed_origins"),
        (
            "[http]\nallowed_hosts = ['gate.example.test:443']".into(),
            "allowed_hosts",
        ),
        (
            client.replace(&token.sha256, &token.text),
            "not the token itself",
        ),
        (client.replace("sources = [\"*\"]", ""), "sources"),
        (client.clone() + &token.client("bob", &[]), "in use already"),
        (
            client.clone() + &Token::new().client("ada", &[]),
            "has this name",
        ),
    ] {
        let error = rowgate(&["serve", "-t", "http"])
            .config(&format!("{DEMO}{config}"))
            .run()
            .failure(2);
        assert_contains(&error, expected);
        assert_lacks(&error, &token.text);
    }
    let first = Server::with_config(DEMO);
    let second = rowgate(&[
        "serve",
        "-t",
        "http",
        "--listen",
        &first.port.to_string(),
        "demo:",
    ])
    .run();
    assert_contains(
        &second.failure(1),
        &format!("cannot listen on 127.0.0.1:{}", first.port),
    );
}
