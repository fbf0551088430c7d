//! `config_sync`: what a relay may change, and what stays with the box's owner.

mod connections;
mod hosts;

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::relay_protocol::{
    PLANT, command, data, error, get_schema, needs, rows, run_sql, source,
};
use crate::support::relay::{Relay, TOKEN};
use crate::support::{
    Need, Scratch, Suite, assert_contains, assert_lacks, postgres, rowgate, tests,
};

pub fn register(suite: &mut Suite) {
    suite.add(
        &needs(&[Need::Feature("sqlite")]),
        tests![
            sources_are_added_only_where_the_owner_allows,
            a_command_sees_every_sync_before_it,
            a_malformed_sync_changes_nothing,
            a_sync_tightens_and_sets_only_what_the_owner_left_open,
            a_sync_cannot_loosen_a_sqlite_source,
            what_was_synced_outlives_the_link,
            plaintext_beyond_loopback_needs_the_owners_word
        ],
    );
    suite.add(
        &needs(postgres::NEEDS),
        tests![the_local_policy_is_a_ceiling, secrets_stay_in_memory],
    );
    connections::register(suite);
    hosts::register(suite);
}

fn sync(relay: &mut Relay, sources: &[(&str, &str)], security: Value) {
    let sources: Vec<_> = sources
        .iter()
        .map(|(name, dsn)| json!({"name": name, "dsn": dsn, "read_only": false}))
        .collect();
    send_sync(relay, json!({"sources": sources, "security": security}));
}

fn send_sync(relay: &mut Relay, payload: Value) {
    relay.send(json!({"id": "s-1", "type": "config_sync", "payload": payload}));
}

fn names(relay: &mut Relay) -> Vec<String> {
    let listed = data(command(relay, json!({"command_type": "list_sources"})));
    listed["sources"]
        .as_array()
        .unwrap()
        .iter()
        .map(|source| source["name"].as_str().unwrap().into())
        .collect()
}

fn mails(relay: &mut Relay, source: &str) -> Vec<Value> {
    let rows = rows(run_sql(relay, source, "SELECT mail FROM staff ORDER BY id"));
    rows.as_array()
        .unwrap()
        .iter()
        .map(|row| row["mail"].clone())
        .collect()
}

/// A port on a loopback address that no test allows.
struct Forbidden(TcpListener);

impl Forbidden {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.2:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    fn port(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }

    #[track_caller]
    fn assert_untouched(&self) {
        assert!(
            self.0.accept().is_err(),
            "the agent connected to a host that is not allowed"
        );
    }
}

fn sources_are_added_only_where_the_owner_allows() {
    let folder = Scratch::new();
    let local = source("db", &folder.sqlite("plant.db", PLANT));
    let offered = [
        ("db", "demo:"),
        ("DB", "demo:"),
        ("new", "demo:"),
        ("", "demo:"),
        ("a\nforged", "demo:"),
    ];
    for (config, expected, advice) in [
        (String::new(), &["db", "DB", "new"][..], "set allow_hosts"),
        (local.clone(), &["db"], "accept_sources"),
        (
            local.clone() + "[relay]\naccept_sources = true",
            &["db", "new"],
            "a local source has that name",
        ),
    ] {
        let (mut relay, agent) = Relay::with_agent(&config);
        sync(&mut relay, &offered, json!({}));
        assert_eq!(names(&mut relay), expected);
        assert_contains(&agent.log(), advice);
        assert_lacks(&agent.log(), "\nforged");
        if !config.is_empty() {
            assert_eq!(mails(&mut relay, "db").len(), 3);
            sync(&mut relay, &[], json!({}));
            assert_eq!(names(&mut relay), ["db"]);
        }
    }
}

fn a_command_sees_every_sync_before_it() {
    let (mut relay, _agent) = Relay::with_agent("");
    for turn in 0..30 {
        let name = format!("s{turn}");
        sync(&mut relay, &[(&name, "dummy://x")], json!({}));
        let payload = json!({"command_type": "run_sql", "source": name, "query": "SELECT 1"});
        relay.send(json!({"id": name, "type": "command", "payload": payload}));
    }
    for _ in 0..30 {
        let answer = relay.receive()["payload"].take();
        assert_eq!(answer["command_id"], answer["data"]["source"], "{answer}");
    }
    assert_eq!(names(&mut relay), ["s29"]);
}

fn a_malformed_sync_changes_nothing() {
    let (mut relay, agent) = Relay::with_agent("");
    send_sync(
        &mut relay,
        json!({"SOURCES": [{"Name": "db", "Type": "dummy", "DSN": "dummy://x"}, 7]}),
    );
    let too_many = vec![json!({"name": "x", "dsn": "demo:"}); 257];
    let malformed = [
        json!(null),
        json!({"sources": "hidden-word"}),
        json!({"sources": too_many}),
        json!({"sources": [], "security": {"max_row_limit": "hidden-word"}}),
        json!({"sources": [], "semantic_context": []}),
    ];
    for payload in &malformed {
        send_sync(&mut relay, payload.clone());
        assert_eq!(names(&mut relay), ["db"]);
    }
    assert_eq!(
        agent.log().matches("config_sync was ignored").count(),
        malformed.len()
    );
    assert_lacks(&agent.log(), "hidden-word");
}

fn what_was_synced_outlives_the_link() {
    let (mut relay, _agent) = Relay::with_agent("");
    let meanings =
        json!({"tables": {"users": "Customers"}, "glossary": {"ciro": {"meaning": "turnover"}}});
    let sources = json!([{"name": "a", "dsn": "demo:"}, {"name": "b", "dsn": "demo:"}]);
    let context = json!({"a": meanings, "b": null});
    let security = json!({"max_row_limit": 1});
    send_sync(
        &mut relay,
        json!({"sources": sources, "security": security, "semantic_context": context, "refresh_token": "t2"}),
    );
    assert_eq!(names(&mut relay), ["a", "b"]);
    relay.close(1001, "");
    assert_eq!(relay.accept()["payload"]["token"], TOKEN);
    assert_eq!(
        data(get_schema(&mut relay, "a"))["semantic_context"],
        meanings
    );
    assert_eq!(
        data(get_schema(&mut relay, "b")).get("semantic_context"),
        None
    );
    assert_eq!(
        rows(run_sql(&mut relay, "a", "SELECT 1 AS n UNION ALL SELECT 2")),
        json!([{"n": 1}])
    );
    send_sync(&mut relay, json!({"sources": sources}));
    assert_eq!(
        data(get_schema(&mut relay, "a")).get("semantic_context"),
        None
    );
}

fn plaintext_beyond_loopback_needs_the_owners_word() {
    // 0.0.0.0 is no loopback address, yet it leads to the test's own listener.
    let listener = Forbidden(TcpListener::bind("127.0.0.1:0").unwrap());
    listener.0.set_nonblocking(true).unwrap();
    let connect = |port: u16| {
        rowgate(&[
            "connect",
            "-s",
            &format!("ws://0.0.0.0:{port}/ws/agent"),
            "-t",
            TOKEN,
            "-r",
            "1",
        ])
    };
    assert_contains(
        &connect(listener.port()).run().failure(2),
        "allow_plaintext",
    );
    listener.assert_untouched();
    let mut relay = Relay::start();
    let _agent = connect(relay.port)
        .config("[relay]\nallow_plaintext = true")
        .daemon();
    assert_eq!(relay.accept()["payload"]["token"], TOKEN);
}

fn the_local_policy_is_a_ceiling() {
    let wipe = "CREATE PROCEDURE wipe() LANGUAGE sql AS 'DELETE FROM staff';
        CREATE FUNCTION sneak() RETURNS int LANGUAGE sql AS 'DELETE FROM staff RETURNING id'";
    let db = postgres::database(&format!("{PLANT}{wipe}"));
    let policy =
        "[security]\nmax_row_limit = 2\nenable_pii_masking = true\nblocked_keywords = ['site']";
    let (mut relay, _agent) = Relay::with_agent(&format!(
        "{}{policy}\n[relay]\naccept_sources = true",
        source("db", &db.dsn())
    ));
    let new = json!({"name": "new", "dsn": db.dsn(), "read_only": false, "readonly": false, "allow_writes": true,
        "max_row_limit": 9, "enable_pii_masking": false, "unmasked_columns": ["mail"]});
    let loose = json!({"name": "loose", "dsn": db.dsn() + "?transaction_read_only=off&default_transaction_read_only=off"});
    let security = json!({"max_row_limit": 9, "enable_pii_masking": false, "blocked_keywords": [], "allowed_keywords": ["DELETE"]});
    send_sync(
        &mut relay,
        json!({"sources": [new, loose], "security": security}),
    );
    for name in ["db", "new"] {
        assert_eq!(mails(&mut relay, name), ["***@***.***", "b"]);
        for refused in ["DELETE FROM staff", "SELECT * FROM site"] {
            assert_contains(
                &error(run_sql(&mut relay, name, refused)),
                "query validation failed",
            );
        }
        assert_contains(
            &error(run_sql(&mut relay, name, "SELECT sneak()")),
            "read-only",
        );
        let arguments = json!({"source_name": name, "procedure_name": "wipe", "query": "DELETE FROM staff WHERE true"});
        for tool in ["execute_procedure", "execute_write"] {
            let params = json!({"name": tool, "arguments": arguments});
            relay.send(json!({"type": "mcp", "payload": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}}));
            assert_eq!(relay.receive()["payload"]["result"]["isError"], true);
        }
    }
    assert_contains(
        &error(run_sql(&mut relay, "loose", "SELECT sneak()")),
        "read-",
    );
    assert_eq!(db.sql("SELECT count(*) FROM staff"), "3");
}

fn a_sync_cannot_loosen_a_sqlite_source() {
    let folder = Scratch::new();
    let local = source("db", &folder.sqlite("plant.db", PLANT));
    let policy =
        "[security]\nmax_row_limit = 2\nenable_pii_masking = true\nblocked_keywords = ['site']";
    let (mut relay, _agent) =
        Relay::with_agent(&format!("{local}{policy}\n[relay]\naccept_sources = true"));
    let security = json!({"max_row_limit": 9, "enable_pii_masking": false, "blocked_keywords": [], "allowed_keywords": ["DELETE"]});
    sync(&mut relay, &[("new", "demo:")], security);
    assert_eq!(names(&mut relay), ["db", "new"]);
    assert_eq!(mails(&mut relay, "db"), ["***@***.***", "b"]);
    for refused in ["DELETE FROM staff", "SELECT * FROM site"] {
        assert_contains(
            &error(run_sql(&mut relay, "db", refused)),
            "query validation failed",
        );
    }
}

fn a_sync_tightens_and_sets_only_what_the_owner_left_open() {
    const NUMBERS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2000) SELECT i FROM n";
    let folder = Scratch::new();
    let local = source("db", &folder.sqlite("plant.db", PLANT));
    let (mut relay, _agent) = Relay::with_agent(&(local + "[relay]\naccept_sources = true"));
    let mut counts = |security| {
        sync(&mut relay, &[("new", "demo:")], security);
        ["db", "new"].map(|name| {
            rows(run_sql(&mut relay, name, NUMBERS))
                .as_array()
                .unwrap()
                .len()
        })
    };
    assert_eq!(counts(json!({"max_row_limit": 5})), [5, 5]);
    assert_eq!(counts(json!({"max_row_limit": 1500})), [1000, 1500]);
    assert_eq!(counts(json!({"max_row_limit": 0})), [1000, 1000]);
    sync(&mut relay, &[], json!({"enable_pii_masking": true}));
    assert_eq!(mails(&mut relay, "db")[0], "***@***.***");
}

fn secrets_stay_in_memory() {
    let db = postgres::database(PLANT);
    let (mut relay, mut agent) = Relay::with_agent("[logging]\nlevel = 'debug'");
    let dsns = [
        db.dsn(),
        db.dsn_as("nobody", "hidden-word"),
        db.dsn_as("nobody", "hidden-word") + "?sslkey=k",
        "postgres:/u:hidden-word@h".into(),
        "postgres://u:hidden-word/x@127.0.0.1".into(),
        "rest://127.0.0.1?apiKey=hidden-word".into(),
    ];
    let sources: Vec<_> = dsns
        .iter()
        .zip(0..)
        .map(|(dsn, n)| json!({"name": format!("s{n}"), "dsn": dsn}))
        .collect();
    send_sync(
        &mut relay,
        json!({"sources": sources, "refresh_token": "hidden-word"}),
    );
    let listed = command(&mut relay, json!({"command_type": "list_sources"})).to_string();
    assert_eq!(mails(&mut relay, "s0").len(), 3);
    assert_eq!(agent.stop(), Some(0));
    for secret in ["hidden-word", postgres::PASSWORD] {
        assert_lacks(&(agent.log() + &listed), secret);
    }
    assert_eq!(
        agent.home.path().read_dir().unwrap().count(),
        2,
        "only the config and the log"
    );
}
