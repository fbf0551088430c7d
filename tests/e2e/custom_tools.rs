//! Custom tools, `allow_queries` and `blocked_keywords`.

use serde_json::{Value, json};

use crate::support::{Mcp, Need, Suite, assert_contains, assert_lacks, postgres, rowgate, tests};

pub fn register(suite: &mut Suite) {
    suite.add(&[], tests![mistakes_stop_the_start]);
    suite.add(&[Need::Feature("yaml")], tests![yaml_declares_the_same]);
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            a_tool_is_typed_and_takes_its_defaults,
            results_are_capped_and_masked,
            a_closed_source_offers_only_its_tools,
            a_closed_source_is_hidden_beside_an_open_one,
            blocked_keywords_refuse_queries_and_names,
        ],
    );
    suite.add(postgres::NEEDS, tests![postgres_reads_every_value_back]);
}

const MACHINES: &str = r#"
[[custom_tools]]
name = "machines"
description = "Machines by name"
source = "plant"
query = """SELECT id FROM machines WHERE name LIKE '%{{part}}%' AND installed_on >= {{since}} AND id > 0-{{slack}}
           ORDER BY {{sort}} {{way}} LIMIT {{rows}}"""
parameters = [
  { name = "part", description = "Part of the name", required = true },
  { name = "since", type = "date", default = 2000-01-01 },
  { name = "slack", type = "number", default = 0.5 },
  { name = "sort", type = "identifier", default = "id" },
  { name = "way", default = "asc" },
  { name = "rows", default = 20, required = true },
]
"#;

fn plant(keys: &str, rest: &str) -> String {
    format!("[[sources]]\nname = 'plant'\ndsn = 'demo:'\n{keys}\n{rest}")
}

fn tool(name: &str, query: &str, parameters: &str) -> String {
    format!(
        "[[custom_tools]]\nname = '{name}'\nquery = '''{query} '''\nparameters = [{parameters}]\n"
    )
}

fn listed(mcp: &mut Mcp) -> Vec<Value> {
    mcp.result("tools/list", json!({}))["tools"]
        .as_array()
        .unwrap()
        .clone()
}

fn a_tool_is_typed_and_takes_its_defaults() {
    let mut mcp = Mcp::with_config(&plant("", MACHINES));
    let schema = listed(&mut mcp).pop().unwrap()["inputSchema"].take();
    assert_eq!(schema["required"], json!(["part"]));
    assert_eq!(
        schema["properties"]["part"],
        json!({"type": "string", "description": "Part of the name"})
    );
    assert_eq!(
        schema["properties"]["rows"],
        json!({"type": "integer", "default": 20})
    );
    assert_eq!(schema["properties"]["since"]["default"], "2000-01-01");

    for (arguments, rows) in [
        (json!({"part": "Filler", "since": null}), "[[2],[6],[10]]"),
        (
            json!({"part": "Filler", "way": "desc", "rows": 2}),
            "[[10],[6]]",
        ),
        (json!({"part": 2, "slack": -6, "rows": "1"}), "[[7]]"),
        (json!({"part": "' OR 1=1 --"}), "[]"),
        (json!({"part": "{{rows}}"}), "[]"),
    ] {
        assert_eq!(mcp.call("machines", arguments).rows(), rows);
    }
    for (arguments, part) in [
        (json!({}), "Missing required parameter: part"),
        (json!({"part": ["a"]}), r#"Invalid parameter "part""#),
        (json!({"part": "a", "since": "2026-02-30"}), "real date"),
        (json!({"part": "a", "slack": "NaN"}), "finite"),
        (
            json!({"part": "a", "rows": "1 UNION SELECT 1"}),
            "whole number",
        ),
        (json!({"part": "a", "way": "union"}), "ASC or DESC"),
    ] {
        assert_contains(&mcp.call("machines", arguments).error(), part);
    }
}

fn results_are_capped_and_masked() {
    let emails = tool("emails", "SELECT email FROM operators", "");
    let mut mcp = Mcp::with_config(&plant(
        "max_row_limit = 1\nenable_pii_masking = true",
        &emails,
    ));
    let table = mcp.call("emails", json!({})).table();
    assert_eq!(
        (table.rows.get(), table.truncated),
        (r#"[["***@***.***"]]"#, true)
    );
}

fn a_closed_source_offers_only_its_tools() {
    let count = tool(
        "count",
        "SELECT count(*) FROM {{table}}",
        "{ name = 'table' }",
    );
    let config = plant("allow_queries = false\nreadonly = false", &count);
    let mut mcp = Mcp::with_config(&config);
    assert_eq!(
        listed(&mut mcp)
            .iter()
            .map(|tool| &tool["name"])
            .collect::<Vec<_>>(),
        ["count"]
    );
    assert_eq!(mcp.call("count", json!({"table": "lines"})).rows(), "[[3]]");
    assert_lacks(
        &mcp.call("count", json!({"table": "machine"})).error(),
        "machines",
    );

    let arguments = json!({"source_name": "plant", "query": "SELECT 1", "table_name": "lines", "procedure_name": "p"});
    for name in [
        "query_database",
        "list_tables",
        "describe_table",
        "list_views",
        "execute_procedure",
    ] {
        assert_contains(
            &mcp.call(name, arguments.clone()).error(),
            "allow_queries = false",
        );
    }
    assert_eq!(mcp.result("prompts/list", json!({}))["prompts"], json!([]));
    assert_eq!(
        mcp.result("resources/list", json!({}))["resources"],
        json!([])
    );
    assert!(
        mcp.request("resources/read", json!({"uri": "rowgate://schema/plant"}))["error"]
            .is_object()
    );
    let refusal = rowgate(&["query", "plant", "SELECT 1"])
        .config(&config)
        .run()
        .failure(1);
    assert_contains(&refusal, "allow_queries = false");
}

fn a_closed_source_is_hidden_beside_an_open_one() {
    let rest = format!("[[sources]]\nname = 'open'\ndsn = 'dummy://x'\n{MACHINES}");
    let mut mcp = Mcp::with_config(&plant("allow_queries = false", &rest));
    assert_contains(&mcp.query("SELECT 1").ok(), "dummy");
    assert_lacks(&mcp.call("list_sources", json!({})).ok(), "plant");
    let prompt = mcp
        .result("prompts/get", json!({"name": "database_schema"}))
        .to_string();
    assert_contains(&prompt, "Source: open");
    assert_lacks(&prompt, "machines");
}

fn blocked_keywords_refuse_queries_and_names() {
    let pick = tool(
        "pick",
        "SELECT {{column}} FROM operators",
        "{ name = 'column', type = 'identifier' }",
    );
    let mut mcp = Mcp::with_config(&plant("blocked_keywords = ['email']", &pick));
    assert_contains(
        &mcp.query("SELECT [EMAIL] FROM operators").error(),
        "refused: `email`",
    );
    assert_contains(
        &mcp.call("pick", json!({"column": "Email"})).error(),
        "blocked_keywords",
    );
    assert_eq!(mcp.rows("SELECT 'email' AS emails"), r#"[["email"]]"#);
}

/// The source is never connected to, and its driver need not be in the build.
fn mistakes_stop_the_start() {
    let source = "[[sources]]\nname = 'erp'\ndsn = 'oracle://reader@127.0.0.1/erp'\n";
    let fails = |tools: String, place: &str, part: &str| {
        let error = rowgate(&["serve"])
            .config(&format!("{source}{tools}"))
            .run()
            .failure(2);
        assert_contains(&error, place);
        assert_contains(&error, part);
    };
    let built_in = listed(&mut Mcp::with_config(
        "[[sources]]\nname = 'a'\ndsn = 'dummy://a'\nreadonly = false",
    ));
    for name in built_in
        .iter()
        .map(|tool| tool["name"].as_str().unwrap())
        .chain(["db_x", "query_fleet"])
    {
        fails(
            tool(name, "SELECT 1", ""),
            ":5: custom_tools.name",
            "built-in",
        );
    }
    fails(
        tool("t", "SELECT 1", "").repeat(2),
        ":9: custom_tools.name",
        "already",
    );
    fails(
        tool("t", "SELECT 1", "") + "source = 'epr'",
        ":8: custom_tools.source",
        "erp",
    );
    fails(
        tool("t", "DELETE FROM t", ""),
        ":6: custom_tools.query",
        "refused:",
    );
    fails(
        tool("t", "SELECT {{a}}", ""),
        ":6: custom_tools.query",
        "{{a}} is not declared",
    );
    fails(
        tool("t", "SELECT '{{a}}", "{ name = 'a' }"),
        ":6: custom_tools.query",
        "never ends",
    );
    fails(
        tool("t", "SELECT {{a}}", "{ name = 'a', type = 'int' }"),
        ":7: custom_tools.parameters.type",
        "integer",
    );
    let rows = tool(
        "t",
        "SELECT 1 FROM t OFFSET {{a}} ROWS",
        "{ name = 'a', default = 'few' }",
    );
    fails(rows, ":7: custom_tools.parameters.default", "whole number");
}

fn yaml_declares_the_same() {
    let yaml = "sources:\n  - {name: demo, type: dummy}\ncustom_tools:\n  - name: latest\n    source: demo\n    \
        query: SELECT id FROM orders LIMIT {{rows}}\n    parameters:\n      - {name: rows, type: integer, default: 20}\n";
    let command = rowgate(&["serve", "-c", "coremcp.yaml"]).file("coremcp.yaml", yaml);
    let mut mcp = Mcp::start(command, crate::support::LEGACY);
    assert_eq!(
        listed(&mut mcp).pop().unwrap()["inputSchema"]["properties"]["rows"]["default"],
        20
    );
    assert!(mcp.call("latest", json!({})).json()[0]["result"].is_string());
}

fn postgres_reads_every_value_back() {
    let db = postgres::database(r#"CREATE TABLE t ("user" text); INSERT INTO t VALUES ('ann')"#);
    let config = [
        format!("[[sources]]\nname = 'db'\ndsn = '{}'\n", db.dsn()),
        tool(
            "echo",
            "SELECT {{v}}, '<{{v}}>', E'{{v}}', $q${{v}}$q$",
            "{ name = 'v' }",
        ),
        tool(
            "mixed",
            "SELECT {{c}}, 1-{{n}}, (DATE {{d}} + INTERVAL '{{n}} days')::date FROM t",
            "{ name = 'c', type = 'identifier' }, { name = 'n', type = 'integer' }, { name = 'd', type = 'date' }",
        ),
    ];
    let mut mcp = Mcp::with_config(&config.concat());
    for value in [
        "",
        "'",
        "\\",
        "\\'; SELECT 1 --",
        "$q$ || 1",
        "a'\n'b",
        ":v $1 {{v}} ş",
    ] {
        let wanted = json!([[value, format!("<{value}>"), value, value]]);
        assert_eq!(mcp.call("echo", json!({"v": value})).json()["rows"], wanted);
    }
    let answer = mcp.call("mixed", json!({"c": "USER", "n": -2, "d": "2026-03-01"}));
    assert_eq!(answer.rows(), r#"[["ann",3,"2026-02-27"]]"#);
}
