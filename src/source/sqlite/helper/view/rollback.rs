//! A snapshot of a file with a rollback journal, which lets the file's writer commit while a query reads.
//!
//! The snapshot holds SQLite's shared lock, and looks every few milliseconds for a writer that waits. It lets that
//! one commit, and its journal tells what each page that it changed held before. Those pages are saved, and are read in
//! place of the file's. Whenever the lock is held:
//!
//! - every commit since the snapshot began has been accounted for;
//! - each page of the snapshot is either saved, or has not changed in the file since then.
//!
//! A journal leaves out one kind of change: a writer overwrites a free page without recording it. So a page is also
//! saved as soon as a commit has freed it.

use std::collections::HashMap;
use std::fs::File;
use std::io::ErrorKind;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::ffi;

use super::file::{DatabaseFile, Header, Stamp};
use super::side_files::SideFiles;
use super::{Code, HAS_GIVEN_WAY, Lost, ReadAt, ViewError, journal, read_temp};
use crate::os;
use crate::source::sqlite::helper::spill::TempFile;
use crate::source::sqlite::helper::{deadline, errors};

/// A writer tries again after 1, 3 and 8 ms, and then ever more slowly.
const LOOK_PERIOD: Duration = Duration::from_millis(2);
/// Saving one commit's pages may take this long if the next commit waits, and ten times as long otherwise.
const LONGEST_SAVE: Duration = Duration::from_millis(200);
const LOCK_RETRY: Duration = Duration::from_millis(1);
/// The index of this many pages takes about 300 KiB.
const MOST_SAVED_PAGES: usize = 28_000;
/// How many pages a commit may free unnoticed in the count of free pages, by reusing as many others.
const REUSED_PAGES: u32 = 128;
/// For a file of this many pages, the set of free ones takes 1 MiB.
const MOST_PAGES_WITH_FREE_ONES: u32 = 8 << 20;

/// A view of a file with a rollback journal.
pub struct Snapshot {
    file: DatabaseFile,
    /// The file when the snapshot began.
    start: State,
    /// The file since the lock was last taken.
    now: State,
    last_look: Instant,
    /// The writer's journals, which are watched only once a call has met a writer.
    journals: Option<SideFiles>,
    /// For each saved page's number, its place in `store`.
    saved: HashMap<u32, u32>,
    store: TempFile,
    /// The pages that were free at the start, and so are no part of the snapshot. Read when first needed.
    free_at_start: Option<PageSet>,
}

/// The file's header and stamp at one moment.
#[derive(Clone, Copy, PartialEq, Eq)]
struct State {
    header: Header,
    stamp: Stamp,
}

/// What [`Snapshot::begin`] has found.
pub enum Begun {
    Snapshot(Box<Snapshot>),
    /// The file is in WAL mode, so it is handed back with no lock held.
    WalFile(DatabaseFile),
}

impl Snapshot {
    /// Takes the lock, and begins a snapshot of the file as it is now.
    pub fn begin(file: DatabaseFile) -> Result<Begun, ViewError> {
        // Even a moment's lock could keep the writer of a WAL file from tidying up as it closes.
        if file.header()?.is_wal {
            return Ok(Begun::WalFile(file));
        }
        let start = take_lock(&file, &mut thread::sleep)?;
        if start.header.is_wal {
            file.unlock();
            return Ok(Begun::WalFile(file));
        }
        Ok(Begun::Snapshot(Box::new(Self {
            file,
            start,
            now: start,
            last_look: Instant::now(),
            journals: None,
            saved: HashMap::new(),
            store: TempFile::urgent(),
            free_at_start: None,
        })))
    }

    /// Takes the lock for another call, if the file is still as it was at the start.
    pub fn resume(&mut self) -> bool {
        let is_unchanged = self.file.stamp() == Ok(self.start.stamp)
            && self.now == self.start
            && take_lock(&self.file, &mut thread::sleep).is_ok_and(|now| now == self.start);
        self.last_look = Instant::now();
        is_unchanged
    }

    /// Ends a call: checks that what it read counts, and lets go of the lock.
    pub fn finish(&mut self) -> Result<(), Lost> {
        let outcome = self.check_not_overwritten();
        self.file.unlock();
        self.journals = None;
        self.saved.clear();
        self.store = TempFile::urgent();
        outcome
    }

    pub fn size(&self) -> u64 {
        self.start.stamp.size
    }

    /// Turns bytes that were read from the file, at any time since the snapshot began, into the snapshot's. They lie
    /// within one page, unless they are whole pages.
    pub fn restore(&self, offset: u64, into: &mut [u8]) -> Result<(), Code> {
        if offset >= self.size() {
            into.fill(0);
            return Err(ffi::SQLITE_IOERR_SHORT_READ);
        }
        if self.saved.is_empty() {
            return Ok(());
        }
        let page_bytes = self.page_bytes();
        for (index, piece) in into.chunks_mut(page_bytes as usize).enumerate() {
            let number = u32::try_from(offset / page_bytes + index as u64 + 1).unwrap_or_default();
            if let Some(&place) = self.saved.get(&number) {
                let saved_at = u64::from(place) * page_bytes + offset % page_bytes;
                read_temp(&self.store, saved_at, piece)?;
            }
        }
        Ok(())
    }

    /// Lets a waiting writer commit, if it is time to look for one. After an error the lock is no longer held.
    pub fn give_way_if_due(&mut self) -> Result<(), ViewError> {
        if self.last_look.elapsed() < LOOK_PERIOD {
            return Ok(());
        }
        self.give_way().inspect_err(|_| self.file.unlock())
    }

    fn give_way(&mut self) -> Result<(), ViewError> {
        self.check_not_overwritten()?;
        if !self.file.is_writer_waiting() {
            self.last_look = Instant::now();
            return Ok(());
        }
        let journals = self
            .journals
            .get_or_insert_with(|| SideFiles::watch(self.file.beside("-journal")));
        // While the lock was held, a journal can only have ended in a rollback.
        journals.start_afresh();
        let mut ended = Vec::new();
        loop {
            self.file.unlock();
            let after = self.lock_again(&mut ended)?;
            // Even a transaction that was rolled back counts, since a page may have been read while it was changed.
            if ended.is_empty() && after.header.change_counter == self.now.header.change_counter {
                return if after == self.now {
                    Ok(())
                } else {
                    Err(Lost::Changed.into())
                };
            }
            HAS_GIVEN_WAY.store(true, Ordering::Relaxed);
            let journal_bytes: u64 = ended
                .iter()
                .filter_map(|file| Some(file.metadata().ok()?.len()))
                .sum();
            let needed = self.store.len() + journal_bytes + self.estimate_freed_pages(&after);
            if self.store.reserve_at_once(needed) {
                return self.follow(&ended, after).ok_or_else(|| self.loss().into());
            }
            // The writer must not wait while rowgate is asked for space.
            self.file.unlock();
            self.store.reserve(needed).map_err(|_| Lost::Outrun)?;
        }
    }

    /// Adds the journals of the transactions that ended while the lock was not held.
    fn lock_again(&mut self, ended: &mut Vec<File>) -> Result<State, ViewError> {
        let loss = self.loss();
        let journals = self.journals.as_mut().ok_or(loss)?;
        let after = take_lock(&self.file, &mut |pause| journals.wait(pause))?;
        self.last_look = Instant::now();
        ended.extend(journals.take_deleted().ok_or(loss)?);
        Ok(after)
    }

    /// Saves what these transactions have replaced. Gives `None` unless they explain all that happened to the file.
    fn follow(&mut self, journals: &[File], after: State) -> Option<()> {
        let before = self.now.header;
        // A file that shrinks loses pages that no journal holds.
        let is_plain = !after.header.is_wal
            && before.has_valid_page_size()
            && after.header.page_bytes == before.page_bytes
            && after.stamp.size >= self.now.stamp.size;
        if !is_plain {
            return None;
        }

        let explained_commits = self.save_journals(journals)?;
        let commits = after
            .header
            .change_counter
            .wrapping_sub(before.change_counter);
        if commits > explained_commits {
            return None;
        }

        let mut page = vec![0; before.page_bytes as usize];
        for number in self.list_unsaved_free_pages(&after)? {
            self.file.read(self.offset_of(number), &mut page).ok()?;
            self.save(number, &page)?;
        }
        self.now = after;
        Some(())
    }

    /// Saves the pages in these journals, and gives the number of commits that they account for.
    fn save_journals(&mut self, journals: &[File]) -> Option<u32> {
        let before = self.now.header;
        let page_count = self.page_count(&self.now);
        let mut commits = 0;
        let mut visit = |number, page: &[u8]| {
            // Each commit changes the first page, so its journal holds the counter that it started from.
            if number == 1 {
                let old = Header::parse(page);
                let earlier_commits = old.change_counter.wrapping_sub(before.change_counter);
                // A page that one of these commits freed, the next may have overwritten before it was saved.
                let may_have_reused = earlier_commits > 0 && old.first_free_trunk != 0;
                if earlier_commits > commits || may_have_reused {
                    return None;
                }
                commits = commits.max(earlier_commits + 1);
            }
            self.save(number, page)
        };
        for file in journals {
            journal::read(file, before.page_bytes, page_count, &mut visit)?;
        }
        Some(commits)
    }

    /// Estimates the bytes for saving freed pages, from the count of free pages. A commit that needs more is not
    /// followed.
    fn estimate_freed_pages(&self, after: &State) -> u64 {
        let free_pages = after.header.free_pages;
        let growth = free_pages.saturating_sub(self.now.header.free_pages);
        let most = free_pages.min(growth.saturating_add(REUSED_PAGES));
        u64::from(most).min(MOST_SAVED_PAGES as u64) * self.page_bytes()
    }

    /// Lists the free pages that the snapshot needs and has not saved.
    fn list_unsaved_free_pages(&mut self, now: &State) -> Option<Vec<u32>> {
        let mut numbers = Vec::new();
        if now.header.first_free_trunk == 0 {
            return Some(numbers);
        }
        let pages = self.page_count(&self.start);
        if self.free_at_start.is_none() {
            self.free_at_start = Some(self.read_free_at_start()?);
        }
        let free_at_start = self.free_at_start.as_ref()?;
        let read = |offset, into: &mut [u8]| self.file.read(offset, into);
        self.visit_free_pages(now, &read, &mut |number| {
            let is_needed = (1..=pages).contains(&number) && !free_at_start.contains(number);
            if is_needed && !self.saved.contains_key(&number) {
                numbers.push(number);
            }
            (numbers.len() <= MOST_SAVED_PAGES).then_some(())
        })?;
        Some(numbers)
    }

    fn read_free_at_start(&self) -> Option<PageSet> {
        let pages = self.page_count(&self.start);
        if pages > MOST_PAGES_WITH_FREE_ONES {
            return None;
        }
        let mut free = PageSet::new(pages);
        let read_snapshot = |offset, into: &mut [u8]| {
            self.file.read(offset, into)?;
            self.restore(offset, into)
        };
        self.visit_free_pages(&self.start, &read_snapshot, &mut |number| {
            free.insert(number)
        })?;
        Some(free)
    }

    /// Free pages are listed on a chain of trunk pages, each with the next trunk, a count, and that many numbers.
    fn visit_free_pages(
        &self,
        state: &State,
        read: ReadAt<'_>,
        visit: &mut dyn FnMut(u32) -> Option<()>,
    ) -> Option<()> {
        let mut page = vec![0; self.page_bytes() as usize];
        let mut trunk = state.header.first_free_trunk;
        while trunk != 0 {
            // This also ends a chain that loops, in a damaged file.
            if !self.is_in_time() {
                return None;
            }
            read(self.offset_of(trunk), &mut page).ok()?;
            let (words, _) = page.as_chunks::<4>();
            let [next_trunk, count, numbers @ ..] = words else {
                return None;
            };
            for number in numbers.iter().take(u32::from_be_bytes(*count) as usize) {
                visit(u32::from_be_bytes(*number))?;
            }
            trunk = u32::from_be_bytes(*next_trunk);
        }
        Some(())
    }

    fn save(&mut self, number: u32, page: &[u8]) -> Option<()> {
        if !self.is_in_time() {
            return None;
        }
        if number > self.page_count(&self.start) || self.saved.contains_key(&number) {
            return Some(());
        }
        let place = self.store.len();
        let has_room = self.saved.len() < MOST_SAVED_PAGES
            && self.store.reserve_at_once(place + self.page_bytes());
        if !has_room {
            return None;
        }
        self.store.write_at(place, page).ok()?;
        self.saved.insert(number, self.saved.len() as u32);
        Some(())
    }

    /// No SQLite can write while the lock is held, so any change is another program's, such as `cp`.
    fn check_not_overwritten(&self) -> Result<(), Lost> {
        if self.file.stamp()? == self.now.stamp {
            Ok(())
        } else {
            Err(Lost::Changed)
        }
    }

    fn is_in_time(&self) -> bool {
        let time = self.last_look.elapsed();
        time < LONGEST_SAVE || (time < 10 * LONGEST_SAVE && !self.file.is_writer_waiting())
    }

    fn loss(&self) -> Lost {
        if self.now == self.start {
            Lost::Outrun
        } else {
            Lost::MissedCommit
        }
    }

    fn page_bytes(&self) -> u64 {
        self.start.header.page_bytes.max(1).into()
    }

    fn page_count(&self, state: &State) -> u32 {
        u32::try_from(state.stamp.size / self.page_bytes()).unwrap_or(u32::MAX)
    }

    fn offset_of(&self, page_number: u32) -> u64 {
        u64::from(page_number.saturating_sub(1)) * self.page_bytes()
    }
}

/// A set of page numbers, with a bit for each page.
struct PageSet(Vec<u8>);

impl PageSet {
    fn new(pages: u32) -> Self {
        Self(vec![0; pages as usize / 8 + 1])
    }

    /// Gives `None` for a number that the set has no room for, which only a damaged file holds.
    fn insert(&mut self, number: u32) -> Option<()> {
        *self.0.get_mut(number as usize / 8)? |= 1 << (number % 8);
        Some(())
    }

    fn contains(&self, number: u32) -> bool {
        self.0[number as usize / 8] & (1 << (number % 8)) != 0
    }
}

/// Takes the shared lock, calling `pause` between tries, and gives the state that the file is in.
fn take_lock(file: &DatabaseFile, pause: &mut dyn FnMut(Duration)) -> Result<State, ViewError> {
    let began = Instant::now();
    while !file.lock_shared()? {
        if !deadline::allows_waiting() {
            return Err(errors::locked_out(file.path()).into());
        }
        pause((began.elapsed() / 20).clamp(LOCK_RETRY, 20 * LOCK_RETRY));
    }
    let state = State {
        stamp: file.stamp()?,
        header: file.header()?,
    };
    if state.stamp.size > 0 && is_half_written(file) {
        let reason = "a writer crashed and left a -journal file; open the database once with a program that may write \
                      to it";
        return Err(errors::cannot_open(file.path(), reason).into());
    }
    Ok(state)
}

/// Whether there is a journal in force that no writer is at work on. Call it with the shared lock held.
fn is_half_written(file: &DatabaseFile) -> bool {
    let is_in_force = || match File::open(file.beside("-journal")) {
        Ok(journal) => {
            let mut first = [0];
            os::read_or_zero(&journal, 0, &mut first).is_err() || first != [0]
        }
        Err(error) => error.kind() != ErrorKind::NotFound,
    };
    // A writer may roll back, and another begin, between any two of these looks.
    (0..3).all(|_| is_in_force() && !file.is_reserved())
}
