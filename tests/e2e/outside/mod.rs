//! Checks against other people's work: the official MCP schemas and clients, and a real database.
//!
//! That material is not in the repository. `.ci/run install` installs the programs. Variables name the
//! schemas, the database and two client scripts; without them those tests are ignored, even in CI.

mod http;

use std::process::Command;
use std::{env, fs};

use serde_json::{Value, json};

use crate::support::{
    Answer, LEGACY, MODERN, Mcp, Need, REVISIONS, Rowgate, Suite, assert_contains, postgres,
    python, rowgate, tool,
};

const SQLITE: &[Need] = &[Need::Feature("sqlite")];
const NODE: Need = Need::Tool("node/bin/node", "Node.js 22");
const INSPECTOR: &str = "node_modules/.bin/mcp-inspector";
const SCHEMAS: Need = Need::Reference(
    "ROWGATE_MCP_SCHEMAS",
    "a folder with each revision's official REVISION.json",
);
const CLIENTS: Need = Need::Reference(
    "ROWGATE_MCP_CLIENTS",
    "a folder with sdk_python.py and sdk_node.mjs",
);
const CHINOOK: Need = Need::Reference(
    "ROWGATE_CHINOOK",
    "a folder with chinook.sqlite and postgres.sql",
);

pub fn register(suite: &mut Suite) {
    http::register(suite);
    for revision in REVISIONS {
        let name = format!("outside::results_fit_the_schema::{revision}");
        suite.case(
            &[SQLITE[0], SCHEMAS, Need::Python("jsonschema")],
            &name,
            move || results_fit_the_schema(revision),
        );
    }
    for (engine, needs) in [("sqlite", SQLITE), ("postgres", postgres::NEEDS)] {
        for (client, era) in [
            ("python", "legacy"),
            ("python", "modern"),
            ("typescript", "legacy"),
            ("typescript", "modern"),
            ("typescript1", "legacy"),
        ] {
            let name = format!("outside::chinook::{engine}::{client}::{era}");
            let needs = [needs, &[CHINOOK, CLIENTS], sdk_needs(client)].concat();
            suite.case(&needs, &name, move || explore_chinook(engine, client, era));
        }
    }
    for era in ["legacy", "modern"] {
        let name = format!("outside::the_inspector_finds_the_tools_portable::{era}");
        let needs = [SQLITE[0], NODE, Need::Tool(INSPECTOR, "the MCP Inspector")];
        suite.case(&needs, &name, move || {
            the_inspector_finds_the_tools_portable(era)
        });
    }
}

fn sdk_needs(client: &str) -> &'static [Need] {
    const VERSION_1: Need = Need::Tool(
        "node_modules/@modelcontextprotocol/sdk/package.json",
        "MCP's TypeScript SDK 1",
    );
    const VERSION_2: Need = Need::Tool(
        "node_modules/@modelcontextprotocol/client/package.json",
        "MCP's TypeScript SDK 2",
    );
    match client {
        "python" => &[Need::Python("mcp, httpx2")],
        "typescript1" => &[NODE, VERSION_1],
        _ => &[NODE, VERSION_2],
    }
}

fn results_fit_the_schema(revision: &str) {
    let command = rowgate(&["serve", "demo:"]);
    let (mut mcp, opening) = if revision == MODERN {
        let mut mcp = Mcp::start(command, MODERN);
        let result = mcp.result("server/discover", json!({}));
        (mcp, json!(["DiscoverResult", result]))
    } else {
        let mut mcp = Mcp::spawn(command);
        let result = mcp.initialize(revision);
        (mcp, json!(["InitializeResult", result]))
    };
    let uri = mcp.result("resources/list", json!({}))["resources"][0]["uri"].clone();
    let mut requests = vec![
        ("ListToolsResult", "tools/list", json!({})),
        ("ListPromptsResult", "prompts/list", json!({})),
        ("ListResourcesResult", "resources/list", json!({})),
        (
            "ListResourceTemplatesResult",
            "resources/templates/list",
            json!({}),
        ),
        ("ReadResourceResult", "resources/read", json!({"uri": uri})),
        (
            "GetPromptResult",
            "prompts/get",
            json!({"name": "database_schema"}),
        ),
        (
            "CallToolResult",
            "tools/call",
            json!({"name": "query_database", "arguments": {"query": "SELECT 1"}}),
        ),
    ];
    // With no arguments, some of these are tool errors.
    for tool in mcp.result("tools/list", json!({}))["tools"]
        .as_array()
        .unwrap()
    {
        requests.push((
            "CallToolResult",
            "tools/call",
            json!({"name": tool["name"]}),
        ));
    }
    let mut samples = vec![opening];
    for (kind, method, params) in requests {
        let reply = mcp.request(method, params);
        samples.extend([
            json!([kind, reply["result"]]),
            json!(["JSONRPCMessage", reply]),
        ]);
    }
    for (method, params) in [
        ("absent", json!({})),
        ("resources/read", json!({"uri": "rowgate://absent"})),
    ] {
        samples.push(json!(["JSONRPCMessage", mcp.request(method, params)]));
    }
    // The older schemas have no form for an error without an id.
    if revision >= LEGACY {
        mcp.send_line("not JSON");
        samples.push(json!(["JSONRPCMessage", mcp.receive()]));
    }
    let samples_file = mcp.home.write("samples.json", json!(samples).to_string());
    let schema = path("ROWGATE_MCP_SCHEMAS", &format!("{revision}.json"));
    let report = output(python().args([&script("validate.py"), &schema, &samples_file]));
    assert_eq!(report, json!({"valid": samples.len()}));
}

fn explore_chinook(engine: &str, client: &str, era: &str) {
    let (dsn, table, column) = match engine {
        "sqlite" => (
            path("ROWGATE_CHINOOK", "chinook.sqlite"),
            "InvoiceLine",
            "TrackId",
        ),
        _ => (postgres_chinook(), "invoice_line", "track_id"),
    };
    let call = |tool: &str, arguments: Value| {
        let (mut command, driver) = match client {
            "python" => (python(), path("ROWGATE_MCP_CLIENTS", "sdk_python.py")),
            "typescript" => (node(), path("ROWGATE_MCP_CLIENTS", "sdk_node.mjs")),
            _ => (node(), script("sdk_v1.cjs")),
        };
        command.args([&driver, era, tool, &arguments.to_string(), "--"]);
        let report = output(command.args(Rowgate::words()).args(["serve", &dsn]));
        assert_eq!(
            report["protocol"],
            if era == "modern" { MODERN } else { LEGACY }
        );
        assert!(
            report["tools"].as_array().unwrap().contains(&json!(tool)),
            "{report}"
        );
        Answer::from_result(
            json!({"content": [{"text": report["text"]}], "isError": report["is_error"]}),
        )
    };
    assert_contains(&call("list_tables", json!({})).ok(), table);
    assert_contains(
        &call("describe_table", json!({"table_name": table})).ok(),
        column,
    );
    let sql = format!(
        "SELECT count(*), max(t.name) FROM {table} l JOIN track t USING ({column}) WHERE l.{column} = :track"
    );
    let sold = call(
        "query_database",
        json!({"query": sql, "params": {"track": 2}}),
    );
    assert_eq!(sold.rows(), r#"[[2,"Balls to the Wall"]]"#);
    assert_contains(
        &call("query_database", json!({"query": "DELETE FROM track"})).error(),
        "refused:",
    );
}

fn the_inspector_finds_the_tools_portable(era: &str) {
    let mut inspector = node();
    inspector.arg(tool(INSPECTOR)).arg("--cli");
    inspector
        .args(Rowgate::words())
        .args(["serve", "demo:", "--", "--protocol-era", era]);
    let report = output(inspector.args(["--method", "tools/list", "--strict", "--format", "json"]));
    assert_contains(&report.to_string(), r#""name":"query_database""#);
}

fn postgres_chinook() -> String {
    let dump = fs::read_to_string(path("ROWGATE_CHINOOK", "postgres.sql")).unwrap();
    // The dump opens by making a database of its own.
    let (_, tables) = dump.split_once(r"\c chinook;").unwrap();
    postgres::database(tables).dsn()
}

fn path(variable: &str, file: &str) -> String {
    format!("{}/{file}", env::var(variable).unwrap())
}

fn script(name: &str) -> String {
    format!("{}/tests/e2e/outside/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn node() -> Command {
    let mut node = Command::new(tool("node/bin/node"));
    node.env("NODE_DEPS", tool(""))
        .env("NODE_PATH", tool("node_modules"));
    node
}

/// The JSON that a checker prints. The checkers have time limits of their own.
#[track_caller]
fn output(checker: &mut Command) -> Value {
    let output = checker.output().unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.success(),
        "{checker:?}: {}\n{stdout}\n{stderr}",
        output.status
    );
    serde_json::from_str(&stdout).unwrap()
}
