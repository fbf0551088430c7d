//! The owner's notes, the schema tools, samples and custom tools under access rules.

use serde_json::{Value, json};

use crate::support::{
    Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, postgres, rowgate, serve, tests,
};

const OPEN: &str = "
    CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, grade INTEGER);
    INSERT INTO staff VALUES (1, 'Ada', 1), (2, 'Bora', 2);
    CREATE TABLE orders (id INTEGER PRIMARY KEY, branch INTEGER, city TEXT, staff_id INTEGER);
    CREATE INDEX by_city ON orders (city);
    INSERT INTO orders VALUES (5001, 3, 'İzmir', 1), (5002, 3, 'Bursa', 2), (5003, 3, 'Bursa', 2);
    CREATE TABLE visits (id INTEGER PRIMARY KEY, branch INTEGER, place TEXT, orders_id INTEGER);
    CREATE VIEW numbers AS SELECT 1 AS one;";

const HIDDEN: &str = "
    ALTER TABLE staff ADD wage INTEGER DEFAULT 4100;
    ALTER TABLE staff ADD yearly INTEGER AS (wage * 12);
    CREATE TABLE payroll (id INTEGER PRIMARY KEY, bonus INTEGER);
    INSERT INTO payroll VALUES (1, 900);
    CREATE VIEW costs AS SELECT bonus AS amount FROM payroll;
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000)
    INSERT INTO orders SELECT i, 5, 'Ankara', 9 FROM n;
    INSERT INTO visits VALUES (1, 5, 'Ankara', 1);
    ANALYZE orders;
    ANALYZE visits;";

/// Each text that no caller may get has `SECRET`.
const NOTES: &str = r#"
about = "Amounts are in TRY. SECRET pay is in payroll. Branch codes are old."
[[tables]]
name = "payroll"
note = "SECRET salaries"
also_called = ["remuneration"]
[[tables]]
name = "staff"
note = "Employees. The SECRET is in wage."
[[tables]]
name = "costs"
note = "SECRET sums"
[[columns]]
name = "staff.grade"
legend = { 1 = "junior", 2 = "senior" }
references = "payroll.id"
[[columns]]
name = "*.wage"
note = "SECRET monthly"
also_called = ["salary"]
[[columns]]
name = "staff.yearly"
unit = "SECRET"
[[columns]]
name = "payroll.bonus"
legend = { 900 = "SECRET" }
[[columns]]
name = "costs.amount"
note = "SECRET"
[[examples]]
question = "Staff SECRET 1"
query = "SELECT * FROM payroll"
[[examples]]
question = "Staff SECRET 2"
query = "SELECT name FROM staff ORDER BY wage"
[[examples]]
question = "Staff SECRET 3"
query = "SELECT yearly FROM staff"
[[examples]]
question = "Staff SECRET 4"
query = "SELECT name FROM staff WHERE id IN (SELECT amount FROM costs)"
[[examples]]
question = "Staff SECRET 5"
query = "SELECT sql FROM sqlite_master"
[[examples]]
question = "Staff by grade"
query = "SELECT grade, count(*) AS heads FROM staff WHERE name <> :name GROUP BY grade ORDER BY heads"
"#;

const RULES: &str = r#"
[[access]]
hide_tables = ["payroll"]
hide_columns = ["staff.wage"]
row_filters = { orders = "branch = 3", visits = "branch = 3" }

[[custom_tools]]
name = "bonuses"
description = "SECRET bonuses"
query = "SELECT bonus FROM payroll"

[[custom_tools]]
name = "wages"
description = "SECRET wages"
query = "SELECT wage FROM staff WHERE id = {{id}}"
parameters = [{ name = "id", type = "integer" }]

[[custom_tools]]
name = "pick"
description = "One column of a table"
query = "SELECT {{column}} FROM {{table}} ORDER BY 1"
parameters = [{ name = "column", type = "identifier" }, { name = "table", type = "identifier" }]
"#;

const QUERIES: &[&str] = &[
    "SELECT * FROM staff",
    "SELECT 1 AS wage, 2 AS yearly, grade FROM staff",
    "SELECT name FROM staff AS s WHERE EXISTS (SELECT 1 FROM (SELECT 1 AS wage, 1 AS yearly) WHERE wage = yearly)",
    "WITH payroll AS (SELECT 900 AS bonus) SELECT bonus FROM payroll",
    "WITH costs AS (SELECT 1 AS amount) SELECT * FROM costs",
    "SELECT salary FROM staff",
    "SELECT wag FROM staff",
    "SELECT * FROM payrol",
    "SELECT * FROM orders WHERE city = 'Ankara'",
    "SELECT * FROM orders WHERE city = 'izmir'",
    "SELECT count(*) FROM orders WHERE id < 100",
    "SELECT * FROM orders WHERE branch = 5",
    "SELECT * FROM visits",
];

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            no_tool_tells_of_what_is_hidden_on_sqlite,
            what_is_visible_is_still_explained_on_sqlite,
            a_sample_tells_no_hidden_order_on_sqlite,
            the_owner_drafts_and_checks_all_notes_on_sqlite,
            nothing_offers_what_the_rules_close_on_sqlite
        ],
    );
    suite.add(
        postgres::NEEDS,
        tests![samples_and_routines_follow_the_rules_on_postgres],
    );
}

fn no_tool_tells_of_what_is_hidden_on_sqlite() {
    let folder = Scratch::new();
    let without = ask_everything(&mut open(&folder, "without.db", OPEN));
    let with = ask_everything(&mut open(&folder, "with.db", &format!("{OPEN}{HIDDEN}")));
    for (with, without) in with.iter().zip(&without) {
        assert_eq!(with, without);
        assert_lacks(with, "SECRET");
    }
}

fn what_is_visible_is_still_explained_on_sqlite() {
    let folder = Scratch::new();
    let mut mcp = open(&folder, "plant.db", &format!("{OPEN}{HIDDEN}"));
    let list = mcp.call("list_tables", json!({"search": "staff"})).json();
    assert_eq!(list["about"], "Amounts are in TRY. Branch codes are old.");
    assert_eq!(list["tables"][0]["note"], "Employees.");
    assert_eq!(list["examples"][0]["question"], "Staff by grade");
    assert_eq!(
        mcp.query("SELECT * FROM staff").json()["notes"],
        json!(["staff.grade: 1 = junior, 2 = senior"])
    );

    let orders = describe(&mut mcp, "orders");
    assert_eq!(
        orders["sample"],
        json!({"rows_read": 3, "covers": "the whole table"})
    );
    assert_eq!(orders["row_estimate"], Value::Null);
    assert_contains(
        &orders["likely_joins"].to_string(),
        "2 of 2 sampled values found",
    );
    assert_eq!(describe(&mut mcp, "visits")["sample"]["rows_read"], 0);
    let found = mcp.call("find_value", json!({"value": "izmir"})).json();
    assert_eq!(found["matches"][0]["value"], "İzmir");
    assert_eq!(found["truncated"], false);
    for (filter, hint) in [
        (
            "city = 'izmir'",
            "No orders.city matches. Nearest stored values: 'İzmir'.",
        ),
        (
            "id < 100",
            "No orders.id matches. Its values: 5001, 5002, 5003.",
        ),
    ] {
        let empty = mcp.query(&format!("SELECT * FROM orders WHERE {filter}"));
        assert_eq!(empty.json()["hint"], hint);
    }
    let picked = mcp.call("pick", json!({"column": "id", "table": "orders"}));
    assert_eq!(picked.rows(), "[[5001],[5002],[5003]]");
}

fn a_sample_tells_no_hidden_order_on_sqlite() {
    let folder = Scratch::new();
    let describe_all = |name: &str, wage: &str| {
        let sql = format!(
            "CREATE TABLE few (id TEXT, wage INTEGER, name TEXT, PRIMARY KEY (wage, id)) WITHOUT ROWID;
             CREATE TABLE many (id TEXT, wage INTEGER, name TEXT, PRIMARY KEY (wage, id)) WITHOUT ROWID;
             CREATE TABLE log (n INTEGER, wage INTEGER);
             CREATE INDEX by_wage ON log (wage, n);
             WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 4000)
             INSERT INTO log SELECT i, {wage} FROM n;
             INSERT INTO many SELECT n, wage, 'name ' || n FROM log;
             INSERT INTO few SELECT n, wage, 'name ' || n FROM log WHERE n < 40;"
        );
        let dsn = format!("sqlite:{}", folder.sqlite(name, &sql));
        let mut mcp = serve(&dsn, "[[access]]\nhide_columns = ['*.wage']");
        ["few", "many", "log"].map(|table| describe(&mut mcp, table))
    };
    let rising = describe_all("rising.db", "i");
    assert_eq!(rising, describe_all("falling.db", "-i"));
    let [few, many, log] = rising;
    assert_eq!(few["sample"]["covers"], "the whole table");
    assert_contains(&many["warnings"].to_string(), "needs a key");
    assert_eq!(log["columns"][0]["sample"]["range"], json!([1, 4000]));
}

fn the_owner_drafts_and_checks_all_notes_on_sqlite() {
    let folder = Scratch::new();
    let config = format!(
        "[[sources]]\nname = 'db'\ndsn = 'sqlite:{}'\nnotes_file = '{}'\n[[access]]\nhide_tables = ['payroll', 'visits']",
        folder.sqlite("plant.db", &format!("{OPEN}{HIDDEN}")),
        folder.write("notes.toml", NOTES)
    );
    let draft = rowgate(&["notes", "db"]).config(&config).run().success();
    assert_contains(&draft, r#"name = "visits""#);
    let report = rowgate(&["check"]).config(&config).run();
    assert_lacks(
        &format!("{}{}", report.stdout, report.stderr),
        "notes.toml:",
    );
}

fn nothing_offers_what_the_rules_close_on_sqlite() {
    let folder = Scratch::new();
    let dsn = format!("sqlite:{}", folder.sqlite("plant.db", OPEN));
    let keys = "readonly = false\nallow_writes = true\nallow_ddl = true";
    for (rules, has_explain, has_ddl) in [
        ("", true, true),
        ("[[access]]\nhide_tables = ['visits']", false, false),
        ("[[access]]\nallow_functions = ['explain']", true, false),
    ] {
        let mut mcp = serve(&dsn, &format!("{keys}\n{rules}"));
        let tools = mcp.result("tools/list", json!({})).to_string();
        assert_eq!(tools.contains("EXPLAIN"), has_explain, "{rules}");
        let list = mcp.call("list_tables", json!({})).ok();
        assert_eq!(list.contains("EXPLAIN"), has_explain, "{rules}");
        assert_eq!(
            mcp.query("EXPLAIN QUERY PLAN SELECT 1").is_error,
            !has_explain
        );
        let status = mcp.call("db_security_status", json!({})).json();
        assert_eq!(status["allow_ddl"], has_ddl, "{rules}");
    }
}

fn samples_and_routines_follow_the_rules_on_postgres() {
    let db = postgres::database(&format!(
        "{OPEN}
         INSERT INTO orders SELECT i, 5, 'Ankara', 9 FROM generate_series(1, 4000) i;
         CREATE FUNCTION net_price(int) RETURNS int LANGUAGE sql AS 'SELECT $1';
         CREATE FUNCTION wage_of(int) RETURNS int LANGUAGE sql AS 'SELECT 4100';
         ANALYZE;"
    ));
    let rules = "readonly = false\n[[access]]\nrow_filters = { orders = 'branch = 3' }";
    for (functions, count) in [("[]", 0), ("['net_price']", 1)] {
        let mut mcp = serve(
            &db.dsn(),
            &format!("{rules}\nallow_functions = {functions}"),
        );
        assert_eq!(
            mcp.call("list_procedures", json!({})).json()["total"],
            count
        );
        let tools = mcp.result("tools/list", json!({})).to_string();
        assert_eq!(tools.contains("execute_procedure"), count > 0);
        let status = mcp.call("db_security_status", json!({})).json();
        assert_eq!(status["readonly"], count == 0);
        let prompt = mcp.result("prompts/get", json!({"name": "database_schema"}));
        assert_lacks(&prompt.to_string(), "wage_of");

        let orders = describe(&mut mcp, "orders");
        assert_eq!(orders["sample"]["rows_read"], 3, "{orders}");
        assert_eq!(orders["row_estimate"], Value::Null);
        let found = mcp.call("find_value", json!({"value": "Ankara"})).json();
        assert_eq!(found["matches"], json!([]));
        assert_eq!(found["truncated"], false);
    }
}

fn open(folder: &Scratch, name: &str, sql: &str) -> Mcp {
    let notes = folder.write("notes.toml", NOTES);
    let dsn = format!("sqlite:{}", folder.sqlite(name, sql));
    serve(&dsn, &format!("notes_file = '{notes}'\n{RULES}"))
}

fn describe(mcp: &mut Mcp, table: &str) -> Value {
    mcp.call("describe_table", json!({"table_name": table}))
        .json()
}

/// Asks the queries before and after the schema is mapped, since notes and hints use a map if there is one.
fn ask_everything(mcp: &mut Mcp) -> Vec<String> {
    let mut calls = Vec::new();
    let queries = QUERIES
        .iter()
        .map(|sql| ("query_database", json!({"query": sql})));
    calls.extend(queries.clone());
    for search in ["", "staff", "secret salary remuneration", "payroll"] {
        calls.push(("list_tables", json!({"search": search})));
        calls.push(("list_views", json!({"search": search})));
    }
    for table in [
        "staff",
        "orders",
        "visits",
        "payroll",
        "costs",
        "sqlite_stat1",
    ] {
        calls.push(("describe_table", json!({"table_name": table})));
        calls.push(("pick", json!({"column": "wage", "table": table})));
        calls.push(("find_value", json!({"value": "Ankara", "tables": table})));
    }
    calls.extend(queries);
    calls.extend([
        ("find_value", json!({"value": "4100"})),
        ("list_sources", json!({})),
        ("bonuses", json!({})),
        ("wages", json!({"id": 1})),
    ]);
    let to_request =
        |(tool, arguments)| ("tools/call", json!({"name": tool, "arguments": arguments}));
    let requests = calls.into_iter().map(to_request).chain([
        ("tools/list", json!({})),
        ("server/discover", json!({"_meta": Mcp::modern_meta()})),
        ("prompts/get", json!({"name": "database_schema"})),
        ("resources/read", json!({"uri": "rowgate://schema/db"})),
    ]);
    let answers = requests.map(|(method, params)| {
        let reply = mcp.request(method, params).to_string();
        // The clock differs, and so may the age of a hint.
        let reply = cut_out(&reply, r#"now\":"#, ",");
        cut_out(&reply, " (As of", ")")
    });
    answers.collect()
}

fn cut_out(text: &str, start: &str, end: &str) -> String {
    match text.split_once(start) {
        Some((before, rest)) => format!("{before}{}", rest.split_once(end).unwrap().1),
        None => text.into(),
    }
}
