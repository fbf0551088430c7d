//! Copies one state of a database to the temporary folder, where a query can take as long as it needs.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::ffi;

use super::file::DatabaseFile;
use super::side_files::SideFiles;
use super::wal::{self, FRAME_HEADER_BYTES, WAL_HEADER_BYTES};
use super::{Lost, ReadAt, ViewError};
use crate::error::Error;
use crate::os;
use crate::source::sqlite::helper::spill::TempFile;
use crate::source::sqlite::helper::{deadline, errors};

/// A whole number of pages of any size.
const CHUNK_BYTES: u64 = 64 << 10;
/// A writer that keeps the file open for longer is read through its WAL, with no copy.
const LONGEST_WAL: Duration = Duration::from_secs(1);
const WATCH_PERIOD: Duration = Duration::from_millis(1);
/// A set of this many offsets takes about 1 MiB.
const MOST_CHANGED_CHUNKS: usize = 50_000;

/// Copies the view that is open. Its writer must pause, or be followed, only for as long as that takes.
pub fn copy_view() -> Result<TempFile, ViewError> {
    let size = super::size().unwrap_or_default();
    let mut copy = TempFile::default();
    let outcome = copy_chunks(&super::read, size, &mut chunks(size), &mut copy);
    super::finish()?;
    outcome.map(|()| copy)
}

/// Copies a WAL file whose writer opens and closes it for each commit. The file is copied with no lock, and then again
/// those parts that the WALs in the meantime name, until a round has passed in which the writer has not closed.
pub fn copy_wal_file(file: &DatabaseFile) -> Result<TempFile, ViewError> {
    let mut wals = SideFiles::watch(file.beside("-wal"));
    let mut copy = TempFile::default();
    // The offsets of the chunks to copy in the next round. `None` stands for all of them.
    let mut outdated: Option<BTreeSet<u64>> = None;
    // Commits from before the call must be in the database itself. Those of a later WAL may be left out.
    let first_wal = File::open(file.beside("-wal"))
        .ok()
        .filter(|wal| wal.metadata().is_ok_and(|it| it.len() > 0));
    wait_until(&mut wals, &|| first_wal.as_ref().is_none_or(os::is_deleted))?;
    wait_until(&mut wals, &|| wal::is_before_first_checkpoint(file))?;
    wals.start_afresh();
    loop {
        let stamp = file.stamp()?;
        let mut offsets: Box<dyn Iterator<Item = u64>> = match outdated.take() {
            Some(offsets) => Box::new(offsets.into_iter()),
            None => Box::new(chunks(stamp.size)),
        };
        let read = |offset, into: &mut [u8]| file.read(offset, into);
        run_while_watching(&mut wals, || {
            copy_chunks(&read, stamp.size, &mut offsets, &mut copy)
        })?;

        wait_until(&mut wals, &|| wal::is_before_first_checkpoint(file))?;
        let closed = wals.take_deleted().ok_or(Lost::Checkpointed)?;
        if closed.is_empty() {
            // The file may still have been overwritten, or changed by a writer that could not be watched.
            if file.stamp()? != stamp {
                return Err(Lost::Checkpointed.into());
            }
            return Ok(copy);
        }
        let changed = outdated.insert(BTreeSet::new());
        for wal in &closed {
            add_changed_chunks(wal, changed).ok_or(Lost::Checkpointed)?;
        }
    }
}

/// Copies the chunks at these offsets. Leaves out what lies past `size`, and gives the copy that length.
fn copy_chunks(
    read: ReadAt<'_>,
    size: u64,
    offsets: &mut dyn Iterator<Item = u64>,
    copy: &mut TempFile,
) -> Result<(), ViewError> {
    copy.check_room_for(size).map_err(ViewError::NoRoom)?;
    let mut buffer = vec![0; CHUNK_BYTES as usize];
    for offset in offsets.filter(|&offset| offset < size) {
        let chunk = &mut buffer[..(size - offset).min(CHUNK_BYTES) as usize];
        match read(offset, chunk) {
            _ if deadline::has_passed() => return Err(errors::timed_out().into()),
            Ok(()) => copy.write_at(offset, chunk).map_err(ViewError::NoRoom)?,
            Err(ffi::SQLITE_IOERR_SHORT_READ) => return Err(Lost::Changed.into()),
            Err(code) => return Err(Error::engine(ffi::Error::new(code).to_string()).into()),
        }
    }
    copy.set_len(size).map_err(ViewError::NoRoom)
}

/// A WAL may live for a millisecond, so one thread does nothing but catch them.
fn run_while_watching(
    wals: &mut SideFiles,
    work: impl FnOnce() -> Result<(), ViewError>,
) -> Result<(), ViewError> {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        let watching = thread::Builder::new().spawn_scoped(scope, || {
            while !is_done.load(Ordering::Relaxed) {
                wals.wait(WATCH_PERIOD);
            }
        });
        let outcome = watching
            .map_err(|_| Lost::Checkpointed.into())
            .and_then(|_| work());
        is_done.store(true, Ordering::Relaxed);
        outcome
    })
}

fn wait_until(wals: &mut SideFiles, is_ready: &dyn Fn() -> bool) -> Result<(), Lost> {
    let began = Instant::now();
    wals.wait(Duration::ZERO);
    while !is_ready() {
        if began.elapsed() > LONGEST_WAL || !deadline::allows_waiting() {
            return Err(Lost::Checkpointed);
        }
        wals.wait(WATCH_PERIOD);
    }
    Ok(())
}

/// Adds the offset of each chunk that the WAL changed.
///
/// Gives `None` if the WAL was emptied or started again, and so no longer names all that it changed.
fn add_changed_chunks(wal: &File, offsets: &mut BTreeSet<u64>) -> Option<()> {
    let mut header = [0; WAL_HEADER_BYTES];
    let has_header = os::read_or_zero(wal, 0, &mut header).ok()?;
    let page_bytes = wal::page_bytes(&header);
    if !has_header || wal::restarts(&header) != 0 || !(512..=CHUNK_BYTES).contains(&page_bytes) {
        return None;
    }
    let mut frame = WAL_HEADER_BYTES as u64;
    let mut page_number = [0; 4];
    while os::read_or_zero(wal, frame, &mut page_number).ok()? {
        let pages_before = u32::from_be_bytes(page_number).checked_sub(1)?;
        let offset = u64::from(pages_before) * page_bytes;
        offsets.insert(offset - offset % CHUNK_BYTES);
        frame += FRAME_HEADER_BYTES + page_bytes;
    }
    (offsets.len() <= MOST_CHANGED_CHUNKS).then_some(())
}

fn chunks(size: u64) -> impl Iterator<Item = u64> {
    (0..size).step_by(CHUNK_BYTES as usize)
}
