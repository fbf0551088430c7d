//! The driver with no guard in front of it, and the catalog as the model holds it.

use std::fs;
use std::ops::ControlFlow;

use rusqlite::{Connection, ErrorCode, OpenFlags};
use tempfile::TempDir;

use super::{catalog, database, read};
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

fn database(sql: &str) -> (TempDir, Connection) {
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
