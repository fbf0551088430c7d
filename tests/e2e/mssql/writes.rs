//! What counts against `max_affected_rows`. `rights.py` runs the queries for triggers and cascades.

use serde_json::json;

use super::fixture::{Fixture, NEEDS, Start};
use super::on_both;
use crate::support::{Answer, Mcp, Suite, assert_contains, assert_lacks, tests};

const WRITABLE: &str = "readonly = false\nallow_writes = true\nmax_affected_rows = 5\n";

pub fn register(suite: &mut Suite) {
    suite.add(NEEDS, tests![keys_that_the_account_cannot_see_may_cascade]);
    on_both!(
        suite,
        returned_rows_count_too,
        cascades_and_triggers_need_leave
    );
}

fn write(mcp: &mut Mcp, sql: &str) -> Answer {
    mcp.call("execute_write", json!({"query": sql}))
}

fn returned_rows_count_too(start: Start) {
    let server = start(&[]);
    let answer = write(
        &mut server.serve(WRITABLE),
        "UPDATE machine SET name = 'x' OUTPUT inserted.id WHERE id > 0",
    );
    assert_contains(&answer.error(), "affected 7 rows");
    assert_lacks(&server.transcript(), "COMMIT TRANSACTION");
}

fn cascades_and_triggers_need_leave(start: Start) {
    const INTO_LINES: &str = "the foreign key FK_line cascades into order_line";
    let server = start(&[]);
    let mut mcp = server.serve(WRITABLE);
    for (sql, effect) in [
        ("DELETE FROM orders WHERE id = 1", INTO_LINES),
        ("DELETE TOP (1) plant.dbo.[Orders] WHERE id = 1", INTO_LINES),
        (
            "DELETE o FROM machine m JOIN dbo.orders AS o ON o.id = m.id WHERE m.id = 1",
            INTO_LINES,
        ),
        (
            "DELETE machine FROM plant, orders machine WHERE machine.id = 1",
            INTO_LINES,
        ),
        (
            "DELETE d FROM (SELECT id FROM orders) d WHERE id = 1",
            INTO_LINES,
        ),
        (
            "WITH c (n) AS (SELECT id FROM orders) DELETE FROM c WHERE n = 1",
            INTO_LINES,
        ),
        (
            "MERGE INTO orders o USING plant p ON o.id = p.id WHEN MATCHED THEN DELETE",
            INTO_LINES,
        ),
        (
            "UPDATE plant SET name = 'x', [id] += 1 WHERE id = 1",
            "FK_machine cascades into machine",
        ),
        (
            "WITH c (n) AS (SELECT id FROM plant) UPDATE c SET n = 2 WHERE n = 1",
            "FK_machine",
        ),
        (
            "UPDATE audited SET name = 'x' WHERE id = 1",
            "the trigger tr_audit runs on audited",
        ),
        ("INSERT shelf VALUES (1)", "shelf is a view"),
        (
            "INSERT INTO archive..machine VALUES (1)",
            "another database",
        ),
    ] {
        let error = write(&mut mcp, sql).error();
        assert!(
            error.contains(effect) && error.contains("allow_cascades"),
            "{sql}: {error}"
        );
    }
    assert_lacks(&server.transcript(), "@@ROWCOUNT");
    for sql in [
        "DELETE FROM stock WHERE id <= 1",
        "DELETE FROM plant.dbo.plant WHERE id = 1",
        "DELETE m FROM machine m JOIN orders o ON o.id = m.id WHERE o.id IN (SELECT id FROM shelf)",
        "UPDATE orders SET id = 2 WHERE id = 1",
        "UPDATE plant SET name = 'x' WHERE id = 1",
        "INSERT INTO audited SELECT * FROM shelf",
    ] {
        assert_eq!(write(&mut mcp, sql).json()["rows_affected"], 1, "{sql}");
    }
    let mut allowed = server.serve(&format!("{WRITABLE}allow_cascades = true"));
    assert_eq!(
        write(&mut allowed, "DELETE FROM orders WHERE id = 1").json()["rows_affected"],
        1
    );
}

fn keys_that_the_account_cannot_see_may_cascade() {
    let server = Fixture::start(&["--narrow-rights"]);
    let mut mcp = server.serve(WRITABLE);
    for sql in [
        "DELETE FROM orders WHERE id = 1",
        "UPDATE plant SET id = 2 WHERE id = 1",
    ] {
        assert_contains(&write(&mut mcp, sql).error(), "VIEW DEFINITION");
    }
    for sql in [
        "DELETE FROM machine WHERE id = 1",
        "UPDATE plant SET name = 'x' WHERE id = 1",
    ] {
        write(&mut mcp, sql).ok();
    }
}
