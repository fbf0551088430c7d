//! The maps that the process remembers. Nothing of them is written anywhere, and no timer is set.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::policy::Sight;
use crate::catalog::SchemaMap;

/// For the maps of all sources together. Those that were used longest ago give way.
const MOST_BYTES: usize = 5 << 20;
/// No stamp tells of new rows, so sizes are read again after this long.
const MOST_AGE: Duration = Duration::from_secs(300);

/// One map for each way of seeing a source, the last used last.
#[derive(Default)]
pub struct MapMemory(RefCell<Vec<Remembered>>);

/// The state of one source's schema that a map shows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Edition {
    pub sight: Sight,
    pub stamp: u64,
}

/// One source's map.
struct Remembered {
    edition: Edition,
    read_at: Instant,
    map: Arc<SchemaMap>,
}

impl MapMemory {
    /// Also forgets the maps that are too old, and this source's if its schema has changed.
    pub(super) fn get(&self, edition: Edition) -> Option<Arc<SchemaMap>> {
        let mut maps = self.0.borrow_mut();
        maps.retain(|it| {
            let has_changed = it.edition.sight == edition.sight && it.edition != edition;
            let is_reloaded = it.edition.sight.generation < edition.sight.generation;
            it.read_at.elapsed() < MOST_AGE && !has_changed && !is_reloaded
        });
        let position = maps.iter().position(|it| it.edition == edition)?;
        let used = maps.remove(position);
        let map = used.map.clone();
        maps.push(used);
        Some(map)
    }

    /// A source's map, whether its schema has changed since or not.
    pub(super) fn peek(&self, sight: Sight) -> Option<Arc<SchemaMap>> {
        let maps = self.0.borrow();
        let own = maps.iter().find(|it| it.edition.sight == sight);
        own.filter(|it| it.read_at.elapsed() < MOST_AGE)
            .map(|it| it.map.clone())
    }

    pub(super) fn put(&self, edition: Edition, read_at: Instant, map: Arc<SchemaMap>) {
        let mut maps = self.0.borrow_mut();
        maps.retain(|it| it.edition.sight != edition.sight);
        maps.push(Remembered {
            edition,
            read_at,
            map,
        });
        let mut bytes: usize = maps.iter().map(|it| it.map.bytes()).sum();
        while bytes > MOST_BYTES && maps.len() > 1 {
            bytes -= maps.remove(0).map.bytes();
        }
    }
}
