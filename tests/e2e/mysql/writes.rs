//! Writes that do more, or something else, than they say.

use serde_json::json;

use super::{Test, warnings};
use crate::support::mysql::{Database, Flavor};
use crate::support::{Answer, Mcp, assert_contains, serve};

pub const ON_ALL: &[Test] = &[
    (
        "cascades_count_or_are_refused",
        cascades_count_or_are_refused,
    ),
    ("the_rows_of_triggers_count", the_rows_of_triggers_count),
    ("a_view_hides_no_cascade", a_view_hides_no_cascade),
    (
        "a_key_that_the_server_changes_cascades",
        a_key_that_the_server_changes_cascades,
    ),
    ("no_false_count_is_stated", no_false_count_is_stated),
    (
        "a_misread_value_is_not_committed",
        a_misread_value_is_not_committed,
    ),
];

const WRITABLE: &str = "readonly = false\nallow_writes = true\nmax_affected_rows = 5\n";
const WRITER: &str = "SELECT, INSERT, UPDATE, DELETE";
/// The first order has nine lines, and the second has one.
const ORDERS: &str = "
    CREATE TABLE head (id int PRIMARY KEY, note int, day int, KEY (day));
    CREATE TABLE line (id int AUTO_INCREMENT PRIMARY KEY, head int,
        CONSTRAINT of_head FOREIGN KEY (head) REFERENCES head (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE VIEW heads AS SELECT id AS no FROM head;
    INSERT INTO head (id) VALUES (1), (2), (3);
    INSERT INTO line (head) SELECT 1 FROM head a, head b; INSERT INTO line (head) VALUES (2);";

fn write(mcp: &mut Mcp, query: &str) -> Answer {
    mcp.call("execute_write", json!({"query": query}))
}

fn cascades_count_or_are_refused(flavor: Flavor) {
    let db = flavor.database(ORDERS);
    let cascading = [
        "DELETE FROM head WHERE id = 1",
        "UPDATE head h SET note = 1, h.`id` = 9 WHERE id = 1",
        "REPLACE INTO head (id) VALUES (1)",
        "INSERT INTO head (id) VALUES (1) ON DUPLICATE KEY UPDATE id = 9",
        "DELETE FROM heads WHERE no = 1",
        "DELETE h FROM head AS h JOIN line l ON l.head = h.id WHERE l.id = 1",
        "DELETE FROM h USING line l JOIN head h ON l.head = h.id WHERE l.id = 1",
        "UPDATE line l JOIN head h ON l.head = h.id SET h.id = 9 WHERE l.id = 1",
    ];
    let counting = &mut serve(&db.dsn(), WRITABLE);
    let writer = db.account("w", &format!("{WRITER}, SHOW VIEW, TRIGGER"), "*");
    let refusing = &mut serve(&writer, WRITABLE);
    for query in cascading {
        assert_contains(
            &write(counting, query).error(),
            "through triggers and cascades",
        );
        assert_contains(
            &write(refusing, query).error(),
            "the foreign key of_head cascades into line",
        );
    }
    let blind = &mut serve(&db.account("b", WRITER, "head"), WRITABLE);
    assert_contains(&write(blind, cascading[0]).error(), "cannot see");
    assert_eq!(db.sql("SELECT count(*) FROM line WHERE head = 1"), "9");

    write(blind, "UPDATE head SET note = 2 WHERE id = 1").ok();
    for (ordinary, rows) in [
        ("UPDATE head SET note = 3, day = 4 WHERE id = 1", 1),
        (
            "INSERT INTO head (id) SELECT a.id + 10 FROM head a, line b GROUP BY a.id",
            3,
        ),
        (
            "DELETE FROM line WHERE id = 1 AND head IN (SELECT id FROM head)",
            1,
        ),
        (
            "DELETE l FROM line l JOIN head ON head.id = l.head WHERE l.id = 2",
            1,
        ),
        (
            "UPDATE line AS l JOIN head h ON h.id = l.head SET l.id = 50 WHERE l.id = 3",
            1,
        ),
    ] {
        assert_eq!(
            write(refusing, ordinary).json(),
            json!({"rows_affected": rows, "committed": true}),
            "{ordinary}"
        );
    }
    write(counting, "DELETE FROM head WHERE id = 2").ok();
    write(
        &mut serve(&writer, &format!("{WRITABLE}allow_cascades = true")),
        cascading[0],
    )
    .ok();
    assert_eq!(db.sql("SELECT count(*) FROM line"), "0");
}

/// On MySQL, this account cannot even see that there are triggers.
fn the_rows_of_triggers_count(flavor: Flavor) {
    let db = flavor.database(&format!(
        "{ORDERS} CREATE TABLE job (id int); CREATE TABLE log (id int);
         CREATE TRIGGER logs AFTER INSERT ON job FOR EACH ROW INSERT INTO log SELECT id FROM line WHERE head = new.id;
         CREATE TRIGGER drops AFTER DELETE ON job FOR EACH ROW DELETE FROM head WHERE id = 1"
    ));
    let mcp = &mut serve(&db.account("w", WRITER, "*"), WRITABLE);
    assert_contains(
        &write(mcp, "INSERT INTO job VALUES (1)").error(),
        "affected 10 rows (9 of them",
    );
    write(mcp, "INSERT INTO job VALUES (2)").ok();
    let delete = "DELETE FROM job WHERE id = 2";
    assert_contains(&write(mcp, delete).error(), "allow_cascades");
    assert_contains(
        &write(&mut serve(&db.dsn(), WRITABLE), delete).error(),
        "affected 11 rows (10 of them",
    );
    assert_eq!(
        db.sql("SELECT count(*) FROM line; SELECT count(*) FROM log"),
        "10\n1"
    );
}

/// An account that may write the whole database, and count through InnoDB.
fn with_process(db: &Database) -> String {
    let dsn = db.account("p", WRITER, "*");
    db.sql(&format!("GRANT PROCESS ON *.* TO {}p", db.name));
    dsn
}

fn a_view_hides_no_cascade(flavor: Flavor) {
    let shop = flavor.database(&format!(
        "{ORDERS} CREATE TABLE free (id int); INSERT INTO free VALUES (1)"
    ));
    let api = flavor.database(&format!(
        "CREATE VIEW parts AS SELECT * FROM {0}.heads; CREATE VIEW loose AS SELECT * FROM {0}.free;
         CREATE TABLE job (id int);
         CREATE TRIGGER drops AFTER INSERT ON job FOR EACH ROW DELETE FROM {0}.head WHERE id = 1",
        shop.name
    ));
    let counting = [api.dsn(), with_process(&api)];
    let blind = [
        api.account("w", WRITER, "*"),
        api.account("v", &format!("{WRITER}, SHOW VIEW"), "*"),
    ];
    let seeing = &mut serve(
        &api.account("s", &format!("{WRITER}, SHOW VIEW"), "*"),
        WRITABLE,
    );
    shop.sql(&format!("GRANT {WRITER}, SHOW VIEW ON * TO {}s", api.name));
    for query in [
        "DELETE FROM parts WHERE no = 1",
        "UPDATE parts SET no = 9 WHERE no = 1",
    ] {
        for dsn in &counting {
            assert_contains(
                &write(&mut serve(dsn, WRITABLE), query).error(),
                "through triggers and cascades",
            );
        }
        for dsn in &blind {
            assert_contains(
                &write(&mut serve(dsn, WRITABLE), query).error(),
                "beneath the view parts",
            );
        }
        assert_contains(&write(seeing, query).error(), "of_head cascades into line");
    }
    assert_contains(
        &write(seeing, "INSERT INTO job VALUES (1)").error(),
        "of_head cascades into line",
    );
    write(seeing, "DELETE FROM loose WHERE id = 1").ok();
    assert_eq!(shop.sql("SELECT count(*) FROM line WHERE head = 1"), "9");
}

fn a_key_that_the_server_changes_cascades(flavor: Flavor) {
    let db = flavor.database(&format!(
        "{ORDERS} CREATE TRIGGER moves BEFORE UPDATE ON head FOR EACH ROW SET new.id = new.note;
         CREATE TABLE part (name varchar(1), code varchar(1) AS (upper(name)) STORED, UNIQUE (code));
         CREATE TABLE piece (code varchar(1), CONSTRAINT of_part FOREIGN KEY (code) REFERENCES part (code) ON UPDATE CASCADE);
         INSERT INTO part (name) VALUES ('a'); INSERT INTO piece SELECT 'A' FROM line"
    ));
    let counting = &mut serve(&with_process(&db), WRITABLE);
    let refusing = [
        db.account("w", WRITER, "*"),
        db.account("t", &format!("{WRITER}, TRIGGER"), "*"),
    ];
    for query in [
        "UPDATE head SET note = 9 WHERE id = 1",
        "UPDATE part SET name = 'z' WHERE name = 'a'",
    ] {
        assert_contains(
            &write(counting, query).error(),
            "through triggers and cascades",
        );
        for dsn in &refusing {
            assert_contains(
                &write(&mut serve(dsn, WRITABLE), query).error(),
                "cascades into",
            );
        }
    }
    assert_eq!(
        db.sql("SELECT count(*) FROM line WHERE head = 1; SELECT DISTINCT code FROM piece"),
        "9\nA"
    );
}

fn no_false_count_is_stated(flavor: Flavor) {
    let db = flavor.database(&format!(
        "{ORDERS} CREATE TABLE job (id int PRIMARY KEY, n int); CREATE TABLE log (id int);
         CREATE TABLE word (name varchar(9)); INSERT INTO word SELECT concat(a.id, b.id) FROM line a, line b, head;
         INSERT INTO job VALUES (1, 0);
         CREATE TRIGGER added AFTER INSERT ON job FOR EACH ROW INSERT INTO log VALUES (new.id);
         CREATE TRIGGER changed AFTER UPDATE ON job FOR EACH ROW INSERT INTO log VALUES (new.id)"
    ));
    let writer = db.account("w", WRITER, "*");
    let counting = &mut serve(&with_process(&db), WRITABLE);
    let exact = json!({"rows_affected": 1, "other_rows_affected": 1, "committed": true});
    for query in [
        "INSERT INTO job SELECT 500, count(*) FROM (SELECT DISTINCT name FROM word) d",
        "UPDATE job SET n = n + (SELECT max(c) FROM (SELECT count(*) c FROM word GROUP BY name) d) WHERE id = 1",
    ] {
        let run = |mcp: &mut Mcp| {
            db.sql("DELETE FROM job WHERE id = 500");
            write(mcp, query)
        };
        assert_eq!(run(counting).json(), exact, "{query}");
        let answer = run(&mut serve(&writer, WRITABLE));
        if flavor == Flavor::MariaDb {
            assert_eq!(answer.json(), exact, "{query}");
            continue;
        }
        for part in [
            "could not be counted",
            "temporary table",
            "PROCESS",
            "allow_cascades",
        ] {
            assert_contains(&answer.error(), part);
        }
        let allowed = run(&mut serve(
            &writer,
            &format!("{WRITABLE}allow_cascades = true"),
        ));
        assert_contains(&warnings(&allowed), "left out of the count");
        assert_eq!(allowed.json().get("other_rows_affected"), None);
    }
    // InnoDB counts a row twice when its primary key changes.
    assert_eq!(
        write(counting, "UPDATE job SET id = 2 WHERE id = 1").json(),
        exact
    );
    let moved = write(counting, "UPDATE line SET id = id + 100 WHERE id <= 5");
    assert_eq!(moved.json(), json!({"rows_affected": 5, "committed": true}));
}

fn a_misread_value_is_not_committed(flavor: Flavor) {
    let db = flavor.database(
        "CREATE TABLE t (made datetime, code char(2), price decimal(5,2)); INSERT INTO t (made) VALUES ('2026-01-05')",
    );
    let mcp = &mut serve(&db.dsn(), WRITABLE);
    assert_contains(
        &write(mcp, "DELETE FROM t WHERE made >= '01.12.2026'").error(),
        "01.12.2026",
    );
    assert_eq!(db.sql("SELECT count(*) FROM t"), "1");
    assert_contains(
        &warnings(&write(mcp, "INSERT IGNORE INTO t (code) VALUES ('abc')")),
        "'code'",
    );
    assert_contains(
        &warnings(&write(mcp, "INSERT INTO t (price) VALUES (1.005)")),
        "'price'",
    );
    assert_eq!(db.sql("SELECT count(*) FROM t"), "3");
}
