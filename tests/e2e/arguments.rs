//! A tool's arguments: those that page, those that are ignored, and the forms that clients send.

use serde_json::{Value, json};

use crate::support::{
    LEGACY, Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, rowgate, serve, tests,
};

const COUNTING: &str =
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 2500) SELECT i FROM n";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            offset_pages_through_a_result,
            every_tool_warns_of_an_ignored_argument,
            a_placeholder_inside_quotes_draws_a_warning,
            a_warning_stays_with_its_own_call,
            params_are_declared_so_that_any_model_can_fill_them,
        ],
    );
}

fn offset_pages_through_a_result() {
    for keys in ["", "cache_ttl = '1m'"] {
        let mut mcp = serve("demo:", keys);
        let mut page = |offset: usize| {
            mcp.call(
                "query_database",
                json!({"query": COUNTING, "offset": offset}),
            )
            .json()
        };
        for (offset, first, count, is_truncated) in [
            (0, json!(1), 1000, true),
            (1000, json!(1001), 1000, true),
            (2000, json!(2001), 500, false),
        ] {
            let page = page(offset);
            assert_eq!(page["rows"][0][0], first);
            assert_eq!(
                (&page["row_count"], &page["truncated"]),
                (&json!(count), &json!(is_truncated))
            );
        }
        assert_eq!(page(9000)["rows"], json!([]));
    }
}

fn every_tool_warns_of_an_ignored_argument() {
    let folder = Scratch::new();
    let tables: String = (0..60)
        .map(|number| format!("CREATE TABLE t{number} (n);"))
        .collect();
    let keys = "max_result_bytes = 1024\nreadonly = false\nallow_writes = true\n\
        [[custom_tools]]\nname = 'one'\nquery = 'SELECT 1'";
    let mut mcp = serve(&folder.sqlite("plant.db", &tables), keys);
    for (tool, mut arguments) in [
        ("list_sources", json!({})),
        ("list_tables", json!({})),
        ("describe_table", json!({"table_name": "t1"})),
        ("query_database", json!({"query": COUNTING})),
        (
            "execute_write",
            json!({"query": "INSERT INTO t1 VALUES (1)"}),
        ),
        ("one", json!({})),
        ("db_list_aliases", json!({})),
        ("db_security_status", json!({})),
        (
            "db_execute_query",
            json!({"database_alias": "db", "query": "SELECT 1"}),
        ),
    ] {
        arguments["absent"] = Value::Null;
        assert_lacks(&mcp.call(tool, arguments.clone()).ok(), "warnings");
        arguments["pattern"] = "t1%".into();
        arguments["toolCallId"] = "call-7".into();
        let answer = mcp.call(tool, arguments);
        assert!(answer.text.len() <= 1024, "{tool}: {}", answer.text);
        assert_contains(
            &answer.json()["warnings"][0].to_string(),
            "Ignored arguments: pattern, toolCallId.",
        );
    }
}

fn a_placeholder_inside_quotes_draws_a_warning() {
    let mut mcp = serve("demo:", "");
    let mut warnings = |query: &str, params: Value| {
        mcp.call("query_database", json!({"query": query, "params": params}))
            .json()["warnings"]
            .to_string()
    };
    assert_contains(
        &warnings("SELECT 'a' LIKE '%:Name%'", json!({"name": "a"})),
        "Name was not used",
    );
    assert_eq!(
        warnings("SELECT :a, ':a', '12:30'", json!({"a": 1, "spare": 2})),
        "null"
    );
    assert_eq!(
        warnings("SELECT :A, 1 IN (:none)", json!({"a": 1, "none": []})),
        "null"
    );
}

fn a_warning_stays_with_its_own_call() {
    let config = "[server]\nresult_format = 'objects'\n[[sources]]\nname = 'db'\ndsn = 'demo:'\ncache_ttl = '1m'";
    let mut mcp = Mcp::with_config(config);
    let warned = mcp.call(
        "query_database",
        json!({"query": "SELECT 1 AS n", "page": 2}),
    );
    assert_eq!(warned.text, r#"[{"n":1}]"#);
    let second: Value =
        serde_json::from_str(warned.result["content"][1]["text"].as_str().unwrap()).unwrap();
    assert_contains(
        &second["warnings"][0].to_string(),
        "This tool takes source_name, query, params, limit, offset.",
    );
    let cached = mcp.query("SELECT 1 AS n").result.to_string();
    assert_contains(&cached, "From the cache");
    assert_lacks(&cached, "warnings");
}

/// Some clients drop an argument whose only type is an object without properties.
fn params_are_declared_so_that_any_model_can_fill_them() {
    let open = serve(
        "demo:",
        "readonly = false\nallow_writes = true\nprocedures = ['*']",
    );
    let mut declared = 0;
    for mut mcp in [open, Mcp::start(rowgate(&["run"]), LEGACY)] {
        for tool in mcp.result("tools/list", json!({}))["tools"]
            .as_array()
            .unwrap()
        {
            let Some(params) = tool["inputSchema"]["properties"].get("params") else {
                continue;
            };
            assert_eq!(params["type"], "string", "{tool}");
            assert_contains(params["description"].as_str().unwrap(), "JSON");
            declared += 1;
        }
    }
    assert_eq!(declared, 4);
}
