//! SQLite's errors, reworded where its own text would not tell anyone what to do.

use std::path::Path;

use rusqlite::{ErrorCode, ffi};

use super::heap::{self, MIB};
use super::wording::Fault;
use super::{advice, spill};
use crate::error::{Error, Kind, Step};
use crate::query::{Clearance, Dialect, Lexer};
use crate::source::sqlite::message::{Query, Settings};

/// Turns a failure into the error that the caller sees. `query` is the caller's statement, if that is what failed.
pub fn explain_call(
    error: &rusqlite::Error,
    query: Option<&Query<'_>>,
    max_row_bytes: usize,
) -> Error {
    let clearance = query.and_then(|query| query.clearance.as_deref());
    let sent = query.map_or("", |query| query.sql);
    let restored = clearance.map(|it| it.restore_text(sent));
    let sql = restored.as_deref().unwrap_or(sent);
    let code = error.sqlite_error_code();
    if matches!(code, Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
        && let Some(failure) = spill::last_failure()
    {
        return failure;
    }
    match code {
        Some(ErrorCode::TooBig) => too_long(max_row_bytes),
        Some(ErrorCode::OutOfMemory) => out_of_memory(),
        Some(ErrorCode::OperationInterrupted)
            if spill::has_rewritten_much() && has_distinct(sql) =>
        {
            slow_distinct()
        }
        Some(ErrorCode::OperationInterrupted) => timed_out(),
        Some(ErrorCode::AuthorizationForStatementDenied)
            if !is_column_denied(&error.to_string()) =>
        {
            not_a_read()
        }
        _ => add_advice(describe(error, clearance), sql),
    }
}

/// Turns a failure to open the file or load its schema into the error that the caller sees.
pub fn explain_open(path: &Path, error: &rusqlite::Error, settings: &Settings) -> Error {
    let reason = match error.sqlite_error_code() {
        Some(ErrorCode::OperationInterrupted) => {
            "its schema did not load within query_timeout".to_owned()
        }
        Some(ErrorCode::OutOfMemory) => format!(
            "its schema needs more memory than max_schema_bytes ({} bytes); raise that, if this machine can spare \
             about 2,500 bytes for each table",
            settings.max_schema_bytes
        ),
        _ => describe(error, None),
    };
    cannot_open(path, &reason)
}

pub fn cannot_open(path: &Path, reason: &str) -> Error {
    Error::connect(Step::Open, format!("{}: {reason}", path.display()))
}

pub fn locked_out(path: &Path) -> Error {
    Error::engine(format!(
        "database is locked: another program held its write lock until query_timeout; try again, or \
         switch the file to WAL mode, where readers do not wait for writers: {}",
        wal_switch_command(path)
    ))
}

/// The shell command that switches this file to WAL mode.
pub fn wal_switch_command(path: &Path) -> String {
    let quoted = path.display().to_string().replace('\'', r"'\''");
    format!(
        "sqlite3 '{quoted}' 'PRAGMA journal_mode=WAL'  # if it is locked, stop the writer for a moment"
    )
}

pub fn timed_out() -> Error {
    Error::new(
        Kind::Timeout,
        "the query passed query_timeout and was stopped; narrow it with WHERE, or use an indexed column",
    )
}

pub fn not_a_read() -> Error {
    Error::refused("SQLite is opened read-only, and this statement does more than read")
}

pub fn too_long(max_row_bytes: usize) -> Error {
    Error::engine(format!(
        "a value or row is longer than max_row_bytes ({max_row_bytes} bytes); leave the long column out, \
         ask for its size with octet_length(), or raise max_row_bytes"
    ))
}

pub fn out_of_memory() -> Error {
    Error::engine(format!(
        "out of memory: the query needs more than the {} MiB that SQLite has for the statement and its long values; \
         shorten it, or select fewer and shorter values (raising max_row_bytes raises this limit)",
        (heap::room() + MIB / 2) / MIB
    ))
}

/// The engine's message, with its position in the statement or a hint at the remedy.
pub fn describe(error: &rusqlite::Error, clearance: Option<&Clearance>) -> String {
    match error {
        rusqlite::Error::SqlInputError {
            msg, sql, offset, ..
        } => {
            let offset = usize::try_from(*offset).ok();
            match offset.and_then(|offset| sql.get(..offset)) {
                Some(before) => {
                    let position = before.chars().count();
                    let position = clearance.map_or(position, |it| it.restore_position(position));
                    format!("{msg}\nPosition: character {}", position + 1)
                }
                None => msg.clone(),
            }
        }
        rusqlite::Error::SqliteFailure(failure, Some(message)) => match find_hint(failure, message)
        {
            Some(hint) => format!("{message}\nHint: {hint}"),
            None => message.clone(),
        },
        other => other.to_string(),
    }
}

/// Keeps SQLite's own message, and adds a hint if one is known.
fn add_advice(message: String, sql: &str) -> Error {
    let mut error = Error::engine(&message);
    let fault = Fault::parse(&message);
    match fault {
        Some(Fault::UnknownTable(name)) => error.unknown_table = Some(name.to_owned()),
        Some(Fault::UnknownColumn(name)) => error.unknown_column = Some(name.to_owned()),
        _ => {}
    }
    if let Some(hint) = fault.and_then(|fault| advice::find(fault, sql)) {
        error.message += &format!("\nHint: {hint}");
        // It is another engine's word, such as `sysdate`, and no column was meant.
        error.unknown_column = None;
    }
    error
}

/// For DISTINCT, SQLite keeps the values that it has seen in a B-tree, which is slow on disk. It sorts for a GROUP BY.
fn slow_distinct() -> Error {
    Error::engine(
        "the query passed query_timeout and was stopped, as DISTINCT is slow over so many values\nHint: GROUP BY \
         is much faster; for count(DISTINCT x) write SELECT count(x) FROM (SELECT x FROM t GROUP BY x)",
    )
}

fn is_column_denied(message: &str) -> bool {
    Fault::parse(message) == Some(Fault::ColumnDenied)
}

fn has_distinct(sql: &str) -> bool {
    Lexer::new(Dialect::Sqlite, sql).any(|token| token.is("distinct"))
}

fn find_hint(failure: &ffi::Error, message: &str) -> Option<&'static str> {
    Some(match failure.code {
        ErrorCode::NotADatabase => "this is some other kind of file, or an encrypted database",
        ErrorCode::DatabaseCorrupt => {
            "the file is damaged or half copied; restore it, or copy it with VACUUM INTO"
        }
        _ if is_column_denied(message) => {
            "the name of a table or column is not valid UTF-8; name only the other columns"
        }
        _ => return None,
    })
}
