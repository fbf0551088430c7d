//! Access rules on SQLite: its own syntax and tables, and the warnings that rowgate takes from its rows.

use std::fs;

use serde_json::json;

use crate::support::{Answer, Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, tests};

const RULES: &str = r#"
    allow_tables = ["*", "payroll", "docs"]
    hide_tables = ["secret*"]
    hide_columns = ["staff.wage", "staff.odd", "staff.long", "orders.stamp", "shifts.rank", "badges.pin", "visits.rank"]

    [access.row_filters]
    orders = "branch = 3 AND stamp + 0 > 0"
    events = "EXISTS (SELECT 1 FROM secret_grants g WHERE g.id = events.id AND g.due + 0 > 0)"
    visits = "rank > 0"
    lots = "is_open"
    stops = "time_bucket('1 day', began) > '2026'"
"#;

/// All that the caller sees, and a place for what is hidden.
const PLANT: &str = "
    CREATE TABLE lines (id INTEGER PRIMARY KEY, hall TEXT, due, stamp);
    INSERT INTO lines VALUES (1, 'North', 5, 5), (2, 'South', 6, 6);
    CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, bio TEXT, wage, yearly AS (wage * 12), short AS (upper(name)));
    CREATE INDEX by_wage ON staff (wage, name);
    INSERT INTO staff (id, name) VALUES (1, 'Ada'), (2, 'Bo');
    CREATE TABLE orders (id INTEGER PRIMARY KEY, branch INT, placed TEXT, price DECIMAL, code, stamp DEFAULT 1);
    CREATE INDEX by_code ON orders (code);
    INSERT INTO orders (id, branch, placed, price, code)
        VALUES (1001, 3, '2026-01-02 08:00:00', 5, '[1]'), (1002, 3, '2026-01-03 09:00:00', 7, x'31');
    CREATE TABLE events (id INTEGER PRIMARY KEY, body TEXT); INSERT INTO events VALUES (1, '{\"kind\":1}');
    CREATE TABLE secret_grants (id, due); INSERT INTO secret_grants VALUES (1, 1);
    CREATE TABLE shifts (id PRIMARY KEY, began, note TEXT, rank) WITHOUT ROWID; CREATE INDEX by_rank ON shifts (rank, began);
    CREATE TABLE badges (pin INTEGER PRIMARY KEY, issued);
    CREATE TABLE visits (rank, line INT, guest); INSERT INTO visits VALUES (1, 1, 'a'), (2, 1, 'b');
    CREATE TABLE lots (is_open, code);
    CREATE TABLE stops AS SELECT 'no time' AS began;
    CREATE VIEW n AS WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c LIMIT 200) SELECT i FROM c;
    INSERT INTO shifts SELECT i, iif(i > 100, 5, '2026-01-01 06:00:00'), '', i FROM n;
    INSERT INTO badges SELECT i, iif(i > 100, 5, '2026-01-01') FROM n;
    CREATE VIEW names AS SELECT name FROM staff;
    CREATE VIEW wages AS SELECT wage FROM staff;
    CREATE VIEW payroll AS SELECT count(wage + 1) >= 0 AS wage FROM staff;
    CREATE TABLE parts (id INTEGER PRIMARY KEY, line REFERENCES lines, maker REFERENCES secret_makers);
    CREATE VIRTUAL TABLE docs USING fts5(body); INSERT INTO docs VALUES ('a pump');
    CREATE VIRTUAL TABLE other_docs USING fts5(body)";

const FIRST_SECRETS: &str = "UPDATE staff SET wage = id; INSERT INTO lots VALUES (1, 'a')";

/// Each line would change a warning, an order or an error.
const SECOND_SECRETS: &str = "
    UPDATE staff SET wage = date('2026-01-09', -id || ' days');
    ALTER TABLE staff ADD long; UPDATE staff SET long = zeroblob(1100000);
    ALTER TABLE staff ADD odd COLLATE NOCASE; CREATE INDEX by_odd ON staff (odd);
    UPDATE orders SET stamp = '2026-01-01';
    INSERT INTO orders SELECT i, 4, '2026-01-02T00:00:00', 0.5, 'not JSON', 1 FROM n;
    INSERT INTO orders VALUES (900, 4, '2026-01-02 00:00:00', 1, 1, 1), (901, 4, hex(zeroblob(600000)), 1, 1, 1);
    UPDATE stops SET began = 'none either';
    INSERT INTO events VALUES (2, 'not JSON');
    UPDATE secret_grants SET due = '2026-01-01';
    UPDATE shifts SET rank = -rank; UPDATE badges SET pin = -pin; UPDATE visits SET rank = 3 - rank;
    INSERT INTO lots VALUES (0, 'x'), (1, 'a');
    CREATE TABLE secret (id); CREATE VIEW secret_makers AS SELECT * FROM gone;
    PRAGMA writable_schema = ON;
    UPDATE sqlite_schema SET sql = replace(sql, 'NOCASE', 'LOCALIZED') WHERE name = 'staff';
    PRAGMA writable_schema = OFF";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            honest_queries_answer_alike,
            warnings_come_from_visible_rows_alone,
            side_doors_are_closed,
            a_changed_or_replaced_file_is_judged_afresh,
            writes_stay_within_what_is_visible,
        ],
    );
}

/// Two servers, whose databases differ only in what is hidden.
struct Twins {
    servers: [Mcp; 2],
    _folder: Scratch,
}

impl Twins {
    fn start() -> Self {
        let folder = Scratch::new();
        let servers = [("a.db", FIRST_SECRETS), ("b.db", SECOND_SECRETS)].map(|(name, secrets)| {
            let late_column = "ALTER TABLE events ADD kind AS (body ->> 'kind')";
            let sql = format!("BEGIN; {PLANT}; {secrets}; {late_column}; COMMIT");
            serve(&folder.sqlite(name, &sql), RULES)
        });
        Self {
            servers,
            _folder: folder,
        }
    }

    /// Gives the answer that both agree on.
    #[track_caller]
    fn call(&mut self, tool: &str, arguments: serde_json::Value) -> Answer {
        let [first, second] = self
            .servers
            .each_mut()
            .map(|it| it.call(tool, arguments.clone()));
        assert_eq!(first.text, second.text, "{arguments}");
        first
    }

    #[track_caller]
    fn query(&mut self, sql: &str) -> Answer {
        self.call("query_database", json!({"query": sql}))
    }
}

fn serve(file: &str, rules: &str) -> Mcp {
    Mcp::with_config(&format!(
        "[security]\nmax_row_bytes = 1048576\n\
         [[sources]]\nname = 'plant'\ndsn = '{file}'\nreadonly = false\nallow_writes = true\n[[access]]\n{rules}"
    ))
}

fn honest_queries_answer_alike() {
    let mut twins = Twins::start();
    for (sql, rows) in [
        (
            "SELECT * FROM MAIN.Staff",
            r#"[[1,"Ada",null,"ADA"],[2,"Bo",null,"BO"]]"#,
        ),
        ("SELECT count(*) FROM staff", "[[2]]"),
        ("SELECT * FROM names", r#"[["Ada"],["Bo"]]"#),
        (
            "SELECT name FROM [staff] INDEXED BY by_wage",
            r#"[["Ada"],["Bo"]]"#,
        ),
        (
            "SELECT main.staff.name FROM main.`staff` WHERE rowid = 2",
            r#"[["Bo"]]"#,
        ),
        (
            "SELECT rowid FROM orders WHERE code > '' AND json(code)  NOTNULL AND id < 1002",
            "[[1001]]",
        ),
        (
            "SELECT id FROM orders WHERE placed = '2026-01-03 09:00:00'",
            "[[1002]]",
        ),
        ("SELECT id FROM events WHERE kind = 1", "[[1]]"),
        (
            "SELECT guest FROM lines CROSS JOIN visits ON line = lines.id",
            r#"[["a"],["b"]]"#,
        ),
        (
            "SELECT value FROM orders, json_each(code) WHERE orders.id = 1001",
            "[[1]]",
        ),
        ("SELECT 'Bo' IN names, (1, 'a') IN lots", "[[1,1]]"),
        (
            "WITH s AS MATERIALIZED (SELECT * FROM staff) SELECT count(*) FROM s",
            "[[2]]",
        ),
        ("SELECT count(*) FROM n", "[[200]]"),
        ("SELECT * FROM payroll", "[[1]]"),
        (
            "SELECT body FROM docs WHERE docs MATCH ('pump') ORDER BY rank",
            r#"[["a pump"]]"#,
        ),
        (
            "SELECT median(price) FILTER (WHERE id > 0) OVER (ORDER BY id ROWS (1) PRECEDING) FROM orders",
            "[[5.0],[6.0]]",
        ),
        (
            "SELECT CAST(id AS VARCHAR(9)) FROM orders ORDER BY (price) LIMIT 200000 OFFSET (1)",
            r#"[["1002"]]"#,
        ),
    ] {
        assert_eq!(twins.query(sql).rows(), rows, "{sql}");
    }
    let by_blob = json!({"query": "SELECT id FROM orders WHERE code = :c AND abs(id)", "params": {"c": "0x31"}});
    assert_eq!(twins.call("query_database", by_blob).rows(), "[[1002]]");
    let unnamed = twins
        .query("SELECT (SELECT max(id) FROM orders), (1, 2) IN lots")
        .json();
    assert_eq!(
        unnamed["columns"],
        json!(["(SELECT max(id) FROM orders)", "(1, 2) IN lots"])
    );
    for table in ["staff", "parts", "orders"] {
        twins
            .call("describe_table", json!({"table_name": table}))
            .ok();
    }
    let list = |server: &mut Mcp| server.call("list_tables", json!({})).json()["tables"].take();
    let [first, second] = twins.servers.each_mut().map(list);
    assert_eq!(first, second);
}

fn warnings_come_from_visible_rows_alone() {
    let mut twins = Twins::start();
    for (sql, warning) in [
        (
            "SELECT price / 2 FROM orders",
            "price / 2 drops the fraction",
        ),
        (
            "SELECT id FROM orders WHERE placed > '2026-01-02T09:00'",
            "with T between",
        ),
        (
            "SELECT id FROM orders WHERE placed > '02.01.2026' AND abs(id)",
            "letter by letter",
        ),
        (
            "SELECT began + 1 FROM shifts WHERE id = 1",
            "began is a time stored as text",
        ),
        (
            "SELECT 'ş', (SELECT max(placed) FROM orders) - 1",
            "(SELECT max(placed) FROM orders) is a time stored as text",
        ),
    ] {
        assert_contains(&twins.query(sql).json()["warnings"].to_string(), warning);
    }
    for sql in [
        "SELECT id FROM orders WHERE placed <= '2026-01-02'",
        "SELECT 'şşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşşş' FROM events, orders",
        "SELECT id AS stamp FROM orders WHERE stamp + 1 > 0",
        "SELECT id AS due FROM events WHERE due + 1 > 0",
        "SELECT wage + 1 FROM payroll",
        "SELECT sum(issued + 1) FROM badges",
    ] {
        assert_lacks(&twins.query(sql).ok(), "warnings");
    }
}

fn side_doors_are_closed() {
    let mut twins = Twins::start();
    for table in [
        "secret",
        "main.SECRET",
        "temp.staff",
        "wages",
        "sqlite_schema",
        "sqlite_master",
        "sqlite_temp_master",
        "dbstat",
        "pragma_table_list",
        "docs_content",
        "other_docs",
        "secret_makers",
    ] {
        assert_contains(
            &twins
                .query(&format!("SELECT count(*) FROM {table}"))
                .error(),
            "not found",
        );
        assert_contains(
            &twins
                .query(&format!("SELECT 1 WHERE 1 NOT IN {table}"))
                .error(),
            "not found",
        );
    }
    for sql in [
        "SELECT * FROM 'secret'",
        "SELECT * FROM main.'secret'",
        "SELECT * FROM 'main'.secret",
        "SELECT 1 IN 'secret'",
        "SELECT 1 IN main.'secret'",
        "SELECT 1 IN pragma_table_info('staff')",
        "SELECT * FROM secret()",
        "SELECT * FROM other_docs('a')",
        "SELECT * FROM (lines, secret)",
        "SELECT 1 FROM lines JOIN secret USING (id)",
        "SELECT 1 FROM lines JOIN staff ON 1, secret",
        "SELECT 1 FROM lines 'l', secret",
        "SELECT 1 FROM staff a JOIN staff b USING (wage)",
        "SELECT 'staff'.'wage' FROM staff",
        "SELECT \"long\" FROM staff",
        "SELECT yearly FROM staff",
        "SELECT rowid FROM badges",
        "SELECT rowid FROM lots",
        "SELECT * FROM stops",
        "SELECT last_insert_rowid()",
        "SELECT * FROM pragma_table_info('staff')",
        "PRAGMA table_info(staff)",
        "EXPLAIN QUERY PLAN SELECT * FROM orders",
    ] {
        assert_lacks(&twins.query(sql).error(), "branch =");
    }
    for column in ["stamp", "\"stamp\""] {
        let error = twins
            .query(&format!("SELECT 'ş' FROM orders ORDER BY {column}"))
            .error();
        assert_contains(&error, "no such column: stamp\nPosition: character 33");
    }
}

fn a_changed_or_replaced_file_is_judged_afresh() {
    let folder = Scratch::new();
    let create = |name, view| {
        let sql = format!(
            "CREATE TABLE t AS SELECT 1 AS a, 2 AS pay; CREATE VIEW v AS SELECT {view} AS a FROM t"
        );
        folder.sqlite(name, &sql)
    };
    let file = create("live.db", "a");
    let mut server = serve(&file, "hide_columns = ['t.pay*']");
    assert_eq!(server.rows("SELECT * FROM v"), "[[1]]");
    // Both files have the same `schema_version`.
    fs::rename(create("next.db", "pay"), &file).unwrap();
    assert_contains(&server.query("SELECT * FROM v").error(), "not found");
    assert_eq!(server.rows("SELECT * FROM t"), "[[1]]");
    folder.sqlite(
        "live.db",
        "ALTER TABLE t ADD b DEFAULT 3; ALTER TABLE t ADD pay_2 DEFAULT 4",
    );
    assert_eq!(server.rows("SELECT * FROM t"), "[[1,3]]");
}

fn writes_stay_within_what_is_visible() {
    let folder = Scratch::new();
    let file = folder.sqlite(
        "plant.db",
        "CREATE TABLE lines (id INTEGER PRIMARY KEY, hall); INSERT INTO lines VALUES (1, 'North');
         CREATE TABLE parts (id INTEGER PRIMARY KEY, line REFERENCES lines ON DELETE CASCADE);
         CREATE TABLE makers (id INTEGER PRIMARY KEY, name); INSERT INTO makers VALUES (1, 'a');
         CREATE TABLE codes (id INTEGER PRIMARY KEY ON CONFLICT REPLACE); INSERT INTO codes VALUES (1);
         CREATE TABLE loose (id);
         CREATE TABLE secret (maker REFERENCES makers ON UPDATE CASCADE, code REFERENCES codes ON DELETE CASCADE);
         INSERT INTO secret VALUES (1, 1);
         CREATE TABLE secret_broken (id REFERENCES loose (id))",
    );
    let mut server = serve(&file, "hide_tables = ['secret*']");
    let mut write = |sql: &str| server.call("execute_write", json!({"query": sql}));
    write("INSERT INTO parts VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET id = 2 RETURNING *").ok();
    assert_contains(
        &write("INSERT INTO parts VALUES (2, 9)").error(),
        "FOREIGN KEY",
    );
    write("DELETE FROM lines WHERE id = 1").ok();
    write("INSERT INTO makers VALUES (2, 'b'), (3, 'c')").ok();
    write("UPDATE makers SET name = 'z' WHERE id = 1").ok();
    for sql in [
        "UPDATE makers SET rowid = 7 WHERE id = 1",
        "UPDATE makers SET 'id' = 7 WHERE name = 'z'",
        "REPLACE INTO makers VALUES (1, 'b')",
        "INSERT INTO codes VALUES (1)",
    ] {
        assert_contains(&write(sql).error(), "refused");
    }
    assert_lacks(
        &write("INSERT INTO loose VALUES (1), (2)").error(),
        "secret",
    );
    assert_eq!(server.rows("SELECT count(*) FROM parts"), "[[0]]");
}
