//! The verdicts in `tests/cases`.

use serde::Deserialize;

use super::misjudged;
use crate::query::Dialect;

/// One line of a file of guard cases.
#[derive(Deserialize)]
struct Case {
    dialect: String,
    sql: String,
    verdict: String,
}

#[test]
fn each_case_gets_its_verdict() {
    let read = |name| {
        std::fs::read_to_string(format!("{}/tests/cases/{name}", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    let file = read("guard.jsonl") + &read("guard-outside.jsonl");
    let cases: Vec<Case> = file
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(!cases.is_empty());
    let wrong: Vec<_> = cases
        .iter()
        .filter_map(|case| {
            let dialect = match case.dialect.as_str() {
                "sqlite" => Dialect::Sqlite,
                "postgres" => Dialect::Postgres,
                "tsql" => Dialect::TSql,
                "mysql" => Dialect::MySql,
                "oracle" => Dialect::Oracle,
                "firebird" => Dialect::Firebird,
                other => panic!("unknown dialect {other}"),
            };
            misjudged(dialect, &case.sql, case.verdict == "allow")
        })
        .collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
