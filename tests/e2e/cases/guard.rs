//! The guard's cases on a real SQLite. The unit tests in `src/query` check the verdicts of every dialect.

use serde::Deserialize;

use crate::support::{Mcp, Scratch};

/// One line of a file of guard cases.
#[derive(Deserialize)]
struct Case {
    dialect: String,
    sql: String,
    verdict: String,
}

pub fn sqlite_runs_each_allowed_case() {
    let folder = Scratch::new();
    let mut mcp =
        Mcp::serve(&[&folder.sqlite("items.db", include_str!("../../cases/fixture.sql"))]);
    let lines = include_str!("../../cases/guard.jsonl").lines();
    let cases = lines.map(|line| serde_json::from_str::<Case>(line).unwrap());
    let allowed: Vec<_> = cases
        .filter(|case| case.dialect == "sqlite" && case.verdict == "allow")
        .collect();
    assert!(!allowed.is_empty());
    for Case { sql, .. } in allowed {
        let answer = mcp.query(&sql);
        assert!(!answer.is_error, "{sql}: {}", answer.text);
    }
}
