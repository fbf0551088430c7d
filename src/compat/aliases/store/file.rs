//! The SQLite file that holds the aliases. Its locks and journal keep it whole under two writers or a kill.

use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fmt, fs};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::{Alias, NewAlias};
use crate::config::{Secret, file};
use crate::error::{Error, Result};
use crate::os;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS connections \
                      (alias TEXT PRIMARY KEY, db_type TEXT NOT NULL, params_json TEXT NOT NULL)";
const LOCK_WAIT: Duration = Duration::from_secs(10);
const MOST_ALIASES: usize = 1000;
/// The coarsest step of a file system's clock. Two writes within it can leave the same time.
const CLOCK_STEP: Duration = Duration::from_secs(2);

pub struct Store {
    path: PathBuf,
    lock_wait: Duration,
}

/// Equal stamps mean equal contents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stamp {
    Absent,
    Settled {
        identity: (u64, u64),
        bytes: u64,
        changed: Duration,
    },
}

impl Store {
    /// Touches no file.
    pub fn locate() -> Result<Self> {
        let named = env::var_os("MCP_DB_CONFIG")
            .filter(|path| !path.is_empty())
            .map(|path| {
                path.to_str().map_or_else(
                    || PathBuf::from(&path),
                    |text| file::resolve_path(Path::new(""), text),
                )
            });
        let path = named
            .or_else(|| Some(file::user_folder()?.join("custom-mcp-database/mcp_config.sqlite3")));
        // SQLite gives a meaning of its own to some relative names, such as `:memory:`.
        let path = path.and_then(|path| path::absolute(path).ok());
        let path = path.ok_or_else(|| {
            Error::invalid("The alias store has no place: set MCP_DB_CONFIG or HOME.")
        })?;
        Ok(Self {
            path,
            lock_wait: LOCK_WAIT,
        })
    }

    /// In place of the usual wait for another program's lock.
    pub fn waiting(self, lock_wait: Duration) -> Self {
        Self { lock_wait, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` while the file is too freshly written for its time to tell one write from the next.
    pub fn stamp(&self) -> Option<Stamp> {
        let file = match fs::metadata(&self.path) {
            Ok(file) => file,
            Err(error) => return (error.kind() == ErrorKind::NotFound).then_some(Stamp::Absent),
        };
        let changed = os::change_time(&file)?;
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
        (now.abs_diff(changed) > CLOCK_STEP).then(|| Stamp::Settled {
            identity: os::identity(&file),
            bytes: file.len(),
            changed,
        })
    }

    /// In row order. A store that does not exist is empty, and is not created.
    pub fn list(&self) -> Result<Vec<Alias>> {
        let Some(db) = self.open()? else {
            return Ok(Vec::new());
        };
        let aliases = read(&db).map_err(|error| self.failure(&error))?;
        if aliases.len() > MOST_ALIASES {
            return Err(self.failure(&format!(
                "it has more than {MOST_ALIASES} aliases; remove some"
            )));
        }
        Ok(aliases)
    }

    /// Replaces an alias of the same name, and gives the status line.
    pub fn add(&self, new: NewAlias) -> Result<String> {
        let params_json = new.params_json()?;
        self.create().map_err(|error| self.failure(&error))?;
        let mut db = self
            .open()?
            .ok_or_else(|| self.failure(&"it was removed just now; try again"))?;
        self.make_private();
        if !insert(&mut db, &new, &params_json).map_err(|error| self.failure(&error))? {
            return Err(self.failure(&format!(
                "it is full with {MOST_ALIASES} aliases; remove one"
            )));
        }
        Ok(format!("Database '{}' added successfully.", new.alias))
    }

    /// Gives the status line.
    pub fn remove(&self, alias: &str) -> Result<String> {
        let deleted = self.open()?.map_or(Ok(false), |db| delete(&db, alias));
        if !deleted.map_err(|error| self.failure(&error))? {
            return Err(Error::invalid(format!(
                "Database alias '{alias}' not found."
            )));
        }
        Ok(format!("Database '{alias}' removed successfully."))
    }

    /// Writable even for a reader, because only so can SQLite undo what a killed writer left half done.
    fn open(&self) -> Result<Option<Connection>> {
        match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(self.failure(&error)),
            Ok(file) if !file.is_file() => return Err(self.failure(&"it is not a regular file")),
            Ok(_) => {}
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(&self.path, flags).and_then(|db| {
            db.busy_timeout(self.lock_wait)?;
            // A password that was removed or replaced must not linger in a free page.
            db.execute_batch("PRAGMA secure_delete = ON")?;
            Ok(db)
        });
        db.map(Some).map_err(|error| self.failure(&error))
    }

    /// SQLite would create the file with the usual mode. It gives the journal the mode of the file.
    fn create(&self) -> io::Result<()> {
        if self.path.exists() {
            return Ok(());
        }
        if let Some(folder) = self.path.parent() {
            os::create_private_folder(folder)?;
        }
        os::private_file()
            .append(true)
            .create(true)
            .open(&self.path)
            .map(drop)
    }

    fn make_private(&self) {
        let is_shared = fs::metadata(&self.path).is_ok_and(|file| os::permits(&file, 0o077));
        if is_shared && let Err(error) = os::make_private(&self.path) {
            log::warn!(
                "cannot keep other users out of {}: {error}",
                self.path.display()
            );
        }
    }

    fn failure(&self, cause: &dyn fmt::Display) -> Error {
        Error::invalid(format!(
            "Cannot use the alias store {} (MCP_DB_CONFIG): {cause}",
            self.path.display()
        ))
    }
}

/// A writer that was killed at once leaves an empty file.
fn has_table(db: &Connection) -> rusqlite::Result<bool> {
    db.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'connections'")?
        .exists([])
}

fn read(db: &Connection) -> rusqlite::Result<Vec<Alias>> {
    if !has_table(db)? {
        return Ok(Vec::new());
    }
    let mut statement = db.prepare(
        "SELECT alias, db_type, params_json FROM connections WHERE alias NOT NULL ORDER BY rowid",
    )?;
    let aliases = statement.query_map([], |row| {
        Ok(Alias {
            name: row.get(0)?,
            db_type: row.get(1)?,
            params_json: Secret::new(row.get::<_, String>(2)?),
        })
    })?;
    aliases.take(MOST_ALIASES + 1).collect()
}

/// False if the store is full.
fn insert(db: &mut Connection, new: &NewAlias, params_json: &Secret) -> rusqlite::Result<bool> {
    // A transaction that starts by reading cannot wait for the write lock later.
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute_batch(SCHEMA)?;
    transaction.execute(
        "INSERT OR REPLACE INTO connections (alias, db_type, params_json) VALUES (?, ?, ?)",
        [&new.alias, &new.db_type, params_json.reveal()],
    )?;
    if transaction
        .prepare(&format!(
            "SELECT 1 FROM connections LIMIT 1 OFFSET {MOST_ALIASES}"
        ))?
        .exists([])?
    {
        return Ok(false);
    }
    transaction.commit().map(|()| true)
}

fn delete(db: &Connection, alias: &str) -> rusqlite::Result<bool> {
    Ok(has_table(db)? && db.execute("DELETE FROM connections WHERE alias = ?", [alias])? > 0)
}
