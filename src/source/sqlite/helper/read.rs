//! Runs one statement and offers its rows to rowgate.

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row, Statement};

use super::database::Database;
use super::stored::Stored;
use super::text::TimeMistake;
use super::{doubts, encoding, errors, paging, parent, printed, spill, text};
use crate::error::{Error, Result};
use crate::query::Value;
use crate::source::sqlite::message::{Bytes, Field, Query, Reply, Settings};

/// Takes a part of the answer. `Break` means that no more is wanted.
pub type Offer<'a> = &'a mut dyn FnMut(&Reply<'_>) -> ControlFlow<()>;

pub fn run(database: &Database, query: &Query<'_>, settings: &Settings) -> Result<()> {
    let outcome = stream(
        &database.db,
        query,
        settings.max_row_bytes,
        &mut parent::offer,
    );
    // Rows go in batches, so the statement may have failed on one that the answer has no room for.
    outcome.or_else(|error| {
        if parent::has_enough() {
            Ok(())
        } else {
            Err(error)
        }
    })
}

pub fn stream(
    db: &Connection,
    query: &Query<'_>,
    max_row_bytes: usize,
    offer: Offer<'_>,
) -> Result<()> {
    let failed = |error| errors::of_call(&error, query.sql, max_row_bytes);
    let statement = db.prepare(query.sql).map_err(failed)?;
    if !statement.readonly() {
        return Err(errors::not_a_read());
    }
    check_meaning(db, query.sql)?;
    check_values(&statement, &query.values)?;
    let Some(sql) = adapt(db, query, offer)? else {
        return offer_page(db, statement, query, max_row_bytes, offer);
    };
    // A column without an alias is named after its text, which should stay as the caller wrote it.
    let names: Vec<String> = statement.column_names().map(String::from).collect();
    drop(statement);
    let adapted = Query {
        sql: &sql,
        values: Cow::Borrowed(&query.values),
        ..*query
    };
    let statement = db.prepare(&sql).map_err(failed)?;
    offer_page(
        db,
        statement,
        &adapted,
        max_row_bytes,
        &mut |part| match part {
            Reply::Columns(current) if current.len() == names.len() => {
                offer(&Reply::Columns(names.iter().map(String::as_str).collect()))
            }
            _ => offer(part),
        },
    )
}

/// Offers warnings about a statement that compiles, and gives the text to run if that is not the caller's own.
pub fn adapt(db: &Connection, query: &Query<'_>, offer: Offer<'_>) -> Result<Option<String>> {
    let mut warn = |text: &str| _ = offer(&Reply::Warning(text));
    let mut stored = Stored::new(db, query.sql);
    doubts::find(query.sql, &query.values, &mut stored, &mut warn);
    let rewritten = printed::rewrite(query.sql, &query.values, &mut stored, &mut warn);
    Ok(encoding::with_stored_strings(rewritten.as_deref().unwrap_or(query.sql))?.or(rewritten))
}

fn offer_page(
    db: &Connection,
    mut statement: Statement<'_>,
    query: &Query<'_>,
    max_row_bytes: usize,
    offer: Offer<'_>,
) -> Result<()> {
    let failed = |error| errors::of_call(&error, query.sql, max_row_bytes);
    bind_used(&mut statement, &query.values)?;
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
                // Starting again has taken the warnings back too.
                adapt(db, query, offer)?;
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
pub fn check_quoted_names(db: &Connection, sql: &str) -> Result<()> {
    let Some(strict) = text::with_backticks(sql) else {
        return Ok(());
    };
    match db
        .prepare(&strict)
        .map_err(|error| errors::describe(&error))
    {
        Err(message) if message.starts_with("no such column") => Err(Error::engine(format!(
            "{message}\nHint: double quotes are for names; put a string in single quotes"
        ))),
        _ => Ok(()),
    }
}

pub fn check_values(statement: &Statement<'_>, values: &[Value]) -> Result<()> {
    // SQLite would take a placeholder without a value for NULL.
    if statement.parameter_count() != values.len() {
        return Err(Error::invalid(
            "a placeholder has no value; write each as :name, and give it in params",
        ));
    }
    Ok(())
}

/// A part of a statement, or a rewritten one, keeps the numbers of its placeholders but may lack some.
pub fn bind_used(statement: &mut Statement<'_>, values: &[Value]) -> Result<()> {
    for (index, value) in values.iter().enumerate().take(statement.parameter_count()) {
        let encoded;
        let value = match value {
            Value::Null => ValueRef::Null,
            Value::Bool(flag) => ValueRef::Integer((*flag).into()),
            Value::Integer(integer) => ValueRef::Integer(*integer),
            Value::Number(digits) => digits
                .parse()
                .map_or(ValueRef::Text(digits.as_bytes()), ValueRef::Real),
            Value::Text(text) => {
                encoded = encoding::current().encode(text)?;
                ValueRef::Text(&encoded)
            }
            Value::List(_) => {
                return Err(Error::invalid(
                    "SQLite has no arrays; pass JSON text to json_each()",
                ));
            }
        };
        statement
            .raw_bind_parameter(index + 1, value)
            .map_err(|error| {
                Error::engine(format!("cannot bind parameter {}: {error}", index + 1))
            })?;
    }
    Ok(())
}

pub fn fields<'row>(
    row: &'row Row<'_>,
    query: &Query<'_>,
    max_row_bytes: usize,
) -> Result<Reply<'row>> {
    // The first look at a value can allocate, to convert or expand it, and rusqlite panics if that fails.
    catch_unwind(AssertUnwindSafe(|| {
        fields_within(row, max_row_bytes, query.bytes_wanted)
    }))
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
        Some(Bytes {
            start: &whole[..whole.len().min(bytes_wanted)],
            size: whole.len(),
        })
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
