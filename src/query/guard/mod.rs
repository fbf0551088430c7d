//! The guard: passes one statement that only reads, or says what one writes, and refuses whatever it does not
//! understand.
//!
//! This file tells the kinds of statement apart, and `walk` follows the rest of one. The walk reads tokens through
//! `cursor` and keeps its state in `frame` (parentheses), `position` (whether T-SQL is complete) and `write`
//! (DML and DDL).

mod cursor;
mod frame;
mod position;
mod pragma;
mod walk;
mod write;

use self::cursor::Cursor;
pub use self::pragma::is_reading_pragma;
use self::walk::Walk;
pub use self::write::Effects;
use self::write::Writing;
use super::Dialect::{self, MySql, Postgres, Sqlite};
use super::name::spelling;
use super::secrets::postgres::is_secret_setting;

use crate::error::Result;

/// Passes `sql` if it is one statement that only reads.
pub fn check(dialect: Dialect, sql: &str) -> Result<()> {
    check_statement(dialect, sql, None).map(drop)
}

/// What one statement would change. It is a read exactly when [`check`] passes it.
pub fn find_effects(dialect: Dialect, sql: &str) -> Result<Effects> {
    let Err(not_a_read) = check(dialect, sql) else {
        return Ok(Effects::default());
    };
    let effects = check_statement(dialect, sql, Some(Writing::default()))?;
    if effects.is_read() {
        Err(not_a_read)
    } else {
        Ok(effects)
    }
}

fn check_statement(dialect: Dialect, sql: &str, writing: Option<Writing>) -> Result<Effects> {
    let mut cursor = Cursor::open(dialect, sql)?;
    let explained = skip_explain(&mut cursor)?;
    match (cursor.now.keyword(), dialect) {
        ("pragma", Sqlite) => pragma::check(cursor)?,
        ("show", Postgres | MySql) if !explained => check_show(cursor)?,
        ("checksum", MySql) if !explained && cursor.next.is_any(&["table", "tables"]) => {
            Walk::check_clauses(cursor)?
        }
        (_, MySql) if explained && names_a_table(&cursor) => cursor.skip_rest()?,
        _ => {
            let effects = Walk::check_statement(cursor, writing)?;
            return Ok(Effects {
                hides_rows: effects.hides_rows || (explained && effects.changes_rows),
                ..effects
            });
        }
    }
    Ok(Effects::default())
}

/// Moves past EXPLAIN and its options, and says whether it was there.
fn skip_explain(cursor: &mut Cursor) -> Result<bool> {
    let dialect = cursor.dialect;
    let explains = match (cursor.now.keyword(), dialect) {
        ("explain", Sqlite | Postgres | MySql) | ("describe" | "desc", MySql) => true,
        // MariaDB's `ANALYZE [FORMAT=JSON] SELECT`. `ANALYZE TABLE` stores statistics.
        ("analyze", MySql) => {
            let first = cursor.ahead(if cursor.next.is("format") { 4 } else { 1 });
            walk::starts_query(&first) && !first.is("table")
        }
        _ => false,
    };
    if !explains {
        return Ok(false);
    }
    cursor.advance()?;
    if dialect == Postgres && cursor.now.is("(") && !walk::starts_query(&cursor.next) {
        while !cursor.now.is(")") && cursor.advance()? {}
        cursor.advance()?;
    }
    loop {
        let length = match (cursor.now.keyword(), dialect) {
            ("query", Sqlite) if cursor.next.is("plan") => 2,
            ("analyze" | "analyse" | "verbose", Postgres) | ("analyze", MySql) => 1,
            ("extended" | "partitions", MySql) if !cursor.next.is_end() => 1,
            ("format", MySql) if cursor.next.is("=") => 3,
            _ => return Ok(true),
        };
        for _ in 0..length {
            cursor.advance()?;
        }
    }
}

/// Whether the rest is the `[schema.]table [column]` of MySQL's DESCRIBE.
fn names_a_table(cursor: &Cursor) -> bool {
    let column = if cursor.next.is(".") { 3 } else { 1 };
    cursor.now.token.is_name()
        && !MySql.is_reserved(cursor.now.token.text)
        && cursor.ahead(column + 1).is_end()
}

fn check_show(mut cursor: Cursor) -> Result<()> {
    cursor.advance()?;
    let creates = cursor.now.is("create");
    if creates {
        cursor.advance()?;
    }
    let is_secret_subject = match cursor.now.name.as_str() {
        "user" | "server" => creates,
        "grants" | "binlog" | "relaylog" => cursor.dialect == MySql,
        _ => false,
    };
    if is_secret_subject
        || (cursor.dialect == Postgres && is_secret_setting(&setting_name(&cursor)))
    {
        return Err(
            cursor.refuse("makes SHOW print credentials. Ask the database's administrator instead")
        );
    }
    Walk::check_clauses(cursor)
}

/// The lower-case name after PostgreSQL's SHOW, which may have dots in it.
fn setting_name(cursor: &Cursor) -> String {
    cursor
        .rest()
        .map(spelling)
        .collect::<String>()
        .to_ascii_lowercase()
}
