//! Variations of a gateway. Each is a cheap copy that shares the connections and the limits on all calls.
//!
//! A source that a view does not hold cannot be reached or even named through it, by any tool.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Gateway, Shared};
use crate::config::{Config, Limits, ResultFormat, SourceConfig};
use crate::error::Result;
use crate::pattern;
use crate::source::Source;

/// Someone who may use only some sources.
#[derive(Clone)]
pub struct Caller {
    pub name: String,
    /// Patterns of source names.
    pub sources: Vec<String>,
}

/// Which of the built-in tools a source, or any of several, takes.
#[derive(Clone, Copy)]
pub struct SourceOffer {
    pub queries: bool,
    pub calls: bool,
    pub writes: bool,
}

impl Caller {
    pub fn may_use(&self, source: &str) -> bool {
        self.sources
            .iter()
            .any(|pattern| pattern::matches(pattern, source))
    }
}

impl Gateway {
    pub fn for_caller(&self, caller: &Caller) -> Self {
        let sources = self
            .sources
            .iter()
            .filter(|source| caller.may_use(&source.config().name))
            .cloned()
            .collect();
        Self {
            sources,
            caller: Some(Rc::new(caller.clone())),
            ..self.clone()
        }
    }

    /// A source whose settings have not changed keeps its connections. The others close theirs as their calls end.
    pub fn with_sources(&self, configs: Vec<SourceConfig>) -> Self {
        Self {
            sources: renewed(&self.sources, configs),
            ..self.clone()
        }
    }

    /// Under another config, but still with these sources.
    pub(super) fn with_config(&self, config: Config) -> Result<Self> {
        Ok(Self {
            shared: Shared::new(config, self.shared.process.clone(), Some(&self.shared))?,
            ..self.clone()
        })
    }

    /// In place of the config's `result_format`.
    pub fn with_result_format(self, format: ResultFormat) -> Self {
        Self {
            result_format: Some(format),
            ..self
        }
    }

    /// This build has no alias store.
    #[cfg(not(feature = "sqlite"))]
    pub fn with_aliases(&self) -> Self {
        self.clone()
    }

    /// In place of each source's `query_timeout`.
    pub fn with_timeout(&self, timeout: Option<Duration>) -> Self {
        Self {
            timeout,
            ..self.clone()
        }
    }

    /// In place of each source's `max_result_bytes`, for queries.
    pub fn with_result_bytes(&self, bytes: usize) -> Self {
        Self {
            result_bytes: Some(bytes),
            ..self.clone()
        }
    }

    pub fn result_bytes(&self, source: &SourceConfig) -> usize {
        self.result_bytes.unwrap_or(source.limits.max_result_bytes)
    }

    /// One view for each source, those with only custom tools included.
    pub fn each_source(&self) -> impl Iterator<Item = (&SourceConfig, Self)> {
        self.sources.iter().map(|source| {
            (
                source.config(),
                Self {
                    sources: [source.clone()].into(),
                    ..self.clone()
                },
            )
        })
    }

    pub fn offer(&self) -> SourceOffer {
        SourceOffer {
            queries: self.offers_queries(),
            calls: self.offers_calls(),
            writes: self.offers_writes(),
        }
    }

    pub fn caller_rights(&self) -> Option<&Caller> {
        self.caller.as_deref()
    }

    pub fn caller(&self) -> Option<&str> {
        self.caller.as_ref().map(|caller| &*caller.name)
    }

    pub fn result_format(&self) -> ResultFormat {
        self.result_format
            .unwrap_or(self.config().server.result_format)
    }

    pub(super) fn limits(&self, source: &Source) -> Limits {
        let own = source.config().limits;
        Limits {
            query_timeout: self.timeout.unwrap_or(own.query_timeout),
            max_result_bytes: self.result_bytes(source.config()),
            ..own
        }
    }

    pub(super) fn deadline(&self, source: &Source) -> Instant {
        Instant::now() + self.limits(source).query_timeout
    }
}

/// The sources for `configs`. Those of `before` that are not among them are retired.
pub(super) fn renewed(before: &[Rc<Source>], configs: Vec<SourceConfig>) -> Rc<[Rc<Source>]> {
    let source = |config: SourceConfig| {
        let is_earlier = |old: &SourceConfig| old.name == config.name && old.dsn == config.dsn;
        match before.iter().find(|source| is_earlier(source.config())) {
            Some(earlier) if *earlier.config() == config => earlier.clone(),
            Some(earlier) => Rc::new(earlier.successor(config)),
            None => Rc::new(Source::new(config)),
        }
    };
    let sources: Rc<[_]> = configs.into_iter().map(source).collect();
    for gone in before
        .iter()
        .filter(|old| !sources.iter().any(|new| Rc::ptr_eq(old, new)))
    {
        gone.retire();
    }
    sources
}
