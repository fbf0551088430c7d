//! The row, result and cell caps, on SQLite.

use serde_json::json;

use crate::support::{Mcp, Need, Scratch, Suite, assert_contains, assert_lacks, tests};

pub fn register(suite: &mut Suite) {
    suite.add(
        &[Need::Feature("sqlite")],
        tests![
            endless_rows_stop_at_the_row_cap,
            a_callers_limit_only_lowers_the_cap,
            rows_stop_before_the_byte_cap,
            a_result_that_fits_exactly_is_whole,
            long_values_are_cut_and_marked,
            a_wide_first_row_is_cut_to_fit,
            column_names_past_the_cap_are_an_error,
        ],
    );
}

const ENDLESS: &str =
    "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c) SELECT n FROM c";

/// A server on an empty database, with these lines in its source.
fn serve(settings: &str) -> (Mcp, Scratch) {
    let scratch = Scratch::new();
    let path = scratch.sqlite("plant.db", "CREATE TABLE t (n)");
    (
        Mcp::with_config(&format!(
            "[[sources]]\nname = 'plant'\ndsn = '{path}'\n{settings}"
        )),
        scratch,
    )
}

fn endless_rows_stop_at_the_row_cap() {
    let (mut mcp, _scratch) = serve("");
    let table = mcp.query(ENDLESS).table();
    assert_eq!((table.row_count, table.truncated), (1000, true));
    assert_contains(&table.note.unwrap(), "max_row_limit (1000)");
    let table = mcp.query(&format!("{ENDLESS} LIMIT 1000")).table();
    assert_eq!(
        (table.row_count, table.truncated, table.note),
        (1000, false, None)
    );
}

fn a_callers_limit_only_lowers_the_cap() {
    let (mut mcp, _scratch) = serve("max_row_limit = 3");
    for (limit, rows, cap) in [
        (2, "[[1],[2]]", "your limit (2)"),
        (50, "[[1],[2],[3]]", "max_row_limit (3)"),
    ] {
        let table = mcp
            .call("query_database", json!({"query": ENDLESS, "limit": limit}))
            .table();
        assert_eq!(table.rows.get(), rows);
        assert_contains(&table.note.unwrap(), cap);
    }
}

fn rows_stop_before_the_byte_cap() {
    let (mut mcp, _scratch) = serve("");
    let answer = mcp.query(&format!(
        "SELECT n, printf('%.100c', '\"') FROM ({ENDLESS})"
    ));
    assert!(
        (47_750..=48_000).contains(&answer.text.len()),
        "{} bytes",
        answer.text.len()
    );
    assert_contains(&answer.table().note.unwrap(), "max_result_bytes (48000)");
    assert_lacks(&answer.text, "cut from");
}

fn a_result_that_fits_exactly_is_whole() {
    let (mut mcp, _scratch) = serve("max_result_bytes = 1024");
    let room = 1024 - mcp.query("SELECT '' AS v").ok().len();
    let exact = mcp.query(&format!("SELECT '{}' AS v", "x".repeat(room)));
    assert_eq!((exact.text.len(), exact.table().truncated), (1024, false));
    let over = mcp.query(&format!("SELECT '{}' AS v", "x".repeat(room + 1)));
    assert!(
        over.text.len() <= 1024 && over.table().truncated,
        "{}",
        over.text
    );
}

fn long_values_are_cut_and_marked() {
    let (mut mcp, _scratch) = serve("max_cell_bytes = 101");
    let table = mcp
        .query("SELECT replace(hex(zeroblob(250000)), '0', 'ğ'), zeroblob(1000000), 'whole'")
        .table();
    let text = "ğ".repeat(50);
    let hex = "00".repeat(49);
    let mark = "…[cut from 1000000 bytes]";
    assert_eq!(
        table.rows.get(),
        format!(r#"[["{text}{mark}","0x{hex}{mark}","whole"]]"#)
    );
    assert!(table.truncated);
    assert_contains(&table.note.unwrap(), "max_cell_bytes (101)");
}

fn a_wide_first_row_is_cut_to_fit() {
    let (mut mcp, _scratch) = serve("");
    let answer = mcp.query(&format!(
        "SELECT 7, {}",
        ["hex(zeroblob(8000))"; 10].join(", ")
    ));
    assert!(
        (47_000..=48_000).contains(&answer.text.len()),
        "{} bytes",
        answer.text.len()
    );
    assert_eq!(answer.text.matches("…[cut from 16000 bytes]").count(), 10);
    assert_eq!(answer.json()["rows"][0][0], 7);
    assert_contains(&answer.table().note.unwrap(), "max_result_bytes (48000)");
}

fn column_names_past_the_cap_are_an_error() {
    let (mut mcp, _scratch) = serve("max_result_bytes = 1024");
    assert_contains(
        &mcp.query(&format!("SELECT 1 AS {}", "n".repeat(2000)))
            .error(),
        "column names",
    );
    assert_eq!(mcp.rows("SELECT 1"), "[[1]]");
}
