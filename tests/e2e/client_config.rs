//! `rowgate client-config`: each snippet is used as its client would use it.

use serde_json::Value;

use crate::support::{
    LEGACY, Mcp, Need, Rowgate, Suite, assert_contains, assert_lacks, rowgate, rowgate_from, tests,
};

const CONFIG: &str = "[[sources]]\nname = 'db'\ndsn = 'demo:'\n\
                      [[sources]]\nname = 'erp'\ndsn = 'postgres://u:pw-90c1@127.0.0.1/erp'";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            each_snippet_starts_a_server,
            a_named_config_is_found_from_anywhere
        ],
    );
    suite.add(&[], tests![mistakes_are_named_and_keep_secrets]);
}

/// The snippet's command, behind the emulator if there is one, in another folder.
fn command_of(snippet: &str, list: &str) -> Rowgate {
    let server = &snippet.parse::<Value>().unwrap()[list]["rowgate"];
    let mut words = Rowgate::words();
    *words.last_mut().unwrap() = server["command"].as_str().unwrap().into();
    let arguments: Vec<_> = server["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap())
        .collect();
    rowgate_from(&words, &arguments)
}

fn assert_serves(command: Rowgate) {
    let arguments = serde_json::json!({"source_name": "db", "query": "SELECT 7"});
    assert_eq!(
        Mcp::start(command, LEGACY)
            .call("query_database", arguments)
            .rows(),
        "[[7]]"
    );
}

fn each_snippet_starts_a_server() {
    for (client, list, file) in [
        ("claude-desktop", "mcpServers", "claude_desktop_config.json"),
        ("claude-code", "mcpServers", ".mcp.json"),
        ("cursor", "mcpServers", ".cursor/mcp.json"),
        ("VSCode", "servers", ".vscode/mcp.json"),
        ("windsurf", "mcpServers", "mcp_config.json"),
        ("gemini-cli", "mcpServers", ".gemini/settings.json"),
    ] {
        let outcome = rowgate(&["client-config", client]).run();
        assert_contains(&outcome.stderr, file);
        assert_serves(
            command_of(&outcome.success(), list).file(".config/rowgate/rowgate.toml", CONFIG),
        );
    }
    assert_contains(
        &rowgate(&["client-config", "cursor", "--aliases"])
            .run()
            .success(),
        r#""run""#,
    );
}

fn a_named_config_is_found_from_anywhere() {
    let files = crate::support::Scratch::new();
    files.write("my \"plant\".toml", CONFIG);
    let snippet = rowgate(&["client-config", "cursor", "-c", "my \"plant\".toml"])
        .dir(files.path())
        .run()
        .success();
    assert_lacks(&snippet, "pw-90c1");
    assert_serves(command_of(&snippet, "mcpServers"));
}

fn mistakes_are_named_and_keep_secrets() {
    assert_contains(
        &rowgate(&["client-config", "emacs"]).run().failure(2),
        "claude-desktop, claude-code",
    );
    assert_contains(
        &rowgate(&["client-config", "cursor", "-c", "absent.toml"])
            .run()
            .failure(2),
        "absent.toml",
    );
    let outcome = rowgate(&[
        "client-config",
        "cursor",
        "-c",
        "postgres://u:pw-90c1@127.0.0.1/erp",
    ])
    .run();
    assert_lacks(&(outcome.stdout.clone() + &outcome.failure(2)), "pw-90c1");
}
