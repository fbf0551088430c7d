//! The JSON that each engine's values must come out as.

use serde::Deserialize;
use serde_json::Value;

use crate::support::Mcp;

/// Runs each case of `values.jsonl` in this dialect, and reports every mismatch.
pub fn values_come_out_as_expected(dialect: &str, dsn: &str) {
    #[derive(Deserialize)]
    struct Case {
        dialect: String,
        sql: String,
        rows: String,
    }
    let file = include_str!("../../cases/values.jsonl");
    let all = file
        .lines()
        .map(|line| serde_json::from_str::<Case>(line).unwrap());
    let cases: Vec<Case> = all.filter(|case| case.dialect == dialect).collect();
    assert!(!cases.is_empty());
    let mut mcp = Mcp::serve(&[dsn]);
    let mut wrong = String::new();
    for Case { sql, rows, .. } in cases {
        let answer = mcp.query(&sql);
        if answer.is_error || canonical(&answer.rows()) != canonical(&rows) {
            wrong += &format!("{sql}\n  expected {rows}\n  got      {}\n", answer.text);
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}

/// JSON text with one spelling for spaces, escapes and exponent signs, and every digit kept.
fn canonical(mut json: &str) -> String {
    let mut text = String::new();
    loop {
        let (between, rest) = json.split_at(json.find('"').unwrap_or(json.len()));
        text.extend(between.chars().filter(|&c| !c.is_whitespace() && c != '+'));
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
        let Some(string) = strings.next() else {
            return text;
        };
        text += &string.unwrap().to_string();
        json = &rest[strings.byte_offset()..];
    }
}
