//! A database file and its path: finding it, its header and locks, and telling whether it has changed.
//!
//! Nothing else in the process may open the file meanwhile, since closing that descriptor would drop the locks.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use rusqlite::ffi;

use super::{Code, Lost, ViewError};
use crate::error::{Error, Result};
use crate::os::{self, locks};
use crate::source::sqlite::helper::errors::cannot_open;

// The bytes that SQLite locks, from its "File Locking And Concurrency" and "Database File Format".
/// A writer holds it while it waits for the readers to leave, which keeps new ones out.
const PENDING: Range<u32> = 0x4000_0000..0x4000_0001;
/// A writer holds it from the start of its transaction.
const RESERVED: Range<u32> = 0x4000_0001..0x4000_0002;
const SHARED: Range<u32> = 0x4000_0002..0x4000_0200;

/// Two writes within this time can leave the same time on a file.
const CLOCK_STEP: Duration = Duration::from_millis(20);
/// The clock step of a file system that keeps whole seconds, or even ones as FAT does.
const COARSE_CLOCK_STEP: Duration = Duration::from_millis(2020);

/// An open database file, and what it takes to notice that its path now names another.
pub struct DatabaseFile {
    pub handle: Arc<File>,
    /// The path as configured, so that a link that is pointed elsewhere counts as a replacement.
    path: PathBuf,
    /// The path with links followed. The journal and the WAL lie beside this one.
    real_path: PathBuf,
    identity: (u64, u64),
}

/// A file's size and time. Equal stamps mean that nothing was written in between, unless within one step of the clock.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    changed: Option<Duration>,
}

/// The fields of the first page that a view needs, from SQLite's "Database File Format".
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub page_bytes: u32,
    pub is_wal: bool,
    /// Each commit with a rollback journal adds one.
    pub change_counter: u32,
    pub first_free_trunk: u32,
    pub free_pages: u32,
}

/// Checks that the path names a regular file, and gives it with links followed.
pub fn locate(path: &Path) -> Result<(PathBuf, Metadata)> {
    let found = fs::canonicalize(path)
        .and_then(|real| fs::metadata(&real).map(|metadata| (real, metadata)));
    match found {
        Ok((real, metadata)) if metadata.is_file() => Ok((real, metadata)),
        Ok(_) => Err(cannot_open(
            path,
            "not a regular file; give the path of the database file itself",
        )),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(cannot_open(
            path,
            "no such file; check the path, as rowgate never creates a database",
        )),
        Err(error) => Err(cannot_open(path, &error.to_string())),
    }
}

impl DatabaseFile {
    pub fn open(path: &Path) -> Result<Self, ViewError> {
        let (real_path, metadata) = locate(path).map_err(|error| {
            if may_be_rotating(path) {
                ViewError::Unready(error)
            } else {
                error.into()
            }
        })?;
        let handle = locks::open_for_locking(&real_path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => ViewError::Lost(Lost::Changed),
            _ => {
                let reason = format!("{error}; rowgate's user must be able to read the file");
                cannot_open(path, &reason).into()
            }
        })?;
        Ok(Self {
            handle: handle.into(),
            path: path.to_owned(),
            real_path,
            identity: os::identity(&metadata),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The file that SQLite keeps beside this one under `suffix`, such as `-wal`.
    pub fn beside(&self, suffix: &str) -> PathBuf {
        let mut name = self.real_path.clone().into_os_string();
        name.push(suffix);
        name.into()
    }

    /// The file's stamp now. Fails once the path names another file, or none.
    pub fn stamp(&self) -> Result<Stamp, Lost> {
        match fs::metadata(&self.path) {
            Ok(now) if os::identity(&now) == self.identity => Ok(Stamp::of(&now)),
            _ => Err(Lost::Changed),
        }
    }

    /// Reads the header. A file that is empty or is no database gives nonsense, which SQLite will report.
    pub fn header(&self) -> Result<Header> {
        let mut bytes = [0; Header::BYTES];
        os::read_or_zero(&self.handle, 0, &mut bytes).map_err(|error| self.explain(&error))?;
        Ok(Header::parse(&bytes))
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Code> {
        read(&self.handle, offset, into)
    }

    /// Takes the shared lock. Gives false while a writer holds the file or waits for it.
    pub fn lock_shared(&self) -> Result<bool> {
        if !locks::lock_shared(&self.handle, PENDING).map_err(|error| self.explain(&error))? {
            return Ok(false);
        }
        let outcome = locks::lock_shared(&self.handle, SHARED);
        locks::unlock(&self.handle, PENDING);
        outcome.map_err(|error| self.explain(&error))
    }

    pub fn unlock(&self) {
        locks::unlock(&self.handle, SHARED);
    }

    pub fn is_writer_waiting(&self) -> bool {
        locks::is_held_exclusively(&self.handle, PENDING)
    }

    /// Whether another program has begun a write.
    pub fn is_reserved(&self) -> bool {
        locks::is_held_exclusively(&self.handle, RESERVED)
    }

    fn explain(&self, error: &io::Error) -> Error {
        cannot_open(&self.path, &error.to_string())
    }
}

/// Reads as SQLite expects it: with zeros for what lies past the end of the file, and a code that says so.
pub fn read(file: &File, offset: u64, into: &mut [u8]) -> Result<(), Code> {
    match os::read_or_zero(file, offset, into) {
        Ok(true) => Ok(()),
        Ok(false) => Err(ffi::SQLITE_IOERR_SHORT_READ),
        Err(_) => Err(ffi::SQLITE_IOERR_READ),
    }
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            size: metadata.len(),
            changed: os::change_time(metadata),
        }
    }

    /// Waits until any further write is sure to change the stamp. Only a file that was written just now waits at all.
    pub fn wait_for_clock_step(&self) {
        let Some(changed) = self.changed else { return };
        let step = if changed.subsec_nanos() == 0 {
            COARSE_CLOCK_STEP
        } else {
            CLOCK_STEP
        };
        thread::sleep(step.saturating_sub(age(changed)));
    }
}

impl Header {
    pub const BYTES: usize = 40;

    /// Parses the first page, of which `page` is at least [`Self::BYTES`] bytes.
    pub fn parse(page: &[u8]) -> Self {
        const PAGE_SIZE_AT: usize = 16;
        const READ_VERSION_AT: usize = 19;
        const CHANGE_COUNTER_AT: usize = 24;
        const FIRST_FREE_TRUNK_AT: usize = 32;
        const FREE_PAGES_AT: usize = 36;
        const WAL_VERSION: u8 = 2;

        let page_bytes = match u16::from_be_bytes([page[PAGE_SIZE_AT], page[PAGE_SIZE_AT + 1]]) {
            // The largest size does not fit in two bytes.
            1 => 1 << 16,
            bytes => bytes.into(),
        };
        Self {
            page_bytes,
            is_wal: page[READ_VERSION_AT] == WAL_VERSION,
            change_counter: read_u32(page, CHANGE_COUNTER_AT),
            first_free_trunk: read_u32(page, FIRST_FREE_TRUNK_AT),
            free_pages: read_u32(page, FREE_PAGES_AT),
        }
    }

    pub fn has_valid_page_size(&self) -> bool {
        self.page_bytes >= 512 && self.page_bytes.is_power_of_two()
    }
}

/// Whether a file is missing from a folder that has changed just now.
fn may_be_rotating(path: &Path) -> bool {
    let folder_changed = path
        .parent()
        .and_then(|folder| os::change_time(&folder.metadata().ok()?));
    !path.exists() && folder_changed.is_some_and(|changed| age(changed) < COARSE_CLOCK_STEP)
}

fn age(since_1970: Duration) -> Duration {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap_or_default()
        .abs_diff(since_1970)
}

/// Reads a big-endian number, as SQLite's files hold them. Past the end of `bytes` it is 0.
pub fn read_u32(bytes: &[u8], offset: usize) -> u32 {
    bytes
        .get(offset..)
        .and_then(<[u8]>::first_chunk)
        .map_or(0, |number| u32::from_be_bytes(*number))
}
