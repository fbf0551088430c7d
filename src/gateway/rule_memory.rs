//! What the process remembers of schemas for the sake of access rules. No timer is set.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::map_memory::Edition;
use super::policy::Sight;
use crate::config::notes::Notes;
use crate::rules::{Shown, VisibleTable};
use crate::source::schema::Name;

/// For the tables of all sources together. Past it they are all forgotten, and read again as they are used.
const MOST_BYTES: usize = 1 << 20;
const MOST_LISTINGS: usize = 16;
/// Each may be a copy of a file of up to 256 KiB.
const MOST_NOTES: usize = 8;
/// A table's version does not show that its name has come to stand for one in another schema.
const MOST_AGE: Duration = Duration::from_secs(300);

/// The tables that statements have named, the last lists of visible relations, and the last sieved notes.
#[derive(Default)]
pub struct RuleMemory {
    tables: RefCell<HashMap<String, (Instant, Rc<VisibleTable>)>>,
    bytes: Cell<usize>,
    listings: RefCell<Vec<(Edition, Arc<Shown>)>>,
    notes: RefCell<Vec<(Sight, Arc<Notes>)>>,
}

impl RuleMemory {
    pub(super) fn get_table(&self, sight: Sight, name: &Name) -> Option<Rc<VisibleTable>> {
        let tables = self.tables.borrow();
        let (read_at, table) = tables.get(&to_key(sight, name))?;
        (read_at.elapsed() < MOST_AGE).then(|| table.clone())
    }

    /// With `None` it forgets the name.
    pub(super) fn put_table(&self, sight: Sight, name: &Name, table: Option<Rc<VisibleTable>>) {
        let mut tables = self.tables.borrow_mut();
        let key = to_key(sight, name);
        if let Some((_, earlier)) = tables.remove(&key) {
            self.bytes.update(|bytes| bytes - earlier.bytes());
        }
        let Some(table) = table else {
            return;
        };
        if self.bytes.get() + table.bytes() > MOST_BYTES {
            tables.clear();
            self.bytes.set(0);
        }
        self.bytes.update(|bytes| bytes + table.bytes());
        tables.insert(key, (Instant::now(), table));
    }

    /// Calls `sieve` unless the notes for this sight are remembered.
    pub(super) fn recall_notes(&self, sight: Sight, sieve: &dyn Fn() -> Arc<Notes>) -> Arc<Notes> {
        let mut all = self.notes.borrow_mut();
        if let Some((_, notes)) = all.iter().find(|(it, _)| *it == sight) {
            return notes.clone();
        }
        if all.len() == MOST_NOTES {
            all.remove(0);
        }
        let notes = sieve();
        all.push((sight, notes.clone()));
        notes
    }

    pub(super) fn get_listing(&self, edition: Edition) -> Option<Arc<Shown>> {
        let listings = self.listings.borrow();
        let (_, shown) = listings.iter().find(|(it, _)| *it == edition)?;
        Some(shown.clone())
    }

    pub(super) fn put_listing(&self, edition: Edition, shown: Arc<Shown>) {
        let mut listings = self.listings.borrow_mut();
        listings.retain(|(it, _)| it.sight != edition.sight);
        if listings.len() == MOST_LISTINGS {
            listings.remove(0);
        }
        listings.push((edition, shown));
    }
}

fn to_key(sight: Sight, name: &Name) -> String {
    let Sight {
        source_id,
        generation,
        rules_id,
    } = sight;
    let schema = name.schema.as_deref().unwrap_or_default();
    format!(
        "{source_id} {generation} {rules_id} {schema}\0{}",
        name.name
    )
}
