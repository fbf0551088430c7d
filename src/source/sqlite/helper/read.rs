//! Runs one statement and offers its rows to rowgate.

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};
use std::panic::{AssertUnwindSafe, catch_unwind};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row, Statement};

use super::bind::{bind_used, check_values};
use super::database::Database;
use super::{analysis, cleared, errors, paging, parent, spill};
use crate::error::Result;
use crate::source::sqlite::message::{Bytes, Field, Query, Reply, Settings};

/// Takes a part of the answer. `Break` means that no more is wanted.
pub type Offer<'a> = &'a mut dyn FnMut(&Reply<'_>) -> ControlFlow<()>;

/// Runs a read, and sends its answer to rowgate.
pub fn run(database: &Database, query: &Query<'_>, settings: &Settings) -> Result<()> {
    cleared::check_version(query, settings, &|| database.read_version())?;
    let outcome = stream(
        &database.db,
        query,
        settings.max_row_bytes,
        &mut parent::offer,
    );
    // Rows go in batches, so the statement may have failed on one that the answer has no room for.
    if outcome.is_err() && parent::has_enough() {
        return Ok(());
    }
    outcome
}

/// Checks a read, runs it, and offers its warnings, columns and rows.
pub fn stream(
    db: &Connection,
    query: &Query<'_>,
    max_row_bytes: usize,
    offer: Offer<'_>,
) -> Result<()> {
    let failed = |error| errors::explain_call(&error, Some(query), max_row_bytes);
    let statement = cleared::prepare(db, query)?.map_err(failed)?;
    if !statement.readonly() {
        return Err(errors::not_a_read());
    }
    analysis::check_meaning(db, query)?;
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
        clearance: query.clearance.as_deref().map(Cow::Borrowed),
        ..*query
    };
    let statement = db.prepare(&sql).map_err(failed)?;
    let mut offer_with_names = |part: &Reply<'_>| match part {
        Reply::Columns(current) if current.len() == names.len() => {
            offer(&Reply::Columns(names.iter().map(String::as_str).collect()))
        }
        _ => offer(part),
    };
    offer_page(
        db,
        statement,
        &adapted,
        max_row_bytes,
        &mut offer_with_names,
    )
}

/// Offers warnings about a statement that compiles, and gives the text to run if that is not the caller's own.
pub fn adapt(db: &Connection, query: &Query<'_>, offer: Offer<'_>) -> Result<Option<String>> {
    analysis::adapt(db, query, &mut |text| {
        let _ = offer(&Reply::Warning(text));
    })
}

/// Offers the rows of a statement, by way of [`paging`] if it asks for a deep page.
fn offer_page(
    db: &Connection,
    mut statement: Statement<'_>,
    query: &Query<'_>,
    max_row_bytes: usize,
    offer: Offer<'_>,
) -> Result<()> {
    let failed = |error| errors::explain_call(&error, Some(query), max_row_bytes);
    bind_used(&mut statement, &query.values)?;
    let whole = 0..query.rows_wanted as u64;
    if let Some(page) = paging::find_deep_page(db, query.sql, &query.values, whole.end) {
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
    let failed = |error| errors::explain_call(&error, Some(query), max_row_bytes);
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
        if position <= positions.start {
            continue;
        }
        if offer(&read_row(row, query, max_row_bytes)?).is_break() {
            break;
        }
    }
    drop(rows);
    if position <= positions.start {
        let _ = offer(&Reply::Columns(statement.column_names().collect()));
    }
    Ok(())
}

/// Gives a row as it is sent to rowgate, with each long value cut to what the answer can show.
pub fn read_row<'row>(
    row: &'row Row<'_>,
    query: &Query<'_>,
    max_row_bytes: usize,
) -> Result<Reply<'row>> {
    // The first look at a value can allocate, to convert or expand it, and rusqlite panics if that fails.
    let read = AssertUnwindSafe(|| read_fields(row, max_row_bytes, query.bytes_wanted));
    match catch_unwind(read) {
        Ok(Some(fields)) => Ok(Reply::Row(fields)),
        Ok(None) => Err(errors::too_long(max_row_bytes)),
        Err(_panic) => Err(errors::out_of_memory()),
    }
}

/// Gives `None` if the values together are longer than `bytes_left`. SQLite limits each value, but not their sum.
#[cfg_attr(size_first, optimize(speed))]
fn read_fields<'row>(
    row: &'row Row<'_>,
    mut bytes_left: usize,
    bytes_wanted: usize,
) -> Option<Vec<Field<'row>>> {
    let mut cut = |whole: &'row [u8]| {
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
            ValueRef::Text(text) => Field::Text(cut(text)?),
            ValueRef::Blob(blob) => Field::Blob(cut(blob)?),
        });
    }
    Some(fields)
}
