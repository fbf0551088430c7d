//! The second layer of the access rules: holds what SQLite finds in a statement against the statement's clearance.
//!
//! The authorizer only takes notes, and they are judged before the statement runs. It could not judge by itself, since
//! it cannot tell a table from a `WITH` table, nor the caller's statement from those that a virtual table runs.

use std::ops::Range;

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY as FOREIGN_KEYS;
use rusqlite::{Connection, Statement};

use super::analysis::{is_among, quote_name};
use super::authorizer::{self, Action, Use};
use super::{errors, functions};
use crate::error::{Error, Result};
use crate::query::{Clearance, ClearedTable};
use crate::source::sqlite::message::{Query, Settings};

/// The table functions that look only at their arguments.
const JSON_TABLES: &str = "json_each json_tree jsonb_each jsonb_tree";

/// Fails if the rules have judged the statement by another schema than the file's.
pub fn check_version(
    query: &Query<'_>,
    settings: &Settings,
    read_version: &dyn Fn() -> rusqlite::Result<u64>,
) -> Result<()> {
    let Some(clearance) = &query.clearance else {
        return Ok(());
    };
    let current = read_version()
        .map_err(|error| errors::explain_call(&error, None, settings.max_row_bytes))?;
    let is_outdated = |table: &ClearedTable| table.version.is_some_and(|known| known != current);
    if clearance.tables.iter().any(is_outdated) {
        return Err(Clearance::outdated());
    }
    Ok(())
}

/// Compiles a statement. The outer error means that it uses more than its clearance, and hides any error of SQLite's.
pub fn prepare<'db>(
    db: &'db Connection,
    query: &Query<'_>,
) -> Result<rusqlite::Result<Statement<'db>>> {
    functions::HIDES_VALUES.set(query.has_row_filter());
    let Some(clearance) = &query.clearance else {
        return Ok(db.prepare(query.sql));
    };
    // This also connects each virtual table, so that what it does to start is not noted for the caller.
    let mut vouched = Vec::new();
    for table in clearance.tables.iter().filter(|table| table.is_vouched_for) {
        let uses = authorizer::note_uses(&mut || drop(compile_all_of(db, &table.name)));
        vouched.extend(uses.into_iter().filter(|used| used.accessor.is_some()));
    }
    let mut statement = Err(rusqlite::Error::InvalidQuery);
    let uses = authorizer::note_uses(&mut || statement = db.prepare(query.sql));
    let is_allowed = |used| is_cleared(used, clearance) || is_excused(db, used, &vouched);
    if uses.len() == authorizer::MAX_USES || !uses.iter().all(is_allowed) {
        return Err(Clearance::exceeded());
    }
    Ok(statement)
}

/// Does the same for a write. What its foreign keys do is left to the first layer, since no clearance lists that.
pub fn prepare_write<'db>(
    db: &'db Connection,
    query: &Query<'_>,
) -> Result<rusqlite::Result<Statement<'db>>> {
    if query.clearance.is_none() {
        return prepare(db, query);
    }
    let enforce_keys = |is_on| {
        db.set_db_config(FOREIGN_KEYS, is_on)
            .map_err(|_| Clearance::exceeded())
    };
    enforce_keys(false)?;
    let without_keys = prepare(db, query);
    enforce_keys(true)?;
    if let Err(error) = without_keys? {
        return Ok(Err(error));
    }
    // SQLite's own words would name the table at the key's other end, which may be hidden.
    let broken = |_| {
        Error::engine("this write cannot be checked, since a foreign key in the database is broken")
    };
    db.prepare(query.sql).map(Ok).map_err(broken)
}

/// Lists the bytes of a statement that the rules have written, in their order.
pub fn list_replaced_spans(query: &Query<'_>) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut end = 0;
    // Where the last one ended, in characters of the caller's text.
    let mut passed = 0;
    for replacement in query.clearance.iter().flat_map(|it| &it.replacements) {
        let kept = query.sql.get(end..).unwrap_or_default().chars();
        let kept = kept.take(replacement.start.saturating_sub(passed));
        let start = end + kept.map(char::len_utf8).sum::<usize>();
        end = start + replacement.new.len();
        passed = replacement.start + replacement.old.chars().count();
        spans.push(start..end);
    }
    spans
}

/// Finds the table that the authorizer knows by this name.
pub fn find_table<'a>(clearance: &'a Clearance, name: &str) -> Option<&'a ClearedTable> {
    clearance.tables.iter().find(|table| {
        table.name.eq_ignore_ascii_case(name)
            || (name == "sqlite_master" && table.name == "sqlite_schema")
    })
}

fn is_cleared(used: &Use, clearance: &Clearance) -> bool {
    find_table(clearance, &used.table).is_some_and(|table| match used.action {
        Action::Read => !table.hidden_columns.contains(&used.column),
        Action::Write => table.hidden_columns.is_empty() && !table.is_filtered,
        Action::Other => false,
    })
}

/// Whether a use is a vouched view's own, or is of something that holds no data.
fn is_excused(db: &Connection, used: &Use, vouched: &[Use]) -> bool {
    if used.action != Action::Read {
        return false;
    }
    if is_among(&used.table, JSON_TABLES) && db.table_exists(None, &*used.table) == Ok(false) {
        return true;
    }
    if !used.column.is_empty() {
        return vouched.contains(used);
    }
    // SQLite tells of a table that gives no column after it has merged views into the query, so without their names.
    let is_it = |name: &String| name.eq_ignore_ascii_case(&used.table);
    let is_behind_view = |known: &Use| is_it(&known.table) || known.accessor.iter().any(is_it);
    // It tells of such a `WITH` table too.
    vouched.iter().any(is_behind_view)
        || compile_all_of(db, &used.table).is_err_and(is_unknown_table)
}

fn compile_all_of<'db>(db: &'db Connection, table: &str) -> rusqlite::Result<Statement<'db>> {
    db.prepare(&format!("SELECT * FROM {}", quote_name(table)))
}

fn is_unknown_table(error: rusqlite::Error) -> bool {
    errors::explain_call(&error, None, 0)
        .unknown_table
        .is_some()
}
