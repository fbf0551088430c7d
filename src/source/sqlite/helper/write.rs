//! Runs one write on a connection of its own, so that the one that reads can never write.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::database::{self, Database};
use super::{
    analysis, authorizer, bind, cleared, deadline, encoding, errors, heap, parent, read, survey,
    view,
};
use crate::error::{Error, Kind, Result};
use crate::query::{Dialect, Lexer};
use crate::source::sqlite::message::{Query, Reply, Settings, WriteRequest};

/// Whoever holds the lock for longer has undone the write already.
const RECOVERY_WAIT: Duration = Duration::from_secs(1);

/// A transaction that is not yet committed. Dropping it rolls back.
pub struct OpenWrite(Connection);

impl OpenWrite {
    /// Begins a transaction. It closes `reader` first, since a helper has one connection at a time.
    pub fn begin(reader: &mut Option<Database>, settings: &Settings) -> Result<Self> {
        let Some(file) = &settings.file else {
            return Err(Error::invalid("the demo database takes no writes"));
        };
        *reader = None;
        view::locate(Path::new(file))?;
        connect(Path::new(file), settings)
            .map(Self)
            .map_err(|error| explain_write(&error, None, settings))
    }

    /// Gives the number of rows that the statement changed.
    pub fn run(&self, request: &WriteRequest<'_>, settings: &Settings) -> Result<u64> {
        let query = &request.query;
        let db = &self.0;
        let failed = |error| explain_write(&error, Some(query), settings);
        cleared::check_version(query, settings, &|| survey::hash_definitions(db))?;
        let mut statement = cleared::prepare_write(db, query)?.map_err(failed)?;
        let _ = parent::offer(&Reply::Columns(statement.column_names().collect()));
        bind::check_values(&statement, &query.values)?;
        // A mistyped name would be a string, and its WHERE could match every row.
        if !request.changes_schema {
            analysis::check_meaning(db, query)?;
            if let Some(sql) = read::adapt(db, query, &mut parent::offer)? {
                statement = db.prepare(&sql).map_err(failed)?;
            }
        } else if encoding::encode_strings(query.sql)?.is_some() {
            return Err(Error::invalid(
                "on a source with an `encoding`, a definition can hold only ASCII strings",
            ));
        } else if Lexer::new(Dialect::Sqlite, query.sql).any(|token| token.is("select")) {
            // `CREATE TABLE … AS SELECT` would store the string.
            analysis::check_quoted_names(db, query)?;
        }
        bind::bind_used(&mut statement, &query.values)?;
        let mut rows = statement.raw_query();
        while let Some(row) = rows.next().map_err(failed)? {
            let _ = parent::offer(&read::read_row(row, query, settings.max_row_bytes)?);
        }
        drop(rows);
        Ok(match db.changes() {
            // All that a write to a view changes, its triggers change.
            0 if request.is_bounded => db.total_changes(),
            changes => changes,
        })
    }

    /// The rows that were changed, with those of triggers and cascades. The connection is new, so they all belong to
    /// this write.
    pub fn all_changes(&self) -> u64 {
        self.0.total_changes()
    }
}

pub fn commit(write: Option<OpenWrite>, settings: &Settings) -> Result<()> {
    let OpenWrite(db) = write.ok_or_else(|| Error::new(Kind::Internal, "no write is open"))?;
    db.execute_batch("COMMIT")
        .map_err(|error| explain_write(&error, None, settings))
}

/// SQLite undoes an unfinished write by itself, when a connection that may write next reads the file.
pub fn recover(settings: &Settings) {
    let Some(file) = &settings.file else { return };
    let Ok(db) = database::open_file(Path::new(file), OpenFlags::SQLITE_OPEN_READ_WRITE) else {
        return;
    };
    if db.busy_timeout(RECOVERY_WAIT).is_ok() {
        let _ = db.query_row("PRAGMA schema_version", [], |_| Ok(()));
    }
}

fn connect(path: &Path, settings: &Settings) -> rusqlite::Result<Connection> {
    heap::allow_schema(settings.max_schema_bytes);
    let mut db = database::open_file(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    database::stop_when_due(&mut db, || true)?;
    db.busy_handler(Some(|attempts: i32| {
        let millis = attempts.clamp(1, 20).unsigned_abs();
        std::thread::sleep(Duration::from_millis(millis.into()));
        deadline::allows_waiting()
    }))?;
    database::configure(&db, settings.max_row_bytes)?;
    database::load_schema(&db, settings)?;
    db.execute_batch("PRAGMA foreign_keys = ON; BEGIN IMMEDIATE")?;
    db.authorizer(Some(authorizer::authorize_write))?;
    Ok(db)
}

fn explain_write(error: &rusqlite::Error, query: Option<&Query<'_>>, settings: &Settings) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen) => Error::engine(format!(
            "{error}\nHint: rowgate's user must be able to write the file and its folder"
        )),
        Some(ErrorCode::DatabaseBusy) => Error::engine(
            "database is locked: another program used it for the whole of query_timeout, and nothing was \
             written; try again",
        ),
        _ => errors::explain_call(error, query, settings.max_row_bytes),
    }
}
