//! The files by which MCP clients find and start rowgate. Each is used as its client would use it.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{RELEASE_NEEDS, REPOSITORY, ROOT, VERSION, output_of, release, tool};
use crate::support::{
    LEGACY, Mcp, Need, Scratch, Suite, assert_contains, rowgate, rowgate_from, tests,
};

pub fn register(suite: &mut Suite) {
    let mcpb = Need::Program("mcpb", "npm install -g @anthropic-ai/mcpb");
    suite.add(
        &[RELEASE_NEEDS, &[mcpb]].concat(),
        tests![the_bundle_is_valid_and_serves_its_dsn],
    );
    suite.add(RELEASE_NEEDS, tests![the_registry_entry_names_the_bundle]);
    suite.add(
        &[Need::Feature("sqlite")],
        tests![the_marketplace_leads_to_a_server],
    );
}

fn read_json(path: &str) -> Value {
    fs::read_to_string(path).unwrap().parse().unwrap()
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item.as_str().unwrap())
        .collect()
}

fn the_bundle_is_valid_and_serves_its_dsn() {
    let files = Scratch::new();
    let folder = files.file("Claude Extensions");
    tool(
        "mcpb",
        &[
            "unpack",
            &format!("{}/rowgate-{VERSION}.mcpb", release()),
            &folder,
        ],
    )
    .run()
    .success();
    let manifest = format!("{folder}/manifest.json");
    assert_contains(
        &tool("mcpb", &["validate", &manifest]).run().success(),
        "passes",
    );

    let manifest = read_json(&manifest);
    assert_eq!(manifest["version"], VERSION);
    assert_eq!(manifest["user_config"]["dsn"]["sensitive"], true);
    assert_eq!(
        manifest["compatibility"]["platforms"],
        json!(["darwin", "linux", "win32"])
    );
    assert!(Path::new(&folder).join("Darwin-arm64/rowgate").exists());

    let database = files.sqlite("plant.db", "CREATE TABLE t (n); INSERT INTO t VALUES (7)");
    let unix = &manifest["server"]["mcp_config"];
    for start in [unix, &unix["platform_overrides"]["win32"]] {
        let words = [
            vec![start["command"].as_str().unwrap()],
            strings(&start["args"]),
        ]
        .concat();
        let words: Vec<_> = words
            .iter()
            .map(|word| word.replace("${__dirname}", &folder))
            .collect();
        let mut command = rowgate_from(&words, &[]);
        for (name, value) in unix["env"].as_object().unwrap() {
            command = command.env(
                name,
                value
                    .as_str()
                    .unwrap()
                    .replace("${user_config.dsn}", &database),
            );
        }
        assert_eq!(Mcp::start(command, LEGACY).rows("SELECT n FROM t"), "[[7]]");
    }
}

fn the_registry_entry_names_the_bundle() {
    let entry = read_json(&format!("{}/server.json", release()));
    assert_eq!(entry["name"], "io.github.-owner-/rowgate");
    assert_eq!(entry["version"], VERSION);
    assert_eq!(entry["repository"]["url"], REPOSITORY);
    assert_eq!(entry["description"], env!("CARGO_PKG_DESCRIPTION"));
    assert!(
        env!("CARGO_PKG_DESCRIPTION").chars().count() <= 100,
        "the registry takes no longer description"
    );

    let package = &entry["packages"][0];
    let download = format!("{REPOSITORY}/releases/download/v{VERSION}/");
    let file = package["identifier"]
        .as_str()
        .unwrap()
        .strip_prefix(&download)
        .unwrap();
    let sum = output_of(Command::new("sha256sum").arg(file).current_dir(release()));
    assert_eq!(package["fileSha256"], sum[..64]);
}

fn the_marketplace_leads_to_a_server() {
    let listed = &read_json(&format!("{ROOT}/.claude-plugin/marketplace.json"))["plugins"][0];
    let plugin = read_json(&format!(
        "{ROOT}/{}/.claude-plugin/plugin.json",
        listed["source"].as_str().unwrap()
    ));
    assert_eq!(plugin["name"], listed["name"]);
    let server = &plugin["mcpServers"]["rowgate"];
    assert_eq!(server["command"], env!("CARGO_PKG_NAME"));
    let config = "[[sources]]\nname = 'db'\ndsn = 'demo:'";
    let command = rowgate(&strings(&server["args"])).file(".config/rowgate/rowgate.toml", config);
    assert_eq!(Mcp::start(command, LEGACY).rows("SELECT 7"), "[[7]]");
}
