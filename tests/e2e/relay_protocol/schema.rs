//! `get_schema` over the relay link, up to 5,000 tables.

use std::fmt::Write;

use serde_json::json;

use super::{PLANT, data, error, get_schema, needs, rows, run_sql, source};
use crate::support::relay::Relay;
use crate::support::{
    Daemon, Need, Scratch, Suite, assert_contains, postgres, process_status, tests,
};

const PATIENT: &str = "[security]\nquery_timeout = '5m'";

pub fn register(suite: &mut Suite) {
    suite.add(
        &needs(&[Need::Feature("sqlite")]),
        tests![sqlite_gives_five_thousand_tables_and_never_a_part],
    );
    suite.add(
        &needs(postgres::NEEDS),
        tests![
            postgres_gives_its_schema,
            postgres_gives_five_thousand_tables
        ],
    );
}

/// SQL that makes `count` tables of `width` columns.
fn tables(count: usize, width: usize, column: &str) -> String {
    let columns: Vec<_> = (0..width)
        .map(|place| format!("{column}{place} integer"))
        .collect();
    (0..count).fold(String::from("BEGIN;"), |mut sql, table| {
        let _ = write!(sql, "CREATE TABLE t{table} ({});", columns.join(","));
        // PostgreSQL holds a lock for each new table until then.
        sql + if table % 500 == 499 {
            "COMMIT;BEGIN;"
        } else {
            ""
        }
    }) + "COMMIT"
}

fn postgres_gives_its_schema() {
    let more = "CREATE SCHEMA old; CREATE TABLE old.staff (); COMMENT ON COLUMN staff.mail IS 'ask ayse@example.test'";
    let db = postgres::database(&format!("{PLANT}{more}"));
    let (mut relay, _agent) =
        Relay::with_agent(&(source("db", &db.dsn()) + "enable_pii_masking = true"));
    let schema = data(get_schema(&mut relay, "db"))["schema"].take();
    let tables = schema.as_array().unwrap();
    let table = |name| tables.iter().find(|table| table["Name"] == name).unwrap();
    assert_eq!(
        (tables.len(), &table("old.staff")["Columns"]),
        (3, &json!([]))
    );
    let mail = json!({"Name": "mail", "DataType": "text", "IsNullable": true, "Description": "ask ***@***.***"});
    assert_eq!(table("staff")["Columns"][1], mail);
    let key = json!({"ColumnName": "site_id", "ReferencedTable": "site", "ReferencedColumn": "id", "ConstraintName": "fk_site"});
    assert_eq!(table("staff")["ForeignKeys"], json!([key]));
}

fn assert_five_thousand_tables(relay: &mut Relay, agent: &Daemon, width: usize) {
    let kib = |field| process_status(agent.pid(), field);
    let before = kib("VmRSS");
    let schema = data(get_schema(relay, "db"))["schema"].take();
    let widths = schema
        .as_array()
        .unwrap()
        .iter()
        .map(|table| table["Columns"].as_array().unwrap().len());
    assert_eq!(widths.collect::<Vec<_>>(), [width; 5000]);
    println!(
        "{} bytes; KiB before {before}, peak {}, after {}",
        schema.to_string().len(),
        kib("VmHWM"),
        kib("VmRSS")
    );
}

fn sqlite_gives_five_thousand_tables_and_never_a_part() {
    let folder = Scratch::new();
    let huge = source(
        "huge",
        &folder.sqlite("huge.db", &tables(20, 1000, &"c".repeat(900))),
    ) + "max_schema_bytes = 64_000_000\n";
    let large = source(
        "db",
        &folder.sqlite("large.db", &tables(5000, 20, "column_")),
    );
    let (mut relay, agent) = Relay::with_agent(&(large + &huge + PATIENT));
    assert_five_thousand_tables(&mut relay, &agent, 20);
    assert_contains(&error(get_schema(&mut relay, "huge")), "larger than 16 MiB");
    assert_eq!(
        rows(run_sql(&mut relay, "db", "SELECT 1 AS n")),
        json!([{"n": 1}])
    );
}

fn postgres_gives_five_thousand_tables() {
    let db = postgres::database(&tables(5000, 40, "column_"));
    let (mut relay, agent) = Relay::with_agent(&(source("db", &db.dsn()) + PATIENT));
    data(run_sql(&mut relay, "db", "SELECT 1"));
    let before = process_status(agent.pid(), "VmHWM");
    assert_five_thousand_tables(&mut relay, &agent, 40);
    // The answer has 15 MB. A release build starts from 5 MiB of the 16 that a call may take.
    let grown = process_status(agent.pid(), "VmHWM") - before;
    assert!(grown < 8 << 10, "{grown} KiB");
}
