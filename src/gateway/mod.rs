//! The one path from any transport or command to a database.

#[cfg(feature = "sqlite")]
mod aliases;
mod audit;
mod backlog;
mod byte_budget;
mod cache;
mod catalog;
mod current;
mod custom_tools;
mod find;
mod metrics;
mod nearest;
mod procedure;
mod read;
mod record;
mod run;
mod turns;
mod view;
mod warning;
mod write;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use backlog::Backlog;
pub use byte_budget::{ByteBudget, Full, Reservation};
pub use catalog::{Entry, HEADING, Listing, Page, Subject, shared_outlines, take_spelled_out};
pub use current::CurrentGateway;
pub use metrics::{Figures, LATENCY_MS, Outcome};
pub use nearest::{Nearest, fold};
pub use procedure::Procedure;
pub use read::Query;
pub use view::{Caller, SourceOffer};
pub use write::Executed;

use crate::config::{Config, ResultFormat, SourceConfig};
use crate::error::Result;
use crate::fair_semaphore::FairSemaphore;
use crate::rows::Masker;
use crate::runtime;
use crate::source::Source;

const CLOSE_WAIT: Duration = Duration::from_secs(3);

/// A set of sources, and the way to them. See [`view`] for its variations.
#[derive(Clone)]
pub struct Gateway {
    shared: Rc<Shared>,
    sources: Rc<[Rc<Source>]>,
    caller: Option<Rc<Caller>>,
    record: Option<Rc<record::Record>>,
    backlog: Rc<Backlog>,
    timeout: Option<Duration>,
    result_bytes: Option<usize>,
    result_format: Option<ResultFormat>,
    /// Goes into the `warnings` of this call's answer.
    warning: Option<Rc<str>>,
}

/// What holds until the next reload.
struct Shared {
    process: Rc<Process>,
    /// The number of reloads so far.
    generation: usize,
    config: Config,
    #[cfg(feature = "sqlite")]
    aliases: Option<aliases::Aliases>,
    masker: Arc<Masker>,
    calls: Rc<turns::Turns>,
}

/// What holds for the whole process.
struct Process {
    transport: &'static str,
    exports: Rc<FairSemaphore>,
    audit: audit::Audit,
    /// The writes announced so far.
    writes: Cell<u64>,
    cache: cache::Cache,
    metrics: metrics::Metrics,
}

/// What a caller may know of a source without connecting to it.
pub struct SourceInfo<'a> {
    pub name: &'a str,
    pub engine: &'static str,
    pub description: &'a str,
    /// Whether it takes `execute_write`.
    pub writable: bool,
    pub procedures_may_write: bool,
}

impl Gateway {
    /// Connects to nothing yet. `transport` is what the audit log says that calls came by.
    pub fn new(config: Config, transport: &'static str) -> Result<Self> {
        let process = Process {
            transport,
            exports: FairSemaphore::new(1),
            audit: audit::Audit::default(),
            writes: Cell::new(0),
            cache: cache::Cache::default(),
            metrics: metrics::Metrics::new(),
        };
        Ok(Self {
            sources: config
                .sources
                .iter()
                .map(|source| Rc::new(Source::new(source.clone())))
                .collect(),
            backlog: Backlog::new(config.capacity),
            shared: Shared::new(config, Rc::new(process), None)?,
            caller: None,
            record: None,
            timeout: None,
            result_bytes: None,
            result_format: None,
            warning: None,
        })
    }

    /// As it was last read. Its sources may be more or fewer than this gateway's.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// Differs between two gateways if a reload came between them.
    pub fn generation(&self) -> usize {
        self.shared.generation
    }

    /// The sources that offer more than their custom tools.
    pub fn sources(&self) -> impl Iterator<Item = SourceInfo<'_>> {
        self.open_sources().map(|source| {
            let config = source.config();
            SourceInfo {
                name: &config.name,
                engine: config.engine_name().unwrap_or("unknown"),
                description: &config.description,
                writable: write::takes_writes(source),
                procedures_may_write: config.opens_procedures(),
            }
        })
    }

    /// The settings of the same sources.
    pub fn source_configs(&self) -> impl Iterator<Item = &SourceConfig> {
        self.open_sources().map(|source| source.config())
    }

    /// Warns of what cannot work as it is, as far as that shows without connecting.
    pub fn warn_of_problems(&self) {
        for source in self.sources.iter() {
            if let Err(error) = source.config().check_trust().and_then(|()| source.driver()) {
                log::warn!("source {}: {}", source.config().name, error.message);
            }
        }
        if let Some(problem) = self.audit_problem() {
            log::warn!("{problem}; reads go unrecorded and writes are refused");
        }
    }

    pub fn audit_problem(&self) -> Option<String> {
        audit::problem(self.config().audit.as_ref()?)
    }

    /// Closes every connection, and gives abandoned queries a moment to be stopped on their servers.
    pub async fn close(&self) {
        let sources = self
            .sources
            .iter()
            .filter(|source| source.config().alias.is_none());
        #[cfg(feature = "sqlite")]
        let aliases = self
            .shared
            .aliases
            .as_ref()
            .map(aliases::Aliases::sources)
            .unwrap_or_default();
        #[cfg(feature = "sqlite")]
        let sources = sources.chain(aliases.iter());
        let closing = runtime::join_all(sources.map(|source| source.close()));
        let closing = async {
            closing.await;
            // Calls that were abandoned just now have yet to be recorded.
            smol::future::yield_now().await;
            self.shared.process.audit.flush().await;
        };
        runtime::until(Instant::now() + CLOSE_WAIT, closing).await;
    }
}

impl Shared {
    fn new(config: Config, process: Rc<Process>, before: Option<&Self>) -> Result<Rc<Self>> {
        let same_calls =
            before.filter(|it| it.config.max_concurrent_calls == config.max_concurrent_calls);
        #[cfg(feature = "sqlite")]
        let aliases = || aliases::Aliases::new(&config, before.and_then(|it| it.aliases.as_ref()));
        Ok(Rc::new(Self {
            process,
            generation: before.map_or(0, |before| before.generation + 1),
            #[cfg(feature = "sqlite")]
            aliases: config.server.use_aliases.then(aliases).transpose()?,
            masker: Arc::new(Masker::new(config.pii_patterns.as_deref())?),
            calls: same_calls.map_or_else(
                || turns::Turns::new(config.max_concurrent_calls),
                |it| it.calls.clone(),
            ),
            config,
        }))
    }
}

/// Masks `text`, and ends it with an ellipsis if it is longer than `max_bytes`.
fn clipped(text: &str, max_bytes: usize, masker: Option<&Arc<Masker>>) -> String {
    let (kept, cut) = match masker {
        Some(masker) => masker.mask(text, max_bytes),
        None => (
            text[..text.floor_char_boundary(max_bytes)].into(),
            text.len() > max_bytes,
        ),
    };
    if cut {
        format!("{kept}…")
    } else {
        kept.into_owned()
    }
}
