//! What the unit tests of the functions share.

use rusqlite::Connection;
use rusqlite::types::Value;

/// A database in memory that has the functions, and in which `setup` has run.
pub fn database(setup: &str) -> Connection {
    let db = Connection::open_in_memory().unwrap();
    super::register(&db).unwrap();
    db.execute_batch(setup).unwrap();
    db
}

/// The result as text, with a space between columns and a comma between rows. A real always has a point or an
/// exponent, which tells it from an integer.
#[track_caller]
pub fn rows(db: &Connection, sql: &str) -> String {
    try_rows(db, sql).unwrap_or_else(|message| panic!("{sql}: {message}"))
}

/// The engine's message for a statement that must fail.
#[track_caller]
pub fn error(db: &Connection, sql: &str) -> String {
    try_rows(db, sql).expect_err(sql)
}

#[track_caller]
pub fn assert_fails(db: &Connection, sql: &str, part: &str) {
    let message = error(db, sql);
    assert!(message.contains(part), "{sql}: {message}");
}

fn try_rows(db: &Connection, sql: &str) -> Result<String, String> {
    let read = || {
        let mut statement = db.prepare(sql)?;
        let columns = statement.column_count();
        let lines = statement.query_map([], |row| {
            let cells: Vec<_> = (0..columns)
                .map(|index| show(row.get_unwrap(index)))
                .collect();
            Ok(cells.join(" "))
        })?;
        lines.collect::<rusqlite::Result<Vec<_>>>()
    };
    match read() {
        Ok(lines) => Ok(lines.join(", ")),
        Err(rusqlite::Error::SqlInputError { msg, .. }) => Err(msg),
        Err(error) => Err(error.to_string()),
    }
}

fn show(value: Value) -> String {
    match value {
        Value::Null => "NULL".to_owned(),
        Value::Integer(integer) => integer.to_string(),
        Value::Real(real) => format!("{real:?}"),
        Value::Text(text) => text,
        Value::Blob(bytes) => format!("{bytes:?}"),
    }
}
