//! Tests that need no table, so that a real server can run them too.

use std::env;

use serde_json::json;

use crate::support::oracle::{self, Mirror};
use crate::support::{Need, Suite, assert_contains, assert_lacks, rowgate, serve};

pub const VALUES: &[(&str, &str)] = &[
    (
        "SELECT 12345678901234567890123456789012345678, 9007199254740993, -0.000123, 42, NULL FROM dual",
        r#"[["12345678901234567890123456789012345678","9007199254740993","-0.000123",42,null]]"#,
    ),
    (
        "SELECT CAST(2.5 AS NUMBER(8,2)), CAST(-7 AS NUMBER(8,2)) FROM dual",
        r#"[["2.50","-7.00"]]"#,
    ),
    (
        "SELECT CAST(0.1 AS BINARY_FLOAT), CAST(0.1 AS BINARY_DOUBLE) FROM dual",
        "[[0.1,0.1]]",
    ),
    (
        "SELECT DATE '1899-12-31', TIMESTAMP '2031-07-08 09:10:11.25', TIMESTAMP '2031-07-08 09:10:11 +03:00' FROM dual",
        r#"[["1899-12-31T00:00:00","2031-07-08T09:10:11.25","2031-07-08T06:10:11+00:00"]]"#,
    ),
    (
        "SELECT NUMTODSINTERVAL(-90.5, 'SECOND'), NUMTOYMINTERVAL(14, 'MONTH') FROM dual",
        r#"[["-P0DT0H1M30.5S","P1Y2M"]]"#,
    ),
    (
        "SELECT HEXTORAW('BEEF'), 'Größe', TO_CLOB('süß') FROM dual",
        r#"[["0xbeef","Größe","süß"]]"#,
    ),
];

/// A named test that takes a DSN.
type Test = (&'static str, fn(&str));

const EVERYWHERE: &[Test] = &[
    ("binds_parameters", binds_parameters),
    ("cuts_a_lob", cuts_a_lob),
    ("reads_the_catalog", reads_the_catalog),
];

pub fn register(suite: &mut Suite) {
    for &(name, test) in EVERYWHERE {
        let run = move || test(&Mirror::start(&["CREATE TABLE part (id NUMBER(9))"], &[]).dsn());
        suite.case(
            oracle::NEEDS,
            &format!("oracle::engine::seerdb::{name}"),
            run,
        );
    }
    // CI has no real server and allows no skipped test, so these exist only when one is named.
    if let Ok(dsn) = env::var("ROWGATE_TEST_ORACLE") {
        let only_real: &[Test] = &[
            ("keeps_values", keeps_values),
            ("outlives_a_timeout", outlives_a_timeout),
        ];
        for &(name, test) in EVERYWHERE.iter().chain(only_real) {
            let dsn = dsn.clone();
            suite.case(
                &[Need::Feature("oracle")],
                &format!("oracle::engine::real::{name}"),
                move || test(&dsn),
            );
        }
    }
}

fn binds_parameters(dsn: &str) {
    let mut mcp = serve(dsn, "");
    for (condition, value) in [
        ("DATE '2031-07-08' = :v", json!("2031-07-08")),
        ("DATE '2031-07-08' = :v", json!("2031-07-08T00:00:00.000Z")),
        (
            "TIMESTAMP '2031-07-08 09:10:11.25' = :v",
            json!("2031-07-08T09:10:11.25"),
        ),
        ("'2031-07-08T09:10:11' = :v", json!("2031-07-08T09:10:11")),
        ("2.5 = :v", json!(2.5)),
        ("2.5 = :v", json!("2.5")),
        ("1 < :v", json!(1e100)),
        ("2 IN (:v)", json!([1, 2])),
    ] {
        let arguments = json!({"query": format!("SELECT 1 FROM dual WHERE {condition}"), "params": {"v": value}});
        assert_eq!(
            mcp.call("query_database", arguments).rows(),
            "[[1]]",
            "{condition} with {value}"
        );
    }
}

fn cuts_a_lob(dsn: &str) {
    let mut mcp = serve(dsn, "max_cell_bytes = 200");
    let cut = mcp.rows("SELECT TO_CLOB(RPAD('x', 3000, 'x')) FROM dual");
    assert_eq!(
        cut,
        format!(r#"[["{}…[cut from 3000 characters]"]]"#, "x".repeat(200))
    );
    let whole = mcp.rows("SELECT TO_CLOB(RPAD('x', 200, 'x')) FROM dual");
    assert_eq!(whole, format!(r#"[["{}"]]"#, "x".repeat(200)));
}

fn reads_the_catalog(dsn: &str) {
    let mut mcp = serve(dsn, "query_timeout = '5m'");
    for tool in ["list_tables", "list_views", "list_procedures"] {
        assert_lacks(&mcp.call(tool, json!({})).ok(), "\"SYS.");
    }
    let tables = mcp.call("list_tables", json!({})).json();
    let name = tables["tables"][0]["name"]
        .as_str()
        .expect("the account can read a table");
    assert!(
        mcp.call("describe_table", json!({"table_name": name}))
            .json()["columns"][0]["type"]
            .is_string()
    );
    let error = mcp.query(&format!("SELECT * FROM {name}x")).error();
    assert_contains(&error, "ORA-00942");
    assert_contains(&error, "Nearest names");
    let config = format!("[[sources]]\nname = 'db'\ndsn = '''{dsn}'''");
    assert_contains(
        &rowgate(&["check"]).config(&config).run().success(),
        "ok: Oracle ",
    );
}

fn keeps_values(dsn: &str) {
    let mut mcp = serve(dsn, "");
    for (query, rows) in VALUES {
        assert_eq!(mcp.rows(query), *rows, "{query}");
    }
    let query = "SELECT 1 FROM dual WHERE TIMESTAMP '2031-07-08 09:10:11 +00:00' = :v";
    let arguments = json!({"query": query, "params": {"v": "2031-07-08T12:10:11+03:00"}});
    assert_eq!(mcp.call("query_database", arguments).rows(), "[[1]]");
    let local =
        "SELECT CAST(t AS TIMESTAMP WITH LOCAL TIME ZONE), TO_CHAR(t AT TIME ZONE DBTIMEZONE, 'HH24:MI:SS')
                 FROM (SELECT TIMESTAMP '2031-07-08 09:10:11 +03:00' t FROM dual)";
    let row = &mcp.query(local).json()["rows"][0];
    assert_contains(row[0].as_str().unwrap(), row[1].as_str().unwrap());
}

fn outlives_a_timeout(dsn: &str) {
    let mut mcp = serve(dsn, "query_timeout = '5s'");
    let numbers = "(SELECT level n FROM dual CONNECT BY level <= 2000)";
    let slow = format!("SELECT SUM(a.n + b.n + c.n) FROM {numbers} a, {numbers} b, {numbers} c");
    assert_contains(&mcp.query(&slow).error(), "query_timeout");
    assert_eq!(mcp.rows("SELECT 1 FROM dual"), "[[1]]");
}
