//! The guard: passes one statement that only reads, or says what one writes, and refuses whatever it does not
//! understand.
//!
//! This file tells the kinds of statement apart. `walk` follows the shape of a query, `names` judges what it calls
//! and reads, `tsql` and `place` find the statements that need no `;` before them, and `write` tells DML from DDL.

mod cursor;
mod names;
mod place;
mod tsql;
mod walk;
mod write;

use self::cursor::Cursor;
use self::walk::Walk;
pub use self::write::Effects;
use self::write::Writing;
use super::Dialect::{self, MySql, Postgres, Sqlite};
use super::name::{Name, spelling};
use super::secrets::postgres::is_secret_setting;
use super::words::List;
use crate::error::Result;

pub fn check(dialect: Dialect, sql: &str) -> Result<()> {
    statement(dialect, sql, None).map(drop)
}

/// What one statement would change. It is a read exactly when [`check`] passes it.
pub fn effects(dialect: Dialect, sql: &str) -> Result<Effects> {
    let Err(not_a_read) = check(dialect, sql) else {
        return Ok(Effects::default());
    };
    let effects = statement(dialect, sql, Some(Writing::default()))?;
    if effects.is_read() {
        Err(not_a_read)
    } else {
        Ok(effects)
    }
}

/// Whether SQLite's `PRAGMA name`, or `PRAGMA name(argument)`, only reads.
pub fn is_reading_pragma(name: &str, has_argument: bool) -> bool {
    let name = Name::fold(Sqlite, name.chars());
    Sqlite.lists(List::PragmaWithArgument, &name).is_some()
        || (!has_argument && Sqlite.lists(List::Pragma, &name).is_some())
}

fn statement(dialect: Dialect, sql: &str, writing: Option<Writing>) -> Result<Effects> {
    let mut cursor = Cursor::open(dialect, sql)?;
    let explained = skip_explain(&mut cursor)?;
    match (cursor.now.keyword(), dialect) {
        ("pragma", Sqlite) => pragma(cursor)?,
        ("show", Postgres | MySql) if !explained => show(cursor)?,
        ("checksum", MySql) if !explained && cursor.next.is_any(&["table", "tables"]) => {
            Walk::clauses(cursor)?
        }
        (_, MySql) if explained && names_a_table(&cursor) => cursor.skip_rest()?,
        _ => {
            let effects = Walk::statement(cursor, writing)?;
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

/// MySQL's `DESCRIBE [schema.]table [column]`.
fn names_a_table(cursor: &Cursor) -> bool {
    let column = if cursor.next.is(".") { 3 } else { 1 };
    cursor.now.token.is_name()
        && !MySql.is_reserved(cursor.now.token.text)
        && cursor.ahead(column + 1).is_end()
}

fn pragma(mut cursor: Cursor) -> Result<()> {
    cursor.advance()?;
    if cursor.next.is(".") {
        cursor.advance()?;
        cursor.advance()?;
    }
    let name = cursor.now.name.as_str();
    if is_reading_pragma(name, !cursor.next.is_end()) {
        cursor.skip_rest()
    } else if is_reading_pragma(name, false) {
        Err(cursor.refuse(
            "is a pragma that changes a setting when given a value. Leave the value out to read it",
        ))
    } else {
        Err(cursor.refuse(
            "is not a pragma known to only read. Use one such as table_info, index_list or foreign_key_list",
        ))
    }
}

fn show(mut cursor: Cursor) -> Result<()> {
    cursor.advance()?;
    let creates = cursor.now.is("create");
    if creates {
        cursor.advance()?;
    }
    let secret = match cursor.now.name.as_str() {
        "user" | "server" => creates,
        "grants" | "binlog" | "relaylog" => cursor.dialect == MySql,
        _ => false,
    };
    let secret =
        secret || (cursor.dialect == Postgres && is_secret_setting(&setting_name(&cursor)));
    if secret {
        return Err(
            cursor.refuse("makes SHOW print credentials. Ask the database's administrator instead")
        );
    }
    Walk::clauses(cursor)
}

/// The lower-case name after PostgreSQL's SHOW, which may have dots in it.
fn setting_name(cursor: &Cursor) -> String {
    cursor
        .rest()
        .map(spelling)
        .collect::<String>()
        .to_ascii_lowercase()
}
