//! One unchanging state of a database file, for as long as a call reads it, while the program that writes it goes on.
//!
//! An ordinary SQLite reader gets that with locks, which make a writer wait, fail, or leave its rows behind when it
//! rotates the file. A view holds fewer locks, and gives them up to a writer that waits. It notices when the file has
//! moved on without it, and is then [`Lost`]: the call's answer is thrown away and the call runs again.
//!
//! | The file | Read through |
//! |---|---|
//! | has a rollback journal | a [`rollback::Snapshot`], which lets each commit pass and keeps the pages that it replaced |
//! | is in WAL mode | a [`wal::Reader`], which only ever reads the `-wal` and `-shm` files |
//! | changes in a way that neither can follow | a [`copy`] in the temporary folder |

mod copy;
mod file;
mod journal;
mod rollback;
mod side_files;
mod wal;

use std::ffi::c_int;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

pub use file::locate;
use rusqlite::ffi;

use self::file::DatabaseFile;
use self::rollback::{Begun, Snapshot};
use super::spill::TempFile;
use crate::error::Error;
use crate::runtime::lock;

/// One of SQLite's result codes.
pub type Code = c_int;

/// Fills a buffer from an offset of the database.
type ReadAt<'a> = &'a dyn Fn(u64, &mut [u8]) -> Result<(), Code>;

static VIEW: Mutex<Option<View>> = Mutex::new(None);
static HAS_GIVEN_WAY: AtomicBool = AtomicBool::new(false);

/// Why what has been read may not be one state of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lost {
    /// The file was replaced or overwritten.
    Changed,
    /// A writer commits in a way that a snapshot cannot follow.
    Outrun,
    /// A snapshot has followed a writer, and then missed a commit.
    MissedCommit,
    /// A program closed a WAL file, which moves all its commits into the database whoever is reading.
    Checkpointed,
}

/// Why an attempt to read through a view gave no answer, which decides whether to try again.
#[derive(Clone)]
pub enum ViewError {
    Lost(Lost),
    /// There is no temporary space for a copy.
    NoRoom(Error),
    /// The file is missing, empty or damaged, as it also is in the middle of a rotation or a copy.
    Unready(Error),
    Failed(Error),
}

/// Where a call reads the database.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    InPlace,
    /// From a copy that is made first.
    Copy,
}

/// The handle of the view that is open. Dropping it closes the view.
pub struct Open {
    is_wal: bool,
}

/// The one open view, which SQLite's callbacks and the watcher share.
struct View {
    file: Arc<File>,
    method: Method,
    is_in_call: bool,
    /// Once it is set, every read fails.
    error: Option<ViewError>,
}

/// How the view keeps its one state of the file. The module's table says when each is used.
enum Method {
    Rollback(Box<Snapshot>),
    Wal(Box<wal::Reader>),
    Copy(TempFile),
}

/// Opens the view and begins a call.
pub fn open(path: &Path, access: Access) -> Result<Open, ViewError> {
    HAS_GIVEN_WAY.store(false, Ordering::Relaxed);
    let file = DatabaseFile::open(path)?;
    let handle = Arc::clone(&file.handle);
    let install = |method| {
        *lock(&VIEW) = Some(View {
            file: Arc::clone(&handle),
            method,
            is_in_call: true,
            error: None,
        });
    };
    let method = match Snapshot::begin(file)? {
        Begun::Snapshot(snapshot) => Method::Rollback(snapshot),
        Begun::WalFile(file) => match access {
            Access::InPlace => Method::Wal(wal::Reader::begin(file)?.into()),
            Access::Copy => Method::Copy(copy::copy_wal_file(&file)?),
        },
    };
    let is_wal = !matches!(method, Method::Rollback(_));
    let view = Open { is_wal };
    install(method);
    if access == Access::Copy && !is_wal {
        install(Method::Copy(copy::copy_view()?));
    }
    Ok(view)
}

/// Ends a call, and says whether what it read counts.
pub fn finish() -> Result<(), ViewError> {
    let mut view = lock(&VIEW);
    let Some(view) = view.as_mut() else {
        return Ok(());
    };
    view.is_in_call = false;
    let outcome = match &mut view.method {
        Method::Rollback(snapshot) => snapshot.finish(),
        Method::Wal(reader) => reader.finish(),
        Method::Copy(_) => Ok(()),
    };
    match &view.error {
        Some(error) => Err(error.clone()),
        None => outcome.map_err(ViewError::Lost),
    }
}

/// Gives way to a writer if one waits, and says whether the view still holds. Call it often: it is cheap when not due.
pub fn check() -> bool {
    lock(&VIEW).as_mut().is_none_or(View::check)
}

pub fn is_open() -> bool {
    lock(&VIEW).is_some()
}

/// Whether a commit has passed since the view was opened.
pub fn has_given_way() -> bool {
    HAS_GIVEN_WAY.load(Ordering::Relaxed)
}

impl Open {
    pub fn is_wal(&self) -> bool {
        self.is_wal
    }

    /// Begins another call, if what SQLite has cached of the file is still good.
    pub fn resume(&self) -> bool {
        let mut view = lock(&VIEW);
        let Some(view) = view.as_mut().filter(|view| view.error.is_none()) else {
            return false;
        };
        view.is_in_call = match &mut view.method {
            Method::Rollback(snapshot) => snapshot.resume(),
            Method::Wal(reader) => reader.resume(),
            Method::Copy(_) => false,
        };
        view.is_in_call
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        *lock(&VIEW) = None;
    }
}

impl View {
    fn check(&mut self) -> bool {
        if self.is_in_call && self.error.is_none() {
            self.error = match &mut self.method {
                Method::Rollback(snapshot) => snapshot.give_way_if_due().err(),
                Method::Wal(reader) => reader.check_if_due().err().map(ViewError::Lost),
                Method::Copy(_) => None,
            };
        }
        self.error.is_none()
    }
}

// The rest serves the VFS. Each read is given a buffer of zeros.

pub fn read(offset: u64, into: &mut [u8]) -> Result<(), Code> {
    let file = {
        let view = lock(&VIEW);
        let view = view.as_ref().ok_or(ffi::SQLITE_IOERR_READ)?;
        if let Method::Copy(copy) = &view.method {
            return read_temp(copy, offset, into);
        }
        Arc::clone(&view.file)
    };
    // Slow flash can take seconds over one read, and the watcher must be free to give way to a writer meanwhile.
    let outcome = file::read(&file, offset, into);
    with_method(|method| match method {
        Method::Rollback(snapshot) => snapshot.restore(offset, into).and(outcome),
        Method::Wal(_) | Method::Copy(_) => outcome,
    })
}

pub fn size() -> Result<u64, Code> {
    with_method(|method| match method {
        Method::Rollback(snapshot) => Ok(snapshot.size()),
        Method::Wal(reader) => Ok(reader.size()),
        Method::Copy(copy) => Ok(copy.len()),
    })
}

pub fn read_temp(file: &TempFile, offset: u64, into: &mut [u8]) -> Result<(), Code> {
    let present = file.len().saturating_sub(offset).min(into.len() as u64) as usize;
    if present > 0 {
        file.read_at(offset, &mut into[..present])
            .map_err(|_| ffi::SQLITE_IOERR_READ)?;
    }
    if present < into.len() {
        Err(ffi::SQLITE_IOERR_SHORT_READ)
    } else {
        Ok(())
    }
}

/// A copy of a file in WAL mode reads as if it had an empty WAL.
pub fn read_wal(offset: u64, into: &mut [u8]) -> Result<(), Code> {
    with_method(|method| match method {
        Method::Wal(reader) => reader.read_wal(offset, into),
        Method::Rollback(_) | Method::Copy(_) => Err(ffi::SQLITE_IOERR_SHORT_READ),
    })
}

pub fn wal_size() -> Result<u64, Code> {
    with_method(|method| match method {
        Method::Wal(reader) => Ok(reader.wal_size()),
        Method::Rollback(_) | Method::Copy(_) => Ok(0),
    })
}

fn with_method<T>(work: impl FnOnce(&mut Method) -> Result<T, Code>) -> Result<T, Code> {
    let mut view = lock(&VIEW);
    let view = view.as_mut().ok_or(ffi::SQLITE_IOERR_READ)?;
    if view.check() {
        work(&mut view.method)
    } else {
        Err(ffi::SQLITE_IOERR_READ)
    }
}

impl From<Lost> for ViewError {
    fn from(lost: Lost) -> Self {
        Self::Lost(lost)
    }
}

impl From<Error> for ViewError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
