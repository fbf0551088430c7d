//! SQLite: values, errors, limits and the catalog.

use std::fmt::Write;
use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::{
    Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, children, rowgate, tests, wait_until,
};

pub const NEEDS: &[Need] = &[Need::Feature("sqlite")];

/// Starts a query with `n`, the numbers from 1 without end.
pub const NUMBERS: &str = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)";

/// One call of a built-in function that runs for minutes, in which SQLite looks for no interrupt.
pub const ONE_LONG_STEP: &str =
    "ltrim(printf('%.*c', 1000000, 'a'), printf('%.*c', 100000, 'b') || 'a')";

pub fn register(suite: &mut Suite) {
    suite.add(
        NEEDS,
        tests![
            the_demo_database_is_sound_and_always_the_same,
            each_value_keeps_its_own_type,
            binds_each_kind_of_parameter,
            reads_json_full_text_and_r_trees,
            reads_a_utf16_database,
            an_error_gives_the_engines_words_and_position,
            a_mistyped_quoted_name_is_an_error_while_old_views_work,
            what_would_take_a_date_for_its_year_is_refused,
            a_name_that_is_not_utf8_is_explained,
            a_huge_computed_value_is_refused,
            a_huge_stored_value_is_refused_and_its_row_stays_readable,
            max_row_bytes_bounds_the_sum_of_a_row,
            endless_rows_stop_at_the_cap,
            a_slow_query_stops_at_the_timeout,
            a_cancelled_query_frees_its_connection,
            the_listing_hides_internals_and_survives_broken_entries,
            explores_five_thousand_tables,
            follows_a_schema_that_outgrows_the_heap,
        ],
    );
}

/// Serves one file with these keys added to its source.
pub fn serve_with(file: &str, keys: &str) -> Mcp {
    Mcp::with_config(&format!("[[sources]]\nname = 'db'\ndsn = '{file}'\n{keys}"))
}

/// Waits until the server has worked for longer than starting a query takes.
pub fn wait_until_busy(mcp: &Mcp) {
    let before = mcp.cpu_ticks();
    wait_until("the query is running", || mcp.cpu_ticks() > before + 15);
}

/// What the server and its helpers have open: each descriptor's link in `/proc`, and the name that it leads to.
pub fn open_files(mcp: &Mcp) -> Vec<(PathBuf, String)> {
    let processes = children(mcp.pid()).chain([mcp.pid()]);
    let links = processes
        .filter_map(|pid| fs::read_dir(format!("/proc/{pid}/fd")).ok())
        .flatten()
        .flatten();
    links
        .filter_map(|link| {
            Some((
                link.path(),
                fs::read_link(link.path()).ok()?.display().to_string(),
            ))
        })
        .collect()
}

fn the_demo_database_is_sound_and_always_the_same() {
    let mut first = Mcp::serve(&["demo:"]);
    let mut second = Mcp::serve(&["demo:"]);
    for table in [
        "lines",
        "machines",
        "operators",
        "work_orders",
        "downtime",
        "readings",
        "downtime_by_line",
    ] {
        let sql = format!("SELECT * FROM {table}");
        assert!(first.query(&sql).table().row_count > 0, "{table} is empty");
        assert_eq!(first.rows(&sql), second.rows(&sql));
    }
    let orphans = "SELECT count(*) FROM downtime WHERE machine_id NOT IN (SELECT id FROM machines)";
    assert_eq!(first.rows(orphans), "[[0]]");
    assert_contains(&first.query("DELETE FROM lines").error(), "refused:");
}

fn each_value_keeps_its_own_type() {
    let mut mcp = Mcp::serve(&["demo:"]);
    let mixed = "VALUES (7), (2.25), ('0042'), (x'c0de'), (NULL), (9223372036854775807), (-1e999)";
    assert_eq!(
        mcp.rows(mixed),
        r#"[[7],[2.25],["0042"],["0xc0de"],[null],["9223372036854775807"],["-Infinity"]]"#
    );
    assert_eq!(
        mcp.rows("SELECT CAST(x'61ff62' AS TEXT), zeroblob(0)"),
        "[[\"a\u{fffd}b\",\"0x\"]]"
    );
    assert_eq!(
        mcp.query("SELECT id, id FROM lines WHERE 0")
            .table()
            .columns,
        ["id", "id"]
    );
}

fn binds_each_kind_of_parameter() {
    let mut mcp = Mcp::serve(&["demo:"]);
    let params =
        json!({"none": null, "flag": true, "whole": 5, "real": 0.5, "text": "it's", "id": "2"});
    let sql = "SELECT :none, :flag, :whole + :whole, :real, :text, name FROM lines WHERE id = :id";
    let answer = mcp.call("query_database", json!({"query": sql, "params": params}));
    assert_eq!(answer.rows(), r#"[[null,1,10,0.5,"it's","Sparkling"]]"#);
}

fn reads_json_full_text_and_r_trees() {
    let folder = Scratch::new();
    let mut mcp = Mcp::serve(&[&folder.sqlite(
        "a.db",
        "CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('worn bearing'), ('new belt');
         CREATE VIEW worn AS SELECT highlight(notes, 0, '<', '>') FROM notes WHERE notes MATCH 'worn';
         CREATE VIRTUAL TABLE zones USING rtree(id, low, high, +label);
         INSERT INTO zones VALUES (1, 0, 5, 'dock'), (2, 6, 9, 'yard')",
    )]);
    assert_eq!(mcp.rows("SELECT * FROM worn"), r#"[["<worn> bearing"]]"#);
    assert_eq!(
        mcp.rows("SELECT label FROM zones WHERE low <= 7 AND high >= 7"),
        r#"[["yard"]]"#
    );
    assert_eq!(
        mcp.rows("SELECT sqrt(sum(value)), median(value) FROM json_each('[0.25, 0.5, 1.5]')"),
        "[[1.5,0.5]]"
    );
}

fn reads_a_utf16_database() {
    let folder = Scratch::new();
    let file = folder.sqlite(
        "a.db",
        "PRAGMA encoding = 'UTF-16le'; CREATE TABLE ürün AS SELECT 'çivi' AS adı",
    );
    let mut mcp = Mcp::serve(&[&file]);
    assert_eq!(mcp.rows("SELECT adı FROM ürün"), r#"[["çivi"]]"#);
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": "ürün"}))
            .ok(),
        "adı",
    );
}

fn an_error_gives_the_engines_words_and_position() {
    let mut mcp = Mcp::serve(&["demo:"]);
    assert_contains(
        &mcp.query("SELECT * FROM machnes").error(),
        "no such table: machnes",
    );
    let error = mcp.query("SELECT 'ğ', hal FROM lines").error();
    assert_contains(&error, "no such column: hal");
    assert_contains(&error, "character 13");
    assert_contains(
        &mcp.query("SELECT json('{') FROM lines").error(),
        "malformed JSON",
    );
}

fn a_mistyped_quoted_name_is_an_error_while_old_views_work() {
    let folder = Scratch::new();
    let mut mcp = Mcp::serve(&[&folder.sqlite(
        "a.db",
        r#"CREATE TABLE job (state TEXT CHECK (state <> "lost"), "odd ""`name"); INSERT INTO job VALUES ('open', 1);
           CREATE VIEW open_jobs AS SELECT state FROM job WHERE state = "open""#,
    )]);
    assert_eq!(
        mcp.rows(r#"SELECT "state", '"' FROM "open_jobs""#),
        r#"[["open","\""]]"#
    );
    assert_eq!(
        mcp.rows(r#"SELECT "odd ""`name", [odd "`name] FROM job"#),
        "[[1,1]]"
    );
    assert_contains(
        &mcp.query(r#"SELECT "odd ""`name", "stat" FROM job"#)
            .error(),
        "no such column: stat",
    );
    assert_contains(
        &mcp.query(r#"SELECT * FROM open_jobs WHERE state = "open""#)
            .error(),
        "single quotes",
    );
}

fn what_would_take_a_date_for_its_year_is_refused() {
    let mut mcp = Mcp::serve(&["demo:"]);
    for (type_name, function) in [
        ("DATE", "date(x)"),
        ("timestamp with time zone", "datetime(x)"),
        ("Time", "time(x)"),
    ] {
        let sql = format!("SELECT CAST(coalesce(NULL, '2024-03-05 06:07:08') AS {type_name})");
        assert_contains(&mcp.query(&sql).error(), &format!("write {function}"));
    }
    assert_contains(
        &mcp.query("SELECT CAST('5 minutes' AS interval)").error(),
        "+5 minutes",
    );
    for sum in [
        "current_date - 7",
        "date('now') + 1",
        "datetime(max(name)) - datetime(min(name))",
    ] {
        assert_contains(
            &mcp.query(&format!("SELECT {sum} FROM lines")).error(),
            "'-7 days'",
        );
    }
    let shifted = "SELECT date('2024-03-05', '-7 days'), unixepoch(date('1970-01-02')) - 400";
    assert_eq!(mcp.rows(shifted), r#"[["2024-02-27",86000]]"#);
    let harmless =
        "SELECT CAST((SELECT '7' AS date) AS integer) AS time, 'CAST(1 AS date)' AS timestamp";
    assert_eq!(mcp.rows(harmless), r#"[[7,"CAST(1 AS date)"]]"#);
}

fn a_name_that_is_not_utf8_is_explained() {
    let folder = Scratch::new();
    let mut mcp = Mcp::serve(&[&folder.sqlite(
        "a.db",
        "CREATE TABLE t (id, size); INSERT INTO t VALUES (1, 2); PRAGMA writable_schema = ON;
         UPDATE sqlite_schema SET sql = replace(sql, 'size', 'gr' || CAST(x'f6df' AS TEXT) || 'e')",
    )]);
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": "t"})).ok(),
        "gr\u{fffd}",
    );
    assert_contains(&mcp.query("SELECT * FROM t").error(), "not valid UTF-8");
    assert_eq!(mcp.rows("SELECT id FROM t"), "[[1]]");
}

fn a_huge_computed_value_is_refused() {
    let mut mcp = Mcp::serve(&["demo:"]);
    for value in [
        "zeroblob(2e8)",
        "randomblob(2e8)",
        "printf('%.*c', 200000000, 'x')",
        "hex(zeroblob(3e6))",
    ] {
        assert_contains(
            &mcp.query(&format!("SELECT {value}")).error(),
            "max_row_bytes",
        );
    }
    let joined = format!(
        "{NUMBERS} SELECT group_concat(hex(zeroblob(500))) FROM (SELECT i FROM n LIMIT 20000)"
    );
    assert_contains(&mcp.query(&joined).error(), "max_row_bytes");
    assert!(mcp.query("SELECT zeroblob(4e6)").table().truncated);
}

fn a_huge_stored_value_is_refused_and_its_row_stays_readable() {
    let folder = Scratch::new();
    let file = folder.sqlite(
        "a.db",
        "PRAGMA synchronous = OFF; CREATE TABLE scan (id, image);
         INSERT INTO scan VALUES (1, zeroblob(200000000)), (2, hex(zeroblob(2000000)))",
    );
    let mut mcp = Mcp::serve(&[&file]);
    assert_contains(
        &mcp.query("SELECT * FROM scan").error(),
        "longer than max_row_bytes",
    );
    assert_eq!(
        mcp.rows("SELECT id, octet_length(image) FROM scan"),
        "[[1,200000000],[2,4000000]]"
    );
    assert!(
        mcp.query("SELECT image FROM scan WHERE id = 2")
            .table()
            .truncated
    );
    assert!(mcp.peak_kib() < 100_000, "the value was buffered");
}

fn max_row_bytes_bounds_the_sum_of_a_row() {
    let mut mcp = serve_with("demo:", "max_row_bytes = 50000");
    assert_eq!(
        mcp.query("SELECT zeroblob(30000), zeroblob(20000)")
            .table()
            .row_count,
        1
    );
    assert_contains(
        &mcp.query("SELECT zeroblob(30000), zeroblob(20001)").error(),
        "max_row_bytes (50000",
    );
    let mut roomy = serve_with("demo:", "max_row_bytes = 30000000");
    assert_eq!(
        roomy.rows("SELECT length(hex(zeroblob(1e7)))"),
        "[[20000000]]"
    );
}

fn endless_rows_stop_at_the_cap() {
    let table = Mcp::serve(&["demo:"])
        .query(&format!("{NUMBERS} SELECT i FROM n"))
        .table();
    assert_eq!((table.row_count, table.truncated), (1000, true));
}

fn a_slow_query_stops_at_the_timeout() {
    let mut mcp = serve_with("demo:", "query_timeout = '1s'\nmax_connections = 1");
    assert_contains(
        &mcp.query(&format!("{NUMBERS} SELECT max(i) FROM n"))
            .error(),
        "query_timeout",
    );
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
}

fn a_cancelled_query_frees_its_connection() {
    let mut mcp = serve_with("demo:", "query_timeout = '600s'\nmax_connections = 1");
    for _ in 0..10 {
        let id = mcp.send_query(&format!("{NUMBERS} SELECT max(i) FROM n"));
        mcp.result("ping", json!({}));
        mcp.cancel(id);
        assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
    }
}

fn the_listing_hides_internals_and_survives_broken_entries() {
    let folder = Scratch::new();
    let mut mcp = Mcp::serve(&[&folder.sqlite(
        "a.db",
        "CREATE TABLE tank (id INTEGER PRIMARY KEY AUTOINCREMENT); CREATE TABLE tank_data (level); ANALYZE;
         CREATE VIRTUAL TABLE notes USING FTS5(body); CREATE VIRTUAL TABLE zones USING rtree(id, low, high);
         CREATE VIEW broken AS SELECT * FROM gone; CREATE VIEW sound AS SELECT level FROM tank_data;
         PRAGMA writable_schema = ON;
         INSERT INTO sqlite_schema VALUES ('table', 'alien', 'alien', 0, 'CREATE VIRTUAL TABLE alien USING vec(a)')",
    )]);
    let tables = mcp.call("list_tables", json!({})).ok();
    ["alien", "notes", "tank_data", "zones"]
        .iter()
        .for_each(|name| assert_contains(&tables, name));
    ["sqlite_", "notes_", "zones_"]
        .iter()
        .for_each(|name| assert_lacks(&tables, name));
    let views = mcp.call("list_views", json!({})).ok();
    ["broken", "sound"]
        .iter()
        .for_each(|name| assert_contains(&views, name));
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": "alien"}))
            .ok(),
        "no such module: vec",
    );
}

fn explores_five_thousand_tables() {
    let folder = Scratch::new();
    let file = folder.sqlite("erp.db", &erp_schema());
    let report = rowgate(&["check"])
        .config(&format!("[[sources]]\nname = 'a'\ndsn = '{file}'"))
        .run();
    assert_contains(&report.success(), "max_connections");
    let mut mcp = Mcp::serve(&[&file]);
    assert_contains(&mcp.call("list_tables", json!({})).ok(), "ledger_0000");
    let found = mcp
        .call("list_tables", json!({"search": "only_in_4999"}))
        .ok();
    assert_contains(&found, "ledger_4999");
    assert_lacks(&found, "ledger_0000");
    assert_contains(
        &mcp.call("describe_table", json!({"table_name": "ledger_2500"}))
            .ok(),
        "only_in_2500",
    );
    let calls: Vec<u64> = (0..4)
        .map(|_| mcp.send_query("SELECT count(*) FROM ledger_4999"))
        .collect();
    calls
        .into_iter()
        .for_each(|id| assert_eq!(mcp.answer(id).rows(), "[[0]]"));
    let sort = format!(
        "{NUMBERS} SELECT count(*) FROM (SELECT 1 FROM (SELECT i FROM n LIMIT 300000) GROUP BY -i)"
    );
    assert_eq!(mcp.rows(&sort), "[[300000]]");
}

fn follows_a_schema_that_outgrows_the_heap() {
    let folder = Scratch::new();
    let file = folder.sqlite("erp.db", "PRAGMA journal_mode = WAL");
    let mut mcp = serve_with(&file, "max_connections = 1");
    assert_eq!(mcp.rows("SELECT count(*) FROM sqlite_schema"), "[[0]]");
    // With this connection open and no checkpoint, the change shows in the WAL alone.
    let migration = rusqlite::Connection::open(&file).unwrap();
    migration
        .execute_batch(&format!("PRAGMA wal_autocheckpoint = 0; {}", erp_schema()))
        .unwrap();
    assert_eq!(mcp.rows("SELECT count(*) FROM ledger_4999"), "[[0]]");
}

/// 5,000 tables of 20 to 30 columns.
fn erp_schema() -> String {
    let mut sql = "BEGIN; CREATE TABLE store (id INTEGER PRIMARY KEY);".to_owned();
    for table in 0..5000 {
        let mut columns =
            format!("id INTEGER PRIMARY KEY, store_id REFERENCES store, only_in_{table} TEXT");
        (3..20 + table % 11)
            .for_each(|column| write!(columns, ", field_{column} VARCHAR(40)").unwrap());
        write!(sql, "CREATE TABLE ledger_{table:04} ({columns});").unwrap();
    }
    sql + "COMMIT"
}
