//! The files that SQLite sees in this process. Temporary ones are [`TempFile`]s. While a [`view`] is open, the database
//! and its WAL come from there, and SQLite can neither lock, create, change nor delete a file. A write, which has no
//! view, gets the system's own files.

#![expect(
    unsafe_code,
    reason = "a VFS is a table of C functions, which rusqlite does not wrap"
)]

use std::ffi::{c_char, c_int, c_void};
use std::slice;
use std::sync::atomic::{AtomicPtr, Ordering};

use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};

use super::spill::TempFile;
use super::view::{self, Code};

const MAKE_DEFAULT: c_int = 1;

/// SQLite's own VFS for this system.
static SYSTEM: AtomicPtr<sqlite3_vfs> = AtomicPtr::new(std::ptr::null_mut());

/// An open file, which lives in the memory that SQLite sets aside for an open file.
#[repr(C)]
struct OpenFile {
    base: sqlite3_file,
    content: Content,
}

/// What an open file reads from.
enum Content {
    Temp(TempFile),
    Database,
    Wal,
}

/// Makes this VFS the default for every connection of the process.
pub fn register() {
    // SAFETY: a null name asks for the default.
    let system = unsafe { ffi::sqlite3_vfs_find(std::ptr::null()) };
    SYSTEM.store(system, Ordering::Relaxed);
    // SAFETY: SQLite's own VFS lives as long as the process, and its other functions work for a copy of it.
    let mut vfs = unsafe { system.read() };
    vfs.zName = c"rowgate".as_ptr();
    vfs.szOsFile = vfs.szOsFile.max(size_of::<OpenFile>() as c_int);
    vfs.xOpen = Some(open);
    vfs.xAccess = Some(access);
    // SAFETY: the VFS is never freed.
    unsafe { ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), MAKE_DEFAULT) };
}

static METHODS: sqlite3_io_methods = sqlite3_io_methods {
    iVersion: 2,
    xClose: Some(close),
    xRead: Some(read),
    xWrite: Some(write),
    xTruncate: Some(truncate),
    xSync: Some(do_nothing),
    xFileSize: Some(size),
    xLock: Some(do_nothing),
    xUnlock: Some(do_nothing),
    xCheckReservedLock: Some(is_never_reserved),
    xFileControl: Some(knows_no_control),
    xSectorSize: Some(sector_size),
    xDeviceCharacteristics: Some(promises_nothing),
    xShmMap: Some(has_no_index),
    xShmLock: Some(needs_no_index_lock),
    xShmBarrier: Some(needs_no_barrier),
    xShmUnmap: Some(do_nothing),
    xFetch: None,
    xUnfetch: None,
};

// SAFETY, for all that follows: SQLite passes a `file` that `open` has filled and that no other thread uses, buffers of
// the sizes that it states, and pointers for results that can be written.

unsafe extern "C" fn open(
    _vfs: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    granted_flags: *mut c_int,
) -> c_int {
    let (content, granted) = if name.is_null() {
        (Content::Temp(TempFile::default()), flags)
    } else if !view::is_open() {
        let system = SYSTEM.load(Ordering::Relaxed);
        let open = unsafe { (*system).xOpen };
        return open.map_or(ffi::SQLITE_CANTOPEN, |open| unsafe {
            open(system, name, file, flags, granted_flags)
        });
    } else if flags & ffi::SQLITE_OPEN_MAIN_DB != 0 {
        (Content::Database, ffi::SQLITE_OPEN_READONLY)
    } else if flags & ffi::SQLITE_OPEN_WAL != 0 {
        (Content::Wal, ffi::SQLITE_OPEN_READONLY)
    } else {
        unsafe { (*file).pMethods = std::ptr::null() };
        return ffi::SQLITE_CANTOPEN;
    };
    unsafe {
        file.cast::<OpenFile>().write(OpenFile {
            base: sqlite3_file {
                pMethods: &raw const METHODS,
            },
            content,
        });
        if !granted_flags.is_null() {
            granted_flags.write(granted);
        }
    }
    ffi::SQLITE_OK
}

/// The view deals with journals, and SQLite learns of a WAL from the file's header. So it never tries to delete either.
unsafe extern "C" fn access(
    _vfs: *mut sqlite3_vfs,
    name: *const c_char,
    flags: c_int,
    result: *mut c_int,
) -> c_int {
    let system = SYSTEM.load(Ordering::Relaxed);
    match unsafe { (*system).xAccess } {
        Some(access) if !view::is_open() => unsafe { access(system, name, flags, result) },
        _ => unsafe { answer(result, Ok(0)) },
    }
}

unsafe extern "C" fn close(file: *mut sqlite3_file) -> c_int {
    unsafe { std::ptr::from_mut(content(file)).drop_in_place() };
    ffi::SQLITE_OK
}

unsafe extern "C" fn read(
    file: *mut sqlite3_file,
    into: *mut c_void,
    amount: c_int,
    offset: i64,
) -> c_int {
    let amount = amount.unsigned_abs() as usize;
    // SQLite's buffer may be uninitialised, and must hold zeros past the end of a file.
    let into = unsafe {
        into.write_bytes(0, amount);
        slice::from_raw_parts_mut(into.cast::<u8>(), amount)
    };
    let offset = offset.unsigned_abs();
    to_code(match unsafe { content(file) } {
        Content::Temp(temp) => view::read_temp(temp, offset, into),
        Content::Database => view::read(offset, into),
        Content::Wal => view::read_wal(offset, into),
    })
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    bytes: *const c_void,
    amount: c_int,
    offset: i64,
) -> c_int {
    let bytes =
        unsafe { slice::from_raw_parts(bytes.cast::<u8>(), amount.unsigned_abs() as usize) };
    match unsafe { content(file) } {
        Content::Temp(temp) => to_code(
            temp.write_at(offset.unsigned_abs(), bytes)
                .map_err(|_| ffi::SQLITE_FULL),
        ),
        Content::Database | Content::Wal => ffi::SQLITE_READONLY,
    }
}

unsafe extern "C" fn truncate(file: *mut sqlite3_file, len: i64) -> c_int {
    match unsafe { content(file) } {
        Content::Temp(temp) => to_code(
            temp.set_len(len.unsigned_abs())
                .map_err(|_| ffi::SQLITE_FULL),
        ),
        Content::Database | Content::Wal => ffi::SQLITE_READONLY,
    }
}

unsafe extern "C" fn size(file: *mut sqlite3_file, result: *mut i64) -> c_int {
    let size = match unsafe { content(file) } {
        Content::Temp(temp) => Ok(temp.len()),
        Content::Database => view::size(),
        Content::Wal => view::wal_size(),
    };
    unsafe { answer(result, size.map(u64::cast_signed)) }
}

/// Says that nobody keeps a `-shm` file up to date, so that SQLite indexes the WAL in its own memory.
extern "C" fn has_no_index(
    _file: *mut sqlite3_file,
    _region: c_int,
    _region_bytes: c_int,
    _extend: c_int,
    _address: *mut *mut c_void,
) -> c_int {
    ffi::SQLITE_READONLY_CANTINIT
}

extern "C" fn needs_no_index_lock(
    _file: *mut sqlite3_file,
    _slot: c_int,
    _count: c_int,
    _how: c_int,
) -> c_int {
    ffi::SQLITE_OK
}

extern "C" fn needs_no_barrier(_file: *mut sqlite3_file) {}

extern "C" fn do_nothing(_file: *mut sqlite3_file, _how: c_int) -> c_int {
    ffi::SQLITE_OK
}

unsafe extern "C" fn is_never_reserved(_file: *mut sqlite3_file, result: *mut c_int) -> c_int {
    unsafe { answer(result, Ok(0)) }
}

extern "C" fn knows_no_control(
    _file: *mut sqlite3_file,
    _operation: c_int,
    _argument: *mut c_void,
) -> c_int {
    ffi::SQLITE_NOTFOUND
}

extern "C" fn sector_size(_file: *mut sqlite3_file) -> c_int {
    4096
}

extern "C" fn promises_nothing(_file: *mut sqlite3_file) -> c_int {
    0
}

unsafe fn content<'a>(file: *mut sqlite3_file) -> &'a mut Content {
    unsafe { &mut (*file.cast::<OpenFile>()).content }
}

/// Stores a value where SQLite expects it, and gives the result code.
unsafe fn answer<T>(result: *mut T, outcome: Result<T, Code>) -> c_int {
    to_code(outcome.map(|value| unsafe { result.write(value) }))
}

fn to_code(outcome: Result<(), Code>) -> c_int {
    outcome.err().unwrap_or(ffi::SQLITE_OK)
}
