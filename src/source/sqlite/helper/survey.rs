//! What a database says of itself, without its schema being parsed.

use std::hash::{DefaultHasher, Hash, Hasher};

use rusqlite::{Connection, Result};

use crate::source::schema::Survey;

/// The time in UTC, and the seconds that `'localtime'` adds to it.
const CLOCK: &str = "SELECT strftime('%Y-%m-%dT%H:%M:%S+00:00', 'now'), unixepoch('now', 'localtime') - unixepoch('now')";

pub fn take(db: &Connection) -> Result<Survey> {
    let (now, offset_seconds): (String, i64) =
        db.query_row(CLOCK, [], |row| Ok((row.get(0)?, row.get(1)?)))?;
    Ok(Survey {
        product: format!("SQLite {}", rusqlite::version()),
        now: Some(now),
        time_zone: Some(describe_zone(offset_seconds)),
        explain: Some("EXPLAIN QUERY PLAN".to_owned()),
        schema_stamp: Some(hash_definitions(db)?),
    })
}

/// SQLite has no session zone, and a stored time has whichever zone its writer chose.
fn describe_zone(offset_seconds: i64) -> String {
    let sign = if offset_seconds < 0 { '-' } else { '+' };
    let minutes = offset_seconds.abs() / 60;
    format!(
        "UTC for 'now', {sign}{:02}:{:02} with 'localtime'; stored times may be either",
        minutes / 60,
        minutes % 60
    )
}

/// `PRAGMA schema_version` would be quicker, but a file that takes this one's place may have the same number.
pub fn hash_definitions(db: &Connection) -> Result<u64> {
    let mut digest = DefaultHasher::new();
    let mut statement = db.prepare("SELECT sql FROM sqlite_schema")?;
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        row.get_ref(0)?.as_bytes().ok().hash(&mut digest);
    }
    Ok(digest.finish())
}
