//! The catalog, and calls to its routines.

use serde_json::{Value, json};

use super::Test;
use crate::support::mysql::Flavor;
use crate::support::{Mcp, assert_contains, assert_lacks, serve};

pub const ON_ALL: &[Test] = &[
    (
        "a_reader_sees_keys_indexes_and_comments",
        a_reader_sees_keys_indexes_and_comments,
    ),
    (
        "routines_give_rows_and_outputs",
        routines_give_rows_and_outputs,
    ),
];

const PLANT: &str = "
    CREATE TABLE `order` (site int, no int, PRIMARY KEY (no, site)) COMMENT 'Siparişler';
    CREATE TABLE `Order` (other int);
    CREATE TABLE line (id int AUTO_INCREMENT PRIMARY KEY, site int, no int, state enum('open','done') NOT NULL,
        weight int DEFAULT 5 COMMENT 'In kg', UNIQUE KEY by_state (state, site), KEY of_order (no, site),
        CONSTRAINT of_order FOREIGN KEY (no, site) REFERENCES `order` (no, site));
    CREATE VIEW states AS SELECT state FROM line";

const ROUTINES: &str = "
    CREATE TABLE log (note text);
    DELIMITER //
    CREATE PROCEDURE book(note text, INOUT total decimal(30,2), OUT day date) COMMENT 'Books a note' BEGIN
      INSERT INTO log VALUES (note); SET total = total + 0.10, day = '2030-01-02';
    END//
    CREATE PROCEDURE kinds(OUT a datetime(3), OUT b time(2), OUT c float, OUT d blob, OUT e text, OUT f bit(9), OUT g int)
      SET a = '2030-01-02 03:04:00.5', b = '-30:00:00', c = 16.1, d = 'ok', e = 'ğ', f = 300//
    CREATE FUNCTION twice(n int) RETURNS bigint RETURN n * 2//
    CREATE PROCEDURE report(OUT n int) BEGIN
      SELECT 1 AS n UNION SELECT 2 UNION SELECT 3 UNION SELECT 4; SELECT 'second';
      INSERT INTO log VALUES ('after'); SET n = 9;
    END//
    CREATE PROCEDURE single() SELECT 'only'//
    CREATE PROCEDURE fail() BEGIN
      INSERT INTO log VALUES ('undone'); SELECT 1; SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'no stock';
    END";

fn describe(mcp: &mut Mcp, name: &str) -> Value {
    mcp.call("describe_table", json!({"table_name": name}))
        .json()
}

fn a_reader_sees_keys_indexes_and_comments(flavor: Flavor) {
    let db = flavor.database(PLANT);
    let dsn = db.reader("");
    let mut mcp = serve(&dsn, "");
    let order = describe(&mut mcp, "`order`");
    assert_eq!(
        (&order["comment"], &order["primary_key"]),
        (&json!("Siparişler"), &json!(["no", "site"]))
    );
    assert_lacks(&order.to_string(), "other");

    let line = describe(&mut mcp, "line");
    let columns = &line["columns"];
    assert_eq!(
        (&columns[0]["default"], &columns[1]["default"]),
        (&json!("auto_increment"), &Value::Null)
    );
    assert_eq!(columns[3]["type"], "enum('open','done')");
    assert_eq!(
        (&columns[4]["default"], &columns[4]["comment"]),
        (&json!("5"), &json!("In kg"))
    );
    let key = &line["foreign_keys"][0];
    assert_eq!(
        (&key["references"], &key["referenced_columns"]),
        (&json!("`order`"), &order["primary_key"])
    );
    assert_eq!(
        line["indexes"][0],
        json!({"name": "by_state", "columns": ["state", "site"], "unique": true})
    );
    assert_eq!(describe(&mut mcp, "states")["comment"], Value::Null);

    if flavor == Flavor::MySql {
        db.sql("CREATE INDEX by_tons ON line ((weight / 1000))");
        assert_contains(
            &describe(&mut mcp, "line")["indexes"][1]["columns"].to_string(),
            "/ 1000",
        );
    }

    let mut mcp = serve(dsn.strip_suffix(&db.name).unwrap(), "");
    let tables = mcp.call("list_tables", json!({})).ok();
    assert_contains(&tables, &format!("\"{}.line\"", db.name));
    assert_lacks(&tables, "information_schema");
}

fn routines_give_rows_and_outputs(flavor: Flavor) {
    let db = flavor.database(ROUTINES);
    let mut mcp = serve(&db.dsn(), "readonly = false\nmax_row_limit = 2");
    assert_contains(&mcp.call("list_procedures", json!({})).ok(), "Books a note");
    let mut call = |name, params| {
        mcp.call(
            "execute_procedure",
            json!({"procedure_name": name, "params": params}),
        )
    };

    let booked = call(
        "book",
        json!({"note": "it's", "total": "12345678901234567890.05"}),
    )
    .json();
    assert_eq!(
        booked["outputs"],
        json!({"total": "12345678901234567890.15", "day": "2030-01-02"})
    );
    assert_eq!(
        call("kinds", json!({})).json()["outputs"],
        json!({"a": "2030-01-02T03:04:00.5", "b": "-30:00:00", "c": 16.1, "d": "0x6f6b", "e": "ğ", "f": 300, "g": null})
    );
    let report = call("report", json!({})).json();
    assert_eq!(
        (&report["rows"], &report["outputs"]),
        (&json!([[1], [2]]), &json!({"n": 9}))
    );
    assert_eq!(report["truncated"], true);
    assert_contains(&report["warnings"].to_string(), "Only its first is shown");
    assert_eq!(call("twice", json!({"n": 21})).rows(), "[[42]]");
    assert_eq!(call("single", json!({})).rows(), r#"[["only"]]"#);
    assert_contains(&call("fail", json!({})).error(), "no stock");
    assert_eq!(
        mcp.rows("SELECT group_concat(note ORDER BY note) FROM log"),
        r#"[["after,it's"]]"#
    );
}
