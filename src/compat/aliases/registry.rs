//! The store's aliases as sources of the gateway.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::store::{Policy, Stamp, Store};
use crate::config::{Defaults, SourceConfig};
use crate::error::Result;
use crate::gateway::SourceStore;

/// Every peer waits while the store is read. A commit holds its lock for far less.
const LOCK_WAIT: Duration = Duration::from_millis(250);

/// Reads the aliases again whenever their file has changed.
pub struct Registry {
    store: Store,
    policy: Policy,
    /// The store's stamp when it was last read.
    stamp: Cell<Option<Stamp>>,
    /// What was wrong at the last reading, so that each problem is logged once.
    problems: RefCell<Vec<String>>,
}

impl Registry {
    pub fn open() -> Result<Self> {
        Ok(Self {
            store: Store::locate()?.with_lock_wait(LOCK_WAIT),
            policy: Policy::from_env(),
            stamp: Cell::default(),
            problems: RefCell::default(),
        })
    }

    fn log_new(&self, problems: Vec<String>) {
        let known = self.problems.take();
        for problem in problems.iter().filter(|problem| !known.contains(problem)) {
            log::warn!("{problem}");
        }
        self.problems.replace(problems);
    }
}

impl SourceStore for Registry {
    fn has_changed(&self) -> bool {
        let stamp = self.store.stamp();
        stamp.is_none() || stamp != self.stamp.get()
    }

    /// An alias that cannot be used is left out, and the others stay.
    fn read(&self, defaults: &Defaults) -> Option<Vec<SourceConfig>> {
        let stamp = self.store.stamp();
        let aliases = self
            .store
            .list()
            .map_err(|error| self.log_new(vec![error.message]))
            .ok()?;
        let mut sources = Vec::new();
        let mut problems = Vec::new();
        for alias in &aliases {
            match alias.source(&self.policy, defaults) {
                Ok(source) => sources.push(source),
                Err(error) => problems.push(error.message),
            }
        }
        self.log_new(problems);
        self.stamp.set(stamp);
        Some(sources)
    }
}
