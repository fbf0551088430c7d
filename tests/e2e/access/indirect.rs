//! Ways to hidden data that do not name it: through a filter's own terms, a key, a type or a second rule.

use serde_json::json;

use crate::support::mysql::Flavor;
use crate::support::postgres::{self, NEEDS};
use crate::support::{Answer, Mcp, Need, Scratch, Suite, assert_contains, serve, tests};

const WRITABLE: &str = "readonly = false\nallow_writes = true\n[[access]]\n";
const ORDERS: &str = "
    CREATE TABLE orders (id integer PRIMARY KEY, branch int, client int, note text);
    INSERT INTO orders VALUES (1, 3, 1, '10'), (2, 4, 1, 'HIDDEN'), (3, 3, 2, '30');
    CREATE TABLE clients (id integer PRIMARY KEY); INSERT INTO clients VALUES (1), (2), (3);";

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            a_caller_cannot_change_what_a_sqlite_filter_means,
            a_rule_for_a_sqlite_view_opens_it_only_if_it_hides_the_same,
            sqlite_rowid_is_the_tables_own_or_refused,
        ],
    );
    suite.add(
        NEEDS,
        tests![
            keys_and_domains_tell_nothing_on_postgres,
            a_fenced_subquery_on_postgres_gets_the_outer_rows_key
        ],
    );
    for flavor in Flavor::ALL {
        let name = format!(
            "access::indirect::rejected_rows_stay_out::{}",
            flavor.name()
        );
        suite.case(flavor.needs(), &name, move || {
            rejected_rows_stay_out(flavor)
        });
    }
}

fn write(mcp: &mut Mcp, query: &str) -> Answer {
    mcp.call("execute_write", json!({"query": query}))
}

fn a_caller_cannot_change_what_a_sqlite_filter_means() {
    let folder = Scratch::new();
    let sql = "CREATE TABLE mine (id); INSERT INTO mine VALUES (1); CREATE VIEW ours AS SELECT id FROM mine;
        CREATE TABLE posts (is_public, body); INSERT INTO posts VALUES (1, 'a'), (0, 'HIDDEN');
        CREATE TABLE quoted (state); INSERT INTO quoted VALUES ('open'), ('HIDDEN')";
    let file = folder.sqlite("a.db", &format!("{ORDERS}{sql}"));
    let filters = r#"row_filters = { posts = 'is_public = true', orders = 'id IN ours', quoted = 'state = "open"' }"#;
    let mcp = &mut serve(&file, &format!("{WRITABLE}{filters}"));
    for alias in ["AS \"true\"", "true", "'TRUE'"] {
        let query = format!(
            "SELECT value, 0 {alias} FROM json_each((SELECT json_group_array(body) FROM posts))"
        );
        assert_contains(&mcp.query(&query).error(), "access rules");
    }
    assert_eq!(
        mcp.rows("SELECT body, true FROM posts WHERE is_public IS NOT false"),
        r#"[["a",1]]"#
    );
    let query = "SELECT (SELECT state FROM quoted) FROM (SELECT 'HIDDEN' AS open)";
    assert_contains(&mcp.query(query).error(), "do not work");
    assert_contains(
        &write(mcp, "INSERT INTO mine VALUES (2)").error(),
        "depend on its rows",
    );
    write(mcp, "INSERT INTO clients VALUES (4)").ok();
    assert_eq!(mcp.rows("SELECT id FROM orders"), "[[1]]");
}

fn a_rule_for_a_sqlite_view_opens_it_only_if_it_hides_the_same() {
    let folder = Scratch::new();
    let views = "CREATE TABLE staff (name, wage); INSERT INTO staff VALUES ('Ada', 9);
        CREATE VIEW same AS SELECT * FROM staff; CREATE VIEW renamed AS SELECT name, wage * 8 daily FROM staff;
        CREATE VIEW all_orders AS SELECT id, branch FROM orders; CREATE VIEW late AS SELECT id FROM orders";
    let file = folder.sqlite("a.db", &format!("{ORDERS}{views}"));
    let rules = "[[access]]\nhide_columns = ['staff.wage', 'same.wage', 'renamed.name']
        row_filters = { orders = 'branch = 3', all_orders = 'BRANCH=3', late = 'id > 1' }";
    let mcp = &mut serve(&file, rules);
    assert_eq!(mcp.rows("SELECT * FROM same"), r#"[["Ada"]]"#);
    assert_eq!(
        mcp.rows("SELECT id FROM all_orders ORDER BY 1"),
        "[[1],[3]]"
    );
    for view in ["renamed", "late"] {
        assert_contains(
            &mcp.query(&format!("SELECT * FROM {view}")).error(),
            "Table not found",
        );
    }
}

fn sqlite_rowid_is_the_tables_own_or_refused() {
    let folder = Scratch::new();
    let mcp = &mut serve(
        &folder.sqlite("a.db", ORDERS),
        "[[access]]\nhide_columns = ['*.note']",
    );
    assert_eq!(
        mcp.rows("SELECT oid, rowid FROM orders WHERE id = 3"),
        "[[3,3]]"
    );
    let query = "SELECT id FROM clients WHERE EXISTS (SELECT * FROM orders WHERE rowid = 3)";
    assert_contains(&mcp.query(query).error(), "Name the columns");
}

fn keys_and_domains_tell_nothing_on_postgres() {
    let db = postgres::database(
        "CREATE TABLE secret (id int PRIMARY KEY); INSERT INTO secret VALUES (5);
         CREATE TABLE computed (id int, raw int, key int GENERATED ALWAYS AS (raw + 0) STORED REFERENCES secret);
         CREATE TABLE top (id int PRIMARY KEY, name text); INSERT INTO top VALUES (5);
         CREATE TABLE middle (top int REFERENCES top ON UPDATE CASCADE REFERENCES secret);
         CREATE FUNCTION is_known(int) RETURNS bool LANGUAGE sql AS 'SELECT $1 IN (TABLE secret)';
         CREATE DOMAIN known AS int CHECK (is_known(VALUE)); CREATE DOMAIN positive AS int CHECK (VALUE > 0);
         CREATE TABLE typed (id positive, one known, many known[]); INSERT INTO typed VALUES (1, 5, '{5}')",
    );
    let rules = format!("{WRITABLE}hide_tables = ['secret']\n");
    let mcp = &mut serve(&db.dsn(), &rules);
    for query in [
        "UPDATE computed SET raw = 6 WHERE id = 1",
        "UPDATE top SET id = 6 WHERE id = 5",
        "INSERT INTO typed (id) VALUES (2)",
    ] {
        assert_contains(&write(mcp, query).error(), "access rules");
    }
    write(mcp, "UPDATE top SET name = 'a' WHERE id = 5").ok();
    assert_eq!(mcp.rows("SELECT * FROM typed"), "[[1]]");
    assert_contains(
        &mcp.query("SELECT 6::known FROM typed").error(),
        "access rules",
    );
    let mcp = &mut serve(&db.dsn(), &format!("{rules}allow_functions = ['is_known']"));
    assert_eq!(mcp.rows("SELECT * FROM typed"), "[[1,5,[5]]]");
}

fn a_fenced_subquery_on_postgres_gets_the_outer_rows_key() {
    let db = postgres::database(ORDERS);
    let rules = "[[access]]\nrow_filters.orders = 'branch = 3'\nallow_functions = ['EXPLAIN']";
    let mcp = &mut serve(&db.dsn(), rules);
    for condition in ["o.client = c.id", "c.id = o.client"] {
        let query = format!(
            "SELECT (SELECT count(*) FROM orders o WHERE {condition} AND o.note::int > 10) FROM clients c ORDER BY id"
        );
        assert_eq!(mcp.rows(&query), "[[0],[1],[0]]");
        assert_contains(&mcp.rows(&format!("EXPLAIN {query}")), "(branch = 3) AND (");
    }
    // Behind the fence, `orders` would stand for the inner table.
    let query = "SELECT (SELECT count(*) FROM orders o WHERE o.client = orders.id AND o.note::int > 0) FROM orders ORDER BY id";
    assert_eq!(mcp.rows(query), "[[1],[0]]");
}

fn rejected_rows_stay_out(flavor: Flavor) {
    let db = flavor.database(ORDERS);
    let mcp = &mut serve(&db.dsn(), "[[access]]\nrow_filters.orders = 'branch = 3'");
    for list in [
        "note, count(*), row_number() OVER ()",
        "max(note), min(id), row_number() OVER (ORDER BY note)",
        "(SELECT note), count(*)",
        "o.*, count(*)",
    ] {
        let [hidden, missing] = [2, 9].map(|id| {
            mcp.query(&format!("SELECT {list} FROM orders o WHERE id = {id}"))
                .text
        });
        assert_eq!(hidden, missing, "{list}");
    }
    assert_eq!(
        mcp.rows("SELECT max(note) FROM orders WHERE id = 3"),
        r#"[["30"]]"#
    );
}
