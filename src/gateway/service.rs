//! One config in force, with its sources.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::audit;
use super::backlog::Backlog;
use super::metrics::Metrics;
use super::process::Process;
use super::sources::{self, SourceList, StoredSources};
use super::turns::Turns;
use crate::compat;
use crate::config::{Config, Defaults, SourceConfig};
use crate::error::Result;
use crate::rows::Masker;
use crate::runtime;

const CLOSE_WAIT: Duration = Duration::from_secs(3);

/// What holds until the next reload or sync. It reaches no source itself: that takes a [`Caller`](super::Caller).
#[derive(Clone)]
pub struct Gateway {
    pub(super) process: Rc<Process>,
    pub(super) masker: Arc<Masker>,
    pub(super) turns: Rc<Turns>,
    config: Rc<Config>,
    generation: usize,
    /// Those of the config, and any that a relay has added.
    sources: SourceList,
    stored: Option<Rc<StoredSources>>,
}

impl Gateway {
    /// Connects to nothing yet. `transport` is what the audit log says that calls came by.
    pub fn new(config: Config, transport: &'static str) -> Result<Rc<Self>> {
        Ok(Rc::new(Self {
            process: Rc::new(Process::new(transport, config.capacity)),
            stored: open_store(&config, None)?,
            masker: Arc::new(Masker::new(config.pii_patterns.as_deref())?),
            turns: Turns::new(config.max_concurrent_calls),
            generation: 0,
            sources: sources::renew(&[], config.sources.clone()),
            config: Rc::new(config),
        }))
    }

    /// The config as it was last read. A relay may have added to its sources.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The number of reloads so far.
    pub fn generation(&self) -> usize {
        self.generation
    }

    /// The queue of all callers together.
    pub fn backlog(&self) -> &Rc<Backlog> {
        &self.process.backlog
    }

    pub fn metrics(&self) -> &Metrics {
        &self.process.metrics
    }

    /// The same gateway with these sources in place of its own. Stored sources inherit `defaults` from now on.
    pub fn with_sources(&self, configs: Vec<SourceConfig>, defaults: Defaults) -> Self {
        if let Some(stored) = &self.stored {
            stored.set_defaults(defaults);
        }
        Self {
            sources: sources::renew(&self.sources, configs),
            ..self.clone()
        }
    }

    /// Warns of what cannot work as it is, as far as that shows without connecting.
    pub fn warn_of_problems(&self) {
        for source in self.sources.iter() {
            if let Err(error) = source.config().check_trust().and_then(|()| source.driver()) {
                log::warn!("source {}: {}", source.config().name, error.message);
            }
        }
        for problem in self.find_idle_source_patterns() {
            log::warn!("{problem}");
        }
        if let Some(problem) = self.audit_problem() {
            log::warn!("{problem}; reads go unrecorded and writes are refused");
        }
    }

    /// Names each pattern in the `sources` of the access rules that fits no source, and so protects nothing.
    pub fn find_idle_source_patterns(&self) -> Vec<String> {
        if self.config.access.is_empty() {
            return Vec::new();
        }
        let sources = self.all_sources();
        let names: Vec<_> = sources.iter().map(|it| &*it.config().name).collect();
        self.config.find_idle_source_patterns(&names)
    }

    /// What keeps the audit log from being opened, if anything does.
    pub fn audit_problem(&self) -> Option<String> {
        audit::find_problem(self.config.audit.as_ref()?)
    }

    /// Closes every connection, and gives abandoned queries a moment to be stopped on their servers.
    pub async fn close(&self) {
        let stored = self.stored.as_ref().map(|stored| stored.last_read());
        let sources = self
            .sources
            .iter()
            .chain(stored.as_deref().unwrap_or_default());
        let closing = async {
            runtime::join_all(sources.map(|source| source.close())).await;
            // Calls that were abandoned just now have yet to be recorded.
            smol::future::yield_now().await;
            self.process.audit.flush().await;
        };
        runtime::until(Instant::now() + CLOSE_WAIT, closing).await;
    }

    /// The next generation. It has the old sources until [`Self::with_sources`] replaces them.
    pub(super) fn with_config(&self, config: Config) -> Result<Self> {
        let turns = if config.max_concurrent_calls == self.config.max_concurrent_calls {
            self.turns.clone()
        } else {
            Turns::new(config.max_concurrent_calls)
        };
        Ok(Self {
            process: self.process.clone(),
            stored: open_store(&config, self.stored.as_deref())?,
            masker: Arc::new(Masker::new(config.pii_patterns.as_deref())?),
            turns,
            generation: self.generation + 1,
            sources: self.sources.clone(),
            config: Rc::new(config),
        })
    }

    /// Every source that there is now. A stored source never displaces another of the same name.
    pub(super) fn all_sources(&self) -> SourceList {
        let Some(stored) = &self.stored else {
            return self.sources.clone();
        };
        let stored = stored.refresh();
        let is_free = |name: &str| self.sources.iter().all(|own| own.config().name != name);
        let added = stored
            .iter()
            .filter(|source| is_free(&source.config().name));
        self.sources.iter().chain(added).cloned().collect()
    }
}

fn open_store(
    config: &Config,
    before: Option<&StoredSources>,
) -> Result<Option<Rc<StoredSources>>> {
    let store = compat::aliases::open_store(config)?;
    Ok(store.map(|store| Rc::new(StoredSources::new(store, config.defaults.clone(), before))))
}
