//! The connection that reads: opened on the [`view`] of the file, and able to do nothing else.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::limits::Limit;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::view::{self, Access, ViewError};
use super::{authorizer, deadline, encoding, errors, functions, heap, parent, survey};
use crate::source::sqlite::message::Settings;

/// SQLite applies its length limit to the schema's own text too, so a small `max_row_bytes` must not lower it.
const MIN_LENGTH_LIMIT: usize = 1 << 20;
/// Virtual machine steps between two looks at the clock: some tens of microseconds.
const STEPS_PER_CHECK: i32 = 1000;
const CHECK_PERIOD: Duration = Duration::from_millis(1);
/// A schema of this size takes long enough to load that it is kept between calls, where the file allows that.
const LARGE_SCHEMA: usize = 1 << 20;

/// What a call needs of the schema.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Schema {
    Parsed,
    /// Only the table `sqlite_schema`, which spares the time to parse thousands of definitions.
    Unparsed,
}

/// The connection that reads.
pub struct Database {
    pub db: Connection,
    /// `None` for the demo database. It comes after `db`, so that SQLite closes the file before the view does.
    view: Option<view::Open>,
    pub path: Option<PathBuf>,
    pub schema_bytes: usize,
    version: Cell<Option<u64>>,
}

impl Database {
    /// Opens the database and begins a call, which [`view::finish`] ends.
    pub fn open(settings: &Settings, access: Access, schema: Schema) -> Result<Self, ViewError> {
        let path = settings.file.as_ref().map(PathBuf::from);
        let view = path
            .as_deref()
            .map(|path| view::open(path, access))
            .transpose()?;
        let error = match connect(path.as_deref(), settings, schema) {
            Ok((db, schema_bytes)) => {
                return Ok(Self {
                    db,
                    view,
                    path,
                    schema_bytes,
                    version: Cell::new(None),
                });
            }
            Err(error) => error,
        };
        view::finish()?;
        let name = path.as_deref().unwrap_or(Path::new("demo:"));
        let failure = errors::explain_open(name, &error, settings);
        Err(match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                ViewError::Unready(failure)
            }
            _ => ViewError::Failed(failure),
        })
    }

    /// Begins another call, unless the file is no longer as this connection knows it.
    pub fn resume(&self) -> bool {
        self.view.as_ref().is_none_or(view::Open::resume)
    }

    /// The version of every relation, for access rules. It is read once, since a connection sees one state of the file.
    pub fn read_version(&self) -> rusqlite::Result<u64> {
        let version = match self.version.get() {
            Some(version) => version,
            None => survey::hash_definitions(&self.db)?,
        };
        self.version.set(Some(version));
        Ok(version)
    }

    pub fn has_no_tables(&self) -> bool {
        let sql = "SELECT NOT EXISTS (SELECT 1 FROM sqlite_schema)";
        self.db.query_row(sql, [], |row| row.get(0)) == Ok(true)
    }

    pub fn is_wal(&self) -> bool {
        self.view.as_ref().is_some_and(view::Open::is_wal)
    }

    /// Whether to stay open between calls. An open file cannot be renamed on Windows, and a deleted one keeps its
    /// space.
    pub fn is_worth_keeping(&self) -> bool {
        self.view.is_none() || (!self.is_wal() && self.schema_bytes >= LARGE_SCHEMA)
    }

    pub fn kept_schema_bytes(&self) -> usize {
        if self.is_worth_keeping() {
            self.schema_bytes
        } else {
            0
        }
    }
}

/// Gives the connection, and the memory that its schema takes.
fn connect(
    path: Option<&Path>,
    settings: &Settings,
    schema: Schema,
) -> rusqlite::Result<(Connection, usize)> {
    heap::allow_schema(settings.max_schema_bytes);
    let mut db = match path {
        Some(path) => open_file(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
        None => demo()?,
    };
    configure(&db, settings.max_row_bytes)?;
    if schema == Schema::Unparsed && path.is_some() {
        skip_schema(&mut db)?;
    }
    stop_when_due(&mut db, view::check)?;
    let schema_bytes = load_schema(&db, settings)?;
    stop_when_due(&mut db, || view::check() && !parent::seems_to_have_enough())?;
    restrict(&mut db)?;
    Ok((db, schema_bytes))
}

/// Opens a file that exists, and never creates one.
pub fn open_file(path: &Path, access: OpenFlags) -> rusqlite::Result<Connection> {
    Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)
}

pub fn demo() -> rusqlite::Result<Connection> {
    let db = Connection::open_in_memory()?;
    db.execute_batch(include_str!("demo.sql"))?;
    Ok(db)
}

/// Stops the connection's work at the deadline and as soon as it is no longer wanted.
pub fn stop_when_due(db: &mut Connection, is_still_wanted: fn() -> bool) -> rusqlite::Result<()> {
    let mut last_check = Instant::now();
    let must_stop = move || {
        if last_check.elapsed() < CHECK_PERIOD {
            return false;
        }
        last_check = Instant::now();
        deadline::has_passed() || deadline::must_stop_early() || !is_still_wanted()
    };
    db.progress_handler(STEPS_PER_CHECK, Some(must_stop))
}

/// Gives a connection its functions, and keeps it to its one database and within its memory.
pub fn configure(db: &Connection, max_row_bytes: usize) -> rusqlite::Result<()> {
    functions::register(db)?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
    // Old views write their strings in double quotes. `analysis` keeps a caller's own text from doing so.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, true)?;
    db.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
    let length = i32::try_from(max_row_bytes.max(MIN_LENGTH_LIMIT)).unwrap_or(i32::MAX);
    db.set_limit(Limit::SQLITE_LIMIT_LENGTH, length)?;
    db.execute_batch("PRAGMA temp_store = FILE; PRAGMA cell_size_check = ON")
}

/// Loads the schema, and gives the memory that it takes. Call [`heap::allow_schema`] first.
pub fn load_schema(db: &Connection, settings: &Settings) -> rusqlite::Result<usize> {
    // This pragma loads the schema.
    db.execute_batch(&format!("PRAGMA cache_size = -{}", heap::CACHE_KIB))?;
    let is_utf16 = "SELECT encoding <> 'UTF-8' FROM pragma_encoding";
    if !encoding::is_utf8() && db.query_row(is_utf16, [], |row| row.get(0))? {
        let reason =
            "its text is UTF-16, which SQLite converts by itself; leave the key `encoding` out";
        return Err(rusqlite::Error::UserFunctionError(reason.into()));
    }
    let page_bytes = db.query_row("PRAGMA page_size", [], |row| row.get(0))?;
    Ok(heap::settle_schema(settings.max_row_bytes, page_bytes))
}

/// Makes the connection take its schema for loaded, with no table in it but `sqlite_schema`.
///
/// Under `writable_schema` SQLite goes on after a load that has failed, so that a damaged schema can still be read.
/// Here the load is interrupted at its first step. The file is open read-only all along.
pub fn skip_schema(db: &mut Connection) -> rusqlite::Result<()> {
    let mut is_first_step = true;
    db.progress_handler(1, Some(move || std::mem::take(&mut is_first_step)))?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, true)?;
    db.execute_batch("PRAGMA cache_size")?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_WRITABLE_SCHEMA, false)?;
    Ok(())
}

/// Leaves the connection able to read and do nothing else.
pub fn restrict(db: &mut Connection) -> rusqlite::Result<()> {
    db.execute_batch("PRAGMA query_only = ON")?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    db.authorizer(Some(authorizer::authorize))
}
