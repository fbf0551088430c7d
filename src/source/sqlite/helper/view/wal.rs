//! Reads a file in WAL mode without creating, changing or keeping alive any of its files.
//!
//! An ordinary reader holds locks that tell a closing writer to leave its commits in the WAL. If that writer then
//! renames the database, those commits are lost. This reader takes neither of those locks, so it cannot rely on the
//! writer's index of the WAL either: SQLite builds its own, of the WAL as it was when the call began.
//!
//! During a call it holds two read marks, which keep a running writer from making a checkpoint and from overwriting the
//! WAL. A closing writer ignores them, so an answer counts only if the database and the WAL's header are unchanged.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::ffi;

use super::file::{self, DatabaseFile, Stamp, read_u32};
use super::{Code, Lost, ViewError};
use crate::error::Error;
use crate::os::{self, locks};
use crate::source::sqlite::helper::{deadline, errors};

// From SQLite's "Database File Format" and "WAL-mode File Format".
pub const WAL_HEADER_BYTES: usize = 32;
pub const FRAME_HEADER_BYTES: u64 = 24;
const INDEX_HEADER_BYTES: usize = 48;
// Offsets in the WAL's header.
const PAGE_SIZE_AT: usize = 8;
const RESTARTS_AT: usize = 12;
const SALT_AT: Range<usize> = 16..24;
// Offsets in the `-shm` file.
const COMMIT_COUNT_AT: usize = 8;
const IS_FILLED_IN_AT: usize = 12;
const COMMITTED_FRAMES_AT: usize = 16;
const INDEX_SALT_AT: usize = 32;
const CHECKPOINT_BEGUN_AT: usize = 128;
/// Bytes of the `-shm` file. A checkpoint must lock the first read mark, and a restart of the WAL all the others.
const FIRST_READ_MARK: Range<u32> = 123..124;
const LAST_READ_MARK: Range<u32> = 127..128;
/// Every program that has the database open holds this one.
const IN_USE: Range<u32> = 128..129;

/// A query that is lost ends this soon.
const CHECK_PERIOD: Duration = Duration::from_millis(20);
const LOCK_RETRY: Duration = Duration::from_millis(1);

/// A view of a file in WAL mode.
pub struct Reader {
    file: DatabaseFile,
    state: State,
    /// The `-wal` file, or `None` if all that it holds is in the database too.
    wal: Option<File>,
    /// The `-shm` file, with the read marks locked. Set during a call, if a running program has the database open.
    index: Option<File>,
    last_check: Instant,
}

/// The database and its WAL at one moment. Equal states mean the same rows.
#[derive(Clone, Copy, PartialEq, Eq)]
struct State {
    stamp: Stamp,
    /// It changes when a writer starts again from the top of the WAL.
    wal_header: [u8; WAL_HEADER_BYTES],
    /// Later commits lie beyond it, and are not shown to SQLite.
    wal_size: u64,
    /// Set only where no running program tells how far the WAL is in use.
    wal_stamp: Option<Stamp>,
}

/// How far a running program has come, in frames.
struct Progress {
    committed: u32,
    checkpointed: u32,
    salt: [u8; 8],
}

impl Reader {
    pub fn begin(file: DatabaseFile) -> Result<Self, ViewError> {
        // On Windows a file that is open cannot be renamed, and a deleted WAL that is open would block the writer's
        // next one.
        if cfg!(windows) && !file.lock_shared()? {
            return Err(Lost::Changed.into());
        }
        let index = lock_read_marks(&file)?;
        let (state, wal) = State::read(&file, index.as_ref())?;
        Ok(Self {
            file,
            state,
            wal,
            index,
            last_check: Instant::now(),
        })
    }

    /// Begins another call, if nothing has been committed since the last.
    pub fn resume(&mut self) -> bool {
        let Ok(index) = lock_read_marks(&self.file) else {
            return false;
        };
        self.index = index;
        self.last_check = Instant::now();
        State::read(&self.file, self.index.as_ref()).is_ok_and(|(state, _)| state == self.state)
    }

    /// Ends a call: checks that what it read counts, and lets go of the read marks.
    pub fn finish(&mut self) -> Result<(), Lost> {
        let outcome = self.check();
        self.index = None;
        outcome
    }

    pub fn check_if_due(&mut self) -> Result<(), Lost> {
        if self.last_check.elapsed() < CHECK_PERIOD {
            return Ok(());
        }
        self.last_check = Instant::now();
        self.index.take_if(|index| !is_in_use(index));
        self.check()
    }

    pub fn size(&self) -> u64 {
        self.state.stamp.size
    }

    pub fn read_wal(&self, offset: u64, into: &mut [u8]) -> Result<(), Code> {
        let wal = self.wal.as_ref().ok_or(ffi::SQLITE_IOERR_SHORT_READ)?;
        file::read(wal, offset, into)
    }

    pub fn wal_size(&self) -> u64 {
        self.state.wal_size
    }

    fn check(&self) -> Result<(), Lost> {
        let is_wal_kept =
            |wal| read_header(wal).is_ok_and(|header| header == self.state.wal_header);
        let holds =
            self.file.stamp()? == self.state.stamp && self.wal.as_ref().is_none_or(is_wal_kept);
        if holds {
            Ok(())
        } else {
            Err(Lost::Checkpointed)
        }
    }
}

impl State {
    /// Reads the state now. Also gives the WAL, if it has anything that the database lacks.
    fn read(file: &DatabaseFile, index: Option<&File>) -> Result<(Self, Option<File>), ViewError> {
        // The stamp comes first, so that a checkpoint during the other looks shows as a change.
        let without_wal = Self {
            stamp: file.stamp()?,
            wal_header: [0; _],
            wal_size: 0,
            wal_stamp: None,
        };
        without_wal.stamp.wait_for_clock_step();
        let progress = index.and_then(Progress::read);
        if progress
            .as_ref()
            .is_some_and(|progress| progress.checkpointed == progress.committed)
        {
            return Ok((without_wal, None));
        }
        let opened = File::open(file.beside("-wal")).and_then(|wal| {
            let state = without_wal.add_wal(&wal, progress)?;
            Ok((state, Some(wal).filter(|_| state.wal_size > 0)))
        });
        match opened {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok((without_wal, None)),
            opened => opened.map_err(|error| {
                let reason = format!(
                    "its -wal file: {error}; rowgate's user must be able to read that and the -shm file"
                );
                errors::cannot_open(file.path(), &reason).into()
            }),
        }
    }

    /// Adds the part of the WAL that is in use: as far as a running writer has committed, or else all of it.
    fn add_wal(mut self, wal: &File, progress: Option<Progress>) -> io::Result<Self> {
        self.wal_header = read_header(wal)?;
        if let Some(progress) = progress
            && progress.salt == self.wal_header[SALT_AT]
        {
            let frame_bytes = FRAME_HEADER_BYTES + page_bytes(&self.wal_header);
            self.wal_size = WAL_HEADER_BYTES as u64 + u64::from(progress.committed) * frame_bytes;
        } else {
            let stamp = Stamp::of(&wal.metadata()?);
            // A commit that overwrites old frames leaves the size as it is, and must not leave the time too.
            stamp.wait_for_clock_step();
            self.wal_size = stamp.size;
            self.wal_stamp = Some(stamp);
        }
        Ok(self)
    }
}

impl Progress {
    /// Reads the `-shm` file's header. Gives `None` if the writer is changing it just now, or has yet to fill it in.
    fn read(index: &File) -> Option<Self> {
        // Two copies of the header, and the checkpoint's count. The numbers are in this machine's byte order.
        let mut bytes = [0; 2 * INDEX_HEADER_BYTES + 4];
        os::read_or_zero(index, 0, &mut bytes).ok()?;
        let (header, rest) = bytes.split_at(INDEX_HEADER_BYTES);
        let (copy, checkpointed) = rest.split_at(INDEX_HEADER_BYTES);
        let is_filled_in = header[IS_FILLED_IN_AT] != 0;
        (is_filled_in && header == copy).then_some(Self {
            committed: u32::from_ne_bytes(*header[COMMITTED_FRAMES_AT..].first_chunk()?),
            checkpointed: u32::from_ne_bytes(*checkpointed.first_chunk()?),
            salt: *header[INDEX_SALT_AT..].first_chunk()?,
        })
    }
}

/// Whether the WAL that is there now, if any, has yet to change the database. Call it with no read mark held.
pub fn is_before_first_checkpoint(file: &DatabaseFile) -> bool {
    let Ok(wal) = File::open(file.beside("-wal")) else {
        return true;
    };
    let Ok(header) = read_header(&wal) else {
        return false;
    };
    // A missing index reads as zeros. A closing writer deletes it before the WAL.
    let mut index = [0; CHECKPOINT_BEGUN_AT + 4];
    let _ = File::open(file.beside("-shm")).and_then(|shm| os::read_or_zero(&shm, 0, &mut index));
    if header == [0; WAL_HEADER_BYTES] {
        // Either nothing was committed yet, or a checkpoint has emptied the WAL.
        return read_u32(&index, COMMIT_COUNT_AT) == 0;
    }
    index[IS_FILLED_IN_AT] != 0
        && read_u32(&index, CHECKPOINT_BEGUN_AT) == 0
        && restarts(&header) == 0
}

/// The size of the pages in a WAL's frames.
pub fn page_bytes(header: &[u8; WAL_HEADER_BYTES]) -> u64 {
    read_u32(header, PAGE_SIZE_AT).into()
}

/// How often a writer has started again from the top of the WAL, which it does after a checkpoint.
pub fn restarts(header: &[u8; WAL_HEADER_BYTES]) -> u32 {
    read_u32(header, RESTARTS_AT)
}

/// Waits for a checkpoint that is under way. Closing the file that this gives lets go of the marks.
fn lock_read_marks(file: &DatabaseFile) -> Result<Option<File>, ViewError> {
    let Ok(index) = File::open(file.beside("-shm")) else {
        return Ok(None);
    };
    if !is_in_use(&index) {
        return Ok(None);
    }
    for mark in [FIRST_READ_MARK, LAST_READ_MARK] {
        while !locks::lock_shared(&index, mark.clone()).unwrap_or(false) {
            if !deadline::allows_waiting() {
                let reason =
                    "another program's checkpoint lasted for the whole of query_timeout; try again";
                return Err(Error::engine(format!("database is locked: {reason}")).into());
            }
            thread::sleep(LOCK_RETRY);
        }
    }
    Ok(Some(index))
}

/// Whether a running program has the database open.
///
/// False too while a program that has just opened the database builds the index, for which it may need every mark.
fn is_in_use(index: &File) -> bool {
    let mut flag = [0];
    locks::is_held_shared(index, IN_USE)
        && os::read_or_zero(index, IS_FILLED_IN_AT as u64, &mut flag).is_ok()
        && flag != [0]
}

fn read_header(wal: &File) -> io::Result<[u8; WAL_HEADER_BYTES]> {
    let mut header = [0; WAL_HEADER_BYTES];
    os::read_or_zero(wal, 0, &mut header).map(|_| header)
}
