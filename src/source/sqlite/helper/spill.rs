//! Temporary files. One starts in memory and moves to disk when it outgrows that, so a small sort wears no flash.
//!
//! On disk it has no name, and grows only by what rowgate grants.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use super::heap::Block;
use super::parent;
use crate::error::{Error, Result};
use crate::os;
use crate::runtime::lock;
use crate::source::sqlite::message::SpaceRequest;

/// A file on disk grows by this much at a time.
const GRANT_BYTES: u64 = 1 << 20;
/// How much may be overwritten before the cost of that is looked up.
const REWRITES_PER_REPORT: u64 = 16 << 20;

static USAGE: Mutex<Usage> = Mutex::new(Usage {
    folder: None,
    on_disk: 0,
    reported: 0,
    rewrites: 0,
    has_rewritten_much: false,
    failure: None,
});

/// What all of this helper's temporary files have used, and where they go.
struct Usage {
    /// `temp_dir`, if it is set.
    folder: Option<PathBuf>,
    /// What the open files have been granted.
    on_disk: u64,
    /// All that this process has had counted against the daily allowance.
    reported: u64,
    /// The bytes overwritten since the last report.
    rewrites: u64,
    /// Whether this call has overwritten enough for a report.
    has_rewritten_much: bool,
    /// The reason for the last refusal, which SQLite has no way to pass on.
    failure: Option<Error>,
}

/// A temporary file, in memory or on disk.
#[derive(Default)]
pub struct TempFile {
    /// The contents, until `disk` is set.
    blocks: Vec<Block>,
    disk: Option<DiskFile>,
    len: u64,
    is_urgent: bool,
}

/// A temporary file that has moved to disk. Dropping it frees its space.
pub struct DiskFile {
    file: File,
    folder: PathBuf,
    /// The length that rowgate has allowed so far.
    granted: u64,
}

/// One file's part of a [`SpaceRequest`], which explains the fields.
struct Need {
    growth: u64,
    later_growth: u64,
    rewritten: u64,
}

pub fn begin_call(folder: Option<&OsStr>) {
    let mut usage = lock(&USAGE);
    usage.folder = folder.map(PathBuf::from);
    usage.has_rewritten_much = false;
    usage.failure = None;
}

pub fn has_rewritten_much() -> bool {
    lock(&USAGE).has_rewritten_much
}

pub fn last_failure() -> Option<Error> {
    lock(&USAGE).failure.clone()
}

/// Forgets the last refusal, and says whether there was one.
pub fn forget_failure() -> bool {
    lock(&USAGE).failure.take().is_some()
}

/// Makes an empty file in the first folder that is fit for it, or says why none is and what to set.
pub fn create_on_disk() -> Result<DiskFile, String> {
    let configured = lock(&USAGE).folder.clone();
    let mut reasons = Vec::new();
    for folder in configured.map_or_else(os::temp_folders, |folder| vec![folder]) {
        // Files there would be memory that no limit counts, and that the plant's programs need.
        let made = if os::is_in_memory(&folder) {
            Err(io::Error::other("it lives in memory"))
        } else {
            os::nameless_file(&folder)
        };
        match made {
            Ok(file) => {
                return Ok(DiskFile {
                    file,
                    folder,
                    granted: 0,
                });
            }
            Err(error) => reasons.push(format!("{}: {error}", folder.display())),
        }
    }
    Err(format!(
        "there is nowhere to put temporary files ({}); set temp_dir in [security] to a writable folder on disk",
        reasons.join("; ")
    ))
}

impl TempFile {
    /// Makes a file that is written while a writer may be waiting. It gets some memory even when others have had
    /// theirs.
    pub fn urgent() -> Self {
        Self {
            is_urgent: true,
            ..Self::default()
        }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Makes sure that writes up to `len` will not wait for rowgate, if that is possible without asking it.
    pub fn reserve_at_once(&mut self, len: u64) -> bool {
        if let Some(disk) = &self.disk {
            return len <= disk.granted;
        }
        let wanted = usize::try_from(len)
            .unwrap_or(usize::MAX)
            .div_ceil(Block::BYTES);
        while self.blocks.len() < wanted {
            let Some(block) = Block::borrow(self.is_urgent) else {
                return false;
            };
            self.blocks.push(block);
        }
        true
    }

    /// Makes room for writes up to `len`, and asks rowgate for it if need be.
    pub fn reserve(&mut self, len: u64) -> Result<()> {
        if self.reserve_at_once(len) {
            Ok(())
        } else {
            self.grow_on_disk(len, len).inspect_err(remember)
        }
    }

    /// Fails now if the file would fail on its way to `len` bytes. It takes the space only as the file grows.
    pub fn check_room_for(&mut self, len: u64) -> Result<()> {
        if self.reserve_at_once(len) {
            Ok(())
        } else {
            self.grow_on_disk(1, len).inspect_err(remember)
        }
    }

    pub fn write_at(&mut self, offset: u64, mut bytes: &[u8]) -> Result<()> {
        let end = offset + bytes.len() as u64;
        self.reserve(end)?;
        let is_rewrite = offset < self.len;
        self.len = self.len.max(end);
        if let Some(disk) = &mut self.disk {
            if is_rewrite {
                disk.count_rewrite(bytes.len() as u64)
                    .inspect_err(remember)?;
            }
            return disk.write_at(offset, bytes).inspect_err(remember);
        }
        for (block, range) in split_into_blocks(offset, bytes.len()) {
            let piece = bytes.split_off(..range.len()).unwrap_or_default();
            self.blocks[block].bytes_mut()[range].copy_from_slice(piece);
        }
        Ok(())
    }

    /// Fills `into` with bytes that must lie within [`Self::len`].
    pub fn read_at(&self, offset: u64, mut into: &mut [u8]) -> Result<()> {
        if offset + into.len() as u64 > self.len {
            return Err(Error::engine(
                "a temporary file is shorter than what was written to it",
            ));
        }
        if let Some(disk) = &self.disk {
            let outcome = os::read_or_zero(&disk.file, offset, into);
            return outcome
                .map(drop)
                .map_err(|error| disk.explain(&error))
                .inspect_err(remember);
        }
        for (block, range) in split_into_blocks(offset, into.len()) {
            let piece = into.split_off_mut(..range.len()).unwrap_or_default();
            piece.copy_from_slice(&self.blocks[block].bytes()[range]);
        }
        Ok(())
    }

    /// Changes the length. A shorter file keeps its space, and what lies in a part that is added is undefined.
    pub fn set_len(&mut self, len: u64) -> Result<()> {
        self.reserve(len)?;
        self.len = len;
        Ok(())
    }

    fn grow_on_disk(&mut self, len: u64, final_len: u64) -> Result<()> {
        if let Some(disk) = &mut self.disk {
            return disk.grow(len, final_len);
        }
        // A reservation that failed may have left blocks that hold nothing.
        self.blocks
            .truncate((self.len as usize).div_ceil(Block::BYTES));
        let mut disk = create_on_disk().map_err(|reason| {
            Error::engine(format!("the query does not fit in memory, and {reason}"))
        })?;
        let bytes_in_memory = (self.blocks.len() * Block::BYTES) as u64;
        disk.grow(len.max(bytes_in_memory), final_len)?;
        for (index, block) in self.blocks.iter().enumerate() {
            disk.write_at((index * Block::BYTES) as u64, block.bytes())?;
        }
        self.blocks = Vec::new();
        self.disk = Some(disk);
        Ok(())
    }
}

impl DiskFile {
    fn grow(&mut self, len: u64, final_len: u64) -> Result<()> {
        let granted = len.next_multiple_of(GRANT_BYTES).max(self.granted);
        self.ask(Need {
            growth: granted - self.granted,
            later_growth: final_len.saturating_sub(granted),
            rewritten: 0,
        })?;
        self.granted = granted;
        Ok(())
    }

    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> Result<()> {
        os::write_all_at(&self.file, offset, bytes).map_err(|error| self.explain(&error))
    }

    /// The kernel's cache absorbs most overwriting, but not on a box that is short of memory. Its count tells.
    fn count_rewrite(&self, bytes: u64) -> Result<()> {
        let mut usage = lock(&USAGE);
        usage.rewrites += bytes;
        if usage.rewrites < REWRITES_PER_REPORT {
            return Ok(());
        }
        usage.rewrites = 0;
        usage.has_rewritten_much = true;
        let unreported = os::bytes_written().saturating_sub(usage.reported);
        drop(usage);
        self.ask(Need {
            growth: 0,
            later_growth: 0,
            rewritten: unreported,
        })
    }

    fn ask(&self, need: Need) -> Result<()> {
        let Need {
            growth,
            later_growth,
            rewritten,
        } = need;
        let free = os::free_bytes(&self.folder).map_err(|error| self.explain(&error))?;
        let held = lock(&USAGE).on_disk;
        parent::ask_for_space(SpaceRequest {
            held,
            growth,
            later_growth,
            rewritten,
            free,
        })?;
        let mut usage = lock(&USAGE);
        usage.on_disk += growth;
        usage.reported += growth + rewritten;
        Ok(())
    }

    fn explain(&self, error: &io::Error) -> Error {
        Error::engine(format!(
            "a temporary file in {} failed: {error}; temp_dir in [security] names another folder",
            self.folder.display()
        ))
    }
}

impl Drop for DiskFile {
    fn drop(&mut self) {
        lock(&USAGE).on_disk -= self.granted;
    }
}

fn remember(failure: &Error) {
    lock(&USAGE).failure = Some(failure.clone());
}

/// Each block that a range of a file in memory touches, and the part of it.
fn split_into_blocks(
    offset: u64,
    len: usize,
) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
    let start = offset as usize;
    let end = start + len;
    (start / Block::BYTES..end.div_ceil(Block::BYTES)).map(move |block| {
        let block_start = block * Block::BYTES;
        let from = start.max(block_start) - block_start;
        let to = end.min(block_start + Block::BYTES) - block_start;
        (block, from..to)
    })
}
