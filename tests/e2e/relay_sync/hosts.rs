//! A synced source reaches nothing local, and only the hosts of `allow_hosts`.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::{process, thread};

use serde_json::json;

use super::{Forbidden, mails, names, send_sync, sync};
use crate::mssql::fixture::{self, Fixture};
use crate::relay_protocol::{PLANT, data, error, get_schema, needs, rows, run_sql, source};
use crate::support::relay::Relay;
use crate::support::{
    Need, Scratch, Suite, assert_contains, assert_lacks, free_port, postgres, tests,
};

const ONLY_FIRST: &str = "[relay]\nallow_hosts = ['127.0.0.1']";

pub fn register(suite: &mut Suite) {
    suite.add(
        &needs(postgres::NEEDS),
        tests![nothing_local_is_reached, hosts_are_checked_by_their_address],
    );
    suite.add(
        &needs(&[Need::Feature("rest"), Need::Feature("graphql")]),
        tests![an_api_stays_on_allowed_hosts],
    );
    suite.add(
        &needs(fixture::NEEDS),
        tests![sql_server_stays_on_allowed_hosts],
    );
}

fn nothing_local_is_reached() {
    let db = postgres::database(PLANT);
    let folder = Scratch::new();
    let mut relay = Relay::start();
    let user = postgres::USER;
    let port = db.port;
    let password = postgres::PASSWORD;
    let passwords = format!("*:*:*:*:{password}\n");
    let bare = format!("postgres://{user}@127.0.0.1:{port}/{}", db.name);
    let hostless = format!(
        "user={user} password={password} port={port} dbname={}",
        db.name
    );
    let config =
        source("bare", &bare) + &source("hostless", &hostless) + "[relay]\naccept_sources = true";
    let agent = relay.agent().config(&config).file(".pgpass", &passwords);
    let _agent = agent
        .env("PGPASSWORD", password)
        .env("PGHOST", "127.0.0.1")
        .daemon();
    relay.accept();

    let file = folder.sqlite("plant.db", PLANT);
    let socket = db.sql("SHOW unix_socket_directories");
    let references = [
        json!({"dsn": file}),
        json!({"dsn": format!("sqlite:{file}"), "type": "sqlite"}),
        json!({"dsn": format!("file://{file}")}),
        json!({"dsn": format!("{hostless} host={socket}")}),
        json!({"dsn": format!("{bare}?host={socket}")}),
        json!({"dsn": format!("{bare}?passfile={}", folder.write("passwords", &passwords))}),
        json!({"dsn": format!("{}?sslrootcert={file}", db.dsn())}),
        json!({"dsn_file": folder.write("dsn", db.dsn())}),
        json!({"dsn_env": "PGPASSWORD"}),
    ];
    for mut entry in references {
        entry["name"] = "new".into();
        send_sync(&mut relay, json!({"sources": [entry]}));
        assert_eq!(
            error(run_sql(&mut relay, "new", "SELECT 1")),
            "source not found: new",
            "{entry}"
        );
    }
    let first = json!({"name": "a", "dsn": bare, "password_env": "PGPASSWORD", "password_file": folder.write("pw", password)});
    send_sync(
        &mut relay,
        json!({"sources": [first, {"name": "b", "dsn": hostless}]}),
    );
    assert_contains(&error(run_sql(&mut relay, "a", "SELECT 1")), "password");
    assert_contains(
        &error(run_sql(&mut relay, "b", "SELECT 1")),
        "names no host",
    );
    // The owner's own sources show that the same DSNs would have worked.
    assert_eq!(
        [
            mails(&mut relay, "bare").len(),
            mails(&mut relay, "hostless").len()
        ],
        [3, 3]
    );
}

fn hosts_are_checked_by_their_address() {
    let db = postgres::database(PLANT);
    let forbidden = Forbidden::new();
    let port = forbidden.port();
    let outside = [
        format!("postgres://u@127.0.0.2:{port}/d"),
        format!("postgres://u@[::ffff:127.0.0.2]:{port}/d"),
        format!("postgres://u@2130706434:{port}/d"),
        format!("postgres://u@127.0.0.1:{port}/d?host=127.0.0.2"),
        format!("user=u host=localhost hostaddr=127.0.0.2 port={port}"),
        format!(
            "user=u host=127.0.0.1,127.0.0.2 port={},{port}",
            free_port()
        ),
    ];
    for allowed in ["127.0.0.1", "127.0.0.0/31", "LocalHost"] {
        let (mut relay, agent) =
            Relay::with_agent(&format!("[relay]\nallow_hosts = ['{allowed}']"));
        sync(
            &mut relay,
            &[
                ("a", &db.dsn()),
                ("b", &db.dsn().replace("127.0.0.1", "localhost")),
            ],
            json!({}),
        );
        assert_eq!(
            [mails(&mut relay, "a").len(), mails(&mut relay, "b").len()],
            [3, 3]
        );
        for dsn in &outside {
            sync(&mut relay, &[("a", dsn)], json!({}));
            assert_contains(&error(run_sql(&mut relay, "a", "SELECT 1")), "allow_hosts");
        }
        assert_lacks(&agent.log(), "set allow_hosts");
    }
    let (mut relay, _agent) = Relay::with_agent(
        &(source("db", &db.dsn()) + "[relay]\naccept_sources = true\nallow_hosts = []"),
    );
    sync(&mut relay, &[("a", &db.dsn())], json!({}));
    assert_contains(&error(run_sql(&mut relay, "a", "SELECT 1")), "allow_hosts");
    assert_eq!(mails(&mut relay, "db").len(), 3);
    forbidden.assert_untouched();
}

/// Serves a document at `/openapi.json`, and redirects all else to `elsewhere`.
fn api(elsewhere: String) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let answer = match head.first() {
                Some(line) if line.starts_with("GET /openapi.json") => {
                    let paths = json!({"/pumps": {"get": {"operationId": "pumps"}}});
                    format!(
                        "200 OK\r\nContent-Type: application/json\r\n\r\n{}",
                        json!({"openapi": "3.0.0", "paths": paths})
                    )
                }
                _ => format!("307 Moved\r\nLocation: {elsewhere}\r\n\r\n"),
            };
            let _ = write!(stream, "HTTP/1.1 {answer}");
        }
    });
    port
}

fn an_api_stays_on_allowed_hosts() {
    let forbidden = Forbidden::new();
    let elsewhere = format!("http://127.0.0.2:{}/openapi.json", forbidden.port());
    let host = format!("127.0.0.1:{}", api(elsewhere.clone()));
    let rest = format!("rest://{host}");
    let graphql = format!("graphql://{host}");

    let (mut relay, agent) = Relay::with_agent("");
    let typed = json!({"name": "c", "type": "REST", "dsn": format!("http://{host}")});
    send_sync(
        &mut relay,
        json!({"sources": [{"name": "a", "dsn": rest}, {"name": "b", "dsn": graphql}, typed]}),
    );
    assert!(names(&mut relay).is_empty());
    assert_eq!(
        agent
            .log()
            .matches("an API source needs allow_hosts")
            .count(),
        3
    );

    let (mut relay, _agent) = Relay::with_agent(ONLY_FIRST);
    sync(&mut relay, &[("api", &rest)], json!({}));
    assert_eq!(
        data(get_schema(&mut relay, "api"))["schema"][0]["Name"],
        "GET_pumps"
    );
    let params = json!({"name": "execute_procedure", "arguments": {"procedure_name": "pumps"}});
    relay.send(json!({"type": "mcp", "payload": {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}}));
    assert_contains(&relay.receive().to_string(), "a redirect");
    for (dsn, reason) in [
        (
            format!("rest://127.0.0.2:{}", forbidden.port()),
            "allow_hosts",
        ),
        (format!("{rest}?specURL={elsewhere}"), "allow_hosts"),
        (format!("{rest}?specURL=http://{host}/moved"), "a redirect"),
        (graphql, "a redirect"),
    ] {
        sync(&mut relay, &[("api", &dsn)], json!({}));
        assert_contains(&error(get_schema(&mut relay, "api")), reason);
    }
    forbidden.assert_untouched();
}

fn sql_server_stays_on_allowed_hosts() {
    let forbidden = Forbidden::new();
    let port = forbidden.port().to_string();
    let router = Fixture::start(&["--redirect", &port, "--redirect-host", "127.0.0.2"]);
    // The Browser's port is fixed, so each run takes a loopback address of its own.
    let [_, high, middle, low] = process::id().max(3).to_be_bytes();
    let host = Ipv4Addr::new(127, high, middle, low).to_string();
    let named = Fixture::start(&["--host", &host, "--instance", "ERP"]);
    let allowed = Fixture::start(&[]);

    let (mut relay, _agent) = Relay::with_agent(ONLY_FIRST);
    sync(&mut relay, &[("erp", &allowed.dsn(""))], json!({}));
    assert_eq!(
        rows(run_sql(&mut relay, "erp", "SELECT * FROM machines"))
            .as_array()
            .unwrap()
            .len(),
        2
    );
    for dsn in [
        router.dsn(""),
        format!(
            "sqlserver://u:p@127.0.0.1:{}?failoverpartner=127.0.0.2&failoverport={port}",
            free_port()
        ),
        format!("sqlserver://u:p@{host}/ERP"),
    ] {
        sync(&mut relay, &[("erp", &dsn)], json!({}));
        assert_contains(
            &error(run_sql(&mut relay, "erp", "SELECT 1")),
            "allow_hosts",
        );
    }
    assert_eq!(
        (router.events("login").len(), named.events("browser").len()),
        (1, 0)
    );
    forbidden.assert_untouched();
}
