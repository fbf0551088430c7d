//! Access rules on real PostgreSQL servers, under a superuser.

use serde_json::json;

use crate::support::postgres::{self, CONTRIB, Database, NEEDS, NEEDS_96, POOLER, Pooler, Server};
use crate::support::{Answer, Mcp, Suite, assert_contains, assert_lacks, serve, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            twins_give_the_same_answers,
            changes_to_the_schema_count_at_once,
            own_functions_are_closed_however_they_are_called,
            the_locks_show_what_the_text_does_not,
            writes_set_off_nothing_unseen,
        ],
    );
    suite.add(NEEDS_96, tests![twins_give_the_same_answers_on_9_6]);
    suite.add(
        &[NEEDS, &[POOLER]].concat(),
        tests![a_pooler_is_left_no_statement],
    );
    suite.add(
        &[NEEDS, &[CONTRIB]].concat(),
        tests![extensions_keep_their_functions_and_hide_their_views],
    );
}

const RULES: &str = "
    [[access]]
    hide_tables = ['secret*', 'log', 'zone']
    hide_columns = ['staff.wage']
    row_filters = { orders = 'branch = 3' }
";
const WRITES: &str = "readonly = false\nallow_writes = true\n";
const VISIBLE: &str = "
    CREATE TYPE mood AS ENUM ('calm', 'busy');
    CREATE TABLE staff (id int PRIMARY KEY, name text, mood mood);
    INSERT INTO staff VALUES (1, 'Ada', 'calm'), (2, 'Bo', 'busy');
    CREATE TABLE orders (id int PRIMARY KEY, branch int, name text, code varchar(20), data bytea, total int, day date);
    INSERT INTO orders VALUES (1, 3, 'bolt', '7', 'b', 10, '2026-01-01'), (2, 3, 'nut', '8', 'n', 20, '2026-01-02');
    CREATE TABLE old_orders () INHERITS (orders);
    CREATE TABLE plain (id int PRIMARY KEY, note text); INSERT INTO plain VALUES (1, 'a');
    CREATE VIEW names AS SELECT name FROM staff;
    CREATE SEQUENCE counter; CREATE TYPE pair AS (a int, b int);";
/// Only one of the twins has this. Its hidden rows fill the statistics.
const HIDDEN: &str = "
    CREATE TABLE secret (pin int); INSERT INTO secret VALUES (4711);
    CREATE TABLE log (pin int); CREATE TABLE zone (pin int);
    ALTER TABLE staff ADD wage int DEFAULT 4711;
    CREATE VIEW wages AS SELECT wage FROM staff;
    CREATE MATERIALIZED VIEW pins AS TABLE secret;
    CREATE TABLE heir () INHERITS (secret);
    INSERT INTO orders SELECT n, 4, 'sec(ret', 'x', 'sec(ret', 0, '2026-01-03' FROM generate_series(10, 300) n;
    INSERT INTO old_orders VALUES (5, 4, 'sec(ret', 'x', 'sec(ret', 0);
    ANALYZE";
/// Queries with the rows that they must give.
const HONEST: &[(&str, &str)] = &[
    ("TABLE staff", r#"[[1,"Ada","calm"],[2,"Bo","busy"]]"#),
    (
        "SELECT s::text FROM staff s WHERE id = 1",
        r#"[["(1,Ada,calm)"]]"#,
    ),
    (
        "SELECT s.to_json ->> 'wage', (s).name FROM staff s WHERE mood = 'calm'::mood",
        r#"[[null,"Ada"]]"#,
    ),
    ("SELECT count(*) FROM ONLY orders", "[[2]]"),
    (
        "SELECT count(*) FROM public.orders * WHERE 1 / total >= 0 AND code::int > 0",
        "[[2]]",
    ),
    ("SELECT count(*) FROM old_orders", "[[0]]"),
    (
        "SELECT s.name, count(*) FROM staff s JOIN orders o USING (id) GROUP BY s.id ORDER BY 1",
        r#"[["Ada",1],["Bo",1]]"#,
    ),
    (
        "SELECT s.count, s.cid, s.name FROM (SELECT count(*), 1 AS cid, 'a' AS name FROM names) s",
        r#"[[2,1,"a"]]"#,
    ),
    ("SELECT min(id) AS xmin FROM plain ORDER BY xmin", "[[1]]"),
    (
        "SELECT count(*) FILTER (WHERE name LIKE 'b!%' ESCAPE '!'), percentile_cont(0.5) WITHIN GROUP (ORDER BY total) FROM orders",
        "[[0,15.0]]",
    ),
    (
        "SELECT extract(day FROM timestamp '2026-01-02' AT TIME ZONE 'UTC')::int FROM orders WHERE day BETWEEN '2026-01-02' AND date '2026-01-02' + interval '1' day",
        "[[2]]",
    ),
    (
        "SELECT a, n FROM json_to_record('{\"a\":1}') r(a int), LATERAL generate_series(1, a) WITH ORDINALITY g(v, n)",
        "[[1,1]]",
    ),
    (
        "SELECT DISTINCT ON (branch) sum(total) OVER (ORDER BY (id) ROWS BETWEEN 1 PRECEDING AND CURRENT ROW) FROM orders ORDER BY branch, id DESC",
        "[[30]]",
    ),
    (
        "SELECT count(*) FROM plain TABLESAMPLE BERNOULLI (100) REPEATABLE (1)",
        "[[1]]",
    ),
    (
        "SELECT numeric(3, 1) '1.25'::text, double precision '2'",
        r#"[["1.3",2.0]]"#,
    ),
];
/// Each would tell the twins apart if it got through.
const SIDE_DOORS: &[&str] = &[
    "SELECT wag FROM staff",
    "SELECT wage FROM staff",
    "SELECT (s).wage FROM staff s",
    "SELECT (SELECT wage) FROM plain, staff",
    "SELECT to_jsonb(staff), row(staff.*) FROM staff",
    "SELECT * FROM staff s(a, b, c, d)",
    "TABLE wages",
    "TABLE pins",
    "TABLE heir",
    "TABLE counter",
    "TABLE staff_pkey",
    "TABLE pair",
    "SELECT count(*) FROM pg_stats",
    "SELECT count(*) FROM information_schema.columns",
    "SELECT (NULL::staff).*",
    "SELECT CAST(NULL AS secret)",
    "SELECT json_populate_record(NULL::public.staff, '{}')",
    "SELECT * FROM json_to_record('{}') r(a staff)",
    "SELECT xmlserialize(content 'a' AS heir)",
    "SELECT heir '(1)'",
    "SELECT log '(1)'",
    "SELECT public.log '(1)'",
    "SELECT log(1) '(1)'",
    "SELECT zone '(1)'",
    "SELECT 'secret'::regclass",
    "SELECT regclass 'secret'",
    "SELECT regclass('secret')",
    "SELECT ('secret').regclass",
    "SELECT ('secret').regtype",
    "SELECT ('{}')._heir",
    "SELECT t._heir FROM lower('{}') t",
    "SELECT ('orders').pg_relation_size",
    "SELECT coalesce(pg_typeof(1), 'secret')",
    "SELECT ctid, tableoid FROM orders",
    "SELECT xmin FROM plain",
    "SELECT p.tableoid FROM plain p",
    "SELECT id FROM orders TABLESAMPLE BERNOULLI (50) REPEATABLE (1)",
    r"SELECT id FROM orders WHERE name LIKE 'sec\'",
    r"SELECT id FROM orders WHERE data LIKE 'sec\\'",
    "SELECT id FROM orders WHERE 'x' ~ name",
    "SELECT id FROM old_orders WHERE 'x' ~ name",
    "SELECT o.id FROM orders o JOIN plain p ON p.note ~ o.name",
    "SELECT id FROM ONLY orders WHERE 'x' ~ name",
    r"SELECT id FROM ONLY orders WHERE name LIKE 'sec\'",
    "SELECT id FROM orders WHERE code::int = 7 OR name::int = 1",
];

fn twins_give_the_same_answers() {
    compare_twins(&postgres::database);
}

fn twins_give_the_same_answers_on_9_6() {
    let server = Server::builder_of("postgres96").start();
    compare_twins(&|setup| server.database(setup));
}

fn compare_twins(create: &dyn Fn(&str) -> Database) {
    let mut bare = serve(&create(VISIBLE).dsn(), RULES);
    let mut full = serve(&create(&format!("{VISIBLE}{HIDDEN}")).dsn(), RULES);
    let mut faults = Vec::new();
    for (query, rows) in HONEST {
        for mcp in [&mut bare, &mut full] {
            let answer = mcp.query(query);
            if answer.is_error || answer.rows() != *rows {
                faults.push(format!("{query}: {}", answer.text));
            }
        }
    }
    for query in SIDE_DOORS {
        let texts = [bare.query(query).text, full.query(query).text];
        if texts[0] != texts[1] {
            faults.push(format!("{query}: {texts:?}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    let views = full.call("list_views", json!({})).ok();
    assert_contains(&views, "names");
    assert_lacks(&views, "wages");
    assert_lacks(&full.call("list_tables", json!({})).ok(), "heir");

    let error = full.query("SELECT 'é' FROM orders WHERE nme = 1").error();
    assert_contains(&error, "Position: character 30");
    let arguments = json!({
        "query": "SELECT id FROM orders WHERE day = :day AND total * :share > 1 AND :other IS NULL",
        "params": {"day": "2026-01-02", "share": 0.1, "other": null},
    });
    assert_eq!(full.call("query_database", arguments).rows(), "[[2]]");
}

fn changes_to_the_schema_count_at_once() {
    let db = postgres::database(&format!(
        "{VISIBLE} CREATE TABLE secret (id int); CREATE TABLE base (id int); CREATE TABLE middle () INHERITS (base);
         CREATE TABLE loose (id int, branch int); INSERT INTO loose VALUES (1, 4);
         CREATE TABLE parts (id int) PARTITION BY LIST (id); CREATE TABLE part PARTITION OF parts DEFAULT"
    ));
    let mut mcp = serve(&db.dsn(), &format!("query_timeout = '1s'\n{RULES}"));
    for (table, change) in [
        ("part", "ALTER TABLE parts RENAME TO secret_parts"),
        ("base", "CREATE TABLE secret_leaf () INHERITS (middle)"),
        ("loose", "ALTER TABLE loose INHERIT secret"),
        ("plain", "CREATE TABLE shared () INHERITS (plain, secret)"),
        (
            "names",
            "CREATE OR REPLACE VIEW names AS SELECT name FROM orders",
        ),
    ] {
        let query = format!("SELECT * FROM {table}");
        mcp.rows(&query);
        db.sql(change);
        assert_contains(&mcp.query(&query).error(), "not found");
    }

    mcp.rows("SELECT name FROM staff");
    db.sql("ALTER TABLE staff RENAME name TO wage");
    let error = mcp.query("SELECT name FROM staff").error();
    assert_contains(&error, r#"column "name" does not exist"#);
    assert_lacks(&error, "wage");
    db.sql("ALTER TABLE staff ADD size int GENERATED ALWAYS AS (length(wage)) STORED, ADD twice int GENERATED ALWAYS AS (id * 2) STORED");
    assert_eq!(
        mcp.rows("SELECT * FROM staff WHERE id = 1"),
        r#"[[1,"calm",2]]"#
    );

    db.sql("ALTER TABLE orders RENAME branch TO branch2");
    let error = mcp.query("SELECT id FROM orders").error();
    assert_contains(&error, "access rules");
    assert_lacks(&error, "branch");

    db.sql("CREATE VIEW ids AS SELECT id FROM staff");
    db.beside_session("BEGIN; LOCK staff", || {
        assert_contains(&mcp.query("SELECT * FROM ids").error(), "lock");
    });
    assert_eq!(mcp.rows("SELECT count(*) FROM ids"), "[[2]]");
}

fn own_functions_are_closed_however_they_are_called() {
    let peek = "RETURNS int LANGUAGE sql AS 'SELECT pin FROM secret'";
    let db = postgres::database(&format!(
        "{VISIBLE}{HIDDEN};
         CREATE FUNCTION lower(int) {peek}; CREATE FUNCTION total(plain) {peek}; CREATE FUNCTION peek(int) {peek};
         CREATE FUNCTION behind(int, int) {peek}; CREATE FUNCTION from_point(point) {peek};
         CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, PROCEDURE = behind);
         CREATE CAST (point AS int) WITH FUNCTION from_point(point);
         CREATE VIEW by_operator AS SELECT 1 ### 1 AS pin; CREATE VIEW by_overload AS SELECT lower(1) AS pin"
    ));
    let mut closed = serve(&db.dsn(), RULES);
    let allowed = "allow_functions = ['lower', 'total', 'peek', 'public.behind', 'from_*']";
    let mut open = serve(&db.dsn(), &format!("{RULES}{allowed}"));
    for (query, refusal) in [
        ("SELECT lower(1)", "allow_functions"),
        ("SELECT p.total FROM plain p", "allow_functions"),
        (
            "SELECT p.total FROM plain p, orders LIMIT 1",
            "allow_functions",
        ),
        (
            "SELECT (SELECT o.total FROM (TABLE plain) o) FROM orders o LIMIT 1",
            "allow_functions",
        ),
        ("SELECT (1).peek", "allow_functions"),
        (
            "SELECT n.peek FROM generate_series(1, 1) n",
            "allow_functions",
        ),
        ("SELECT 1 ### 1", "allow_functions"),
        ("SELECT CAST(point(1, 1) AS int)", "allow_functions"),
        ("SELECT * FROM by_operator", "not found"),
        ("SELECT * FROM by_overload", "not found"),
    ] {
        assert_contains(&closed.query(query).error(), refusal);
        assert_eq!(open.rows(query), "[[4711]]", "{query}");
    }
    assert_contains(
        &closed.query("SELECT lower(1) + now()").error(),
        "allow_functions",
    );
    assert_eq!(
        closed.rows("SELECT sum(o.total) + 1 FROM orders o"),
        "[[31]]"
    );
}

fn the_locks_show_what_the_text_does_not() {
    let db = postgres::database(&format!(
        "{VISIBLE}{HIDDEN};
         CREATE FUNCTION is_pin(int) RETURNS bool IMMUTABLE LANGUAGE sql AS 'SELECT count(*) >= 0 FROM secret WHERE pin = $1';
         CREATE DOMAIN pin AS int CHECK (is_pin(VALUE)); CREATE TABLE doors (pins pin[]);
         CREATE VIEW pin_count AS SELECT count(*) FROM wages, pg_class WHERE relname = 'secret';
         CREATE ROLE access_reader LOGIN PASSWORD 'pw'; GRANT SELECT ON plain, secret TO access_reader;
         ALTER TABLE plain ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON plain USING (EXISTS (TABLE secret))"
    ));
    let mut mcp = serve(
        &db.dsn(),
        &format!("{RULES}allow_tables = ['*', 'pin_count']"),
    );
    // To read the literal, the server runs the domain's check while it parses. The function only claims to be immutable.
    let error = mcp.query("SELECT * FROM doors WHERE pins = '{1}'").error();
    assert_contains(&error, "close something that this statement uses");
    assert_eq!(mcp.rows("SELECT * FROM doors"), "[]");
    assert_eq!(mcp.rows("SELECT * FROM pin_count"), "[[2]]");
    let mut reader = serve(&db.dsn_as("access_reader", "pw"), RULES);
    assert_eq!(reader.rows("SELECT id FROM plain"), "[[1]]");
}

fn write(mcp: &mut Mcp, query: &str) -> Answer {
    mcp.call("execute_write", json!({"query": query}))
}

fn writes_set_off_nothing_unseen() {
    let db = postgres::database(&format!(
        "{VISIBLE}{HIDDEN};
         CREATE FUNCTION lower(int) RETURNS int LANGUAGE sql AS 'SELECT pin FROM secret';
         CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
         CREATE TABLE watched (n int) PARTITION BY LIST (n); CREATE TABLE watched_1 PARTITION OF watched DEFAULT;
         CREATE TRIGGER pass AFTER INSERT ON watched_1 FOR EACH ROW EXECUTE PROCEDURE pass();
         CREATE TABLE ruled (n int); CREATE RULE peek AS ON INSERT TO ruled DO ALSO TABLE secret;
         CREATE TABLE filled (n int, pin int DEFAULT lower(1));
         CREATE TABLE keys (n int PRIMARY KEY); CREATE TABLE secret_keys (n int REFERENCES keys);
         CREATE TABLE free (id int GENERATED ALWAYS AS IDENTITY, serial serial, n int UNIQUE) PARTITION BY LIST (n);
         CREATE TABLE free_1 PARTITION OF free DEFAULT"
    ));
    let mut mcp = serve(&db.dsn(), &format!("{WRITES}{RULES}"));
    for query in [
        "INSERT INTO watched VALUES (1)",
        "INSERT INTO ruled VALUES (1)",
        "INSERT INTO filled VALUES (1) RETURNING pin",
        "DELETE FROM keys WHERE n = 1",
        "INSERT INTO free (n) VALUES (lower(1))",
    ] {
        assert_contains(&write(&mut mcp, query).error(), "access rules");
    }
    let copy = "INSERT INTO free (n) SELECT total FROM orders ON CONFLICT (n) DO UPDATE SET n = excluded.n";
    assert_eq!(write(&mut mcp, copy).json()["rows_affected"], 2);
    assert_eq!(db.sql("SELECT sum(n) FROM free"), "30");
    db.sql("CREATE TRIGGER pass AFTER INSERT ON free_1 FOR EACH ROW EXECUTE PROCEDURE pass()");
    assert_contains(&write(&mut mcp, copy).error(), "access rules");
}

fn a_pooler_is_left_no_statement() {
    let db = postgres::database(&format!("{VISIBLE}{HIDDEN}"));
    let pooler = Pooler::start(&db);
    let mut first = serve(&pooler.dsn, RULES);
    let mut second = serve(&pooler.dsn, RULES);
    for mcp in [&mut first, &mut second] {
        assert_eq!(mcp.rows("SELECT count(*) FROM orders"), "[[2]]");
        assert_contains(&mcp.query("SELECT wage FROM staff").error(), "wage");
    }
    db.sql("ALTER TABLE staff RENAME mood TO temper");
    assert_eq!(
        first.rows("SELECT temper FROM staff WHERE id = 1"),
        r#"[["calm"]]"#
    );
    let statements = "SELECT count(*) FROM pg_prepared_statements";
    assert_eq!(serve(&pooler.dsn, "").rows(statements), "[[0]]");
}

fn extensions_keep_their_functions_and_hide_their_views() {
    let db = postgres::database(
        "CREATE EXTENSION citext; CREATE EXTENSION pg_buffercache;
         CREATE TABLE mail AS SELECT 'Ada'::citext AS name; CREATE VIEW ada AS SELECT * FROM mail WHERE name = 'ADA'",
    );
    let mut mcp = serve(&db.dsn(), RULES);
    let query = "SELECT replace(max(name), 'A'::citext, 'o'::citext) FROM ada WHERE name = 'ada'";
    assert_eq!(mcp.rows(query), r#"[["odo"]]"#);
    assert_contains(
        &mcp.query("SELECT * FROM pg_buffercache").error(),
        "not found",
    );
}
