//! Reads a file in WAL mode without creating, changing or keeping alive any of its files.
//!
//! An ordinary reader holds a lock on the database, which tells a writer that closes to leave its commits in the WAL. If
//! that writer then renames the database, those commits are lost. This reader takes no such lock. It takes only a read
//! mark in the running writer's `-shm` file, which checkpoints respect, all but the one that a closing writer makes.
//! So it checks afterwards that the database has changed in no other way than the mark allows.

use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rusqlite::ffi;

use super::file::{DatabaseFile, Stamp};
use super::{Code, Lost, Trouble};
use crate::os;
use crate::source::sqlite::helper::errors::cannot_open;

/// Tells SQLite that nobody keeps a `-shm` file up to date, so that it indexes the WAL in its own memory.
pub const NO_INDEX: (Code, *mut c_void) = (ffi::SQLITE_READONLY_CANTINIT, std::ptr::null_mut());
pub const WAL_HEADER_BYTES: usize = 32;

/// A query that is lost ends this soon, and lets go of the writer's old files.
const CHECK_PERIOD: Duration = Duration::from_millis(20);

// From SQLite's "WAL-mode File Format". The places are those of 32-bit numbers.
const REGION_BYTES: c_int = 32 << 10;
const FIRST_READ_LOCK: c_int = 3;
const LAST_FRAME: usize = 4;
const BACKFILLED: usize = 24;
const FIRST_READ_MARK: usize = 25;
const READ_MARKS: usize = 5;
const BACKFILL_ATTEMPTED: usize = 32;

pub struct Reader {
    file: DatabaseFile,
    /// The database when this reader was opened. A change makes the next call open another.
    first_stamp: Stamp,
    wal: Option<Wal>,
    /// The start of the `-shm` file, if a running program keeps it and has left a mark to share.
    index: Option<Index>,
    /// Set while SQLite holds a read mark.
    reading: Option<Reading>,
    lost: Option<Lost>,
    last_check: Instant,
}

struct Wal {
    file: File,
    identity: (u64, u64),
    /// It changes when a writer starts again from the top of the file.
    header: [u8; WAL_HEADER_BYTES],
    first_stamp: Stamp,
}

/// An address in the mapping that the reader's file owns.
struct Index(*mut u32);

#[expect(unsafe_code, reason = "a pointer into shared memory")]
// SAFETY: the memory is only read, and atomically.
unsafe impl Send for Index {}

/// How things stood when a read transaction began.
struct Reading {
    /// Mark 0 is for a reader that needs nothing of the WAL, and allows no checkpoint at all.
    mark_number: usize,
    mark: u32,
    backfilled: u32,
    backfill_attempted: u32,
    stamp: Stamp,
}

impl Reader {
    pub fn begin(mut file: DatabaseFile) -> Result<Self, Trouble> {
        // There a file that we hold open cannot be renamed, and a deleted WAL would block the writer's next one.
        if cfg!(windows) {
            file.native.lock_shared().map_err(|_| Lost::Changed)?;
        }
        let first_stamp = file.stamp()?;
        let wal = Wal::open(&file)?;
        let index = wal.as_ref().and_then(|_| match file.native.map_index(0, REGION_BYTES) {
            (ffi::SQLITE_READONLY, address) if !address.is_null() => Some(Index(address.cast())),
            _ => None,
        });
        let index = index.filter(Index::has_mark_to_share);
        if index.is_none() {
            file.native.unmap_index();
            first_stamp.settle();
        }
        Ok(Self { file, first_stamp, wal, index, reading: None, lost: None, last_check: Instant::now() })
    }

    /// Whether another call can go on with what SQLite has cached.
    pub fn resume(&mut self) -> bool {
        self.last_check = Instant::now();
        let is_wal_current = match (&self.wal, fs::metadata(self.file.beside("-wal"))) {
            (Some(wal), Ok(now)) if os::identity(&now) == wal.identity => {
                self.index.as_ref().map_or(Stamp::of(&now) == wal.first_stamp, Index::has_mark_to_share)
            }
            (None, Err(error)) => error.kind() == ErrorKind::NotFound,
            _ => false,
        };
        is_wal_current && self.lost.is_none() && self.file.stamp() == Ok(self.first_stamp)
    }

    pub fn check_if_due(&mut self) -> Result<(), Lost> {
        if self.last_check.elapsed() < CHECK_PERIOD { Ok(()) } else { self.check() }
    }

    /// Fails unless all that was read since the call began is one state of the database.
    pub fn check(&mut self) -> Result<(), Lost> {
        self.last_check = Instant::now();
        self.lost = self.lost.or_else(|| self.find_loss().err());
        self.lost.map_or(Ok(()), Err)
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), Code> {
        self.file.native.read(offset, into)
    }

    pub fn size(&self) -> Result<u64, Code> {
        self.file.native.size()
    }

    pub fn read_wal(&self, offset: u64, into: &mut [u8]) -> Result<(), Code> {
        match self.wal.as_ref().map(|wal| os::read_or_zero(&wal.file, offset, into)) {
            Some(Ok(true)) => Ok(()),
            Some(Ok(false)) | None => Err(ffi::SQLITE_IOERR_SHORT_READ),
            Some(Err(_)) => Err(ffi::SQLITE_IOERR_READ),
        }
    }

    pub fn wal_size(&self) -> Result<u64, Code> {
        let Some(wal) = &self.wal else { return Ok(0) };
        wal.file.metadata().map(|metadata| metadata.len()).map_err(|_| ffi::SQLITE_IOERR_FSTAT)
    }

    pub fn map_index(&self, region: c_int, region_bytes: c_int) -> (Code, *mut c_void) {
        if self.index.is_some() { self.file.native.map_index(region, region_bytes) } else { NO_INDEX }
    }

    /// Passes SQLite's locks on, and checks each read transaction as it ends.
    pub fn lock_index(&mut self, slot: c_int, count: c_int, flags: c_int) -> Result<(), Code> {
        let Some(index) = &self.index else { return Ok(()) };
        let Ok(mark_number) = usize::try_from(slot - FIRST_READ_LOCK) else {
            // SQLite takes another lock only if it finds the index unfinished, as a writer leaves it while it opens.
            self.lost.get_or_insert(Lost::Changed);
            return Err(ffi::SQLITE_IOERR_SHMLOCK);
        };
        if flags & ffi::SQLITE_SHM_UNLOCK != 0 {
            let _ = self.check();
            self.reading = None;
            return self.file.native.lock_index(slot, count, flags);
        }
        // A checkpoint that falls between these looks then shows as one during the transaction.
        let backfilled = index.get(BACKFILLED);
        let stamp = self.file.stamp().unwrap_or(self.first_stamp);
        self.file.native.lock_index(slot, count, flags)?;
        let mark = index.get(FIRST_READ_MARK + mark_number);
        let backfill_attempted = index.get(BACKFILL_ATTEMPTED);
        self.reading = Some(Reading { mark_number, mark, backfilled, backfill_attempted, stamp });
        Ok(())
    }

    fn find_loss(&self) -> Result<(), Lost> {
        let stamp = self.file.stamp()?;
        if self.wal.as_ref().is_some_and(|wal| os::is_deleted(&wal.file)) {
            return Err(Lost::Checkpointed);
        }
        let holds = match (&self.index, &self.reading) {
            (Some(index), Some(reading)) => reading.holds(index, stamp),
            (Some(_), None) => true,
            // A writer that turns up only appends to the WAL, until it makes a checkpoint.
            (None, _) => stamp == self.first_stamp && self.wal.as_ref().is_none_or(Wal::has_same_header),
        };
        if holds { Ok(()) } else { Err(Lost::Checkpointed) }
    }
}

impl Reading {
    fn holds(&self, index: &Index, stamp: Stamp) -> bool {
        let attempted = index.get(BACKFILL_ATTEMPTED);
        if self.mark_number == 0 {
            // A writer that starts the WAL again sets the count back.
            return stamp == self.stamp && (attempted == self.backfill_attempted || attempted == 0);
        }
        // A closing writer's checkpoint moves the marks that stand in its way.
        let is_mark_kept = index.get(FIRST_READ_MARK + self.mark_number) == self.mark;
        is_mark_kept && (stamp == self.stamp || attempted > self.backfilled)
    }
}

impl Wal {
    fn open(database: &DatabaseFile) -> Result<Option<Self>, Trouble> {
        let opened = File::open(database.beside("-wal")).and_then(|file| {
            let metadata = file.metadata()?;
            let mut header = [0; WAL_HEADER_BYTES];
            os::read_or_zero(&file, 0, &mut header)?;
            Ok(Self { file, identity: os::identity(&metadata), header, first_stamp: Stamp::of(&metadata) })
        });
        match opened {
            Ok(wal) => Ok(Some(wal)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => {
                let reason = format!(
                    "its -wal file: {error}; rowgate's user must be able to read that and the -shm file"
                );
                Err(cannot_open(database.path(), &reason).into())
            }
        }
    }

    fn has_same_header(&self) -> bool {
        let mut header = [0; WAL_HEADER_BYTES];
        os::read_or_zero(&self.file, 0, &mut header).is_ok() && header == self.header
    }
}

impl Index {
    /// Only a program that may write the `-shm` file can set a mark. A writer does, from its second transaction on.
    fn has_mark_to_share(&self) -> bool {
        let last_frame = self.get(LAST_FRAME);
        self.get(BACKFILLED) == last_frame
            || (1..READ_MARKS).any(|number| self.get(FIRST_READ_MARK + number) <= last_frame)
    }

    #[expect(unsafe_code, reason = "a pointer into shared memory")]
    fn get(&self, place: usize) -> u32 {
        // SAFETY: every place lies within the first region, which stays mapped as long as the reader's file is open.
        // A relaxed load of this size is allowed on memory that is mapped read-only.
        unsafe { AtomicU32::from_ptr(self.0.add(place)) }.load(Ordering::Relaxed)
    }
}
