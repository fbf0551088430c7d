//! Access rules on Oracle, against seerdb, whose catalog the tests complete.

use serde_json::json;

use crate::support::oracle::{self, Mirror};
use crate::support::{Mcp, Suite, assert_contains, assert_lacks, serve, tests};

const KEYS: &str = "readonly = false\nallow_writes = true\nallow_cascades = true
[[access]]
hide_tables = ['secret*']
hide_columns = ['staff.wage', 'staff.born', 'invoices.due']
row_filters = { invoices = \"branch = 3 AND due IS NULL AND note <> '01-DEC-26'\" }
allow_functions = ['allowed']";

const SCHEMA: &[&str] = &[
    "CREATE TABLE staff (id NUMBER(9), name VARCHAR2(9), wage NUMBER(9), born DATE)",
    "CREATE TABLE invoices (id NUMBER(9), branch NUMBER(9), due DATE, note VARCHAR2(9))",
    "CREATE TABLE orders (id NUMBER(9), total NUMBER(9))",
    "CREATE TABLE sites (id NUMBER(9) PRIMARY KEY)",
    "CREATE TABLE secrets (site NUMBER(9) REFERENCES sites)",
    "CREATE TABLE watched (id NUMBER(9))",
    "CREATE TRIGGER note AFTER UPDATE ON watched FOR EACH ROW BEGIN NULL; END;",
    "CREATE TABLE mlog$_staff (wage NUMBER(9))",
    "CREATE FUNCTION total RETURN NUMBER IS BEGIN RETURN 900; END;",
    "CREATE FUNCTION allowed RETURN NUMBER IS BEGIN RETURN 7; END;",
    "CREATE SEQUENCE tickets",
    "CREATE VIEW names AS SELECT id, name FROM staff",
    "CREATE VIEW wages AS SELECT id, wage FROM staff",
    "CREATE VIEW totals AS SELECT total() AS n FROM sites",
    "CREATE VIEW afar AS SELECT id FROM orders",
    "CREATE SYNONYM jobs FOR orders",
    "CREATE SYNONYM people FOR staff",
    "CREATE SYNONYM counter FOR tickets",
    "CREATE PUBLIC SYNONYM tasks FOR scott.orders",
    "CREATE PUBLIC SYNONYM staff FOR scott.orders",
    "INSERT INTO staff VALUES (1, 'Ada', 900, NULL)",
    "INSERT INTO invoices VALUES (1, 3, NULL, 'a')",
    "INSERT INTO invoices VALUES (2, 4, NULL, 'b')",
    "INSERT INTO orders VALUES (1, 5)",
];

pub fn register(suite: &mut Suite) {
    suite.add(oracle::NEEDS, tests![keeps_the_promise]);
}

/// One test, since the stand-in takes seconds to start.
fn keeps_the_promise() {
    let mirror = Mirror::start(SCHEMA, &[]);
    mirror
        .backend
        .sql("ALTER TABLE scott.staff ADD yearly int GENERATED ALWAYS AS (wage * 12) STORED");
    // The stand-in has no links, so one is written into the catalog's text of a view.
    mirror.backend.sql(
        "ALTER VIEW sys.all_views RENAME TO seerdb_views;
         CREATE VIEW sys.all_views AS SELECT owner, view_name, text_length,
           CASE view_name WHEN 'AFAR' THEN 'SELECT id FROM orders@elsewhere' ELSE text END AS text
         FROM sys.seerdb_views;
         GRANT SELECT ON sys.all_views TO PUBLIC",
    );
    let mut mcp = serve(&mirror.dsn(), KEYS);
    reads_what_is_visible(&mut mcp);
    closes_side_doors(&mut mcp);
    changes_only_what_leads_to_nothing_hidden(&mut mcp);

    let answers = ask_about_hidden_things(&mut mcp);
    mirror.backend.sql(
        "DROP VIEW scott.wages; DROP TABLE scott.secrets; ALTER TABLE scott.staff DROP born CASCADE;
         ALTER TABLE scott.invoices ALTER due TYPE text; DELETE FROM scott.invoices WHERE branch = 4",
    );
    assert_eq!(answers, ask_about_hidden_things(&mut mcp));

    mirror.execute(&[
        "CREATE OR REPLACE VIEW names AS SELECT id, name FROM staff WHERE wage > 5".into(),
    ]);
    assert_contains(&mcp.query("SELECT name FROM names").error(), "not found");
}

fn reads_what_is_visible(mcp: &mut Mcp) {
    for (query, rows) in [
        ("SELECT * FROM staff", r#"[[1,"Ada"]]"#),
        ("SELECT name FROM scott.names", r#"[["Ada"]]"#),
        ("SELECT id FROM invoices", "[[1]]"),
        ("SELECT o.total FROM jobs o", "[[5]]"),
        ("SELECT t.total FROM tasks t", "[[5]]"),
        ("SELECT allowed() FROM dual", "[[7]]"),
    ] {
        let answer = mcp.query(query);
        assert_eq!(answer.rows(), rows, "{query}");
        assert_lacks(&answer.text, "01-DEC-26");
    }
    // The condition on `id` is copied into the derived table, with its placeholder.
    let query = "SELECT id + :step FROM invoices WHERE id = :id AND note = :note";
    let params = json!({"step": 10, "id": 1, "note": "a"});
    let answer = mcp.call("query_database", json!({"query": query, "params": params}));
    assert_eq!(answer.rows(), "[[11]]");
    let described = mcp.call("describe_table", json!({"table_name": "tasks"}));
    assert_contains(&described.ok(), "TOTAL");
}

fn closes_side_doors(mcp: &mut Mcp) {
    for (query, reason) in [
        ("SELECT * FROM people", "not found"),
        ("SELECT * FROM afar", "not found"),
        ("SELECT * FROM totals", "not found"),
        ("SELECT * FROM mlog$_staff", "not found"),
        ("SELECT * FROM all_tab_columns", "not found"),
        ("SELECT total FROM dual", "allow_functions"),
        ("SELECT scott.total FROM orders", "allow_functions"),
        (
            "SELECT (SELECT total FROM dual) FROM (SELECT id FROM orders)",
            "allow_functions",
        ),
        ("SELECT tickets.currval FROM dual", "allow_functions"),
        ("SELECT counter.currval FROM dual", "allow_functions"),
        (
            "SELECT XMLQUERY('1' RETURNING CONTENT) FROM dual",
            "allow_functions",
        ),
        (
            "SELECT EXTRACT(XMLELEMENT(a), '/a') FROM dual",
            "allow_functions",
        ),
        ("SELECT ROWID FROM invoices", "access rules"),
        ("SELECT ORA_ROWSCN FROM orders", "access rules"),
    ] {
        assert_contains(&mcp.query(query).error(), reason);
    }
    // The stand-in may be unable to run these, so they only have to reach it.
    for query in [
        "SELECT s.id FROM staff s, orders o WHERE s.id = o.id(+)",
        "SELECT EXTRACT(YEAR FROM SYSDATE) FROM dual",
    ] {
        assert_lacks(&mcp.query(query).text, "access rules");
    }
}

fn changes_only_what_leads_to_nothing_hidden(mcp: &mut Mcp) {
    let mut delete = |table: &str| {
        let query = format!("DELETE FROM {table} WHERE id = 9");
        mcp.call("execute_write", json!({"query": query}))
    };
    delete("orders").ok();
    for table in ["watched", "sites", "staff", "jobs"] {
        let error = delete(table).error();
        assert_contains(&error, "access rules");
        assert_lacks(&error, "SECRETS");
    }
}

fn ask_about_hidden_things(mcp: &mut Mcp) -> Vec<String> {
    let queries = [
        "SELECT * FROM secrets",
        "SELECT * FROM wages",
        "SELECT id FROM staff WHERE born = '02-DEC-26'",
        "SELECT id FROM invoices WHERE due = '02-DEC-26'",
        "SELECT COUNT(*) FROM invoices",
    ];
    let mut answers = queries.map(|query| mcp.query(query).text).to_vec();
    answers.push(mcp.call("list_views", json!({})).ok());
    answers
}
