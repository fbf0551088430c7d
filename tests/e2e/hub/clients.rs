//! What `[[clients]]` lets each client reach and learn.

use serde_json::json;

use super::fake::Fake;
use super::{AUDITED, audited, prepare};
use crate::support::http::{ANONYMOUS, Client, Request, Server, Token};
use crate::support::hub::{DEMO, Hub, NEEDS};
use crate::support::{LEGACY, MODERN, Mcp, Suite, assert_contains, assert_lacks, rowgate, tests};

const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            every_route_needs_a_token,
            nothing_names_what_a_client_may_not_use,
            the_agent_enforces_and_audits_too,
            equal_request_ids_get_their_own_answers,
            a_proxy_does_not_make_remote_clients_local,
        ],
    );
}

fn every_route_needs_a_token() {
    let hub = Hub::start(&["north"], "");
    for token in [None, Some(&Token::new())] {
        for path in ["/mcp", "/agents/north/mcp", "/agents/absent/mcp"] {
            Request::post(path, PING)
                .token(token)
                .send(hub.port)
                .expect(401);
        }
        for path in ["/metrics", "/status.json", "/agents/north/metrics"] {
            Request::get(path).token(token).send(hub.port).expect(401);
        }
    }
}

fn nothing_names_what_a_client_may_not_use() {
    let ada = Token::new();
    let hub = Hub::start(
        &["north-eu", "hidden", "hidden-unseen"],
        &ada.client("ada", &["*-eu/d*"]),
    );
    let tool = "[[custom_tools]]\nname = 'hidden_tool'\nsource = 'hidden_db'\nquery = 'SELECT 1'";
    let second = DEMO.replace("'db'", "'hidden_db'");
    let _north = hub.agent(
        "north-eu",
        &format!("{DEMO}{second}readonly = false\nallow_writes = true\n{tool}"),
    );
    let _hidden = hub.agent("hidden", DEMO);
    let mut seen = String::new();
    for (path, source) in [("/mcp", "north-eu/db"), ("/agents/north-eu/mcp", "db")] {
        let mut client = Client::start(hub.port, path, Some(&ada), MODERN);
        assert_eq!(
            prepare(&mut client, source, "SELECT 1")
                .send(hub.port)
                .answer()
                .rows(),
            "[[1]]"
        );
        for method in ["server/discover", "tools/list", "resources/list"] {
            seen += &client.result(method, json!({})).to_string();
        }
        seen += &client
            .result("prompts/get", json!({"name": "database_schema"}))
            .to_string();
        seen += &client.call("list_sources", json!({})).ok();
        for near in [
            "hiden/db",
            "north-eu/hiden_db",
            "hiden_db",
            "north-eu/dhiden_db",
        ] {
            seen += &prepare(&mut client, near, "SELECT 1")
                .send(hub.port)
                .answer()
                .error();
        }
        for name in [
            "hidden/db",
            "hidden-unseen/db",
            "north-eu/hidden_db",
            "hidden_db",
        ] {
            let error = prepare(&mut client, name, "SELECT 1")
                .send(hub.port)
                .answer()
                .error();
            assert_contains(&error, "Source not found");
            let uri = format!("rowgate://schema/{}", name.replace('/', "%2F"));
            assert_eq!(
                client.request("resources/read", json!({"uri": uri}))["error"]["message"],
                "no such resource"
            );
        }
        assert!(client.request("tools/call", json!({"name": "hidden_tool"}))["error"].is_object());
    }
    let mut client = Client::start(hub.port, "/mcp", Some(&ada), MODERN);
    let mut fleet = |source: &str, agents: &str| {
        client.call(
            "query_fleet",
            json!({"source_name": source, "query": "SELECT 1", "agents": agents}),
        )
    };
    seen += &fleet("db", "*").ok();
    assert_contains(&fleet("db", "hidden").error(), "no agent matches");
    assert_contains(&fleet("hidden_db", "*").error(), "Source not found");
    let get = |path: &str| Request::get(path).token(Some(&ada)).send(hub.port);
    super::query(&hub, "north-eu/hidden_db", "SELECT 1").ok();
    for path in ["/status.json", "/metrics", "/agents/north-eu/metrics"] {
        seen += &get(path).expect(200).body;
    }
    for id in ["hidden", "hidden-unseen", "absent"] {
        seen += &get(&format!("/agents/{id}/metrics")).expect(404).body;
        seen += &Request::post(&format!("/agents/{id}/mcp"), PING)
            .token(Some(&ada))
            .send(hub.port)
            .expect(404)
            .body;
    }
    for part in ["hidden", "execute_write", "not_yet_seen"] {
        assert!(
            !seen.contains(part),
            "{:?}",
            seen.split(part)
                .next()
                .unwrap()
                .rsplit(',')
                .take(4)
                .collect::<Vec<_>>()
        );
    }
}

fn the_agent_enforces_and_audits_too() {
    let ada = Token::new();
    let mut hub = Hub::start(&["north"], &ada.client("ada", &["north/db"]));
    let north = hub.agent(
        "north",
        &format!("{AUDITED}{DEMO}{}", DEMO.replace("'db'", "'pay'")),
    );
    let [mut fleet, mut own] =
        ["/mcp", "/agents/north/mcp"].map(|path| Client::start(hub.port, path, Some(&ada), LEGACY));
    prepare(&mut fleet, "north/db", "SELECT 1")
        .send(hub.port)
        .answer()
        .ok();
    prepare(&mut own, "pay", "SELECT 1")
        .send(hub.port)
        .answer()
        .error();
    assert!(hub.reload(&ada.client("ada", &["north/pay"])));
    prepare(&mut own, "pay", "SELECT 1")
        .send(hub.port)
        .answer()
        .ok();
    prepare(&mut fleet, "north/db", "SELECT 1")
        .send(hub.port)
        .answer()
        .error();
    assert_eq!(
        audited(&north.home, 3, &["client", "source", "outcome"]),
        json!([
            ["ada", "db", "ok"],
            ["ada", "pay", "invalid"],
            ["ada", "pay", "ok"]
        ])
    );
}

fn equal_request_ids_get_their_own_answers() {
    let ada = Token::new();
    let hub = Hub::start(&["north"], &ada.client("ada", &["north/d*", "south/*"]));
    let mut north = Fake::online(&hub, "north");
    let calls = [&ada, &hub.roster.admin, &hub.roster.admin].map(|token| {
        let mut client = Client::start(hub.port, "/agents/north/mcp", Some(token), MODERN);
        (
            prepare(&mut client, "db", "SELECT 1").begin(hub.port),
            north.call(),
        )
    });
    assert_eq!(
        calls[0].1["client"],
        json!({"name": "ada", "sources": ["d*"]})
    );
    assert_eq!(calls[0].1["payload"]["params"]["_meta"], Mcp::modern_meta());
    assert_lacks(&calls[0].1.to_string(), &ada.text);
    for (number, (mut waiting, call)) in calls.into_iter().enumerate().rev() {
        north.answer(&call, &number.to_string());
        let reply = waiting.response().json();
        assert_eq!(
            [&reply["id"], &reply["result"]["content"][0]["text"]],
            [&json!(1), &json!(number.to_string())]
        );
    }
}

fn a_proxy_does_not_make_remote_clients_local() {
    let ada = Token::new();
    for (command, config) in [(&["hub"][..], ""), (&["serve", "-t", "http"], DEMO)] {
        let mut server = Server::start(rowgate(command).config(&format!("{ANONYMOUS}{config}")));
        let ping = Request::post("/mcp", PING);
        ping.send(server.port).expect(200);
        for name in [
            "Forwarded",
            "X-Forwarded-For",
            "X-Forwarded-Proto",
            "X-Real-IP",
        ] {
            assert_contains(
                &ping
                    .clone()
                    .header(name, "x")
                    .send(server.port)
                    .expect(403)
                    .body,
                "[[clients]]",
            );
        }
        assert!(server.reload(&format!("{config}{}", ada.client("ada", &["*"]))));
        ping.header("X-Forwarded-For", "192.0.2.1")
            .token(Some(&ada))
            .send(server.port)
            .expect(200);
    }
}
