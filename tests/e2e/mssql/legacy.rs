//! SQL Server 2000 and TDS 7.1. The tests that hold for both protocols are in `queries` and `schema`.

use serde_json::{Value, json};

use super::fixture::{Fixture, MACHINES, NEEDS, NEEDS_2000, PASSWORD, sql};
use super::schema::{each, list};
use super::{query, serve};
use crate::support::{Need, Suite, assert_contains, assert_lacks, rowgate, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![a_2000_server_names_the_setting_and_a_missing_feature],
    );
    suite.add(
        NEEDS_2000,
        tests![
            logs_in_with_or_without_a_service_pack,
            encrypts_when_asked_or_fails,
            reads_a_later_server_too,
            requests_and_answers_span_small_packets,
            limit_becomes_a_plain_top,
            commits_a_write_within_its_bound,
            reads_the_system_tables,
            reads_routines_from_the_system_tables,
            reads_the_schema_without_the_right_to_comments,
        ],
    );
    suite.add(
        &[NEEDS_2000, &[Need::Feature("ntlm")]].concat(),
        tests![logs_in_to_a_domain],
    );
}

const SQL: &str = "SELECT * FROM machines";

fn a_2000_server_names_the_setting_and_a_missing_feature() {
    let server = Fixture::start_2000(&[]);
    let has_feature = rowgate(&["version"]).run().success().contains("mssql2000");
    for parameters in ["&tds=", "&tds=7.4&encrypt=disable"] {
        let error = query(&server.dsn(parameters), SQL).run().failure(1);
        assert_contains(&error, "SQL Server 2000");
        assert_contains(&error, "tds=7.1");
        assert_eq!(error.contains("`mssql2000`"), !has_feature, "{error}");
    }
    assert!(server.events("login").is_empty());
    let outcome = query(&server.dsn(""), SQL).run();
    assert_eq!(
        outcome.stderr.contains("`mssql2000`"),
        !has_feature,
        "{outcome:?}"
    );
    assert_eq!(
        outcome.stdout.contains(MACHINES),
        has_feature,
        "{outcome:?}"
    );
}

fn logs_in_with_or_without_a_service_pack() {
    for version in ["8.0.194", "8.0.2039"] {
        let server = Fixture::start_2000(&["--version", version]);
        let report = rowgate(&["check", &server.dsn("")]).run().success();
        assert_contains(&report, &format!("SQL Server 2000 ({version}), no TLS"));
        assert_contains(&report, "can change 1 tables, such as [reader].[stock]");
    }
    let server = Fixture::start_2000(&["--sysadmin"]);
    assert_contains(
        &rowgate(&["check", &server.dsn("")]).run().success(),
        "is a sysadmin",
    );
    let wrong = server.dsn("").replace(PASSWORD, "wrong");
    assert_contains(
        &query(&wrong, SQL).run().failure(1),
        "Login failed for user 'reader'. (error 18456)",
    );
    assert_contains(
        &query(&server.dsn("&database=gone"), SQL).run().failure(1),
        "error 4060",
    );
}

fn logs_in_to_a_domain() {
    let server = Fixture::start_2000(&["--user", r"PLANT\reader"]);
    assert_eq!(
        serve(&server.dsn("&user+id=PLANT%5Creader"), "").rows(SQL),
        MACHINES
    );
    assert_eq!(server.events("login")[0]["ntlm"], true);
}

fn encrypts_when_asked_or_fails() {
    let asking = "&encrypt=true&TrustServerCertificate=true";
    for options in [
        &["--encrypt", "off"],
        &["--encrypt", "login", "--tls", "1.0"][..],
    ] {
        let server = Fixture::start_2000(options);
        assert_contains(
            &query(&server.dsn(asking), SQL).run().failure(1),
            "encrypt=disable",
        );
        assert!(server.events("login").is_empty());
    }
    let server = Fixture::start_2000(&["--encrypt", "required"]);
    assert_contains(
        &query(&server.dsn(""), SQL).run().failure(1),
        "requires encryption",
    );
    assert_eq!(serve(&server.dsn(asking), "").rows(SQL), MACHINES);
    assert_eq!(server.request(SQL)["encrypted"], true);
}

/// The protocol follows the DSN, and the SQL follows the server.
fn reads_a_later_server_too() {
    let server = Fixture::start_2000(&["--version", "11.0.7001"]);
    let mut mcp = server.serve("");
    assert_eq!(
        mcp.rows("SELECT * FROM machines ORDER BY id LIMIT 2 OFFSET 1"),
        MACHINES
    );
    assert_contains(sql(&server.request("machines")), "OFFSET 1 ROWS");
    assert_eq!(each(&list(&mut mcp, "views"), "name"), ["OpenOrders"]);
    assert_eq!(server.events("login")[0]["tds_version"], 0x7100_0001);
}

fn requests_and_answers_span_small_packets() {
    let server = Fixture::start_2000(&[]);
    let mut mcp = serve(&server.dsn("&packet+size=512"), "");
    let long = "ş".repeat(5000);
    let arguments =
        json!({"query": "SELECT v FROM type_ntext WHERE a = :long", "params": {"long": long}});
    assert_eq!(
        mcp.call("query_database", arguments).json()["rows"],
        json!([["ğ😀".repeat(700)], [null]])
    );
    let request = server.request("type_ntext");
    assert_eq!(request["parameters"]["@P1"], long);
    assert_eq!(request["packets"].as_array().unwrap().len(), 21);
}

fn limit_becomes_a_plain_top() {
    let server = Fixture::start_2000(&[]);
    let mut mcp = server.serve("");
    mcp.query("SELECT DISTINCT name FROM machines LIMIT 5;")
        .ok();
    assert_eq!(
        sql(&server.request("machines"))
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
        "SELECT DISTINCT TOP 5 name FROM machines"
    );
    assert_contains(
        &mcp.query("SELECT id FROM machines ORDER BY id LIMIT 5 OFFSET 10")
            .error(),
        "Page by key",
    );
}

fn commits_a_write_within_its_bound() {
    let server = Fixture::start_2000(&[]);
    let mut mcp = server.serve("readonly = false\nallow_writes = true\nmax_affected_rows = 3");
    let mut write = |sql: &str| mcp.call("execute_write", json!({"query": sql}));
    assert_contains(
        &write("DELETE FROM stock WHERE id <= 4").error(),
        "affected 4 rows",
    );
    assert_lacks(&server.transcript(), "COMMIT TRANSACTION");
    assert_eq!(
        write("DELETE FROM stock WHERE id <= 3;").json()["rows_affected"],
        3
    );
    assert_eq!(server.request("COMMIT TRANSACTION")["transactions"], 1);
}

/// The account is `reader`, who has a `stock` of their own and no right to `wages`.
fn reads_the_system_tables() {
    let server = Fixture::start_2000(&[]);
    let mut mcp = server.serve("");
    let tables = list(&mut mcp, "tables");
    assert_eq!(
        each(&tables, "name"),
        ["stock", "item", "line", "dbo.stock", "sales.item"]
    );
    assert_eq!(
        json!([tables[1]["row_estimate"], tables[4]["row_estimate"]]),
        json!([3, 5_000_000_000_u64])
    );
    assert_eq!(each(&list(&mut mcp, "views"), "name"), ["item_names"]);

    let item = mcp
        .call("describe_table", json!({"table_name": "item"}))
        .json();
    let columns = item["columns"].as_array().unwrap();
    assert_eq!(each(columns, "type"), ["int", "int", "nvarchar(40)"]);
    assert_eq!(item["comment"], "What a line makes");
    let comments: Value = columns
        .iter()
        .map(|column| column["comment"].clone())
        .collect();
    assert_eq!(comments, json!([null, null, "what it is called"]));
    assert_eq!(columns[0]["default"], "identity");
    let key = json!({"name": "FK_item_line", "columns": ["line_id"], "references": "line",
        "referenced_columns": ["id"]});
    assert_eq!(item["foreign_keys"], json!([key]));
    assert_eq!(
        item["indexes"],
        json!([{"name": "IX_name", "columns": ["name", "line_id"], "unique": true}])
    );

    let other = mcp
        .call("describe_table", json!({"table_name": "sales.item"}))
        .json();
    let columns = other["columns"].as_array().unwrap();
    assert_eq!(
        each(columns, "type"),
        ["decimal(18,2)", "money", "int", "text"]
    );
    assert_eq!(each(&columns[..2], "default"), ["(0)", "computed"]);
    assert_eq!(other["primary_key"], json!(["Site", "Price"]));
}

fn reads_routines_from_the_system_tables() {
    let server = Fixture::start_2000(&[]);
    let routines = list(&mut server.serve("readonly = false"), "procedures");
    assert_eq!(
        each(&routines, "name"),
        ["CloseDay", "LongReport", "dbo.Margin", "Parts", "Reject"]
    );
    let parameters = |at: usize, field| each(routines[at]["parameters"].as_array().unwrap(), field);
    assert_eq!(
        parameters(0, "type"),
        ["nvarchar(40)", "int", "money", "nvarchar(128)"]
    );
    assert_eq!(parameters(0, "mode"), ["IN", "IN", "INOUT", "INOUT"]);
    assert_eq!(routines[0]["comment"], "Books the day");
    assert_eq!(
        [parameters(2, "name"), parameters(3, "name")],
        [["Id"], ["Line"]]
    );
    assert_eq!(each(&routines[2..4], "returns"), ["money", "table"]);
}

fn reads_the_schema_without_the_right_to_comments() {
    let server = Fixture::start_2000(&["--no-comments"]);
    let mut mcp = server.serve("readonly = false");
    let item = mcp
        .call("describe_table", json!({"table_name": "item"}))
        .json();
    assert_eq!(
        each(item["columns"].as_array().unwrap(), "name"),
        ["id", "line_id", "name"]
    );
    assert_lacks(&item.to_string(), "comment");
    assert_eq!(list(&mut mcp, "procedures").len(), 5);
}
