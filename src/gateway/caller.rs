//! A gateway as the sender of one message sees it.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

use super::backlog::Backlog;
use super::metrics::{self, Figures, SourceFigures};
use super::policy::{Offer, Policy, Standing};
use super::service::Gateway;
use super::sources::SourceList;
use crate::catalog::{Nearest, cut_name};
use crate::config::{Config, CustomTool, ResultFormat};
use crate::error::{Error, Result};
use crate::pattern;
use crate::source::Source;

const UNCONFIGURED: &str = "No database is configured, so there is nothing to query. To add a source, the user starts \
    rowgate as `rowgate serve NAME=DSN`, or as `rowgate serve -c FILE` with a [[sources]] section that has a name \
    and a dsn. `rowgate serve demo:` gives a sample database.";
/// How many sources an error names.
const SOURCES_NAMED: usize = 5;

/// A named client, and the sources that it may use.
#[derive(Clone)]
pub struct Identity {
    pub name: String,
    /// Patterns of source names.
    pub sources: Vec<String>,
}

/// Holds only the sources that its sender may use, so no tool can reach or even name another. A clone is cheap.
#[derive(Clone)]
pub struct Caller {
    gateway: Rc<Gateway>,
    identity: Option<Rc<Identity>>,
    /// Taken at first use, since a store may have to be read, and a cancellation must not wait for that.
    sources: OnceCell<SourceList>,
    backlog: Rc<Backlog>,
    timeout: Option<Duration>,
    result_format: ResultFormat,
}

impl Identity {
    pub fn may_use(&self, source: &str) -> bool {
        self.sources
            .iter()
            .any(|pattern| pattern::matches(pattern, source))
    }
}

impl Caller {
    /// Without an identity the caller may use every source.
    pub fn new(gateway: Rc<Gateway>, identity: Option<Identity>) -> Self {
        Self {
            identity: identity.map(Rc::new),
            sources: OnceCell::new(),
            backlog: gateway.backlog().clone(),
            timeout: None,
            result_format: gateway.config().server.result_format,
            gateway,
        }
    }

    /// Counts its calls in a share of their own, and not straight in the queue of the process.
    pub fn with_backlog(self, backlog: Rc<Backlog>) -> Self {
        Self { backlog, ..self }
    }

    /// Overrides each source's `query_timeout`, if a timeout is given.
    pub fn with_timeout(self, timeout: Option<Duration>) -> Self {
        Self { timeout, ..self }
    }

    /// Overrides the config's `result_format`.
    pub fn with_result_format(self, result_format: ResultFormat) -> Self {
        Self {
            result_format,
            ..self
        }
    }

    pub(super) fn gateway(&self) -> &Gateway {
        &self.gateway
    }

    pub fn config(&self) -> &Config {
        self.gateway.config()
    }

    pub fn identity(&self) -> Option<&Identity> {
        self.identity.as_deref()
    }

    pub fn name(&self) -> Option<&str> {
        self.identity().map(|identity| &*identity.name)
    }

    pub fn backlog(&self) -> &Backlog {
        &self.backlog
    }

    pub fn result_format(&self) -> ResultFormat {
        self.result_format
    }

    /// What the caller may do at each of its sources, those with only custom tools included.
    pub fn all_sources(&self) -> impl Iterator<Item = Policy<'_>> {
        self.allowed_sources()
            .iter()
            .map(|source| self.policy(source))
    }

    /// What the caller may do at each source that takes queries. No tool lists the others.
    pub fn sources(&self) -> impl Iterator<Item = Policy<'_>> {
        self.all_sources()
            .filter(|policy| policy.config().allow_queries)
    }

    /// The operator's own tools that the caller may use.
    pub fn custom_tools(&self) -> impl Iterator<Item = &CustomTool> {
        let tools = self.config().custom_tools.iter();
        tools.filter(|tool| self.may_use_tool(tool))
    }

    pub fn find_custom_tool(&self, name: &str) -> Option<&CustomTool> {
        let mut tools = self.config().custom_tools.iter();
        tools.find(|tool| tool.name == name && self.may_use_tool(tool))
    }

    /// The tools that at least one of the caller's sources takes.
    pub fn offer(&self) -> Offer {
        self.sources()
            .map(|policy| policy.offer())
            .fold(Offer::default(), Offer::union)
    }

    /// Fails if the server was started without any source.
    pub fn require_sources(&self) -> Result<()> {
        if self.config().is_unconfigured {
            return Err(Error::invalid(UNCONFIGURED));
        }
        Ok(())
    }

    /// The figures of the whole process, which name only this caller's sources. This touches no database.
    pub fn figures(&self) -> Figures {
        let process = &self.gateway.process;
        let sources = self.allowed_sources().iter().map(|source| SourceFigures {
            name: source.config().name.clone(),
            up: source.is_up.get(),
        });
        Figures {
            memory_bytes: metrics::read_resident_bytes(),
            cache_bytes: process.cache.bytes() as u64,
            audit_lost: process.audit.lost() as u64,
            sources: sources.collect(),
            ..process.metrics.counts()
        }
    }

    pub(super) fn timeout(&self) -> Option<Duration> {
        self.timeout
    }

    /// Finds a source by its name, which may be left out if only one takes queries.
    ///
    /// A source with only custom tools is found too, but never suggested.
    pub(super) fn find(&self, name: Option<&str>) -> Result<Policy<'_>> {
        self.require_sources()?;
        let Some(name) = name.filter(|name| !name.is_empty()) else {
            let mut sources = self.sources();
            return match (sources.next(), sources.next()) {
                (Some(only), None) => Ok(only),
                _ => Err(Error::invalid(format!(
                    "source_name is required. {}",
                    self.list_some_sources()
                ))),
            };
        };
        let found = self
            .all_sources()
            .find(|policy| policy.config().name == name);
        found.ok_or_else(|| {
            let mut nearest = Nearest::new(name);
            for known in self.source_names() {
                nearest.offer(known, || known.into());
            }
            let advice = nearest.advice(&self.list_some_sources());
            Error::invalid(format!("Source not found: {}. {advice}", cut_name(name)))
        })
    }

    /// A tool on something hidden could only fail, and its description would tell of that thing.
    fn may_use_tool(&self, tool: &CustomTool) -> bool {
        let policy = self
            .all_sources()
            .find(|it| it.config().name == tool.source);
        policy.is_some_and(|it| it.rules().is_none_or(|it| !it.closes_template(&tool.query)))
    }

    fn allowed_sources(&self) -> &SourceList {
        self.sources.get_or_init(|| {
            let all = self.gateway.all_sources();
            let Some(identity) = &self.identity else {
                return all;
            };
            let allowed = all
                .iter()
                .filter(|source| identity.may_use(&source.config().name));
            allowed.cloned().collect()
        })
    }

    fn policy<'a>(&'a self, source: &'a Rc<Source>) -> Policy<'a> {
        let gateway = &self.gateway;
        let standing = Standing {
            client: self.name(),
            entries: &gateway.config().access,
            generation: gateway.generation(),
        };
        Policy::new(source, &gateway.masker, standing)
    }

    fn source_names(&self) -> impl Iterator<Item = &str> {
        self.sources().map(|policy| &*policy.config().name)
    }

    fn list_some_sources(&self) -> String {
        let mut names = self.source_names();
        let named: Vec<_> = names.by_ref().take(SOURCES_NAMED).collect();
        if named.is_empty() {
            return "No source is available.".into();
        }
        let more = if names.next().is_some() {
            ", and more in list_sources"
        } else {
            ""
        };
        format!("Sources: {}{more}", named.join(", "))
    }
}
