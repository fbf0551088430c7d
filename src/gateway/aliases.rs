//! The store's aliases as sources. They are looked at again for each message, so a new one needs no restart.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use super::{Gateway, view};
use crate::compat::aliases::store::{Policy, Stamp, Store};
use crate::config::{Config, Defaults, SourceConfig};
use crate::error::Result;
use crate::source::Source;

/// Every peer waits while the store is read. A commit holds its lock for far less.
const LOCK_WAIT: Duration = Duration::from_millis(250);

pub struct Aliases {
    store: Store,
    policy: Policy,
    defaults: RefCell<Defaults>,
    /// Of the store as `sources` were read from it.
    stamp: Cell<Option<Stamp>>,
    sources: RefCell<Rc<[Rc<Source>]>>,
    /// What was wrong at the last reading, so that each thing is logged once.
    problems: RefCell<Vec<String>>,
}

impl Gateway {
    /// With the aliases that the store holds now, if `use_aliases` is on. None displaces another source.
    pub fn with_aliases(&self) -> Self {
        let Some(aliases) = &self.shared.aliases else {
            return self.clone();
        };
        let aliases = aliases.current();
        let others = self
            .sources
            .iter()
            .filter(|source| source.config().alias.is_none());
        let is_free = |name: &str| others.clone().all(|source| source.config().name != name);
        let offered = aliases.iter().filter(|alias| {
            let name = &alias.config().name;
            is_free(name)
                && self
                    .caller
                    .as_ref()
                    .is_none_or(|caller| caller.may_use(name))
        });
        Self {
            sources: others.clone().chain(offered).cloned().collect(),
            ..self.clone()
        }
    }

    /// What aliases inherit from now on, in every view, in place of the config's `[security]`.
    pub fn set_alias_defaults(&self, defaults: Defaults) {
        if let Some(aliases) = &self.shared.aliases {
            aliases.defaults.replace(defaults);
            aliases.stamp.set(None);
        }
    }
}

impl Aliases {
    /// Takes over the connections of the aliases from `before` a reload.
    pub fn new(config: &Config, before: Option<&Self>) -> Result<Self> {
        Ok(Self {
            store: Store::locate()?.waiting(LOCK_WAIT),
            policy: Policy::from_env(),
            defaults: RefCell::new(config.defaults.clone()),
            stamp: Cell::default(),
            sources: before.map(Self::sources).unwrap_or_default().into(),
            problems: RefCell::default(),
        })
    }

    /// As they were last read.
    pub fn sources(&self) -> Rc<[Rc<Source>]> {
        self.sources.borrow().clone()
    }

    /// A store that cannot be read leaves the aliases as they were, until it can.
    fn current(&self) -> Rc<[Rc<Source>]> {
        let stamp = self.store.stamp();
        if stamp.is_some() && stamp == self.stamp.get() {
            return self.sources();
        }
        let mut problems = Vec::new();
        match self.read(&mut problems) {
            Ok(configs) => {
                self.sources
                    .replace(view::renewed(&self.sources(), configs));
                self.stamp.set(stamp);
            }
            Err(error) => problems.push(error.message),
        }
        for problem in problems
            .iter()
            .filter(|problem| !self.problems.borrow().contains(problem))
        {
            log::warn!("{problem}");
        }
        self.problems.replace(problems);
        self.sources()
    }

    fn read(&self, problems: &mut Vec<String>) -> Result<Vec<SourceConfig>> {
        let (aliases, defaults) = (self.store.list()?, self.defaults.borrow());
        let sources = aliases
            .iter()
            .map(|alias| alias.source(&self.policy, &defaults));
        Ok(sources
            .filter_map(|source| source.map_err(|error| problems.push(error.message)).ok())
            .collect())
    }
}
