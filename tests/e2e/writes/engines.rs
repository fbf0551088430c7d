//! Where an engine's own count or rollback would mislead.

use serde_json::json;

use super::cutter::{self, holds};
use super::{SQLITE, TABLE, WRITABLE, committed, dry_run, parts, write};
use crate::mssql::fixture::{self, Fixture};
use crate::support::mysql::Flavor;
use crate::support::{
    Scratch, Suite, assert_contains, firebird, postgres, serve, tests, wait_until,
};

const FIVE: &str = "INSERT INTO part VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0)";

pub fn register(suite: &mut Suite) {
    suite.add(
        SQLITE,
        tests![sqlite_counts_through_a_view, returned_rows_fit_the_cap],
    );
    suite.add(
        postgres::NEEDS,
        tests![
            postgres_counts_writing_ctes,
            an_abandoned_write_never_commits
        ],
    );
    suite.add(firebird::NEEDS, tests![firebird_counts_a_merge]);
    suite.add(
        fixture::NEEDS,
        tests![sql_server_commits_only_within_the_bound],
    );
    for flavor in Flavor::BOTH {
        let name = format!(
            "writes::{}::myisam_is_never_said_to_roll_back",
            flavor.name()
        );
        suite.case(flavor.needs(), &name, move || {
            myisam_is_never_said_to_roll_back(flavor)
        });
    }
}

fn sqlite_counts_through_a_view() {
    let folder = Scratch::new();
    let view = "CREATE VIEW shelf AS SELECT * FROM part;
        CREATE TRIGGER clear INSTEAD OF DELETE ON shelf BEGIN DELETE FROM part WHERE id = old.id; END";
    let dsn = folder.sqlite("plant.db", &format!("{TABLE}; {FIVE}; {view}"));
    let mcp = &mut serve(&dsn, WRITABLE);
    assert_contains(
        &write(mcp, "DELETE FROM shelf WHERE id > 0").error(),
        "affected 5 rows",
    );
    assert_eq!(
        write(mcp, "DELETE FROM shelf WHERE id > 3").json(),
        committed(2)
    );
    assert_eq!(parts(&dsn, "id > 0"), 3);
}

fn returned_rows_fit_the_cap() {
    let folder = Scratch::new();
    let dsn = folder.sqlite("plant.db", &format!("{TABLE}; {FIVE}"));
    let mcp = &mut serve(&dsn, &format!("{WRITABLE}max_result_bytes = 1024"));
    let sql = "UPDATE part SET stock = 1 WHERE id <= 3 RETURNING id, hex(zeroblob(200)) AS filler";
    assert!(dry_run(mcp, &sql.replace('3', "5")).ok().len() <= 1024);
    let answer = write(mcp, sql).json();
    assert_eq!(
        (&answer["rows_affected"], &answer["truncated"]),
        (&json!(3), &json!(true))
    );
    assert_contains(answer["note"].as_str().unwrap(), "Do not repeat the write");
    assert_eq!(parts(&dsn, "stock = 1"), 3);
}

fn postgres_counts_writing_ctes() {
    let db = postgres::database(&format!("{TABLE}; {FIVE}; CREATE SEQUENCE ticket"));
    let mcp = &mut serve(&db.dsn(), WRITABLE);
    for (sql, complaint) in [
        (
            "WITH d AS (DELETE FROM part WHERE id > 0) SELECT 1",
            "affected 5 rows",
        ),
        (
            "WITH d AS (DELETE FROM part WHERE id > 2) UPDATE part SET stock = 1 WHERE id = 1",
            "affected 4 rows",
        ),
        (
            "EXPLAIN ANALYZE DELETE FROM part WHERE id > 0",
            "affected 5 rows",
        ),
        (
            "WITH d AS (DELETE FROM part RETURNING id) SELECT id FROM d WHERE id = 1",
            "needs a WHERE",
        ),
    ] {
        assert_contains(&write(mcp, sql).error(), complaint);
    }
    assert_contains(
        &dry_run(mcp, "SELECT setval('ticket', 9)").error(),
        "no dry run",
    );
    let sql = "WITH d AS (DELETE FROM part WHERE id > :id RETURNING id) SELECT count(*) FROM d";
    let answer = mcp
        .call("execute_write", json!({"query": sql, "params": {"id": 3}}))
        .json();
    assert_eq!(
        (&answer["rows_affected"], &answer["rows"]),
        (&json!(2), &json!([[2]]))
    );
    assert_eq!(db.sql("SELECT count(*), sum(stock) FROM part"), "3|0");

    let uncounted = &mut serve(&format!("{}?track_counts=off", db.dsn()), WRITABLE);
    assert_contains(
        &write(uncounted, &sql.replace(":id", "0")).error(),
        "track_counts",
    );
}

/// The trigger outlives the server's cancel, so the statement succeeds after its caller has gone.
fn an_abandoned_write_never_commits() {
    let db = postgres::database(&format!(
        "{TABLE}; CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS
           'BEGIN PERFORM pg_sleep(600); RETURN NULL; EXCEPTION WHEN query_canceled THEN RETURN NULL; END';
         CREATE TRIGGER stall AFTER INSERT ON part FOR EACH ROW EXECUTE FUNCTION stall()"
    ));
    let insert = "INSERT INTO part VALUES (pg_backend_pid(), 0)";
    let mut mcp = serve(&db.dsn(), WRITABLE);
    let id = mcp.send_call("execute_write", json!({"query": insert}));
    let asleep = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    wait_until("the trigger runs", || db.sql(asleep) == "1");
    mcp.cancel(id);
    let late = write(
        &mut serve(&db.dsn(), &format!("{WRITABLE}query_timeout = '2s'")),
        insert,
    )
    .error();
    assert_contains(&late, "The write was not committed");
    // The lock is granted once both transactions have ended.
    assert_eq!(
        db.sql("BEGIN; LOCK part; SELECT count(*) FROM part; COMMIT"),
        "0"
    );
}

fn firebird_counts_a_merge() {
    let rows: String = (1..=5)
        .map(|id| format!("; INSERT INTO part VALUES ({id}, 0)"))
        .collect();
    let db = firebird::database("", &format!("{TABLE}; COMMIT{rows};"));
    let mcp = &mut serve(&db.dsn(), WRITABLE);
    let merge = "MERGE INTO part p USING (SELECT id + 3 AS id FROM part) s ON p.id = s.id
        WHEN MATCHED THEN UPDATE SET stock = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)";
    assert_contains(&write(mcp, merge).error(), "affected 5 rows");
    assert_eq!(
        write(mcp, "UPDATE OR INSERT INTO part VALUES (1, 1)").json(),
        committed(1)
    );
    assert_eq!(parts(&db.dsn(), "stock = 1"), 1);
}

/// The stand-in stores nothing, so this reads what it was sent.
fn sql_server_commits_only_within_the_bound() {
    let server = Fixture::start(&[]);
    let is_commit = |bytes: &[u8]| holds(bytes, b"C\0O\0M\0M\0I\0T\0 \0");
    let mcp = &mut serve(
        &cutter::through(&server.dsn("&encrypt=disable"), is_commit),
        WRITABLE,
    );
    let commits = || server.transcript().matches("COMMIT TRANSACTION").count();
    assert_contains(
        &write(mcp, "DELETE FROM stock WHERE id <= 4 -- old").error(),
        "affected 4 rows",
    );
    assert_eq!(
        dry_run(mcp, "DELETE FROM stock WHERE id <= 2").json()["rows_affected"],
        2
    );
    assert_contains(
        &write(mcp, "DELETE FROM nothing WHERE id = 1").error(),
        "no count of rows",
    );
    let nested = "INSERT log SELECT id FROM (DELETE stock OUTPUT deleted.id) d WHERE id = 1";
    assert_contains(&write(mcp, nested).error(), "does not count");
    assert_eq!(commits(), 0);
    assert_contains(
        &write(mcp, "DELETE FROM stock WHERE id <= 3").error(),
        "outcome of the write is unknown",
    );
    assert_eq!(
        (
            commits(),
            &server.request("COMMIT TRANSACTION")["transactions"]
        ),
        (1, &json!(1))
    );
    assert_eq!(
        write(mcp, "DELETE FROM stock WHERE id <= 3").json(),
        committed(3)
    );
}

fn myisam_is_never_said_to_roll_back(flavor: Flavor) {
    let db = flavor.database(&format!(
        "{TABLE} ENGINE = MyISAM; {FIVE}; CREATE VIEW shelf AS SELECT * FROM part;
         CREATE TABLE bin (id int PRIMARY KEY); CREATE TABLE sale (id int);
         CREATE TRIGGER sold AFTER INSERT ON sale FOR EACH ROW DELETE FROM part WHERE id = NEW.id"
    ));
    let mcp = &mut serve(&db.dsn(), WRITABLE);
    for sql in [
        "DELETE FROM `part` WHERE id = 1",
        "DELETE FROM shelf WHERE id = 1",
        "INSERT INTO sale VALUES (1)",
    ] {
        assert_contains(&dry_run(mcp, sql).error(), "MyISAM table part");
    }
    assert_eq!(db.sql("SELECT count(*) FROM part"), "5");
    // The statement's own warning is no sign of a failed rollback.
    assert_eq!(
        dry_run(mcp, "INSERT IGNORE INTO bin VALUES (1), (1)").json()["rows_affected"],
        1
    );

    assert_contains(
        &write(mcp, "UPDATE part SET stock = 1 WHERE id > 0").error(),
        "They stay",
    );
    assert_contains(
        &write(mcp, "INSERT INTO part VALUES (6, 1), (1, 1)").error(),
        "They stay",
    );
    assert_eq!(db.sql("SELECT sum(stock) FROM part"), "6");
    assert_eq!(
        write(mcp, "DELETE FROM part WHERE id = 6").json(),
        committed(1)
    );
    assert_eq!(
        write(mcp, "INSERT INTO bin VALUES (1), (2), (3)").json(),
        committed(3)
    );
    let joined = "UPDATE bin, part SET stock = 1 WHERE part.id > bin.id";
    assert_contains(&write(mcp, joined).error(), "affected 4 rows");
}
