//! A data logger's SQLite file: its rows, six ordinary questions about them, and the logger itself.
//!
//! Every value follows from its row's id, and a file holds an unbroken range of ids.
//! That range is therefore enough to work out the right answer to each question.
//!
//! ```ignore
//! readings::create(&file, 300_000);
//! let logger = Logger::start(&file, Journal::Wal);
//! for question in QUESTIONS {
//!     let committed = logger.last_id();
//!     let seen = question.assert_right(&mcp.query(&question.sql()));
//!     logger.assert_was_current(&seen, committed);
//! }
//! logger.stop().assert_unharmed();
//! ```

mod logger;
mod questions;

use std::ops::RangeInclusive;
use std::time::{Duration, UNIX_EPOCH};

use rusqlite::Connection;

pub use logger::{Journal, Logger, Report};
pub use questions::{QUESTIONS, Question};

pub const CREATE_TABLE: &str =
    "CREATE TABLE r (id INTEGER PRIMARY KEY, ts TEXT, tag TEXT, status TEXT, v REAL)";

const TAGS: u64 = 50;
/// Midnight on 1 January 2024, in Unix time.
const FIRST_SECOND: u64 = 1_704_067_200;
/// Two readings share each time, so 5,000,000 of them span 579 days.
const SECONDS_APART: u64 = 20;
/// A prime, so that the values do not repeat in step with the tags.
const VALUE_MODULUS: u64 = 10_007;

/// The ids of the rows in a file, or of those that a query saw.
pub type Ids = RangeInclusive<u64>;

/// Makes a file with the ids 1 to `count`, in SQLite's default journal mode.
pub fn create(file: &str, count: u64) {
    let connection = Connection::open(file).unwrap();
    // Both settings end with this connection.
    connection
        .execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        .unwrap();
    connection.execute_batch(CREATE_TABLE).unwrap();
    let ids = format!(
        "WITH RECURSIVE ids(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM ids LIMIT {count})
         SELECT id FROM ids"
    );
    connection.execute_batch(&insert_sql(&ids)).unwrap();
}

/// The statement that adds a reading for each row of `ids`, a query with the column `id`.
/// The functions below are the same formulas in Rust.
pub fn insert_sql(ids: &str) -> String {
    format!(
        "INSERT INTO r SELECT id, \
         datetime({FIRST_SECOND} + id / 2 * {SECONDS_APART}, 'unixepoch'), \
         'PT' || (100 + id % {TAGS}), \
         CASE id % 23 WHEN 0 THEN 'fault' WHEN 1 THEN 'warning' ELSE 'ok' END, \
         id * id % {VALUE_MODULUS} / 4.0 \
         FROM ({ids})"
    )
}

fn unix_time(id: u64) -> u64 {
    FIRST_SECOND + id / 2 * SECONDS_APART
}

/// The column `ts`, such as `2024-01-01 00:00:20`.
fn timestamp(id: u64) -> String {
    let time = UNIX_EPOCH + Duration::from_secs(unix_time(id));
    humantime::format_rfc3339_seconds(time)
        .to_string()
        .replace('T', " ")
        .replace('Z', "")
}

fn tag(id: u64) -> String {
    format!("PT{}", 100 + id % TAGS)
}

/// The column `v`. Quarters add up without rounding, so a sum is the same in any order.
fn value(id: u64) -> f64 {
    (id * id % VALUE_MODULUS) as f64 / 4.0
}
