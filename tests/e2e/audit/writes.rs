//! A write is on record before it runs, or it is refused.

use std::fs;

use serde_json::{Value, json};

use super::{SQLITE, Site, gist, write};
use crate::relay_protocol::source;
use crate::support::{Mcp, Suite, assert_contains, assert_lacks, postgres, tests, wait_until};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[SQLITE],
        tests![
            execute_write_records_each_attempt,
            a_write_is_refused_until_it_can_be_recorded
        ],
    );
    suite.add(
        &[&[SQLITE], postgres::NEEDS].concat(),
        tests![a_write_is_on_record_before_it_runs],
    );
}

fn a_write_is_on_record_before_it_runs() {
    let db = postgres::database(
        "CREATE TABLE gate (open bool);
         CREATE PROCEDURE book(note text) LANGUAGE plpgsql AS
           $$BEGIN WHILE NOT EXISTS (SELECT FROM gate) LOOP PERFORM pg_sleep(0.02); END LOOP; END$$",
    );
    let site = Site::new();
    let mut mcp = Mcp::with_config(&site.config(&(source("erp", &db.dsn()) + "readonly = false")));
    let arguments =
        json!({"source_name": "erp", "procedure_name": "book", "params": {"note": "Ann"}});
    let id = mcp.send_call("execute_procedure", arguments);
    wait_until("the procedure runs", || db.running("CALL") == 1);
    assert_contains(
        &site.0.read("audit.log"),
        r#""statement":"public.book","outcome":"started""#,
    );
    db.sql("INSERT INTO gate VALUES (true)");
    mcp.answer(id).ok();
    let lines = site.lines(2);
    assert_eq!(lines[1]["outcome"], "ok");
    assert!(lines[0]["write_id"].is_string() && lines[0]["write_id"] == lines[1]["write_id"]);
    assert_lacks(&site.0.read("audit.log"), "Ann");
}

fn execute_write_records_each_attempt() {
    let site = Site::new();
    let writable =
        site.source("erp") + "readonly = false\nallow_writes = true\nmax_affected_rows = 2";
    let mut mcp = Mcp::with_config(&site.config(&writable));
    for (condition, dry_run) in [
        ("", false),
        ("WHERE id > 0", false),
        ("WHERE id > 1", true),
        ("WHERE id = 1", false),
    ] {
        let query = format!("UPDATE staff SET mail = 'Ann' {condition}");
        mcp.call(
            "execute_write",
            json!({"source_name": "erp", "query": query, "dry_run": dry_run}),
        );
    }
    let lines = site.lines(7);
    let seen = lines
        .iter()
        .map(|line| json!([line["outcome"], line["rows"], line["dry_run"] == true]));
    let expected = json!([
        ["refused", null, false],
        ["started", null, false],
        ["refused", 3, false],
        ["started", null, true],
        ["ok", 2, true],
        ["started", null, false],
        ["ok", 1, false],
    ]);
    assert_eq!(seen.collect::<Value>(), expected);
    assert_eq!(
        lines[6]["statement"],
        "UPDATE staff SET mail = ? WHERE id = ?"
    );
}

fn a_write_is_refused_until_it_can_be_recorded() {
    let site = Site::new();
    fs::create_dir(site.0.file("audit.log")).unwrap();
    let mut mcp = site.with_writes(&site.config(""));
    let delete = "DELETE FROM staff WHERE id > 1";
    assert_contains(
        &write(&mut mcp, delete).error(),
        "the audit log cannot be written, so nothing was changed",
    );
    assert_contains(
        &write(&mut mcp, "SELECT count(*) AS n FROM staff").ok(),
        r#"{"n":3}"#,
    );
    assert_contains(&mcp.stderr(), "cannot write the audit log");

    fs::remove_dir(site.0.file("audit.log")).unwrap();
    write(&mut mcp, delete).ok();
    assert_contains(&mcp.finish().stderr, "the audit log works again");
    let text = site.0.read("audit.log");
    let lines: Vec<Value> = text
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(
        lines[0]["lost_before"].as_u64().unwrap() + lines.len() as u64,
        5,
        "{text}"
    );
    let blank = "DELETE FROM staff WHERE id > ?";
    assert_eq!(
        gist(&lines[lines.len() - 1]),
        json!(["db_execute_query", "rw", blank, "ok", 2])
    );
}
