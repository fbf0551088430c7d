//! A `coremcp.yaml` that uses every key of the format.

use serde_json::json;

use crate::support::{LEGACY, Mcp, assert_contains, assert_lacks, rowgate};

/// Only the dummy source is called, since the others name hosts that do not exist.
pub fn the_sample_loads_and_its_tools_answer() {
    let file = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/cases/config/coremcp.yaml"
    );
    let mut mcp = Mcp::spawn(rowgate(&["serve", "--config", file]));
    let server = &mcp.initialize(LEGACY)["serverInfo"];
    assert_eq!(
        [&server["name"], &server["version"]],
        ["line-3-gateway", "2.4.0"]
    );

    let sources = mcp.call("list_sources", json!({})).ok();
    for name in ["demo", "erp", "historian", "maintenance_api", "quality_api"] {
        assert_contains(&sources, name);
    }
    let tools = mcp.result("tools/list", json!({})).to_string();
    assert_contains(&tools, "customers_in_city");
    let rows = r#"[{"result":"This is a dummy result"}]"#;
    for (tool, arguments, expected) in [
        (
            "query_database",
            json!({"source_name": "demo", "query": "SELECT 1"}),
            rows,
        ),
        ("list_tables", json!({"source_name": "demo"}), "orders"),
        (
            "describe_table",
            json!({"source_name": "demo", "table_name": "users"}),
            "email",
        ),
        (
            "list_views",
            json!({"source_name": "demo"}),
            "vw_customer_orders",
        ),
        (
            "list_procedures",
            json!({"source_name": "demo"}),
            "sp_GetDailySummary",
        ),
        (
            "execute_procedure",
            json!({"source_name": "demo", "procedure_name": "sp_GetUserOrders"}),
            "(dummy)",
        ),
        ("orders_since", json!({"since": "2025-01-31"}), rows),
        ("user_count", json!({}), rows),
    ] {
        assert_contains(&tools, tool);
        assert_contains(&mcp.call(tool, arguments).ok(), expected);
    }
    let blocked = json!({"source_name": "demo", "query": "SELECT PG_SLEEP(1)"});
    assert_contains(&mcp.call("query_database", blocked).error(), "refused:");

    let log = mcp.finish().stderr;
    for unwanted in ["unknown key", "skipped", "info:", "example-only"] {
        assert_lacks(&log, unwanted);
    }
}
