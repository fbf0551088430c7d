//! What triggers and foreign keys change counts against `max_affected_rows`.

use serde_json::json;

use super::serve;
use crate::support::postgres::{self, NEEDS};
use crate::support::{Answer, Mcp, Suite, assert_contains, assert_lacks, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            their_rows_count_against_the_cap,
            what_cannot_be_counted_needs_allow_cascades
        ],
    );
}

const KEYS: &str = "readonly = false\nallow_writes = true\nmax_affected_rows = 10";
const SCHEMA: &str = "
    CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1), (2);
    CREATE TABLE child (id int CONSTRAINT of_parent REFERENCES parent ON DELETE CASCADE);
    INSERT INTO child SELECT CASE WHEN n > 3 THEN 1 ELSE 2 END FROM generate_series(1, 503) n;
    CREATE VIEW parents AS SELECT * FROM parent;
    CREATE TABLE log (n int); INSERT INTO log VALUES (0);
    CREATE FUNCTION flood() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN INSERT INTO log SELECT generate_series(1, 50); RETURN NULL; END';
    CREATE FUNCTION wipe() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN TRUNCATE log; RETURN NULL; END';
    CREATE TABLE late (n int);
    CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON late INITIALLY DEFERRED
      FOR EACH ROW EXECUTE PROCEDURE flood();
    CREATE TABLE wiper (n int); CREATE TRIGGER wipes AFTER INSERT ON wiper EXECUTE PROCEDURE wipe();
    CREATE TABLE part (n int) PARTITION BY LIST (n);
    CREATE TABLE part_1 PARTITION OF part FOR VALUES IN (1); CREATE TABLE part_2 PARTITION OF part FOR VALUES IN (2);
    INSERT INTO part SELECT 1 FROM generate_series(1, 8)";
const COUNTS: &str = "SELECT (SELECT count(*) FROM child), (SELECT count(*) FROM log)";

fn write(mcp: &mut Mcp, query: &str) -> Answer {
    mcp.call("execute_write", json!({"query": query}))
}

fn their_rows_count_against_the_cap() {
    let db = postgres::database(SCHEMA);
    let mut mcp = serve(&db.dsn(), KEYS);
    assert_contains(
        &write(&mut mcp, "DELETE FROM parent WHERE id = 1").error(),
        "501 rows (500 of them",
    );
    assert_contains(
        &write(&mut mcp, "INSERT INTO late VALUES (1)").error(),
        "51 rows (50 of them",
    );
    assert_eq!(db.sql(COUNTS), "503|1");

    assert_eq!(
        write(&mut mcp, "DELETE FROM parent WHERE id = 2").json()["rows_affected"],
        1
    );
    assert_eq!(db.sql(COUNTS), "500|1");
    // Each of these rows moves to another partition, and counts once.
    assert_eq!(
        write(&mut mcp, "UPDATE part SET n = 2 WHERE n = 1").json()["rows_affected"],
        8
    );
}

fn what_cannot_be_counted_needs_allow_cascades() {
    let db = postgres::database(SCHEMA);
    assert_contains(
        &write(&mut serve(&db.dsn(), KEYS), "INSERT INTO wiper VALUES (1)").error(),
        "allow_cascades",
    );

    let uncounting = format!("{}?track_counts=off", db.dsn());
    let mut mcp = serve(&uncounting, KEYS);
    for (query, named) in [
        (
            "DELETE FROM parents WHERE id = 1",
            "of_parent cascades into child",
        ),
        ("INSERT INTO late VALUES (1)", "the trigger at_commit"),
    ] {
        let error = write(&mut mcp, query).error();
        assert_contains(&error, named);
        assert_contains(&error, "allow_cascades");
    }
    assert_eq!(db.sql(COUNTS), "503|1");
    assert_lacks(
        &write(&mut mcp, "INSERT INTO parent VALUES (3)").ok(),
        "allow_cascades",
    );

    let mut mcp = serve(&uncounting, &format!("{KEYS}\nallow_cascades = true"));
    write(&mut mcp, "DELETE FROM parent WHERE id = 1").ok();
    write(&mut mcp, "INSERT INTO wiper VALUES (1)").ok();
    assert_eq!(db.sql(COUNTS), "3|0");
}
