//! What the hub knows of one agent. All that an agent says of itself is untrusted, and is cut to size here.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Instant, SystemTime};

use serde::Deserialize;
use serde_json::value::RawValue;

use super::link::Link;
use crate::config::TokenHash;
use crate::error::{Error, Kind, Result};
use crate::gateway::Figures;
use crate::transport::relay::envelope::{self, DESCRIPTION_BYTES};

const MOST_SOURCES: usize = 1024;
const NAME_BYTES: usize = 256;
const WORD_BYTES: usize = 64;

pub struct Agent {
    pub id: String,
    pub token: TokenHash,
    pub link: RefCell<Option<Rc<Link>>>,
    pub facts: RefCell<Facts>,
    /// Calls that went through this hub, and those of them that failed.
    pub calls: Cell<u64>,
    pub errors: Cell<u64>,
}

/// Kept while the agent is offline.
#[derive(Default)]
pub struct Facts {
    pub version: String,
    pub hostname: String,
    /// When the last link last carried anything.
    pub left: Option<Instant>,
    catalog: Option<Rc<[Rc<Source>]>>,
    pub memory_bytes: Option<u64>,
    pub asked_for_health: Option<Instant>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Source {
    pub name: String,
    pub engine: String,
    pub description: String,
    /// Which tools it takes. One that takes none has custom tools only.
    pub queries: bool,
    pub calls: bool,
    pub writes: bool,
    /// From the last health check.
    #[serde(skip)]
    pub up: Cell<Option<bool>>,
}

impl Agent {
    pub fn new(id: String, token: TokenHash) -> Self {
        Self {
            id,
            token,
            link: RefCell::default(),
            facts: RefCell::default(),
            calls: 0.into(),
            errors: 0.into(),
        }
    }

    /// `None` until the agent has listed its sources.
    pub fn catalog(&self) -> Option<Rc<[Rc<Source>]>> {
        self.facts.borrow().catalog.clone()
    }

    pub fn is_online(&self) -> bool {
        self.link
            .borrow()
            .as_ref()
            .is_some_and(|link| link.is_ready())
    }

    /// Fails at once if there is none that takes calls.
    pub fn ready_link(&self) -> Result<Rc<Link>> {
        let state = match (self.link.borrow().clone(), self.last_seen()) {
            (Some(link), _) if link.is_ready() => return Ok(link),
            (Some(_), _) => {
                "is connecting; try again. If this lasts, the program at that end is not rowgate"
                    .into()
            }
            (None, Some((time, age))) => {
                let age = humantime::format_duration(std::time::Duration::from_secs(age));
                format!("is offline; last seen {time}, {age} ago")
            }
            (None, None) => "is offline; never seen since this hub started".into(),
        };
        Err(Error::new(
            Kind::Stale,
            format!("agent {} {state}", self.id),
        ))
    }

    /// The time in RFC 3339, and how many seconds ago that is.
    pub fn last_seen(&self) -> Option<(String, u64)> {
        let age = self
            .link
            .borrow()
            .as_ref()
            .map(|link| link.heard())
            .or(self.facts.borrow().left)?
            .elapsed();
        let time = SystemTime::now()
            .checked_sub(age)?
            .max(SystemTime::UNIX_EPOCH);
        Some((
            humantime::format_rfc3339_seconds(time).to_string(),
            age.as_secs(),
        ))
    }

    pub fn count(&self, is_ok: bool) {
        self.calls.set(self.calls.get() + 1);
        self.errors.set(self.errors.get() + u64::from(!is_ok));
    }

    pub fn learn_identity(&self, version: &str, hostname: &str) {
        let mut facts = self.facts.borrow_mut();
        (facts.version, facts.hostname) = (cut(version, WORD_BYTES), cut(hostname, NAME_BYTES));
        facts.asked_for_health = None;
    }

    /// Says whether it could be read.
    pub fn learn_catalog(&self, sources: &RawValue) -> bool {
        let Some(sources) = envelope::list::<Source>(sources, MOST_SOURCES) else {
            return false;
        };
        // Names stand in the instructions that every client gets, where none may start a line of its own.
        let sources = sources.into_iter().filter(|Source { name, engine, .. }| {
            (1..=NAME_BYTES).contains(&name.len())
                && !name.chars().chain(engine.chars()).any(char::is_control)
        });
        let catalog = sources.map(|source| {
            let (engine, description) = (
                cut(&source.engine, WORD_BYTES),
                cut(&source.description, DESCRIPTION_BYTES),
            );
            Rc::new(Source {
                engine,
                description,
                ..source
            })
        });
        self.facts.borrow_mut().catalog = Some(catalog.collect());
        true
    }

    pub fn learn_health(&self, figures: &Figures) {
        self.facts.borrow_mut().memory_bytes = figures.memory_bytes;
        for source in self.catalog().unwrap_or_default().iter() {
            let mut reported = figures.sources.iter().take(MOST_SOURCES);
            source.up.set(
                reported
                    .find(|it| it.name == source.name)
                    .and_then(|it| it.up),
            );
        }
    }
}

pub fn cut(text: &str, max_bytes: usize) -> String {
    text[..text.floor_char_boundary(max_bytes)].into()
}
