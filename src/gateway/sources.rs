//! A gateway's sources: those of its config or relay, and those of a store that may change at any time.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::config::{Defaults, SourceConfig};
use crate::source::Source;

/// Sources that a gateway and its callers share without copying them.
pub type SourceList = Rc<[Rc<Source>]>;

/// Holds sources outside the config. It is asked for each message, so that a new source needs no restart.
pub trait SourceStore {
    /// Whether the store may differ from what [`Self::read`] last gave. This has to be cheap.
    fn has_changed(&self) -> bool;

    /// Gives every source, or `None` if the store cannot be read just now.
    fn read(&self, defaults: &Defaults) -> Option<Vec<SourceConfig>>;
}

/// The sources of a store, with their connections.
pub struct StoredSources {
    store: Box<dyn SourceStore>,
    defaults: RefCell<Defaults>,
    /// Whether `sources` were built with the defaults that now hold.
    is_up_to_date: Cell<bool>,
    sources: RefCell<SourceList>,
}

impl StoredSources {
    /// Takes over the connections of the sources from `before` a reload.
    pub fn new(store: Box<dyn SourceStore>, defaults: Defaults, before: Option<&Self>) -> Self {
        Self {
            store,
            defaults: RefCell::new(defaults),
            is_up_to_date: Cell::new(false),
            sources: RefCell::new(before.map(Self::last_read).unwrap_or_default()),
        }
    }

    pub fn set_defaults(&self, defaults: Defaults) {
        self.defaults.replace(defaults);
        self.is_up_to_date.set(false);
    }

    pub fn last_read(&self) -> SourceList {
        self.sources.borrow().clone()
    }

    /// Gives the sources as the store has them now. While it cannot be read, they stay as they were.
    pub fn refresh(&self) -> SourceList {
        if (!self.is_up_to_date.get() || self.store.has_changed())
            && let Some(configs) = self.store.read(&self.defaults.borrow())
        {
            self.sources.replace(renew(&self.last_read(), configs));
            self.is_up_to_date.set(true);
        }
        self.last_read()
    }
}

/// Builds the sources for `configs`.
///
/// One whose settings have not changed keeps its connections. The others of `before` close theirs as their calls end.
pub fn renew(before: &[Rc<Source>], configs: Vec<SourceConfig>) -> SourceList {
    let build = |config: SourceConfig| {
        let is_earlier = |old: &SourceConfig| old.name == config.name && old.dsn == config.dsn;
        match before.iter().find(|source| is_earlier(source.config())) {
            Some(earlier) if *earlier.config() == config => earlier.clone(),
            Some(earlier) => Rc::new(earlier.successor(config)),
            None => Rc::new(Source::new(config)),
        }
    };
    let sources: SourceList = configs.into_iter().map(build).collect();
    for old in before {
        if !sources.iter().any(|new| Rc::ptr_eq(old, new)) {
            old.retire();
        }
    }
    sources
}
