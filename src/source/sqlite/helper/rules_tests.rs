//! What the helper does for access rules, with no first layer in front of it.

use std::borrow::Cow;
use std::ops::ControlFlow;

use rusqlite::Connection;

use super::functions::testing::rows;
use super::tests::database;
use super::{authorizer, catalog, cleared};
use crate::query::{Clearance, ClearedTable};
use crate::source::schema::{Depth, Name, Relation, Scan};
use crate::source::sqlite::message::Query;

const PLANT: &str = "
    CREATE TABLE lines (id INTEGER PRIMARY KEY, hall);
    CREATE TABLE staff (id INTEGER PRIMARY KEY, name, wage, line REFERENCES LINES);
    CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, branch);
    CREATE TABLE secret (id INTEGER PRIMARY KEY, hall);
    CREATE TABLE log (id); CREATE TRIGGER copy AFTER INSERT ON LOG BEGIN DELETE FROM secret; END;
    CREATE VIEW wages AS SELECT wage FROM staff;
    CREATE VIEW payroll AS WITH w AS (SELECT * FROM wages) SELECT sum(wage) AS total FROM w, secret;
    CREATE VIEW halls AS SELECT hall FROM secret;
    CREATE VIRTUAL TABLE docs USING fts5(body); CREATE TABLE docs_archive (body);
    CREATE VIRTUAL TABLE boxes USING rtree(id, low, high)";

#[test]
fn the_engine_holds_a_read_to_its_clearance() {
    let (_folder, db) = database(PLANT);
    for sql in [
        "SELECT name FROM staff JOIN lines ON line = lines.id",
        "SELECT count(*) FROM STAFF",
        "WITH n AS MATERIALIZED (SELECT 1) SELECT count(*) FROM n",
        "SELECT value FROM lines, json_each(hall)",
        "SELECT total FROM payroll",
        "SELECT count(*) FROM halls",
        "SELECT body FROM docs WHERE docs MATCH 'a'",
        "SELECT id FROM boxes WHERE low > 1",
    ] {
        assert!(is_cleared(&db, sql), "{sql}");
    }
    for sql in [
        "SELECT * FROM staff",
        "SELECT name FROM staff ORDER BY WAGE",
        "SELECT wage, nonesuch FROM staff",
        "SELECT * FROM wages",
        "SELECT hall FROM secret",
        "SELECT 1 FROM lines WHERE (id, hall) IN secret",
        "SELECT count(*) FROM 'docs_archive'",
        "WITH payroll AS (SELECT wage FROM staff) SELECT * FROM payroll",
        "SELECT * FROM docs_content",
        "SELECT * FROM docs_config",
        "SELECT sql FROM sqlite_schema",
        "SELECT count(*) FROM sqlite_master",
        "SELECT count(*) FROM dbstat",
        "SELECT name FROM pragma_table_info('staff')",
        "SELECT count(*) FROM pragma_table_list",
        "PRAGMA table_info(staff)",
    ] {
        assert!(!is_cleared(&db, sql), "{sql}");
    }
}

#[test]
fn the_engine_holds_a_write_to_its_clearance() {
    let mut db = Connection::open_in_memory().unwrap();
    db.execute_batch(PLANT).unwrap();
    db.authorizer(Some(authorizer::authorize_write)).unwrap();
    assert!(is_cleared(
        &db,
        "UPDATE lines SET hall = (SELECT name FROM staff)"
    ));
    for sql in [
        "UPDATE lines SET hall = (SELECT wage FROM staff)",
        "INSERT INTO lines SELECT * FROM secret",
        "DELETE FROM secret",
        "UPDATE staff SET name = ''",
        "DELETE FROM orders",
        "INSERT INTO log VALUES (1)",
        "ALTER TABLE lines ADD more",
        "CREATE VIEW mine AS SELECT wage FROM staff",
    ] {
        assert!(!is_cleared(&db, sql), "{sql}");
    }
}

#[test]
fn a_lookup_finds_what_sqlite_keeps_for_itself() {
    let unknown_module = "
        CREATE TABLE vectors_chunks (data); PRAGMA writable_schema = ON;
        INSERT INTO sqlite_schema VALUES ('table', 'vectors', 'vectors', 0, 'CREATE VIRTUAL TABLE vectors USING vec0(v)')";
    let (_folder, db) = database(&format!("{PLANT}; {unknown_module}"));
    for (name, is_system, ancestor) in [
        ("STAFF", false, None),
        ("docs", false, None),
        ("vectors", false, None),
        ("docs_archive", false, None),
        ("Docs_Content", true, Some("docs")),
        ("boxes_node", true, Some("boxes")),
        ("vectors_chunks", true, Some("vectors")),
        ("sqlite_sequence", true, None),
        ("sqlite_master", true, None),
        ("SQLITE_SCHEMA", true, None),
        ("dbstat", true, None),
        ("pragma_table_list", true, None),
    ] {
        let found = look_up(&db, Some("Main"), name).expect(name);
        assert_eq!(found.name.name, name.to_lowercase());
        assert_eq!(found.ties.is_system, is_system, "{name}");
        assert_eq!(found.ties.ancestors.first().map(|it| &*it.name), ancestor);
    }
    assert!(look_up(&db, Some("temp"), "staff").is_none());
    assert!(look_up(&db, None, "nonesuch").is_none());
}

#[test]
fn a_lookup_tells_what_a_write_may_set_off() {
    let (_folder, db) = database(PLANT);
    for (name, is_free) in [
        ("lines", true),
        ("log", false),
        ("docs", false),
        ("halls", false),
    ] {
        let ties = look_up(&db, None, name).unwrap().ties;
        assert_eq!(ties.is_free_of_triggers, is_free, "{name}");
    }
    let [key] = &look_up(&db, None, "lines").unwrap().ties.referrers[..] else {
        panic!("expected one key")
    };
    assert_eq!(key.columns, ["id"]);
    assert_eq!(key.target.name, "staff");
    assert_eq!(key.target_columns, ["line"]);
}

#[test]
fn formulas_and_conditions_show_the_columns_that_they_use() {
    let (_folder, db) = database(
        "CREATE TABLE \"a(,\" (wage DECIMAL(9, 2), -- as (x),
           [as] INT CHECK (CAST(wage AS INT)) GENERATED ALWAYS AS (max(wage, 0) /* ) */) STORED, UNIQUE (wage));
         ALTER TABLE \"a(,\" ADD late AS ([as] || ',)');
         CREATE INDEX few ON \"a(,\" (abs(late)) WHERE wage > 9",
    );
    let table = look_up(&db, None, "a(,").unwrap();
    let formulas: Vec<_> = table
        .columns
        .iter()
        .map(|it| it.formula.as_deref())
        .collect();
    assert_eq!(formulas, [None, Some("max(wage, 0)"), Some("[as] || ',)'")]);
    assert_eq!(table.indexes[0].columns, ["abs(late)", "WHERE wage > 9"]);
}

#[test]
fn the_fence_keeps_conditions_off_hidden_rows_and_lets_a_copied_one_use_an_index() {
    let (_folder, db) = database(
        "CREATE TABLE r (code, is_shown, note); CREATE INDEX by_code ON r (code);
         INSERT INTO r VALUES ('1', 1, ''), ('not JSON', 0, '')",
    );
    // SQLite tests what an index can answer before it reads the row.
    let query = |fence, rest| {
        format!("SELECT note FROM (SELECT * FROM r WHERE is_shown AND code > '' {fence}) r {rest}")
    };
    let fence = "LIMIT -1 OFFSET 0";
    let succeeds = |sql: String| {
        let mut statement = db.prepare(&sql).unwrap();
        statement
            .query_map([], |_| Ok(()))
            .unwrap()
            .all(|row| row.is_ok())
    };
    for rest in [
        "WHERE json(code)",
        "JOIN (SELECT 1) ON json(code)",
        "WHERE json(code) LIMIT 5",
        "WHERE json(code) UNION ALL SELECT 1",
    ] {
        assert!(!succeeds(query("", rest)), "{rest}");
        assert!(succeeds(query(fence, rest)), "{rest}");
    }
    let plan = rows(&db, &format!("EXPLAIN QUERY PLAN {}", query(fence, "")));
    assert!(plan.contains("SEARCH r USING INDEX by_code"), "{plan}");
}

/// Whether a statement passes the second layer. One that does must compile.
fn is_cleared(db: &Connection, sql: &str) -> bool {
    let names = [
        "lines", "log", "staff", "orders", "payroll", "halls", "docs", "boxes",
    ];
    let tables = names.map(|name| ClearedTable {
        name: name.to_owned(),
        hidden_columns: Vec::from_iter((name == "staff").then(|| "wage".to_owned())),
        is_filtered: name == "orders",
        is_vouched_for: matches!(name, "payroll" | "halls" | "docs" | "boxes"),
        ..ClearedTable::default()
    });
    let clearance = Clearance {
        tables: tables.into(),
        ..Clearance::default()
    };
    let query = Query {
        sql,
        values: Cow::Borrowed(&[]),
        clearance: Some(Cow::Owned(clearance)),
        rows_wanted: 1,
        bytes_wanted: 1,
    };
    cleared::prepare(db, &query)
        .map(Result::unwrap)
        .inspect_err(|error| assert_eq!(error.message, Clearance::exceeded().message))
        .is_ok()
}

fn look_up(db: &Connection, schema: Option<&str>, name: &str) -> Option<Relation> {
    let scan = Scan {
        tables: true,
        views: true,
        only: Some(Name {
            schema: schema.map(str::to_owned),
            ..Name::bare(name)
        }),
        depth: Depth::Full,
        is_for_rules: true,
        is_for_write: false,
    };
    let mut found = None;
    catalog::scan(db, &scan, &mut |relation| {
        assert!(found.replace(relation).is_none());
        ControlFlow::Continue(())
    })
    .unwrap();
    found
}
