//! The SQLite file that holds the aliases. Its locks and journal keep it whole under two writers or a kill.

use std::io::{self, ErrorKind};
use std::path::{self, Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fmt, fs};

use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::entry::NewAlias;
use super::source::Alias;
use crate::config::{Secret, resolve_path, user_folder};
use crate::error::{Error, Result};
use crate::os;

const SCHEMA: &str = "CREATE TABLE IF NOT EXISTS connections \
                      (alias TEXT PRIMARY KEY, db_type TEXT NOT NULL, params_json TEXT NOT NULL)";
/// The place of the store within the user's config folder.
const USUAL_PATH: &str = "custom-mcp-database/mcp_config.sqlite3";
const LOCK_WAIT: Duration = Duration::from_secs(10);
const MOST_ALIASES: usize = 1000;
/// The coarsest step of a file system's clock. Two writes within it can leave the same time.
const CLOCK_STEP: Duration = Duration::from_secs(2);
const OPEN_TO_OTHERS: u32 = 0o077;

/// The place of the aliases. Each operation opens the file anew, since the other program may have changed it.
pub struct Store {
    path: PathBuf,
    lock_wait: Duration,
}

/// The state of the store's file. Equal stamps mean equal contents.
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
    /// Finds where the store is or will be, and touches no file.
    pub fn locate() -> Result<Self> {
        let path = match env::var_os("MCP_DB_CONFIG").filter(|path| !path.is_empty()) {
            Some(named) => Some(match named.to_str() {
                Some(text) => resolve_path(Path::new(""), text),
                None => PathBuf::from(named),
            }),
            None => user_folder().map(|folder| folder.join(USUAL_PATH)),
        };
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

    /// Changes how long to wait for another program's lock.
    pub fn with_lock_wait(self, lock_wait: Duration) -> Self {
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

    /// Lists the aliases in row order. A store that does not exist is empty, and is not created.
    pub fn list(&self) -> Result<Vec<Alias>> {
        let Some(db) = self.open()? else {
            return Ok(Vec::new());
        };
        let aliases = read(&db).map_err(|error| self.error(&error))?;
        if aliases.len() > MOST_ALIASES {
            return Err(self.error(&format!(
                "it has more than {MOST_ALIASES} aliases; remove some"
            )));
        }
        Ok(aliases)
    }

    /// Replaces an alias of the same name, and gives the status line.
    pub fn add(&self, new: NewAlias) -> Result<String> {
        let params_json = new.build_params()?;
        self.create().map_err(|error| self.error(&error))?;
        let mut db = self
            .open()?
            .ok_or_else(|| self.error(&"it was removed just now; try again"))?;
        self.make_private();
        let is_added = insert(&mut db, &new, &params_json).map_err(|error| self.error(&error))?;
        if !is_added {
            return Err(self.error(&format!(
                "it is full with {MOST_ALIASES} aliases; remove one"
            )));
        }
        Ok(format!("Database '{}' added successfully.", new.alias))
    }

    /// Removes an alias, and gives the status line.
    pub fn remove(&self, alias: &str) -> Result<String> {
        let is_deleted = match self.open()? {
            Some(db) => delete(&db, alias).map_err(|error| self.error(&error))?,
            None => false,
        };
        if !is_deleted {
            return Err(Error::invalid(format!(
                "Database alias '{alias}' not found."
            )));
        }
        Ok(format!("Database '{alias}' removed successfully."))
    }

    /// Opens the file for writing even for a reader, because only so can SQLite undo what a killed writer left half done.
    fn open(&self) -> Result<Option<Connection>> {
        match fs::metadata(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(self.error(&error)),
            Ok(file) if !file.is_file() => return Err(self.error(&"it is not a regular file")),
            Ok(_) => {}
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let db = Connection::open_with_flags(&self.path, flags).and_then(|db| {
            db.busy_timeout(self.lock_wait)?;
            // A password that was removed or replaced must not linger in a free page.
            db.execute_batch("PRAGMA secure_delete = ON")?;
            Ok(db)
        });
        db.map(Some).map_err(|error| self.error(&error))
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
        let is_shared =
            fs::metadata(&self.path).is_ok_and(|file| os::permits(&file, OPEN_TO_OTHERS));
        if is_shared && let Err(error) = os::make_private(&self.path) {
            log::warn!(
                "cannot keep other users out of {}: {error}",
                self.path.display()
            );
        }
    }

    fn error(&self, cause: &dyn fmt::Display) -> Error {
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
            name: row.get("alias")?,
            db_type: row.get("db_type")?,
            params_json: Secret::new(row.get::<_, String>("params_json")?),
        })
    })?;
    aliases.take(MOST_ALIASES + 1).collect()
}

/// Gives false, and adds nothing, if the store is full.
fn insert(db: &mut Connection, new: &NewAlias, params_json: &Secret) -> rusqlite::Result<bool> {
    // A transaction that starts by reading cannot wait for the write lock later.
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute_batch(SCHEMA)?;
    transaction.execute(
        "INSERT OR REPLACE INTO connections (alias, db_type, params_json) VALUES (?, ?, ?)",
        [&new.alias, &new.db_type, params_json.reveal()],
    )?;
    let surplus_row = format!("SELECT 1 FROM connections LIMIT 1 OFFSET {MOST_ALIASES}");
    if transaction.prepare(&surplus_row)?.exists([])? {
        return Ok(false);
    }
    transaction.commit().map(|()| true)
}

fn delete(db: &Connection, alias: &str) -> rusqlite::Result<bool> {
    Ok(has_table(db)? && db.execute("DELETE FROM connections WHERE alias = ?", [alias])? > 0)
}
