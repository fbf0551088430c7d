//! Keeps finished, masked results for their source's `cache_ttl`. The oldest go first, and no timer is set.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use crate::rows::Table;

/// What an entry costs beyond its key and its result.
const ENTRY_OVERHEAD: usize = 320;

/// The cached results of all sources.
#[derive(Default)]
pub struct Cache {
    /// Goes up whenever what was read so far may no longer hold.
    epoch: Arc<AtomicUsize>,
    store: RefCell<Store>,
}

/// The entries of one epoch.
#[derive(Default)]
struct Store {
    epoch: usize,
    entries: HashMap<Rc<str>, Box<Entry>>,
    /// The keys by their entries' `serial`, so oldest first.
    order: BTreeMap<u64, Rc<str>>,
    bytes: usize,
}

/// One result. Its age counts from when the database was asked.
struct Entry {
    table: Table,
    serial: u64,
    asked: Instant,
    bytes: usize,
}

/// The right to store one result, unless a write or a reload comes between.
pub struct Miss {
    key: Rc<str>,
    epoch: usize,
    asked: Instant,
}

/// Empties the cache when it is made and again when it is dropped, on whichever thread ran the write.
pub struct Invalidation(Arc<AtomicUsize>);

impl Cache {
    /// Gives a result and its age, if there is one younger than `ttl`.
    pub fn get(&self, key: String, ttl: Duration) -> Result<(Table, Duration), Miss> {
        let store = self.current();
        match store
            .entries
            .get(&*key)
            .map(|entry| (entry, entry.asked.elapsed()))
        {
            Some((entry, age)) if age < ttl => Ok((entry.table.clone(), age)),
            _ => Err(Miss {
                key: key.into(),
                epoch: store.epoch,
                asked: Instant::now(),
            }),
        }
    }

    pub fn put(&self, Miss { key, epoch, asked }: Miss, table: &Table, max_bytes: usize) {
        let mut store = self.current();
        let bytes = key.len() + table.footprint() + ENTRY_OVERHEAD;
        if epoch != store.epoch || bytes > max_bytes {
            return;
        }
        store.remove(&key);
        while store.bytes + bytes > max_bytes
            && let Some((_, oldest)) = store.order.pop_first()
        {
            store.remove(&oldest);
        }
        let serial = store
            .order
            .last_key_value()
            .map_or(0, |(newest, _)| newest + 1);
        store.entries.insert(
            key.clone(),
            Box::new(Entry {
                table: table.clone(),
                serial,
                asked,
                bytes,
            }),
        );
        store.order.insert(serial, key);
        store.bytes += bytes;
    }

    /// Empties the cache for all sources, since two of them may be one database.
    pub fn invalidate(&self) -> Invalidation {
        self.epoch.fetch_add(1, SeqCst);
        drop(self.current());
        Invalidation(self.epoch.clone())
    }

    pub fn bytes(&self) -> usize {
        self.current().bytes
    }

    fn current(&self) -> std::cell::RefMut<'_, Store> {
        let mut store = self.store.borrow_mut();
        let epoch = self.epoch.load(SeqCst);
        if store.epoch != epoch {
            *store = Store {
                epoch,
                ..Store::default()
            };
        }
        store
    }
}

impl Store {
    fn remove(&mut self, key: &str) {
        if let Some(entry) = self.entries.remove(key) {
            self.order.remove(&entry.serial);
            self.bytes -= entry.bytes;
        }
    }
}

impl Drop for Invalidation {
    fn drop(&mut self) {
        self.0.fetch_add(1, SeqCst);
    }
}
