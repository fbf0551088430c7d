//! Reads a rollback journal: the pages that one transaction changed, as they were before it. The layout is in SQLite's
//! "Database File Format", under "The Rollback Journal".

use std::fs::File;

use super::file::read_u32;
use crate::os;

const MAGIC: [u8; 8] = [0xd9, 0xd5, 0x05, 0xf9, 0x20, 0xa1, 0x63, 0xd7];
const HEADER_BYTES: usize = 28;
// Offsets in a header.
const RECORD_COUNT_AT: usize = 8;
const NONCE_AT: usize = 12;
const DATABASE_PAGES_AT: usize = 16;
const SECTOR_SIZE_AT: usize = 20;
const PAGE_SIZE_AT: usize = 24;
/// The count of a writer that never syncs: its records go on to the end of the file.
const UP_TO_THE_END: u32 = u32::MAX;

/// Takes a page's number and its old contents. `None` ends the reading.
pub type Visit<'a> = &'a mut dyn FnMut(u32, &[u8]) -> Option<()>;

/// Visits each page in the journal.
///
/// Gives `None` unless the journal is whole, and belongs to a database of at least `least_pages` pages of this size.
pub fn read(journal: &File, page_bytes: u32, least_pages: u32, visit: Visit<'_>) -> Option<()> {
    let size = journal.metadata().ok()?.len();
    // A page's number, the page, and a checksum.
    let mut record = vec![0; page_bytes as usize + 8];
    let record_bytes = record.len() as u64;
    let mut offset = 0;
    loop {
        let mut header = [0; HEADER_BYTES];
        os::read_or_zero(journal, offset, &mut header).ok()?;
        // A writer puts the magic on each part of the journal before it changes any page that the part holds.
        if !header.starts_with(&MAGIC) {
            return Some(());
        }
        let nonce = read_u32(&header, NONCE_AT);
        let sector_bytes = u64::from(read_u32(&header, SECTOR_SIZE_AT));
        let fits = read_u32(&header, DATABASE_PAGES_AT) >= least_pages
            && read_u32(&header, PAGE_SIZE_AT) == page_bytes;
        if !fits || sector_bytes < HEADER_BYTES as u64 {
            return None;
        }
        offset += sector_bytes;
        let count = match read_u32(&header, RECORD_COUNT_AT) {
            UP_TO_THE_END => size.saturating_sub(offset) / record_bytes,
            count => count.into(),
        };
        for _ in 0..count {
            let is_whole = os::read_or_zero(journal, offset, &mut record).ok()?;
            let (number, rest) = record.split_first_chunk()?;
            let (page, stored_checksum) = rest.split_last_chunk()?;
            if !is_whole || checksum(nonce, page) != u32::from_be_bytes(*stored_checksum) {
                return None;
            }
            visit(u32::from_be_bytes(*number), page)?;
            offset += record_bytes;
        }
        offset = offset.next_multiple_of(sector_bytes);
    }
}

/// The nonce plus every 200th byte, counted from the end of the page.
fn checksum(nonce: u32, page: &[u8]) -> u32 {
    page.iter()
        .rev()
        .skip(199)
        .step_by(200)
        .fold(nonce, |sum, &byte| sum.wrapping_add(byte.into()))
}
