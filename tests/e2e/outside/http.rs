//! The official conformance scenarios and clients, over HTTP.

use std::process::Command;

use serde_json::json;

use super::{NODE, node, output, script, sdk_needs};
use crate::support::device::host;
use crate::support::http::{NEEDS, Server, Token};
use crate::support::{LEGACY, MODERN, Need, Suite, assert_contains, assert_lacks, python, tool};

const CONFORMANCE: &str = "node_modules/.bin/conformance";
/// The other scenarios expect the suite's own test tools, or capabilities that rowgate does not declare.
const IN_BOTH_ERAS: &str =
    "tools-list prompts-list resources-list dns-rebinding-protection server-sse-multiple-streams";
const LEGACY_ONLY: &str = "server-initialize server-session-lifecycle ping";
const MODERN_ONLY: &str =
    "caching http-header-validation sep-2164-resource-not-found server-stateless";
/// Checks of `server-stateless` that call those test tools.
const EXCUSED: &str = "server:
  - server-stateless:sep-2575-server-rejects-undeclared-capability
  - server-stateless:sep-2575-missing-capability-http-400
  - server-stateless:sep-2575-http-server-no-independent-requests-on-stream
  - server-stateless:sep-2575-server-no-log-without-loglevel
";

pub fn register(suite: &mut Suite) {
    let needs = [
        NEEDS,
        &[NODE, Need::Tool(CONFORMANCE, "MCP's conformance suite")],
    ]
    .concat();
    for (revision, own) in [(LEGACY, LEGACY_ONLY), (MODERN, MODERN_ONLY)] {
        for scenario in IN_BOTH_ERAS.split(' ').chain(own.split(' ')) {
            let name = format!("outside::http::conformance::{revision}::{scenario}");
            suite.case(&needs, &name, move || conforms(revision, scenario));
        }
        for client in ["python", "typescript", "typescript1"] {
            if (client, revision) != ("typescript1", MODERN) {
                let name = format!("outside::http::{client}::{revision}");
                let needs = [NEEDS, sdk_needs(client)].concat();
                suite.case(&needs, &name, move || {
                    an_sdk_queries_with_a_token(client, revision)
                });
            }
        }
    }
}

fn conforms(revision: &str, scenario: &str) {
    let server = Server::anonymous("[[sources]]\nname = 'demo'\ndsn = 'demo:'");
    let mut suite = node();
    suite.arg(tool(CONFORMANCE)).arg("server");
    suite.args([
        "--url",
        &server.url("/mcp"),
        "--spec-version",
        revision,
        "--scenario",
        scenario,
    ]);
    if scenario == "server-stateless" {
        suite.args([
            "--expected-failures",
            &server.daemon.home.write("excused.yml", EXCUSED),
        ]);
    }
    let report = host(suite.current_dir(server.daemon.home.path())).success();
    assert_contains(&report, "Passed: ");
    assert_lacks(&report, "Passed: 0/");
}

fn an_sdk_queries_with_a_token(client: &str, revision: &str) {
    let token = Token::new();
    let config = format!(
        "[[sources]]\nname = 'demo'\ndsn = 'demo:'{}",
        token.client("sdk", &["demo"])
    );
    let server = Server::with_config(&config);
    let (mut command, driver): (Command, _) = if client == "python" {
        (python(), "sdk_http.py")
    } else {
        (node(), "sdk_http.cjs")
    };
    command.arg(script(driver)).env("SDK", client).args([
        revision,
        &server.url("/mcp"),
        &token.text,
    ]);
    let report = output(command.arg("SELECT 6 * 7"));
    assert_eq!(report["protocol"], revision);
    assert!(
        report["tools"]
            .as_array()
            .unwrap()
            .contains(&json!("query_database")),
        "{report}"
    );
    assert_contains(report["text"].as_str().unwrap(), "[[42]]");
}
