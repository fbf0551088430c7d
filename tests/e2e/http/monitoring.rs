//! `/healthz` and `/metrics`.

use std::fs::File;
use std::process::Command;

use serde_json::json;

use super::{DEMO, PING};
use crate::support::device::host;
use crate::support::http::{NEEDS, Request, Server, Token};
use crate::support::{MODERN, Need, Suite, assert_contains, free_port, rowgate, tests};

const PROMTOOL: Need = Need::Program("promtool", "apt install prometheus");

pub fn register(suite: &mut Suite) {
    suite.add(NEEDS, tests![healthz_needs_no_token_or_name]);
    suite.add(
        &[NEEDS, &[PROMTOOL]].concat(),
        tests![metrics_count_calls_and_pass_promtool],
    );
    suite.add(
        &[NEEDS, &[PROMTOOL, Need::Feature("relay")]].concat(),
        tests![an_agent_offers_monitoring_alone],
    );
}

#[track_caller]
fn promtool_accepts(server: &Server, metrics: &str) {
    let input = File::open(server.daemon.home.write("metrics", metrics)).unwrap();
    host(
        Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(input),
    )
    .success();
}

fn healthz_needs_no_token_or_name() {
    let server = Server::with_config(&format!("{DEMO}{}", Token::new().client("ada", &["*"])));
    let probe = Request::get("/healthz").header("Host", "pod.example.test");
    assert_eq!(probe.send(server.port).expect(200).body, "ok\n");
    let head = probe.clone().method("HEAD").begin(server.port).rest();
    assert!(
        head.starts_with("HTTP/1.1 200") && head.ends_with("\r\n\r\n"),
        "{head}"
    );
    assert_eq!(
        probe
            .method("POST")
            .send(server.port)
            .expect(405)
            .header("Allow"),
        Some("GET, HEAD")
    );
}

fn metrics_count_calls_and_pass_promtool() {
    let server = Server::anonymous(&format!(
        "{DEMO}[[sources]]\nname = 'gone'\ndsn = 'sqlite:absent.db'"
    ));
    promtool_accepts(&server, &server.metrics(None));
    let mut client = server.mcp(None, MODERN);
    for (source, sql) in [
        ("demo", "SELECT 1"),
        ("demo", "DROP TABLE machines"),
        ("gone", "SELECT 1"),
    ] {
        client.call(
            "query_database",
            json!({"source_name": source, "query": sql}),
        );
    }
    let metrics = server.metrics(None);
    promtool_accepts(&server, &metrics);
    for sample in [
        "calls_total 3",
        "refusals_total 1",
        "errors_total 1",
        "call_duration_seconds_count 3",
        r#"source_up{source="demo"} 1"#,
        r#"source_up{source="gone"} 0"#,
    ] {
        assert_contains(&metrics, &format!("\nrowgate_{sample}\n"));
    }
    Request::post("/metrics", "").send(server.port).expect(405);
}

fn an_agent_offers_monitoring_alone() {
    let token = Token::new();
    let relay = format!("ws://127.0.0.1:{}/ws/agent", free_port());
    let command = rowgate(&["connect", "-s", &relay, "-t", "token", "-r", "0"]);
    let server =
        Server::start(command.config(&format!("{DEMO}{}", token.client("monitor", &["*"]))));
    Request::get("/healthz").send(server.port).expect(200);
    Request::get("/metrics").send(server.port).expect(401);
    Request::post("/mcp", PING)
        .token(Some(&token))
        .send(server.port)
        .expect(404);
    assert_eq!(server.metric(Some(&token), "rowgate_link_up"), 0.0);
    promtool_accepts(&server, &server.metrics(Some(&token)));
}
