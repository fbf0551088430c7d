//! Refuses what SQLite would run, but with another meaning than its writer can have had in mind.

use rusqlite::Connection;

use super::words::quote_name;
use crate::error::{Error, Result};
use crate::query::{Dialect, Lexer, TokenKind};
use crate::source::sqlite::helper::errors;
use crate::source::sqlite::helper::wording::Fault;
use crate::source::sqlite::message::Query;

/// Other engines' types, and what SQLite has in place of a cast to them.
const TIME_TYPES: [(&[&str], &str); 4] = [
    (
        &["date"],
        "date(x), or date(x, 'unixepoch') for Unix seconds",
    ),
    (
        &["time"],
        "time(x), or time(x, 'unixepoch') for Unix seconds",
    ),
    (
        &[
            "datetime",
            "datetime2",
            "smalldatetime",
            "timestamp",
            "timestamptz",
        ],
        "datetime(x), or datetime(x, 'unixepoch') for Unix seconds",
    ),
    (&["interval"], "datetime(x, '+5 minutes')"),
];

/// Refuses a mistake with times, and a double-quoted name that matches no column.
pub fn check_meaning(db: &Connection, query: &Query<'_>) -> Result<()> {
    let (construct, remedy) = match find_time_mistake(query.sql) {
        None => return check_quoted_names(db, query),
        Some(TimeMistake::Cast(remedy)) => ("this CAST", remedy),
        Some(TimeMistake::Arithmetic) => (
            "+ or - on one",
            "date(x, '-7 days') to shift a time, or unixepoch(x) - unixepoch(y) for seconds",
        ),
    };
    Err(Error::engine(format!(
        "SQLite's times are text, so {construct} would use only the leading number, such as the year\nHint: write {remedy}"
    )))
}

/// SQLite takes a double-quoted name that matches no column for a string, so a typo would give wrong rows.
/// A name in backticks gets no such leniency: the statement must also compile when written that way.
pub fn check_quoted_names(db: &Connection, query: &Query<'_>) -> Result<()> {
    let Some(strict) = requote_with_backticks(query.sql) else {
        return Ok(());
    };
    let Err(error) = db.prepare(&strict) else {
        return Ok(());
    };
    let message = errors::describe(&error, query.clearance.as_deref());
    match Fault::parse(&message) {
        Some(Fault::UnknownColumn(name)) => Err(Error {
            unknown_column: Some(name.to_owned()),
            ..Error::engine(format!(
                "{message}\nHint: double quotes are for names; put a string in single quotes"
            ))
        }),
        _ => Ok(()),
    }
}

/// Puts each double-quoted name in backticks. Gives `None` if there is no such name.
fn requote_with_backticks(sql: &str) -> Option<String> {
    if !sql.contains('"') {
        return None;
    }
    let mut strict = String::new();
    let mut copied = 0;
    for token in Lexer::new(Dialect::Sqlite, sql) {
        if token.kind == TokenKind::QuotedName
            && let Some(rest) = token.text.strip_prefix('"')
            && let Some(name) = rest.strip_suffix('"')
        {
            let name = quote_name(&name.replace("\"\"", "\""));
            strict.extend([&sql[copied..token.start], &name]);
            copied = token.end();
        }
    }
    (copied > 0).then(|| strict + &sql[copied..])
}

/// A way of writing times that SQLite would run, and answer wrongly. Its times are text, which as a number is the year.
enum TimeMistake {
    /// Holds what to write instead.
    Cast(&'static str),
    Arithmetic,
}

fn find_time_mistake(sql: &str) -> Option<TimeMistake> {
    let mut lexer = Lexer::new(Dialect::Sqlite, sql);
    // The token before each open bracket.
    let mut callers = Vec::new();
    let mut previous = lexer.next_code()?;
    let mut follows_a_time = false;
    loop {
        let token = lexer.next_code()?;
        if follows_a_time && token.is_any(&["+", "-"]) {
            return Some(TimeMistake::Arithmetic);
        }
        follows_a_time = token.is_any(&["current_date", "current_time", "current_timestamp"]);
        if token.is("(") {
            callers.push(previous);
        } else if token.is(")") {
            follows_a_time = callers
                .pop()
                .is_some_and(|caller| caller.is_any(&["date", "datetime", "time_bucket"]));
        } else if previous.is("as") && callers.last().is_some_and(|caller| caller.is("cast")) {
            let remedy = TIME_TYPES.iter().find(|(names, _)| token.is_any(names));
            if let Some((_, remedy)) = remedy {
                return Some(TimeMistake::Cast(remedy));
            }
        }
        previous = token;
    }
}
