//! What the binder rewrites for an engine or its client library gives the rows that the query means.

use serde_json::json;

use crate::support::mysql::Flavor;
use crate::support::oracle::Mirror;
use crate::support::{Mcp, Suite, firebird, oracle, postgres, tests};

const TABLE: &str = "CREATE TABLE part (id int, name varchar(9))";
const ROWS: [&str; 3] = [
    "INSERT INTO part VALUES (1, 'bolt')",
    "INSERT INTO part VALUES (2, 'nut')",
    "INSERT INTO part VALUES (3, NULL)",
];

pub fn register(suite: &mut Suite) {
    suite.add(postgres::NEEDS, tests![postgres_takes_any_list]);
    suite.add(firebird::NEEDS, tests![firebird_takes_any_list]);
    suite.add(
        oracle::NEEDS,
        tests![oracles_stand_in_takes_long_lists_and_comments],
    );
    for flavor in Flavor::BOTH {
        let name = format!(
            "guard::rewrites::{}_takes_colons_and_any_list",
            flavor.name()
        );
        suite.case(flavor.needs(), &name, move || {
            mysql_takes_colons_and_any_list(flavor)
        });
    }
}

fn setup() -> String {
    format!("{TABLE}; COMMIT; {}; COMMIT;", ROWS.join("; "))
}

#[track_caller]
fn assert_finds(mcp: &mut Mcp, condition: &str, rows: &str) {
    let params = json!({"one": 1, "none": [], "many": (2..1602).rev().collect::<Vec<_>>(),
        "pairs": [[1, "bolt"], [2, "washer"], [3, "pin"]]});
    let query = format!("SELECT id FROM part WHERE {condition} ORDER BY id");
    assert_eq!(
        mcp.call("query_database", json!({"query": query, "params": params}))
            .rows(),
        rows,
        "{condition}"
    );
}

fn takes_long_lists(mcp: &mut Mcp, members: &str) {
    assert_finds(mcp, &format!("id IN ({members}) AND id < 3"), "[[2]]");
    assert_finds(
        mcp,
        &format!("id > 0 AND id + 0 NOT IN ({members})"),
        "[[1]]",
    );
}

/// The row with a null is neither in the list nor outside it.
fn takes_rows(mcp: &mut Mcp) {
    assert_finds(mcp, "(id, name) IN (:pairs)", "[[1]]");
    assert_finds(mcp, "(id, name) NOT IN (:pairs)", "[[2]]");
    assert_finds(mcp, "id = 3 OR (id, name) IN (:none)", "[[3]]");
    assert_finds(mcp, "(id, name) NOT IN (:none)", "[[1],[2],[3]]");
}

fn postgres_takes_any_list() {
    takes_rows(&mut Mcp::serve(&[&postgres::database(&setup()).dsn()]));
}

fn firebird_takes_any_list() {
    let db = firebird::database("", &setup());
    let mut mcp = Mcp::serve(&[&db.dsn()]);
    takes_rows(&mut mcp);
    takes_long_lists(&mut mcp, &format!("{}2", "3,".repeat(1600)));
    let merged = "SELECT count(*) FROM part a JOIN part b ON a.id = b.id PLAN MERGE (SORT (a NATURAL), SORT (b NATURAL))";
    assert_eq!(mcp.rows(merged), "[[3]]");
}

/// The stand-in has no limit on a list. It shows that the split list means the same, and the client library is real.
fn oracles_stand_in_takes_long_lists_and_comments() {
    let mirror = Mirror::start(&[&[TABLE][..], &ROWS, &["COMMIT"]].concat(), &[]);
    let mut mcp = Mcp::serve(&[&mirror.dsn()]);
    takes_long_lists(&mut mcp, ":many");
    assert_finds(&mut mcp, "id = :one--it's\n", "[[1]]");
    assert_finds(&mut mcp, "id = :one/*it's*/", "[[1]]");
}

fn mysql_takes_colons_and_any_list(flavor: Flavor) {
    let db = flavor.database(&setup());
    let mut mcp = Mcp::serve(&[&db.dsn()]);
    takes_rows(&mut mcp);
    for value in [
        "10/'2'",
        "7-'2'",
        "3--'2'",
        "10/`id`/2",
        "5/**/-/*'*/0",
        "5 --\n",
        "5/#'\n1",
        "5 /* ' **/",
    ] {
        let sql = format!(
            "SELECT {value} = 5, '*/', date_format('2026-01-02 03:04', '%H:%i:a') FROM part WHERE id = 1"
        );
        assert_eq!(mcp.rows(&sql), r#"[[1,"*/","03:04:a"]]"#, "{value}");
    }
}
