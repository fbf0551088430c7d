//! Catches each journal or WAL that a writer makes beside a database. An open file stays readable after the writer has
//! deleted it, and is then the complete record of what the writer changed.

use std::fs::File;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use crate::os::{self, DeletionCounter};

/// Bounds the descriptors. Further files count as missed.
const MOST_FILES: usize = 200;

/// The files that have had one name, such as `plant.db-journal`, each kept open.
pub struct SideFiles {
    path: PathBuf,
    /// Without a counter any file may have come and gone unseen, so none is ever vouched for.
    counter: Option<DeletionCounter>,
    /// The open files, oldest first. Only the last can still have its name.
    caught: Vec<File>,
    /// How many files were deleted, or `None` once the count is lost.
    deletions: Option<usize>,
}

impl SideFiles {
    pub fn watch(path: PathBuf) -> Self {
        let counter = DeletionCounter::start(&path);
        let mut files = Self {
            path,
            counter,
            caught: Vec::new(),
            deletions: Some(0),
        };
        files.catch();
        files
    }

    /// Forgets the files that are gone, and catches the one that is there.
    pub fn start_afresh(&mut self) {
        self.count_deletions();
        self.deletions = Some(0);
        self.caught.retain(|file| !os::is_deleted(file));
        self.catch();
    }

    /// Waits for a change in the folder, and catches the file if there is a new one.
    pub fn wait(&mut self, longest: Duration) {
        match &self.counter {
            Some(counter) => counter.wait(longest),
            None => thread::sleep(longest),
        }
        // Counting empties the queue, so it comes first: a file that is made after it ends the next wait.
        self.count_deletions();
        self.catch();
    }

    /// The files that were deleted since the last call or fresh start, or `None` unless these are all that were.
    pub fn take_deleted(&mut self) -> Option<Vec<File>> {
        let current = self.caught.pop_if(|file| !os::is_deleted(file));
        let deleted = std::mem::replace(&mut self.caught, current.into_iter().collect());
        self.count_deletions();
        let has_caught_all = self.deletions == Some(deleted.len());
        self.deletions = Some(0);
        has_caught_all.then_some(deleted)
    }

    fn catch(&mut self) {
        let has_current = self.caught.last().is_some_and(|file| !os::is_deleted(file));
        if self.counter.is_some() && self.caught.len() < MOST_FILES && !has_current {
            self.caught.extend(File::open(&self.path));
        }
    }

    fn count_deletions(&mut self) {
        if let Some(counter) = &self.counter {
            self.deletions = match (self.deletions, counter.take()) {
                (Some(before), Some(new)) => Some(before + new),
                _ => None,
            };
        }
    }
}
