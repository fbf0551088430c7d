//! The mix of calls. Each has a number of its own, which its answer must carry.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::Answer;

pub const SOURCES: [&str; 3] = ["file", "cached", "server"];
pub const SETUP: &str = "CREATE TABLE parts (id integer PRIMARY KEY, name text);
    WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
    INSERT INTO parts SELECT i, 'part ' || i FROM n";
const LONG_ROWS: u64 = 600;
/// What an answer may say while a database, a link or a client has failed.
const OUTAGES: [&str; 8] = [
    "cannot connect",
    "timed out",
    "was lost",
    "ended the connection",
    "is offline",
    "is connecting",
    "link",
    "is busy",
];

static NUMBERS: AtomicU64 = AtomicU64::new(0);

/// How many calls are left to make, and how the others ended.
#[derive(Debug)]
pub struct Tally {
    left: AtomicU64,
    pub right: AtomicU64,
    pub outages: AtomicU64,
    pub abandoned: AtomicU64,
}

/// A tool call, and the answer that it must get.
pub struct Call {
    pub tool: &'static str,
    pub arguments: Value,
    /// `None` for a query that never ends, and is to be abandoned.
    expected: Option<Expected>,
}

/// The right answer to a call, when no fault is in its way.
enum Expected {
    Rows(Value),
    Text(String),
    Error(String),
}

impl Tally {
    pub fn new(calls: u64) -> Self {
        Self {
            left: calls.into(),
            right: 0.into(),
            outages: 0.into(),
            abandoned: 0.into(),
        }
    }

    pub fn next(&self) -> Option<Call> {
        let left = self
            .left
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1))
            .ok()?;
        let source = SOURCES[fastrand::usize(..SOURCES.len())];
        let number = NUMBERS.fetch_add(1, Relaxed);
        Some(match left % 100 {
            0 if left % 1000 == 0 => {
                self.abandoned.fetch_add(1, Relaxed);
                let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n";
                Call::query(source, sql, None)
            }
            1 => Call::long(source),
            2..5 => {
                let sql = format!("SELECT 1; DELETE FROM parts WHERE id = {number}");
                Call::query(source, &sql, Some(Expected::Error("refused:".into())))
            }
            5..8 => {
                let name = format!("absent_{number}_");
                Call::query(
                    source,
                    &format!("SELECT {name} FROM parts"),
                    Some(Expected::Error(name)),
                )
            }
            8 => Call {
                tool: "describe_table",
                arguments: json!({"source_name": source, "table_name": "parts"}),
                expected: Some(Expected::Text(r#""primary_key":["id"]"#.into())),
            },
            // These repeat, for the cache.
            9..19 => Call::lookup(source, number % 50),
            _ => Call::lookup(source, number),
        })
    }

    /// Fails on a wrong answer, and says whether it was an outage.
    pub fn judge(&self, call: &Call, answer: &Answer) -> bool {
        let is_right = call.is_answered_by(answer);
        let is_outage =
            !is_right && answer.is_error && OUTAGES.iter().any(|it| answer.text.contains(it));
        assert!(
            is_right || is_outage,
            "{} got {:.500}",
            call.arguments,
            answer.text
        );
        if is_right { &self.right } else { &self.outages }.fetch_add(1, Relaxed);
        is_outage
    }
}

impl Call {
    pub fn lookup(source: &str, number: u64) -> Self {
        let rows = json!([[number, format!("part {}", number % 1000)]]);
        let sql = format!("SELECT {number}, name FROM parts WHERE id = :id");
        let mut call = Self::query(source, &sql, Some(Expected::Rows(rows)));
        call.arguments["params"] = json!({"id": number % 1000});
        call
    }

    pub fn long(source: &str) -> Self {
        let number = NUMBERS.fetch_add(1, Relaxed);
        let rows = (0..LONG_ROWS)
            .map(|id| json!([number, format!("part {id}")]))
            .collect();
        let sql = format!("SELECT {number}, name FROM parts WHERE id < {LONG_ROWS} ORDER BY id");
        Self::query(source, &sql, Some(Expected::Rows(rows)))
    }

    pub fn is_endless(&self) -> bool {
        self.expected.is_none()
    }

    pub fn is_answered_by(&self, answer: &Answer) -> bool {
        match &self.expected {
            Some(Expected::Rows(rows)) => !answer.is_error && answer.json()["rows"] == *rows,
            Some(Expected::Text(part)) => !answer.is_error && answer.text.contains(part),
            Some(Expected::Error(part)) => answer.is_error && answer.text.contains(part),
            None => false,
        }
    }

    fn query(source: &str, sql: &str, expected: Option<Expected>) -> Self {
        Self {
            tool: "query_database",
            arguments: json!({"source_name": source, "query": sql}),
            expected,
        }
    }
}
