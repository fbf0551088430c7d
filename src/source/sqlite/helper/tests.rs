//! The driver with no guard in front of it, and the catalog as the model holds it.

use std::fs;
use std::ops::ControlFlow;

use rusqlite::{Connection, ErrorCode, OpenFlags};
use tempfile::TempDir;

use super::{catalog, database, read, survey};
use crate::error::{Kind, Result};
use crate::source::schema::{Depth, Name, Relation, RelationKind, Scan};
use crate::source::sqlite::message::{Field, Query, Reply};

const MAX_ROW_BYTES: usize = 1 << 20;

#[test]
fn the_engine_refuses_every_write_without_the_guard() {
    let schema =
        "CREATE TABLE lines (id INTEGER PRIMARY KEY, hall); INSERT INTO lines VALUES (1, 'North');
                  CREATE TABLE tree_node (n)";
    let (folder, file) = database(schema);
    let before = fs::read(folder.path().join("test.db")).unwrap();
    let beside = folder.path().join("other.db");
    let writes = [
        "INSERT INTO lines (id) VALUES (99)",
        "UPDATE lines SET hall = 'x' RETURNING id",
        "WITH n AS (SELECT 1) DELETE FROM lines",
        "DROP TABLE lines",
        "ALTER TABLE lines ADD extra",
        "CREATE TABLE made (n)",
        "CREATE TEMP TABLE made (n)",
        "CREATE TEMP VIEW made AS SELECT 1",
        "CREATE VIRTUAL TABLE temp.made USING fts5(body)",
        "CREATE INDEX made ON lines (hall)",
        "ANALYZE",
        "VACUUM",
        &format!("VACUUM INTO '{}'", beside.display()),
        &format!("ATTACH '{}' AS other", beside.display()),
        "BEGIN",
        "SAVEPOINT held",
        "PRAGMA query_only = OFF",
        "PRAGMA temp_store = FILE",
        "PRAGMA user_version(7)",
        "PRAGMA journal_mode = WAL",
        "PRAGMA hard_heap_limit = 1",
        "PRAGMA wal_checkpoint",
        "EXPLAIN PRAGMA writable_schema = ON",
        "SELECT * FROM pragma_optimize",
        "SELECT 1; DELETE FROM lines",
    ];
    let connections = [file, demo()];
    for sqlite in &connections {
        for sql in writes {
            let outcome = run(sqlite, sql).map_err(|error| error.kind);
            assert_eq!(outcome, Err(Kind::Refused), "{sql}");
        }
        assert!(run(sqlite, "SELECT load_extension('x')").is_err());
        assert!(
            run(sqlite, "SELECT hall FROM lines WHERE id = 1")
                .unwrap()
                .contains("North")
        );
    }
    // The authorizer lets this name by, for the sake of R-trees.
    assert_eq!(
        run(&connections[0], "INSERT INTO tree_node VALUES (1)")
            .unwrap_err()
            .kind,
        Kind::Refused
    );
    assert_eq!(fs::read(folder.path().join("test.db")).unwrap(), before);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn writes_fail_even_without_the_authorizer() {
    let (_folder, file) = database("CREATE TABLE downtime (n)");
    assert!(file.is_readonly("main").unwrap());
    for mut sqlite in [file, demo()] {
        sqlite
            .authorizer(None::<fn(rusqlite::hooks::AuthContext<'_>) -> _>)
            .unwrap();
        assert_eq!(
            sqlite
                .execute_batch("DELETE FROM downtime")
                .unwrap_err()
                .sqlite_error_code(),
            Some(ErrorCode::ReadOnly)
        );
    }
}

#[test]
fn a_placeholder_without_a_value_is_not_taken_for_null() {
    assert_eq!(run(&demo(), "SELECT ?").unwrap_err().kind, Kind::Invalid);
}

#[test]
fn keys_keep_their_declared_order_and_implicit_ones_are_spelled_out() {
    let (_folder, sqlite) = database(
        "CREATE TABLE lot (site TEXT, code TEXT, PRIMARY KEY (code, site)) WITHOUT ROWID;
         CREATE TABLE part (id INTEGER PRIMARY KEY, lot_site, lot_code, parent REFERENCES part (id),
           lost REFERENCES nowhere, FOREIGN KEY (lot_code, lot_site) REFERENCES lot)",
    );
    let [lot, part] = &relations(&sqlite, None)[..] else {
        panic!("expected two tables")
    };
    assert_eq!(lot.primary_key, ["code", "site"]);
    assert!(lot.columns.iter().all(|column| !column.nullable));
    assert_eq!(
        part.columns
            .iter()
            .map(|column| column.nullable)
            .collect::<Vec<_>>(),
        [false, true, true, true, true]
    );
    let keys: Vec<_> = (part.foreign_keys.iter())
        .map(|key| {
            format!(
                "{} {}({})",
                key.columns.join(","),
                key.target.name,
                key.target_columns.join(",")
            )
        })
        .collect();
    assert_eq!(
        keys,
        [
            "parent part(id)",
            "lost nowhere()",
            "lot_code,lot_site lot(code,site)"
        ]
    );
}

#[test]
fn a_table_comes_with_defaults_generated_columns_indexes_and_an_estimate() {
    let (_folder, sqlite) = database(
        "CREATE TABLE other (n);
         CREATE TABLE part (code TEXT UNIQUE, qty INT NOT NULL DEFAULT 1, twice INT AS (qty * 2));
         CREATE INDEX \"by (expression)\" ON part (qty DESC, substr(code, 1, 2) || ',)' /* , */, abs(qty));
         CREATE UNIQUE INDEX some_rows ON part (qty) WHERE qty > 2;
         INSERT INTO part VALUES ('a', 1), ('b', 2), ('c', 3); ANALYZE",
    );
    let [part] = &relations(&sqlite, Some("part"))[..] else {
        panic!("expected one table")
    };
    assert_eq!(part.row_estimate, Some(3));
    assert_eq!(part.columns[1].default.as_deref(), Some("1"));
    assert_eq!(
        (
            &*part.columns[2].data_type,
            part.columns[2].comment.as_deref()
        ),
        ("INT", Some("generated"))
    );
    let indexes: Vec<_> = part
        .indexes
        .iter()
        .map(|index| (index.columns.join(" | "), index.unique))
        .collect();
    let expected = [
        ("qty | substr(code, 1, 2) || ',)' | abs(qty)", false),
        ("qty", false),
        ("code", true),
    ];
    assert_eq!(
        indexes,
        expected.map(|(columns, unique)| (columns.to_owned(), unique))
    );
}

#[test]
fn a_broken_view_keeps_its_place_and_says_why() {
    let (_folder, sqlite) =
        database("CREATE VIEW a AS SELECT * FROM gone; CREATE VIEW b AS SELECT 1 AS n");
    let [broken, sound] = &relations(&sqlite, None)[..] else {
        panic!("expected two views")
    };
    assert_eq!(
        broken.comment.as_deref(),
        Some("cannot be read: no such table: main.gone")
    );
    assert_eq!(
        (sound.kind, &*sound.columns[0].name),
        (RelationKind::View, "n")
    );
}

#[test]
fn rows_are_guessed_from_the_ends_of_a_table() {
    let (_folder, sqlite) = database(
        "CREATE VIEW n AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 5000) SELECT i FROM n;
         CREATE TABLE analysed AS SELECT * FROM n LIMIT 7; ANALYZE;
         CREATE TABLE dense AS SELECT * FROM n;
         CREATE TABLE \"few `'\" AS SELECT * FROM n LIMIT 31;
         CREATE TABLE emptied AS SELECT * FROM n; DELETE FROM emptied;
         CREATE TABLE timed (at INTEGER PRIMARY KEY); INSERT INTO timed SELECT 1700000000 + 60 * i FROM n;
         CREATE TABLE odd (id INTEGER PRIMARY KEY);
         INSERT INTO odd SELECT * FROM n WHERE i < 99 UNION VALUES (-9223372036854775808), (9223372036854775807);
         CREATE TABLE keyed (k PRIMARY KEY) WITHOUT ROWID; INSERT INTO keyed SELECT * FROM n;
         CREATE TABLE hiding AS SELECT 'x' AS _rowid_ FROM n LIMIT 40;
         CREATE VIRTUAL TABLE words USING fts5(body)",
    );
    for (name, rough_rows) in [
        ("analysed", None),
        ("dense", Some(5000)),
        ("few `'", Some(31)),
        ("emptied", Some(0)),
        ("timed", Some(5000)),
        ("odd", Some(100)),
        ("keyed", Some(1000)),
        ("hiding", Some(40)),
        ("words", None),
        ("n", None),
    ] {
        let relation = &relations(&sqlite, Some(name))[0];
        assert_eq!(relation.rough_rows, rough_rows, "{name}");
        assert_eq!(relation.is_foreign, name == "words", "{name}");
    }
}

#[test]
fn only_a_whole_index_in_its_first_columns_own_order_is_ordered() {
    let (_folder, sqlite) = database(
        "CREATE TABLE part (code TEXT, name TEXT COLLATE nocase);
         CREATE INDEX yes_plain ON part (code, lower(name));
         CREATE INDEX yes_backwards ON part (code DESC);
         CREATE INDEX yes_collated ON part (name COLLATE NOCASE);
         CREATE INDEX no_collated ON part (code COLLATE NOCASE);
         CREATE INDEX no_expression ON part (lower(name), code);
         CREATE INDEX no_partial ON part (code) WHERE name > ''",
    );
    let indexes = &relations(&sqlite, None)[0].indexes;
    assert_eq!(indexes.len(), 6);
    for index in indexes {
        assert_eq!(index.is_ordered, index.name.starts_with("yes"), "{index:?}");
    }
}

#[test]
fn a_long_definition_is_cut_between_characters() {
    let sql = format!("CREATE VIEW ab AS SELECT '{}' AS c", "€".repeat(30_000));
    let (_folder, sqlite) = database(&sql);
    let definition = relations(&sqlite, None).remove(0).definition.unwrap();
    assert_eq!(definition, sql[..65_534]);
}

#[test]
fn an_unknown_column_is_named_in_any_quotes() {
    for (sql, name) in [
        ("SELECT hal FROM lines", "hal"),
        ("SELECT l.[h al] FROM lines l", "l.h al"),
        ("SELECT 1 FROM lines WHERE \"hal\" = 'x'", "hal"),
    ] {
        let error = run(&demo(), sql).unwrap_err();
        assert_eq!(error.unknown_column.as_deref(), Some(name), "{sql}");
    }
}

#[test]
fn the_stamp_follows_definitions_and_needs_none_of_them_parsed() {
    let stamp = |sql: &str| {
        let (folder, parsed) = database(sql);
        let path = folder.path().join("test.db");
        let mut unparsed = database::open_file(&path, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
        database::skip_schema(&mut unparsed).unwrap();
        assert!(unparsed.prepare("SELECT * FROM t").is_err());
        let stamp = survey::take(&unparsed).unwrap().schema_stamp;
        assert_eq!(stamp, survey::take(&parsed).unwrap().schema_stamp);
        stamp
    };
    let plain = stamp("CREATE TABLE t (a)");
    assert_eq!(plain, stamp("CREATE TABLE t (a); INSERT INTO t VALUES (1)"));
    assert_ne!(plain, stamp("CREATE TABLE t (b)"));
    assert_ne!(plain, stamp("CREATE TABLE t (a); ANALYZE"));
}

pub fn database(sql: &str) -> (TempDir, Connection) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("test.db");
    Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    (
        folder,
        restricted(database::open_file(&path, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap()),
    )
}

fn demo() -> Connection {
    restricted(database::demo().unwrap())
}

fn restricted(mut db: Connection) -> Connection {
    database::configure(&db, MAX_ROW_BYTES).unwrap();
    database::restrict(&mut db).unwrap();
    db
}

/// Gives the text in the first column.
fn run(db: &Connection, sql: &str) -> Result<String> {
    let query = Query {
        sql,
        values: Vec::new().into(),
        clearance: None,
        rows_wanted: 100,
        bytes_wanted: 1000,
    };
    let mut found = String::new();
    read::stream(db, &query, MAX_ROW_BYTES, &mut |part| {
        if let Reply::Row(fields) = part
            && let Field::Text(text) = &fields[0]
        {
            found += str::from_utf8(text.start).unwrap();
        }
        ControlFlow::Continue(())
    })?;
    Ok(found)
}

fn relations(sqlite: &Connection, only: Option<&str>) -> Vec<Relation> {
    let only = only.map(|name| Name {
        name: name.into(),
        ..Name::default()
    });
    let mut found = Vec::new();
    let scan = Scan {
        is_for_rules: false,
        is_for_write: false,
        tables: true,
        views: true,
        only,
        depth: Depth::Full,
    };
    catalog::scan(sqlite, &scan, &mut |relation| {
        found.push(relation);
        ControlFlow::Continue(())
    })
    .unwrap();
    found
}
