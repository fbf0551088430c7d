//! A database file opened read-only by SQLite's own code for this system, so that its locks are the ones a writer heeds.
//!
//! Nothing else in the process may open that file: closing any descriptor of it drops all the process's locks on it.

#![expect(unsafe_code, reason = "rusqlite does not wrap SQLite's files")]

use std::ffi::{CString, c_char, c_int};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};

use super::Code;

pub struct NativeFile {
    /// Open, in memory from `sqlite3_malloc`.
    file: *mut sqlite3_file,
    /// SQLite keeps a pointer to it.
    name: *const c_char,
}

// SAFETY: SQLite's files belong to no thread. This one is not `Sync`, so one thread uses it at a time.
unsafe impl Send for NativeFile {}

/// The first call must come before another VFS is made the default.
pub fn system_vfs() -> *mut sqlite3_vfs {
    static SYSTEM: AtomicPtr<sqlite3_vfs> = AtomicPtr::new(null_mut());
    if SYSTEM.load(Ordering::Relaxed).is_null() {
        // SAFETY: a null name asks for the default.
        SYSTEM.store(unsafe { ffi::sqlite3_vfs_find(std::ptr::null()) }, Ordering::Relaxed);
    }
    SYSTEM.load(Ordering::Relaxed)
}

// SAFETY, for all that follows: `file` is open, and each method gets buffers of the sizes that it is told.
impl NativeFile {
    /// `path` has no links in it.
    pub fn open(path: &Path) -> std::io::Result<Self> {
        let path = CString::new(path.as_os_str().as_encoded_bytes())?;
        let vfs = system_vfs();
        let unused = c"".as_ptr();
        unsafe {
            let name = ffi::sqlite3_create_filename(path.as_ptr(), unused, unused, 0, null_mut());
            let file = ffi::sqlite3_malloc((*vfs).szOsFile).cast::<sqlite3_file>();
            let flags = ffi::SQLITE_OPEN_READONLY | ffi::SQLITE_OPEN_MAIN_DB;
            let open = (*vfs).xOpen.filter(|_| !name.is_null() && !file.is_null());
            if open.is_some_and(|open| open(vfs, name, file, flags, &mut 0) == ffi::SQLITE_OK) {
                return Ok(Self { file, name });
            }
            let error = std::io::Error::last_os_error();
            ffi::sqlite3_free(file.cast());
            ffi::sqlite3_free_filename(name);
            Err(error)
        }
    }

    /// Puts zeros for what lies past the end of the file, and then fails with `SQLITE_IOERR_SHORT_READ`.
    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Code> {
        let amount = c_int::try_from(into.len()).map_err(|_| ffi::SQLITE_IOERR_READ)?;
        let read = self.methods().xRead;
        outcome(
            read.map(|read| unsafe {
                read(self.file, into.as_mut_ptr().cast(), amount, offset.cast_signed())
            }),
        )
    }

    /// Fails with `SQLITE_BUSY` while a writer holds the file or waits for it.
    pub fn lock_shared(&self) -> Result<(), Code> {
        outcome(self.methods().xLock.map(|lock| unsafe { lock(self.file, ffi::SQLITE_LOCK_SHARED) }))
    }

    pub fn unlock(&self) {
        self.methods().xUnlock.map(|unlock| unsafe { unlock(self.file, ffi::SQLITE_LOCK_NONE) });
    }

    /// Whether another program has begun a write.
    pub fn is_reserved(&self) -> bool {
        let mut is_reserved = 0;
        self.methods().xCheckReservedLock.map(|check| unsafe { check(self.file, &raw mut is_reserved) });
        is_reserved != 0
    }

    fn methods(&self) -> &sqlite3_io_methods {
        unsafe { &*(*self.file).pMethods }
    }
}

impl Drop for NativeFile {
    fn drop(&mut self) {
        unsafe {
            self.methods().xClose.map(|close| close(self.file));
            ffi::sqlite3_free(self.file.cast());
            ffi::sqlite3_free_filename(self.name);
        }
    }
}

fn outcome(code: Option<Code>) -> Result<(), Code> {
    match code {
        Some(ffi::SQLITE_OK) => Ok(()),
        code => Err(code.unwrap_or(ffi::SQLITE_IOERR)),
    }
}
