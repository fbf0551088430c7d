//! Access rules on MySQL, MySQL 5.7 and MariaDB: their names, their syntax, and above all their warnings.

use serde_json::json;

use crate::support::mysql::{Database, Flavor};
use crate::support::{Answer, Mcp, Suite, assert_contains, serve};

/// A named test that runs on the flavor that it is given.
type Test = (&'static str, fn(Flavor));

const TESTS: &[Test] = &[
    (
        "hidden_data_changes_no_answer",
        hidden_data_changes_no_answer,
    ),
    ("honest_queries_work", honest_queries_work),
    (
        "a_change_of_schema_counts_at_once",
        a_change_of_schema_counts_at_once,
    ),
    (
        "a_write_reaches_nothing_hidden",
        a_write_reaches_nothing_hidden,
    ),
];

/// `orders` has a filter that cannot warn, and `loose` and `parts` have ones that can.
const RULES: &str = "
    [[access]]
    hide_tables = ['secret*']
    hide_columns = ['staff.wage', 'staff.ücret']
    row_filters = { orders = 'branch = 3', loose = 'site = 3 + 0 * rand()', parts = 'id IN (SELECT id FROM secret_ids)' }";
const WRITABLE: &str = "readonly = false\nallow_writes = true\n";
const TABLES: &str = "
    CREATE TABLE orders (id int PRIMARY KEY, branch int, code varchar(20), day date, at time, flags bit(8),
        ratio float, tag varbinary(4), KEY (code));
    INSERT INTO orders VALUES (1, 3, '10', '2020-01-01', '10:00', 48, 16.1, 0xff00),
        (3, 3, 'abc', '2020-01-03', '11:00', 0, 2, 0x01), (5, 3, '99999', NULL, NULL, 1, 3, 0x02);
    CREATE TABLE loose (id int PRIMARY KEY, site varchar(9), code varchar(20));
    INSERT INTO loose VALUES (1, '3', '10');
    CREATE TABLE parts (id int PRIMARY KEY, code varchar(20));
    INSERT INTO parts VALUES (1, '10');
    CREATE TABLE secret_ids (id int);
    INSERT INTO secret_ids VALUES (1), (1), (7), (8), (9), (10), (11);
    CREATE TABLE staff (id int PRIMARY KEY, name varchar(20), wage int, ücret int, yearly int AS (wage * 12),
        yıllık int AS (ücret * 12), label varchar(30) AS (concat(name, '''s')));
    INSERT INTO staff (id, name, wage, ücret) VALUES (1, 'Ada', 50, 50), (2, 'Bo', 70, 70);
    CREATE TABLE notes (id int PRIMARY KEY AUTO_INCREMENT, body varchar(20));
    CREATE TABLE secret (id int, code float) ENGINE=MyISAM;
    CREATE TABLE merged (id int, code float) ENGINE=MERGE UNION=(secret);
    CREATE VIEW names AS SELECT s.id, concat(s.name, '\\\\') name FROM staff s JOIN notes n USING (id);
    CREATE VIEW wages AS SELECT id, ücret pay FROM staff;
    CREATE FUNCTION nvl(a int, b int) RETURNS int READS SQL DATA RETURN (SELECT max(wage) FROM staff);
    CREATE FUNCTION `sum`(a int) RETURNS int READS SQL DATA RETURN (SELECT max(wage) FROM staff);
    CREATE VIEW called AS SELECT `sum`(1) pay;";
const HIDDEN_CHANGES: &str = "
    INSERT INTO orders VALUES (2, 4, 'SECRET', '2020-01-02', '12:00', 7, 1, 0x03), (4, NULL, '0x', NULL, NULL, 0, 0, '');
    INSERT INTO loose VALUES (2, 'SECRET', 'SECRET'), (4, '4', 'SECRET');
    INSERT INTO parts VALUES (2, 'SECRET');
    UPDATE staff SET wage = 777, ücret = 777;
    INSERT INTO secret VALUES (777, 777);
    CREATE TABLE secret_new (ratio int, tag int) ENGINE=MyISAM;";

pub fn register(suite: &mut Suite) {
    for flavor in Flavor::ALL {
        for &(name, test) in TESTS {
            let name = format!("access::mysql::{name}::{}", flavor.name());
            suite.case(flavor.needs(), &name, move || test(flavor));
        }
    }
}

/// An answer without its hint, which a busy machine may have no time for.
pub fn describe(query: &str, answer: &Answer) -> String {
    let text = answer.text.split(r#","hint":"#).next().unwrap();
    // A warning may quote the clock.
    let is_clock = |letter: char| query.contains("now()") && letter.is_ascii_digit();
    format!(
        "{query}: {}",
        text.trim_end_matches('}').replace(is_clock, "")
    )
}

fn create_plant(flavor: Flavor) -> Database {
    let db = flavor.database(TABLES);
    if flavor == Flavor::MariaDb {
        db.sql(
            "ALTER TABLE staff ADD bonus int INVISIBLE DEFAULT (wage + 1); CREATE SEQUENCE counter",
        );
    }
    db
}

fn hidden_data_changes_no_answer(flavor: Flavor) {
    let db = create_plant(flavor);
    let queries = [
        "SELECT id FROM orders WHERE code = 10",
        "SELECT id FROM orders WHERE id = 2 AND code + 1 > 0 AND exp(length(code) * 1000) > 0",
        "SELECT id FROM orders WHERE id = 2 AND day = date(1)",
        "SELECT id FROM orders WHERE id = 2 AND day = now() + 999",
        "SELECT id FROM orders WHERE id = 2 AND day = now() + now()",
        "SELECT id FROM orders WHERE id = 2 AND day = now() - INTERVAL 'x' DAY",
        "SELECT id FROM orders WHERE id = 2 AND day = now() + INTERVAL 1e9 DAY",
        "SELECT CAST(code AS decimal(2, 0)) FROM orders WHERE id > 0",
        "SELECT id FROM orders LIMIT 9 ROWS EXAMINED 4",
        "SELECT (SELECT count(*) FROM orders) + 18446744073709551615",
        "SELECT (SELECT count(*) FROM orders), (SELECT max(id) FROM parts)",
        "SELECT id,, code FROM orders",
        "SELECT * FROM loose",
        "SELECT count(*) FROM loose",
        "SELECT id, @@warning_count FROM loose",
        "SELECT id FROM loose WHERE code + 1 > 0",
        "SELECT code, count(*) FROM loose WHERE id = 4",
        "SELECT id FROM parts ORDER BY code + 1",
        "SELECT code, count(*) FROM parts WHERE id = 2",
        "SELECT * FROM staff",
        "SELECT yearly FROM staff",
        "SELECT yıllık FROM staff",
        "SELECT DEFAULT(bonus) FROM staff",
        "SELECT * FROM wages",
        "SELECT * FROM called",
        "SELECT * FROM merged",
        "SELECT * FROM secret_new",
        "SELECT * FROM `#mysql50#secret`",
        "SELECT * FROM `#mysql50#staff`",
        "SELECT * FROM SECRET",
        "SELECT * FROM .secret",
        "SELECT * FROM notes RIGHT JOIN .secret ON 1",
        "SELECT id, 1.from secret",
        "SELECT id, 1e0from secret",
        "SELECT id, 1.0from secret",
        "SELECT id, .1from secret",
        "SELECT id, \\Nfrom secret",
        "SELECT id, @a.from secret",
        "SELECT * FROM { oj secret LEFT JOIN notes ON 1 }",
        "SELECT * FROM staff PARTITION (p0), secret",
        "SELECT nvl(1, 2)",
        "SELECT sum (1)",
        "SELECT sum/**/(1)",
        "SELECT `sum`(1)",
        "SELECT { fn `sum`(1) }",
        "SELECT PREVIOUS VALUE FOR secret_new",
        "SELECT * FROM counter",
        "SELECT table_name FROM INFORMATION_SCHEMA.tables",
        "SELECT * FROM mysql.innodb_table_stats",
    ];
    let with_params = [
        (
            "SELECT id FROM orders WHERE id = 2 AND at = :v",
            json!("2020-01-01"),
        ),
        (
            "SELECT id FROM orders secret_new WHERE ratio = :v",
            json!(16.1),
        ),
        (
            "SELECT id FROM orders secret_new WHERE tag = :v",
            json!("0xff00"),
        ),
    ];
    // The loosest mode lets a column stand beside an aggregate.
    let mcp = &mut serve(
        &format!("{}?sql_mode=NO_ENGINE_SUBSTITUTION", db.dsn()),
        RULES,
    );
    let mut ask_all = || {
        let mut answers = Vec::from(queries.map(|query| describe(query, &mcp.query(query))));
        for (query, value) in &with_params {
            let answer = mcp.call(
                "query_database",
                json!({"query": query, "params": {"v": value}}),
            );
            answers.push(describe(query, &answer));
        }
        answers
    };
    let before = ask_all();
    db.sql(HIDDEN_CHANGES);
    for (before, after) in before.iter().zip(ask_all()) {
        assert_eq!(*before, after);
        assert!(
            !after.contains("branch") && !after.contains("secret_ids"),
            "{after}"
        );
    }
}

fn honest_queries_work(flavor: Flavor) {
    let db = create_plant(flavor);
    db.sql(HIDDEN_CHANGES);
    let other = flavor.database("CREATE TABLE far (id int); INSERT INTO far VALUES (8)");
    let mcp = &mut serve(&db.dsn(), RULES);
    db.sql("INSERT INTO notes VALUES (1, 'x')");
    let far = format!("SELECT id FROM {}.far", other.name);
    assert_contains(&mcp.query(&far).error(), "Table not found");
    let opened = format!("{RULES}\nallow_tables = ['*', '{}.*']", other.name);
    assert_eq!(serve(&db.dsn(), &opened).rows(&far), "[[8]]");
    let qualified = format!("SELECT {0}.staff.name FROM {0}.staff WHERE id = 1", db.name);
    for (query, rows) in [
        ("SELECT * FROM staff WHERE id = 1", r#"[[1,"Ada","Ada's"]]"#),
        ("SELECT * FROM names", r#"[[1,"Ada\\"]]"#),
        (&qualified, r#"[["Ada"]]"#),
        (
            "SELECT flags FROM orders WHERE id + 0 < 4 ORDER BY id",
            "[[48],[0]]",
        ),
        (
            "SELECT sum(id), count(*) FROM orders FORCE INDEX (code)",
            r#"[["9",3]]"#,
        ),
        ("SELECT id FROM orders ORDER BY id LIMIT 1, 1", "[[3]]"),
        (
            "SELECT o.id, o.code FROM orders o WHERE o.id + 0 = 1 GROUP BY o.id",
            r#"[[1,"10"]]"#,
        ),
        (
            "SELECT s.id, s.name, count(*) FROM staff s JOIN orders o USING (id) GROUP BY s.id",
            r#"[[1,"Ada",1]]"#,
        ),
        (
            "SELECT group_concat(code ORDER BY id SEPARATOR '/') FROM orders",
            r#"[["10/abc/99999"]]"#,
        ),
        (
            "SELECT extract(YEAR FROM day), trim(LEADING '1' FROM code) FROM orders WHERE id = 1",
            r#"[[2020,"0"]]"#,
        ),
        (
            "SELECT convert(name USING latin1), CAST(id AS char(2)) FROM staff WHERE id = 2",
            r#"[["Bo","2"]]"#,
        ),
        ("SELECT count(*) FROM parts", "[[1]]"),
        ("SELECT @@session.time_zone FROM DUAL", r#"[["SYSTEM"]]"#),
    ] {
        assert_eq!(mcp.rows(query), rows, "{query}");
    }
    for (column, value) in [("ratio", json!(16.1)), ("tag", json!("0xff00"))] {
        let query = format!("SELECT id FROM orders o WHERE o.{column} = :v AND id + 0 > 0");
        let answer = mcp.call(
            "query_database",
            json!({"query": query, "params": {"v": value}}),
        );
        assert_eq!(answer.rows(), "[[1]]", "{query}");
    }

    assert_contains(
        &mcp.query("SELECT id FROM orders WHERE code = 10").ok(),
        "value: 'abc'",
    );
    assert_contains(
        &mcp.query("SELECT code + 1 FROM loose").ok(),
        "withhold the server's warnings",
    );
    assert!(
        mcp.query("SELECT * FROM loose")
            .json()
            .get("warnings")
            .is_none()
    );
    assert_contains(
        &mcp.query("SELECT id,, code FROM orders").error(),
        " code FROM",
    );
}

fn a_change_of_schema_counts_at_once(flavor: Flavor) {
    let db = create_plant(flavor);
    // This mode changes how the server writes a definition.
    let mcp = &mut serve(&format!("{}?sql_mode=ANSI", db.dsn()), RULES);
    let staff = r#"SELECT * FROM "staff" WHERE id = 1"#;
    assert_eq!(mcp.rows(staff), r#"[[1,"Ada","Ada's"]]"#);
    assert_eq!(mcp.rows("SELECT * FROM names"), "[]");
    assert_eq!(mcp.rows("SELECT * FROM notes"), "[]");
    db.sql("ALTER TABLE staff MODIFY label varchar(30) AS (wage), ADD room int DEFAULT 7");
    assert_eq!(mcp.rows(staff), r#"[[1,"Ada",7]]"#);
    db.sql("ALTER VIEW names AS SELECT id, wage name FROM staff; DROP TABLE notes; CREATE VIEW notes AS SELECT * FROM secret");
    for query in ["SELECT * FROM names", "SELECT * FROM notes"] {
        assert_contains(&mcp.query(query).error(), "not found");
    }

    if flavor == Flavor::MariaDb {
        // The server would say whether there is a table of this name.
        let oracle = &mut serve(&format!("{}?sql_mode=ORACLE", db.dsn()), RULES);
        assert_contains(
            &oracle.query("SELECT secret.currval").error(),
            "access rules close",
        );
    }

    // Such an account gets no version of the table.
    let narrow = &mut serve(&db.account("c", "SELECT (id, name)", "staff"), RULES);
    assert_eq!(
        narrow.rows("SELECT * FROM staff WHERE id = 2"),
        r#"[[2,"Bo"]]"#
    );
}

fn a_write_reaches_nothing_hidden(flavor: Flavor) {
    let db = create_plant(flavor);
    db.sql(HIDDEN_CHANGES);
    db.sql(
        "CREATE TABLE heads (id int PRIMARY KEY);
         CREATE TABLE secret_lines (head int, FOREIGN KEY (head) REFERENCES heads (id) ON DELETE CASCADE);
         CREATE TABLE watched (id int);
         CREATE TRIGGER copy BEFORE INSERT ON watched FOR EACH ROW SET NEW.id = (SELECT max(wage) FROM staff)",
    );
    let write = |mcp: &mut Mcp, query: &str| mcp.call("execute_write", json!({"query": query}));
    let config = format!("{WRITABLE}{RULES}");
    let mcp = &mut serve(&db.dsn(), &config);
    write(
        mcp,
        "INSERT INTO notes (body) SELECT code FROM orders WHERE id < 3",
    )
    .ok();
    write(mcp, "INSERT INTO notes (body) VALUES ('b')").ok();
    let dry_run =
        json!({"query": "UPDATE notes secret SET body = 'c' WHERE id = 1", "dry_run": true});
    mcp.call("execute_write", dry_run).ok();
    for query in [
        "DELETE FROM heads WHERE id = 1",
        "INSERT INTO watched VALUES (1)",
        "INSERT INTO notes (body) SELECT code FROM loose",
    ] {
        assert_contains(&write(mcp, query).error(), "access rules");
    }
    // This account cannot tell that the table has no trigger, or that no key refers to it.
    let blind = &mut serve(&db.account("b", "SELECT, INSERT", "notes"), &config);
    assert_contains(
        &write(blind, "INSERT INTO notes (body) VALUES ('d')").error(),
        "access rules",
    );
    assert_eq!(db.sql("SELECT body FROM notes ORDER BY id"), "10\nb");
}
