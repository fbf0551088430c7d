//! `oracle_schema`, which only an alias takes.

use serde_json::json;

use crate::support::oracle::{self, Mirror, PASSWORD, USER};
use crate::support::{LEGACY, Mcp, Need, Scratch, Suite, rowgate, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[oracle::NEEDS, &[Need::Feature("sqlite")]].concat(),
        tests![holds_for_one_call],
    );
}

fn holds_for_one_call() {
    let mirror = Mirror::start(
        &[
            "CREATE TABLE part (id NUMBER(9))",
            "INSERT INTO part VALUES (1)",
        ],
        &[],
    );
    mirror
        .backend
        .sql("CREATE SCHEMA erp; CREATE TABLE erp.part AS SELECT 2 AS id");
    let folder = Scratch::new();
    let port = mirror.port.to_string();
    let with_store = |args: &[&str]| rowgate(args).env("MCP_DB_CONFIG", folder.file("store"));
    with_store(&[
        "add-db",
        "--alias",
        "db",
        "--type",
        "oracle",
        "--host",
        "127.0.0.1",
        "--port",
        &port,
    ])
    .args(&["--user", USER, "--password", PASSWORD, "--dbname", "plant"])
    .run()
    .success();
    let mut mcp = Mcp::start(with_store(&["run"]), LEGACY);
    for (schema, id) in [(None, 1), (Some("erp"), 2), (None, 1)] {
        let arguments = json!({"database_alias": "db", "query": "SELECT id FROM part", "oracle_schema": schema});
        assert_eq!(
            mcp.call("db_execute_query", arguments).json()["data"],
            json!([{"id": id}]),
            "{schema:?}"
        );
    }
}
