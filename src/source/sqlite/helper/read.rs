//! Runs one statement and offers its rows to rowgate.

use std::ops::{ControlFlow, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row, Statement};

use super::database::Database;
use super::text::TimeMistake;
use super::{errors, paging, parent, spill, text};
use crate::error::{Error, Result};
use crate::source::sqlite::message::{Bytes, Field, Query, Reply, Settings};
use crate::sql::Value;

/// Takes a part of the answer. `Break` means that no more is wanted.
pub type Offer<'a> = &'a mut dyn FnMut(&Reply<'_>) -> ControlFlow<()>;

pub fn run(database: &Database, query: &Query<'_>, settings: &Settings) -> Result<()> {
    let outcome = stream(&database.db, query, settings.max_row_bytes, &mut parent::offer);
    // Rows go in batches, so the statement may have failed on one that the answer has no room for.
    outcome.or_else(|error| if parent::has_enough() { Ok(()) } else { Err(error) })
}

pub fn stream(db: &Connection, query: &Query<'_>, max_row_bytes: usize, offer: Offer<'_>) -> Result<()> {
    let failed = |error| errors::of_call(&error, query.sql, max_row_bytes);
    let mut statement = db.prepare(query.sql).map_err(failed)?;
    if !statement.readonly() {
        return Err(errors::not_a_read());
    }
    check_meaning(db, query.sql)?;
    bind(&mut statement, &query.values)?;
    let whole = 0..query.rows_wanted as u64;
    if let Some(page) = paging::deep_page(db, query.sql, &query.values, whole.end) {
        let mut rewritten = db.prepare(&page.sql).map_err(failed)?;
        bind_used(&mut rewritten, &query.values)?;
        match offer_rows(&mut rewritten, page.rows, query, max_row_bytes, offer) {
            // SQLite's own way is slow, but needs less space.
            Err(_) if spill::forget_failure() => {
                if offer(&Reply::StartsAgain).is_break() {
                    return Ok(());
                }
            }
            outcome => return outcome,
        }
    }
    offer_rows(&mut statement, whole, query, max_row_bytes, offer)
}

/// Offers the columns, and the rows that have these positions.
fn offer_rows(
    statement: &mut Statement<'_>,
    positions: Range<u64>,
    query: &Query<'_>,
    max_row_bytes: usize,
    offer: Offer<'_>,
) -> Result<()> {
    let failed = |error| errors::of_call(&error, query.sql, max_row_bytes);
    let mut rows = statement.raw_query();
    let mut position = 0;
    while position < positions.end
        && let Some(row) = rows.next().map_err(failed)?
    {
        // The first step compiles the statement anew if the schema has changed, so only now are its columns sure.
        if position == positions.start {
            let _ = offer(&Reply::Columns(row.as_ref().column_names().collect()));
        }
        position += 1;
        if position > positions.start && offer(&fields(row, query, max_row_bytes)?).is_break() {
            break;
        }
    }
    drop(rows);
    if position <= positions.start {
        let _ = offer(&Reply::Columns(statement.column_names().collect()));
    }
    Ok(())
}

/// Refuses what SQLite would run, but with another meaning than its writer can have had in mind.
pub fn check_meaning(db: &Connection, sql: &str) -> Result<()> {
    let (construct, remedy) = match text::time_mistake(sql) {
        None => return check_quoted_names(db, sql),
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
fn check_quoted_names(db: &Connection, sql: &str) -> Result<()> {
    let Some(strict) = text::with_backticks(sql) else { return Ok(()) };
    match db.prepare(&strict).map_err(|error| errors::describe(&error)) {
        Err(message) if message.starts_with("no such column") => Err(Error::engine(format!(
            "{message}\nHint: double quotes are for names; put a string in single quotes"
        ))),
        _ => Ok(()),
    }
}

pub fn bind(statement: &mut Statement<'_>, values: &[Value]) -> Result<()> {
    // SQLite would take a placeholder without a value for NULL.
    if statement.parameter_count() != values.len() {
        return Err(Error::invalid("a placeholder has no value; write each as :name, and give it in params"));
    }
    bind_used(statement, values)
}

/// For a part of a statement, which keeps the numbers of its placeholders.
pub fn bind_used(statement: &mut Statement<'_>, values: &[Value]) -> Result<()> {
    for (index, value) in values.iter().enumerate().take(statement.parameter_count()) {
        let value = match value {
            Value::Null => ValueRef::Null,
            Value::Bool(flag) => ValueRef::Integer((*flag).into()),
            Value::Integer(integer) => ValueRef::Integer(*integer),
            Value::Number(digits) => digits.parse().map_or(ValueRef::Text(digits.as_bytes()), ValueRef::Real),
            Value::Text(text) => ValueRef::Text(text.as_bytes()),
            Value::List(_) => {
                return Err(Error::invalid("SQLite has no arrays; pass JSON text to json_each()"));
            }
        };
        statement
            .raw_bind_parameter(index + 1, value)
            .map_err(|error| Error::engine(format!("cannot bind parameter {}: {error}", index + 1)))?;
    }
    Ok(())
}

pub fn fields<'row>(row: &'row Row<'_>, query: &Query<'_>, max_row_bytes: usize) -> Result<Reply<'row>> {
    // The first look at a value can allocate, to convert or expand it, and rusqlite panics if that fails.
    catch_unwind(AssertUnwindSafe(|| fields_within(row, max_row_bytes, query.bytes_wanted)))
        .map_err(|_| errors::out_of_memory())?
        .map(Reply::Row)
        .ok_or_else(|| errors::too_long(max_row_bytes))
}

/// SQLite limits each value, but not their sum.
fn fields_within<'row>(
    row: &'row Row<'_>,
    mut bytes_left: usize,
    bytes_wanted: usize,
) -> Option<Vec<Field<'row>>> {
    let mut shown = |whole: &'row [u8]| {
        bytes_left = bytes_left.checked_sub(whole.len())?;
        Some(Bytes { start: &whole[..whole.len().min(bytes_wanted)], size: whole.len() })
    };
    let count = row.as_ref().column_count();
    let mut fields = Vec::with_capacity(count);
    for value in (0..count).map_while(|index| row.get_ref(index).ok()) {
        fields.push(match value {
            ValueRef::Null => Field::Null,
            ValueRef::Integer(integer) => Field::Integer(integer),
            ValueRef::Real(real) => Field::Real(real),
            ValueRef::Text(text) => Field::Text(shown(text)?),
            ValueRef::Blob(blob) => Field::Blob(shown(blob)?),
        });
    }
    Some(fields)
}
